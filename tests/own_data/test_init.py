from dataclasses import replace

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.simulator.scenario import TINY
from rca_pipeline.simulator.write import simulate
from rca_pipeline.sources.recognition import recognise, write_first_study
from rca_pipeline.study.study import load_study
from tests.support.cli import rca
from tests.support.exports import START, otlp, span
from tests.support.ingestion import ask, write_files
from tests.support.stages import run_stages


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["exports", "gaia"])
def test_simulated_data_runs_to_scores_from_the_file_that_init_writes(tmp_path, layout):
    simulate(tmp_path / "raw", replace(TINY, incidents=2, requests_per_minute=10), layout)
    write_first_study(tmp_path / "raw", tmp_path / "study.yaml")
    study = load_study(tmp_path / "study.yaml")
    needed = ("telemetry", "incidents", "baseline", "graph", "alerts", "attempts", "scores")
    run_stages([all_stages()[name] for name in needed], study)
    assert study.datasets["raw"].format == layout
    assert ask(study, "SELECT n FROM accuracy WHERE metric = 'LA@3' AND arm = 'triage'") == [(2,)]
    assert ask(study, "SELECT count(DISTINCT modality) FROM coverage WHERE records > 0") == [(3,)]
    assert ask(study, "FROM rejects") == []


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("nezha", {"nezha": "nezha"}),
        ("openrca", {"bank": "openrca", "telecom": "openrca"}),
        ("study", {"micross": "study", "online-boutique-cloudbed-1": "study"}),
    ],
)
def test_the_public_datasets_are_recognised(shared_data, folder, expected):
    assert {name: spec.format for name, spec in recognise(shared_data / folder).items()} == expected


@pytest.mark.slow
def test_init_finds_the_companions_declares_units_and_never_overwrites(tmp_path):
    files = {
        "my telemetry/spans": otlp("Spans", {"service.name": "cart"}, span("1")),
        "my telemetry/app.csv": f"ts,service,message\n{START}000,cart,hello\n",
        "my telemetry/README": "Exported on Monday.\n",
        "Incidents.csv": "start\n2024-03-05 10:00\n",
        "topology.yaml": "nodes: {orders: Database}\n",
    }
    write_files(tmp_path, files)
    done = rca("init", "my telemetry", cwd=tmp_path)
    assert "1 x OTLP, 1 x table of logs" in done.stdout
    assert "README" in done.stdout
    written = (file := tmp_path / "study.yaml").read_text()
    assert str(tmp_path) not in written
    spec = load_study(file).datasets["my-telemetry"]
    assert (spec.incidents.name, spec.topology.name) == ("Incidents.csv", "topology.yaml")
    assert spec.time_unit == "ms"
    with pytest.raises(UserError, match="never overwritten"):
        write_first_study(tmp_path / "my telemetry", file)
    assert file.read_text() == written

    file.write_text(written.replace("\n#  ", "\n  ").replace("#models", "models"))
    assert len(load_study(file).arms) == 3


def test_a_folder_without_telemetry_gets_no_study_file(tmp_path):
    (tmp_path / "nothing").mkdir()
    with pytest.raises(UserError, match="holds no telemetry"):
        write_first_study(tmp_path / "nothing", tmp_path / "study.yaml")
    assert not (tmp_path / "study.yaml").exists()
