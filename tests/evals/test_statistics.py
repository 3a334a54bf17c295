import math
import random
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from burnish.evals.statistics import holm, mean_interval, paired_difference, rows_to_settle, welch_p
from burnish.runtime.errors import InputError


def paired(fixed, broken, n):
    tied = [0] * (n - fixed - broken)
    return paired_difference([1] * fixed + [0] * broken + tied, [0] * fixed + [1] * broken + tied)


def simulated(n, fixes, breaks, runs=300):
    draws = np.random.default_rng(0).multinomial(n, [fixes, breaks, 1 - fixes - breaks], runs)
    return [paired(fixed, broken, n) for fixed, broken, _ in draws]


@pytest.mark.parametrize(("right", "n"), [(0, 5), (1, 1), (7, 20), (60, 60), (150, 200)])
def test_rates_get_scipys_wilson_interval(right, n):
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert mean_interval([1] * right + [0] * (n - right)) == pytest.approx(tuple(expected))


def test_the_interval_excludes_zero_exactly_when_mcnemar_rejects():
    for fixed in range(1, 16):
        for broken in range(6):
            d = paired(fixed, broken, 20)
            assert d.p_value == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue)
            assert (d.low > 0 or d.high < 0) == (d.p_value < 0.05)
            assert -1 <= d.low <= d.mean <= d.high <= 1


def test_the_exact_bound_is_the_bootstraps():
    weights = np.random.default_rng(0).dirichlet([12, 4 + 1, 44], 200_000)
    assert paired(12, 4, 60).low == pytest.approx(np.quantile(weights @ [1, -1, 0], 0.025), abs=0.002)
    assert paired(4, 12, 60).high == -paired(12, 4, 60).low


@pytest.mark.parametrize("n", [20, 60, 200])
@pytest.mark.parametrize(("fixes", "breaks"), [(0.02, 0.02), (0.1, 0.1), (0.05, 0), (0.2, 0.05)])
def test_coverage_and_false_gains_on_right_wrong_scores(n, fixes, breaks):
    results = simulated(n, fixes, breaks, runs=100)
    assert np.mean([d.low <= fixes - breaks <= d.high for d in results]) >= 0.945
    assert fixes != breaks or np.mean([d.low > 0 for d in results]) <= 0.05


def test_fifteen_points_on_200_rows_are_usually_found():
    assert np.mean([d.low > 0 for d in simulated(200, 0.25, 0.10, runs=150)]) >= 0.8


@pytest.mark.parametrize("moved", [0.1, 1])
def test_coverage_on_a_few_fractional_scores(moved):
    random = np.random.default_rng(0)
    gains = random.choice([0.2, 0.2, 0.2, 0.8], (150, 20)) * (random.random((150, 20)) < moved)
    results = [paired_difference(gain, np.zeros(20)) for gain in gains]
    assert np.mean([d.low <= 0.35 * moved <= d.high for d in results]) >= 0.945


def test_small_gains_that_hide_a_rare_loss_are_not_called_an_improvement():
    losses = np.random.default_rng(0).random((100, 20)) < 0.05
    results = [paired_difference(np.where(lost, 0, 1), np.full(20, 0.95)) for lost in losses]
    assert np.mean([d.low > 0 for d in results]) <= 0.05


def test_many_fractions_agree_with_scipy_in_little_memory():
    a, b = np.random.default_rng(3).random((2, 100_000))
    tracemalloc.start()
    d = paired_difference(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = stats.ttest_rel(a, b)
    assert (d.low, d.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.15 * d.standard_error)
    assert d.p_value == pytest.approx(expected.pvalue, abs=0.03)
    assert d.standard_error == pytest.approx(stats.sem(a - b))
    assert mean_interval(a) == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()), abs=2e-4)
    assert peak < 20_000_000


@pytest.mark.parametrize("n", [0, 1, 3, 5])
@pytest.mark.parametrize(("a", "b"), [(1, 0), (1, 1), (0.6, 0.5), (0.5, 0.5), (0.1 + 0.2, 0.3)])
def test_a_handful_of_rows_proves_nothing(n, a, b):
    d = paired_difference([a] * n, [b] * n)
    low, high = mean_interval([a] * n)
    assert d.low < 0 < d.high and d.p_value > 0.05 and high - low > 0.3


def test_the_seed_fixes_the_result():
    a, b = [0.2, 0.9, 0.5, 0.7], [0.1, 0.3, 0.6, 0.2]
    assert paired_difference(a, b, seed=1) == paired_difference(a, b, seed=1) != paired_difference(a, b, seed=2)


@pytest.mark.parametrize(("a", "message"), [([1], "Cannot pair"), ([0, 1.5], "Row 2"), ([np.nan, 0], "Row 1")])
def test_bad_scores_are_refused(a, message):
    with pytest.raises(InputError, match=message):
        paired_difference(a, [0, 0])


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert (holm([0.7, 0.9]), holm([])) == ([1, 1], [])


@pytest.mark.parametrize(("fixed", "broken"), [(4, 0), (10, 4), (6, 3)])
def test_rows_to_settle_give_about_80_percent_power(fixed, broken):
    n = rows_to_settle(paired(fixed, broken, 40))
    draws = np.random.default_rng(0).multinomial(n, np.array([fixed, broken, 40 - fixed - broken]) / 40, 2000)
    power = np.mean(stats.binom.sf(draws[:, 0] - 1, draws[:, 0] + draws[:, 1], 0.5) < 0.025)
    assert 0.75 < power < 0.9


def test_no_gap_cannot_be_settled():
    assert rows_to_settle(paired(3, 3, 40)) is None


