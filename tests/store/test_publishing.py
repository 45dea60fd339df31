import json
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rca_pipeline.core.domain import Attempt, Edge, Hypothesis, Message, Usage
from rca_pipeline.core.messages import UserError
from rca_pipeline.pipeline.stage import Stage
from rca_pipeline.store.snapshot import Snapshot, attempt_row, read_attempts, write_catalog
from rca_pipeline.store.store import ChecksFailedError, Store
from rca_pipeline.store.tables import ATTEMPTS, SCORES, SYSTEMS, TRUTHS
from tests.support.stages import run_stage, run_stages


@pytest.fixture
def study(write_study):
    datasets = {"shop": {"format": "exports", "path": "."}}
    return write_study(home="it's [a] home=1", datasets=datasets, arms=[{"workflow": "triage"}])


def score_rows(count):
    row = {"dataset": "shop", "arm": "triage", "metric": "LA@1", "value": 1.0}
    return [{**row, "incident": str(index)} for index in range(count)]


def stage_of(rows, table=SCORES):
    def build(job, draft):
        draft.add(table, rows)

    return Stage("made", "", "", "arm", build, writes=(table,), inputs=lambda job: str(rows))


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 6000])
@pytest.mark.parametrize(
    "flaw", [{"value": 2.0}, {"value": float("nan")}, {"metric": None}, {"incident": "0"}]
)
def test_a_table_that_fails_its_checks_leaves_the_last_good_one(study, count, flaw):
    good = score_rows(count)
    run_stages([stage_of(good)], study)
    with pytest.raises(ChecksFailedError, match=next(iter(flaw))):
        run_stages([stage_of([*good[:-1], good[-1] | flaw])], study)
    assert Snapshot.of(study).rows(SCORES, list(good[0])) == good


def test_an_empty_table_fails_where_its_contract_wants_rows(study):
    with pytest.raises(ChecksFailedError, match="no rows"):
        run_stages([stage_of([], SYSTEMS)], study)


def test_a_file_with_other_columns_fails(study):
    def build(job, draft):
        pq.write_table(pa.table({"value": ["high"]}), draft.path_for(SCORES))

    with pytest.raises(ChecksFailedError, match="column value is string"):
        run_stages([replace(stage_of([]), build=build)], study)


def test_a_stage_builds_again_only_when_what_it_reads_has_changed(study):
    seen = []

    def count(job, draft):
        seen.append(len(job.data.rows(SCORES)))

    reader = Stage("reader", "", "", "study", count, reads=(SCORES,))
    rebuilt_alike = replace(stage_of(score_rows(2)), inputs=lambda job: "other")
    for writer in (stage_of(score_rows(2)), rebuilt_alike, stage_of(score_rows(3))):
        run_stages([writer, reader], study)
    assert seen == [2, 3]


def test_a_stage_cannot_read_a_table_that_it_does_not_declare(study):
    peeking = Stage("peek", "", "", "study", lambda job, draft: job.data.rows(TRUTHS))
    with pytest.raises(ValueError, match="truths"):
        run_stage(peeking, study)


def test_units_of_the_last_build_are_kept(study):
    built = []

    def stage(days):
        def build(job, draft):
            for day in days:
                if not draft.keep(day):
                    built.append(day)
                    draft.add(SCORES, [score_rows(1)[0] | {"incident": day}], day)

        return replace(stage_of(days), build=build)

    snapshot = run_stages([stage(["mon", "tue"]), stage(["tue", "wed"])], study)
    assert built == ["mon", "tue", "wed"]
    assert {row["incident"] for row in snapshot.rows(SCORES)} == {"tue", "wed"}


def test_views_show_only_the_arms_that_the_study_has_now(study):
    run_stages([stage_of(score_rows(2))], study)
    for current, rows in ((study, 2), (replace(study, arms={}), 0)):
        with duckdb.connect(write_catalog(current), read_only=True) as catalog:
            assert catalog.sql("SELECT count(*) FROM scores").fetchall() == [(rows,)]
            assert catalog.sql("SELECT count(*) FROM graph_edges").fetchall() == [(0,)]


def test_an_attempt_comes_back_whole_and_its_hypotheses_are_a_view(study):
    when = datetime(2024, 1, 1, tzinfo=UTC)
    attempt = Attempt(
        incident="1",
        status="ok",
        hypotheses=(
            Hypothesis(location="a", path=(Edge("a", "hosts", "b"),), time=when),
            Hypothesis(location="b", path_text="b to c"),
        ),
        transcript=(Message(role="user", content="'; DROP \x1b[2J"),),
        usage=Usage(calls=1, seconds=0.5),
        cut_alert_ids=("M1",),
    )
    row = attempt_row("shop", study.arms["triage"], attempt)
    snapshot = run_stages([stage_of([row], ATTEMPTS)], study)
    assert read_attempts(snapshot) == [attempt]
    found = snapshot.connect().sql("SELECT rank, location, path, time FROM hypotheses").fetchall()
    assert found == [(1, "a", "a --(hosts)--> b", when), (2, "b", "b to c", None)]


def test_half_a_surrogate_pair_in_model_text_does_not_spoil_the_table(study):
    broken = Hypothesis.model_construct(location="a\ud83d")
    attempt = Attempt(incident="1", status="ok", hypotheses=(broken,))
    row = attempt_row("shop", study.arms["triage"], attempt)
    snapshot = run_stages([stage_of([row], ATTEMPTS)], study)
    assert snapshot.connect().sql("SELECT location FROM hypotheses").fetchall() == [("a?",)]


def test_a_store_of_a_later_format_is_refused(study):
    run_stages([stage_of(score_rows(1))], study)
    recorded = study.home / "store" / "format.json"
    assert json.loads(recorded.read_text()) == {"version": 1}
    recorded.write_text('{"version": 2}')
    with pytest.raises(UserError, match="Upgrade rca-pipeline"):
        Store(study.home)
