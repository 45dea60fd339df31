"""Electing one answer from several: a model's own samples, or other arms' in `majority-vote`."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rca_pipeline.core.domain import Attempt, Case, Hypothesis, Message, Task, Usage
from rca_pipeline.openrca.formats import TOLERANCE_SECONDS
from rca_pipeline.study.arms import ENSEMBLE, workflow

_AGREED_ON = {"component": "location", "time": "time", "reason": "fault_type"}
"""For each element that a task may ask for, the field of a hypothesis that holds it."""


def elect(
    task: Task, answers: Sequence[Sequence[Hypothesis]], *, each_location_once: bool = False
) -> Iterator[tuple[Hypothesis, int]]:
    """The winner of each place in turn, with the number of voters who back it. Ties go to the
    earlier voter. After each place, a voter gives up the hypothesis that it backed there."""
    ballots = [list(answer[: task.hypotheses]) for answer in answers]
    spent = ["location"] if each_location_once else ["location", "fault_type"]
    for _ in range(task.hypotheses):
        if not (ballots := [ballot for ballot in ballots if ballot]):
            return
        if task.kind == "ranked":
            firsts = [ballot[0] for ballot in ballots]
            place = _most_backed(firsts, "location")
            backers = [first for first in firsts if _agree(first, place, "location")]
            winner = _most_backed(backers, "fault_type")
            ballots = [
                [left for left in ballot if not _agree(left, winner, *spent)] for ballot in ballots
            ]
            yield winner, len(backers)
        else:
            yield _elect_failure(task, ballots)


def tally(answers: Sequence[Sequence[Hypothesis]], *, is_ranked: bool) -> list[Hypothesis]:
    """One answer from a model's samples. A hypothesis scores the share of them that back it."""
    task = Task() if is_ranked else Task("openrca", failures=len(answers[0]))
    elected = elect(task, answers, each_location_once=True)
    return [cause.model_copy(update={"score": votes / len(answers)}) for cause, votes in elected]


def is_decided(answers: Sequence[Sequence[Hypothesis]], samples: int) -> bool:
    """Whether a first hypothesis has a majority already, so that more samples would be wasted."""
    firsts = Counter((answer[0].location, answer[0].fault_type) for answer in answers)
    return 2 * max(firsts.values(), default=0) > samples


def _elect_failure(task: Task, ballots: list[list[Hypothesis]]) -> tuple[Hypothesis, int]:
    """Failures come in no order, so voters are matched on the first element that is asked."""
    matched = next(field for element, field in _AGREED_ON.items() if element in task.elements)

    def backers(claim: Hypothesis) -> dict[int, Hypothesis]:
        agreeing = ([own for own in ballot if _agree(own, claim, matched)] for ballot in ballots)
        return {voter: found[0] for voter, found in enumerate(agreeing) if found}

    best = max((backers(claim) for ballot in ballots for claim in ballot), key=len)
    for voter, backed in best.items():
        ballots[voter].remove(backed)
    group = list(best.values())
    elected = {field: getattr(_most_backed(group, field), field) for field in _AGREED_ON.values()}
    return _most_backed(group, "location", "fault_type").model_copy(update=elected), len(group)


def _most_backed(group: Sequence[Hypothesis], *fields: str) -> Hypothesis:
    return max(group, key=lambda claim: sum(_agree(other, claim, *fields) for other in group))


def _agree(claim: Hypothesis, other: Hypothesis, *fields: str) -> bool:
    if fields != ("time",):
        return all(getattr(claim, on).casefold() == getattr(other, on).casefold() for on in fields)
    if claim.time is None or other.time is None:
        return claim is other
    return abs(claim.time - other.time).total_seconds() <= TOLERANCE_SECONDS


@workflow(ENSEMBLE, needs_model=False)
def vote(case: Case, member_attempts: Sequence[Attempt]) -> Attempt:
    """It costs what its members cost together."""
    task, wanted = case.incident.task, case.incident.task.hypotheses
    ballots = [member.hypotheses for member in member_attempts if member.hypotheses]
    statuses = Counter(member.status for member in member_attempts if member.status != "ok")
    usage = sum((member.usage for member in member_attempts), Usage())
    if statuses["no_fault"] > len(ballots):
        return Attempt(incident=case.incident.id, status="no_fault", usage=usage)
    if not ballots:
        status = statuses.most_common(1)[0][0] if statuses else "unparseable"
        detail = "No member gave an answer."
        return Attempt(incident=case.incident.id, status=status, detail=detail, usage=usage)
    shown = "\n".join(
        f"Member {number}: {'; '.join(map(_shown, member.hypotheses[:wanted])) or member.status}"
        for number, member in enumerate(member_attempts, start=1)
    )
    return Attempt(
        incident=case.incident.id,
        status="ok",
        hypotheses=tuple(winner for winner, _ in elect(task, ballots)),
        transcript=(Message(role="user", content=shown, phase="vote"),),
        usage=usage,
    )


def _shown(guess: Hypothesis) -> str:
    return ", ".join(str(part) for part in (guess.location, guess.fault_type, guess.time) if part)
