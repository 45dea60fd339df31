"""A simulation as a folder that is read like any other dataset, in a layout of `layouts.yaml`."""

import csv
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import get_args

import yaml

from rca_pipeline.core.domain import FaultType, SystemFacts
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.text import shipped, sql_text
from rca_pipeline.simulator.scenario import FaultKind, HostFault, Scenario, Vocabulary
from rca_pipeline.simulator.simulation import Piece, Simulation
from rca_pipeline.simulator.system import Fault
from rca_pipeline.sources.bulk.layout import renamed
from rca_pipeline.sources.facts import FACTS_FILE
from rca_pipeline.store.database import Database, open_database

LEVELS = {"Service_Instance": "pod", "Host": "node", "Service": "service", "Database": "service"}

_ANNOUNCEMENTS = {
    "memory": "[memory_anomalies] start at {start} and lasts {seconds} seconds",
    "crash": "[normal memory freed label] lasts {seconds} seconds",
    "latency": "wait for {seconds} seconds to simulate the login failure",
    "errors": "trigger the file moving program, start with {start}, last for {seconds} seconds",
}
_OF_INSTANCES = {
    "cpu": "docker_cpu_total_pct",
    "memory": "docker_memory_usage_total",
    "packets": "docker_network_in_packets",
}
_OF_HOSTS = {"host_cpu": "system_cpu_total_pct", "host_memory": "system_memory_used_pct"}

_LOCAL = "timezone('Asia/Shanghai', time)"
_GAIA_SPANS = f"""SELECT date_trunc('second', {_LOCAL}) AS timestamp, host AS host_ip,
    entity AS service_name, trace_id, span_id, coalesce(parent_id, '0') AS parent_id,
    {_LOCAL} AS start_time, {_LOCAL} + to_microseconds(duration_us::BIGINT) AS end_time,
    'http://' || host || '/' || operation || '?request=' || trace_id AS url,
    if(status = 'ok', 200, 500) AS status_code, 'request' AS message FROM spans"""
_GAIA_LOGS = f"""SELECT {_LOCAL}::DATE AS datetime, entity AS service,
    concat_ws(' | ', strftime({_LOCAL}, '%Y-%m-%d %H:%M:%S,%g'), level, host, entity, trace_id,
        message || chr(10)) AS message FROM logs"""

STUDY_FILE = "study.yaml"
FAULT_FREE_FILE = "fault_free.csv"
_ASIDE = ".simulating-"


@dataclass(frozen=True)
class Layout:
    """An entry of `layouts.yaml`."""

    words: Vocabulary
    dataset: Mapping[str, str] = field(default_factory=lambda: {"format": "openrca"})
    """Its entry in a study file that lies in the same folder, without `path`."""
    metrics: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)

    def write(self, simulation: Simulation, folder: Path) -> None:
        """Writes telemetry and labels into an empty folder."""
        own = {"gaia": _write_gaia, "exports": _write_exports}.get(self.dataset["format"])
        (own or partial(_write_openrca, self))(simulation, folder)


def layout_named(name: str) -> Layout:
    known = shipped("simulator/layouts.yaml")
    if not (entry := known.get(name.casefold())):
        raise UserError(f"unknown layout '{name}'", place="--layout", remedy=suggest(name, known))
    return Layout(**entry | {"words": Vocabulary(**entry["words"])})


def pieces_in_sql(simulation: Simulation) -> Iterator[tuple[Piece, Database]]:
    with open_database() as database:
        for piece in simulation.pieces():
            for name in ("logs", "spans", "metrics"):
                database.register(name, getattr(piece, name))
            yield piece, database


def _write_queries(simulation: Simulation, folder: Path, queries: Mapping[str, str]) -> None:
    """Keys are file names, which may hold `{day}`."""
    part = folder / "part.csv"
    for piece, database in pieces_in_sql(simulation):
        for name, query in queries.items():
            file = folder / name.format(day=piece.day)
            file.parent.mkdir(parents=True, exist_ok=True)
            database.execute(f"COPY ({query}) TO {sql_text(part)} (HEADER {not file.exists()})")
            with part.open("rb") as rows, file.open("ab") as whole:
                shutil.copyfileobj(rows, whole)
            part.unlink()


