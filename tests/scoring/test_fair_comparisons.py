"""Our own trouble is no miss, and a comparison says what else sets its sides apart."""

import pytest
import yaml

import rca_pipeline as rca
from rca_pipeline.core.domain import Attempt
from rca_pipeline.report.report_stage import front_page
from rca_pipeline.report.terminal import score_tables
from rca_pipeline.scoring.paired import arm_pairs
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import load_study
from tests.support.recordings import cause, record, write_runs, write_shop
from tests.support.results import DATASETS, MODELS, answer, incidents, publish

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """On 20 incidents straight-shot hits the first 10. React hits the first 15, with alerts cut,
    and its server fails for the last 4. With 5 steps it hits none. Pagerank never gets to run."""
    arms = [
        {"workflow": ["straight-shot", "react", "grounded"], "model": "m"},
        {"workflow": "react", "model": "m", "max_steps": 5},
        {"workflow": "pagerank"},
    ]
    file = tmp_path_factory.mktemp("fair") / "study.yaml"
    file.write_text(yaml.safe_dump({"datasets": DATASETS, "models": MODELS, "arms": arms}))
    cases, truths = incidents(20)

    def tries(hits, errors_from=20, **fields):
        return [
            answer(truth.incident, truth.location if index < hits else "lost", **fields)
            if index < errors_from
            else Attempt(incident=truth.incident, status="not_run", detail="HTTP 503")
            for index, truth in enumerate(truths)
        ]

    repairs = [{"reasons_withheld": 2}, {"reasons_withheld": 0, "revision": "accepted"}]
    repairs += [{"reasons_withheld": 0, "revision": "rejected"}, {}] * 9
    tried = {
        "straight-shot-m": tries(10),
        "react-m": tries(15, errors_from=16, cut_alert_ids=["L1"]),
        "react-m-steps-5": tries(0),
        "grounded-m": [
            one.model_copy(update={"provenance": notes})
            for one, notes in zip(tries(10), repairs, strict=True)
        ],
        "pagerank": tries(0, errors_from=0),
    }
    study = load_study(file)
    publish(study, cases, truths, tried)
    return study


def rows(study, query):
    return rca.results(study.file).sql(query).rows()


def test_what_could_not_run_is_counted_apart_and_is_no_miss(study):
    query = "SELECT arm, value, n, errors FROM accuracy WHERE metric = 'LA@1'"
    found = {arm: figures for arm, *figures in rows(study, query)}
    assert found["react-m"] == [15 / 16, 16, 4]
    assert "pagerank" not in found
    (table,) = score_tables(study, Snapshot.of(study))
    notes = " ".join(table.notes)
    assert "pagerank (20 of 20) and react-m (4 of 20)" in notes
    assert "Not scored yet" not in notes


def test_a_comparison_uses_the_incidents_that_both_attempted_and_says_so(study):
    query = "SELECT n, difference, left_out FROM rq1_factors WHERE metric = 'LA@1' AND arm = "
    assert rows(study, query + "'react-m'") == [(16, 5 / 16, 4)]
    assert "leaves out 4 scores that only one side has" in front_page(study).read_text()


def test_an_arm_with_an_option_is_compared_but_does_not_blur_the_pool(study):
    query = """SELECT arm, factor, reference, difference FROM rq1_factors
        WHERE metric = 'LA@1' AND (arm LIKE '%steps%' OR (arm, level) = ('all', 'react'))"""
    assert set(rows(study, query)) == {
        ("react-m-steps-5", "workflow", "straight-shot-m", -0.5),
        ("react-m-steps-5", "max_steps", "react-m", -15 / 16),
        ("all", "workflow", "all", 5 / 16),
    }


@pytest.mark.parametrize("plain_steps", [0, 5])
def test_any_option_leaves_the_workflow_comparison(plain_steps):
    plain = Arm("straight-shot", "m", max_steps=plain_steps)
    pairs = arm_pairs([plain, Arm("grounded", "m", max_steps=5, options={"voting": "off"})])
    assert pairs.filter(factor="workflow")["reference"].to_list() == [plain.key]


def test_alerts_cut_from_one_side_confound_a_comparison(study):
    said = "in 100% of the attempts of react-m, and in 0% of those of straight-shot-m."
    query = "SELECT arm, confounds FROM rq1_factors WHERE metric = 'LA@1' AND factor = 'workflow'"
    found = dict(rows(study, query))
    assert found["react-m"].endswith(said)
    assert found["grounded-m"] is None
    assert f"confounded. Alerts were cut from the prompt {said}" in front_page(study).read_text()
    (table,) = score_tables(study, Snapshot.of(study))
    assert any("confounds" in note for note in table.notes)


def test_repairs_are_a_figure_of_their_own(study):
    assert rows(study, "SELECT arm, repaired FROM rq1 WHERE repaired >= 0") == [("grounded-m", 0.1)]


def test_a_recorded_error_stays_a_miss_also_in_a_vote(tmp_path):
    records = [record(0, cause("mail-0")), record(1, error="Connection reset")]
    sections = write_shop(tmp_path / "shop", records)
    write_runs(tmp_path / "shop", records, "other")
    sections["arms"].append({"workflow": "majority-vote"})
    (file := tmp_path / "study.yaml").write_text(yaml.safe_dump(sections))
    results = rca.run(file)
    assert results.sql("SELECT max(error) FROM rq1").item() == 0.5
    query = "SELECT value, n, errors FROM accuracy WHERE metric = 'LA@1'"
    assert results.sql(query).rows() == [(0.5, 2, 0)] * 3
