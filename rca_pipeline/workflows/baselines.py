"""Published rankers that need no model: n-sigma, BARO, PageRank, the largest shift, PRISM and
PetShop's traversal. They share an incident's raw metrics, split into the normal and the judged.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rca_pipeline.core.domain import Attempt, Case, Hypothesis, KnowsFaultFree, Meaning
from rca_pipeline.meaning import read_meanings
from rca_pipeline.store.database import open_database
from rca_pipeline.study.arms import Arm, workflow
from rca_pipeline.workflows.triage.signs import Sign, fault_fits, series_sign, sign_of
from rca_pipeline.workflows.triage.workflow import answer_with

Values = NDArray[np.float64]
Times = NDArray[np.int64]
"""Microseconds since 1970."""

REFERENCE = timedelta(minutes=15)
"""How much of the time before an incident is taken as normal."""
_LEAST_GAP_US = 120_000_000
_STEPS_IN_A_GAP = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

DAMPING = 0.85
_NO_SPREAD = 10 * np.finfo(float).eps
QUALITY = ("latency", "errors", "availability")
"""The quantities that tell how well a component answers."""
_FLAT = 1e-9
"""A deviation below this share of the mean is rounding."""
TRAVERSAL_THRESHOLD = 5
"""In median absolute deviations, scaled to match a normal distribution's deviation."""
_MAD_TO_DEVIATION = 1.4826
_LEAST_NORMAL_POINTS = 10
_UNBOUNDED = 1e9
"""The size of any change in a series that mostly stood still. The authors' is infinite, and their
ties fall by chance; here standard deviations are added to break them."""
_CALLS = ("control_flow", "data_flow")


@dataclass(frozen=True)
class Series:
    entity: str
    metric: str
    meaning: Meaning
    normal_times: Times
    normal: Values
    times: Times
    during: Values


def series_of(case: Case) -> list[Series]:
    """Normal is the source's fault-free run if it has series, or else the time just before."""
    if case.telemetry is None:
        raise ValueError("this baseline reads raw metrics, and the dataset has only alerts")
    if "metric" not in case.modalities:
        return []
    start, telemetry = case.incident.start, case.telemetry
    points = telemetry.between("metric", start - REFERENCE, case.incident.end)
    times, start_us = _times(points), round(start.timestamp() * 1e6)
    is_before = times < start_us
    normal = points.filter(is_before & (times >= _unbroken_since(times[is_before])))
    if isinstance(telemetry, KnowsFaultFree) and (run := telemetry.fault_free("metric")).num_rows:
        normal = run
    before, during = _by_series(normal), _by_series(points.filter(~is_before))
    nothing = (np.empty(0, np.int64), np.empty(0))
    with open_database() as database:
        database.register("metrics", pa.concat_tables([normal, points]))
        meanings = read_meanings(database, facts=case.facts)
    return [
        Series(*name, meanings[name], *before.get(name, nothing), *during.get(name, nothing))
        for name in sorted(before.keys() | during.keys())
    ]


def filled(every: Sequence[Series]) -> Iterator[Series]:
    """As the columns of one table: a missing value is the last known one, or else 0.

    Where entities are sampled at different moments, each has a table of its own.
    """
    tables = defaultdict(list)
    moments = len(_grid(every)[1])
    is_aligned = 2 * max((len(series.times) for series in every), default=0) > moments
    for series in every:
        tables["" if is_aligned else series.entity].append(series)
    for columns in tables.values():
        normal_times, times = _grid(columns)
        for series in columns:
            normal = _carried(normal_times, series.normal_times, series.normal, 0.0)
            during = _carried(
                times, series.times, series.during, normal[-1] if len(normal) else 0.0
            )
            yield replace(
                series, normal_times=normal_times, normal=normal, times=times, during=during
            )


