"""One attempt, parsed once for all rules: what it was given, looked up, cited and blamed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from rca_pipeline import meaning
from rca_pipeline.annotation.rules import prose
from rca_pipeline.annotation.rules.prose import SAYS, Citation, Sentence, letters, split_sentences
from rca_pipeline.annotation.transcript import ranked, spoken, turns
from rca_pipeline.core.domain import Alert, Attempt, Case, Edge, Hypothesis, Meaning, ToolCall
from rca_pipeline.core.text import slug

_DISK = ("disk", "disk_reads", "disk_writes", "disk_space")
RESOURCES = ("cpu", "memory", *_DISK, "lock", "connections")
"""The mechanisms that are too much use of the resource of that name."""
_QUANTITY_OF = dict.fromkeys(("packet_loss", "errors", "wrong_result"), "errors")
_QUANTITY_OF |= {"network_delay": "latency", "timeout": "latency", "restart": "availability"}
_QUANTITY_OF |= {"backlog": "backlog", "traffic": "traffic", "deploy": "change", "config": "change"}
_PLACING = ("hosts", "hosted_on")
_LISTED = 6
_NEAR_THE_INCIDENT = timedelta(hours=1)
meaning_of_name = lru_cache(maxsize=4096)(meaning.meaning_of)
_is_trouble = lru_cache(maxsize=4096)(meaning.is_trouble)
_mechanism_called = lru_cache(maxsize=256)(meaning.mechanism_called)


class Breach(NamedTuple):
    """A claim, and the fact that contradicts it."""

    quote: str
    fact: str
    rank: int | None = None


class Suspect(NamedTuple):
    """A hypothesis, parsed."""

    rank: int
    hypothesis: Hypothesis
    blamed: tuple[str, ...]
    """The entities of its location: one, unless it lists several or an unknown one."""
    mechanism: str
    """What its fault type is, as `meaning` calls it."""
    signs: list[Alert]
    """The blamed entity's alerts that are of that kind."""
    argument: str
    """Its description and justification, in lower case."""
    sentences: list[Sentence]
    named: set[str]
    hops: list[tuple[str, Edge]]
    """Each edge that its path or its prose claims: as it was written, and as read."""

    def breach(self, fact: str) -> Breach:
        """Of the hypothesis as a whole, which its reason stands for."""
        reasons = split_sentences(self.hypothesis.justification)
        return Breach(reasons[0] if reasons else self.hypothesis.location, fact, self.rank)


class Lookup(NamedTuple):
    call: ToolCall
    about: tuple[str, ...]
    """The entities in its arguments."""
    result: str


def line_of(alert: Alert) -> str:
    return alert.message or alert.signal


def is_error(alert: Alert) -> bool:
    if alert.modality == "log":
        return alert.kind == "error" or _is_trouble(line_of(alert))
    return alert.kind.isdecimal()


def meaning_of(alert: Alert) -> Meaning:
    """A ready-made metric alert has only its name to tell."""
    is_bare = alert.modality == "metric" and not alert.meaning.decided_by
    return meaning_of_name(alert.signal) if is_bare else alert.meaning


def _is_sign(alert: Alert, mechanism: str) -> bool:
    quantity = _QUANTITY_OF.get(mechanism)
    if alert.modality == "log":
        is_named = bool(mechanism) and meaning.mechanism_in(line_of(alert)) == mechanism
        return is_named or (quantity == "errors" and is_error(alert))
    if alert.kind == "vanished":
        return quantity == "availability"
    if alert.modality == "trace":
        return quantity == ("errors" if is_error(alert) else "latency")
    series = meaning_of(alert)
    is_relief = mechanism in RESOURCES and alert.kind == ("up" if series.bad == "down" else "down")
    return measures(series, mechanism) and not is_relief


def measures(series: Meaning, mechanism: str) -> bool:
    if mechanism not in RESOURCES:
        return series.quantity == _QUANTITY_OF.get(mechanism)
    return bool(series.resource) and (series.resource in mechanism or mechanism in series.resource)


def arguments_of(call: ToolCall) -> dict[str, object]:
    """What a call asks, whatever reason it gives."""
    return {key: value for key, value in call.arguments.items() if key != "reasoning"}


