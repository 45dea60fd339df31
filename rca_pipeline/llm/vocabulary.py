"""A GGUF file's tokenizer and chat template, read without its weights."""

import ctypes
import json
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

import llama_cpp
from jinja2 import TemplateError
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from llguidance import LLTokenizer
from llguidance.llamacpp import lltokenizer_from_vocab

from rca_pipeline.core.domain import Message, ToolCall
from rca_pipeline.llm import backend
from rca_pipeline.llm.backend import Chat, ModelSetupError, Schema
from rca_pipeline.study.models import Thinking

_LONGEST_TOKEN = 1024


class _DatelessFormatter(Jinja2ChatFormatter):
    @staticmethod
    def strftime_now(f: str) -> str:
        """Llama 3's template prints today's date, which would change its answers daily."""
        return "unknown"


def unloadable(file: Path) -> ModelSetupError:
    return ModelSetupError(
        "llama.cpp cannot load this model",
        file=file,
        remedy="Check that it is a whole GGUF file, and that it and its context fit in memory. "
        "If the GPU is too small, lower gpu_layers.",
    )


class Vocabulary:
    def __init__(self, file: Path) -> None:
        self._file = file
        try:
            with redirect_stderr(StringIO()):  # It warns of a context that this does not have.
                self._llama = llama_cpp.Llama(str(file), verbose=False, vocab_only=True)
        except ValueError:
            raise unloadable(file) from None
        self._vocab = llama_cpp.llama_model_get_vocab(self._llama.model)
        metadata = self._llama.metadata
        template = metadata.get("tokenizer.chat_template")
        if not template:
            remedy = "Choose the instruct or chat version of the model."
            raise ModelSetupError("has no chat template", file=file, remedy=remedy)
        self.style = backend.style_of(template)
        self.can_think = self.style is not None
        self.size = self._llama.n_vocab()
        ends = (self._llama.token_eos(), self._llama.token_bos())
        last, first = (self.text([token]) if token >= 0 else "" for token in ends)
        self._formatter = _DatelessFormatter(template, eos_token=last, bos_token=first)

    @cached_property
    def trained_context(self) -> int:
        metadata = self._llama.metadata
        return int(metadata[f"{metadata['general.architecture']}.context_length"])

    @cached_property
    def for_grammars(self) -> LLTokenizer:
        # llguidance calls a deprecated function once for each token.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return lltokenizer_from_vocab(self._vocab)

    @cached_property
    def can_call(self) -> bool:
        """Whether its template shows tools, and writes a call in a way that we can read."""
        call = ToolCall(name="sample_tool", arguments={"node": "a"})
        exchange = [
            Message(role="user", content="Look."),
            Message(role="assistant", content="", tool_calls=(call,)),
            Message(role="tool", content="Seen."),
        ]
        written = self.prompt(backend.as_chat(exchange, has_tools=True))
        return "tools" in self._formatter.template and backend.split_call(written)[1] == call

    def prompt(self, chat: Chat, thinking: Thinking = None, tools: Sequence[Schema] = ()) -> str:
        switches: dict[str, Any] = backend.template_switches(thinking) | {
            "tools": list(tools) or None
        }
        try:
            return self._formatter(messages=list(map(self._as_templated, chat)), **switches).prompt
        except (ValueError, TemplateError) as error:
            if len(chat) < 2 or chat[0]["role"] != "system":
                problem = f"its chat template fails ({error})"
                raise ModelSetupError(
                    problem, file=self._file, remedy="Try another GGUF."
                ) from None
        # Some templates know no system role.
        opening = f"{chat[0]['content']}\n\n{chat[1]['content']}"
        return self.prompt([{"role": "user", "content": opening}, *chat[2:]], thinking, tools)

    def prompt_tokens(
        self, chat: Chat, thinking: Thinking = None, tools: Sequence[Schema] = ()
    ) -> list[int]:
        tokens, first = self.tokens(self.prompt(chat, thinking, tools)), self._llama.token_bos()
        lacks_first = llama_cpp.llama_vocab_get_add_bos(self._vocab) and tokens[:1] != [first]
        return [first, *tokens] if lacks_first else tokens

    def count(self, chat: Chat) -> int:
        return len(self.prompt_tokens(chat))

    def tokens(self, text: str) -> list[int]:
        return self._llama.tokenize(text.encode(errors="replace"), add_bos=False, special=True)

    def text(self, tokens: list[int]) -> str:
        return b"".join(map(self._piece, tokens)).decode(errors="replace")

    def ends_turn(self, token: int) -> bool:
        return bool(llama_cpp.llama_vocab_is_eog(self._vocab, token))

    def _piece(self, token: int) -> bytes:
        # Llama.detokenize garbles tokens of more than 32 bytes.
        buffer = ctypes.create_string_buffer(_LONGEST_TOKEN)
        size = llama_cpp.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, True)
        return buffer.raw[:size]

    def _as_templated(self, turn: dict[str, Any]) -> Any:
        """Templates take a call's arguments parsed. SmolLM3's wants the whole call in the text."""
        if "tool_calls" not in turn:
            return turn
        (call,) = turn["tool_calls"]
        function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        if "tool_calls" in self._formatter.template:
            return turn | {"tool_calls": [call | {"function": function}]}
        written = f"{turn['content']}\n<tool_call>\n{json.dumps(function)}\n</tool_call>"
        return turn | {"content": written.lstrip()}
