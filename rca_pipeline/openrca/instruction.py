"""The words of a query: reading its window and its number of failures, and writing them for a
dataset's labelled incidents.

Windows follow the clock, not the faults, so a window says nothing of when its faults began.
"""

import calendar
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from string import Formatter
from typing import Literal

from pydantic import Field, field_validator

from rca_pipeline.core.domain import WHOLE_DATASET, Element, Incident, SystemFacts
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca.formats import ELEMENTS, FIELDS, TASKS, task_named
from rca_pipeline.study.reading import MisspeltError, Spec, choose

MONTHS = list(calendar.month_name)[1:]
NUMBERS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]

_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + "|Sept"
_ORDINAL = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:(?P<month>{_MONTH})\.? (?P<day>{_ORDINAL}),? (?P<year>\d{{4}})"
    rf"|(?P<day_first>{_ORDINAL}) (?P<month_second>{_MONTH})\.?,? (?P<year_last>\d{{4}})"
    r"|(?P<iso>\d{4}-\d\d-\d\d))(?!\d)",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(?<![\d:+])(\d{1,2}):(\d\d)(?::(\d\d))?(?!\d)(?: ?([ap])\.?m\b)?", re.I)
_COUNT = rf"\d{{1,4}}|{'|'.join(NUMBERS)}"
_QUALIFIER = r"(?:(?:\w+ed|system|separate|distinct|known|unknown) )"
_STATED_COUNT = re.compile(
    rf"(?<![\w:-])({_COUNT}|single) {_QUALIFIER}{{0,2}}(?:failure|fault)s?\b"
    rf"|number of (?:failure|fault)s\b[^.]*?(?: is| was| as|:) ({_COUNT})\b(?!:\d)",
    re.IGNORECASE,
)
_ARTICLE = re.compile(rf"\ban? {_QUALIFIER}{{0,2}}(?:failure|fault)\b", re.IGNORECASE)

MINUTES_IN_A_DAY = 24 * 60
PLACEHOLDERS = ("system", "window", "failures", "asked")
TEMPLATES = (
    "{system} had {failures} on {window}. Work out {asked}.",
    "On {window}, monitoring of {system} caught {failures}. Find {asked}.",
    "Look into {system} on {window}. The on-call log shows {failures}. Report {asked}.",
)
_ASKED: dict[Element, str] = {
    "time": "the time at which the root cause began",
    "component": "the root cause component",
    "reason": "the root cause reason",
}


class UnreadableError(ValueError):
    """The words do not settle the window or the number of failures."""


@dataclass(frozen=True)
class QueryTerms:
    """What a query says of its incident. Times are as on the system's clock, without a zone."""

    start: datetime
    end: datetime
    failures: int


def read_scope(instruction: str) -> QueryTerms:
    text = " ".join(instruction.split())
    try:
        start, end = _window(text)
    except UnreadableError:
        raise
    except (ValueError, OverflowError) as error:
        raise UnreadableError(f"names an impossible date or time ({error})") from None
    return QueryTerms(start, end, _failures(_DATE.sub("|", text)))


def _window(text: str) -> tuple[datetime, datetime]:
    days = list(dict.fromkeys(map(_date, _DATE.finditer(text))))
    clocks = list(dict.fromkeys(map(_since_midnight, _CLOCK.finditer(text))))
    if len(days) not in (1, 2) or len(clocks) != 2:
        raise UnreadableError(
            f"does not name one window (found {len(days)} dates and {len(clocks)} times of day)"
        )
    start = datetime.combine(days[0], time()) + clocks[0]
    end = datetime.combine(days[-1], time()) + clocks[1]
    if end <= start and len(days) == 1 and clocks[0] - clocks[1] >= timedelta(hours=12):
        end += timedelta(days=1)
    if end <= start:
        raise UnreadableError("names a window that ends before it starts")
    return start, end


