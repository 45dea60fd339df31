import json
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given, settings, strategies as st

from rca_pipeline.core.domain import Edge, KnowledgeGraph, Task, ToolCall
from rca_pipeline.llm.backend import Completion
from rca_pipeline.llm.session import Session
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows.paper import plan_and_execute, react, straight_shot
from rca_pipeline.workflows.prompting import by_priority, largest
from tests.engine.shop import alert, shop_case, shop_graph
from tests.support.scripted import ScriptedModel, anything

WORKFLOWS = {"straight-shot": straight_shot, "react": react, "plan-and-execute": plan_and_execute}
every_workflow = pytest.mark.parametrize("workflow", WORKFLOWS)
agents = pytest.mark.parametrize("workflow", ["react", "plan-and-execute"])


def run(workflow, model=None, case=None, **factors):
    arm = Arm(workflow, **factors)
    case = (case or shop_case()).only(arm.allowed_modalities)
    return WORKFLOWS[workflow](case, arm, Session(model or ScriptedModel()))


def call(name, reasoning="Let me look.", **arguments):
    return {"reasoning": reasoning, "call": {"name": name, "arguments": arguments}}


def never_finishing(request):
    is_turn = request.schema and "call" in request.schema["properties"]
    return call("node_details", node="pay") if is_turn else anything(request)


def sent(model):
    return json.dumps([request.chat for request in model.requests])


def test_straight_shot_reasons_freely_and_then_restates():
    hop = {"source": "cart", "label": "control_flow", "target": "pay"}
    one = {"location": "pay-0", "fault_type": "crash", "description": "", "path": [hop]}
    answer = {"hypotheses": [one | {"justification": "M1 and M9"}] * 3}
    model = ScriptedModel("<think>Hmm.</think>It is pay-0.", answer)
    attempt = run("straight-shot", model)
    best = attempt.hypotheses[0]
    assert (attempt.status, best.location, best.alert_ids) == ("ok", "pay-0", ("M1",))
    assert best.path == (Edge(**hop),)
    assert [bool(request.schema) for request in model.requests] == [False, True]
    assert [one.phase for one in attempt.transcript[2:]] == ["diagnose"] * 2 + ["answer"] * 2
    assert attempt.transcript[3].reasoning == "Hmm."
    assert "Hmm." not in sent(model)
    assert "cart --(control_flow)--> pay" in sent(model)


def test_react_sees_the_graph_only_through_tools():
    model = ScriptedModel(call("neighbourhood", node="cart", hops=1), call("finish"))
    attempt = run("react", model)
    assert (attempt.status, attempt.steps) == ("ok", 2)
    assert "cart --(" not in json.dumps(model.requests[0].chat)
    turn, result = attempt.transcript[3:5]
    assert (turn.content, turn.tool_calls[0].name) == ("Let me look.", "neighbourhood")
    assert result.role == "tool"
    assert "cart --(control_flow)--> pay" in result.content
    for earlier, later in pairwise(model.requests):
        assert later.chat[: len(earlier.chat)] == earlier.chat


def test_a_repeated_call_is_pointed_out():
    same, other = (call("node_details", node=one) for one in ("pay", "cart"))
    attempt = run("react", ScriptedModel(same, other, same, call("finish")))
    told = [one.content for one in attempt.transcript if one.role == "tool"]
    assert ["made this call already" in one for one in told] == [False, False, True]


def test_long_names_in_paths_leave_a_reason_room_for_a_sentence():
    pod = "checkout-service-" + "5dc8d4f9fd" * 4
    graph = shop_graph()
    nodes = [*graph.nodes.values(), replace(graph.nodes["pay-0"], name=pod)]
    case = replace(shop_case(), graph=KnowledgeGraph(nodes, graph.edges))
    run("straight-shot", model := ScriptedModel(max_tokens=600), case)
    fields = model.requests[-1].schema["$defs"]["Alternative"]["properties"]
    assert fields["justification"]["maxLength"] == 160


