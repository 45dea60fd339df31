import contextlib
import csv
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.messages import UserError
from rca_pipeline.core.times import decimal_mark, parse_number, parse_time
from rca_pipeline.core.typed_files import read_table

PLAIN = "start,fault_type\n2024-03-05 10:15,café down\n2024-03-14 14:15,slow\n"
BERLIN = ZoneInfo("Europe/Berlin")


def read(folder, content):
    file = folder / "list.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(file, ["start"], ["fault_type"])
    return [(f"{table.time(row, 'start', UTC):%F %R}", row["fault_type"]) for row in table.rows]


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.replace(",", mark) for mark in (";", "\t", "|", ", ")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n,\n", "\n  \n")),
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
        PLAIN.replace("start,fault_type", "START ,Fault Type"),
        PLAIN.replace("é ", "e\u0301\xa0"),
        PLAIN.replace("2024-03-05", "05/03/2024").replace("2024-03-14", "14/03/2024"),
        PLAIN.replace("2024-03-05", "3/5/24").replace("2024-03-14", "3/14/24"),
        f"Outages, March\n\n{PLAIN}",
        f"sep=,\n{PLAIN}Total,2\n",
        f"```csv\n{PLAIN}```\n",
    ],
)
def test_every_way_of_saving_reads_the_same(tmp_path, content):
    expected = [("2024-03-05 10:15", "café down"), ("2024-03-14 14:15", "slow")]
    assert read(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: is empty"),
        ("begin,end\n", "has no column 'start' .found: begin, end"),
        ("start,Start\n", "columns 1 and 2 are both 'start'"),
        ("Title\nstart\n\n01/02/2024 10:00\n", "line 4, column start: .* day or the month"),
        ("start\n13/01/2024\n01/13/2024\n01/02/2024\n", "line 4.* day or the month"),
        (PLAIN + "2024-03-15 10:00,slow, very\n", "line 4: has 3 cells"),
        (PLAIN + '2024-03-15 10:00,"slow\n2024-03-16 10:00,x\n', "line 4: a quote"),
        (b"PK\x03\x04\x14\x00\x81\x00\x08\x00S\x9d\x9f", "workbook"),
        pytest.param(PLAIN + "x" * 2**21, "line 4: longer than the limit", id="long"),
    ],
)
def test_what_cannot_be_told_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


def test_rows_know_their_lines_and_may_be_kept_when_empty(tmp_path):
    (file := tmp_path / "t.csv").write_text('answer\n"one\r\ntwo"\n\n""\nthree\n')
    rows = read_table(file, ["answer"], keep_empty=True).rows
    assert [(row.line, row["answer"]) for row in rows] == [(2, "one\ntwo"), (5, ""), (6, "three")]
    assert len(read_table(file, ["answer"]).rows) == 2


@given(
    st.lists(st.text('ab ,;"\t\n|é', max_size=12).map(str.strip), max_size=5),
    st.sampled_from(",;\t"),
)
def test_any_cells_survive_being_written_as_csv(tmp_path_factory, cells, separator):
    file = tmp_path_factory.mktemp("cells") / "t.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows([("id", "text"), *enumerate(cells)])
    assert [row["text"] for row in read_table(file, ["id", "text"]).rows] == cells


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05 15:30",
        "2024-03-05T14:30:00Z",
        "2024-03-05 22:30 UTC+8",
        "2024-03-05 20:00:00 +0530 IST",
        "05.03.2024 15.30",
        "2024/3/5 15:30:00",
        "Mar 5, 2024 3:30 PM",
        "2024-03-05 15:30 CET",
        "2024-03-05 09:30 EST",
        "05/Mar/2024:15:30:00",
        "2024年3月5日 15:30",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_time(text, BERLIN) == datetime(2024, 3, 5, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("15:30", "lacks the day"),
        ("5 March 15:30", "lacks the day, month or year"),
        ("2024-03-05 15:30 CST", "abbreviation"),
        ("2024-10-27 02:30", "twice in Europe/Berlin, or never"),
        ("1709649000", "unit is never guessed"),
        ("1.70965E+09", "has rounded"),
        ("45356.6", "serial number"),
    ],
)
def test_ambiguous_times_name_their_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(text, BERLIN)


def test_a_zones_name_that_has_several_meanings_is_the_datasets_own():
    zones = (ZoneInfo("America/Chicago"), ZoneInfo("Asia/Shanghai"))
    assert [parse_time("2024-01-05 15:30 CST", zone).hour for zone in zones] == [21, 7]


def test_a_count_is_read_in_its_declared_unit_only():
    assert parse_time("1709649000123456789", UTC, unit="ns").microsecond == 123456
    with pytest.raises(ValueError, match="year 1970"):
        parse_time("1709649000", UTC, unit="ms")


@given(st.text("0123456789 -/.:+,TZeMarPM", max_size=25))
def test_any_text_is_a_plausible_time_or_a_message(text):
    with contextlib.suppress(ValueError):
        assert 1990 <= parse_time(text, BERLIN, unit="s").year < 2200


@pytest.mark.parametrize("text", ["1234.5", "1,234.5", "1.234,5", "1\xa0234,5", "1.2345E3"])
def test_spellings_of_one_number(text):
    assert parse_number(text) == 1234.5


def test_a_column_settles_what_a_comma_means():
    with pytest.raises(ValueError, match="decimals or thousands"):
        parse_number("1,234")
    assert parse_number("1,234", decimal_mark(["1,234", "0,5"])) == 1.234
    assert parse_number("1,234", decimal_mark(["1,234", "0.5"])) == 1234
