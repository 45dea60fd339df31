"""Nezha's raw files: `rca_data/DAY` around the faults, `construct_data/DAY` without any."""

import re
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import sql_text
from rca_pipeline.core.times import parse_time
from rca_pipeline.sources.bulk.layout import Layout, epoch, local_time, number, quoted
from rca_pipeline.sources.bulk.reader import column_names, read_csvs
from rca_pipeline.sources.ingest import doubtful_rows
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import (
    Injection,
    Labels,
    Source,
    Unit,
    chosen_days,
    csv_files,
    day_folders,
    episodes_from,
    read_json,
    source,
)
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import LOGS, METRICS, SPANS
from rca_pipeline.study.datasets import DatasetSpec

WINDOW = timedelta(minutes=3)
"""Nezha keeps three minutes of logs and spans for each fault."""

_FAR_SECONDS = 86_400
_POD = {"entity": "PodName", "service": "regexp_replace(PodName, '-[0-9a-z]+-[0-9a-z]{5}$', '')"}
# Some envelopes are followed by the end of another, and some rows have only a written time.
_ENVELOPE = 'regexp_extract(Log, \'^.*?"time":"[^"]*"}\')'
_TEXT = f"coalesce(try(Log ->> 'log'), try({_ENVELOPE} ->> 'log'), Log, '')"
_COUNTED, _WRITTEN = epoch("TimeUnixNano", "ns"), local_time(quoted("Timestamp"), "UTC")
_LOGS = Layout(
    LOGS,
    ("Timestamp", "TimeUnixNano", "Node", "PodName", "TraceID", "Log"),
    {
        **_POD,
        "time": f"CASE WHEN TimeUnixNano NOT LIKE '-%' THEN {_COUNTED} ELSE {_WRITTEN} END",
        "host": "Node",
        "level": r"nullif(regexp_extract(Log, '\b(DEBUG|INFO|WARN|ERROR|FATAL)\b'), '')",
        "message": f"rtrim({_TEXT}, chr(10))",
        "trace_id": "TraceID",
    },
)
_SPANS = Layout(
    SPANS,
    ("TraceID", "SpanID", "ParentID", "PodName", "OperationName", "StartTimeUnixNano", "Duration"),
    {
        **_POD,
        "time": epoch("StartTimeUnixNano", "ns"),
        "trace_id": "TraceID",
        "span_id": "SpanID",
        "parent_id": "nullif(ParentID, 'root')",
        "operation": "OperationName",
        "duration_us": number("Duration"),
        "status": "'ok'",
    },
)
_LAYOUTS = {"log": _LOGS, "trace": _SPANS}


@source("nezha")
class NezhaSource(Source):
    has_small_units = True

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        root = folder.parent if folder.name == "rca_data" else folder
        days = day_folders(root / "rca_data")
        # Nezha's repository also holds days of another system. TrainTicket's pods start with ts-.
        trainticket = tuple(day for day, files in days.items() if any(files.glob("*/ts-*")))
        chosen = trainticket if len(trainticket) < len(days) else ()
        return [DatasetSpec(format="nezha", path=root, days=chosen)] if days else []

    def default_system(self) -> str | Path | None:
        """Nezha also publishes another system, on other days; TrainTicket's pods start `ts-`."""
        is_trainticket = any(any(folder.glob("*/ts-*")) for folder in self._days().values())
        return super().default_system() or ("TrainTicket" if is_trainticket else None)

    def units(self) -> list[Unit]:
        fault_free = day_folders(self.spec.path / "construct_data")
        units = []
        for day, folder in self._days().items():
            for kind in ("log", "trace", "metric"):
                files = [file for file in csv_files(folder / kind) if _is_known(file)]
                # The metric files of `construct_data` repeat the whole day, faults included.
                calm = csv_files(fault_free[day] / kind) if day in fault_free else []
                calm = [] if kind == "metric" else calm
                read = partial(_read, kind=kind, files=files, calm=calm)
                units.append(Unit([*files, *calm], read, day=day))
        return [unit for unit in units if unit.files]

    def unread(self) -> dict[Path, str]:
        files = (file for day in self._days().values() for file in csv_files(day / "metric"))
        reason = "metric files are named POD_metric.csv or front_service.csv."
        return {file: reason for file in files if not _is_known(file)}

    def label_files(self) -> list[Path]:
        folders = self._days().values()
        return [file for folder in folders for file in sorted(folder.glob("[!.]*fault_list.json"))]

    def labels(self, telemetry: Database) -> Labels:
        lists = (read_json(file, self._injections, "a fault list") for file in self.label_files())
        injections = (injection for found in lists for injection in found)
        episodes = episodes_from(injections, WINDOW, self.facts.zone)
        return Labels(episodes, warnings=list(doubtful_rows(telemetry)))

    def _injections(self, by_hour: Any) -> list[Injection]:
        # `inject_timestamp` is often eight hours off; `inject_time` agrees with the telemetry.
        return [
            (parse_time(row["inject_time"], self.facts.zone), row["inject_pod"], row["inject_type"])
            for faults in by_hour.values()
            for row in faults
        ]

    def _days(self) -> dict[date, Path]:
        if not day_folders(self.spec.path / "rca_data"):
            remedy = "Point `path` at the folder above rca_data; `rca fetch nezha` downloads it."
            raise UserError("holds no rca_data/DAY folder", file=self.spec.path, remedy=remedy)
        return chosen_days(self.spec.path / "rca_data", self.spec.days)


def _is_known(file: Path) -> bool:
    return file.parent.name != "metric" or bool(re.search("_metric|front_service", file.name))


def _read(intake: Intake, kind: str, files: list[Path], calm: list[Path]) -> None:
    for fault_free, group in ((False, files), (True, calm)):
        for layout, alike in groupby(
            group, lambda file: _LAYOUTS.get(kind) or _metric_layout(file)
        ):
            fields = {**layout.fields, "fault_free": str(fault_free)}
            read_csvs(intake, list(alike), replace(layout, fields=fields))


def _metric_layout(file: Path) -> Layout:
    """A column for each metric, of one pod or, in `front_service.csv`, of the whole service."""
    names = column_names(file, ["TimeStamp"])
    if "ServiceName" in names:
        owner = "ServiceName"
        fields = {"entity": owner, "service": owner, "entity_type": "'Service'"}
    else:
        owner, fields = "PodName", {**_POD, "entity_type": "'Service_Instance'"}
    measured = [name for name in names if name not in ("", "Time", "TimeStamp", owner)]
    if names and not measured:
        raise UserError("has no metric column", file=file, place="header", remedy="Move it away.")
    time = epoch(quoted("TimeStamp"), "s")
    if "Time" in names:
        # Some files count their seconds years ahead. The written time is right then.
        written = local_time('left("Time", 19)', "UTC")
        time = f"if(abs(epoch({time}) - epoch({written})) > {_FAR_SECONDS}, {written}, {time})"
    return Layout(
        METRICS,
        ("TimeStamp", owner, *measured, *(["Time"] if "Time" in names else [])),
        {**fields, "time": time},
        {sql_text(name): quoted(name) for name in measured},
    )
