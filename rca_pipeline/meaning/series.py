"""The meaning of a series. Each field comes from the first of these that tells it: the system's
facts, what the data declares, the catalogue, how the series behaves, and the words of its name."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from rca_pipeline.core.domain import TERMS, Exporter, Meaning, SystemFacts
from rca_pipeline.meaning.vocabulary import (
    CALLEES,
    PART,
    Catalogue,
    Entry,
    by_words,
    declared_unit,
    is_label_of,
    outcome_of,
    plain,
    says,
    stated,
    words,
)
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import MEANING

Fields = dict[str, Any]

OPENING_POINTS = 20
"""Behaviour is judged on so many first points, so that later ones cannot change earlier rows."""
_UNLISTED = Exporter(peer=tuple(CALLEES))
_ENOUGH_RISES, _FEW_RISES = 8, 3
_BAD = dict.fromkeys(("latency", "errors", "saturation", "backlog"), "up")
_BAD |= dict.fromkeys(("availability", "traffic"), "down")
_CUMULATIVE = ("counter", "delta", "histogram", "summary")
_LEVELS = ("backlog", "availability", "change", "housekeeping", "memory", "disk_space")
_SPENT_ON = ("cpu", "memory", "locks", "connections")


class Behaviour(NamedTuple):
    """The opening of all series of one name."""

    series: int
    rises: int
    falls: int
    steps: int
    """Of the series that moved at all."""
    least: float
    is_binary: bool

    @property
    def keeps_falling(self) -> bool:
        """A counter falls only when its process restarts."""
        return self.falls > max(2 * self.series, (self.rises + self.falls) / 4)

    def climbs(self, counts_events: bool) -> bool:
        """Events may be rare, so their total need not rise at every step."""
        is_steady = self.rises >= max(_ENOUGH_RISES, 0.8 * self.steps)
        is_a_tally = counts_events and self.rises >= _FEW_RISES and self.least > 0
        return not self.falls and (is_steady or is_a_tally)


class Interpreter:
    """Decides once for each name and each set of labels that matter to it."""

    def __init__(self, facts: SystemFacts, kinds: Mapping[str, str] = {}) -> None:
        """`kinds` are a dataset's own `counters` and `gauges`, by pattern."""
        self.facts, self._kinds = facts, kinds
        self.catalogue = Catalogue(self.facts.exporters)
        self._decided = lru_cache(maxsize=None)(self._decide)
        self._matters = lru_cache(maxsize=None)(self._label_matters)

    def read(
        self,
        name: str,
        labels: Mapping[str, str],
        behaviour: Behaviour | None = None,
        is_paired: bool = False,
    ) -> tuple[Meaning, Exporter]:
        """The labels `__type__` and `__unit__` hold what is declared. `is_paired` says that both a
        total and the count of its events are there, so that their mean stands for the total."""
        telling = tuple(pair for pair in labels.items() if self._matters(name, pair[0]))
        return self._decided(name, telling, behaviour, is_paired)

    def _label_matters(self, name: str, label: str) -> bool:
        asked = {key for entry in self.catalogue.entries(name) for key in entry.labels}
        is_usual = is_label_of("qualifiers", label) or is_label_of("outcome_labels", label)
        return is_usual or plain(label) in {"__type__", "__unit__", *asked}

    def _decide(
        self,
        name: str,
        telling: tuple[tuple[str, str], ...],
        behaviour: Behaviour | None,
        is_paired: bool,
    ) -> tuple[Meaning, Exporter]:
        labels = {plain(label): value for label, value in telling}
        entry = next((entry for entry in self.catalogue.entries(name) if entry.fits(labels)), None)
        answers, part = self._answers(name, labels, entry, is_paired)
        told_by = next((source for source, said in answers.items() if "quantity" in said), "")
        fields = dict(answers.get(told_by, {}))
        fields |= next(({"unit": said["unit"]} for said in answers.values() if "unit" in said), {})
        fields["kind"], kind_by = _kind(name, part, labels, answers, fields, behaviour)
        fields = _as_stored(fields, part, labels, is_paired)
        fields.setdefault("bad", _BAD.get(fields.get("quantity", ""), ""))
        fields["decided_by"] = told_by or kind_by
        return Meaning(**fields), entry.exporter if entry else _UNLISTED

    def _answers(
        self, name: str, labels: Mapping[str, str], entry: Entry | None, is_paired: bool
    ) -> tuple[dict[str, Fields], str]:
        """What each source says, and which part of a histogram the series is, if of one."""
        whole, part = found.groups() if (found := PART.fullmatch(name)) else (name, "")
        qualifiers = " ".join(
            value for label, value in labels.items() if is_label_of("qualifiers", label)
        )
        unit, worded = declared_unit(labels.get("__unit__", "")), by_words(whole, qualifiers)
        is_timed = (worded | unit).get("unit", "").endswith("seconds")
        if (part or "quantile" in labels) and is_timed and worded.get("resource") not in _SPENT_ON:
            waiting = says("waiting", words(whole))
            worded = {"quantity": "latency", "unit": (worded | unit)["unit"], "waiting": waiting}
        is_a_part = is_paired or part == "bucket" or worded.get("quantity") == "latency"
        listed = entry.fields if entry else {}
        if not (entry.is_of_the_whole if entry and listed else is_a_part):
            part, worded = "", by_words(name, qualifiers)
        is_own = entry is not None and any(entry.exporter is own for own in self.facts.exporters)
        facts = self._in_the_facts(name) or (listed if is_own else {})
        for pattern, kind in self._kinds.items():
            facts = facts | {"kind": kind} if fnmatchcase(name, pattern) else facts
        return {"facts": facts, "declared": unit, "catalogue": listed, "words": worded}, part

    def _in_the_facts(self, name: str) -> Fields:
        if any(fnmatchcase(name, pattern) for pattern in self.facts.ignore):
            return {"quantity": "housekeeping"}
        text = spelt = f" {words(name)} "
        found: Fields = {}
        for own, told in self.facts.signals.items():
            is_whole = fnmatchcase(name.casefold(), own.casefold())
            if is_whole or f" {words(own)} " in text:
                text = told if is_whole else text.replace(f" {words(own)} ", f" {words(told)} ")
                found |= stated(told) if TERMS.keys() >= set(told.split()) else {}
        return found if "quantity" in found or text == spelt else by_words(text) | found


