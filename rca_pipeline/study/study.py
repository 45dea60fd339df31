"""A whole study file, resolved: its datasets, models, arms and the grid they span."""

import uuid
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pydantic

from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.registry import load_plugins
from rca_pipeline.core.text import slug
from rca_pipeline.study import reading, running
from rca_pipeline.study.arms import ENSEMBLE, SOURCES, Arm, mcp_arms, multiply_out, recorded_arms
from rca_pipeline.study.datasets import DatasetSpec
from rca_pipeline.study.models import ModelSpec, first_shard
from rca_pipeline.study.reading import MisspeltError, RelativePath, Spec

_SECONDS_BETWEEN_LIVE_TICKS = 10


@dataclass(frozen=True)
class Study:
    file: Path
    home: Path
    datasets: dict[str, DatasetSpec]
    models: dict[str, ModelSpec]
    arms: dict[str, Arm]
    judge: running.JudgeSpec | None = None
    watch: running.WatchSpec = running.WatchSpec()  # noqa: RUF009 - frozen
    schedule: str | None = None
    engine: running.EngineSpec = running.EngineSpec()  # noqa: RUF009 - frozen
    is_watched: bool = False
    """Whether the file has a `watch` section, which turns the sensors on."""
    plugins: tuple[str, ...] = ()
    loading: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)
    """Differs each time that the file is loaded."""
    prices: dict[str, running.Price] = field(default_factory=dict)
    """By model. They stand apart from `models`, so that recorded models can have one too."""
    early_stopping: running.EarlyStopping | None = None
    notify: running.NotifySpec | None = None

    def in_order(self, incidents: list[str]) -> list[str]:
        """The order in which a limit takes these ids: as given, or shuffled for early stopping."""
        return self.early_stopping.shuffled(incidents) if self.early_stopping else incidents

    def load_plugins(self) -> None:
        """Put its plugins in force, as their files are now."""
        load_plugins(self.file.parent, self.plugins)

    def runs_on(self, arm: Arm, dataset: str) -> bool:
        spec = self.datasets[dataset]
        if arm.datasets and dataset not in arm.datasets:
            return False
        if arm.recordings:
            return spec.system in arm.recordings and spec.task_kind == "ranked"
        if arm.members:
            return len(self.members(arm, dataset)) > 1
        has_input = not arm.info.needs_telemetry or SOURCES[spec.format].has_telemetry
        return has_input and spec.task_kind in arm.info.tasks

    def members(self, ensemble: Arm, dataset: str) -> list[Arm]:
        return [arm for key in ensemble.members if self.runs_on(arm := self.arms[key], dataset)]

    def grid(self) -> list[tuple[str, Arm]]:
        """Every dataset and arm that go together."""
        pairs = ((dataset, arm) for arm in self.arms.values() for dataset in self.datasets)
        return [(dataset, arm) for dataset, arm in pairs if self.runs_on(arm, dataset)]

    def require(self, noun: str, name: str) -> str:
        """`name` as the study spells it, where `noun` is dataset, arm or model."""
        names = list(getattr(self, f"{noun}s"))
        if alike := reading.spelt_like(name, names):
            return alike[0]
        raise UserError(f"has no {noun} '{name}'", file=self.file, remedy=suggest(name, names))


