"""Damage to staged rows, and input that is too large, lose nothing without a word."""

import gzip
import os
import shutil

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.pipeline.building import build_partition
from rca_pipeline.pipeline.stage import Cell
from rca_pipeline.sources.exports import containers
from rca_pipeline.sources.telemetry_stage import STAGE
from tests.support.exports import otlp, prometheus, read, span
from tests.support.ingestion import ask, ingest, write_files

CART = {"service.name": "cart"}
ROW = "2024-03-05 10:00:00,cart-0,cpu,1\n"


def _flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)


DAMAGES = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "altered": _flip,
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_staging_file_is_made_again(tmp_path, write_study, damage):
    write_files(tmp_path, {"raw/a.json": otlp("Spans", CART, span("1"), span("2"))})
    study = write_study(datasets={"shop": {"format": "exports", "path": "raw"}})
    ingest(study)
    (staged,) = tmp_path.rglob("staged_spans-*.parquet")
    DAMAGES[damage](staged)
    write_files(tmp_path, {"raw/b.json": otlp("Spans", CART, span("3"))})
    telemetry, _ = ingest(study)
    assert ask(study, "SELECT span_id FROM spans ORDER BY 1") == [("1",), ("2",), ("3",)]
    assert telemetry.notes["files_read"] == 2


@pytest.mark.slow
def test_a_forced_run_reads_a_file_whose_size_and_time_are_unchanged(tmp_path, write_study):
    write_files(tmp_path, {"raw/a.json": otlp("Spans", CART, span("1"))})
    study = write_study(datasets={"shop": {"format": "exports", "path": "raw"}})
    ingest(study)
    before = (file := tmp_path / "raw/a.json").stat()
    file.write_text(otlp("Spans", CART, span("2")))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    build_partition(STAGE, study, Cell("shop"), force=True)
    assert ask(study, "SELECT span_id FROM spans") == [("2",)]


@pytest.mark.slow
@pytest.mark.parametrize("after", ["", ROW.replace(":00,", ":01,")])
def test_a_line_of_40_mb_is_a_reject(tmp_path, after):
    long = f"2024-03-05 10:00:00,cart-0,{'x' * (40 << 20)},1\n"
    write_files(tmp_path, {"m.csv": f"time,pod,metric,value\n{ROW}{long}{after}"})
    assert read(tmp_path, "SELECT count(*) FROM metrics", "SELECT line, reason FROM rejects") == [
        [(1 + bool(after),)],
        [(3, "longer than the limit of 1,048,576 bytes")],
    ]


def test_an_infinite_value_is_a_reject_in_every_format(tmp_path):
    points = [{"timeUnixNano": "1709632800000000000", "asDouble": one} for one in (1, "Infinity")]
    files = {
        "a.csv": f"time,pod,metric,value\n{ROW}{ROW[:-2]}inf\n{ROW[:-2]}NaN\n",
        "b.json": prometheus(({"__name__": "m", "job": "b"}, [1, "NaN", *["+Inf"] * 30])),
        "c.json": otlp("Metrics", CART, {"name": "m", "gauge": {"dataPoints": points}}),
    }
    rejects = read(
        write_files(tmp_path, files), "SELECT DISTINCT file, reason LIKE '%finite' FROM rejects"
    )
    assert rejects == [(name, True) for name in files]


@pytest.mark.slow
def test_240_mb_of_empty_objects_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    megabyte = gzip.compress(b"{}," * (10**6 // 3))
    content = gzip.compress(b'{"resourceSpans":[') + megabyte * 240 + gzip.compress(b"{}]}")
    (tmp_path / "spans.json.gz").write_bytes(content)
    monkeypatch.setattr(containers, "from_json", lambda _: pytest.fail("It would take 6 GB."))
    with pytest.raises(UserError, match=r"line 1: .* limit of 2 GB of memory"):
        read(tmp_path, "FROM spans")


def test_files_that_are_read_together_keep_their_own_lines_and_limits(tmp_path):
    header = "time,pod,metric,value\n"
    files = {f"{n}.csv": header + ROW.replace("cart-0", f"cart-{n}") for n in range(6)}
    files["4.csv"] += "torn\n"
    write_files(tmp_path, files)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "utf16.csv").write_text(header + ROW + "torn\n", encoding="utf-16")
    found = read(tmp_path, "SELECT count(*) FROM metrics", "SELECT file, line FROM rejects")
    assert found == [[(6,)], [("4.csv", 3), ("sub/utf16.csv", 3)]]
    shutil.rmtree(tmp_path / "sub")
    write_files(tmp_path, {"big.csv": header + ROW * 900, "4.csv": header + ROW + "torn\n" * 30})
    with pytest.raises(UserError, match=r"4\.csv, line 3: .* 30 of 31 records"):
        read(tmp_path, "FROM metrics")
