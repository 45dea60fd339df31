"""All Dagster definitions of one study: its jobs, and the sensors and schedule that launch them.

Each piece of work has one sensor, so that none is launched twice. All of them always run, and read
the study file at each tick to see whether they may act.
"""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import sleep, time
from typing import Any

import dagster as dg

from rca_pipeline.api import build_study
from rca_pipeline.core.files import digest, stamp_of, write_atomically
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.pipeline.plan import Plan, Problem, Standing, State, published
from rca_pipeline.pipeline.stage import (
    Cell,
    Grain,
    Stage,
    all_cells,
    all_stages,
    cells_before,
    stages_of,
)
from rca_pipeline.sources.live.collecting import collect
from rca_pipeline.sources.source import input_files
from rca_pipeline.study.models import shards_of
from rca_pipeline.study.study import Study, load_study
from rca_pipeline_assets import assets, history
from rca_pipeline_assets.demo import DEFAULT_HOME, prepare_demo
from rca_pipeline_assets.metadata import FINGERPRINT, check_results

JOBS: dict[Grain, tuple[str, str]] = {
    "dataset": ("prepare_dataset", "From one dataset's files to its alerts and graph."),
    "arm": ("run_arm", "One arm's attempts on one dataset, with their findings and scores."),
    "study": ("write_report", "The research questions and the report, from the arms that ran."),
}
_WATCHERS = {
    "new_models": "With `watch`, runs arms that are new, changed or failed: a new GGUF, an edit.",
    "new_telemetry": "With `watch`, reads files once they lie still, then runs the arms on them.",
    "refresh_report": "With `watch` or `schedule`, writes the report once other work has ended.",
}
_WORK_TAG = ".dagster/rca_work"
_MOST_TICKS_BETWEEN_TRIES = 120
_SECONDS_TO_SHOW_AN_EDIT = 10
_one_tick_at_a_time = threading.Lock()

Context = dg.SensorEvaluationContext
Work = Mapping[Cell, Sequence[Stage]]
Tick = Iterator[dg.RunRequest | str]
"""Runs to launch, and why others are not."""


def watch(name: str, context: Context, study: Study) -> Tick:
    if not study.is_watched and not (study.schedule and name == "refresh_report"):
        yield "The study file has no `watch` section."
        return
    if name == "new_telemetry":
        for problem in collect(study, study.datasets, hurried=True):
            context.log.warning(problem)
            yield problem
    busy = history.busy_cells(context.instance)
    # What was just read goes through the arms and the report before it is read again.
    for read_since in (time() - study.watch.patience_seconds, None):
        plan = Plan(study, read_since=read_since)
        work = {cell: due for cell, due in plan.ready(busy).items() if has_settled(study, cell)}
        firsts = {cell: plan.standing(due[0], cell) for cell, due in work.items()}
        new = [cell for cell in work if firsts[cell].state != State.FAILED]
        if busy or new or not any(map(plan.has_grown, all_cells(study))):
            break
    if study.is_watched and any(cell.dataset for cell in new):
        work.pop(Cell(), None)
    own = {cell: work[cell] for cell in work if _watcher_of(cell, firsts[cell]) == name}
    yield from _patiently(context, plan, own)


def _watcher_of(cell: Cell, first: Standing) -> str:
    if not cell.arm:
        return "new_telemetry" if cell.dataset else "refresh_report"
    has_new_data = first.state == State.STALE and first.changes == first.changed_tables
    return "new_telemetry" if has_new_data else "new_models"


def _patiently(context: Context, plan: Plan, work: Work, **tags: str) -> Tick:
    """Work that is still due after a run is tried again, each time after twice the wait."""
    for cell, stages in work.items():
        first = plan.standing(stages[0], cell)
        key = digest(first.partition, first.wanted or first.reason, tags)
        tries = context.instance.get_run_records(dg.RunsFilter(tags={_WORK_TAG: key}))
        ticks = min(2 ** (len(tries) - 1), _MOST_TICKS_BETWEEN_TRIES)
        last = tries[0].update_timestamp.timestamp() if tries else 0
        if (left := last + ticks * plan.study.watch.every_seconds - time()) > 0:
            yield f"{cell} is {first.state}, and gets another try in {left:.0f} s. {first.reason}"
            continue
        yield dg.RunRequest(
            f"{key}-{last}",
            tags={_WORK_TAG: key, **tags},
            job_name=JOBS[cell.scope][0],
            partition_key=history.partition_key(cell),
            asset_selection=[dg.AssetKey(stage.name) for stage in stages],
            asset_check_keys=[],
        )


