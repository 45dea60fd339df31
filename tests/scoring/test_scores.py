import csv
from dataclasses import replace
from datetime import timedelta
from itertools import permutations, product
from statistics import fmean

import pytest
from hypothesis import given, strategies as st

from rca_pipeline.core.domain import Attempt, Hypothesis, Task
from rca_pipeline.core.truth import Truth
from rca_pipeline.pipeline.stage import all_stages
from rca_pipeline.recorded.runs import read_recorded
from rca_pipeline.scoring.ranked import RankedScorer
from rca_pipeline.scoring.scores_stage import score_attempts
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.labels import read_truths
from tests.support.results import FACTS, PODS, answer, case
from tests.support.stages import run_stages

CASE = case("a")
SCORER = RankedScorer([CASE], {"a": [Truth("a", "cart-0", "CPU load")]})
TYPES = [kind.name for kind in FACTS.fault_types]


def scores(*hypotheses):
    return SCORER.score(CASE, [Hypothesis(**fields) for fields in hypotheses])


def accuracy(attempts, cases, truths):
    by_incident = {truth.incident: [truth] for truth in truths}
    return {row["metric"]: row for row in score_attempts(attempts, cases, by_incident).accuracy}


@pytest.mark.parametrize(
    ("location", "hit"),
    [("cart-0", 1), (" **`Cart-0`**. ", 1), ("'cart-0'", 1), ("cart", 0), ("cart0", 0), ("", 0)],
)
def test_locations(location, hit):
    assert scores({"location": location})["LA@1"] == hit


@pytest.mark.parametrize(
    ("fault_type", "hit"),
    [
        ("cpu_load", 1),
        ("10. CPU load", 1),
        ("**2) CPU-Load**", 1),
        ("CPU", 1),
        ("load", 0),
        (":", 0),
    ],
)
def test_types(fault_type, hit):
    assert scores({"fault_type": fault_type})["TA@1"] == hit


@pytest.mark.parametrize(
    ("path", "strict", "loose"),
    [
        ([("web-0", "instance_of", "web"), ("web", "control_flow", "cart")], 1, 1),
        ([("cart", "control_flow", "web")], 0, 1),
        ([("web", "calls", "cart")], 0, 1),
        ([("web", "control_flow", "cart"), ("web-0", "control_flow", "cart")], 0, 0),
        ([], 0, 0),
    ],
)
def test_paths(path, strict, loose):
    found = scores({"path": path})
    assert (found["PA@1"], found["PA_loose@1"]) == (strict, loose)


def test_both_must_be_right_in_one_of_the_first_three_hypotheses():
    right = {"location": "cart-0", "fault_type": "CPU load"}
    found = scores({"fault_type": "CPU load"}, {}, {"location": "cart-0"}, right)
    assert [found[name] for name in ("LA@2", "LA@3", "TA@1", "HA@3")] == [0, 1, 1, 0]
    assert found["LA_Avg@3"] == pytest.approx(1 / 3)


@pytest.mark.slow
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "location": st.sampled_from(PODS) | st.text(),
                "fault_type": st.sampled_from(TYPES) | st.text(),
            }
        ),
        max_size=5,
    )
)
def test_scores_grow_with_k_and_both_needs_each(hypotheses):
    found = scores(*hypotheses)
    assert all(
        found[f"{name}@1"] <= found[f"{name}@2"] <= found[f"{name}@3"] for name in ("LA", "TA")
    )
    assert all(found[f"HA@{k}"] <= min(found[f"LA@{k}"], found[f"TA@{k}"]) for k in (1, 2, 3))


def test_chance_is_the_mean_over_every_possible_guess():
    chance = SCORER.chance(CASE)
    pods = [{"location": pod} for pod in PODS]
    pairs = [{"location": pod, "fault_type": kind} for pod, kind in product(PODS, TYPES)]
    for family, guesses in (("LA", pods), ("HA", pairs)):
        results = [scores(*guess) for guess in permutations(guesses, 3)]
        for metric in (f"{family}@1", f"{family}@3", f"{family}_Avg@3"):
            assert chance[metric] == pytest.approx(fmean(one[metric] for one in results))
    assert (chance["TA@1"], chance["TA@3"]) == (0.5, 1)


