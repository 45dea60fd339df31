"""From clues to ranked suspects: which entity, how likely, with which fault and since when.

A clue's weight is the exponential of its weighted features, as `benchmarks/fit_triage.py` fitted
them. An entity adds up its heaviest clue for each sign, so that ten views of one change count once.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from rca_pipeline.core.domain import Alert, Case, Edge
from rca_pipeline.core.text import shipped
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
