"""Reading a model's prose: its sentences, what it states as fact, and the alerts that it cites."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

from rca_pipeline import meaning
from rca_pipeline.core.domain import Edge, KnowledgeGraph
from rca_pipeline.core.text import shipped

_MARKS = (string.punctuation + string.whitespace).encode()


def _wording() -> Iterator[tuple[str, re.Pattern[str]]]:
    text: dict[str, str] = {}
    for name, parts in shipped("annotation/rules/wording.yaml").items():
        text[name] = re.sub(r"%(\w+)%", lambda found: text[found[1]], "".join(parts))
        yield name, re.compile(text[name])


SAYS = SimpleNamespace(**dict(_wording()))
"""The patterns of `wording.yaml`, by name."""
resources_in = lru_cache(maxsize=4096)(meaning.resources_in)


class Entities:
    """A graph's entities as prose names them, and their next of kin."""

    def __init__(self, graph: KnowledgeGraph) -> None:
        self._names = {name.casefold(): name for name in graph.nodes}
        self._targets: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._labels: dict[tuple[str, str], list[str]] = defaultdict(list)
        for edge in graph.edges:
            self._targets[edge.source, edge.label].append(edge.target)
            self._labels[edge.source, edge.target].append(edge.label)
        self.named_in = lru_cache(maxsize=1024)(self._named_in)

    def _named_in(self, text: str) -> tuple[str, ...]:
        """In order. Shorthand for several instances, `web-0/1` or `web-x`, names their service."""
        found: list[str] = []
        for word, and_siblings in SAYS.word.findall(text.casefold()):
            if name := self._names.get(word):
                found.append(self.family(name) if and_siblings else name)
            elif word.endswith(("-x", "-n")) and word[:-2] in self._names:
                found.append(self._names[word[:-2]])
        return tuple(dict.fromkeys(found))

    def only_one_in(self, text: str) -> str | None:
        named = self.named_in(text)
        return named[0] if len(named) == 1 else None

    def related(self, name: str, *labels: str) -> list[str]:
        return [target for label in labels for target in self._targets.get((name, label), ())]

    def members(self, names: Iterable[str]) -> list[str]:
        """A service stands for its instances too."""
        groups = ((name, *self._targets.get((name, "has_instance"), ())) for name in names)
        return [*{member: 0 for group in groups for member in group}]

    def labels(self, source: str, target: str) -> list[str]:
        return self._labels.get((source, target), [])

    def family(self, name: str) -> str:
        """An instance's service; anything else is its own."""
        return self._targets.get((name, "instance_of"), [name])[0]


entities_of = lru_cache(maxsize=8)(Entities)


class Sentence(NamedTuple):
    text: str
    named: tuple[str, ...]
    rank: int | None = None
    """The hypothesis that it argues for; None in free text."""
    subject: tuple[str, ...] = ()
    """What that hypothesis blames."""


class Citation(NamedTuple):
    """An alert that a sentence states as fact. An empty field is one that it leaves open."""

    sentence: Sentence
    clause: str
    modality: str = ""
    entities: tuple[str, ...] = ()
    """Those that the clause names. For a call, its callee."""
    caller: str = ""
    alert_id: str = ""
    signal: str = ""
    """A metric's name, or the quoted words of a log line."""
    resource: str = ""
    kind: str = ""
    """`up`, `down`, `400`, `500`, or `error` for any failed call."""

    def only_of(self, whose: tuple[str, ...]) -> "Citation":
        """Those entities themselves are meant, whatever else the sentence names."""
        alone = self.sentence._replace(named=(), subject=())
        return self._replace(sentence=alone, clause=", ".join(whose), entities=whose)


def split_sentences(text: str) -> list[str]:
    return [sentence for part in SAYS.sentence_end.split(text) if (sentence := part.strip())]


def letters(text: str) -> bytes:
    """What stays the same when a model restates a sentence with other stars, quotes or case."""
    return text.encode(errors="replace").lower().translate(None, _MARKS)


