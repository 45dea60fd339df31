"""Choosing the rows that show a system at rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rca_pipeline.alerts.batches import during, spanning
from rca_pipeline.alerts.windows import (
    BUCKET,
    BUCKET_SECONDS,
    LearningTime,
    Window,
    bucket_of,
    start_of,
)
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables.telemetry import METRICS

LOOKBACK = timedelta(hours=1)
"""A period's baseline starts this much earlier, for the incidents at its very start."""
# Faults begin before they are noticed and linger after they end. These margins before and
# after each are tried in turn, until one leaves enough data.
_MARGINS = ((timedelta(minutes=3), timedelta(minutes=5)), (timedelta(), timedelta()))
_ENOUGH_MINUTES = 30
_BUCKETS_A_MINUTE = 60 // BUCKET_SECONDS
_BUCKETS_A_DAY = 24 * 60 * _BUCKETS_A_MINUTE

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Quiet:
    """The quiet buckets of one table, in order, and the number of rows in each."""

    scope: LearningTime
    buckets: Integers
    rows: Integers
    is_borrowed: bool = False
    """True where the period had none, and they come from another day."""

    @property
    def extent(self) -> Window:
        if not len(self.buckets):
            return Window(self.scope.period.start, self.scope.period.start)
        return Window(start_of(self.buckets[0]), start_of(self.buckets[-1] + 1))

    def thinned(self, most_rows: int) -> "Quiet":
        """A seeded sample of whole buckets."""
        shuffled = np.random.default_rng(0).permutation(len(self.buckets))
        before = np.cumsum(self.rows[shuffled]) - self.rows[shuffled]
        kept = np.sort(shuffled[before < most_rows])
        return Quiet(self.scope, self.buckets[kept], self.rows[kept], self.is_borrowed)

    def condition(self, database: Database) -> str:
        """SQL that holds for the quiet rows, until this is next called on `database`."""
        database.register("quiet_buckets", pa.table({"quiet": self.buckets}))
        return f"({self.extent.sql} AND {BUCKET} IN (FROM quiet_buckets))"


def quiet_rows(database: Database, rows: str, quiets: Sequence[Quiet]) -> str:
    """SQL for the quiet `rows` of each slot, until this is next called on `database`."""
    slots = np.repeat(np.arange(len(quiets)), [len(one.buckets) for one in quiets])
    buckets = np.concatenate([one.buckets for one in quiets])
    database.register("quiet_slots", pa.table({"slot": slots, "quiet": buckets}))
    extent = spanning([one.extent for one in quiets])
    return f"(FROM {rows} JOIN quiet_slots ON quiet = {BUCKET} WHERE {extent.sql})"


def find_quiet(database: Database, table: str, scope: LearningTime) -> Quiet:
    """In the period if it has any; else in the last day before it; else in the first after it."""
    return find_all_quiet(database, table, [scope])[0]


def find_all_quiet(database: Database, table: str, scopes: Sequence[LearningTime]) -> list[Quiet]:
    periods = [scope.period.widened(LOOKBACK) for scope in scopes]
    counted = _count_buckets(database, during(database, table, periods))
    anywhere = cache(lambda: _count_buckets(database, f"(SELECT 0 AS slot, * FROM {table})"))
    # Shares of logs and spans are learnt in minutes, but the range of a metric takes hours.
    is_wanted = "fault_free" if table == METRICS.name else "false"
    vouched = _count_buckets(database, f"(SELECT 0 AS slot, * FROM {table} WHERE {is_wanted})")
    found = []
    for slot, scope in enumerate(scopes):
        near = LearningTime(scope.period, nearby(scope))
        healthy = vouched[:, _nearest_day(vouched[1], scope)]
        both = np.concatenate((healthy, counted[:, counted[0] == slot]), axis=1)
        own = _undisturbed(both[:, np.unique(both[1], return_index=True)[1]], near)
        found.append(own if len(own.buckets) else _borrowed(_undisturbed(anywhere(), scope)))
    return found


def _borrowed(other: Quiet) -> Quiet:
    kept = _nearest_day(other.buckets, other.scope)
    return Quiet(other.scope, other.buckets[kept], other.rows[kept], is_borrowed=bool(kept.any()))


def _nearest_day(buckets: Integers, scope: LearningTime) -> NDArray[np.bool_]:
    """Of these ordered buckets, the last day before the period's end, or else the first."""
    earlier = buckets[buckets < bucket_of(scope.period.end)]
    first = earlier[-1] - _BUCKETS_A_DAY + 1 if len(earlier) else min(buckets[:1], default=0)
    return np.asarray((buckets >= first) & (buckets < first + _BUCKETS_A_DAY))


def nearby(scope: LearningTime) -> list[Window]:
    """The disturbances that bear on a period. Later ones do not, so a new day changes nothing."""
    start, end = scope.period.start - LOOKBACK - _MARGINS[0][1], scope.period.end
    return [window for window in scope.disturbed if window.end >= start and window.start < end]


def _count_buckets(database: Database, rows: str) -> Integers:
    found = database.sql(f"""
        SELECT slot, {BUCKET} AS bucket, count(*), bool_or(fault_free IS TRUE)
        FROM {rows} GROUP BY ALL ORDER BY bucket
    """).fetchnumpy()
    return np.array(list(found.values()), dtype=np.int64)


def _undisturbed(counted: Integers, scope: LearningTime) -> Quiet:
    _, buckets, rows, vouched = counted
    for margin in _MARGINS:
        disturbed = [window.widened(*margin) for window in scope.disturbed]
        kept = vouched.astype(bool) | ~_touched(buckets, disturbed)
        if len(np.unique(buckets[kept] // _BUCKETS_A_MINUTE)) >= _ENOUGH_MINUTES:
            break
    return Quiet(scope, buckets[kept], rows[kept])


def _touched(buckets: Integers, windows: Sequence[Window]) -> NDArray[np.bool_]:
    begun = np.searchsorted(sorted(bucket_of(one.start) for one in windows), buckets, "right")
    ended = np.searchsorted(sorted(bucket_of(one.end) for one in windows), buckets, "left")
    return np.asarray(begun > ended)
