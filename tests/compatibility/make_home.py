"""Has a release build a small study of simulated data, and packs it with the rows of its views.

    python -m tests.compatibility.make_home COMMIT

Run it once for each release. It needs bubblewrap, which hides this machine's paths from the home.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.support.needs import ROOT
from tests.support.ready_made import write_study
from tests.support.service import shop
from tests.support.small_study import answer
from tests.support.standin import StandIn

HOMES = Path(__file__).with_name("homes")
# None of our prompts is in these calls, so a change to ours gives no reason to repeat them.
OWN_WORDS = """
    from rca_pipeline import Attempt, Hypothesis, Message

    def run(case, arm, session):
        session.say([Message(role="user", content=f"In my own words: {case.incident.id}")])
        guess = Hypothesis(location=case.candidates[0])
        return Attempt(incident=case.incident.id, status="ok", hypotheses=(guess,))
"""
BUILD = """
import json, sys
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.study import load_study
from rca_pipeline_assets.cli.main import build_app

build_app()(["run", "study.yaml"], standalone_mode=False)
database = Snapshot.of(load_study("study.yaml")).connect()
found = {view: database.sql(f"FROM {view}") for (view,) in database.sql("SHOW TABLES").fetchall()}
views = {view: (rows.columns, sorted(map(repr, rows.fetchall()))) for view, rows in found.items()}
open("views.json", "w").write(json.dumps(views))
"""


def make_home(commit, scratch):
    release, folder = scratch / "release", scratch / "study"
    release.mkdir()
    code = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], input=code.stdout, cwd=release, check=True)
    with StandIn(answer) as server:
        arms = [{"workflow": ["react", "own:run"], "model": "m", "max_steps": 2}]
        arms += [{"workflow": "triage"}, {"recorded": "shop/results"}]
        more = {"models": {"m": server.model()}, "judge": {"model": "m", "sample": 2, "planted": 1}}
        file = write_study(folder, {"own.py": OWN_WORDS}, arms=arms, **more)
        simulated = shop(
            folder / "simulated", services=2, replicas=1, incidents=1, requests_per_minute=1
        )
        sections = yaml.safe_load(file.read_text().replace(f"{folder}/", ""))
        sections["datasets"]["simulated"] = simulated | {"path": "simulated"}
        file.write_text(yaml.safe_dump(sections))
        hidden = ["bwrap", "--dev-bind", "/", "/", "--bind", folder, "/mnt", "--chdir", "/mnt"]
        old = os.environ | {"PYTHONPATH": f"{release}:{release / 'assets'}"}
        subprocess.run([*hidden, sys.executable, "-B", "-c", BUILD], env=old, check=True)

    def without_history(member):
        """Dagster's databases name the machine, and hold no result."""
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if Path(member.name).name in ("dagster", "rca.duckdb") else member

    HOMES.mkdir(exist_ok=True)
    with tarfile.open(HOMES / f"{commit}.tar.xz", "w:xz") as archive:
        archive.add(folder, ".", filter=without_history)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        make_home(sys.argv[1], Path(name))
