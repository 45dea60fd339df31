"""A small invented system: web calls cart, which calls stock. Each has three instances."""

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
from rca_pipeline.meaning import meaning_of

START = datetime(2030, 5, 6, 12, tzinfo=UTC)
SERVICES = ("web", "cart", "stock")
HOSTS = ("rack-0", "rack-1", "rack-2")
FAULTS = ("CPU hog", "memory leak", "link delay", "crash", "wrong return value", "exception")


def _graph():
    nodes = [Node(name, "Service") for name in SERVICES] + [Node(name, "Host") for name in HOSTS]
    edges = [Edge("web", "control_flow", "cart"), Edge("cart", "control_flow", "stock")]
    for service in SERVICES:
        for number, host in enumerate(HOSTS):
            pod = f"{service}-{number}"
            nodes.append(Node(pod, "Service_Instance"))
            edges += [Edge(service, "has_instance", pod), Edge(pod, "instance_of", service)]
            edges += [Edge(host, "hosts", pod), Edge(pod, "hosted_on", host)]
    return KnowledgeGraph(nodes, edges)


GRAPH = _graph()


def alert(modality, entity, signal, kind, after=0, **fields):
    return {
        "modality": modality,
        "entity": entity,
        "signal": signal,
        "kind": kind,
        "time": START + timedelta(seconds=after),
        **fields,
    }


def metric(entity, signal, kind="up", **fields):
    """One with a size is as the detectors make it, and one without is ready-made."""
    meaning = {"meaning": meaning_of(signal)} if fields.get("size") is not None else {}
    return alert("metric", entity, signal, kind, **meaning | fields)


def call(caller, callee, kind, **fields):
    return alert("trace", callee, "GET /items", kind, caller=caller, **fields)


def numbered(alerts):
    return tuple(
        Alert(id=f"{one['modality'][0].upper()}{number}", **one)
        for number, one in enumerate(alerts, 1)
    )


def case_of(*alerts, history=(), task=None, faults=FAULTS, telemetry=None, **facts):
    end = START + timedelta(minutes=30)
    return Case(
        Incident("shop", "1", START, end, "all", "1", task or Task()),
        SystemFacts(name="shop", fault_types=[FaultType(name=name) for name in faults], **facts),
        numbered(alerts),
        GRAPH,
        history={str(number): numbered(past) for number, past in enumerate(history)},
        telemetry=telemetry,
    )
