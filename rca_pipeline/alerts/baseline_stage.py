"""When each fault began, and what is normal in each period without its faults."""

from collections.abc import Mapping

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.onset import LOOK_BACK, Hint, find_episodes
from rca_pipeline.alerts.periods import PERIOD_TABLES, Period, periods, telemetry
from rca_pipeline.alerts.quiet import nearby
from rca_pipeline.alerts.windows import Episode, LearningTime, Window
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.draft import Draft
from rca_pipeline.store.tables.evidence import BASELINES, ONSETS
from rca_pipeline.store.tables.incidents import DISTURBANCES, INCIDENTS


def build(job: Job, draft: Draft) -> None:
    rows = (*job.data.rows(DISTURBANCES), *job.data.rows(INCIDENTS))
    listed = sorted({Window(row["start_time"], row["end_time"]) for row in rows})
    detectors = detector_set(job.spec.detectors)
    searches = not detectors.is_literal and job.spec.task_kind != "openrca"
    units = (
        (job.spec.detectors, period, searches, nearby(LearningTime(period.window, listed)))
        for period in periods(job)
    )
    stale = [unit for unit in units if not draft.keep(unit)]
    hints = {
        incident: Hint.around(window, listed=near)
        for _, period, _, near in stale
        for incident, window in period.incidents.items()
    }
    with telemetry(job) as database:
        episodes = {name: Episode(one.window.start, one.window.end) for name, one in hints.items()}
        if searches:
            episodes = dict(zip(hints, find_episodes(database, [*hints.values()]), strict=True))
        scopes = [_scope(period, listed, episodes) for _, period, _, _ in stale]
        baselines = detectors.fit_all(database, scopes)
    warnings = draft.notes.setdefault("warnings", [])
    for unit, baseline in zip(stale, baselines, strict=True):
        period = unit[1]
        warnings += [f"{period.name}: {text}" for text in baseline.warnings]
        key = {"dataset": job.dataset, "period": period.name}
        # A baseline that lacks quiet time of its own may gain some from any other day.
        final = None if baseline.warnings else unit
        draft.add(BASELINES, (key | row for row in baseline.rows()), final)
        draft.add(ONSETS, (_row(job, name, episodes[name]) for name in period.incidents), final)


def _scope(period: Period, listed: list[Window], episodes: Mapping[str, Episode]) -> LearningTime:
    """A fault stays out from where it was found to begin. One that was not seen to end stays out
    until the look-back of the next begins."""
    found = {window: episodes[name].start for name, window in period.incidents.items()}
    disturbed = [Window(min(found.get(one, one.start), one.end), one.end) for one in listed]
    for episode in (episodes[name] for name in period.incidents):
        end = max(episode.end, episode.recovery or episode.end)
        if episode.onset and not episode.recovery:
            later = (one.start - LOOK_BACK for one in listed if one.start >= episode.end)
            end = max(end, min((period.window.end, *later)))
        disturbed.append(Window(episode.start, end))
    return LearningTime(period.window, disturbed)


def _row(job: Job, incident: str, episode: Episode) -> dict[str, object]:
    values = (job.dataset, incident, episode.start, episode.end, episode.onset, episode.recovery)
    return dict(zip(ONSETS.schema.names, values, strict=True))


STAGE = Stage(
    "baseline",
    "evidence",
    "When each fault began, and what is normal in each period without its faults.",
    "dataset",
    build,
    reads=(*PERIOD_TABLES, DISTURBANCES),
    writes=(BASELINES, ONSETS),
    inputs=lambda job: (job.spec.detectors, job.spec.task_kind),
    calls=lambda job: [one.detect for one in detector_set(job.spec.detectors).detectors.values()],
)
