"""The auditor: how a rule is declared, and how the rules check an attempt."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from inspect import getdoc

from rca_pipeline.annotation.findings import FAILURES, Assessment, Failure, Finding
from rca_pipeline.annotation.rules.evidence import Breach, Dossier
from rca_pipeline.annotation.transcript import turns
from rca_pipeline.core.domain import ALTERNATIVES, Attempt, Case
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.registry import Decorator, Registry

Check = Callable[[Dossier], Iterable[Breach]]

NEEDS = (
    *("answer", "transcript", "written answer", "ranking", "model"),
    *("alerts", "graph", "choice of level", "tool log", "tool result"),
)

AUDITOR = "auditor"
_LONGEST_QUOTE = 600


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


def audit(
    case: Case, attempt: Attempt, *, without: Collection[str] = (), only: Sequence[str] = ()
) -> Assessment:
    """`without` holds `alerts` for a workflow that reads raw telemetry, and `model` for a ranker.
    A ranker must list runners-up and claims nothing of them, so only its first choice counts."""
    lacking = {*without, *(need for need, has in _at_hand(case, attempt).items() if not has)}
    asked = (code for code in RULES if not only or code in only)
    codes = tuple(code for code in asked if lacking.isdisjoint(RULES[code].needs))
    dossier, last = Dossier(case, attempt), 1 if "model" in lacking else ALTERNATIVES
    findings = tuple(finding for code in codes for finding in _findings(code, dossier, last))
    detail = f"Some rules do not apply: no {', no '.join(sorted(lacking))}." if lacking else ""
    return Assessment(codes, findings, detail)


def _at_hand(case: Case, attempt: Attempt) -> dict[str, bool]:
    phases = {(message.phase, message.role) for message in attempt.transcript}
    # Some records keep only the outcome of each planned step, and none of its tool calls.
    hides_tools = "recorded" in attempt.provenance and ("execute", "assistant") in phases
    # An outside agent or a plugin hands in its answer, and is never asked to restate it.
    was_restated = "recorded" in attempt.provenance or ("answer", "user") in phases
    has_closed = any(last.phase != "execute" for last in turns(attempt)[-1:])
    return {
        "answer": bool(attempt.hypotheses),
        "transcript": bool(turns(attempt)),
        "written answer": was_restated and has_closed,
        "ranking": case.incident.task.kind == "ranked",
        "graph": bool(case.graph.edges),
        "choice of level": "Service" in case.facts.candidate_types,
        "tool log": not hides_tools or ("execute", "tool") in phases,
        "tool result": any(role == "tool" for _, role in phases),
    }


def _findings(code: str, dossier: Dossier, last_rank: int) -> Iterator[Finding]:
    """One for each hypothesis touched; or else one, for the rest of the transcript."""
    first: dict[int | None, Breach] = {}
    for breach in RULES[code].check(dossier):
        if (breach.rank or 1) <= last_rank or code not in FAILURES:
            first.setdefault(breach.rank, breach)
    if len(first) > 1:
        first.pop(None, None)
    severity = (RULES[code].failure or FAILURES[code]).severity(len(first))
    for rank, breach in first.items():
        # RF-00 quotes the structured answer, whose words the written one may use elsewhere.
        message = None if code == "RF-00" else dossier.message_with(breach.quote)
        quote = breach.quote[:_LONGEST_QUOTE]
        yield Finding(code, severity, quote, breach.fact, rank == 1, rank, message)
