"""When each fault began, and what was normal before it."""

from collections.abc import Collection
from dataclasses import asdict
from datetime import timedelta
from typing import Any

import pyarrow.parquet as pq

from rca_pipeline.alerts.baseline import Baseline
from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.onset import find_episodes
from rca_pipeline.alerts.periods import PERIOD_TABLES, periods, telemetry
from rca_pipeline.alerts.windows import Episode, LearningTime, Window
from rca_pipeline.core.domain import HISTORY
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import BASELINES, DISTURBANCES, ONSETS


def build(job: Job, draft: Draft) -> None:
    detectors, lookback = detector_set(job.spec.detectors), timedelta(minutes=job.spec.lookback)
    # The two papers' methods take windows and faults from a list. Ours reads only the telemetry,
    # so an incident has the same evidence whether or not others are listed beside it.
    follows_list = detectors.is_literal or job.spec.task_kind == "openrca"
    rows = job.data.rows(DISTURBANCES) if follows_list else []
    listed = [Window(row["start_time"], row["end_time"]) for row in rows]

    def listed_before(window: Window) -> tuple[Window, ...]:
        since = window.start - HISTORY
        return tuple(other for other in listed if since < other.end and other.start < window.start)

    units = (
        (period, _settings(job), [listed_before(window) for window in period.incidents.values()])
        for period in periods(job)
    )
    stale = [unit for unit in units if not draft.keep(unit)]
    # Several OpenRCA queries can ask about one window.
    windows = list(dict.fromkeys(w for period, *_ in stale for w in period.incidents.values()))
    with telemetry(job) as database:
        episodes = (
            [Episode(w.start, w.end, others=listed_before(w)) for w in windows]
            if follows_list
            else find_episodes(database, windows, lookback)
        )
        scopes = [
            LearningTime(
                given.widened(HISTORY),
                (Window(episode.start, given.end), *episode.others),
                is_recent=not detectors.is_literal,
            )
            for given, episode in zip(windows, episodes, strict=True)
        ]
        baselines = dict(zip(windows, detectors.fit_all(database, scopes), strict=True))
    found = dict(zip(windows, episodes, strict=True))
    warned: dict[str, list[str]] = {}
    for unit in stale:
        period, norms, onsets = unit[0], [], []
        for name, window in period.incidents.items():
            key = {"dataset": job.dataset, "period": period.name, "incident": name}
            norms += [key | row for row in baselines[window].rows()]
            onsets.append(key | _onset_row(found[window]))
            for warning in baselines[window].warnings:
                warned.setdefault(warning, []).append(name)
        # A day with a warning is built again, so that the warning is given again.
        final = None if any(baselines[w].warnings for w in period.incidents.values()) else unit
        draft.add(BASELINES, norms, final)
        draft.add(ONSETS, onsets, final)
    draft.notes["warnings"] = [
        f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}: {warning}"
        for warning, names in warned.items()
    ]


def _onset_row(episode: Episode) -> dict[str, object]:
    return {
        "start_time": episode.start,
        "end_time": episode.end,
        "onset": episode.onset,
        "recovery": episode.recovery,
        "other_faults": list(map(asdict, episode.others)),
        "already_troubled": episode.already_troubled,
    }


def read_episodes(snapshot: Snapshot) -> dict[str, Episode]:
    """By incident."""
    return {
        row["incident"]: Episode(
            row["start_time"],
            row["end_time"],
            row["onset"],
            row["recovery"],
            tuple(Window(**edges) for edges in row["other_faults"] or ()),
            tuple(row["already_troubled"] or ()),
        )
        for row in snapshot.rows(ONSETS)
    }


def read_baselines(snapshot: Snapshot, incidents: Collection[str]) -> dict[str, Baseline]:
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in incidents}
    for file in snapshot.paths(BASELINES) if incidents else ():
        for row in pq.read_table(file, filters=[("incident", "in", incidents)]).to_pylist():
            rows[row["incident"]].append(row)
    return {name: Baseline.from_rows(own) for name, own in rows.items()}


def _settings(job: Job) -> object:
    spec = job.spec
    return {"the detectors": spec.detectors, "the task": spec.task_kind, "lookback": spec.lookback}


STAGE = Stage(
    "baseline",
    "evidence",
    "When each fault began, and what was normal before it.",
    "dataset",
    build,
    reads=(*PERIOD_TABLES, DISTURBANCES),
    writes=(BASELINES, ONSETS),
    inputs=_settings,
    calls=lambda job: detector_set(job.spec.detectors).functions,
)
