"""Finding when a fault began, given a time that is only a hint.

It needs no baseline: faults make series worse, so each series' better values stand for normal.
Every stretch in which a series is much worse votes for its own start. Votes that fall together
are an outbreak, and a strong outbreak near the hint is the fault.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import chain, pairwise
from math import log, sqrt

import numpy as np

from rca_pipeline.alerts.timelines import (
    SECOND,
    Timeline,
    completed,
    gap_of,
    quantile,
    read_metrics,
    read_timelines,
    recordings,
    runs_of,
)
from rca_pipeline.alerts.windows import Episode, Window, during, in_batches
from rca_pipeline.core.domain import HISTORY, Meaning
from rca_pipeline.core.times import microseconds_of, time_of
from rca_pipeline.meaning import TROUBLE
from rca_pipeline.store.database import Database

STRONG = log(20)
"""The votes that it takes to be a fault of its own, apart from the window that was given."""
_LEAST_FACTOR, _MOST_FACTOR = log(1.3), log(30)
_LEAST_VOTES = log(2)
"""One series that doubles, and stays so."""
_OF_LOAD = 0.25
"""What a rise in requests counts for. Load comes and goes without any fault."""
_TOGETHER = 30 * SECOND
_LULL = 20 * SECOND
_SPREAD, _SLOW_SPREAD = 90 * SECOND, 300 * SECOND
"""How long a fault may take to reach others: once it is felt anywhere, and until it is."""
_EFFECTS = ("latency", "errors", "availability")

LOOK_BACK = timedelta(minutes=30)
_NORMAL_BEFORE = timedelta(minutes=30)
_MILLISECOND = SECOND // 1000
_BIN = 10 * SECOND
_NEAR = 60 * SECOND
_PAGING = 180 * SECOND
"""How long trouble usually lasts before anyone is told."""
_CAPTURE_SPANS = 1000
_ENOUGH_SPANS = timedelta(minutes=2)


@dataclass(frozen=True)
class Stretch:
    """A time in which one series was worse than usual."""

    start: int
    end: int
    step: int
    """The fault began up to this long before `start`."""
    votes: float
    has_ended: bool
    entity: str = ""
    is_effect: bool = False
    """Whether the entity's users feel it."""
    repeats: int = 1
    """How often the series was bad. What is often bad says little by being bad again."""


@dataclass(frozen=True)
class Outbreak(Stretch):
    """Stretches that began together, with those that followed from them."""

    members: tuple[Stretch, ...] = ()

    @property
    def severity(self) -> float:
        """The votes that it would have had as the first of its kind."""
        return sqrt(sum(stretch.votes**2 * stretch.repeats for stretch in self.members))