def write_rows(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, lineterminator="\n").writerows([header, *rows])


def _write_openrca(layout: Layout, simulation: Simulation, folder: Path) -> None:
    views = f"""WITH points AS (
        SELECT *, {renamed("metric", layout.metrics)} AS name FROM metrics WHERE name <> metric
    ), service_minutes AS (
        PIVOT (SELECT time, service, metric, value FROM metrics WHERE entity_type = 'Service')
        ON metric IN (requests, success_rate, response_ms) USING max(value) ORDER BY ALL)"""
    files = {
        f"telemetry/{{day:%Y_%m_%d}}/{name.partition('_')[0]}/{name}.csv": views + query
        for name, query in layout.files.items()
    }
    _write_queries(simulation, folder, files)
    records = (
        (
            *(LEVELS[fault.entity_type], fault.location, int(fault.start.timestamp())),
            *(f"{fault.start:%Y-%m-%d %H:%M:%S}", fault.reason),
        )
        for fault in simulation.faults
    )
    header = ("level", "component", "timestamp", "datetime", "reason")
    write_rows(folder / "record.csv", header, records)


def _write_gaia(simulation: Simulation, folder: Path) -> None:
    system = simulation.system
    hosts = {
        name: system.hosts[on] for name, on in zip(system.instances, system.host_of, strict=True)
    }
    files = {
        "trace/trace/trace_table_{day}.csv": _GAIA_SPANS,
        "business/business/business_table_{day}.csv": _GAIA_LOGS,
    }
    owners = [(name, f"{name}_{host}", _OF_INSTANCES) for name, host in hosts.items()]
    owners += [(host, f"system_{host}", _OF_HOSTS) for host in system.hosts]
    for entity, prefix, metrics in owners:
        for metric, name in metrics.items():
            files[f"metric/metric/{prefix}_{name}_{{day}}_{{day}}.csv"] = (
                "SELECT epoch_ms(time) AS timestamp, value FROM metrics "
                f"WHERE entity = {sql_text(entity)} AND metric = {sql_text(metric)}"
            )
    _write_queries(simulation, folder, files)
    (folder / "run").mkdir()
    rows = (_announcement(fault, hosts[fault.location]) for fault in simulation.faults)
    write_rows(folder / "run" / "run_table.csv", ("datetime", "service", "message"), rows)


def _announcement(fault: Fault, host: str) -> tuple[object, ...]:
    start = f"{fault.start:%Y-%m-%d %H:%M:%S}"
    text = _ANNOUNCEMENTS[fault.kind].format(start=start, seconds=(fault.end - fault.start).seconds)
    message = f"{start},000 | WARNING | {host} | {fault.location} | {text}\n"
    return fault.start.date(), fault.location, message


def _attributes(values: dict[str, str]) -> str:
    pairs = (f"{{key: '{key}', value: {{stringValue: {sql}}}}}" for key, sql in values.items())
    return f"list_filter([{', '.join(pairs)}], lambda pair: pair.value.stringValue IS NOT NULL)"


_RESOURCE = _attributes(
    {"service.name": "service", "k8s.pod.name": "entity", "k8s.node.name": "host"}
)
_CALL = _attributes({"db.system": "if(peer IS NULL, NULL, 'postgresql')", "server.address": "peer"})
_SPANS = f"""SELECT [{{resource: {{attributes: {_RESOURCE}}}, scopeSpans: [{{spans: list({{
        traceId: trace_id, spanId: span_id, parentSpanId: coalesce(parent_id, ''), name: operation,
        kind: if(kind = 'server', 2, 3), startTimeUnixNano: epoch_ns(time)::TEXT,
        endTimeUnixNano: (epoch_ns(time) + 1000 * duration_us::BIGINT)::TEXT,
        status: {{code: if(status = 'ok', 0, 2)}}, attributes: {_CALL}
    }} ORDER BY time, span_id)}}]}}] AS resourceSpans
    FROM spans GROUP BY date_trunc('minute', time), entity, service, host
    ORDER BY date_trunc('minute', time), entity"""
