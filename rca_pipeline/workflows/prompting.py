"""Prompt text: template files, alerts in either order and as many as fit, and the graph."""

import json
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import tzinfo
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rca_pipeline.core.domain import Alert, Case, Edge, Example, KnowledgeGraph
from rca_pipeline.llm.backend import ContextOverflowError

LONGEST_ALERT = 400
_ALERTS_OF_AN_EXAMPLE = 6
_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("prompts")),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_REVERSE_OF = {"instance_of": "has_instance", "hosted_on": "hosts"}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values).strip()


def alert_line(alert: Alert, zone: tzinfo) -> str:
    """Shortened, so that one stack trace cannot crowd out the other alerts."""
    line = alert.describe(zone)
    return line if len(line) <= LONGEST_ALERT else f"{line[:LONGEST_ALERT]} [cut]"


def by_time(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (alert.time, alert.modality, len(alert.id), alert.id))


def alerts_text(alerts: Iterable[Alert], zone: tzinfo, order: str = "by-time") -> str:
    """One timeline, or for `by-component` one for each entity and each traced edge."""
    if order == "by-time":
        return "\n".join(alert_line(alert, zone) for alert in by_time(alerts))
    groups = defaultdict(list)
    for alert in alerts:
        groups[f"{alert.caller} -> {alert.entity}" if alert.caller else alert.entity].append(alert)
    return "\n\n".join(f"{name}:\n{alerts_text(groups[name], zone)}" for name in sorted(groups))


def examples_text(case: Case) -> str:
    """Its examples, each with a few alerts: those of its cause, then those it shares. Their lines
    have no ids, so that an answer cannot cite them."""
    own = {(alert.entity, alert.signal) for alert in case.alerts}

    def lines(example: Example) -> list[str]:
        shown = sorted(
            example.alerts,
            key=lambda a: (a.entity != example.location, (a.entity, a.signal) not in own),
        )[:_ALERTS_OF_AN_EXAMPLE]
        return [alert_line(alert, case.facts.zone).partition("] ")[2] for alert in by_time(shown)]

    return render("examples.j2", examples=[(example, lines(example)) for example in case.examples])


def largest(most: int, fits: Callable[[int], bool]) -> int | None:
    """The largest count from 0 to `most` that fits, given that all smaller ones do."""
    if fits(most):
        return most
    fitting = bisect_left(range(most), True, key=lambda count: not fits(count)) - 1
    return fitting if fitting >= 0 else None


def by_priority(alerts: Sequence[Alert]) -> list[Alert]:
    """Modalities take turns, and within each its entities do; the largest, then the earliest,
    goes first. So a noisy entity or modality loses alerts before a quiet one loses its last."""
    strongest = sorted(by_time(alerts), key=lambda alert: -(alert.size or 0))
    entities_in_turn = _in_turns(strongest, lambda alert: (alert.modality, alert.entity))
    return _in_turns(entities_in_turn, lambda alert: alert.modality)


def fit_alerts(
    alerts: Sequence[Alert], fits: Callable[[Sequence[Alert]], bool]
) -> tuple[Alert, ...]:
    """As many as fit, taken by priority and returned in order of time."""
    ranked = by_priority(alerts)
    count = largest(len(ranked), lambda count: fits(ranked[:count]))
    if count is None or (ranked and not count):
        raise ContextOverflowError(
            "The instructions and the room for the reply leave no room for a single alert. "
            "Raise the model's context, or lower its max_tokens."
        )
    return tuple(by_time(ranked[:count]))


def _in_turns(alerts: Sequence[Alert], group: Callable[[Alert], Hashable]) -> list[Alert]:
    seen: Counter[Hashable] = Counter()
    turns = {}
    for alert in alerts:
        turns[alert] = seen[group(alert)]
        seen[group(alert)] += 1
    return sorted(alerts, key=turns.__getitem__)


def graph_text(graph: KnowledgeGraph, form: str, *, attributes: bool = True) -> str:
    """In few tokens: no name is repeated without need."""
    edges = _grouped(without_reverses(graph, graph.edges))
    instances = {name for targets in edges.values() for name in targets.get("has_instance", ())}
    entities = defaultdict(list)
    for node in graph.nodes.values():
        if node.name not in instances:  # The schema says what type an instance has.
            entities[node.type].append(node.name)
    details = {
        node.name: dict(sorted(node.attributes.items()))
        for node in graph.nodes.values()
        if attributes and node.attributes
    }
    if form == "json":
        parts = {"entities": dict(sorted(entities.items())), "edges": edges, "attributes": details}
        return json.dumps({name: part for name, part in parts.items() if part}, ensure_ascii=False)
    lines = [f"{kind}: {', '.join(names)}" for kind, names in sorted(entities.items())]
    lines += [
        str(Edge(source, label, ", ".join(targets)))
        for source, by_label in edges.items()
        for label, targets in by_label.items()
    ]
    lines += [f"{name} has {attributes_text(values)}" for name, values in details.items()]
    return "\n".join(lines)


def attributes_text(attributes: dict[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in sorted(attributes.items()))


def without_reverses(graph: KnowledgeGraph, edges: Iterable[Edge]) -> list[Edge]:
    """Without the edges that only say another edge backwards."""
    return [
        edge
        for edge in edges
        if not graph.has_edge(Edge(edge.target, _REVERSE_OF.get(edge.label, ""), edge.source))
    ]


def around(graph: KnowledgeGraph, entities: Iterable[str]) -> KnowledgeGraph:
    """The part that touches these entities or the services that they are instances of."""
    centre = {name for own in entities for name in (own, *graph.targets(own, "instance_of"))}
    edges = [edge for edge in graph.edges if edge.source in centre or edge.target in centre]
    names = centre.union(*((edge.source, edge.target) for edge in edges))
    return KnowledgeGraph((node for node in graph.nodes.values() if node.name in names), edges)


def _grouped(edges: Iterable[Edge]) -> dict[str, dict[str, list[str]]]:
    grouped: dict[str, dict[str, list[str]]] = {}
    for edge in edges:
        grouped.setdefault(edge.source, {}).setdefault(edge.label, []).append(edge.target)
    return grouped
