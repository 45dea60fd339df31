"""Dagster's history, kept under the study's home: the cells as partitions, and the runs that are
under way. It is only history, so damage discards it."""

import shutil
import socket
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import dagster as dg
import platformdirs
import psutil
import sqlalchemy
import yaml

from rca_pipeline.core.files import digest, replacing, write_atomically
from rca_pipeline.core.messages import UserError, warn
from rca_pipeline.pipeline.stage import Cell, Grain
from rca_pipeline.store.store import keep_private, waiting_for
from rca_pipeline.study.study import Study

_SETTINGS = {
    "telemetry": {"enabled": False},
    "nux": {"enabled": False},
    "concurrency": {"runs": {"max_concurrent_runs": 1}},
}
_DATABASES = ("schedules/schedules.db", "history/runs/index.db", "history/runs.db")

DATASETS = dg.DynamicPartitionsDefinition(name="datasets")
ARMS = dg.DynamicPartitionsDefinition(name="arms")
PARTITIONS: dict[Grain, dg.PartitionsDefinition[str] | None] = {
    "dataset": DATASETS,
    "arm": dg.MultiPartitionsDefinition({"dataset": DATASETS, "arm": ARMS}),
    "study": None,
}
_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
_PROCESS_TAG = ".dagster/rca_process"
_SECONDS_TO_START = 600
_UNFINISHED = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


@sqlalchemy.event.listens_for(sqlalchemy.Pool, "connect")
def _skip_flushes(connection: object, _: object) -> None:
    """Dagster connects and flushes for each event, which doubles the time that one takes."""
    if isinstance(connection, sqlite3.Connection):
        file = Path(connection.execute("PRAGMA database_list").fetchone()[2])
        if "history" in file.parts[-3:-1]:
            connection.execute("PRAGMA synchronous = OFF")


def dagster_home(study: Study) -> Path:
    """The folder for DAGSTER_HOME, with its settings and sound databases."""
    folder = study.home / "dagster"
    keep_private(study.home)
    folder.mkdir(exist_ok=True)
    with waiting_for(study.home / ".dagster.lock", "another run to set up Dagster"):
        if not (folder / "dagster.yaml").exists():
            write_atomically(folder / "dagster.yaml", yaml.safe_dump(_SETTINGS))
        if damaged := next((name for name in _DATABASES if not is_sound(folder / name)), None):
            if (folder / _DATABASES[-1]).exists():
                warn(
                    f"{folder / damaged} is damaged, so Dagster's history starts anew. "
                    "No result is lost."
                )
            _make_databases(folder)
    return _plainly_named(folder)


def open_instance(study: Study) -> dg.DagsterInstance:
    """For the command line. It shares its history with the UI, and has the study's partitions."""
    folder = dagster_home(study)
    try:
        instance = dg.DagsterInstance.local_temp(str(folder))
    except (dg.DagsterError, yaml.YAMLError, UnicodeError, ImportError) as error:
        remedy = "\nMend it, or delete it to keep Dagster's history in SQLite."
        problem = str(error).partition("Stack Trace:")[0].strip()
        raise UserError(problem, file=study.home / "dagster/dagster.yaml", remedy=remedy) from None
    sync_partitions(instance, study)
    end_dead_runs(instance)
    return instance


