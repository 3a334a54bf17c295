"""Comparing a program with the baseline on the same rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel

from burnish.evals.data.rows import group_of
from burnish.evals.data.splits import cluster_of, identity
from burnish.evals.evaluator import Outcome, mean_usage
from burnish.evals.statistics import group_weight, mean_interval, paired_difference, rows_to_settle

Verdict = Literal["improved", "as_good", "inconclusive", "worse", "baseline_kept"]
PASSED = ("improved", "as_good")  # the verdicts under which the winner is recommended
Interval = tuple[float, float]
Weights = Sequence[float] | None  # one for each row, from `Evaluator.weigh`


class Cost(BaseModel):
    """What one query costs in production, cached here or not."""

    tokens_per_query: float
    calls_per_query: float
    usd_per_query: float | None


class Summary(Cost):
    """One program on `n` distinct rows."""

    n: int
    score: float
    interval: Interval


class Comparison(BaseModel):
    """The paired difference from the baseline. `groups` is how many the rows come in, under `data.group`."""

    difference: float
    difference_interval: Interval
    p_value: float
    fixed: int
    broken: int
    rows_to_settle: int | None
    groups: int | None = None


class _Evidence:
    """Duplicate rows are one piece of evidence, not several, and rows of one group rise and fall together."""

    def __init__(self, rows: Sequence[Any], weights: Weights) -> None:
        places = defaultdict(list)
        for index, row in enumerate(rows):
            places[identity(row)].append(index)
        self._places = list(places.values())
        self.groups = [cluster_of(rows[same[0]]) for same in self._places]
        self.weights = self.means(weights) if weights else None

    def means(self, values: Sequence[float]) -> list[float]:
        return [fmean(values[index] for index in same) for same in self._places]

    def scores(self, outcomes: Sequence[Outcome]) -> list[float]:
        return self.means([item.score for item in outcomes])


def group_weight_of(rows: Sequence[Any], weights: Weights) -> float:
    evidence = _Evidence(rows, weights)
    return group_weight(evidence.groups, evidence.weights)


def costs(outcomes: Sequence[Outcome]) -> Cost:
    mean = mean_usage(outcomes)
    return Cost(tokens_per_query=round(mean.tokens, 2), calls_per_query=round(mean.calls, 3), usd_per_query=mean.usd)


def summarise(rows: Sequence[Any], outcomes: Sequence[Outcome], weights: Weights = None) -> Summary:
    evidence = _Evidence(rows, weights)
    scores = evidence.scores(outcomes)
    interval = mean_interval(scores, groups=evidence.groups, weights=evidence.weights)
    return Summary(n=len(scores), score=fmean(scores, evidence.weights), interval=interval, **dict(costs(outcomes)))


def compare(
    rows: Sequence[Any],
    outcomes: Sequence[Outcome],
    baseline: Sequence[Outcome],
    seed: int,
    weights: Weights = None,
    margin: float = 0.0,
    look: int | None = None,
) -> Comparison:
    """`rows_to_settle` is about how many rows would tell the difference from `-margin`, if these did not.

    `look` counts this comparison among those on the same test rows. One on more rows would be the next.
    """
    evidence = _Evidence(rows, weights)
    ours, theirs = evidence.scores(outcomes), evidence.scores(baseline)
    between = partial(
        paired_difference, ours, theirs, seed, groups=evidence.groups, weights=evidence.weights, look=look or 1
    )
    grouped = any(map(group_of, rows))
    if (gap := between()).low <= 0 and margin and grouped:
        gap = between(whole_groups=True)
    room = replace(gap, mean=gap.mean + margin, low=gap.low + margin, high=gap.high + margin)
    return Comparison(
        difference=gap.mean,
        difference_interval=(gap.low, gap.high),
        p_value=gap.p_value,
        fixed=sum(a > b for a, b in zip(ours, theirs, strict=True)),
        broken=sum(a < b for a, b in zip(ours, theirs, strict=True)),
        rows_to_settle=rows_to_settle(room, (look or 0) + 1) if room.low <= 0 <= room.high else None,
        groups=len(set(evidence.groups)) if grouped else None,
    )


def verdict_of(interval: Sequence[float], margin: float = 0.0, *, cheaper: bool = False) -> Verdict:
    low, high = interval
    if low > 0:
        return "improved"
    if low > -margin and cheaper:
        return "as_good"
    return "worse" if high < -margin else "inconclusive"
