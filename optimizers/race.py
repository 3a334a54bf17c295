"""The race: candidates run the same growing set of rows, and those that could not win even with luck are dropped."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from burnish.optimizers.goal import Goal

FIRST_ROWS, GROWTH = 6, 1.5
LEAST_ROWS = 20  # even a lone survivor runs this many, so that a lucky start can fade
LUCK = 1.2  # the standard deviations of luck that a contender is allowed on the rows that it has not run
MOST_LUCK, LEAST_LUCK = 1.5, 0.35  # times that: beside a rival with no sure gain, and a far cheaper one that has
RIVALS = 8  # a contender is held against so many of the best, and the baseline
OUTRUN = "outrun"


class Breach(NamedTuple):
    """A limit that a contender is over on its rows so far. It is `certain` once more rows could not change that."""

    reason: str
    certain: bool = True


@dataclass(eq=False)
class Contender:
    """A candidate, with its scores and costs on the first rows. At equal value and cost, the lower `rank` wins.

    `full_score` is its score on all the rows, where those cost nothing to run. It is valued as if it had missed
    `handicap` more rows.
    """

    candidate: Any
    rank: int = 0
    scores: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    outrun: bool = False
    breach: Breach | None = None
    full_score: float | None = None
    handicap: float = 0.0

    @property
    def rows(self) -> int:
        return len(self.scores)

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def cost(self) -> float:
        return float(f"{fmean(self.costs):.9g}")  # rounded, so that the order of a sum breaks no tie

    @property
    def span(self) -> float:
        """How far apart its rows score: 1 under a metric of right and wrong, and often less under a graded one."""
        return min(max(self.scores) - min(self.scores), 1) or 1.0

    @property
    def dropped(self) -> str | None:
        """Why it cannot win as things stand."""
        return self.breach.reason if self.breach else OUTRUN if self.outrun else None

    @property
    def is_racing(self) -> bool:
        return bool(self.rows) and not self.outrun and not (self.breach and self.breach.certain)

    def lead_over(self, other: "Contender") -> float:
        """Its mean gap to another, on the rows that both have run."""
        return round(fmean(self.scores[: other.rows]) - fmean(other.scores[: self.rows]), 12)

    def flattery(self, rows: int) -> float:
        """How far its first rows scored above all that is known of it."""
        return fmean(self.scores[:rows]) - (self.score if self.full_score is None else self.full_score)


class Race:
    """`measure(contenders, rows)` brings each contender's scores, costs and breach up to that many rows.

    The `baseline` runs every row that another contender does, and the winner runs at least `least_rows`.
    """

    def __init__(self, goal: Goal, baseline: Contender, measure: Callable[[list[Contender], int], None]) -> None:
        self.goal, self.baseline, self.contenders = goal, baseline, [baseline]
        self._measure, self.least_rows = measure, 0
        # These are asked with the counts of rows, since they change only as those do.
        self._value = functools.cache(lambda it, _: self._value_at(it, self.gaps(it).mean(), self.cost_ratio(it)))
        self._has_gain = functools.cache(lambda it, _: self._gains_despite_luck(it))
        self._has_hope = functools.cache(lambda it, rival, *_: self._could_pass(it, rival))

    def enter(self, contenders: Sequence[Contender]) -> None:
        self.contenders += contenders
        self.advance(contenders, FIRST_ROWS)

    def advance(self, contenders: Sequence[Contender], rows: int) -> None:
        """Bring these and the baseline to so many rows, and then judge everyone afresh."""
        rows = min(rows, self.goal.rows)
        if behind := [item for item in dict.fromkeys([*contenders, self.baseline]) if item.rows < rows]:
            self._measure(behind, rows)
            self._drop_hopeless()

    def run(self, until: float = math.inf) -> None:
        """Give those with the fewest rows half as many again, until the choice is settled or all have `until` rows."""
        while (running := self._unsettled()) and (level := min(it.rows for it in running)) < min(until, self.goal.rows):
            rows = math.ceil(level * GROWTH)
            last = rows * 1.15 > self.goal.rows  # a sliver of rows at the end is not worth a step of its own
            self.advance([item for item in running if item.rows == level], self.goal.rows if last else rows)

    def racing(self) -> list[Contender]:
        """Those still in the race, apart from the baseline."""
        return [item for item in self.contenders[1:] if item.is_racing]

    def leader(self) -> Contender | None:
        """The winner, were the race to end now. None if every contender is over a limit."""
        if not self.baseline.rows:
            return None
        best = self.best_of([item for item in self.racing() if not item.breach])
        return best if self.baseline.breach or (best and self.value(best) > 0) else self.baseline

    def best_of(self, contenders: Sequence[Contender]) -> Contender | None:
        """The most valuable of those that have run furthest."""
        return min(contenders, key=lambda item: (-item.rows, self._place(item)), default=None)

    def value(self, contender: Contender) -> float:
        """What the goal makes of a contender, on the rows that it has run."""
        return 0.0 if contender is self.baseline else self._value(contender, contender.rows)

    def gaps(self, contender: Contender) -> Any:
        return np.subtract(contender.scores, self.baseline.scores[: contender.rows])

    def cost_ratio(self, contender: Contender) -> float:
        return fmean(contender.costs) / (fmean(self.baseline.costs[: contender.rows]) or 1e-18)

    def _place(self, contender: Contender) -> tuple[float, float, int]:
        return -self.value(contender), contender.cost, contender.rank

    def _value_at(self, contender: Contender, gap: float, cost_ratio: float) -> float:
        gap -= contender.handicap / contender.rows
        return round(float(self.goal.value(gap, cost_ratio, self.gaps(contender).var(), contender.rows)), 9)

    def _luck(self, variance: float, rows: int) -> float:
        """How far the rows that are still to come may move a mean that so many rows have given."""
        return LUCK * math.sqrt(variance * (1 / rows - 1 / self.goal.rows))

    def _score_luck(self, gaps: Any) -> float:
        """One full disagreement is imagined, so that a few equal rows are no certainty."""
        return self._luck(gaps.var() + self.baseline.span**2 / len(gaps), len(gaps))

    def _drop_hopeless(self) -> None:
        """Hold each contender against the best that have run as far. One that lost to a lucky start may come back."""
        field = [item for item in self.contenders if item.rows and not (item.breach and item.breach.certain)]
        field.sort(key=self._place)
        for place, contender in enumerate(field):
            rows = contender.rows
            if contender is not self.baseline:
                ahead = (it for other, it in enumerate(field) if (it.rows, place) > (rows, other) and not it.breach)
                rivals = list(itertools.islice(ahead, RIVALS)) + ([] if self.baseline.breach else [self.baseline])
                hopes = (self._has_hope(contender, rival, rows, rival.rows) for rival in rivals)
                contender.outrun = rows < self.goal.rows and not all(hopes)

    def _could_pass(self, contender: Contender, rival: Contender) -> bool:
        """Whether luck could yet make a contender worth more than a rival."""
        rows, paid = contender.rows, fmean(self.baseline.costs[: contender.rows]) or 1e-18
        ours, theirs = np.array(contender.scores), np.array(rival.scores[:rows])
        our_costs, their_costs = np.divide(contender.costs, paid), np.divide(rival.costs[:rows], paid)
        variance = (ours - theirs).var()
        luck = self._score_luck(ours - theirs)
        bar = self.value(rival)
        if self._has_gain(rival, rival.rows):  # then a further gain must be no trifle, and is worth fewer dear rows
            bar += self.goal.trifle
            luck *= min(max(math.sqrt(their_costs.mean() / (our_costs.mean() or 1e-18)), LEAST_LUCK), 1)
        else:
            luck *= MOST_LUCK
        # These first rows may have flattered the rival. Only as far as the two move together did they flatter both.
        apart = min(variance / (ours.var() + theirs.var() + 1e-12), 1)
        lead = ours.mean() - theirs.mean() + apart * (rival.flattery(rows) - contender.flattery(rows))
        cost_ratio = max(our_costs.mean() - self._luck((our_costs - their_costs).var(), rows), our_costs.min())
        hoped = self._value_at(contender, rival.lead_over(self.baseline) + lead + luck, cost_ratio)
        return hoped > bar

    def _unsettled(self) -> list[Contender]:
        """Those whose next rows could change the choice."""
        racing, leader = self.racing(), self.leader()
        if leader is None:
            return racing
        dearer = [item for item in racing if item.cost > leader.cost]
        if dearer and min(leader.scores) == 1:  # none of them can pass it, so they wait for its first miss
            return [leader, *(item for item in racing if item not in dearer)]
        is_safe = leader is self.baseline or self.baseline.breach or self._has_gain(leader, leader.rows)
        if set(racing) <= {leader} and is_safe and leader.rows >= self._rows_to_win(leader):
            return []
        return racing or [leader]

    def _rows_to_win(self, leader: Contender) -> int:
        return LEAST_ROWS if leader is self.baseline else max(LEAST_ROWS, self.goal.least_rows, self.least_rows)

    def _gains_despite_luck(self, contender: Contender) -> bool:
        """Whether bad luck on the rows to come would still leave it worth more than the baseline."""
        gaps = self.gaps(contender)
        gap = gaps.mean() - MOST_LUCK * self._score_luck(gaps)
        return self._value_at(contender, gap, self.cost_ratio(contender)) > 0
