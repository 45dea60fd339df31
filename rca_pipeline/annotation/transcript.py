"""An attempt as annotators see it: the model's own words, and the whole as one text."""

import json
from collections.abc import Iterator

from rca_pipeline.core.domain import ALTERNATIVES, Attempt, Hypothesis, Message, ToolCall

WITHHELD = "withheld"
"""In an attempt's provenance: the reasons that its workflow took out of the answer, by rank."""

_SPEAKERS = {"system": "INSTRUCTIONS", "user": "PROMPT", "assistant": "MODEL", "tool": "TOOL"}


def call_text(call: ToolCall) -> str:
    return f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})"


def spoken(message: Message) -> str:
    """Its reasoning, its reply and its tool calls, as one text."""
    calls = map(call_text, message.tool_calls)
    return "\n".join(filter(None, (message.reasoning, message.content, *calls)))


def turns(attempt: Attempt) -> list[Message]:
    """What the model wrote freely, before the structured restatement."""
    return [
        said for said in attempt.transcript if said.role == "assistant" and said.phase != "answer"
    ]


def ranked(attempt: Attempt) -> Iterator[tuple[int, Hypothesis]]:
    """The hypotheses as the model wrote them, whatever its workflow withheld afterwards."""
    withheld = attempt.provenance.get(WITHHELD, {})
    for rank, hypothesis in enumerate(attempt.hypotheses[:ALTERNATIVES], start=1):
        reason = withheld.get(str(rank)) or hypothesis.justification
        yield rank, hypothesis.model_copy(update={"justification": reason})


def hypothesis_text(hypothesis: Hypothesis) -> str:
    fields = {
        "Type": hypothesis.fault_type,
        "Location": hypothesis.location,
        "Description": hypothesis.description,
        "Justification": hypothesis.justification,
        "Alerts": ", ".join(hypothesis.alert_ids),
        "Path": hypothesis.path_text or "; ".join(map(str, hypothesis.path)),
    }
    return "\n".join(f"{name}: {value}" for name, value in fields.items() if value)


def full_text(attempt: Attempt) -> str:
    """For a judge or a person to read. It names neither the model nor the true fault."""
    messages = (said for said in attempt.transcript if said.phase != "answer")
    parts = [f"## {_SPEAKERS[message.role]}\n{spoken(message)}" for message in messages]
    parts += [
        f"## STRUCTURED ANSWER, RANK {rank}\n{hypothesis_text(hypothesis)}"
        for rank, hypothesis in ranked(attempt)
    ]
    return "\n\n".join(parts)
