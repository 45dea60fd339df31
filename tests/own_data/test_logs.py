"""Logs that need no mapping. The lines are ours, written in each tool's shape."""

import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from rca_pipeline.sources.exports.entities import file_origin
from tests.support.exports import START, otlp, read, span, warnings_of
from tests.support.ingestion import write_files

pytestmark = pytest.mark.slow
Z = "2024-03-05T10:00:00.000000000Z"
TRACEBACK = """Traceback (most recent call last):
  File "cart.py", line 3, in add
    stock[item]
KeyError: 'since 2020-01-01 00:00:00'"""
JAVA = """java.lang.IllegalStateException: closed
\tat shop.Cart.add(Cart.java:3)
Caused by: java.io.IOException: reset
\t... 3 more"""


def records(text, **settings):
    """The seconds after START, entity, level and message of each, and then the rejects' reasons."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "file.log").write_bytes(text.encode(errors="surrogateescape") + b"\n")
        rows = f"SELECT epoch(time) - {START}, entity, level, message FROM logs"
        found = read(folder, rows, "SELECT reason FROM rejects", keep_order=True, **settings)
    return found[0] + [reason for (reason,) in found[1]]


LINES = [
    ("2024-03-05 10:00:00,000 ERROR cart: boom", "file", "ERROR", "cart: boom"),
    ("2024-03-05 10:00:00,000 - cart - WARNING - low", "file", "WARNING", "cart low"),
    ("2024-03-05 10:00:00.000 [main] ERROR a.B - boom", "file", "ERROR", "[main] a.B - boom"),
    ("[INFO ] 2024-03-05 10:00:00.000 [main] B - hi", "file", "INFO", "[main] B - hi"),
    ("2024-03-05T11:00:00.000+01:00  WARN 1 --- [t] B : x", "file", "WARN", "1 --- [t] B : x"),
    ("2024-03-05 11:00:00.000 +01:00 [ERR] boom", "file", "ERROR", "boom"),
    ("2024-03-05 10:00:00.000 | ERROR    | a:b:1 - boom", "file", "ERROR", "a:b:1 - boom"),
    ("[2024-03-05 10:00:00 +0000] [7] [CRITICAL] gone", "file", "CRITICAL", "[7] gone"),
    ("2024-03-05T10:00:00.000Z\terror\ta.go:1\tboom", "file", "ERROR", "a.go:1\tboom"),
    ("2024/03/05 10:00:00 [error] 7#7: refused", "file", "ERROR", "7#7: refused"),
    ("2024/03/05 10:00:00 listening", "file", None, "listening"),
    ("[Tue Mar 05 10:00:00.000 2024] [core:error] boom", "file", "ERROR", "boom"),
    ("05-Mar-2024 10:00:00.000 SEVERE [main] boom", "file", "SEVERE", "[main] boom"),
    ("1:M 05 Mar 2024 10:00:00.000 * saved", "file", "NOTICE", "1:M * saved"),
    ("05.03.2024 10:00:00 INFO hi", "file", "INFO", "hi"),
    ("\x1b[2m2024-03-05T10:00:00Z\x1b[0m \x1b[31mERROR\x1b[0m boom", "file", "ERROR", "boom"),
    (
        '10.0.0.1 - - [05/Mar/2024:12:00:00 +0200] "GET /ERROR HTTP/1.1" 200 5',
        *("file", "INFO", '10.0.0.1 "GET /ERROR HTTP/1.1" 200 5'),
    ),
    (
        '10.0.0.1 - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 502 5',
        *("file", "ERROR", '10.0.0.1 "GET / HTTP/1.1" 502 5'),
    ),
    (f'ts={Z} level=error msg="no \\"x\\"" err=reset', "file", "ERROR", 'no "x": reset'),
    (f"time={Z} level=info service=pay host=db msg=hi", "pay", "INFO", "hi"),
    (f"{Z} level=warn msg=slow", "file", "WARN", "slow"),
    (f"<11>1 {Z} n1 pay 7 - - boom", "pay", "ERROR", "boom"),
    ("2024-03-05T10:00:00.000000+00:00 n1 pay[7]: ERROR boom", "pay", "ERROR", "boom"),
    ("2024-03-05T10:00:00+0000 n1 kernel: Out of memory", "n1", None, "Out of memory"),
    ("2024-03-05T10:00:00.000000+00:00 n1 pay: hi", "pay", None, "hi"),
    ("24/03/05 10:00:00 WARN Executor: slow", "file", "WARN", "Executor: slow"),
    (f"{START}.000 INFO hi", "file", "INFO", "hi"),
    ("pay   | 2024-03-05 10:00:00 INFO hi", "pay", "INFO", "hi"),
    (f"pay-6d8f7c9b54-x2k4p pay {Z} INFO hi", "pay-6d8f7c9b54-x2k4p", "INFO", "hi"),
    (
        f'{{"date":{START},"time":"{Z}","log":"hi","kubernetes":{{"pod_name":"a"}}}}',
        "a",
        None,
        "hi",
    ),
    (f"{Z} retrying payment: declined", "file", None, "retrying payment: declined"),
    (f"[pod/pay-0/pay] {Z} E0305 10:00:00.0 7 a.go:1] x", "pay-0", "ERROR", "7 a.go:1] x"),
    ("pay-1  | 2024-03-05 10:00:00 ERROR boom", "pay-1", "ERROR", "boom"),
    (f'{Z} stderr F {{"level":50,"msg":"boom"}}', "file", "ERROR", "boom"),
    (f'{Z} {{app="pay", level="warn"}} slow', "pay", "WARN", "slow"),
    (f'{{"log":"ERROR boom\\n","stream":"stderr","time":"{Z}"}}', "file", "ERROR", "boom"),
    (f'{{"labels":{{"app":"pay"}},"line":"WARN x","timestamp":"{Z}"}}', "pay", "WARN", "x"),
    (f'{{"level":"error","ts":{START}.0,"msg":"a","error":"b"}}', "file", "ERROR", "a: b"),
    (f'{{"level":40,"time":{START}000,"pid":1,"hostname":"n","msg":"x"}}', "file", "WARN", "x"),
    (f'{{"asctime":"{Z}","levelno":40,"message":"x"}}', "file", "ERROR", "x"),
    (f'{{"@timestamp":"{Z}","log.level":"WARN","message":"x"}}', "file", "WARN", "x"),
    (f'{{"time":"{Z}","status":503,"path":"/"}}', "file", "ERROR", "status=503 path=/"),
    (
        f'{{"__REALTIME_TIMESTAMP":"{START}000000","PRIORITY":"3","MESSAGE":"x",'
        '"SYSLOG_IDENTIFIER":"pay"}',
        *("pay", "ERROR", "x"),
    ),
    ("2024-03-05 11:00:00.000 CET [835] a@b LOG:  hi", "file", "INFO", "[835] a@b LOG:  hi"),
    ("2024-03-05 02:00:00 PST [835] a@b FATAL:  no", "file", "FATAL", "[835] a@b no"),
    ("Tue Mar  5 19:00:00 JST 2024 ERROR boom", "file", "ERROR", "boom"),
    ("a.log.1.2024-03-04_06:25:01 2024-03-05 10:00:00.000 44 ERROR x", "file", "ERROR", "44 x"),
    ("logs/a-2024-03-01.log:17:2024-03-05 10:00:00 WARN x", "file", "WARN", "x"),
    ("2024-03-04_06:25:01.log 2024-03-05 10:00:00 WARN x", "file", "WARN", "x"),
    ("2024-03-04T06:25:01.out:2024-03-05T10:00:00Z WARN x", "file", "WARN", "x"),
    ("240305 100000 148 WARN dfs.DataNode: slow", "file", "WARN", "148 dfs.DataNode: slow"),
    ("240305 10:00:00 [ERROR] mysqld: Table is full", "file", "ERROR", "mysqld: Table is full"),
    ("20240305T100000 ERROR boom", "file", "ERROR", "boom"),
    ("20240305-10:00:00:000|Step_LSC|300|onExtend", "file", None, "Step_LSC|300|onExtend"),
    ("20240305-10:0:0:0|Step_LSC|ERROR|x", "file", "ERROR", "Step_LSC x"),
    (
        f"- {START} 2024.03.05 R02 RAS KERNEL FATAL x",
        "file",
        "FATAL",
        f"- {START} 2024.03.05 R02 RAS KERNEL x",
    ),
    (f"13 n-2 unix.hw down {START} 1 gone", "file", None, f"13 n-2 unix.hw down {START} 1 gone"),
    (
        f"type=AVC msg=audit({START}.000:7): no",
        "file",
        None,
        f"type=AVC msg=audit({START}.000:7): no",
    ),
    (
        "2024-03-05T10:00:00.000000Z 0 [Warning] [MY-1] [Server] x",
        "file",
        "WARNING",
        "0 [Warning] [MY-1] [Server] x",
    ),
    ("2024-03-05 10:00:00 0 [Note] InnoDB: up", "file", "INFO", "0 InnoDB: up"),
    ("03-05 10:00:00.000  17  23 E Window: x", "file", "ERROR", "17  23 E Window: x"),
    ("2024-03-05 10:00:00, Error      CBS x", "file", "ERROR", "CBS x"),
    (f"{Z} a[r]: method=GET status=503", "file", "ERROR", "a[r]: method=GET status=503"),
    ("7:S 05 Mar 2024 10:00:00.000 # lost", "file", "WARNING", "7:S # lost"),
    (
        "[2024-03-05 10:00:00,000] ERROR [Broker id=1] x (kafka.log)",
        "file",
        "ERROR",
        "[Broker id=1] x (kafka.log)",
    ),
    (
        "2024-03-05 10:00:00.000000+00:00 [error] <0.1.0> closing",
        "file",
        "ERROR",
        "<0.1.0> closing",
    ),
    ("2024.03.05 10:00:00.000000 [ 7 ] {} <Error> Merge: x", "file", "ERROR", "[ 7 ] {} Merge: x"),
    (
        "2024-03-05T10:00:00.000+0000 E  STORAGE  [conn1] x",
        "file",
        "ERROR",
        "E  STORAGE  [conn1] x",
    ),
    (
        "ERROR [main] 2024-03-05 10:00:00,000 Daemon.java:1 - x",
        "file",
        "ERROR",
        "[main] Daemon.java:1 - x",
    ),
    ("E, [2024-03-05T10:00:00.000000 #7] ERROR -- : x", "file", "ERROR", "E, #7] x"),
    (f'[{Z}] "GET / HTTP/2" 503 UF 0 91', "file", "ERROR", '"GET / HTTP/2" 503 UF 0 91'),
    (
        'a - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 404 5 "-" 1 "r@docker" 3ms',
        "file",
        "WARN",
        'a "GET / HTTP/1.1" 404 5 "-" 1 "r@docker" 3ms',
    ),
    (
        "<134>Mar  5 10:00:00 n1 haproxy[8]: a:1 [05/Mar/2024:10:00:00.000] "
        "in b/<NOSRV> 0/-1/-1/-1/4 503 7",
        "haproxy",
        "ERROR",
        "a:1 in b/<NOSRV> 0/-1/-1/-1/4 503 7",
    ),
    (
        f'h2 {Z} app/a 1.1.1.1:2 - -1 -1 -1 502 - 3 4 "GET x HTTP/2.0"',
        "file",
        "ERROR",
        'h2 app/a 1.1.1.1:2 - -1 -1 -1 502 - 3 4 "GET x HTTP/2.0"',
    ),
    (
        f"{START}.000    92 1.1.1.1 TCP_MISS/503 5 GET x",
        "file",
        "ERROR",
        "92 1.1.1.1 TCP_MISS/503 5 GET x",
    ),
    (
        '[GIN] 2024/03/05 - 10:00:00 | 500 | 1ms | GET "/"',
        "file",
        "ERROR",
        '[GIN] 500 | 1ms | GET "/"',
    ),
    (
        "#Fields: time date sc-status cs-uri-stem\n10:00:00 2024-03-05 500 /a",
        "file",
        "ERROR",
        "sc-status=500 cs-uri-stem=/a",
    ),
    (
        f'{{"start_time":"{Z}","response_code":504,"path":"/","duration":1}}',
        "file",
        "ERROR",
        "response_code=504 path=/ duration=1",
    ),
    (
        f'{{"start_time":"{Z}","response_code":200,"grpc_status":"DeadlineExceeded","path":"/"}}',
        "file",
        "ERROR",
        "response_code=200 grpc_status=DeadlineExceeded path=/",
    ),
    (
        f'{{"level":"info","ts":{START}.0,"msg":"handled","request":{{"host":"a.org"}},"status":502}}',
        "file",
        "ERROR",
        "handled status=502",
    ),
    (
        f'{{"time":"{Z}","host":"a.org","request_method":"GET","status":"500"}}',
        "file",
        "ERROR",
        "host=a.org request_method=GET status=500",
    ),
    (
        f'{{"DownstreamStatus":503,"RequestMethod":"GET","ServiceName":"a@docker","StartUTC":"{Z}","level":"info","msg":""}}',
        "file",
        "ERROR",
        "DownstreamStatus=503 RequestMethod=GET ServiceName=a@docker msg=",
    ),
    (
        f'{{"level":30,"time":{START}000,"pid":1,"res":{{"statusCode":500}},"msg":"done"}}',
        "file",
        "ERROR",
        "done status=500",
    ),
    (
        f'{{"name":"pay","hostname":"n","pid":1,"level":60,"msg":"x","time":"{Z}","v":0}}',
        "pay",
        "FATAL",
        "x",
    ),
    (
        f'{{"t":{{"$date":"{Z}"}},"s":"E","msg":"x","attr":{{"error":"full"}}}}',
        "file",
        "ERROR",
        "x: full",
    ),
    (f'{{"@t":"{Z}","@l":"Warning","@mt":"x","@x":"Boom"}}', "file", "WARNING", "x: Boom"),
    (
        f'{{"Timestamp":"{Z}","SeverityText":"50","SeverityNumber":13,"Body":"x"}}',
        "file",
        "WARN",
        "x",
    ),
    (f'pay | {{"time":"{Z}","level":"E","msg":"x"}}', "pay", "ERROR", "x"),
]


@pytest.fixture(scope="module")
def common_shapes(tmp_path_factory):
    """A file for each line, all read at once."""
    folder = tmp_path_factory.mktemp("shapes")
    write_files(folder, {f"n{n}/file.log": f"{line[0]}\n" for n, line in enumerate(LINES)})
    query = f"SELECT epoch(time) - {START}, entity, level, message FROM logs"
    return read(folder, query)


@pytest.mark.parametrize(("line", "entity", "level", "message"), LINES, ids=range(len(LINES)))
def test_a_line_in_a_common_shape(common_shapes, line, entity, level, message):
    expected = (0, entity, level, message)
    assert common_shapes.count(expected) == [shape[1:] for shape in LINES].count(expected[1:])


@pytest.mark.parametrize("prefix", ["", f"{Z} ", f"{Z} stderr F ", f"[pod/a-0/a] {Z} "])
@pytest.mark.parametrize("traceback", [TRACEBACK, JAVA])
def test_a_traceback_stays_with_its_record(prefix, traceback):
    lines = f"2024-03-05 10:00:00 ERROR failed\n{traceback}\n2024-03-05 10:00:00 INFO next"
    found = records("\n".join(prefix + line for line in lines.split("\n")))
    assert [one[2:] for one in found] == [("ERROR", f"failed\n{traceback}"), ("INFO", "next")]


def test_tracebacks_in_fields_between_other_pods_lines_and_after_harmless_ones():
    field = json.dumps({"time": Z, "level": "error", "msg": "failed", "exc_info": TRACEBACK})
    assert records(field)[0][3] == f"failed\n{TRACEBACK}"
    mixed = (f"[pod/{pod}/c] {Z} {line}" for line in TRACEBACK.split("\n") for pod in "ab")
    assert records("\n".join(mixed)) == [(0, pod, "ERROR", TRACEBACK) for pod in "ab"]
    assert records(f"2024-03-05 10:00:00 INFO hi\n{TRACEBACK}")[0][2] == "ERROR"


def test_a_line_that_the_runtime_cut_is_whole_again():
    assert records(f"{Z} stdout P ERROR bo\n{Z} stdout F om") == [(0, "file", "ERROR", "boom")]


def test_the_order_of_lines_tells_the_two_hours_of_autumn_apart():
    times = ("01:59", "02:00", "02:59", "02:00", "02:59", "03:00")
    found = records(
        "\n".join(f"2024-10-27 {time}:00 INFO x" for time in times), timezone="Europe/Berlin"
    )
    assert [(one[0] - found[0][0]) / 60 for one in found] == [0, 1, 60, 61, 120, 121]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("cart.log", "cart"),
        ("cart-0.log.2.gz", "cart-0"),
        ("cart.2024-03-05.log", "cart"),
        ("cart_error.log-20240305", "cart"),
        ("cart/logs/app.log", "cart"),
        (f"containers/cart-0_shop_cart-{'a' * 64}.log", "cart-0"),
        (f"pods/shop_cart-0_{'a' * 32}/cart/0.log", "cart-0"),
        ("app.log", ""),
    ],
)
def test_a_files_name_tells_the_entity(path, name):
    origin = file_origin(Path("/root", path), Path("/root"))
    assert (origin.pod or origin.fallback) == name


def test_what_a_line_leaves_out_comes_from_its_file_the_study_or_the_other_files(tmp_path):
    files = {
        "syslog": "Mar  5 11:00:00 n1 pay[7]: from syslog\n",
        "cart-2024-03-04.log": "23:59:59.000 INFO before\n11:00:00.000 INFO past midnight\n",
        "out.txt": "banner\n2024-03-05 11:00:00 INFO named\n",
        "spans.json": otlp("Spans", {"service.name": "web"}, span("1")),
    }
    query = f"SELECT message, entity FROM logs WHERE epoch(time) = {START}"
    settings = {"timezone": "Europe/Berlin", "tables": {"files": "out.txt", "entity": "mail"}}
    assert read(write_files(tmp_path, files), query, "SELECT line FROM rejects", **settings) == [
        [("from syslog", "pay"), ("named", "mail"), ("past midnight", "cart")],
        [(1,)],
    ]


def test_alone_a_log_without_years_is_of_the_year_before_it_was_written(tmp_path):
    write_files(tmp_path, {"syslog": "Dec 31 23:00:00 n1 pay[7]: a\nJan  1 01:00:00 n1 pay: b\n"})
    os.utime(tmp_path / "syslog", (START, START))
    assert read(tmp_path, "SELECT message, year(time) FROM logs") == [("a", 2023), ("b", 2024)]


def test_text_that_is_no_log_is_named_and_told_to_map_only_if_that_can_help(tmp_path):
    files = {
        "app.log": "2024-03-05 10:00:00 INFO whose?\n",
        "bare.log": "INFO:root:no time\nERROR:root:none here\n",
        "clock.log": "10:00:00.000 INFO no day\n",
        "notes.txt": "2024-03-05 10:00:00 we slowed pay down\n",
        "odd.csv": "when,who,what\n2024-03-05 10:00:00,cart,hi\n2024-03-05 10:00:01,cart,ho\n",
        "refused.json": '{"status":"error","errorType":"bad_data","error":"too many points"}',
    }
    bare, clock, notes, odd, refused, nobody = warnings_of(write_files(tmp_path, files))
    assert "--timestamps" in bare
    assert "taken for notes" in notes
    assert "have no date" in clock
    assert ["map its columns" in one for one in (bare, clock, odd, refused)] == [0, 0, 1, 0]
    assert "too many points" in refused
    assert "1 row(s) of logs name no pod" in nobody


_PIECES = (Z, " ", "\n", "ERROR", "stdout P ", "[pod/a/b] ", "a=b ", '{"msg":', '"x"}', "\t", "}")
_PIECES += ("2024-13-45 99:00:00", "Mar  5 10:00:00 h p: ", "\udcff", "Traceback (most", "<1>")


@settings(max_examples=15)
@given(st.lists(st.sampled_from(_PIECES), max_size=25))
def test_any_text_gives_records_or_rejects_and_loses_no_line(pieces):
    found = records(f"{Z} first\n{''.join(pieces)}\n{Z} INFO the end")
    assert "the end" in str(found) or "not UTF-8 text" in found
