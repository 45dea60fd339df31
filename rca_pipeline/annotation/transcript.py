"""An attempt as annotators see it: the model's own words, and where a quote stands in them."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from rca_pipeline.core.domain import ALTERNATIVES, Attempt, Hypothesis, Message, ToolCall

WITHHELD = "withheld"
"""In an attempt's provenance: the reasons that its workflow took out of the answer, by rank."""

_SPEAKERS = {"system": "INSTRUCTIONS", "user": "PROMPT", "assistant": "MODEL", "tool": "TOOL"}

ELLIPSIS = re.compile(r"\.{3}|…")
_FEWEST_LETTERS = 8
"""A shorter quote is found in any transcript, and so proves nothing."""
_LONGEST_NAME = 200
_END_OF_A_NAME, _ANYTHING = re.compile(r"(?!-?\w)"), re.compile("")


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


class Quote(NamedTuple):
    text: str
    """As the attempt has it."""
    message: int | None = None
    rank: int | None = None


def span_of(quote: str, text: str) -> tuple[int, int] | None:
    """Where `quote` stands in `text`: exactly, or else with other case, spacing or punctuation.

    A model that restates its answer drops its backticks and stars, so its quotes differ by those.
    """
    # A name must not be found in a longer one, but a long quote may have been cut mid-word.
    ending = _END_OF_A_NAME if len(quote) <= _LONGEST_NAME else _ANYTHING
    start = -1
    while quote and (start := text.find(quote, start + 1)) >= 0:
        if not quote[-1].isalnum() or ending.match(text, start + len(quote)):
            return start, start + len(quote)
    words, folded = re.findall(r"\w+", quote), text.lower()
    # Most texts lack one of the words, which is far quicker to see than a pattern is to compile.
    if not words or not all(word.lower() in folded for word in words):
        return None
    found = re.search(r"(?<!\w)" + r"\W+".join(words) + ending.pattern, text, re.IGNORECASE)
    return found.span() if found else None


def find_quote(quote: str, attempt: Attempt) -> Quote | None:
    """Case, spacing and punctuation may differ, but no word. Where an ellipsis cuts the quote,
    every piece must be there, and the longest stands for the whole."""
    pieces = [words for piece in ELLIPSIS.split(quote) if (words := re.findall(r"\w+", piece))]
    pieces.sort(key=lambda words: -len("".join(words)))
    if not pieces or len("".join(pieces[0])) < _FEWEST_LETTERS:
        return None
    found = [_find(re.compile(r"\W+".join(words), re.IGNORECASE), attempt) for words in pieces]
    return found[0] if all(found) else None


def _find(pattern: re.Pattern[str], attempt: Attempt) -> Quote | None:
    """The model's last word on a matter comes first, and what it was told comes last."""
    hits = [(rank, pattern.search(hypothesis_text(cause))) for rank, cause in ranked(attempt)]
    rank, in_answer = next(((rank, hit) for rank, hit in hits if hit), (None, None))
    latest_first = reversed(list(enumerate(attempt.transcript)))
    for index, message in sorted(latest_first, key=lambda pair: pair[1].role != "assistant"):
        if message.phase != "answer" and (found := pattern.search(spoken(message))):
            return Quote(found[0], index, rank)
    return Quote(in_answer[0], None, rank) if in_answer else None
