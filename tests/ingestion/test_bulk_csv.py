import csv
import gzip
import io
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.bulk import reader
from rca_pipeline.sources.bulk.layout import Layout, epoch
from rca_pipeline.sources.bulk.reader import MAX_LINE_BYTES
from rca_pipeline.sources.intake import TOLERATED_REJECTS, Intake
from rca_pipeline.store.database import open_database
from rca_pipeline.store.tables import LOGS, METRICS, REJECTS

LOG_LINES = Layout(
    LOGS,
    ("at", "pod", "text"),
    {"time": epoch('"at"', "s"), "entity": "pod", "message": "coalesce(text, '')"},
)
WIDE = Layout(
    METRICS,
    ("at", "cpu", "memory"),
    {"time": epoch('"at"', "s"), "entity": "'pod'", "entity_type": "'Host'"},
    {"'cpu'": "cpu", "'memory'": "memory"},
)
HEADER = b"at,pod,text\n"
GOOD = b'1700000000,a,"fine, thanks"\n'
BROKEN = [
    b'1700000000,a,"cut off in the midd',
    b"1700000000,a",
    b"1700000000,a,b,c",
    b"yesterday,a,b",
    b"1700000000000,a,milliseconds",
    b"1700000000,,nobody",
    b"1700000000,a,\x81\xfe",
    b'1700000000,a,"one"1700000000,b,"two"',
]


def read(content, layout=LOG_LINES, name="raw.csv"):
    with tempfile.TemporaryDirectory(prefix="it's [odd] ") as scratch, open_database() as database:
        folder = Path(scratch)
        (folder / name).write_bytes(content)
        intake = Intake("d", folder, folder, database)
        reader.read_csv(intake, folder / name, layout)
        parts = intake.finish()
        return [
            [
                row
                for part in parts.get(table, ())
                for row in pq.ParquetFile(part).read().to_pylist()
            ]
            for table in (layout.table, REJECTS)
        ]


def as_line(message):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(
        [1700000000, "a", message]
    )
    return text.getvalue().encode()


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.lists(st.text('ab ,"\né', max_size=8) | st.sampled_from(BROKEN), max_size=10),
    st.sampled_from([60, 150, 1 << 20]),
)
def test_no_good_row_is_lost_and_each_bad_one_is_found_at_its_line(entries, block_bytes):
    content, bad_lines = HEADER + GOOD, []
    for entry in entries:
        if isinstance(entry, bytes):
            bad_lines.append(content.count(b"\n") + 1)
        content += entry + b"\n" if isinstance(entry, bytes) else as_line(entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "BLOCK_BYTES", block_bytes)
        rows, rejects = read(content)
    assert [row["message"] for row in rows[1:]] == [one for one in entries if isinstance(one, str)]
    assert [row["line"] for row in rejects] == bad_lines


@pytest.mark.slow
@pytest.mark.parametrize("ending", [b"", b"\n", b"\n1700000001,b,plain\n"])
@pytest.mark.parametrize("broken", BROKEN)
def test_a_broken_row_near_the_end_is_rejected(broken, ending):
    rows, (reject,) = read(HEADER + GOOD + broken + ending)
    assert len(rows) == 1 + (b"plain" in ending)
    assert (reject["file"], reject["line"]) == ("raw.csv", 3)
    assert reject["text"] == broken.decode(errors="replace").replace("\ufffd", "?")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfTEXT;At;Pod\r\nhello;1700000000;a\r\n",
        b"Exported logs\n\nat\tpod\tmore\ttext\n\n1700000000\ta\t\thello\n\t\t\t\n",
        b"at,pod,text\r1700000000,a,hello\r",
        "at,pod,text\n1700000000,a,hello\n".encode("utf-16"),
        b'at, pod, text\n1700000000, a, "hello"\n',
        b"at,pod,text\r\n1700000000,a,hello\n,,\r\n",
    ],
)
def test_other_spellings_of_a_file_read_the_same(content):
    assert read(content) == read(HEADER + b"1700000000,a,hello")


def test_gzip_is_read_and_a_cut_archive_is_named():
    packed = gzip.compress(HEADER + GOOD * 3)
    assert len(read(packed, name="raw.csv.gz")[0]) == 3
    rows, (reject,) = read(packed[:-8], name="raw.csv.gz")
    assert (len(rows), reject["line"], reject["reason"][:9]) == (3, 5, "cut short")


@pytest.mark.parametrize("times", [1.5, 4])
def test_an_overlong_line_is_rejected_alone(monkeypatch, times):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 100)
    long = b"1700000000,a," + b"x" * int(times * MAX_LINE_BYTES) + b"\n"
    rows, rejects = read(HEADER + GOOD * 5 + long + GOOD + b"torn\n")
    assert len(rows) == 6
    assert [row["line"] for row in rejects] == [7, 9]
    assert "limit of 1,048,576 bytes" in rejects[0]["reason"]


def test_a_value_that_was_not_measured_is_no_point_and_a_bad_one_costs_only_itself():
    rows, rejects = read(
        b"at,cpu,memory\n1700000000,NaN,1\n1700000060,,2\n1700000120,high,3\n", WIDE
    )
    assert [(row["metric"], row["value"]) for row in rows] == [("memory", n) for n in (1, 2, 3)]
    assert [(row["line"], row["reason"]) for row in rejects] == [
        (4, "value is missing or unreadable")
    ]


def test_too_many_rejects_refuse_the_file():
    bad = b"1700000000000,a,b\n" * (TOLERATED_REJECTS + 1)
    assert len(read(HEADER + GOOD * 200 + bad)[1]) == TOLERATED_REJECTS + 1
    with pytest.raises(UserError, match=r"line 102: .*unit may be wrong\. 21 of 121 .* 10%"):
        read(HEADER + GOOD * 100 + bad)


def test_a_file_of_another_kind_is_refused():
    with pytest.raises(UserError, match="header: lacks pod"):
        read(b"at,text\n1,2\n")


@pytest.mark.parametrize("content", [b"", HEADER])
def test_an_empty_file_has_no_rows(content):
    assert read(content) == [[], []]


def test_files_that_are_read_together_keep_their_own_headers_and_lines(tmp_path):
    contents = [HEADER + GOOD] * 6
    contents[1] = b"text,pod,at\nhello,b,1700000000\n"
    contents[4] += b"torn\n" + GOOD.rstrip()
    files = [tmp_path / f"{number}.csv" for number in range(6)]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    intake = Intake("d", tmp_path, tmp_path, open_database())
    reader.read_csvs(intake, files, LOG_LINES)
    parts = intake.finish()
    assert pq.read_table(parts[LOGS])["entity"].to_pylist() == list("abaaaaa")
    (reject,) = pq.read_table(parts[REJECTS]).to_pylist()
    assert (reject["file"], reject["line"]) == ("4.csv", 3)
