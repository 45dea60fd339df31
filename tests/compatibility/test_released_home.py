"""A home that the last release made opens whole, and its manual's recipes still work."""

import json
import os
import re
import subprocess
import sys

import pytest

import rca_pipeline as rca
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.source import open_source
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.datasets import DatasetSpec
from tests.support.needs import ROOT, missing
from tests.support.ready_made import write_study
from tests.support.small_study import answer
from tests.support.standin import StandIn

pytestmark = pytest.mark.slow
RELEASE = "5826c31"
DUMP = """
import json
database = snapshot.connect()
views = [name for (name,) in database.sql("SHOW TABLES").fetchall()]
found = {view: database.sql(f"FROM {view}") for view in views}
views = {view: (rows.columns, sorted(map(repr, rows.fetchall()))) for view, rows in found.items()}
open("views.json", "w").write(json.dumps(views))
"""
# None of our prompts is in these calls, so a change to ours gives no reason to repeat them.
OWN_WORDS = """
from rca_pipeline.llm.session import Message
from doubt import run as doubt

def run(case, arm, session):
    session.say([Message(role="user", content=f"In my own words: {case.incident.id}")])
    return doubt(case, arm, session)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"this is no clone that holds the commit {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def recipe(release, page):
    return re.search(r"```python\n(.*?)```", (release / "docs" / page).read_text(), re.DOTALL)[1]


def test_a_released_home_opens_whole_and_its_calls_are_not_repeated(release, tmp_path, monkeypatch):
    with StandIn(answer) as server:
        files = {"doubt.py": recipe(release, "workflows.md"), "own.py": OWN_WORDS}
        arms = [{"workflow": ["straight-shot", "react", "doubt:run"], "model": "m", "max_steps": 2}]
        arms += [{"workflow": "own:run", "model": "m"}]
        arms += [{"workflow": "triage"}, {"recorded": "shop/results"}]
        judge = {"model": "m", "sample": 2, "planted": 1}
        study = write_study(tmp_path, files, models={"m": server.model()}, arms=arms, judge=judge)
        # A system that declares its fault types. Others took theirs from later labels, wrongly.
        for path in sorted(tmp_path.rglob("Shop*"), reverse=True):
            path.rename(path.with_name(path.name.replace("Shop", "MicroSS")))
        study.write_text(study.read_text().replace("system: Shop", "system: MicroSS"))
        command = [sys.executable, "-c", recipe(release, "architecture.md") + DUMP]
        old = os.environ | {"PYTHONPATH": str(release)}
        subprocess.run(command, cwd=tmp_path, env=old, check=True, capture_output=True)
        assert '"seal"' not in next(tmp_path.rglob("manifest.json")).read_text()

        with Snapshot.of(rca.results(study).study).connect() as database:
            for view, (columns, rows) in json.loads((tmp_path / "views.json").read_text()).items():
                found = database.table(view).select(", ".join(f'"{one}"' for one in columns))
                assert sorted(map(repr, found.fetchall())) == rows, view

        released = [one["messages"] for one in server.requests]
        assert len(released) > 20
        assert any(one[0]["content"].startswith("In my own words") for one in released)
        server.requests.clear()
        monkeypatch.chdir(tmp_path)
        exec(recipe(release, "architecture.md"), {})
        assert [one for one in server.requests if one["messages"] in released] == []
        assert set(rca.results(study).status()["state"]) == {"done"}
        doubted = rca.results(study).attempts("shop", "doubt-run-m-steps-2")
        assert {one.status for one in doubted} == {"ok"}


def test_the_recipes_for_the_simulator_and_the_detectors(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(recipe(release, "simulator.md").replace("=8", "=1, requests_per_minute=12"), names)
    fault = names["simulation"].faults[0]
    times = {"start": fault.start, "end": fault.end, "midnight": names["simulation"].start}
    with open_telemetry(open_source(DatasetSpec(format="openrca", path="shop"))) as database:
        exec(recipe(release, "alerts.md"), names := times | {"database": database})
    assert names["alerts"]
    assert {alert.entity for alert in names["alerts"]} & set(names["graph"].nodes)
