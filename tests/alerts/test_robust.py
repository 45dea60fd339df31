"""Each test has two quiet minutes or more, then a window whose fault starts at `ONSET`."""

import itertools
import random
import string

import pytest

from rca_pipeline.alerts.detectors import detector_set
from rca_pipeline.alerts.windows import LearningTime
from tests.support.telemetry import Recorder, at, window

pytestmark = pytest.mark.slow
WINDOW = window(1200, 1800)
ONSET = 1500
SECONDS = [*range(0, 120), *range(1200, 1800, 2)]
MINUTES = range(-3600, 1800, 60)


def detect(recorder, disturbed=()):
    detectors = detector_set("robust")
    with recorder.connect() as database:
        baseline = detectors.fit(database, LearningTime(window(0, 1800), [WINDOW, *disturbed]))
        return detectors.detect(database, baseline, WINDOW)


def told(alerts):
    return {(alert.caller, alert.entity, alert.kind) for alert in alerts}


def requests(seconds=SECONDS, **fault):
    """web-1 calls cart-1, which asks a database. `fault` changes each request from `ONSET`."""
    recorder, noise = Recorder(), random.Random(0)
    for second in seconds:
        now = fault if second >= ONSET else {}
        query, own, gap = (
            now.get(part, 5) * noise.uniform(0.8, 1.2) for part in ("db", "own", "gap")
        )
        status = now.get("status", "ok")
        root = recorder.span(second, "web-1", "GET /", query + own + gap + 3, status=status)
        if now.get("skips"):
            continue
        call = recorder.span(second, "web-1", "call cart", query + own + gap, root, status=status)
        if now.get("lost") and second % 4:
            call["status"] = "server_error"
            continue
        served = recorder.span(
            second, now.get("pod", "cart-1"), "get", query + own, call, status=status
        )
        recorder.span(second, served["entity"], "SELECT", query, served, peer="db")
        if now.get("extra"):
            recorder.span(second, "cart-1", "handle error", 0.1, served)
    return recorder


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, set()),
        ({"own": 200}, {(None, "cart-1", "slow_self")}),
        ({"gap": 200}, {("web-1", "cart-1", "slow_network")}),
        ({"db": 200}, {("cart-1", "db", "PD")}),
        ({"status": "server_error"}, {("web-1", "cart-1", "500")}),
        ({"status": "client_error"}, {("web-1", "cart-1", "400")}),
        ({"extra": True}, {(None, "cart-1", "new")}),
        ({"lost": True}, {("web-1", "cart-1", "500")}),
    ],
)
def test_a_fault_in_spans_alerts_only_where_it_starts(fault, expected):
    alerts = detect(requests(**fault))
    assert told(alerts) == expected
    assert all(at(ONSET) <= alert.time <= at(ONSET + 5) for alert in alerts)


@pytest.mark.parametrize("fault", [{"db": 200}, {"status": "server_error"}])
def test_an_alert_names_the_outermost_caller_that_felt_it(fault):
    assert [alert.meaning.peer for alert in detect(requests(**fault))] == ["web-1"]


def test_only_the_top_of_a_chain_that_stops_alerts():
    alerts = detect(requests(skips=True))
    assert {(alert.entity, alert.signal) for alert in alerts if alert.kind != "slow_self"} == {
        ("web-1", "call cart")
    }


def test_a_new_replica_is_timed_against_the_one_it_replaced():
    found = told(detect(requests(pod="cart-2", own=200)))
    assert found == {(None, "cart-2", "slow_self")}


def test_size_grows_with_the_delay():
    (small,), (large,) = detect(requests(own=50)), detect(requests(own=500))
    assert large.size > 5 * small.size


def test_a_baseline_of_one_minute_is_enough():
    seconds = [*range(0, 60, 6), *range(1200, 1800, 2)]
    assert told(detect(requests(seconds))) == set()
    assert told(detect(requests(seconds, own=200))) == {(None, "cart-1", "slow_self")}


def test_one_pause_raises_nothing():
    recorder = requests()
    for _ in range(30):
        recorder.span(ONSET, "cart-1", "get", 900)
    assert detect(recorder) == ()


def test_a_known_fault_stays_out_of_the_baseline():
    recorder = requests(own=200)
    for second in range(600, 900):
        recorder.span(second, "cart-1", "get", 200)
    assert (None, "cart-1", "slow_self") not in told(detect(recorder))
    assert (None, "cart-1", "slow_self") in told(detect(recorder, [window(600, 900)]))


def series(recorder, value, name="cpu", entity="cart-1", **fields):
    for second in MINUTES:
        recorder.metric(second, entity, name, value(second), **fields)
    return recorder