def facts_in(text: str) -> Iterator[str]:
    """The clauses that are neither guessed, inferred nor denied."""
    # A "not" or a "could" in a quoted log line is not the model's own.
    own_words = " " + SAYS.quotation.sub(lambda found: "_" * len(found[0]), text).lower()
    start, is_fact = 0, True
    for turn in (*SAYS.turn.finditer(own_words.replace("(", " ")), None):
        end = turn.start() if turn else len(text)
        if is_fact and start < end and not SAYS.denial.search(own_words, start, end + 1):
            yield text[start:end]
        if turn:
            # After "if" or "could", a "since" or a "while" is still inside the guess.
            start, is_fact = turn.end() - 1, bool(turn["proof"] or (turn["joint"] and is_fact))


def edges_in(path: str, sentences: list[str], entities: Entities) -> Iterator[tuple[str, Edge]]:
    """The hops of a path, and each host that a sentence gives an instance: with their quotes."""
    yield from ((quote, Edge(*hop)) for quote, *hop in SAYS.hop.findall(path))
    for sentence in filter(SAYS.runs_on.search, sentences):
        for guest, host in SAYS.placement.findall("; ".join(facts_in(sentence))):
            if entities.related(guest, "hosted_on") and entities.named_in(host):
                yield sentence, Edge(guest, "hosted_on", host)


def citations_in(sentence: Sentence, entities: Entities) -> Iterator[Citation]:
    for clause in facts_in(sentence.text):
        text = clause.lower()
        named = sentence.named if clause == sentence.text else entities.named_in(clause)
        blank = Citation(sentence, clause, entities=named)
        for alert_id in SAYS.alert_id.findall(clause):
            if f"[{alert_id}]" in clause or "alert" in text:
                yield blank._replace(alert_id=alert_id)
        if SAYS.may_name_a_metric.search(text):
            yield from (metrics := [*_metrics(blank, text)])
            for name in _listed_in(text, entities) if len(metrics) == 1 and named[1:] else ():
                yield metrics[0].only_of((name,))
        if SAYS.trace_word.search(text):
            yield from _traces(blank, text, entities)
        for _, quoted in SAYS.log_quote.findall(text) if "log" in text else ():
            if len(quoted.split()) >= 3 and not SAYS.trace_word.search(quoted):
                yield blank._replace(modality="log", signal=quoted)
        if named and ("metric" in text or "log" in text or "trace" in text):
            for pattern in (SAYS.alerts_of, SAYS.has_alerts, SAYS.alert_line):
                for found in pattern.finditer(text):
                    if whose := entities.named_in(found["who"]):
                        yield blank._replace(modality=found["modality"]).only_of(whose)


def _listed_in(text: str, entities: Entities) -> list[str]:
    """What a simple clause says of "a, b and c", it says of each."""
    if SAYS.other_than_metric.search(text) or SAYS.new_clause.search(SAYS.listing.sub("", text)):
        return []
    lists = map(entities.named_in, SAYS.listing.findall(text))
    return [name for names in lists if len(names) > 1 for name in names]


def _metrics(blank: Citation, text: str) -> Iterator[Citation]:
    """By name, or by resource: "the metrics show high memory", but not "it has high memory"."""
    for found in SAYS.metric.finditer(blank.clause):
        name, (start, end) = found["name"] or "", found.span()
        is_reported = "metric" in text or SAYS.reported.search(text, 0, start)
        if not name and (not is_reported or SAYS.other_than_metric.search(text)):
            continue
        resource = next(iter(resources_in(found[0])), "")
        if not (resource or ("_" in name and "metric" in text)) or name in blank.entities:
            continue
        way = SAYS.way_after.match(text, end) or SAYS.way_before.search(text, start - 40, start)
        kind = ("up" if way["up"] else "down") if way else ""
        if name:
            is_cited = kind or (resource and ("metric" in text or "alert" in text))
        else:
            is_spare = SAYS.spare.search(text, start - 12, end + 12)
            is_cited = kind and not is_spare and not SAYS.inferred.search(text)
        if is_cited:
            yield blank._replace(modality="metric", signal=name, resource=resource, kind=kind)


def _traces(blank: Citation, text: str, entities: Entities) -> Iterator[Citation]:
    has_arrow = ">" in text or "→" in text
    for pair in SAYS.call.findall(text) if has_arrow and "path" not in text else ():
        caller, callee = map(entities.only_one_in, pair)
        if caller and callee and caller != callee:
            yield blank._replace(modality="trace", entities=(callee,), caller=caller)
    for status in SAYS.status.findall(text) if "alert" in text or "trace" in text else ():
        yield blank._replace(modality="trace", kind=status or "error")
