"""Deploys, restarts and listed changes, as alerts of the kind `change`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from rca_pipeline.alerts.templates import MESSAGE_LENGTH
from rca_pipeline.alerts.timelines import SECOND
from rca_pipeline.alerts.windows import Episode, Window, by_slot, during, spanning
from rca_pipeline.core.domain import UNKNOWN, Alert, Meaning
from rca_pipeline.core.times import microseconds_of, time_of
from rca_pipeline.meaning import read_meanings, version_in
from rca_pipeline.store.database import Database

RECENT = timedelta(minutes=15)
"""How long before a window a change still bears on it."""
_KNOWN_BEFORE = timedelta(minutes=30)
_MENDING = timedelta(seconds=30)
_ABSENT = 120 * SECOND
_SAME_START_SECONDS = 10
_POD_TEMPLATE = re.compile(r"-([b-df-hj-np-tv-z2-9]{6,10})-[a-z0-9]{5}$")

_SIGHTINGS = """(
    SELECT time, entity, service, coalesce(settings.metric, '') AS metric,
        if(settings.metric IS NULL, 0, value) AS value
    FROM metrics LEFT JOIN settings USING (entity, metric)
    UNION ALL SELECT time, entity, service, '', 0 FROM spans
    UNION ALL SELECT time, entity, service, '', 0 FROM logs WHERE level IS DISTINCT FROM 'change'
)"""


class _Sighting(NamedTuple):
    """The time in which an entity was seen, or in which one of its settings had one value."""

    first: int
    last: int
    entity: str
    metric: str
    value: float


class Changes(NamedTuple):
    alerts: list[Alert]
    arrived: set[str]
    replaced: set[str]
    """The instances that came, and those that left while their service went on."""

    def accounts_for(self, alert: Alert) -> bool:
        """In a rollout or a scaling, calls and lines move between instances. That is no fault."""
        ends = {alert.entity, alert.caller}
        if alert.kind in ("vanished", "cut_short"):
            return alert.modality != "metric" and bool(ends & self.replaced)
        return alert.kind in ("new", "surge") and bool(ends & self.arrived)


def find_changes(database: Database, windows: Sequence[Window]) -> list[Changes]:
    """For each window, what was changed in it or shortly before."""
    listed = f"""
        SELECT slot, entity, min(epoch_us(time)),
            arg_min(left(message, {MESSAGE_LENGTH}), (time, message))
        FROM {during(database, "logs", [window.widened(RECENT) for window in windows])}
        WHERE level = 'change' GROUP BY ALL ORDER BY ALL
    """
    told = by_slot(database, listed, len(windows))
    known = [window.widened(_KNOWN_BEFORE) for window in windows]
    meanings = {
        key: meaning
        for key, meaning in read_meanings(
            database, f"(FROM metrics WHERE {spanning(known).sql})"
        ).items()
        if meaning.quantity == "change" or meaning.resource == "start_time"
    }
    names = [pa.array([key[part] for key in meanings], pa.string()) for part in (0, 1)]
    database.register("settings", pa.table(names, ["entity", "metric"]))
    sighted = f"""
        SELECT slot, coalesce(min(service), entity), min(epoch_us(time)), max(epoch_us(time)),
            entity, metric, value
        FROM {during(database, _SIGHTINGS, known)} GROUP BY slot, entity, metric, value ORDER BY ALL
    """
    seen = by_slot(database, sighted, len(windows))
    return [_changes(*own, meanings) for own in zip(windows, told, seen, strict=True)]


def _changes(
    window: Window,
    told: list[tuple[str, int, str]],
    rows: list[tuple[str, int, int, str, str, float]],
    meanings: Mapping[tuple[str, str], Meaning],
) -> Changes:
    # A rollout leaves a dozen events. The first of each entity stands for them.
    alerts = [
        Alert("", "log", time_of(us), entity, "change", "change", message=text)
        for entity, us, text in told
    ]
    changes = Changes(alerts, set(), set())
    # A restart that ended an earlier fault did not begin this one.
    others = window.others if isinstance(window, Episode) else ()
    mended = (other.end + _MENDING for other in others if other.end + _MENDING < window.start)
    since = microseconds_of(max((window.start - RECENT, *mended)))
    by_service = defaultdict(list)
    for row in rows:
        by_service[row[0]].append(_Sighting(*row[1:]))
    for service, seen in by_service.items():
        pods = [pod for pod in seen if not pod.metric and pod.entity != service]
        new = [pod for pod in pods if pod.first > pods[0].first + _ABSENT]
        end = max((pod.last for pod in pods), default=0)
        changes.arrived.update(pod.entity for pod in new)
        changes.replaced.update(pod.entity for pod in pods if pod.last < end - _ABSENT / 4)
        # A deploy also brings a new pod and restarts the process. The first name for it will do.
        found = (
            *_new_versions(seen, meanings),
            *_new_pods(pods, new),
            *_new_values(seen, meanings),
        )
        for sighting, text in [pair for pair in found if pair[0].first >= since][:1]:
            where = (time_of(sighting.first), sighting.entity, "change", "change")
            meaning = meanings.get((sighting.entity, sighting.metric), UNKNOWN)
            alerts.append(Alert("", "metric", *where, message=f"{service} {text}", meaning=meaning))
    return changes._replace(alerts=[_timed(alert, window) for alert in alerts])


def _new_versions(
    seen: Sequence[_Sighting], meanings: Mapping[tuple[str, str], Meaning]
) -> Iterator[tuple[_Sighting, str]]:
    """The latest first."""
    firsts = {
        version: sighting
        for sighting in reversed(seen)
        if meanings.get((sighting.entity, sighting.metric), UNKNOWN).resource == "version"
        and (version := version_in(sighting.metric))
    }
    for new, old in pairwise(sorted(firsts, key=firsts.__getitem__, reverse=True)):
        if firsts[new].first > firsts[old].first:
            yield firsts[new], f"went from {old} to {new}"


def _new_values(
    seen: Sequence[_Sighting], meanings: Mapping[tuple[str, str], Meaning]
) -> Iterator[tuple[_Sighting, str]]:
    """The latest first."""
    settings = sorted((s for s in seen if s.metric), key=lambda s: (s.entity, s.metric, s.first))
    steps = [(new, old) for old, new in pairwise(settings) if old[2:4] == new[2:4]]
    for new, old in sorted(steps, reverse=True):
        if meanings[new.entity, new.metric].resource != "start_time":
            yield new, f"changed {new.metric} from {old.value:g} to {new.value:g}"
        elif new.value - old.value > _SAME_START_SECONDS:
            yield new, "restarted"


def _new_pods(
    pods: Sequence[_Sighting], new: Sequence[_Sighting]
) -> Iterator[tuple[_Sighting, str]]:
    for pod in new:
        old, fresh = (_POD_TEMPLATE.search(sighting.entity) for sighting in (pods[0], pod))
        if old and fresh and old[1] != fresh[1]:
            yield pod, f"went from pod template {old[1]} to {fresh[1]}"


def _timed(alert: Alert, window: Window) -> Alert:
    onset = (window.onset if isinstance(window, Episode) else None) or window.start
    seconds = round((onset - alert.time).total_seconds())
    apart = f"{abs(seconds)} s" if abs(seconds) < 120 else f"{abs(seconds) / 60:.0f} min"
    when = f"{apart} {'before' if seconds > 0 else 'after'}" if seconds else "at"
    return replace(alert, message=f"{alert.message}, {when} the onset")
