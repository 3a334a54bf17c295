"""People's preference on all the test rows, from their votes on a few and a judge's scores on all.

This is prediction-powered inference with a tuned weight (Angelopoulos, Duchi and Zrnic, "PPI++", 2023). The votes
set the level, so the judge's bias cancels. The judge only narrows the interval, as far as it foretells the votes.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from burnish.evals.statistics import FEWEST_GROUPS, Floats, t_factor
from burnish.evals.verdict import verdict_of

_WORST_MISS = 2.0  # a loss where a win was foretold


class Correction(BaseModel):
    """`difference` is the share of rows on which people prefer the winner, less the share for the baseline.

    Once it is stored in a run, `answers` is a hash of the test answers that were voted on.
    """

    verdict: str
    difference: float
    interval: tuple[float, float]
    labels_only_interval: tuple[float, float]
    labelled: int
    n: int
    weight: float
    answers: str = ""
    warnings: list[str] = []


def _half_width_by_group(foretold: Floats, voted: list[int], misses: Floats, groups: Sequence[str]) -> float:
    """From how far the estimate moves when each group in turn is left out: the jackknife."""
    members = np.unique(np.array(groups, dtype=object), return_inverse=True)[1]
    count, differing = int(members.max()) + 1, members[: len(foretold)]
    votes_in = np.bincount(members[voted])
    if np.count_nonzero(votes_in) < FEWEST_GROUPS:
        return math.inf
    freedom = max(len(voted) ** 2 / float((votes_in**2).sum()) - 1, 1)  # unequal groups are worth fewer equal ones

    def without_each(rows: NDArray[np.intp], values: Floats | None = None) -> Floats:
        sums: Floats = np.bincount(rows, values, count).astype(float)
        return float(sums.sum()) - sums

    level = without_each(members[voted], misses) / without_each(members[voted])
    estimates = (without_each(differing, foretold) + level * without_each(differing)) / without_each(members)
    return t_factor(freedom) * math.sqrt((count - 1) * float(estimates.var()))


def correct(
    gains: Sequence[float], votes: Mapping[int, float], identical: int = 0, groups: Sequence[str] = ()
) -> Correction:
    """`gains` are the winner's scores less the baseline's, on the rows where their answers differ.

    `votes` are people's on a random sample of those, by index: 1 for the winner, -1 for the baseline, 0 for a tie.
    On the `identical` other rows the answers are the same, so they are known ties.
    `groups` has a key for each of the `gains`, and then for each identical row.
    """
    everywhere, people = np.array(gains, dtype=float).round(12), np.array(list(votes.values()), dtype=float)
    sampled, n, rows = everywhere[list(votes)], len(votes), len(gains) + identical
    share, spread = len(gains) / rows, float(everywhere.var())

    def estimate(weight: float) -> tuple[float, tuple[float, float]]:
        misses, freedom = people - weight * sampled, n - 1 - (weight > 0)
        mean = min(max(float(misses.mean() + weight * everywhere.mean()), -1.0), 1.0)
        if freedom < 1:
            return share * mean, (-1.0, 1.0)
        # One imagined miss keeps a short run of votes that all went as foretold from giving an interval of no width.
        variance = (n * float(misses.var()) + _WORST_MISS**2) / freedom / n + weight**2 * spread / len(gains)
        half = t_factor(freedom) * math.sqrt(share**2 * variance + mean**2 * share * (1 - share) / rows)
        if len(set(groups)) < len(groups):
            half = max(half, _half_width_by_group(weight * everywhere, list(votes), misses, groups))
        return share * mean, (max(share * mean - half, -1.0), min(share * mean + half, 1.0))

    # The spread is that of all rows, so that a sample of nearly equal gains cannot give them a huge weight.
    together = float(np.mean((people - people.mean()) * (sampled - sampled.mean())))
    weight = max(together / max(spread, float(sampled.var())), 0.0) if spread > 1e-18 and n > 2 else 0.0
    difference, interval = estimate(weight)
    return Correction(
        verdict=verdict_of(interval),
        difference=difference,
        interval=interval,
        labels_only_interval=estimate(0.0)[1],
        labelled=n,
        n=rows,
        weight=weight,
    )
