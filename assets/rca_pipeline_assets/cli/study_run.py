"""`rca run`: building a study in the terminal, or printing what that would take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import typer

from rca_pipeline.api import build_study
from rca_pipeline.core.messages import UserError, console, warn
from rca_pipeline.core.text import masked, printable
from rca_pipeline.llm.models import close_models, real_calls
from rca_pipeline.pipeline.building import job_for, require_cluster
from rca_pipeline.pipeline.plan import (
    Plan,
    Problem,
    Runner,
    explaining_a_full_disk,
    published,
    warnings_of,
)
from rca_pipeline.pipeline.stage import Cell, Stage, all_cells, arm_cells, chosen_cells
from rca_pipeline.report.terminal import score_tables
from rca_pipeline.scoring.budget import money
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import ATTEMPTS
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import Study
from rca_pipeline.workflows.attempts_stage import STAGE, cases_left
from rca_pipeline.workflows.estimate import Estimate, estimate, finished_attempts, forecast
from rca_pipeline_assets.cli.terminal import print_rows

_COUNTED = ("incidents", "logs", "spans", "metrics", "rejects", "alerts")

_COLUMNS = ["dataset", "arm", "incidents", "calls", "prompt tokens", "reply tokens"]


def run_study(
    study: Study,
    datasets: Sequence[str] = (),
    arms: Sequence[str] = (),
    limit: int | None = None,
    *,
    dry_run: bool = False,
    force: bool = False,
    budget: str | None = None,
) -> None:
    """Of all datasets and arms where none is named."""
    names = list(dict.fromkeys(datasets or study.datasets))
    cells = chosen_cells(study, names, arms)
    grid = [cell for cell in cells if cell.arm]
    _mention_idle_arms(study, grid, arms)

    if dry_run:
        print(f"{len(study.arms)} arms on {len(study.datasets)} datasets")
        cells = [cell for cell in cells if cell.scope == "dataset"]
        problems = run_cells(study, cells)
        for warning in warnings_of(study, cells):
            console.print(printable(warning))
    else:
        build = partial(run_cells, study)
        problems = build_study(study, cells, build, limit, budget=budget, force=force)
    calls = real_calls()
    close_models()

    _print_counts(study, names)
    if dry_run:
        plan = Plan(study)
        if (ready := [cell for cell in grid if not plan.due(Cell(cell.dataset))]) or not problems:
            print_estimate(study, ready, limit)
    elif grid:
        _print_scores(study, names)
        if problems or budget or cells != all_cells(study):
            warn_of_stale_scores(study)
        if not study.engine.dask:
            print(f"\nNew model calls: {calls}")
        if (report := study.home / "report" / "index.html").exists():
            print(f"Report: {report}")
    exit_on(problems)


def run_cells(
    study: Study,
    cells: Sequence[Cell],
    limit: int | None = None,
    force: bool = False,
    stages: Sequence[Stage] = (),
) -> list[Problem]:
    """Have Dagster build what is due. With `stages`, only these, from whatever is stored."""
    # Importing Dagster takes longer than all the rest of a run that has nothing to do.
    if not any(Runner(study, limit, force).due(cell, stages) for cell in cells):
        return []
    from rca_pipeline_assets.assets import DagsterRunner
    from rca_pipeline_assets.history import open_instance

    if study.engine.dask:
        require_cluster(study)
    with explaining_a_full_disk(study.home), open_instance(study) as instance:
        runner = DagsterRunner(study, limit, force, instance=instance)
        return list(runner.build(cells, stages))


def warn_of_stale_scores(study: Study) -> None:
    """The tables and the report show every arm that has results, however old."""
    plan = Plan(study)
    for cell in arm_cells(study):
        if any(found.published and not found.is_current for found in plan.standings(cell)):
            warn(f"the results of {cell} are stale; `rca run` renews them.")


def exit_on(problems: Sequence[Problem]) -> None:
    for problem in dict.fromkeys(map(str, problems)):
        console.print(f"Error: {printable(masked(problem))}")
    if problems:
        raise typer.Exit(2 if all(isinstance(problem, UserError) for problem in problems) else 1)


def _mention_idle_arms(study: Study, grid: Sequence[Cell], named: Sequence[str]) -> None:
    running = {cell.arm for cell in (grid if named else arm_cells(study))}
    for key in named or study.arms:
        if key in running or (study.arms[key].recordings and running and not named):
            continue
        problem = f"arm '{key}' fits none of these datasets: it needs {_needs(study.arms[key])}"
        if named:
            raise UserError(problem, file=study.file, remedy="`rca status` shows the grid.")
        warn(f"{problem}.")


def _needs(arm: Arm) -> str:
    if arm.recordings:
        return f"one whose `system` is {' or '.join(arm.recordings)}"
    if arm.datasets:
        return f"one of {', '.join(arm.datasets)} that suits its workflow"
    if arm.members:
        return "two members that run on one dataset"
    return "raw telemetry" + ("" if "ranked" in arm.info.tasks else " and `task: openrca`")


def _print_counts(study: Study, datasets: Sequence[str]) -> None:
    rows = [
        [name, *(f"{sum(built.rows(table) for built in manifests):,}" for table in _COUNTED)]
        for name in datasets
        if (manifests := published(study, Cell(name)))
    ]
    if rows:
        print()
        print_rows(["dataset", *_COUNTED], rows)


def _print_scores(study: Study, datasets: Sequence[str]) -> None:
    shown = replace(study, datasets={name: study.datasets[name] for name in datasets})
    for table in score_tables(shown, Snapshot.of(shown)):
        print(f"\n{printable(table.title)}")
        print_rows(table.columns, table.rows)
        for note in table.notes:
            print(printable(note))


def print_estimate(study: Study, cells: Sequence[Cell], limit: int | None) -> None:
    with Snapshot.of(study, tables=[ATTEMPTS]).connect() as database:
        finished = finished_attempts(database)
    likely: list[tuple[Any, ...]] = []
    rehearsed: dict[object, Estimate] = {}
    ranges, bases = [], []
    for cell in cells:
        arm = study.arms[cell.arm]
        if not arm.model or arm.recordings:
            continue
        if cases := cases_left(job_for(STAGE, study, cell.dataset, cell.arm, limit)):
            # Served models with the same limits rehearse alike, and a grid has many of them.
            spec = study.models[arm.model]
            limits = (spec.context, spec.max_tokens, spec.thinking) if spec.url else arm.model
            alike = cell.dataset, replace(arm, model=None).key, limits, len(cases)
            bounds = rehearsed[alike] = rehearsed.get(alike) or estimate(study, arm, cases)
            *figures, basis = forecast(study, cell.dataset, arm, len(cases), bounds, finished)
            ranges.append((cell.dataset, cell.arm, len(cases), *bounds))
            likely.append((cell.dataset, cell.arm, len(cases), *figures))
            bases.append(basis)
    if not ranges:
        print("\nNo arm has a model call left to make.")
        return
    print("\nLikely")
    shown = zip(_with_total(likely), [*bases, ""], strict=True)
    print_rows(
        [*_COLUMNS, "time", "cost", "from attempts"],
        ([*_likely(*row), basis] for row, basis in shown),
    )
    print("\nFrom agents that answer at once to agents that use every step")
    print_rows(_COLUMNS, (_between(*row) for row in _with_total(ranges)))
    print("\nCalls that the cache already holds are included; the judge's calls are not.")
    if any(study.models[str(study.arms[row[1]].model)].url for row in likely):
        print("For a server, rehearsed prompts are counted by a guess that errs high.")
    if any(row[-2] is None for row in likely):
        print("A time needs a finished attempt of that model: run with --limit 3 first.")
    if any(str(study.arms[row[1]].model) not in study.prices for row in likely):
        print("A cost needs the model's entry under `prices` in the study file.")
    if study.early_stopping:
        print("These figures are for a run in which early stopping drops no arm.")


def _with_total(rows: Sequence[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    columns = list(zip(*rows, strict=True))[2:]
    return [*rows, ("total", "", *(None if None in counts else sum(counts) for counts in columns))]


def _likely(dataset: str, arm: str, incidents: int, *figures: Any) -> Iterator[str]:
    *counts, seconds, cost = figures
    yield from (dataset, arm, f"{incidents:,}")
    yield from (f"{float(f'{count:.3g}'):,.0f}" for count in counts)
    yield "?" if seconds is None else str(timedelta(seconds=round(seconds)))
    yield "?" if cost is None else money(cost)


def _between(dataset: str, arm: str, incidents: int, *counts: int) -> list[str]:
    def between(least: int, most: int) -> str:
        return f"{least:,}" if least == most else f"{least:,} to {most:,}"

    calls, prompt, reply = between(*counts[:2]), between(*counts[2:4]), f"up to {counts[4]:,}"
    return [dataset, arm, f"{incidents:,}", calls, prompt, reply]
