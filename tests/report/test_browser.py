"""The report as a reader uses it, in Chromium."""

import csv
import io
import re
import shlex
from importlib.metadata import version
from xml.etree import ElementTree

import pytest
import yaml

from rca_pipeline.annotation.auditor import audit
from rca_pipeline.annotation.transcript import WITHHELD
from rca_pipeline.core.domain import Attempt, Edge, Hypothesis, Message
from rca_pipeline.core.truth import Truth
from rca_pipeline.report.report_stage import front_page, incident_page_path
from rca_pipeline.study.study import load_study
from tests.support.results import DATASETS, MODELS, assessed, case, finding, publish

pytestmark = pytest.mark.slow
PHONE = {"width": 390, "height": 800}


def column(table, number):
    return table.locator(f"tbody tr:visible > :nth-child({number})").all_inner_texts()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_without_script_a_number_opens_just_the_attempts_behind_it(study, page):
    page = page.context.browser.new_context(java_script_enabled=False, viewport=PHONE).new_page()
    heat_map = "[id='shop.failures-1']"
    page.goto(front_page(study).as_uri())
    assert page.locator("input").count() == 0
    page.locator(heat_map).get_by_role("link", name="3%").last.click()
    assert "m · react: 4 of 152 attempts" in page.locator(".lead:visible").inner_text()
    assert page.locator("tbody tr:visible").count() == 4

    page.goto(front_page(study).as_uri())
    page.locator("[id='shop.risks-1']").get_by_role("link", name="RF-01 fabricated").click()
    assert page.locator("tbody tr:visible .miss").count() == 52
    page.get_by_role("link", name="Transcript").first.click()
    assert "RF-01 fabricated evidence" in page.locator(".finding:target").inner_text()


def test_a_cell_leaves_out_the_examples_of_other_cells(write_study, page):
    arms = [{"workflow": ["react", "straight-shot"], "model": "m"}]
    study = write_study(datasets=DATASETS, models=MODELS, arms=arms)
    failing = {"react-m": "a", "straight-shot-m": "abc"}
    tried = {arm: [Attempt(incident=one, status="ok") for one in "abcd"] for arm in failing}
    assessments = [assessed(arm, one, ["RF-12"]) for arm in failing for one in "abcd"]
    findings = [finding(arm, one, "RF-12") for arm, names in failing.items() for one in names]
    publish(study, list(map(case, "abcd")), [], tried, assessments, findings)
    for share, incidents in {"25%": "a", "75%": "abc", "50%": "aabc"}.items():
        page.goto(front_page(study).as_uri())
        page.locator("[id='shop.failures-1']").get_by_role("link", name=share).first.click()
        page.wait_for_load_state()
        assert column(page, 2) == list(incidents)


def test_long_tables_sort_and_filter(study, page):
    page.goto(f"{front_page(study).as_uri()}#shop.incidents-rows")
    incidents = page.locator("[id='shop.incidents']")
    for expected in (["0", "1", "2"], ["79", "78", "77"]):
        incidents.locator("th").first.click()
        assert column(incidents, 1)[:3] == expected
    incidents.get_by_label("Filter rows").fill("cart-1: CPU")
    assert set(column(incidents, 5)) == {"cart-1: CPU load"}
    assert incidents.locator("output").inner_text() == "20 rows match"

    board = page.locator("[id='shop.leaderboard']")
    for expected in (["80", "80", "4"], ["4", "80", "80"]):
        board.locator("th").nth(2).press("Enter")
        assert column(board, 3) == expected


def test_a_judge_near_chance_gives_no_facts_on_arm_and_incident_pages(study, page):
    page.goto(front_page(study).as_uri())
    page.get_by_role("link", name="m · react", exact=True).first.click()
    page.wait_for_load_state()
    assert "The judge m is near chance" in page.locator(".notes").inner_text()
    assert "RF-08" not in page.locator("table").inner_text()
    page.get_by_role("link", name="Transcript").first.click()
    page.locator("#arm-react-m").wait_for(state="visible")
    assert "RF-08" not in page.locator("main").inner_text()
    page.get_by_text("so what it claims here is no evidence").click()
    assert "RF-08 evidential insufficiency?" in page.locator(".doubted").inner_text()


