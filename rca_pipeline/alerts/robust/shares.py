"""One test for everything that is counted: did its share rise or fall, and from when?

A share is hits among trials: failed spans among an operation's spans, say. Shares do not move
with the daily rhythm, and time without telemetry holds no trials, so it proves nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from math import log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.alerts.baseline import Integers, Norm, Norms, Series
from rca_pipeline.alerts.windows import BUCKET, BUCKET_SECONDS, bucket_of
from rca_pipeline.core.times import time_of
from rca_pipeline.store.database import Database

TRIALS = "trials"
"""The measure of the events that are trials. They set only `among`."""

# Evidence is the log of a likelihood ratio. Longer series, and more of them, have more chances
# to show some, so they need more. One bucket cannot give enough: a pause or one odd request
# raises nothing.
_LEAST_EVIDENCE = 10.0
_BUCKETS_AT_LEAST_EVIDENCE = 10
_SERIES_AT_LEAST_EVIDENCE = 100
_BUCKETS_A_MINUTE = 60 // BUCKET_SECONDS
_MOST_FROM_A_BUCKET = 5.0
_RISES_IN_ODDS = (4, 16, 64, 256, 1024, 4096)
_LEFT_AFTER_A_FALL = 0.03
_RISE, _APPEARANCE, _FALL = 3, 20, 1 / 5
"""The least change that matters, as a factor on the expected hits."""
_SHARE_OF_UNSEEN_TROUBLE = 0.01
"""At most, however few trials the baseline had."""


class Tally(NamedTuple):
    """The events of one series, by bucket."""

    buckets: Integers
    counts: Integers
    first_us: Integers


class Shift(NamedTuple):
    series: Series
    onset: datetime
    last_bucket: int
    hits: int
    trials: int
    expected: float
    size: float
    is_unseen: bool
    """Whether the baseline had no hit at all."""


def tally_all(database: Database, events: str, slots: int) -> list[dict[Series, Tally]]:
    """`events` is a query with `slot`, `time` and the fields of a series, which may be null."""
    names = ", ".join(f"coalesce({name}, '') AS {name}" for name in Series._fields)
    found = database.sql(f"""
        SELECT slot, {", ".join(Series._fields)}, list(bucket), list(events), list(first_us)
        FROM (
            SELECT slot, {names}, {BUCKET} AS bucket,
                count(*) AS events, min(epoch_us(time)) AS first_us
            FROM ({events}) GROUP BY ALL
        )
        GROUP BY ALL
    """).to_arrow_table()
    keys = zip(*(found[name].to_pylist() for name in ("slot", *Series._fields)), strict=True)
    lists = [column.combine_chunks() for column in found.columns[-3:]]
    values = np.stack([column.flatten().to_numpy() for column in lists])
    lengths = lists[0].value_lengths().to_numpy()
    values = values[:, np.lexsort((values[0], np.repeat(np.arange(len(lengths)), lengths)))]
    parts = np.split(values, np.cumsum(lengths), axis=1)
    tallies: list[dict[Series, Tally]] = [{} for _ in range(slots)]
    for (slot, *key), part in zip(keys, parts, strict=False):
        tallies[slot][Series(*key)] = Tally(*part)
    return tallies


def fit_shares(tallies: Mapping[Series, Tally]) -> Norms:
    """The norm of trials has their number in a bucket, counting the minutes that have any."""
    norms, squares = {}, {}
    for series, found in tallies.items():
        if series.measure == TRIALS:
            buckets = len(np.unique(found.buckets // _BUCKETS_A_MINUTE)) * _BUCKETS_A_MINUTE
            norms[series] = Norm(total := int(found.counts.sum()), total / buckets)
            squares[series] = int(found.counts @ found.counts)
    for series, found in tallies.items():
        if series.measure == TRIALS:
            continue
        pool, hits = _trials_of(series), found.counts
        total, trials = norms[pool].samples, tallies[pool]
        share = int(hits.sum()) / total
        # Real events come in clumps. Evidence is divided by how much they do when all is well.
        beside = trials.counts[trials.buckets.searchsorted(found.buckets)]
        scatter = float(hits @ (hits - 2 * share * beside)) + share**2 * squares[pool]
        clumping = scatter / (total * share * (1 - share)) if share < 1 else 1.0
        is_one_burst = found.buckets[-1] - found.buckets[0] < 2
        norms[series] = Norm(int(hits.sum()), share, float(is_one_burst), max(clumping, 1.0))
    return norms


@dataclass(frozen=True)
class Shares:
    """The counts of one window, beside their norms."""

    tallies: Mapping[Series, Tally]
    norms: Norms

    def known(self, measure: str) -> list[Series]:
        """The series that the baseline had."""
        return self._known.get(measure, [])

    def rises(self, measure: str) -> Iterator[Shift]:
        """Series of trouble that grew for a while, in share and in number. The share alone also
        grows when a sampler keeps fewer of the healthy records."""
        for shift in self._growing(measure, self._usual_trouble, _RISE):
            usual = self._usual_number(shift)
            if shift.hits >= 2 * usual + 4 * sqrt(usual):
                yield shift

    def appearances(self, measure: str) -> Iterator[Shift]:
        """Series that are harmless in themselves, and were absent or far rarer."""
        return self._growing(measure, self._usual, _APPEARANCE)

    def falls(self, measure: str) -> Iterator[Shift]:
        """Series that all but stopped, for a while, though their trials went on. The share alone
        also falls when a flood of other records comes."""
        for series in self.known(measure):
            # What came only once, as a line at start-up does, cannot stop.
            if _trials_of(series) in self.tallies and not self.norms[series].below:
                usual = self._usual(series)
                shift = self._strongest(series, usual, np.array([usual * _LEFT_AFTER_A_FALL]))
                if shift and shift.hits <= _FALL * min(shift.expected, self._usual_number(shift)):
                    yield shift

    def whole(self, series: Series) -> Shift:
        """All hits of a series in the window, however few."""
        found = self.tallies[series]
        usual = self._usual_trouble(series)
        return self._shift(series, usual, time_of(found.first_us[0]), found.buckets[-1])

    def during(self, shift: Shift, series: Series) -> Shift:
        """How another series fared while `shift` lasted."""
        return self._shift(series, self._usual(series), shift.onset, shift.last_bucket)

    @cached_property
    def _known(self) -> dict[str, list[Series]]:
        by_measure = groupby(sorted(self.norms), lambda series: series.measure)
        return {measure: list(found) for measure, found in by_measure}

    @cached_property
    def _last_bucket(self) -> int:
        return max(int(tally.buckets[-1]) for tally in self.tallies.values())

    def _growing(
        self, measure: str, usual_of: Callable[[Series], float], factor: float
    ) -> Iterator[Shift]:
        for series in sorted(series for series in self.tallies if series.measure == measure):
            usual = usual_of(series)
            odds = np.array(_RISES_IN_ODDS) * usual / (1 - usual)
            shift = self._strongest(series, usual, odds / (1 + odds))
            if shift and shift.hits >= factor * shift.expected:
                yield shift

    def _usual(self, series: Series) -> float:
        """Never quite 0 or 1, and the further from them the fewer trials the baseline had."""
        hits, trials = (self.norms.get(key, Norm(0)) for key in (series, _trials_of(series)))
        return (hits.samples + 0.5) / (trials.samples + 1)

    def _usual_number(self, shift: Shift) -> float:
        """The hits that the baseline had in as much time."""
        hits, trials = (
            self.norms.get(s, Norm(0)) for s in (shift.series, _trials_of(shift.series))
        )
        return hits.center * trials.center * (shift.last_bucket - bucket_of(shift.onset) + 1)

    def _usual_trouble(self, series: Series) -> float:
        usual = self._usual(series)
        return usual if series in self.norms else min(usual, _SHARE_OF_UNSEEN_TROUBLE)

    def _clumping(self, series: Series) -> float:
        return self.norms[series].above if series in self.norms else 1.0

    def _strongest(self, series: Series, usual: float, others: NDArray[np.float64]) -> Shift | None:
        """The run of buckets that one of the `others` explains best, against the usual share."""
        trials, hits = _aligned(self.tallies, series)
        evidence = np.outer(np.log(others / usual), hits)
        evidence += np.outer(np.log((1 - others) / (1 - usual)), trials.counts - hits)
        most = np.full(len(hits), _MOST_FROM_A_BUCKET)
        # Trouble after which busy work stops for good was no mere pause, however short.
        silence = self._last_bucket - trials.buckets[-1]
        if (
            others[0] > usual
            and silence * self.norms.get(_trials_of(series), Norm(0)).center > _LEAST_EVIDENCE
        ):
            most[-2:] = np.inf
        evidence = np.minimum(evidence / self._clumping(series), most)
        totals = np.zeros((len(others), len(hits) + 1))
        np.cumsum(evidence, axis=1, out=totals[:, 1:])
        gains = totals - np.minimum.accumulate(totals, axis=1)
        best, end = np.unravel_index(gains.argmax(), gains.shape)
        chances = max(len(hits) / _BUCKETS_AT_LEAST_EVIDENCE, 1)
        chances *= max(len(self.known(TRIALS)) / _SERIES_AT_LEAST_EVIDENCE, 1)
        if gains[best, end] <= _LEAST_EVIDENCE + log(chances):
            return None
        start = totals[best, :end].argmin()
        marks = self.tallies[series] if others[best] > usual else trials
        onset_us = marks.first_us[np.searchsorted(marks.buckets, trials.buckets[start])]
        return self._shift(series, usual, time_of(onset_us), trials.buckets[end - 1])

    def _shift(self, series: Series, usual: float, onset: datetime, last_bucket: int) -> Shift:
        pool, found = _aligned(self.tallies, series)
        inside = (pool.buckets >= bucket_of(onset)) & (pool.buckets <= last_bucket)
        hits, trials = int(found[inside].sum()), int(pool.counts[inside].sum())
        outcomes = ((hits, usual * trials), (trials - hits, (1 - usual) * trials))
        deviance = 2 * sum(seen * log(seen / expected) for seen, expected in outcomes if seen)
        size = round(sqrt(max(deviance, 0) / self._clumping(series)), 1)
        is_unseen = series not in self.norms
        return Shift(series, onset, last_bucket, hits, trials, usual * trials, size, is_unseen)


def _trials_of(series: Series) -> Series:
    return Series(TRIALS, among=series.among)


def _aligned(tallies: Mapping[Series, Tally], series: Series) -> tuple[Tally, Integers]:
    """The trials of a series, and its hits in each of their buckets."""
    trials = tallies[_trials_of(series)]
    hits = np.zeros_like(trials.counts)
    if found := tallies.get(series):
        hits[np.searchsorted(trials.buckets, found.buckets)] = found.counts
    return trials, hits