def test_welch_agrees_with_scipy():
    a, b = [12.1, 11.8, 12.6, 12.0], [10.2, 13.5, 9.9, 11.0, 10.4]
    assert welch_p(a, b) == pytest.approx(stats.ttest_ind(a, b, equal_var=False).pvalue)
    assert (welch_p([1, 1], [1, 1]), welch_p([1, 1], [2, 2]), welch_p([1], [2, 3])) == (1, 0, 1)


def grouped(seed, count, effect, gain=0.0):
    """Groups of 2 to 60 rows, in each of which the first program is better or worse by `effect`."""
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), random.integers(2, 60, count))
    lift = gain + random.choice([-effect, effect], count)[groups]
    return random.random(len(groups)) < 0.5 + lift / 2, random.random(len(groups)) < 0.5 - lift / 2, groups.tolist()


@pytest.mark.parametrize("count", [2, 5, 10, 20])
@pytest.mark.parametrize("effect", [0.3, 1])
def test_groups_keep_false_gains_under_five_percent(count, effect):
    runs = [grouped(seed, count, effect) for seed in range(100)]
    results = [paired_difference(a, b, groups=groups) for a, b, groups in runs]
    assert (
        np.mean([d.low > 0 for d in results]) <= 0.05 < np.mean([paired_difference(a, b).low > 0 for a, b, _ in runs])
    )
    assert all((d.low > 0 or d.high < 0) == (d.p_value < 0.05) for d in results)


def test_a_real_gain_over_twenty_groups_is_found():
    runs = [grouped(seed, 20, 0.05, gain=0.2) for seed in range(40)]
    assert np.mean([paired_difference(a, b, groups=groups).low > 0 for a, b, groups in runs]) >= 0.9


@pytest.mark.parametrize(("count", "settled"), [(1, False), (4, False), (5, False), (6, True)])
def test_six_groups_are_the_fewest_that_prove_a_gain(count, settled):
    groups = list(range(count)) * 50
    assert (paired_difference([1] * len(groups), [0] * len(groups), groups=groups).low > 0) == settled


def test_groups_that_all_tie_still_show_as_good_and_many_groups_cost_little():
    assert -0.02 < paired_difference([1] * 500, [1] * 500, groups=list(range(20)) * 25).low < 0
    a, b = np.random.default_rng(0).random((2, 20_000)) < 0.5
    alone, in_pairs = paired_difference(a, b), paired_difference(a, b, groups=list(range(10_000)) * 2)
    assert 1 <= (in_pairs.high - in_pairs.low) / (alone.high - alone.low) < 1.15


def test_a_mean_over_groups_is_as_uncertain_as_its_groups():
    low, high = mean_interval([1] * 250 + [0] * 250, groups=[row // 50 for row in range(500)])
    assert low < 0.25 and high > 0.75


@pytest.mark.parametrize("a", [[1, 0, 1, 1, 1, 0, 1], [0.2, 0.9, 0.5, 0.7, 1, 0, 0.3]])
def test_groups_of_one_and_equal_weights_change_nothing(a):
    b, plain = [0] * 7, {"groups": list("abcdefg"), "weights": [1.0] * 7}
    assert (paired_difference(a, b, **plain), mean_interval(a, **plain)) == (paired_difference(a, b), mean_interval(a))


def test_weights_give_a_rare_class_its_share_and_its_uncertainty():
    weights = np.array([10.0] * 10 + [10 / 19] * 190)
    d = paired_difference([0] * 8 + [1] * 192, [1] * 180 + [0] * 20, weights=weights)
    assert d.mean == pytest.approx((-8 / 10 + 20 / 190) / 2) and d.high < 0
    runs = np.random.default_rng(0).random((100, 200)) < [0.6] * 10 + [0.95] * 190
    intervals = [mean_interval(run, weights=weights) for run in runs]
    assert np.mean([low <= 0.775 <= high for low, high in intervals]) >= 0.95


@pytest.mark.parametrize("wrong", [{"groups": ["a"]}, {"weights": [1]}, {"weights": [2, 0]}, {"weights": [1, np.nan]}])
def test_groups_and_weights_must_fit_the_scores(wrong):
    with pytest.raises(InputError, match="2 scores need 2"):
        mean_interval([0, 1], **wrong)


@pytest.mark.parametrize("look", [2, 10, 80])
@pytest.mark.parametrize(("score", "groups"), [(1, None), (0.7, None), (1, [index // 2 for index in range(40)])])
def test_a_later_look_has_a_wider_interval_that_still_agrees_with_its_p_value(look, score, groups):
    ours, theirs = [score] * 12 + [0] * 28, [0] * 40
    first, later = (paired_difference(ours, theirs, groups=groups, look=number) for number in (1, look))
    assert first.low > 0 and later.low < first.low and later.high > first.high
    assert (later.low > 0) == (later.p_value < 0.05) and (look < 80 or later.low <= 0)


def test_one_large_group_among_lone_rows_does_not_bar_a_margin():
    groups = ["large"] * 18 + list(range(382))
    assert -0.02 < paired_difference([1] * 400, [1] * 400, groups=groups, whole_groups=True).low < -0.01


def test_groups_of_uneven_size_that_lose_as_a_whole_rarely_pass_a_margin():
    def passes(seed):
        draw = random.Random(seed)
        sizes = [math.ceil(draw.lognormvariate(0.5, 1)) for _ in range(100)]
        groups = [group for group, size in enumerate(sizes) for _ in range(size)]
        kept = [draw.random() >= 0.05 for _ in sizes]
        scores = [float(kept[group]) for group in groups]
        return paired_difference(scores, [1] * len(groups), groups=groups, whole_groups=True).low > -0.05

    assert sum(map(passes, range(100))) <= 5