def _grid(every: Sequence[Series]) -> tuple[Times, Times]:
    nothing = np.empty(0, np.int64)
    return (
        np.unique(np.concatenate([nothing, *(series.normal_times for series in every)])),
        np.unique(np.concatenate([nothing, *(series.times for series in every)])),
    )


def _carried(grid: Times, times: Times, values: Values, first: float) -> Values:
    return np.concatenate([[first], values])[np.searchsorted(times, grid, "right")]


def _unbroken_since(times: Times) -> int:
    """The first time after the last pause in all metrics. What lies before it is another
    recording, which may well end in a fault of its own."""
    moments = np.unique(times)
    if len(steps := np.diff(moments)) == 0:
        return 0
    after_gaps = moments[1:][steps > max(_LEAST_GAP_US, _STEPS_IN_A_GAP * float(np.median(steps)))]
    return int(after_gaps[-1]) if len(after_gaps) else 0


def _times(points: pa.Table) -> Times:
    return np.asarray(points["time"].cast(pa.int64()).to_numpy())


def _by_series(points: pa.Table) -> dict[tuple[str, str], tuple[Times, Values]]:
    import polars as pl

    frame = pl.DataFrame(points.select(["entity", "metric", "time", "value"]))
    frame = frame.filter(pl.col("value").is_finite()).cast({"time": pl.Int64}).sort("time")
    groups = frame.group_by("entity", "metric").agg("time", "value", size=pl.len())
    times, values = (groups[name].explode().to_numpy() for name in ("time", "value"))
    ends = groups.select("entity", "metric", "size", end=pl.col("size").cum_sum())
    return {
        (entity, metric): (times[end - size : end], values[end - size : end])
        for entity, metric, size, end in ends.iter_rows()
    }


class Scored(NamedTuple):
    series: Series
    score: float
    description: str
    is_up: bool = True
    point: int = 0
    """The position in `series.during` that gave the score."""


def blame(case: Case, scored: Iterable[Scored]) -> Attempt:
    """Each candidate ranks by its best series. An instance may stand for its service.

    The rivals rank locations; so that every task can be scored, the fault type is triage's reading
    of the series that scored highest.
    """
    open_candidates = set(case.candidates)
    hypotheses: list[Hypothesis] = []
    for best in sorted(scored, key=lambda best: -best.score):
        entity = best.series.entity
        location = entity if entity in open_candidates else case.graph.service_of(entity)
        if location in open_candidates and len(hypotheses) < case.incident.task.hypotheses:
            open_candidates.remove(location)
            signs = {series_sign(best.series.meaning, "up" if best.is_up else "down"): 1.0}
            hypotheses.append(
                Hypothesis(
                    location=location,
                    fault_type=likeliest_type(signs, location, case),
                    description=best.description,
                    time=_EPOCH + timedelta(microseconds=int(best.series.times[best.point])),
                    score=best.score,
                )
            )
    return answer_with(case, hypotheses)


def likeliest_type(signs: Mapping[Sign, float], entity: str, case: Case) -> str:
    return next(iter(fault_fits(signs, case.graph.type_of(entity), case.facts)))


@workflow(needs_model=False, needs_telemetry=True)
def n_sigma(case: Case, arm: Arm, session: object = None) -> Attempt:
    """Each metric scores its highest value above its normal mean, in standard deviations."""
    return blame(case, _peaks(case, _mean_and_deviation, "standard deviations"))


@workflow(needs_model=False, needs_telemetry=True)
def baro(case: Case, arm: Arm, session: object = None) -> Attempt:
    """BARO's RobustScorer (Pham, Ha and Zhang, FSE 2024): the same with the median and the
    interquartile range. The incident's start stands in for its change point detector."""
    return blame(case, _peaks(case, _median_and_range, "interquartile ranges"))