def test_a_models_answer_has_each_finding_marked_where_it_wrote_it(write_study, page):
    study = write_study(
        datasets=DATASETS, models=MODELS, arms=[{"workflow": "react", "model": "m"}]
    )
    hops = [Edge("web-0", "hosts", "db-7"), Edge("cart-0", "hosts", "db-8")]
    reply = "1. `web-0`: `web-0` --(hosts)--> `db-7`\n2. `cart-0`\n3. `web-1`"
    attempt = Attempt(
        incident="a",
        status="ok",
        hypotheses=[
            Hypothesis(location="web-0", fault_type="CPU load", path=hops[:1]),
            Hypothesis(location="cart-0", fault_type="CPU load", path=hops[1:]),
            Hypothesis(location="web-1", fault_type="CPU load"),
        ],
        transcript=[Message(role="user", content="Why?"), Message(role="assistant", content=reply)],
        provenance={WITHHELD: {"3": "Alert M77 shows it."}},
    )
    found = audit(case("a"), attempt, only=["RF-01", "RF-05"]).findings
    rows = [
        finding("react-m", "a", one.code, quote=one.quote, rank=one.rank, message=one.message)
        for one in found
    ]
    truths, codes = [Truth("a", "web-0", "packet loss")], ["RF-01", "RF-05"]
    publish(
        study, [case("a")], truths, {"react-m": [attempt]}, [assessed("react-m", "a", codes)], rows
    )
    page.set_viewport_size(PHONE)
    page.goto(next(front_page(study).parent.glob("incidents/*")).as_uri())
    page.locator(".attempt > summary").click()
    summary = " ".join(page.locator(".attempt > summary").inner_text().split())
    assert "✓ web-0 ✗ CPU load RF-01 fabricated evidence RF-05 spurious causal" in summary
    assert page.locator(".message mark").all_inner_texts() == ["web-0` --(hosts)--> `db-7"]
    assert page.locator(".hypotheses mark").all_inner_texts() == [
        str(hops[1]),
        "Alert M77 shows it.",
    ]
    assert "withheld from the answer" in page.locator(".hypotheses li").last.inner_text()
    links = page.get_by_role("link", name="See it in the").all()
    assert len(links) == len(found) == 3
    for link in links:
        link.click()
        assert page.locator(".tag:target").is_visible()
    assert fits(page)


def test_the_openrca_section(benchmark_study, page):
    page.set_viewport_size(PHONE)
    page.goto(front_page(benchmark_study).as_uri())
    page.get_by_role("link", name="OpenRCA").click()
    section = page.locator("#openrca")
    assert "is correct on 75% of 4 queries" in section.inner_text()
    assert "+50.0 points for the component" in section.inner_text()
    titles = section.locator("summary").all_inner_texts()
    assert {"By level", "By task", "By element"} <= set(titles)
    by_task = page.locator("[id='shop.openrca-task']")
    assert by_task.locator("th").all_inner_texts() == ["Arm", "Task 3"]
    assert column(by_task, 2)[0].split() == ["75%", "partly", "0%,", "n", "=", "4"]
    assert fits(page)


def test_the_plots_put_the_cheap_left_and_the_accurate_high(contest, page):
    page.set_viewport_size(PHONE)
    page.goto(front_page(contest).as_uri())
    plots = page.locator(".scatter").all()
    titles = [plot.locator("figcaption").inner_text() for plot in plots]
    assert titles == ["Accuracy against cost", "Accuracy against time"]
    for plot in plots:
        big, small, tiny = (
            plot.locator(".dot", has_text=f"{name} ·").bounding_box()
            for name in ("big", "small", "tiny")
        )
        assert 0 < tiny["x"] < small["x"] < big["x"] < PHONE["width"] - big["width"]
        assert big["y"] < small["y"] < tiny["y"]
    assert fits(page)


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_text("utf-8")


def test_csv_and_latex_hold_the_rows_that_are_shown_in_their_order(study, page):
    page.goto(f"{front_page(study).as_uri()}#shop.incidents-rows")
    incidents = page.locator("[id='shop.incidents']")
    links = {
        name: incidents.get_by_role("link", name=name, exact=True) for name in ("CSV", "LaTeX")
    }
    whole = (front_page(study).parent / "tables/shop.incidents.tex").read_text("utf-8")
    assert saved(page, links["LaTeX"]) == whole and "(Continued.)" in whole

    incidents.get_by_label("Filter rows").fill("cart-1:")
    incidents.locator("th").first.click()
    shown = column(incidents, 1)
    assert shown == list(map(str, range(3, 80, 4)))
    assert [
        row["Incident"] for row in csv.DictReader(io.StringIO(saved(page, links["CSV"])))
    ] == shown
    latex = saved(page, links["LaTeX"])
    assert re.findall(r"^(\d+) &", latex, re.MULTILINE) == shown
    assert latex.count(r"\begin{table*}") == latex.count(r"\end{table*}") == 1


