"""The in-process backend: llama.cpp, holding its device for as long as the weights are loaded.

A reply's tokens are chosen freely, or under a JSON schema that llguidance enforces.
"""

import os
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from llguidance import LLMatcher

from rca_pipeline.core.text import slug
from rca_pipeline.llm.backend import (
    SANITY_REQUEST,
    STUDY_CONTEXT,
    THINK_TAGS,
    Chat,
    Completion,
    Description,
    ModelCallError,
    ModelSetupError,
    Request,
    Schema,
    split_call,
    split_reasoning,
)
from rca_pipeline.llm.bounds import closing_tokens
from rca_pipeline.llm.engine import Engine, Logits, Sequence
from rca_pipeline.llm.vocabulary import Vocabulary
from rca_pipeline.llm.weights import find_weights, weights_digest
from rca_pipeline.store.store import waiting_for
from rca_pipeline.study.models import ModelSpec

_NEGLIGIBLE_LOGIT = 16
_turn = threading.RLock()
_occupants: dict[str, "LocalBackend"] = {}


class Decoder:
    """Writes one reply, after the sequence has been fed the prompt."""

    def __init__(self, sequence: Sequence, vocabulary: Vocabulary, request: Request) -> None:
        self.tokens: list[int] = []
        self._sequence = sequence
        self._vocabulary = vocabulary
        self._request = request
        self._style = vocabulary.style or THINK_TAGS
        self._fed = 0
        self._random = np.random.default_rng(request.seed)

    def write(self, *, is_thinking: bool) -> bool:
        """Whether the reply ended before the token limit."""
        schema, limit = self._request.schema, self._request.max_tokens
        thinking = self._request.thinking
        if schema is None and thinking is None:
            return self._write_freely(limit)
        closing_from = limit - closing_tokens(schema) if schema else limit
        if is_thinking or thinking not in (None, "off") or self._starts_thinking():
            self.tokens += [] if is_thinking else self._vocabulary.tokens(self._style.opening)
            if schema or thinking != "on":
                budget = 0 if thinking == "off" else thinking if type(thinking) is int else limit
                self._think(min(budget, closing_from // 2))
        return self._write_json(schema, closing_from) if schema else self._write_freely(limit)

    def _write_freely(self, limit: int, until: str = "") -> bool:
        while len(self.tokens) < limit:
            token = self._choose(self._logits())
            if self._vocabulary.ends_turn(token):
                return True
            self.tokens.append(token)
            if until and self._has_just_written(until):
                return True
        return False

    def _starts_thinking(self) -> bool:
        if not self._vocabulary.can_think:
            return False
        first, *_ = self._vocabulary.tokens(self._style.opening)
        return self._style.is_obligatory or int(self._logits().argmax()) == first

    def _think(self, budget: int) -> None:
        style, tokens = self._style, self._vocabulary.tokens
        self._write_freely(len(self.tokens) + budget, until=style.closing)
        ending = "" if self._has_just_written(style.closing) else f"\n{style.closing}"
        self.tokens += tokens(ending + style.lead_in)

    def _has_just_written(self, text: str) -> bool:
        return text in self._vocabulary.text(self.tokens[-len(text) :])

    def _write_json(self, schema: Schema, closing_from: int) -> bool:
        layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        grammar = LLMatcher.grammar_from_json_schema(
            {**schema, "x-guidance": {**layout, "coerce_one_of": True}}
        )
        matcher = LLMatcher(self._vocabulary.for_grammars, grammar, log_level=0)
        while (
            not matcher.is_stopped() and (left := self._request.max_tokens - len(self.tokens)) > 0
        ):
            # Tokens that the schema dictates need no choosing, and are later fed in one batch.
            step = matcher.compute_ff_tokens()[:left]
            step = step or [self._choose_allowed(matcher, closing=len(self.tokens) >= closing_from)]
            matcher.consume_tokens(step)
            self.tokens += step
        if matcher.is_error():
            raise ModelCallError(f"The schema could not be enforced: {matcher.get_error()[:300]}")
        return matcher.is_stopped()

    def _choose_allowed(self, matcher: LLMatcher, *, closing: bool) -> int:
        allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: self._vocabulary.size] > 0
        if closing:
            # A quote ends free text. Inside a fixed choice it could pick a shorter name.
            is_free_text = allowed.mean() > 0.1
            (closer,) = self._vocabulary.for_grammars.greedy_tokenize('"' if is_free_text else "]")
            if allowed[closer]:
                return closer
        return self._choose(np.where(allowed, self._logits(), np.float32("-inf")))

    def _logits(self) -> Logits:
        if self._fed < len(self.tokens):
            self._sequence.feed(self.tokens[self._fed :])
            self._fed = len(self.tokens)
        return self._sequence.logits()

    def _choose(self, logits: Logits) -> int:
        """A token from the nucleus. Values are sorted and not their indices, which is many times
        faster, and numpy lets go of the interpreter's lock, so a batch samples on all cores."""
        temperature, top_p = self._request.temperature, self._request.top_p
        best = int(logits.argmax())
        if not temperature or not np.isfinite(logits[best]):
            return best
        below_best = (logits[best] - logits) / temperature
        ranked = np.sort(below_best[below_best < _NEGLIGIBLE_LOGIT])
        mass = np.cumsum(np.exp(-ranked, dtype=np.float64))
        nucleus = mass[np.searchsorted(mass, top_p * mass[-1])]
        rank = np.searchsorted(mass, self._random.random() * nucleus)
        tied = np.flatnonzero(below_best == ranked[rank])
        return int(tied[rank - np.searchsorted(ranked, ranked[rank])])


class LocalBackend:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._engine: Engine | None = None
        self._held = ExitStack()

    @cached_property
    def _file(self) -> Path:
        return find_weights(self._spec)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._file)

    def describe(self) -> Description:
        trained = self._vocabulary.trained_context
        if self._spec.context and self._spec.context > trained:
            problem = f"was trained for {trained} tokens, and context is {self._spec.context}"
            raise ModelSetupError(problem, file=self._file, remedy="Lower context, or remove it.")
        context = self._spec.context or min(trained, STUDY_CONTEXT)
        return Description(weights=weights_digest(self._file), context=context)

    def count(self, chat: Chat) -> int:
        return self._vocabulary.count(chat)

    def start(self) -> None:
        with _turn:
            self._loaded()

    def close(self) -> None:
        with _turn:
            self._engine = None
            self._held.close()

    def _loaded(self) -> Engine:
        if self._engine:
            return self._engine
        device = self._spec.device
        if occupant := _occupants.get(slug(device)):
            occupant.close()
        with ExitStack() as held:
            held.enter_context(waiting_for(_lock_file(device), f"the model on device '{device}'"))
            engine = Engine(self._file, self.describe().context, self._spec)
            held.callback(engine.close)
            reply = self.complete(replace(SANITY_REQUEST, thinking="off"), engine)
            if reply.insanity:
                remedy = "The weights may be damaged: fetch the file again."
                raise ModelSetupError(reply.insanity, file=self._file, remedy=remedy)
            self._engine, self._held = engine, held.pop_all()
        _occupants[slug(device)] = self
        return engine

    def _prompt(self, request: Request) -> list[int]:
        if request.thinking not in (None, "off") and not self._vocabulary.can_think:
            problem = "cannot think: its chat template has no place for reasoning"
            raise ModelSetupError(problem, file=self._file, remedy="Remove thinking for it.")
        if request.tools and not self._vocabulary.can_call:
            problem = "has no tools in its chat template, or does not call them in JSON"
            remedy = "Use 'tool_calls: text', or run it on a server that reads its calls."
            raise ModelSetupError(problem, file=self._file, remedy=remedy)
        return self._vocabulary.prompt_tokens(request.chat, request.thinking, request.tools)

    def complete(self, request: Request, engine: Engine | None = None) -> Completion:
        vocabulary, prompt = self._vocabulary, self._prompt(request)
        opening = (vocabulary.style or THINK_TAGS).opening
        is_thinking = vocabulary.text(prompt[-len(opening) :]).rstrip().endswith(opening)
        with ExitStack() as held:
            with _turn:  # No other model may take the device between loading and seating.
                engine = engine or self._loaded()
                sequence = held.enter_context(engine.seat(prompt, request.max_tokens))
            reused = sequence.begin()
            if all(turn["role"] != "assistant" for turn in request.chat):
                engine.shelve(sequence)
            decoder = Decoder(sequence, vocabulary, request)
            finished = decoder.write(is_thinking=is_thinking)
        reasoning, text = split_reasoning(opening * is_thinking + vocabulary.text(decoder.tokens))
        text, call = split_call(text) if request.may_call else (text, None)
        return Completion(
            text=text,
            call=call,
            reasoning=reasoning,
            cut_off=not finished,
            prompt_tokens=len(prompt),
            completion_tokens=len(decoder.tokens),
            reasoning_tokens=len(vocabulary.tokens(reasoning)),
            reused_tokens=reused,
            engine={"model": self._spec.hf or self._file.name, **engine.loaded.facts},
        )


def _lock_file(device: str) -> Path:
    folder = Path(os.environ.get("RCA_LOCK_DIR") or Path(tempfile.gettempdir(), "rca-pipeline"))
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)  # Every user of the machine takes turns here.
    return folder / f"device-{slug(device)}.lock"
