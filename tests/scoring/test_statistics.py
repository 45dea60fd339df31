import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats
from statsmodels.stats.contingency_tables import Table2x2, mcnemar
from statsmodels.stats.multitest import multipletests

from rca_pipeline.scoring.statistics import Sample
from rca_pipeline.scoring.verdict import correct


def independent(count):
    return Sample(range(count))


def outcomes(hits, total):
    return [1] * hits + [0] * (total - hits)


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 3), (3, 3), (0, 70), (15, 70), (60, 152)])
def test_a_share_of_independent_incidents_agrees_with_wilson(hits, total):
    wilson = stats.binomtest(hits, total).proportion_ci(method="wilson")
    share = independent(total).share(outcomes(hits, total))
    assert share == pytest.approx((hits / total, wilson.low, wilson.high))


def test_a_share_of_uneven_clusters_agrees_with_scipys_bootstrap():
    sizes = np.array([12] * 8 + [1] * 72)
    hits = np.arange(80) % 2
    expected = stats.bootstrap(
        (hits * sizes, sizes),
        lambda sums, counts, axis: sums.sum(axis) / counts.sum(axis),
        paired=True,
        method="percentile",
        rng=1,
    ).confidence_interval
    share = Sample(np.repeat(np.arange(80), sizes)).share(np.repeat(hits, sizes))
    assert (share.low, share.high) == pytest.approx(expected, abs=0.015)
    assert share.high - share.low > 1.5 * 2 * 1.96 * math.sqrt(0.25 / 80)


@given(st.lists(st.integers(0, 1), min_size=1, max_size=30), st.integers(2, 4))
def test_clones_add_no_certainty(hits, copies):
    originals = list(range(len(hits)))
    alone, cloned = Sample(originals), Sample(originals * copies)
    assert cloned.share(hits * copies).low <= alone.share(hits).low + 1e-9
    assert cloned.share(hits * copies).high >= alone.share(hits).high - 1e-9
    assert cloned.paired_p(hits * copies) == pytest.approx(alone.paired_p(hits))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1)), min_size=1), st.randoms())
def test_an_interval_has_width_holds_its_value_and_ignores_order(rows, random):
    def share(rows):
        originals, hits = zip(*rows, strict=True)
        return Sample(originals).share(hits)

    value, low, high = share(rows)
    assert 0 <= low <= value <= high <= 1
    assert high - low > 0.1
    assert share(random.sample(rows, len(rows))) == pytest.approx((value, low, high))


@pytest.mark.parametrize(("rate", "faults"), [(0.05, 10), (0.3, 40)])
def test_intervals_cover_the_true_rate(rate, faults):
    random = np.random.default_rng(0)
    sizes = random.integers(1, 6, faults)
    sample = Sample(np.repeat(np.arange(faults), sizes))
    shares = [sample.share(np.repeat(random.random(faults) < rate, sizes)) for _ in range(400)]
    assert np.mean([one.low <= rate <= one.high for one in shares]) > 0.91


@pytest.mark.parametrize(("gains", "losses"), [(0, 0), (5, 0), (3, 12), (20, 20), (31, 14)])
def test_the_paired_test_is_mcnemars_without_clones(gains, losses):
    changes = [1] * gains + [-1] * losses + [0] * 30
    expected = mcnemar([[30, gains], [losses, 0]], exact=True).pvalue
    assert independent(len(changes)).paired_p(changes) == pytest.approx(expected)


def test_the_paired_test_flips_whole_faults():
    totals = np.array([3, -1, 2, 2, 1, 4, -2, 1])
    expected = stats.permutation_test((totals,), np.sum, permutation_type="samples").pvalue
    sample = Sample(np.repeat(np.arange(8), abs(totals)))
    assert sample.paired_p(np.repeat(np.sign(totals), abs(totals))) == pytest.approx(expected)


def test_a_paired_difference_agrees_with_the_paired_t_interval():
    changes = [1] * 40 + [-1] * 15 + [0] * 145
    expected = stats.ttest_1samp(changes, 0).confidence_interval()
    difference = independent(200).paired_difference(changes)
    assert difference == pytest.approx((0.125, *expected), abs=0.01)


def test_three_ties_do_not_prove_that_nothing_changes():
    _, low, high = independent(3).paired_difference([0, 0, 0])
    assert low < -0.5 < 0.5 < high


def test_risks_agree_with_the_textbook():
    hits, exposed = outcomes(30, 150) + outcomes(100, 250), outcomes(150, 400)
    difference, ratio = independent(400).risks(hits, exposed)
    margin = 1.96 * math.sqrt(0.2 * 0.8 / 150 + 0.4 * 0.6 / 250)
    assert difference == pytest.approx((-0.2, -0.2 - margin, -0.2 + margin), abs=0.01)
    table = Table2x2([[30, 120], [100, 150]])
    assert ratio == pytest.approx((table.riskratio, *table.riskratio_confint()), abs=0.025)


def test_a_ratio_to_no_hits_has_no_upper_bound():
    _, ratio = independent(4).risks([1, 0, 0, 0], [1, 1, 0, 0])
    assert ratio.value == ratio.high == math.inf
    assert ratio.low < 1


def test_holm_keeps_the_order_that_it_was_given():
    correct(rows := [{"p": p} for p in (0.04, 0.01, 0.6, 0.03)])
    expected = multipletests([row["p"] for row in rows], method="holm")[1]
    assert [row["p_holm"] for row in rows] == pytest.approx(expected)
