"""What every model is asked and answers, and how a call can fail."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import BaseModel, BeforeValidator

from rca_pipeline.core.domain import Message, Status, ToolCall, Usage
from rca_pipeline.core.messages import RunError, UserError
from rca_pipeline.study.models import Thinking

Chat = list[dict[str, Any]]
Schema = dict[str, Any]

STUDY_CONTEXT = 14_848
SANITY_QUESTION = "What is the capital of France? Answer in one word."
_FINAL_CHANNEL = re.compile(r"<\|channel\|>final.*?<\|message\|>")
_CHANNEL_MARKS = re.compile(r"<\|channel\|>.*?<\|message\|>|<\|end\|>|<\|start\|>assistant")
_SMALL_PIECE = re.compile(r"[A-Za-z]{1,4}|\S|\n")
_TURN_MARKERS = 8
_CONTROL_TOKEN = re.compile(
    r"<[|\uff5c][^\s<>]{1,40}>|</?(?:s|think|bos|eos|start_of_turn|end_of_turn)>|\[/?INST\]"
    r"|</?tool_(?:call|response)>"
)


class ModelUnusableError(RunError):
    """No further call can succeed, so the work that needs this model should stop."""


class ModelSetupError(ModelUnusableError, UserError):
    """The model is unusable because of something in the study file."""


class ModelCallError(RunError):
    """The infrastructure failed for one call. Nothing is cached, so a later run tries again."""

    status: ClassVar[Status] = "not_run"


class BudgetSpentError(ModelCallError):
    """The study's budget allows no further call."""


class NoAnswerError(Exception):
    """The model worked and gave nothing usable. That is a result, with its own status."""

    status: ClassVar[Status]


class ContextOverflowError(NoAnswerError):
    status = "context_overflow"


class TokenLimitError(NoAnswerError):
    status = "token_limit"


class UnparseableError(NoAnswerError):
    status = "unparseable"


class SilenceError(NoAnswerError):
    """The server works, and this call ran out of time or got no word."""

    status = "error"


@dataclass(frozen=True)
class Style:
    opening: str
    closing: str
    lead_in: str
    """What stands between the closing and the reply."""
    is_obligatory: bool = False
    """Whether every reply must start with the opening or the lead-in."""

    def split(self, output: str) -> tuple[str, str] | None:
        """The reasoning and the reply, if the output is in this style."""
        if self.is_obligatory:
            if not output.startswith("<|channel|>"):
                return None
            before, _, reply = _FINAL_CHANNEL.sub("\0", output, 1).partition("\0")
            return _CHANNEL_MARKS.sub("\n", before).strip(), reply.strip()
        if not (output.startswith(self.opening) or self.closing in output):
            return None
        reasoning, _, reply = output.removeprefix(self.opening).partition(self.closing)
        return reasoning.strip(), reply.strip()


THINK_TAGS = Style("<think>", "</think>", "\n\n")
MISTRAL = Style("[THINK]", "[/THINK]", "")
GPT_OSS = Style(
    "<|channel|>analysis<|message|>",
    "<|end|>",
    "<|start|>assistant<|channel|>final<|message|>",
    is_obligatory=True,
)
STYLES = (GPT_OSS, THINK_TAGS, MISTRAL)


def style_of(chat_template: str) -> Style | None:
    """None for a model that does not think."""
    if "<|channel|>" in chat_template:
        return GPT_OSS
    for style in (THINK_TAGS, MISTRAL):
        if style.opening in chat_template or style.closing in chat_template:
            return style
    return None


def template_switches(thinking: object) -> dict[str, object]:
    """The variables by which chat templates turn thinking on and off."""
    return {} if thinking is None else {"enable_thinking": thinking != "off"}


@dataclass(frozen=True)
class Request:
    chat: Chat
    max_tokens: int
    schema: Schema | None = None
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    thinking: Thinking = None
    tools: tuple[Schema, ...] = ()
    """The model's own kind of tools, in OpenAI's form. They are shown in every turn."""
    may_call: bool = False


SANITY_REQUEST = Request([{"role": "user", "content": SANITY_QUESTION}], max_tokens=96)
"""Put to a model before its first real call, since corrupt weights still load."""


