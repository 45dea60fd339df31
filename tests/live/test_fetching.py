"""What is taken from a server that caps, refuses, stalls or holds too much."""

import json
import ssl
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.exports.source import ExportsSource
from rca_pipeline.sources.ingest import open_telemetry
from rca_pipeline.sources.live import prometheus, searches, server
from rca_pipeline.sources.live.collector import take_snapshot
from rca_pipeline.sources.live.receipts import SECOND, Plan, Stretch
from rca_pipeline.sources.live.searches import Pager, Record
from rca_pipeline.study.datasets import DatasetSpec, LiveKeys
from tests.support.monitoring import FIRST, KINDS, LAST, ONSET, Monitoring, shop_traces
from tests.support.needs import program
from tests.support.service import free_port

WHOLE = Stretch((FIRST - 1) * SECOND, LAST * SECOND)
INCIDENT = Stretch(ONSET * SECOND, (ONSET + 300) * SECOND)


@pytest.fixture
def take(stack, tmp_path):
    def take(kind, url=stack.url, **settings):
        keys = LiveKeys(**{kind: url}, **{"timeout_seconds": 300} | settings)
        (receipt,) = take_snapshot(keys, {kind: Plan(WHOLE, INCIDENT, keys.match)}, tmp_path)
        lines = (tmp_path / receipt.file_name).read_text().splitlines() if receipt.took else []
        (tmp_path / receipt.file_name).unlink(missing_ok=True)
        return [json.loads(line) for line in lines], " ".join(receipt.warnings())

    return take


def records(kind, documents):
    """Traces, log lines or points."""
    if kind in ("jaeger", "tempo"):
        return sorted(map(json.dumps, documents))
    named = ((str(got.get("metric") or got["stream"]), got["values"]) for got in documents)
    return sorted((name, *value) for name, values in named for value in values)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("limit", ["cap", "most"])
def test_a_server_with_a_limit_still_gives_everything(stack, take, kind, limit):
    stack.traces = shop_traces(every=12)
    setattr(stack, limit, 25)
    documents, warnings = take(kind)
    expected = {"prometheus": 5 * 120, "loki": len(stack.lines)}.get(kind, len(stack.traces))
    assert len(set(records(kind, documents))) == len(records(kind, documents)) == expected
    assert warnings == ""
    assert stack.most_busy <= server.IN_FLIGHT


@pytest.mark.slow
@given(st.lists(st.integers(0, 999), max_size=300), st.integers(10, 60), st.randoms())
def test_paging_finds_every_record_or_says_where_it_could_not(times, cap, chance):
    def search(_, stretch, limit):
        within = [at for at, time in enumerate(times) if stretch.start <= time < stretch.end]
        chance.shuffle(within)
        return dict.fromkeys(within[: min(limit, cap)], Record(b""))

    pager = Pager(search, limit=50, grain=1)
    missed = set(range(len(times))) - set(pager.everything("", Stretch(0, 1000)))
    assert {times[at] for at in missed} <= {stretch.start for stretch in pager.capped}


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["cap", "most"])
def test_a_moment_that_cannot_be_split_is_named(stack, take, limit):
    stack.lines = [({"app": "pay"}, ONSET * 10**9, f"line {n}") for n in range(100)]
    setattr(stack, limit, 30)
    _, warnings = take("loki")
    assert f"Loki at {stack.url} may have capped" in warnings
    assert "2025-03-04 10:30:00" in warnings


