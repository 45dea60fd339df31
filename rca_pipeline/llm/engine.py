"""Requests to one loaded model, each in a thread of its own, with as little computing as can be.

A thread feeds its sequence and waits. When all are waiting, one of them evaluates every sequence's
new tokens in a single step, and then each samples on its own. A prompt skips the longest prefix
that any sequence holds, or that was put on the shelf. And where a lone reply repeats earlier text,
as a restatement does, its likely next tokens are evaluated ahead of need.

Tokens are held as strings, one character each, which Python compares and searches fast.
"""

import ctypes
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from io import StringIO
from pathlib import Path
from typing import IO

import llama_cpp
import numpy as np
import psutil
from numpy.typing import NDArray

from rca_pipeline.core.messages import console, warn
from rca_pipeline.llm.backend import ModelCallError
from rca_pipeline.llm.models import stop_if_abandoned
from rca_pipeline.llm.vocabulary import unloadable
from rca_pipeline.study.models import ModelSpec

BLOCK = 256
"""Tokens that are evaluated in one step."""
_GPU_BATCH_BLOCK = 2048
_SHARE_OF_FREE_MEMORY = 0.5
_LIBRARIES = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or Path(llama_cpp.__file__).with_name("lib"))
Logits = NDArray[np.float32]
# On a CPU a wrong guess costs more than a right one saves, so only long matches guess far.
_GUESS_AFTER_MATCH = {128: 63, 32: 7, 16: 3, 4: 1}
_CLOSING_MARKS = 32
"""Tokens that closing a thought may add to a reply's limit."""
_MOST_SHELVED = 256
_MOST_SHELF_BYTES = 32 * 2**30


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)


def gpu_layers(asked: int | None) -> int:
    """The layers that really go to a GPU: by default all, if this build finds one."""
    if llama_cpp.llama_supports_gpu_offload():
        return -1 if asked is None else asked
    if asked:
        warn(
            f"gpu_layers is {asked}, but this build of llama-cpp-python finds no GPU, so "
            "the model runs on the CPU. docs/models.md says how to build it for one."
        )
    return 0


def may_repack_weights() -> bool:
    """llama.cpp runs Intel's AMX only on repacked weights. GCC 12 drops the set-up of AMX's tiles
    as dead stores, and the first prompt crashes, unless the build shows the flag against that."""
    if b"AMX_INT8" not in llama_cpp.llama_print_system_info():
        return True
    return any(b"-fno-tree-dse" in file.read_bytes() for file in _LIBRARIES.glob("*ggml-cpu*"))


class Loaded:
    """The pool holds one context for each seat, or as many as there is memory for."""

    def __init__(self, file: Path, context: int, spec: ModelSpec) -> None:
        self.seats = min(spec.at_once, llama_cpp.llama_max_parallel_sequences(), BLOCK)
        weights = llama_cpp.llama_model_default_params()
        weights.n_gpu_layers = self.gpu_layers = gpu_layers(spec.gpu_layers)
        weights.use_extra_bufts = may_repack_weights()
        if not (model := llama_cpp.llama_model_load_from_file(os.fsencode(file), weights)):
            raise unloadable(file)
        self._model = model
        self.vocabulary_size = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(model)
        )
        # A recurrent layer keeps one state, so no earlier prefix can be gone back to.
        self.can_rewind = not (
            llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)
        )
        self.block = _GPU_BATCH_BLOCK if self.gpu_layers and self.seats > 1 else BLOCK
        if (flash := spec.flash_attention) is None:
            # Without it, each token of a batch pays for the tokens of all other requests.
            flash = self.seats > 1 or bool(self.gpu_layers)
        pool = llama_cpp.llama_context_default_params()
        pool.n_threads = pool.n_threads_batch = spec.threads or usable_cores()
        pool.n_batch = pool.n_ubatch = self.block
        pool.n_seq_max, pool.kv_unified, pool.flash_attn_type = self.seats, True, int(flash)
        pool.type_k = getattr(llama_cpp, f"GGML_TYPE_{spec.key_cache.upper()}")
        self._open(pool, context, file)
        self.facts = {
            "backend": f"llama-cpp-python {llama_cpp.__version__}",
            "threads": pool.n_threads,
            "gpu_layers": self.gpu_layers,
            "flash_attention": flash,
            "key_cache": spec.key_cache,
            "repacked_weights": weights.use_extra_bufts,
            **({"in_flight": self.seats} if self.seats > 1 else {}),
        }

    @property
    def bytes_a_cell(self) -> int:
        """A key and a value of 16 bits for each head of each layer."""
        model = self._model
        width = llama_cpp.llama_model_n_embd(model) // max(1, llama_cpp.llama_model_n_head(model))
        heads = max(1, llama_cpp.llama_model_n_head_kv(model))
        return int(4 * width * heads * llama_cpp.llama_model_n_layer(model))

    def close(self) -> None:
        llama_cpp.llama_free(self.context)
        llama_cpp.llama_model_free(self._model)

    def _open(self, pool: llama_cpp.llama_context_params, context: int, file: Path) -> None:
        contexts = self.seats
        if self.gpu_layers != -1:  # Main memory is promised lazily, so too much would not fail.
            free = psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY
            contexts = max(1, min(contexts, int(free / (self.bytes_a_cell * context))))
        while contexts:
            pool.n_ctx = self.cells = contexts * context
            with redirect_stderr(StringIO()):  # It warns as if the pool were one long context.
                self.context = llama_cpp.llama_init_from_model(self._model, pool)
            if self.context:
                if contexts < self.seats:
                    console.print(
                        f"There is memory for {contexts} full contexts, so long requests run "
                        f"fewer than {self.seats} at once."
                    )
                return
            contexts = contexts * 3 // 4
        llama_cpp.llama_model_free(self._model)
        raise unloadable(file)


