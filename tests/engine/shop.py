"""A small made-up system with one incident."""

from datetime import UTC, datetime, timedelta

from rca_pipeline.core.domain import (
    Alert,
    Case,
    Edge,
    FaultType,
    Incident,
    KnowledgeGraph,
    Node,
    SystemFacts,
    Task,
)

START = datetime(2024, 3, 1, 23, 45, tzinfo=UTC)
FACTS = SystemFacts(name="shop", fault_types=(FaultType(name="CPU load"), FaultType(name="crash")))


def shop_graph(services=("web", "cart", "pay")):
    nodes, edges = [Node("host-1", "Host", {"cores": 8})], []
    for index, service in enumerate(services):
        pod = f"{service}-0"
        nodes += [Node(service, "Service"), Node(pod, "Service_Instance")]
        edges += [Edge(service, "has_instance", pod), Edge(pod, "instance_of", service)]
        edges += [Edge("host-1", "hosts", pod), Edge(pod, "hosted_on", "host-1")]
        edges += [Edge(services[index - 1], "control_flow", service)] if index else []
    return KnowledgeGraph(nodes, edges)


def alert(name, entity, second=0, **fields):
    modality = {"L": "log", "M": "metric", "T": "trace"}[name[0]]
    kind = {"L": "error", "M": "up", "T": "PD"}[name[0]]
    time = START + timedelta(seconds=second)
    return Alert(name, modality, time, entity, f"signal_{name}", kind, **fields)


def shop_case(alerts=None, graph=None, task=None, note="timed out", minutes=30):
    usual = (
        alert("M1", "pay-0", 1),
        alert("T1", "pay-0", 2, caller="cart-0"),
        alert("L1", "cart-0", 3, message=note),
    )
    end = START + timedelta(minutes=minutes)
    incident = Incident("shop", note, START, end, "all", note, task or Task())
    return Case(incident, FACTS, tuple(usual if alerts is None else alerts), graph or shop_graph())
