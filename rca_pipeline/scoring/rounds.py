"""Running all arms on a few incidents at a time: to keep to a budget, or to stop early.

A round is an ordinary build with a limit, so whatever ends a run, the next one resumes it.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from rca_pipeline.core.domain import NOT_RUN, Usage
from rca_pipeline.core.messages import console, warn
from rca_pipeline.pipeline.plan import standing
from rca_pipeline.pipeline.stage import Cell, cells_before
from rca_pipeline.scoring.budget import COST_COLUMNS, Budget, payer, read_budget
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import ATTEMPTS, INCIDENTS, SCORES
from rca_pipeline.study.study import Study
from rca_pipeline.workflows.attempts_stage import STAGE, reached

Problem = TypeVar("Problem")
Build = Callable[[Sequence[Cell], int | None, bool], Iterable[Problem]]
"""Builds cells up to a limit, by force or not, and gives what went wrong."""


def run_in_rounds(
    study: Study,
    cells: Sequence[Cell],
    build: Build[Problem],
    limit: int | None = None,
    *,
    budget: float | str | None = None,
    force: bool = False,
) -> list[Problem]:
    """Build `cells`. With neither a budget nor early stopping, that is one call of `build`."""
    if budget is None and not study.early_stopping:
        return list(build(cells, limit, force))
    arms = (study.arms[cell.arm] for cell in cells if cell.arm)
    models = [arm.model for arm in arms if arm.model and not arm.recordings]
    models += [study.judge.model] if study.judge and Cell() in cells else []
    allowed = None if budget is None else read_budget(study, budget, models)
    return _Rounds(study, build, allowed, force).run(cells, limit)


class _Progress(NamedTuple):
    """What the store holds of an arm, as far as it is current."""

    total: int = 0
    reached: int = 0
    attempts: int = 0
    not_run: int = 0
    cost: float = 0.0
    published: datetime | None = None
    was_cached: bool = False

    def cost_of_reaching(self, level: int) -> float:
        more = max(min(level, self.total) - self.reached, 0)
        return more * self.cost / max(self.attempts - self.not_run, 1)


class _Rounds(Generic[Problem]):
    def __init__(
        self, study: Study, build: Build[Problem], budget: Budget | None, force: bool
    ) -> None:
        self.study, self.build, self.budget, self.force = study, build, budget, force
        self.problems: dict[Cell, list[Problem]] = {}
        self.progress: dict[Cell, _Progress] = {}
        self.uncounted: set[str] = set()
        self.contest: set[Cell] = set()
        """The arms that can drop others, and are not dropped themselves."""

    def run(self, cells: Sequence[Cell], limit: int | None) -> list[Problem]:
        from rca_pipeline.llm.models import metered
        from rca_pipeline.scoring.early_stopping import competes

        for cell in (cell for cell in cells if cell.scope == "dataset"):
            self._build(cell, limit)
        ready = [cell for cell in cells if cell.arm and not self.problems.get(Cell(cell.dataset))]
        self.progress = {cell: self._read(cell) for cell in ready}
        arms = {cell: self.study.arms[cell.arm] for cell in ready}
        paced = [
            cell
            for cell, arm in arms.items()
            if (self.study.early_stopping if arm.recordings else arm.model or competes(arm))
        ]
        self.contest = {Cell(name, arm.key) for name, arm in self.study.grid() if competes(arm)}
        self._play(paced, limit)
        for cell in (cell for cell in ready if cell not in paced):
            members = [self._read(voter) for voter in cells_before(self.study, cell) if voter.arm]
            if all(member.reached for member in members):
                self._build(cell, min((member.reached for member in members), default=limit))
        if Cell() in cells:
            with metered(self._pay_the_judge):
                self._build(Cell(), limit)
        if budget := self.budget:
            console.print(f"Spent {budget.shown(budget.spent)} of {budget.shown(budget.amount)}.")
        for arm in sorted(self.uncounted):
            warn(f"{arm} reports no cost or priced tokens, so it is not counted.")
        return [problem for found in self.problems.values() for problem in found]

    def _pay_the_judge(self, usage: Usage) -> bool:
        """It gets what the arms have left, call by call."""
        if self.budget and self.study.judge:
            self.budget.spent += self.budget.cost(self.study.judge.model, usage.model_dump()) or 0
        return not self.budget or self.budget.left > 0

    def _play(self, running: list[Cell], limit: int | None) -> None:
        level = 0
        while running and (wanted := self._next_level(running, level, limit)):
            if due := sum(self.progress[cell].reached < wanted for cell in running):
                console.print(f"Round up to incident {wanted}; arms to run: {due}.")
            running = [cell for cell in running if self._advance(cell, wanted)]
            running, level = self._without_dropped(running), wanted
        is_cut_short = any(not limit or self.progress[cell].reached < limit for cell in running)
        if is_cut_short and (budget := self.budget):
            cost = sum(self.progress[cell].cost_of_reaching(level + 1) for cell in running)
            console.print(
                f"Stopped at the budget: the next incident takes about {budget.shown(cost)} for "
                "all arms. Another run goes on from here."
            )

    def _next_level(self, running: list[Cell], level: int, limit: int | None) -> int | None:
        """How many incidents every arm has after the next round. None if there is none."""
        from rca_pipeline.scoring.early_stopping import looks

        if level == limit:
            return None
        ends = [limit] if limit else []
        datasets = {cell.dataset for cell in running}
        rivals = [cell.dataset for cell in self.contest if cell.dataset in datasets]
        if self.study.early_stopping and (not level or len(rivals) > len(set(rivals))):
            ends.append(next(look for look in looks() if look > level))
        if not self.budget:
            return min(ends, default=max(self.progress[cell].total for cell in running))
        # Costs are known only from the attempts so far, so a round risks at most half of the rest.
        for wanted in range(min([*ends, 2 * level or 1]), level, -1):
            cost = sum(self.progress[cell].cost_of_reaching(wanted) for cell in running)
            if self.budget.left > 0 and cost <= self.budget.left / min(wanted - level, 2):
                return wanted
        return None

    def _advance(self, cell: Cell, level: int) -> bool:
        """Bring an arm up to `level`. It tells whether the arm should go on after that."""
        before = self.progress[cell]
        if cell in self.problems and before.reached >= level:
            return level < before.total
        if self.budget and self.budget.left <= 0:
            return True
        self._build(cell, level)
        after = self.progress[cell] = self._read(cell)
        if self.budget and after.published != before.published and not after.was_cached:
            self.budget.spent += max(after.cost - before.cost, 0)
        is_broken = 0 < after.attempts - before.attempts <= after.not_run - before.not_run
        return level <= after.reached and level < after.total and not is_broken

    def _without_dropped(self, running: list[Cell]) -> list[Cell]:
        from rca_pipeline.scoring.early_stopping import dropped_arms

        if not self.study.early_stopping or not running:
            return running
        with Snapshot.of(self.study, tables=[INCIDENTS, ATTEMPTS, SCORES]).connect() as database:
            dropped = dropped_arms(self.study, database)
        self.contest -= {Cell(*key) for key in dropped}
        for cell in running:
            if count := dropped.get((cell.dataset, cell.arm)):
                console.print(f"Dropped {cell} after {count} incidents: it is clearly behind.")
        return [cell for cell in running if (cell.dataset, cell.arm) not in dropped]

    def _build(self, cell: Cell, limit: int | None) -> None:
        is_first = cell not in self.problems
        self.problems[cell] = list(self.build([cell], limit, self.force and is_first))

    def _read(self, cell: Cell) -> _Progress:
        found = standing(STAGE, self.study, cell)
        if not found.is_current or not (manifest := found.published):
            return _Progress()
        stored = Snapshot.of(self.study, cell.dataset, cell.arm, [ATTEMPTS])
        rows, arm = stored.rows(ATTEMPTS, COST_COLUMNS), self.study.arms[cell.arm]
        budget = self.budget if payer(arm) and not arm.recordings else None
        costs = [budget.cost(payer(arm), row) for row in rows] if budget else []
        if arm.agent and costs and not any(costs):
            self.uncounted.add(arm.key)
        return _Progress(
            total=manifest.notes["incidents"],
            reached=reached(self.study, manifest),
            attempts=len(rows),
            not_run=sum(row["status"] == NOT_RUN for row in rows),
            cost=sum(filter(None, costs)),
            published=manifest.published,
            was_cached=manifest.notes.get("new model calls") == 0,
        )
