"""The loop that every agent runs: reason, call one tool, read its result.

A turn is JSON under a schema and a result is a plain message, so any chat template will do.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, WithJsonSchema, create_model

from rca_pipeline.core.attempt import ToolCall
from rca_pipeline.core.errors import suggest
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


FINISH = Tool("finish", "stop calling tools, because you have what you need", {}, str)


def describe(tools: Sequence[Tool]) -> str:
    """How to take a turn, for a system prompt."""
    return render("tools.j2", tools=[*tools, FINISH])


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
        turn: Any = conversation.ask(shape, phase)
        record.steps += 1
        conversation.show_last_as(content=turn.reasoning, tool_calls=(turn.call,))
        if may_finish and turn.call.name == FINISH.name:
            return True
        try:
            result = run_call(turn.call, by_name)
        except ToolError as error:
            record.execution_failures += 1
            result = f"Error: {error}"
        limit = conversation.session.context // _CONTEXT_TOKENS_A_RESULT_CHARACTER
        told = f"Result of {turn.call.name}:\n{capped(result, limit)}"
        # A result that was set aside to make room is given again.
        is_repeat = turn.call in made and any(one.content == told for one in conversation.messages)
        made.append(turn.call)
        conversation.tell(_REPEATED if is_repeat else told, "tool", phase)
    return False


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