@workflow(needs_model=False)
def pagerank(case: Case, arm: Arm, session: object = None) -> Attempt:
    """A walk along the graph's edges that restarts at entities in proportion to their alerts."""
    import networkx as nx

    restarts = Counter(alert.entity for alert in case.alerts if alert.entity in case.graph.nodes)
    if not restarts:
        return answer_with(case, [])
    visits = nx.pagerank(nx.DiGraph(case.graph.network), DAMPING, restarts, max_iter=1000)
    hypotheses = []
    for entity in sorted(case.candidates, key=lambda entity: -visits.get(entity, 0.0)):
        alerts = [alert for alert in case.alerts if alert.entity == entity]
        signs = Counter(map(sign_of, alerts))
        hypotheses.append(
            Hypothesis(
                location=entity,
                fault_type=likeliest_type(signs, entity, case),
                description=f"The walk spends {visits.get(entity, 0.0):.1%} of its time here.",
                time=min((alert.time for alert in alerts), default=case.incident.start),
                score=visits.get(entity, 0.0),
            )
        )
    return answer_with(case, hypotheses)


def _mean_and_deviation(values: Values) -> tuple[float, float]:
    return float(values.mean()), float(values.std())


def _median_and_range(values: Values) -> tuple[float, float]:
    low, median, high = np.percentile(values, [25, 50, 75])
    return float(median), float(high - low)


def _peaks(case: Case, fit: Callable[[Values], tuple[float, float]], unit: str) -> Iterator[Scored]:
    """With the authors' preprocessing, which also decides that a fall is no anomaly."""
    for series in filled(series_of(case)):
        is_constant = any(
            not len(part) or not np.ptp(part) for part in (series.normal, series.during)
        )
        if is_constant or series.metric.endswith("latency-50"):
            continue
        # Memory counts in megabytes, which matters where it has no spread and stays unscaled.
        size = 1e6 if f"_{series.metric}".endswith("_mem") else 1.0
        centre, spread = fit(series.normal / size)
        peak = int(series.during.argmax())
        score = float(series.during[peak] / size - centre) / (spread if spread >= _NO_SPREAD else 1)
        text = f"{series.metric} peaked {score:.1f} {unit} above its normal level."
        yield Scored(series, score, text, score > 0, peak)


@workflow(needs_model=False, needs_telemetry=True)
def largest_shift(case: Case, arm: Arm, session: object = None) -> Attempt:
    """The metric whose mean moved most, in standard deviations of its normal time."""
    return blame(case, _shifts(case))


@workflow(needs_model=False, needs_telemetry=True)
def prism(case: Case, arm: Arm, session: object = None) -> Attempt:
    """PRISM's additive score (Pham, arXiv 2601.21359): a cause is anomalous both in its own state
    and in what its callers see, while a victim is only in the latter."""
    by_entity = defaultdict(list)
    for shift in _shifts(case):
        by_entity[shift.series.entity].append(shift)
    return blame(case, map(_combined, by_entity.values()))


def _combined(shifts: list[Scored]) -> Scored:
    internal = max((shift.score for shift in shifts if not _is_external(shift)), default=0.0)
    external = max((shift.score for shift in shifts if _is_external(shift)), default=0.0)
    return max(shifts, key=lambda shift: shift.score)._replace(
        score=internal + external - math.log1p(internal + external),
        description=f"Its own state moved by {internal:.1f} standard deviations, "
        f"and what its callers see by {external:.1f}.",
    )


def _is_external(shift: Scored) -> bool:
    meaning = shift.series.meaning
    return meaning.quantity in (*QUALITY, "traffic") and meaning.resource in ("", "successes")


def _shifts(case: Case) -> Iterator[Scored]:
    for series in filter(lambda series: len(series.normal) and len(series.during), series_of(case)):
        before, after = float(series.normal.mean()), float(series.during.mean())
        # A flat series has no deviation to measure by, so its level stands in.
        spread = float(series.normal.std())
        scale = spread if spread > _FLAT * abs(before) else abs(before) or 1.0
        if (score := abs(after - before) / scale) > _FLAT:
            text = f"The mean of {series.metric} went from {before:.4g} to {after:.4g}."
            yield Scored(series, score, text, after > before)


