"""What detectors, workflows and pages see: cases, and telemetry with its secrets masked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import compress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from rca_pipeline.core.domain import HISTORY, Alert, Case, Example, Incident, Modality, facts_for
from rca_pipeline.core.text import REPLACEMENT, patterns, sql_text
from rca_pipeline.store.database import Database, Table, open_database, read_files
from rca_pipeline.store.snapshot import (
    Snapshot,
    add_views,
    read_alerts,
    read_facts,
    read_incident_graphs,
    read_incidents,
)
from rca_pipeline.store.tables import ALERTS, EDGES, INCIDENTS, NODES, ONSETS, RAW, SYSTEMS, TRUTHS

PATTERNS = [re.sub(r"\{(\d+),\d\d+\}", r"{\1,}", pattern) for pattern in patterns()]
"""Without the upper limits that keep Python's matching short. They make RE2 forty times slower."""
# Where a column may hold a secret. A name does only as a connection string: `rabbit@mq.local` is
# no e-mail address.
_SUSPECT = dict.fromkeys(("message", "operation", "metric"), "true") | {
    name: f"regexp_matches({name}, '[:=]')" for name in ("entity", "service", "host", "peer")
}

CASE_TABLES = (SYSTEMS, INCIDENTS, ALERTS, NODES, EDGES, ONSETS)
"""What `read_cases` needs. With the raw tables too, its cases have telemetry."""
COMMON_WINDOW = timedelta(minutes=10)
"""How long a case of a ranked task lasts, once the listed windows have differed in length."""


def masked_telemetry(snapshot: Snapshot) -> Database:
    """A connection with `logs`, `spans` and `metrics`."""
    return masked_files({table: snapshot.paths(table) for table in RAW.values()})


def masked_files(files: Mapping[Table, Sequence[Path]]) -> Database:
    database = open_database()
    add_views(database, files)
    for table, paths in files.items():
        if paths and (columns := _masked_columns(tuple(paths))):
            database.execute(f"""
                CREATE TEMP VIEW {table.name} AS
                SELECT * REPLACE ({columns}) FROM memory.main.{table.name}
            """)
    return database


@lru_cache(maxsize=64)
def _masked_columns(files: tuple[Path, ...]) -> str:
    """SQL with only the patterns that occur, since each costs every query time to plan. A stored
    file is named for its content, so the answer holds."""
    rows, kinds = read_files(files, by_name=True), list(map(sql_text, PATTERNS))
    columns = []
    with open_database() as database:
        for name in (name for name in database.sql(f"FROM {rows}").columns if name in _SUSPECT):
            values = name if name == "message" else f"unnest(list(DISTINCT {name}))"
            (occurs,) = database.sql(f"""
                SELECT {", ".join(f"bool_or(regexp_matches({name}, {kind}))" for kind in kinds)}
                FROM (SELECT {values} AS {name} FROM {rows})
                WHERE {_may_hold(name, PATTERNS)}
            """).fetchall()
            text, found = name, list(compress(PATTERNS, occurs))
            for kind in map(sql_text, found):
                text = f"regexp_replace({text}, {kind}, '{REPLACEMENT}', 'g')"
            columns += [f"if({_may_hold(name, found)}, {text}, {name}) AS {name}"] * bool(found)
    return ", ".join(columns)


def _may_hold(column: str, kinds: Sequence[str]) -> str:
    return f"{_SUSPECT[column]} AND regexp_matches({column}, {sql_text('|'.join(kinds))})"


class KnownTelemetry:
    """What had been recorded when an incident ended."""

    def __init__(self, files: Mapping[Modality, tuple[Path, ...]], until: datetime) -> None:
        self._files, self._until = files, until

    def between(self, modality: Modality, start: datetime, end: datetime) -> pa.Table:
        condition = "time >= ? AND time < least(?, ?)"
        return _rows(modality, self._files[modality], condition, start, end, self._until)

    def fault_free(self, modality: Modality) -> pa.Table:
        run = _fault_free_run(modality, self._files[modality])
        if not run.num_rows or (ahead := pc.max(run["time"]).as_py() - self._until).days < 0:
            return run
        moved = pc.subtract(run["time"], pa.scalar(timedelta(days=ahead.days + 1)))
        return run.set_column(run.schema.get_field_index("time"), "time", moved)


