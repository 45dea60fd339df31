"""A baseline: what is normal for each series, and the rows at rest that it is learnt from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rca_pipeline.alerts.windows import (
    BUCKET,
    BUCKET_SECONDS,
    LearningTime,
    Window,
    bucket_of,
    spanning,
    start_of,
)
from rca_pipeline.core.domain import MODALITIES, Modality
from rca_pipeline.core.times import microseconds_of
from rca_pipeline.store.database import Database
from rca_pipeline.store.tables import METRICS

# Faults begin before they are noticed and linger after they end. These margins before and
# after each are tried in turn, until one leaves enough data.
_MARGINS = ((timedelta(minutes=3), timedelta(minutes=5)), (timedelta(), timedelta()))
_ENOUGH_MINUTES = 30
_RECENT_MINUTES, _RECENT_ROWS = (10, 60), 60_000
"""Logs and spans are learnt from the least of these minutes that holds so many rows."""
_BUCKETS_A_MINUTE = 60 // BUCKET_SECONDS
_BUCKETS_A_DAY = 24 * 60 * _BUCKETS_A_MINUTE

Integers = NDArray[np.int64]


class Series(NamedTuple):
    measure: str
    entity: str = ""
    signal: str = ""
    caller: str = ""
    among: str = ""
    """For a count: the records that it is a share of."""


class Norm(NamedTuple):
    samples: int
    center: float = 0.0
    """The usual value, or the usual share."""
    below: float = 0.0
    above: float = 0.0
    """One deviation down and up. For a share, `below` is 1 if all its hits came in one burst, and
    `above` is its variance over a coin's."""
    bounds: tuple[float, ...] = ()
    """Values at which the series passes between usual and unusual."""


Norms = dict[Series, Norm]


def register_norms(database: Database, name: str, norms: Norms, *more: Norms) -> None:
    """Offer the norms of values, as opposed to those of shares, as a view with a slot for each."""
    rows = [
        (*series[:4], *norm[1:4], slot)
        for slot, own in enumerate((norms, *more))
        for series, norm in own.items()
        if not series.among
    ]
    types = [pa.string()] * 4 + [pa.float64()] * 3 + [pa.int64()]
    columns = [pa.array([row[index] for row in rows], kind) for index, kind in enumerate(types)]
    database.register(name, pa.table(columns, [*Series._fields[:4], *Norm._fields[1:4], "slot"]))


@dataclass(frozen=True)
class Baseline:
    norms: Mapping[Modality, Norms]
    warnings: tuple[str, ...] = ()

    def rows(self) -> Iterator[dict[str, Any]]:
        for modality, norms in self.norms.items():
            for series, norm in sorted(norms.items()):
                yield {"modality": modality, **series._asdict(), **norm._asdict()}

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> "Baseline":
        norms: dict[Modality, Norms] = {modality: {} for modality in MODALITIES}
        for row in rows:
            norm = Norm(*(row[name] for name in Norm._fields))
            series = Series(*(row[name] for name in Series._fields))
            norms[row["modality"]][series] = norm._replace(bounds=tuple(norm.bounds))
        return cls(norms)


@dataclass(frozen=True)
class Quiet:
    """The quiet buckets of one table, in order, and the number of rows in each."""

    scope: LearningTime
    buckets: Integers
    rows: Integers
    is_borrowed: bool = False
    """True where the period had none, and they come from before it."""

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
    slots = np.repeat(np.arange(len(quiets)), [len(quiet.buckets) for quiet in quiets])
    buckets = np.concatenate([quiet.buckets for quiet in quiets])
    database.register("quiet_slots", pa.table({"slot": slots, "quiet": buckets}))
    extent = spanning([quiet.extent for quiet in quiets])
    return f"(FROM {rows} JOIN quiet_slots ON quiet = {BUCKET} WHERE {extent.sql})"


def find_quiet(database: Database, table: str, scopes: Sequence[LearningTime]) -> list[Quiet]:
    """For each scope: what is quiet in its period, with a day of the fault-free run if there is
    one. Failing both, the last quiet day before. Only a fault-free run may come from later."""
    counted = database.sql(f"""
        SELECT {BUCKET} AS bucket, count(*), bool_or(fault_free IS TRUE) FROM {table}
        WHERE epoch_us(time) < {max(microseconds_of(scope.period.end) for scope in scopes)}
            OR fault_free
        GROUP BY ALL ORDER BY bucket
    """).fetchnumpy()
    buckets, rows, marks = np.array(list(counted.values()), dtype=np.int64)
    vouched = np.flatnonzero(marks)

    def quiet(scope: LearningTime) -> Quiet:
        edges = bucket_of(scope.period.start), bucket_of(scope.period.end)
        first, stop = np.searchsorted(buckets, edges)
        own = first + _undisturbed(buckets[first:stop], scope)
        named = vouched[_nearest_day(buckets[vouched], edges[1])]
        # Shares of logs and spans are learnt in minutes, but the range of a metric takes hours.
        if scope.is_recent and table != METRICS.name and len(own):
            minutes = buckets[own] // _BUCKETS_A_MINUTE
            newest_first = np.unique(minutes)[::-1]
            rows_since = np.cumsum(rows[own][::-1])[np.searchsorted(-minutes[::-1], -newest_first)]
            wanted = np.clip(np.searchsorted(rows_since, _RECENT_ROWS), *_RECENT_MINUTES)
            own = own[minutes >= newest_first[:wanted][-1]]
        kept = np.union1d(own, named)
        if is_borrowed := bool(first and not len(kept)):
            earlier = _undisturbed(buckets[:first], scope)
            kept = earlier[_nearest_day(buckets[earlier], edges[1])]
        return Quiet(scope, buckets[kept], rows[kept], is_borrowed and bool(len(kept)))

    return list(map(quiet, scopes))


def _nearest_day(buckets: Integers, end: int) -> NDArray[np.bool_]:
    """Of these ordered buckets, the last day before `end`, or else the first."""
    earlier = buckets[buckets < end]
    first = earlier[-1] - _BUCKETS_A_DAY + 1 if len(earlier) else min(buckets[:1], default=0)
    return np.asarray((buckets >= first) & (buckets < first + _BUCKETS_A_DAY))


def _undisturbed(buckets: Integers, scope: LearningTime) -> Integers:
    """The places of those that are clear of every fault."""
    for margin in _MARGINS:
        kept = ~_touched(buckets, [window.widened(*margin) for window in scope.disturbed])
        if len(np.unique(buckets[kept] // _BUCKETS_A_MINUTE)) >= _ENOUGH_MINUTES:
            break
    return np.flatnonzero(kept)


def _touched(buckets: Integers, windows: Sequence[Window]) -> NDArray[np.bool_]:
    begun = np.searchsorted(sorted(bucket_of(w.start) for w in windows), buckets, "right")
    ended = np.searchsorted(sorted(bucket_of(w.end) for w in windows), buckets, "left")
    return np.asarray(begun > ended)
