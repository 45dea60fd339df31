import pytest
import yaml

from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.simulator.scenario import Scenario
from rca_pipeline.simulator.write import simulate
from rca_pipeline.study.study import load_study
from tests.support.stages import run_stages

ARMS = [
    {"workflow": ["balanced-sampling", "oracle-sampling"], "model": "scripted"},
    {"workflow": "rca-agent", "model": "scripted", "replicate": [1, 2, 3]},
    {"workflow": "majority-vote"},
]


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """A study of simulated Market telemetry under synthesised queries, built up to its alerts."""
    folder = tmp_path_factory.mktemp("market")
    scenario = Scenario(services=4, hosts=2, requests_per_minute=10, incidents=4, fault_free=0)
    simulate(folder / "data", scenario)
    sections = {
        "datasets": {"market": {"format": "openrca", "path": "data", "task": "openrca"}},
        "models": {"scripted": {"gguf": "never-opened.gguf"}},
        "arms": ARMS,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(sections, sort_keys=False))
    study = load_study(folder / "study.yaml")
    run_stages([stage for stage in all_stages().values() if stage.scope == "dataset"], study)
    return study
