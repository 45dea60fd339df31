"""A folder of exports as a source: each file is staged, and then all are combined.

Staged rows are kept between builds, so that only new and changed files are parsed. Small files are
staged many to a folder, because a database and a Parquet file for each would cost far more than
their rows. In the step over all files, entities are lined up, and counters become rates.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path

from rca_pipeline.core.domain import SystemFacts
from rca_pipeline.core.files import CUT_SHORT, digest, file_digest
from rca_pipeline.core.messages import UserError, track
from rca_pipeline.meaning.series import Interpreter
from rca_pipeline.sources.exports.entities import Directory, Entity
from rca_pipeline.sources.exports.origins import Origin
from rca_pipeline.sources.exports.series import metrics_query, read_series, register
from rca_pipeline.sources.exports.staging import STAGED_LOGS, STAGED_SPANS, STAGING
from rca_pipeline.sources.exports.subjects import Subjects
from rca_pipeline.sources.exports.survey import Export, Survey, survey
from rca_pipeline.sources.exports.typed_lists import read_incident_list
from rca_pipeline.sources.facts import read_topology, strangers
from rca_pipeline.sources.ingest import doubtful_rows, merged_series
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Labels, Source, Unit, source
from rca_pipeline.store.database import Database, Table, open_database, read_files
from rca_pipeline.store.snapshot import add_views
from rca_pipeline.store.tables import LOGS, METRICS, RAW, REJECTS, SPANS
from rca_pipeline.study.datasets import DatasetSpec

# Zipkin's tracers give both ends of a call one id. The server keeps it, as its children name it.
_SHARED_IDS = """SELECT trace_id, span_id, true AS is_shared FROM {0} WHERE kind = 'client'
    INTERSECT SELECT trace_id, span_id, true FROM {0} WHERE kind = 'server'"""
_APART = f"""SELECT * EXCLUDE (is_shared) REPLACE (
        if(is_shared AND kind = 'client', span_id || '-client', span_id) AS span_id,
        if(is_shared AND kind = 'server', span_id || '-client', parent_id) AS parent_id)
    FROM given_spans LEFT JOIN ({_SHARED_IDS.format("given_spans")}) USING (trace_id, span_id)"""

_BATCH_BYTES = 64 << 20
_SETTINGS = attrgetter("settings")
_CONTENTS = "contents.json"

_PLACED = """
    SELECT staged.* EXCLUDE (entity), entities.* EXCLUDE (origin)
    FROM {} AS staged JOIN entities ON staged.entity = entities.origin
"""
# A peer is a callee that writes no spans of its own, so none of the calls to it has a child.
_SILENT_PEERS = """
    SELECT DISTINCT peer, peer_type FROM staged_spans WHERE peer IS NOT NULL
    EXCEPT
    SELECT call.peer, call.peer_type
    FROM (FROM staged_spans WHERE peer_type = 'Service') AS call
    SEMI JOIN staged_spans AS child
        ON child.trace_id = call.trace_id AND child.parent_id = call.span_id
    ORDER BY peer, peer_type DESC
"""

_DATED_LOGS = """(
    SELECT * REPLACE (if(yearless_in IS NULL, time, timezone(yearless_in,
        make_timestamp(epoch_us(time)) + to_years(round(({near} - epoch(time)) / 31556952)::INT)
    )) AS time)
    FROM (
        FROM staged_logs WHERE nanoseconds IS NULL
        UNION ALL SELECT DISTINCT * FROM staged_logs WHERE nanoseconds IS NOT NULL
    )
)"""
_BUILD_INFO = """
    SELECT min(time) AS time, entity, service, host, entity_type, fault_free, 1.0 AS value,
        'build_info{{version=' || version || '}}' AS metric
    FROM ({}) WHERE version IS NOT NULL
    GROUP BY entity, service, host, entity_type, fault_free, version, epoch_ms(time) // 15000
    ORDER BY ALL
