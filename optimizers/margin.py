"""Racing for a saving: the winner is the candidate that is expected to save most, if the test must first pass it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from burnish.optimizers.race import BENEFIT_OF_DOUBT, LEAST_ROWS, OUTRUN, Contender, Heat, Race

_Z_95 = 1.96
LEAST_WORTH = 0.02  # less than this is not worth a change of program
IMAGINED_ROWS = 20  # a cascade that stops early is charged with the misses of so many more rows


@dataclass(frozen=True)
class Margin:
    """How far behind the baseline a cheaper program may be, and how many rows will test that.

    The test allows for the loss of one more group, or row of a rare class, which weighs `heaviest` rows.
    """

    size: float
    test_rows: int
    heaviest: float = 1.0

    def chance(self, gap: float, variance: float, rows: int) -> float:
        """That the test's interval lies above the margin, for a paired gap that was measured on so many rows."""
        spread = math.sqrt((variance + max(self.heaviest**2 - 1, 0) / self.test_rows) / self.test_rows)
        room = gap + self.size - _Z_95 * spread - self.heaviest / self.test_rows
        return (1 + math.erf(room / math.sqrt(2 * variance * (1 / rows + 1 / self.test_rows)))) / 2


def rows_for_margin(size: float, differing: float, heaviest: float = 1.0) -> int:
    """The test rows on which an equally good program passes four times in five, if it differs on that share of them."""
    usual = (_Z_95 + 0.84) ** 2 * differing / size**2 + 2 * heaviest / size
    return math.ceil(max(usual, -math.log(0.025) * heaviest / size))


def _imagined_losses(entry: Contender) -> float:
    """A cascade can stop early in many ways: by a shortcut, or by outvoting a stage. The best of them was lucky."""
    key = entry.candidate
    stops_early = key.parts and (len(key.settings) > 1 or len(key.parts) - 1 > key.values["agree"] > 1)
    return IMAGINED_ROWS * (1 - sum(entry.scores) / entry.rows) if stops_early else 0.0


class MarginRace(Race):
    """The first entry is the baseline, which runs every row that another does."""

    def __init__(self, rows: int, margin: Margin) -> None:
        super().__init__(rows)
        self.margin = margin
        self._worths: dict[tuple[Contender, int, float], float] = {}

    def worth(self, entry: Contender, luck: float = 0.0) -> float:
        """The share of the cost that is saved, times the root of the chance of passing, after deviations of `luck`.

        The root, since a test that settles nothing does not lose the saving for good: more rows may show it.
        """
        if (key := (entry, entry.rows, luck)) not in self._worths:
            self._worths[key] = self._worth(entry, luck)
        return self._worths[key]

    def _worth(self, entry: Contender, luck: float) -> float:
        baseline, n = self.entries[0], entry.rows
        gaps, paid = np.subtract(entry.scores, baseline.scores[:n]), sum(baseline.costs[:n]) / n
        if entry is baseline or not paid:
            return 0.0
        # One imagined full disagreement keeps a few identical rows from passing for certainty.
        variance, unseen = float(gaps.var()) + 1 / n, luck * math.sqrt(1 / n - 1 / self.rows)
        gap = float(gaps.mean()) - _imagined_losses(entry) / n + unseen * math.sqrt(variance)
        saved = np.subtract(baseline.costs[:n], entry.costs) / paid
        saving = min(float(saved.mean() + unseen * saved.std()), 1 - min(entry.costs) / paid)
        return math.sqrt(self.margin.chance(gap, variance, n)) * saving if gap > -self.margin.size else 0.0

    def judge(self) -> None:
        """Drop each entry that, even with luck, is worth less than one that has run as far."""
        allowed = [entry for entry in self.entries[1:] if entry.rows and entry.dropped in (None, OUTRUN)]
        worths = [(entry.rows, self.worth(entry)) for entry in allowed]
        for entry in allowed:
            bar = max(LEAST_WORTH, *(worth for rows, worth in worths if rows >= entry.rows))
            entry.dropped = OUTRUN if self.worth(entry, BENEFIT_OF_DOUBT) < bar else None

    def is_unbeatable(self, entry: Contender) -> bool:
        """The aim is a lower cost, so being near a perfect score is not enough."""
        return min(entry.scores) == 1

    def winner(self) -> Contender | None:
        return self.best_of([entry for entry in self.live() if self.worth(entry) >= LEAST_WORTH]) or self.best_of(
            self.entries[:1]
        )

    def _choose(self, entries: Sequence[Contender]) -> Contender:
        return max(entries, key=lambda entry: round(self.worth(entry), 9))

    def next_heat(self, until: int | None = None) -> Heat | None:
        rivals = [entry for entry in self.live() if entry is not self.entries[0]]
        if not rivals or (rivals == [self.winner()] and rivals[0].rows >= max(LEAST_ROWS, self.rows / 4)):
            return None
        return self._heat_for(rivals, until)
