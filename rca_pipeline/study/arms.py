"""The workflows and sources that a study file can name, and its arms multiplied out."""

import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, product
from pathlib import Path
from typing import Any

from rca_pipeline.core.domain import MODALITIES, Modality, TaskKind
from rca_pipeline.core.files import digest
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.registry import Decorator, Registry
from rca_pipeline.core.text import slug
from rca_pipeline.study.models import Thinking, as_thinking
from rca_pipeline.study.reading import Keys, MisspeltError, choose

ENSEMBLE = "majority-vote"
FACTORS = ("model", "workflow", "modalities", "graph_format", "alert_order", "replicate")
ARM_KEYS = (*FACTORS, "max_steps", "members", "datasets", "recorded", "depends_on")
_RESERVED = (*ARM_KEYS, "thinking", "command", "name", "timeout_seconds", "env", "examples")
SWITCH = ("on", "off")

COMMAND, MCP = "command", "mcp"
COMMAND_KEYS = (COMMAND, "name", "timeout_seconds", "env")
_LONGEST_NAME = 60
_SCRIPTS = {".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".r", ".jl", ".jar"}

CHOICES = {
    "modalities": ("all", "no-logs", "no-metrics", "no-traces"),
    "graph_format": ("list", "json"),
    "alert_order": ("by-time", "by-component"),
}
WATCHED = "watched"
"""As an arm's model: each GGUF in the watched folder."""

_LAYOUT = "MODEL/SYSTEM/*/MODALITIES/GRAPH_FORMAT/ALERT_ORDER/responses-*.txt"
_WORKFLOW_BY_WORD = {"plan": "plan-and-execute", "react": "react", "model-only": "straight-shot"}
_MODALITIES = {
    "all-modalities": "all",
    "logs-excluded": "no-logs",
    "metrics-excluded": "no-metrics",
    "traces-excluded": "no-traces",
}


@dataclass(frozen=True)
class WorkflowInfo:
    entry: str
    """`module:function`, called as `function(case, arm, session)`; it returns an Attempt."""
    needs_model: bool = True
    needs_telemetry: bool = False
    tasks: tuple[TaskKind, ...] = ("ranked", "openrca")
    factors: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Factors of this workflow alone, each with its default first."""
    caveat: str = ""
    """Shown wherever its scores are."""
    uses_labels: bool = False
    max_steps: int = 50
    may_lack_model: bool = False
    depends_on: tuple[str, ...] = ()
    """Files and folders, relative to its module, that it uses without importing them."""


WORKFLOWS: Registry[WorkflowInfo] = Registry("workflow", "workflows")
SOURCES: Registry[Any] = Registry("source", "sources")


def workflow(
    name: str | Callable[..., Any] | None = None,
    *,
    needs_model: bool | None = None,
    factors: Mapping[str, Iterable[object]] | None = None,
    **declared: Any,
) -> Decorator:
    """Register `function(case, arm, session)` as a workflow that arms can name.

    With `needs_model` left out, an arm may name a model or none. `declared` sets the other fields
    of WorkflowInfo.
    """
    choices = {key: tuple(map(as_choice, values)) for key, values in (factors or {}).items()}

    def describe(key: str, function: Callable[..., Any]) -> WorkflowInfo:
        for factor, values in choices.items():
            if factor in _RESERVED or not values:
                problem = f"'{key}' cannot have the factor '{factor}'"
                remedy = "Give it a name that arms do not use yet, and list its values."
                raise UserError(problem, file=function.__module__, remedy=remedy)
        return WorkflowInfo(
            f"{function.__module__}:{function.__name__}",
            needs_model=needs_model is not False,
            may_lack_model=needs_model is None,
            factors=choices,
            **declared,
        )

    return WORKFLOWS.registering(name, describe)


def as_choice(value: object) -> str:
    """A factor's value as text. YAML reads on and off as booleans."""
    return SWITCH[not value] if isinstance(value, bool) else str(value)


def workflow_info(name: str) -> WorkflowInfo:
    """A registered workflow, or a user's own `module:function`."""
    return WORKFLOWS.get(name) or WorkflowInfo(name, may_lack_model=True)


@dataclass(frozen=True)
class Agent:
    name: str
    folder: Path
    """Where the command runs, or where the MCP client's answers are kept."""
    command: str = ""
    timeout_seconds: float = 600
    env: tuple[str, ...] = ()
    """The variables that it is given besides the usual ones."""

    @property
    def settings(self) -> object:
        """Those that bear on its answers."""
        return self.command, self.timeout_seconds, self.env

    def files(self) -> tuple[Path, ...]:
        """The program and the scripts that the command names. Other files may be its output."""
        words = shlex.split(self.command)
        named = [word for word in words if Path(word).suffix.casefold() in _SCRIPTS]
        named += [word for word in words[:1] if not Path(word).is_absolute()]
        modules = (word for flag, word in pairwise(words) if flag == "-m")
        named += [f"{module.replace('.', '/')}.py" for module in modules]
        paths = (self.folder / name for name in named)
        return tuple(filter(os.path.isfile, paths))  # Path.is_file raises on a very long word.


def command_agent(given: Mapping[str, list[Any]], keys: Keys, folder: Path) -> Agent:
    """From an arm's keys. A list is one command, word by word."""
    words = [str(word) for word in given[COMMAND]]
    command = words[0] if len(words) == 1 else shlex.join(words)
    try:
        if not shlex.split(command):
            raise ValueError("It is empty")
    except ValueError as error:
        raise MisspeltError([*keys, COMMAND], f"{error}. Write it as in a shell.") from None
    for key in ("name", "timeout_seconds"):
        if len(given.get(key, [])) > 1:
            raise MisspeltError([*keys, key], "takes one value. Keep one.")
    (seconds,) = given.get("timeout_seconds", [Agent.timeout_seconds])
    if not str(seconds).replace(".", "", 1).isdecimal() or not 0 < float(seconds) < 1e6:
        raise MisspeltError([*keys, "timeout_seconds"], f"'{seconds}' does not fit. Give seconds.")
    name = " ".join(str(given.get("name", [command])[0]).split())
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 7]} {digest(name)[:6]}"
    env = sorted(
        {word for entry in given.get("env", []) for word in str(entry).replace(",", " ").split()}
    )
    if not all(map(str.isidentifier, env)):
        raise MisspeltError([*keys, "env"], "takes names of variables. Export their values.")
    return Agent(name, folder, command, float(seconds), tuple(env))


