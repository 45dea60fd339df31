"""What many log templates cost: a million lines of 3,000 statements beside 300.

python benchmarks/log_templates.py [--lines N]
"""

import argparse
import time
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.windows import LearningTime, Window
from rca_pipeline.store.database import open_database
from rca_pipeline.store.snapshot import add_views
from rca_pipeline.store.tables import METRICS, SPANS

START = datetime(2030, 1, 1, tzinfo=UTC)
SERVICES = 20
_WORDS = ["".join(parts) for parts in product("bdklmnprst", "aeiou", ("ck", "nd", "st", "mp"))]


def seconds_for(lines: int, statements: int) -> float:
    """The CPU time to learn from 55 minutes and judge the next five."""
    random = np.random.default_rng(0)
    texts = [" ".join(["request", *random.choice(_WORDS, 8)]) for _ in range(statements)]
    said = random.integers(statements, size=lines)
    logs = pl.DataFrame(
        {
            "time": np.linspace(0, 3600e6, lines).astype(int) + int(START.timestamp() * 1e6),
            "entity": said % SERVICES,
            "message": pl.Series(texts)[said],
            "id": random.integers(10**9, size=lines),
        }
    ).select(
        pl.col("time").cast(pl.Datetime("us", "UTC")),
        entity=pl.format("service{}", "entity"),
        message=pl.format("{} id={}", "message", "id"),
        level=pl.lit("INFO"),
        fault_free=False,
        **dict.fromkeys(("service", "host", "trace_id"), pl.lit(None, pl.String)),
    )
    window = Window(START + timedelta(minutes=55), START + timedelta(hours=1))
    detectors = detector_set("robust")
    with open_database() as database:
        add_views(database, {METRICS: [], SPANS: []})
        database.from_arrow(logs.to_arrow()).create("logs")
        began = time.process_time()
        baseline = detectors.fit(database, LearningTime(Window(START, window.end), [window]))
        detectors.detect(database, baseline, window)
        return time.process_time() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    lines = parser.parse_args().lines
    few, many = seconds_for(lines, 300), seconds_for(lines, 3000)
    print(f"300 templates: {few:.1f} s; 3,000: {many:.1f} s, or {many / few:.1f} times as long")