def _date(found: re.Match[str]) -> date:
    if found["iso"]:
        return date.fromisoformat(found["iso"])
    name = (found["month"] or found["month_second"])[:3].casefold()
    month = [whole[:3].casefold() for whole in MONTHS].index(name) + 1
    day = re.sub(r"\D", "", found["day"] or found["day_first"])
    return date(int(found["year"] or found["year_last"]), month, int(day))


def _since_midnight(found: re.Match[str]) -> timedelta:
    hours, minutes, seconds = (int(part or 0) for part in found.groups()[:3])
    if half := found[4]:
        hours = hours % 12 + (12 if half.casefold() == "p" else 0)
    clock = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    if max(minutes, seconds) > 59 or clock > timedelta(days=1):
        raise ValueError(found.group())
    return clock


def _failures(text: str) -> int:
    words = {(before or after).casefold() for before, after in _STATED_COUNT.findall(text)}
    counts = {_number(word) for word in words} or ({1} if _ARTICLE.search(text) else set())
    if len(counts) != 1 or 0 in counts:
        raise UnreadableError("does not say how many failures there were")
    return counts.pop()


def _number(word: str) -> int:
    if word.isdecimal():
        return int(word)
    return NUMBERS.index(word) + 1 if word in NUMBERS else 1


class TaskSpecification(Spec):
    tasks: tuple[str, ...] = Field(default=tuple(TASKS), min_length=1)
    window_minutes: int = Field(default=30, ge=10, le=MINUTES_IN_A_DAY // 2)
    queries: Literal["per-fault", "per-window"] = "per-fault"
    templates: tuple[str, ...] = Field(default=TEMPLATES, min_length=1)
    seed: int = 0

    @field_validator("tasks")
    @classmethod
    def _are_known(cls, tasks: tuple[str, ...]) -> tuple[str, ...]:
        known = (choose(name, list(TASKS), [index], "task") for index, name in enumerate(tasks))
        return tuple(sorted(set(known)))

    @field_validator("window_minutes")
    @classmethod
    def _tiles_a_day(cls, minutes: int) -> int:
        if MINUTES_IN_A_DAY % minutes:
            raise ValueError(f"{minutes} minutes do not divide a day. Try 15, 30 or 60.")
        return minutes

    @field_validator("templates")
    @classmethod
    def _can_be_read_back(cls, templates: tuple[str, ...]) -> tuple[str, ...]:
        for index, template in enumerate(templates):
            try:
                _try_out(template)
            except ValueError as error:
                remedy = "Use {window}, {failures} and {asked}, and {system} if you like."
                raise MisspeltError([index], f"{error}. {remedy}") from None
        return templates


def word_query(template: str, system: str, scope: QueryTerms, elements: tuple[Element, ...]) -> str:
    count = NUMBERS[scope.failures - 1] if scope.failures <= len(NUMBERS) else scope.failures
    *others, last = (_ASKED[element] for element in elements)
    asked = f"{', '.join(others)} and {last}" if others else last
    day = f"{MONTHS[scope.start.month - 1]} {scope.start.day}, {scope.start.year}"
    return template.format(
        system=system,
        window=f"{day}, from {scope.start:%H:%M} to {scope.end:%H:%M}",
        failures=f"{count} failure{'s' if scope.failures > 1 else ''}",
        asked=f"{asked} for each" if scope.failures > 1 else asked,
    )


def _try_out(template: str) -> None:
    used = {name for _, name, _, _ in Formatter().parse(template) if name is not None}
    if unknown := used - set(PLACEHOLDERS):
        raise ValueError(f"unknown placeholder {{{min(unknown)}}}")
    if missing := set(PLACEHOLDERS) - used - {"system"}:
        raise ValueError(f"the template lacks {{{min(missing)}}}")
    scope = QueryTerms(datetime(2000, 1, 1, 9), datetime(2000, 1, 1, 9, 30), 3)
    try:
        read_scope(word_query(template, "System", scope, ELEMENTS))
    except UnreadableError as error:
        raise ValueError(f"a query in these words {error}") from None


@dataclass(frozen=True)
class Posed:
    """Queries as incidents, with their labels apart."""

    incidents: list[Incident]
    truths: list[Truth]
    warnings: list[str]


def synthesise(
    spec: TaskSpecification,
    facts: SystemFacts,
    incidents: Sequence[Incident],
    truths: Sequence[Truth],
) -> Posed:
    posed, unasked = Posed([], [], []), 0
    for blank, faults in _windows(spec, facts.zone, incidents, truths):
        queries = list(_queries(spec, facts, blank, faults))
        posed.incidents.extend(queries)
        posed.truths.extend(
            replace(fault, incident=query.id) for query in queries for fault in faults
        )
        unasked += 0 if queries else len(faults)
    if unasked:
        posed.warnings.append(
            f"{unasked} faults are in no query: the labels of their window cannot answer any of "
            f"{', '.join(spec.tasks)}. Complete the labels, or allow other tasks."
        )
    return posed


def window_incident(
    dataset: str, query_id: str, start: datetime, end: datetime, zone: tzinfo
) -> Incident:
    """Queries about one window share their `original`, so that intervals count them as one."""
    day, start = start.astimezone(zone).date().isoformat(), start.astimezone(UTC)
    return Incident(dataset, query_id, start, end.astimezone(UTC), day, f"{start:%Y%m%dT%H%MZ}")


def _windows(
    spec: TaskSpecification, zone: tzinfo, incidents: Sequence[Incident], truths: Sequence[Truth]
) -> Iterator[tuple[Incident, list[Truth]]]:
    """Each as a query that has no task yet, with its faults."""
    length = timedelta(minutes=spec.window_minutes)
    labels: dict[str, list[Truth]] = defaultdict(list)
    for truth in truths:
        labels[truth.incident].append(truth)
    by_start: dict[datetime, list[Truth]] = defaultdict(list)
    for incident in sorted(incidents, key=lambda found: (found.start, found.id)):
        faults = labels[incident.id] or [Truth(incident.id, None, None)]
        if incident.period == WHOLE_DATASET:
            # Ready-made alerts belong to one incident and begin at its injection: it stays on
            # its own, and its time cannot be asked.
            start = _floor(incident.start, length, zone)
            untimed = [replace(fault, time=None) for fault in faults]
            yield replace(incident, start=start, end=start + length), untimed
            continue
        for fault in faults:
            time = fault.time or incident.start
            by_start[_floor(time, length, zone)].append(replace(fault, time=time))
    for start, faults in sorted(by_start.items()):
        yield window_incident(incidents[0].dataset, "", start, start + length, zone), faults


def _floor(time: datetime, length: timedelta, zone: tzinfo) -> datetime:
    clock = time.astimezone(zone).replace(tzinfo=None)
    return time.astimezone(UTC) - (clock - datetime.min) % length


def _queries(
    spec: TaskSpecification, facts: SystemFacts, blank: Incident, faults: list[Truth]
) -> Iterator[Incident]:
    answerable = [
        name
        for name in spec.tasks
        if all(getattr(fault, FIELDS[element]) for fault in faults for element in TASKS[name])
    ]
    wanted = len(faults) if spec.queries == "per-fault" and not blank.id else 1
    start = blank.start.astimezone(facts.zone).replace(tzinfo=None)
    scope = QueryTerms(start, start + (blank.end - blank.start), len(faults))
    # Each window has a generator of its own, so that a new day changes no earlier query.
    generator = random.Random(f"{spec.seed} {blank.id or blank.original}")
    for name in sorted(generator.sample(answerable, min(wanted, len(answerable)))):
        words = word_query(generator.choice(spec.templates), facts.name, scope, TASKS[name])
        query_id = blank.id or f"{blank.original}-{name}"
        yield replace(blank, id=query_id, task=task_named(name, len(faults), words))