def stretches_of(timeline: Timeline) -> Iterator[Stretch]:
    times, values, step, meaning = timeline.times, timeline.values, timeline.step, timeline.meaning
    if len(values) < 3 or values.min() == values.max() or meaning.waiting:
        return
    side = -1 if timeline.is_worse_low else 1
    usual = side * quantile(side * values, 0.2)
    worse = side * timeline.log_factor(usual, values)
    noise = quantile(np.abs(np.diff(values)), 0.25)
    is_bad = worse > max(_LEAST_FACTOR, worse.max() / 4)
    runs = runs_of(is_bad & (side * (values - usual) > 10 * noise))
    resumed = np.flatnonzero(np.diff(times) > gap_of(step)) + 1
    runs = _broken(_bridged(runs, _LULL // step), resumed.tolist())
    bearing = _OF_LOAD if meaning.quantity == "traffic" and not meaning.resource else 1.0
    about = timeline.entity, meaning.quantity in _EFFECTS, len(runs)
    for first, stop in runs:
        # A lone point is a spike, unless it is the newest and stands for minutes.
        if first and (stop - first > 1 or (stop == len(times) and step > 4 * _TOGETHER)):
            lasted = min(1.0, (stop - first) * step / (2 * _TOGETHER))
            votes = min(quantile(worse[first:stop], 0.5), _MOST_FACTOR) * lasted / sqrt(len(runs))
            votes *= bearing * timeline.reliability(stop - first)
            end = int(times[stop - 1] + step)
            yield Stretch(int(times[first]), end, step, votes, stop < len(times), *about)


def _bridged(runs: Sequence[tuple[int, int]], lull: int) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, stop in runs:
        joined.append(
            (joined.pop()[0] if joined and first - joined[-1][1] <= lull else first, stop)
        )
    return joined


def _broken(runs: Sequence[tuple[int, int]], resumed: Sequence[int]) -> list[tuple[int, int]]:
    """Cut where the series pauses, since bad points on both sides say nothing of the pause."""
    cuts = ([first, *(at for at in resumed if first < at < stop), stop] for first, stop in runs)
    return [pair for edges in cuts for pair in pairwise(edges)]


def outbreaks(stretches: Sequence[Stretch]) -> list[Outbreak]:
    """In order of time. What begins while another lasts is part of it, unless it stands apart."""
    found: list[Outbreak] = []
    for burst in sorted(_bursts(stretches), key=lambda burst: burst.start):
        lasting = [other for other in found if burst.start < other.end]
        if source := next((o for o in reversed(lasting) if not _stands_apart(burst, o)), None):
            found[found.index(source)] = _joined(source, burst)
        else:
            found.append(burst)
    return found


def _bursts(stretches: Sequence[Stretch]) -> Iterator[Outbreak]:
    """Those that begin together, the strongest group first."""
    left = sorted(stretches, key=lambda stretch: stretch.start)
    while left:
        starts, steps, weights = np.array([(s.start, s.step, s.votes**2) for s in left]).T
        totals = np.append(0, np.cumsum(weights))
        stops = np.searchsorted(starts, starts + np.maximum(steps, _TOGETHER), "right")
        first = int((totals[stops] - totals[:-1]).argmax())
        group, weights = left[first : stops[first]], weights[first : stops[first]]
        if (votes := _votes(group)) < _LEAST_VOTES:
            return
        # It begins with its first weighty stretch, and is over when most of the weight is.
        opener = group[int((weights >= weights.max() / 9).argmax())]
        by_end = np.argsort([stretch.end for stretch in group], kind="stable")
        closer = group[by_end[np.searchsorted(np.cumsum(weights[by_end]), 0.6 * votes**2)]]
        yield Outbreak(
            opener.start, closer.end, opener.step, votes, closer.has_ended, members=(*group,)
        )
        del left[first : stops[first]]


def _stands_apart(later: Outbreak, earlier: Outbreak) -> bool:
    """A fault spreads to those who depend on it at once. So it is a second fault that strikes
    new entities minutes later, or that is far stronger."""
    if later.votes > 2 * earlier.votes:
        return True
    struck = {stretch.entity for stretch in earlier.members if stretch.votes >= _LEAST_VOTES}
    fresh = _votes([stretch for stretch in later.members if stretch.entity not in struck])
    gap = later.start - later.step - earlier.start
    least_gap = _SPREAD if _is_felt(earlier) else _SLOW_SPREAD
    return gap >= least_gap and fresh >= max(STRONG / 2, earlier.votes / 3)


def _is_felt(outbreak: Outbreak) -> bool:
    return _votes([stretch for stretch in outbreak.members if stretch.is_effect]) >= _LEAST_VOTES


def _joined(earlier: Outbreak, later: Outbreak) -> Outbreak:
    lead = max(earlier, later, key=lambda outbreak: outbreak.votes)
    members = (*earlier.members, *later.members)
    return Outbreak(
        earlier.start, lead.end, earlier.step, lead.votes, lead.has_ended, members=members
    )


def _votes(stretches: Sequence[Stretch]) -> float:
    return sqrt(sum(stretch.votes**2 for stretch in stretches))


def still_troubled(before: Sequence[Outbreak], own: Outbreak) -> tuple[str, ...]:
    """The entities that strong earlier outbreaks held when `own` began, and that it spared."""
    held = {
        stretch.entity
        for outbreak in before
        for stretch in outbreak.members
        if _is_felt(outbreak) and stretch.votes >= STRONG / 2
        if stretch.start < own.start and own.start + _TOGETHER < stretch.end
    }
    spared = held - {stretch.entity for stretch in own.members if stretch.votes >= _LEAST_VOTES / 2}
    return tuple(sorted(spared))


def find_episodes(
    database: Database, windows: Sequence[Window], lookback: timedelta = LOOK_BACK
) -> list[Episode]:
    """For each window, the one to examine. Where nothing stands out it is the one given.

    The onset may lie `lookback` before it, or further back for a fault that still goes on.
    """
    if not lookback:
        return [Episode(window.start, window.end) for window in windows]

    def search(asked: Sequence[Window], reach: timedelta) -> dict[Window, Episode]:
        def search_batch(batch: Sequence[Window]) -> list[Episode]:
            read = [window.widened(reach) for window in batch]
            found = zip(
                batch, read_metrics(database, read), _read_records(database, read), strict=True
            )
            return [_episode(window, lookback, *timelines) for window, *timelines in found]

        episodes = in_batches(database, asked, lambda window: window.widened(reach), search_batch)
        return dict(zip(asked, episodes, strict=True))

    near = search(windows, lookback + _NORMAL_BEFORE)
    # An outage that fills most of what was read looks normal, so a calm window gets a longer view.
    far = search([window for window in near if not near[window].onset], HISTORY)
    older = {
        window: episode
        for window, episode in far.items()
        if episode.onset and episode.onset < window.start - lookback
    }
    return [older.get(window, near[window]) for window in windows]


def _read_records(database: Database, windows: Sequence[Window]) -> list[list[Timeline]]:
    """Each entity's logs and spans as series: how many, how many failed, and how slow."""
    records = f"""(
        SELECT time, entity, 'spans' AS kind, status <> 'ok' AS failed, duration_us FROM spans
        UNION ALL SELECT time, entity, 'lines',
            regexp_matches(concat(level, left(message, 200)), '(?i){TROUBLE}'), 0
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
    return read_timelines(database, f"FROM ({points}) WHERE value > 0", len(windows))


def _episode(
    given: Window, lookback: timedelta, metrics: list[Timeline], records: list[Timeline]
) -> Episode:
    start, end = microseconds_of(given.start), microseconds_of(given.end)
    # Across a gap in all metrics lies another recording, whose faults are not the one meant.
    parts = [part for part in recordings(metrics) if max(t.times[-1] for t in part) >= start]
    groups = list(map(completed, parts))
    counted = list(_failures_and_delays(records))
    found = outbreaks([part for own in chain(*groups, counted) for part in stretches_of(own)])
    found = [outbreak for outbreak in found if outbreak.severity >= STRONG or start < outbreak.end]
    first = microseconds_of(given.start - lookback)
    possible = [
        outbreak
        for outbreak in found
        if (first <= outbreak.start and (start < outbreak.end or outbreak.votes >= STRONG))
        or (outbreak.votes >= STRONG / 2 and not outbreak.has_ended)
    ]
    if not possible:
        ended = tuple(_window(o) for o in found if o.end <= start and o.votes >= STRONG)
        return _with_spans(Episode(given.start, given.end, others=ended), records)
    best = max(possible, key=lambda o: sqrt(o.votes) * _likelihood(o, start, end))
    rivals = [o for o in found if min(o.severity, best.severity) > max(STRONG, best.votes / 4)]
    earlier = [o for o in rivals if o.has_ended and o.end <= best.start]
    later = [o for o in rivals if best.has_ended and o.start - o.step >= best.end]
    since = best.start - best.step + SECOND
    if start <= best.start:
        # A fault can show late, so the time given stands if it leaves normal time before it.
        firsts = (min(own.times[0] for own in group) for group in groups or [counted])
        calm = max((first for first in firsts if first < best.start), default=start)
        calm = max((calm, *(outbreak.end for outbreak in earlier)))
        since = max(start, min(since, (calm + best.start) // 2))
    until = min(end if best.end > start else best.end, end, *(o.start - o.step for o in later))
    lasting = [o for o in found if o.start < best.start < o.end]
    # Faults that came and went while this one lasted are not the one meant, and stay outside.
    if passed := [o for o in rivals if best.start < o.start and o.end < min(start, best.end)]:
        since = min(start, max(o.end for o in passed) + _NEAR // 2)
        earlier.append(replace(best, end=since))
    episode = Episode(
        time_of(since),
        time_of(until),
        time_of(best.start),
        time_of(best.end) if best.has_ended else None,
        tuple(map(_window, (*earlier, *later))),
        still_troubled(lasting, best),
    )
    return _with_spans(episode, records)


def _window(outbreak: Outbreak) -> Window:
    return Window(time_of(outbreak.start), time_of(outbreak.end))


def _likelihood(outbreak: Outbreak, start: int, end: int) -> float:
    """How apt a person is to give this window for that outbreak. Pages come late, not early, and
    for trouble that lasts."""
    distance = max(start - outbreak.start, outbreak.start - outbreak.step - start, 0)
    near = _PAGING if outbreak.start <= start < outbreak.end else _NEAR
    nearness = 0.25 / (1 + distance / (30 * _NEAR)) + 0.75 / (1 + (distance / near) ** 2)
    aptness = nearness * min(1.0, (outbreak.end - outbreak.start) / min(end - start, _PAGING))
    return aptness / 4 if outbreak.end <= start else aptness


def _failures_and_delays(records: Sequence[Timeline]) -> Iterator[Timeline]:
    """Failures are 0 wherever an entity has records and none failed."""
    counts = {(own.entity, f"failed {own.metric}"): own.times for own in records}
    for timeline in records:
        if timeline.metric == "latency":
            yield replace(timeline, negligible=_MILLISECOND, meaning=Meaning(quantity="latency"))
        elif (times := counts.get((timeline.entity, timeline.metric))) is not None:
            values = np.zeros(len(times))
            values[np.searchsorted(times, timeline.times)] = timeline.values
            failures = Meaning(quantity="errors")
            yield replace(timeline, times=times, values=values, negligible=1, meaning=failures)


def _with_spans(episode: Episode, records: Sequence[Timeline]) -> Episode:
    """Where spans were captured only now and then, the window takes in the nearest capture."""
    for part in recordings([timeline for timeline in records if timeline.metric == "spans"]):
        last = time_of(max(timeline.times[-1] for timeline in part))
        is_capture = sum(timeline.values.sum() for timeline in part) >= _CAPTURE_SPANS
        if (
            is_capture
            and episode.start - _ENOUGH_SPANS / 2 < last < episode.end - _ENOUGH_SPANS / 2
        ):
            return replace(episode, start=min(episode.start, last - _ENOUGH_SPANS))
    return episode
