"""One attempt's calls to a model: counted before they are made, and added up afterwards."""

import json
import logging
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from operator import eq
from types import SimpleNamespace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError, create_model, model_validator

from rca_pipeline.core.domain import Message, Usage
from rca_pipeline.core.files import digest
from rca_pipeline.llm import backend
from rca_pipeline.llm.bounds import bounded, token_limit
from rca_pipeline.llm.models import Model
from rca_pipeline.study.models import Thinking

Answer = TypeVar("Answer", bound=BaseModel)

_THINKING_MARKS = 64
"""Tokens that a chat template may add to a prompt to turn thinking on or off."""
_TOOL_MARKS = 200
"""Tokens in which a chat template explains how tools are called."""
_FOR_PROGRAMMERS = re.compile(r" \[type=\w+, input_value=.*\n *For further information visit .*")
"""The tail of pydantic's errors. It names pydantic's version, and would change a call's key."""


class Session:
    """`say` and `ask` take `max_tokens` and `temperature` in place of the model's own, and a
    `sample` number that draws another reply to the same messages."""

    def __init__(self, model: Model, replicate: int = 1, thinking: Thinking = None) -> None:
        self.model = model
        self.replicate = replicate
        self.thinking = thinking or model.settings.thinking
        self.tools: tuple[backend.Schema, ...] = ()
        """Shown to the model in its own way. It may call one in `say(..., may_call=True)`."""
        self.completions: list[backend.Completion] = []
        self.transcript: list[Message] = []
        """All that was said. What a call repeats of the one before is there once."""
        self.latest: list[Message] = []
        """What the last `say` or `ask` added: its reply, after any earlier try and its error."""
        self._last_exchange: list[Message] = []

    @property
    def context(self) -> int:
        return self.model.description.context

    @property
    def max_tokens(self) -> int:
        return self.model.max_tokens

    @property
    def usage(self) -> Usage:
        return sum((made.usage for made in self.completions), Usage())

    @property
    def provenance(self) -> dict[str, Any]:
        sampling = self.model.settings.model_dump(
            include={"temperature", "top_p", "seed", "strict"}
        )
        if self.thinking:
            sampling["thinking"] = self.thinking
        if not self.completions:
            return sampling
        return {
            **self.model.description.model_dump(include={"weights", "context"}),
            "max_tokens": self.max_tokens,
            **sampling,
            **self.completions[-1].engine,
            "replies_cut_off": sum(made.cut_off for made in self.completions),
        }

    def count(self, messages: Sequence[Message]) -> int:
        """The tokens of these messages as a prompt."""
        count, marks = self.model.backend.count, _THINKING_MARKS if self.thinking else 0
        if self.tools:
            marks += count([{"role": "user", "content": json.dumps(self.tools)}]) + _TOOL_MARKS
        return count(backend.as_chat(messages, has_tools=bool(self.tools))) + marks

    def room_for(self, shape: type[BaseModel], *, max_tokens: int | None = None) -> int:
        """The tokens of the context that `ask` needs for its reply."""
        return token_limit(shape.model_json_schema(), max_tokens or self.max_tokens)

    def say(
        self, messages: Sequence[Message], *, max_tokens: int | None = None, **options: Any
    ) -> Message:
        """A free reply. One that the token limit cut short is returned as far as it got."""
        self.latest = []
        return self._reply(messages, [], max_tokens or self.max_tokens, **options)

    def ask(
        self,
        messages: Sequence[Message],
        shape: type[Answer],
        *,
        tries: int = 2,
        check: Callable[[Answer], Sequence[str]] = lambda answer: (),
        max_tokens: int | None = None,
        **options: Any,
    ) -> tuple[Answer, Message]:
        """A reply in `shape`, parsed and as written. The model does not see the schema, so the
        messages should explain its fields.

        While there are `tries` left, a reply that is invalid, or in which `check` finds flaws, is
        asked for again with the error. The reply with the fewest flaws stands, or else the later.
        """
        schema = bounded(shape.model_json_schema(), max_tokens or self.max_tokens)
        limit = self.room_for(shape, max_tokens=max_tokens)
        replies: list[Message] = []
        self.latest = []

        def reply_to(more: Sequence[Message]) -> str:
            replies.append(self._reply(messages, more, limit, schema, **options))
            return replies[-1].content

        try:
            _with_corrections(reply_to, shape, check, tries) if tries > 1 else reply_to([])
        except (backend.ContextOverflowError, backend.TokenLimitError):
            if not replies:
                raise
        valid, problem = [], ""
        for reply in replies:
            try:
                valid.append((shape.model_validate_json(reply.content, strict=True), reply))
            except ValidationError as error:
                problem = str(error)
        if not valid:
            raise backend.UnparseableError(f"The reply is invalid: {problem}"[:500])
        return min(reversed(valid), key=lambda tried: len(check(tried[0])))

    def _reply(
        self,
        given: Sequence[Message],
        corrections: Sequence[Message],
        limit: int,
        schema: backend.Schema | None = None,
        *,
        temperature: float | None = None,
        sample: int = 0,
        may_call: bool = False,
    ) -> Message:
        messages = [*given, *corrections]
        if (prompt := self.count(messages)) + limit > self.context:
            raise backend.ContextOverflowError(
                f"A prompt of {prompt} tokens and a reply of up to {limit} "
                f"exceed the context of {self.context}."
            )
        if isinstance(self.thinking, int) and self.thinking * 2 > self.max_tokens:
            raise backend.ModelSetupError(
                f"a budget of {self.thinking} is over half of a turn of {self.max_tokens} tokens",
                place="thinking",
                remedy=f"Lower it, or set the model's max_tokens to {self.thinking * 2} or more.",
            )
        settings, chat = self.model.settings, backend.as_chat(messages, has_tools=bool(self.tools))
        seed = int(digest(settings.seed, self.replicate, sample), 16) % 2**31
        sampling = settings.temperature if temperature is None else temperature, settings.top_p
        request = backend.Request(
            chat, limit, schema, *sampling, seed, self.thinking, self.tools, may_call
        )
        self.completions.append(made := self.model.complete(request))
        calls = (made.call,) if made.call else ()
        reply = Message(
            role="assistant", content=made.text, reasoning=made.reasoning, tool_calls=calls
        )
        repeated = takewhile(bool, map(eq, messages, self._last_exchange))
        self.transcript += [*messages[sum(repeated) :], reply]
        self.latest += [*corrections[-1:], reply]
        self._last_exchange = [*messages, reply]
        if made.cut_off and not calls and (schema or may_call or not made.text):
            detail = f"The model spent all {limit} tokens of a turn before its reply was whole."
            raise backend.TokenLimitError(detail)
        return reply


