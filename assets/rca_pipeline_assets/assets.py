"""One Dagster asset for each stage, and following the plan with runs of them: for `rca run`, and
inside another run."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import dagster as dg

from rca_pipeline.core.messages import RunError, UserError, track
from rca_pipeline.core.text import masked
from rca_pipeline.llm.models import close_models
from rca_pipeline.pipeline.building import build_partition, require_cluster
from rca_pipeline.pipeline.plan import Plan, Problem, Runner, explaining_a_full_disk
from rca_pipeline.pipeline.stage import Cell, Stage, all_cells, all_stages, stages_of, upstream
from rca_pipeline.store.store import Manifest
from rca_pipeline.study.study import load_study
from rca_pipeline_assets import history
from rca_pipeline_assets.metadata import check_results, check_specs, describe, links_of

LIMIT_TAG, FORCE_TAG = "rca/limit", "rca/force"
RECORD_TAG = "rca/record_only"
"""Marks a run that builds nothing, and only shows Dagster what the store holds."""
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

EXIT_CODE = "exit_code"
_UNCHANGING = "see up_to_date"
"""Dagster would take every new version for a change to all below it, whichever table is read."""

Result = dg.MaterializeResult[None] | dg.AssetCheckResult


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
        keys = list(self.instance.get_dynamic_partitions(str(history.ARMS.name)))
        after = takewhile(quick.__contains__, keys[keys.index(cell.arm) + 1 :])
        return [Cell(cell.dataset, key) for key in after]

    def launch(self, cells: Sequence[Cell], stages: Sequence[Stage]) -> list[Problem]:
        job = _job(self.job_name, tuple(stage.name for stage in stages))
        with redirect_stdout(_Uncaptured(sys.stdout)), redirect_stderr(_Uncaptured(sys.stderr)):
            result = job.execute_in_process(
                _QUIET,
                self.instance,
                partition_key=None if cells[1:] else history.partition_key(cells[0]),
                tags=history.process_tags() | (history.range_tags(cells) if cells[1:] else {}),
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
        history.claim(instance, run)
        limit, force = int(run.tags.get(LIMIT_TAG, 0)) or None, FORCE_TAG in run.tags
        with explained():
            study = load_study(study_file)
            history.sync_partitions(instance, study)
            made = DagsterRunner(
                study, limit, force, instance=instance, run=run, job_name="sub_run"
            )
            # Here and not in a step, since Dagster notes what a step rests on before it starts.
            cell, chosen = history.cells_of(instance, run)[0], run.asset_selection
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


def all_assets() -> list[dg.AssetsDefinition]:
    return [_asset_for(stage) for stage in all_stages().values()]


def _asset_for(stage: Stage) -> dg.AssetsDefinition:
    tables = "".join(f"\n- `{table.name}`: {table.description}" for table in stage.writes)
    spec = dg.AssetSpec(
        stage.name,
        description=f"{stage.description}\n{tables}",
        group_name=stage.group,
        partitions_def=history.PARTITIONS[stage.scope],
        deps=[other.name for other in upstream(stage)],
        code_version=_UNCHANGING,
        metadata=links_of(stage),
    )

    @dg.multi_asset(
        name=stage.name,
        specs=[spec],
        check_specs=check_specs(stage),
        can_subset=True,
        required_resource_keys={"runner"},
    )
    def build(context: dg.AssetExecutionContext) -> Iterator[Result]:
        runner: DagsterRunner = context.resources.runner
        with explained(), explaining_a_full_disk(runner.study.home):
            if context.selected_asset_keys:  # A run may be of the checks alone.
                yield _materialize(stage, context, runner)
            if chosen := {key.name for key in context.selected_asset_check_keys}:
                results = check_results(stage, Plan(runner.study), context.instance)
                yield from (result for result in results if result.check_name in chosen)

    return build


def _materialize(
    stage: Stage, context: dg.AssetExecutionContext, runner: "DagsterRunner"
) -> dg.MaterializeResult[None]:
    study = runner.study
    cells = [Cell()] if stage.scope == "study" else history.cells_of(context.instance, context.run)
    for cell in track(cells, stage.name) if cells[1:] else cells:
        if cell.dataset:
            study.require("dataset", cell.dataset)
        if cell.arm and not study.runs_on(study.arms[study.require("arm", cell.arm)], cell.dataset):
            metadata = {"skipped": f"{cell} is not part of the study."}
        else:
            metadata = describe(
                study, runner.clear_the_way(stage, cell) or _build(stage, cell, runner)
            )
        context.add_asset_metadata(metadata, stage.name, history.partition_key(cell))
    return dg.MaterializeResult(asset_key=stage.name, data_version=dg.DataVersion(_UNCHANGING))


def _build(stage: Stage, cell: Cell, runner: "DagsterRunner") -> Manifest:
    if runner.study.engine.dask:
        manifest = _build_on_dask(stage, cell, runner)
    else:
        manifest = build_partition(stage, runner.study, cell, runner.limit, force=runner.force)
    if error := manifest.notes.get("error"):
        # This step fails and Dagster skips the later ones, but what it has published counts.
        stages = stages_of(cell.scope)
        later = stages[stages.index(stage) + 1 :]
        more = runner.launch([cell], later) if later else []
        raise RunError("\n".join([f"{cell}: {error}", *map(str, more)]))
    return manifest


def _build_on_dask(stage: Stage, cell: Cell, runner: "DagsterRunner") -> Manifest:
    """dagster-dask's executor would take the steps of two partitions for one task."""
    require_cluster(study := runner.study)
    from dagster_dask import dask_resource

    cluster = dask_resource.configured({"client": {"address": study.engine.dask}})
    with dg.build_resources({"dask": cluster}) as resources:
        work = (stage.name, study.file, cell, runner.limit, runner.force)
        built: Manifest = resources.dask.client.submit(_on_worker, *work, pure=False).result()
    return built


def _on_worker(stage: str, file: Path, cell: Cell, limit: int | None, force: bool) -> Manifest:
    try:
        return build_partition(all_stages()[stage], load_study(file), cell, limit, force=force)
    finally:
        close_models()  # An idle worker must not keep the device.


@contextmanager
def explained() -> Iterator[None]:
    """Known failures reach the UI and the command line as one message."""
    try:
        yield
    except (UserError, RunError, OSError) as error:
        code = 2 if isinstance(error, UserError) else 1
        raise dg.Failure(masked(str(error)), {EXIT_CODE: code}, allow_retries=False) from None
