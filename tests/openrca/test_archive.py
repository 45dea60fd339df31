"""The scorer and the query reader against the benchmark's own files."""

import csv
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca.formats import read_prediction, read_time, task_named
from rca_pipeline.openrca.instruction import read_scope
from rca_pipeline.openrca.scorer import read_queries, score, scoring_points
from tests.support.cli import rca


@pytest.fixture
def folder(shared_data):
    return shared_data / "openrca"


def rows_of(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


@pytest.mark.slow
def test_bank_and_telecom_score_as_archived(folder):
    archives = [folder / "archive" / f"agent-{name}.csv" for name in ("Bank", "Telecom")]
    queries = [folder / name / "query.csv" for name in ("Bank", "Telecom")]
    command = ["openrca", "score", "-p", *archives, "-q", *queries, "--format", "json"]
    done = rca(*command)
    summary = json.loads(done.stdout)
    assert not done.stderr
    assert (summary["n"], summary["correct"], summary["partial"]) == (187, 32, 29)
    assert summary["by_system"] == {
        "Bank": {"n": 136, "correct": 20, "partial": 23},
        "Telecom": {"n": 51, "correct": 12, "partial": 6},
    }
    archived = [float(row["score"]) for file in archives for row in rows_of(file)]
    assert [row["score"] for row in json.loads(rca(*command, "--rows").stdout)] == archived


def test_all_335_rows_score_as_archived(folder):
    """Each archived row carries one record. A query's truth is all the records of its window."""
    ours = []
    for file in sorted((folder / "archive").glob("*.csv")):
        rows = rows_of(file)
        records = [
            dict(line.split(": ", 1) for line in row["groundtruth"].splitlines()) for row in rows
        ]
        faults = [
            Truth("", one["component"], one["reason"], read_time(one["datetime"], UTC))
            for one in records
        ]
        for row_id, row in enumerate(rows):
            scope = read_scope(row["instruction"])
            truths = [f for f in faults if scope.start <= f.time.replace(tzinfo=None) < scope.end]
            assert len(truths) == scope.failures, (file.stem, row_id)
            task = task_named(row["task_index"], scope.failures)
            ours.append(score(task, read_prediction(row["prediction"], UTC), truths)["score"])
            assert ours[-1] == float(row["score"]), (file.stem, row_id)
    assert (len(ours), ours.count(1), sum(0 < one < 1 for one in ours)) == (335, 38, 58)


@pytest.mark.parametrize(("system", "count"), [("Bank", 136), ("Telecom", 51)])
def test_window_and_failure_count_agree_with_the_records(folder, system, count):
    zone = ZoneInfo("Asia/Shanghai")
    records = rows_of(folder / system / "record.csv")
    times = [datetime.fromtimestamp(float(row["timestamp"]), zone) for row in records]
    queries = read_queries(folder / system / "query.csv", zone)
    assert len(queries) == count
    for query, own, row in zip(queries, times, rows_of(folder / system / "query.csv"), strict=True):
        scope = read_scope(query.task.instruction)
        start, end = (time.replace(tzinfo=zone) for time in (scope.start, scope.end))
        assert start == own.replace(minute=own.minute // 30 * 30, second=0)
        assert (end - start).total_seconds() == 1800
        assert scope.failures == sum(start <= time < end for time in times)
        assert scoring_points(query.task, query.truths, zone) == row["scoring_points"]
