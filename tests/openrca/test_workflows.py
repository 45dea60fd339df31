"""The OpenRCA workflows on simulated telemetry, with a scripted model."""

import re
from dataclasses import replace

import pytest

from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.session import Session
from rca_pipeline.openrca.formats import task_named
from rca_pipeline.openrca.oracle_metrics_stage import oracle_metrics
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.database import open_database
from rca_pipeline.store.snapshot import Snapshot
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows.attempting import load_workflow
from rca_pipeline.workflows.rca_agent import workflow as rca_agent
from rca_pipeline.workflows.rca_agent.executor import Limits
from rca_pipeline.workflows.sampling import draw_metrics
from rca_pipeline.workflows.window import window_tables
from tests.support.needs import program
from tests.support.scripted import ScriptedModel, anything

pytestmark = pytest.mark.slow
FINISH = {"reasoning": "Enough.", "call": {"name": "finish", "arguments": {}}}


def instruct(words):
    return {"reasoning": "Next.", "call": {"name": "execute", "arguments": {"instruction": words}}}


@pytest.fixture(scope="module")
def case(market):
    return read_cases(Snapshot.of(market, "market"))[0]


@pytest.fixture
def attempt(market, case):
    def run(arm, model, case=case):
        return load_workflow(market, arm)(case.only(arm.allowed_modalities), arm, Session(model))

    return run


def prompt_of(model):
    return "\n".join(turn["content"] for turn in model.requests[0].chat)


def metrics_in(prompt):
    lines = prompt.partition("Metrics (")[2].partition("\n\n")[0].splitlines()[2:]
    return {line.split(",")[0] for line in lines}


@pytest.mark.parametrize(
    "workflow",
    [
        "balanced-sampling",
        "oracle-sampling",
        "rca-agent",
        "straight-shot",
        "react",
        "plan-and-execute",
    ],
)
def test_each_workflow_gives_one_timed_answer_for_each_failure(attempt, case, workflow):
    task = task_named("task_7", 2, "Say when, where and why.")
    model = ScriptedModel(max_tokens=256)
    done = attempt(Arm(workflow), model, replace(case, incident=replace(case.incident, task=task)))
    assert (done.status, len(done.hypotheses)) == ("ok", 2)
    assert all(one.time and one.location in case.candidates for one in done.hypotheses)
    assert task.instruction in prompt_of(model)


@pytest.mark.parametrize(("prompting", "calls"), [("direct", 1), ("chain-of-thought", 2)])
@pytest.mark.parametrize("context", [1500, 3000])
def test_the_sample_fills_the_context_with_all_three_modalities(attempt, prompting, calls, context):
    model = ScriptedModel(context=context, max_tokens=128)
    done = attempt(Arm("balanced-sampling", options={"prompting": prompting}), model)
    assert (done.status, len(model.requests)) == ("ok", calls)
    assert re.findall(r"^(\w+) \([1-9]", prompt_of(model), re.M) == ["Metrics", "Spans", "Logs"]
    assert context - 700 < model.backend.count(model.requests[0].chat) < context


def test_a_sample_is_repeatable_and_differs_between_replicates(attempt):
    prompts = []
    for replicate in (1, 1, 2):
        model = ScriptedModel(context=100_000)
        attempt(Arm("balanced-sampling", replicate=replicate), model)
        prompts.append(prompt_of(model))
    assert prompts[0] == prompts[1] != prompts[2]
    assert "Logs (90 of 90" in prompts[0]


def test_balanced_sampling_draws_from_each_type_of_entity(case):
    metrics = window_tables(case)["metrics"]
    types = dict(zip(*metrics.select(["metric", "entity_type"]).to_pydict().values(), strict=True))
    with open_database() as database:
        database.register("metrics", metrics)
        drawn = draw_metrics(database, 3, "seed")
    assert sorted(types[name] for name in drawn) == ["Host", "Service", "Service_Instance"]


def test_the_oracle_sees_its_metrics_alone(attempt, case):
    model, known = ScriptedModel(), ("container_cpu_usage_seconds", "system.mem.used")
    attempt(Arm("oracle-sampling"), model, replace(case, oracle_metrics=known))
    assert metrics_in(prompt_of(model)) == set(known)