def test_too_many_traces_are_sampled_evenly_and_it_says_so(stack, take, monkeypatch):
    stack.traces = shop_traces(every=1)
    monkeypatch.setattr(searches, "MAX_SPANS", 600)
    traces, warnings = take("jaeger")
    minutes = [trace["spans"][0]["startTime"] // (60 * SECOND) for trace in traces]
    assert len({minutes.count(minute) for minute in minutes}) == 1
    assert len(set(minutes)) == 30
    assert 200 <= len(traces) <= 360
    assert "this is a sample: the first" in warnings


def test_a_young_store_is_not_sampled_for_history_that_it_lacks(stack, take, monkeypatch):
    stack.traces = shop_traces(every=2)[540:]
    monkeypatch.setattr(searches, "MAX_SPANS", 1000)
    traces, warnings = take("jaeger")
    assert (len(traces), warnings) == (360, "")


def test_tempo_gives_a_sample_of_what_it_lists(take, monkeypatch):
    monkeypatch.setattr(searches, "MAX_TEMPO_TRACES", 50)
    traces, warnings = take("tempo")
    assert len(traces) == 50
    assert "listed 450 traces, of which this is a sample of 50" in warnings


def test_a_search_that_tempo_did_not_finish_is_not_believed(stack, take):
    def give_up(path, query, _):
        if path == "/api/search" and int(query["end"]) - int(query["start"]) > 200:
            return 200, {"metrics": {"completedJobs": 1, "totalJobs": 9}}
        return None

    stack.traces, stack.interfere = shop_traces(every=30), give_up
    assert len(take("tempo")[0]) == 60


def test_history_is_asked_only_of_the_services_that_add_traces(stack, take):
    lonely = [
        [(f"{n:x}".ljust(32, "f"), "1" * 16, "", "cron", (FIRST + n) * SECOND, 5, False)]
        for n in range(3)
    ]
    stack.traces += lonely
    stack.interfere = lambda path, *_: (
        path == "/api/services" and (200, {"data": ["web", "pay", "cron"]})
    )
    assert len(take("jaeger")[0]) == 453
    early = [
        query
        for _, query, _ in stack.requests
        if int(query.get("end", 1e20)) < (ONSET - 200) * SECOND
    ]
    assert {query["service"] for query in early} == {"pay", "cron"}


def test_housekeeping_is_not_fetched(stack, take):
    histogram = [f"request_duration_seconds_{part}" for part in ("bucket", "count", "sum")]
    names = ["scrape_samples_scraped", "kube_pod_info", "process_start_time_seconds", *histogram]
    stack.series = [({"__name__": name}, [(ONSET, 1)]) for name in names]
    taken = {series["metric"]["__name__"] for series in take("prometheus")[0]}
    assert set(names) - taken == {"scrape_samples_scraped", histogram[0]}


def test_series_carry_the_type_and_unit_that_the_server_declares(stack, take):
    stack.metadata = {"queue_length": [{"type": "counter", "help": "", "unit": "bytes"}]}
    told = {
        (labels["__name__"], labels.get("__type__"), labels.get("__unit__"))
        for labels in (series["metric"] for series in take("prometheus", match="job=web")[0])
    }
    assert told == {("queue_length", "counter", "bytes"), ("cpu_percent", None, None)}


@pytest.mark.parametrize("match", ["", "job=pay"])
def test_a_managed_prometheus_that_takes_only_exact_names_gives_the_same(stack, take, match):
    usual = take("prometheus", match=match)
    stack.is_managed = True
    series, warnings = take("prometheus", match=match)
    assert (records("prometheus", series), warnings) == (records("prometheus", usual[0]), "")
    assert usual[0]


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        *((typed, r'pod=~"api-\\d+"') for typed in (r"pod=~api-\d+", r'{pod=~"api-\d+"}')),
        *((typed, r'pod=~"api-\\d+"') for typed in (r"pod=~'api-\\d+'", r"pod=~`api-\d+`")),
        ("pod=~a.{2}", 'pod=~"a.{2}"'),
        ("""say='a "b"', service.name=pay""", r'say="a \"b\"","service.name"="pay"'),
    ],
)
def test_a_matcher_is_sent_as_it_was_meant(typed, sent):
    assert LiveKeys(match=typed).match == LiveKeys(match=sent).match == sent


