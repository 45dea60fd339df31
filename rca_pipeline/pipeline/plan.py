"""The planner: which partitions are done, why the others are not, and building what is due.

`rca run`, `rca status`, the Python API, the sensors, the schedule and the UI all ask it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from itertools import dropwhile, takewhile
from pathlib import Path

from rca_pipeline.core.messages import RunError, UserError, console
from rca_pipeline.core.text import masked
from rca_pipeline.pipeline.building import TABLE, build_partition, fingerprint, job_for
from rca_pipeline.pipeline.stage import (
    RAW_FILES,
    Cell,
    Stage,
    all_cells,
    arm_cells,
    cells_before,
    stages_of,
    upstream,
)
from rca_pipeline.store.store import Fingerprint, Manifest, Partition, Store
from rca_pipeline.study.study import Study

Problem = UserError | RunError
# Python, Arrow, DuckDB and SQLite each raise their own exception for it.
_FULL_DISK = re.compile("No space left on device|quota exceeded|disk is full|disk I/O error")


class State(StrEnum):
    FAILED = "failed"
    MISSING = "missing"
    STALE = "stale"
    PARTIAL = "partial"
    DONE = "done"


@dataclass(frozen=True)
class Standing:
    partition: Partition
    state: State
    reason: str = ""
    wanted: Fingerprint | None = None
    published: Manifest | None = None
    waits_for: "Standing | None" = None
    """An outdated partition that it rests on. Only a `Plan` looks for one."""

    @property
    def is_current(self) -> bool:
        """Whether later stages can build on it, though it may be partial or hold errors."""
        if self.state == State.MISSING or not self.published or self.waits_for:
            return False
        return self.published.fingerprint == self.wanted

    @property
    def changes(self) -> list[str]:
        """The names of the inputs that are no longer what it was built from."""
        built, wanted = self.published.fingerprint if self.published else {}, self.wanted or {}
        changed = [name for name in built if built[name] != wanted.get(name)]
        return changed or [name for name in wanted if name not in built]

    @property
    def changed_tables(self) -> list[str]:
        return [name for name in self.changes if name.startswith(TABLE)]


def standing(stage: Stage, study: Study, cell: Cell, limit: int | None = None) -> Standing:
    """By its own inputs, with the tables that it reads as they are stored now."""
    store, partition = Store(study.home), cell.partition(stage)
    published, failure = store.manifest(partition), store.failure(partition)
    job = job_for(stage, study, cell.dataset, cell.arm, limit)
    try:
        wanted = fingerprint(stage, job)
    except UserError as error:
        return Standing(partition, State.FAILED, masked(str(error)), None, published)
    found = Standing(partition, State.DONE, "", wanted, published)
    whole = published if published and store.is_whole(published) else None
    if whole and found.is_current and stage.is_complete(job, whole):
        return found
    if failure and failure.fingerprint == wanted:
        return replace(found, state=State.FAILED, reason=failure.message, published=whole)
    if not whole:
        return replace(found, state=State.MISSING)
    if not found.is_current:
        return replace(found, state=State.STALE, reason=f"{' and '.join(found.changes)} changed")
    if error_note := whole.notes.get("error"):
        return replace(found, state=State.FAILED, reason=error_note)
    return replace(found, state=State.PARTIAL, reason=whole.notes.get("progress", ""))


class Plan:
    """The study as it stands at one moment. It looks at each partition once, when first asked.

    A dataset that was read after the Unix time `read_since` is not outdated by files that have
    grown meanwhile. Otherwise a log that never lies still would keep its arms waiting for ever.
    """

    def __init__(
        self, study: Study, limit: int | None = None, *, read_since: float | None = None
    ) -> None:
        self.study, self.read_since = study, read_since
        self._own = cache(lambda stage, cell: standing(stage, study, cell, limit))
        self.standing = cache(self._standing)

    def standings(self, cell: Cell) -> list[Standing]:
        return [self.standing(stage, cell) for stage in stages_of(cell.scope)]

    def overview(self) -> dict[Cell, tuple[State, str]]:
        """The state of every cell, with its reason."""
        states = {}
        for cell in all_cells(self.study):
            undone = [found for found in self.standings(cell) if found.state != State.DONE]
            # A failure says more than the stages that are missing because of it.
            first = min(undone, key=lambda found: found.state != State.FAILED, default=None)
            states[cell] = (first.state, first.reason) if first else (State.DONE, "")
        return states

    def due(
        self,
        cell: Cell,
        stages: Sequence[Stage] = (),
        again: Collection[State] = (State.FAILED, State.PARTIAL),
    ) -> list[Stage]:
        """Its stages, or these, from the first that is outdated or in a state to try `again`."""

        def is_finished(stage: Stage) -> bool:
            found = self._own(stage, cell)
            return found.is_current and found.state not in again

        return list(dropwhile(is_finished, stages or stages_of(cell.scope)))

    def needs(self, cell: Cell, stages: Collection[Stage]) -> list[Cell]:
        """What to build before these stages of a cell: itself too, if they lack another of its."""
        above = {other for stage in stages for other in upstream(stage)} - set(stages)
        own = (self.standing(stage, cell) for stage in above if stage.scope == cell.scope)
        is_lacking = not all(found.is_current for found in own)
        return cells_before(self.study, cell) + [cell] * is_lacking

    def ready(self, busy: Collection[Cell]) -> dict[Cell, list[Stage]]:
        """What can start now beside the `busy` cells, with the stages to run.

        What is outdated goes before another try of what has failed. Partial arms are left alone.
        """
        found = {}
        for cell in all_cells(self.study):
            stages = self.due(cell, again=()) or self.due(cell, again=[State.FAILED])
            is_free = all(other not in busy for other in (cell, *cells_before(self.study, cell)))
            if stages and is_free and not self.waits_for(cell) and not self.has_grown(cell):
                found[cell] = stages
        if Cell() in found and (busy or not self._has_news()):
            del found[Cell()]
        return found

    def waits_for(self, cell: Cell) -> Standing | None:
        """An outdated partition of another cell that this one rests on."""
        causes = (found.waits_for for found in self.standings(cell) if found.waits_for)
        return next((cause for cause in causes if Cell(*cause.partition[1:]) != cell), None)

    def has_grown(self, cell: Cell) -> bool:
        """Whether it is a dataset that counts as it was read, though its files have changed."""
        if self.read_since is None or cell.scope != "dataset":
            return False
        first, *later = (self._own(stage, cell) for stage in stages_of("dataset"))
        if not first.published or first.published.published.timestamp() < self.read_since:
            return False
        is_whole = all(found.published and not found.changed_tables for found in later)
        return is_whole and (first.state, first.changes) == (State.STALE, [RAW_FILES])

    def _has_news(self) -> bool:
        """An arm that is only declared changes the report too, but its results are yet to come."""
        cells = (cell for cell in all_cells(self.study) if cell.dataset)
        below = (found for cell in cells for found in self.standings(cell) if not found.waits_for)
        is_more_to_come = any(found.state in (State.MISSING, State.STALE) for found in below)
        has_new_results = any(found.changed_tables for found in self.standings(Cell()))
        return has_attempts(self.study) and (has_new_results or not is_more_to_come)

    def _standing(self, stage: Stage, cell: Cell) -> Standing:
        """What rests on an outdated partition is stale too."""
        found = self._own(stage, cell)
        outdated = next((need for need in self._rests_on(stage, cell) if not need.is_current), None)
        if not outdated:
            return found
        cause = outdated.waits_for or outdated
        if found.state in (State.DONE, State.PARTIAL):
            why = f" ({cause.reason})" if cause.state == State.STALE else ""
            reason = f"it rests on {cause.partition}, which is {cause.state}{why}"
            found = replace(found, state=State.STALE, reason=reason)
        return replace(found, waits_for=cause)

    def _rests_on(self, stage: Stage, cell: Cell) -> Iterator[Standing]:
        """The study's own stages cover the arms that are there, and wait for none."""
        for other in upstream(stage):
            if other.scope == stage.scope:
                yield self.standing(other, cell)
            elif cell.arm and not self.has_grown(Cell(cell.dataset)):
                yield self.standing(other, Cell(cell.dataset))
        if cell.arm and stage is stages_of("arm")[0]:
            members = (other for other in cells_before(self.study, cell) if other.arm)
            yield from (self.standing(stage, member) for member in members)


