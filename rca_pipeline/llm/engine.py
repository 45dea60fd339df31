"""Loaded weights, and two ways to compute less with them.

A prompt skips the prefix that it shares with the last call. And where a reply repeats earlier
text, as a restatement does, the likely next tokens are evaluated in one batch ahead of need.
"""

import os
from pathlib import Path

import llama_cpp
import numpy as np
import psutil
from numpy.typing import NDArray

from rca_pipeline.core.progress import console
from rca_pipeline.llm.errors import ModelCallError
from rca_pipeline.llm.vocabulary import load_llama
from rca_pipeline.study.models import ModelSettings

Logits = NDArray[np.float32]
BLOCK = 256
# On a CPU a wrong guess costs more than a right one saves, so only long matches guess far.
_GUESS_AFTER_MATCH = {128: 63, 32: 7, 16: 3, 4: 1}


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)


def likely_sequel(text: str) -> str:
    """What followed the end of `text` when it came before; the longer the match, the more."""
    for length, guess in _GUESS_AFTER_MATCH.items():
        if (found := text.find(text[-length:], 0, -1)) >= 0:
            return text[found + length :][:guess]
    return ""


def gpu_layers(asked: int | None) -> int:
    """The layers that really go to a GPU: by default all, if this build finds one."""
    if llama_cpp.llama_supports_gpu_offload():
        return -1 if asked is None else asked
    if asked:
        console.print(
            f"Warning: gpu_layers is {asked}, but this build of llama-cpp-python finds no GPU, so "
            "the model runs on the CPU. docs/models.md says how to build it for one."
        )
    return 0


def load_weights(
    file: Path, context: int, settings: ModelSettings, *, is_batch: bool = False
) -> tuple[llama_cpp.Llama, dict[str, object]]:
    """The loaded model, and how it was loaded, for an attempt's provenance."""
    threads, layers = settings.threads or usable_cores(), gpu_layers(settings.gpu_layers)
    if (flash := settings.flash_attention) is None:
        # Without it, each token of a batch pays for the tokens of all other requests.
        flash = is_batch or bool(layers)
    llama = load_llama(
        file,
        n_ctx=context,
        n_batch=BLOCK,
        n_threads=threads,
        n_threads_batch=threads,
        n_gpu_layers=layers,
        flash_attn=flash,
        type_k=getattr(llama_cpp, f"GGML_TYPE_{settings.key_cache.upper()}"),
    )
    return llama, {
        "backend": f"llama-cpp-python {llama_cpp.__version__}",
        "threads": threads,
        "gpu_layers": layers,
        "flash_attention": flash,
        "key_cache": settings.key_cache,
    }


def can_rewind(llama: llama_cpp.Llama) -> bool:
    """A recurrent layer keeps one state, so no earlier prefix can be gone back to."""
    model = llama.model
    return not (llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model))


class Engine:
    """Tokens are held as strings, one character each, which Python compares and searches fast."""

    def __init__(self, file: Path, context: int, settings: ModelSettings) -> None:
        self._llama, self.facts = load_weights(file, context, settings)
        self._can_rewind = can_rewind(self._llama)
        self._memory = llama_cpp.llama_get_memory(self._llama.ctx)
        self._batch = llama_cpp.llama_batch_init(BLOCK, 0, 1)
        self._strict = settings.strict
        self._whole_blocks = 0
        self._fed = self._ahead = ""

    def begin(self, prompt: list[int]) -> int:
        """Evaluate a prompt, and return how many of its tokens were already in place."""
        text = _as_text(prompt)
        shared = _shared(self._fed, text[:-1]) if self._can_rewind else 0
        if self._strict:
            # Rounding depends on how tokens were batched, so keep only the batches that a
            # cold start would compute in the same way.
            shared = min(shared // BLOCK, self._whole_blocks) * BLOCK
        if not shared:
            llama_cpp.llama_memory_clear(self._memory, False)
        self._fed, self._whole_blocks = text[:shared], shared // BLOCK
        self._evaluate(text[shared:], "")
        self._whole_blocks = len(text) // BLOCK
        return shared

    def feed(self, tokens: list[int]) -> None:
        text = _as_text(tokens)
        foreseen = _shared(text, self._ahead)
        self._fed, self._ahead = self._fed + text[:foreseen], self._ahead[foreseen:]
        if new := text[foreseen:]:
            room = min(self._llama.n_ctx() - len(self._fed), BLOCK) - len(new)
            guess = likely_sequel(self._fed + new) if self._can_rewind and room > 0 else ""
            self._evaluate(new, guess[:room])

    def logits(self) -> Logits:
        """For the token after those fed so far."""
        pointer = llama_cpp.llama_get_logits_ith(self._llama.ctx, -1 - len(self._ahead))
        return np.ctypeslib.as_array(pointer, shape=(self._llama.n_vocab(),))

    def close(self) -> None:
        llama_cpp.llama_batch_free(self._batch)
        self._llama.close()

    def _evaluate(self, new: str, guess: str) -> None:
        start, text, batch = len(self._fed), new + guess, self._batch
        llama_cpp.llama_memory_seq_rm(self._memory, -1, start, -1)
        for offset in range(0, len(text), BLOCK):
            block = text[offset : offset + BLOCK]
            batch.n_tokens = len(block)
            for index, token in enumerate(block):
                batch.token[index], batch.pos[index] = ord(token), start + offset + index
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, 0
                batch.logits[index] = offset + index >= len(new) - 1
            if code := llama_cpp.llama_decode(self._llama.ctx, batch):
                raise ModelCallError(f"llama.cpp could not evaluate the model (code {code}).")
        self._fed, self._ahead = self._fed + new, guess


def _as_text(tokens: list[int]) -> str:
    return "".join(map(chr, tokens))


def _shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - not paths
