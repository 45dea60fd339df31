"""Published rankers that need no model: n-sigma, BARO, PageRank, the largest shift, PRISM and
PetShop's traversal."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.core.domain import Attempt, Case, Hypothesis
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.catalogue import workflow
from rca_pipeline.workflows.series import (
    Scored,
    Series,
    Values,
    blame,
    filled,
    likeliest_type,
    series_of,
)
from rca_pipeline.workflows.triage.paths import service_of
from rca_pipeline.workflows.triage.signs import sign_of
from rca_pipeline.workflows.triage.workflow import answer_with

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
        service_of(found.series.entity, case.graph): found
        for found in sorted(_anomalous_at(int(moment), alike), key=lambda found: found.score)
    }
    return blame(case, _ends(case, service_of(symptom.series.entity, case.graph), anomalous))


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
        and entity in ("", found.series.entity, service_of(found.series.entity, case.graph))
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
