"""The benchmark's score for one query, and what a guesser would score."""

from collections import Counter
from collections.abc import Sequence
from math import comb, factorial, prod

from rca_pipeline.core.domain import Element, Hypothesis, Incident, Task
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca.formats import FIELDS, TOLERANCE_SECONDS

PUBLISHED_CHANCE: dict[Element, float] = {"time": 0.0333, "component": 0.0492, "reason": 0.1106}
"""The benchmark's own figures: one in so many choices, averaged over its 335 queries."""


def score(
    task: Task, hypotheses: Sequence[Hypothesis], truths: Sequence[Truth]
) -> dict[str, float]:
    """`score` is the share of asked elements that are right under the best pairing.

    Each asked element also gets a share of its own, under the pairing that is best for it alone,
    so that it does not depend on how a tie between pairings is broken.
    """
    whole = _share_right(task.elements, hypotheses, truths)
    return {
        "correct": float(whole == 1),
        "partial": float(0 < whole < 1),
        "score": whole,
        **{element: _share_right((element,), hypotheses, truths) for element in task.elements},
    }


def _share_right(
    elements: Sequence[Element], hypotheses: Sequence[Hypothesis], truths: Sequence[Truth]
) -> float:
    from scipy.optimize import linear_sum_assignment

    if not truths or len(hypotheses) != len(truths):
        return 0.0
    hits = [
        [sum(_is_right(element, guess, truth) for element in elements) for truth in truths]
        for guess in hypotheses
    ]
    pairs = zip(*linear_sum_assignment(hits, maximize=True), strict=True)
    return float(sum(hits[guess][truth] for guess, truth in pairs) / (len(elements) * len(truths)))


def _is_right(element: Element, guess: Hypothesis, truth: Truth) -> bool:
    if element != "time":
        return bool(getattr(guess, FIELDS[element]) == getattr(truth, FIELDS[element]))
    if guess.time is None or truth.time is None:
        return False
    return abs(guess.time.timestamp() - truth.time.timestamp()) <= TOLERANCE_SECONDS


def chance(
    incident: Incident, truths: Sequence[Truth], candidates: Sequence[str], reasons: Sequence[str]
) -> dict[str, float]:
    """The expected value of each of the scorer's metrics but `score`.

    It is exact, except that it runs a little high where two faults are under two minutes apart.
    """
    elements, guesses = incident.task.elements, len(truths)

    def odds(element: Element, truth: Truth) -> float:
        """That one guess of this element is right for this fault."""
        if element == "time":
            return _share_of_window(incident, truth)
        choices = candidates if element == "component" else reasons
        return 1 / len(choices) if getattr(truth, FIELDS[element]) in choices else 0.0

    def alike(asked: Sequence[Element]) -> list[tuple[float, int]]:
        """For each set of faults that agree in `asked`: the odds of one guess, and their number."""
        keys = [tuple(getattr(truth, FIELDS[element]) for element in asked) for truth in truths]
        examples = dict(zip(keys, truths, strict=True))
        return [
            (prod(odds(element, examples[key]) for element in asked), count)
            for key, count in Counter(keys).items()
        ]

    shares: dict[str, float] = {
        element: sum(_expected_hits(guesses, *group) for group in alike([element])) / guesses
        for element in elements
    }
    orders = factorial(guesses) // prod(factorial(count) for _, count in alike(elements))
    correct = min(1.0, orders * prod(share**count for share, count in alike(elements)))
    blank = prod(max(0.0, 1 - sum(share for share, _ in alike([element]))) for element in elements)
    return {"correct": correct, "partial": max(0.0, 1 - correct - blank**guesses), **shares}


def _share_of_window(incident: Incident, truth: Truth) -> float:
    if truth.time is None:
        return 0.0
    start, end, time = (moment.timestamp() for moment in (incident.start, incident.end, truth.time))
    near = min(end, time + TOLERANCE_SECONDS) - max(start, time - TOLERANCE_SECONDS)
    return max(0.0, near) / (end - start)


def _expected_hits(guesses: int, odds: float, faults: int) -> float:
    """Each of `faults` equal faults can be paired with one of the right guesses."""
    return sum(
        min(right, faults) * comb(guesses, right) * odds**right * (1 - odds) ** (guesses - right)
        for right in range(guesses + 1)
    )