def test_a_jaeger_with_only_its_third_api_gives_every_trace(stack, take, monkeypatch):
    monkeypatch.setenv("RCA_JAEGER_TENANT", "team-a")
    stack.traces, stack.has_only_jaeger_v3, stack.cap = shop_traces(every=12)[30:], True, 25
    traces, warnings = take("jaeger")
    assert ([len(trace["resourceSpans"]) for trace in traces], warnings) == ([2] * 120, "")
    assert {headers["x-tenant"] for *_, headers in stack.requests} == {"team-a"}


def test_tempo_is_given_time_to_show_its_last_seconds(stack, take, monkeypatch):
    stack.traces, stack.now = shop_traces(every=10), LAST

    def sleep(seconds):
        stack.now += seconds

    monkeypatch.setattr(searches, "time", SimpleNamespace(time=lambda: stack.now))
    monkeypatch.setattr(server, "time", SimpleNamespace(sleep=sleep, monotonic=time.monotonic))
    traces, warnings = take("tempo")
    assert (len(traces), warnings) == (180, "")


def test_labels_narrow_what_is_taken(take):
    assert {got["metric"]["job"] for got in take("prometheus", match="job=pay")[0]} == {"pay"}
    assert [got["stream"] for got in take("loki", match="{app='web'}")[0]] == [{"app": "web"}]


def test_metrics_beyond_the_budget_are_named(take, monkeypatch):
    monkeypatch.setattr(prometheus, "MAX_POINTS", 100)
    monkeypatch.setattr(prometheus, "_NAMES_A_QUERY", 1)
    series, warnings = take("prometheus")
    assert {got["metric"]["__name__"] for got in series} == {"cpu_percent"}
    assert "was not asked for prometheus_build_info, queue_length" in warnings


def test_series_that_were_counted_and_did_not_come_are_asked_again_or_named(stack, take):
    stack.cap = 3
    series, warnings = take("prometheus")
    assert (len(series), warnings) == (5, "")
    stack.cap = 2
    assert "gave 2 of the 3 series of cpu_percent" in take("prometheus")[1]


def test_a_metric_that_is_refused_however_short_costs_few_requests(stack, take):
    stack.interfere = lambda _, query, __: (
        "cpu_percent" in query.get("query", "")
        and query["query"].endswith("]")
        and (422, "too many samples")
    )
    series, warnings = take("prometheus")
    assert [got["metric"]["__name__"] for got in series] == [
        "prometheus_build_info",
        "queue_length",
    ]
    assert "so it lacks cpu_percent" in warnings
    assert len(stack.requests) < 25


def test_a_partial_answer_is_said_to_be_one(stack, take):
    def warn(path, query, _):
        return 200, stack.answer(path, query)[1] | {"warnings": ["store eu-1 is down"]}

    stack.interfere = warn
    assert take("prometheus")[1] == f"Prometheus at {stack.url} warned: store eu-1 is down."


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ((401, "no org id"), "refused access (HTTP 401: no org id). Set RCA_"),
        ((429, "slow down", ("Retry-After", "0")), "is busy (HTTP 429: slow down)"),
        ((404, "<html>"), "Check the address and its path"),
        ((302, "", ("Location", "/login?next=1")), "redirects to /login."),
        ((200, "<html>Sign in</html>"), "gave no JSON"),
        ((200, {"hello": 1}), "did not answer as"),
    ],
)
def test_a_refusal_names_the_server_and_what_is_lacking(stack, take, kind, answer, told):
    stack.interfere = lambda *_: answer
    documents, warnings = take(kind)
    assert documents == []
    assert warnings.startswith(f"{kind.capitalize()} at {stack.url} ")
    assert told in warnings
    assert "The result lacks its" in warnings
    assert len(stack.requests) <= 3


def test_a_server_that_is_down_or_slow_is_named(stack, take):
    assert "could not be reached" in take("jaeger", f"127.0.0.1:{free_port()}")[1]
    released = threading.Event()
    stack.interfere = lambda *_: released.wait(60) and None
    assert "did not finish within 0.2 s" in take("loki", timeout_seconds=0.2)[1]
    released.set()