@pytest.mark.parametrize(
    ("value", "kinds"),
    [
        pytest.param(lambda t: 100.0 + (t >= ONSET) * 0.01, [], id="flat, and barely moves"),
        pytest.param(lambda t: 100.0 - (t >= ONSET) * 50, ["down"], id="flat, and halves"),
        pytest.param(lambda t: float(t == ONSET), [], id="zero, until one of something"),
        pytest.param(lambda t: 2.0 + (t >= ONSET), [], id="two things, then three"),
        pytest.param(lambda t: 40.0 * (t >= ONSET), ["up"], id="zero, then many"),
        pytest.param(lambda t: 9.5 if t % 600 >= 300 else 1.5, [], id="often swings this far"),
        pytest.param(lambda t: 5.0 * (t in (-600, ONSET)), [], id="sparse, with a usual spike"),
        pytest.param(
            lambda t: 5.0 * (t == -600) + 90 * (t >= ONSET), ["up"], id="sparse, then not"
        ),
        pytest.param(lambda t: float("nan") if t >= ONSET else 7.0, [], id="missing"),
    ],
)
def test_flat_and_sparse_metrics(value, kinds):
    alerts = detect(series(Recorder(), value))
    assert [(alert.kind, alert.time) for alert in alerts] == [(kind, at(ONSET)) for kind in kinds]


def test_a_level_reached_long_before_the_window_raises_nothing():
    recorder = series(Recorder(), lambda t: 100.0 + 50 * (t >= 300))
    assert detect(recorder, [window(300, 1200)]) == ()


def test_metrics_that_measure_the_same_are_merged():
    recorder = Recorder()
    for name in ("latency_p90", "latency_p99", "disk_reads", "disk_writes"):
        series(recorder, lambda t: 1.0 + 9 * (t >= ONSET), name)
    assert [alert.signal for alert in detect(recorder)] == [
        "disk_reads",
        "disk_writes",
        "latency_p90",
    ]


def test_a_metric_that_pods_repeat_goes_to_their_host():
    recorder = Recorder()
    for pod in ("cart-1", "web-1"):
        series(recorder, lambda t: 2.5 + 40.1 * (t >= ONSET), "node_cpu", pod, host="node")
    assert told(detect(recorder)) == {(None, "node", "up")}


def chatter(skips=(), traced=True):
    recorder = Recorder()
    lines = [
        ("web-1", "took request"),
        ("cart-1", "looking up cart"),
        ("cart-1", "found the items"),
    ]
    for second in SECONDS:
        for step, (entity, text) in enumerate(lines):
            if second < ONSET or step not in skips:
                trace = f"t{second}" if traced else None
                recorder.log(second + step / 100, entity, f"{text} id={second}", trace_id=trace)
    return recorder


@pytest.mark.parametrize(
    ("skips", "traced", "signals"),
    [
        ((), True, []),
        ((2,), True, ["found the items id"]),
        ((1, 2), True, ["looking up cart id"]),
        ((2,), False, ["found the items id"]),
        ((1, 2), False, ["any line"]),
    ],
)
def test_the_first_line_that_stops_alerts(skips, traced, signals):
    alerts = detect(chatter(skips, traced))
    assert [(one.entity, one.kind, one.signal) for one in alerts] == [
        ("cart-1", "vanished", signal) for signal in signals
    ]


def test_an_error_alerts_when_it_is_new_or_grows_but_not_at_its_usual_rate():
    recorder = chatter()
    for second in SECONDS[::20]:
        recorder.log(second, "web-1", "failed to send mail")
        recorder.log(second, "cart-1", "cache miss", level="ERROR")
    for second in range(ONSET, 1800):
        recorder.log(second, "cart-1", "cache miss", level="ERROR")
    recorder.log(ONSET, "web-1", "Exception: it's 100% <gone>")
    alerts = detect(recorder)
    assert {alert.kind for alert in alerts} == {"error"}
    assert {alert.message for alert in alerts} == {"cache miss", "Exception: it's 100% <gone>"}


def test_thousands_of_names_make_one_template():
    recorder = Recorder()
    names = map("".join, itertools.product(string.ascii_lowercase, repeat=3))
    for second, name in zip(SECONDS * 10, names, strict=False):
        recorder.log(second, "web-1", f"login failed for {name}")
    assert detect(recorder) == ()


def test_an_operation_that_always_fails_raises_nothing_even_after_a_short_baseline():
    recorder = Recorder()
    for second in (*range(0, 60, 10), *range(1200, 1800, 5)):
        recorder.span(second, "web-1", "GET /favicon", 1, status="client_error")
    assert detect(recorder) == ()


def test_ids_in_an_operation_do_not_split_it():
    recorder = Recorder()
    for second in SECONDS:
        recorder.span(second, "web-1", f"GET /v1/orders/{second}", 200 if second >= ONSET else 5)
    assert [alert.signal for alert in detect(recorder)] == ["GET /v1/orders/*"]