def likely_sequel(text: str) -> str:
    """What followed the end of `text` when it came before; the longer the match, the more."""
    for length, guess in _GUESS_AFTER_MATCH.items():
        if (found := text.find(text[-length:], 0, -1)) >= 0:
            return text[found + length :][:guess]
    return ""


class Sequence:
    """One request's seat. It keeps its tokens for whoever comes next."""

    def __init__(self, engine: "Engine", number: int) -> None:
        self.number = number
        self.prompt = self.held = self.waiting = self.failure = ""
        self.position = 0
        """How many tokens it has been fed. Any that it holds beyond them are guesses."""
        self.reserved = self.reused = 0
        self.rows: dict[int, Logits] = {}
        self._engine = engine

    def begin(self) -> int:
        """Evaluate the prompt that it was seated for. Returns the tokens that needed no work."""
        self._engine.evaluate(self, self.prompt)
        return self.reused

    def feed(self, tokens: list[int]) -> None:
        stop_if_abandoned()
        self._engine.evaluate(self, self.held[: self.position] + _as_text(tokens))

    def logits(self) -> Logits:
        """Valid until the next `feed`, since no step is taken without this sequence."""
        return self.rows[self.position]

    @property
    def is_reading(self) -> bool:
        return len(self.held) < len(self.prompt)


