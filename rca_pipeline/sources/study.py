"""The FORGE 2026 study's own files: labels, with alerts and a graph ready-made."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from rca_pipeline.core.domain import Alert, Edge, KnowledgeGraph, Modality, Node
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.truth import Truth
from rca_pipeline.core.typed_files import read_table
from rca_pipeline.sources.source import Episode, Labels, ReadyMade, Source, read_json, source
from rca_pipeline.store.database import Database
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import fold

_ALERT_FILES: dict[Modality, str] = {
    "log": "log/logs.json",
    "metric": "metric/metrics.json",
    "trace": "trace/traces.json",
}
_ERROR_WORDS = re.compile("error|errno|fail|exception", re.IGNORECASE)


@source("study")
class StudySource(Source):
    has_telemetry = False

    @classmethod
    def recognise(cls, folder: Path) -> list[DatasetSpec]:
        return [
            DatasetSpec(format="study", path=folder, system=file.parent.name)
            for file in sorted(_label_files(folder))
        ]

    def default_system(self) -> str:
        return self._folder.name

    def label_files(self) -> list[Path]:
        alerts = (self._folder / name for name in _ALERT_FILES.values())
        return [self._folder / "label.csv", self._graph_file, *filter(Path.exists, alerts)]

    def labels(self, telemetry: Database) -> Labels:
        columns = ["fault_id", "fault_entity", "fault_type", "fault_st_time", "fault_ed_time"]
        table = read_table(self._folder / "label.csv", columns, ["orig_fault_id"])
        episodes: dict[str, Episode] = {}
        for row in table.rows:
            # A spreadsheet may have saved 12 as 12.0, which would match no alerts.
            if (name := row.need("fault_id").removesuffix(".0")) in episodes:
                raise row.error("fault_id", f"'{name}' is given twice", "Keep one.")
            start, end = (table.time(row, at, self.facts.zone, unit="s") for at in columns[-2:])
            truth = Truth(name, row["fault_entity"] or None, row["fault_type"] or None, start)
            episodes[name] = Episode(name, start, end, (truth,), row["orig_fault_id"])
        return Labels(list(episodes.values()))

    def evidence(self) -> ReadyMade:
        readers: dict[Modality, Callable[..., Alert | None]] = {
            "log": self._log,
            "metric": self._metric,
            "trace": self._trace,
        }
        files = {modality: self._folder / name for modality, name in _ALERT_FILES.items()}
        modalities = tuple(modality for modality, file in files.items() if file.exists())
        alerts: dict[str, list[Alert]] = {}
        for modality in modalities:
            for incident, found in _read_alerts(files[modality], readers[modality]).items():
                alerts.setdefault(incident, []).extend(found)
        return ReadyMade(alerts, read_json(self._graph_file, _graph, "a graph"), modalities)

    @cached_property
    def _folder(self) -> Path:
        path, system = self.spec.path, self.spec.system
        folders = {file.parent.name: file.parent for file in _label_files(path)}
        if not folders:
            remedy = "Point `path` at the study's files; `rca fetch study` downloads them."
            raise UserError("holds no data/fault-alerts/*/label.csv", file=path, remedy=remedy)
        chosen = [
            folder for name, folder in folders.items() if not system or fold(name) == fold(system)
        ]
        if len(chosen) != 1:
            problem = (
                f"has no system '{system}'" if system else "holds several systems: set `system`"
            )
            raise UserError(problem, file=path, remedy=suggest(system or "", folders))
        return chosen[0]

    @property
    def _graph_file(self) -> Path:
        name = self._folder.name
        return self._folder.parents[1] / f"system-knowledge-graphs/original/{name}/{name}-KG.json"

    def _log(self, entity: str, template: str, lines: list[str], count: int, _: object) -> Alert:
        written, _, message = min(lines).partition(" | ")
        time = datetime.fromisoformat(written).replace(tzinfo=self.facts.zone)
        kind = "error" if _ERROR_WORDS.search(message) else "rare"
        signal = f"template {template}"
        return Alert(
            "L", "log", time, self._name(entity), signal, kind, count=count, message=message
        )

    def _metric(self, time: str, entity: str, host: str | None, metric: str, kind: str) -> Alert:
        host = self._name(host) if host and host != "system" else None
        return Alert(
            "M", "metric", _from_milliseconds(time), self._name(entity), metric, kind, host
        )

    def _trace(
        self, time: str, caller: str, callee: str, operation: str, kind: str
    ) -> Alert | None:
        """The study kept these out of its prompts, and so do we."""
        if caller == callee or operation.endswith("(telemetry)"):
            return None
        when, callee = _from_milliseconds(time), self._name(callee)
        return Alert("T", "trace", when, callee, operation, kind, caller=self._name(caller))

    def _name(self, entity: str) -> str:
        return self.facts.renames.get(entity, entity)


def _label_files(root: Path) -> list[Path]:
    return [*root.glob("data/fault-alerts/*/label.csv"), *root.glob("fault-alerts/*/label.csv")]


def _read_alerts(file: Path, read: Callable[..., Alert | None]) -> dict[str, list[Alert]]:
    def numbered(entries: list[Any]) -> list[Alert]:
        alerts = filter(None, (read(*entry) for entry in entries))
        ordered = sorted(
            alerts, key=lambda alert: (alert.time, alert.entity, alert.signal, str(alert))
        )
        return [replace(alert, id=f"{alert.id}{number}") for number, alert in enumerate(ordered, 1)]

    def by_incident(content: Any) -> dict[str, list[Alert]]:
        return {incident: numbered(entries) for incident, entries in content.items()}

    return read_json(file, by_incident, "the study's alerts")


def _graph(content: Any) -> KnowledgeGraph:
    nodes = (
        Node(node["id"], node["type"], node.get("attributes", {})) for node in content["nodes"]
    )
    edges = (Edge(edge["source"], edge["label"], edge["target"]) for edge in content["edges"])
    return KnowledgeGraph(nodes, edges)


def _from_milliseconds(text: str) -> datetime:
    return datetime.fromtimestamp(int(text) / 1000, UTC)
