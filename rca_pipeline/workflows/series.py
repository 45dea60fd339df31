"""What the published rankers share: an incident's raw metrics, split into what is taken as normal
and what is judged, and the way from scored series to an attempt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rca_pipeline.core.domain import Attempt, Case, Hypothesis, KnowsFaultFree, Meaning
from rca_pipeline.meaning import read_meanings
from rca_pipeline.store.database import open_database
from rca_pipeline.workflows.triage.paths import service_of
from rca_pipeline.workflows.triage.signs import Sign, fault_fits, series_sign
from rca_pipeline.workflows.triage.workflow import answer_with

Values = NDArray[np.float64]
Times = NDArray[np.int64]
"""Microseconds since 1970."""

REFERENCE = timedelta(minutes=15)
"""How much of the time before an incident is taken as normal."""
_LEAST_GAP_US = 120_000_000
_STEPS_IN_A_GAP = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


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
        location = entity if entity in open_candidates else service_of(entity, case.graph)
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
