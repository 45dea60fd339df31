"""Turning a source's units into Parquet: into the store, or for a moment without it."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow.parquet as pq

from rca_pipeline.core.digests import stamps
from rca_pipeline.core.progress import track
from rca_pipeline.meaning.catalogue import catalogue_digest
from rca_pipeline.sources.doubts import unread_files
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Source, Unit
from rca_pipeline.store.contract import Table
from rca_pipeline.store.database import Database, add_views, open_database
from rca_pipeline.store.draft import Draft
from rca_pipeline.store.tables.telemetry import RAW, REJECTS

_MEMORY_LIMIT = "2GB"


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
