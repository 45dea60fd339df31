"""The backend for OpenAI-compatible servers, such as llama-server, vLLM and Ollama."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel

from rca_pipeline.core.files import digest
from rca_pipeline.core.messages import warn
from rca_pipeline.core.text import printable
from rca_pipeline.llm import backend, dialect
from rca_pipeline.llm.cache import Cache
from rca_pipeline.llm.connections import Connections, NoReplyError, PassingError, RefusedError
from rca_pipeline.study.models import ModelSpec

Result = TypeVar("Result")

_OVERFLOW = re.compile(r"context[ _](size|length|window)|maximum context|too long", re.IGNORECASE)
_SPENT_ON_THINKING = "output limit was reached"
_WORD = re.compile(r"(\w)(?!\1)\w")
_LARGE_PIECE = re.compile(r"[^\W\d_]+|\d{1,3}")
_MOST_CHARACTERS_A_TOKEN = 6
_COUNTING_SLACK = 0.9
_ROOM_TO_THINK = 2048
_MATCH_CONTEXTS = (
    "Raise its context (Ollama: OLLAMA_CONTEXT_LENGTH), or lower the model's to match."
)


class _Count(BaseModel):
    tokens: int


class ServerBackend:
    """What the server said of itself and its token counts are kept, so a replay needs no server."""

    def __init__(self, spec: ModelSpec, notes: Cache) -> None:
        self._spec = spec
        self._notes = notes
        self._key = digest(spec.url[0], spec.name, spec.context)
        self._connections = Connections(spec)
        self._dialect = dialect.Dialect(spec)
        self._is_new = not notes.holds(self._key)
        self._starting = threading.Lock()
        self._is_checked = self._has_thought = False

    @cached_property
    def _facts(self) -> dialect.ServerFacts:
        return self._notes.remember(self._key, dialect.ServerFacts, self._discover)

    def describe(self) -> backend.Description:
        facts = self._facts
        is_cramped = not self._spec.context and facts.context < backend.STUDY_CONTEXT
        return backend.Description(
            weights=facts.weights, context=facts.context, is_cramped=is_cramped
        )

    def forget(self) -> None:
        """Have the next run ask the server about itself again."""
        self._notes.forget(self._key)

    def count(self, chat: backend.Chat) -> int:
        if not self._facts.tokenizer:
            return backend.most_tokens(chat)

        def ask() -> _Count:
            self.start()
            return _Count(tokens=dialect.count_tokens(self._connections, self._facts, chat))

        return self._notes.remember(digest(self._facts.weights, chat), _Count, ask).tokens

    def start(self) -> None:
        with self._starting:
            if self._is_checked:
                return
            self._confirm_facts()
            try:
                # A server that takes a key charges for the probes, so it gets them once.
                probed = digest(self._key, self._facts, self._spec.extra_body)
                if not (self._spec.api_key_env and self._notes.holds(probed)):
                    _or_unusable(self._check_sanity)
                    _or_unusable(self._check_context)
                    self._notes.write(probed, self._facts)
            except backend.ModelUnusableError:
                if self._is_new:  # It will be mended, and may then have more to tell.
                    self.forget()
                raise
            self._is_checked, self._is_new = True, False

    def complete(self, request: backend.Request) -> backend.Completion:
        try:
            completion = self._structured(request) if request.schema else self._call(request)
        except RefusedError as error:
            # We counted the prompt, and it fits the context that the study gives the model.
            remedy = f" {_MATCH_CONTEXTS}" if _OVERFLOW.search(error.said) else ""
            raise RefusedError(f"{error}{remedy}") from None
        except NoReplyError as error:
            self._call(backend.SANITY_REQUEST)  # If this fails too, the trouble is the server's.
            raise backend.SilenceError(f"{error} The server answers other questions.") from None
        least = _fewest_tokens(request.chat)
        if self._facts.tokenizer:
            least = int(self.count(request.chat) * _COUNTING_SLACK)
        if completion.prompt_tokens < least:
            raise backend.ModelCallError(
                f"The server truncated the prompt: it read {completion.prompt_tokens} tokens of at "
                f"least {least}. {_MATCH_CONTEXTS}"
            )
        self._check_thinking(request, completion)
        return completion

    def close(self) -> None:
        self._connections.close()
        self._is_checked = False

    def _discover(self) -> dialect.ServerFacts:
        return _or_unusable(lambda: dialect.discover(self._connections, self._spec))

    def _confirm_facts(self) -> None:
        """Answers of today's server must not be filed under what it served yesterday."""
        known, today = self._facts, self._discover()
        if today != known:
            self._notes.write(self._key, today)
            raise backend.ModelUnusableError(
                f"{self._spec.url[0]} has changed its model or its context since the last run. "
                "Run again to use it as it is now."
            )

    def _check_sanity(self) -> None:
        reply = self._call(backend.SANITY_REQUEST)
        if reply.cut_off and not (reply.text or reply.reasoning):  # It thinks out of sight.
            room = min(_ROOM_TO_THINK, self._facts.context // 2)
            reply = self._call(replace(backend.SANITY_REQUEST, max_tokens=room))
        if not reply.insanity:
            return
        complaint = printable(f"{self._spec.url[0]} {reply.insanity}.")
        said = reply.text + reply.reasoning
        if not _WORD.search(said) and (said or not reply.cut_off):
            raise backend.ModelUnusableError(
                f"{complaint} Check the server's weights and chat template."
            )
        warn(f"{complaint} Going on, but check that it is the model you meant.")

    def _check_thinking(self, request: backend.Request, completion: backend.Completion) -> None:
        """Servers ignore a switch that they do not know, and the arm would then belie its name."""
        has_thought = bool(completion.reasoning.strip() or completion.reasoning_tokens)
        remedy = "Remove thinking, and give this server's own switch in extra_body."
        if request.thinking == "off" and has_thought:
            raise backend.ModelCallError(f"The model thought although thinking is off. {remedy}")
        # Anthropic tells nothing of a thought, but it refuses a switch that it will not follow.
        self._has_thought |= has_thought or "thinking" in completion.engine["sent"]
        is_free = not (request.schema or completion.cut_off)
        if request.thinking not in (None, "off") and is_free and not self._has_thought:
            problem = "the model did not think although thinking is on"
            raise backend.ModelSetupError(problem, place=self._spec.url[0], remedy=remedy)

    def _check_context(self) -> None:
        """Ollama names no context, and drops what exceeds it. So send it a full one."""
        url, context = self._spec.url[0], self._facts.context
        if self.describe().is_cramped:
            warn(
                f"{url} has a context of {context} tokens, and prompts are "
                "cut to fit. If you raise it, set the model's context too, so that arms rerun."
            )
        if self._facts.tokenizer:
            return
        words = int(context * _COUNTING_SLACK)
        try:
            read = self._tokens_read(
                backend.Request([{"role": "user", "content": " test" * words}], 1)
            )
        except RefusedError as error:
            problem = f"the server refused a prompt of {words} tokens ({error})"
            raise backend.ModelSetupError(problem, place=url, remedy=_MATCH_CONTEXTS) from None
        if read < words * _COUNTING_SLACK:
            problem = f"the server truncated a prompt of {words} tokens to {read}"
            raise backend.ModelSetupError(problem, place=url, remedy=_MATCH_CONTEXTS)

    def _tokens_read(self, filler: backend.Request) -> int:
        try:
            return self._call(filler).prompt_tokens
        except (RefusedError, NoReplyError) as error:
            if _OVERFLOW.search(str(error)):
                raise
        # Some servers will not write a reply of one token.
        return self._call(replace(filler, max_tokens=16)).prompt_tokens

    def _structured(self, request: backend.Request) -> backend.Completion:
        """Once the schema has been shown, a reply without its form is the model's own."""
        completion, schema = self._call(request), request.schema or {}
        is_fair = completion.cut_off or completion.engine["sent"]["schema_in_prompt"]
        if is_fair or dialect.has_form(completion.text, schema):
            return completion
        shown = self._call(request, "prompt alone")
        if dialect.has_form(shown.text, schema):
            self._dialect.put_schema_in("prompt alone")
        return shown

    def _call(
        self, request: backend.Request, place: dialect.SchemaPlace | None = None
    ) -> backend.Completion:
        body = self._dialect.body(request, self._facts, place)

        def read(url: str, reply: Any) -> backend.Completion:
            try:
                completion = dialect.read_reply(reply, request)
            except ValueError as error:
                raise PassingError(self._connections.without_key(f"{url} sent {error}")) from None
            if completion.is_empty:
                raise NoReplyError(f"{url} sent an empty reply.")
            completion.engine = {
                "model": self._facts.name,
                "backend": url,
                **dialect.sent(body, request),
            }
            return completion

        try:
            completion: backend.Completion = self._connections.ask("/chat/completions", body, read)
        except RefusedError as error:
            if _SPENT_ON_THINKING in error.said:
                choice = {"message": {}, "finish_reason": "length"}
                usage = {"completion_tokens": request.max_tokens}
                return read(self._spec.url[0], {"choices": [choice], "usage": usage})
            if not _OVERFLOW.search(error.said):
                self._dialect.learn(error.said, body)
            if self._dialect.body(request, self._facts, place) == body:
                raise
            return self._call(request, place)
        return completion


def _fewest_tokens(chat: backend.Chat) -> int:
    """Errs low: a word or three digits is a token at least, and signs are free."""
    text = " ".join(turn["content"] for turn in chat)
    return min(len(_LARGE_PIECE.findall(text)), len(text) // _MOST_CHARACTERS_A_TOKEN)


def _or_unusable(step: Callable[[], Result]) -> Result:
    try:
        return step()
    except RefusedError as error:
        remedy = "It runs, and refused the request: check the model's url, name and extra_body."
        raise backend.ModelUnusableError(f"{error} {remedy}") from None
    except (backend.ModelCallError, backend.SilenceError) as error:
        raise backend.ModelUnusableError(
            f"{error} Check that the server runs, and the model's url."
        ) from None
