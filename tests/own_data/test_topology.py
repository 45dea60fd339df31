import pytest

from rca_pipeline.core.domain import Edge, KnowledgeGraph, Node
from rca_pipeline.core.messages import UserError
from rca_pipeline.sources.facts import apply_topology, read_topology

TYPES = {
    **dict.fromkeys(("cart", "web", "probe", "sessions"), "Service"),
    "cart-0": "Service_Instance",
    "n1": "Host",
    "redis": "Cache",
}
EDGES = (
    *("web control_flow cart", "probe control_flow web", "cart control_flow sessions"),
    *("cart-0 hosted_on n1", "n1 hosts cart-0"),
)
DERIVED = KnowledgeGraph(
    (Node(*node) for node in TYPES.items()), (Edge(*edge.split()) for edge in EDGES)
)


def applied(tmp_path, text):
    (tmp_path / "topology.yaml").write_text(text)
    return apply_topology(DERIVED, read_topology(tmp_path / "topology.yaml"))


def test_a_file_adds_to_the_graph_and_corrects_it(tmp_path):
    graph = applied(
        tmp_path,
        """
Nodes: {sessions: cache}
edges:
  - {source: cart, label: Data Flow, target: orders}
  - {source: web, label: data_flow, target: redis}
  - {source: n2, label: hosts, target: cart-0}
remove:
  nodes: probe
  edges: [{source: web, label: control_flow, target: cart}, {source: x, label: hosts, target: y}]
""",
    )
    types = {name: node.type for name, node in graph.nodes.items()}
    changed = {"sessions": "Cache", "orders": "Database", "n2": "Host", "probe": None}
    assert types == {name: kind for name, kind in (TYPES | changed).items() if kind}
    assert [" ".join(edge) for edge in graph.edges] == [
        "cart data_flow orders",
        "cart data_flow sessions",
        "cart-0 hosted_on n2",
        "n2 hosts cart-0",
        "web data_flow redis",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes:\n  a: Host\n  b: Databse\n", "line 3, nodes.b: .* Did you mean 'Database'"),
        ("edges:\n  - {source: a, label: calls, target: b}\n", "line 2, .* unknown relation"),
        ("edges:\n  - {source: a, label: hosts}\n", "'target' is required"),
    ],
)
def test_mistakes_are_located(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        applied(tmp_path, text)
