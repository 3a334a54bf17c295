"""Intervals and tests over per-row scores in 0..1. Every result is deterministic.

A plain bootstrap trusts a small sample too far: five rows that all improve give an interval of no width. So
each bound here is taken with one extra, imagined row that goes against it (Gaffke's bound, a Bayesian
bootstrap). On right/wrong scores that has a closed form, which excludes zero exactly when McNemar's exact
test rejects.

Rows that come in groups are less evidence than their number suggests. Their interval must also hold the middle
95% of the means of subsets of the groups (Hartigan's typical values, the inverse of a sign-flip test). That is
exact for groups of any sizes, if a group is as likely to be above the truth by some amount as below it.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from burnish.runtime.errors import InputError

Floats = NDArray[np.float64]
Scores = Sequence[float] | Floats

# Five groups all fall one way by luck once in 32 times, which is more than the interval's tail.
FEWEST_GROUPS = 6

_TAIL = 0.025
_Z_POWER_80 = 0.8416212335729143
_RESAMPLES = 9_999
_BINS = 256
_QUADRATURE_POINTS = 400
# Averaging repeats leaves differences such as 1e-17 between rows that are equal.
_DECIMALS = 12


@dataclass(frozen=True)
class Difference:
    """The mean of `a - b` over `n` paired rows, with its interval and two-sided p-value.

    `imagined` is how many rows the imagined one weighs.
    """

    mean: float
    low: float
    high: float
    p_value: float
    standard_error: float
    n: int
    imagined: float = 1.0


@dataclass(frozen=True)
class _Bounds:
    """A 95% interval, and the one-sided p-value against a mean of zero."""

    low: float
    high: float
    tail: float = 1.0

    def joined(self, other: "_Bounds") -> "_Bounds":
        return _Bounds(min(self.low, other.low), max(self.high, other.high), max(self.tail, other.tail))


def tail_at(look: int) -> float:
    """The chance of a false gain that the n-th look at the same rows may take. All looks together take under 4.2%."""
    return _TAIL / look**2


def mean_interval(
    scores: Scores, *, groups: Sequence[Hashable] | None = None, weights: Scores | None = None
) -> tuple[float, float]:
    """A 95% interval for the mean score: Wilson's for right/wrong scores, the bootstrap for fractions.

    `groups` has a key for each score; scores that share one may rise and fall together. `weights` has a positive
    number for each score, and makes the mean a weighted one.
    """
    values = _checked(scores)
    sizes, members = _checked_weights(weights, len(values)), _group_numbers(groups, len(values))
    if len(values) == 0:
        return 0.0, 1.0
    if np.isin(values, (0, 1)).all() and (sizes == 1).all():
        from scipy.stats import binomtest

        bounds = _Bounds(*map(float, binomtest(int(values.sum()), len(values)).proportion_ci(method="wilson")))
    else:
        bounds = _bootstrap_bounds(values, sizes, floor=0.0, seed=0)
    if members is not None:
        bounds = bounds.joined(_group_bounds(values, sizes, members, floor=0.0, seed=0))
    mean = float(np.average(values, weights=sizes))
    return max(0.0, min(bounds.low, mean)), min(1.0, max(bounds.high, mean))


def widest_interval(score: float, rows: int) -> tuple[float, float]:
    """For a mean alone, take each row as right or wrong: no scores with that mean spread further."""
    right = round(score * rows)
    low, high = mean_interval([1.0] * right + [0.0] * (rows - right))
    return min(low, score), max(high, score)


def paired_difference(
    a: Scores,
    b: Scores,
    seed: int = 0,
    *,
    groups: Sequence[Hashable] | None = None,
    weights: Scores | None = None,
    whole_groups: bool = False,
    look: int = 1,
) -> Difference:
    """Compare two programs' scores on the same rows. The interval excludes 0 exactly when p < 0.05.

    `groups` and `weights` are as for `mean_interval`. Fewer than `FEWEST_GROUPS` groups never exclude 0. With
    `whole_groups` the imagined row is a whole group: a few groups without a loss do not show that none would lose.
    The interval is a 95% one at the first `look` at these rows. Later looks widen it, and raise p to match.
    """
    if len(a) != len(b):
        raise InputError(f"Cannot pair {len(a)} scores with {len(b)}. Score both programs on the same rows.")
    gaps = np.round(_checked(a) - _checked(b), _DECIMALS)
    n, allowed = len(gaps), tail_at(look)
    sizes, members = _checked_weights(weights, n), _group_numbers(groups, n)
    if n == 0:
        return Difference(mean=0.0, low=-1.0, high=1.0, p_value=1.0, standard_error=1.0, n=0)
    mean = round(float(np.average(gaps, weights=sizes)), _DECIMALS) + 0.0
    if np.isin(gaps, (-1, 0, 1)).all() and (sizes == 1).all():
        fixed, broken = int((gaps > 0).sum()), int((gaps < 0).sum())
        tail = _sign_test_tail(max(fixed, broken), min(fixed, broken))
        bounds = _Bounds(_exact_low(fixed, broken, n, allowed), -_exact_low(broken, fixed, n, allowed), tail)
    else:
        # The imagined row is the worst possible, not the worst seen: small gains can hide a rare, total loss.
        bounds = _bootstrap_bounds(gaps, sizes, -1.0, seed, allowed)
    residuals = sizes * (gaps - mean)
    error = float(residuals.std(ddof=1)) / math.sqrt(n) if n > 1 else 1.0
    imagined = float(sizes.max())
    if groups is not None and members is not None and whole_groups:
        masses = np.bincount(members, weights=sizes).astype(np.float64)
        means = np.bincount(members, weights=gaps * sizes) / masses
        imagined = group_weight(groups, weights)
        bounds = bounds.joined(_bootstrap_bounds(means, masses, -1.0, seed, allowed, imagined))
    if members is not None:
        bounds = bounds.joined(_group_bounds(gaps, sizes, members, -1.0, seed, allowed))
        totals = np.bincount(members, weights=residuals)
        error = max(error, float(totals.std(ddof=1)) * math.sqrt(len(totals)) / n if len(totals) > 1 else 1.0)
    low, high = min(bounds.low, mean), max(bounds.high, mean)
    return Difference(mean, low, high, min(1.0, 2 * bounds.tail * look**2), error, n, imagined)


def group_weight(groups: Sequence[Hashable], weights: Scores | None = None) -> float:
    """How many average rows a row's group weighs, on average, or the heaviest row if that is more.

    A test of a margin allows for the loss of one more such group. The largest would let a single one bar any margin.
    """
    sizes, members = _checked_weights(weights, len(groups)), _group_numbers(groups, len(groups))
    masses = sizes if members is None else np.bincount(members, weights=sizes)
    return float(max(sizes.max(), (masses**2).sum() / masses.sum())) if groups else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values after Holm's correction for having run them all, in their given order."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * float(p_values[index]))
        adjusted[index] = min(1.0, highest)
    return adjusted


def rows_to_settle(d: Difference, look: int = 1) -> int | None:
    """About how many rows in all would show the observed gap at that `look`, with 80% power. None with no gap."""
    if d.mean == 0:
        return None
    variance = d.standard_error**2 * max(d.n - 1, 1)
    # Connor's formula for paired rates, plus a term for the imagined row.
    spread = -NormalDist().inv_cdf(tail_at(look)) * math.sqrt(variance + d.mean**2) + _Z_POWER_80 * math.sqrt(variance)
    rows = math.ceil((spread / d.mean) ** 2 + d.imagined / abs(d.mean))
    rows = max(rows, math.ceil(-math.log(tail_at(look)) * d.imagined / abs(d.mean)))  # even with no variance
    # No exact test rejects on fewer than six rows, and rows that left the question open were too few.
    return max(rows, 6, d.n + 1 if d.low <= 0 <= d.high else 0)


def t_factor(freedom: float) -> float:
    """How many standard errors each half of a 95% interval spans, by Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - _TAIL))