"""


@source("exports")
class ExportsSource(Source):
    """Exports overlap and are cut anywhere, so all files make one unit. What each file gave is
    kept between builds, so only new and changed ones are read."""

    @cached_property
    def facts(self) -> SystemFacts:
        """Unless its facts say otherwise, a team's databases and caches may be blamed too."""
        facts = super().facts
        if "candidate_types" in facts.model_fields_set:
            return facts
        blamed = (*facts.candidate_types, "Database", "Cache")
        return facts.model_copy(update={"candidate_types": blamed})

    @cached_property
    def survey(self) -> Survey:
        return survey(self.spec, self.facts.timezone)

    def units(self) -> list[Unit]:
        if not (exports := self.survey.exports):
            raise next(iter(self.survey.unread.values()), None) or UserError(
                "holds no telemetry file",
                file=self.spec.path,
                remedy="Put logs, traces or metrics there, as text, JSON, CSV or Parquet.",
            )
        settings = ([export.settings for export in exports], self.spec.counters, self.spec.gauges)
        return [Unit([export.file for export in exports], self._read, settings)]

    def unread(self) -> dict[Path, str]:
        return {file: str(error) for file, error in self.survey.unread.items()}

    def doubts(self) -> list[str]:
        doubted = sorted((export.kind.doubt, export.name) for export in self.survey.exports)
        return [
            f"{files[0][1]}{f' and {len(files) - 1:,} more' * (len(files) > 1)}: {doubt}"
            for doubt, group in groupby(doubted, itemgetter(0))
            if doubt and (files := list(group))
        ]

    def label_files(self) -> list[Path]:
        return [self.spec.incidents] if self.spec.incidents else []

    def labels(self, telemetry: Database) -> Labels:
        entities = entities_in(telemetry)
        topology = read_topology(self.spec.topology) if self.spec.topology else None
        warnings = list(strangers(topology, entities)) if topology else []
        warnings += [*merged_series(telemetry), *doubtful_rows(telemetry)]
        if self.spec.incidents is None:
            return Labels(warnings=[*warnings, "name a CSV of incidents as `incidents`."])
        entities.update(topology.nodes if topology else ())
        labels = read_incident_list(self.spec.incidents, self.spec, self.facts.zone, entities)
        return replace(labels, warnings=[*warnings, *labels.warnings])

    def _read(self, intake: Intake) -> None:
        staged = _staged_parts(intake, self.survey.exports)
        parts = {
            table: [part for part in staged if part.name.startswith(f"{table.name}-")]
            for table in (*STAGING, REJECTS)
        }
        if rejects := parts.pop(REJECTS):
            intake.add_query(REJECTS, f"FROM {read_files(rejects)}")
        for file, error in self.survey.unread.items():
            if (reason := str(error).partition(CUT_SHORT))[1]:
                intake.reject(file, 1, "".join(reason[1:]))
        add_views(database := intake.database, parts)
        shared_ids = _SHARED_IDS.format("staged_spans")
        if parts[STAGED_SPANS] and database.execute(f"{shared_ids} LIMIT 1").fetchall():
            database.execute("ALTER VIEW staged_spans RENAME TO given_spans")
            database.execute(f"CREATE VIEW staged_spans AS {_APART}")
        written = max(export.file.stat().st_mtime for export in self.survey.exports)
        _combine(intake, self.spec, written)


def entities_in(telemetry: Database) -> set[str]:
    columns = [(table, name) for table in RAW.values() for name in ("entity", "service", "host")]
    queries = [f"SELECT {name} FROM {table.name}" for table, name in columns]
    query = " UNION ".join([*queries, "SELECT peer FROM spans"])
    return {name for (name,) in telemetry.sql(query).fetchall() if name}


def _staged_parts(intake: Intake, exports: Sequence[Export]) -> list[Path]:
    """Parquet files, each named TABLE-N, that hold the rows of all `exports`."""
    due = {_key(export): export for export in exports}
    folders = []
    for folder in sorted(intake.cache.glob("*")):
        keys = _keys_if_whole(folder, set(due))
        if keys:
            intake.spared.update(due.pop(key).file for key in keys)
            folders.append(folder)
        elif folder.is_dir():
            shutil.rmtree(folder)
    folders += [_stage(intake, batch) for batch in track(list(_batches(due)), "Reading exports")]
    return [part for folder in folders for part in sorted(folder.glob("*.parquet"))]


def _key(export: Export) -> str:
    stat = export.file.stat()
    return digest(str(export.name), stat.st_size, stat.st_mtime_ns, export.settings)


def _keys_if_whole(folder: Path, wanted: set[str]) -> list[str]:
    """The folder is named for its contents, so no damage to any of its files can pass."""
    try:
        keys: list[str] = json.loads((folder / _CONTENTS).read_bytes())
        return keys if wanted.issuperset(keys) and _name(folder) == folder.name else []
    except (OSError, ValueError, TypeError):
        return []


def _name(folder: Path) -> str:
    return digest([(file.name, file_digest(file)) for file in sorted(folder.iterdir())])


def _batches(due: dict[str, Export]) -> Iterator[dict[str, Export]]:
    by_mark = sorted(due.items(), key=lambda item: item[1].is_fault_free)
    for _, alike in groupby(by_mark, lambda item: item[1].is_fault_free):
        batch: dict[str, Export] = {}
        held = 0
        for key, export in alike:
            size = export.file.stat().st_size
            if batch and held + size > _BATCH_BYTES:
                yield batch
                batch, held = {}, 0
            batch[key] = export
            held += size
        yield batch


