"""The loop that every agent runs: reason, call one tool, read its result.

In our text protocol a turn is JSON under a schema and a result is a plain message, so any chat
template will do. A session that has been given the tools calls them in its model's own way.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema, create_model

from rca_pipeline.core.domain import Message, ToolCall
from rca_pipeline.core.messages import suggest
from rca_pipeline.llm.backend import Schema
from rca_pipeline.workflows.conversation import Conversation
from rca_pipeline.workflows.prompting import render

_TYPES = {"string": str, "integer": int}
_CONTEXT_TOKENS_A_RESULT_CHARACTER = 4
_REPEATED = "You have made this call already, and its result is above. Make another, or finish."


class ToolError(Exception):
    """A call that the model can mend. The message goes to the model."""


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
