import random
from dataclasses import replace

import pytest
from hypothesis import given, strategies as st

from benchmarks.auditor_quality import measure
from rca_pipeline.annotation.auditor import RULES, audit
from rca_pipeline.annotation.transcript import full_text
from rca_pipeline.annotation.validation.agreement import agreement_by_code, measured
from rca_pipeline.annotation.validation.planting import draw_scene, planted_transcripts
from rca_pipeline.core.domain import Attempt, Edge, Hypothesis, Message, ToolCall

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
    assessments = [audit(example.case, example.attempt) for example in planted]
    pairs = list(zip(planted, assessments, strict=True))
    quality = agreement_by_code(
        (seen.codes, seen.found, [example.code, *example.entails]) for example, seen in pairs
    )
    for code in RULES:
        assert quality[code].precision in (1, None), code
    # The other codes' edits are written for a judge, and most hold no fact that a rule can check.
    for number in (0, 1, 2, 3, 4, 5, 6, 10, 12, 13):
        assert quality[f"RF-{number:02}"].recall == 1, number
    for example, seen in pairs:
        assert all(finding.quote in full_text(example.attempt) for finding in seen.findings)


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
    alerts = [replace(seen, kind="slow_network") if seen.caller else seen for seen in CASE.alerts]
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
    answer_alone = {f"RF-{number:02}" for number in (1, 2, 3, 4, 5, 6, 7, 8, 13, 15, 16)}
    assert set(audit(CASE, attempt()).codes) == answer_alone
    assert "RF-06" not in audit(replace(CASE, facts=only_instances), attempt()).codes
    assert audit(CASE, attempt("[M9]"), without=["alerts"]).codes == ("RF-05", "RF-15")
    assert audit(CASE, silent).codes == ("RF-10", "RF-12")
    assert audit(CASE, Attempt(incident="x", status="no_alerts")).codes == ()


def test_a_record_of_planned_steps_alone_shows_neither_tools_nor_a_written_answer():
    step = Message(role="assistant", content="get_node returned little.", phase="execute")
    recorded = attempt("", step).model_copy(update={"provenance": {"recorded": "runs.txt"}})
    assert set(RULES) - set(audit(CASE, recorded).codes) == {"RF-00", "RF-09", "RF-10"}


def test_an_answer_that_was_never_restated_has_no_mismatch_to_find():
    written = says("assistant", "It is {side}-0.")
    asked = Message(role="user", content="Restate it.", phase="answer")
    assert "RF-00" not in audit(CASE, attempt("", written)).codes
    assert audit(CASE, attempt("", written, asked)).found == {"RF-00"}


def blaming(*hypotheses, transcript=()):
    """Each hypothesis is a location, a fault type and a reason."""
    filled = [[fill(text) for text in fields] for fields in hypotheses]
    listed = [
        Hypothesis(location=at, fault_type=kind, justification=why) for at, kind, why in filled
    ]
    return Attempt(incident="planted", status="ok", hypotheses=listed, transcript=transcript)


@pytest.mark.parametrize(
    ("code", "failing", "sound"),
    [
        (
            "RF-02",
            ("{side}", "memory leak", "The CPU alerts suggest high memory use."),
            ("{side}", "CPU load", "The CPU alerts suggest high CPU use."),
        ),
        (
            "RF-02",
            ("{front}-1", "memory leak", "It has a memory alert."),
            ("{back}-0", "memory leak", "It has a memory alert."),
        ),
        (
            "RF-02",
            ("{side}", "disk space", "Its disk_writes are up, indicating a lack of space."),
            ("{side}", "disk space", "Its disk_writes are up, which may use up space."),
        ),
        (
            "RF-02",
            ("{side}", "memory leak", "It has high memory use, as shown by {cpu}."),
            ("{side}", "memory leak", "It has high CPU use, as shown by {cpu}."),
        ),
        (
            "RF-02",
            ("{back}-0", "", "The alerts show high memory use on {back}-0 and {front}-1."),
            ("{back}-0", "", "The alerts show high memory use on {back}-0, and {front}-1 waits."),
        ),
        (
            "RF-01",
            ("{side}-0", "", "Trace alerts show errors in calls to {side}-0."),
            ("{side}-0", "", "Trace alerts may show errors in calls to {side}-0."),
        ),
        (
            "RF-04",
            ("{far_host}", "disk load", "Its disk is busy [M4], affecting {back}-0."),
            ("{far_host}", "disk load", "Its disk is busy [M4], though {back}-0 failed before."),
        ),
        (
            "RF-06",
            ("{side}-0", "CPU load", "It is busy, and no log of {back}-0 says why."),
            ("{side}-0", "CPU load", "The metric {memory} is up on {side}-0."),
        ),
        (
            "RF-15",
            ("{side}-0", "", "The alert {cpu} is up on {side}-1."),
            ("{side}", "", "The alert {cpu} is up on {side}-1."),
        ),
        (
            "RF-03",
            ("{front}-0", "", "The trace from {front}-0 to {back}-0 is slow."),
            ("{back}-0", "", "The trace from {front}-0 to {back}-0 is slow."),
        ),
        (
            "RF-04",
            ("{far_host}", "disk load", "Its disk is busy [M4], causing slow calls to {back}-0."),
            ("{back}-0", "memory leak", "Its memory grows [M1], causing errors in {front}-0."),
        ),
        (
            "RF-05",
            ("{back}-0", "", "{back}-0 is hosted on {far_host}."),
            ("{back}-0", "", "If {back}-0 is hosted on {far_host}, the disk matters."),
        ),
        ("RF-07", ("{side}-1", "", "It is busy."), ("{front}-0", "", "It logs.")),
        (
            "RF-08",
            ("{back}-0", "CPU load", "It is slow."),
            ("{back}", "memory leak", "It is slow."),
        ),
        ("RF-08", ("{near_host}", "", "A hunch."), ("{far_host}", "", "A hunch.")),
        (
            "RF-15",
            ("{back}-0", "memory leak", "It shows low memory usage."),
            ("{back}-0", "memory leak", "It shows high memory usage."),
        ),
        (
            "RF-16",
            ("{back}-0", "", "{back}-0 has 20 alerts."),
            ("{back}-0", "", "{back}-0 has 2 alerts."),
        ),
    ],
)
def test_a_hypothesis_fails_and_its_twin_does_not(code, failing, sound):
    crashing = replace(CASE.alerts[2], signal="heap exhausted")
    case = replace(CASE, alerts=(*CASE.alerts, crashing)) if code == "RF-07" else CASE
    assert code in audit(case, blaming(failing)).found
    assert code not in audit(case, blaming(sound)).found


