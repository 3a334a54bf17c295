"""Intervals and tests over per-row scores in 0..1. Every result is deterministic.

A plain bootstrap trusts a small sample too far: five rows that all improve give an interval of no width. So
each bound here is taken with one extra, imagined row that goes against it (Gaffke's bound, a Bayesian
bootstrap). On right/wrong scores that has a closed form, which excludes zero exactly when McNemar's exact
test rejects.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from burnish.runtime.errors import InputError

Floats = NDArray[np.float64]
Scores = Sequence[float] | Floats

_TAIL = 0.025
_Z_95 = 1.959963984540054
_Z_POWER_80 = 0.8416212335729143
_RESAMPLES = 9_999
# The rank at which a bound clears zero exactly when the bootstrap's p falls below 0.05.
_BOUND_RANK = round(_TAIL * (_RESAMPLES + 1)) - 2
_BINS = 256
_QUADRATURE_POINTS = 400
# Averaging repeats leaves differences such as 1e-17 between rows that are equal.
_DECIMALS = 12


@dataclass(frozen=True)
class Difference:
    """The mean of `a - b` over `n` paired rows, with its 95% interval and two-sided p-value."""

    mean: float
    low: float
    high: float
    p_value: float
    standard_error: float
    n: int


def mean_interval(scores: Scores) -> tuple[float, float]:
    """A 95% interval for the mean score: Wilson's for right/wrong scores, the bootstrap for fractions."""
    values = _checked(scores)
    n = len(values)
    if n == 0:
        return 0.0, 1.0
    mean = float(values.mean())
    if np.isin(values, (0, 1)).all():
        shrink = _Z_95**2 / n
        centre = (mean + shrink / 2) / (1 + shrink)
        half = math.sqrt(shrink * mean * (1 - mean) + shrink**2 / 4) / (1 + shrink)
        low, high = centre - half, centre + half
    else:
        lows, highs = _resampled_means(values, floor=0.0, ceiling=1.0, seed=0)
        low, high = float(lows[_BOUND_RANK]), float(highs[-1 - _BOUND_RANK])
    return max(0.0, min(low, mean)), min(1.0, max(high, mean))


