import pytest

from rca_pipeline.core.domain import Message
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.registry import load_plugins
from rca_pipeline.report.terminal import score_tables
from rca_pipeline.scoring.score import outside_scores
from rca_pipeline.scoring.scores_stage import score_attempts
from rca_pipeline.store.tables import ACCURACY
from tests.support.results import DATASETS, answer, incidents, publish

HEADER = "from rca_pipeline.scoring.score import score\n"
SAME_SERVICE = """
@score
def same_service(case, attempt, truths):
    if attempt.hypotheses and attempt.transcript and case.alerts:
        return attempt.hypotheses[0].location[:-2] == truths[0].location[:-2]
"""


@pytest.fixture
def study_with(tmp_path, write_study):
    def write(code):
        (tmp_path / "mine.py").write_text(HEADER + code)
        return write_study(plugins=["mine"], datasets=DATASETS, arms=[{"workflow": "triage"}])

    yield write
    load_plugins()


@pytest.mark.slow
def test_a_plugins_score_is_stored_shown_and_rebuilt_when_edited(study_with):
    cases, truths = incidents(5)
    said = {"transcript": [Message(role="assistant", content="web")]}
    attempts = {"triage": [*(answer(str(n), "web-1", **said) for n in range(4)), answer("4")]}

    def figures(code):
        study = study_with(code)
        stored = publish(study, cases, truths, attempts, until="scores")
        (row,) = (one for one in stored.rows(ACCURACY) if one["metric"] == "same-service")
        (table,) = score_tables(study, stored)
        return row["value"], row["n"], table.rows[0][table.columns.index("same-service")]

    # Its None for the attempt without an answer does not take that out of the denominator.
    assert figures(SAME_SERVICE) == (0.4, 5, "0.40")
    assert figures(SAME_SERVICE + "    return 1") == (0.6, 5, "0.60")


@pytest.mark.parametrize("result", ["2", "-0.1", "'1'", "float('nan')", "[1]", "1 / 0"])
def test_a_score_that_gives_no_share_is_named(study_with, result):
    study_with(f"@score('odd')\ndef mine(case, attempt, truths): return {result}")
    cases, truths = incidents(1)
    with pytest.raises(UserError, match="mine: the score 'odd' failed on incident 0"):
        score_attempts([answer("0")], cases, {"0": truths})


@pytest.mark.parametrize("name", ["LA@1", "correct"])
def test_a_built_in_metric_cannot_be_replaced(study_with, name):
    study_with(f"@score('{name}')\ndef mine(case, attempt, truths): return 1")
    with pytest.raises(UserError, match=f"already a score '{name}'"):
        outside_scores()
