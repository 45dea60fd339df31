"""What a guesser scores who knows the number of failures and draws each element uniformly."""

from collections import Counter
from collections.abc import Sequence
from math import comb, factorial, prod

from rca_pipeline.core.domain import Element, Incident
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca.tasks import FIELDS, TOLERANCE_SECONDS

PUBLISHED_CHANCE: dict[Element, float] = {"time": 0.0333, "component": 0.0492, "reason": 0.1106}
"""The benchmark's own figures: one in so many choices, averaged over its 335 queries."""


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
