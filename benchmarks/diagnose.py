"""`rca diagnose`: its speed, how often it is right, and how often it declines.

    python benchmarks/diagnose.py speed NEZHA       # the whole command, in fresh processes
    python benchmarks/diagnose.py real NEZHA        # every TrainTicket incident
    python benchmarks/diagnose.py petshop SCENARIO  # its faults, and its healthy run
    python benchmarks/diagnose.py simulated FOLDER  # fault-free and faulty windows

The labels give the times to ask about and the answers to compare with. Diagnosis never sees them.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from rca_pipeline.alerts.windows import Window, time_of
from rca_pipeline.diagnosis.evidence import examine
from rca_pipeline.diagnosis.request import find_source
from rca_pipeline.diagnosis.verdict import diagnose
from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline.simulator.write import simulate
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.source import Source
from rca_pipeline.store.database import Database, open_database

WINDOW = timedelta(minutes=5)
RCA = Path(sys.executable).with_name("rca")


def speed(nezha: Path) -> None:
    """The last incident of each day has the most data before it."""
    with open_database() as database:
        episodes = find_source(nezha).labels(database).episodes
    last = {one.start.date(): one.start for one in sorted(episodes, key=lambda one: one.start)}
    start_up = _seconds("--help")
    for start in last.values():
        seconds = _seconds("diagnose", str(nezha), "--at", start.isoformat())
        print(f"{start}: {seconds:.1f} s, {seconds / start_up:.0f} times `rca --help`")


def real(nezha: Path) -> None:
    source = find_source(nezha)
    with open_telemetry(source) as database:
        episodes = source.labels(database).episodes
        faults = [(one.start, one.truths[0].location) for one in episodes]
        _report("TrainTicket, faults", source, database, faults)


def petshop(scenario: Path) -> None:
    source = find_source(scenario)
    with open_telemetry(source) as database:
        faults = [(one.start, one.truths[0].location) for one in source.labels(database).episodes]
        query = "SELECT DISTINCT epoch_us(time) FROM metrics WHERE fault_free ORDER BY 1"
        calm = [(time_of(us), None) for (us,) in database.sql(query).fetchall()[24:-3:14]]
        _report("PetShop, faults", source, database, faults, 3 * WINDOW)
        # No window may vouch for itself.
        asked = " OR ".join(Window(start, start + 3 * WINDOW).sql for start, _ in calm)
        database.execute(f"""
            CREATE TEMP TABLE unvouched AS
            SELECT * REPLACE (fault_free AND NOT ({asked}) AS fault_free) FROM metrics;
            CREATE OR REPLACE VIEW metrics AS FROM unvouched
        """)
        _report("PetShop, fault-free", source, database, calm, 3 * WINDOW)


def simulated(folder: Path) -> None:
    for seed, layout in enumerate(("market", "bank", "telecom"), 101):
        simulation = simulate(folder / layout, Scenario(seed, incidents=12, fault_free=6), layout)
        source = find_source(folder / layout)
        calm = [(start + n * WINDOW, None) for start, _ in simulation.fault_free for n in (1, 3, 5)]
        faults = [(fault.start, fault.location) for fault in simulation.faults]
        with open_telemetry(source) as database:
            _report(f"simulated {layout}, fault-free", source, database, calm)
            _report(f"simulated {layout}, faults", source, database, faults)


def _report(
    name: str,
    source: Source,
    database: Database,
    asked: Iterable[tuple[datetime, str | None]],
    length: timedelta = WINDOW,
) -> None:
    total = declined = first = listed = 0
    for start, location in asked:
        attempt = diagnose(examine(source, database, Window(start, start + length))).attempt
        blamed = [hypothesis.location for hypothesis in attempt.hypotheses]
        total += 1
        declined += not blamed
        first += location in blamed[:1]
        listed += location in blamed
    print(f"{name}: {total} windows, {declined} declined, {first} right first, {listed} in three")


def _seconds(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([RCA, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, real, petshop, simulated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    parts[given.part](given.folder)
