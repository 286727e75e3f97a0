"""The 95% confidence interval for a proportion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lfstudio.core.serialization import serializable

# Not scipy.stats.binomtest, which takes 0.7 s to import and no fractional sample size.
Z_95 = 1.959964
# Wilson's interval undercovers at x = 1 to 3 successes or failures. There the bound is at most
# the Poisson bound chi2.ppf(0.05, 2x) / 2, divided by n.
_POISSON_BOUNDS = {1: 0.0513, 2: 0.3554, 3: 0.8177}


@serializable("right=successes total value low high")
@dataclass(frozen=True)
class ProportionEstimate:
    """`successes` of `total` trials, with the interval. `value` is None without any trial."""

    successes: int
    total: int
    value: float | None
    low: float
    high: float

    def __str__(self) -> str:
        if self.value is None:
            return "unverified"
        interval = f"{self.low:.1%} to {self.high:.1%}"
        return f"{self.value:.1%} ({interval}, {self.successes} of {self.total})"


def estimate_proportion(successes: int, total: int) -> ProportionEstimate:
    """Modified Wilson score interval: (p + z²/2n ± z √(p(1 - p)/n + z²/4n²)) / (1 + z²/n).

    >>> print(estimate_proportion(180, 200))
    90.0% (85.1% to 93.4%, 180 of 200)
    """
    if not total:
        return ProportionEstimate(0, 0, None, 0.0, 1.0)
    value = successes / total
    return ProportionEstimate(successes, total, value, *_compute_bounds(value, total))


def estimate_weighted_proportion(
    hits: Sequence[bool], weights: Sequence[float]
) -> ProportionEstimate:
    """The same interval around the weighted mean, with Kish's effective size n = (Σw)² / Σw²."""
    if len(set(weights)) <= 1:
        return estimate_proportion(sum(hits), len(hits))
    value = sum(weight for hit, weight in zip(hits, weights, strict=True) if hit) / sum(weights)
    effective_size = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    return ProportionEstimate(sum(hits), len(hits), value, *_compute_bounds(value, effective_size))


def _compute_bounds(value: float, size: float) -> tuple[float, float]:
    return _compute_lower_bound(value, size), 1 - _compute_lower_bound(1 - value, size)


def _compute_lower_bound(value: float, size: float) -> float:
    margin = Z_95 * math.sqrt(value * (1 - value) / size + (Z_95 / (2 * size)) ** 2)
    wilson = (value + Z_95**2 / (2 * size) - margin) / (1 + Z_95**2 / size)
    poisson = _POISSON_BOUNDS.get(round(value * size), math.inf) / size
    return max(0.0, min(wilson, poisson, value))
