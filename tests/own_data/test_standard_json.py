import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.exports.containers import values_in
from rca_pipeline.sources.exports.staging import Staged
from rca_pipeline.sources.exports.survey import outcomes
from tests.support.exports import START, attributes, nanos, otlp, prometheus, read, span
from tests.support.ingestion import write_files

CART = {"service.name": "cart", "k8s.pod.name": "basket-0", "k8s.node.name": "n1"}
POINTS = f"SELECT metric, epoch(time)::INT - {START}, value FROM metrics"


@pytest.mark.slow
def test_the_public_samples_are_read_whole(shared_data):
    counts = "SELECT " + ", ".join(
        f"(SELECT count(*) FROM {view})" for view in ("spans", "logs", "rejects")
    )
    samples = shared_data / "samples"
    containers = (
        "SELECT DISTINCT entity FROM metrics WHERE entity LIKE 'ad%' OR entity LIKE 'cart%'"
    )
    found, names = read(samples / "otlp", counts, containers)
    assert found == [(547, 23, 0)]
    # Docker calls them ad-service and cart-service.
    assert names == [("adservice",), ("cartservice",)]
    assert read(samples / "jaeger", counts) == [(2, 0, 0)]
    assert read(samples / "prometheus", "SELECT count(*) FROM metrics") == [(6840 + 2057,)]


def test_spans_tell_their_outcome_and_the_stores_they_call(tmp_path):
    def call(name, tags, **fields):
        return span(name, 0, tags, kind=3, **fields)

    spans = (
        call("1", {"db.system": "redis", "server.address": "cache.shop.svc.cluster.local"}),
        call("2", {"db.system.name": "mysql", "server.address": "10.0.0.1", "db.name": "orders"}),
        call("3", {"peer.service": "bank", "http.status_code": "404"}, status={"code": 2}),
        call("4", {"server.address": "stock-lb"}, status={"code": "STATUS_CODE_ERROR"}),
    )
    answered = otlp("Spans", {"service.name": "stock"}, span("5", parentSpanId="4"))
    write_files(tmp_path, {"a": otlp("Spans", CART, *spans), "b": answered})
    assert read(tmp_path, "SELECT span_id, duration_us, status, peer, peer_type FROM spans") == [
        ("1", 250_000, "ok", "cache", "Cache"),
        ("2", 250_000, "ok", "orders", "Database"),
        ("3", 250_000, "client_error", "bank", "Service"),
        ("4", 250_000, "server_error", None, None),
        ("5", 250_000, "ok", None, None),
    ]


def test_entities_line_up_across_files_and_formats(tmp_path):
    trace = {
        "spans": [
            {
                **{"traceID": "a1", "spanID": "2", "processID": "p", "duration": 7},
                "startTime": START * 10**6,
                "references": [{"refType": "CHILD_OF", "traceID": "a1", "spanID": "1"}],
                "tags": [{"key": "error", "value": True}, {"key": "db.type", "value": "redis"}],
            }
        ],
        "processes": {
            "p": {"serviceName": "Cart", "tags": [{"key": "hostname", "value": "basket-0"}]}
        },
    }
    series = (
        ({"__name__": "cpu", "pod": "basket-0", "job": "kubelet", "service": "kubelet"}, [1]),
        ({"__name__": "cpu", "pod": "mail-7d9f8b6c5d-x2v4k"}, [1]),
        ({"__name__": "node_load1", "instance": "n1:9100", "pod": "node-exporter-x2v4k"}, [1]),
        ({"__name__": "keys", "job": "redis", "instance": "10.0.0.9:9121"}, [1]),
    )
    files = {
        "otlp": otlp("Spans", {**CART, "service.name": "Cart"}, span("1")),
        "jaeger": json.dumps({"data": [trace]}, indent=2),
        "prometheus": prometheus(*series),
        "logs": "time,entity,message\n2024-03-05 10:00,basket-0,hello\n2024-03-05 10:00,cart,hi\n",
    }
    spans, logs, metrics = read(
        write_files(tmp_path, files),
        "SELECT entity, service, host, parent_id, status FROM spans",
        "SELECT entity, service, host FROM logs",
        "SELECT entity, entity_type, service, host FROM metrics",
    )
    pod = ("basket-0", "Cart", "n1")
    assert spans == [(*pod, "1", "server_error"), (*pod, None, "ok")]
    assert logs == [("Cart", "Cart", None), pod]
    assert metrics == [
        ("basket-0", "Service_Instance", "Cart", "n1"),
        ("mail-7d9f8b6c5d-x2v4k", "Service_Instance", "mail", None),
        ("n1", "Host", None, "n1"),
        ("redis", "Cache", None, None),
    ]


def test_counters_become_rates_across_overlapping_files_and_restarts(tmp_path):
    ok, bad = ({"__name__": "calls_total", "pod": "a-0", "code": code} for code in ("200", "500"))
    files = {
        "z-first.json": prometheus((ok, {0: 100, 10: 150}), (bad, [0, 10])),
        "a-second.json": prometheus((ok, {10: 150, 20: 20, 30: "NaN", 40: 60})),
    }
    assert read(write_files(tmp_path, files), POINTS) == [
        ("calls_total{code=200}", 10, 5),
        ("calls_total{code=200}", 20, 2),
        ("calls_total{code=200}", 40, 2),
        ("calls_total{code=500}", 10, 1),
    ]


