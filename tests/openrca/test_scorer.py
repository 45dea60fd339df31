import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import permutations
from statistics import fmean

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.domain import Hypothesis
from rca_pipeline.core.truth import Truth
from rca_pipeline.openrca.formats import (
    ELEMENTS,
    TASKS,
    is_in_official_form,
    read_prediction,
    task_named,
    write_prediction,
)
from rca_pipeline.openrca.instruction import window_incident
from rca_pipeline.openrca.scorer import chance, score

START = datetime(2024, 3, 5, 9, tzinfo=UTC)
faults = st.tuples(st.sampled_from("abc"), st.sampled_from("xy"), st.integers(0, 300))


def guess(location, reason, second):
    return Hypothesis(location=location, fault_type=reason, time=START + timedelta(seconds=second))


def truth(location, reason, second):
    return Truth("q", location, reason, START + timedelta(seconds=second))


@pytest.mark.parametrize(("off", "right"), [(60, 1), (-60, 1), (61, 0), (-61, 0)])
def test_a_time_is_right_within_a_minute(off, right):
    scores = score(task_named("task_1", 1), [guess("", "", off)], [truth("a", "x", 0)])
    assert scores == {"correct": right, "partial": 0, "score": right, "time": right}


def test_text_must_be_exact_and_the_number_of_failures_right():
    task, truths = task_named("task_6", 1), [truth("a", "x", 0)]
    assert score(task, [guess("A", "x", 0)], truths)["score"] == 0.5
    assert not any(score(task, [guess("a", "x", 0)] * 2, truths).values())
    assert not any(score(task, [], truths).values())


@given(st.sampled_from(list(TASKS)), st.lists(st.tuples(faults, faults), min_size=1, max_size=4))
def test_the_score_is_that_of_the_best_of_all_pairings(name, pairs):
    def hits(one, other):
        right = {"component": one[0] == other[0], "reason": one[1] == other[1]}
        right["time"] = abs(one[2] - other[2]) <= 60
        return sum(right[element] for element in TASKS[name])

    guessed, true = zip(*pairs, strict=True)
    best = max(sum(map(hits, order, true)) for order in permutations(guessed))
    task = task_named(name, len(true))
    scores = score(task, [guess(*one) for one in guessed], [truth(*one) for one in true])
    assert scores["score"] == best / (len(true) * len(TASKS[name]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "true"),
    [
        ("task_1", [("a", "x", 10)]),
        ("task_6", [("a", "x", 100), ("a", "y", 400)]),
        ("task_2", [("a", "x", 100), ("b", "x", 300), ("c", "y", 500)]),
        ("task_7", [("a", "x", 100), ("unlisted", "y", 400)]),
    ],
)
def test_chance_is_what_a_random_guesser_scores(name, true):
    truths, task, draw = (
        [truth(*one) for one in true],
        task_named(name, len(true)),
        random.Random(0),
    )
    incident = replace(
        window_incident("d", "q", START, START + timedelta(minutes=10), UTC), task=task
    )
    trials = [
        score(
            task,
            [guess(draw.choice("abc"), draw.choice("xy"), draw.uniform(0, 600)) for _ in true],
            truths,
        )
        for _ in range(4000)
    ]
    for metric, expected in chance(incident, truths, list("abc"), list("xy")).items():
        assert fmean(one[metric] for one in trials) == pytest.approx(expected, abs=0.02), metric


@given(st.lists(st.builds(guess, st.text(), st.text(), st.integers(0, 10**6)), max_size=4))
def test_a_written_prediction_reads_back(hypotheses):
    text = write_prediction(hypotheses, ELEMENTS, UTC)
    assert read_prediction(text, UTC) == hypotheses
    assert is_in_official_form(text)


@given(st.text(alphabet='{}":,\\ \nab'), st.text(alphabet='":,\\ \nab`'))
def test_any_text_can_be_read_and_prose_around_a_prediction_does_no_harm(junk, prose):
    assert read_prediction(junk, UTC) == []
    text = write_prediction([guess("a", "x", 0)], ELEMENTS, UTC)
    assert read_prediction(prose + text + prose, UTC) == [guess("a", "x", 0)]