class _Judged(NamedTuple):
    series: Series
    sizes: Values
    is_anomalous: NDArray[np.bool_]


@workflow(needs_model=False, needs_telemetry=True)
def traversal(case: Case, arm: Arm, session: object = None) -> Attempt:
    """PetShop's graph traversal (Hardt et al., CLeaR 2024): from the symptom, follow anomalous
    callees to those that have none. Only the symptom's metric is looked at, at the first moment
    when the symptom shows."""
    every = [series for series in series_of(case) if len(series.normal) and len(series.during)]
    enough = min(_LEAST_NORMAL_POINTS, max((len(series.normal) for series in every), default=0))
    signal = case.incident.symptom_signal
    judged = [
        _judge(series)
        for series in every
        if len(series.normal) >= enough and (series.metric == signal or not signal)
    ]
    if not (symptom := _symptom(case, judged)):
        return blame(case, [])
    moment = symptom.series.times[symptom.is_anomalous.argmax()]
    alike = [found for found in judged if found.series.metric == symptom.series.metric]
    anomalous = {
        case.graph.service_of(found.series.entity): found
        for found in sorted(_anomalous_at(int(moment), alike), key=lambda found: found.score)
    }
    return blame(case, _ends(case, case.graph.service_of(symptom.series.entity), anomalous))


def _judge(series: Series) -> _Judged:
    centre = np.median(series.normal)
    distances = np.abs(series.during - centre)
    if np.ptp(series.normal) == 0:
        return _Judged(series, distances, distances > 0)
    spread = _MAD_TO_DEVIATION * np.median(np.abs(series.normal - centre))
    if spread:
        sizes = distances / spread
    else:
        sizes = _UNBOUNDED * np.sign(distances) + distances / series.normal.std()
    return _Judged(series, sizes, sizes > TRAVERSAL_THRESHOLD)


def _symptom(case: Case, judged: Sequence[_Judged]) -> _Judged | None:
    """The one that the incident names; failing that, the worst latency or error series."""
    entity, signal = case.incident.symptom, case.incident.symptom_signal
    fitting = (
        found
        for found in judged
        if found.is_anomalous.any()
        and (signal or found.series.meaning.quantity in QUALITY)
        and entity in ("", found.series.entity, case.graph.service_of(found.series.entity))
    )
    return max(fitting, key=lambda found: found.sizes.mean(), default=None)


def _anomalous_at(moment: int, judged: Sequence[_Judged]) -> Iterator[Scored]:
    for series, sizes, is_anomalous in judged:
        # Entities may be sampled at different moments.
        point = int(np.abs(series.times - moment).argmin())
        if is_anomalous[point]:
            is_up = bool(series.during[point] > np.median(series.normal))
            text = f"{series.metric} is anomalous here and in none of its callees."
            yield Scored(series, float(sizes[point]), text, is_up, point)


def _ends(case: Case, symptom: str, anomalous: Mapping[str, Scored]) -> Iterator[Scored]:
    """Each scores the largest sum of sizes along a path from the symptom."""
    import networkx as nx

    calls: nx.DiGraph[str] = nx.DiGraph()
    calls.add_node(symptom)
    for source, label, target in case.graph.edges:
        if label in _CALLS and source in anomalous and target in anomalous:
            calls.add_edge(source, target)
    # In this order only the calls that close a cycle lead backwards, and those are not followed.
    pending = list(nx.dfs_postorder_nodes(calls, symptom))
    sums = {symptom: anomalous[symptom].score}
    while pending:
        node = pending.pop()
        callees = [callee for callee in calls[node] if callee in pending]
        for callee in callees:
            sums[callee] = max(sums.get(callee, 0.0), sums[node] + anomalous[callee].score)
        if not callees:
            yield anomalous[node]._replace(score=sums[node])
