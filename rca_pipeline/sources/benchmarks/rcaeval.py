"""RCAEval (Pham et al., 2025): a folder for each case, whose name holds its label, with metrics,
logs and spans as CSV, JSON or Parquet."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rca_pipeline.core.files import read_typed_text
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.times import parse_time, unit_by_size
from rca_pipeline.sources.benchmarks.recordings import (
    REMEDY,
    Fault,
    Recording,
    RecordingsSource,
    Series,
    WideCsv,
    add_points,
    ends_of,
)
from rca_pipeline.sources.bulk.layout import Layout, epoch, number, quoted, renamed
from rca_pipeline.sources.bulk.reader import (
    column_names,
    parquet_columns,
    read_csvs,
    read_parquet,
    refusing_damage,
)
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import read_json, source
from rca_pipeline.store.tables import LOGS, SPANS
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import fold

_INJECTION = "inject_time.txt"
_LABEL = r"(?P<service>[^_.][^_]*)_(?P<fault>[^_]+)"
_FLAT = re.compile(rf"(?:(?P<suite>[^_]+)_)?{_LABEL}_\d+")
_NESTED = re.compile(rf"{_LABEL}(?:_\d+)?")

# Of each kind, the first that a case has is read. Beside `simple_metrics.csv`, `metrics.csv`
# holds the raw counters that it was made from.
_METRIC_FILES = (
    *("metrics.parquet", "metrics.json"),
    *("simple_metrics.csv", "simple_data.csv", "data.csv", "metrics.csv"),
)
_FILES = (_METRIC_FILES, ("logs.parquet", "logs.csv"), ("traces.parquet", "traces.csv"))
_NEEDED = {
    "logs": ("timestamp", "container_name", "message"),
    "traces": ("traceID", "spanID", "parentSpanID", "serviceName", "startTime", "duration"),
}
_OPTIONAL = ("level", "node_name", "methodName", "operationName", "statusCode")
_SERIES_ENDS = re.compile(r"\[\s*\[\s*(\d{9,10})\b|\[\s*(\d{9,10})\b[^\[\]]*\]\s*\]")
_GRPC_SERVER_ERRORS = "2, 4, 8, 10, 12, 13, 14, 15"


@dataclass(frozen=True)
class _Folder:
    path: Path
    suite: str = ""
    service: str = ""
    fault: str = ""


@source("rcaeval")
class RcaEvalSource(RecordingsSource):
    """`path` holds `SERVICE_FAULT/N` or `SUITE_SERVICE_FAULT_N` folders, or is one case."""

    built_in_system = "RCAEval"
    window = timedelta(minutes=10)

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        cases = _case_folders(folder)
        # A dataset is named for its system, or else for its folder, which here tells the label.
        unnamed = (
            "RCAEval" if any(folder in (case.path, case.path.parent) for case in cases) else None
        )
        suites = sorted({case.suite for case in cases})
        return [
            DatasetSpec(format="rcaeval", path=folder, system=suite or unnamed) for suite in suites
        ]

    def find_recordings(self) -> Iterator[Recording]:
        for folder in self._folders:
            files = _telemetry_files(folder)
            yield Recording(files, *_extent(files[0]))

    def read(self, intake: Intake, recording: Recording) -> None:
        _read(intake, recording, self.facts.renames)

    def label_files(self) -> list[Path]:
        return [folder / _INJECTION for folder in self._folders]

    def label_settings(self) -> object:
        return [(case.service, case.fault) for case in self._folders.values()]

    def faults(self) -> list[Fault]:
        folders = (self._folders[case.files[0].parent] for case in self.recordings)
        return [
            Fault(_injected(case.path / _INJECTION), case.service, case.fault) for case in folders
        ]

    @cached_property
    def _folders(self) -> dict[Path, _Folder]:
        path, system = self.spec.path, self.spec.system or ""
        if not (cases := _case_folders(path)):
            remedy = (
                "Point `path` at one system's cases, such as RE2/RE2-OB; `rca init` finds them."
            )
            raise UserError(f"holds no case with an {_INJECTION}", file=path, remedy=remedy)
        suites = sorted({case.suite or "RCAEval" for case in cases})
        if len(suites) > 1:
            cases = [case for case in cases if fold(case.suite or "RCAEval") == fold(system)]
        if not cases:
            problem = "holds the cases of several systems: name one as `system`"
            raise UserError(problem, file=path, remedy=suggest(system, suites))
        return {case.path: case for case in cases}


def _case_folders(root: Path) -> list[_Folder]:
    """A lone case may lie in a folder of any name, and then has no label."""
    if (root / _INJECTION).is_file():
        return [_labelled(root) or _Folder(root)]
    files = (*root.glob(f"*/{_INJECTION}"), *root.glob(f"*/[0-9]*/{_INJECTION}"))
    return [case for file in sorted(files) if (case := _labelled(file.parent))]


def _labelled(folder: Path) -> _Folder | None:
    is_nested = folder.name.isdigit()
    named = _NESTED.fullmatch(folder.parent.name) if is_nested else _FLAT.fullmatch(folder.name)
    return _Folder(folder, **named.groupdict("")) if named else None


def _injected(file: Path) -> datetime:
    try:
        # Some published counts have lost a digit. That costs only their own case.
        if re.fullmatch(r"\d{1,11}", text := read_typed_text(file).strip()):
            return datetime.fromtimestamp(int(text), UTC)
        return parse_time(text, UTC, unit=unit_by_size(text) or "s")
    except ValueError as error:
        remedy = "It should hold the seconds since 1970."
        raise UserError(str(error), file=file, remedy=remedy) from None


def _telemetry_files(folder: Path) -> tuple[Path, ...]:
    """The case's metrics, then whichever of its logs and spans it has."""
    found = [[folder / name for name in kind if (folder / name).is_file()] for kind in _FILES]
    if not found[0]:
        raise UserError(f"has none of {', '.join(_METRIC_FILES)}", file=folder, remedy=REMEDY)
    return tuple(files[0] for files in found if files)


