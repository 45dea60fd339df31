"""A study's published partitions at one moment, and the shared types as their rows."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_jsonable_python

from rca_pipeline.core import domain
from rca_pipeline.core.files import replacing
from rca_pipeline.core.messages import UserError
from rca_pipeline.store.database import Database, Table, open_database, read_files
from rca_pipeline.store.store import DamagedError, Manifest, Store, keep_private
from rca_pipeline.store.tables import (
    ALERTS,
    ATTEMPTS,
    EDGES,
    INCIDENTS,
    NODES,
    SYSTEMS,
    TABLES,
    VIEWS,
)
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import Study

Row = dict[str, Any]
_ALERT_FIELDS = [
    field.name for field in fields(domain.Alert) if field.name not in ("id", "meaning")
]
_JSON_FIELDS = ("hypotheses", "transcript", "provenance")


class Snapshot:
    """It shows `tables` and no others, which is how a stage is kept from the labels."""

    def __init__(
        self, store: Store, manifests: Iterable[Manifest], tables: Iterable[Table]
    ) -> None:
        self.store = store
        self.manifests = list(manifests)
        self.tables = tuple(tables)

    @classmethod
    def of(
        cls, study: Study, dataset: str = "", arm: str = "", tables: Iterable[Table] | None = None
    ) -> "Snapshot":
        """The partitions that the study has now; of one dataset or arm, where one is named."""
        store = Store(study.home)
        datasets = [dataset] if dataset else list(study.datasets)
        arms = [(name, arm) for name in datasets] if arm else [(n, a.key) for n, a in study.grid()]
        keys = [("", ""), *((name, "") for name in datasets)]
        keys += [key for key in arms if key[0] in datasets]
        found = {partition: store.manifest(partition) for partition in store.partitions(keys)}
        # A stage's run mends what it needs first. Other readers would miss rows unawares.
        for partition in found if tables is None else ():
            file = store.manifest_file(partition)
            if not found[partition] and file.exists() and not store.manifest(partition):
                raise DamagedError(file)
        shown = TABLES.values() if tables is None else tables
        return cls(store, filter(None, found.values()), shown)

    def only(self, dataset: str, arm: str = "") -> "Snapshot":
        """Without the partitions of other datasets, and of other arms if one is named."""
        wanted = {("", ""), (dataset, ""), (dataset, arm)}
        manifests = (
            manifest
            for manifest in self.manifests
            if manifest.partition[1:] in wanted or (not arm and manifest.partition[1] == dataset)
        )
        return Snapshot(self.store, manifests, self.tables)

    def paths(self, table: Table) -> list[Path]:
        if table not in self.tables:
            raise ValueError(f"This stage does not declare that it reads {table.name}.")
        return self.store.paths(self.manifests, table)

    def digests(self, table: Table) -> list[str]:
        """They change when, and only when, a file of `table` does."""
        files = (file for built in self.manifests for file in built.files_of(table.name))
        return sorted(file.digest for file in files if file.rows)

    def rows(self, table: Table, columns: list[str] | None = None) -> list[dict[str, Any]]:
        """A small table, whole. Within a file, rows keep the order they were written in."""
        rows = read_rows(self.paths(table), columns)
        for name in (column.name for column in table.columns if column.is_added):
            for row in rows if columns is None or name in columns else ():
                row.setdefault(name, None)
        return rows

    def connect(self, file: Path | None = None) -> Database:
        database = open_database(file)
        add_views(database, {table: self.paths(table) for table in self.tables})
        return database

    @contextmanager
    def querying(self) -> Iterator[Database]:
        """A connection for a user's own SQL, whose errors are theirs to mend."""
        with self.connect() as database:
            try:
                yield database
            except duckdb.Error as error:
                remedy = "\nSHOW TABLES lists the views, and DESCRIBE a view's columns."
                raise UserError(str(error), place="query", remedy=remedy) from None


def read_rows(files: Iterable[Path], columns: list[str] | None = None) -> list[dict[str, Any]]:
    return [row for file in files for row in pq.ParquetFile(file).read(columns).to_pylist()]


