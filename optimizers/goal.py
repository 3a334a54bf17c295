"""What a search is after: the best program, or the cheapest one within a margin of the baseline."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

MOST_ROWS = 1000  # these measure a gap to about a point, and a finer choice is not worth more
USUALLY_DIFFERING = 0.03  # the share of rows on which only one of two equally good programs is right
# In points of score, on 100 validation rows: what a doubling of cost must buy, and a rise too small to pursue.
DOUBLING, TRIFLE = 0.02, 0.03
# In shares of the baseline's cost: a saving that is not worth a change of program, and a rise too small to pursue.
LEAST_SAVING, TRIFLING_SAVING = 0.02, 0.04
TELLING_LOSSES = 4  # the rows that a candidate which is worse by the margin loses, before it may be believed
_DEAREST = 31  # beside a baseline that is free, or nearly, every paid program counts as this many times its cost
_Z_95, _Z_80, _Z_95_POWER = 1.96, 0.84, 1.64


@dataclass(frozen=True)
class Goal:
    """Puts one value on a candidate. The race drops by it, the sampler proposes by it, and the highest wins.

    With a `margin`, the goal is a saving that `test_rows` rows can prove. That test allows for the loss of one more
    group, or row of a rare class, which weighs as much as `group_weight` rows.
    """

    validation_rows: int
    test_rows: int = 0
    margin: float = 0.0
    group_weight: float = 1.0

    @property
    def rows(self) -> int:
        """The most validation rows that a candidate runs. A narrow margin needs more than usual."""
        needed = rows_for_margin(self.margin, USUALLY_DIFFERING, self.group_weight) if self.margin else 0
        return min(self.validation_rows, max(MOST_ROWS, needed))

    @property
    def least_rows(self) -> int:
        """The rows that a winner runs even with no rival left: a loss of the margin's size must have room to show."""
        return math.ceil(TELLING_LOSSES * self.group_weight / self.margin) if self.margin else 0

    @property
    def trifle(self) -> float:
        """A rise in value that is too small to spend more rows on."""
        return TRIFLING_SAVING if self.margin else TRIFLE * self._coarseness

    @property
    def _coarseness(self) -> float:
        """The fewer the rows, the more of a gap is luck. Past 400, what is left is what a point is worth."""
        return max(math.sqrt(100 / self.rows), 0.5)

    def value(self, gap: Any, cost_ratio: Any, variance: Any = USUALLY_DIFFERING, rows: int = MOST_ROWS) -> Any:
        """What a candidate is worth, where the baseline is worth 0. The first three may be arrays.

        `gap` is its mean lead over the baseline on so many `rows`, and `variance` is that of the rows' gaps.
        """
        if self.margin:
            expected = (1 - cost_ratio) * self.chance(gap, variance, rows)
            return np.where(gap > -self.margin, expected, gap) - LEAST_SAVING
        doublings = np.log2((1 + np.minimum(cost_ratio, _DEAREST)) / 2)
        return gap - np.sqrt(variance / self.rows) / 2 - DOUBLING * self._coarseness * doublings

    def chance(self, gap: Any, variance: Any, rows: int) -> Any:
        """The chance that the test's interval lies above the margin."""
        from scipy.special import ndtr

        tested = self.test_rows
        variance = variance + 1 / rows  # one imagined disagreement, so that a few equal rows are no certainty
        error = np.sqrt((variance + max(self.group_weight**2 - 1, 0) / tested) / tested)
        gap = gap - np.sqrt(variance / rows)  # the best of many candidates was lucky
        room = gap + self.margin - _Z_95 * error - self.group_weight / tested
        return ndtr(room / np.sqrt(variance * (1 / rows + 1 / tested)))

    def rows_to_prove(self, gap: float, variance: float) -> int:
        """The test rows on which a candidate with this gap passes 19 times in 20, or all if they are fewer."""
        room = max(gap + self.margin, 1e-6)
        needed = self.group_weight * ((_Z_95 + _Z_95_POWER) ** 2 * variance / room**2 + 4 / room)
        return min(math.ceil(needed), self.test_rows)


def rows_for_margin(margin: float, differing: float, group_weight: float = 1.0) -> int:
    """The test rows on which an equally good program passes four times in five, if it differs on that share of them."""
    usual = (_Z_95 + _Z_80) ** 2 * differing / margin**2 + 2 * group_weight / margin
    return math.ceil(max(usual, -math.log(0.025) * group_weight / margin))
