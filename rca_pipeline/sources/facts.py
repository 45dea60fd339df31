"""What a team says about its system: its facts, and a topology file that mends the graph."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfoNotFoundError

from pydantic import AfterValidator, Field

from rca_pipeline.core.domain import (
    ENTITY_TYPES,
    RELATIONS,
    Edge,
    KnowledgeGraph,
    Node,
    SystemFacts,
)
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.reading import Spec, choose, fold, read_yaml

BUILT_IN = Path(__file__).parents[1] / "systems"
FACTS_FILE = "system.yaml"
"""Beside a dataset's files, it says which system they come from."""
_SAME = {"onlineboutique": "market"}

# A relation's inverse, and the types that its source and target have unless declared.
_INVERSE = {"instance_of": "has_instance", "hosted_on": "hosts", "registers_with": "discovers"}
_USUAL_ENDS = {
    "control_flow": ("Service", "Service"),
    "data_flow": ("Service", "Database"),
    "instance_of": ("Service_Instance", "Service"),
    "hosted_on": ("Service_Instance", "Host"),
    "registers_with": ("Service", "Coordination_Manager"),
}
_FORWARD = {inverse: label for label, inverse in _INVERSE.items()}
_ONE_TARGET = ("instance_of", "hosted_on")

EntityType = Annotated[str, AfterValidator(lambda typed: choose(typed, ENTITY_TYPES, (), "type"))]
Relation = Annotated[str, AfterValidator(lambda typed: choose(typed, RELATIONS, (), "relation"))]


def built_in_facts(name: str) -> SystemFacts | None:
    """Deployments share their system's file: `Market-cloudbed-1` is `Market`."""
    system = re.sub(r"/?cloudbed\d+$", "", fold(name))
    file = {file.stem: file for file in BUILT_IN.glob("*.yaml")}.get(_SAME.get(system, system))
    return read_yaml(file, SystemFacts).model_copy(update={"name": name}) if file else None


def load_facts(spec: DatasetSpec, default: str | Path | None) -> SystemFacts:
    """A name without a file keeps what the format knows, so any name may label a dataset."""
    facts = _find(spec.system) or _find(default) or SystemFacts(name=spec.path.name)
    if isinstance(default, Path) and _read(default).simulated:
        facts = facts.model_copy(update={"simulated": True})
    if spec.system and not _is_file(spec.system):
        facts = facts.model_copy(update={"name": spec.system})
    return facts.model_copy(update={"timezone": spec.timezone or facts.timezone})


def _is_file(system: str | Path) -> bool:
    return str(system).casefold().endswith((".yaml", ".yml"))


def _find(system: str | Path | None) -> SystemFacts | None:
    if not system:
        return None
    return _read(Path(system)) if _is_file(system) else built_in_facts(str(system))


def _read(file: Path) -> SystemFacts:
    facts = read_yaml(file, SystemFacts)
    try:
        _ = facts.zone
    except (ZoneInfoNotFoundError, ValueError, OSError):
        problem, remedy = f"unknown zone '{facts.timezone}'", "Write a name like Europe/Berlin."
        raise UserError(problem, file=file, place="timezone", remedy=remedy) from None
    placed = (name for fault in facts.fault_types for name in fault.entity_types)
    for name in (*facts.candidate_types, *placed):
        if name not in ENTITY_TYPES:
            remedy = suggest(name, ENTITY_TYPES)
            raise UserError(f"unknown entity type '{name}'", file=file, remedy=remedy)
    return facts.model_copy(update={"name": facts.name or file.stem})


class EdgeSpec(Spec):
    source: str
    label: Relation
    target: str


class Removals(Spec):
    nodes: tuple[str, ...] = ()
    edges: tuple[EdgeSpec, ...] = ()


class TopologyFile(Spec):
    nodes: dict[str, EntityType] = Field(default_factory=dict)
    edges: tuple[EdgeSpec, ...] = ()
    remove: Removals = Removals()


def read_topology(path: Path) -> KnowledgeGraph:
    """The file as a graph, which `apply_topology` lays over a derived one.

    Node attributes carry what a graph cannot say: `declared` (its type is given, not assumed),
    `removed`, `removed_edges` (label and target of each) and `mentioned` (only in a removal).
    """
    file = read_yaml(path, TopologyFile)
    edges = [_forward(Edge(edge.source, edge.label, edge.target)) for edge in file.edges]
    types = {
        name: kind
        for edge in edges
        for name, kind in zip((edge.source, edge.target), _USUAL_ENDS[edge.label], strict=True)
    } | file.nodes
    marks: dict[str, dict[str, Any]] = {name: {"declared": name in file.nodes} for name in types}
    for name in file.remove.nodes:
        marks.setdefault(name, {})["removed"] = True
    for edge in file.remove.edges:
        source, *rest = _forward(Edge(edge.source, edge.label, edge.target))
        marks.setdefault(source, {"mentioned": True}).setdefault("removed_edges", []).append(rest)
    nodes = (Node(name, types.get(name, "Service"), mark) for name, mark in marks.items())
    return KnowledgeGraph(nodes, edges)


def apply_topology(derived: KnowledgeGraph, topology: KnowledgeGraph) -> KnowledgeGraph:
    """Declared types win, and so does the service or host that the file gives an instance."""
    nodes, removed = dict(derived.nodes), set()
    for name, node in topology.nodes.items():
        marks = node.attributes
        removed |= {Edge(name, *rest) for rest in marks.get("removed_edges", ())}
        if marks.get("removed"):
            nodes.pop(name, None)
        elif marks.get("declared") or not (name in nodes or marks.get("mentioned")):
            nodes[name] = Node(name, node.type, nodes[name].attributes if name in nodes else {})
    moved = {(edge.source, edge.label) for edge in topology.edges if edge.label in _ONE_TARGET}
    kept = {edge for edge in map(_forward, derived.edges) if edge[:2] not in moved}
    edges = [
        _fitted(edge, nodes[edge.target].type)
        for edge in (kept | set(topology.edges)) - removed
        if edge.source in nodes and edge.target in nodes
    ]
    inverses = [Edge(to, _INVERSE[label], at) for at, label, to in edges if label in _INVERSE]
    return KnowledgeGraph(nodes.values(), edges + inverses)


def strangers(topology: KnowledgeGraph, known: Collection[str]) -> Iterator[str]:
    """Warnings about names that the file does not declare and the telemetry does not know."""
    for name, node in topology.nodes.items():
        if name not in known and not node.attributes.get("declared"):
            near = get_close_matches(name, known, n=1)
            yield f"the topology file names '{name}', which is not in the telemetry. " + (
                f"Did you mean '{near[0]}'?" if near else "If it is new, list it under `nodes`."
            )


def _forward(edge: Edge) -> Edge:
    return Edge(edge.target, _FORWARD[edge.label], edge.source) if edge.label in _FORWARD else edge


def _fitted(edge: Edge, target_type: str) -> Edge:
    """A call to what turns out to be a database or a cache is a flow of data."""
    is_data = edge.label == "control_flow" and target_type in ("Database", "Cache")
    return edge._replace(label="data_flow") if is_data else edge
