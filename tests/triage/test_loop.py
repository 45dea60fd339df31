"""From an incident to the team's chat, and from there to a label."""

import re

import pytest
import tenacity

import rca_pipeline
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.diagnosis import presenting
from rca_pipeline.diagnosis.labelling import label
from rca_pipeline.sources.own_labels import read_labels
from tests.support.cli import rca
from tests.support.shop_files import at, list_incidents, write_shop
from tests.support.webhook import webhook

pytestmark = pytest.mark.slow
HOSTILE = "too many connections <!channel> @here `[x](https://evil.example/a)` www.evil.example"


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setattr(presenting._send.retry, "wait", tenacity.wait_none())
    with webhook() as server:
        monkeypatch.setenv("HOOK", server.url)
        yield server


def test_a_diagnosis_is_posted_once_and_its_log_text_stays_text(tmp_path, hook):
    write_shop(tmp_path, {40: "pay"}, error=HOSTILE)
    hook.statuses = [503]
    done = rca("diagnose", tmp_path / "telemetry", "--at", at(40), "--notify", "HOOK")
    (text,) = hook.texts
    assert re.match(r"Likely cause: `pay`, .* \(confidence \d+%\)", text)
    assert "too many connections" in text and "s3cret" not in done.stdout + done.stderr
    assert not re.search(r"[<>@]|https?://|www\.|\]\(|evil\.example", text)
    assert all(line.count("`") % 2 == 0 for line in text.splitlines())


def test_no_error_repeats_the_url(hook):
    url = presenting.webhook_url("HOOK", "--notify")
    hook.statuses = [404]
    with pytest.raises(RunError, match=r"^The webhook answered with status 404\.$"):
        presenting.post(url, "text")
    with pytest.raises(UserError, match="name of a variable") as typed:
        presenting.webhook_url(url, "--notify")
    assert "s3cret" not in str(typed.value)
    with pytest.raises(UserError, match="UNSET holds no"):
        presenting.webhook_url("UNSET", "--notify")


def test_a_study_posts_each_new_incident_once_and_scores_it_when_labelled(
    tmp_path, write_study, hook
):
    write_shop(tmp_path, {20: "cart", 40: "pay", 70: "web"}, (0, 80))
    study = write_study(
        datasets={"shop": list_incidents(tmp_path, [20, 40], ["cart"])},
        arms=[{"workflow": "triage"}],
        notify={"variable": "HOOK", "report_url": "https://rca.example/report"},
    )
    hook.statuses = [500] * 5
    with pytest.raises(RunError, match="status 500"):
        rca_pipeline.run(study.file)
    assert not hook.texts and rca_pipeline.results(study.file).report.exists()
    results = rca_pipeline.run(study.file)
    (text,) = hook.texts
    page = text.splitlines()[-1].removeprefix("https://rca.example/report/")
    assert "`pay`" in text and (results.report.parent / page).is_file()

    assert (
        "i40: pay, CPU load"
        in rca("label", study.file, "i40", "--location", "PAY", "--type", "cpu load").stdout
    )
    list_incidents(tmp_path, [20, 40, 70], ["cart"])
    results = rca_pipeline.run(study.file, force=True)
    assert len(hook.texts) == 2 and "`web`" in hook.texts[1]
    scored = results.sql("SELECT n, value FROM accuracy WHERE metric = 'LA@1'")
    assert scored.rows() == [(2, 1.0)]
    assert not [f for f in study.home.rglob("*") if f.is_file() and b"s3cret" in f.read_bytes()]


def test_a_label_is_checked_and_can_be_corrected_before_any_run(tmp_path, write_study):
    write_shop(tmp_path, {40: "pay"})
    study = write_study(datasets={"shop": list_incidents(tmp_path, [40], ["web"])})
    with pytest.raises(UserError, match=r"no incident 'i4'.*i40"):
        label(study, "i4", "pay", None, None)
    assert "Did you mean 'pay'" in label(study, "i40", "pya", None, None)[1]
    assert not label(study, "i40", "None", None, None)[1]
    assert rca_pipeline.run(study.file).sql("SELECT location FROM truths").rows() == [("none",)]


def test_a_label_typed_into_its_file_finds_its_dataset_in_any_case(tmp_path):
    (file := tmp_path / "study.yaml").write_text("datasets: {shop: {format: exports, path: .}}")
    typed = "labels: [{dataset: SHOP, incident: '1', location: pay}]"
    (tmp_path / "study.labels.yaml").write_text(typed)
    assert read_labels(rca_pipeline.results(file).study)["shop", "1"].location == "pay"
