"""The tables that `rca run --dry-run` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from rca_pipeline.pipeline.building import job_for
from rca_pipeline.pipeline.stage import Cell
from rca_pipeline.scoring.budget import money
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import ATTEMPTS
from rca_pipeline.study.study import Study
from rca_pipeline.workflows.attempts_stage import STAGE, cases_left
from rca_pipeline.workflows.estimate import Estimate, estimate, finished_attempts, forecast
from rca_pipeline_assets.cli.terminal import print_rows

_COLUMNS = ["dataset", "arm", "incidents", "calls", "prompt tokens", "reply tokens"]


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
