"""One of OpenRCA's three systems, or a simulated one in the same layout: `record.csv` and
`telemetry/DAY/{log,metric,trace}/*.csv`."""

from datetime import date, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.typed_files import Row, TypedTable, read_table
from rca_pipeline.sources.bulk.layout import Layout, epoch, number, quoted
from rca_pipeline.sources.bulk.reader import column_names, read_csv
from rca_pipeline.sources.source import (
    Labels,
    Source,
    Unit,
    chosen_days,
    csv_files,
    episodes_from,
    source,
)
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import LOGS, METRICS, SPANS
from rca_pipeline.study.datasets import DatasetSpec

_STAMP, _VALUE = quoted("timestamp"), quoted("value")
_SECONDS, _MILLISECONDS = epoch(_STAMP, "s"), epoch(_STAMP, "ms")
_INSTANCE, _SERVICE, _HOST = "'Service_Instance'", "'Service'", "'Host'"

WINDOW = timedelta(minutes=9)
"""Records give no end. This is the window that the study gives each of Market's faults."""


def _part(text: str, pattern: str) -> str:
    """What the pattern's group matches, or null."""
    return f"nullif(regexp_extract({text}, '{pattern}', 1), '')"


def _without(text: str, ending: str) -> str:
    """The text before the ending, or null. A third of the cost of a pattern with a group."""
    return f"nullif(regexp_replace({text}, '{ending}', ''), {text})"


def _series(metric: str = "kpi_name", **fields: str) -> Layout:
    columns = ("timestamp", "cmdb_id", "kpi_name", "value")
    return Layout(METRICS, columns, {"time": _SECONDS, **fields}, {metric: _VALUE})


def _logs(**fields: str) -> Layout:
    fields |= {"time": _SECONDS, "message": f"coalesce({_VALUE}, '')"}
    return Layout(LOGS, ("timestamp", "cmdb_id", "value"), fields)


def _market_pod(name: str) -> dict[str, str]:
    """Pods `x-0` and `x2-0` belong to service `x`."""
    return {"entity": name, "service": _without(name, r"2?-\d+$")}


_MARKET_STATUS = """CASE
    WHEN status_code IS NULL OR status_code IN ('0', '200', 'OK', 'Ok', 'ok') THEN 'ok'
    WHEN regexp_full_match(status_code, '[123]\\d\\d') THEN 'ok'
    WHEN regexp_full_match(status_code, '[135679]|11|16|4\\d\\d') THEN 'client_error'
    WHEN regexp_full_match(status_code, '[248]|1[02345]|5\\d\\d') THEN 'server_error' END"""
_CALLED = "regexp_replace(service, '-(grpc|http)$', '')"
_PROTOCOL = "coalesce(" + _part("service", "-(grpc|http)$") + " || '-', '')"
_DEPLOYMENT = "split_part(cmdb_id, '.', 1)"
_RUN_BY = f"regexp_replace({_DEPLOYMENT}, '2$', '')"
_MARKET_LOGS = _logs(
    **_market_pod("cmdb_id"), level="upper(" + _part(_VALUE, r"^severity: (\w+)") + ")"
)

MARKET = {
    "metric_container": _series(
        **_market_pod(r"regexp_replace(cmdb_id, '^[^.]*\.', '')"),
        host=_part("cmdb_id", r"^([^.]*)\."),
        entity_type=_INSTANCE,
    ),
    "metric_mesh": _series(
        f"kpi_name || ' ' || substr(cmdb_id, length({_DEPLOYMENT}) + 2)",
        **_market_pod(_DEPLOYMENT),
        entity_type=_INSTANCE,
    ),
    "metric_node": _series(entity="cmdb_id", entity_type=_HOST),
    # Both deployments of a service report under it, so the metric's name keeps them apart.
    "metric_runtime": _series(
        f"kpi_name || ' ' || {_DEPLOYMENT}", entity=_RUN_BY, service=_RUN_BY, entity_type=_SERVICE
    ),
    "metric_service": Layout(
        METRICS,
        ("service", "timestamp", "rr", "sr", "mrt", "count"),
        {"time": _SECONDS, "entity": _CALLED, "service": _CALLED, "entity_type": _SERVICE},
        {f"{_PROTOCOL} || '{name}'": quoted(name) for name in ("rr", "sr", "mrt", "count")},
    ),
    "trace_span": Layout(
        SPANS,
        (
            *("timestamp", "cmdb_id", "span_id", "trace_id", "duration"),
            *("type", "status_code", "operation_name", "parent_span"),
        ),
        {
            **_market_pod("cmdb_id"),
            "time": _MILLISECONDS,
            "trace_id": "trace_id",
            "span_id": "span_id",
            "parent_id": "parent_span",
            "operation": "operation_name",
            "duration_us": number("duration"),
            "status": _MARKET_STATUS,
            "kind": quoted("type"),
        },
    ),
    "log_service": _MARKET_LOGS,
    "log_proxy": _MARKET_LOGS,
}

