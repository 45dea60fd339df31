import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from sklearn.ensemble import IsolationForest

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.paper.spans import are_outliers, fit_bounds
from rca_pipeline.alerts.windows import LearningTime
from tests.support.telemetry import Recorder, at, window

WINDOW = window(1200, 1500)


def detect(recorder):
    detectors = detector_set("paper")
    with recorder.connect() as database:
        baseline = detectors.fit(database, LearningTime(window(0, 1500), [WINDOW]))
        return detectors.detect(database, baseline, WINDOW)


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(lambda random, n: random.lognormal(3, 0.5, n), id="durations"),
        pytest.param(lambda random, n: random.poisson(0.2, n).astype(float), id="errors"),
    ],
)
@pytest.mark.parametrize("size", [40, 600])
def test_the_forest_agrees_with_scikit_learn(draw, size):
    random = np.random.default_rng(1)
    seen, fresh = draw(random, size), draw(random, 2000)
    theirs = IsolationForest(n_estimators=300, random_state=0).fit(seen[:, None])
    ours = are_outliers(fresh, fit_bounds(seen))
    assert 0.1 < ours.mean() < 0.5
    assert (ours == (theirs.predict(fresh[:, None]) == -1)).mean() > 0.95


@settings(max_examples=20)
@given(st.lists(st.floats(0, 1e9), min_size=1, max_size=30))
def test_bounds_are_ascending_pairs_whatever_the_order(values):
    bounds = fit_bounds(np.array(values))
    assert len(bounds) % 2 == 0
    assert list(bounds) == sorted(bounds)
    assert bounds == fit_bounds(np.array(values[::-1]))


def test_a_metric_alerts_at_its_first_point_beyond_three_sigma():
    recorder = Recorder()
    for second in range(0, 1200, 60):
        recorder.metric(second, "cart-1", "cpu", 9 + 2 * (second % 120 == 0))
        recorder.metric(second, "cart-1", "flat", 0.1)
    for second, value in ((1200, 12.9), (1260, 6.9), (1320, 50)):
        recorder.metric(second, "cart-1", "cpu", value, host="node")
        recorder.metric(second, "cart-1", "flat", 0.1)
    (alert,) = detect(recorder)
    assert (alert.id, alert.time, alert.kind, alert.host) == ("M1", at(1260), "down", "node")


def test_a_flow_alerts_when_slow_but_not_on_errors_that_it_never_had():
    recorder = Recorder()
    for second in range(0, 1500, 5):
        is_faulty = second >= 1350
        status = "server_error" if is_faulty else "ok"
        root = recorder.span(second, "web-1", "GET /", 999)
        duration = 900 if is_faulty else 30 if second == 300 else 10
        recorder.span(second, "cart-1", "get", duration, root, status=status)
    (alert,) = detect(recorder)
    assert (alert.caller, alert.entity, alert.kind, alert.time) == (
        "web-1",
        "cart-1",
        "PD",
        at(1335),
    )


def test_rare_and_failing_templates_alert():
    recorder = Recorder()
    lines = {"served page": 50, "cannot connect, failed": 40, "read from the cache": 30}
    for text, count in (lines | {"reloaded all of the settings": 2, "woke": 1}).items():
        for number in range(count * 2 if text == "read from the cache" else count):
            recorder.log(1200 + number, "web-1", f"{text} {number}")
    assert {(alert.message, alert.kind, alert.count) for alert in detect(recorder)} == {
        ("cannot connect, failed 0", "error", 40),
        ("reloaded all of the settings 0", "rare", 2),
        ("woke 0", "rare", 1),
    }
