"""The periods of a dataset, which the baseline, alerts and graph stages build together."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pyarrow.parquet as pq

from rca_pipeline.alerts.onset import LOOK_AHEAD
from rca_pipeline.alerts.windows import Window
from rca_pipeline.core.incident import WHOLE_DATASET
from rca_pipeline.pipeline.stage import Job
from rca_pipeline.store.database import Database
from rca_pipeline.store.records import read_facts, read_incidents
from rca_pipeline.store.tables.incidents import INCIDENTS, SYSTEMS
from rca_pipeline.store.tables.telemetry import METRICS, RAW

PERIOD_TABLES = (SYSTEMS, INCIDENTS, *RAW.values())


@dataclass(frozen=True)
class Period:
    name: str
    window: Window
    """The local day, and on to the end of its last incident."""
    incidents: dict[str, Window]
    files: list[str]
    """The telemetry files, named for their content, that begin before it is over or hold
    metrics that are marked as fault-free."""


def periods(job: Job) -> list[Period]:
    """Those that have incidents, in order. A dataset with no telemetry has none."""
    paths = [path for table in RAW.values() for path in job.data.paths(table)]
    if not paths:
        return []
    starts = {path.name: min(one.min for one in _statistics(path, "time")) for path in paths}
    healthy = {
        path.name
        for path in job.data.paths(METRICS)
        if any(one.max for one in _statistics(path, "fault_free"))
    }
    zone = read_facts(job.data).zone
    incidents: dict[str, dict[str, Window]] = defaultdict(dict)
    for incident in read_incidents(job.data):
        incidents[incident.period][incident.id] = Window(incident.start, incident.end)
    found = []
    for name, windows in incidents.items():
        times = [edge for window in windows.values() for edge in (window.start, window.end)]
        if name != WHOLE_DATASET:
            midnight = datetime.combine(date.fromisoformat(name), time(), zone)
            times += [midnight, midnight + timedelta(days=1)]
        window = Window(min(times), max(times))
        last_read = max(window.end, *(one.end + 2 * LOOK_AHEAD for one in windows.values()))
        files = sorted(healthy | {file for file, start in starts.items() if start < last_read})
        found.append(Period(name, window, windows, files))
    return found


@contextmanager
def telemetry(job: Job) -> Iterator[Database]:
    """A connection that spills to disk in place of growing with the data."""
    with job.data.connect() as database:
        database.execute("SET memory_limit = '2GB'; SET parquet_metadata_cache = true")
        yield database


def _statistics(path: Path, name: str) -> list[pq.Statistics]:
    metadata = pq.read_metadata(path)
    column = metadata.schema.names.index(name)
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    return [group.column(column).statistics for group in groups]
