import re
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest

from rca_pipeline.core.domain import Alert, Attempt, Edge, Hypothesis, KnowledgeGraph, Message, Node
from rca_pipeline.report.incident import incident_page, spread_in_words, spread_of
from rca_pipeline.report.sheets import signal_plot
from tests.support.results import START, case

SERVICES = ("gateway", "frontend", "checkout", "mail", "payment")
CALLS = [
    Edge(caller, "control_flow", callee)
    for caller, callee in (
        *(("gateway", "frontend"), ("frontend", "checkout")),
        *(("checkout", "payment"), ("mail", "payment")),
    )
]
PODS = [Edge(f"{name}-0", "instance_of", name) for name in SERVICES]
GRAPH = KnowledgeGraph(
    [
        *(Node(name, "Service") for name in SERVICES),
        *(Node(edge.source, "Service_Instance") for edge in PODS),
    ],
    [*CALLS, *PODS],
)


def after(seconds):
    return START + timedelta(seconds=seconds)


def alerting(*entities):
    alerts = [
        Alert(f"M{index}", "metric", after(10 * index), name, "latency", "up")
        for index, name in enumerate(entities, start=1)
    ]
    return replace(case("a"), alerts=tuple(alerts), graph=GRAPH)


def signal(*values, low=1.0, high=2.0):
    points = [(after(10 * index - 20), value) for index, value in enumerate(values)]
    return SimpleNamespace(points=points, low=low, high=high)


@pytest.mark.parametrize(
    ("alerted", "words"),
    [
        ("payment-0", "no spread seen"),
        ("payment-0 payment", "no spread seen"),
        ("payment-0 checkout-0 frontend-0", "payment-0, then checkout, then frontend"),
        ("payment-0 mail-0 checkout", "payment-0, then mail and checkout"),
        ("payment-0 gateway-0", "payment-0, then gateway"),
    ],
)
def test_spread_runs_out_from_the_cause_over_what_alerted(alerted, words):
    cause = Hypothesis(location="payment-0", path=[*CALLS, *PODS])
    assert spread_in_words(cause, spread_of(alerting(*alerted.split()), cause)) == words


def test_a_path_that_does_not_touch_the_cause_is_no_spread():
    cause = Hypothesis(location="payment-0", path=CALLS[:1])
    assert not spread_of(alerting("payment-0", "gateway", "frontend"), cause)


def test_a_signal_is_drawn_against_its_normal_range():
    plot = signal_plot(signal(1, 2, float("nan"), 9, 0))
    assert (plot.furthest, plot.x.place(after(0)), len(plot.points)) == (9, 50, 4)
    assert [plot.y.place(value) for value in (0, 4.5, 9)] == [0, 50, 100]
    assert signal_plot(signal()) is None
    assert signal_plot(signal(0, low=0, high=0)).y.place(0) == 50


