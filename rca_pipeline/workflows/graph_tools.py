"""The study's six tools for reading the knowledge graph and the alerts that lie on it."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from rca_pipeline.core.domain import Alert, Case, Edge
from rca_pipeline.core.messages import suggest
from rca_pipeline.workflows.prompting import alerts_text, attributes_text, without_reverses
from rca_pipeline.workflows.tool_loop import Tool, ToolError

MOST_HOPS = 3
MOST_PATHS = 20
_NAME = {"type": "string", "maxLength": 200}


def graph_tools(case: Case) -> list[Tool]:
    reader = _GraphReader(case)
    node, pair = {"node": _NAME}, {"source": _NAME, "target": _NAME}
    hops = {"hops": {"type": "integer", "minimum": 1, "maximum": MOST_HOPS}}
    traced = " and trace alerts" if "trace" in case.modalities else ""
    # A small model calls the first, so the most telling comes first.
    return [
        Tool("node_details", "an entity's type, attributes and alerts", node, reader.details),
        Tool("nodes_of_type", "all entities of one type", {"kind": _NAME}, reader.of_type),
        Tool("edge_details", f"the edges{traced} between two entities", pair, reader.between),
        Tool("neighbourhood", f"the edges within 1 to {MOST_HOPS} hops", node | hops, reader.near),
        Tool("paths", "the paths from one entity to another, shortest first", pair, reader.paths),
        Tool("node_exists", "whether the graph has this entity", node, reader.exists),
    ]


class _GraphReader:
    def __init__(self, case: Case) -> None:
        self._case = case
        self._graph = case.graph

    def exists(self, node: str) -> str:
        if node in self._graph.nodes:
            return f"Yes: {node} is a {self._graph.type_of(node)}."
        return f"No: {self._unknown(node)}"

    def details(self, node: str) -> str:
        self._require(node)
        found = self._graph.nodes[node]
        lines = [f"{node} is a {found.type}."]
        if found.attributes:
            lines.append(f"Attributes: {attributes_text(dict(found.attributes))}")
        names = self._with_instances(node)
        alerts = (alert for alert in self._case.alerts if {alert.entity, alert.caller} & names)
        return "\n".join([*lines, self._listed("alerts", alerts)])

    def of_type(self, kind: str) -> str:
        if not (names := self._graph.of_type(kind)):
            known = {node.type for node in self._graph.nodes.values()}
            raise ToolError(f"no entity has the type '{kind}'. {suggest(kind, sorted(known))}")
        return "\n".join(names)

    def between(self, source: str, target: str) -> str:
        self._require(source, target)
        sources, targets = self._with_instances(source), self._with_instances(target)

        def joins(start: str | None, end: str) -> bool:
            return (start in sources and end in targets) or (start in targets and end in sources)

        # Calls are edges between services, and their alerts lie between instances.
        ends = [{name, *self._graph.targets(name, "instance_of")} for name in (source, target)]
        edges = [
            str(edge)
            for edge in self._graph.edges
            if joins(edge.source, edge.target)
            or any(edge.source in a and edge.target in b for a, b in (ends, ends[::-1]))
        ]
        lines = edges or [f"No edge joins {source} and {target}."]
        if "trace" in self._case.modalities:
            traced = (alert for alert in self._case.alerts if joins(alert.caller, alert.entity))
            lines.append(self._listed("trace alerts", traced))
        return "\n".join(lines)

    def near(self, node: str, hops: int) -> str:
        import networkx as nx

        self._require(node)
        if not 1 <= hops <= MOST_HOPS:
            raise ToolError(f"hops must be from 1 to {MOST_HOPS}.")
        both_ways = self._graph.network.to_undirected(as_view=True)
        inner = nx.single_source_shortest_path_length(both_ways, node, cutoff=hops - 1)

        def distance(edge: Edge) -> int:
            return int(min(inner.get(edge.source, hops), inner.get(edge.target, hops)))

        edges = (edge for edge in self._graph.edges if distance(edge) < hops)
        nearest_first = sorted(without_reverses(self._graph, edges), key=distance)
        return "\n".join(map(str, nearest_first)) or f"{node} has no edges."

    def paths(self, source: str, target: str) -> str:
        import networkx as nx

        self._require(source, target)
        if source == target:
            raise ToolError("source and target must be two different entities.")
        simple: nx.DiGraph[str] = nx.DiGraph(self._graph.network)
        if not nx.has_path(simple, source, target):
            return f"No path leads from {source} to {target}."
        # Placement edges make the number of paths astronomical, so only the first are found.
        found = list(islice(nx.shortest_simple_paths(simple, source, target), MOST_PATHS + 1))
        shown = sorted(found[:MOST_PATHS], key=lambda path: (len(path), path))
        lines = [source + "".join(self._hops(path)) for path in shown]
        if len(found) > MOST_PATHS:
            lines.append(f"[Cut: only the {MOST_PATHS} shortest paths are listed.]")
        return "\n".join(lines)

    def _hops(self, path: list[str]) -> Iterator[str]:
        for start, end in pairwise(path):
            yield f" --({' or '.join(map(str, self._graph.network[start][end]))})--> {end}"

    def _with_instances(self, node: str) -> set[str]:
        return {node, *self._graph.targets(node, "has_instance")}

    def _listed(self, noun: str, alerts: Iterable[Alert]) -> str:
        lines = alerts_text(alerts, self._case.facts.zone)
        return f"Its {noun}:\n{lines}" if lines else f"It has no {noun}."

    def _require(self, *nodes: str) -> None:
        for node in nodes:
            if node not in self._graph.nodes:
                raise ToolError(self._unknown(node))

    def _unknown(self, node: str) -> str:
        hint = suggest(node, self._graph.nodes)
        remedy = hint if hint.endswith("?") else "nodes_of_type lists the names."
        return f"the graph has no entity '{node}'. {remedy}"
