"""Each series through a window, in memory, with what is needed to tell how much it changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.alerts.baseline import Integers
from rca_pipeline.alerts.windows import BUCKET, Window, during, spanning
from rca_pipeline.core.domain import UNKNOWN, Meaning
from rca_pipeline.meaning import read_meanings
from rca_pipeline.store.database import Database

Values = NDArray[np.float64]

SECOND = 1_000_000
"""Times are microseconds since 1970."""
_WARM_UP = 60 * SECOND
_MISSED_POINTS = 4
"""So many in a row are a gap, and no accident of sampling."""
FULL_MARKS, NEARLY_FULL = (1.0, 100.0), 0.95
# Amounts too small to matter: of all requests, of what the metric usually is on other entities,
# and, where that is 0, of the most that it reaches.
_OF_REQUESTS, _OF_PEERS, _OF_PEAK = 0.005, 0.1, 0.05
_MILLISECOND = {"seconds": 0.001, "milliseconds": 1, "microseconds": 1000}
_ENOUGH_TRAFFIC = 0.3
"""In points of the busiest entity."""


@dataclass(frozen=True)
class Timeline:
    entity: str
    service: str
    metric: str
    times: Integers
    values: Values
    meaning: Meaning = UNKNOWN
    forerunner: str = ""
    """For a new instance: the one whose points stand for its past."""
    negligible: float = 0.0
    """An amount that does not matter. It is added to both sides of a ratio."""
    traffic_share: float = 0.0
    """Its entity's usual requests, as a share of the busiest one's; 0 where that is unknown."""
    requests: float = 0.0
    """How many of those stand behind one point; 0 where that is unknown."""

    @cached_property
    def step(self) -> int:
        return int(quantile(np.diff(self.times), 0.5)) if len(self.times) > 1 else 0

    @cached_property
    def full_mark(self) -> float:
        """1 or 100 for a share of successes, which rests there; else 0."""
        top = float(self.values.max())
        is_share = top in FULL_MARKS and self.meaning.quantity in ("availability", "unknown")
        is_share &= self.meaning.bad != "up"
        rests = self.values[0] >= NEARLY_FULL * top or quantile(self.values, 0.5) == top
        return top if is_share and rests else 0.0

    @cached_property
    def grain(self) -> float:
        """One thing, one event a point or one request's share, where it counts them; else 0."""
        if self.meaning.resource == "successes" and self.requests:
            return self.full_mark / self.requests
        if self.meaning.quantity in ("availability", "latency") or self.full_mark:
            return 0.0
        grain = SECOND / self.step if self.meaning.kind == "counter" and self.step else 1.0
        things = self.values / grain
        is_whole = np.abs(things - things.round()) <= 0.02 * np.abs(things)
        return grain if is_whole.all() else 0.0

    def reliability(self, points: int) -> float:
        """Up to 1. A few points of a seldom called entity rest on a handful of requests."""
        is_of_requests = self.meaning.resource in ("", "successes") and self.meaning.quantity in (
            ("latency", "errors", "availability")
        )
        if self.meaning.kind == "state" or not is_of_requests or not self.traffic_share:
            return 1.0
        return min(1.0, self.traffic_share * points / _ENOUGH_TRAFFIC)

    def log_factor(self, usual: float, values: Values) -> Values:
        """The logarithm of how many times `usual` each value is. A share of successes is judged
        by its failures, since 100% to 97% is no small change."""
        if self.full_mark:
            ceiling = self.full_mark * (1 + _OF_REQUESTS)
            return np.asarray(
                np.log(max(ceiling - usual, ceiling - self.full_mark) / (ceiling - values))
            )
        small = max(self.negligible, self.grain) or 1.0
        return np.asarray(
            np.sign(values - usual)
            * np.log1p(np.abs(values - usual) / (np.minimum(np.abs(values), abs(usual)) + small))
        )

    @property
    def is_worse_low(self) -> bool:
        return bool(self.full_mark) or (
            self.meaning.bad == "down" and self.meaning.quantity != "traffic"
        )

    def only(self, kept: NDArray[np.bool_]) -> "Timeline":
        return replace(self, times=self.times[kept], values=self.values[kept])


def quantile(values: Values | Integers, share: float) -> float:
    """The point at or just below that share. Far faster than numpy's own on short series."""
    return float(np.sort(values)[int(share * (len(values) - 1))])


