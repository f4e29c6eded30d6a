"""Intervals, checked against SciPy and by simulation."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from crosslab.study.analysis.statistics import Contrast, holm, share_interval, wilson

TRIALS = 600


@pytest.mark.parametrize(("successes", "count"), [(0, 1), (0, 50), (3, 9), (199, 200), (50, 50)])
def test_one_seed_gets_wilsons_interval(successes, count):
    expected = tuple(binomtest(successes, count).proportion_ci(method="wilson"))
    assert wilson(successes / count, count) == pytest.approx(expected)
    assert share_interval([np.arange(count) < successes]) == pytest.approx(expected)


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (2, 50), (5, 200), (100, 1000)])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_no_interval_has_zero_width(shape, value):
    low, high = share_interval(np.full(shape, value))
    assert 0 <= low <= value <= high <= 1 and high - low > 1e-3
    low, high = Contrast(np.full(shape, value)).interval
    assert low <= value <= high and high - low > 1e-3


def test_more_seeds_do_not_stand_in_for_more_starts():
    assert share_interval(np.ones((20, 50))) == share_interval(np.ones((1, 50)))


def test_one_more_failure_moves_the_interval_only_so_far():
    lows = [share_interval([np.ones(50), np.arange(50) >= failures])[0] for failures in range(4)]
    assert all(0 < step < 0.15 for step in -np.diff(lows))


def test_seeds_that_disagree_widen_the_interval():
    alike, apart = (
        np.tile(np.arange(200) < 120, (5, 1)),
        np.repeat([[1], [1], [1], [0], [0]], 200, 1),
    )
    assert np.ptp(share_interval(alike)) < 0.15 and np.ptp(share_interval(apart)) > 0.6


@pytest.mark.parametrize(("seeds", "starts"), [(2, 50), (5, 50), (5, 200), (10, 200)])
@pytest.mark.parametrize(
    ("level", "by_seed", "by_start"), [(0, 0, 0), (0, 1, 0), (0, 0, 3), (1, 0.7, 1.5), (3, 0.5, 1)]
)
def test_intervals_cover_the_truth_95_times_in_100(seeds, starts, level, by_seed, by_start):
    """Seeds and starts each shift the log-odds, and another engine shifts them further."""
    random = np.random.default_rng(0)

    def chances(seeds, starts):
        seed, start = random.normal(size=(2, seeds, 1)), random.normal(size=starts)
        home = level + by_seed * seed[0] + by_start * start
        return expit(home), expit(home - 1 + by_seed * seed[1])

    population = np.mean([[each.mean() for each in chances(500, 500)] for _ in range(40)], 0)
    covered = []
    for _ in range(TRIALS):
        home, away = (random.random(each.shape) < each for each in chances(seeds, starts))
        share, gap = share_interval(home), Contrast(home.astype(float) - away).interval
        truths = population[0], population[0] - population[1]
        covered.append(
            [low <= true <= high for true, (low, high) in zip(truths, (share, gap), strict=True)]
        )
    # Two standard errors of the simulation below 95%.
    assert min(np.mean(covered, 0)) > 0.932


def test_the_margin_is_that_of_resampling_seeds_and_starts():
    random = np.random.default_rng(1)
    grid = 0.1 * (random.normal(size=(60, 1)) + 3 * random.normal(size=400))
    draws = [
        grid[np.ix_(random.integers(60, size=60), random.integers(400, size=400))].mean()
        for _ in range(2000)
    ]
    assert np.ptp(Contrast(grid).interval) == pytest.approx(
        np.ptp(np.quantile(draws, [0.025, 0.975])), rel=0.1
    )


def test_holm_scales_by_rank_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.9, 0.8]) == [1, 1] and holm([]) == []
