import csv
import json

import pytest

from rca_pipeline.annotation import judge_stage as judge
from rca_pipeline.annotation.validation.agreement import read_sheet
from rca_pipeline.core.messages import UserError
from rca_pipeline.pipeline.stage import all_stages
from tests.support.cli import rca
from tests.support.ingestion import ask
from tests.support.recordings import cause, judge_reply, record, write_runs, write_shop
from tests.support.stages import run_stage, run_stages
from tests.support.standin import StandIn, schema_of

UNSHOWN = "The metric mem_used is up on cart-0."
STORY = " ".join(f"word{number}" for number in range(30))
RUNS = [
    record(0, cause(justification=UNSHOWN)),
    record(1, cause(justification=STORY, path="cart --(control_flow)---> mail")),
    record(2, cause(justification="The metric cpu_used is up on cart-0.")),
    record(3, messages=None, final_response=None, error="No alerts detected."),
]


def run(study):
    groups = ("ingestion", "evidence", "inference", "annotation")
    run_stages((stage for stage in all_stages().values() if stage.group in groups), study)


def spots_the_claim(body):
    is_asked = "RF-01" in json.dumps(schema_of(body)) and UNSHOWN in json.dumps(body)
    finding = {"quote": UNSHOWN, "reason": "", "code": "RF-01", "severity": 1, "affects_top": True}
    return {"findings": [finding] if is_asked else []}


@pytest.fixture
def shop(tmp_path):
    return write_shop(tmp_path / "shop", RUNS, [judge_reply("RF-08", f'"{STORY}"')])


@pytest.mark.slow
def test_auditor_judge_and_recorded_judge_share_the_findings(shop, write_study, tmp_path):
    with StandIn(spots_the_claim) as server:
        sections = {"models": {"m": server.model()}, "judge": {"model": "m", "planted": 4}}
        study = write_study(**shop, **sections)
        run(study)
        assert ask(study, "SELECT annotator, incident, code FROM findings ORDER BY ALL") == [
            ("auditor", "0", "RF-01"),
            ("auditor", "1", "RF-05"),
            ("big (recorded)", "1", "RF-08"),
            ("m", "0", "RF-01"),
        ]
        assert ask(study, "SELECT annotator, len(codes) FROM assessments WHERE incident = '3'") == [
            ("auditor", 0)
        ]
        pooled = "SELECT annotator, near_chance FROM annotator_quality WHERE code = 'all'"
        assert dict(ask(study, pooled)) == {"auditor": False, "m": True}
        assert "near chance" in run_stage(judge.VALIDATION_STAGE, study).notes["warnings"][0]
        assert len(server.requests) == 3 * (3 + 5)
        assert "disk full" not in json.dumps(server.requests)

        write_runs(tmp_path / "shop", [record(0, cause(justification="New."))], model="other")
        run(write_study(**shop, **sections))
        assert len(server.requests) == 3 * (3 + 5 + 1)

        sections["judge"]["blind"] = False
        run_stage(judge.STAGE, write_study(**shop, **sections))
        assert "disk full at mail-0" in json.dumps(server.requests[-1])


@pytest.mark.slow
def test_a_model_free_arm_is_not_faulted_for_its_runners_up(shop, write_study):
    study = write_study(**shop | {"arms": [{"workflow": "triage"}]})
    run(study)
    assessed = ask(study, "SELECT DISTINCT unnest(codes) FROM assessments")
    assert ("RF-08",) in assessed
    assert ("RF-13",) not in assessed
    assert ask(study, "SELECT code FROM findings WHERE rank > 1") == []


@pytest.mark.slow
def test_a_failed_call_is_not_clean_and_is_tried_again(shop, write_study):
    with StandIn(lambda body: (400, {"error": {"message": "Not today."}})) as server:
        judging = {"model": "m", "sample": 1, "planted": 0}
        study = write_study(**shop, models={"m": server.model()}, judge=judging)
        run(study)
        assessed = "SELECT len(codes) FROM assessments WHERE annotator = 'm'"
        assert ask(study, assessed) == [(0,)]
        server.answer = spots_the_claim
        run_stage(judge.STAGE, study)
        assert ask(study, assessed) == [(17,)]


@pytest.mark.slow
def test_people_label_a_sample_and_kappa_comes_back(shop, write_study, tmp_path):
    study, folder = write_study(**shop), tmp_path / "sample"
    run(study)
    rca("labels", "export", study.file, folder)
    texts = {file.stem: file.read_text() for file in (folder / "transcripts").iterdir()}
    assert len(texts) == 3
    sheet = folder / "labels.csv"
    with sheet.open("w", newline="") as file:
        rows = ([name, "rf1" if UNSHOWN in text else "none"] for name, text in texts.items())
        csv.writer(file, delimiter=";").writerows([["Transcript", "Failures"], *rows])
    assert "someone's labels" in rca("labels", "export", study.file, folder, expect=2).stderr
    printed = json.loads(rca("labels", "import", study.file, sheet, "--format", "json").stdout)
    kappas = {row["code"]: row["kappa"] for row in printed if row["annotator"] == "auditor"}
    assert (kappas["RF-01"], kappas["RF-05"], kappas["RF-02"]) == (1, 0, None)

    write_runs(tmp_path / "shop", [*RUNS[:2], record(2, cause(justification="Changed."))])
    run(study)
    people = "SELECT n FROM annotator_quality WHERE reference = 'people' AND code = 'RF-01'"
    assert ask(study, f"{people} AND annotator = 'auditor'") == [(2,)]
    assert "1 of 3" in run_stage(judge.VALIDATION_STAGE, study).notes["warnings"][0]
    assert "has no transcript" in rca("labels", "import", study.file, sheet, expect=2).stderr


@pytest.mark.parametrize(
    ("cell", "codes"),
    [("None", []), ("RF-05 and rf 1.", ["RF-01", "RF-05"]), ("RF-10; 2", ["RF-02", "RF-10"])],
)
def test_labels_are_read_as_people_type_them(tmp_path, cell, codes):
    (tmp_path / "labels.csv").write_text(f'transcript,failures\nt-1,"{cell}"\nt-2,\n')
    assert read_sheet(tmp_path / "labels.csv") == {"t-1": codes}


@pytest.mark.parametrize("cell", ["RF-17", "1,1", "maybe RF-01", "RF-011", "none, RF-01"])
def test_an_unclear_label_is_refused_with_its_line(tmp_path, cell):
    (tmp_path / "labels.csv").write_text(f'transcript,failures\nt-1,none\nt-2,"{cell}"\n')
    with pytest.raises(UserError, match="line 3"):
        read_sheet(tmp_path / "labels.csv")