class StudyFile(Spec):
    plugins: tuple[str, ...] = pydantic.Field(default=(), validate_default=True)
    """First, so that the other sections can name what these modules register."""
    home: RelativePath = pydantic.Field(default=Path("out"), validate_default=True)
    datasets: dict[str, DatasetSpec] = pydantic.Field(min_length=1)
    models: dict[str, ModelSpec] = pydantic.Field(default_factory=dict)
    arms: tuple[dict[str, Any], ...] = ()
    judge: running.JudgeSpec | None = None
    watch: running.WatchSpec = running.WatchSpec()
    schedule: str | None = None
    engine: running.EngineSpec = running.EngineSpec()
    prices: dict[str, running.Price] = pydantic.Field(default_factory=dict)
    early_stopping: running.EarlyStopping | None = None
    notify: running.NotifySpec | None = None

    _study: Study = pydantic.PrivateAttr()

    @pydantic.field_validator("plugins")
    @classmethod
    def _load(cls, typed: tuple[str, ...], info: pydantic.ValidationInfo) -> tuple[str, ...]:
        names = tuple(".".join(Path(name.removesuffix(".py")).parts) for name in typed)
        try:
            load_plugins((info.context or {}).get("folder", Path.cwd()), names)
        except UserError as error:
            raise ValueError(str(error)) from None
        return names

    @pydantic.field_validator("early_stopping", mode="before")
    @classmethod
    def _switch(cls, given: object) -> object:
        if not isinstance(given, bool | str):
            return given
        return {} if pydantic.TypeAdapter(bool).validate_python(given) else None

    @pydantic.model_validator(mode="after")
    def _resolve(self, info: pydantic.ValidationInfo) -> Self:
        folder = (info.context or {}).get("folder", Path.cwd())
        self._check_dataset_names()
        watched = self._watched_models()
        models = {**self.models, **watched}
        judge = self.judge
        if judge:
            model = reading.choose(judge.model, list(models), ["judge", "model"], "model")
            judge = judge.model_copy(update={"model": model})
        for name, dataset in self.datasets.items():
            if dataset.reword_with:
                keys = ["datasets", name, "reword_with"]
                reading.choose(dataset.reword_with, list(models), keys, "model")
        arms = self._arms(folder, list(models), list(watched) if self.watch.models else None)
        watch, is_live = self.watch, any(spec.format == "live" for spec in self.datasets.values())
        if is_live and "every_seconds" not in watch.model_fields_set:
            watch = watch.model_copy(update={"every_seconds": _SECONDS_BETWEEN_LIVE_TICKS})
        is_watched = "watch" in self.model_fields_set
        if self.early_stopping and (self.schedule or is_watched):
            problem = "`watch` and `schedule` would finish the arms that it drops."
            raise MisspeltError(["early_stopping"], f"{problem} Remove it or them.")
        payers = (arm.agent.name if arm.agent else arm.model for arm in arms.values())
        prices = self._prices([*models, *filter(None, payers)])
        resolved: dict[str, Any] = {
            "models": models,
            "arms": arms,
            "judge": judge,
            "watch": watch,
            "prices": prices,
        }
        self._study = Study(folder, is_watched=is_watched, **dict(self) | resolved)
        return self

    def _prices(self, models: list[str]) -> dict[str, running.Price]:
        prices: dict[str, running.Price] = {}
        for typed, price in self.prices.items():
            model = reading.choose(typed, models, ["prices", typed], "model")
            if model in prices:
                raise MisspeltError(["prices", typed], f"'{model}' is given twice. Keep one.")
            prices[model] = price
        return prices

    def _check_dataset_names(self) -> None:
        for name in self.datasets:
            if not name or not all(c.isascii() and (c.isalnum() or c in "-_") for c in name):
                problem = "a dataset's name may hold letters, digits, - and _"
                raise MisspeltError(["datasets", name], f"{problem}. Try '{slug(name) or 'a'}'.")

    def _watched_models(self) -> dict[str, ModelSpec]:
        declared = {model.gguf for model in self.models.values()}
        settings = self.watch.settings.model_dump(exclude_unset=True)
        watched = {}
        for name, file in self.watch.model_files().items():
            if declared & {file, file.resolve(), first_shard(file)}:
                continue
            if name in self.models:
                problem = f"{file} in the watched folder takes this name. Rename one of them."
                raise MisspeltError(["models", name], problem)
            watched[name] = ModelSpec(gguf=file, **settings)
        return watched

    def _arms(self, folder: Path, models: list[str], watched: list[str] | None) -> dict[str, Arm]:
        arms: dict[str, Arm] = {}
        for index, entry in enumerate(self.arms):
            keys = ("arms", index)
            recorded = [key for key in entry if reading.fold(key) == "recorded"]
            if recorded and len(entry) > 1:
                raise MisspeltError(keys, "'recorded' stands alone. Move the rest to another arm.")
            if recorded:
                found = recorded_arms(folder / Path(str(entry[recorded[0]])).expanduser(), keys)
            else:
                found = list(multiply_out(entry, keys, models, watched, [*self.datasets], folder))
            for arm in found:
                polled = _with_members(arm, arms, index) if arm.workflow == ENSEMBLE else arm
                arms[polled.key] = _merged(polled, arms.get(polled.key), index)
        return arms | mcp_arms(self.home, self.datasets)


def _with_members(ensemble: Arm, earlier: dict[str, Arm], index: int) -> Arm:
    """An ensemble polls the arms it names, or else all those above it that use no labels."""
    keys = ("arms", index, "members")
    voters = [key for key, arm in earlier.items() if not arm.members]
    members = [reading.choose(name, voters, keys, "arm") for name in ensemble.members]
    members = members or [key for key in voters if not earlier[key].info.uses_labels]
    if len(set(members)) < 2:
        raise MisspeltError(keys, "a vote needs two arms or more. List them above this one.")
    ensembles = sum(bool(arm.members) for arm in earlier.values())
    options = {"vote": str(ensembles + 1)} if ensembles else {}
    if any(earlier[key].info.uses_labels for key in members):
        options["labels"] = "used"
    return replace(ensemble, members=tuple(dict.fromkeys(members)), options=options)


def _merged(arm: Arm, twin: Arm | None, index: int) -> Arm:
    """An arm listed twice runs once, on the datasets of both entries."""
    if twin is None:
        return arm
    if replace(arm, datasets=()) != replace(twin, datasets=()):
        problem = f"two different arms would be named '{arm.key}'. Rename a model."
        raise MisspeltError(("arms", index), problem)
    both = tuple(dict.fromkeys(twin.datasets + arm.datasets))
    return replace(arm, datasets=both if arm.datasets and twin.datasets else ())


def load_study(path: Path | str) -> Study:
    file = Path(path)
    return replace(reading.read_yaml(file, StudyFile)._study, file=file.resolve())