def whole_characters(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which JSON can spell and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_Text = Annotated[
    str, BeforeValidator(lambda given: whole_characters(given) if type(given) is str else given)
]


class Completion(BaseModel):
    text: _Text
    reasoning: _Text = ""
    call: ToolCall | None = None
    cut_off: bool = False
    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int | None = None
    reused_tokens: int = 0
    """The prompt tokens that needed no evaluating, because an earlier call shared them."""
    seconds: float = 0.0
    engine: dict[str, Any] = {}
    """How it was computed; a replay reports this and not today's settings."""

    @property
    def usage(self) -> Usage:
        return Usage(calls=1, **self.model_dump(include=set(Usage.model_fields)))

    @property
    def is_empty(self) -> bool:
        """It ended of itself without a word, as overloaded servers and gateways do."""
        return not (self.text or self.reasoning or self.call or self.cut_off)

    @property
    def insanity(self) -> str:
        """What is wrong with it as the reply to the sanity question, or nothing."""
        said = f"{self.reasoning} {self.text}".casefold()
        if "paris" in said or (self.cut_off and not self.text and "france" in said):
            return ""
        shown = (self.text or self.reasoning)[:60]
        return f"failed the sanity check: to '{SANITY_QUESTION}' it answered {shown!r}"


class Description(BaseModel):
    weights: str
    """Changes with the weights or the chat template."""
    context: int
    is_cramped: bool = False
    """The context is below the usual one only because of how a server was started."""


class Backend(Protocol):
    def describe(self) -> Description:
        """Like `count`, this loads no weights, and asks a server only what it never asked."""

    def count(self, chat: Chat) -> int: ...

    def start(self) -> None:
        """Get ready for `complete`, and check that the model answers sanely."""

    def complete(self, request: Request) -> Completion: ...

    def close(self) -> None: ...


def as_chat(messages: Sequence[Message], *, has_tools: bool = False) -> Chat:
    """Turns that suit any chat template: roles alternate, and a tool's result comes from the user
    unless it answers a call of the model's own kind."""
    chat: Chat = []
    for before, message in zip([None, *messages], messages, strict=False):
        role = "user" if message.role == "tool" else message.role
        # A log line that spells a control token must not end the turn.
        content = _CONTROL_TOKEN.sub(lambda found: f"{found[0][0]} {found[0][1:]}", message.content)
        content = whole_characters(content)
        if has_tools and message.role == "tool" and before and before.tool_calls:
            call, number = before.tool_calls[0], f"call{len(chat):05}"  # Mistral wants nine signs.
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            chat[-1]["tool_calls"] = [{"id": number, "type": "function", "function": function}]
            chat.append({"role": "tool", "content": content, "tool_call_id": number})
        elif chat and role in (chat[-1]["role"], chat[-1]["role"].replace("tool", "user")):
            chat[-1]["content"] += f"\n\n{content}"
        else:
            chat.append({"role": role, "content": content})
    return chat


def most_tokens(chat: Chat) -> int:
    """For when no tokenizer is at hand. Each digit and each sign is a token, so it errs high."""
    texts = (f"{turn['content']}{turn.get('tool_calls', '')}" for turn in chat)
    return sum(len(_SMALL_PIECE.findall(text)) + _TURN_MARKERS for text in texts)


def split_reasoning(output: str) -> tuple[str, str]:
    """A thinking model's reasoning, and its reply. Unfinished reasoning has no reply."""
    output = output.strip()
    if not output.startswith("{"):
        for style in STYLES:
            if parts := style.split(output):
                return parts
    return "", output


def split_call(reply: str) -> tuple[str, ToolCall | None]:
    """A reply's words, and the first tool call that it spells in JSON, whatever marks it."""
    for start in re.finditer(r'(?:<tool_call>|\[TOOL_CALLS\]\s*\[)?\s*(?=\{\s*"name")', reply):
        with suppress(ValueError, KeyError):
            call, _ = json.JSONDecoder().raw_decode(reply, start.end())
            arguments = call["arguments"] if "arguments" in call else call["parameters"]
            return reply[: start.start()].strip(), ToolCall(name=call["name"], arguments=arguments)
    return reply, None
