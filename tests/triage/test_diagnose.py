import json
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta

import pytest

from rca_pipeline import diagnose
from rca_pipeline.core.messages import UserError
from rca_pipeline.diagnosis.one_incident import Diagnosis
from rca_pipeline.diagnosis.presenting import as_json, as_page, as_text
from rca_pipeline.diagnosis.request import find_model, find_source, find_window
from rca_pipeline.simulator.scenario import TINY
from rca_pipeline.simulator.write import simulate
from rca_pipeline.workflows.triage.workflow import ranked_or_declined
from tests.support.cli import rca
from tests.support.shop_files import at, write_shop
from tests.support.standin import StandIn
from tests.triage.shop import alert, case_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Telemetry alone: the labels and the study file are taken away. Only the second fault has
    an effect on the service."""
    folder = tmp_path_factory.mktemp("diagnose") / "shop"
    simulation = simulate(folder, replace(TINY, incidents=2, fault_free=1))
    for name in ("record.csv", "fault_free.csv", "study.yaml"):
        (folder / name).unlink()
    return folder, simulation


def verdict(*alerts):
    return Diagnosis(case := case_of(*alerts), "triage", ranked_or_declined(case))


def test_it_names_the_cause_of_a_simulated_fault_as_json_and_on_a_page(simulated, tmp_path):
    folder, simulation = simulated
    fault, page = simulation.faults[1], tmp_path / "incident.html"
    done = rca("diagnose", folder, "--at", fault.start, "--format", "json", "--html", page)
    top = json.loads(done.stdout)["causes"][0]
    assert (top["location"], top["fault_type"]) == (fault.location, fault.reason)
    assert top["evidence"]
    assert top["confidence"] > 0.5
    assert fault.location in page.read_text()


def test_it_declines_on_a_fault_free_window_and_reads_no_labels(simulated, tmp_path):
    folder = shutil.copytree(simulated[0], tmp_path / "shop")
    (folder / "record.csv").write_bytes(b"\xff\x00 unreadable")
    calm = simulated[1].fault_free[0][0] + timedelta(minutes=10)
    diagnosis = diagnose(folder, calm)
    assert as_json(diagnosis)["declined"]
    assert "The evidence supports no cause" in as_text(diagnosis)
    assert "The evidence supports no cause" in as_page(diagnosis)


def test_it_reads_a_teams_exports_and_leaves_their_incident_list_alone(tmp_path):
    fault = simulate(tmp_path, replace(TINY, incidents=2), "exports").faults[1]
    for path in (tmp_path, tmp_path / "study.yaml"):
        diagnosis = diagnose(path, fault.start)
        assert diagnosis.attempt.hypotheses[0].location == fault.location
        assert not diagnosis.warnings


def test_a_window_of_no_given_length_is_lengthened_for_coarse_metrics(tmp_path):
    rows = [f"2024-05-06 {n // 12:02}:{n % 12 * 5:02},pay,cpu,{10 + n % 2}" for n in range(40)]
    (tmp_path / "metrics.csv").write_text("\n".join(["time,service,metric,value", *rows]))
    ends = [diagnose(tmp_path, "2024-05-06 02:00", minutes=n).case.incident.end for n in (None, 5)]
    assert [end.minute for end in ends] == [15, 5]


def test_having_read_only_a_part_it_gives_no_all_clear(tmp_path):
    write_shop(tmp_path)
    (tmp_path / "telemetry/spans.json.gz").write_bytes(b"\x1f\x8b\x08 not an archive")
    done = rca("diagnose", tmp_path / "telemetry", "--at", at(20), expect=3)
    assert "No verdict" in done.stdout and "spans.json.gz" in done.stderr


def test_a_time_without_telemetry_is_an_error_and_not_a_clean_bill(simulated):
    done = rca("diagnose", simulated[0], "--at", "2024-05-06 01:00", expect=2)
    assert "has no telemetry at 2024-05-06 01:00:00" in done.stderr
    assert "runs from 2024-05-06 08:00" in done.stderr


def test_mistakes_name_the_option_and_the_remedy(simulated, tmp_path):
    folder = simulated[0]
    with pytest.raises(UserError, match=r"--timezone: .*Europe/Berlin"):
        find_source(folder, timezone="Europe/Berln")
    with pytest.raises(UserError, match=r"--at: .*lacks the day"):
        find_window(find_source(folder), "14:30", 5)
    with pytest.raises(UserError, match=r"--url: .*http://HOST"):
        find_model(folder, "big", "nowhere")
    for name in ("one", "two"):
        shutil.copytree(folder, tmp_path / name)
    with pytest.raises(UserError, match="--dataset: one, two"):
        find_source(tmp_path)
    assert find_source(tmp_path, "two").spec.path.name == "two"


def test_a_model_explains_the_ranking_and_does_not_change_it(tmp_path):
    write_shop(tmp_path, faults={40: "pay"})
    alone = diagnose(tmp_path / "telemetry", at(40))
    with StandIn(lambda body: {"explanation": "pay is busy."}) as server:
        explained = diagnose(tmp_path / "telemetry", at(40), model="stand-in", url=server.url)
    assert explained.causes == alone.causes and server.requests
    assert as_json(explained)["explanation"] in as_text(explained)
    with StandIn(answer=lambda body: (400, {"error": "no"})) as server:
        failed = diagnose(tmp_path / "telemetry", at(40), model="stand-in", url=server.url)
    assert failed.causes == alone.causes and "gave no explanation" in failed.warnings[-1]


def test_log_text_stays_text():
    hostile = "\x1b[2J<script>alert(1)</script>"
    diagnosis = verdict(alert("log", "cart-0", "t", "error", size=50, message=hostile))
    assert "\\x1b[2J" in as_text(diagnosis)
    assert "<script>alert" not in as_page(diagnosis)


def test_it_imports_neither_dagster_nor_great_expectations(simulated):
    folder, simulation = simulated
    program = (
        "import sys; from rca_pipeline_assets.cli.main import build_app;"
        "build_app()(sys.argv[1:], standalone_mode=False);"
        "sys.exit(bool({'dagster', 'great_expectations'} & set(sys.modules)))"
    )
    arguments = ["diagnose", str(folder), "--at", str(simulation.faults[1].start)]
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Path:" in done.stdout


def test_an_empty_log_leaves_nothing_unread(tmp_path):
    write_shop(tmp_path)
    (tmp_path / "telemetry" / "cache.log").touch()
    found = diagnose(tmp_path / "telemetry", at(20))
    assert (found.causes, found.is_partial) == ((), False)