def test_a_name_tells_a_counter_unless_the_values_or_the_study_say_otherwise(tmp_path):
    series = {"threads_count": [5, 4, 5, 4, 5, 4], "sent": [0, 50], "disk_total": [7, 7]}
    files = {
        "m.json": prometheus(*(({"__name__": name}, values) for name, values in series.items())),
        "errors_total-2024-03-05.json": prometheus(({"pod": "a-0"}, [3, 3])),
    }
    query = "SELECT metric, max(value) FROM metrics GROUP BY ALL"
    found = read(write_files(tmp_path, files), query, counters="se*", gauges="disk_*")
    assert dict(found) == {"threads_count": 5, "sent": 5, "disk_total": 7, "errors_total": 3}


def test_each_kind_of_otlp_metric(tmp_path):
    def metric(name, shape, field, **flags):
        points = [
            {"startTimeUnixNano": nanos(at - 10), "timeUnixNano": nanos(at), field: str(value)}
            for at, value in ((10, 20), (20, 50))
        ]
        return {"name": name, shape: {"dataPoints": points, **flags}}

    metrics = (
        metric("counter", "sum", "asInt", isMonotonic=True, aggregationTemporality=2),
        metric("delta", "sum", "asInt", isMonotonic=True, aggregationTemporality=1),
        metric("histogram", "histogram", "count", aggregationTemporality=2),
        metric("level_total", "sum", "asDouble", aggregationTemporality=2),
    )
    assert read(write_files(tmp_path, {"m": otlp("Metrics", CART, *metrics)}), POINTS) == [
        ("counter", 20, 3),
        ("delta", 10, 2),
        ("delta", 20, 5),
        ("histogram.count", 20, 3),
        ("level_total", 10, 20),
        ("level_total", 20, 50),
    ]


def test_log_records(tmp_path):
    body = {"kvlistValue": {"values": attributes({"msg": "no stock"})}}
    record = {"observedTimeUnixNano": nanos(0), "severityNumber": 17, "body": body, "traceId": "A1"}
    write_files(tmp_path, {"l": otlp("Logs", CART, record)})
    assert read(tmp_path, "SELECT level, message, trace_id FROM logs") == [
        ("ERROR", "no stock", "a1")
    ]


def test_a_span_in_several_files_and_encodings_is_stored_once(tmp_path):
    line = otlp("Spans", CART, span("1"))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(line.encode() * 2))
    (tmp_path / "b.json").write_text(json.dumps(json.loads(line), indent=1), encoding="utf-16")
    (tmp_path / "c.json").write_text(f"[\n{line},\n{line}]", encoding="utf-8-sig")
    assert read(tmp_path, "SELECT count(*) FROM spans", "FROM rejects") == [[(1,)], []]


def test_a_bad_record_costs_only_itself(tmp_path):
    lines = (
        'ns":[]}]}\n',
        otlp("Spans", CART, span("1"), span("2", endTimeUnixNano="5"), {"spanId": "3"}),
        '{"a":' * 300 + "1" + "}" * 300 + "\n",
        '{"hello": 1}\n',
        otlp("Spans", CART, span("4")),
        otlp("Spans", CART, span("5"))[:70],
    )
    write_files(tmp_path, {"t.jsonl": "".join(lines)})
    spans, rejects = read(tmp_path, "SELECT span_id FROM spans", "SELECT line, reason FROM rejects")
    assert spans == [("1",), ("4",)]
    assert [line for line, _ in rejects] == [1, 2, 2, 3, 4, 6]
    assert (3, "not valid JSON (nested more than 200 deep)") in rejects
    assert (2, "a span lacks 'startTimeUnixNano'") in rejects


def test_a_cut_off_document_is_refused_with_its_line(tmp_path):
    whole = json.dumps(json.loads(prometheus(({"job": "a"}, [1, 2]))), indent=1)
    write_files(tmp_path, {"m.json": "\n".join(whole.splitlines()[:12])})
    with pytest.raises(UserError, match=r"m\.json, line 12: cut short, not valid JSON"):
        read(tmp_path, "FROM metrics")


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


@given(st.data())
def test_any_damage_gives_rows_that_fit_or_rejects(tmp_path_factory, data):
    log = {"timeUnixNano": nanos(0), "body": {"stringValue": "x"}, "traceId": "a1"}
    texts = (otlp("Spans", CART, span("1")), otlp("Logs", CART, log), prometheus(({"a": "b"}, [1])))
    document = holder = json.loads(data.draw(st.sampled_from(texts)))
    *path, last = data.draw(st.sampled_from(list(_places(document))[1:]))
    for key in path:
        holder = holder[key]
    holder[last] = data.draw(st.sampled_from([None, "", "x", -1, 1e300, 10**30, [], [1], {}, True]))
    for outcome in outcomes(document, tmp_path_factory.getbasetemp()):
        if isinstance(outcome, Staged):
            row = {key: v[-1] if isinstance(v, list) else v for key, v in outcome.row.items()}
            assert outcome.table.from_rows([row])["time"].null_count == 0
        else:
            assert outcome.reason


_PIECES = ('{"a":1}', "[2]", " ", "\n", "{", '"', "}", "x", "\0", "\udcff", '{"b":\n3}')


@given(st.lists(st.sampled_from(_PIECES), max_size=12))
def test_values_in_a_row_are_all_found_and_other_text_is_rejected(pieces):
    found = [value for _, value in values_in("".join(pieces), 1, Path("x"))]
    if all(len(piece) > 1 or piece in " \n\0" for piece in pieces):
        assert found == [json.loads(piece) for piece in pieces if len(piece) > 1]
    else:
        assert found
