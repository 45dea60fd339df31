import json
import math
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path

import pytest

from rca_pipeline.core.domain import Edge, KnowledgeGraph
from rca_pipeline.store.tables import METRICS
from rca_pipeline.study.arms import Arm
from rca_pipeline.workflows.baselines import (
    baro,
    largest_shift,
    n_sigma,
    pagerank,
    prism,
    traversal,
)
from tests.triage.seeded_metrics import SEEDS, SERVICES, seeded_table
from tests.triage.shop import START, case_of, metric

AUTHORS = json.loads(Path(__file__).with_name("authors_rankings.json").read_text())
CALM = [9, 11] * 6


def table_of(points):
    rest = {"dataset": "shop", "entity_type": "Service", "fault_free": False}
    return METRICS.from_rows(
        {"time": START + timedelta(seconds=at), "entity": entity, "metric": name, "value": value}
        | rest
        for entity, name, at, value in points
        if not math.isnan(value)
    )


@dataclass
class Series:
    """For each entity and metric, evenly spaced points. The last few fall in the incident."""

    values: dict
    during: int = 2
    step: int = 60
    offsets: dict = field(default_factory=dict)

    def between(self, modality, start, end):
        return table_of(
            (entity, name, self.step * number + self.offsets.get(entity, 0), value)
            for (entity, name), values in self.values.items()
            for number, value in enumerate(values, self.during - len(values))
        )


TELEMETRY = Series(
    {
        ("web-0", "cpu"): [1, 3, 1, 3, 11, 12],
        ("cart-0", "memory"): [1, 2, 3, 4, 990, 62, 63],
        ("stock-0", "threads"): [5, 5, 5, 5],
        ("stock-1", "unseen before"): [98, 99],
    },
    offsets={"cart-0": 1, "stock-0": 2, "stock-1": 3},
)


def ranking(workflow, case):
    return [(one.location, one.score) for one in workflow(case, Arm("any")).hypotheses]


def blamed(workflow, case):
    return [location for location, _ in ranking(workflow, case)]


@pytest.mark.slow
@pytest.mark.parametrize("recorded", AUTHORS)
def test_baro_and_n_sigma_rank_as_their_authors_packages_did(recorded):
    """`benchmarks/authors.py --record` took these from the packages."""
    workflow, ours = baro if recorded.startswith("baro") else n_sigma, []
    for table in map(seeded_table, SEEDS):
        columns = {tuple(name.split("_")): table[name] for name in table if name != "time"}
        case = case_of(telemetry=Series(columns, during=20, step=15), candidates=SERVICES)
        ours.append(" ".join(blamed(workflow, case)))
    assert ours == AUTHORS[recorded]


def test_an_earlier_outlier_hides_a_change_from_n_sigma_but_not_from_baro():
    case = case_of(telemetry=TELEMETRY)
    assert ranking(n_sigma, case) == [("web-0", 10), ("cart-0", pytest.approx(-137 / 395, 1e-3))]
    assert ranking(baro, case) == [("cart-0", 30), ("web-0", 5)]
    assert baro(case, Arm("baro")).hypotheses[0].fault_type == "memory leak"


def test_an_instance_stands_for_its_service_where_only_services_may_be_blamed():
    assert blamed(baro, case_of(telemetry=TELEMETRY, candidate_types=["Service"])) == [
        "cart",
        "web",
    ]


@pytest.mark.parametrize("workflow", [n_sigma, baro, largest_shift, prism, traversal])
def test_without_metrics_there_is_no_answer(workflow):
    assert workflow(case_of(telemetry=Series({})), Arm("any")).status == "no_alerts"
    assert workflow(case_of(telemetry=TELEMETRY).only(("log",)), Arm("any")).status == "no_alerts"


def test_an_earlier_recording_is_not_taken_as_normal():
    values = {("web", "cpu"): [500, 600, *[math.nan] * 20, *CALM, 20, 20]}
    assert ranking(largest_shift, case_of(telemetry=Series(values, step=10))) == [("web", 10)]


def test_a_fault_free_run_is_taken_as_normal():
    telemetry = Series({("web", "cpu"): [19, 21, 20, 20]})
    telemetry.fault_free = lambda _: table_of(("web", "cpu", 10**7 + at, at) for at in (9, 11))
    assert ranking(largest_shift, case_of(telemetry=telemetry)) == [("web", 10)]


def test_prism_prefers_a_cause_that_shows_on_both_sides_to_a_louder_victim():
    values = {
        ("web", "latency"): [*CALM, 40, 40],
        ("web", "error rate"): [*CALM, 35, 35],
        ("cart", "latency"): [*CALM, 30, 30],
        ("cart", "cpu"): [*CALM, -10, -10],
    }
    case = case_of(telemetry=Series(values))
    assert ranking(largest_shift, case) == [("web", 30), ("cart", 20)]
    assert ranking(prism, case) == [("cart", 40 - math.log(41)), ("web", 30 - math.log(31))]


def slow(symptom="", **levels):
    values = {(name, "latency"): [*CALM, 10, level] for name, level in levels.items()}
    case = case_of(telemetry=Series(values | {("stock", "errors"): [*CALM, 10, 30]}))
    named = replace(case.incident, symptom=symptom, symptom_signal="latency" * bool(symptom))
    return replace(case, incident=named)


def test_traversal_ends_at_the_deepest_callee_on_an_unbroken_way_from_the_symptom():
    assert blamed(traversal, slow("web", web=90, cart=60, stock=30)) == ["stock"]
    assert blamed(traversal, slow("web", web=90, cart=60, stock=10)) == ["cart"]
    assert blamed(traversal, slow("web", web=30, cart=10, stock=90)) == ["web"]
    assert blamed(traversal, slow("web", web=10, cart=60, stock=90)) == []


def test_traversal_starts_at_the_worst_series_if_no_symptom_is_named_and_survives_a_cycle():
    case = slow(web=90, cart=60, stock=30)
    edges = [*case.graph.edges, Edge("stock", "control_flow", "web")]
    case = replace(case, graph=KnowledgeGraph(case.graph.nodes.values(), edges))
    assert ranking(traversal, case) == [("stock", pytest.approx(150 / 1.4826))]


def test_pagerank_finds_the_host_that_the_alerting_instances_share():
    alerts = [metric(f"{service}-1", "cpu") for service in ("web", "cart", "stock")]
    assert ranking(pagerank, case_of(*alerts, candidate_types=["Host"]))[0][0] == "rack-1"
    assert pagerank(case_of(), Arm("pagerank")).status == "no_alerts"