def welch_p(a: Scores, b: Scores) -> float:
    """Welch's two-sided p-value for the means of two independent samples on any scale, such as timings."""
    from scipy.stats import ttest_ind_from_stats

    if min(len(a), len(b)) < 2:
        return 1.0
    if np.ptp(a) == np.ptp(b) == 0:
        return float(a[0] == b[0])
    first, second = ((np.mean(sample), np.std(sample, ddof=1), len(sample)) for sample in (a, b))
    return float(ttest_ind_from_stats(*first, *second, equal_var=False).pvalue)


def _checked(scores: Scores) -> Floats:
    values: Floats = np.asarray(scores, dtype=np.float64).round(_DECIMALS)
    outside = np.flatnonzero(~((values >= 0) & (values <= 1)))
    if outside.size:
        row = int(outside[0])
        raise InputError(f"Row {row + 1} has the score {values[row]}. A metric must return a number in 0..1.")
    return values


def _checked_weights(weights: Scores | None, n: int) -> Floats:
    """The weights, scaled to a mean of 1."""
    sizes = np.ones(n) if weights is None else np.asarray(weights, dtype=np.float64)
    if len(sizes) != n or not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(f"{n} scores need {n} weights, each above zero.")
    return (sizes / sizes.mean()).round(_DECIMALS) if n else sizes


def _group_numbers(groups: Sequence[Hashable] | None, n: int) -> NDArray[np.intp] | None:
    """The number of each score's group; None if every score stands alone."""
    if groups is None:
        return None
    if len(groups) != n:
        raise InputError(f"{n} scores need {n} group keys, not {len(groups)}.")
    numbers = {key: number for number, key in enumerate(dict.fromkeys(groups))}
    return np.array([numbers[key] for key in groups], dtype=np.intp) if len(numbers) < n else None


