"""Comparing a program with the plain one on the same rows."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from burnish.evals.evaluator import Outcome, mean_usd
from burnish.evals.splits import identity
from burnish.evals.statistics import mean_interval, paired_difference, rows_to_settle


def _by_distinct_row(rows: Sequence[Any], outcomes: Sequence[Outcome]) -> list[float]:
    """Duplicates are one piece of evidence, not several."""
    groups = defaultdict(list)
    for row, outcome in zip(rows, outcomes, strict=True):
        groups[identity(row)].append(outcome.score)
    return [fmean(scores) for scores in groups.values()]


def costs(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """What one query costs in production, cached here or not."""
    return {
        "tokens_per_query": round(fmean(item.tokens for item in outcomes), 2),
        "calls_per_query": round(fmean(item.calls for item in outcomes), 3),
        "usd_per_query": mean_usd(outcomes),
    }


def summarise(rows: Sequence[Any], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    scores = _by_distinct_row(rows, outcomes)
    return {"n": len(scores), "score": fmean(scores), "interval": list(mean_interval(scores))} | costs(outcomes)


def compare(rows: Sequence[Any], outcomes: Sequence[Outcome], plain: Sequence[Outcome], seed: int) -> dict[str, Any]:
    """The paired difference from the plain program."""
    ours, theirs = _by_distinct_row(rows, outcomes), _by_distinct_row(rows, plain)
    gap = paired_difference(ours, theirs, seed)
    return {
        "difference": gap.mean,
        "difference_interval": [gap.low, gap.high],
        "p_value": gap.p_value,
        "fixed": sum(a > b for a, b in zip(ours, theirs, strict=True)),
        "broken": sum(a < b for a, b in zip(ours, theirs, strict=True)),
        "rows_to_settle": rows_to_settle(gap) if gap.low <= 0 <= gap.high else None,
    }


def verdict_of(interval: Sequence[float]) -> str:
    return "improved" if interval[0] > 0 else "worse" if interval[1] < 0 else "inconclusive"
