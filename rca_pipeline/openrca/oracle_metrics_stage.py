"""The metrics that reveal the faults, for the oracle: the one use of labels before scoring."""

from rca_pipeline.openrca.formats import metric_count, published_metrics
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.database import Database
from rca_pipeline.store.snapshot import read_facts
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import METRICS, ORACLE_METRICS, SYSTEMS, TRUTHS

_SHIFTS = """
    WITH faults AS (
        SELECT DISTINCT location, coalesce(fault_type, '') AS fault_type, time AS onset
        FROM truths WHERE location IS NOT NULL AND time IS NOT NULL
    ), members AS (
        SELECT DISTINCT entity, service FROM metrics
    ), struck AS (
        -- An instance shows in its own metrics and its service's; a service also in its instances'.
        SELECT entity AS location, entity FROM members
        UNION SELECT entity, service FROM members
        UNION SELECT service, entity FROM members
    ), series AS (
        SELECT fault_type, metric,
            median(value) FILTER (time < onset) AS usual,
            mad(value) FILTER (time < onset) AS spread,
            max(value) FILTER (time >= onset) AS highest,
            min(value) FILTER (time >= onset) AS lowest
        FROM faults JOIN struck USING (location) JOIN metrics USING (entity)
        WHERE time BETWEEN onset - INTERVAL 10 MINUTE AND onset + INTERVAL 3 MINUTE
        GROUP BY location, onset, fault_type, entity, metric
    ), shifts AS (
        SELECT fault_type, metric, median(
            greatest(highest - usual, usual - lowest)
            / greatest(1.4826 * spread, 0.05 * abs(usual), 1e-9)
        ) AS deviations
        FROM series WHERE usual IS NOT NULL GROUP BY ALL HAVING deviations >= 3
    )
    SELECT metric FROM (
        SELECT *, rank() OVER (PARTITION BY fault_type ORDER BY deviations DESC) AS place
        FROM shifts
    ) GROUP BY metric ORDER BY min(place), max(deviations) DESC, metric LIMIT ?
"""


def oracle_metrics(database: Database, system: str) -> tuple[list[str], str]:
    """The benchmark's list where it fits the data. Otherwise the metrics that move most on the
    faulty entity when a fault begins, taken from each fault type in turn. Also says which."""
    names = database.sql("SELECT DISTINCT metric FROM metrics ORDER BY ALL").fetchall()
    if listed := [name for (name,) in names if name.endswith(published_metrics(system))]:
        return listed, "benchmark"
    found = database.execute(_SHIFTS, [metric_count(system)]).fetchall()
    return [name for (name,) in found], "labels"


def has_oracle(job: Job) -> bool:
    return any(name == job.dataset and arm.info.uses_labels for name, arm in job.study.grid())


def build(job: Job, draft: Draft) -> None:
    if not has_oracle(job):
        draft.add(ORACLE_METRICS, [])
        return
    with job.data.connect() as database:
        metrics, origin = oracle_metrics(database, read_facts(job.data).name)
    rows = [{"dataset": job.dataset, "metric": name, "origin": origin} for name in metrics]
    draft.add(ORACLE_METRICS, rows)
    if not metrics:
        draft.notes["warnings"] = [
            "No metric moves with the labelled faults, so the oracle sees traces and logs alone."
        ]


STAGE = Stage(
    "oracle_metrics",
    "evidence",
    "The metrics known to reveal the faults. It uses labels, and only the oracle reads it.",
    "dataset",
    build,
    reads=(METRICS, TRUTHS, SYSTEMS),
    writes=(ORACLE_METRICS,),
    inputs=has_oracle,
)
