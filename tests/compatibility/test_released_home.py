"""A home that a release made opens whole, and the recipes of the last release's manual work."""

import json
import re
import subprocess
import tarfile

import pytest

import rca_pipeline as rca
from rca_pipeline.core.files import digest
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.source import open_source
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.datasets import DatasetSpec
from tests.compatibility.make_home import HOMES
from tests.support.needs import ROOT, missing
from tests.support.ready_made import write_study
from tests.support.small_study import answer
from tests.support.standin import StandIn

pytestmark = pytest.mark.slow
RELEASES = ("5826c31", "9a567cf")


def recipe(page):
    command = ["git", "show", f"{RELEASES[-1]}:docs/{page}"]
    shown = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if shown.returncode:
        missing(f"this is no clone that holds the commit {RELEASES[-1]}")
    return re.search(r"```python\n(.*?)```", shown.stdout, re.DOTALL)[1]


@pytest.mark.parametrize("release", RELEASES)
def test_a_released_home_opens_whole_and_its_calls_are_not_repeated(release, tmp_path, monkeypatch):
    with tarfile.open(HOMES / f"{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    found = rca.results(study := tmp_path / "study.yaml")
    views = json.loads((tmp_path / "views.json").read_text())
    assert all(views[name][1] for name in ("spans", "alerts", "attempts", "findings", "accuracy"))
    with Snapshot.of(found.study).connect() as database:
        for view, (columns, rows) in views.items():
            stored = database.table(view).select(", ".join(f'"{name}"' for name in columns))
            assert sorted(map(repr, stored.fetchall())) == rows, view
    assert all(attempt.transcript for attempt in found.attempts("simulated", "react-m-steps-2"))
    assert set(found.status()["state"]) == {"stale"}

    with StandIn(answer) as server:
        # The stand-in is known by its address, and has another port than it had then.
        (then,) = found.study.models["m"].url
        monkeypatch.setattr("rca_pipeline.llm.dialect.digest", lambda _, name: digest(then, name))
        study.write_text(study.read_text().replace(then, server.url))
        # The changelog's step for an import that the manual never showed.
        (own := tmp_path / "own.py").write_text(own.read_text().replace(".core.attempt", ""))
        assert set(rca.run(study).status()["state"]) == {"done"}
    asked = (body["messages"][0]["content"] for body in server.requests)
    assert [text for text in asked if text.startswith("In my own words")] == []
    assert {attempt.status for attempt in found.attempts("shop", "own-run-m-steps-2")} == {"ok"}


def test_the_recipe_for_a_workflow(tmp_path):
    with StandIn(answer) as server:
        arms, files = (
            [{"workflow": "doubt:run", "model": "m"}],
            {"doubt.py": recipe("workflows.md")},
        )
        found = rca.run(write_study(tmp_path, files, models={"m": server.model()}, arms=arms))
    assert {attempt.status for attempt in found.attempts("shop", "doubt-run-m")} == {"ok"}


def test_the_recipes_for_the_simulator_and_the_detectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(recipe("simulator.md").replace("=8", "=1, requests_per_minute=12"), names)
    fault = names["simulation"].faults[0]
    times = {"start": fault.start, "end": fault.end, "midnight": names["simulation"].start}
    with open_telemetry(open_source(DatasetSpec(format="openrca", path="shop"))) as database:
        exec(recipe("alerts.md"), names := times | {"database": database})
    assert names["alerts"]
    assert {alert.entity for alert in names["alerts"]} & set(names["graph"].nodes)
