"""`triage` as a workflow: the best suspects, each with its reasons; or that nothing is wrong."""

from collections.abc import Sequence
from dataclasses import replace

from rca_pipeline.core.domain import Attempt, Case, Hypothesis
from rca_pipeline.study.arms import SWITCH, Arm, workflow
from rca_pipeline.workflows.triage.ranking import Suspect, diverse, weigh
from rca_pipeline.workflows.triage.signs import Sign


@workflow(
    "triage",
    needs_model=False,
    factors={"history": SWITCH, "declining": ("auto", *SWITCH)},
    caveat="Its weights were fitted on MicroSS, Online Boutique, TrainTicket, PetShop and "
    "Cloud-OpsBench, so expect less elsewhere. With history on, it uses how common each alert is "
    "in earlier, unlabelled incidents. Its paths are valid by construction.",
)
def run(case: Case, arm: Arm, session: object = None) -> Attempt:
    """Left to `auto`, it may decline only in a dataset that has fault-free windows."""
    if arm.option("history") == "off":
        case = replace(case, history={})
    declining = arm.option("declining")
    may_decline = case.incident.may_be_healthy if declining == "auto" else declining == "on"
    return ranked_or_declined(case) if may_decline else _ranked(case, weigh(case)[0])


def ranked_or_declined(case: Case) -> Attempt:
    """It declines where it is likelier that nothing is wrong."""
    suspects, chance = weigh(case)
    if all(alert.kind == "change" for alert in case.alerts):
        doubt = "nothing in the window departs from the time before it"
    elif not any(suspect.clues for suspect in suspects):
        doubt = "no trouble points to an entity that may be blamed"
    elif chance < 0.5:
        doubt = "what changed had too little effect to tell it from a healthy system"
    else:
        return _ranked(case, suspects)
    detail = f"The evidence supports no cause: {doubt}."
    return Attempt(incident=case.incident.id, status="no_fault", detail=detail)


def answer_with(case: Case, best_first: Sequence[Hypothesis]) -> Attempt:
    """A ranker's attempt: as many of its hypotheses as the task asks for."""
    chosen = best_first[: case.incident.task.hypotheses]
    return Attempt(
        incident=case.incident.id,
        status="ok" if chosen else "no_alerts",
        detail="" if chosen else "No evidence points to an entity that may be blamed.",
        hypotheses=tuple(chosen),
    )


def _ranked(case: Case, suspects: Sequence[Suspect]) -> Attempt:
    task = case.incident.task
    if task.kind == "openrca" and case.alerts:
        suspects = diverse(suspects, case, task.failures)
    else:
        suspects = [suspect for suspect in suspects if suspect.clues][: task.hypotheses]
    attempt = answer_with(case, [_hypothesis(suspect, case) for suspect in suspects])
    return attempt.model_copy(update={"provenance": {"history_incidents": len(case.history)}})


def _hypothesis(suspect: Suspect, case: Case) -> Hypothesis:
    return Hypothesis(
        location=suspect.entity,
        fault_type=suspect.fault_type,
        description=_reason(suspect, case),
        justification="\n".join(alert.describe(case.facts.zone) for alert in suspect.alerts),
        path=suspect.path,
        time=suspect.onset or case.incident.start,
        alert_ids=tuple(alert.id for alert in suspect.alerts),
        score=round(suspect.score, 3),
        confidence=round(suspect.confidence, 3) if case.incident.task.failures == 1 else None,
    )


def _reason(suspect: Suspect, case: Case) -> str:
    signs = [*dict.fromkeys(c.sign for c in suspect.clues if c.is_trouble or c.sign is Sign.CHANGE)]
    signs = signs or [*dict.fromkeys(clue.sign for clue in suspect.clues)]
    sentences = [f"It shows {_listed(signs)}." if signs else "No alert points to it."]
    if suspect.clues and suspect.clues[0].features.get("relayed", 0) > 0.5:
        sentences.append(
            "Something that it calls is in as much trouble, so it may only pass that on."
        )
    ends = (case.graph.service_of(end) for hop in suspect.path for end in (hop.target, hop.source))
    own = (suspect.entity, case.graph.service_of(suspect.entity))
    if reached := [end for end in dict.fromkeys(ends) if end not in own]:
        sentences.append(f"The trouble reached {_listed(reached)}.")
    if suspect.is_type_a_guess:
        sentences.append("The fault type is a guess.")
    return " ".join(sentences)


def _listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
