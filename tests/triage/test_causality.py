"""Cause against size: depth, the symptom, changes, confidence and the spread that was seen."""

from dataclasses import replace

from rca_pipeline.core.domain import UNLISTED_TYPE, KnowledgeGraph, Meaning
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows.triage.workflow import ranked_or_declined, run
from tests.triage.shop import alert, call, case_of, metric


def moved(entity, signal, factor, size=50):
    return metric(entity, signal, size=size, factor=factor, count=10)


def causes(*alerts, **options):
    return run(case_of(*alerts, **options), Arm("triage")).hypotheses


def test_a_callee_accounts_for_its_callers_slowness_only_if_it_slowed_as_much():
    web = moved("web-0", "latency", 10)
    assert causes(web, moved("stock-0", "latency", 9))[0].location == "stock-0"
    assert causes(web, moved("stock-0", "latency", 1.5))[0].location == "web-0"


def test_errors_everywhere_stay_a_fault_where_no_calls_are_known():
    case = case_of(*(moved(name, "errors", 15) for name in "abc"), candidates=list("abc"))
    found = run(replace(case, graph=KnowledgeGraph((), ())), Arm("triage")).hypotheses
    assert sum(one.confidence for one in found) > 0.8


def test_a_sure_change_that_is_too_small_to_matter_gets_little_confidence():
    assert causes(moved("web-0", "threads", 1.11, size=1e6))[0].confidence < 0.2
    assert causes(moved("web-0", "threads", 11))[0].confidence > 0.6


def test_equal_suspects_share_the_confidence():
    one, other = causes(moved("web-0", "cpu", 9), moved("stock-0", "cpu", 9))
    assert 0.3 < one.confidence == other.confidence < 0.5


def test_what_the_symptom_does_not_depend_on_counts_for_less():
    case = case_of(moved("web-0", "cpu", 9), moved("stock-0", "cpu", 4))
    named = replace(case, incident=replace(case.incident, symptom="cart"))
    tops = [run(one, Arm("triage")).hypotheses[0].location for one in (case, named)]
    assert tops == ["web-0", "stock-0"]


def test_a_change_tips_the_balance_and_alone_is_no_cause():
    change = alert("log", "stock-0", "change", "change", after=-20, message="new version")
    both = moved("web-0", "cpu", 6), moved("stock-0", "cpu", 5)
    assert [causes(*both, *more)[0].location for more in ((), (change,))] == ["web-0", "stock-0"]
    assert "new version" in causes(*both, change)[0].justification
    assert not causes(change)


def test_a_fault_that_recurs_is_not_taken_for_noise():
    hog = moved("cart-0", "cpu", 9)
    assert causes(hog, moved("web-0", "cpu", 3), history=[[hog]] * 9)[0].location == "cart-0"


def test_a_path_is_only_the_spread_that_was_seen():
    hog = moved("stock-0", "cpu", 9)
    assert causes(hog)[0].path == ()
    assert [edge.source for edge in causes(hog, moved("cart-1", "latency", 2))[0].path] == [
        "stock-0",
        "cart",
    ]


def test_a_systems_facts_explain_its_own_words():
    odd = metric("cart-0", "grpc-mrt")
    assert "slow answers" not in causes(odd)[0].description
    assert "slow answers" in causes(odd, signals={"mrt": "latency"})[0].description


def test_a_mechanism_that_no_listed_type_names_is_another_type():
    types = ("CPU hog", UNLISTED_TYPE)
    found = [causes(moved("cart-0", one, 9), faults=types)[0].fault_type for one in ("cpu", "heap")]
    assert found == list(types)


def test_the_line_that_names_the_mechanism_is_cited_first_and_its_echo_is_not_blamed():
    said = {"size": 8, "count": 30, "message": "FATAL: sorry, too many clients already"}
    lines = (alert("log", pod, "t", "error", **said) for pod in ("cart-0", "stock-0"))
    top = causes(moved("stock-0", "cpu", 6), moved("cart-0", "errors", 9), *lines, faults=())[0]
    assert (top.location, top.fault_type) == ("stock-0", "exhausted connections")
    assert top.alert_ids[0] == "L4"


def test_a_path_goes_to_the_outermost_caller_that_the_spans_show():
    failed = call("cart-0", "stock-0", "500", size=30, meaning=Meaning(peer="web-0"))
    top = causes(failed)[0]
    assert [edge.source for edge in top.path] == ["stock-0", "cart", "web"]
    assert top.description == "It shows errors. The trouble reached cart and web."


def test_an_instance_that_leaves_is_a_cause_only_if_trouble_follows():
    left = metric("cart-0", "all metrics", "vanished")
    assert not causes(left)
    assert causes(left, moved("web-0", "errors", 30))[0].location == "cart-0"


def test_load_that_is_served_well_is_declined_and_overload_is_not():
    pods = ("web-0", "cart-0", "stock-0")
    surge = [moved(pod, name, 4) for pod in pods for name in ("requests", "cpu")]
    assert ranked_or_declined(case_of(*surge)).status == "no_fault"
    overload = ranked_or_declined(case_of(*surge, moved("cart-0", "latency", 80, size=200)))
    assert overload.hypotheses[0].location == "cart-0"


def test_a_study_declines_only_where_it_has_fault_free_windows():
    case = case_of(moved("web-0", "threads", 1.2, size=6))
    mixed = replace(case, incident=replace(case.incident, may_be_healthy=True))
    assert [run(asked, Arm("triage")).status for asked in (case, mixed)] == ["ok", "no_fault"]