def orders(serve):
    """Twice a second `serve` writes what shop-1 does for a request, and says how that ended."""
    recorder = Recorder()
    for tick in (*range(0, 600), *range(2400, 3600)):
        second = tick / 2
        root = recorder.span(second, "shop-1", "POST /order", 0, kind="server")
        milliseconds, root["status"] = serve(recorder, root, second)
        root["duration_us"] = 1000 * milliseconds
    return detect(recorder)


def ask(recorder, root, second, status="ok", peer=None):
    call = recorder.span(second, "shop-1", "tax", 12, root, kind="client", status=status, peer=peer)
    if not peer:
        recorder.span(second, "tax-1", "rate", 10, call, kind="server", status=status)


@pytest.mark.parametrize("peer", [None, "tax-db"])
def test_waiting_between_retries_is_not_the_callers_own_time(peer):
    def serve(recorder, root, second):
        tries = 3 if second >= ONSET else 1
        for attempt in range(tries):
            status = "ok" if attempt == tries - 1 else "server_error"
            ask(recorder, root, second + 0.2 * attempt, status, peer)
        return 200 * (tries - 1) + 15, "ok"

    assert told(orders(serve)) == {("shop-1", peer or "tax-1", "500")}


@pytest.mark.parametrize("peer", [None, "tax-db"])
@pytest.mark.parametrize("fallback", ["server_error", "ok"])
def test_an_open_breaker_is_put_on_the_callee_that_tripped_it(peer, fallback):
    def serve(recorder, root, second):
        if second >= ONSET + 2.5:
            return 1, fallback
        status = "server_error" if second >= ONSET else "ok"
        ask(recorder, root, second, status, peer)
        return 15, status

    assert {alert.entity for alert in orders(serve)} == {peer or "tax-1"}


def test_a_service_that_fails_before_it_calls_is_itself_at_fault():
    def serve(recorder, root, second):
        if second >= ONSET:
            return 1, "server_error"
        ask(recorder, root, second)
        return 15, "ok"

    assert {alert.entity for alert in orders(serve)} == {"shop-1"}


@pytest.mark.parametrize("entity", ["mail-1", "shop-1"])
def test_a_child_that_outlives_its_parent_explains_none_of_its_time(entity):
    def serve(recorder, root, second):
        own = 300 if second >= ONSET else 10
        recorder.span(second + (own - 2) / 1000, entity, "send receipt", 290, root)
        return own, "ok"

    assert told(orders(serve)) == {(None, "shop-1", "slow_self")}


def test_a_sampler_that_drops_healthy_traces_raises_nothing():
    recorder = Recorder()
    for tick in (*range(0, 1200), *range(4800, 7200)):
        second, fails, is_slow = tick / 4, tick % 25 == 0, tick % 40 == 1
        if second < ONSET or fails or is_slow or tick % 31 == 0:
            status = "server_error" if fails else "ok"
            recorder.span(second, "shop-1", "GET /", 900 if is_slow else 10, status=status)
    assert detect(recorder) == ()


def test_one_restart_is_news_though_one_connection_is_not():
    recorder = Recorder()
    for name in ("restarts", "connections"):
        series(recorder, lambda t: float(t >= ONSET), name)
    assert [alert.signal for alert in detect(recorder)] == ["restarts"]


def test_a_flood_of_other_lines_makes_no_usual_line_vanish():
    recorder = Recorder()
    for second in SECONDS:
        recorder.log(second, "cart-1", "price found")
        for nth in range(40 if second >= ONSET else 1):
            recorder.log(second + nth / 100, "cart-1", "polling the queue")
    assert "vanished" not in {alert.kind for alert in detect(recorder)}


def test_lines_of_one_burst_at_start_up_do_not_vanish():
    recorder = Recorder()
    for nth in range(200):
        recorder.log(60 + nth / 100, "cart-1", "loaded a plugin")
    for second in SECONDS:
        recorder.log(second, "cart-1", "price found")
    assert detect(recorder) == ()


def test_availability_alerts_only_when_it_falls():
    meaning = {"kind": "gauge", "quantity": "availability", "bad": "down", "decided_by": "words"}
    for change, kinds in ((900, set()), (-49, {"down"})):
        recorder = Recorder()
        for second in MINUTES:
            value = 50 + second % 3 + change * (second >= ONSET)
            recorder.metric(second, "cart-1", "replicas_ready", value, **meaning)
        assert {alert.kind for alert in detect(recorder)} == kinds


def test_a_success_rate_that_rests_near_its_full_mark_alerts_at_a_small_fall():
    recorder = Recorder()
    for nth, second in enumerate(MINUTES):
        value = 96 if second >= ONSET else 100 if nth % 5 == 0 else 99.9
        recorder.metric(second, "cart-1", "success_rate", value)
    assert {alert.kind for alert in detect(recorder)} == {"down"}
