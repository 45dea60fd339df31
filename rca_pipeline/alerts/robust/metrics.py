"""Metrics that leave their usual range, by far or for long, each against its own noise."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from math import exp, log, sqrt

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.alerts.baseline import Norm, Norms, Quiet, Series, quiet_rows
from rca_pipeline.alerts.robust.merging import merge
from rca_pipeline.alerts.timelines import (
    FULL_MARKS,
    NEARLY_FULL,
    SECOND,
    Timeline,
    Values,
    completed,
    gap_of,
    quantile,
    read_metrics,
    recordings,
)
from rca_pipeline.alerts.windows import LEAD_IN, Episode, Window, by_slot, find_all_hosts
from rca_pipeline.core.domain import Alert
from rca_pipeline.core.times import microseconds_of, time_of
from rca_pipeline.store.database import Database

JUST_BEFORE = timedelta(minutes=30)
QUANTILES = (0, 0.01, 0.15, 0.5, 0.85, 0.99, 1)
_BEYOND = 3
"""In deviations: a point this far out counts towards an alert."""
_TAIL = 2.33
"""The deviations between the middle of a bell curve and its 99th percentile."""
_SWING = 1.5
"""The deviations that a bell curve often swings to."""
_HEAVIEST_TAIL = 3
_POINTS_FOR_HALF_THE_TRUST = 20
"""A handful of points says next to nothing of a spread, and a few dozen say most of it."""
_LASTING = 180 * SECOND
"""Points this far apart are taken for independent, and a shift this long for more than a burst."""

_MOST_POINTS = 20_000_000
_LEAST_SIZE, _SERIES_AT_LEAST_SIZE = 5, 100
"""More series have more chances to stray, so each must go further."""
_OFTEN = 0.2
"""A level is usual if this share of the baseline's five minutes have a minute at it."""


def norm_of(points: int, *levels: float, swings: tuple[float, float] | None = None) -> Norm:
    """From the QUANTILES. Each side has its own deviation: few metrics are bell-shaped.

    Its bounds are the levels that it often swings to, and twice as far as its widest spikes.
    """
    least, median, most = levels[0], levels[3], levels[-1]
    # A share of successes that rests at or near its full mark has no wobble to allow for.
    is_full = most in FULL_MARKS and median >= NEARLY_FULL * most
    floor = abs(median) * (0.001 if is_full else 0.01 + 0.1 / points)

    def deviation(body: float, tail: float, extreme: float) -> float:
        # A sparse series has no tail to speak of, only spikes.
        of_body = max(abs(body - median) / 1.04, floor)
        of_tail = (abs(tail - median) or abs(extreme - median)) / _TAIL
        # A tail far heavier than the body is a fault that got into the quiet time.
        return max(min(of_tail, _HEAVIEST_TAIL * of_body or of_tail), floor) * (1 + 5 / points)

    below, above = deviation(*levels[2::-1]), deviation(*levels[4:])
    bounds = (2 * least - median, *(swings or (median, median)), 2 * most - median)
    return Norm(points, median, below or above, above or below, bounds)


def recording_of(timelines: list[Timeline], window: Window) -> list[Timeline]:
    """The completed timelines of the stretch without gaps that has most of the window."""
    start = microseconds_of(window.start)

    def points_inside(part: list[Timeline]) -> int:
        return sum(int((timeline.times >= start).sum()) for timeline in part)

    return completed(max(recordings(timelines), key=points_inside, default=[]))


def expected(timeline: Timeline, norms: Norms, window: Window) -> tuple[Norm, Norm] | None:
    """What is normal against a fall and against a rise, from the baseline and the time just
    before the window. A level that either of them has is no news."""
    times = timeline.times
    is_before = times < microseconds_of(window.start)
    for other in window.others if isinstance(window, Episode) else ():
        outside = (times < microseconds_of(other.start)) | (times >= microseconds_of(other.end))
        is_before &= outside if (is_before & outside).any() else True
    before = np.sort(timeline.values[is_before])
    wide = norms.get(Series("level", timeline.forerunner or timeline.entity, timeline.metric))
    if not len(before):
        return wide and (wide, wide)
    places = np.array(QUANTILES) * (len(before) - 1)
    near = norm_of(len(before), *np.interp(places, np.arange(len(before)), before).tolist())
    if not wide:
        return near, near
    trust = 1 / (1 + (_POINTS_FOR_HALF_THE_TRUST / len(before)) ** 2)

    def blend(own: float, other: float) -> float:
        return float(own**trust * other ** (1 - trust)) if own and other else other or own

    both = wide._replace(below=blend(near.below, wide.below), above=blend(near.above, wide.above))
    lately = timeline.values[is_before & (times >= microseconds_of(window.start - LEAD_IN))]
    levels = (quantile(lately, 0.5) if len(lately) > 4 else near.center, near.center, wide.center)
    return both._replace(center=min(levels)), both._replace(center=max(levels))


