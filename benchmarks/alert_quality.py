"""How many alerts each detector set raises, and whether one is on the entity at fault.

    python benchmarks/alert_quality.py trainticket FOLDER NEZHA
    python benchmarks/alert_quality.py simulated FOLDER

NEZHA is as `rca fetch nezha` leaves it. The store and the simulated files stay in FOLDER.
"""

import argparse
from pathlib import Path
from statistics import median

import yaml

from rca_pipeline.alerts import alerts_stage as alerts, baseline_stage as baseline
from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.windows import LearningTime, Window
from rca_pipeline.simulator.scenario import SLOT, Scenario
from rca_pipeline.simulator.write import simulate
from rca_pipeline.sources import incidents_stage as incidents, telemetry_stage as telemetry
from rca_pipeline.store.snapshot import read_alerts
from rca_pipeline.store.tables import TRUTHS
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

_SETS = ("robust", "paper")


def trainticket(folder: Path, nezha: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in _SETS:
        dataset = {"format": "nezha", "path": str(nezha.resolve()), "detectors": name}
        (folder / "study.yaml").write_text(yaml.safe_dump({"datasets": {"trainticket": dataset}}))
        stages = [module.STAGE for module in (telemetry, incidents, baseline, alerts)]
        snapshot = run_stages(stages, load_study(folder / "study.yaml"))
        found = read_alerts(snapshot)
        cases = [(one["location"], found.get(one["incident"], ())) for one in snapshot.rows(TRUTHS)]
        hits = sum(any(alert.entity == pod for alert in raised) for pod, raised in cases)
        counts = [len(raised) for _, raised in cases]
        print(f"{name}: {hits} of {len(cases)} hit; median {median(counts)}, most {max(counts)}")


def simulated(folder: Path, seed: int) -> None:
    """Every window is a half hour that the baseline has not seen, with one fault or none."""
    scenario = Scenario(seed=seed, incidents=12, fault_free=10)
    for layout in ("market", "bank", "telecom"):
        place = folder / f"{layout}-{seed}"
        simulation = simulate(place, scenario, layout)
        database = run_stages([telemetry.STAGE], load_study(place / "study.yaml")).connect()
        starts = [one.start - (one.start - simulation.start) % SLOT for one in simulation.faults]
        faulty = [Window(start, start + SLOT) for start in starts]
        calm = [Window(*edges) for edges in simulation.fault_free]
        scope = LearningTime(Window(simulation.start, max(faulty + calm).end), faulty + calm)
        for name in _SETS:
            detectors = detector_set(name)
            fitted = detectors.fit(database, scope)
            false = sum(len(detectors.detect(database, fitted, window)) for window in calm)
            delays = []
            for fault, window in zip(simulation.faults, faulty, strict=True):
                struck = {
                    fault.location,
                    *(simulation.system.instances[i] for i in fault.instances),
                }
                found = detectors.detect(database, fitted, window)
                if times := [alert.time for alert in found if alert.entity in struck]:
                    delays.append(abs((min(times) - fault.start).total_seconds()))
            print(
                f"{layout} {name}: {false} alerts in {len(calm)} fault-free windows; on a struck "
                f"entity in {len(delays)} of {len(faulty)} faults, the first of them within 60 s "
                f"of the start in {sum(delay <= 60 for delay in delays)}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["trainticket", "simulated"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("nezha", type=Path, nargs="?", default=Path("data/nezha"))
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    if given.data == "trainticket":
        trainticket(given.folder, given.nezha)
    else:
        simulated(given.folder, given.seed)
