import gzip
import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rca_pipeline.core.messages import UserError
from tests.support.exports import START, read
from tests.support.ingestion import write_files

POINTS = "SELECT DISTINCT strftime(time, '%Y-%m-%d %H:%M'), entity, metric, value FROM metrics"
PLAIN = "time,pod,metric,value\n2024-03-05 10:00:00,é-0,cpu,1234.5\n2024-03-14 10:00:00,é-0,cpu,2\n"
EXPECTED = [("2024-03-05 09:00", "é-0", "cpu", 1234.5), ("2024-03-14 09:00", "é-0", "cpu", 2)]


@pytest.mark.slow
def test_every_way_of_saving_a_table_reads_the_same(tmp_path):
    german = PLAIN.replace(",", ";").replace("1234.5", "1.234,5")
    texts = [
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        PLAIN.replace("é", "e\u0301").encode(),
        PLAIN.replace("\n", "\r").encode(),
        f"CPU export\n\n{PLAIN.replace('time,pod', 'Timestamp ,Pod Name')},,,\n".encode(
            "utf-8-sig"
        ),
        german.replace("2024-03-05", "05.03.2024").replace("2024-03-14", "14.03.2024").encode(),
        PLAIN.replace("2024-03-05", "3/5/2024").replace("2024-03-14", "3/14/2024").encode(),
        PLAIN.replace(" 10:00:00", "T09:00:00Z").encode(),
    ]
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.csv").write_bytes(text)
    (tmp_path / "packed.csv.gz").write_bytes(gzip.compress(PLAIN.encode()))
    (tmp_path / "plain.csv").write_text(PLAIN, encoding="utf-8")
    for file in tmp_path.iterdir():
        assert read(file, POINTS, "FROM rejects", timezone="Europe/Berlin") == [EXPECTED, []], file


def test_a_mapping_names_columns_and_units(tmp_path):
    rows = [
        "when,who,req,id,up,took,code,db,engine",
        f"{START}000,cart-0,T,10,0,2.5,200,,",
        f"{START}001,cart-0,T,2,10.0,1 ms,503.0,sessions,redis",
        f"{START}002,cart-0,T,3,1,soon,200,,",
    ]
    names = ("time", "pod", "trace_id", "span_id", "parent_id", "duration", "status", "peer")
    columns = dict(zip((*names, "peer_type"), rows[0].split(","), strict=True))
    table = {"files": "x/*.csv", "columns": columns, "time_unit": "ms", "duration_unit": "ms"}
    spans, rejects = read(
        write_files(tmp_path, {"x/calls.csv": "\n".join(rows)}),
        "SELECT epoch_ms(time), service, parent_id, duration_us, status, peer_type FROM spans",
        "SELECT file, line, reason FROM rejects",
        tables=table,
    )
    assert spans == [
        (START * 1000, "cart", None, 2500, "ok", None),
        (START * 1000 + 1, "cart", "10", 1000, "server_error", "Cache"),
    ]
    assert rejects == [("x/calls.csv", 4, "duration_us is missing or unreadable")]


def test_parquet_with_a_column_for_each_metric(tmp_path):
    times = [datetime(2024, 3, 5, 10, minute, tzinfo=UTC) for minute in (0, 0, 1, 1)]
    columns = {
        "at": times,
        "node": ["n1", "n1", "n1", None],
        "disk": ["a", "b", "a", "a"],
        "busy": [0.5, 0.25, None, 1],
        "reads_total": [0, None, 120, 5],
    }
    pq.write_table(pa.table(columns), tmp_path / "wide")
    table = {"files": "wide", "columns": {"time": "AT"}, "values": ["busy", "reads_total"]}
    query = "SELECT hour(time), entity_type, metric, value FROM metrics"
    points, rejects = read(
        tmp_path,
        query,
        "SELECT line FROM rejects",
        tables=table | {"labels": "disk"},
        timezone="Asia/Tokyo",
    )
    assert points == [
        (10, "Host", "busy{disk=a}", 0.5),
        (10, "Host", "busy{disk=b}", 0.25),
        (10, "Host", "reads_total", 2),
    ]
    assert rejects == [(4,)]


def test_json_lines_with_nested_fields_and_a_unit_in_a_name(tmp_path):
    record = {
        "timeMs": START * 1000,
        "kubernetes": {"pod_name": "a-0"},
        "msg": "hi",
        "level": "warn",
    }
    write_files(tmp_path, {"app.log": f"Starting\n{json.dumps(record)}\n\n{{}}\n"})
    assert read(
        tmp_path, "SELECT epoch(time), entity, level, message FROM logs", "SELECT line FROM rejects"
    ) == [[(START, "a-0", "WARN", "hi")], [(1,), (4,)]]


@pytest.mark.parametrize(
    ("text", "table", "message"),
    [
        (f"time,pod,message\n{START},a,x\n", {}, "line 2, column time: .* never guessed"),
        ("time,pod,message\n01/02/2024 10:00,a,x\n", {}, "day or the month"),
        ('time,pod,metric,value\n2024-03-05,a,x,"1,234"\n', {}, "decimals or thousands"),
        ("time,pod,trace_id,span_id,duration\n", {}, "unit of 'duration' is not declared"),
        (PLAIN, {"columns": {"time": "tiem"}}, "no column 'tiem'. Did you mean 'time'"),
        (PLAIN, {"holds": "logs"}, "as logs it needs a column for message"),
        (PLAIN, {"files": "*.tsv"}, r"no file matches '\*.tsv'"),
    ],
)
def test_what_a_table_leaves_open_is_named(tmp_path, text, table, message):
    write_files(tmp_path, {"t.csv": text})
    with pytest.raises(UserError, match=message):
        read(tmp_path, "FROM logs", tables={"files": "t.csv"} | table)