def _stage(intake: Intake, batch: dict[str, Export]) -> Path:
    work, exports = intake.scratch / "staging", list(batch.values())
    (done := work / "done").mkdir(parents=True)
    with open_database() as database:
        own = Intake(intake.dataset, intake.root, work, database)
        own.is_fault_free = exports[0].is_fault_free
        database.execute("SET memory_limit = '2GB'")
        for _, group in groupby(sorted(exports, key=_SETTINGS), _SETTINGS):
            alike = list(group)
            alike[0].kind.reader.read(own, [export.file for export in alike])
        for table, parts in own.finish().items():
            for index, part in enumerate(parts):
                part.replace(done / f"{table.name}-{index:05}.parquet")
    (done / _CONTENTS).write_text(json.dumps(list(batch)))
    intake.cache.mkdir(parents=True, exist_ok=True)
    folder = done.replace(intake.cache / (_name(done) if intake.is_kept else digest(list(batch))))
    shutil.rmtree(work)
    return folder


def _combine(intake: Intake, spec: DatasetSpec, written: float) -> None:
    """`intake.database` has a view of each staging table. `written` is when the last file was."""
    database, facts = intake.database, intake.facts
    kinds = dict.fromkeys(spec.counters, "counter") | dict.fromkeys(spec.gauges, "gauge")
    interpreter = Interpreter(facts, kinds)
    of_spans, of_logs = _origins(database, STAGED_SPANS), _origins(database, STAGED_LOGS)
    series = read_series(database, interpreter)
    of_metrics = {each.origin.key: each.origin for each in series}
    peers = dict(database.sql(_SILENT_PEERS).fetchall())
    subjects = Subjects(interpreter.catalogue, series, (of_spans | of_logs).values(), peers)
    # An exporter's own name is gone by now, and its version with it.
    described = dict.fromkeys(each.origin for each in series)
    of_metrics = {key: origin for key, origin in of_metrics.items() if origin in described}
    origins = {key: subjects.joined(origin) for key, origin in (of_spans | of_logs).items()}
    called = [Origin(service=name) for name, _ in subjects.peers.values()]
    waited_for = dict.fromkeys(Origin(service=each.peer) for each in series if each.peer)
    # Those whose names for things are trusted most come first.
    named = [*map(origins.__getitem__, of_spans), *called, *origins.values(), *described]
    directory = Directory(named, subjects.stores, facts.other_names)
    entities = {origin: directory.entity(origin) for origin in (*named, *waited_for)}
    origins |= of_metrics
    placed = [(key, *entities[origin], origin.version or None) for key, origin in origins.items()]
    register(database, "entities", ("origin", *Entity._fields, "version"), placed)
    spelt = [(given, directory.spelt(name), kind) for given, (name, kind) in subjects.peers.items()]
    register(database, "peers", ("given", "peer", "peer_type"), spelt)

    logs = _DATED_LOGS.format(near=_near(intake, written))
    if of_logs:
        intake.add_query(LOGS, _PLACED.format(logs))
    if of_spans:
        spans = _PLACED.format("staged_spans")
        called_by = f"""SELECT placed.* EXCLUDE (peer, peer_type), peers.peer, peers.peer_type
            FROM ({spans}) AS placed LEFT JOIN peers ON placed.peer = given"""
        intake.add_query(SPANS, called_by)
    if series:
        intake.add_query(METRICS, metrics_query(database, series, entities))
    if any(origin.version for origin in origins.values()):
        tables = ("staged_spans", logs, "staged_metrics")
        seen = " UNION ALL ".join(f"SELECT time, entity, fault_free FROM {rows}" for rows in tables)
        intake.add_query(METRICS, _BUILD_INFO.format(_PLACED.format(f"({seen})")))


def _near(intake: Intake, written: float) -> float:
    """Seconds since 1970, such that a time without a year lies within half a year of them: the
    day asked about, else the end of the other telemetry, else the year up to `written`."""
    if intake.near:
        return (intake.near - date(1970, 1, 1)).total_seconds()
    if not intake.database.sql("FROM staged_logs WHERE yearless_in IS NOT NULL LIMIT 1").fetchall():
        return 0
    dated = ("staged_spans", "staged_metrics", "staged_logs WHERE yearless_in IS NULL")
    times = " UNION ALL ".join(f"SELECT time FROM {table}" for table in dated)
    ((latest,),) = intake.database.sql(f"SELECT epoch(max(time)) FROM ({times})").fetchall()
    return float(latest or written - timedelta(days=180).total_seconds())


def _origins(database: Database, table: Table) -> dict[str, Origin]:
    keys = database.sql(f"SELECT DISTINCT entity FROM {table.name} ORDER BY entity").fetchall()
    return {key: Origin.of_key(key) for (key,) in keys}
