"""The demo, from a built wheel and outside the checkout."""

import os
import subprocess
import sys

import pytest

from rca_pipeline.study.study import load_study
from tests.support.cli import rca
from tests.support.needs import ROOT
from tests.support.service import rows


@pytest.mark.alone
@pytest.mark.model
def test_the_demo_runs_from_a_wheel_and_then_makes_no_call(tmp_path):
    installed = tmp_path / "installed"
    build = ["build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run([sys.executable, "-m", *build], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "--extract", wheel, installed], check=True)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}}
    origin = [sys.executable, "-c", "import rca_pipeline_assets as a; print(a.__file__)"]
    assert subprocess.check_output(origin, text=True, **outside).startswith(str(installed))

    printed = rca("demo", **outside).stdout
    for words in ("LA@1", "simulated", "smoke test", "Qwen3-4B"):
        assert words in printed
    study = load_study(tmp_path / "rca-demo" / "study.yaml")
    answered = {
        name for (name,) in rows(study, "SELECT workflow FROM attempts WHERE status = 'ok'")
    }
    assert answered >= {"straight-shot", "react", "plan-and-execute"}
    judged = "SELECT count(*) FROM assessments WHERE annotator = 'small' AND len(codes) > 0"
    assert rows(study, judged) == [(study.judge.sample,)]
    assert "New model calls: 0" in rca("demo", **outside).stdout


@pytest.mark.slow
def test_the_demo_leaves_another_study_alone(tmp_path):
    (tmp_path / "study.yaml").write_text("mine")
    assert "--home" in rca("demo", "--home", tmp_path, expect=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["study.yaml"]


@pytest.mark.parametrize("example", ["example.yaml", "paper-grid.yaml"])
def test_the_example_studies_load_once_their_data_is_there(example, shared_data, tmp_path):
    (tmp_path / example).write_bytes((ROOT / "data" / example).read_bytes())
    (tmp_path / "study").symlink_to(shared_data / "study")
    study = load_study(tmp_path / example)
    assert any("qwen" in str(arm.model) and not arm.recordings for _, arm in study.grid())
