"""`format: live`: a folder of exports that fills itself from running servers."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from rca_pipeline.core.errors import UserError
from rca_pipeline.meaning.vocabulary import without_affixes
from rca_pipeline.sources.exports.incident_list import read_incident_list
from rca_pipeline.sources.exports.source import ExportsSource, entities_in
from rca_pipeline.sources.exports.survey import Survey
from rca_pipeline.sources.live.plan import Stretch, some
from rca_pipeline.sources.live.receipts import SNAPSHOTS, Ledger
from rca_pipeline.sources.source import Episode, Labels, Unit, source
from rca_pipeline.store.database import Database
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import fold

_WARNINGS_SHOWN = 10
_OF_ANY_SERIES = " pod service app container job node instance "
_OF_NO_ENTITY = ("alertname", "severity", "team", "namespace", "cluster")


@source("live")
class LiveSource(ExportsSource):
    """It reads only what `collecting` has saved, so it works with every server down."""

    def __init__(self, spec: DatasetSpec) -> None:
        if not spec.servers:
            remedy = "Give at least one of prometheus, jaeger, tempo and loki, as a URL."
            raise UserError("the live dataset names no server", file=spec.path, remedy=remedy)
        self.takes_alerts = bool(spec.alerts) or spec.incidents is None
        if self.takes_alerts and not spec.prometheus:
            remedy = "Add `prometheus`, or name a CSV as `incidents` and leave out `alerts`."
            raise UserError("alerts need a Prometheus", file=spec.path, remedy=remedy)
        if spec.path.is_file():
            remedy = "Give a folder as `path`; the snapshots are kept in it."
            raise UserError("is a file", file=spec.path, remedy=remedy)
        self.incident_list = spec.incidents or spec.path / "incidents.csv"
        self.snapshots = spec.path / SNAPSHOTS
        # The base class would refuse a folder that the first snapshot has yet to make.
        self.spec = spec.model_copy(update={"incidents": self.incident_list})

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger.read(self.snapshots)

    def listed(self, *, every_day: bool = False) -> list[Episode]:
        """The incidents of the dataset's days, with or without a snapshot."""
        if self._awaits_first_alert():
            return []
        zone, days = self.facts.zone, None if every_day else self.spec.days
        episodes = read_incident_list(self.incident_list, self.spec, zone, ()).episodes
        return [row for row in episodes if not days or row.start.astimezone(zone).date() in days]

    @cached_property
    def survey(self) -> Survey:
        return super().survey if self.spec.path.exists() else Survey()

    def units(self) -> list[Unit]:
        return super().units() if self.survey.exports else []

    def label_files(self) -> list[Path]:
        return [file for file in super().label_files() if file.exists()]

    def label_settings(self) -> object:
        receipts = [(got.file_name, got.took, *got.warnings()) for got in self.ledger.receipts]
        return [*receipts, *self.ledger.alerted]

    def labels(self, telemetry: Database) -> Labels:
        if self._awaits_first_alert():
            return Labels(warnings=["no alert has fired yet."])
        labels = super().labels(telemetry)
        taken = [row for row in labels.episodes if self.ledger.holds(window_of(row))]
        waiting = [(row.start, row.end) for row in labels.episodes if row not in taken]
        lacks = list(dict.fromkeys(lack for got in self.ledger.receipts for lack in got.warnings()))
        warnings = [*labels.warnings, *lacks[-_WARNINGS_SHOWN:]]
        if len(lacks) > _WARNINGS_SHOWN:
            warnings.append(f"older snapshots lack more; see the receipts in {self.snapshots}.")
        if names := [row.id for row in self.listed() if not self.ledger.holds(window_of(row))]:
            warnings.append(f"left out until there is a snapshot: {some(names)}.")
        entities = {fold(name): name for name in sorted(entities_in(telemetry))}
        episodes = [self._with_symptom(row, entities) for row in taken]
        return Labels(episodes, [*labels.disturbances, *waiting], warnings)

    def _with_symptom(self, episode: Episode, entities: dict[str, str]) -> Episode:
        """The entity that the first of its alerts names, unless the list gives one."""
        start, end = window_of(episode)
        alerted = (known for known in self.ledger.alerted if start <= known.fired <= end)
        for labels in (labels for incident in alerted for labels in incident.alerts):
            # Those that every series has tell who exposed it. Any other may tell whom it is about.
            for label in sorted(labels, key=lambda label: _OF_ANY_SERIES.find(f" {label} ")):
                value = re.sub(r":\d+$", "", labels[label])
                name = entities.get(fold(value)) or entities.get(fold(without_affixes(value)))
                if name and label not in _OF_NO_ENTITY and not episode.symptom:
                    signal = labels.get("alertname", "")
                    return replace(episode, symptom=name, symptom_signal=signal)
        return episode

    def _awaits_first_alert(self) -> bool:
        return self.takes_alerts and not self.incident_list.exists()


def window_of(episode: Episode) -> Stretch:
    return Stretch.between(episode.start, episode.end)
