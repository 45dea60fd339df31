"""The cases that triage is fitted and tested on: public systems, recorded labs and simulations."""

import csv
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import metrics_only
import yaml
from triage import find_systems

from rca_pipeline.alerts.baseline_stage import read_episodes
from rca_pipeline.core.domain import Case
from rca_pipeline.core.times import time_of
from rca_pipeline.core.truth import NO_FAULT
from rca_pipeline.diagnosis.request import find_source
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline.simulator.write import simulate
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.source import Source
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.store.tables import TRUTHS
from rca_pipeline.study.study import Study, load_study
from tests.support.stages import run_stages

_TRACED = (
    ("exports", Scenario(1, services=3, replicas=1, hosts=2, incidents=8, fault_free=4)),
    ("exports", Scenario(2, services=20, requests_per_minute=20, incidents=16, fault_free=6)),
    ("market", Scenario(3, replicas=3, requests_per_minute=30, incidents=16, fault_free=0)),
    ("telecom", Scenario(4, services=6, requests_per_minute=30, incidents=12, fault_free=0)),
)


class Labelled(NamedTuple):
    dataset: str
    case: Case
    location: str
    fault_type: str | None


def write_study(data: Path, labs: Sequence[Path], folder: Path) -> Path:
    """A lab is a folder with `telemetry`, `incidents.csv` and `fault_free.csv`."""
    datasets = {
        name: spec.model_dump(mode="json", exclude_defaults=True)
        for name, spec in find_systems(data.resolve()).items()
    }
    folder = folder.resolve()
    if petshop := datasets.get("petshop-low-traffic"):
        datasets["petshop-healthy"] = _healthy_run(
            find_source(Path(petshop["path"])), folder / "run"
        )
    datasets |= {f"lab-{lab.name}": _lab(lab.resolve(), folder / lab.name) for lab in labs}
    datasets |= _simulated(folder)
    file = folder / "study.yaml"
    file.write_text(yaml.safe_dump({"datasets": datasets, "arms": [{"workflow": "triage"}]}))
    return file


def build_cases(file: Path) -> list[Labelled]:
    study = load_study(file)
    run_stages([stage for stage in all_stages().values() if stage.scope == "dataset"], study)
    return [labelled for name in study.datasets for labelled in stored_cases(study, name)]


def stored_cases(study: Study, dataset: str) -> Iterator[Labelled]:
    snapshot = Snapshot.of(study, dataset)
    truths = {row["incident"]: row for row in snapshot.rows(TRUTHS)}
    episodes = read_episodes(snapshot)
    for case in read_cases(snapshot):
        truth, episode = truths.get(case.incident.id), episodes.get(case.incident.id)
        # Asked about the calm after a fault, a diagnosis tells of that fault and that it is over.
        is_over = episode and episode.recovery and episode.recovery <= case.incident.start
        if truth and truth["location"] == NO_FAULT and is_over and dataset.startswith("lab"):
            continue
        if truth and truth["location"] and case.incident.task.failures == 1:
            yield Labelled(dataset, case, truth["location"], truth["fault_type"])


def _simulated(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    for system in metrics_only.SYSTEMS:
        # A few minutes cannot show that a service is always erratic.
        healthy = metrics_only.HEALTHY * (2 if system.minutes_before > 30 else 0)
        kinds = [*metrics_only.FAULTS, *healthy] * 3
        name = f"simulated-metrics-{system.seed}"
        yield name, metrics_only.write(folder / name, system, kinds)
    for layout, scenario in _TRACED:
        home = folder / f"simulated-{layout}-{scenario.seed}"
        simulation = simulate(home, scenario, layout)
        if layout != "exports":
            yield home.name, {"format": "openrca", "path": str(home)}
            continue
        faults = [(fault.start, fault.location, fault.reason) for fault in simulation.faults]
        calm = [start + timedelta(minutes=n) for start, _ in simulation.fault_free for n in (8, 19)]
        yield home.name, _exports(home, home, faults, calm) | {"system": str(home / "system.yaml")}


def _lab(lab: Path, folder: Path) -> dict[str, Any]:
    def rows(name: str) -> list[dict[str, str]]:
        return list(csv.DictReader((lab / name).read_text().splitlines()))

    faults = [
        (row["start"], row["location"], row["fault_type"], row["end"])
        for row in rows("incidents.csv")
    ]
    calm = [(row["start"], NO_FAULT, "", row["end"]) for row in rows("fault_free.csv")]
    return _exports(lab, folder, [*faults, *calm])


def _healthy_run(source: Source, folder: Path) -> dict[str, Any]:
    """Windows of a source's fault-free run, each with the hours before it as its baseline."""
    (folder / "telemetry").mkdir(parents=True, exist_ok=True)
    with open_telemetry(source) as database:
        points = database.sql(
            "SELECT time, entity AS service, metric, value FROM metrics WHERE fault_free"
        )
        points.write_csv(str(folder / "telemetry" / "metrics.csv"))
        times = database.sql("SELECT DISTINCT epoch_us(time) FROM points ORDER BY 1").fetchall()
    return _exports(folder, folder, [], [time_of(us) for (us,) in times[24:-3:14]])


def _exports(
    home: Path, folder: Path, labelled: Sequence[Sequence[object]], calm: Sequence[datetime] = ()
) -> dict[str, Any]:
    rows = [(*row, "")[:4] for row in (*labelled, *((start, NO_FAULT, "") for start in calm))]
    folder.mkdir(parents=True, exist_ok=True)
    with (listed := folder / "labelled.csv").open("w") as file:
        csv.writer(file).writerows([("start", "location", "fault_type", "end"), *sorted(rows)])
    return {"format": "exports", "path": str(home / "telemetry"), "incidents": str(listed)}
