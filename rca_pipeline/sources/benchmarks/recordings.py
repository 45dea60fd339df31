"""A benchmark's separate recordings: their metric files, which have a column for each series, and
their place on one timeline."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cached_property, partial
from itertools import count, pairwise
from pathlib import Path
from typing import ClassVar, NamedTuple

import pyarrow as pa

from rca_pipeline.core.files import digest
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.times import parse_time
from rca_pipeline.core.typed_files import (
    NO_HEADER,
    Header,
    is_decoration,
    possible_headers,
    records,
)
from rca_pipeline.sources.bulk.layout import Layout
from rca_pipeline.sources.bulk.reader import add_judged, open_text
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Labels, Source, Unit, episodes_from
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import METRICS

_FIRST_DAY = datetime(2000, 1, 1, 6, tzinfo=UTC)
_SLACK = timedelta(minutes=1)
_DAYS = 3650
"""Cases are spread over years in which no benchmark was recorded."""

REMEDY = "Fetch the case again, or move it away."
_END_BYTES = 1 << 18
_FIELDS = {"entity": "series.entity", "entity_type": "series.entity_type"}
_FIELDS |= {"service": "if(series.entity_type = 'Service', series.entity, NULL)"}


@dataclass(frozen=True)
class Recording:
    """The telemetry of one case. Its paths may hold the label, so they name nothing."""

    files: tuple[Path, ...]
    """The metrics come first."""
    first: datetime
    last: datetime
    shift: timedelta = timedelta()
    """What is added to all of its times."""


@dataclass(frozen=True)
class Fault:
    """What a case says of itself, on its own clock."""

    start: datetime
    location: str = ""
    fault_type: str = ""
    symptom: str = ""
    symptom_signal: str = ""


def laid_apart(recordings: Iterable[Recording]) -> list[Recording]:
    """Each on a day of its own, drawn by lot, and at the same hour. Authors record one fault after
    another, so the published order and times tell the labels. More cases displace few."""
    placed, taken = [], set[int]()
    for case in sorted(recordings, key=lambda case: (case.first, digest(case.files[0].parts[-3:]))):
        length = (case.last - case.first).days + 1
        lots = (int(digest(case.first, draw), 16) % _DAYS for draw in count())
        day = next(day for day in lots if taken.isdisjoint(range(day, day + length)))
        taken.update(range(day, day + length))
        placed.append(replace(case, shift=_FIRST_DAY + timedelta(days=day) - case.first))
    return sorted(placed, key=lambda case: case.first + case.shift)


class RecordingsSource(Source):
    """A format whose every incident has files of its own."""

    has_small_units = True
    window: ClassVar[timedelta]
    """The length of every incident."""

    def find_recordings(self) -> Iterable[Recording]:
        raise NotImplementedError

    def read(self, intake: Intake, recording: Recording) -> None:
        raise NotImplementedError

    def faults(self) -> Sequence[Fault]:
        """One for each of `recordings`."""
        raise NotImplementedError

    @cached_property
    def recordings(self) -> list[Recording]:
        """A lone case keeps its time, and so do cases that `days` asks for by their own."""
        found = list(self.find_recordings())
        asked = [case for case in found if self._day(case) in self.spec.days]
        asked.sort(key=lambda case: case.first)
        is_apart = all(case.last < following.first for case, following in pairwise(asked))
        return found if len(found) == 1 else asked if asked and is_apart else laid_apart(found)

    def units(self) -> list[Unit]:
        settings = self.facts.timezone, self.facts.renames
        return [
            Unit(case.files, partial(self.read, recording=case), (str(case.shift), settings), day)
            for case in self.recordings
            if (day := self._day(case)) in (None, *self.spec.days) or not self.spec.days
        ]

    def labels(self, telemetry: Database) -> Labels:
        episodes, lasting, warnings = [], [], []
        for case, fault in zip(self.recordings, self.faults(), strict=True):
            if not case.first - _SLACK <= fault.start <= case.last + _SLACK:
                warnings.append(
                    f"{case.files[0].parent} is left out: its fault is listed at {fault.start}, "
                    f"but its metrics run from {case.first} to {case.last}."
                )
                continue
            injection = (fault.start + case.shift, fault.location, fault.fault_type)
            (episode,) = episodes_from([injection], self.window, self.facts.zone)
            episodes.append(
                replace(episode, symptom=fault.symptom, symptom_signal=fault.symptom_signal)
            )
            # A fault lasts to the end of its recording, however long its incident is.
            if case.last + case.shift > episode.end:
                lasting.append((episode.start, case.last + case.shift))
        return Labels(episodes, lasting, warnings)

    def _day(self, recording: Recording) -> date | None:
        ends = (recording.first, recording.last)
        days = {(time + recording.shift).astimezone(self.facts.zone).date() for time in ends}
        return days.pop() if len(days) == 1 else None


class Series(NamedTuple):
    entity: str
    metric: str
    entity_type: str = "Service"


@dataclass(frozen=True)
class WideCsv:
    name_series: Callable[[Sequence[tuple[str, ...]]], list[Series | None]]
    """From each column's header cells to its series, or to None for a column that holds none."""
    zone: tzinfo
    header_rows: int = 1

    def extent(self, file: Path) -> tuple[datetime, datetime]:
        """The first and the last time, from the two ends of the file alone."""
        head, tail = (text.splitlines() for text in ends_of(file))
        header = next(possible_headers(head), NO_HEADER)
        rows = records([*head[self.header_rows :][:3], *tail[1:][-3:]], header, 1)
        if not (times := [time for row in rows if (time := self._time(header, row.cells))]):
            raise UserError("has no row of metrics with a time", file=file, remedy=REMEDY)
        return min(times), max(times)

    def read(
        self, intake: Intake, file: Path, shift: timedelta = timedelta(), fault_free: bool = False
    ) -> None:
        with open_text(file, intake.reject) as stream:
            lines = stream.read().split("\n")
        rows = list(records(lines, header := next(possible_headers(lines), NO_HEADER), 1))
        top = [row.cells for row in rows[: self.header_rows] if not row.problem]
        if len(top) < self.header_rows or not any(
            series := self.name_series(list(zip(*top, strict=False)))
        ):
            raise UserError("names no metric, or is torn", file=file, place="header", remedy=REMEDY)
        timed = []
        for row in rows[self.header_rows :]:
            if time := not row.problem and self._time(header, row.cells):
                timed.append({"_line": row.line, "time": time.timestamp(), "cells": row.cells})
            elif not is_decoration(row, header):
                intake.reject(file, row.line, row.problem or "time is unreadable", row.text)
        add_points(intake, file, pa.Table.from_pylist(timed), series, shift, fault_free)

    def _time(self, header: Header, cells: Sequence[str]) -> datetime | None:
        with suppress(ValueError, IndexError):
            return parse_time(cells[[*header.positions(["time"]), 0][0]], self.zone, unit="s")
        return None


