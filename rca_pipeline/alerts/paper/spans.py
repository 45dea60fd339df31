"""The first window of each flow that an isolation forest finds odd.

The forest follows scikit-learn's `IsolationForest` with its default threshold. In one dimension it
is a step function, so all trees grow at once, a level at a time, and none is kept.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from rca_pipeline.alerts.baseline import Integers, Norm, Norms, Quiet, Series
from rca_pipeline.alerts.windows import TRACE_LENGTH, Window
from rca_pipeline.core.domain import Alert
from rca_pipeline.core.times import time_of
from rca_pipeline.store.database import Database

_STRIDE_US = 15_000_000
_KINDS = ("PD", "400", "500")

# A window is two strides long, so each call counts in the window of its stride and the last.
_WINDOWS = f"""
    WITH calls AS (
        SELECT time, caller, entity, operation, duration_us, status
        FROM (SELECT *, hash(trace_id, parent_id) AS id FROM spans WHERE {{condition}})
        JOIN (
            SELECT DISTINCT hash(trace_id, span_id) AS id, entity AS caller
            FROM spans WHERE {{context}}
        ) USING (id)
        WHERE caller <> entity AND parent_id IS NOT NULL
        UNION ALL
        SELECT time, entity, peer, operation, duration_us, status
        FROM spans WHERE {{condition}} AND peer <> entity
    ),
    windows AS (
        SELECT entity, coalesce(operation, '(unnamed)') AS operation, caller,
            (epoch_us(time) // {_STRIDE_US} - back) * {_STRIDE_US} AS start_us,
            sum(least(duration_us, 1e15)::BIGINT) / count(*) AS duration_us,
            count(*) FILTER (status = 'client_error') AS client_errors,
            count(*) FILTER (status = 'server_error') AS server_errors
        FROM calls, (VALUES (0), (1)) AS strides(back) GROUP BY ALL
    )
    SELECT entity, operation, caller, list(start_us) AS starts_us,
        list(duration_us), list(client_errors::DOUBLE), list(server_errors::DOUBLE)
    FROM windows GROUP BY ALL
"""

TREES = 1_000
_SAMPLES_A_TREE = 256

Values = NDArray[np.float64]


def fit(database: Database, quiet: Quiet) -> Norms:
    return {
        series: Norm(len(values), bounds=fit_bounds(values))
        for series, _, values in _series(database, quiet.condition(database), quiet.extent)
    }


def detect(database: Database, norms: Norms, window: Window) -> list[Alert]:
    alerts = []
    for series, starts_us, values in _series(database, window.sql, window):
        if series in norms and (odd := are_outliers(values, norms[series].bounds)).any():
            time = max(time_of(starts_us[odd].min()), window.start)
            where = (time, series.entity, series.signal, series.measure)
            alerts.append(Alert("", "trace", *where, caller=series.caller))
    return alerts


def _series(
    database: Database, condition: str, extent: Window
) -> Iterator[tuple[Series, Integers, Values]]:
    query = _WINDOWS.format(condition=condition, context=extent.widened(TRACE_LENGTH).sql)
    columns = database.sql(query).fetchnumpy().values()
    for entity, operation, caller, starts_us, *measures in zip(*columns, strict=True):
        for kind, values in zip(_KINDS, measures, strict=True):
            yield Series(kind, entity, operation, caller), np.asarray(starts_us), np.asarray(values)


def fit_bounds(values: Values) -> tuple[float, ...]:
    """Ascending pairs: a value above the first and up to the second is an outlier."""
    if values.min() == values.max():
        return ()  # No tree can split, so every value scores the same.
    samples = min(len(values), _SAMPLES_A_TREE)
    starts, ends, depths = _leaves(np.sort(values), samples)
    edges, where = np.unique(np.concatenate([starts, ends]), return_inverse=True)
    mean_depth = np.cumsum(np.bincount(where, np.concatenate([depths, -depths]))) / TREES
    # The allowance keeps rounding from deciding where a depth equals the threshold.
    is_outlier = mean_depth[:-1] < _expected_depth(np.array(samples)) - 1e-9
    return tuple(edges[np.diff(is_outlier, prepend=False, append=False)].tolist())


def are_outliers(values: Values, bounds: tuple[float, ...]) -> NDArray[np.bool_]:
    return np.asarray(np.searchsorted(bounds, values) % 2 == 1)


def _leaves(ordered: Values, samples: int) -> tuple[Values, Values, Values]:
    """The interval and the path length of every leaf of every tree."""
    random = np.random.default_rng(0)
    picks = np.tile(np.arange(samples), (TREES, 1))
    if len(ordered) > samples:
        picks = np.sort([random.choice(len(ordered), samples, replace=False) for _ in picks])
    points = ordered[picks].ravel()
    # One sorted array for all trees, so that one search splits a whole level.
    ranks = (picks + len(ordered) * np.arange(TREES)[:, None]).ravel()
    first = samples * np.arange(TREES)
    last, start, end = first + samples - 1, np.full(TREES, -np.inf), np.full(TREES, np.inf)
    deepest, leaves = int(np.ceil(np.log2(samples))), []
    for depth in range(deepest + 1):
        is_leaf = (points[first] == points[last]) | (depth == deepest)
        length = depth + _expected_depth(last[is_leaf] - first[is_leaf] + 1)
        leaves.append((start[is_leaf], end[is_leaf], length))
        first, last, start, end = (part[~is_leaf] for part in (first, last, start, end))
        highest = np.nextafter(points[last], -np.inf)
        cut = np.minimum(random.uniform(points[first], points[last]), highest)
        rank = np.searchsorted(ordered, cut, "right") + len(ordered) * (first // samples)
        middle = np.searchsorted(ranks, rank)
        first, last = np.concatenate([first, middle]), np.concatenate([middle - 1, last])
        start, end = np.concatenate([start, cut]), np.concatenate([cut, end])
    starts, ends, depths = (np.concatenate(part) for part in zip(*leaves, strict=True))
    return starts, ends, depths


def _expected_depth(points: NDArray[np.int64]) -> Values:
    """The mean depth of a point in a random tree of so many."""
    others = np.maximum(points - 1, 1)
    estimate = 2 * (np.log(others) + np.euler_gamma) - 2 * others / points
    return np.where(points > 2, estimate, points - 1.0)