def _kind(
    name: str,
    part: str,
    labels: Mapping[str, str],
    answers: Mapping[str, Fields],
    fields: Fields,
    seen: Behaviour | None,
) -> tuple[str, str]:
    """The kind, and what told it. A name that says `counter` is not believed of a series that
    keeps falling, since people save rates under their counters' names."""
    declared, listed = labels.get("__type__"), answers["catalogue"].get("kind")
    counts_events = fields.get("quantity") in ("errors", "traffic")
    climbs = bool(seen and seen.climbs(counts_events))
    if "kind" in answers["facts"]:
        return answers["facts"]["kind"], "facts"
    if part == "mean" or ("quantile" in labels and not part):
        return "gauge", "declared"
    if declared in _CUMULATIVE:
        return "counter", "declared"
    # Exporters declare some totals as gauges, such as Kafka's offsets.
    may_count = (listed == "counter" and climbs) if declared == "gauge" else True
    may_count = may_count and not (seen and seen.keeps_falling)
    if listed and not part and (may_count or listed != "counter"):
        return listed, "catalogue"
    # Many a gauge is called a count, so that suffix alone needs a rise to be believed.
    has_risen = seen is not None and seen.rises > 0 and not seen.falls
    if may_count and (part or re.search("_total$" + "|_(count|sum)$" * has_risen, name)):
        return "counter", "words"
    is_a_level = not {*fields.values()}.isdisjoint(_LEVELS) or says("level", words(name))
    if may_count and climbs and not is_a_level:
        return "counter", "behaviour"
    if seen and "quantity" not in fields and (not seen.steps or seen.is_binary):
        return "state" if seen.steps else "constant", "behaviour"
    return answers["words"].get("kind", "gauge"), "declared" if declared == "gauge" else ""


def _as_stored(fields: Fields, part: str, labels: Mapping[str, str], is_paired: bool) -> Fields:
    """From what a metric measures to what this series of it holds: a timer's count is traffic,
    and traffic with a failed outcome is errors."""
    quantity, kept = fields.get("quantity", "unknown"), {"kind": fields["kind"]}
    is_a_counter, has_a_mean = fields["kind"] == "counter", quantity in ("latency", "unknown")
    if part == "count" and quantity == "latency" and "resource" not in fields:
        fields = kept | {"quantity": "traffic", "waiting": fields.get("waiting", False)}
    elif part == "bucket" or (is_paired and (part == "count") != has_a_mean):
        return kept | {"quantity": "housekeeping"}
    elif is_a_counter and quantity == "latency" and not part:
        # Time spent grows with traffic too, so it is no latency.
        fields = fields | {"quantity": "saturation"}
    elif is_a_counter and fields.get("resource") == "successes":
        fields = kept | {"quantity": "traffic"}
    counts = fields.get("quantity") == "traffic" or (is_a_counter and "quantity" not in fields)
    if counts and "resource" not in fields:
        fields = fields | stated(outcome_of(labels))
    return fields


def meaning_of(metric: str, facts: SystemFacts | None = None) -> Meaning:
    """What a bare name means, with any labels in its braces."""
    name, _, tail = metric.partition("{")
    return _interpreter(facts).read(name, dict(re.findall(r'([\w.]+)="?([^",}]*)', tail)))[0]


def is_worth_fetching(name: str, facts: SystemFacts | None = None) -> bool:
    """Whether a series of this name may be evidence under some labels, or tell where things run."""
    meaning, entries = meaning_of(name, facts), _interpreter(facts).catalogue.entries(name)
    labelled = {entry.fields.get("quantity") for entry in entries if entry.labels}
    is_evidence = bool({meaning.quantity, *labelled} - {"housekeeping", None})
    return is_evidence or meaning.resource == "start_time" or says("placing", words(name))


def _interpreter(facts: SystemFacts | None) -> Interpreter:
    told = facts.model_dump_json(include={"signals", "ignore", "exporters"}) if facts else "{}"
    return _interpreter_of(told)


@lru_cache(maxsize=16)
def _interpreter_of(told: str) -> Interpreter:
    return Interpreter(SystemFacts.model_validate_json(told))


def read_meanings(
    database: Database, rows: str = "metrics", facts: SystemFacts | None = None
) -> dict[tuple[str, str], Meaning]:
    """By entity and metric, for a table expression with the columns of `metrics`. Where the rows
    hold no meaning, as those of an earlier release do not, it is that of the name."""
    columns = [column.name for column in MEANING]
    has_meaning = set(columns) <= set(database.sql(f"FROM {rows}").columns)
    stored = ", ".join(columns) if has_meaning else "NULL"
    query = f"SELECT DISTINCT entity, metric, {stored} FROM {rows} ORDER BY ALL"
    return {
        (entity, metric): Meaning(*fields) if fields[0] else meaning_of(metric, facts)
        for entity, metric, *fields in database.sql(query).fetchall()
    }


def version_in(metric: str) -> str:
    """The version that a series of the resource `version` names, or nothing."""
    found = re.search(r'\bversion="?([^",}]+)', metric)
    return found[1] if found else ""