def track_study(name: str, context: Context, study: Study) -> Tick:
    """Keeps the partitions and their checks in step with the store. It builds nothing."""
    instance, plan = context.instance, Plan(study)
    busy, shown = history.busy_cells(instance), json.loads(context.cursor or "{}")
    now = show_checks(instance, plan, shown)
    now["plan"] = digest(
        [found.wanted for cell in all_cells(study) for found in plan.standings(cell)]
    )
    cells = [] if now == shown else _unrecorded(instance, plan)
    context.update_cursor(json.dumps(now | ({"plan": "not all recorded"} if cells else {})))
    if cells and not busy:
        # Datasets, then arms, then the report, or Dagster would take the upper ones for newer.
        work = {cell: stages_of(cell.scope) for cell in cells if cell.scope == cells[0].scope}
        yield from _patiently(
            context, plan, work, **{assets.RECORD_TAG: "true", "dagster/priority": "-1"}
        )


def show_checks(instance: dg.DagsterInstance, plan: Plan, shown: dict[str, str]) -> dict[str, str]:
    """Reports each check that differs from what was `shown`, and gives what is shown now."""
    badly = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
    failed = [run.storage_id for run in instance.get_run_records(dg.RunsFilter(statuses=badly), 1)]
    now = {}
    for stage in all_stages().values():
        # Dagster forgets a result at each materialization, and when a run fails to give one.
        latest = instance.get_latest_materialization_event(asset := dg.AssetKey(stage.name))
        for result in check_results(stage, plan, instance):
            key = f"{stage.name} {result.check_name}"
            now[key] = digest(repr(result), latest and latest.timestamp, failed)
            if now[key] != shown.get(key) and (result.metadata or latest):
                instance.report_runless_asset_event(
                    dg.AssetCheckEvaluation(
                        asset,
                        str(result.check_name),
                        result.passed,
                        result.metadata,
                        severity=result.severity,
                        description=result.description,
                    )
                )
    return now


def _unrecorded(instance: dg.DagsterInstance, plan: Plan) -> list[Cell]:
    """The finished cells that Dagster does not show as such: built from Python, or history lost."""
    cells, first_seen = [], dict[Cell, int]()
    for cell in all_cells(plan.study):
        standings = plan.standings(cell)
        if any(found.state not in (State.DONE, State.PARTIAL) for found in standings):
            continue
        first = history.materialization(
            instance, standings[-1].partition.stage, cell, ascending=True
        )
        # To Dagster, the first materialization of a partition is a change to all below it.
        above = cells_before(plan.study, cell)[:1] if cell.dataset else first_seen
        since = max((first_seen.get(other, 0) for other in above), default=0)
        first_seen[cell] = first.storage_id if first else 0
        if not all(_is_shown(instance, found, cell, since) for found in standings):
            cells.append(cell)
    return cells


def _is_shown(instance: dg.DagsterInstance, found: Standing, cell: Cell, since: int) -> bool:
    built = history.materialization(instance, found.partition.stage, cell)
    if not built or built.storage_id < since:
        return False
    status = history.statuses(instance, found.partition.stage, [cell])[cell]
    has_failed = status == dg.AssetPartitionStatus.FAILED
    shown = built.asset_materialization.metadata.get(FINGERPRINT)
    return not has_failed and shown is not None and shown.value == digest(found.wanted)


def sensors(loaded: Study, jobs: list[Any]) -> Iterator[dg.SensorDefinition]:
    def sensor(
        name: str, description: str | None, tick: Callable[[str, Context, Study], Tick], every: int
    ) -> dg.SensorDefinition:
        @dg.sensor(
            name=name,
            description=description,
            jobs=jobs,
            minimum_interval_seconds=every,
            default_status=dg.DefaultSensorStatus.RUNNING,
        )
        def evaluate(context: dg.SensorEvaluationContext) -> dg.SensorResult:
            # Dagster ticks them in threads of one process, where they share the plugins' modules.
            with _one_tick_at_a_time:
                history.sync_partitions(context.instance, study := load_study(loaded.file))
                told = list(tick(name, context, study))
            requests = [request for request in told if isinstance(request, dg.RunRequest)]
            reasons = "\n".join(text for text in told if isinstance(text, str)) or "Nothing is new."
            return dg.SensorResult(requests, skip_reason=None if requests else reasons)

        return evaluate

    every = loaded.watch.every_seconds
    yield from (sensor(name, description, watch, every) for name, description in _WATCHERS.items())
    every = min(every, _SECONDS_TO_SHOW_AN_EDIT)
    yield sensor("track_study", track_study.__doc__, track_study, every)