def limit(timeline: Timeline, norm: Norm, side: int) -> float:
    """The value beyond which a point counts towards an alert."""
    deviation = norm.above if side > 0 else norm.below
    floor = max(timeline.grain / 2, 0 if norm.center else timeline.negligible / 4)
    of_swings = side * (norm.bounds[1 if side < 0 else -2] - norm.center) / _SWING
    return norm.center + side * _BEYOND * max(deviation, floor, of_swings)


def excursion(timeline: Timeline, norms: Norms, window: Window, least_size: float) -> Alert | None:
    """The larger of its fall and its rise, if that is of this size."""
    wide = norms.get(Series("level", timeline.entity, timeline.metric))
    if wide and (timeline.values == wide.center).all():
        return None
    # A new instance has had less time to fill its memory and caches.
    may_fall = timeline.is_worse_low or not timeline.forerunner
    may_rise = (timeline.meaning.quantity, timeline.meaning.bad) != ("availability", "down")
    found = [
        alert
        for side, norm in zip((-1, 1), expected(timeline, norms, window) or (), strict=False)
        if (may_rise if side > 0 else may_fall)
        and (alert := _departure(timeline, norm, side, window, least_size))
    ]
    return max(found, key=lambda alert: alert.count * (alert.size or 0), default=None)


def _departure(
    timeline: Timeline, norm: Norm, side: int, window: Window, least_size: float
) -> Alert | None:
    inside, edge = timeline.times >= microseconds_of(window.start), limit(timeline, norm, side)
    times, values = timeline.times[inside], timeline.values[inside]
    is_beyond = side * (values - edge) > 0
    if not is_beyond.any():
        return None
    # Noise multiplies, so a rise is measured by its logarithm.
    away: Values = np.append(values, edge) - norm.center
    if side > 0 and not timeline.full_mark:
        away = timeline.log_factor(norm.center, np.append(values, edge))
    sizes = _BEYOND * away[:-1] / (away[-1] or side * np.finfo(float).eps)
    run = _densest(is_beyond)
    typical = quantile(sizes[run], 0.75)
    run = run[np.argmax(sizes[run] >= typical / 3) :]
    size = typical * sqrt(min(len(run), 1 + (len(run) - 1) * timeline.step / _LASTING))
    peak = values[run[sizes[run].argmax()]]
    is_usual_spike = size < 2 * least_size or norm.bounds[0] <= peak <= norm.bounds[-1]
    if size < least_size or (len(run) == 1 and is_usual_spike):
        return None
    swing = side * max(side * norm.center, side * norm.bounds[1 if side < 0 else -2])
    shift = max(quantile(side * timeline.log_factor(swing, values[run]), 0.75), 0)
    is_event = timeline.meaning.resource == "restarts"
    shift *= 1.0 if is_event else _lasting(timeline.step, times, int(is_beyond.sum()), window)
    against = f", against {timeline.forerunner}" if timeline.forerunner else ""
    return Alert(
        "",
        "metric",
        time_of(times[run[0]]),
        timeline.entity,
        timeline.metric,
        "up" if side > 0 else "down",
        size=round(min(size, 1e9), 1),
        count=len(run),
        message=f"{_figure(norm.center)} -> {_figure(peak)}{against}",
        factor=exp(min(shift, 20)),
        meaning=timeline.meaning,
    )


