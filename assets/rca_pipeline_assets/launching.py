"""Following the plan with Dagster runs in this process: for `rca run`, and inside another run."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import dagster as dg

from rca_pipeline.core.errors import RunError, UserError
from rca_pipeline.pipeline.cells import Cell, all_cells
from rca_pipeline.pipeline.plan import Plan
from rca_pipeline.pipeline.running import Problem, Runner
from rca_pipeline.pipeline.stage import Stage
from rca_pipeline.pipeline.stage_order import stages_of
from rca_pipeline.store.manifest import Manifest
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.assets import EXIT_CODE, all_assets, explained
from rca_pipeline_assets.history import (
    ARMS,
    cells_of,
    claim,
    partition_key,
    process_tags,
    range_tags,
    sync_partitions,
)

LIMIT_TAG, FORCE_TAG = "rca/limit", "rca/force"
RECORD_TAG = "rca/record_only"
"""Marks a run that builds nothing, and only shows Dagster what the store holds."""
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(kw_only=True)
class DagsterRunner(Runner):
    """It is also the one resource of each run, from which the steps get the study."""

    instance: dg.DagsterInstance
    run: dg.DagsterRun | None = None
    """The run that it serves, if Dagster launched that. Runs launched here follow a plan."""
    job_name: str = "rca_run"
    """Not a job of the UI, which would offer to repeat runs that it cannot."""
    _problems: list[Problem] = field(default_factory=list)

    def neighbours(self, cell: Cell) -> list[Cell]:
        """The next arms on its dataset, while none asks a model: a run costs more than they do."""
        quick = {
            key
            for key, arm in self.study.arms.items()
            if arm.recordings or not (arm.model or arm.members or arm.agent)
        }
        if cell.arm not in quick:
            return []
        keys = list(self.instance.get_dynamic_partitions(str(ARMS.name)))
        after = takewhile(quick.__contains__, keys[keys.index(cell.arm) + 1 :])
        return [Cell(cell.dataset, key) for key in after]

    def launch(self, cells: Sequence[Cell], stages: Sequence[Stage]) -> list[Problem]:
        job = _job(self.job_name, tuple(stage.name for stage in stages))
        with redirect_stdout(_Uncaptured(sys.stdout)), redirect_stderr(_Uncaptured(sys.stderr)):
            result = job.execute_in_process(
                _QUIET,
                self.instance,
                partition_key=None if cells[1:] else partition_key(cells[0]),
                tags=process_tags() | (range_tags(cells) if cells[1:] else {}),
                resources={"runner": replace(self, run=None)},
                raise_on_error=False,
            )
        if result.success:
            return []
        problems = {str(problem): problem for problem in _problems(result.all_events)}
        unknown = RunError(f"The run of {cells[0]} failed; `rca ui` shows its log.")
        return list(problems.values()) or [unknown]

    def make_needs(self, cell: Cell, stages: Sequence[Stage]) -> None:
        """Build what these stages rest on, where that is missing or stale."""
        needs = Plan(self.study).needs(cell, stages)
        self._problems += replace(self, force=False, again=()).build(
            needs, stages_of("study") if cell == Cell() else ()
        )

    def clear_the_way(self, stage: Stage, cell: Cell) -> Manifest | None:
        """Refuses a step that would build on stale data. Gives its result if it is not to build."""
        if not self.run:
            return None
        if cell.scope == "study" and RECORD_TAG not in self.run.tags:
            self.make_needs(cell, [stage])  # The run's earlier steps may have changed an arm.
        found = Plan(self.study, read_since=0).standing(stage, cell)
        if RECORD_TAG in self.run.tags:
            if not found.is_current:
                raise RunError(f"{found.partition} has changed since this run was launched.")
            return found.published
        if cause := found.waits_for:
            why = "\n".join(map(str, self._problems)) or cause.reason
            raise RunError(
                f"{found.partition} needs {cause.partition}, which is {cause.state}. {why}"
            )
        return None


def runner_resource(study_file: Path) -> dg.ResourceDefinition:
    @dg.resource(description="Reads the study file for each run, and builds what the run lacks.")
    def runner(context: dg.InitResourceContext) -> DagsterRunner:
        instance, run = context.instance, context.run
        assert instance and run
        claim(instance, run)
        limit, force = int(run.tags.get(LIMIT_TAG, 0)) or None, FORCE_TAG in run.tags
        with explained():
            study = load_study(study_file)
            sync_partitions(instance, study)
            made = DagsterRunner(
                study, limit, force, instance=instance, run=run, job_name="sub_run"
            )
            # Here and not in a step, since Dagster notes what a step rests on before it starts.
            cell, chosen = cells_of(instance, run)[0], run.asset_selection
            stages = [
                stage
                for stage in stages_of(cell.scope)
                if chosen is None or dg.AssetKey(stage.name) in chosen
            ]
            is_planned = "dagster/sensor_name" in run.tags and not run.parent_run_id
            if stages and cell in all_cells(study) and not is_planned:
                made.make_needs(cell, stages)
        return made

    return runner


@cache
def _job(name: str, stages: tuple[str, ...]) -> dg.JobDefinition:
    # Each table passes its checks even so. The sensor `track_study` shows them, at less cost.
    job = dg.define_asset_job(name, dg.AssetSelection.assets(*stages).without_checks())
    resources = {"runner": dg.ResourceDefinition.none_resource()}
    return dg.Definitions(all_assets(), jobs=[job], resources=resources).resolve_job_def(name)


class _Uncaptured:
    """A stream without a descriptor. Dagster would take it from the progress bars for its log."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def _problems(events: Sequence[dg.DagsterEvent]) -> Iterator[Problem]:
    failed_steps = [event for event in events if event.is_step_failure]
    for event in failed_steps or [event for event in events if event.is_job_failure]:
        if (error := getattr(event.event_specific_data, "error", None)) is None:
            continue
        if "Interrupt" in (error.cls_name or ""):
            raise KeyboardInterrupt
        known = event.step_failure_data.user_failure_data if event.is_step_failure else None
        if known and EXIT_CODE in known.metadata:
            kind = UserError if known.metadata[EXIT_CODE].value == 2 else RunError
            yield kind(str(known.description))
        else:
            yield RunError((error.cause or error).to_string())