@dg.op(required_resource_keys={"runner"})
def build_what_is_missing(context: dg.OpExecutionContext) -> None:
    runner: assets.DagsterRunner = context.resources.runner
    study = runner.study

    def build(cells: Sequence[Cell], limit: int | None, force: bool) -> Iterable[Problem]:
        while not all(has_settled(study, cell) for cell in cells):
            sleep(1)
        return replace(runner, limit=limit, force=force).build(cells)

    with assets.explained():
        problems = build_study(study, all_cells(study), build, runner.limit, force=runner.force)
        if problems:
            raise RunError("\n".join(map(str, problems)))


@dg.job
def fill_missing() -> None:
    """What `rca run` does: all that is missing, stale, partial or failed, and then the report."""
    build_what_is_missing()


def schedules(loaded: Study) -> list[dg.ScheduleDefinition]:
    if loaded.schedule is None:
        return []
    try:
        schedule = dg.ScheduleDefinition(
            name="fill_missing",
            description=fill_missing.description,
            cron_schedule=loaded.schedule,
            job=fill_missing,
            execution_timezone="UTC",
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        problem = f"'{loaded.schedule}' is not a cron expression"
        remedy = 'Give five fields in quotes, such as "0 3 * * *" for 03:00 UTC each day.'
        raise UserError(problem, file=loaded.file, place="schedule", remedy=remedy) from None
    return [schedule]


def has_settled(study: Study, cell: Cell) -> bool:
    """Whether its model or its telemetry has lain still for long enough.

    Telemetry that goes on changing is a log and no copy, so it is read every `patience_seconds`.
    """
    if cell.arm:
        names = (study.arms[key].model for key in (cell.arm, *study.arms[cell.arm].members))
        ggufs = (study.models[name].gguf for name in names if name in study.models)
        return _lie_still(study, [shard for file in ggufs if file for shard in shards_of(file)])
    if not cell.dataset or study.datasets[cell.dataset].format == "live":
        return True  # A live dataset's files are written whole.
    try:
        files = input_files(study.datasets[cell.dataset])
    except UserError:
        return True  # It gets a run, whose failure says what is wrong.
    first_seen_changing = study.home / "dagster" / f".changing-{cell.dataset}"
    if _lie_still(study, files):
        first_seen_changing.unlink(missing_ok=True)
        return True
    last_read = max((built.published.timestamp() for built in published(study, cell)), default=0)
    if not first_seen_changing.exists() or first_seen_changing.stat().st_mtime < last_read:
        write_atomically(first_seen_changing, "")
    return time() - first_seen_changing.stat().st_mtime >= study.watch.patience_seconds


def _lie_still(study: Study, files: list[Path]) -> bool:
    # Copy tools set the modification time to the source's; the change time is always ours.
    last_change = max((stamp.changed for stamp in map(stamp_of, files) if stamp), default=0)
    return time() - last_change / 1e9 >= study.watch.settle_seconds


def definitions_of(study_file: Path | str) -> dg.Definitions:
    study = load_study(study_file)
    jobs = [
        dg.define_asset_job(name, [stage.name for stage in stages_of(scope)], description=text)
        for scope, (name, text) in JOBS.items()
    ]
    return dg.Definitions(
        assets=assets.all_assets(),
        jobs=[*jobs, fill_missing],
        sensors=list(sensors(study, jobs)),
        schedules=schedules(study),
        resources={"runner": assets.runner_resource(study.file)},
        # A process for each step would cost seconds and load the model anew.
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """For `dagster dev -w workspace.yaml`: the study in RCA_STUDY, or else the demo's."""
    return definitions_of(os.environ.get("RCA_STUDY") or prepare_demo(DEFAULT_HOME))
