"""Racing: candidates run on the same growing set of rows, and a paired test drops those that cannot be chosen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

FIRST_ROWS = 6
GROWTH = 1.5
LEAST_ROWS = 20  # even a lone survivor runs this many, and a quarter of all, so that a lucky start can fade
# How many standard deviations of luck a candidate is allowed on the rows that it has not run yet.
BENEFIT_OF_DOUBT = 1.4
# The spread of paired differences between two good candidates; with the row count it sets what a tie is.
TYPICAL_SPREAD = 0.35
LEAST_DOUBT = 0.35  # the share of that which is left beside a rival that is far cheaper, or free
OUTRUN = "outrun"


@dataclass(eq=False)
class Contender:
    """A candidate's scores and costs on the first rows. `rank` breaks ties in cost: lower wins.

    `foreseen` is its score on all the rows, where those cost nothing to run.
    """

    candidate: Any
    rank: tuple[int, ...] = ()
    scores: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    dropped: str | None = None
    foreseen: float | None = None

    @property
    def rows(self) -> int:
        return len(self.scores)

    def price(self, rows: int | None = None) -> tuple[float, tuple[int, ...]]:
        return float(f"{fmean(self.costs[:rows]):.9g}"), self.rank


def choose(entries: Sequence[Contender]) -> Contender:
    """The cheapest entry whose paired gap to the best is within one standard error."""
    best = min(entries, key=lambda entry: (-round(fmean(entry.scores), 12), entry.price()))

    def close(entry: Contender) -> bool:
        gaps = np.subtract(best.scores, entry.scores)
        error = gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
        return bool(gaps.mean() <= error + 1e-12)

    return min(filter(close, entries), key=Contender.price)


def _gains(entry: Contender, cheapest: Contender) -> bool:
    """Whether an entry is ahead of the cheapest one by more than a standard error, on the rows that both ran."""
    gaps = np.subtract(entry.scores[: cheapest.rows], cheapest.scores[: entry.rows])
    return bool(gaps.mean() > math.sqrt((gaps.var() + 1 / len(gaps)) / len(gaps)))


@dataclass(frozen=True)
class Heat:
    """Entries that have run the same rows, and the number of rows to bring them to."""

    entries: list[Contender]
    rows: int


class Race:
    """Says which entries to measure next. The caller measures them, and then has the race `judge` again."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.entries: list[Contender] = []

    def live(self) -> list[Contender]:
        return [entry for entry in self.entries if not entry.dropped and entry.rows]

    def enter(self, entries: Sequence[Contender]) -> Heat:
        self.entries += entries
        return Heat(list(entries), min(FIRST_ROWS, self.rows))

    def next_heat(self, until: int | None = None) -> Heat | None:
        """None once the choice is settled, or every contender has `until` rows."""
        live, front = self.live(), self.winner()
        if front is None or (len(live) == 1 and front.rows >= max(LEAST_ROWS, self.rows / 4)):
            return None
        if min(front.scores) == 1:
            # Nothing dearer can displace an entry that has not missed yet, so those wait for its first miss.
            live = [entry for entry in live if entry.price(entry.rows) <= front.price(entry.rows)]
        return self._heat_for(live, until)

    def _heat_for(self, entries: list[Contender], until: int | None) -> Heat | None:
        """Those that have run the fewest rows run half as many again."""
        level = min(entry.rows for entry in entries)
        if level >= min(until or self.rows, self.rows):
            return None
        goal = math.ceil(level * GROWTH)
        # A sliver of rows at the end is not worth a heat of its own.
        return Heat([entry for entry in entries if entry.rows == level], self.rows if goal * 1.15 > self.rows else goal)

    def is_unbeatable(self, entry: Contender) -> bool:
        """Whether even a perfect score would only tie with it."""
        return 1 - fmean(entry.scores) < TYPICAL_SPREAD / math.sqrt(self.rows)

    def winner(self) -> Contender | None:
        return self.best_of(self.live())

    def best_of(self, entries: Sequence[Contender]) -> Contender | None:
        """The choice among those that have come furthest."""
        most = max((entry.rows for entry in entries), default=0)
        return self._choose([entry for entry in entries if entry.rows == most]) if most else None

    def _choose(self, entries: Sequence[Contender]) -> Contender:
        return choose(entries)

    def judge(self) -> None:
        """Judge every entry afresh: one that lost to a rival's lucky start comes back as that fades."""
        allowed = [entry for entry in self.entries if entry.rows and entry.dropped in (None, OUTRUN)]
        cheapest = min(allowed, key=Contender.price, default=None)
        gaining = {entry for entry in allowed if cheapest and _gains(entry, cheapest)}
        for level in {entry.rows for entry in allowed}:
            self._judge([entry for entry in allowed if entry.rows >= level], level, gaining)

    def _judge(self, field: list[Contender], n: int, with_gain: set[Contender]) -> None:
        """Drop each entry with `n` rows that, even with luck, will not beat a cheaper rival or tie a dearer one."""
        scores = np.array([entry.scores[:n] for entry in field])
        means, variances = scores.mean(axis=1), scores.var(axis=1)
        luck = means - [fmean(entry.scores) if entry.foreseen is None else entry.foreseen for entry in field]
        prices = [entry.price(n) for entry in field]
        order = sorted(range(len(field)), key=prices.__getitem__)
        dearness, costs = np.argsort(order), np.array([price for price, _ in prices])
        gaining = np.array([entry in with_gain for entry in field])
        standing = np.ones(len(field), dtype=bool)
        for index in sorted(order, key=lambda index: (means[index], -dearness[index])):
            if field[index].rows > n:
                continue
            variance = (scores[index] - scores).var(axis=1)
            # A rival's luck on these rows is shared only as far as the two entries move together.
            unshared = np.minimum(variance / (variances[index] + variances + 1e-12), 1)
            # One imagined full disagreement keeps a few identical rows from passing for certainty.
            doubt = BENEFIT_OF_DOUBT * np.sqrt((variance + 1 / n) * (1 / n - 1 / self.rows))
            # Once a rival has a gain in hand, a further one is worth fewer rows, the dearer those rows are.
            thrifty = gaining & (costs < costs[index])
            doubt[thrifty] *= np.maximum(np.sqrt(costs[thrifty] / costs[index]), LEAST_DOUBT)
            hoped = means[index] - means + unshared * (luck - luck[index]) + doubt
            tie = np.maximum(np.sqrt(variance), TYPICAL_SPREAD) / math.sqrt(self.rows)
            standing[index] = False
            beaten = standing & (hoped < np.where(dearness < dearness[index], tie, -tie))
            standing[index] = n == self.rows or not beaten.any()
            field[index].dropped = None if standing[index] else OUTRUN