def published(study: Study, cell: Cell) -> list[Manifest]:
    found = map(Store(study.home).manifest, map(cell.partition, stages_of(cell.scope)))
    return list(filter(None, found))


def has_attempts(study: Study) -> bool:
    return any(published(study, cell) for cell in arm_cells(study))


def warnings_of(study: Study, cells: Iterable[Cell]) -> Iterator[str]:
    for cell in cells:
        for manifest in published(study, cell):
            yield from (f"Warning ({cell}): {text}" for text in manifest.notes.get("warnings", []))


@dataclass
class Runner:
    """It builds in this process. Dagster's subclass has each cell built by a run instead."""

    study: Study
    limit: int | None = None
    force: bool = False
    again: Collection[State] = (State.FAILED, State.PARTIAL)
    """The states in which a partition that is current is built once more."""

    def due(self, cell: Cell, stages: Sequence[Stage] = ()) -> list[Stage]:
        if cell.scope == "study" and not stages and not has_attempts(self.study):
            return []
        if self.force:
            return list(stages or stages_of(cell.scope))
        return Plan(self.study, self.limit).due(cell, stages, self.again)

    def build(self, cells: Sequence[Cell], only: Sequence[Stage] = ()) -> Iterator[Problem]:
        """Yields each failure and goes on. Only what needs a failed cell is left out."""
        waiting, broken = list(cells), set[Cell]()

        def due_now(cell: Cell) -> list[Stage]:
            can_start = cell in waiting and broken.isdisjoint(cells_before(self.study, cell))
            return self.due(cell, only) if can_start else []

        while waiting:
            cell, number = waiting[0], len(cells) - len(waiting) + 1
            stages = due_now(cell)
            joining = self.neighbours(cell) if stages else []
            batch = [cell, *takewhile(lambda other: due_now(other) == stages, joining)]  # noqa: B023
            waiting[:] = [other for other in waiting if other not in batch]
            if not stages:
                continue
            others = f" and {len(batch) - 1} more" if batch[1:] else ""
            console.print(f"[{number}/{len(cells)}] {cell}{others}")
            if batch[1:] and not self.launch(batch, stages):
                continue
            # A run fails as a whole, so only a run for each tells which cell is at fault.
            for cell in batch:
                for problem in self.launch([cell], stages):
                    if _FULL_DISK.search(str(problem)):
                        raise problem
                    # An ensemble needs no more of a member than its attempts.
                    if Plan(self.study).due(cell, stages[:1] if cell.arm else stages, again=()):
                        broken.add(cell)
                    yield problem

    def neighbours(self, cell: Cell) -> list[Cell]:
        """The cells that are cheaper to launch together with this one."""
        return []

    def launch(self, cells: Sequence[Cell], stages: Sequence[Stage]) -> list[Problem]:
        """A stage that publishes with errors is a problem, but the later ones are still built."""
        problems: list[Problem] = []
        try:
            with explaining_a_full_disk(self.study.home):
                for cell, stage in ((cell, stage) for cell in cells for stage in stages):
                    built = build_partition(stage, self.study, cell, self.limit, force=self.force)
                    if note := built.notes.get("error"):
                        problems.append(RunError(f"{cell}: {note}"))
        except (UserError, RunError) as error:
            problems.append(error)
        return problems


def build_cells(
    study: Study, cells: Sequence[Cell], limit: int | None = None, force: bool = False
) -> Iterable[Problem]:
    return Runner(study, limit, force).build(cells)


@contextmanager
def explaining_a_full_disk(home: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, RunError) or not (found := _FULL_DISK.search(str(error))):
            raise
        remedy = "Free some space and run again; finished work is kept."
        raise RunError(f"{home}: cannot write ({found.group()}). {remedy}") from None
