"""The workflows and sources that a study file can name, and how a workflow is declared."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rca_pipeline.core.domain import TaskKind
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.registry import Decorator, Registry

ENSEMBLE = "majority-vote"
FACTORS = ("model", "workflow", "modalities", "graph_format", "alert_order", "replicate")
ARM_KEYS = (*FACTORS, "max_steps", "members", "datasets", "recorded", "depends_on")
_RESERVED = (*ARM_KEYS, "thinking", "command", "name", "timeout_seconds", "env", "examples")
SWITCH = ("on", "off")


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
