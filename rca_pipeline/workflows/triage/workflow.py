"""`triage`: which entity, how likely, with which fault, since when and why; or that all is well.

A clue's weight is the exponential of its weighted features, as `benchmarks/fit_triage.py` fitted
them. An entity adds up its heaviest clue for each sign, so that ten views of one change count once.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache

from rca_pipeline.core.domain import Alert, Attempt, Case, Edge, Hypothesis
from rca_pipeline.core.text import shipped
from rca_pipeline.study.arms import SWITCH, Arm, workflow
from rca_pipeline.workflows.triage.evidence import MAGNITUDE, SAMPLING_SECONDS, Clue, find_clues
from rca_pipeline.workflows.triage.paths import impact_path
from rca_pipeline.workflows.triage.signs import Sign, fault_fits

_METRIC_LAG = timedelta(seconds=2 * SAMPLING_SECONDS)
_OF_THE_FAULT = (*MAGNITUDE, "outward", "side", "indirect", "late")
"""The features that tell what kind of fault there is. The others tell only where."""


@dataclass(frozen=True)
class Model:
    clue: Mapping[str, float]
    """The weight of each feature."""
    sharpness: float
    """The power of a score. At 2, twice the score is four times as likely."""
    unseen: float
    """The score of "none of these": a cause that raised no alert."""
    incident: Mapping[str, float]
    """The weight of each feature in the log odds that anything is wrong."""

    def weight(self, clue: Clue, only: Sequence[str] = ()) -> float:
        return math.exp(
            _weighted(clue, {name: self.clue.get(name, 0) for name in only} or self.clue)
        )

    def heaviest(self, clues: Sequence[Clue]) -> dict[str, list[Clue]]:
        """For each entity its heaviest clue of each sign and link, the heaviest first."""
        found: defaultdict[str, dict[object, Clue]] = defaultdict(dict)
        for clue in sorted(clues, key=lambda c: (-self.weight(c), c.alert.time, c.alert.id)):
            found[clue.entity].setdefault(clue.view, clue)
        return {entity: list(own.values()) for entity, own in found.items()}

    def shares(self, scores: Sequence[float]) -> list[float]:
        """The chance of each, given that something is wrong."""
        whole = sum(score**self.sharpness for score in (*scores, self.unseen))
        return [score**self.sharpness / whole for score in scores]

    def chance_of_incident(self, clues: Sequence[Clue]) -> float:
        """By the most alarming clue. Alerts without sizes were judged by whoever made them."""
        if all(clue.alert.size is None for clue in clues):
            return float(bool(clues))
        return 1 / (1 + math.exp(-max(_weighted(clue, self.incident) for clue in clues)))


def _weighted(clue: Clue, weights: Mapping[str, float]) -> float:
    return sum(weights.get(name, 0) * value for name, value in clue.features.items())


@cache
def fitted() -> Model:
    return Model(**shipped("workflows/triage/triage_weights.yaml"))


@dataclass(frozen=True)
class Suspect:
    entity: str
    score: float
    confidence: float
    clues: tuple[Clue, ...]
    """One for each sign, the decisive one first."""
    fault_fits: Mapping[str, float]
    """How well each fault type that can occur here fits the signs, best first."""
    onset: datetime | None
    path: tuple[Edge, ...]

    @property
    def fault_type(self) -> str:
        return next(iter(self.fault_fits))

    @property
    def is_type_a_guess(self) -> bool:
        return not self.fault_fits[self.fault_type]

    @property
    def alerts(self) -> tuple[Alert, ...]:
        cited = (alert for clue in self.clues for alert in (clue.alert, *clue.agreeing))
        return tuple(dict.fromkeys(cited))


def rank(case: Case) -> list[Suspect]:
    """Every candidate, the likeliest first. Those that no alert points to score 0."""
    return weigh(case)[0]


def weigh(case: Case) -> tuple[list[Suspect], float]:
    """The suspects, and the chance that anything is wrong."""
    model, (seen, clues) = fitted(), find_clues(case)
    heaviest = defaultdict(list, model.heaviest(clues))
    scores = {entity: sum(map(model.weight, heaviest[entity])) for entity in case.candidates}
    chance = model.chance_of_incident(seen)
    # The caller in a slow or failed call felt it too, though the alert is on the callee.
    troubled = {end for clue in seen if clue.is_effect for end in clue.ends}
    suspects = []
    for (entity, score), share in zip(
        scores.items(), model.shares([*scores.values()]), strict=True
    ):
        # A line that names its mechanism decides more than any size does.
        own = sorted(heaviest[entity], key=lambda clue: not clue.names_mechanism)
        fits = _fault_fits(own, entity, case, model)
        path = impact_path(entity, case, troubled) if own else ()
        suspects.append(Suspect(entity, score, chance * share, tuple(own), fits, _onset(own), path))
    return sorted(suspects, key=lambda suspect: (-suspect.score, suspect.entity)), chance


def diverse(suspects: Sequence[Suspect], case: Case, count: int) -> list[Suspect]:
    """The best `count`, with one from each service before a second from any."""
    best_of_service: dict[str, Suspect] = {}
    for suspect in suspects:
        best_of_service.setdefault(case.graph.service_of(suspect.entity), suspect)
    leading = [suspect for suspect in best_of_service.values() if suspect.clues]
    return [*leading, *(suspect for suspect in suspects if suspect not in leading)][:count]


def _fault_fits(clues: Sequence[Clue], entity: str, case: Case, model: Model) -> dict[str, float]:
    seen: defaultdict[Sign, float] = defaultdict(float)
    for clue in clues:
        weight = model.weight(clue, _OF_THE_FAULT) * (2 if clue.names_mechanism else 1)
        seen[clue.sign] = max(seen[clue.sign], weight)
    signal = clues[0].alert.signal if clues else ""
    return fault_fits(seen, case.graph.type_of(entity), case.facts, signal)


def _onset(clues: Sequence[Clue]) -> datetime | None:
    """Its first strong alert, or a weaker one just before it: metrics come late."""
    troubles = [clue for clue in clues if clue.sign is not Sign.CHANGE] or clues
    if not troubles:
        return None
    strongest = max(clue.strength for clue in troubles)
    first = min(clue.alert.time for clue in troubles if clue.strength >= strongest / 2)
    return min(clue.alert.time for clue in troubles if clue.alert.time >= first - _METRIC_LAG)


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
