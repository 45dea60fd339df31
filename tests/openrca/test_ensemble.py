from datetime import UTC, datetime, timedelta

from rca_pipeline.core.domain import (
    Attempt,
    Case,
    Hypothesis,
    Incident,
    KnowledgeGraph,
    SystemFacts,
    Task,
    Usage,
)
from rca_pipeline.openrca.formats import task_named
from rca_pipeline.workflows.voting import vote

START = datetime(2024, 3, 5, 9, tzinfo=UTC)


def hypothesis(words):
    location, reason, *minute = words.split()
    time = START + timedelta(minutes=int(minute[0])) if minute else None
    return Hypothesis(location=location, fault_type=reason, time=time)


def elected(task, *ballots):
    incident = Incident("shop", "q", START, START + timedelta(minutes=30), "day", "q", task)
    members = [
        Attempt(
            incident="q",
            status="ok" if ballot else "step_limit",
            hypotheses=tuple(map(hypothesis, ballot)),
            usage=Usage(calls=2),
        )
        for ballot in ballots
    ]
    return vote(Case(incident, SystemFacts(name="Shop"), (), KnowledgeGraph((), ())), members)


def test_ranks_are_filled_by_majority_without_repeats():
    attempt = elected(
        Task(), ["mail cpu", "cart disk", "bank cpu"], ["cart disk", "bank cpu"], ["Cart net"], []
    )
    assert attempt.hypotheses == tuple(map(hypothesis, ["cart disk", "mail cpu", "bank cpu"]))
    assert attempt.usage.calls == 8


def test_failures_are_matched_in_any_order_and_each_element_has_its_own_vote():
    attempt = elected(
        task_named("task_7", 2),
        ["cart cpu 3", "mail net 20"],
        ["mail net 9", "cart disk 12"],
        ["bank cpu 25", "cart disk 4"],
    )
    assert attempt.hypotheses == tuple(map(hypothesis, ["cart disk 3", "mail net 20"]))


def test_a_time_task_is_decided_by_times_alone():
    attempt = elected(task_named("task_1", 1), ["a x 3"], ["b y 17"], ["a x 18"])
    assert attempt.hypotheses[0].time == START + timedelta(minutes=17)


def test_with_no_answer_it_fails_as_its_members_did():
    attempt = elected(Task(), [], [])
    assert (attempt.status, attempt.hypotheses) == ("step_limit", ())
