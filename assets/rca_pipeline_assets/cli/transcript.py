"""An attempt on the terminal. Whatever a log or a model wrote stays plain text."""

import json
import textwrap
from collections.abc import Iterator
from datetime import tzinfo

from rich.console import Console

from rca_pipeline.core.domain import Attempt, Hypothesis, Message
from rca_pipeline.core.text import printable

_COLOURS = {"system": "magenta", "user": "cyan", "assistant": "green", "tool": "yellow"}
Line = tuple[str, str]
"""Text and its style."""


def print_attempt(title: str, attempt: Attempt, zone: tzinfo, *, system_prompt: bool) -> None:
    lines = [(title, "bold")]
    for message in attempt.transcript:
        if system_prompt or message.role != "system":
            lines += _message(message)
    for rank, hypothesis in enumerate(attempt.hypotheses, start=1):
        lines += _hypothesis(rank, hypothesis, zone)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    for text, style in (*lines, *_outcome(attempt)):
        console.print(printable(text), style=style)


def _indented(text: str, margin: str = "  ") -> str:
    """So that no message can pass for one of the headings."""
    return textwrap.indent(printable(text), margin)


def _message(message: Message) -> Iterator[Line]:
    phase = f" ({message.phase})" if message.phase else ""
    yield f"\n{message.role.upper()}{phase}", f"bold {_COLOURS[message.role]}"
    if message.reasoning:
        yield _indented(message.reasoning, "  thinking: "), "dim"
    if message.content:
        yield _indented(message.content), ""
    for call in message.tool_calls:
        values = (
            f"{name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in call.arguments.items()
        )
        yield _indented(f"calls {call.name}({', '.join(values)})"), _COLOURS["tool"]


def _hypothesis(rank: int, cause: Hypothesis, zone: tzinfo) -> Iterator[Line]:
    yield f"\nHYPOTHESIS {rank}", "bold"
    parts = {
        "Location": cause.location,
        "Fault type": cause.fault_type,
        "Time": f"{cause.time.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if cause.time else "",
        "What": cause.description,
        "Why": cause.justification,
        "Path": "; ".join(map(str, cause.path)) or cause.path_text,
    }
    yield from ((_indented(f"{name}: {text}"), "") for name, text in parts.items() if text)


def _outcome(attempt: Attempt) -> Iterator[Line]:
    usage = attempt.usage
    yield f"\nSTATUS {attempt.status}", "bold green" if attempt.status == "ok" else "bold red"
    if attempt.detail:
        yield _indented(attempt.detail), ""
    if usage.calls:
        tokens = f"{usage.prompt_tokens:,} tokens read and {usage.completion_tokens:,} written"
        yield f"  {usage.calls} calls, {attempt.steps} steps, {tokens}, {usage.seconds:.1f} s", ""
    if attempt.cut_alert_ids:
        yield f"  Alerts left out of the prompt for lack of room: {len(attempt.cut_alert_ids)}", ""
    if settings := ", ".join(f"{name}={value}" for name, value in attempt.provenance.items()):
        yield _indented(settings), "dim"