def is_sound(database: Path) -> bool:
    if not database.exists() or not database.stat().st_size:
        return False
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            return bool(connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
    except UnicodeError:
        return False
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
            return False
        raise


def _make_databases(folder: Path) -> None:
    """Made aside and moved in, because Dagster cannot open databases that a kill left half made."""
    aside = folder / ".new"
    for old in (aside, folder / "history", folder / "schedules"):
        shutil.rmtree(old, ignore_errors=True)
    aside.mkdir()
    (aside / "dagster.yaml").write_text(yaml.safe_dump(_SETTINGS), encoding="utf-8")
    with dg.DagsterInstance.local_temp(str(_plainly_named(folder) / aside.name)) as instance:
        # Each of its databases is made at first use.
        instance.get_run_records(limit=1)
        instance.get_asset_keys(limit=1)
        instance.all_instigator_state()
    for name in ("schedules", "history"):
        (aside / name).rename(folder / name)
    shutil.rmtree(aside)


def _plainly_named(folder: Path) -> Path:
    """Dagster reads its home's path as a glob and as a URL, so an odd one is reached by a link."""
    if not set(str(folder)) & set("[]*?%#"):
        return folder
    link = platformdirs.user_cache_path("rca-pipeline") / "homes" / digest(folder)
    if not link.is_symlink():
        with replacing(link) as aside:
            aside.symlink_to(folder)
    return link


def partition_key(cell: Cell) -> str | None:
    if cell.arm:
        return dg.MultiPartitionKey({"dataset": cell.dataset, "arm": cell.arm})
    return cell.dataset or None


def cell_of(key: str | None) -> Cell:
    arm, _, dataset = (key or "").rpartition("|")
    return Cell(dataset, arm)


def range_tags(cells: Sequence[Cell]) -> dict[str, str]:
    """The tags of one run over arms that follow each other on one dataset."""
    ends = (str(partition_key(cell)) for cell in (cells[0], cells[-1]))
    return dict(zip(_RANGE_TAGS, ends, strict=True))


def cells_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> list[Cell]:
    first, last = (
        cell_of(run.tags.get(tag, run.tags.get("dagster/partition"))) for tag in _RANGE_TAGS
    )
    if first == last:
        return [first]
    arms = list(instance.get_dynamic_partitions(str(ARMS.name)))
    if not {first.arm, last.arm} <= set(arms):
        return [first, last]
    return [
        Cell(first.dataset, arm) for arm in arms[arms.index(first.arm) : arms.index(last.arm) + 1]
    ]


def materialization(instance: dg.DagsterInstance, stage: str, cell: Cell, **order: Any) -> Any:
    """The record of its last one, or with `ascending` of its first, if Dagster has any."""
    keys = [str(partition_key(cell))] if cell.dataset else None
    wanted = dg.AssetRecordsFilter(asset_key=dg.AssetKey(stage), asset_partitions=keys)
    return next(iter(instance.fetch_materializations(wanted, limit=1, **order).records), None)


def statuses(instance: dg.DagsterInstance, stage: str, cells: Sequence[Cell]) -> dict[Cell, Any]:
    """Whether Dagster shows each as materialized, failed or under way; else None."""
    if not cells or not (partitions := PARTITIONS[cells[0].scope]):
        built = dg.AssetPartitionStatus.MATERIALIZED
        return {cell: materialization(instance, stage, cell) and built for cell in cells}
    keys = [str(partition_key(cell)) for cell in cells]
    found = instance.get_status_by_partition(dg.AssetKey(stage), keys, partitions) or {}
    return {cell: found.get(key) for cell, key in zip(cells, keys, strict=True)}


def sync_partitions(instance: dg.DagsterInstance, study: Study) -> None:
    for definition, keys in ((DATASETS, study.datasets), (ARMS, study.arms)):
        name = str(definition.name)
        known = instance.get_dynamic_partitions(name)
        if new := [key for key in keys if key not in known]:
            instance.add_dynamic_partitions(name, new)
        for key in set(known) - set(keys):
            instance.delete_dynamic_partition(name, key)


def process_tags(run_id: str = "-") -> dict[str, str]:
    """They name the run as well, because a run that repeats another inherits its tags."""
    own = psutil.Process()
    return {_PROCESS_TAG: f"{socket.gethostname()} {own.pid} {run_id} {own.create_time():.0f}"}


def claim(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    """Record the process of a run that the daemon launched."""
    if not _claim_of(run):
        instance.add_run_tags(run.run_id, process_tags(run.run_id))


def busy_cells(instance: dg.DagsterInstance) -> set[Cell]:
    end_dead_runs(instance)
    records = instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))
    return {cell for record in records for cell in cells_of(instance, record.dagster_run)}


def end_dead_runs(instance: dg.DagsterInstance, patience: float = _SECONDS_TO_START) -> list[Cell]:
    """Fails the runs that were killed, which would hold up the queue for ever. Gives their cells.

    `patience` is how many seconds a launched run may take to reach its first step.
    """
    cells = []
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        # Read again, because it may have ended well since it was listed.
        run = _has_died(record, patience) and instance.get_run_by_id(record.dagster_run.run_id)
        if run and not run.is_finished:
            instance.report_run_failed(run, "Its process was stopped before it could finish.")
            cells += cells_of(instance, run)
    return cells


def _claim_of(run: dg.DagsterRun) -> list[str]:
    words = run.tags.get(_PROCESS_TAG, "").split()
    is_own = run.run_id in words or (words[2:3] in ([], ["-"]) and not run.parent_run_id)
    return words if is_own else []


def _has_died(record: dg.RunRecord, patience: float) -> bool:
    if record.dagster_run.status == dg.DagsterRunStatus.QUEUED:
        return False
    if not (words := _claim_of(record.dagster_run)):
        return time.time() - record.update_timestamp.timestamp() > patience
    if words[0] != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(words[1]))
        # After a reboot, a younger process may have its number.
        is_another = any(process.create_time() > int(born) + 60 for born in words[3:])
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