def test_chance_never_finds_a_cause_that_is_no_candidate():
    scorer = RankedScorer([CASE], {"a": [Truth("a", "database", "CPU load")]})
    assert scorer.chance(CASE)["LA@3"] == 0


def test_the_constant_guess_gives_the_commonest_answers():
    causes = ["web-0"] * 4 + ["web-1"] * 3 + ["cart-0"] * 2 + ["cart-1"]
    truths = [Truth(str(index), pod, "CPU load") for index, pod in enumerate(causes)]
    names = [truth.incident for truth in truths]
    found = accuracy(list(map(answer, names)), list(map(case, names)), truths)
    assert [found[f"LA@{k}"]["constant"] for k in (1, 2, 3)] == [0.4, 0.7, 0.9]


def test_n_is_the_labelled_incidents_attempted_and_no_answer_is_a_miss():
    cases = [case("hit"), case("clone", "hit"), *map(case, ["mute", "typeless", "bare", "untried"])]
    truths = [Truth(name, "web-0", "CPU load") for name in ("hit", "clone", "mute", "untried")]
    attempts = [answer(name, "web-0") for name in ("hit", "clone", "typeless", "bare")]
    found = accuracy(
        [*attempts, answer("mute")], cases, [*truths, Truth("typeless", "web-0", None)]
    )
    assert [found["LA@1"][key] for key in ("value", "n", "faults")] == [0.75, 4, 3]
    assert found["TA@1"]["n"] == found["HA@1"]["n"] == 3


def test_openrca_queries_get_the_benchmarks_metrics():
    both = Task("openrca", ("time", "component"), name="task_5")
    cases = [case("a", task=both), case("b", task=replace(both, elements=("component",)))]
    onset = CASE.incident.start + timedelta(minutes=7)
    truths = [Truth("a", "web-0", None, onset), Truth("b", "web-1", None)]
    late = Hypothesis(location="web-0", time=onset + timedelta(minutes=5))
    attempts = [Attempt(incident="a", status="ok", hypotheses=[late]), answer("b", "web-1")]
    found = accuracy(attempts, cases, truths)
    figures = {name: [found[name][key] for key in ("value", "n", "constant")] for name in found}
    assert figures["correct"] == [0.5, 2, 0.5]
    assert figures["component"] == [1, 2, 0.5]
    assert figures["time"] == [0, 1, 1]
    assert found["component"]["chance"] == 0.25


@pytest.mark.slow
def test_the_recorded_runs_match_the_independent_scores(shared_data, write_study):
    with (shared_data / "expected-scores.csv").open() as file:
        expected = {tuple(row.values())[:6]: row for row in csv.DictReader(file)}
    folder = shared_data / "study"
    study = write_study(
        datasets={
            key[0]: {"format": "study", "path": str(folder), "system": key[0]} for key in expected
        },
        arms=[{"recorded": str(folder / "results" / "v4")}],
    )
    stored = run_stages([one for one in all_stages().values() if one.scope == "dataset"], study)
    cases = {name: read_cases(stored.only(name)) for name in study.datasets}
    for system, arm in study.grid():
        attempts = read_recorded(arm.recordings[system], [one.incident for one in cases[system]])
        rows = score_attempts(
            list(attempts), cases[system], read_truths(stored.only(system)), is_recorded=True
        ).accuracy
        key = (system, arm.model, arm.workflow, arm.modalities, arm.graph_format, arm.alert_order)
        figures = {name: float(value) for name, value in list(expected.pop(key).items())[6:]}
        ours = {"n": rows[0]["n"], **{row["metric"]: row["value"] for row in rows}}
        assert {name: ours[name] for name in figures} == pytest.approx(figures, abs=0.001), key
    assert not expected
