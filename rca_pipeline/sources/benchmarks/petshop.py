"""PetShop (Hardt et al., 2024): five-minute metrics of an AWS application, and its call graph."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rca_pipeline.core.domain import Edge
from rca_pipeline.core.files import read_typed_text
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.times import parse_time
from rca_pipeline.core.typed_files import NO_HEADER, possible_headers, records
from rca_pipeline.sources.benchmarks.recordings import (
    REMEDY,
    Fault,
    Recording,
    RecordingsSource,
    Series,
    WideCsv,
)
from rca_pipeline.sources.intake import Intake
from rca_pipeline.sources.source import Unit, read_json, source
from rca_pipeline.study.datasets import DatasetSpec


def _signal(metric: str, statistic: str) -> str:
    return f"{metric}_{statistic}".casefold()


def _series(columns: Sequence[tuple[str, ...]]) -> list[Series | None]:
    return [None, *(Series(node, _signal(metric, of)) for node, metric, of, _ in columns[1:])]


_METRICS = WideCsv(_series, UTC, header_rows=4)


@source("petshop")
class PetShopSource(RecordingsSource):
    """`path` is a scenario such as `low_traffic`, or its `train`, its `test` or one issue."""

    built_in_system = "PetShop"
    window = timedelta(minutes=15)

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        is_petshop = _scenario(folder) and _targets(folder)
        return [DatasetSpec(format="petshop", path=folder)] if is_petshop else []

    def find_recordings(self) -> Iterator[Recording]:
        for target in _targets(self.spec.path) if self._graph_file else ():
            file = target.with_name("metrics.csv")
            if not file.is_file():
                raise UserError("does not exist", file=file, remedy=REMEDY)
            yield Recording((file,), *_METRICS.extent(file))

    def read(self, intake: Intake, recording: Recording) -> None:
        _METRICS.read(intake, recording.files[0], recording.shift)

    def units(self) -> list[Unit]:
        # The fault-free run lies months from the issues, so it belongs to no day.
        calm = self._graph_file.parent.glob("noissue/metrics.csv")
        read = partial(_METRICS.read, fault_free=True)
        return [*super().units(), *(Unit([file], partial(read, file=file)) for file in calm)]

    def label_files(self) -> list[Path]:
        return [self._graph_file, *_targets(self.spec.path)]

    def faults(self) -> list[Fault]:
        targets = (case.files[0].with_name("target.json") for case in self.recordings)
        return [read_json(file, _fault, "a PetShop target") for file in targets]

    def calls(self) -> Iterator[Edge]:
        """In the adjacency matrix, the row calls the column."""
        lines = read_typed_text(self._graph_file).strip().split("\n")
        header = next(possible_headers(lines), NO_HEADER)
        for line, _, cells, problem in records(lines[1:], header, 2):
            if problem or not all(re.fullmatch(r"[\d.]+", cell) for cell in cells[1:]):
                problem, place = "does not hold a number for each node", f"line {line}"
                raise UserError(problem, file=self._graph_file, place=place, remedy=REMEDY)
            weights = zip(header.names[1:], cells[1:], strict=False)
            yield from (
                Edge(cells[0], "control_flow", to) for to, weight in weights if float(weight)
            )

    @cached_property
    def _graph_file(self) -> Path:
        scenario = _scenario(self.spec.path)
        if not scenario or not _targets(self.spec.path):
            raise UserError(
                "holds no PetShop scenario, which has graph.csv and test/ISSUE/target.json",
                file=self.spec.path,
                remedy="Point `path` at one scenario, such as dataset/low_traffic.",
            )
        return scenario / "graph.csv"


def _scenario(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents[:2]) if (up / "graph.csv").is_file()), None)


def _targets(folder: Path) -> list[Path]:
    return sorted(file for depth in range(3) for file in folder.glob("*/" * depth + "target.json"))


def _fault(content: Any) -> Fault:
    """`target` is the alert that a person would have had. `metadata` is a label, and unread."""
    alert = content["target"]
    start = parse_time(str(alert["timestamp"]), UTC, unit="s")
    signal = _signal(alert["metric"], alert["agg"])
    return Fault(start, content["root_cause"]["node"] or "", "", alert["node"], signal)
