"""The graph as cards: a service with its instances, and callers to the left of their callees."""

import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean

import networkx as nx

from rca_pipeline.core.domain import Edge, KnowledgeGraph

CARD_WIDTH, LINE_HEIGHT = 226, 18
_COLUMN_PITCH, _GAP, _PADDING = CARD_WIDTH + 52, 12, 6
_LANE_PITCH, _ARROW_DROP, _MOST_BEND = 5, 5, 100
_MOST_CLOSE_UP = 8
_LINE_LETTERS, _MOST_LINES = 24, 3
_MOST_CARDS, _MOST_INSTANCES, _LEAST_COLUMNS = 80, 6, 4
_STRUCTURE = ("has_instance", "instance_of", "hosts", "hosted_on")


@dataclass(frozen=True)
class Card:
    x: int
    y: int
    names: list[str]
    """The entity, and then its instances."""

    @property
    def height(self) -> int:
        return LINE_HEIGHT * sum(len(lines) for _, _, lines in self.labels) + _PADDING

    @cached_property
    def labels(self) -> list[tuple[str, int, list[str]]]:
        """Each name, how far down it begins, and its lines. Long names differ in the middle too."""
        labels, top = [], 0
        for name in self.names:
            lines = textwrap.wrap(name, _LINE_LETTERS) or [""]
            if len(lines) > _MOST_LINES:
                lines[_MOST_LINES - 1 :] = [f"\N{HORIZONTAL ELLIPSIS}{name[1 - _LINE_LETTERS :]}"]
            labels.append((name, top, lines))
            top += LINE_HEIGHT * len(lines)
        return labels


@dataclass(frozen=True)
class Diagram:
    cards: list[Card]
    curves: list[tuple[str, Edge]]
    """SVG path data, and the edge that it shows."""
    top: int
    left_out: int
    arrows: list[str]
    """SVG path data of the steps by which the fault spread."""
    card_width, line_height = CARD_WIDTH, LINE_HEIGHT

    @property
    def size(self) -> tuple[int, int]:
        right = max(card.x for card in self.cards) + CARD_WIDTH
        return right, max(card.y + card.height for card in self.cards) - self.top


Spread = Iterable[tuple[str, str]]
"""From and to, for each step of a fault."""


def diagram(graph: KnowledgeGraph, important: Collection[str], spread: Spread = ()) -> Diagram:
    """Of a large graph it shows the `important` entities first."""
    names = sorted(graph.nodes, key=lambda name: name not in important)
    members = dict(sorted(_members(graph, names, _MOST_CARDS).items()))
    cards = _in_columns(nx.DiGraph((a, b) for a, _, b in _calls(graph, members)), members)
    rest = {name: names for name, names in members.items() if name not in cards}
    columns = max(_LEAST_COLUMNS, len({card.x for card in cards.values()}))
    return _joined(graph, cards | _beneath(cards, rest, columns), spread)


def close_up(graph: KnowledgeGraph, names: Sequence[str], spread: Spread = ()) -> Diagram:
    """The first few of `names`, then the neighbours of the first, in a column that fits a phone."""
    first = set(_members(graph, names[:1], 1))
    ends = ({edge.source, edge.target} for edge in _calls(graph, graph.nodes))
    names = [*names, *(name for pair in ends if pair & first for name in pair - first)]
    return _joined(graph, _beneath({}, _members(graph, names, _MOST_CLOSE_UP), 1), spread)


def _joined(graph: KnowledgeGraph, cards: Mapping[str, Card], spread: Spread) -> Diagram:
    owners, calls = _owners(graph), _calls(graph, cards)
    # A call that skips a column would vanish behind its cards, so it takes a lane above them.
    far = sorted({a for a, _, b in calls if cards[b].x - cards[a].x > _COLUMN_PITCH})
    lanes = {name: -_GAP - index * _LANE_PITCH for index, name in enumerate(far)}
    steps = dict.fromkeys((owners.get(a, a), owners.get(b, b)) for a, b in spread)
    arrows = [
        _curve(cards[a], cards[b], lanes.get(b, lanes.get(a, -_GAP)), _ARROW_DROP)
        for a, b in steps
        if len(cards.keys() & {a, b}) == 2
    ]
    curves = [
        (_curve(cards[edge.source], cards[edge.target], lanes.get(edge.source, 0)), edge)
        for edge in calls
        if (edge.target, edge.source) not in steps
    ]
    left_out = len(graph.nodes) - sum(len(card.names) for card in cards.values())
    top = min(lanes.values(), default=-_GAP)
    return Diagram(list(cards.values()), curves, top, left_out, arrows)


