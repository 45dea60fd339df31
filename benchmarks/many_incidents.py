"""`rca run` on 300 small simulated incidents over 30 days, against an earlier checkout.

    python benchmarks/many_incidents.py FOLDER EARLIER_CHECKOUT

Each checkout builds everything in an empty home, and then runs again with nothing to do. CPU time
includes that of child processes.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

CHAIN = ("web", "cart", "pay")
DAYS, INCIDENTS_A_DAY, MINUTES_APART, FAULT_MINUTES = 30, 10, 30, 5
STUDY = """
home: {home}
datasets:
  shop: {{format: exports, path: telemetry, incidents: incidents.csv}}
arms:
  - {{workflow: triage}}
"""


def write(folder: Path) -> None:
    """Each minute has one request through three services, with its logs and their CPU use."""
    noise = random.Random(0)
    files = {
        "incidents.csv": ["start,end,location"],
        "telemetry/metrics.csv": ["time,pod,metric,value"],
        "telemetry/logs.csv": ["time,pod,level,message"],
        "telemetry/spans.csv": ["time,pod,trace_id,span_id,parent_id,operation,duration_ms"],
    }
    incidents, metrics, logs, spans = files.values()
    for number in range(DAYS * INCIDENTS_A_DAY):
        day, place = divmod(number, INCIDENTS_A_DAY)
        start = datetime(2025, 3, 1, 8) + timedelta(days=day, minutes=place * MINUTES_APART)
        cause = noise.choice(CHAIN)
        incidents.append(f"{start},{start + timedelta(minutes=FAULT_MINUTES)},{cause}-0")
        for minute in range(FAULT_MINUTES - MINUTES_APART, FAULT_MINUTES):
            now = start + timedelta(minutes=minute)
            for depth, service in enumerate(CHAIN):
                where, is_struck = f"{now},{service}-0", minute >= 0 and service == cause
                waits = minute >= 0 and cause in CHAIN[depth:]
                parent = f"s{depth - 1}" if depth else ""
                metrics.append(f"{where},cpu_usage,{noise.gauss(80 if is_struck else 10, 1):.2f}")
                logs.append(f"{where},{'error,timed out' if is_struck else 'info,served'}")
                milliseconds = 30 - 9 * depth + 400 * waits
                spans.append(f"{where},t{number}x{minute},s{depth},{parent},get,{milliseconds}")
    (folder / "telemetry").mkdir(parents=True, exist_ok=True)
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")


def run(folder: Path, name: str, checkout: Path) -> tuple[float, float]:
    """Seconds on the clock and of CPU."""
    study = folder / f"{name}.yaml"
    study.write_text(STUDY.format(home=name))
    paths = {"PYTHONPATH": os.pathsep.join(map(str, (checkout, checkout / "assets")))}
    clock, cpu = time.perf_counter(), sum(os.times()[2:4])
    command = [Path(sys.executable).with_name("rca"), "run", study]
    subprocess.run(command, env=os.environ | paths, check=True, capture_output=True)
    return time.perf_counter() - clock, sum(os.times()[2:4]) - cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("earlier", type=Path)
    given = parser.parse_args()
    write(given.folder)
    checkouts = {"earlier": given.earlier.resolve(), "now": Path(__file__).resolve().parents[1]}
    for name in checkouts:
        shutil.rmtree(given.folder / name, ignore_errors=True)
    for work in ("everything", "nothing to do"):
        earlier, now = (run(given.folder, *checkout) for checkout in checkouts.items())
        for clock, old, new in zip(("wall", "CPU"), earlier, now, strict=True):
            print(f"{work}, {clock}: {old:.1f} s earlier, {new:.1f} s now, ratio {new / old:.2f}")
