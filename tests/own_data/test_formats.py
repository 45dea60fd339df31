"""A team's own formats, and what lies beside telemetry without being any."""

import gzip
import json
from datetime import UTC

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.exports.typed_lists import read_incident_list
from rca_pipeline.sources.source import open_source
from rca_pipeline.study.datasets import DatasetSpec
from tests.support.exports import START, otlp, prometheus, read, span
from tests.support.ingestion import write_files
from tests.support.needs import ROOT

Z = "2024-03-05T10:00:00Z"
CART = {"service.name": "cart"}
LOG = {"cart.log": f"{Z} INFO hi\n"}
SPANS = "SELECT span_id, parent_id, entity, duration_us, status, peer, peer_type FROM spans"


def source_of(path, **settings):
    return open_source(DatasetSpec.model_validate({"format": "exports", "path": path, **settings}))


def test_the_manuals_own_formats_work_as_printed(tmp_path):
    section = (ROOT / "docs/logs.md").read_text().partition("## Add a format")[2]
    lines, formats = (block.partition("\n")[2] for block in section.split("```")[1:4:2])
    line, record = lines.splitlines()
    files = {"formats.yaml": formats, "a.log": f"{line}\n", "b.json": f"{record}\n"}
    files["c.log"] = f"{Z} stdout F {line}\n"
    query = f"SELECT epoch(time) - {START}, entity, level, message FROM logs"
    assert read(write_files(tmp_path, files), query) == [
        *[(0, "billing", "ERROR", "card declined")] * 2,
        (0, "mail", "ERROR", "bounced"),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("line: '(?P<tiem>x)'", "Did you mean 'time'"),
        ("line: '(?P<time>x)(?=y)'", "RE2"),
        ("line: '(?P<time>{tiem})'", "no part is called"),
        ("fields: {mesage: m}", "Did you mean 'message'"),
    ],
)
def test_a_mistake_in_a_format_is_named(tmp_path, entry, message):
    write_files(tmp_path, LOG | {"formats.yaml": f"formats:\n  - name: mine\n    {entry}\n"})
    with pytest.raises(UserError, match=rf"formats\.yaml, line \d.*{message}"):
        source_of(tmp_path).units()


def test_spans_of_xray_jaegers_third_api_and_clickhouse(tmp_path):
    def segment(name, span_id, **more):
        return {"name": name, "id": span_id, "start_time": START, "end_time": START + 0.25} | more

    inner = segment("orders", "x3", namespace="remote", sql={"database_type": "PostgreSQL"})
    web = segment("web", "x1", trace_id="1-a", error=True)
    web["subsegments"] = [segment("handle", "x2", subsegments=[inner])]
    pay = segment("pay", "x4", trace_id="1-a", parent_id="x2", fault=True)
    documents = [{"Id": part["id"], "Document": json.dumps(part)} for part in (web, pay)]
    header = "Timestamp,TraceId,SpanId,SpanName,SpanKind,ServiceName,SpanAttributes,Duration"
    row = {"Timestamp": Z, "TraceId": "c", "SpanId": "c2", "SpanName": "x", "SpanKind": "Client"}
    row |= {"ServiceName": "d", "Duration": 1000}
    row["SpanAttributes"] = {"server.address": "bank", "rpc.grpc.status_code": "4"}
    files = {
        "xray.json": json.dumps({"Traces": [{"Id": "1-a", "Segments": documents}]}, indent=1),
        "v3.json": "".join(
            f'{{"result":{otlp("Spans", CART, span(n)).strip()}}}' for n in ("j1", "j2")
        ),
        "c.csv": f"{header}\n{Z},c,c1,x,Client,d,\"{{'db.system':'redis','a':'b'}}\",1000\n",
        "c.json": json.dumps(row),
    }
    assert read(write_files(tmp_path, files), SPANS) == [
        ("c1", None, "d", 1, "ok", "redis", "Cache"),
        ("c2", None, "d", 1, "server_error", "bank", "Service"),
        ("j1", None, "cart", 250_000, "ok", None, None),
        ("j2", None, "cart", 250_000, "ok", None, None),
        ("x1", None, "web", 250_000, "client_error", None, None),
        ("x2", "x1", "web", 250_000, "ok", None, None),
        ("x3", "x2", "web", 250_000, "ok", "orders", "Database"),
        ("x4", "x2", "pay", 250_000, "server_error", None, None),
    ]


ALERT = {"labels": {"alertname": "Slow", "service": "pay"}, "startsAt": Z}
PAGE = {"id": "Q1", "type": "incident", "urgency": "high", "created_at": Z, "resolved_at": None}


