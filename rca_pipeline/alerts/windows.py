"""Stretches of time, the buckets that detectors count in, and many windows in one query.

A query costs more to plan than a small window to scan. So each window of a batch has a `slot`, its
place in the batch, which every row carries as a column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

import pyarrow as pa

from rca_pipeline.core.messages import track
from rca_pipeline.core.times import EPOCH
from rca_pipeline.store.database import INTEGER, TIME, Database
from rca_pipeline.store.tables import RAW

BUCKET_SECONDS = 5
BUCKET = f"(epoch_us(time) // {BUCKET_SECONDS * 1_000_000})"
"""SQL for the bucket of a row."""
TRACE_LENGTH = timedelta(minutes=1)
"""How far outside a window the parents and children of its spans are looked for."""
LEAD_IN = timedelta(minutes=10)
"""The time before a window that tells what was already so."""

_MOST_ROWS = 1_000_000
"""Below every limit at which a detector samples, so a window is never sampled for its company."""
_BUCKETS_AN_HOUR = 3600 // BUCKET_SECONDS
_HOUR = f"({BUCKET} // {_BUCKETS_AN_HOUR})"
_SLOTS = pa.schema({"slot": INTEGER, "hour": INTEGER, "since": TIME, "until": TIME})

Item = TypeVar("Item")
Result = TypeVar("Result")


def bucket_of(time: datetime) -> int:
    return (time - EPOCH) // timedelta(seconds=BUCKET_SECONDS)


def start_of(bucket: int) -> datetime:
    return EPOCH + timedelta(seconds=int(bucket) * BUCKET_SECONDS)


@dataclass(frozen=True, order=True)
class Window:
    """It holds its start and not its end."""

    start: datetime
    end: datetime

    def widened(self, before: timedelta, after: timedelta = timedelta()) -> "Window":
        return Window(self.start - before, self.end + after)

    @property
    def sql(self) -> str:
        """A condition on `time`. Literals let DuckDB skip the files that lie outside it."""
        start, end = self.start.isoformat(), self.end.isoformat()
        return f"(time >= TIMESTAMPTZ '{start}' AND time < TIMESTAMPTZ '{end}')"


@dataclass(frozen=True)
class Episode(Window):
    """The window in which one fault is examined."""

    onset: datetime | None = None
    """None where nothing stood out, or the window was taken as given."""
    recovery: datetime | None = None
    """None where the fault was not seen to end."""
    others: tuple[Window, ...] = ()
    """Other faults near it, which must not pass for normal."""
    already_troubled: tuple[str, ...] = ()
    """The entities that an earlier fault still holds, and that this one made no worse."""


@dataclass(frozen=True)
class LearningTime:
    """The time that a baseline may learn from."""

    period: Window
    disturbed: Sequence[Window] = ()
    """Known faults, and the windows that will be examined."""
    is_recent: bool = False
    """Whether logs and spans are learnt from only the last quiet minutes that have any."""


def in_batches(
    database: Database,
    items: Sequence[Item],
    reach: Callable[[Item], Window],
    work: Callable[[Sequence[Item]], Sequence[Result]],
) -> list[Result]:
    """The results for all items, from as few calls of `work` as the rows in their `reach` allow."""
    if len(items) < 2:
        return list(work(items)) if items else []
    windows = [reach(item) for item in items]
    hours = " UNION ALL ".join(
        f"SELECT {_HOUR} AS hour FROM {table.name} WHERE {spanning(windows).sql}"
        for table in RAW.values()
    )
    rows = dict(database.sql(f"SELECT hour, count(*) FROM ({hours}) GROUP BY ALL").fetchall())
    results: list[Result] = []
    first = held = 0
    for place, window in enumerate(track(windows, "Reading telemetry")):
        cost = sum(rows.get(hour, 0) for hour in _hours(window))
        if held + cost > _MOST_ROWS and place > first:
            results += work(items[first:place])
            first, held = place, 0
        held += cost
    return [*results, *work(items[first:])]


def during(database: Database, rows: str, windows: Sequence[Window], name: str = "slots") -> str:
    """SQL for the `rows` in each window, with its `slot`. It holds until `name` is used again."""
    slots = [
        {"slot": slot, "hour": hour, "since": window.start, "until": window.end}
        for slot, window in enumerate(windows)
        for hour in _hours(window)
    ]
    database.register(name, pa.Table.from_pylist(slots, _SLOTS))
    # Equal hours make it a hash join; a join on ranges alone would sort the rows.
    return f"""(
        SELECT slot, own.* FROM {rows} AS own JOIN {name} ON hour = {_HOUR}
        WHERE {spanning(windows).sql} AND time >= since AND time < until
    )"""


def by_slot(database: Database, query: str, slots: int) -> list[list[Any]]:
    """The rows of a query whose first column is `slot`, without it, in a list for each slot."""
    found: list[list[Any]] = [[] for _ in range(slots)]
    for row in database.sql(query).fetchall():
        found[row[0]].append(row[1:])
    return found


def spanning(windows: Sequence[Window]) -> Window:
    return Window(min(w.start for w in windows), max(w.end for w in windows))


def _hours(window: Window) -> range:
    first, last = (bucket_of(edge) // _BUCKETS_AN_HOUR for edge in (window.start, window.end))
    return range(first, last + 1)


def find_all_hosts(database: Database, windows: Sequence[Window]) -> list[dict[str, str | None]]:
    """Every entity seen in each window or its lead-in, with its host where that is known."""
    seen = " UNION ALL ".join(f"SELECT time, entity, host FROM {raw.name}" for raw in RAW.values())
    recent = during(database, f"({seen})", [window.widened(LEAD_IN) for window in windows])
    query = f"SELECT slot, entity, min(host) FROM {recent} GROUP BY ALL"
    return [dict(rows) for rows in by_slot(database, query, len(windows))]