_LOGS = "SELECT time AS timestamp, entity AS pod, level, trace_id, message FROM logs"
_SERIES = """SELECT entity_type, entity, metric, list([epoch(time), value] ORDER BY time)
    FROM metrics GROUP BY ALL ORDER BY ALL"""
_COUNTED = ("requests", "packets")


def _write_exports(simulation: Simulation, folder: Path) -> None:
    totals: dict[tuple[str, str], float] = {}
    for index, (piece, database) in enumerate(pieces_in_sql(simulation)):
        day = folder / "telemetry" / str(piece.day)
        day.mkdir(parents=True, exist_ok=True)
        spans, logs = day / f"traces-{index:04}.jsonl.gz", day / f"logs-{index:04}.csv"
        database.execute(f"COPY ({_SPANS}) TO {sql_text(spans)} (FORMAT json)")
        database.execute(f"COPY ({_LOGS}) TO {sql_text(logs)}")
        result = [_series(totals, *row) for row in database.sql(_SERIES).fetchall()]
        answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        (day / f"metrics-{index:04}.json").write_text(json.dumps(answer))
    incidents = (
        (f"{fault.start:%Y-%m-%d %H:%M:%S}", fault.location, fault.reason)
        for fault in simulation.faults
    )
    write_rows(folder / "incidents.csv", ("start", "location", "fault_type"), incidents)


def _series(
    totals: dict[tuple[str, str], float],
    entity_type: str,
    entity: str,
    metric: str,
    points: list[list[float]],
) -> dict[str, object]:
    """`totals` carries each counter from one file into the next."""
    values = []
    for seconds, value in points:
        if metric in _COUNTED:
            value = totals[entity, metric] = totals.get((entity, metric), 0) + value
        values.append([seconds, str(value)])
    name = f"{metric}_total" if metric in _COUNTED else metric
    return {"metric": {"__name__": name, LEVELS[entity_type]: entity}, "values": values}


def simulate(folder: Path, scenario: Scenario, layout: str = "market") -> Simulation:
    """Fill a new folder, whole or not at all. One that holds this very simulation stays as is."""
    chosen = layout_named(layout)
    simulation = Simulation(scenario, chosen.words)
    stamp = f"# Simulated in the {layout.casefold()} layout: {scenario}\n"
    facts_file = folder / FACTS_FILE
    if facts_file.is_file() and facts_file.read_bytes().startswith(stamp.encode()):
        return simulation
    for interrupted in folder.glob(f"{_ASIDE}*"):
        shutil.rmtree(interrupted)
    if folder.is_file() or any(folder.glob("*")):
        remedy = "Name a new folder, or delete this one."
        raise UserError("already holds something else", file=folder, remedy=remedy)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_ASIDE, dir=folder) as name:
        aside = Path(name)
        chosen.write(simulation, aside)
        write_rows(aside / FAULT_FREE_FILE, ("start", "end"), simulation.fault_free)
        facts = _facts(chosen.words).model_dump(mode="json", exclude_defaults=True)
        (aside / FACTS_FILE).write_text(stamp + yaml.safe_dump(facts, sort_keys=False))
        study = {
            "datasets": {"simulated": {**chosen.dataset, "path": "."}},
            "arms": [{"workflow": "triage"}],
        }
        (aside / STUDY_FILE).write_text(yaml.safe_dump(study, sort_keys=False))
        # The stamp goes last: it says that the folder is complete.
        for entry in sorted(aside.iterdir(), key=lambda entry: entry.name == FACTS_FILE):
            entry.replace(folder / entry.name)
    return simulation


def _facts(words: Vocabulary) -> SystemFacts:
    def places(kind: FaultKind) -> tuple[str, ...]:
        if kind == "database":
            return ("Database",)
        if kind in get_args(HostFault):
            return ("Host",)
        return ("Service_Instance", "Service") if words.whole_services else ("Service_Instance",)

    types = [
        FaultType(name=name, entity_types=places(kind)) for kind, name in words.reasons.items()
    ]
    return SystemFacts(
        name="simulated",
        timezone=words.timezone,
        fault_types=tuple(types),
        candidate_types=tuple(dict.fromkeys(name for kind in types for name in kind.entity_types)),
        simulated=True,
    )