def answers_folder(home: Path) -> Path:
    """It holds a folder for each MCP client, and in that one for each dataset."""
    return home / "agents"


@dataclass(frozen=True)
class Arm:
    workflow: str
    model: str | None = None
    modalities: str = "all"
    graph_format: str = "list"
    alert_order: str = "by-time"
    replicate: int = 1
    max_steps: int = 0
    """0 stands for the workflow's own limit."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The workflow's own factors, where they differ from its defaults; read them by `option`."""
    members: tuple[str, ...] = ()
    """The keys of the arms that an ensemble polls."""
    datasets: tuple[str, ...] = ()
    """The datasets it is confined to; empty for all."""
    recordings: Mapping[str, Path] = field(default_factory=dict)
    """For an imported arm, its file of finished runs for each system."""
    depends_on: tuple[Path, ...] = ()
    """More files and folders whose change makes its attempts stale."""
    agent: Agent | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_steps", self.max_steps or self.info.max_steps)

    @property
    def info(self) -> WorkflowInfo:
        info = workflow_info(self.workflow)
        if "labels" in self.options:
            return replace(info, uses_labels=True, caveat="Uses labels: it polls the oracle.")
        return info

    @property
    def allowed_modalities(self) -> tuple[Modality, ...]:
        return tuple(name for name in MODALITIES if self.modalities != f"no-{name}s")

    @property
    def thinking(self) -> Thinking:
        """None where the arm leaves it to the model's own setting."""
        return as_thinking(self.options.get("thinking"))

    @property
    def examples(self) -> int:
        """How many past incidents it is shown with their labels."""
        return int(self.options.get("examples", 0))

    def option(self, name: str) -> str:
        return self.options.get(name, self.info.factors[name][0])

    @property
    def variant(self) -> str:
        """What sets it apart besides the six factors, such as `executor=python`."""
        parts = ["recorded"] if self.recordings else []
        parts += [self.agent.name] if self.agent else []
        parts += [f"{name}={value}" for name, value in sorted(self.options.items())]
        if self.max_steps != self.info.max_steps:
            parts.append(f"steps={self.max_steps}")
        return " ".join(parts)

    @cached_property
    def key(self) -> str:
        """Its name in the store and in Dagster. Defaults are left out. It is never parsed."""
        parts = [self.workflow, self.model or ""]
        parts += [
            value
            for name, (usual, *_) in CHOICES.items()
            if (value := getattr(self, name)) != usual
        ]
        parts += [self.variant, f"r{self.replicate}" if self.replicate != 1 else ""]
        return slug(" ".join(parts))

    def columns(self) -> dict[str, Any]:
        """The columns that describe this arm in a table."""
        factors = {name: getattr(self, name) for name in FACTORS}
        return {"arm": self.key, **factors, "variant": self.variant}