def test_a_busy_server_is_asked_again(stack, take):
    stack.interfere = lambda *_: len(stack.requests) == 1 and (503, "", ("Retry-After", "0"))
    assert take("prometheus")[1] == ""


def test_a_failure_half_way_keeps_the_incident_and_names_the_gap(stack, take):
    def fail_early(path, query, _):
        return int(query.get("end", 1e20)) <= (ONSET - 600) * SECOND and (500, "disk")

    stack.interfere = fail_early
    traces, warnings = take("jaeger")
    assert len(traces) == 300
    assert "lacks some of its traces" in warnings
    assert "gave nothing for 2025-03-04 10:09:59 to 10:20:00 UTC" in warnings


def test_requests_are_bounded(stack, take, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUESTS", 40)
    assert "more than 40 requests" in take("tempo")[1]
    assert len(stack.requests) == 40


def test_credentials_go_to_their_own_server_and_are_never_shown(stack, take, monkeypatch):
    monkeypatch.setenv("RCA_LOKI_TOKEN", "s3cret\n")
    monkeypatch.setenv("RCA_TENANT", "team-a")
    monkeypatch.setenv("RCA_TEMPO_USER", "me")
    monkeypatch.setenv("RCA_TEMPO_PASSWORD", "pw")
    stack.interfere = lambda _, __, headers: (403, f"bad {headers['Authorization']}")
    assert "bad Bearer ***" in take("loki")[1]
    assert "bad Basic ***" in take("tempo")[1]
    take("jaeger")
    sent = [
        (headers.get("Authorization"), headers["X-Scope-OrgID"]) for *_, headers in stack.requests
    ]
    assert sent == [("Bearer s3cret", "team-a"), ("Basic bWU6cHc=", "team-a"), (None, "team-a")]


def test_a_private_certificate_needs_its_authority(take, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "ca.pem"
    made = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=lab"
    command = [program("openssl"), *made.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context, secure = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), Monitoring()
    context.load_cert_chain(certificate, key)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    with secure:
        url = secure.url.replace("http", "https")
        assert "RCA_PROMETHEUS_CA_FILE" in take("prometheus", url)[1]
        monkeypatch.setenv("RCA_CA_FILE", str(certificate))
        assert take("prometheus", url)[1] == ""
        monkeypatch.setenv("RCA_CA_FILE", str(key))
        with pytest.raises(UserError, match="RCA_CA_FILE: cannot be used"):
            take("prometheus", url)


@pytest.mark.slow
def test_what_a_second_try_brings_again_counts_once(stack, tmp_path):
    stack.traces = shop_traces(every=20)
    whole = stack.series, stack.traces, stack.lines
    stack.series = [(labels, points[:50]) for labels, points in stack.series]
    stack.traces, stack.lines = [trace[:1] for trace in stack.traces], stack.lines[:99]
    keys = LiveKeys(prometheus=stack.url, jaeger=stack.url, loki=stack.url)
    plans = dict.fromkeys(keys.servers, Plan(WHOLE, INCIDENT))
    take_snapshot(keys, plans, tmp_path / "twice")
    stack.series, stack.traces, stack.lines = whole
    sizes = []
    for folder in (tmp_path / "twice", tmp_path / "once"):
        take_snapshot(keys, plans, folder)
        with open_telemetry(ExportsSource(DatasetSpec(format="exports", path=folder))) as database:
            sizes.append([len(database.table(name)) for name in ("metrics", "spans", "logs")])
    assert sizes[0] == sizes[1]
    assert sizes[0][1:] == [180, 900]


def test_metrics_come_without_the_right_to_their_metadata(stack, take):
    stack.interfere = lambda path, *_: path.endswith("/metadata") and (403, "denied")
    series, warnings = take("prometheus")
    assert (len(series), warnings) == (5, "")
