"""Rules on what a model states: alerts, readings, times and numbers that the facts contradict."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from rca_pipeline.annotation.auditor import rule
from rca_pipeline.annotation.rules import evidence
from rca_pipeline.annotation.rules.evidence import (
    Breach,
    Dossier,
    Suspect,
    is_error,
    meaning_of,
    measures,
)
from rca_pipeline.annotation.rules.prose import SAYS, Citation, Sentence, facts_in, resources_in

_LOADS = ("cpu", "memory")
_SAMPLING_LAG = timedelta(seconds=60)
"""Metrics are often sampled once a minute, so an alert can trail its cause by that much."""
_ROUGHLY = 1.5


@rule("RF-01", needs=("answer", "alerts"))
def fabricated_evidence(dossier: Dossier) -> Iterator[Breach]:
    for suspect in dossier.suspects:
        unknown = (id_ for id_ in suspect.hypothesis.alert_ids if id_ not in dossier.by_id)
        yield from (Breach(id_, f"No alert {id_} was given.", suspect.rank) for id_ in unknown)
    for cited, meant in dossier.citations.items():
        if not meant:
            yield _breach(cited.sentence, _absence(dossier, cited))


def _absence(dossier: Dossier, cited: Citation) -> str:
    if cited.alert_id:
        return f"No alert {cited.alert_id} was given."
    what = cited.signal or cited.resource or cited.kind or cited.caller
    lacking = f"No such alert with '{what}' exists. " if what else ""
    return lacking + dossier.summary(cited.entities, cited.modality)


@rule("RF-02", needs=("answer", "alerts"))
def misread_metrics(dossier: Dossier) -> Iterator[Breach]:
    for cited, meant in dossier.citations.items():
        if is_inverted(dossier, cited):
            yield _breach(cited.sentence, f"The alert says: {dossier.show(meant[0])}")
    for suspect in dossier.suspects:
        yield from falls_read_as_load(dossier, suspect)
        yield from _read_as_another_quantity(suspect)


def is_inverted(dossier: Dossier, cited: Citation) -> bool:
    meant = dossier.citations[cited]
    if cited.modality != "metric" or not cited.kind:
        return False
    is_clear = cited.signal or all(meaning_of(alert).bad != "down" for alert in meant)
    return bool(is_clear) and {alert.kind for alert in meant} == {"up", "down"} - {cited.kind}


def falls_read_as_load(dossier: Dossier, suspect: Suspect) -> Iterator[Breach]:
    """The fault is too much use of a resource, and the alerts argued from say that use fell."""
    resource, own = suspect.mechanism, dossier.own_alerts(suspect.blamed)
    if resource not in _LOADS or suspect.signs:
        return
    fact = f"Use fell, which is no sign of '{suspect.hypothesis.fault_type}'."
    falls = [alert for alert in own if meaning_of(alert).resource == resource]
    for sentence in suspect.sentences if falls else ():
        if SAYS.evidence.search(sentence.text.lower()) and resource in resources_in(sentence.text):
            yield _breach(sentence, f"{fact} {dossier.show(falls[0])}")
    for cited in dossier.citations_of(suspect):
        if (cited.resource, cited.kind) == (resource, "down"):
            yield _breach(cited.sentence, fact)


def _read_as_another_quantity(suspect: Suspect) -> Iterator[Breach]:
    """One sentence takes metrics to show the fault, and none of them measures it."""
    fault = "" if suspect.signs or not suspect.mechanism else suspect.hypothesis.fault_type.lower()
    for sentence in suspect.sentences if SAYS.quantity.search(fault) else ():
        text = sentence.text.lower()
        links = (*SAYS.taken_to_show.finditer(text), *SAYS.shown_by.finditer(text))
        for link in (link for link in links if link["what"] in fault):
            source = link.groupdict().get("source") or text[: link.start()]
            names = [name[0] for name in SAYS.metric.finditer(source) if resources_in(name[0])]
            series = map(evidence.meaning_of_name, names)
            if names and not any(measures(each, suspect.mechanism) for each in series):
                yield _breach(sentence, f"{names[0]} is no measure of {link['what']}.")


@rule("RF-04", needs=("answer", "alerts"))
def misordered_events(dossier: Dossier) -> Iterator[Breach]:
    for sentence in dossier.sentences:
        if fact := _late_cause(dossier, sentence) or _not_first(dossier, sentence.text):
            text = sentence.text.lower()
            if not SAYS.denial.search(text) and not SAYS.qualified.search(text):
                yield _breach(sentence, fact)
    for suspect in dossier.suspects:
        yield from _late_fault(dossier, suspect)


def _late_fault(dossier: Dossier, suspect: Suspect) -> Iterator[Breach]:
    """What it cites for the fault comes well after the trouble that it is said to bring about."""
    cited = [alert for alert in dossier.grounds[suspect.rank] if alert.modality != "trace"]
    own = [alert for alert in suspect.signs if alert in cited] or cited
    guests = dossier.entities.related(suspect.blamed[0], "hosts") if suspect.blamed else []
    logged = dossier.alerts_of([name for name in guests if name in suspect.named], "log")
    claims = (said for said in suspect.sentences if SAYS.effect.search(said.text))
    if not (own or logged) or SAYS.qualified.search(suspect.argument) or dossier.makes_up(suspect):
        return
    for signs in (own, logged if "log" in suspect.argument else []):
        # An error is often logged long after its cause began.
        if not signs or any(map(is_error, signs)):
            continue
        began = min(alert.time for alert in signs)
        sources = {*dossier.entities.members(suspect.blamed), *(alert.entity for alert in signs)}
        affected = (name for name in suspect.named if dossier.case.graph.type_of(name) != "Host")
        effects = [dossier.own_alerts([name]) for name in affected if name not in sources]
        if not any(effects) and SAYS.symptoms.search(suspect.argument):
            effects = [dossier.alerts]
        onsets = sorted(min(alert.time for alert in alerts) for alerts in effects if alerts)
        if onsets and began - onsets[len(onsets) // 2] > 2 * _SAMPLING_LAG:
            yield from (_breach(said, _too_late(dossier, began, onsets[0])) for said in claims)


def _late_cause(dossier: Dossier, sentence: Sentence) -> str:
    """One sentence puts two events in the wrong order."""
    text = sentence.text
    is_timed = text.count(":") > 1 or "[" in text
    links = [*SAYS.link.finditer(text.lower())] if is_timed or len(sentence.named) > 1 else []
    if not links:
        return ""
    end = links[1].start() if links[1:] else None
    cause = SAYS.new_clause.split(text[: links[0].start()])[-1]
    effect = SAYS.new_clause.split(text[links[0].end() : end])[0]
    if links[0]["backward"]:
        cause, effect = effect, cause
    began, ended = dossier.times_in(cause), dossier.times_in(effect)
    leeway = timedelta() if began and ended else _SAMPLING_LAG
    if ended or SAYS.order.search(links[0][0]):
        began = began or _alert_times(dossier, cause)
        ended = ended or _alert_times(dossier, effect)
    is_late = began and ended and min(began) - max(ended) > leeway
    return _too_late(dossier, min(began), max(ended)) if is_late else ""


def _not_first(dossier: Dossier, text: str) -> str:
    found = SAYS.first.search(text) if "first" in text or "earliest" in text else None
    times = _alert_times(dossier, found["whose"] or text[: found.start()]) if found else []
    first = min(dossier.alerts, key=lambda alert: alert.time) if times else None
    is_late = first and min(times) - first.time > _SAMPLING_LAG
    return f"The earliest alert is {dossier.show(first)}" if first and is_late else ""


def _too_late(dossier: Dossier, cause: datetime, effect: datetime) -> str:
    cause, effect = (time.astimezone(dossier.case.facts.zone) for time in (cause, effect))
    return f"What it puts first shows at {cause:%H:%M:%S}, and the other at {effect:%H:%M:%S}."


def _alert_times(dossier: Dossier, text: str) -> list[datetime]:
    """None unless all that it names have alerts: a silent entity may have failed at any time."""
    each = [dossier.alerts_of([name]) for name in dossier.entities.named_in(text)]
    return [alert.time for alerts in each for alert in alerts] if all(each) else []


@rule("RF-15", needs=("answer",))
def contradictions(dossier: Dossier) -> Iterator[Breach]:
    hosts: dict[str, str] = {}
    for suspect in dossier.suspects:
        for quote, guest, host in dossier.placements(suspect):
            if hosts.setdefault(guest, host) != host:
                yield Breach(quote, f"It also puts {guest} on {hosts[guest]}.", suspect.rank)
        yield from _denied_by_its_description(dossier, suspect)
    top = dossier.suspects[0].blamed
    for sentence in dossier.sentences:
        is_cleared = top and sentence.named == top and SAYS.acquittal.search(sentence.text)
        if is_cleared and any(map(SAYS.acquittal.search, facts_in(sentence.text))):
            yield _breach(sentence, f"Its first hypothesis blames {top[0]}.")
    said: dict[tuple[str, ...], Citation] = {}
    for cited in dossier.citations:
        if cited.signal and cited.kind and len(cited.entities) == 1:
            first = said.setdefault((cited.signal, *cited.entities), cited)
            if first.kind != cited.kind and first.sentence.text != cited.sentence.text:
                yield _breach(cited.sentence, f"It also says: {first.sentence.text}")


def _denied_by_its_description(dossier: Dossier, suspect: Suspect) -> Iterator[Breach]:
    """It argues for low use, for the load of another resource, or only ever about a sibling."""
    stated, family = suspect.hypothesis, dossier.entities.family
    described, fact = stated.description.lower(), f"Its fault is '{stated.fault_type}'."
    load = suspect.mechanism and SAYS.overuse.search(next(facts_in(described), ""))
    kind = f"{stated.fault_type} {suspect.mechanism}".lower()
    if load and not any(word in described for word in SAYS.telling.findall(kind)):
        yield _breach(suspect.sentences[0], fact)
    for sentence in suspect.sentences if suspect.mechanism in _LOADS else ():
        if SAYS.underuse.search(sentence.text.lower()):
            yield _breach(sentence, fact)
    kin = dossier.entities.members(map(family, suspect.blamed))
    named = suspect.named.intersection(kin)
    if len(named) == 1 and named.isdisjoint(dossier.entities.members(suspect.blamed) + kin[:1]):
        yield suspect.breach(f"Its location is {stated.location}, but it argues for {min(named)}.")


@rule("RF-16", needs=("answer", "alerts"))
def wrong_numbers(dossier: Dossier) -> Iterator[Breach]:
    for sentence in dossier.sentences:
        if fact := _wrong_duration(dossier, sentence.text) or _wrong_count(dossier, sentence):
            yield _breach(sentence, fact)


def _wrong_duration(dossier: Dossier, text: str) -> str:
    found = SAYS.duration.search(text) if text.count(":") >= 4 and "every" not in text else None
    times = dossier.times_in(text) if found and found[0] not in dossier.log_text else []
    if not found or len(times) != 2:
        return ""
    gap, stated = abs(times[1] - times[0]), timedelta(**{f"{found[2]}s": int(found[1])})
    is_wrong = abs(gap - stated) > max(_SAMPLING_LAG, gap / 2)
    return f"These times are {gap.seconds} seconds apart." if is_wrong else ""


def _wrong_count(dossier: Dossier, sentence: Sentence) -> str:
    """It may count an entity's own alerts, those of its calls too, or all that there are."""
    named = sentence.named
    found = len(named) == 1 and " alerts" in sentence.text and SAYS.count.search(sentence.text)
    if not found:
        return ""
    modality, stated = (found[2] or "").replace("PD", "trace"), int(found[1])
    readings = (dossier.alerts_of(named), dossier.own_alerts(named), dossier.alerts)
    counts = [sum(modality in ("", alert.modality) for alert in alerts) for alerts in readings]
    is_near = any(count / _ROUGHLY <= stated <= count * _ROUGHLY for count in counts)
    return f"{named[0]} has {counts[0]} of them." if counts[0] and not is_near else ""


def _breach(sentence: Sentence, fact: str) -> Breach:
    return Breach(sentence.text, fact, sentence.rank)