def add_points(
    intake: Intake,
    file: Path,
    rows: pa.Table,
    series: Sequence[Series | None],
    shift: timedelta,
    fault_free: bool = False,
) -> None:
    """`rows` has `_line`, `time` in seconds, and a list of `cells`, one for each of `series`."""
    intake.database.register("rows", rows)
    named = [{"nth": nth, "series": it._asdict()} for nth, it in enumerate(series, 1) if it]
    intake.database.register("named", pa.Table.from_pylist(named))
    raw = """(SELECT *, 0 AS _file, NULL AS _problem, concat(series, ' ', cell) AS _text FROM (
        SELECT _line, time, unnest(cells)::TEXT AS cell, generate_subscripts(cells, 1) AS nth
        FROM rows) JOIN named USING (nth))"""
    time = f"make_timestamptz(((time + {shift.total_seconds()}) * 1e6)::BIGINT)"
    fields = {**_FIELDS, "time": time, "fault_free": str(fault_free)}
    add_judged(intake, Layout(METRICS, (), fields, {"series.metric": "cell"}), raw, [file])


def ends_of(file: Path) -> tuple[str, str]:
    """The start and the end of a text file, which overlap if it is small."""
    with file.open("rb") as stream:
        head = stream.read(_END_BYTES)
        stream.seek(max(file.stat().st_size - _END_BYTES, 0))
        return head.decode("utf-8-sig", errors="replace"), stream.read().decode(errors="replace")
