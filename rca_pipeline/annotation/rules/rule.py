"""How a rule of the auditor is declared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import getdoc

from rca_pipeline.annotation.rules.evidence import Breach, Dossier
from rca_pipeline.annotation.taxonomy import FAILURES, Failure
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.registry import Decorator, Registry

Check = Callable[[Dossier], Iterable[Breach]]

NEEDS = (
    *("answer", "transcript", "written answer", "ranking", "model"),
    *("alerts", "graph", "choice of level", "tool log", "tool result"),
)


@dataclass(frozen=True)
class Rule:
    check: Check
    needs: tuple[str, ...]
    """Without one of these, its code is not assessed."""
    failure: Failure | None = None
    """What it finds, where that is none of the study's failures."""


RULES: Registry[Rule] = Registry("rule", "annotation/rules")


def rule(
    name: str | Check | None = None, *, title: str = "", needs: Iterable[str] = ("answer",)
) -> Decorator:
    """Register `function(dossier)`, which yields a Breach for each failure that it can prove.

    `name` is the code of its findings. Reports show `title` and the function's docstring.
    """

    def describe(code: str, check: Check) -> Rule:
        for need in set(needs).difference(NEEDS):
            remedy = suggest(need, NEEDS)
            raise UserError(f"unknown need '{need}'", file=check.__module__, remedy=remedy)
        shown = title or check.__name__.replace("_", " ").capitalize()
        own = Failure(code, shown, "general", "hypothesis", (getdoc(check) or shown).rstrip("."))
        return Rule(check, tuple(needs), None if code in FAILURES else own)

    return RULES.registering(name, describe)


def known_failures() -> dict[str, Failure]:
    """The study's failures, then those that outside rules find."""
    return FAILURES | {code: entry.failure for code, entry in RULES.items() if entry.failure}