def _with_corrections(
    reply_to: Callable[[Sequence[Message]], str],
    shape: type[Answer],
    check: Callable[[Answer], Sequence[str]],
    tries: int,
) -> None:
    """Have instructor validate each reply, and carry on the conversation with the error.

    Its client is our own function, so every try goes through the call cache, to any backend.
    """
    import instructor
    from instructor.core import InstructorRetryException

    def create(messages: list[dict[str, Any]], **_: object) -> SimpleNamespace:
        more = [
            Message(role=turn["role"], content=_FOR_PROGRAMMERS.sub("", turn["content"]))
            for turn in messages
        ]
        message = SimpleNamespace(role="assistant", content=reply_to(more))
        return SimpleNamespace(choices=[SimpleNamespace(message=message, finish_reason="stop")])

    def passes(answer: Answer) -> Answer:
        if flaws := check(answer):
            raise ValueError("\n".join(flaws))
        return answer

    validators: dict[str, Any] = {"passes": model_validator(mode="after")(passes)}
    checked = create_model(shape.__name__, __base__=shape, __validators__=validators)
    logging.getLogger("instructor").setLevel(logging.CRITICAL)  # It logs what it also raises.
    try:
        asking: Any = instructor.patch(create=create, mode=instructor.Mode.JSON_SCHEMA)
        asking(response_model=checked, messages=[], max_retries=tries - 1)
    except InstructorRetryException as failure:
        with suppress(ValidationError):
            raise failure.__cause__ or failure from None