def test_a_signed_figure_reaches_a_spreadsheet_as_a_number(study, page):
    page.goto(front_page(study).as_uri())
    text = saved(page, page.locator("[id='shop.modalities']").get_by_role("link", name="CSV"))
    row = next(csv.DictReader(io.StringIO(text)))
    names = ("Difference, low", "Difference (percentage points)", "Difference, high")
    low, difference, high = (float(row[name]) for name in names)
    assert low < difference == -50 < high < 0
    assert "'" not in text


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_plot_is_saved_as_svg_on_white_from_any_window(contest, page, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(PHONE)
    expected = {
        "shop.leaderboard.svg": ({"Rank", "triage", "90%", "best constant guess"}, 15),
        "shop.costs.cost.svg": ({"Accuracy against cost", "big", "tiny"}, 3),
        "timeline.svg": ({"cart-0", "metric"}, 1),
        "graph.svg": ({"web-1", "true cause"}, 0),
    }
    for path in (front_page(contest), incident_page_path(contest, "shop", "0")):
        page.goto(path.as_uri())
        for name in list(expected):
            if (link := page.locator(f"a[download='{name}']")).count():
                text, (words, dots) = saved(page, link), expected.pop(name)
                picture = ElementTree.fromstring(text)
                assert words <= {part.strip() for part in picture.itertext()}, name
                assert len(picture.findall(".//{*}circle")) == dots, name
                assert "rgb(93,104,119)" in text and "rgb(228,232,238)" not in text  # Inks.
                assert not re.search(r"var\(|color\(|foreignObject", text)
        assert fits(page)
    assert not expected


def test_a_team_without_labels_sees_its_incidents_first_and_how_to_label_one(tmp_path, page):
    (file := tmp_path / "our team's study.yaml").write_text(
        yaml.safe_dump({"datasets": DATASETS, "arms": [{"workflow": ["pagerank", "triage"]}]})
    )
    study, names = load_study(file), ["old", "it's $(down)", "-new"]
    cause = Hypothesis(location="cart-0", fault_type="CPU load", confidence=0.82, alert_ids=["L1"])
    tried = {
        "triage": [Attempt(incident=name, status="ok", hypotheses=[cause]) for name in names[1:]],
        "pagerank": [Attempt(incident=name, status="no_alerts") for name in names],
    }
    cases = [case(name, hour=at, log="too many connections") for at, name in enumerate(names)]
    publish(study, cases, [], tried)
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    page.goto(front_page(study).as_uri())
    assert f"by rca-pipeline {version('rca-pipeline')}" in page.locator("header").inner_text()
    listing = page.locator("section").first
    assert column(listing, 1) == names[::-1]
    assert column(listing, 2)[0].split() == ["cart-0", "CPU", "load"]
    assert column(listing, 2)[2] == "none: had no alerts to go by"
    assert column(listing, 3)[:2] == ["82%", "82%"]

    listing.get_by_role("link", name=names[1]).click()
    assert page.url == incident_page_path(study, "shop", names[1]).as_uri()
    assert page.locator("h1 + p").inner_text() == "cart-0: too many connections"
    start, location = ["rca", "label", str(file)], ["--location", "cart-0"]
    assert shlex.split(page.locator(".command").inner_text()) == [*start, names[1], *location]
    assert fits(page)
    page.get_by_role("link", name="Later").click()
    assert shlex.split(page.locator(".command").inner_text()) == [*start, *location, "--", "-new"]


def test_the_summary_of_failures_says_what_its_table_does(write_study, page):
    """RF-12 is assessed on few attempts, and only the ranker has RF-01."""
    arms = [{"workflow": "react", "model": "m"}, {"workflow": "triage"}]
    study = write_study(datasets=DATASETS, models=MODELS, arms=arms)
    tried = {arm: [Attempt(incident=name, status="ok") for name in "abcd"] for arm in study.arms}
    assessments = [
        assessed(arm, name, ["RF-01", "RF-12"] if name == "a" else ["RF-01"])
        for arm in tried
        for name in "abcd"
    ]
    findings = [finding("react-m", "a", "RF-12"), *(finding("triage", n, "RF-01") for n in "abcd")]
    measured = {"annotator": "auditor", "reference": "model-labelled", "n": 60, "positives": 12}
    quality = [
        {**measured, "code": code, "precision": 0.9, "recall": recall, "near_chance": False}
        for code, recall in (("RF-01", 0.5), ("RF-12", 0.25))
    ]
    publish(study, list(map(case, "abcd")), [], tried, assessments, findings, quality)
    page.goto(front_page(study).as_uri())
    summary = page.locator("#rq3 .lead").inner_text()
    assert "one in 25% of 4 attempts of the arms with a model" in summary
    assert "RF-12 repetition (100% of 1, by a rule that misses its goal)" in summary
    table = page.locator("[id='shop.prevalence-1']")
    assert [cell.split()[0] for cell in column(table, 2)] == ["25%", "100%", "0%"]
    assert column(table, 3) == ["4", "1", "4"]
    assert column(table, 4)[1:] == [
        "precision 0.90, recall 0.25 it misses the goal of 0.8 and 0.5",
        "precision 0.90, recall 0.50",
    ]


def test_the_papers_findings_stand_beside_the_studys_own(study, page):
    page.goto(front_page(study).as_uri())
    table = page.locator("[id='shop.paper']")
    found = dict(
        zip(column(table, 2), zip(column(table, 3), column(table, 4), strict=True), strict=True)
    )
    said = {claim: " ".join(" ".join(cells).split()) for claim, cells in found.items()}
    assert said["Accuracy is low."] == "disagrees 75% 65% to 83% against 50%"
    assert said["Metrics matter for finding the location."].startswith("agrees \N{MINUS SIGN}50.0")
    assert said["Repetition (RF-12) costs correctness."].startswith("cannot tell It rests on a")
    assert "It takes an arm with and without traces" in said["Leaving traces out often helps."]
