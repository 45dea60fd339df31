"""The scoring points in `query.csv`, the benchmark's score for them, and a guesser's score."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from math import comb, factorial, prod
from pathlib import Path

from rca_pipeline.core.domain import Element, Hypothesis, Incident, Task
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.truth import Truth
from rca_pipeline.core.typed_files import Row, read_table
from rca_pipeline.openrca.formats import (
    COLUMNS,
    FIELDS,
    TASKS,
    TOLERANCE_SECONDS,
    read_time,
    task_named,
    write_time,
)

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


_POINTS: dict[Element, str] = {
    "time": "root cause occurrence time is within 1 minutes (i.e., <=1min) of",
    "component": "predicted root cause component is",
    "reason": "predicted root cause reason is",
}
_ELEMENT_OF = {words: element for element, words in _POINTS.items()}
_POINT = re.compile(rf"The (only|\d+-th) ({'|'.join(map(re.escape, _ELEMENT_OF))}) (.+)")


@dataclass(frozen=True)
class Query:
    id: str
    row: Row
    name: str
    truths: tuple[Truth, ...]

    @property
    def task(self) -> Task:
        """As it is scored. A workflow's task takes its number of failures from the words."""
        return task_named(self.name, len(self.truths), self.row["instruction"])


def read_queries(file: Path, zone: tzinfo) -> list[Query]:
    rows = read_table(file, COLUMNS).rows
    if not rows:
        raise UserError("holds no query", file=file, place="line 2", remedy="Add one.")
    return [_query(f"query-{index:03}", row, zone) for index, row in enumerate(rows)]


def scoring_points(task: Task, truths: Sequence[Truth], zone: tzinfo) -> str:
    lines = []
    for number, truth in enumerate(truths, start=1):
        which = f"{number}-th" if len(truths) > 1 else "only"
        time = write_time(truth.time, zone) if truth.time else None
        for element in task.elements:
            value = time if element == "time" else getattr(truth, FIELDS[element])
            lines.append(f"The {which} {_POINTS[element]} {value}\n")
    return "".join(lines)


def _query(query_id: str, row: Row, zone: tzinfo) -> Query:
    name = row.need("task_index").casefold()
    if name not in TASKS:
        raise row.error("task_index", f"unknown task '{name[:60]}'", suggest(name, TASKS))
    truths = []
    for points in _points_by_failure(row):
        if set(points) != set(TASKS[name]):
            raise row.error(
                "scoring_points",
                f"{name} asks for {', '.join(TASKS[name])}, but a failure has {', '.join(points)}",
                "Correct the task or the points.",
            )
        time = read_time(points.get("time", ""), zone)
        if "time" in points and time is None:
            problem = f"'{points['time'][:60]}' is not a time"
            raise row.error("scoring_points", problem, "Write it like 2021-03-04 14:57:00.")
        truths.append(Truth(query_id, points.get("component"), points.get("reason"), time))
    return Query(query_id, row, name, tuple(truths))


def _points_by_failure(row: Row) -> list[dict[Element, str]]:
    failures: dict[str, dict[Element, str]] = defaultdict(dict)
    for line in filter(str.strip, row.need("scoring_points").splitlines()):
        found = _POINT.fullmatch(line.strip())
        if not found or _ELEMENT_OF[found[2]] in failures[found[1]]:
            raise row.error(
                "scoring_points",
                f"'{line[:80]}' is {'a repeated' if found else 'not a'} scoring point",
                f"Write one a line, like 'The 2-th {_POINTS['component']} db_003'.",
            )
        failures[found[1]][_ELEMENT_OF[found[2]]] = found[3].strip()
    return list(failures.values())
