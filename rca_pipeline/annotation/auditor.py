"""The auditor: rules that check an attempt against its alerts, graph and tool results."""

from collections.abc import Collection, Iterator, Sequence

from rca_pipeline.annotation.annotator import Assessment, Finding
from rca_pipeline.annotation.rules.evidence import Breach, Dossier
from rca_pipeline.annotation.rules.rule import RULES
from rca_pipeline.annotation.taxonomy import FAILURES
from rca_pipeline.annotation.transcript import turns
from rca_pipeline.core.domain import ALTERNATIVES, Attempt, Case

AUDITOR = "auditor"
_LONGEST_QUOTE = 600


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