def multiply_out(
    entry: Mapping[str, Any],
    keys: Keys,
    models: Sequence[str],
    watched: Sequence[str] | None,
    datasets: Sequence[str],
    folder: Path = Path(),
) -> Iterator[Arm]:
    """The arms of one entry of `arms`. `watched` is None where no models folder is watched."""
    own_factors = [name for info in WORKFLOWS.values() for name in info.factors]
    known = [*ARM_KEYS, "thinking", "examples", *COMMAND_KEYS, *own_factors]
    given = {choose(key, known, [*keys, key], "key"): _listed(entry[key]) for key in entry}
    for name, values in given.items():
        if not values:
            raise MisspeltError([*keys, name], "has no value. Give one, or remove the key.")
    agent = command_agent(given, keys, folder) if COMMAND in given else None
    if agent and given.setdefault("workflow", [COMMAND]) != [COMMAND]:
        raise MisspeltError(keys, "an arm has 'workflow' or 'command', not both. Keep one.")
    if "workflow" not in given:
        raise MisspeltError(keys, "an arm needs 'workflow', 'command' or 'recorded'. Add one.")

    def chosen(name: str, choices: Sequence[str], noun: str = "value") -> list[str]:
        return [choose(value, choices, [*keys, name], noun) for value in given.get(name, [])]

    workflows = [
        name if ":" in str(name) else choose(name, list(WORKFLOWS), [*keys, "workflow"], "workflow")
        for name in given["workflow"]
    ]
    if not agent and {COMMAND, MCP} & {*workflows}:
        remedy = "Write {command: 'python agent.py'}. An MCP client needs no arm: see `rca mcp`."
        raise MisspeltError([*keys, "workflow"], f"names no agent. {remedy}")
    _refuse_unused(given, workflows, keys, own_factors)
    named = chosen("model", [*models, *([] if watched is None else [WATCHED])], "model")
    shared: dict[str, Sequence[Any]] = {
        **{name: chosen(name, choices) or choices[:1] for name, choices in CHOICES.items()},
        "replicate": _counts(given.get("replicate", [1]), [*keys, "replicate"], least=0),
        "max_steps": _counts(given.get("max_steps", []), [*keys, "max_steps"]) or [0],
        "members": [tuple(map(str, given.get("members", [])))],
        "datasets": [tuple(chosen("datasets", datasets, "dataset"))],
        "depends_on": [
            tuple(folder / Path(str(path)).expanduser() for path in given.get("depends_on", []))
            + (agent.files() if agent else ())
        ],
        "agent": [agent],
    }
    counts = _counts(given.get("examples", [0]), [*keys, "examples"], least=0)
    examples = [{"examples": str(count)} if count else {} for count in counts]
    for workflow in workflows:
        info = workflow_info(workflow)
        if info.needs_model and not named and not info.may_lack_model:
            raise MisspeltError(keys, f"'{workflow}' needs a model. Add 'model' to this arm.")
        model: Sequence[str | None] = [None]
        if info.needs_model and named:
            model = [
                key for name in named for key in (watched or [] if name == WATCHED else [name])
            ]
        own = {name: chosen(name, values) or values[:1] for name, values in info.factors.items()}
        thinking = _thinking(given.get("thinking", []), keys) if any(model) else []
        axes = _grid({"model": model, **shared}), _grid(own), thinking or [{}], examples
        for factors, options, thought, shown in product(*axes):
            changed = {
                key: value for key, value in options.items() if value != info.factors[key][0]
            }
            yield Arm(workflow, **factors, options=changed | thought | shown)