def write_catalog(study: Study) -> Path:
    """A DuckDB file of the study's views, for people's own SQL tools."""
    keep_private(study.home)
    file = study.home / "rca.duckdb"
    with replacing(file) as aside:
        Snapshot.of(study).connect(aside).close()
    return file


def incident_row(incident: domain.Incident) -> Row:
    task = incident.task
    return {
        "dataset": incident.dataset,
        "incident": incident.id,
        "start_time": incident.start,
        "end_time": incident.end,
        "period": incident.period,
        "original": incident.original,
        "task": task.kind,
        "task_name": task.name,
        "elements": list(task.elements),
        "failures": task.failures,
        "instruction": task.instruction,
        "symptom": incident.symptom or None,
        "symptom_signal": incident.symptom_signal or None,
        "fault_types": list(incident.fault_types) or None,
        "may_be_healthy": incident.may_be_healthy,
    }


def read_incidents(snapshot: Snapshot) -> list[domain.Incident]:
    """In order of time."""
    incidents = []
    for row in snapshot.rows(INCIDENTS):
        asked = (tuple(row["elements"]), row["failures"], row["task_name"], row["instruction"])
        window = (row["start_time"], row["end_time"], row["period"], row["original"])
        symptom = (row.get("symptom") or "", row.get("symptom_signal") or "")
        task, offered = domain.Task(row["task"], *asked), tuple(row.get("fault_types") or ())
        choices = (offered, bool(row["may_be_healthy"]))
        incidents.append(
            domain.Incident(row["dataset"], row["incident"], *window, task, *symptom, *choices)
        )
    return sorted(incidents, key=lambda incident: (incident.start, incident.id))


def system_row(dataset: str, facts: domain.SystemFacts) -> Row:
    return {"dataset": dataset, "system": facts.name, "facts": facts.model_dump_json()}


def read_facts(snapshot: Snapshot) -> domain.SystemFacts:
    (row,) = snapshot.rows(SYSTEMS)
    return domain.SystemFacts.model_validate_json(row["facts"])


def alert_row(dataset: str, incident: str, alert: domain.Alert) -> Row:
    values = {name: getattr(alert, name) for name in _ALERT_FIELDS}
    values["meaning"] = (
        None if alert.meaning == domain.UNKNOWN else json.dumps(asdict(alert.meaning))
    )
    return {"dataset": dataset, "incident": incident, "alert": alert.id, **values}


def read_alerts(snapshot: Snapshot) -> dict[str, tuple[domain.Alert, ...]]:
    """By incident, in order of time. An incident with no alert is left out."""
    return dict(_alerts_in(tuple(snapshot.paths(ALERTS))))


@lru_cache(maxsize=4)
def _alerts_in(files: tuple[Path, ...]) -> dict[str, tuple[domain.Alert, ...]]:
    """Every arm of a dataset reads the same files, and a file's name is its content."""
    found = defaultdict(list)
    for row in read_rows(files):
        # Files of an earlier release lack the fields that were added since.
        known = {name: row[name] for name in _ALERT_FIELDS if name in row}
        meaning = (
            domain.Meaning(**json.loads(row["meaning"])) if row.get("meaning") else domain.UNKNOWN
        )
        found[row["incident"]].append(domain.Alert(row["alert"], **known, meaning=meaning))
    return {
        incident: tuple(
            sorted(alerts, key=lambda alert: (alert.time, alert.modality, len(alert.id), alert.id))
        )
        for incident, alerts in found.items()
    }


def node_rows(dataset: str, period: str, graph: domain.KnowledgeGraph) -> Iterator[Row]:
    for node in graph.nodes.values():
        attributes = json.dumps(dict(node.attributes), sort_keys=True)
        yield {"dataset": dataset, "period": period, **asdict(node), "attributes": attributes}


