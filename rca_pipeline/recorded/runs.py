"""The study's recorded runs, one JSON record a line: as attempts, and the alerts that they saw."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from rca_pipeline.core import domain
from rca_pipeline.core.messages import UserError

MALFORMED = (ValueError, KeyError, TypeError, AttributeError, IndexError)
"""What reading JSON of the wrong shape raises."""
_STATUS_BY_PHRASE: dict[str, domain.Status] = {
    "No alerts detected": "no_alerts",
    "GraphRecursionError": "step_limit",
    "OutputParserException": "unparseable",
    "ValidationError": "unparseable",
}
Fields = dict[str, Any]
_ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    "system": "system",
    "human": "user",
    "ai": "assistant",
    "tool": "tool",
}
_ARROW = re.compile(r"--\(([^()]*)\)-->|\s-->")
_DECORATION = " \t\n`'\"*."
_ALERT_LINE = re.compile(
    r"^ *- (\d{4}-[\d-]+ [\d:.]+) \| (METRIC|TRACE|LOG) \| (?:(\S+) --> )?(\S+) \| (.*)$",
    re.MULTILINE,
)
_REPEATS = re.compile(r"\(occurred (\d+) times")


def read_recorded(file: Path, incidents: Sequence[domain.Incident]) -> list[domain.Attempt]:
    """One attempt for each of `incidents`. One that the file lacks is an error, so a miss."""
    wanted = {incident.id for incident in incidents}
    found: dict[str, domain.Attempt] = {}
    for number, line in numbered_lines(file):
        try:
            record = json.loads(line)
            incident = str(record["fault_id"])
            # A run that was resumed appends its retry, so the last record counts.
            if incident in wanted:
                found[incident] = _attempt(record, {"recorded": file.name, "line": number})
        except MALFORMED as error:
            raise malformed(file, number, "a recorded run", error) from None
    lacking = "The recorded file has no run of this incident."
    return [
        found.get(incident.id)
        or domain.Attempt(incident=incident.id, status="error", detail=lacking)
        for incident in incidents
    ]


def numbered_lines(file: Path) -> Iterator[tuple[int, bytes]]:
    with file.open("rb") as lines:
        yield from ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def malformed(file: Path, line: int, expected: str, error: Exception) -> UserError:
    reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
    remedy = "Remove the line, or download the file again with `rca fetch study`."
    return UserError(f"is not {expected}: {reason}", file=file, place=f"line {line}", remedy=remedy)


def _attempt(record: dict[str, Any], provenance: dict[str, Any]) -> domain.Attempt:
    past_steps = decoded(record.get("past_steps"))
    outer, executed = message_fields(record.get("messages")), list(step_fields(past_steps))
    causes = (record.get("final_response") or {}).get("root_causes") or ()
    hypotheses = tuple(map(_hypothesis, causes))
    usage = _usage([*outer, *executed], float(record.get("ttr") or 0))
    status, detail = _outcome(record.get("error"), hypotheses)
    return domain.Attempt(
        incident=str(record["fault_id"]),
        status=status,
        detail=detail,
        hypotheses=hypotheses,
        transcript=_transcript(outer, executed),
        usage=usage,
        steps=usage.calls,
        provenance=provenance,
    )


def _transcript(outer: Sequence[Fields], executed: Sequence[Fields]) -> tuple[domain.Message, ...]:
    """Executed steps come before the closing reply, which is drawn from them."""
    messages = [to_message(fields) for fields in outer]
    place = len(messages) - bool(messages and messages[-1].role == "assistant")
    messages[place:place] = [to_message(fields, "execute") for fields in executed]
    return tuple(messages)


def _hypothesis(cause: dict[str, Any]) -> domain.Hypothesis:
    path_text = cause.get("propagation_path") or ""
    return domain.Hypothesis(
        location=cause.get("location") or "",
        fault_type=cause.get("type") or "",
        description=cause.get("description") or "",
        justification=cause.get("justification") or "",
        path=parse_path(path_text),
        path_text=path_text,
    )


def _usage(messages: Sequence[Fields], seconds: float) -> domain.Usage:
    """The records leave out the tokens of the structured restatement, but not its time."""
    counts = [
        message.get("usage_metadata") or {} for message in messages if message["type"] == "ai"
    ]
    return domain.Usage(
        calls=len(counts),
        prompt_tokens=sum(count.get("input_tokens", 0) for count in counts),
        completion_tokens=sum(count.get("output_tokens", 0) for count in counts),
        seconds=seconds,
    )


def _outcome(
    error: str | list[str] | None, hypotheses: Sequence[domain.Hypothesis]
) -> tuple[domain.Status, str]:
    if hypotheses:
        return "ok", ""
    if not error:
        return "unparseable", "The structured answer holds no hypothesis."
    # A traceback comes as a list, whose frames are indented and name the authors' own files.
    parts = [error] if isinstance(error, str) else error
    detail = "".join(part for part in parts if not part.startswith((" ", "Traceback"))).strip()
    known = (status for phrase, status in _STATUS_BY_PHRASE.items() if phrase in detail)
    return next(known, "error"), detail


def decoded(value: Any) -> list[Any]:
    """A list that may have been saved as a JSON string, or as null."""
    listed = json.loads(value) if isinstance(value, str) else value
    if not isinstance(listed, list | None):
        raise TypeError(f"expected a list, found {type(listed).__name__}")
    return listed or []


def message_fields(value: Any) -> list[Fields]:
    return [message["kwargs"] for message in decoded(value)]


def to_message(fields: Fields, phase: str = "") -> domain.Message:
    role = _ROLES[fields["type"]]
    content, reasoning = fields["content"], ""
    if role == "assistant" and content.lstrip().startswith("<think>"):
        # A reply that ran out of tokens never closes the tag, and is all reasoning.
        reasoning, _, content = content.lstrip().removeprefix("<think>").partition("</think>")
    return domain.Message(
        role=role,
        content=content.strip(),
        reasoning=reasoning.strip(),
        tool_calls=tuple(map(_tool_call, fields.get("tool_calls", ()))),
        phase=phase,
    )


def step_fields(past_steps: Sequence[Any]) -> Iterator[Fields]:
    """Each executed step as the instruction, then its result: a text or a list of messages."""
    for step in past_steps:
        instruction, *results = step.values() if isinstance(step, dict) else step
        yield {"type": "human", "content": str(instruction)}
        for result in results:
            if isinstance(result, str) and not result.startswith('[{"lc"'):
                yield {"type": "ai", "content": result}
            else:
                yield from message_fields([result] if isinstance(result, dict) else result)


def _tool_call(call: Fields) -> domain.ToolCall:
    arguments = call["args"]
    # Command R+ wraps its arguments once more.
    if "tool_name" in arguments and isinstance(arguments.get("parameters"), dict):
        arguments = arguments["parameters"]
    return domain.ToolCall(name=call["name"], arguments=arguments)


def parse_path(text: str) -> tuple[domain.Edge, ...]:
    """The hops of one chain in that notation. A list of chains, or prose, has none."""
    parts = [(part or "").strip(_DECORATION) for part in _ARROW.split(text)]
    names, labels = parts[::2], parts[1::2]
    if any(len(name.split()) != 1 for name in names):
        return ()
    return tuple(map(domain.Edge, names, labels, names[1:]))


def as_prompted(case: domain.Case, attempt: domain.Attempt) -> domain.Case:
    """The study left some alerts out of its prompts. A record with no prompt keeps them all."""
    zone = case.facts.zone
    prompts = (message.content for message in attempt.transcript if message.role == "user")
    lines = dict.fromkeys(line for prompt in prompts for line in _ALERT_LINE.findall(prompt))
    return replace(case, alerts=tuple(_alert(line, zone) for line in lines) or case.alerts)


@lru_cache(maxsize=32_768)
def _alert(line: tuple[str, str, str, str, str], zone: tzinfo) -> domain.Alert:
    """Cached, because every arm repeats the same lines. The prompts give an alert no id."""
    stamp, modality, caller, entity, rest = line
    time = datetime.fromisoformat(stamp).replace(tzinfo=zone)
    if modality == "LOG":
        summed = _REPEATS.search(rest)
        count = int(summed[1]) if summed else rest.count(" >>> ") + 1
        return domain.Alert("", "log", time, entity, signal=rest.strip(), kind="rare", count=count)
    signal, _, kind = rest.strip().rpartition(" | ")
    if modality == "METRIC":
        return domain.Alert("", "metric", time, entity, signal, kind)
    return domain.Alert("", "trace", time, entity, signal, kind, caller=caller)