def _densest(marks: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The places of the marks in the stretch where they most outnumber the gaps."""
    totals = np.append(0, np.cumsum(np.where(marks, 2, -1)))
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    first = int(totals[:stop].argmin())
    return first + np.flatnonzero(marks[first:stop])


def _lasting(step: int, times: NDArray[np.int64], beyond: int, window: Window) -> float:
    """1 for a shift that holds for minutes, or for half of the fault; less for a burst."""
    span = (window.onset, window.recovery) if isinstance(window, Episode) else (None, None)
    since, until = microseconds_of(span[0] or window.start), microseconds_of(span[1] or window.end)
    points = int(((times >= since) & (times < until)).sum())
    return min(1.0, max(2 * beyond / max(points, 2), beyond * step / _LASTING))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def fit_all(database: Database, quiets: Sequence[Quiet]) -> list[Norms]:
    rows = quiet_rows(database, "metrics", [quiet.thinned(_MOST_POINTS) for quiet in quiets])
    query = f"""
        WITH points AS MATERIALIZED (
            SELECT slot, entity, metric, epoch_us(time) // 60000000 AS minute, value
            FROM {rows} WHERE abs(value) < 1e100
        ),
        minutes AS (
            SELECT slot, entity, metric, minute, median(value) AS value FROM points GROUP BY ALL
        ),
        swings AS (
            SELECT slot, entity, metric, -quantile_disc(-low, {1 - _OFTEN}),
                quantile_disc(high, {1 - _OFTEN}), count(*)
            FROM (
                SELECT slot, entity, metric, min(value) AS low, max(value) AS high
                FROM minutes GROUP BY slot, entity, metric, minute // 5
            )
            GROUP BY ALL
        )
        FROM (
            SELECT slot, entity, metric, count(*), quantile_cont(value, {list(QUANTILES)})
            FROM points GROUP BY ALL
        )
        JOIN swings USING (slot, entity, metric)
    """
    return [
        {
            Series("level", entity, metric): norm_of(
                points, *levels, swings=(low, high) if spells * _OFTEN >= 1 else None
            )
            for entity, metric, points, levels, low, high, spells in found
        }
        for found in by_slot(database, query, len(quiets))
    ]


def detect_all(
    database: Database, norms: Sequence[Norms], windows: Sequence[Window]
) -> list[list[Alert]]:
    timelines = read_metrics(database, [window.widened(JUST_BEFORE) for window in windows])
    return list(map(_alerts, timelines, norms, windows, find_all_hosts(database, windows)))


def _alerts(
    timelines: list[Timeline], norms: Norms, window: Window, hosts: Mapping[str, str | None]
) -> list[Alert]:
    timelines = recording_of(timelines, window)
    least_size = sqrt(_LEAST_SIZE**2 + 2 * log(max(len(timelines) / _SERIES_AT_LEAST_SIZE, 1)))
    kin = defaultdict(list)
    for timeline in timelines:
        is_latency = timeline.meaning.quantity == "latency"
        measure = timeline.entity, _unnumbered(timeline.metric) if is_latency else timeline.metric
        kin[measure].append((timeline, excursion(timeline, norms, window, least_size)))
    alerts = [alert for family in kin.values() for alert in _tempered(family)]
    return [
        *merge(_once_for_a_host(alerts, hosts), _measure_the_same),
        *_silences(timelines, window),
    ]


def _tempered(family: Sequence[tuple[Timeline, Alert | None]]) -> Iterator[Alert]:
    """Percentiles of one measure share their mean factor, since a tail alone says less than all."""
    for timeline, alert in ((timeline, alert) for timeline, alert in family if alert):
        shift = sum(
            log(own.factor or 1) if own and own.kind == alert.kind else _followed(other, alert)
            for other, own in family
        )
        shift *= timeline.reliability(alert.count) / len(family)
        yield replace(alert, factor=round(exp(shift), 2))


def _followed(timeline: Timeline, alert: Alert) -> float:
    """How far a series with no alert of its own moved the same way meanwhile, as a logarithm."""
    first = int(np.searchsorted(timeline.times, microseconds_of(alert.time)))
    before, meanwhile = timeline.values[:first], timeline.values[first : first + alert.count]
    if not len(before) or not len(meanwhile):
        return 0.0
    moved = quantile(timeline.log_factor(quantile(before, 0.5), meanwhile), 0.5)
    return min(max(moved if alert.kind == "up" else -moved, 0.0), log(alert.factor or 1))


def _silences(timelines: Sequence[Timeline], window: Window) -> Iterator[Alert]:
    """Entities whose every series stopped while others went on, and that nothing replaced."""
    last: dict[str, Timeline] = {}
    for timeline in sorted(timelines, key=lambda timeline: timeline.times[-1]):
        last[timeline.entity] = timeline
    renewed = {timeline.service for timeline in timelines if timeline.forerunner}
    end = max((timeline.times[-1] for timeline in timelines), default=0)
    for timeline in last.values():
        missed, gap = timeline.times[-1] + timeline.step, gap_of(timeline.step)
        is_steady = len(timeline.times) > 2 and np.diff(timeline.times).max() < gap
        is_news = missed >= microseconds_of(window.start) and timeline.service not in renewed
        if is_steady and is_news and end - timeline.times[-1] >= gap:
            where = (time_of(missed), timeline.entity, "all metrics", "vanished")
            yield Alert("", "metric", *where, message="no longer reported")


def _once_for_a_host(alerts: Iterable[Alert], hosts: Mapping[str, str | None]) -> list[Alert]:
    """Pods of one host that report the very same readings are repeating the host's metric."""
    copies = defaultdict(list)
    for alert in alerts:
        copies[alert.signal, alert.message].append(alert)
    # Whole numbers, such as a count of restarts, agree by chance.
    repeated = [key for key, same in copies.items() if len(same) > 1 and "." in (key[1] or "")]
    for key in repeated:
        places = {host for alert in copies[key] if (host := hosts.get(alert.entity))}
        if len(places) == 1:
            copies[key] = [replace(alert, entity=min(places)) for alert in copies[key]]
    return [alert for same in copies.values() for alert in same]


def _measure_the_same(alert: Alert, other: Alert) -> bool:
    """True for two percentiles of latency, or for CPU use in cores and in percent."""
    meanings = {(m.quantity, m.resource, m.peer, m.waiting) for m in (alert.meaning, other.meaning)}
    is_known = alert.meaning.quantity != "unknown"
    return len(meanings) == 1 and (
        is_known or _unnumbered(alert.signal) == _unnumbered(other.signal)
    )


def _unnumbered(metric: str) -> str:
    return re.sub(r"[\d.]+", "", metric)
