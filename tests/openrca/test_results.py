"""From attempts to the views and the exported files, with a model scripted to known scores."""

import json

import pytest

from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.store.database import open_database
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.snapshot import Snapshot, read_facts, read_incidents
from rca_pipeline.store.tables import OPENRCA_ACCURACY
from rca_pipeline.workflows import attempting, attempts_stage as attempts
from tests.support.cli import rca
from tests.support.scripted import ScriptedModel, anything
from tests.support.stages import run_stage

pytestmark = pytest.mark.slow
RIGHT_ANSWERS = {"rca-agent-scripted": 4, "rca-agent-scripted-r2": 0, "rca-agent-scripted-r3": 1}


def knowing(study, count):
    """A model that is right about the first `count` queries and wrong in every way after."""
    data = Snapshot.of(study, "market")
    facts, truths, incidents = read_facts(data), read_truths(data), read_incidents(data)

    def reply(request):
        answer = anything(request) if request.schema else "SELECT 1"
        if not isinstance(answer, dict) or "hypotheses" not in answer:
            return answer
        (incident,) = (
            one for one in incidents if one.task.instruction in request.chat[1]["content"]
        )
        (truth,) = truths[incident.id]
        fields = request.schema["$defs"]["Failure"]["properties"]
        right = {"location": truth.location, "fault_type": truth.fault_type}
        given = {name: min(set(fields[name]["enum"]) - {right[name]}) for name in right}
        if incident in incidents[:count]:
            given = right | {"time": f"{truth.time.astimezone(facts.zone):%H:%M:%S}"}
        return {"hypotheses": [answer["hypotheses"][0] | given]}

    return ScriptedModel(otherwise=reply)


@pytest.fixture(scope="module")
def rows(market):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempts, "model_identity", lambda spec: "scripted")
        for arm in market.arms:
            model = knowing(market, RIGHT_ANSWERS.get(arm, 2))
            patch.setattr(attempting, "open_model", lambda *_, model=model: model)
            for stage in ("attempts", "scores"):
                run_stage(all_stages()[stage], market, "market", arm)
    with Snapshot.of(market).connect() as database:
        yield lambda query: database.sql(query).fetchall()


def test_accuracy_is_the_median_of_replicates(rows):
    overall = "FROM openrca_accuracy WHERE breakdown = 'overall'"
    assert rows(f"SELECT configuration, n, replicates, correct, partial {overall}") == [
        ("balanced-sampling-scripted", 4, 1, 0.5, 0),
        ("majority-vote", 4, 1, 0.5, 0),
        ("oracle-sampling-scripted", 4, 1, 0.5, 0),
        ("rca-agent-scripted", 4, 3, 0.25, 0),
    ]


def test_each_breakdown_holds_every_query_and_only_the_agent_has_steps(rows):
    totals = rows("SELECT workflow, breakdown, sum(n) FROM openrca_accuracy GROUP BY ALL")
    assert {total for *_, total in totals} == {4}
    assert rows(
        "SELECT workflow, part FROM openrca_accuracy WHERE breakdown IN ('steps', 'execution')"
    ) == [("rca-agent", "no failure"), ("rca-agent", "up to 10")]


def test_elements_are_set_against_chance(rows):
    found = rows("SELECT value, chance, gain FROM openrca_elements WHERE element = 'time'")
    assert len(found) == 4
    for value, chance, gain in found:
        assert (chance, gain) == pytest.approx((120 / 1800, value - chance))


def test_only_the_oracle_is_given_the_oracles_metrics(rows):
    known = {name for (name,) in rows("SELECT metric FROM oracle_metrics")}
    others = {name for (name,) in rows("SELECT DISTINCT metric FROM metrics")} - known
    shown = dict(rows("SELECT workflow, string_agg(transcript) FROM attempts GROUP BY ALL"))
    assert all(f"\\n{name}," in shown["oracle-sampling"] for name in known)
    assert not any(f"\\n{name}," in shown["oracle-sampling"] for name in others)
    assert any(f"\\n{name}," in shown["balanced-sampling"] for name in others)


def test_exported_files_score_as_the_store_does(rows, market, tmp_path):
    rca("openrca", "export", market.file, "--out", tmp_path)
    files = [tmp_path / "market" / f"{arm}.csv" for arm in RIGHT_ANSWERS]
    queries = [tmp_path / "market" / "query.csv"] * 3
    done = rca("openrca", "score", "-p", *files, "-q", *queries, "--rows", "--format", "json")
    stored = rows(
        "SELECT value FROM scores WHERE metric = 'score' AND arm LIKE 'rca%' ORDER BY arm, incident"
    )
    assert [row["score"] for row in json.loads(done.stdout)] == [value for (value,) in stored]
    assert not done.stderr


def test_datasets_are_pooled_by_system_and_whole_but_simulated_ones_apart():
    # dataset, system, simulated, steps, execution failures, correct
    runs = """VALUES ('bank', 'Bank', false, 10, 0, 1), ('one', 'Market', false, 11, 2, 0),
        ('two', 'Market', false, 3, 0, 1), ('made', 'Market', true, 3, 0, 1)"""
    with open_database() as database:
        database.execute(f"""
            CREATE TABLE attempts AS SELECT dataset, 'a' AS arm, 'q' AS incident, 1 AS replicate,
                'm' AS model, 'rca-agent' AS workflow, '' AS modalities, '' AS graph_format,
                '' AS alert_order, '' AS variant, steps, execution_failures
            FROM ({runs}) AS _(dataset, system, simulated, steps, execution_failures);
            CREATE TABLE scores AS SELECT col0 AS dataset, 'a' AS arm, 'q' AS incident,
                'correct' AS metric, col5 AS value FROM ({runs});
            CREATE TABLE systems AS SELECT col0 AS dataset, col1 AS system,
                json_object('simulated', col2) AS facts FROM ({runs});
            CREATE TABLE incidents AS SELECT col0 AS dataset, 'q' AS incident,
                'task_4' AS task_name, ['time', 'reason'] AS elements FROM ({runs});
        """)
        query = f"SELECT dataset, system, part, n, correct * n FROM ({OPENRCA_ACCURACY.sql})"
        found = database.sql(query).fetchall()
    assert [row[:2] for row in found if row[2] == "all"] == [
        *[("bank", "Bank"), ("made", "Market"), ("one", "Market"), ("two", "Market")],
        *[("one + two", "Market"), ("bank + one + two", "all")],
    ]
    assert {row[2]: row[3:] for row in found if row[1] == "all"} == {
        **dict.fromkeys(["all", "middle", "task_4"], (3, 2)),
        **dict.fromkeys(["up to 10", "no failure"], (2, 2)),
        **dict.fromkeys(["over 10", "failure"], (1, 0)),
    }
