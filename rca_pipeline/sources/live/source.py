"""`format: live`: a folder of exports that fills itself from running servers, and whose incidents
come from the `ALERTS` series, in which Prometheus records its own alerts."""

import codecs
import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rca_pipeline.core.files import digest, encoding_of, read_typed_text
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.typed_files import find_header
from rca_pipeline.meaning.vocabulary import without_affixes
from rca_pipeline.sources.exports.source import ExportsSource, entities_in
from rca_pipeline.sources.exports.survey import Survey
from rca_pipeline.sources.exports.typed_lists import ALIASES, read_incident_list
from rca_pipeline.sources.live.prometheus import Series
from rca_pipeline.sources.live.receipts import (
    SECOND,
    SNAPSHOTS,
    AlertedIncident,
    Ledger,
    Stretch,
    some,
)
from rca_pipeline.sources.source import Episode, Labels, Unit, source
from rca_pipeline.store.database import Database
from rca_pipeline.study.datasets import DatasetSpec, LiveKeys
from rca_pipeline.study.reading import fold

_WARNINGS_SHOWN = 10
_OF_ANY_SERIES = " pod service app container job node instance "
_OF_NO_ENTITY = ("alertname", "severity", "team", "namespace", "cluster")

CONTEXT = 3600 * SECOND
"""How much of the series before an incident tells whether it is a new one."""

_NEW_LIST = b"start,end,location,fault_type,alerts\n"
_LONGEST_PENDING = 1800 * SECOND
_LONGEST_CASCADE = 600 * SECOND
_USUAL_INTERVAL = 60 * SECOND
_MISSED_EVALUATIONS = 3
# They fire to show that alerting works.
_NO_INCIDENTS = ("Watchdog", "DeadMansSwitch", "InfoInhibitor")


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


class _Firing(NamedTuple):
    fired: int
    pending: int
    last_seen: int
    labels: tuple[tuple[str, str], ...]


def incidents_of(series: Iterable[Series], since: int, keys: LiveKeys) -> list[AlertedIncident]:
    """`series` are the samples of `ALERTS` from `since` on. Alerts that belong together make one
    incident. The first to fire fixes its window, so that it never moves."""
    found: list[AlertedIncident] = []
    open_until = 0
    for firing in sorted(_firings(series, since)):
        if not _is_chosen(dict(firing.labels).get("alertname", ""), keys.alerts or ("*",)):
            continue
        if not found or not found[-1].window.start <= firing.pending <= open_until:
            start = firing.pending - keys.alert_lead_seconds * SECOND
            open_until = firing.fired + keys.alert_tail_seconds * SECOND
            found.append(AlertedIncident(Stretch(start, open_until), firing.fired, []))
        found[-1].alerts.append(dict(firing.labels))
        open_until = max(open_until, min(firing.last_seen, found[-1].window.end + _LONGEST_CASCADE))
    return found


def _is_chosen(name: str, patterns: tuple[str, ...]) -> bool:
    matches = any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)
    return matches and (name not in _NO_INCIDENTS or name in patterns)


def _firings(answer: Iterable[Series], since: int) -> Iterator[_Firing]:
    states: dict[tuple[tuple[str, str], ...], dict[int, bool]] = defaultdict(dict)
    for series in answer:
        labels = {name: value for name, value in series["metric"].items() if name != "__name__"}
        is_firing = labels.pop("alertstate", "") == "firing"
        times = (int(float(time)) * SECOND for time, _ in series["values"])
        states[tuple(sorted(labels.items()))].update(dict.fromkeys(times, is_firing))
    steps: dict[str | None, list[int]] = defaultdict(list)
    for alert, state in states.items():
        steps[dict(alert).get("alertname")] += [b - a for a, b in pairwise(sorted(state))]
    for alert, state in states.items():
        own_steps = steps[dict(alert).get("alertname")] or [_USUAL_INTERVAL]
        interval = min(median(own_steps), 5 * _USUAL_INTERVAL)
        for run in _runs(sorted(state), _MISSED_EVALUATIONS * interval):
            fired = next((time for time in run if state[time]), None)
            # One that fires from the first sample on began at a time that is not known.
            if fired and fired > since + interval:
                yield _Firing(fired, max(run[0], fired - _LONGEST_PENDING), run[-1], alert)


def _runs(times: list[int], longest_gap: float) -> list[list[int]]:
    runs: list[list[int]] = []
    for time in times:
        if not runs or time - runs[-1][-1] > longest_gap:
            runs.append([])
        runs[-1].append(time)
    return runs


def update_list(source: LiveSource, found: Sequence[AlertedIncident]) -> None:
    """Adds the rows of new incidents, and those that were lost to an editor's older copy.

    Such a copy lacks the newest rows. So does a list whose newest row was deleted on purpose, but
    that list is just as it was before the row came.
    """
    ledger, listed = source.ledger, source.listed(every_day=True)
    state, windows = digest(listed), list(map(window_of, listed))

    def is_listed(incident: AlertedIncident) -> bool:
        return any(start <= incident.fired <= end for start, end in windows)

    lost: list[AlertedIncident] = []
    if state != ledger.list_digest:
        for incident in (known for known in ledger.alerted if known.fired in ledger.unseen):
            is_deleted = ledger.unseen[incident.fired] == state
            lost = [] if is_listed(incident) else lost if is_deleted else [*lost, incident]
        ledger.unseen = {}
    for incident in (*lost, *found):
        if not is_listed(incident):
            ledger.unseen[incident.fired] = state
            add_to_list(source.incident_list, incident, source.facts.zone)
            state = digest(source.listed(every_day=True))
    ledger.alerted, ledger.list_digest = [*ledger.alerted, *found], state


def add_to_list(file: Path, incident: AlertedIncident, zone: tzinfo) -> None:
    """The row is appended, in the list's own columns, separator and encoding, so that it undoes
    no edit that is saved meanwhile."""
    if not file.exists():
        with file.open("xb") as stream:
            stream.write(_NEW_LIST)
    raw, text = file.read_bytes(), read_typed_text(file)
    header, positions = find_header(file, text.split("\n"), ["start"], ["end", "alerts"], ALIASES)
    encoding = _without_mark(raw)
    line_end = "\r\n" if "\r\n".encode(encoding) in raw else "\n"
    added = io.StringIO()
    added.write("" if text.endswith("\n") else line_end)
    writer = csv.writer(added, delimiter=header.separator, lineterminator=line_end)
    start, end = (time.astimezone(zone).isoformat(" ") for time in incident.window.times)
    # Plain enough for a spreadsheet to take as text.
    names = (re.sub(r"^\W+|[^\w.:-]", "_", alert.get("alertname", "")) for alert in incident.alerts)
    cells = {"start": start, "end": end, "alerts": " ".join(dict.fromkeys(names))}
    placed = {position: cells[name] for name, position in positions.items()}
    writer.writerow(placed.get(position, "") for position in range(len(header.names)))
    with file.open("ab") as stream:
        stream.write(added.getvalue().encode(encoding, "replace"))


def _without_mark(raw: bytes) -> str:
    """The file's encoding, in a form that writes no second byte-order mark."""
    encoding = codecs.lookup(encoding_of(raw)).name.removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-{'le' if raw.startswith(bytes([0xFF])) else 'be'}"
    return encoding
