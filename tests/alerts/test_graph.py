from rca_pipeline.graph.derive import derive_graph
from rca_pipeline.sources.facts import read_topology
from tests.support.telemetry import Recorder, at


def shop():
    recorder = Recorder()
    root = recorder.span(0, "web-1", "GET /", 9, host="alpha")
    call = recorder.span(0, "web-1", "call", 8, root)
    served = recorder.span(0, "cart-1", "get", 7, call)
    recorder.span(0, "cart-1", "SELECT", 1, served, peer="orders", peer_type="Database")
    recorder.span(0, "cart-1", "GET", 1, served, peer="redis", peer_type="Cache")
    recorder.log(0, "cart-1", "hello", host="beta")
    recorder.metric(0, "redis-1", "memory", 1)
    recorder.metric(0, "gamma", "cpu", 1, entity_type="Host", host="gamma")
    recorder.span(100, "late-1", "get", 1, root)
    # The same span id in another trace is no parent.
    recorder.span(0, "mail", "send", 1, parent_id=root["span_id"])
    return recorder.connect()


def test_calls_placement_and_stores():
    graph = derive_graph(shop(), at(0), at(60))
    assert {kind: graph.of_type(kind) for kind in {node.type for node in graph.nodes.values()}} == {
        "Service": ["cart", "mail", "web"],
        "Service_Instance": ["cart-1", "web-1"],
        "Host": ["alpha", "beta", "gamma"],
        "Database": ["orders"],
        "Cache": ["redis"],
        "Cache_Instance": ["redis-1"],
    }
    assert [str(edge) for edge in graph.edges if edge.label.endswith("flow")] == [
        "cart --(data_flow)--> orders",
        "cart --(data_flow)--> redis",
        "web --(control_flow)--> cart",
    ]
    assert graph.targets("cart-1", "hosted_on") == ["beta"]
    assert graph.targets("alpha", "hosts") == graph.targets("web", "has_instance") == ["web-1"]


def test_a_topology_adds_to_the_graph(tmp_path):
    file = tmp_path / "topology.yaml"
    file.write_text("edges: [{source: web, label: control_flow, target: mail}]")
    graph = derive_graph(shop(), at(0), at(60), read_topology(file))
    assert graph.targets("web", "control_flow") == ["cart", "mail"]
