"""The study's own judge replies, model-labelled by GPT-5. They name no transcript, so each is
matched to one by the words that it quotes."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rca_pipeline.annotation.findings import (
    CODES,
    FAILURES,
    MAX_SEVERITY,
    Assessment,
    AttemptKey,
    Finding,
)
from rca_pipeline.annotation.transcript import (
    ELLIPSIS,
    Quote,
    find_quote,
    hypothesis_text,
    ranked,
    spoken,
    turns,
)
from rca_pipeline.core.domain import Attempt
from rca_pipeline.recorded.runs import MALFORMED, malformed, numbered_lines
from rca_pipeline.study.study import Study

_QUOTED = re.compile(r'["“]([^"“”]+)["”]')
_BLANKED = bytes(byte if chr(byte).isalnum() and byte < 128 else 32 for byte in range(256))
_RUN = 4
"""Transcripts are scanned in runs of this many words."""
_FEWEST_WORDS = 2 * _RUN - 1
"""A phrase of this length holds a whole run wherever it starts."""
_LEAST_SHARE = 0.4
"""Of the quoted words. The judge also puts quotation marks around its own paraphrases."""
_LEAST_LEAD = 25
"""In words, over the next best transcript. Models reuse stock sentences."""


@dataclass(frozen=True)
class Reply:
    annotator: str
    findings: tuple[Finding, ...]
    """Their quotes are the judge's account of a claim, with quotations in it."""

    @property
    def phrases(self) -> set[bytes]:
        parts = (part for finding in self.findings for part in _quotations(finding.quote))
        return {b" ".join(words) for words in map(_words, parts) if len(words) >= _FEWEST_WORDS}

    def assessment(self, attempt: Attempt) -> Assessment:
        findings = tuple(_placed(finding, attempt) for finding in self.findings)
        return Assessment(CODES, findings, "Model-labelled; imported from Riddell et al.")


def reply_files(study: Study) -> list[Path]:
    """Those in the folders that the study's recorded arms come from."""
    recordings = (file for arm in study.arms.values() for file in arm.recordings.values())
    folders = {file.parents[6] / "evaluation" / "llm-judge" for file in recordings}
    return sorted(file for folder in folders for file in folder.glob("*.jsonl"))


def read_replies(file: Path) -> Iterator[Reply]:
    """From the output of an OpenAI batch. A request that failed, or was cut off, has no reply."""
    for number, line in numbered_lines(file):
        try:
            body = (json.loads(line)["response"] or {}).get("body", {})
            for choice in body.get("choices", ()):
                if choice["finish_reason"] == "stop":
                    yield _reply(body["model"], choice["message"]["content"])
        except MALFORMED as error:
            raise malformed(file, number, "a judge's reply", error) from None


def match_replies(
    replies: Sequence[Reply], attempts: Iterable[tuple[AttemptKey, Attempt]]
) -> dict[AttemptKey, Reply]:
    """A reply belongs to the one attempt that holds much of what it quotes, and clearly more
    of it than any other attempt does."""
    wanted = [reply.phrases for reply in replies]
    index = _by_run(set().union(*wanted))
    scores: list[list[tuple[int, AttemptKey]]] = [[] for _ in replies]
    for key, attempt in attempts:
        found = _phrases_in(attempt, index)
        for phrases, scored in zip(wanted, scores, strict=True):
            if not found.isdisjoint(phrases):
                scored.append((_length(found & phrases), key))
    matches = {}
    for reply, phrases, scored in zip(replies, wanted, scores, strict=True):
        best, *others = sorted((score for score, _ in scored), reverse=True) or [0]
        if best >= max(_LEAST_SHARE * _length(phrases), max(others, default=0) + _LEAST_LEAD):
            matches[next(key for score, key in scored if score == best)] = reply
    return matches


def _reply(model: str, content: str) -> Reply:
    verdict = json.loads(content[content.index("{") : content.rindex("}") + 1], strict=False)
    top = verdict.get("affected_top_hypothesis") or ()
    listed = (failure for failure in verdict["failures_identified"] if failure["type"] in FAILURES)
    findings = tuple(_finding(failure, failure["type"] in top) for failure in listed)
    return Reply(re.sub(r"-\d{4}-\d\d-\d\d$", "", model) + " (recorded)", findings)


def _finding(failure: dict[str, Any], affects_top: bool) -> Finding:
    severity = min(MAX_SEVERITY, max(1, int(failure["severity"])))
    return Finding(
        failure["type"], severity, failure["model_claim"], failure["rationale"], affects_top
    )


def _placed(finding: Finding, attempt: Attempt) -> Finding:
    """With the longest of its quotations that the attempt holds; else with the judge's account."""
    parts = sorted(_quotations(finding.quote), key=len, reverse=True)
    quote = next(filter(None, (find_quote(part, attempt) for part in parts)), Quote(finding.quote))
    return replace(finding, quote=quote.text, rank=quote.rank, message=quote.message)


def _quotations(account: str) -> list[str]:
    return [
        part for quoted in _QUOTED.findall(account) or [account] for part in ELLIPSIS.split(quoted)
    ]


def _words(text: str) -> list[bytes]:
    return text.encode(errors="replace").lower().translate(_BLANKED).split()


def _length(phrases: set[bytes]) -> int:
    return sum(phrase.count(b" ") + 1 for phrase in phrases)


def _by_run(phrases: set[bytes]) -> dict[tuple[bytes, ...], set[bytes]]:
    index = defaultdict(set)
    for phrase in phrases:
        words = phrase.split()
        for start in range(_RUN):
            index[tuple(words[start : start + _RUN])].add(phrase)
    return index


def _phrases_in(attempt: Attempt, index: dict[tuple[bytes, ...], set[bytes]]) -> set[bytes]:
    answer = (hypothesis_text(hypothesis) for _, hypothesis in ranked(attempt))
    words = _words(" ".join((*map(spoken, turns(attempt)), *answer)))
    runs = zip(*(words[start::_RUN] for start in range(_RUN)), strict=False)
    text = b" ".join(words)
    return {phrase for run in index.keys() & runs for phrase in index[run] if phrase in text}
