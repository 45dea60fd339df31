import csv
import html
import re
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.report import report_stage as report, site
from rca_pipeline.report.terminal import score_plot, score_tables
from rca_pipeline.store.snapshot import Snapshot
from tests.support.cli import rca
from tests.support.results import DATASETS, MODELS, answer, incidents, publish
from tests.support.stages import run_stages

pytestmark = pytest.mark.slow


def front_text(study):
    page = report.front_page(study).read_text()
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


def files(study):
    folder = report.front_page(study).parent
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "sentence",
    [
        "The leading arm, m · react, gets the location right at the first try in 75% of 80",
        "chance gives 25% and the best constant guess 25%",
        "Over three tries it has 75%, and the constant guess 75%",
        "Of 164 attempts, 8 hit the step limit",
        "leaving out metrics lowers it by 50.0 points",
        "It found one in 36% of 152 attempts of the arms with a model",
        "among the attempts assessed for it: RF-01 fabricated evidence (34% of 152) and RF-12",
        "Outside the 16 it found RF-00 structured answer mismatch (46% of 152)",
        "The auditor looked for 2 of the 16 reasoning failures",
        "RF-01 fabricated evidence get the location right in 0% of cases, against 80% without",
        "The judge m is near chance",
        "The data is simulated",
        "Its paths are valid by construction",
        "triage gives the same answer to nearly everything: the location 'web-0' in 4 of 4",
        "Not run yet, or failed: pagerank",
        "Tried on only some of the 80 incidents: triage",
        "Small group, under 30 original faults, so read the intervals: triage",
    ],
)
def test_the_front_page_says(study, sentence):
    assert sentence in front_text(study)


def test_a_judge_near_chance_supports_no_conclusion(study):
    assert "The judge m found" not in front_text(study)


def test_every_link_leads_somewhere_in_the_folder(study):
    pages = {path: data.decode() for path, data in files(study).items()}
    links = [
        (path, *link.partition("#")[::2])
        for path, text in pages.items()
        for link in re.findall(r'<a [^>]*href="([^"]+)"', text)
    ]
    assert len(links) > 500
    for path, name, anchor in links:
        target = pages[(path.parent / name).resolve() if name else path]
        assert not anchor or f'id="{anchor}"' in target, (path, name, anchor)


def test_tables_export_as_csv_and_latex(study):
    tables = report.front_page(study).parent / "tables"
    with (tables / "shop.leaderboard.csv").open() as file:
        best = next(csv.DictReader(file))
    assert [best[key] for key in ("arm", "metric", "value", "n")] == [
        "react-m",
        "LA@1",
        "0.75",
        "80",
    ]
    assert r" & 1 & 80 & 75\% (65\% to 83\%)" in (tables / "shop.leaderboard.tex").read_text()


def test_the_terminal_table(study):
    (table,) = score_tables(study, Snapshot.of(study))
    assert table.columns[:6] == ["arm", "ok", "n", "LA@1", "95%", "LA@3"]
    assert table.rows[0][:6] == ["react-m", "80/80", "80", "0.75", "0.65-0.83", "0.75"]
    assert table.rows[-2][:6] == ["(chance)", "", "80", "0.25", "", "0.75"]
    assert {len(row) for row in table.rows} == {len(table.columns)}
    assert "simulated" in table.notes[0]


def test_the_score_plot_is_svg(study):
    plot = ElementTree.fromstring(score_plot(Snapshot.of(study, "shop", "react-m")))
    assert {"react-m on shop", "LA@1", "75%"} <= {text.strip() for text in plot.itertext()}
    assert score_plot(Snapshot.of(study, "shop", "pagerank")) == ""


def test_the_score_plot_of_a_whole_study_names_each_arm(study):
    texts = " ".join(
        " ".join(ElementTree.fromstring(score_plot(Snapshot.of(study))).itertext()).split()
    )
    assert "LA@1 on shop" in texts
    assert "react-m 75%" in texts
    assert "react-m-no-metrics 25% triage (incomplete) 25%" in texts


def test_rca_report_writes_a_deleted_page_again(study):
    before = files(study)
    next(path for path in before if "incidents" in path.parts).unlink()
    assert rca("report", study.file).stdout.strip() == str(report.front_page(study))
    assert files(study) == before


def test_a_failed_build_leaves_the_last_report(study, monkeypatch):
    def full_disk(*_):
        yield "index.html", "half"
        raise OSError("no space left")

    before = files(study)
    monkeypatch.setattr(site, "front_files", full_disk)
    with pytest.raises(OSError, match="no space"):
        run_stages([replace(report.STAGE, is_complete=lambda job, manifest: False)], study)
    assert files(study) == before


def test_an_empty_store(write_study):
    study = write_study(datasets=DATASETS)
    run_stages([report.STAGE], study)
    assert "Nothing is stored yet for shop" in front_text(study)


def test_one_arm_on_unlabelled_incidents_and_then_no_arm(write_study):
    study = write_study(datasets=DATASETS, arms=[{"workflow": "triage"}])
    stored = publish(study, incidents(2)[0], [], {"triage": [answer("0", "web-0")]})
    assert "No attempted incident has a label" in front_text(study)
    assert score_tables(study, stored)[0].rows == [["triage", "1/1"]]

    study = write_study(datasets=DATASETS)
    with pytest.raises(UserError, match="still hold the arm 'triage'"):
        run_stages([report.STAGE], study)
    publish(study, incidents(2)[0], [], {})
    assert "No arm has run on this dataset" in front_text(study)
    assert sorted(path.parent.name for path in files(study) if path.suffix == ".html") == [
        "incidents",
        "incidents",
        "report",
    ]


@pytest.mark.parametrize(
    "sentence",
    [
        "More often than not: the best model is right in 67% of incidents, and the constant guess",
        "Without any model, triage gets 90%.",
        "The best model with all modalities, big · straight-shot, gets the location right",
        "That clearly beats the constant guess",
        "The leading arm, triage, which uses no model, has 90%",
        "No model is clearly best. Under the same settings, big is clearly ahead of tiny; it "
        "cannot be told apart from small.",
        "takes 30 s and costs 0.10 for each (0.15 for each right answer)",
        "small · straight-shot gives right answers more cheaply",
        "count as misses: straight-shot-tiny (2 of 60)",
    ],
)
def test_the_front_page_says_which_model_to_use(contest, sentence):
    assert sentence in front_text(contest)


def test_a_study_without_models_does_not_pass_its_ranker_off_as_one(benchmark_study):
    text = front_text(benchmark_study)
    assert "No model has been scored" in text
    assert "which uses no model" in text
    assert "Which model, and at what cost?" not in text


@pytest.mark.slow
def test_a_dropped_arm_is_marked_and_its_comparison_is_confounded(write_study):
    study = write_study(
        datasets=DATASETS,
        models=dict.fromkeys(("good", "poor"), MODELS["m"]),
        arms=[{"workflow": "straight-shot", "model": ["good", "poor"]}],
        early_stopping={"seed": 0},
    )
    cases, truths = incidents(40)
    begun = study.in_order([one.incident for one in truths])[:30]
    tried = {
        "straight-shot-good": [answer(one.incident, one.location) for one in truths],
        "straight-shot-poor": [answer(name, f"lost-{name}") for name in begun],
    }
    publish(study, cases, truths, tried)
    text = front_text(study)
    assert "poor · straight-shot same answer dropped after 30" in text
    assert "good is the best model here" in text
    assert "clearly ahead confounded" in text
