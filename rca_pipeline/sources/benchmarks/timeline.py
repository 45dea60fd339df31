"""Laying a benchmark's separate recordings on one timeline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, partial
from itertools import count, pairwise
from pathlib import Path
from typing import ClassVar

from rca_pipeline.core.digests import digest
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Labels, Source, Unit, episodes_from
from rca_pipeline.store.database import Database

_FIRST_DAY = datetime(2000, 1, 1, 6, tzinfo=UTC)
_SLACK = timedelta(minutes=1)
_DAYS = 3650
"""Cases are spread over years in which no benchmark was recorded."""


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
