"""Finding when a fault began, given a time that is only a hint.

It needs no baseline: faults make series worse, so each series' better values stand for normal.
Every stretch in which a series is much worse votes for its own start. Votes that fall together
are an episode, and a strong episode near the hint is the fault.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain
from math import log, sqrt
from typing import NamedTuple

import numpy as np

from rca_pipeline.alerts.batches import during, in_batches
from rca_pipeline.alerts.courses import (
    SECOND,
    Course,
    completed,
    read_courses,
    read_metrics,
    recordings,
    usual_step,
)
from rca_pipeline.alerts.stretches import Stretch, gathered, stretches_of
from rca_pipeline.alerts.traffic import traffic_shares
from rca_pipeline.alerts.windows import Episode, Window, microseconds_of, time_of
from rca_pipeline.store.database import Database

LOOK_BACK = timedelta(minutes=30)
LOOK_AHEAD = timedelta(minutes=5)
"""How far past a window's end an onset is looked for, in case its start was given early."""
_NORMAL_BEFORE = timedelta(minutes=30)
_STRONG = log(20)
"""What it takes to be a fault of its own, apart from the window that was given."""
_LEAST_POINTS = 3
"""A window is lengthened to hold this many points of a metric, since one alone proves little."""
_MILLISECOND = SECOND // 1000
_BIN = 10 * SECOND
_NEAR = 60 * SECOND
_PAGING = 180 * SECOND
"""How long trouble usually lasts before anyone is told."""
_CAPTURE_SPANS = 1000
_ENOUGH_SPANS = timedelta(minutes=2)


class Hint(NamedTuple):
    window: Window
    search: Window
    """Where the onset may lie."""
    taken_until: datetime
    """The end of the incidents listed before it, which may reach into its window."""

    @classmethod
    def around(
        cls, window: Window, lookback: timedelta = LOOK_BACK, listed: Sequence[Window] = ()
    ) -> "Hint":
        """The search stops at the other `listed` incidents, which are faults of their own."""
        wide = window.widened(lookback, LOOK_AHEAD)
        ends = [one.end for one in listed if one.start < window.start and one.end < window.end]
        taken_until = max((wide.start, *ends))
        later = (one.start for one in listed if one.start >= window.end)
        search = Window(min(taken_until, window.start), min((wide.end, *later)))
        return cls(window, search, taken_until)

    @property
    def reach(self) -> Window:
        return self.search.widened(_NORMAL_BEFORE, LOOK_AHEAD)


def find_episodes(database: Database, hints: Sequence[Hint]) -> list[Episode]:
    """For each hint, the window to examine. Where nothing stands out it is the one given."""

    def search(batch: Sequence[Hint]) -> list[Episode]:
        reaches = [hint.reach for hint in batch]
        metrics, records = read_metrics(database, reaches), _read_records(database, reaches)
        return [
            _with_spans(*_episode(hint, own, counted), hint, counted)
            for hint, own, counted in zip(batch, metrics, records, strict=True)
        ]

    return in_batches(database, hints, lambda hint: hint.reach, search)


def _read_records(database: Database, windows: Sequence[Window]) -> list[list[Course]]:
    """Each entity's logs and spans as series: how many, how many failed, and how slow."""
    records = """(
        SELECT time, entity, 'spans' AS kind, status <> 'ok' AS failed, duration_us FROM spans
        UNION ALL SELECT time, entity, 'lines',
            regexp_matches(concat(level, left(message, 200)), '(?i)error|exception|fatal|fail'), 0
        FROM logs
    )"""
    points = f"""
        WITH bins AS (
            SELECT slot, entity, kind, epoch_us(time) // {_BIN} * {_BIN} AS us, count(*) AS records,
                count_if(failed) AS failed,
                sum(least(duration_us, 1e15)::BIGINT) / count(*) AS latency
            FROM {during(database, records, windows)} GROUP BY ALL
        )
        SELECT slot, entity, entity AS service, us,
            unnest([kind, 'failed ' || kind, 'latency']) AS metric,
            unnest([records, failed, latency]::DOUBLE[]) AS value
        FROM bins
    """
    return read_courses(database, f"FROM ({points}) WHERE value > 0", len(windows))