class Dossier:
    """One attempt and all that it was given, indexed for the rules."""

    def __init__(self, case: Case, attempt: Attempt) -> None:
        self.case, self.attempt, self.turns = case, attempt, turns(attempt)
        self.entities = prose.entities_of(case.graph)
        self.results = [message.content for message in attempt.transcript if message.role == "tool"]
        # An alert that was cut from the prompt counts as given once a tool has shown it.
        unseen = set(attempt.cut_alert_ids)
        unseen -= set(SAYS.alert_id.findall("\n".join(self.results)) if unseen else ())
        self.alerts = [alert for alert in case.alerts if alert.id not in unseen]
        self.by_id = {alert.id: alert for alert in self.alerts if alert.id}
        self.at: dict[str, list[Alert]] = defaultdict(list)
        """The alerts seen at each entity. A call's are at its callee, a slow link's at both."""
        self._from: dict[str, list[Alert]] = defaultdict(list)
        for alert in self.alerts:
            self.at[alert.entity].append(alert)
            ends = self.at if alert.kind == "slow_network" else self._from
            ends[alert.caller or ""].append(alert)

    # What the model wrote.

    @cached_property
    def suspects(self) -> list[Suspect]:
        return [self._suspect(rank, hypothesis) for rank, hypothesis in ranked(self.attempt)]

    def _suspect(self, rank: int, hypothesis: Hypothesis) -> Suspect:
        named_in, written = self.entities.named_in, slug(hypothesis.fault_type)
        blamed = named_in(hypothesis.location.partition("(")[0])
        faults = (fault for fault in self.case.facts.fault_types if slug(fault.name) in written)
        mechanism = _mechanism_called(next((fault.mechanism for fault in faults), "") or written)
        if mechanism == "disk_reads" and "read" not in written:
            mechanism = "disk"
        signs = [alert for alert in self.own_alerts(blamed) if _is_sign(alert, mechanism)]
        texts = split_sentences(f"{hypothesis.description}\n{hypothesis.justification}")
        sentences = [Sentence(text, named_in(text), rank, blamed) for text in texts]
        hops = [*prose.edges_in(hypothesis.path_text, texts, self.entities)]
        hops += [(str(hop), hop) for hop in hypothesis.path if not hypothesis.path_text]
        argument, named = " ".join(texts).lower(), {*chain(*map(named_in, texts))}
        return Suspect(rank, hypothesis, blamed, mechanism, signs, argument, sentences, named, hops)

    @cached_property
    def thoughts(self) -> list[str]:
        """The sentences on the way to the answer, in order: thinking, and words beside a call."""
        parts = [f"{turn.reasoning}\n{turn.content}" for turn in self.turns[:-1]]
        calls = (call for turn in self.turns for call in turn.tool_calls)
        reasons = dict.fromkeys(str(call.arguments.get("reasoning", "")) for call in calls)
        last = (turn.reasoning for turn in self.turns[-1:])
        return split_sentences("\n".join((*parts, *reasons, *last)))

    @cached_property
    def sentences(self) -> list[Sentence]:
        """Those of the hypotheses, then those that only the last reply has, then the thoughts
        about what it blames in the end. A passing thought on another is not held against it."""
        sentences = [sentence for suspect in self.suspects for sentence in suspect.sentences]
        seen = {letters(sentence.text) for sentence in sentences}
        blamed = {name for suspect in self.suspects for name in suspect.blamed}
        reply = split_sentences(self.turns[-1].content) if self.turns else []
        kept = [text for text in self.thoughts if "_" in text or "alert" in text]
        kept = [text for text in kept if any(name in text for name in blamed)]
        for line in (line for line in (*reply, *kept) if ")-" not in line):
            text = SAYS.field_name.sub("", line)
            if (plain := letters(text)) not in seen and SAYS.checkable.search(text):
                seen.add(plain)
                sentences.append(Sentence(text, self.entities.named_in(text)))
        return sentences

    @cached_property
    def citations(self) -> dict[Citation, list[Alert]]:
        """Each alert that it states, with the given ones that it may mean, in either direction."""
        checkable = (said for said in self.sentences if SAYS.checkable.search(said.text))
        stated = (cited for said in checkable for cited in prose.citations_in(said, self.entities))
        return {cited: self._meant(cited) for cited in stated if not self._is_no_alert(cited)}

    @cached_property
    def lookups(self) -> list[Lookup]:
        """The tool calls that were answered. Results follow their turn's calls in order."""
        lookups, waiting = [], iter(tuple[ToolCall, ...]())
        for message in self.attempt.transcript:
            if message.role == "assistant":
                waiting = iter(message.tool_calls)
            elif message.role == "tool" and (call := next(waiting, None)):
                about = self.entities.named_in(" ".join(map(str, arguments_of(call).values())))
                lookups.append(Lookup(call, about, message.content))
        return lookups

    @cached_property
    def grounds(self) -> dict[int, list[Alert]]:
        """By rank: the alerts of the blamed entity, and of its calls, that it argues from."""
        return {suspect.rank: self._grounds(suspect) for suspect in self.suspects}

    def _grounds(self, suspect: Suspect) -> list[Alert]:
        blamed = suspect.blamed
        cited = [self.by_id[id_] for id_ in suspect.hypothesis.alert_ids if id_ in self.by_id]
        for cite, meant in self.citations_of(suspect).items():
            if cite.alert_id or cite.caller or cite.modality == "metric":
                times = self.times_in(cite.sentence.text) if meant[1:] else []
                cited += [alert for alert in meant if alert.time in times] or meant
        with_arrows = {cite.sentence for cite in self.citations if cite.caller}
        for sentence in suspect.sentences:
            text, others = sentence.text.lower(), {*sentence.named}.difference(blamed)
            if SAYS.log_word.search(text):
                cited += self.alerts_of(sentence.named or blamed, "log")
            if sentence not in with_arrows and SAYS.trace_word.search(text):
                cited += self.calls_between(blamed, sorted(others))
        own = set(map(id, self.alerts_of(blamed)))
        return [alert for alert in cited if id(alert) in own]

    def citations_of(self, suspect: Suspect) -> dict[Citation, list[Alert]]:
        stated = self.citations.items()
        return {cited: meant for cited, meant in stated if cited.sentence.rank == suspect.rank}

    def makes_up(self, suspect: Suspect) -> bool:
        """Then the real alerts are not what it argues from, and RF-01 is its failure."""
        return not all(self.citations_of(suspect).values())

    def times_in(self, text: str) -> list[datetime]:
        """To the second. A clock time is taken on the day that puts it nearest the incident."""
        times = [self.by_id[id_].time for id_ in SAYS.alert_id.findall(text) if id_ in self.by_id]
        for hour, minute, second in SAYS.clock.findall(text):
            start = self.case.incident.start.astimezone(self.case.facts.zone)
            time = start.replace(hour=int(hour), minute=int(minute), second=int(second))
            time -= timedelta(days=round((time - start) / timedelta(days=1)))
            if abs(time - start) <= _NEAR_THE_INCIDENT:
                times.append(time)
        return [time.replace(microsecond=0) for time in times]

    def placements(self, suspect: Suspect) -> Iterator[tuple[str, str, str]]:
        """The quote, instance and host of each edge of it that puts an instance on a host."""
        for quote, (source, label, target) in suspect.hops:
            guest, host = (target, source) if label == "hosts" else (source, target)
            is_placed = label in _PLACING and self.case.graph.type_of(host) == "Host"
            if is_placed and self.entities.related(guest, "hosted_on"):
                yield quote, guest, host

    def message_with(self, quote: str) -> int | None:
        """The index of the model's last message that holds `quote`."""
        sought = letters(quote)
        return next((index for index, said in self._said if sought and sought in said), None)

    @cached_property
    def _said(self) -> list[tuple[int, bytes]]:
        numbered = reversed([*enumerate(self.attempt.transcript)])
        return [(n, letters(spoken(said))) for n, said in numbered if said.role == "assistant"]

    # What it was given.

    def own_alerts(self, names: Iterable[str]) -> list[Alert]:
        return [alert for name in self.entities.members(names) for alert in self.at.get(name, ())]

    def alerts_of(self, names: Sequence[str], modality: str = "") -> list[Alert]:
        """Their own, and those of the calls that they make."""
        members, ends = self.entities.members(names), (self.at, self._from)
        alerts = [alert for end in ends for name in members for alert in end.get(name, ())]
        return [alert for alert in alerts if alert.modality == modality] if modality else alerts

    def calls(self, callers: Sequence[str], callees: Sequence[str]) -> list[Alert]:
        among = self.entities.members(callers)
        return [alert for alert in self.own_alerts(callees) if alert.caller in among]

    def calls_between(self, these: Sequence[str], those: Sequence[str]) -> list[Alert]:
        return self.calls(these, those) + self.calls(those, these)

    @cached_property
    def log_text(self) -> str:
        logs = (alert for alert in self.alerts if alert.modality == "log")
        return "\n".join(f"{log.signal} {log.message or ''}" for log in logs).casefold()

    def was_given(self, text: str) -> bool:
        given = (told.content for told in self.attempt.transcript if told.role != "assistant")
        return any(text.casefold() in part.casefold() for part in (self.log_text, *given))

    def _is_no_alert(self, cited: Citation) -> bool:
        """Fault types, kinds of alert and words from a log line often look like metrics or ids."""
        if cited.alert_id:
            return not self.by_id or f" {cited.alert_id.casefold()} " in self.log_text
        name = cited.signal.casefold() if cited.modality == "metric" else ""
        return bool(name) and (slug(name) in self._other_terms or name in self.log_text)

    @cached_property
    def _other_terms(self) -> set[str]:
        faults = (fault.name for fault in self.case.facts.fault_types)
        return {*map(slug, (*faults, *{alert.kind for alert in self.alerts}))}

    def _meant(self, cited: Citation) -> list[Alert]:
        if cited.alert_id:
            return [self.by_id[cited.alert_id]] if cited.alert_id in self.by_id else []
        if cited.caller:
            return self.calls_between([cited.caller], cited.entities)
        alerts = self._within_reach(cited, cited.modality)
        if cited.modality == "metric":
            return self._metrics_meant(cited, alerts)
        if cited.kind:
            calls = [call for call in alerts if cited.kind in (call.kind, "error")]
            return [*filter(is_error, (*calls, *self._within_reach(cited, "log")))]
        if parts := re.findall(r"[a-z]{3,}", cited.signal):
            is_quoted = 2 * sum(part in self.log_text for part in parts) >= len(parts)
            return self.alerts if is_quoted or self.was_given(cited.signal) else []
        return alerts

    def _within_reach(self, cited: Citation, modality: str) -> list[Alert]:
        """Whose alerts a citation may be about, read generously: anyone's, if it names nobody."""
        if not cited.entities:
            return [alert for alert in self.alerts if alert.modality == modality]
        names = [*cited.entities, *cited.sentence.named]
        if SAYS.pronoun.search(cited.sentence.text):
            names += cited.sentence.subject
        if SAYS.kin.search(cited.clause):
            names += [kin for name in names for kin in self.entities.related(name, *_PLACING)]
        return self.alerts_of(names, modality)

    def _metrics_meant(self, cited: Citation, alerts: list[Alert]) -> list[Alert]:
        """A shortened name matches the whole one. A name unlike any given may be a paraphrase."""
        words = meaning.words
        if name := words(re.sub(r"(?<=[a-z])/[a-z_]+$", "", cited.signal)).split():
            named = [alert for alert in alerts if {*name}.issubset(words(alert.signal).split())]
            given = (words(alert.signal) for alert in self.alerts if alert.modality == "metric")
            if named or not cited.resource or any(text.startswith(name[0]) for text in given):
                return named
        return [seen for seen in alerts if cited.resource in ("", *prose.resources_in(seen.signal))]

    # The facts, in words.

    def show(self, alert: Alert) -> str:
        return alert.describe(self.case.facts.zone).removeprefix("[] ")[:240]

    def summary(self, names: Sequence[str], modality: str = "") -> str:
        """What those entities do have: the fact to set beside a claim that nothing bears out."""
        alerts = self.alerts_of(names) if names else self.alerts
        gists = [*{_gist(alert): 0 for alert in alerts if modality in ("", alert.modality)}]
        what, whose = f"{modality} alert".strip(), f" for {', '.join(names)}" if names else ""
        if not gists:
            return f"No {what} was given{whose}."
        more = f" and {len(gists) - _LISTED} more" if len(gists) > _LISTED else ""
        return f"The {what}s given{whose} are: {'; '.join(gists[:_LISTED])}{more}."


def _gist(alert: Alert) -> str:
    what = f"{alert.caller} -> {alert.entity}" if alert.caller else alert.signal
    return line_of(alert)[:120] if alert.modality == "log" else f"{what} {alert.kind}"
