"""Many requests to one loaded model at once, each in a thread of its own.

A thread feeds its sequence and waits. When all are waiting, one of them evaluates every sequence's
new tokens in a single step, and then each samples on its own. All sequences draw on one pool of
cells, so a prefix that one has evaluated is the others' without a copy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from operator import itemgetter
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
import psutil

from rca_pipeline.core.progress import console
from rca_pipeline.llm.engine import BLOCK, Logits, can_rewind, load_weights
from rca_pipeline.llm.errors import ModelCallError, ModelSetupError
from rca_pipeline.llm.in_flight import stop_if_abandoned
from rca_pipeline.study.models import ModelSettings

GPU_BLOCK = 2048
_SHARE_OF_FREE_MEMORY = 0.5
_CLOSING_MARKS = 32
"""Tokens that closing a thought may add to a reply's limit."""


class Sequence:
    """One request's place in the batch. It keeps its tokens for whoever comes next."""

    def __init__(self, batch: "Batch", number: int) -> None:
        self.number = number
        self.held: list[int] = []
        self.waiting: list[int] = []
        self.reserved = self.reused = 0
        self.is_new = False
        self.failure = ""
        self.row: Logits = np.empty(0, np.float32)
        self._batch = batch

    def begin(self, prompt: list[int]) -> int:
        """Evaluate the prompt that it was seated for. Returns the tokens that needed no work."""
        self._batch.evaluate(self, prompt[len(self.held) :])
        return self.reused

    def feed(self, tokens: list[int]) -> None:
        stop_if_abandoned()
        self._batch.evaluate(self, tokens)

    def logits(self) -> Logits:
        """Valid until the next `feed`, since no step is taken without this sequence."""
        return self.row


