import csv
import json
from pathlib import Path

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.openrca.files import score_files, summarise
from tests.support.cli import rca

COMPONENTS = ("cart", "mail", "bank")


def write_csv(file, *rows):
    with Path(file).open("w", newline="") as out:
        csv.writer(out).writerows(rows)
    return Path(file)


def blames(component):
    return json.dumps({"1": {"root cause component": component}})


@pytest.fixture
def queries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (("task_3", "", f"The only predicted root cause component is {c}") for c in COMPONENTS)
    return write_csv("query.csv", ("task_index", "instruction", "scoring_points"), *rows)


def scores(predictions, queries):
    rows, warnings = score_files([predictions], [queries])
    return [row.scores["score"] for row in rows], warnings


def test_rows_are_ordered_by_row_id_as_numbers(queries):
    rows = [(10, blames("bank")), (2, blames("mail")), ("1.0", blames("mail"))]
    assert scores(write_csv("p.csv", ("row_id", "prediction"), *rows), queries) == ([0, 1, 1], [])


def test_an_empty_or_unreadable_prediction_keeps_its_place_and_scores_0(queries):
    file = write_csv("p.csv", ["prediction"], [""], ["It was mail."], [blames("bank")])
    found, (warning,) = scores(file, queries)
    assert found == [0, 0, 1]
    assert "first at line 3, name no failure" in warning


def test_keys_that_the_official_scorer_would_not_read_are_pointed_out(queries):
    swapped = '{"1": {"root cause reason": "x", "root cause component": "cart"}}'
    found, (warning,) = scores(write_csv("p.csv", ["prediction"], *[[swapped]] * 3), queries)
    assert found == [1, 0, 0]
    assert "official scorer" in warning


def test_replicates_give_their_median(queries):
    answers = [COMPONENTS, ("cart",) * 3, ("none",) * 3]
    files = [
        write_csv(f"{number}.csv", ["prediction"], *([blames(one)] for one in run))
        for number, run in enumerate(answers)
    ]
    summary = summarise(score_files(files, [queries] * 3)[0])
    assert (summary["n"], summary["correct"], summary["replicates"]) == (3, 1, 3)
    assert summary["elements"]["component"]["gain"] == pytest.approx(1 / 3 - 0.0492)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (
            [["prediction"], ["a"]],
            "p.csv, column prediction: holds 1 predictions, but .* 3 queries",
        ),
        ([["row_id", "prediction"], [1, "a"], [1, "b"]], "line 3, column row_id: .* of line 2"),
        ([["answer"], ["a"]], "has no column 'prediction'"),
    ],
)
def test_a_bad_file_names_its_place(queries, rows, message):
    with pytest.raises(UserError, match=message):
        scores(write_csv("p.csv", *rows), queries)


@pytest.mark.slow
def test_the_command_prints_a_table_and_exits_2_on_a_mistake(queries):
    file = write_csv("p.csv", ["prediction"], *[[blames("cart")]] * 3)
    table = rca("openrca", "score", "-q", queries, "-p", file).stdout
    assert table.splitlines()[2].split() == ["all", "3", "1", "0", "33.33%", "0.00%"]
    refusal = rca("openrca", "score", "-p", file, "-p", file, "-q", queries, expect=2).stderr
    assert "one query file for each" in refusal
