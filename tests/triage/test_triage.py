from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.domain import ANY_LINE, Edge, FaultType, KnowledgeGraph, Node, Task
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows.triage.paths import Calls
from rca_pipeline.workflows.triage.workflow import run
from tests.triage.shop import GRAPH, START, alert, call, case_of, metric

TRIAGE = Arm("triage")


def best(case, arm=TRIAGE):
    return run(case, arm).hypotheses[0]


def test_it_gives_the_fault_its_onset_its_alerts_and_a_path_to_the_impact():
    top = best(
        case_of(
            metric("web-0", "request_latency", after=50),
            metric("cart-1", "container_cpu_seconds", after=20),
            call("web-0", "cart-1", "slow_self", after=30),
        )
    )
    assert (top.location, top.fault_type) == ("cart-1", "CPU hog")
    assert top.time == START + timedelta(seconds=20)
    assert top.alert_ids == ("M2", "T3")
    assert top.path == (Edge("cart-1", "instance_of", "cart"), Edge("web", "control_flow", "cart"))


def test_what_most_instances_share_is_blamed_on_their_service():
    shared = [metric(f"cart-{number}", "memory_rss") for number in range(3)]
    assert best(case_of(*shared)).location == "cart"
    assert best(case_of(shared[2])).location == "cart-2"
    assert best(case_of(*shared, candidate_types=["Service_Instance"])).location == "cart-0"
    assert best(case_of(shared[2], candidate_types=["Service"])).location == "cart"


def test_errors_are_blamed_on_the_deepest_callee():
    case = case_of(call("web-0", "cart-0", "500"), call("cart-0", "stock-2", "500", after=5))
    assert (best(case).location, best(case).fault_type) == ("stock-2", "exception")


def test_slow_links_are_blamed_on_the_end_that_they_share():
    links = call("web-0", "cart-1", "slow_network"), call("cart-1", "stock-0", "slow_network")
    top = best(case_of(*links))
    assert (top.location, top.fault_type) == ("cart-1", "link delay")


def test_slow_links_of_every_instance_on_a_host_are_blamed_on_the_host():
    pairs = [("web-1", "cart-0"), ("web-0", "cart-1"), ("cart-0", "stock-1"), ("web-1", "stock-2")]
    assert best(case_of(*(call(*pair, "slow_network") for pair in pairs))).location == "rack-1"


def test_larger_and_earlier_alerts_weigh_more():
    small, large = metric("cart-0", "cpu", size=7), metric("web-0", "cpu", size=70)
    assert best(case_of(small, large)).location == "web-0"
    late, early = metric("cart-0", "cpu", after=400), metric("web-0", "cpu")
    assert best(case_of(late, early)).location == "web-0"


def test_the_onset_is_not_delayed_by_a_late_sample_nor_advanced_by_old_noise():
    case = case_of(
        metric("cart-0", "queue_depth", size=6),
        call("web-0", "cart-0", "PD", size=6, after=600),
        metric("cart-0", "cpu", size=900, after=660),
    )
    assert best(case).time == START + timedelta(seconds=600)


def test_history_discounts_a_chronic_alert_unless_it_is_switched_off():
    chronic = metric("cart-0", "cpu", size=40)
    case = case_of(chronic, metric("web-0", "cpu", size=10), history=[[chronic]] * 5)
    assert best(case).location == "web-0"
    assert best(case, Arm("triage", options={"history": "off"})).location == "cart-0"


def test_a_fault_type_is_given_only_where_it_can_occur():
    case = case_of(metric("rack-1", "cpu"))
    kinds = [
        FaultType(name="pod CPU", entity_types=["Service_Instance"]),
        FaultType(name="machine CPU", entity_types=["Host"]),
    ]
    case = replace(case, facts=case.facts.model_copy(update={"fault_types": kinds}))
    assert best(case).fault_type == "machine CPU"


def test_of_two_types_with_one_mechanism_the_signals_words_choose():
    faults = ("high CPU", "high JVM CPU")
    assert best(case_of(metric("cart-0", "JVM_CPULoad"), faults=faults)).fault_type == faults[1]
    assert best(case_of(metric("cart-0", "CpuUtil"), faults=faults)).fault_type == faults[0]


@pytest.mark.parametrize(
    ("symptom", "fault"),
    [
        (metric("cart-0", "heap_used"), "memory load"),
        (metric("cart-0", "memory_rss", "down"), "process termination"),
        (metric("rack-0", "node_filesystem_avail_bytes", "down"), "full disk"),
        (alert("log", "cart-0", "open <*>: permission denied", "error"), "denied access"),
        (alert("log", "cart-0", "price found", "vanished"), "wrong result"),
        (alert("log", "cart-0", "FATAL: too many connections", "error"), "exhausted connections"),
        (alert("log", "cart-0", "Lock wait timeout exceeded", "error"), "lock contention"),
        (alert("log", "cart-0", "unknown directive in line <*>", "error"), "bad configuration"),
        (alert("log", "cart-0", "connect: connection refused", "error"), "dependency down"),
        (metric("cart-0", "consumer_lag"), "backlog"),
    ],
)
def test_without_declared_fault_types_it_names_the_mechanism(symptom, fault):
    assert best(case_of(symptom, faults=())).fault_type == fault


