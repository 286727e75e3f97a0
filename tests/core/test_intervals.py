import numpy as np
import pytest
from scipy.stats import binom

from lfstudio.core.intervals import estimate_proportion, estimate_weighted_proportion


def test_interval_matches_the_published_wilson_value():
    estimate = estimate_proportion(81, 263)
    assert (estimate.low, estimate.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@pytest.mark.parametrize("total", [100, 200, 400])
def test_interval_has_nominal_coverage(total):
    estimates = [estimate_proportion(successes, total) for successes in range(total + 1)]
    low, high = np.array([(estimate.low, estimate.high) for estimate in estimates]).T
    true_values = np.linspace(0.5, 0.999, 500)[:, None]
    probabilities = binom.pmf(np.arange(total + 1), total, true_values)
    coverage = (probabilities * ((low <= true_values) & (true_values <= high))).sum(axis=1)
    assert coverage.mean() >= 0.95
    assert coverage.min() >= 0.925


def test_empty_and_error_free_samples():
    assert str(estimate_proportion(0, 0)) == "unverified"
    assert estimate_proportion(0, 0).value is None
    assert estimate_proportion(10, 10).high == 1
    assert estimate_proportion(10, 10).low < 0.75
    assert estimate_proportion(0, 10).low == 0


def test_unequal_weights_shift_the_estimate_and_widen_the_interval():
    outcomes = [True] * 90 + [False] * 10
    assert estimate_weighted_proportion(outcomes, [7.0] * 100) == estimate_proportion(90, 100)
    weighted = estimate_weighted_proportion(outcomes, [1.0] * 90 + [9.0] * 10)
    unweighted = estimate_proportion(50, 100)
    assert weighted.value == pytest.approx(0.5)
    assert weighted.high - weighted.low > unweighted.high - unweighted.low