@lru_cache(maxsize=3)
def _fault_free_run(modality: Modality, files: tuple[Path, ...]) -> pa.Table:
    return _rows(modality, files, "fault_free")


def _rows(modality: Modality, files: Sequence[Path], condition: str, *values: datetime) -> pa.Table:
    table = RAW[modality]
    with masked_files({table: files}) as database:
        query = f"FROM {table.name} WHERE {condition} ORDER BY ALL"
        rows = database.sql(query, params=values).to_arrow_table().cast(table.schema)
    return rows.drop_columns("fault_free")


def read_cases(snapshot: Snapshot) -> list[Case]:
    """In order of time, from a snapshot of one dataset."""
    facts, incidents = read_facts(snapshot), read_incidents(snapshot)
    alerts, graphs = read_alerts(snapshot), read_incident_graphs(snapshot, incidents)
    files = {
        modality: tuple(snapshot.paths(table))
        for modality, table in RAW.items()
        if table in snapshot.tables
    }
    examined = {row["incident"]: row["start_time"] for row in snapshot.rows(ONSETS)}
    first_of = {incident.original: incident for incident in reversed(incidents)}
    originals = [incident for incident in incidents if first_of[incident.original] is incident]
    return [
        Case(
            shown,
            facts_for(incident, facts),
            alerts.get(incident.id, ()),
            graphs[incident.id],
            history=_history(incident, originals, alerts),
            telemetry=KnownTelemetry(files, min(incident.end, shown.end))
            if any(files.values())
            else None,
            baseline=(incident.start - HISTORY, examined[incident.id])
            if incident.id in examined
            else None,
        )
        for incident, shown in zip(incidents, _of_telling_no_length(incidents), strict=True)
    ]


def with_examples(cases: Sequence[Case], snapshot: Snapshot, count: int) -> list[Case]:
    """Each with the labelled incidents whose alerts are most like its own. An example was over
    before the case began, is no clone of it, and stands for all clones of its own fault."""
    labels = {row["incident"]: row for row in reversed(snapshot.rows(TRUTHS)) if row["location"]}
    ends = {incident.id: incident.end for incident in read_incidents(snapshot)}
    signs = {c.incident.id: {(a.entity, a.signal, a.kind) for a in c.alerts} for c in cases}

    def examples(case: Case) -> Iterator[Example]:
        own = case.incident
        known = {
            other.incident.original: other
            for other in reversed(cases)
            if other.incident.id in labels
            and ends[other.incident.id] <= own.start
            and other.incident.original != own.original
        }

        def likeness(other: Case) -> float:
            ours, theirs = signs[own.id], signs[other.incident.id]
            return len(ours & theirs) / (len(ours | theirs) or 1)

        for other in sorted(known.values(), key=likeness, reverse=True)[:count]:
            label = labels[other.incident.id]
            yield Example(other.alerts, label["location"], label["fault_type"])

    return [replace(case, examples=tuple(examples(case))) for case in cases]


def _of_telling_no_length(incidents: Sequence[Incident]) -> Iterator[Incident]:
    """A listed window may end when its fault does, and how long that takes tells the fault's type.
    A later incident changes no earlier one, so windows stay as given until two differ."""
    lengths = set()
    for incident in incidents:
        lengths.add(incident.end - incident.start)
        is_telling = incident.task.kind == "ranked" and len(lengths) > 1
        yield replace(incident, end=incident.start + COMMON_WINDOW) if is_telling else incident


def _history(
    incident: Incident, originals: Sequence[Incident], alerts: Mapping[str, tuple[Alert, ...]]
) -> dict[str, tuple[Alert, ...]]:
    def known_by_then(other: Incident) -> tuple[Alert, ...]:
        found = alerts.get(other.id, ())
        if not found or found[-1].time < incident.start:
            return found
        return tuple(alert for alert in found if alert.time < incident.start)

    return {
        other.id: known_by_then(other)
        for other in originals
        if other.original != incident.original
        and other.start < incident.start
        and other.end <= incident.end
    }