def _extent(file: Path) -> tuple[datetime, datetime]:
    """The first and the last time of a metric file, without reading all of it."""
    if file.suffix == ".csv":
        return _WIDE.extent(file)
    if file.suffix == ".json":
        ends = (match for text in ends_of(file) for match in _SERIES_ENDS.findall(text))
        seconds = [int(first or last) for first, last in ends]
    else:
        seconds = _parquet(file, ["time"])["time"].drop_null().to_pylist()
    try:
        return datetime.fromtimestamp(min(seconds), UTC), datetime.fromtimestamp(max(seconds), UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        raise UserError("holds no times in seconds since 1970", file=file, remedy=REMEDY) from None


def _read(intake: Intake, recording: Recording, renames: Mapping[str, str]) -> None:
    metrics, *records = recording.files
    if metrics.suffix == ".csv":
        _WIDE.read(intake, metrics, recording.shift)
    else:
        is_json, noun = metrics.suffix == ".json", "a list of [time, value] for each metric"
        table = read_json(metrics, _columns, noun) if is_json else _parquet(metrics)
        cells = intake.database.from_arrow(table).select(
            "row_number() OVER () AS _line, time, [UNPACK(COLUMNS(*)::TEXT)] AS cells"
        )
        series = _series([(name,) for name in table.column_names])
        add_points(intake, metrics, cells.to_arrow_table(), series, recording.shift)
    for file in records:
        is_csv = file.suffix == ".csv"
        if names := column_names(file, _NEEDED[file.stem]) if is_csv else parquet_columns(file):
            layout = _layout(file.stem, names, recording.shift, renames)
            (read_csvs if is_csv else read_parquet)(intake, [file], layout)


def _series(columns: Sequence[tuple[str, ...]]) -> list[Series | None]:
    """Columns are named `SERVICE_METRIC`. `time`, which some files repeat, has no underscore."""
    parts = (name.strip().partition("_") for (name,) in columns)
    return [Series(service, metric) if service and metric else None for service, _, metric in parts]


_WIDE = WideCsv(_series, UTC)


def _columns(content: Any) -> pa.Table:
    series = {name: dict(points or ()) for name, points in content.items() if name != "time"}
    times = sorted({time for points in series.values() for time in points})
    values = {
        name: pa.array(map(points.get, times), pa.float64()) for name, points in series.items()
    }
    return pa.table({"time": pa.array(times, pa.float64()), **values})


def _parquet(file: Path, columns: list[str] | None = None) -> pa.Table:
    parquet_columns(file, ["time"])
    with refusing_damage(file):
        return pq.ParquetFile(file).read(columns)


def _layout(
    kind: str, names: Collection[str], shift: timedelta, renames: Mapping[str, str]
) -> Layout:
    columns = (*_NEEDED[kind], *(name for name in _OPTIONAL if name in names))
    raw = dict.fromkeys(_OPTIONAL, "NULL") | {name: quoted(name) for name in columns}

    def where(time: str, service: str) -> dict[str, str]:
        # The suites count in different units, and only one gives a date in this century.
        count = number(raw[time])
        scale = f"pow(1000, 5 - floor(log10(greatest({count}, 1)) / 3))"
        micros = f"{count} * {scale} + {shift // timedelta(microseconds=1)}"
        name = renamed(raw[service], renames)
        return {"time": epoch(f"({micros})", "us"), "entity": name, "service": name}

    if kind == "logs":
        fields = {
            "host": raw["node_name"],
            "level": f"upper({raw['level']})",
            "message": f"coalesce({raw['message']}, '')",
        }
        return Layout(LOGS, columns, where("timestamp", "container_name") | fields)
    code = number(raw["statusCode"])
    fields = {
        "trace_id": raw["traceID"],
        "span_id": raw["spanID"],
        "parent_id": raw["parentSpanID"],
        "operation": f"coalesce({raw['operationName']}, {raw['methodName']})",
        "duration_us": number(raw["duration"]),
        "status": f"""CASE
            WHEN {code} IN ({_GRPC_SERVER_ERRORS}) OR {code} BETWEEN 500 AND 599 THEN 'server_error'
            WHEN {code} BETWEEN 1 AND 16 OR {code} BETWEEN 400 AND 499 THEN 'client_error'
            ELSE 'ok' END""",
    }
    return Layout(SPANS, columns, where("startTime", "serviceName") | fields)
