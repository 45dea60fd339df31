"""How a score is declared: as a function for one metric, or as a class for a family of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Protocol

from rca_pipeline.core.domain import Case, Hypothesis, TaskKind
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.registry import Decorator, Registry


class Family(Protocol):
    """Metrics of an answer, with the two guesses to beat. It is made from all the cases to be
    scored and their truths by incident, and its class lists the names in `metrics`."""

    def score(self, case: Case, hypotheses: Sequence[Hypothesis]) -> Mapping[str, float]: ...

    def chance(self, case: Case) -> Mapping[str, float]: ...

    def constant(self) -> Mapping[str, float]: ...


@dataclass(frozen=True)
class Score:
    code: Callable[..., Any]
    titles: Mapping[str, str]
    """By metric."""
    tasks: tuple[TaskKind, ...]

    @property
    def is_outside(self) -> bool:
        return not self.code.__module__.startswith("rca_pipeline.")


SCORERS: Registry[Score] = Registry("score", "scoring")


def score(
    name: str | Callable[..., Any] | None = None,
    *,
    title: str = "",
    tasks: tuple[TaskKind, ...] = ("ranked", "openrca"),
) -> Decorator:
    """Register `function(case, attempt, truths)` as a metric, or a `Family` class as several.

    The function returns a number from 0 to 1, higher for better, or None where it does not apply.
    """

    def describe(key: str, code: Callable[..., Any]) -> Score:
        return Score(code, {name: title or name for name in getattr(code, "metrics", [key])}, tasks)

    return SCORERS.registering(name, describe)


def mean_scores(scores: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Each metric's mean over the incidents that have it."""
    listed = list(scores)
    metrics = {metric for own in listed for metric in own}
    return {metric: fmean(own[metric] for own in listed if metric in own) for metric in metrics}


def outside_scores() -> dict[str, str]:
    """The title of each metric that a plugin adds. None may take the name of another."""
    titles: dict[str, str] = {}
    outside: dict[str, str] = {}
    for scorer in sorted(SCORERS.values(), key=lambda scorer: scorer.is_outside):
        if twice := scorer.titles.keys() & titles.keys():
            problem = f"there is already a score '{min(twice)}'"
            raise UserError(problem, file=scorer.code.__module__, remedy="Rename it.")
        titles |= scorer.titles
        outside |= scorer.titles if scorer.is_outside else {}
    return outside