def _episode(hint: Hint, metrics: list[Course], records: list[Course]) -> tuple[Episode, bool]:
    """The episode, and whether it is strong."""
    start, end = microseconds_of(hint.window.start), microseconds_of(hint.window.end)
    end = max(end, start + _LEAST_POINTS * usual_step(metrics))
    # Across a gap in all metrics lies another recording, whose faults are not the one meant.
    parts = [part for part in recordings(metrics) if max(one.times[-1] for one in part) >= start]
    groups = list(map(completed, parts))
    counted = list(_failures_and_delays(records))
    traffic, courses = traffic_shares(metrics), chain(*groups, counted)
    found = gathered([one for own in courses for one in stretches_of(own, traffic.get(own.entity))])
    first, last = microseconds_of(hint.search.start), microseconds_of(hint.search.end)
    found = [one for one in found if one.votes >= _STRONG or start < one.end]
    possible = [
        one
        for one in found
        if first <= one.start and (one.start < last or one.start - one.step < min(end, last))
    ]
    if not possible:
        ended = tuple(_window(one) for one in found if one.end <= start)
        return Episode(hint.window.start, time_of(end), others=ended), False
    best = max(possible, key=lambda one: sqrt(one.votes) * _likelihood(one, start, end))
    rivals = [one for one in found if min(one.votes, best.votes) > max(_STRONG, best.votes / 4)]
    earlier = [one for one in rivals if one.has_ended and one.end <= best.start]
    later = [one for one in rivals if best.has_ended and one.start - one.step >= best.end]
    since = best.start - best.step + SECOND
    if start <= best.start:
        # A fault can show late, so the time given stands if it leaves normal time before it.
        firsts = (min(one.times[0] for one in group) for group in groups or [counted])
        calm = max((first for first in firsts if first < best.start), default=start)
        calm = max((calm, *(one.end for one in earlier)))
        since = max(start, min(since, (calm + best.start) // 2))
    until = (
        max(end, min(best.start + end - start, best.end, last)) if best.end > start else best.end
    )
    episode = Episode(
        time_of(max(since, min(first, start))),
        time_of(min((until, *(one.start - one.step for one in later)))),
        time_of(best.start),
        time_of(best.end) if best.has_ended else None,
        tuple(map(_window, (*earlier, *later))),
    )
    return episode, best.votes >= _STRONG


def _window(stretch: Stretch) -> Window:
    return Window(time_of(stretch.start), time_of(stretch.end))


def _likelihood(episode: Stretch, start: int, end: int) -> float:
    """How apt a person is to give this window for that episode. Pages come late, not early, and
    for trouble that lasts."""
    distance = max(start - episode.start, episode.start - episode.step - start, 0)
    near = _PAGING if episode.start <= start < episode.end else _NEAR
    nearness = 0.25 / (1 + distance / (30 * _NEAR)) + 0.75 / (1 + (distance / near) ** 2)
    aptness = nearness * min(1.0, (episode.end - episode.start) / min(end - start, _PAGING))
    if episode.end <= start:
        return aptness / 4
    return aptness / 2 if episode.start - episode.step >= end else aptness


def _failures_and_delays(records: Sequence[Course]) -> Iterator[Course]:
    """Failures are 0 wherever an entity has records and none failed."""
    counts = {(one.entity, f"failed {one.metric}"): one.times for one in records}
    for course in records:
        if course.metric == "latency":
            yield replace(course, negligible=_MILLISECOND)
        elif (times := counts.get((course.entity, course.metric))) is not None:
            values = np.zeros(len(times))
            values[np.searchsorted(times, course.times)] = course.values
            yield replace(course, times=times, values=values, negligible=1)


def _with_spans(
    episode: Episode, is_strong: bool, hint: Hint, records: Sequence[Course]
) -> Episode:
    """Where spans were captured only now and then, the window takes in the nearest capture."""
    captures = [
        Window(
            time_of(min(one.times[0] for one in part)), time_of(max(one.times[-1] for one in part))
        )
        for part in recordings([one for one in records if one.metric == "spans"])
        if sum(one.values.sum() for one in part) >= _CAPTURE_SPANS
    ]
    since = max(episode.start - _ENOUGH_SPANS / 2, hint.taken_until)
    recent = [one for one in captures if one.end > since]
    if not recent or recent[0].start >= hint.search.end:
        return episode
    own, *later = recent
    start = episode.start
    if own.end < episode.end - _ENOUGH_SPANS / 2:
        start = min(start, max(own.end - _ENOUGH_SPANS, hint.search.start))
    end = max(
        episode.end, min(own.end, own.start + _ENOUGH_SPANS * 2) if own.start > start else start
    )
    if not is_strong and own.start - start > _ENOUGH_SPANS:
        # The time was given early, and all that came before the capture would only add noise.
        start = min(own.end - _ENOUGH_SPANS, own.start + _ENOUGH_SPANS / 2)
        episode = replace(episode, onset=None, recovery=None)
    cut = (one.start for one in later if one.start > (episode.onset or start))
    return replace(episode, start=start, end=min((end, *cut)))
