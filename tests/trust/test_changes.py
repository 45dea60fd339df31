"""After any one change, a rerun equals a run in an empty home and repeats no model call.

RCA_CHANGE_CASES=40 runs more cases than the usual quick share.
"""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest

import rca_pipeline as rca
from rca_pipeline.core.source_code import LIBRARY
from tests.support.small_study import answer, stored, write_small_study
from tests.support.standin import StandIn

pytestmark = pytest.mark.slow
CASES = int(os.environ.get("RCA_CHANGE_CASES", 4))

INPUTS = {
    "data": [
        ("telemetry/metrics.csv", "cart-0,cpu,90", "cart-0,cpu,11"),
        ("telemetry/logs.csv", "request failed", "disk is full"),
        ("incidents.csv", "10:30:00", "10:29:00"),
    ],
    "labels": [("incidents.csv", "pay-0", "web-0")],
    "settings": [
        ("study.yaml", "name: stand-in", "name: stand-in\n    temperature: 0.5"),
        ("study.yaml", "format: exports", "format: exports\n    detectors: paper"),
        ("study.yaml", "format: exports", "format: exports\n    timezone: Asia/Tokyo"),
        ("study.yaml", "sample: 1", "sample: 2"),
    ],
    "plugin": [
        ("taste.py", "0", "3"),
        ("own.py", 'startswith("pay")', 'startswith("")'),
        ("own.py", 'endswith("-0")', 'endswith("-1")'),
    ],
}
PRODUCT = [
    ("workflows/prompts/diagnose.j2", "\n", " Be brief.\n"),
    ("core/domain.py", "%H:%M:%S", "%H.%M.%S"),
]


@pytest.fixture
def server():
    with StandIn(answer) as server:
        yield server


def replace_in(file, old, new):
    text = file.read_text()
    assert old in text, (file, old)
    file.write_text(text.replace(old, new))


def in_an_empty_home(study):
    twin = study.with_name("twin.yaml")
    shutil.rmtree(study.with_name("empty"), ignore_errors=True)
    twin.write_text(study.read_text() + "home: empty\n")
    return twin


def calls_of(server, run, *arguments):
    server.requests.clear()
    run(*arguments)
    return [json.dumps(body, sort_keys=True) for body in server.requests]


def check_change(server, study, run, made):
    before = stored(study)
    made += calls_of(server, run, study)
    assert len(set(made)) == len(made)
    run(twin := in_an_empty_home(study))
    assert stored(study) == stored(twin)
    assert stored(study) != before


def test_a_change_of_data_labels_settings_or_a_plugin(tmp_path, server):
    study = write_small_study(tmp_path, server)
    made, chance, undo = calls_of(server, rca.run, study), random.Random(0), None
    for number in range(CASES):
        name, old, new = chance.choice(list(INPUTS.values())[number % len(INPUTS)])
        if undo:
            undo[0].write_text(undo[1])
        undo = tmp_path / name, (tmp_path / name).read_text()
        replace_in(tmp_path / name, old, new)
        check_change(server, study, rca.run, made)


@pytest.fixture
def library(tmp_path):
    return shutil.copytree(LIBRARY, tmp_path / "copy" / LIBRARY.name)


def python(library, program, *arguments):
    """Runs with the copy of the library, which lies in its working folder."""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    done = subprocess.run(command, cwd=library.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


RUN_EACH = """
import sys, rca_pipeline
while file := sys.stdin.readline().strip():
    rca_pipeline.run(file)
    print("done", flush=True)
"""


def test_a_change_of_a_prompt_or_the_product(tmp_path, server, library):
    def run(file):
        print(file, file=edited.stdin, flush=True)
        assert edited.stdout.readline() == "done\n"

    study = write_small_study(tmp_path, server)
    made = calls_of(server, rca.run, study)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    for name, old, new in PRODUCT:
        replace_in(library / name, old, new)
        with subprocess.Popen(
            [sys.executable, "-c", RUN_EACH], cwd=library.parent, **pipes
        ) as edited:
            check_change(server, study, run, made)


STALE_AFTER_EDITS = """
import json, sys
import rca_pipeline as rca
from rca_pipeline.core.source_code import LIBRARY
from rca_pipeline.pipeline.stage import chosen_cells
from rca_pipeline.pipeline.plan import Plan

study, stale = rca.results(sys.argv[1]).study, {}
for name in sys.argv[2:]:
    text = (LIBRARY / name).read_text()
    (LIBRARY / name).write_text(text + "\\n")
    plan = Plan(study)
    found = (one for cell in chosen_cells(study) for one in plan.standings(cell))
    stale[name] = [str(one.partition) for one in found if one.state != "done"]
    (LIBRARY / name).write_text(text)
try:
    rca.run(sys.argv[1], force=True)
except rca.RunError as error:
    stale["refusal"] = str(error)
print(json.dumps(stale))
"""


def test_an_edit_makes_stale_what_runs_that_file_and_no_more(tmp_path, server, library):
    study = write_small_study(tmp_path, server)
    rca.run(study)
    shared = ["core/domain.py", "store/cases.py", "llm/session.py"]
    unused = ["sources/download.py", "sources/nezha.py", "workflows/prompts/executor.j2"]
    names = [*shared, *unused, "workflows/prompts/diagnose.j2"]
    stale = json.loads(python(library, STALE_AFTER_EDITS, study, *names))
    assert all("attempts shop straight-shot-m" in stale[name] for name in shared)
    assert [stale[name] for name in unused] == [[], [], []]
    assert "attempts shop straight-shot-m" in stale["workflows/prompts/diagnose.j2"]
    assert "attempts shop triage" not in stale["workflows/prompts/diagnose.j2"]
    assert "has changed since it was loaded" in stale["refusal"]