@pytest.mark.parametrize(
    ("content", "symptom"),
    [
        (json.dumps([ALERT | {"endsAt": "0001-01-01T00:00:00Z", "status": {}}]), "pay"),
        (json.dumps({"receiver": "a", "alerts": [ALERT]}, indent=1), "pay"),
        (json.dumps({"data": [{"tinyId": "7", "createdAt": Z, "message": "x"}], "took": 1}), ""),
        (json.dumps({"incidents": [PAGE | {"service": {"summary": "pay"}}], "more": False}), "pay"),
        (f"Incident Number,Service,Type,Reason,Created At\n7,pay,incident,x,{Z}\n", "pay"),
        (f"Alert ID,TinyID,Message,CreatedAt,Entity\na,7,x,{START}000,pay\n", "pay"),
    ],
)
def test_a_tools_list_gives_symptoms_and_no_labels_and_is_no_telemetry(tmp_path, content, symptom):
    file = write_files(tmp_path, LOG | {"export": content}) / "export"
    source = source_of(tmp_path)
    (episode,) = read_incident_list(file, source.spec, UTC, ()).episodes
    assert (episode.start.timestamp(), episode.end.timestamp()) == (START, START + 600)
    assert (episode.symptom, episode.truths) == (symptom, ())
    assert "lists incidents" in source.unread()[file]


def test_a_list_may_say_that_a_window_had_no_fault(tmp_path):
    file = write_files(tmp_path, {"i.csv": f"start,location\n{Z},None\n{Z},?\n"}) / "i.csv"
    labels = read_incident_list(file, source_of(tmp_path).spec, UTC, ())
    assert [[truth.is_healthy for truth in found.truths] for found in labels.episodes] == [[1], []]
    assert labels.warnings == []


def test_lists_of_incidents_and_labels_are_known_by_what_they_hold(tmp_path):
    lists = {
        "outages.csv": f"time,service,message\n{Z},pay,pay was down\n",
        "labels.txt": f"{Z} pay cpu\n",
        "a.csv": f"start,end,service,text\n{Z},{Z},pay,ERROR pay was down\n",
        "b.csv": f"time;service;Root cause;message\n{Z};web;pay;ERROR\n",
        "c.csv": f"timestamp,label\n{Z},1\n",
        "d.json": json.dumps({"time": Z, "service": "pay", "fault_type": "cpu", "message": "x"}),
        "e.csv": f"time,pod,fault,event\n{Z},pay,cpu,injected\n",
    }
    telemetry = {
        "incident-service.log": f"{Z} INFO hi\n",
        "app.json": json.dumps({"time": Z, "app": "a", "msg": "x", "cause": "reset"}),
        "m.csv": f"time,a_cpu,b_cpu,label\n{Z},1,2,1\n",
    }
    source = source_of(write_files(tmp_path, lists | telemetry))
    assert {file.name for unit in source.units() for file in unit.files} == set(telemetry)
    assert all("lists incidents" in reason for reason in source.unread().values())
    assert read(tmp_path / "m.csv", "SELECT entity FROM metrics") == [("a",), ("b",)]


def test_a_file_that_was_cut_short_keeps_its_start_and_says_so(tmp_path):
    record = json.dumps({"time": Z, "msg": "hi"}) + "\n"
    files = {
        "a.log": f"{Z} INFO hi\n2024-03-05T10:0",
        "b.json": record + record[:-5],
        "c.csv": f"time,pod,message\n{Z},c,hi\n{Z}",
        "d.json": otlp("Spans", CART, span("1")) + otlp("Spans", CART, span("2"))[:90],
        "f.parquet": "PAR1 and no more",
    }
    (write_files(tmp_path, files) / "e.log.gz").write_bytes(gzip.compress(record.encode())[:-6])
    cut = "SELECT file FROM rejects WHERE reason LIKE 'cut short%'"
    assert read(tmp_path, cut, "SELECT entity FROM logs UNION ALL SELECT entity FROM spans") == [
        [(name,) for name in sorted([*files, "e.log.gz"])],
        [(name,) for name in ("a", "b", "c", "cart", "e")],
    ]


def test_files_that_hold_only_other_days_stay_unread(tmp_path):
    files = {}
    for day in (-1, 0, 1):
        time, second = f"2024-03-0{5 + day} 10:00:00", 86_400 * day
        files |= {
            f"{day}/cart.log-20240305": f"{time} INFO hi\n",
            f"{day}/m.csv": f"time,pod,metric,value\n{START + second},a,m,1\n",
            f"{day}/p.json": prometheus(({"__name__": "m", "job": "b"}, {second: 1_500_000_000})),
            f"{day}/s.json": otlp("Spans", CART, span("1", second)),
        }
    files["fault-free/a.log"] = "2024-01-01 10:00:00 INFO calm\n"
    files["syslog"] = "Mar  5 10:00:00 n1 pay[7]: due since 2020-01-01 00:00:00\n"
    files["long.log"] = "2024-03-04 10:00:00 INFO a\n" * 500 + "2024-03-05 10:00:00 INFO b\n"
    (unit,) = source_of(write_files(tmp_path, files), days="2024-03-05").units()
    kept = {name for name in files if not name.startswith(("-1/", "1/"))}
    assert {str(file.relative_to(tmp_path)) for file in unit.files} == kept