def mcp_arms(home: Path, datasets: Collection[str]) -> dict[str, Arm]:
    """An arm for each MCP client that has answered, on the datasets where it has."""
    arms, folder = [], answers_folder(home)
    for client in sorted(folder.iterdir()) if folder.is_dir() else []:
        if answered := tuple(name for name in datasets if (client / name).is_dir()):
            agent = Agent(client.name, client)
            arms.append(Arm(MCP, datasets=answered, depends_on=(client,), agent=agent))
    return {arm.key: arm for arm in arms}


def _refuse_unused(
    given: Mapping[str, object], workflows: Sequence[str], keys: Keys, own_factors: Sequence[str]
) -> None:
    infos = [workflow_info(workflow) for workflow in workflows]
    used = {name for info in infos for name in info.factors}
    used |= {"members"} if ENSEMBLE in workflows else set()
    used |= {"model", "thinking"} if any(info.needs_model for info in infos) else set()
    used |= {*COMMAND_KEYS} if COMMAND in workflows else set()
    for name in given:
        if (
            name in (*own_factors, *COMMAND_KEYS, "members", "model", "thinking")
            and name not in used
        ):
            raise MisspeltError(
                [*keys, name], f"{', '.join(workflows)} takes no '{name}'. Remove it."
            )


def _listed(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    values = value if isinstance(value, list) else [] if value is None else [value]
    return [as_choice(item) if isinstance(item, bool) else item for item in values]


def _thinking(values: Sequence[Any], keys: Keys) -> list[dict[str, str]]:
    try:
        return [{"thinking": str(as_thinking(value))} for value in values if value is not None]
    except ValueError as error:
        raise MisspeltError([*keys, "thinking"], str(error)) from None


def _counts(values: Sequence[Any], keys: Keys, least: int = 1) -> list[int]:
    for value in values:
        if not str(value).isdecimal() or int(value) < least:
            raise MisspeltError(keys, f"'{value}' does not fit. Give a whole number from {least}.")
    return [int(value) for value in values]


def _grid(axes: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def recorded_arms(folder: Path, keys: Keys) -> list[Arm]:
    """The arms in a folder of the study's recorded runs, from its layout alone."""
    files: dict[tuple[str, str, str, str, str], dict[str, Path]] = defaultdict(dict)
    for file in sorted(folder.glob("*/*/*/*/*/*/responses-*.txt")):
        model, system, _, modalities, graph_format, order, name = file.relative_to(folder).parts
        workflow = next((full for word, full in _WORKFLOW_BY_WORD.items() if word in name), None)
        is_known = graph_format in CHOICES["graph_format"] and order in CHOICES["alert_order"]
        if workflow is None or modalities not in _MODALITIES or not is_known:
            raise MisspeltError(keys, f"{file} does not follow {_LAYOUT}. Move it away.")
        by_system = files[workflow, model, _MODALITIES[modalities], graph_format, order]
        if system in by_system:
            raise MisspeltError(keys, f"{file} and {by_system[system]} are one arm. Move one away.")
        by_system[system] = file
    if not files:
        remedy = "Check the path, or download the runs with `rca fetch study`."
        raise MisspeltError(keys, f"{folder} holds no {_LAYOUT}. {remedy}")
    return [Arm(*factors, recordings=by_system) for factors, by_system in files.items()]