@pytest.mark.parametrize(
    ("wrong", "help_given"),
    [
        (call("node_detail", node="pay"), "Did you mean 'node_details'?"),
        (call("node_details", entity="pay"), "arguments: node"),
        (call("node_details", node="pay0"), "Did you mean 'pay-0'?"),
        (call("neighbourhood", node="pay", hops="two"), "integer"),
        (call("neighbourhood", node="pay", hops=99), "from 1 to 3"),
        (call("nodes_of_type", kind="pod"), "Service_Instance"),
    ],
)
def test_a_wrong_call_is_explained_to_the_model(wrong, help_given):
    model = ScriptedModel(wrong)
    attempt = run("react", model)
    assert (attempt.status, attempt.execution_failures) == ("ok", 1)
    assert help_given in model.requests[1].chat[-1]["content"]


def test_the_planner_gets_findings_and_the_executor_gets_its_step():
    model = ScriptedModel(
        {"reasoning": "", "steps": ["Look at pay first", "Then the rest"]},
        call("node_details", node="pay"),
        call("finish", reasoning="pay-0 is busy"),
        {"reasoning": "", "steps": ["Look at its host"]},
        call("finish"),
        {"reasoning": "", "steps": []},
    )
    attempt = run("plan-and-execute", model)
    plan, execute, _, replan, second, *_ = (request.chat for request in model.requests)
    assert (attempt.status, attempt.steps) == ("ok", 3)
    assert "Look at pay first" in execute[-1]["content"]
    assert "Look at its host" in second[-1]["content"]
    assert "pay-0 is busy" in replan[-1]["content"]
    assert "Result of" not in json.dumps(replan)
    assert execute[:-1] == replan[:-1]
    assert (execute[: len(plan)], second[: len(replan)]) == (plan, replan)


@agents
def test_the_step_limit_is_an_outcome_unless_an_answer_is_demanded(workflow):
    stopped = run(workflow, ScriptedModel(otherwise=never_finishing), max_steps=3)
    assert (stopped.status, stopped.steps, stopped.hypotheses) == ("step_limit", 3, ())
    model = ScriptedModel(otherwise=never_finishing)
    answered = run(workflow, model, max_steps=3, options={"at_limit": "answer"})
    assert (answered.status, answered.steps, len(answered.hypotheses)) == ("ok", 3, 3)
    assert answered.provenance["answered_at_step_limit"]


@pytest.mark.slow
@agents
def test_an_agent_makes_room_and_answers_where_the_studys_overflowed(workflow):
    stopping, thrifty = (
        ScriptedModel(otherwise=never_finishing, context=3000, max_tokens=100) for _ in "ab"
    )
    stopped = run(workflow, stopping, options={"when_full": "stop"})
    answered = run(workflow, thrifty, max_steps=200)
    assert (stopped.status, answered.status) == ("context_overflow", "ok")
    assert 0 < stopped.steps == answered.provenance["context_full_at_step"] < answered.steps
    assert thrifty.requests[: len(stopping.requests)] == stopping.requests
    assert answered.provenance["answered_for_lack_of_room"]
    assert answered.provenance["results_set_aside"] > 0
    assert "set aside" in sent(thrifty)
    assert "set aside" not in str(answered.transcript)
    assert "[M1]" in thrifty.requests[-1].chat[1]["content"]
    assert "It looks like a fault." in thrifty.requests[-1].chat[-2]["content"]


