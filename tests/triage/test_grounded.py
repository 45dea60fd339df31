from dataclasses import replace
from itertools import product

import pytest

from rca_pipeline.annotation.auditor import audit
from rca_pipeline.annotation.transcript import full_text
from rca_pipeline.core.domain import Edge, Task
from rca_pipeline.llm.backend import Completion, ModelCallError
from rca_pipeline.llm.session import Session
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows.grounded import CONTRADICTED, REMEDIES, explain, run
from rca_pipeline.workflows.triage import workflow as triage
from tests.support.scripted import ScriptedModel
from tests.triage.shop import GRAPH, case_of, metric

ALERTS = (
    metric("cart-1", "cpu_usage", size=90),
    metric("web-0", "memory_rss", size=20, after=10),
    metric("elsewhere", "queue_depth"),
)
CASE = case_of(*ALERTS)
CART = {
    "location": "cart-1",
    "alert_ids": ["M1"],
    "explanation": "It is busy.",
    "fault_type": "CPU hog",
    "affects": "web",
}
WEB = CART | {"location": "web-0", "alert_ids": ["M2"], "fault_type": "memory leak"}
INVENTING = CART | {"explanation": "Alert [M77] shows it."}


def answer(*causes):
    return {"hypotheses": list(causes)}


def attempt_with(*replies, off=(), case=CASE):
    model = ScriptedModel(*replies)
    arm = Arm("grounded", "m", options=dict.fromkeys(off, "off"))
    return run(case, arm, Session(model)), model.requests


def prompt(request):
    return "\n".join(turn["content"] for turn in request.chat)


def test_the_samples_vote_on_the_location_and_then_on_its_fault_type():
    crash = CART | {"fault_type": "crash"}
    attempt, requests = attempt_with(answer(WEB, crash), answer(CART, WEB), answer(CART, CART))
    top, second = attempt.hypotheses
    assert (top.location, top.fault_type, second.location) == ("cart-1", "CPU hog", "web-0")
    assert top.path == (Edge("cart-1", "instance_of", "cart"), Edge("web", "control_flow", "cart"))
    assert len({request.seed for request in requests}) == len(requests) == 3


def test_sampling_stops_once_the_first_place_has_a_majority():
    attempt, requests = attempt_with(answer(WEB, CART), answer(WEB, CART))
    assert (attempt.hypotheses[0].score, len(requests)) == (1, 2)


def test_a_sample_that_fails_loses_only_its_vote():
    cut = Completion(text="{", prompt_tokens=1, completion_tokens=1, cut_off=True)
    attempt, _ = attempt_with(cut, answer(WEB, CART), cut)
    assert (attempt.hypotheses[0].location, attempt.provenance["votes"]) == ("web-0", 1)
    assert attempt_with(cut, cut, cut)[0].status == "token_limit"


@pytest.mark.parametrize(
    "lie", [{"alert_ids": ["M3"]}, {"alert_ids": ["M2"]}, {"affects": "stock"}, {"location": "web"}]
)
def test_constraints_refuse_an_alert_a_path_or_a_location_that_was_not_offered(lie):
    reply = answer(CART | lie, WEB)
    assert attempt_with(reply, reply, off=["voting"])[0].status == "unparseable"


def test_without_constraints_inventions_get_through_and_are_found():
    path = [{"source": "cart-1", "label": "hosts", "target": "rack-2"}]
    reply = answer(CART | {"alert_ids": ["M77"], "path": path}, WEB | {"path": []})
    attempt, _ = attempt_with(reply, off=["constraints", "voting", "revision"])
    assert audit(CASE, attempt, only=CONTRADICTED).found == {"RF-01", "RF-05"}


def test_findings_go_back_for_one_revision():
    attempt, requests = attempt_with(answer(INVENTING, WEB), answer(CART, WEB), off=["voting"])
    assert "No alert M77 was given" in prompt(requests[1])
    assert attempt.hypotheses[0].justification == "It is busy."
    assert len(requests) == 2


def test_a_worse_revision_is_rejected_and_an_invented_reason_is_withheld():
    worse = answer(WEB | {"explanation": INVENTING["explanation"]}, INVENTING)
    attempt, _ = attempt_with(answer(INVENTING, WEB), worse, off=["voting"])
    assert [one.location for one in attempt.hypotheses] == ["cart-1", "web-0"]
    assert attempt.provenance["reasons_withheld"] == 1
    assert "M77" not in attempt.hypotheses[0].justification


def test_annotators_read_the_reason_that_was_withheld():
    attempt, _ = attempt_with(*[answer(INVENTING, WEB)] * 4)
    (finding,) = audit(CASE, attempt, only=CONTRADICTED).findings
    assert (finding.code, finding.rank, finding.quote) == ("RF-01", 1, INVENTING["explanation"])
    assert INVENTING["explanation"] in full_text(attempt)


def test_the_shortlist_and_the_guidance_change_the_prompt():
    usual, whole, unguided = (
        prompt(attempt_with(off=off)[1][0]) for off in ([], ["shortlist"], ["guidance"])
    )
    assert "queue_depth" in whole
    assert "queue_depth" not in usual
    assert "looks like CPU hog" in usual
    assert "looks like" not in unguided


def test_no_name_is_cut_out_of_a_long_alert():
    name = "container_cpu_usage_" + "of_a_long_kind_" * 8
    assert name in prompt(attempt_with(case=case_of(metric("cart-1", name, size=90)))[1][0])


@pytest.mark.slow
@pytest.mark.parametrize("switches", [*product([True, False], repeat=len(REMEDIES))])
def test_every_choice_of_remedies_answers_an_openrca_task(switches):
    off = [name for name, is_on in zip(REMEDIES, switches, strict=True) if not is_on]
    case = case_of(*ALERTS, task=Task("openrca", ("time", "component"), failures=3))
    attempt, _ = attempt_with(off=off, case=case)
    assert len(attempt.hypotheses) == 3
    assert all(one.time and all(map(GRAPH.has_edge, one.path)) for one in attempt.hypotheses)


def test_without_evidence_the_model_is_not_called():
    attempt, requests = attempt_with(case=case_of(ALERTS[2]))
    assert (attempt.status, requests) == ("no_alerts", [])


def test_nothing_is_wrong_needs_most_of_the_votes():
    case = replace(CASE, incident=replace(CASE.incident, may_be_healthy=True))
    clear, found = {"hypotheses": "nothing is wrong"}, answer(CART, WEB)
    assert attempt_with(clear, found, clear, case=case)[0].status == "no_fault"
    assert attempt_with(clear, found, found, case=case)[0].status == "ok"


@pytest.mark.parametrize(
    ("replies", "is_shown"),
    [
        (["cart-1 is busy, as M1 shows."], True),
        (["It is web-0.", "cart-1 is busy, as M1 shows."], True),
        (["Alert [M77] shows cart-1."] * 2, False),
        ([ModelCallError("down")], False),
    ],
)
def test_an_explanation_is_checked_and_never_changes_the_ranking(replies, is_shown):
    said = [{"explanation": reply} if isinstance(reply, str) else reply for reply in replies]
    attempt = explain(CASE, Arm("explain", "m"), Session(ScriptedModel(*said)))
    assert (attempt.status, attempt.hypotheses) == (
        "ok",
        triage.run(CASE, Arm("triage")).hypotheses,
    )
    assert attempt.provenance.get("explanation") == (replies[-1] if is_shown else None)
    assert ("no_explanation" in attempt.provenance) != is_shown
