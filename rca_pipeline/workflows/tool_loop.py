"""The loop that every agent runs (reason, call one tool, read its result), and the study's tools.

In our text protocol a turn is JSON under a schema and a result is a plain message, so any chat
template will do. A session that has been given the tools calls them in its model's own way.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, pairwise
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema, create_model

from rca_pipeline.core.domain import Alert, Case, Edge, Message, ToolCall
from rca_pipeline.core.messages import suggest
from rca_pipeline.llm.backend import Schema
from rca_pipeline.workflows.conversation import Conversation
from rca_pipeline.workflows.prompting import alerts_text, attributes_text, render, without_reverses

MOST_HOPS = 3
MOST_PATHS = 20
_NAME = {"type": "string", "maxLength": 200}

_TYPES = {"string": str, "integer": int}
_CONTEXT_TOKENS_A_RESULT_CHARACTER = 4
_REPEATED = "You have made this call already, and its result is above. Make another, or finish."


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Schema]
    run: Callable[..., str]

    @property
    def declaration(self) -> Schema:
        arguments = _object(**self.parameters) | {"required": list(self.parameters)}
        return {"name": self.name, "description": self.description, "parameters": arguments}


FINISH = Tool("finish", "stop calling tools, because you have what you need", {}, str)


def describe(tools: Sequence[Tool], *, is_native: bool = False) -> str:
    """How to take a turn, for a system prompt."""
    return render("tools.j2", tools=[*tools, FINISH], is_native=is_native)


def as_native(tools: Sequence[Tool]) -> tuple[Schema, ...]:
    finish = replace(FINISH, parameters={"reasoning": {"type": "string"}})
    return tuple({"type": "function", "function": tool.declaration} for tool in (*tools, finish))


def use_tools(
    conversation: Conversation,
    tools: Sequence[Tool],
    max_steps: int,
    phase: str = "",
    *,
    may_finish: bool = True,
) -> bool:
    """Take turns until the model finishes (True) or the attempt has used `max_steps` (False)."""
    by_name = {tool.name: tool for tool in ([*tools, FINISH] if may_finish else tools)}
    shape = turn_shape(by_name.values())
    record = conversation.record
    made: list[ToolCall] = []
    while record.steps < max_steps:
        call = _next_call(conversation, shape, phase)
        record.steps += 1
        if may_finish and call.name == FINISH.name:
            return True
        try:
            result = run_call(call, by_name)
        except ToolError as error:
            record.execution_failures += 1
            result = f"Error: {error}"
        limit = conversation.session.context // _CONTEXT_TOKENS_A_RESULT_CHARACTER
        told = f"Result of {call.name}:\n{capped(result, limit)}"
        # A result that was set aside to make room is given again.
        is_repeat = call in made and any(seen.content == told for seen in conversation.messages)
        made.append(call)
        conversation.tell(_REPEATED if is_repeat else told, "tool", phase)
    return False


def _next_call(conversation: Conversation, shape: type[BaseModel], phase: str) -> ToolCall:
    """A model that calls tools in its own way finishes by calling none."""
    if conversation.session.tools:
        words = conversation.say(phase, may_call=True)
        call = next(iter(conversation.messages[-1].tool_calls), ToolCall(name=FINISH.name))
        if call.name == FINISH.name:  # It gets no result, so later turns see only its words.
            words = f"{words}\n{call.arguments.get('reasoning', '')}".strip() or "I have finished."
            conversation.messages[-1] = Message(role="assistant", content=words)
            conversation.show_last_as(content=words)
        return call
    turn: Any = conversation.ask(shape, phase, tries=1)
    conversation.show_last_as(content=turn.reasoning, tool_calls=(turn.call,))
    return ToolCall.model_validate(turn.call)


def capped(text: str, characters: int) -> str:
    """Whole lines up to the limit, and a note of what was left out."""
    if len(text) <= characters:
        return text
    kept = text[: characters + 1].rpartition("\n")[0] or text[:characters]
    shown, total = kept.count("\n") + 1, text.count("\n") + 1
    return f"{kept}\n[Cut for length: {shown} of {total} lines are shown.]"


def turn_shape(tools: Iterable[Tool]) -> type[BaseModel]:
    calls = [
        _object(name={"type": "string", "const": tool.name}, arguments=_object(**tool.parameters))
        for tool in tools
    ]
    return _turn_shape(json.dumps({"anyOf": calls}))


@lru_cache(maxsize=32)
def _turn_shape(call_schema: str) -> type[BaseModel]:
    # Decoding follows the exact schema. Validation takes any call, so that a wrong one from a
    # lax server gets an explanation and the attempt goes on.
    call = Annotated[ToolCall, WithJsonSchema(json.loads(call_schema))]
    return create_model("Turn", reasoning=str, call=call)


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def run_call(call: ToolCall, tools: Mapping[str, Tool]) -> str:
    """The result of a call, or a ToolError that says how to mend it."""
    if call.name not in tools:
        raise ToolError(f"there is no tool '{call.name}'. {suggest(call.name, tools)}")
    tool = tools[call.name]
    if set(call.arguments) != set(tool.parameters):
        raise ToolError(f"{tool.name} takes exactly these arguments: {', '.join(tool.parameters)}.")
    for name, value in call.arguments.items():
        kind = tool.parameters[name].get("type")
        if kind in _TYPES and type(value) is not _TYPES[kind]:
            raise ToolError(f"the argument '{name}' must be of type {kind}.")
    return tool.run(**call.arguments)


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


class ToolError(Exception):
    """A call that the model can mend. The message goes to the model."""