def _resamples(allowed: float) -> int:
    return _RESAMPLES if allowed >= 0.001 else 10 * _RESAMPLES + 9


def _middle(lows: Floats, highs: Floats, allowed: float) -> _Bounds:
    """Bounds from resampled means, at the rank where they clear zero exactly when the tail is under `allowed`."""
    rank = math.ceil(allowed * (len(lows) + 1)) - 2
    tail = (1 + min(int((lows <= 0).sum()), int((highs >= 0).sum()))) / (len(lows) + 1)
    if rank < 0:  # too few means to show so small a tail
        return _Bounds(-1.0, 1.0, tail)
    return _Bounds(float(np.sort(lows)[rank]), float(np.sort(highs)[-1 - rank]), tail)


def _bootstrap_bounds(
    values: Floats, sizes: Floats, floor: float, seed: int, allowed: float = _TAIL, imagined: float = 0.0
) -> _Bounds:
    """From bootstrap means with an `imagined` row, by default as heavy as any: once at `floor`, and once at 1."""
    # Rows in one narrow bin share a draw, so time and memory do not grow with the rows.
    by_value = np.rint((values - values.min()) / (np.ptp(values) or 1) * _BINS)
    bins = (by_value * (_BINS + 1) + np.rint(sizes / sizes.max() * _BINS)).astype(np.intp)
    counts, sums, masses = (np.bincount(bins, weights=each) for each in (None, values * sizes, sizes))
    random = np.random.default_rng(abs(seed))
    weighted, total = np.zeros((2, _resamples(allowed)))
    for index in np.flatnonzero(counts):
        draws = random.standard_gamma(counts[index], len(total))
        weighted += draws * (sums[index] / counts[index])
        total += draws * (masses[index] / counts[index])
    extra = random.standard_exponential(len(total)) * (imagined or sizes.max())
    return _middle((weighted + extra * floor) / (total + extra), (weighted + extra) / (total + extra), allowed)


def _group_bounds(
    values: Floats, sizes: Floats, members: NDArray[np.intp], floor: float, seed: int, allowed: float = _TAIL
) -> _Bounds:
    """From the means of subsets of the groups. Too few groups for that are bootstrapped, each as one row."""
    random = np.random.default_rng(abs(seed))
    if members.max() >= _BINS:  # merging groups keeps the interval valid, and at this number hardly widens it
        members = random.permutation(members.max() + 1)[members] % _BINS
    sums, masses = np.bincount(members, weights=values * sizes), np.bincount(members, weights=sizes)
    count = len(sums)
    if count < FEWEST_GROUPS:
        return _bootstrap_bounds(sums / masses, masses.astype(np.float64), floor, seed, allowed)
    if 2**count <= _resamples(allowed):
        subsets = (np.arange(2**count)[:, None] >> np.arange(count)) % 2 == 1
    else:
        subsets = random.integers(2, size=(_resamples(allowed), count), dtype=np.bool_)
    subsets = subsets[subsets.any(axis=1)]
    means = (np.einsum("sg,g->s", subsets, sums) / np.einsum("sg,g->s", subsets, masses)).round(_DECIMALS)
    return _middle(means, means, allowed)


def _sign_test_tail(fixed: int, broken: int) -> float:
    """The chance of at least `fixed` heads in `fixed + broken` fair tosses."""
    from scipy.special import betainc

    return float(betainc(fixed, broken + 1, 0.5)) if fixed else 1.0


@lru_cache(maxsize=4096)
def _exact_low(fixed: int, broken: int, n: int, allowed: float) -> float:
    """The bootstrap's lower bound for right/wrong scores, by integration instead of sampling.

    A resampled mean is `changed * (2 * won - 1)`, where the weight of the rows that changed and the share of
    that weight which was won are independent beta variables.
    """
    from scipy.special import betainc, betaincinv

    moved, tied = fixed + broken + 1, n - fixed - broken
    if fixed == 0:
        return -float(betaincinv(moved, tied, 1 - allowed)) if tied else -1.0
    grid = (np.arange(_QUADRATURE_POINTS) + 0.5) / _QUADRATURE_POINTS
    changed = betaincinv(moved, tied, grid) if tied else np.ones(1)
    low, high = (0.0, 1.0) if _sign_test_tail(fixed, broken) < allowed else (-1.0, 0.0)
    for _ in range(24):
        middle = (low + high) / 2
        below = betainc(fixed, broken + 1, np.clip((middle / changed + 1) / 2, 0, 1)).mean()
        low, high = (middle, high) if below < allowed else (low, middle)
    return (low + high) / 2
