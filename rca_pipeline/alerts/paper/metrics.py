"""The first point of each metric beyond three standard deviations from its mean."""

import numpy as np

from rca_pipeline.alerts.baseline import Norm, Norms, Quiet, Series, register_norms
from rca_pipeline.alerts.windows import Window
from rca_pipeline.core.domain import Alert
from rca_pipeline.core.times import time_of
from rca_pipeline.store.database import Database

_MOST_POINTS = 20_000_000


def fit(database: Database, quiet: Quiet) -> Norms:
    found = database.sql(f"""
        SELECT entity, metric, list(value) AS points
        FROM metrics WHERE {quiet.thinned(_MOST_POINTS).condition(database)} AND isfinite(value)
        GROUP BY ALL
    """).fetchnumpy()
    norms = {}
    for entity, metric, points in zip(*found.values(), strict=True):
        # Sorted, so that rounding does not depend on the order of rows; and shifted, so that
        # a flat series has exactly its value as the mean.
        ordered = np.sort(points)
        shifted = ordered - ordered[0]
        mean, sigma = float(ordered[0] + shifted.mean()), float(shifted.std())
        norms[Series("level", entity, metric)] = Norm(len(points), mean, sigma, sigma)
    return norms


def detect(database: Database, norms: Norms, window: Window) -> list[Alert]:
    register_norms(database, "levels", norms)
    found = database.sql(f"""
        SELECT entity, metric, unnest(min({{'time': epoch_us(time), 'is_up': value > center}}))
        FROM metrics JOIN levels USING (entity)
        WHERE metric = signal AND {window.sql}
            AND isfinite(value) AND abs(value - center) > 3 * above
        GROUP BY entity, metric
    """).fetchall()
    return [
        Alert("", "metric", time_of(time_us), entity, metric, "up" if is_up else "down")
        for entity, metric, time_us, is_up in found
    ]