class Engine:
    def __init__(self, file: Path, context: int, spec: ModelSpec) -> None:
        self.loaded = loaded = Loaded(file, context, spec)
        self.steps = 0
        self._is_strict = spec.strict
        self._memory = llama_cpp.llama_get_memory(loaded.context)
        self._batch = llama_cpp.llama_batch_init(loaded.block, 0, 1)
        self._idle = [Sequence(self, number) for number in range(loaded.seats)]
        self._active: list[Sequence] = []
        self._changed = threading.Condition()
        self._shelf: dict[str, IO[bytes]] = {}
        room = min(shutil.disk_usage(tempfile.gettempdir()).free // 4, _MOST_SHELF_BYTES)
        self._shelf_size = min(room // (loaded.bytes_a_cell * context), _MOST_SHELVED)
        if spec.strict or loaded.gpu_layers or not loaded.can_rewind:
            self._shelf_size = 0  # A GPU evaluates a prompt faster than a disk gives it back.

    @contextmanager
    def seat(self, prompt: list[int], max_tokens: int) -> Iterator[Sequence]:
        """Waits until a sequence is free and the pool has room for the whole request."""
        text, cells = _as_text(prompt), self.loaded.cells
        need = min(len(prompt) + max_tokens + _CLOSING_MARKS, cells)
        with self._changed:
            self._changed.wait_for(lambda: self._idle and self._reserved() + need <= cells)
            sequence = min(self._idle, key=lambda idle: len(idle.held) - _shared(idle.held, text))
            self._take_prefix(sequence, text)
            self._idle.remove(sequence)
            self._active.append(sequence)
            sequence.reserved, sequence.failure = need, ""
            for other in self._idle:  # the longest idle first
                if self._reserved() + sum(len(idle.held) for idle in self._idle) > cells:
                    self._keep(other, 0)
            self._take_from_shelf(sequence)
        try:
            yield sequence
        finally:
            with self._changed:
                sequence.waiting = ""
                self._active.remove(sequence)
                self._idle.append(sequence)
                self._changed.notify_all()

    def evaluate(self, sequence: Sequence, text: str) -> None:
        """Returns when the sequence has the logits that follow `text`."""
        with self._changed:
            sequence.position = len(text)
            if sequence.held.startswith(text):
                return
            self._keep(sequence, _shared(sequence.held, text))
            sequence.waiting = text[len(sequence.held) :]
            if self.loaded.seats == 1 and self.loaded.can_rewind and not sequence.is_reading:
                room = min(self.loaded.cells - len(text), BLOCK - len(sequence.waiting))
                sequence.waiting += likely_sequel(text)[: max(room, 0)]
            while sequence.waiting:
                if all(active.waiting for active in self._active):
                    self._step()
                    self._changed.notify_all()
                else:
                    self._changed.wait()
        if sequence.failure:
            raise ModelCallError(sequence.failure)

    def shelve(self, sequence: Sequence) -> None:
        """Keep an evaluated prompt in a nameless file, for a later arm that begins with it."""
        if not self._shelf_size or len(sequence.prompt) - sequence.reused < BLOCK:
            return
        with self._changed, suppress(OSError):  # On a full disk it is only evaluated again.
            if len(self._shelf) >= self._shelf_size:
                # Arms go round the same incidents, so the oldest is the next to be needed.
                least_alike = min(self._shelf, key=lambda kept: _shared(kept, sequence.prompt))
                self._shelf.pop(least_alike).close()
            context, number = self.loaded.context, sequence.number
            state = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(context, number))()
            llama_cpp.llama_state_seq_get_data(context, state, len(state), number)
            file = tempfile.TemporaryFile()  # noqa: SIM115 - the shelf closes it
            file.write(state)
            self._shelf[sequence.prompt] = file

    def close(self) -> None:
        """After the requests under way have ended."""
        with self._changed:
            self._changed.wait_for(lambda: not self._active)
            for file in self._shelf.values():
                file.close()
            llama_cpp.llama_batch_free(self._batch)
            self.loaded.close()

    def _reserved(self) -> int:
        """Shared cells count once for each holder, so the pool can never run out."""
        return sum(active.reserved for active in self._active)

    def _keep(self, sequence: Sequence, count: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, sequence.number, count or -1, -1)
        sequence.held = sequence.held[:count]

    def _take_prefix(self, sequence: Sequence, prompt: str) -> None:
        """The longest start of `prompt` that any sequence holds. Its last token is left to do."""
        known = prompt[:-1] if self.loaded.can_rewind else ""
        everyone = (sequence, *self._active, *self._idle)
        donor = max(everyone, key=lambda other: _shared(other.held, known))
        count = _shared(donor.held, known)
        if self._is_strict:
            # Rounding depends on how tokens were batched, so keep only the batches that a
            # cold start would compute in the same way.
            count = min(count, len(donor.prompt)) // BLOCK * BLOCK
        self._keep(sequence, count if donor is sequence else 0)
        if donor is not sequence:
            llama_cpp.llama_memory_seq_cp(self._memory, donor.number, sequence.number, 0, count)
        sequence.prompt, sequence.held, sequence.reused = prompt, prompt[:count], count

    def _take_from_shelf(self, sequence: Sequence) -> None:
        known = sequence.prompt[:-1]
        kept = max(self._shelf, key=lambda prompt: _shared(prompt, known), default="")
        if (count := _shared(kept, known)) < sequence.reused + BLOCK:
            return
        self._shelf[kept].seek(0)
        saved = self._shelf[kept].read()
        state = (ctypes.c_uint8 * len(saved)).from_buffer_copy(saved)
        context, number = self.loaded.context, sequence.number
        has_room = llama_cpp.llama_state_seq_set_data(context, state, len(state), number)
        sequence.held, sequence.reused = kept, count if has_room else 0
        self._keep(sequence, sequence.reused)

    def _step(self) -> None:
        """Every reply's new tokens, and as much of the oldest new prompt as fits. Prompts go one
        by one, so that each finds what those before it have evaluated."""
        batch, rows = self._batch, []
        batch.n_tokens = 0
        writing = [sequence for sequence in self._active if not sequence.is_reading]
        reading = [sequence for sequence in self._active if sequence.is_reading][:1]
        for sequence in reading:
            if len(sequence.held) == sequence.reused:
                self._take_prefix(sequence, sequence.prompt)
                sequence.waiting = sequence.prompt[sequence.reused :]
        for sequence in writing + reading:
            taken = sequence.waiting[: self.loaded.block - batch.n_tokens]
            for place, token in enumerate(taken, start=len(sequence.held)):
                index, batch.n_tokens = batch.n_tokens, batch.n_tokens + 1
                batch.token[index], batch.pos[index] = ord(token), place
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, sequence.number
                batch.logits[index] = is_needed = place + 1 >= sequence.position
                rows += [(sequence, place + 1, index)] if is_needed else []
            sequence.held, sequence.waiting = sequence.held + taken, sequence.waiting[len(taken) :]
            sequence.rows = {}
        self.steps += 1
        if code := llama_cpp.llama_decode(self.loaded.context, batch):
            for sequence in self._active:
                self._keep(sequence, 0)
                sequence.waiting = ""
                sequence.failure = f"llama.cpp could not evaluate the model (code {code})."
            return
        for sequence, position, index in rows:
            pointer = llama_cpp.llama_get_logits_ith(self.loaded.context, index)
            sequence.rows[position] = np.ctypeslib.as_array(pointer, (self.loaded.vocabulary_size,))


def _as_text(tokens: list[int]) -> str:
    return "".join(map(chr, tokens))


def _shared(text: str, other: str) -> int:
    if text.startswith(other) or other.startswith(text):
        return min(len(text), len(other))
    return len(os.path.commonprefix([text, other]))  # noqa: RUF071 - not paths
