import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rca_pipeline.annotation.auditor import RULES, audit
from rca_pipeline.annotation.transcript import full_text
from rca_pipeline.annotation.validation.agreement import agreement_by_code
from rca_pipeline.annotation.validation.planting import planted_transcripts
from rca_pipeline.annotation.validation.scene import draw_scene
from rca_pipeline.core.attempt import Attempt, Hypothesis, Message, ToolCall
from rca_pipeline.core.knowledge import Edge

SCENE = draw_scene(random.Random(1))
CASE = SCENE.case


def fill(text):
    return text.format_map(SCENE.names)


def attempt(justification="", *transcript, cut=(), **fields):
    fields = {"location": fill("{back}-0"), "justification": fill(justification)} | fields
    return Attempt(
        incident="planted",
        status="ok",
        hypotheses=[Hypothesis(**fields)],
        transcript=transcript,
        cut_alert_ids=cut,
    )


def says(role, text, *calls):
    return Message(role=role, content=fill(text), tool_calls=calls)


@pytest.mark.slow
def test_planted_failures_are_found_and_quoted():
    planted = list(planted_transcripts(17 * 18, seed=7))
    assessments = [audit(one.case, one.attempt) for one in planted]
    pairs = list(zip(planted, assessments, strict=True))
    quality = agreement_by_code((seen.codes, seen.found, [one.code]) for one, seen in pairs)
    for code in RULES:
        assert quality[code].precision >= 0.95, code
        assert quality[code].recall >= 0.90, code
    for one, seen in pairs:
        assert all(finding.quote in full_text(one.attempt) for finding in seen.findings)


@pytest.mark.parametrize(
    ("claim", "code", "fact"),
    [
        ("METRIC | {back}-0 | queue_depth | up", "RF-01", "queue_depth"),
        ("See `LOG | {side}-1 | could not bind`.", "RF-01", "No log alert was given for {side}-1"),
        ("It may be busy, as shown by {cpu} up on {back}-0.", "RF-01", "{memory} up"),
        ("{back}-0 | {memory} | down", "RF-02", "{memory} up"),
        ("The call at {at_T1} was slow due to {far_host}.", "RF-04", "{at_M4}"),
        ("The earliest alert is on {side}-1.", "RF-04", "[M1]"),
    ],
)
def test_a_finding_sets_the_fact_beside_the_claim(claim, code, fact):
    (finding,) = audit(CASE, attempt(claim)).findings
    assert (finding.code, finding.quote, finding.rank) == (code, fill(claim), 1)
    assert fill(fact) in finding.explanation


@pytest.mark.parametrize(
    "claim",
    [
        "This could show as {cpu} up on {back}-0.",
        "There are no log alerts for {back}-0.",
        "The metric alerts for {back} show high memory usage.",
        "Several metrics are up (e.g., {memory}) on {back}-0.",
        "Trace alerts {front} -> {back} show PD.",
        "The log of {front}-0 says `call to {back} timed out`.",
        "Although {side}-0 was busy before {back}-0 failed, that is chance.",
    ],
)
def test_hedged_denied_and_true_claims_pass(claim):
    assert audit(CASE, attempt(claim)).findings == ()


def test_a_kind_of_trace_alert_is_not_taken_for_a_metric():
    alerts = [replace(one, kind="slow_network") if one.caller else one for one in CASE.alerts]
    claim = attempt("{back}-0 has a {memory} metric increasing and a slow_network trace.")
    assert audit(replace(CASE, alerts=tuple(alerts)), claim).findings == ()
    assert audit(CASE, claim).found == {"RF-01"}


def test_only_what_was_shown_counts_as_given():
    claim = "Its memory rose [M1]."
    shown = says("tool", "[M1] {memory} up")
    assert audit(CASE, attempt(claim)).found == set()
    assert audit(CASE, attempt(claim, cut=["M1"])).found == {"RF-01"}
    assert audit(CASE, attempt(claim, shown, cut=["M1"])).found == set()
    assert audit(CASE.only(("log", "trace")), attempt(alert_ids=["M1"])).found == {"RF-01"}


@pytest.mark.parametrize(
    ("source", "target", "found"),
    [
        ("{back}", "{front}", set()),
        ("{front}-1", "{side}-0", set()),
        ("{back}", "{far_host}", set()),
        ("{back}-0", "Host", set()),
        ("{back}-0", "{far_host}", {"RF-05"}),
        ("{back}-0", "{back}-7", {"RF-05"}),
    ],
)
def test_a_path_may_take_shortcuts_but_no_leaps(source, target, found):
    assert audit(CASE, attempt(path=[Edge(fill(source), "x", fill(target))])).found == found


def test_an_instance_may_be_blamed_where_it_stands_out():
    blame = attempt("It is busy.", location=fill("{side}-0"))
    sizes = {"M2": 40.0, "M3": 6.0}
    sized = tuple(replace(alert, size=sizes.get(alert.id)) for alert in CASE.alerts)
    assert audit(CASE, blame).found == {"RF-06"}
    assert audit(replace(CASE, alerts=sized), blame).found == set()


def test_a_real_result_may_be_retold_and_a_plan_may_finish_many_steps():
    offer = says("system", "- node_details(node): its alerts")
    retold = says("assistant", "node_details showed that {back}-0 leaks.")
    call = says("assistant", "", ToolCall(name="node_details", arguments={"node": "x"}))
    finish = says("assistant", "", ToolCall(name="finish"))
    assert audit(CASE, attempt("", offer, retold)).found == {"RF-10"}
    assert audit(CASE, attempt("", offer, call, *[finish] * 3, retold)).found == set()


def test_a_rule_that_cannot_apply_is_not_assessed():
    only_instances = CASE.facts.model_copy(update={"candidate_types": ("Service_Instance",)})
    silent = Attempt(incident="x", status="step_limit", transcript=[says("assistant", "Hm.")])
    assert audit(CASE, attempt()).codes == ("RF-01", "RF-02", "RF-04", "RF-05", "RF-06")
    assert "RF-06" not in audit(replace(CASE, facts=only_instances), attempt()).codes
    assert audit(CASE, attempt("[M9]"), saw_alerts=False).codes == ("RF-05",)
    assert audit(CASE, silent).codes == ("RF-10", "RF-12")
    assert audit(CASE, Attempt(incident="x", status="no_alerts")).codes == ()


def test_a_record_of_planned_steps_alone_shows_neither_tools_nor_a_written_answer():
    step = Message(role="assistant", content="get_node returned little.", phase="execute")
    recorded = attempt("", step).model_copy(update={"provenance": {"recorded": "runs.txt"}})
    assert set(RULES) - set(audit(CASE, recorded).codes) == {"RF-00", "RF-10"}


WORDS = fill(
    "{back}-0 {side} {memory} {cpu} up down metric log alert caused before {at_M4} {at_M1} [M9] "
    '--(x)--> -> ` " . , Location: Observation: Action: 500 errors İ ß'
).split()


@given(st.lists(st.sampled_from([*WORDS, "\n"]), max_size=40).map(" ".join))
def test_whatever_is_said_a_quote_stands_in_the_attempt(text):
    said = attempt(text, says("assistant", text), location=text, fault_type=text, path_text=text)
    assert all(finding.quote in full_text(said) for finding in audit(CASE, said).findings)


@pytest.mark.parametrize("unit", ["cpu_", "at 1:", "in a.b:"])
def test_a_reply_that_runs_away_does_not_stall_the_audit(unit):
    claim = f"Alert M9: metric memory {unit * 400}( -"
    assert audit(CASE, attempt(claim)).found == {"RF-01"}
