from hypothesis import given, strategies as st

from rca_pipeline.workflows.tool_loop import capped, graph_tools
from tests.engine.shop import shop_case, shop_graph


def use(name, *arguments, graph=None):
    (tool,) = (one for one in graph_tools(shop_case(graph=graph)) if one.name == name)
    return tool.run(**dict(zip(tool.parameters, arguments, strict=True)))


def test_entities_are_found_by_name_and_by_type():
    assert use("node_exists", "pay") == "Yes: pay is a Service."
    assert use("node_exists", "Pay-0").startswith("No")
    assert use("nodes_of_type", "Service").split() == ["cart", "pay", "web"]


def test_details_hold_attributes_and_the_alerts_of_a_services_instances():
    assert "cores=8" in use("node_details", "host-1")
    details = use("node_details", "pay")
    assert [name for name in ("M1", "T1", "L1") if f"[{name}]" in details] == ["M1", "T1"]


def test_an_edge_is_the_same_between_services_and_between_their_instances():
    between = use("edge_details", "cart", "pay")
    assert "cart --(control_flow)--> pay" in between
    assert "[T1]" in between
    assert use("edge_details", "pay-0", "cart-0") == between
    assert use("edge_details", "web", "pay").startswith("No edge")


def test_a_neighbourhood_grows_outwards():
    near = ["web --(control_flow)--> cart", "web --(has_instance)--> web-0"]
    assert use("neighbourhood", "web", 1).splitlines() == near
    further = use("neighbourhood", "web", 2).splitlines()
    assert further[:2] == near
    assert "cart --(control_flow)--> pay" in further
    assert "pay --(has_instance)--> pay-0" not in further


def test_paths_come_shortest_first_and_say_when_there_are_more():
    few = use("paths", "web", "pay").splitlines()
    assert few[0] == "web --(control_flow)--> cart --(control_flow)--> pay"
    assert len(few) == 4
    many = use("paths", "s0", "s59", graph=shop_graph([f"s{number}" for number in range(60)]))
    assert len(many.splitlines()) == 21
    assert many.splitlines()[-1].startswith("[Cut")


@given(st.text("ab\n", max_size=60), st.integers(1, 60))
def test_capped_text_is_a_prefix_that_says_when_it_was_cut(text, limit):
    kept, marker, _ = capped(text, limit).partition("\n[Cut")
    assert text.startswith(kept)
    assert len(kept) <= limit
    assert bool(marker) == (len(text) > limit)