def paired_difference(a: Scores, b: Scores, seed: int = 0) -> Difference:
    """Compare two programs' scores on the same rows. The interval excludes 0 exactly when p < 0.05."""
    if len(a) != len(b):
        raise InputError(f"Cannot pair {len(a)} scores with {len(b)}. Score both programs on the same rows.")
    gaps = np.round(_checked(a) - _checked(b), _DECIMALS)
    n = len(gaps)
    if n == 0:
        return Difference(mean=0.0, low=-1.0, high=1.0, p_value=1.0, standard_error=1.0, n=0)
    mean = round(float(gaps.mean()), _DECIMALS) + 0.0
    if np.isin(gaps, (-1, 0, 1)).all():
        fixed, broken = int((gaps > 0).sum()), int((gaps < 0).sum())
        low, high = _exact_low(fixed, broken, n), -_exact_low(broken, fixed, n)
        tail = _sign_test_tail(max(fixed, broken), min(fixed, broken))
    else:
        # The imagined row is the worst possible, not the worst seen: small gains can hide a rare, total loss.
        lows, highs = _resampled_means(gaps, floor=-1.0, ceiling=1.0, seed=seed)
        low, high = float(lows[_BOUND_RANK]), float(highs[-1 - _BOUND_RANK])
        tail = (1 + min(int((lows <= 0).sum()), int((highs >= 0).sum()))) / (_RESAMPLES + 1)
    return Difference(
        mean=mean,
        low=min(low, mean),
        high=max(high, mean),
        p_value=min(1.0, 2 * tail),
        standard_error=float(gaps.std(ddof=1)) / math.sqrt(n) if n > 1 else 1.0,
        n=n,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values after Holm's correction for having run them all, in their given order."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * float(p_values[index]))
        adjusted[index] = min(1.0, highest)
    return adjusted


def rows_to_settle(d: Difference) -> int | None:
    """About how many rows in all would show the observed gap with 80% power; None when there is no gap."""
    if d.mean == 0:
        return None
    variance = d.standard_error**2 * max(d.n - 1, 1)
    # Connor's formula for paired rates, plus a term for the imagined row.
    spread = _Z_95 * math.sqrt(variance + d.mean**2) + _Z_POWER_80 * math.sqrt(variance)
    rows = math.ceil((spread / d.mean) ** 2 + 1 / abs(d.mean))
    rows = max(rows, math.ceil(-math.log(_TAIL) / abs(d.mean)))  # what it takes even with no variance
    # No exact test rejects on fewer than six rows, and rows that left the question open were too few.
    return max(rows, 6, d.n + 1 if d.low <= 0 <= d.high else 0)


def welch_p(a: Scores, b: Scores) -> float:
    """Welch's two-sided p-value for the means of two independent samples on any scale, such as timings."""
    from scipy.special import stdtr

    if min(len(a), len(b)) < 2:
        return 1.0
    gap = float(np.mean(a) - np.mean(b))
    error_a, error_b = (float(np.var(sample, ddof=1)) / len(sample) for sample in (a, b))
    error = error_a + error_b
    if np.ptp(a) == np.ptp(b) == 0 or error == 0:
        return float(a[0] == b[0])
    freedom = 1 / ((error_a / error) ** 2 / (len(a) - 1) + (error_b / error) ** 2 / (len(b) - 1))
    return float(2 * stdtr(freedom, -abs(gap) / math.sqrt(error)))


def _checked(scores: Scores) -> Floats:
    values: Floats = np.asarray(scores, dtype=np.float64).round(_DECIMALS)
    outside = np.flatnonzero(~((values >= 0) & (values <= 1)))
    if outside.size:
        row = int(outside[0])
        raise InputError(f"Row {row + 1} has the score {values[row]}. A metric must return a number in 0..1.")
    return values


def _resampled_means(values: Floats, floor: float, ceiling: float, seed: int) -> tuple[Floats, Floats]:
    """Sorted bootstrap means, once with an extra row at `floor` and once with one at `ceiling`."""
    # Rows in one narrow bin share a weight, so time and memory do not grow with the rows.
    bins = np.rint((values - values.min()) / (np.ptp(values) or 1) * _BINS).astype(np.intp)
    counts, sums = np.bincount(bins), np.bincount(bins, weights=values)
    counts, sums = counts[counts > 0], sums[counts > 0]
    random = np.random.default_rng(abs(seed))
    weighted, total = np.zeros(_RESAMPLES), np.zeros(_RESAMPLES)
    for count, bin_sum in zip(counts, sums, strict=True):
        weights = random.standard_gamma(count, _RESAMPLES)
        weighted += weights * (bin_sum / count)
        total += weights
    extra = random.standard_exponential(_RESAMPLES)
    total += extra
    return np.sort((weighted + extra * floor) / total), np.sort((weighted + extra * ceiling) / total)


def _sign_test_tail(fixed: int, broken: int) -> float:
    """The chance of at least `fixed` heads in `fixed + broken` fair tosses."""
    from scipy.special import betainc

    return float(betainc(fixed, broken + 1, 0.5)) if fixed else 1.0


@lru_cache(maxsize=4096)
def _exact_low(fixed: int, broken: int, n: int) -> float:
    """The bootstrap's lower bound for right/wrong scores, by integration instead of sampling.

    A resampled mean is `changed * (2 * won - 1)`, where the weight of the rows that changed and the share of
    that weight which was won are independent beta variables.
    """
    from scipy.special import betainc, betaincinv

    moved, tied = fixed + broken + 1, n - fixed - broken
    if fixed == 0:
        return -float(betaincinv(moved, tied, 1 - _TAIL)) if tied else -1.0
    grid = (np.arange(_QUADRATURE_POINTS) + 0.5) / _QUADRATURE_POINTS
    changed = betaincinv(moved, tied, grid) if tied else np.ones(1)
    low, high = (0.0, 1.0) if _sign_test_tail(fixed, broken) < _TAIL else (-1.0, 0.0)
    for _ in range(24):
        middle = (low + high) / 2
        below = betainc(fixed, broken + 1, np.clip((middle / changed + 1) / 2, 0, 1)).mean()
        low, high = (middle, high) if below < _TAIL else (low, middle)
    return (low + high) / 2
