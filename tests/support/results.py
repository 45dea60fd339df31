"""A small made-up system whose attempts and findings a test dictates."""

from datetime import UTC, datetime, timedelta

from rca_pipeline.core.domain import (
    Alert,
    Attempt,
    Case,
    Edge,
    FaultType,
    Hypothesis,
    Incident,
    KnowledgeGraph,
    Node,
    SystemFacts,
    Task,
)
from rca_pipeline.core.truth import Truth
from rca_pipeline.pipeline.stage import Stage, all_stages
from rca_pipeline.store import snapshot as records
from rca_pipeline.store.cases import CASE_TABLES
from rca_pipeline.store.labels import truth_row
from rca_pipeline.store.tables import (
    ALERTS,
    ANNOTATOR_QUALITY,
    ASSESSMENTS,
    ATTEMPTS,
    EDGES,
    FINDINGS,
    INCIDENTS,
    NODES,
    SYSTEMS,
    TRUTHS,
)
from tests.support.stages import run_stages

DATASETS = {"shop": {"format": "exports", "path": "."}}
MODELS = {"m": {"url": "http://127.0.0.1:9/v1", "name": "never-called"}}
PODS = ("web-0", "web-1", "cart-0", "cart-1")
FACTS = SystemFacts(
    name="Shop",
    fault_types=(FaultType(name="CPU load", aliases=("[cpu]",)), FaultType(name="packet loss")),
    candidate_types=("Service_Instance",),
    simulated=True,
)
GRAPH = KnowledgeGraph(
    [
        *(Node(pod, "Service_Instance") for pod in PODS),
        Node("web", "Service"),
        Node("cart", "Service"),
    ],
    [Edge("web", "control_flow", "cart"), *(Edge(pod, "instance_of", pod[:-2]) for pod in PODS)],
)
START = datetime(2024, 5, 1, tzinfo=UTC)


def case(name, original=None, task=None, log="connection refused", hour=0):
    start = START + timedelta(hours=hour)
    window = (start, start + timedelta(minutes=30))
    incident = Incident("shop", name, *window, "all", original or name, task or Task())
    return Case(incident, FACTS, (Alert("L1", "log", start, "cart-0", log, "error"),), GRAPH)


def answer(incident, *locations, fault_type="CPU load", **fields):
    hypotheses = [Hypothesis(location=one, fault_type=fault_type) for one in locations]
    status = "ok" if hypotheses else "step_limit"
    return Attempt(incident=incident, status=status, hypotheses=hypotheses, **fields)


def incidents(count):
    """Cases, and truths that go round the pods."""
    cases = [case(str(index), hour=index) for index in range(count)]
    return cases, [Truth(str(index), PODS[index % 4], "CPU load") for index in range(count)]


def assessed(arm, incident, codes, annotator="auditor"):
    names = {"dataset": "shop", "arm": arm, "incident": incident, "annotator": annotator}
    return {**names, "codes": codes, "detail": ""}


def finding(arm, incident, code, annotator="auditor", **fields):
    usual = {"severity": 1, "quote": "q", "explanation": "e", "affects_top": True}
    return assessed(arm, incident, [], annotator) | {"code": code, **usual, **fields}


def publish(
    study, cases, truths, attempts, assessments=(), findings=(), quality=(), until="report"
):
    """Store the given results, then run the real stages from the scores `until` the given one."""

    def evidence(job, draft):
        draft.add(SYSTEMS, [records.system_row("shop", FACTS)])
        draft.add(INCIDENTS, [records.incident_row(one.incident) for one in cases])
        draft.add(TRUTHS, [truth_row("shop", truth) for truth in truths])
        draft.add(
            ALERTS, [records.alert_row("shop", c.incident.id, a) for c in cases for a in c.alerts]
        )
        draft.add(NODES, records.node_rows("shop", "all", GRAPH))
        draft.add(EDGES, records.edge_rows("shop", "all", GRAPH))

    def tries(job, draft):
        own = attempts.get(job.arm_key, ())
        draft.add(ATTEMPTS, [records.attempt_row("shop", job.arm, one) for one in own])

    annotations = {ASSESSMENTS: assessments, FINDINGS: findings, ANNOTATOR_QUALITY: quality}

    def annotate(job, draft):
        for table, rows in annotations.items():
            draft.add(table, rows)

    given = [
        Stage("given-evidence", "", "", "dataset", evidence, writes=(*CASE_TABLES, TRUTHS)),
        Stage("given-attempts", "", "", "arm", tries, writes=(ATTEMPTS,)),
        Stage("given-findings", "", "", "study", annotate, writes=tuple(annotations)),
    ]
    names = ["scores", "rq1", "rq2", "rq3", "rq4", "report"]
    real = [all_stages()[name] for name in names[: names.index(until) + 1]]
    return run_stages([*given, *real], study)
