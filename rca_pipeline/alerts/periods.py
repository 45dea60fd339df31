"""The periods of a dataset, which the baseline, alerts and graph stages build together."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from rca_pipeline.alerts.windows import Window
from rca_pipeline.pipeline.stage import Job
from rca_pipeline.store.cases import masked_telemetry
from rca_pipeline.store.database import Database
from rca_pipeline.store.snapshot import read_incidents
from rca_pipeline.store.tables import INCIDENTS, RAW

PERIOD_TABLES = (INCIDENTS, *RAW.values())


@dataclass(frozen=True)
class Period:
    name: str
    incidents: dict[str, Window]
    files: list[str]
    """The telemetry files, named for their content, that begin before its last incident is over
    or hold a fault-free run."""


def periods(job: Job) -> list[Period]:
    """The days that have incidents, in order. A dataset with no telemetry has none."""
    paths = [path for table in RAW.values() for path in job.data.paths(table)]
    starts = {path.name: min(part.min for part in _statistics(path, "time")) for path in paths}
    healthy = {
        path.name for path in paths if any(part.max for part in _statistics(path, "fault_free"))
    }
    incidents: dict[str, dict[str, Window]] = defaultdict(dict)
    for incident in read_incidents(job.data) if paths else ():
        incidents[incident.period][incident.id] = Window(incident.start, incident.end)
    found = []
    for name, windows in incidents.items():
        end = max(window.end for window in windows.values())
        files = healthy | {file for file, start in starts.items() if start < end}
        found.append(Period(name, windows, sorted(files)))
    return found


@contextmanager
def telemetry(job: Job) -> Iterator[Database]:
    """A connection with secrets masked, that spills to disk in place of growing with the data."""
    with masked_telemetry(job.data) as database:
        database.execute("SET memory_limit = '2GB'; SET parquet_metadata_cache = true")
        yield database


def _statistics(path: Path, name: str) -> list[pq.Statistics]:
    metadata = pq.read_metadata(path)
    column = metadata.schema.names.index(name)
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    return [group.column(column).statistics for group in groups]
