"""The benchmark's score for one query."""

from collections.abc import Sequence

from scipy.optimize import linear_sum_assignment

from rca_pipeline.core.domain import Element, Hypothesis, Task
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca.tasks import FIELDS, TOLERANCE_SECONDS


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
