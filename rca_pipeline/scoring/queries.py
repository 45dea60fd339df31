"""OpenRCA's scores in the shape of ours, and a constant guess to set beside them."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from statistics import mode

from rca_pipeline.core.domain import Case, Element, Hypothesis
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca import scorer
from rca_pipeline.openrca.formats import ELEMENTS
from rca_pipeline.scoring.score import mean_scores, score

_Guess = tuple[str, str, timedelta]


@score("openrca", tasks=("openrca",))
class QueryScorer:
    metrics = ("correct", "partial", "score", *ELEMENTS)

    def __init__(self, cases: Sequence[Case], truths: Mapping[str, Sequence[Truth]]) -> None:
        self._cases, self._truths = cases, truths

    def score(self, case: Case, hypotheses: Sequence[Hypothesis]) -> dict[str, float]:
        return scorer.score(case.incident.task, hypotheses, self._truths[case.incident.id])

    def chance(self, case: Case) -> dict[str, float]:
        reasons = [kind.name for kind in case.facts.fault_types]
        truths = self._truths[case.incident.id]
        return scorer.chance(case.incident, truths, case.candidates, reasons)

    def constant(self) -> dict[str, float]:
        return self._means(self._guess)

    def constant_on(self, case: Case) -> dict[str, float]:
        return self._guessing(case, self._guess)

    @cached_property
    def _guess(self) -> _Guess:
        """The commonest component and reason, and the best minute of a window."""
        location = mode([truth.location or "" for _, truth in self._asked("component")] or [""])
        reason = mode([truth.fault_type or "" for _, truth in self._asked("reason")] or [""])
        offsets = {
            truth.time - case.incident.start for case, truth in self._asked("time") if truth.time
        }
        guesses = ((location, reason, offset) for offset in sorted(offsets) or [timedelta()])
        return max(guesses, key=lambda guess: self._means(guess).get("time", 0))

    def _asked(self, element: Element) -> list[tuple[Case, Truth]]:
        cases = (case for case in self._cases if element in case.incident.task.elements)
        return [(case, truth) for case in cases for truth in self._truths[case.incident.id]]

    def _guessing(self, case: Case, guess: _Guess) -> dict[str, float]:
        location, reason, offset = guess
        cause = Hypothesis(location=location, fault_type=reason, time=case.incident.start + offset)
        return self.score(case, [cause] * case.incident.task.failures)

    def _means(self, guess: _Guess) -> dict[str, float]:
        return mean_scores(self._guessing(case, guess) for case in self._cases)