def runs_of(marks: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Where each run of true values starts, and where it has stopped."""
    padded = np.concatenate(([False], marks, [False]))
    edges = np.flatnonzero(padded[1:] != padded[:-1]).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def read_metrics(database: Database, windows: Sequence[Window]) -> list[list[Timeline]]:
    """For each window its metrics, with at most a point for each bucket."""
    points = f"""
        SELECT slot, entity, min(service) AS service, metric, min(epoch_us(time)) AS us,
            median(value) AS value
        FROM {during(database, "metrics", windows)} WHERE abs(value) < 1e100
        GROUP BY slot, entity, metric, {BUCKET}
    """
    meanings = read_meanings(database, f"(FROM metrics WHERE {spanning(windows).sql})")
    return [
        [
            timeline
            for timeline in found
            if timeline.meaning.quantity not in ("housekeeping", "change")
        ]
        for found in read_timelines(database, points, len(windows), meanings)
    ]


def read_timelines(
    database: Database, points: str, slots: int, meanings: Mapping[tuple[str, str], Meaning] = {}
) -> list[list[Timeline]]:
    """`points` is a query with `slot`, `entity`, `service`, `metric`, `us` and `value`."""
    table = database.sql(f"""
        SELECT slot, entity, coalesce(min(service), entity), metric, list(us), list(value::DOUBLE)
        FROM ({points}) GROUP BY slot, entity, metric ORDER BY slot, entity, metric
    """).to_arrow_table()
    lists = [column.combine_chunks() for column in table.columns[-2:]]
    times, values = (column.flatten().to_numpy() for column in lists)
    ends = np.cumsum(lists[0].value_lengths().to_numpy()).tolist()
    keys = zip(*(column.to_pylist() for column in table.columns[:4]), strict=True)
    timelines: list[list[Timeline]] = [[] for _ in range(slots)]
    for (slot, entity, service, metric), start, end in zip(keys, [0, *ends], ends, strict=False):
        order = start + np.argsort(times[start:end])
        meaning = meanings.get((entity, metric), UNKNOWN)
        timelines[slot].append(
            Timeline(entity, service, metric, times[order], values[order], meaning)
        )
    return timelines


def usual_step(timelines: Sequence[Timeline]) -> int:
    steps = [timeline.step for timeline in timelines if timeline.step]
    return int(quantile(np.array(steps), 0.5)) if steps else 0


def gap_of(step: int) -> int:
    return max(_MISSED_POINTS * step, 60 * SECOND)


def recordings(timelines: Sequence[Timeline]) -> Iterator[list[Timeline]]:
    """The stretches between gaps in all series, in order. Levels need not carry over a gap."""
    if not timelines:
        return
    times = np.unique(np.concatenate([timeline.times for timeline in timelines]))
    breaks = np.flatnonzero(np.diff(times) > gap_of(usual_step(timelines))) + 1
    for stretch in np.split(times, breaks):
        parts = (
            timeline.only((timeline.times >= stretch[0]) & (timeline.times <= stretch[-1]))
            for timeline in timelines
        )
        yield (
            [timeline for timeline in parts if len(timeline.times)]
            if len(breaks)
            else list(timelines)
        )


def completed(timelines: Sequence[Timeline]) -> list[Timeline]:
    """Each with a past where it has none of its own, and with its negligible amount."""
    by_metric = defaultdict(list)
    for timeline in timelines:
        by_metric[timeline.metric].append(timeline)
    born: dict[str, int] = {}
    for timeline in timelines:
        born[timeline.entity] = min(born.get(timeline.entity, timeline.times[0]), timeline.times[0])
    first, step = min(born.values(), default=0), usual_step(timelines)
    rates, counted = _usual_requests(timelines)
    widest = max(rates.values(), key=len, default=Counter())
    busiest = max(widest.values(), default=0) or 1
    done = []
    for peers in by_metric.values():
        whole = [_with_past(peer, peers, born[peer.entity], first, step) for peer in peers]
        typical = quantile(np.abs([quantile(peer.values, 0.2) for peer in whole]), 0.5)
        small = _OF_PEERS * typical or _OF_PEAK * max(np.abs(peer.values).max() for peer in whole)
        for timeline in whole:
            negligible, requests = small, widest[timeline.entity]
            if timeline.meaning.quantity == "errors" and timeline.meaning.resource != "network":
                # Failures are set against the requests, if the same counter tells of those.
                successes = rates[timeline.metric.partition("{")[0]][timeline.entity]
                negligible = _OF_REQUESTS * successes or min(
                    small, _OF_REQUESTS * requests or small
                )
            if timeline.meaning.quantity == "latency":
                negligible = max(negligible, _MILLISECOND.get(timeline.meaning.unit, 0))
            share, number = requests / busiest, counted[timeline.entity]
            done.append(
                replace(timeline, negligible=negligible, traffic_share=share, requests=number)
            )
    return done


def _usual_requests(
    timelines: Sequence[Timeline],
) -> tuple[defaultdict[str, Counter[str]], Counter[str]]:
    """Each entity's, by the metric without its labels; and in one point, where they are counted."""
    usual: defaultdict[str, Counter[str]] = defaultdict(Counter)
    counted: Counter[str] = Counter()
    for timeline in timelines:
        if timeline.meaning.quantity == "traffic" and not timeline.meaning.resource:
            rate = max(quantile(timeline.values, 0.75), 0)
            usual[timeline.metric.partition("{")[0]].update({timeline.entity: rate})
            counted[timeline.entity] += round(rate / timeline.grain) if timeline.grain else 0
    return usual, counted


def _with_past(
    timeline: Timeline, peers: Sequence[Timeline], born: int, first: int, step: int
) -> Timeline:
    began, gap = int(timeline.times[0]), gap_of(timeline.step or step)
    if began - first < gap or not step:
        return timeline
    elders = [
        peer for peer in peers if peer.service == timeline.service and peer.times[0] < began - gap
    ]
    if elders and born - first >= gap:
        # The one that it replaced has stopped; failing that, any sibling will do.
        elder = min(elders, key=lambda peer: abs(peer.times[-1] - began))
        past = elder.only(elder.times < began)
        if timeline.times[-1] > began + 2 * _WARM_UP:
            timeline = timeline.only(timeline.times >= began + _WARM_UP)
        timeline, times, values = (
            replace(timeline, forerunner=elder.entity),
            past.times,
            past.values,
        )
    elif _begins_with_trouble(timeline.meaning):
        times = np.arange(began - (timeline.step or step), first, -(timeline.step or step))[::-1]
        values = np.zeros(len(times))
    else:
        return timeline
    return replace(
        timeline, times=np.append(times, timeline.times), values=np.append(values, timeline.values)
    )


def _begins_with_trouble(meaning: Meaning) -> bool:
    """Counts of failures, restarts or waiters are often not reported until there is one."""
    is_count = meaning.quantity in ("errors", "availability", "backlog")
    return meaning.bad == "up" and (is_count or meaning.resource in ("locks", "threads"))