_BANK_POD = {"entity": "cmdb_id", "service": _without("cmdb_id", r"\d+$")}

BANK = {
    "metric_app": Layout(
        METRICS,
        ("timestamp", "rr", "sr", "cnt", "mrt", "tc"),
        {"time": _SECONDS, "entity": "tc", "service": "tc", "entity_type": _SERVICE},
        {f"'{name}'": name for name in ("rr", "sr", "cnt", "mrt")},
    ),
    "metric_container": _series(**_BANK_POD, entity_type=_INSTANCE),
    "trace_span": Layout(
        SPANS,
        ("timestamp", "cmdb_id", "parent_id", "span_id", "trace_id", "duration"),
        {
            **_BANK_POD,
            "time": _MILLISECONDS,
            "trace_id": "trace_id",
            "span_id": "span_id",
            "parent_id": "nullif(parent_id, span_id)",
            "duration_us": f"1000 * {number('duration')}",
            "status": "'ok'",
        },
    ),
    "log_service": _logs(**_BANK_POD),
}

_TELECOM_SERIES = Layout(
    METRICS,
    ("name", "timestamp", "value", "cmdb_id"),
    {
        "time": _MILLISECONDS,
        "entity": "cmdb_id",
        "entity_type": f"""CASE split_part(cmdb_id, '_', 1) WHEN 'os' THEN {_HOST}
            WHEN 'db' THEN 'Database' WHEN 'redis' THEN 'Cache' ELSE {_INSTANCE} END""",
    },
    {quoted("name"): _VALUE},
)

TELECOM = {
    "metric_app": Layout(
        METRICS,
        ("serviceName", "startTime", "avg_time", "num", "succee_num", "succee_rate"),
        {
            "time": epoch("startTime", "ms"),
            "entity": "serviceName",
            "service": "serviceName",
            "entity_type": _SERVICE,
        },
        {f"'{name}'": name for name in ("avg_time", "num", "succee_num", "succee_rate")},
    ),
    **{
        f"metric_{kind}": _TELECOM_SERIES for kind in ("container", "middleware", "node", "service")
    },
    "trace_span": Layout(
        SPANS,
        (
            *("callType", "startTime", "elapsedTime", "success", "traceId"),
            *("id", "pid", "cmdb_id", "dsName", "serviceName"),
        ),
        {
            "time": epoch("startTime", "ms"),
            "entity": "cmdb_id",
            "trace_id": "traceId",
            "span_id": "id",
            "parent_id": "nullif(pid, 'None')",
            "operation": "coalesce(serviceName, callType)",
            "duration_us": f"1000 * {number('elapsedTime')}",
            "status": """CASE lower(success) WHEN 'true' THEN 'ok'
                WHEN 'false' THEN 'server_error' END""",
            "kind": "callType",
            "peer": "dsName",
            "peer_type": "CASE WHEN dsName IS NOT NULL THEN 'Database' END",
        },
    ),
}

SYSTEMS = {"Market": MARKET, "Bank": BANK, "Telecom": TELECOM}


