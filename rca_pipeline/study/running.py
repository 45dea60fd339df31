"""The sections of a study file on how it is run: `watch`, `engine`, `judge`, `notify`, `prices`
and `early_stopping`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from rca_pipeline.core.files import digest, stamp_of
from rca_pipeline.core.text import slug
from rca_pipeline.study.models import SHARD, ModelSettings, first_shard
from rca_pipeline.study.reading import RelativePath, Spec

_PART = re.compile(r"-\d{5}-of-\d{5}$")
# Projectors, LoRA adapters and importance matrices are GGUF files too, and say so in their first
# keys. The gguf package would read the whole vocabulary for that, at each tick.
_NO_MODEL = re.compile(
    rb"general\.(architecture|type)\x08\0{3}.\0{7}(clip|mmproj|adapter|imatrix|controlvector)", re.S
)
_HEADER_BYTES = 4096

Amount = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


class WatchSpec(Spec):
    models: RelativePath | None = None
    """A folder whose GGUF files stand for `model: watched` in an arm."""
    settings: ModelSettings = ModelSettings()
    """How the models in that folder are run."""
    settle_seconds: pydantic.NonNegativeFloat = 30
    """How long a file must lie unchanged before a sensor takes it as fully copied."""
    every_seconds: pydantic.PositiveInt = 30

    @property
    def patience_seconds(self) -> float:
        """How long telemetry may go on changing before it is read as it is."""
        return 10 * max(self.settle_seconds, self.every_seconds)

    def model_files(self) -> dict[str, Path]:
        """Each whole language model in the folder, once, by name."""
        listed = self.models.iterdir() if self.models and self.models.is_dir() else ()
        stamps = {file: stamp for file in listed if (stamp := stamp_of(file)) and _is_model(file)}
        found: dict[str, Path] = {}
        # In the order of arrival, so that a newcomer takes no other's name.
        for file in sorted(
            stamps, key=lambda file: (stamps[file].changed, file.is_symlink(), file)
        ):
            name = slug(_PART.sub("", file.stem)) or "model"
            if not any(file.samefile(other) for other in found.values()):
                found[f"{name}-{digest(file.name)[:6]}" if name in found else name] = file
        return dict(sorted(found.items()))


def _is_model(file: Path) -> bool:
    """A model in parts counts as its first, once all are there."""
    if file.suffix.lower() != ".gguf" or file.name.startswith(".") or not file.is_file():
        return False
    if SHARD.search(file.name) and (
        (first := first_shard(file)) is None or first.name != file.name
    ):
        return False
    with suppress(OSError), file.open("rb") as stream:
        return not _NO_MODEL.search(stream.read(_HEADER_BYTES))
    return True  # Its run will say why it cannot be read.


class EngineSpec(Spec):
    dask: str | None = None
    """The address of a running Dask scheduler whose workers share the home folder."""
    incidents_per_task: pydantic.PositiveInt = 8


class NotifySpec(Spec):
    variable: str
    """The environment variable that holds the webhook's URL, which is a secret."""
    report_url: str | None = pydantic.Field(default=None, pattern=r"^https?://[^\s<>|]+$")
    """Where the report's folder is served. Without it, the link is to the file."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _variable_alone(cls, section: Any) -> Any:
        return {"variable": section} if isinstance(section, str) else section


class Price(Spec):
    """What a model costs, in any one currency."""

    per_million_prompt_tokens: Amount = 0
    per_million_reply_tokens: Amount = 0
    per_hour: Amount = 0
    """Of the time that its calls take, for a machine that is paid by the hour."""

    @pydantic.model_validator(mode="after")
    def _has_a_figure(self) -> Self:
        if not self.model_fields_set:
            raise ValueError(f"is empty. Give any of {', '.join(type(self).model_fields)}.")
        return self

    def of(self, prompt_tokens: float, completion_tokens: float, seconds: float) -> float:
        prompts = prompt_tokens * self.per_million_prompt_tokens
        replies = completion_tokens * self.per_million_reply_tokens
        return (prompts + replies) / 1e6 + seconds * self.per_hour / 3600


class EarlyStopping(Spec):
    seed: int = 0
    """It sets the order in which the arms meet the incidents."""

    def shuffled(self, incidents: Iterable[str]) -> list[str]:
        """A new incident finds its place without moving the others."""
        return sorted(incidents, key=partial(digest, self.seed))


class JudgeSpec(Spec):
    model: str
    sample: pydantic.PositiveInt = 200
    seed: int = 0
    blind: bool = True
    """Whether the true fault is kept from the judge."""
    planted: pydantic.NonNegativeInt = 68
    """How many transcripts with a planted failure it is validated on; 17 cover every code once."""
    max_findings: pydantic.PositiveInt = 8
    """In each pass."""
    max_tokens: pydantic.PositiveInt | None = None
    """Of the reply to each pass; the model's own limit if not given."""

    @pydantic.field_validator("model")
    @classmethod
    def _is_not_the_auditor(cls, model: str) -> str:
        if model.casefold() == "auditor":
            raise ValueError("its findings would pass for the auditor's. Rename the model.")
        return model
