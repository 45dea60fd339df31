"""How one server speaks: what it tells of its model beyond OpenAI's API, the form of request that
it accepts, which is learnt from its refusals, and its replies."""

import json
import re
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel

from rca_pipeline.core.domain import ToolCall
from rca_pipeline.core.files import digest
from rca_pipeline.core.messages import suggest, warn
from rca_pipeline.llm import backend
from rca_pipeline.llm.connections import Connections, RefusedError
from rca_pipeline.study.models import ModelSpec

Body = dict[str, Any]
SchemaPlace = Literal["json_schema", "json_object", "prompt", "prompt alone"]
# top_p is first, because a server that refuses it beside temperature names both.
_DISPENSABLE = ("top_p", "temperature", "seed")
_UNWANTED = re.compile(
    r"support|unknown|unrecogni[sz]ed|unexpected|extra|permitted|not allowed|deprecated|cannot"
    r"|\bonly\b|\bboth\b|greedy|not accept|forbidden|invalid (parameter|field|key)",
    re.IGNORECASE,
)
_ABOUT_FORMAT = re.compile(r"response.(format|schema)|json.schema|json.object", re.IGNORECASE)
_LLAMA_CPP_PYTHON = "Input should be 'text' or 'json_object'"
_LEAST_ANTHROPIC_BUDGET = 1024
_BUDGETS = {"llama-server": "thinking_budget_tokens", "vllm": "thinking_token_budget"}
_FENCED = re.compile(r"```(?:json)?\s*(\{.*\})\s*```", re.DOTALL)
_FINISHED = {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call"}
_CUT_OFF = {"length", "model_length", "max_tokens", "model_context_window_exceeded"}
_WITHHELD = {"content_filter", "refusal"}


class ServerFacts(BaseModel):
    name: str
    weights: str
    context: int
    tokenizer: Literal["llama-server", "vllm"] | None
    """Whose way of counting tokens it offers."""


def discover(connections: Connections, spec: ModelSpec) -> ServerFacts:
    listed = _optional(connections, "/models").get("data") or []
    served = {model["id"]: model for model in listed if isinstance(model, dict) and "id" in model}
    deployment = re.search(r"/openai/deployments/([^/?]+)", spec.url[0])
    given = spec.name or (deployment[1] if deployment else None)
    name = given or next(iter(served), None)
    if name is None or (not given and len(served) > 1):
        remedy = f"Add name. {suggest('', served)}" if served else "Add name, and check the url."
        raise backend.ModelSetupError(
            "which model to use is not clear", place=spec.url[0], remedy=remedy
        )
    entry = served.get(name, {})
    properties = _optional(connections, "/../props")
    sizes = [model.get("meta") for model in served.values()]
    if properties.get("role") == "router":  # Its list changes as models are loaded and unloaded.
        properties, sizes = _optional(connections, f"/../props?model={quote(name, safe='')}"), []
    tokenizer: Any = None
    # A server that names no weights is known only by its address and the model's name.
    weights, limit = digest(spec.url[0], name), None
    if settings := properties.get("default_generation_settings"):
        tokenizer, limit = "llama-server", settings.get("n_ctx")
        weights = digest(name, properties.get("model_path"), properties.get("chat_template"), sizes)
    elif "max_model_len" in entry:
        tokenizer, limit = "vllm", entry["max_model_len"]
        weights = digest(name, entry.get("root"))
    if limit and spec.context and spec.context > limit:
        problem = f"the server's context is {limit} tokens, and the model's is {spec.context}"
        raise backend.ModelSetupError(
            problem, place=spec.url[0], remedy="Raise the one or lower the other."
        )
    context = spec.context or min(limit or backend.STUDY_CONTEXT, backend.STUDY_CONTEXT)
    facts = ServerFacts(name=name, weights=weights, context=context, tokenizer=tokenizer)
    if tokenizer and not _can_count(connections, facts):
        facts.tokenizer = None
    return facts


def _can_count(connections: Connections, facts: ServerFacts) -> bool:
    """A gateway may pass on what its server says of itself, and not the tokenizer's routes."""
    try:
        return count_tokens(connections, facts, [{"role": "user", "content": "Hello"}]) > 0
    except (RefusedError, backend.ModelSetupError):
        return False


def count_tokens(connections: Connections, facts: ServerFacts, chat: backend.Chat) -> int:
    question: dict[str, Any] = {"model": facts.name, "messages": chat}
    try:
        if facts.tokenizer == "llama-server":
            rendered = connections.ask("/../apply-template", question)
            question = {"model": facts.name, "content": rendered["prompt"], "add_special": True}
        return len(connections.ask("/../tokenize", question)["tokens"])
    except (KeyError, TypeError):
        raise RefusedError("The server's count of tokens could not be read.") from None


def _optional(connections: Connections, path: str) -> dict[str, Any]:
    try:
        body = connections.ask(path)
    except RefusedError:
        return {}
    return body if isinstance(body, dict) else {}


class Dialect:
    """It starts as OpenAI's classic chat API. Each change is announced, and recorded by `sent`."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._limit_name = "max_tokens"
        self._refused: set[str] = set()
        self._thinks_adaptively = False
        self.schema_place: SchemaPlace = "json_schema"

    def body(
        self, request: backend.Request, facts: ServerFacts, place: SchemaPlace | None = None
    ) -> Body:
        body: Body = {"model": facts.name, "messages": request.chat}
        body[self._limit_name] = request.max_tokens
        body |= {name: getattr(request, name) for name in _DISPENSABLE if name not in self._refused}
        if request.schema:
            body |= _asking_for_json(request, place or self.schema_place)
        if request.tools:
            body |= {"tools": request.tools, "tool_choice": "auto" if request.may_call else "none"}
        if self._spec.strict and facts.tokenizer == "llama-server":
            body["cache_prompt"] = False
        body |= self._thinking(request, facts)
        for name, value in self._spec.extra_body.items():
            is_nested = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if is_nested else value
        return {name: value for name, value in body.items() if value is not None}

    def learn(self, refusal: str, body: Body) -> None:
        """Change what the server objected to in `body`, if that is within our choice."""
        is_unwanted = bool(_UNWANTED.search(refusal))
        named = [key for key in _DISPENSABLE if key in body and re.search(rf"\b{key}\b", refusal)]
        if "max_tokens" in body and "max_completion_tokens" in refusal and is_unwanted:
            self._limit_name = "max_completion_tokens"
        elif "thinking" in body and "adaptive" in refusal and not self._thinks_adaptively:
            self._thinks_adaptively = True
        elif "response_format" in body and _ABOUT_FORMAT.search(refusal):
            form = body["response_format"]
            if form["type"] == "json_schema" and _LLAMA_CPP_PYTHON in refusal:
                self.schema_place = "json_object"  # It enforces a schema given there.
            else:
                self.put_schema_in("prompt alone" if form == {"type": "json_object"} else "prompt")
        elif named and is_unwanted and named[0] not in {*self._refused, *self._spec.extra_body}:
            self._refused.add(named[0])
            self._announce(f"refuses {named[0]}, so it samples with its own")

    def put_schema_in(self, place: SchemaPlace) -> None:
        if not self.schema_place.startswith("prompt"):
            self._announce("does not enforce our JSON schemas, so they are shown in the prompt")
        self.schema_place = place

    def _thinking(self, request: backend.Request, facts: ServerFacts) -> Body:
        thinking = request.thinking
        if thinking is None:
            return {}
        if facts.tokenizer:
            body: Body = {"chat_template_kwargs": backend.template_switches(thinking)}
            if isinstance(thinking, int):
                body[_BUDGETS[facts.tokenizer]] = min(thinking, request.max_tokens // 2)
            elif thinking == "off" and facts.tokenizer == "llama-server":
                body[_BUDGETS[facts.tokenizer]] = 0  # for templates that have no switch
            return body
        if facts.name.startswith("claude"):  # Anthropic ignores reasoning_effort without a word.
            if thinking == "off" or (thinking == "on" and self._thinks_adaptively):
                return {"thinking": {"type": "disabled" if thinking == "off" else "adaptive"}}
            budget = thinking if isinstance(thinking, int) else request.max_tokens // 2
            budget = max(budget, _LEAST_ANTHROPIC_BUDGET) if thinking == "on" else budget
            room = request.max_tokens + budget * (budget >= request.max_tokens)
            return {"thinking": {"type": "enabled", "budget_tokens": budget}, "max_tokens": room}
        if isinstance(thinking, int):
            raise backend.ModelSetupError(
                "only llama-server, vLLM and Anthropic are known to keep to a thinking budget",
                place=self._spec.url[0],
                remedy="Set thinking to on or off, or give this server's own key in extra_body.",
            )
        return {"reasoning_effort": "none" if thinking == "off" else "medium"}

    def _announce(self, habit: str) -> None:
        warn(f"{self._spec.url[0]} {habit}.")


def sent(body: Body, request: backend.Request) -> dict[str, Any]:
    """For an attempt's provenance: the parameters as sent, and None for sampling that was not."""
    parameters = {name: body[name] for name in body if name not in ("model", "messages", "tools")}
    if request.schema:
        parameters["response_format"] = body.get("response_format", {}).get("type")
        parameters["schema_in_prompt"] = body["messages"] != request.chat
    changed = {key: body.get(key) for key in _DISPENSABLE if body.get(key) != getattr(request, key)}
    return {"sent": parameters, **changed}


def _asking_for_json(request: backend.Request, place: SchemaPlace) -> Body:
    if place == "json_schema":
        form = {"name": "reply", "schema": request.schema, "strict": True}
        return {"response_format": {"type": "json_schema", "json_schema": form}}
    if place == "json_object":
        return {"response_format": {"type": "json_object", "schema": request.schema}}
    *earlier, last = request.chat
    schema = json.dumps(request.schema, separators=(",", ":"), ensure_ascii=False)
    asking = f"{last['content']}\n\nReply with one JSON object that follows this schema:\n{schema}"
    return {
        "messages": [*earlier, last | {"content": asking}],
        "response_format": {"type": "json_object"} if place == "prompt" else None,
    }


class _Message(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: dict[str, Any] | None = None
    completion_tokens_details: dict[str, Any] | None = None


def read_reply(body: Any, request: backend.Request) -> backend.Completion:
    """Raises ValueError unless it is a chat completion that the model itself ended. Gateways send
    status 200 before the model begins, so what breaks later is told only in the body."""
    try:
        choice = body["choices"][0]
        message, ending = _Message(**choice["message"]), str(choice.get("finish_reason")).lower()
        usage, call = _Usage(**body.get("usage") or {}), _first_call(message)
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"something other than a completion: {str(body)[:300]}") from None
    if ending in _WITHHELD:
        raise backend.SilenceError(f"The provider withheld the reply (finish_reason: {ending}).")
    if (error := body.get("error") or choice.get("error")) or ending not in _FINISHED | _CUT_OFF:
        raise ValueError(f"a broken completion (finish_reason: {ending}) {error or ''}"[:300])
    thought, text = backend.split_reasoning(_as_text(message.content) or message.refusal or "")
    thought = message.reasoning_content or message.reasoning or thought
    if request.schema and not text and has_form(thought, request.schema):
        # A grammar that binds from the first token leaves the server's parser in the reasoning.
        thought, text = "", thought.strip()
    if request.schema and (fenced := _FENCED.fullmatch(text)):
        text = fenced[1]
    if request.may_call and not call:  # A server that does not know the model's form passes it on.
        text, call = backend.split_call(text)
    read = usage.prompt_tokens or backend.most_tokens(request.chat)
    written = usage.completion_tokens or backend.most_tokens([{"content": thought + text}])
    # Gemini and xAI count reasoning only in the total.
    unseen = max((usage.total_tokens or 0) - read - written, 0)
    return backend.Completion(
        text=text,
        reasoning=thought,
        call=call,
        cut_off=ending in _CUT_OFF,
        prompt_tokens=read,
        completion_tokens=written + unseen,
        reasoning_tokens=(usage.completion_tokens_details or {}).get("reasoning_tokens")
        or unseen
        or None,
        reused_tokens=(usage.prompt_tokens_details or {}).get("cached_tokens") or 0,
    )


def _first_call(message: _Message) -> ToolCall | None:
    """Arguments that are no JSON object count as none, which the model is then told."""
    if not message.tool_calls:
        return None
    function = message.tool_calls[0]["function"]
    with suppress(ValueError):
        given = function.get("arguments") or {}
        arguments = json.loads(given) if isinstance(given, str) else given
        return ToolCall(name=function["name"], arguments=arguments)
    return ToolCall(name=function["name"])


def has_form(text: str, schema: backend.Schema) -> bool:
    """Only the outline is checked here. A wrong value is the model's doing, and a result."""
    try:
        reply = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return isinstance(reply, dict) and reply.keys() >= set(schema.get("required", ()))


def _as_text(content: object) -> str:
    """Mistral sends a list of parts, in which thinking is a part that holds more of them."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    return "".join(
        f"<think>{_as_text(part['thinking'])}</think>"
        if "thinking" in part
        else _as_text(part.get("text"))
        for part in content
        if isinstance(part, dict)
    )