def test_the_oracles_metrics_are_published_or_else_learned_from_the_labels(market):
    with Snapshot.of(market).connect() as database:
        published, learned = (oracle_metrics(database, name) for name in ("Market", "Shop"))
        reasons = {reason for (reason,) in database.sql("SELECT fault_type FROM truths").fetchall()}
    assert {"container_cpu_usage_seconds", "grpc-mrt"} <= set(published[0])
    assert (published[1], learned[1]) == ("benchmark", "labels")
    assert "container memory load" in reasons
    assert "container_memory_usage_MB" in learned[0]


@pytest.mark.parametrize("workflow", ["balanced-sampling", "rca-agent"])
def test_a_context_that_is_too_small_is_an_overflow(attempt, workflow):
    done = attempt(Arm(workflow), ScriptedModel(context=400, max_tokens=128))
    assert done.status == "context_overflow"


def test_the_executor_sees_only_the_window_and_the_arms_modalities(attempt, case):
    code = """
        SELECT min(time), max(time), (SELECT list_sort(list(table_name)) FROM duckdb_tables),
            (SELECT count(*) FROM duckdb_columns WHERE column_name = 'fault_free') FROM metrics
    """
    model = ScriptedModel(instruct("Look."), code)
    done = attempt(Arm("rca-agent", modalities="no-logs"), model)
    day = f"{case.incident.start.astimezone(case.facts.zone):%Y-%m-%d}"
    assert f"{day} 09:00:00,{day} 09:29:00,\"['metrics', 'spans']\",0" in done.transcript[6].content


@pytest.mark.parametrize(
    ("executor", "wrong", "right"),
    [
        ("sql", "SELECT nothing FROM metrics", "SELECT 6 * 7"),
        ("python", "x = 6; metrics.nothing", "x * 7"),
    ],
)
def test_failed_code_is_mended_and_a_replay_makes_no_call(
    attempt, tmp_path, executor, wrong, right
):
    if executor == "python":
        program("bwrap")
    arm = Arm("rca-agent", options={"executor": executor})
    script = [
        instruct("Multiply."),
        wrong,
        f"So:\n```{executor}\n{right}\n```",
        "It is big.",
        FINISH,
    ]
    model = ScriptedModel(*script, home=tmp_path)
    done = attempt(arm, model)
    assert (done.status, done.steps, done.execution_failures) == ("ok", 2, 1)
    assert "nothing" in model.requests[2].chat[-1]["content"]
    assert re.search(r"It is big\..*42$", model.requests[4].chat[-1]["content"], re.DOTALL)
    again = ScriptedModel(home=tmp_path)
    assert attempt(arm, again) == done
    assert not again.requests


def test_the_controller_cannot_finish_before_it_has_looked(attempt):
    done = attempt(Arm("rca-agent"), ScriptedModel())
    calls = [call.name for message in done.transcript for call in message.tool_calls]
    assert calls == ["execute", "finish"]


def test_a_runaway_query_is_stopped_and_recorded(attempt, monkeypatch):
    monkeypatch.setattr(rca_agent, "LIMITS", Limits(seconds=0.5))
    runaway = "SELECT sum(hash(range)) FROM range(1e15::BIGINT)"
    done = attempt(
        Arm("rca-agent"), ScriptedModel(instruct("Count."), runaway, "no", "SQL", FINISH)
    )
    assert (done.status, done.execution_failures) == ("ok", 3)
    results = [message.content for message in done.transcript if message.role == "tool"]
    assert "Stopped: it ran past the limit of 0.5 seconds" in results[0]
    assert "failed 3 times" in results[-1]


@pytest.mark.parametrize(
    ("context", "ended"), [(100_000, "the steps ran out"), (2000, "the context was full")]
)
def test_an_agent_that_never_finishes_is_made_to_answer(attempt, context, ended):
    def tireless(request):
        if "call" in (request.schema or {}).get("properties", ()):
            return instruct("Again.")
        return anything(request) if request.schema else "SELECT * FROM metrics"

    model = ScriptedModel(otherwise=tireless, context=context, max_tokens=128)
    done = attempt(Arm("rca-agent"), model)
    assert done.status == "ok"
    assert done.provenance["ended"].startswith(ended)
    assert (done.steps == 25) == (context == 100_000)


def test_python_without_bubblewrap_is_refused_before_any_call(attempt, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    model = ScriptedModel()
    with pytest.raises(UserError, match="only under bubblewrap"):
        attempt(Arm("rca-agent", options={"executor": "python"}), model)
    assert not model.requests
