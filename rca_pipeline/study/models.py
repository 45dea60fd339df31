"""The `models` section of a study file, and the files of a GGUF model, which may be split."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PositiveInt, ValidationInfo

from rca_pipeline.study.reading import MisspeltError, Spec, beside_file

SHARD = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")

_ONLY_WITH = {
    "url": ("api_key_env", "timeout_seconds", "retries", "extra_body"),
    "hf": ("file", "revision", "precision"),
}

Thinking = Literal["on", "off"] | int | None
"""A number is a budget in tokens. None leaves it to the model."""


def shards_of(file: Path) -> list[Path]:
    """Those that lie beside `file`, in order. For a model in one file, that file."""
    whole = SHARD.sub("", file.name)
    if whole == file.name:
        return [file]
    named = (part for part in file.parent.iterdir() if SHARD.sub("", part.name) == whole)
    return sorted(part for part in named if part.is_file())


def first_shard(file: Path) -> Path | None:
    """llama.cpp finds a split model by its first shard's name. So follow links only until all
    shards lie side by side: the hub's cache links them to files with other names."""
    while file.is_file():
        if SHARD.search(file.name) and len(shards := shards_of(file)) == int(file.stem[-5:]):
            return shards[0]
        if not file.is_symlink():
            break
        target = file.parent / file.readlink()
        file = target.parent.resolve() / target.name
    return None


def as_thinking(given: object) -> Thinking:
    text = str(given).strip().casefold()
    if given is None:
        return None
    if text in ("on", "true", "yes"):
        return "on"
    if text in ("off", "false", "no", "0"):
        return "off"
    if text.isdecimal():
        return int(text) or "off"
    raise ValueError(f"'{given}' does not fit. Write on, off, or a budget in tokens such as 512.")


def _with_numbers(value: JsonValue) -> JsonValue:
    """Study files are read with numbers as text, and a server wants them as numbers."""
    if isinstance(value, dict):
        return {name: _with_numbers(part) for name, part in value.items()}
    if isinstance(value, list):
        return [_with_numbers(part) for part in value]
    if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", value):
        return float(value) if "." in value else int(value)
    return value


def _model_file(typed: Path, info: ValidationInfo) -> Path:
    return first_shard(beside_file(typed.parent, info) / typed.name) or beside_file(typed, info)


class ModelSettings(Spec):
    """How a model is run, wherever its weights come from."""

    context: PositiveInt | None = None
    """By default the study's 14,848 tokens, or the model's own limit if that is lower."""
    max_tokens: PositiveInt | None = None
    """For one turn. By default 2,048, or a seventh of the context if that is lower."""
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    seed: int = 0
    strict: bool = False
    """A seed gives the same output whatever the model was asked before."""
    threads: PositiveInt | None = None
    gpu_layers: int | None = None
    """-1 for all. By default all where there is a GPU to use, and otherwise none."""
    flash_attention: bool | None = None
    """By default on, except for one request at a time on a CPU, where it halves the speed."""
    key_cache: Literal["f16", "q8_0"] = "f16"
    """What the attention keys of the tokens so far are kept as."""
    device: str = "local"
    """In-process models that name the same device take turns on each machine."""
    in_flight: PositiveInt = 1
    """Requests at once: sent to the servers, or computed in one batch in process."""
    thinking: Annotated[Thinking, BeforeValidator(as_thinking)] | None = None


class ModelSpec(ModelSettings):
    hf: str | None = None
    file: str | None = None
    """Which GGUF of a hub repository: its name, or a part of it such as `Q4_K_M`."""
    revision: str | None = None
    precision: Literal["q8_0", "q4_0", "f16", "bf16"] = "q8_0"
    """What safetensors weights are converted to."""
    gguf: Annotated[Path, AfterValidator(_model_file)] | None = None
    url: tuple[str, ...] = ()
    name: str | None = None
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    timeout_seconds: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 600
    retries: Annotated[int, Field(ge=0, le=20)] = 3
    extra_body: dict[str, JsonValue] = {}  # noqa: RUF012 - pydantic copies it
    """Laid over each request to the server. A null takes a parameter out."""

    @pydantic.field_validator("url", mode="before")
    @classmethod
    def _as_addresses(cls, given: Any) -> tuple[str, ...]:
        urls = [str(url).strip() for url in (given if isinstance(given, list | tuple) else [given])]
        for parts in map(urlsplit, urls):
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("is not a server's address. Write http://HOST:PORT/v1.")
            is_azures = parse_qs(parts.query).keys() == {"api-version"}
            if parts.username or parts.password or (parts.query and not is_azures):
                raise ValueError("would be stored, so it may hold no secret. Use api_key_env.")
        return tuple(
            base.rstrip("/").removesuffix("/chat/completions") + mark + query
            for base, mark, query in (url.partition("?") for url in urls)
        )

    @pydantic.field_validator("extra_body")
    @classmethod
    def _leaves_the_conversation(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := body.keys() & {"model", "messages", "stream", "response_format"}:
            raise ValueError(f"cannot set '{min(taken)}', which each call sets itself. Remove it.")
        return {name: _with_numbers(value) for name, value in body.items()}

    @property
    def at_once(self) -> int:
        """`in_flight`, but a strict model in process runs alone, since a batch changes rounding."""
        return 1 if self.strict and not self.url else self.in_flight

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @pydantic.field_validator("api_key_env")
    @classmethod
    def _is_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not name.isidentifier():
            raise ValueError("is not a variable's name. Export the key, and name that variable.")
        return name

    @pydantic.model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if sum(map(bool, (self.hf, self.gguf, self.url))) != 1:
            raise ValueError("a model needs exactly one of hf, gguf and url. Keep or add one.")
        for origin, keys in _ONLY_WITH.items():
            for key in keys:
                is_changed = getattr(self, key) != type(self).model_fields[key].default
                if is_changed and not getattr(self, origin):
                    raise MisspeltError([key], f"applies only to a model with {origin}. Remove it.")
        return self