def _owners(graph: KnowledgeGraph) -> dict[str, str]:
    owners = {pod: service for service, label, pod in graph.edges if label == "has_instance"}
    return owners | {pod: service for pod, label, service in graph.edges if label == "instance_of"}


def _calls(graph: KnowledgeGraph, drawn: Collection[str]) -> list[Edge]:
    """The edges between the cards that are drawn."""
    owners = _owners(graph)
    ends = ((owners.get(a, a), label, owners.get(b, b)) for a, label, b in graph.edges)
    edges = {Edge(a, label, b) for a, label, b in ends if a != b and label not in _STRUCTURE}
    return sorted(edge for edge in edges if edge.source in drawn and edge.target in drawn)


def _members(graph: KnowledgeGraph, names: Sequence[str], most: int) -> dict[str, list[str]]:
    """The names on each card, for as many cards as `most`."""
    owners = _owners(graph)
    members: dict[str, list[str]] = {}
    for name in filter(graph.nodes.__contains__, dict.fromkeys(names)):
        if (owner := owners.get(name, name)) in members or len(members) < most:
            group = members.setdefault(owner, [owner])
            group += [name] if name != owner and len(group) <= _MOST_INSTANCES else []
    return members


def _in_columns(flows: "nx.DiGraph[str]", members: Mapping[str, list[str]]) -> dict[str, Card]:
    cards: dict[str, Card] = {}

    def beside_its_callers(name: str) -> tuple[float, str]:
        return fmean([cards[by].y for by in flows.pred[name] if by in cards] or [0]), name

    # Entities that call each other in a circle share a column.
    circles = nx.condensation(flows)
    for column, generation in enumerate(nx.topological_generations(circles)):
        names = (name for circle in generation for name in circles.nodes[circle]["members"])
        top = 0
        for name in sorted(names, key=beside_its_callers):
            cards[name] = Card(column * _COLUMN_PITCH, top, members[name])
            top += cards[name].height + _GAP
    return cards


def _beneath(
    above: dict[str, Card], members: Mapping[str, list[str]], columns: int
) -> dict[str, Card]:
    """Hosts, and whatever else no call touches."""
    tops = [max((card.y + card.height + 2 * _GAP for card in above.values()), default=0)] * columns
    cards = {}
    for name, names in members.items():
        column = tops.index(min(tops))
        cards[name] = Card(column * _COLUMN_PITCH, tops[column], names)
        tops[column] += cards[name].height + _GAP
    return cards


def _curve(source: Card, target: Card, lane: int, drop: int = 0) -> str:
    """It leaves `drop` lower than it arrives, so that a card's arrows in and out stay apart."""
    leaves, arrives = source.y + _GAP + drop, target.y + _GAP - drop
    if target.x == source.x:
        x = source.x + CARD_WIDTH
        bend = x + min(3 * _GAP + abs(arrives - leaves) // 4, _MOST_BEND)
        return f"M{x} {leaves}C{bend} {leaves} {bend} {arrives} {x} {arrives}"
    gutter = _COLUMN_PITCH - CARD_WIDTH
    if target.x > source.x:
        stops = [(source.x + CARD_WIDTH, leaves), (target.x, arrives)]
    else:
        stops, gutter = [(source.x, leaves), (target.x + CARD_WIDTH, arrives)], -gutter
    if abs(target.x - source.x) > _COLUMN_PITCH:
        stops[1:1] = [(stops[0][0] + gutter, lane), (stops[1][0] - gutter, lane)]
    bends = (
        f"C{(x + next_x) // 2} {y} {(x + next_x) // 2} {next_y} {next_x} {next_y}"
        for (x, y), (next_x, next_y) in pairwise(stops)
    )
    return f"M{stops[0][0]} {stops[0][1]}{''.join(bends)}"
