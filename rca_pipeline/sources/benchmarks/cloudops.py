"""Cloud-OpsBench's performance faults: `metrics/CASE.csv`, `labels.csv` and `calls.csv`."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path

from rca_pipeline.core.domain import Edge
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.typed_files import Row, read_table
from rca_pipeline.sources.benchmarks import recordings
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import source
from rca_pipeline.study.datasets import DatasetSpec

LEAD_IN = timedelta(minutes=1)
"""No injection time is published, so an incident is listed this long after its first row."""
_HOST_METRIC = "tcp_retans"


@source("cloudops")
class CloudOpsSource(recordings.RecordingsSource):
    built_in_system = "Cloud-OpsBench"
    window = timedelta(minutes=4)

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        has_lists = all((folder / name).is_file() for name in ("labels.csv", "calls.csv"))
        is_cloudops = has_lists and any(file.stem.isdigit() for file in _cases(folder))
        return [DatasetSpec(format="cloudops", path=folder)] if is_cloudops else []

    def find_recordings(self) -> Iterator[recordings.Recording]:
        if not (files := _cases(self.spec.path)):
            remedy = "Point `path` at one system's folder, which also has labels.csv."
            raise UserError("holds no metrics/CASE.csv", file=self.spec.path, remedy=remedy)
        return (recordings.Recording((file,), *self._layout.extent(file)) for file in files)

    def read(self, intake: Intake, recording: recordings.Recording) -> None:
        self._layout.read(intake, recording.files[0], recording.shift)

    def label_files(self) -> list[Path]:
        return [self.spec.path / "labels.csv", self.spec.path / "calls.csv"]

    def faults(self) -> list[recordings.Fault]:
        starts = {case.files[0].stem: case.first + LEAD_IN for case in self.recordings}
        rows: dict[str, Row] = {}
        for row in read_table(self.label_files()[0], ["case", "service"], ["fault_type"]).rows:
            # A spreadsheet may have saved 12 as 12.0.
            if (case := row.need("case").removesuffix(".0")) in rows:
                raise row.error("case", f"'{case}' is given twice", "Keep one.")
            if case not in starts:
                remedy = "Fetch it, or delete the row."
                raise row.error("case", f"there is no metrics/{case}.csv", remedy)
            rows[case] = row
        labels = {case: (row["service"], row["fault_type"]) for case, row in rows.items()}
        return [recordings.Fault(start, *labels.get(case, ())) for case, start in starts.items()]

    def calls(self) -> Iterator[Edge]:
        for row in read_table(self.label_files()[1], ["caller", "callee"]).rows:
            yield Edge(row.need("caller"), "control_flow", row.need("callee"))

    @property
    def _layout(self) -> recordings.WideCsv:
        return recordings.WideCsv(_series, self.facts.zone)


def _cases(folder: Path) -> list[Path]:
    return sorted(folder.glob("metrics/[!.]*.csv"))


def _series(columns: Sequence[tuple[str, ...]]) -> list[recordings.Series | None]:
    """Columns are named `ENTITY-METRIC`. Only hosts report retransmissions."""
    parts = [name.strip().rpartition("-") for (name,) in columns]
    hosts = {entity for entity, _, metric in parts if metric == _HOST_METRIC}
    return [
        recordings.Series(entity, metric, "Host" if entity in hosts else "Service")
        if entity
        else None
        for entity, _, metric in parts
    ]