def edge_rows(dataset: str, period: str, graph: domain.KnowledgeGraph) -> Iterator[Row]:
    return ({"dataset": dataset, "period": period, **edge._asdict()} for edge in graph.edges)


def read_incident_graphs(
    snapshot: Snapshot, incidents: Iterable[domain.Incident]
) -> dict[str, domain.KnowledgeGraph]:
    """By incident. Equal graphs of a period are one object."""
    parts: dict[str, list[tuple[domain.Node | domain.Edge, set[str]]]] = defaultdict(list)
    for row in (*snapshot.rows(NODES), *snapshot.rows(EDGES)):
        parts[row["period"]].append((graph_part(row), set(row["incidents"] or ())))

    @cache
    def graph(period: str, places: tuple[int, ...]) -> domain.KnowledgeGraph:
        return graph_of([parts[period][place][0] for place in places])

    def shown_to(incident: domain.Incident) -> tuple[int, ...]:
        rows = enumerate(parts[incident.period])
        return tuple(place for place, (_, names) in rows if not names or incident.id in names)

    return {incident.id: graph(incident.period, shown_to(incident)) for incident in incidents}


def graph_part(row: Row) -> domain.Node | domain.Edge:
    if "name" in row:
        return domain.Node(row["name"], row["type"], json.loads(row["attributes"]))
    return domain.Edge(row["source"], row["label"], row["target"])


def graph_of(parts: Sequence[domain.Node | domain.Edge]) -> domain.KnowledgeGraph:
    nodes = (part for part in parts if isinstance(part, domain.Node))
    return domain.KnowledgeGraph(nodes, (part for part in parts if isinstance(part, domain.Edge)))


def attempt_row(dataset: str, arm: Arm, attempt: domain.Attempt) -> Row:
    row = attempt.model_dump()
    row |= {name: _as_json(row[name]) for name in _JSON_FIELDS}
    row["detail"] = _encodable(attempt.detail)
    usage = row.pop("usage")
    cut = len(attempt.cut_alert_ids)
    return {"dataset": dataset, **arm.columns(), **row, **usage, "alerts_cut": cut}


def read_attempts(snapshot: Snapshot, *, transcripts: bool = True) -> list[domain.Attempt]:
    """Takes a snapshot of one dataset and one arm."""
    left_out = ("usage",) if transcripts else ("usage", "transcript")
    columns = [name for name in domain.Attempt.model_fields if name not in left_out]
    attempts = []
    for row in snapshot.rows(ATTEMPTS, [*columns, *domain.Usage.model_fields]):
        row |= {name: json.loads(row[name]) for name in _JSON_FIELDS if name in row}
        usage = domain.Usage(**{name: row.pop(name) for name in domain.Usage.model_fields})
        attempts.append(domain.Attempt(**row, usage=usage))
    return attempts


def _as_json(value: object) -> str:
    return _encodable(json.dumps(value, ensure_ascii=False, default=to_jsonable_python))


def _encodable(text: str) -> str:
    """A server's JSON can hold half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def add_views(database: Database, files: Mapping[Table, Sequence[Path]]) -> None:
    for table, paths in files.items():
        if not paths:
            source = _no_rows(database, table)
        elif any(column.is_added for column in table.columns):
            stored = read_files(paths, by_name=True)
            source = f"{_no_rows(database, table)} UNION ALL BY NAME FROM {stored}"
        else:
            source = f"FROM {read_files(paths)}"
        database.execute(f'CREATE VIEW "{table.name}" AS {source}')
    for view in VIEWS.values():
        if all(table in files for table in view.tables):
            database.execute(f'CREATE VIEW "{view.name}" AS {view.sql}')


def _no_rows(database: Database, table: Table) -> str:
    # `schema.empty_table()` would import pandas, a seventh of a run that has nothing to do.
    types = database.from_arrow(pa.Table.from_batches([], table.schema)).types
    nulls = (
        f'NULL::{kind} AS "{name}"' for name, kind in zip(table.schema.names, types, strict=True)
    )
    return f"SELECT {', '.join(nulls)} WHERE false"
