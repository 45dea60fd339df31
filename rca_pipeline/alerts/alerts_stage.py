"""The alerts of each incident: supplied by the source, or distilled from its telemetry."""

from rca_pipeline.alerts.baseline_stage import read_baselines, read_episodes
from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.periods import PERIOD_TABLES, periods, telemetry
from rca_pipeline.core.text import masked
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.snapshot import Row, alert_row
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import ALERTS, BASELINES, ONSETS, SUPPLIED_ALERTS


def build(job: Job, draft: Draft) -> None:
    if supplied := job.data.rows(SUPPLIED_ALERTS):
        draft.add(ALERTS, map(_without_secrets, supplied))
        return
    episodes = read_episodes(job.data)
    # A day's baselines follow from its files and episodes, and from code that this module imports.
    units = (
        (period, [episodes[name] for name in period.incidents], job.spec.detectors)
        for period in periods(job)
    )
    stale = [unit for unit in units if not draft.keep(unit)]
    # Several OpenRCA queries can ask about one window.
    askers = {window: name for period, *_ in stale for name, window in period.incidents.items()}
    baselines = read_baselines(job.data, list(askers.values()))
    with telemetry(job) as database:
        found = detector_set(job.spec.detectors).detect_all(
            database, [(baselines[name], episodes[name]) for name in askers.values()]
        )
    alerts = dict(zip(askers, found, strict=True))
    for unit in stale:
        rows = (
            alert_row(job.dataset, name, alert)
            for name, window in unit[0].incidents.items()
            for alert in alerts[window]
        )
        draft.add(ALERTS, rows, unit)


def _without_secrets(row: Row) -> Row:
    return row | {name: masked(row[name]) for name in ("signal", "message") if row[name]}


STAGE = Stage(
    "alerts",
    "evidence",
    "The alerts of each incident: supplied by the source, or distilled from its telemetry.",
    "dataset",
    build,
    reads=(*PERIOD_TABLES, BASELINES, ONSETS, SUPPLIED_ALERTS),
    writes=(ALERTS,),
    inputs=lambda job: {"the detectors": job.spec.detectors},
    calls=lambda job: detector_set(job.spec.detectors).functions,
)