@pytest.mark.slow
@agents
@given(st.integers(2600, 9000), st.integers(0, 2))
@settings(max_examples=12)
def test_no_wordy_agent_overflows(workflow, context, steps):
    def wordy(request):
        words = "word " * (request.max_tokens // 2)
        if not request.schema:
            return words
        if "call" in request.schema["properties"]:
            name = "finish" if len(model.requests) % 3 < steps else "node_details"
            return call(name, words, node="pay")
        is_plan = "steps" in request.schema["properties"]
        return (
            {"reasoning": words, "steps": ["Look at pay again"]} if is_plan else anything(request)
        )

    model = ScriptedModel(otherwise=wordy, context=context)
    case = shop_case([alert(f"M{number}", "pay-0", number) for number in range(1, 300)])
    assert run(workflow, model, case).status == "ok"


@every_workflow
def test_the_token_limit_is_an_outcome_that_keeps_the_reasoning(workflow):
    endless = Completion(
        text="", reasoning="Hm", cut_off=True, prompt_tokens=1, completion_tokens=9
    )
    attempt = run(workflow, ScriptedModel(endless))
    assert (attempt.status, attempt.transcript[-1].reasoning) == ("token_limit", "Hm")


@every_workflow
def test_no_alerts_and_no_room_cost_no_call(workflow):
    model = ScriptedModel(context=600)
    assert run(workflow, model, shop_case(alerts=[])).status == "no_alerts"
    assert run(workflow, model).status == "context_overflow"
    assert not model.requests


@every_workflow
@pytest.mark.parametrize(("modality", "gone"), [("log", "L1"), ("metric", "M1"), ("trace", "T1")])
def test_a_left_out_modality_is_nowhere(workflow, modality, gone):
    turns = [call("node_details", node="cart"), call("node_details", node="pay")]
    turns.append(call("edge_details", source="cart", target="pay"))

    def thorough(request):
        is_turn = request.schema and "call" in request.schema["properties"]
        return turns.pop() if is_turn and turns else anything(request)

    model = ScriptedModel(otherwise=thorough)
    assert run(workflow, model, modalities=f"no-{modality}s").status == "ok"
    assert [name for name in ("L1", "M1", "T1") if f"[{name}]" not in sent(model)] == [gone]
    assert modality not in sent(model)


def test_graph_format_and_alert_order_change_the_prompt():
    system, alerts = run(
        "straight-shot", graph_format="json", alert_order="by-component"
    ).transcript[:2]
    graph = json.loads(system.content.splitlines()[-1])
    assert graph["edges"]["cart"] == {"control_flow": ["pay"], "has_instance": ["cart-0"]}
    assert graph["attributes"] == {"host-1": {"cores": 8}}
    headings = [line for line in alerts.content.splitlines()[1:] if line.endswith(":")]
    assert headings == ["cart-0:", "cart-0 -> pay-0:", "pay-0:"]


@every_workflow
def test_prompts_ignore_the_order_of_input_and_the_length_of_the_window(workflow):
    case = shop_case()
    graph = KnowledgeGraph(reversed(case.graph.nodes.values()), reversed(case.graph.edges))
    other = replace(shop_case(minutes=1), alerts=case.alerts[::-1], graph=graph)
    assert run(workflow, case=case).transcript == run(workflow, case=other).transcript
    assert run(workflow, case=shop_case(note="x")).transcript[0] == run(workflow).transcript[0]


@every_workflow
def test_alerts_that_do_not_fit_are_cut_and_recorded(workflow):
    noise = [alert(f"M{number}", "web-0", number) for number in range(1, 900)]
    case = shop_case([*noise, alert("M900", "pay-0", 950), alert("L1", "cart-0", 999)])
    attempt = run(workflow, ScriptedModel(context=6000), case)
    shown = [one.id for one in case.alerts if f"[{one.id}]" in attempt.transcript[1].content]
    assert attempt.status == "ok"
    assert {"M1", "M900", "L1"} < set(shown)
    assert sorted([*shown, *attempt.cut_alert_ids]) == sorted(one.id for one in case.alerts)
    assert f"{len(attempt.cut_alert_ids)} more" in attempt.transcript[1].content


def test_a_symptom_is_shown_where_the_source_gives_one():
    case = shop_case()
    noticed = replace(case, incident=replace(case.incident, symptom="web", symptom_signal="p99"))
    plain, told = (run("straight-shot", case=one).transcript[1].content for one in (case, noticed))
    assert told == f"The trouble was noticed at web, in p99.\n\n{plain}"


def test_the_largest_alert_of_an_entity_goes_first():
    alerts = [
        alert("M1", "a", 0, size=6),
        alert("M2", "a", 1, size=90),
        alert("M3", "b", 2, size=5),
    ]
    assert [one.id for one in by_priority(alerts)] == ["M2", "M3", "M1"]


@given(st.integers(0, 300), st.integers(-1, 400))
def test_largest_finds_the_boundary(most, limit):
    assert largest(most, lambda count: count <= limit) == (min(most, limit) if limit >= 0 else None)


def test_a_graph_too_large_for_the_context_is_shown_around_the_alerts():
    graph = shop_graph(("cart", "pay", *(f"service-{number}" for number in range(300))))
    attempt = run("straight-shot", ScriptedModel(context=4000), shop_case(graph=graph))
    assert (attempt.status, attempt.provenance["graph_shown"]) == ("ok", "around the alerts")
    assert "cart --(control_flow)--> pay" in attempt.transcript[0].content
    assert "service-7" not in attempt.transcript[0].content


def test_an_openrca_answer_has_a_time_for_each_failure_even_past_midnight():
    failure = {"location": "pay-0", "fault_type": "crash", "justification": ""}
    answer = {"hypotheses": [failure | {"time": time} for time in ("23:50:00", "00:10:30")]}
    case = shop_case(task=Task("openrca", failures=2, instruction="Find both failures."))
    attempt = run("straight-shot", ScriptedModel("Two.", answer), case)
    assert [one.time for one in attempt.hypotheses] == [
        datetime(2024, 3, 1, 23, 50, tzinfo=UTC),
        datetime(2024, 3, 2, 0, 10, 30, tzinfo=UTC),
    ]
    assert "Find both failures." in attempt.transcript[1].content


@every_workflow
def test_an_invalid_reply_gets_no_second_try(workflow):
    model = ScriptedModel(otherwise=lambda request: "no JSON")
    assert run(workflow, model).status == "unparseable"
    assert sum(bool(request.schema) for request in model.requests) == 1


@every_workflow
@pytest.mark.parametrize(("is_offered", "status"), [(True, "no_fault"), (False, "unparseable")])
def test_nothing_is_wrong_is_an_answer_only_where_it_is_offered(workflow, is_offered, status):
    def all_clear(request):
        is_answer = request.schema and "hypotheses" in request.schema["properties"]
        return {"hypotheses": "nothing is wrong"} if is_answer else anything(request)

    case, model = shop_case(), ScriptedModel(otherwise=all_clear)
    case = replace(case, incident=replace(case.incident, may_be_healthy=is_offered))
    assert run(workflow, model, case).status == status
    assert ("nothing is wrong" in sent(model)) == is_offered
    assert len(run(workflow, case=case).hypotheses) == 3


def test_a_straight_shot_reply_may_fill_the_context_and_is_still_restated():
    def endless(request):
        return anything(request) if request.schema else "word" * request.max_tokens

    model = ScriptedModel(otherwise=endless)
    assert run("straight-shot", model, options={"reply_limit": "context"}).status == "ok"
    assert model.requests[0].max_tokens > 11_000


def test_a_native_executor_hands_its_findings_to_the_planner():
    finish = ToolCall(name="finish", arguments={"reasoning": "pay-0 is busy"})
    called = Completion(text="", call=finish, prompt_tokens=1, completion_tokens=1)
    model = ScriptedModel({"reasoning": "", "steps": ["Look at pay first"]}, called)
    assert run("plan-and-execute", model, options={"tool_calls": "native"}).status == "ok"
    assert "Findings: pay-0 is busy" in model.requests[2].chat[-1]["content"]
    assert "reply with JSON" not in model.requests[0].chat[0]["content"]
