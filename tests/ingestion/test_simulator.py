from dataclasses import replace
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.simulator.scenario import TINY, HostFault, InstanceFault, Scenario, Vocabulary
from rca_pipeline.simulator.simulation import Simulation
from rca_pipeline.simulator.write import simulate
from rca_pipeline.study.study import load_study
from tests.support.cli import rca
from tests.support.ingestion import ask
from tests.support.stages import run_stages

pytestmark = pytest.mark.slow
SMALL = replace(TINY, incidents=2, requests_per_minute=20)


def tables(simulation):
    pieces = list(simulation.pieces())
    names = ("logs", "spans", "metrics")
    return {
        name: pa.concat_tables(getattr(one, name) for one in pieces).to_pandas() for name in names
    }


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*.csv")}


def test_a_seed_fixes_every_byte_and_more_incidents_only_add_to_the_end(tmp_path):
    scenarios = {"a": SMALL, "b": replace(SMALL, incidents=3), "c": replace(SMALL, seed=1)}
    for name, scenario in scenarios.items():
        simulate(tmp_path / name, scenario)
    short, long, other = (contents(tmp_path / name) for name in scenarios)
    assert all(long[name].startswith(text) for name, text in short.items())
    assert short != long and short != other


def test_a_folder_is_never_overwritten(tmp_path):
    simulate(tmp_path, SMALL)
    written = (tmp_path / "record.csv").stat().st_mtime_ns
    simulate(tmp_path, SMALL)
    with pytest.raises(UserError, match="already holds something else"):
        simulate(tmp_path, replace(SMALL, seed=1))
    assert (tmp_path / "record.csv").stat().st_mtime_ns == written


@pytest.mark.parametrize("kind", ["cpu", "latency", "errors", "crash"])
def test_a_fault_spreads_up_to_the_frontend(kind):
    scenario = replace(TINY, services=2, incidents=6, requests_per_minute=100)
    simulation = Simulation(scenario, Vocabulary({kind: kind}))
    calls = simulation.system.services[0].calls
    calls[0] = replace(calls[0], essential=True)
    fault = next(one for one in simulation.faults if not one.location.startswith("frontend"))
    roots = tables(simulation)["spans"].query("parent_id.isna()")
    harm = roots.duration_us if kind in ("cpu", "latency") else roots.status != "ok"
    during = harm[roots.time.between(fault.start, fault.end)]
    assert during.mean() > 1.3 * harm[roots.time < simulation.faults[0].start].mean()


def test_faults_keep_out_of_the_fault_free_windows_and_cover_every_kind():
    kinds = (*get_args(InstanceFault), *get_args(HostFault), "database")
    simulation = Simulation(
        Scenario(incidents=len(kinds)), Vocabulary({kind: kind for kind in kinds})
    )
    assert sorted(fault.kind for fault in simulation.faults) == sorted(kinds)
    assert len(simulation.fault_free) == 4
    for start, end in simulation.fault_free:
        assert all(fault.end < start or fault.start > end for fault in simulation.faults)


def test_a_healthy_day_has_a_rhythm_errors_and_whole_traces():
    scenario = replace(TINY, incidents=0, fault_free=46, requests_per_minute=10)
    spans = tables(Simulation(scenario, Vocabulary({})))["spans"]
    by_hour = np.bincount(spans.time.dt.hour)
    assert by_hour[15] > 1.8 * by_hour[3]
    assert 0 < (spans.status != "ok").mean() < 0.01
    assert set(spans.parent_id.dropna()) <= set(spans.span_id)


@pytest.mark.parametrize("layout", ["market", "bank", "telecom"])
def test_each_layout_is_read_whole_and_runs_to_scores(tmp_path, layout):
    simulation = simulate(tmp_path, SMALL, layout)
    study = load_study(tmp_path / "study.yaml")
    stages = list(all_stages().values())
    run_stages(stages[: stages.index(all_stages()["scores"]) + 1], study)
    spans = sum(len(piece.spans) for piece in simulation.pieces())
    assert ask(study, "SELECT (SELECT count(*) FROM spans), count(*) FROM rejects") == [(spans, 0)]
    assert ask(study, "SELECT facts ->> 'simulated' FROM systems") == [("true",)]
    assert ask(study, "FROM truths ANTI JOIN nodes ON location = name") == []
    assert ask(study, "SELECT n FROM accuracy WHERE metric = 'LA@1'") == [(2,)]


def test_the_command(tmp_path):
    done = rca("simulate", tmp_path / "s", "--incidents", 1, "--fault-free", 0, "--rate", 1)
    assert "simulated data" in done.stdout and "study.yaml" in done.stdout
    assert (
        "Did you mean 'bank'" in rca("simulate", "--layout", "bnak", expect=2, cwd=tmp_path).stderr
    )