def test_an_openrca_task_gets_one_answer_for_each_failure():
    task = Task("openrca", ("time", "component", "reason"), failures=2)
    case = case_of(
        metric("cart-0", "cpu", size=90, after=60),
        metric("cart-1", "threads", size=80, after=60),
        metric("rack-2", "memory_used", size=30, after=1500),
        task=task,
    )
    found = [(one.location, (one.time - START).seconds) for one in run(case, TRIAGE).hypotheses]
    assert found == [("cart-0", 60), ("rack-2", 1500)]
    assert run(case_of(task=task), TRIAGE).status == "no_alerts"


def test_without_evidence_it_blames_nothing():
    assert run(case_of(), TRIAGE).status == "no_alerts"
    assert run(case_of(metric("elsewhere", "cpu")), TRIAGE).status == "no_alerts"


def test_declared_candidates_need_no_graph():
    case = case_of(metric("db-1", "sessions"), candidates=["db-1", "db-2"])
    top = best(replace(case, graph=KnowledgeGraph((), ())))
    assert (top.location, top.path) == ("db-1", ())


ENTITIES = st.sampled_from(list(GRAPH.nodes))
DETAILS = {"after": st.integers(0, 900), "size": st.none() | st.floats(0, 1e9)}
ALERTS = st.lists(
    st.builds(metric, ENTITIES, st.sampled_from(["cpu", "mem", "latency", "x"]), **DETAILS)
    | st.builds(call, ENTITIES, ENTITIES, st.sampled_from(["slow_network", "500"]), **DETAILS),
    max_size=12,
)


@given(ALERTS, st.randoms(use_true_random=False))
def test_answers_are_real_and_ignore_the_order_of_alerts_and_the_windows_length(alerts, random):
    case = case_of(*alerts)
    attempt = run(case, TRIAGE)
    for hypothesis in attempt.hypotheses:
        assert all(map(GRAPH.has_edge, hypothesis.path))
        assert set(hypothesis.alert_ids) <= {one.id for one in case.alerts}
    shuffled = tuple(random.sample(case.alerts, len(case.alerts)))
    longer = replace(case.incident, end=START + timedelta(days=1))
    assert run(replace(case, alerts=shuffled, incident=longer), TRIAGE) == attempt


def test_one_slow_link_is_its_callees_where_the_callers_other_links_are_well():
    assert best(case_of(call("web-0", "cart-1", "slow_network", size=30))).location == "cart-1"


def test_an_instance_that_falls_silent_had_no_work_and_skipped_none():
    silent = alert("log", "stock-0", ANY_LINE, "vanished", size=50, count=40)
    case = case_of(silent, call("web-0", "cart-0", "500", size=20, count=40, after=5))
    assert best(case).location == "cart-0"
    assert best(case_of(silent, faults=())).fault_type != "wrong result"


def test_a_busy_host_that_no_service_feels_is_no_incident():
    busy = metric("rack-1", "node_cpu_seconds", size=200, factor=9, count=20)
    arm = Arm("triage", options={"declining": "on"})
    assert run(case_of(busy), arm).status == "no_fault"
    only_hosts = KnowledgeGraph([Node("rack-1", "Host")], ())
    assert run(replace(case_of(busy), graph=only_hosts), arm).status == "ok"
    slow = [call("web-0", "cart-1", "slow_self", size=30, factor=5, count=50, after=20)]
    assert run(case_of(busy, *slow), arm).status == "ok"


@pytest.mark.parametrize("address", ["lb.shop.example.com", "10.0.3.7", "https://api.shop.io/v1"])
def test_an_address_may_front_any_service_that_its_caller_calls(address):
    nodes = [*GRAPH.nodes.values(), Node(address, "Service")]
    graph = KnowledgeGraph(nodes, [*GRAPH.edges, Edge("web", "control_flow", address)])
    calls = Calls(replace(case_of(), graph=graph))
    assert calls.likely_callees(address) == {"cart"}
    assert calls.likely_callees("stock") == set()


def test_a_slow_link_may_end_at_a_host():
    assert run(case_of(call("cart", "rack-0", "slow_network")), TRIAGE).status == "ok"


def test_a_lock_also_holds_connections_and_fails_requests():
    names = ("lock_waits", "active_connections", "active_threads", "errors")
    case = case_of(*(metric("cart-0", name, size=50, factor=10) for name in names), faults=())
    assert best(case).fault_type == "lock contention"
