"""The baseline, alerts and graph stages on simulated and real telemetry."""

import shutil
from statistics import median

import pytest

from rca_pipeline.alerts import alerts_stage as alerts, baseline_stage as baseline
from rca_pipeline.alerts.baseline import Baseline
from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.windows import LearningTime, Window
from rca_pipeline.graph import graph_stage as graph
from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline.simulator.write import simulate
from rca_pipeline.sources import incidents_stage as incidents, telemetry_stage as telemetry
from rca_pipeline.store.database import open_database
from rca_pipeline.store.snapshot import read_alerts
from rca_pipeline.store.tables import ALERTS, BASELINES, EDGES, NODES, RAW, TRUTHS
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

pytestmark = pytest.mark.slow
STAGES = [module.STAGE for module in (telemetry, incidents, baseline, alerts, graph)]
SMALL = Scenario(services=5, hosts=2, requests_per_minute=20, incidents=2, fault_free=2)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulation = simulate(folder, SMALL)
    snapshot = run_stages(STAGES[:1], load_study(folder / "study.yaml"))
    faults = [Window(fault.start, fault.end) for fault in simulation.faults]
    calm = [Window(*edges) for edges in simulation.fault_free]
    return (
        snapshot,
        LearningTime(Window(simulation.start, faults[-1].end), faults + calm),
        faults,
        calm,
    )


@pytest.mark.parametrize("name", ["robust", "paper"])
def test_neither_row_order_nor_threads_nor_storing_the_baseline_matter(simulated, name):
    (snapshot, scope, faults, _), detectors = simulated, detector_set(name)
    ordered, shuffled = snapshot.connect(), open_database()
    ordered.execute("SET threads = 1")
    shuffled.execute("SET threads = 4")
    for table in RAW.values():
        rows = ordered.sql(f"FROM {table.name} ORDER BY hash(time, entity)").to_arrow_table()
        shuffled.register(table.name, rows)
    one, other = detectors.fit(ordered, scope), detectors.fit(shuffled, scope)
    stored = Baseline.from_rows(BASELINES.from_rows(other.rows()).to_pylist())
    assert one == stored
    found = [detectors.detect(ordered, one, fault) for fault in faults]
    assert all(found)
    assert found == [detectors.detect(shuffled, stored, fault) for fault in faults]


def test_robust_raises_a_tenth_of_papers_alerts_when_nothing_is_wrong(simulated):
    snapshot, scope, _, calm = simulated

    def raised(name):
        database, detectors = snapshot.connect(), detector_set(name)
        fitted = detectors.fit(database, scope)
        return sum(len(detectors.detect(database, fitted, window)) for window in calm)

    assert 10 * raised("robust") < raised("paper")


def test_a_later_day_leaves_earlier_evidence_as_it_was(tmp_path, write_study):
    simulate(tmp_path / "raw", Scenario(services=3, hosts=1, requests_per_minute=3, incidents=33))
    days = sorted(
        folder.name.replace("_", "-") for folder in (tmp_path / "raw/telemetry").iterdir()
    )
    record = tmp_path / "raw/record.csv"
    lines = record.read_text().splitlines()
    record.write_text("\n".join([lines[0], lines[1], lines[-1]]))

    def evidence(days):
        study = write_study(datasets={"shop": {"format": "openrca", "path": "raw", "days": days}})
        snapshot = run_stages(STAGES, study)
        return [set(snapshot.digests(table)) for table in (BASELINES, ALERTS, NODES, EDGES)]

    first, both = evidence(days[:1]), evidence(days)
    assert all(early and early < late for early, late in zip(first, both, strict=True))
    shutil.rmtree(tmp_path / "out")
    assert evidence(days) == both


def test_trainticket_has_few_alerts_and_one_on_the_injected_pod(shared_data, write_study):
    dataset = {"format": "nezha", "path": str(shared_data / "nezha")}
    snapshot = run_stages(STAGES[:4], write_study(datasets={"trainticket": dataset}))
    found, truths = read_alerts(snapshot), snapshot.rows(TRUTHS)
    entities = [[alert.entity for alert in found.get(one["incident"], ())] for one in truths]
    assert sum(one["location"] in seen for one, seen in zip(truths, entities, strict=True)) >= 41
    assert median(map(len, entities)) <= 40
