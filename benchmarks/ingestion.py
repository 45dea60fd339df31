"""Ingestion against a bare DuckDB copy, and its growth from 5 to 50 million spans.

    python benchmarks/ingestion.py copy FOLDER      # 2 GB of simulated Market files
    python benchmarks/ingestion.py growth FOLDER    # 7 GB

Each figure comes from a fresh process. Ingestion is the whole `telemetry` stage, with its imports,
checks and publishing. The simulated files stay in FOLDER for the next run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline.simulator.write import simulate

_SPANS_PER_REQUEST_A_MINUTE = 5_330
"""What `_dataset`'s scenario writes for each unit of its rate."""

_BARE_COPY = """
import sys, duckdb, pathlib
duckdb.execute("SET enable_progress_bar = false")
for file in pathlib.Path(sys.argv[1]).glob("telemetry/*/*/*.csv"):
    duckdb.read_csv(str(file)).to_parquet(f"{sys.argv[2]}/{file.stem}.parquet")
"""
_INGEST = """
import sys, dataclasses, pathlib
from tests.support.stages import run_stage
from rca_pipeline.sources.telemetry_stage import STAGE
from rca_pipeline.store.tables import SPANS
from rca_pipeline.study.study import load_study
study = dataclasses.replace(load_study(f"{sys.argv[1]}/study.yaml"), home=pathlib.Path(sys.argv[2]))
print(f"{run_stage(STAGE, study, 'simulated').rows(SPANS.name):,} spans")
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gb: float


def _dataset(folder: Path, million_spans: int) -> Path:
    """One day, so that all spans are in one file: the hardest case for finding repeats."""
    rate = round(million_spans * 1e6 / _SPANS_PER_REQUEST_A_MINUTE)
    data = folder / f"{million_spans}-million"
    simulate(data, Scenario(requests_per_minute=rate, incidents=8, fault_free=1))
    return data


def _measure(name: str, program: str, data: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=data.parent) as output:
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-c", program, data, output])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{name} failed")
    cost = Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20)
    size = sum(file.stat().st_size for file in data.rglob("*.csv")) / 1e9
    print(
        f"{name}, {size:.2f} GB: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, "
        f"peak {cost.peak_gb:.2f} GB",
        flush=True,
    )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["copy", "growth"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if arguments.what == "copy":
        data = _dataset(arguments.folder, 17)
        base, cost = _measure("bare copy", _BARE_COPY, data), _measure("ingestion", _INGEST, data)
    else:
        small, large = (_dataset(arguments.folder, millions) for millions in (5, 50))
        base, cost = _measure("small", _INGEST, small), _measure("large", _INGEST, large)
    cpu = cost.cpu_seconds / base.cpu_seconds
    print(f"ratio: {cost.seconds / base.seconds:.2f} in time, {cpu:.2f} in CPU")


if __name__ == "__main__":
    main()