@pytest.mark.slow
def test_on_a_phone_the_page_shows_the_cause_how_sure_it_is_and_how_it_spread(page):
    cause = Hypothesis(
        location="payment-0",
        fault_type="CPU load",
        path=CALLS,
        alert_ids=["M1"],
        justification="It slowed first.",
        confidence=0.82,
    )
    transcript = [Message(role="assistant", content="payment-0, <b id=planted>surely</b>")]
    html = incident_page(
        alerting("payment-0", "checkout-0", "frontend-0"),
        Attempt(incident="a", status="ok", hypotheses=[cause], transcript=transcript),
        "grounded",
        episode=SimpleNamespace(start=after(10), end=after(90)),
        has_ended=True,
        signals={"M1": signal(1, 2, 1, 7, 9)},
    )
    page.set_viewport_size({"width": 390, "height": 800})
    page.set_content(html)
    text = " ".join(page.locator("main").inner_text().split())
    for part in (
        "Most likely cause payment-0: CPU load",
        "window 2024-05-01 00:00:00 to 00:30:00",
        "began at about 2024-05-01 00:00, and had ended by 00:01",
        "Confidence 82%",
        "payment-0, then checkout, then frontend",
        "normal: 1 to 2 reached 9",
    ):
        assert part in text
    assert not {"✓", "✗"} & set(text)
    assert page.locator("#planted, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    def arrows_and_culprit(graph):
        ends = "paths => paths.map(p => [0, p.getTotalLength()].map(at => p.getPointAtLength(at)))"
        ends += ".map(([from, to]) => [to.x - from.x, to.y - from.y])"
        box = page.locator(f"{graph} .culprit").bounding_box()
        return page.locator(f"{graph} path.spread").evaluate_all(ends), box

    arrows, box = arrows_and_culprit(".close-up")
    assert len(arrows) == 2 and all(down > 0 for _, down in arrows)
    assert box["x"] > 0 and box["x"] + box["width"] < 390 and box["height"] >= 17

    page.set_viewport_size({"width": 1400, "height": 800})
    arrows, box = arrows_and_culprit(".whole")
    assert len(arrows) == 2 and all(right < 0 for right, _ in arrows)
    assert not page.locator(".close-up").is_visible()


def text_of(html):
    main = html.partition("<main>")[2].partition("</main>")[0]
    return " ".join(re.sub(r"<[^>]+>", " ", re.sub(r"</?b>", "", main)).split())


def blaming(location, **fields):
    return Attempt(incident="a", status="ok", hypotheses=[Hypothesis(location=location, **fields)])


def test_the_spread_goes_on_beyond_the_path_for_as_long_as_callers_alerted():
    cause = Hypothesis(location="payment-0", path=CALLS[2:3])
    seen = spread_of(alerting("payment-0", "checkout-0", "frontend-0", "gateway-0"), cause)
    assert spread_in_words(cause, seen) == "payment-0, then checkout, then frontend, then gateway"
    broken = spread_of(alerting("payment-0", "checkout-0", "gateway-0"), cause)
    assert spread_in_words(cause, broken) == "payment-0, then checkout"


@pytest.mark.parametrize(
    ("step", "onset"), [(60, "about 2024-04-30 23:52,"), (1, "2024-04-30 23:52:17,")]
)
def test_an_onset_has_its_date_and_is_no_finer_than_the_samples(step, onset):
    began = after(-463)
    shown = replace(case("a"), alerts=(Alert("M1", "metric", began, "cart-0", "cpu", "up"),))
    points = [(began + timedelta(seconds=step * at), 9 if at >= 0 else 1) for at in range(-3, 3)]
    html = incident_page(
        shown,
        blaming("cart-0", time=began, alert_ids=["M1"]),
        "triage",
        episode=SimpleNamespace(start=began, end=after(600)),
        signals={"M1": SimpleNamespace(points=points, low=0, high=2)},
    )
    assert f"began at {onset} and was still going on at 2024-05-01 00:10" in text_of(html)
    assert f"Since {onset[:-1]} " in text_of(html)


@pytest.mark.parametrize("kind", ["PD", "slow_self", "slow_network", "cut_short", "400", "500"])
def test_no_inner_name_of_an_alert_reaches_the_reader(kind):
    alert = Alert("T1", "trace", after(7), "cart-0", "GET /cart", kind, caller="web-0")
    shown = replace(case("a"), alerts=(*case("a").alerts, alert))
    text = text_of(incident_page(shown, blaming("cart-0", alert_ids=["T1", "L1"]), "triage"))
    assert text.startswith("Most likely cause cart-0 cart-0, called by web-0: GET /cart ")
    assert kind not in text and "control_flow" not in text


def test_a_diagnosis_of_a_part_of_the_data_does_not_say_that_all_is_well():
    calm = Attempt(incident="a", status="no_alerts", detail="Nothing is wrong.")
    quiet = replace(case("a"), alerts=())
    assert "Nothing is wrong" in text_of(incident_page(quiet, calm, "triage"))
    text = text_of(incident_page(quiet, calm, "triage", ["logs.csv is torn."], is_partial=True))
    assert "Only a part of the data was read" in text and "logs.csv is torn." in text
    assert "Nothing is wrong" not in text and "No cause found" not in text
