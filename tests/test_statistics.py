import math

import numpy as np
import pytest
from scipy import stats

from hloprobe.policy import ALPHA_PER_LOOK, MAX_ROUNDS, MIN_ROUNDS
from hloprobe.verdicts.statistics import interval, judge, log_ratio
from hloprobe.worker.outputs import compare


def logs(*ratios):
    return [math.log(ratio) for ratio in ratios]


def settled(draws):
    return next(found for n in range(1, len(draws) + 1) if not (found := judge(draws[:n])).open or n == len(draws))


def test_a_round_is_the_median_of_its_paired_calls():
    assert log_ratio([4, 40, 4], [2, 1, 4, 99]) == pytest.approx(math.log(2))


def test_the_interval_is_students():
    samples = logs(1.9, 2.0, 2.2, 2.1)
    expected = stats.t.interval(1 - ALPHA_PER_LOOK, 3, np.mean(samples), stats.sem(samples))
    assert interval(samples) == pytest.approx(np.exp(expected))


@pytest.mark.parametrize(
    ("ratios", "verdict"),
    [
        ((0.5, 0.51, 0.5), "slower"),
        ((1.0, 1.001, 0.999), "same"),
        ((0.5, 0.5), "inconclusive"),
        ((0.8, 1.3, 1.0), "inconclusive"),
        ((2.0, 2.01, 2.0), "inconclusive"),
        ((2.0, 2.01, 2.0, 2.0, 2.01, 2.0), "faster"),
        ((2.0, 2.01, 2.0, 1.0, 1.001, 0.999), "same"),
    ],
)
def test_verdicts(ratios, verdict):
    assert judge(logs(*ratios)).verdict == verdict


def test_a_wins_figure_leaves_out_the_rounds_that_nominated_it():
    assert judge(logs(3, 3.01, 3, 2, 2, 2)).speedup == pytest.approx(2)


def test_the_interval_covers_the_truth_at_every_look_together():
    draws = np.random.default_rng(0).normal(size=(20_000, MAX_ROUNDS))
    missed = np.zeros(len(draws), bool)
    for n in range(MIN_ROUNDS, MAX_ROUNDS + 1):
        half = stats.t.ppf(1 - ALPHA_PER_LOOK / 2, n - 1) * stats.sem(draws[:, :n], axis=1)
        missed |= abs(draws[:, :n].mean(1)) > half
    assert 0.04 < missed.mean() <= 0.05


def test_heavy_tailed_noise_gives_no_false_win_and_a_real_one_is_found():
    noise = 0.04 * np.random.default_rng(0).standard_t(3, size=(200, MAX_ROUNDS))
    assert "faster" not in {settled(list(row)).verdict for row in noise}
    assert sum(settled(list(row + math.log(1.3))).verdict == "faster" for row in noise) >= 190


def test_an_effect_on_the_edge_is_given_up_early():
    found = settled(logs(*[1.0, 1.1025] * 15))
    assert (found.verdict, found.rounds < MAX_ROUNDS) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("want", "got", "dtype", "within"),
    [
        ([3, 4], [3, 4.0004], "float32", True),
        ([3, 4], [3, 4.001], "float32", False),
        ([3, 4], [3, 4.000001], "float64", False),
        ([3, 4], [3, 4.05], "float16", True),
        ([2**60], [2**60 + 1], "int64", False),
        ([np.nan, 1], [np.nan, 1.00001], "float32", True),
        ([np.nan, 1], [1, np.nan], "float32", False),
        ([np.inf], [-np.inf], "float32", False),
        ([1e300, 1e300], [1e300, 2e300], "float64", False),
        ([0.0], [-0.0], "float32", True),
        ([0.0], [1e-20], "float32", False),
    ],
)
def test_outputs_are_judged_by_type_and_norm(want, got, dtype, within):
    assert compare([np.array(want, dtype)], [np.array(got, dtype)], None).within is within


def test_a_tolerance_replaces_the_default_for_floats_only():
    found = compare([np.float32([3, 4])], [np.float32([3, 4.5])], 0.2)
    assert (found.error, found.within, found.detail, found.count) == (pytest.approx(0.1), True, "", 1)
    assert not compare([np.int32([100])], [np.int32([101])], 0.2).within