@source("openrca")
class OpenRcaSource(Source):
    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        raw = csv_files(folder, "telemetry/????_??_??/*/*")
        has_raw = any(file.name.startswith(f"{file.parent.name}_") for file in raw)
        has_labels = any((folder / name).is_file() for name in ("record.csv", "query.csv"))
        return [DatasetSpec(format="openrca", path=folder)] if has_raw or has_labels else []

    def default_system(self) -> str | Path:
        if own := super().default_system():
            return own
        is_bed = self._system == "Market" and self.spec.path.name.startswith("cloudbed-")
        return f"Market-{self.spec.path.name}" if is_bed else self._system

    def units(self) -> list[Unit]:
        return [
            Unit([file], partial(read_csv, file=file, layout=layout), self._system, day)
            for file, day in self._files.items()
            if (layout := _layout(self._system, file))
        ]

    def unread(self) -> dict[Path, str]:
        reason = f"{self._system}'s files are named {', '.join(SYSTEMS[self._system])}."
        return {file: reason for file in self._files if not _layout(self._system, file)}

    def label_files(self) -> list[Path]:
        return [
            file for name in ("record.csv", "query.csv") if (file := self.spec.path / name).exists()
        ]

    def labels(self, telemetry: Database) -> Labels:
        file = self.spec.path / "record.csv"
        if not file.exists():
            return Labels()
        table = read_table(file, ["component", "reason"], ["timestamp", "datetime"])
        if not {"timestamp", "datetime"} & set(table.columns):
            remedy = "Add a column `datetime`, or `timestamp` in seconds."
            raise UserError("gives no time", file=file, place="header", remedy=remedy)
        times = [self._time(table, row) for row in table.rows]
        pairs = list(zip(times, table.rows, strict=True))
        injections = ((time, row["component"], row["reason"]) for time, row in pairs)
        disputed = [row.line for time, row in pairs if self._disputes(table, row, time)]
        warnings = [
            f"{file}, line {line}: datetime, read as {self.facts.timezone}, is not the time of "
            f"timestamp in {len(disputed)} of {len(pairs)} rows. The timestamp counts."
            for line in disputed[:1]
        ]
        return Labels(episodes_from(injections, WINDOW, self.facts.zone), warnings=warnings)

    def _time(self, table: TypedTable, row: Row) -> datetime:
        """A count of seconds holds in any zone, unless a spreadsheet has rounded it to 1.6E+09."""
        is_exact = row["timestamp"] and "e" not in row["timestamp"].casefold()
        column = "timestamp" if is_exact or "datetime" not in table.columns else "datetime"
        return table.time(row, column, self.facts.zone, unit="s")

    def _disputes(self, table: TypedTable, row: Row, time: datetime) -> bool:
        try:
            return abs(table.time(row, "datetime", self.facts.zone) - time) >= timedelta(minutes=1)
        except UserError:
            return False

    @cached_property
    def _files(self) -> dict[Path, date]:
        path = self.spec.path
        if not (path / "telemetry").is_dir() and not self.label_files():
            below = (*path.glob("*/record.csv"), *path.glob("*/*/record.csv"))
            systems = ", ".join(sorted(str(file.parent.relative_to(path)) for file in below))
            remedy = f"Point `path` at one system's folder: {systems or 'such as OpenRCA/Bank'}."
            raise UserError("holds neither telemetry/ nor record.csv", file=path, remedy=remedy)
        days = (
            chosen_days(path / "telemetry", self.spec.days) if (path / "telemetry").is_dir() else {}
        )
        return {file: day for day, folder in days.items() for file in csv_files(folder, "*/*")}

    @cached_property
    def _system(self) -> str:
        """The system whose layouts most of the files fit; where none tells, the one named."""
        samples = {_kind(file): file for file in self._files}.values()
        names = [str(self.spec.system), *reversed(self.spec.path.parts[-2:])]

        def evidence(system: str) -> tuple[int, list[bool]]:
            fitting = sum(_fits(file, _layout(system, file)) for file in samples)
            return fitting, [name.casefold().startswith(system.casefold()) for name in names]

        return max(SYSTEMS, key=evidence)


def _kind(file: Path) -> str:
    return file.name.casefold().partition(".")[0]


def _layout(system: str, file: Path) -> Layout | None:
    return SYSTEMS[system].get(_kind(file))


def _fits(file: Path, layout: Layout | None) -> bool:
    try:
        return bool(layout and column_names(file, layout.columns))
    except UserError:
        return False
