"""The report's tables and plots. One description of a table yields its HTML, CSV and LaTeX, and
each plot maps its values to places from 0 to 100 with an `Axis`."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

from rca_pipeline.core.domain import Alert, Case, Signal
from rca_pipeline.report.results import Results
from rca_pipeline.report.wording import MISSING, arm_parts, measure, number, percent, points
from rca_pipeline.store.snapshot import Row

_MOST_TICKS, _MOST_LANES = 5, 40
_SHORTEST_SPAN = timedelta(seconds=10)

SMALL = "small group"
LONG = 20
"""With more rows than this, a table of lesser interest starts folded."""


@dataclass(frozen=True)
class Axis:
    """Of numbers or of times. What lies beyond an end, or has no bound, is drawn at the end."""

    start: Any
    end: Any
    written: Callable[[Any], str] = measure
    is_log: bool = False

    def place(self, value: Any) -> float:
        ends = (self.start, self.end, self.end if value is None else max(value, self.start))
        start, end, at = map(math.log, ends) if self.is_log else ends
        return round(min(100 * ((at - start) / (end - start)), 100), 1) if end > start else 50

    @property
    def ticks(self) -> list[Any]:
        """Both ends and the middle, or on a log scale a few round amounts."""
        if not self.is_log:
            return [self.start, self.start + (self.end - self.start) / 2, self.end]
        powers = range(math.floor(math.log10(self.start)), math.ceil(math.log10(self.end)) + 1)
        for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
            amounts = [step * 10.0**power for power in powers for step in steps]
            amounts = [amount for amount in amounts if self.start <= amount <= self.end]
            if len(amounts) <= _MOST_TICKS:
                break
        return amounts[:: math.ceil(len(amounts) / _MOST_TICKS) or 1]


RATIO_AXIS = Axis(0.1, 10, lambda ratio: number(ratio, 2), is_log=True)


def share_axis(shares: Iterable[float]) -> Axis:
    return Axis(0, _rounded_up(shares, 0.2), percent)


def change_axis(rows: Iterable[Row]) -> Axis:
    end = _rounded_up((row[bound] for row in rows for bound in ("low", "high")), 0.1)
    return Axis(-end, end, points)


def _rounded_up(values: Iterable[float], step: float) -> float:
    return min(1.0, step * max(1, math.ceil(max(map(abs, values), default=0) / step)))


class Scatter(NamedTuple):
    """Accuracy against the amount under `key`, with a dot for each row of a table."""

    title: str
    unit: str
    key: str
    rows: list[Row]
    frontier: list[tuple[float, float]]
    """The amounts and scores of those that no other beats on both counts, from the cheapest."""
    x: Axis
    y: Axis


def scatter(noun: str, unit: str, key: str, rows: Sequence[Row]) -> Scatter | None:
    """It takes two rows with an amount to be worth drawing."""
    drawn = sorted((row for row in rows if row[key]), key=lambda row: (row[key], -row["value"]))
    if len(drawn) < 2:
        return None
    frontier: list[tuple[float, float]] = []
    for row in drawn:
        if not frontier or row["value"] > frontier[-1][1]:
            frontier.append((row[key], row["value"]))
    least, most = drawn[0][key], drawn[-1][key]
    margin = max((most / least) ** 0.08, 1.3)
    x = Axis(least / margin, most * margin, is_log=True)
    y = share_axis(max(row["high"], row["constant"]) for row in drawn)
    return Scatter(f"Accuracy against {noun}", unit, key, drawn, frontier, x, y)


class SignalPlot(NamedTuple):
    points: list[tuple[datetime, float]]
    normal: tuple[float, float]
    furthest: float | None
    """The value furthest beyond the normal range, if any is."""
    x: Axis
    y: Axis


def signal_plot(signal: Signal) -> SignalPlot | None:
    """None where there is nothing to draw."""
    drawn = [(time, value) for time, value in signal.points if math.isfinite(value)]
    low, high = signal.low, signal.high
    if not drawn or not math.isfinite(high - low):
        return None
    values = [value for _, value in drawn]
    furthest = max(values, key=lambda value: max(low - value, value - high))
    x, y = Axis(drawn[0][0], drawn[-1][0]), Axis(min(low, *values), max(high, *values))
    return SignalPlot(drawn, (low, high), None if low <= furthest <= high else furthest, x, y)


class Timeline(NamedTuple):
    lanes: dict[str, list[Alert]]
    """The entity that alerted first comes first."""
    left_out: int
    x: Axis


def timeline(case: Case, onsets: Iterable[datetime], kept: Collection[str]) -> Timeline:
    """Of many entities it shows the first to alert, and those to be `kept`."""
    times = [case.incident.start, *onsets, *(alert.time for alert in case.alerts)]
    lanes = defaultdict(list)
    for alert in sorted(case.alerts, key=lambda alert: alert.time):
        lanes[alert.entity].append(alert)
    shown = {name: lanes[name] for at, name in enumerate(lanes) if at < _MOST_LANES or name in kept}
    x = Axis(min(times), max(*times, min(times) + _SHORTEST_SPAN))
    return Timeline(shown, len(lanes) - len(shown), x)


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    link: str = ""
    tags: Sequence[str] = ()
    bounds: tuple[str, ...] = ()
    """The ends of its 95% interval, as written."""
    whisker: Mapping[str, float] = field(default_factory=dict)
    """Places on the column's axis: `value`, `low`, `high`, and any lines across them."""
    shade: float | None = None
    """From 0 to 1, for a heat map, which keeps the bounds for a tooltip."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """The parts of a stacked bar, by status."""

    @property
    def written(self) -> str:
        """All that it shows, on one line."""
        bounds = " to ".join(self.bounds) if self.shade is None else ""
        return _with_asides(self.text, *self.tags, bounds, self.detail)


@dataclass(frozen=True)
class Field:
    title: str
    cell: Callable[[Row], Cell]
    detail: str = ""
    axis: Axis | None = None
    kind: Literal["number", "text", "heat"] = "number"

    @property
    def written(self) -> str:
        return _with_asides(self.title, self.detail)


@dataclass(frozen=True)
class Sheet:
    name: str
    """Ours, and unique within a dataset: it names the exported files."""
    title: str
    caption: str
    fields: Sequence[Field]
    rows: Sequence[Row]
    records: Sequence[Row] = ()
    """The unrounded rows of the store that the raw CSV holds, where they are not `rows`."""
    legend: Sequence[str] = ()
    folded: bool = False
    notes: Sequence[str] = ()
    """What must be read with it. They stand beneath it, on the page and in LaTeX."""
    plots: Sequence[Scatter] = ()

    @cached_property
    def cells(self) -> list[list[Cell]]:
        return [[column.cell(row) for column in self.fields] for row in self.rows]


@dataclass(frozen=True)
class Answer:
    """To one question, for one dataset. The summary stands at the top of the report too."""

    summary: str
    remarks: Sequence[str] = ()
    sheets: Sequence[Sheet] = ()
    caveats: Sequence[str] = ()
    verdict: str = ""
    """The summary in one short sentence, for whoever reads no further."""


def label(title: str, text: Callable[[Row], str], *, marks_small: bool = False) -> Field:
    return Field(title, lambda row: Cell(text(row), tags=tags(row) * marks_small), kind="text")


def figure(
    title: str, key: str, written: Callable[[float | None], str] = number, detail: str = ""
) -> Field:
    return Field(title, lambda row: Cell(written(row[key])), detail)


def tags(row: Row) -> list[str]:
    """What weakens a row of any table."""
    found = {"small": SMALL, "confounds": "confounded", "same_answer": "same answer"}
    if row.get("missing"):
        after = row.get("dropped_after")
        found["missing"] = f"dropped after {after}" if after else "incomplete"
    return [text for key, text in found.items() if row.get(key)]


def arm_field(results: Results) -> Field:
    def cell(row: Row) -> Cell:
        arm = results.study.arms[row["arm"]]
        note = ["uses labels" if arm.info.uses_labels else "see note"] if arm.info.caveat else []
        parts = arm_parts(arm, row.get("replicates", 1))
        link = results.page("arms", arm.key) if results.dataset else ""
        return Cell(*parts, link=link, tags=[*tags(row), *note])

    return Field("Arm", cell, kind="text")


def interval(
    axis: Axis, value: float | None, low: float, high: float | None, **lines: float | None
) -> Cell:
    """A figure with its 95% interval, written and drawn. No `high` means no upper bound."""
    bounds = (axis.written(low), "\N{INFINITY}" if high is None else axis.written(high))
    known = {name: at for name, at in {"value": value, **lines}.items() if at is not None}
    places = {name: axis.place(at) for name, at in {"low": low, "high": high, **known}.items()}
    return Cell(axis.written(value), bounds=bounds, whisker=places)


def change_field(title: str, key: str, axis: Axis) -> Field:
    def cell(row: Row) -> Cell:
        return interval(axis, row[key], row["low"], row["high"], zero=0)

    return Field(title, cell, "percentage points", axis)


def pivot(records: Iterable[Row], keys: Sequence[str], column: str) -> list[Row]:
    """A row for each value of `keys`, which holds its records `by` their `column`."""
    rows: dict[object, Row] = {}
    for record in records:
        row = rows.setdefault(tuple(record[key] for key in keys), {**record, "by": {}})
        row["by"][record[column]] = record
    return list(rows.values())


def under(name: str, cell: Callable[[Row], Cell]) -> Callable[[Row], Cell]:
    """The cells of one column of a `pivot`."""
    return lambda row: cell(row["by"][name]) if name in row["by"] else Cell(MISSING)


def where(rows: Iterable[Row], **wanted: object) -> list[Row]:
    return [row for row in rows if all(row[key] == value for key, value in wanted.items())]


def _with_asides(text: str, *asides: str) -> str:
    said = ", ".join(filter(None, asides))
    return f"{text} ({said})" if said else text