class Batch:
    def __init__(self, file: Path, context: int, settings: ModelSettings) -> None:
        self._llama, facts = load_weights(file, BLOCK, settings, is_batch=True)
        self._block = GPU_BLOCK if facts["gpu_layers"] else BLOCK
        self._can_share = can_rewind(self._llama)
        seats = min(settings.in_flight, llama_cpp.llama_max_parallel_sequences(), BLOCK)
        try:
            self._context, self.cells = self._open(file, context, seats, facts["gpu_layers"] == -1)
        except ModelSetupError:
            self._llama.close()
            raise
        self.facts = facts | {"in_flight": seats}
        self.steps = 0
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._tokens = llama_cpp.llama_batch_init(self._block, 0, 1)
        self._idle = [Sequence(self, number) for number in range(seats)]
        self._active: list[Sequence] = []
        self._changed = threading.Condition()

    @contextmanager
    def seat(self, prompt: list[int], max_tokens: int) -> Iterator[Sequence]:
        """Waits until a sequence is free and the pool has room for the whole request."""
        need = min(len(prompt) + max_tokens + _CLOSING_MARKS, self.cells)
        with self._changed:
            self._changed.wait_for(lambda: self._idle and self._reserved() + need <= self.cells)
            sequence = min(self._idle, key=lambda one: len(one.held) - _shared(one.held, prompt))
            self._take_prefix(sequence, prompt)
            self._idle.remove(sequence)
            self._active.append(sequence)
            sequence.reserved, sequence.is_new, sequence.failure = need, True, ""
            for other in self._idle:  # the longest idle first
                if self._reserved() + sum(len(one.held) for one in self._idle) > self.cells:
                    self._keep(other, 0)
        try:
            yield sequence
        finally:
            with self._changed:
                sequence.waiting = []
                self._active.remove(sequence)
                self._idle.append(sequence)
                self._changed.notify_all()

    def evaluate(self, sequence: Sequence, tokens: list[int]) -> None:
        with self._changed:
            sequence.waiting = list(tokens)
            while sequence.waiting:
                if all(one.waiting for one in self._active):
                    self._step()
                    self._changed.notify_all()
                else:
                    self._changed.wait()
        if sequence.failure:
            raise ModelCallError(sequence.failure)

    def close(self) -> None:
        """After the requests under way have ended."""
        with self._changed:
            self._changed.wait_for(lambda: not self._active)
            llama_cpp.llama_batch_free(self._tokens)
            llama_cpp.llama_free(self._context)
            self._llama.close()

    def _open(self, file: Path, context: int, seats: int, is_on_gpu: bool) -> tuple[Any, int]:
        """The largest pool that there is memory for, from one context to one for each seat."""
        own = self._llama.context_params
        settings = type(own).from_buffer_copy(own)
        settings.n_seq_max, settings.kv_unified = seats, True
        settings.n_batch = settings.n_ubatch = self._block
        contexts = seats
        if not is_on_gpu:  # Main memory is promised lazily, so asking for too much would not fail.
            free = psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY
            contexts = max(1, min(seats, int(free / (self._bytes_a_cell() * context))))
        while contexts:
            settings.n_ctx = contexts * context
            with redirect_stderr(StringIO()):  # It warns as if the pool were one long context.
                opened = llama_cpp.llama_init_from_model(self._llama.model, settings)
            if opened:
                if contexts < seats:
                    console.print(
                        f"There is memory for {contexts} full contexts, so long requests run "
                        f"fewer than {seats} at once."
                    )
                return opened, contexts * context
            contexts = contexts * 3 // 4
        remedy = "Lower context or gpu_layers."
        raise ModelSetupError("there is no memory for its context", file=file, remedy=remedy)

    def _bytes_a_cell(self) -> int:
        """A key and a value of 16 bits for each head of each layer."""
        model, metadata = self._llama.model, self._llama.metadata
        width = llama_cpp.llama_model_n_embd(model) // max(1, llama_cpp.llama_model_n_head(model))
        width = int(metadata.get(f"{metadata['general.architecture']}.attention.key_length", width))
        heads = max(1, llama_cpp.llama_model_n_head_kv(model))
        return int(4 * width * heads * llama_cpp.llama_model_n_layer(model))

    def _reserved(self) -> int:
        """Shared cells count once for each holder, so the pool can never run out."""
        return sum(one.reserved for one in self._active)

    def _keep(self, sequence: Sequence, count: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, sequence.number, count or -1, -1)
        sequence.held = sequence.held[:count]

    def _take_prefix(self, sequence: Sequence, prompt: list[int]) -> None:
        """The longest start of `prompt` that any sequence holds. Its last token is left to do."""
        known = prompt[:-1] if self._can_share else []
        everyone = (sequence, *self._active, *self._idle)
        count, donor = max(((_shared(one.held, known), one) for one in everyone), key=itemgetter(0))
        self._keep(sequence, count if donor is sequence else 0)
        if donor is not sequence:
            llama_cpp.llama_memory_seq_cp(self._memory, donor.number, sequence.number, 0, count)
        sequence.held, sequence.reused = prompt[:count], count

    def _step(self) -> None:
        """Every reply's new tokens, and as much of the oldest new prompt as fits. Prompts go one
        by one, so that each finds what those before it have evaluated."""
        tokens, rows = self._tokens, {}
        tokens.n_tokens = 0
        prompts = [one for one in self._active if one.is_new][:1]
        for sequence in prompts:
            if len(sequence.held) == sequence.reused:
                prompt = sequence.held + sequence.waiting
                self._take_prefix(sequence, prompt)
                sequence.waiting = prompt[sequence.reused :]
        for sequence in [one for one in self._active if not one.is_new] + prompts:
            for token in (taken := sequence.waiting[: self._block - tokens.n_tokens]):
                index, tokens.n_tokens = tokens.n_tokens, tokens.n_tokens + 1
                tokens.token[index], tokens.pos[index] = token, len(sequence.held)
                tokens.n_seq_id[index], tokens.seq_id[index][0] = 1, sequence.number
                tokens.logits[index] = False
                sequence.held.append(token)
            sequence.waiting = sequence.waiting[len(taken) :]
            if not sequence.waiting:
                rows[sequence], tokens.logits[index], sequence.is_new = index, True, False
        self.steps += 1
        if code := llama_cpp.llama_decode(self._context, tokens):
            for sequence in self._active:
                self._keep(sequence, 0)
                sequence.waiting = []
                sequence.failure = f"llama.cpp could not evaluate the model (code {code})."
            return
        for sequence, index in rows.items():
            pointer = llama_cpp.llama_get_logits_ith(self._context, index)
            sequence.row = np.ctypeslib.as_array(pointer, shape=(self._llama.n_vocab(),))


def _shared(one: list[int], other: list[int]) -> int:
    size = min(len(one), len(other))
    differing = np.flatnonzero(np.array(one[:size]) != np.array(other[:size]))
    return int(differing[0]) if differing.size else size