def test_a_description_may_lead_to_its_fault_type_but_not_replace_it():
    def found(description):
        return audit(CASE, attempt(fault_type="memory leak", description=description)).found

    assert found("It has high CPU usage.") == {"RF-15"}
    assert found("It has high CPU usage, from collecting its memory.") == set()


def test_a_ranker_answers_for_its_first_choice_alone():
    listed = blaming(("{back}-0", "memory leak", ""), *[("{back}-1", "CPU load", "")] * 2)
    assert audit(CASE, listed).found == {"RF-08", "RF-13"}
    assert audit(CASE, listed, without=["model"]).findings == ()
    assert "RF-13" not in audit(CASE, listed, without=["model"]).codes
    assert audit(CASE, blaming(("{back}-0", "CPU load", "")), without=["model"]).found == {"RF-08"}


def test_a_hop_counts_in_its_direction_and_by_its_relation():
    def found(*hop):
        return audit(CASE, attempt(path=[Edge(*map(fill, hop))])).found

    assert found("{front}-1", "control_flow", "{back}-1") == set()
    assert found("{back}", "control_flow", "{front}") == {"RF-05"}
    assert found("{front}", "hosts", "{back}") == {"RF-05"}


def test_either_end_of_a_slow_link_may_be_blamed():
    alerts = [replace(seen, kind="slow_network") if seen.caller else seen for seen in CASE.alerts]
    caller = blaming(("{front}-0", "network delay", "See [T1]."))
    assert audit(CASE, caller).found == {"RF-03", "RF-08"}
    assert audit(replace(CASE, alerts=tuple(alerts)), caller).found == set()


def thinks(text):
    return Message(role="assistant", content="", reasoning=fill(text))


def test_thinking_is_read_where_it_is_about_what_is_blamed_in_the_end():
    kept, dropped = "The alert {cpu} is up on {back}-0.", "The alert {cpu} is up on {front}-0."
    (finding,) = audit(CASE, attempt("", thinks(kept))).findings
    assert (finding.code, finding.quote, finding.message) == ("RF-01", fill(kept), 0)
    assert audit(CASE, attempt("", thinks(dropped))).found == set()


def test_thinking_that_goes_round_in_circles_is_repetition():
    lap = "It could be the cache after all. But the cache has no alert at all. "
    assert audit(CASE, attempt("", thinks(lap * 2))).found == set()
    assert audit(CASE, attempt("", thinks(lap * 3))).found == {"RF-12"}


def test_one_suspect_is_an_anchor_unless_the_thinking_came_round_to_it():
    same = [("{back}-0", "memory leak", "")] * 2
    at_once = thinks("It is {back}-0. Nothing else matters. So be it. Done.")
    at_last = thinks("Is it {side}-0? Or {far_host}? Both are late. So it is {back}-0.")
    assert audit(CASE, blaming(*same, transcript=[at_once])).found == {"RF-13"}
    assert audit(CASE, blaming(*same, transcript=[at_last])).found == set()


def test_a_false_claim_is_a_failure_to_update_only_where_a_tool_had_settled_it():
    def after_asking(node):
        call = ToolCall(name="node_details", arguments={"node": fill(node)})
        lookup = says("assistant", "", call), says("tool", f"{node} has these alerts: …")
        return audit(CASE, attempt("The alert {cpu} is up on {back}-0.", *lookup)).found

    assert after_asking("{back}-0") == {"RF-01", "RF-09"}
    assert after_asking("{side}-0") == {"RF-01"}


@pytest.mark.slow
def test_the_shipped_figures_are_what_the_labels_and_the_rules_give(shared_data):
    assert measure(shared_data / "study", "shut") == measured()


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
