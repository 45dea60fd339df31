import os

import pytest
from hypothesis import given, strategies as st
from scipy.stats import fisher_exact
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score

from rca_pipeline.annotation.annotating import stratified_sample
from rca_pipeline.annotation.findings import CODES, FAILURES
from rca_pipeline.annotation.judge import Judge
from rca_pipeline.annotation.transcript import find_quote, full_text
from rca_pipeline.annotation.validation.agreement import Agreement, agreement_by_code
from rca_pipeline.annotation.validation.planting import planted_transcripts
from rca_pipeline.study.running import JudgeSpec
from tests.support.scripted import ScriptedModel

CLEAN = next(one for one in planted_transcripts(4) if one.code is None)
NOTHING = {"findings": []}


def verdict(code, quote):
    return {"quote": quote, "reason": "So.", "code": code, "severity": 1, "affects_top": True}


def assess(model, attempt=CLEAN.attempt, **settings):
    judge = Judge(model, JudgeSpec(model="m", **settings), lambda case: "a gremlin")
    return judge.assess(CLEAN.case, attempt)


def prompts(model):
    return ["".join(turn["content"] for turn in request.chat) for request in model.requests]


def test_three_passes_cover_every_code_and_share_the_transcript():
    model = ScriptedModel()
    assert assess(model).codes == CODES
    assert len(model.requests) == 3
    assert full_text(CLEAN.attempt) in os.path.commonprefix(prompts(model))  # noqa: RUF071
    assert all(one.definition in "".join(prompts(model)) for one in FAILURES.values())


@pytest.mark.parametrize(("settings", "is_told"), [({}, False), ({"blind": False}, True)])
def test_the_judge_is_blind_unless_told(settings, is_told):
    model = ScriptedModel()
    assess(model, **settings)
    assert ("a gremlin" in prompts(model)[0]) == is_told


def test_a_quote_that_is_not_there_voids_its_finding():
    findings = [verdict("RF-13", "i WILL see, who calls it"), verdict("RF-14", "It is the moon.")]
    assessment = assess(ScriptedModel(NOTHING, NOTHING, *[{"findings": findings}] * 2))
    (kept,) = assessment.findings
    assert (kept.code, kept.quote, kept.message) == ("RF-13", "I will see who calls it", 2)
    assert kept.severity == FAILURES["RF-13"].least_severity
    assert "Voided 1 of 2" in assessment.detail


def test_a_misquote_goes_back_to_the_judge_once():
    wrong, right = (verdict("RF-13", f"I will see who {verb} it") for verb in ("rings", "calls"))
    model = ScriptedModel(NOTHING, NOTHING, {"findings": [wrong]}, {"findings": [right]})
    assert assess(model).found == {"RF-13"}
    assert 'does not say "I will see who rings it"' in model.requests[3].chat[-1]["content"]


@pytest.mark.parametrize("quote", ["", "...", "is up", "I will see ... the moon rise"])
def test_a_trivial_or_half_true_quote_is_not_found(quote):
    assert find_quote(quote, CLEAN.attempt) is None


def test_a_transcript_too_long_is_not_assessed():
    model = ScriptedModel(context=600, max_tokens=100)
    assessment = assess(model, max_findings=1)
    assert (assessment.codes, model.requests) == ((), [])
    assert "too long" in assessment.detail


def test_a_pass_without_a_usable_reply_leaves_only_its_own_codes_out():
    assessment = assess(ScriptedModel("no JSON", "none again"))
    assert set(CODES) - set(assessment.codes) == {f"RF-0{number}" for number in range(1, 9)}


def test_an_attempt_without_an_answer_is_judged_on_conduct():
    codes = assess(ScriptedModel(), CLEAN.attempt.model_copy(update={"hypotheses": ()})).codes
    assert codes == CODES[9:]


@given(st.integers(1, 40), st.integers(0, 9))
def test_a_sample_is_even_and_a_new_arm_costs_only_its_own_calls(size, seed):
    old = {(arm, n): arm for arm, count in (("a", 200), ("b", 20), ("c", 20)) for n in range(count)}
    sample = stratified_sample(old, size, seed)
    counts = [sum(arm == name for arm, _ in sample) for name in "abc"]
    assert sum(counts) == size
    assert max(counts) - min(counts) <= 1
    assert sample == stratified_sample(dict(reversed(old.items())), size + 5, seed)[:size]
    new = {("d", n): stratum for n, stratum in enumerate("ad" * 10)}
    assert set(stratified_sample(old | new, size, seed)) - set(new) <= set(sample)


def test_the_seed_chooses_the_sample():
    strata = dict.fromkeys(range(100), "a")
    assert stratified_sample(strata, 5, seed=0) != stratified_sample(strata, 5, seed=1)


def test_every_code_is_planted_and_changes_the_transcript():
    planted = list(planted_transcripts(17))
    assert {one.code for one in planted} == {*CODES, None}
    assert len({full_text(one.attempt) for one in planted}) == len(planted)


@pytest.mark.slow
@given(*[st.integers(1, 30)] * 4)
def test_agreement_matches_scikit_learn_and_scipy(hits, false_alarms, misses, rejections):
    truth = [1] * hits + [0] * false_alarms + [1] * misses + [0] * rejections
    said = [1] * (hits + false_alarms) + [0] * (misses + rejections)
    pairs = zip(said, truth, strict=True)
    ours = agreement_by_code((["x"], ["x"] * one, ["x"] * other) for one, other in pairs)["x"]
    kappa = cohen_kappa_score(truth, said)
    assert ours.kappa == pytest.approx(kappa)
    assert (ours.precision, ours.recall) == (
        precision_score(truth, said),
        recall_score(truth, said),
    )
    luck = fisher_exact([[hits, false_alarms], [misses, rejections]], "greater").pvalue
    assert ours.near_chance == (luck > 0.01 or kappa < 0.2)


def test_a_judge_that_finds_nothing_is_near_chance():
    silent = Agreement(hits=0, false_alarms=0, misses=5, rejections=80)
    assert (silent.precision, silent.recall, silent.kappa, silent.near_chance) == (None, 0, 0, True)
