"""Turning a source's units into Parquet, in the store or for a moment without it, and what a user
should know of how they were read."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from rca_pipeline.core.files import stamps
from rca_pipeline.core.messages import track
from rca_pipeline.meaning.vocabulary import catalogue_digest
from rca_pipeline.sources.exports.entities import UNKNOWN_SERVICE
from rca_pipeline.sources.exports.origins import UNKNOWN_HOST
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Source, Unit
from rca_pipeline.store.database import Database, Table, open_database
from rca_pipeline.store.snapshot import add_views
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import RAW, REJECTS

_MEMORY_LIMIT = "2GB"

_FILES_NAMED = 10
_FAR_DAYS = 180

_DAYS = " UNION ALL ".join(
    f"""SELECT '{table.name}' AS name, entity, epoch_us(time) // 86400000000 AS day,
    count(*) AS rows FROM {table.name} WHERE NOT fault_free GROUP BY ALL"""
    for table in RAW.values()
)


def identity(source: Source, unit: Unit) -> tuple[object, ...]:
    """All that a unit's rows depend on. It stays the same when the dataset's folder moves."""
    told = source.facts.model_dump_json(include={"signals", "aliases", "ignore", "exporters"})
    files = stamps(unit.files, source.spec.path)
    return files, unit.settings, source.spec.options, told, catalogue_digest()


def ingest(source: Source, dataset: str, draft: Draft, code_version: str) -> None:
    """Read the units that the last build did not."""
    cache = draft.scratch.parent / "cache" / code_version
    for outdated in set(cache.parent.glob("*")) - ({cache} if draft.may_keep else set()):
        shutil.rmtree(outdated)
    # Stamped before reading, so that a file which grows meanwhile is read again next time.
    units = [(unit, identity(source, unit)) for unit in _units(source)]
    new = [(unit, name) for unit, name in units if not draft.keep(name)]
    intakes = _read(source, dataset, [unit for unit, _ in new], draft.scratch, cache)
    read: set[Path] = set()
    for (unit, name), (intake, tables) in zip(new, intakes, strict=True):
        for table, parts in tables.items():
            for part in parts:
                part.replace(draft.path_for(table, name))
        read |= set(unit.files) - intake.spared
        shutil.rmtree(intake.scratch)
    draft.notes |= {
        "files": len({file for unit, _ in units for file in unit.files}),
        "files_read": len(read),
        "warnings": list(_warnings(source, draft)),
    }


@contextmanager
def open_telemetry(source: Source) -> Iterator[Database]:
    """Views of logs, spans, metrics and rejects, with no store, checks or labels."""
    files: dict[Table, list[Path]] = {table: [] for table in (*RAW.values(), REJECTS)}
    with tempfile.TemporaryDirectory(prefix="rca-") as scratch, open_database() as database:
        for _, tables in _read(source, source.facts.name, _units(source), Path(scratch)):
            for table, parts in tables.items():
                files[table] += parts
        add_views(database, files)
        yield database


def _units(source: Source) -> list[Unit]:
    days = source.spec.days
    return [unit for unit in source.units() if not days or unit.day in (None, *days)]


def _read(
    source: Source, dataset: str, units: Sequence[Unit], scratch: Path, cache: Path | None = None
) -> Iterator[tuple[Intake, dict[Table, list[Path]]]]:
    """Each unit's intake and finished files, in order."""

    def read(number: int) -> tuple[Intake, dict[Table, list[Path]]]:
        (work := scratch / f"unit-{number}").mkdir()
        with open_database() as database:
            database.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'")
            intake = Intake(dataset, source.spec.path, work, database, cache)
            intake.facts, intake.near = source.facts, max(source.spec.days, default=None)
            units[number].read(intake)
            return intake, intake.finish()

    with ThreadPoolExecutor(2) as pool:
        each = pool.map if source.has_small_units else map
        yield from track(each(read, range(len(units))), f"Reading {dataset}", len(units))


def _warnings(source: Source, draft: Draft) -> Iterator[str]:
    kept = sum(file.rows for file in draft.kept if file.table == REJECTS.name)
    written = (path for table, _, path in draft.written if table == REJECTS)
    if rejects := kept + sum(pq.read_metadata(path).num_rows for path in written):
        yield (
            f"{rejects:,} raw record{'s' * (rejects > 1)} could not be read; "
            "the view `rejects` has the file, line and reason."
        )
    yield from unread_files(source)
    yield from source.doubts()


def reading_warnings(source: Source, telemetry: Database) -> list[str]:
    """Records and files that were not read, and readings that may not be what was meant."""
    first = "SELECT count(*) OVER (), file, line, reason FROM rejects ORDER BY ALL LIMIT 1"
    rejects = [
        f"{count:,} record(s) were not read, first {file}, line {line}: {reason.rstrip('.')}."
        for count, file, line, reason in telemetry.sql(first).fetchall()
    ]
    doubts = (*source.doubts(), *merged_series(telemetry), *doubtful_rows(telemetry))
    return [*rejects, *unread_files(source), *doubts]


def unread_files(source: Source) -> Iterator[str]:
    unread = list(source.unread().items())
    for file, reason in unread[:_FILES_NAMED]:
        yield f"{file} was not read: {reason.removeprefix(str(file)).lstrip(':, ')}"
    if len(unread) > _FILES_NAMED:
        yield f"{len(unread) - _FILES_NAMED} more files were not read."


def doubtful_rows(telemetry: Database) -> Iterator[str]:
    """Warnings about rows that name no entity, or lie far in time from the rest."""
    query = f"""
        WITH days AS MATERIALIZED ({_DAYS}),
        stretches AS (
            SELECT *, sum(is_new) OVER (ORDER BY day) AS stretch FROM (
                SELECT day, sum(rows) AS rows,
                    coalesce(day - lag(day) OVER (ORDER BY day) > {_FAR_DAYS}, false)::INT AS is_new
                FROM days GROUP BY day
            )
        ),
        usual AS (SELECT stretch FROM stretches GROUP BY 1 ORDER BY sum(rows) DESC, 1 LIMIT 1)
        SELECT name, sum(rows), min(entity), NULL FROM days
        WHERE entity IN ('{UNKNOWN_SERVICE}', '{UNKNOWN_HOST}') GROUP BY name
        UNION ALL
        SELECT name, sum(rows), arg_min(entity, (day, entity)), DATE '1970-01-01' + min(day)::INT
        FROM days SEMI JOIN (FROM stretches ANTI JOIN usual USING (stretch)) USING (day)
        GROUP BY name ORDER BY ALL
    """
    for name, rows, entity, day in telemetry.sql(query).fetchall():
        if day:
            yield (
                f"{rows:,} row(s) of {name} lie more than {_FAR_DAYS} days from most of the "
                f"telemetry, first those of {entity} on {day}. Check their clock and time unit."
            )
        else:
            yield (
                f"{rows:,} row(s) of {name} name no pod, service or host, and were put on "
                f"{entity}. Export them with that label, or name a log's file for its service."
            )


def merged_series(telemetry: Database) -> Iterator[str]:
    """Where most points of a series have a second value, it is several series."""
    query = """
        SELECT count(*) OVER (), entity, metric FROM (
            SELECT entity, metric, min(value) < max(value) AS clashes
            FROM metrics GROUP BY entity, metric, time
        ) GROUP BY entity, metric HAVING avg(clashes::INT) > 0.5 ORDER BY ALL LIMIT 1
    """
    for count, entity, metric in telemetry.sql(query).fetchall():
        yield (
            f"{count:,} series have several values at one time, first {metric} of {entity}. "
            "Export the label that tells them apart, or list its column under `labels`."
        )
