"""Finding where a quote stands in an attempt."""

import re
from typing import NamedTuple

from rca_pipeline.annotation.transcript import hypothesis_text, ranked, spoken
from rca_pipeline.core.domain import Attempt

ELLIPSIS = re.compile(r"\.{3}|…")
_FEWEST_LETTERS = 8
"""A shorter quote is found in any transcript, and so proves nothing."""
_LONGEST_NAME = 200
_END_OF_A_NAME, _ANYTHING = re.compile(r"(?!-?\w)"), re.compile("")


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
