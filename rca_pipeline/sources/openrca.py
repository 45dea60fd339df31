"""One of OpenRCA's three systems, or a simulated one in the same layout: `record.csv` and
`telemetry/DAY/{log,metric,trace}/*.csv`."""

from datetime import date, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.text import shipped
from rca_pipeline.core.typed_files import Row, TypedTable, read_table
from rca_pipeline.sources.bulk.layout import Layout, epoch, quoted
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
from rca_pipeline.store.tables import TABLES
from rca_pipeline.study.datasets import DatasetSpec

WINDOW = timedelta(minutes=9)
"""Records give no end. This is the window that the study gives each of Market's faults."""


SYSTEMS: dict[str, dict[str, Any]] = shipped("sources/openrca_layouts.yaml")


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
    if not (known := SYSTEMS[system].get(_kind(file))):
        return None
    fields = {"time": epoch(quoted(known["time"][0]), known["time"][1]), **known["fields"]}
    return Layout(TABLES[known["table"]], tuple(known["columns"]), fields, known.get("points", {}))


def _fits(file: Path, layout: Layout | None) -> bool:
    try:
        return bool(layout and column_names(file, layout.columns))
    except UserError:
        return False
