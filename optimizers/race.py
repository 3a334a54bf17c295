"""Racing: candidates run on the same growing set of rows, and a paired test drops those that cannot be chosen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

FIRST_ROWS = 6
GROWTH = 1.5
# How many standard deviations of luck a candidate is allowed on the rows that it has not run yet.
BENEFIT_OF_DOUBT = 1.4
# The spread of paired differences between two good candidates; with the row count it sets what a tie is.
TYPICAL_SPREAD = 0.35


@dataclass(eq=False)
class Entry:
    """A candidate's scores and costs on the first rows. `rank` breaks ties in cost: lower wins."""

    key: Any
    rank: tuple[int, ...] = ()
    scores: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    dropped: str | None = None
    beaten_by: "Entry | None" = None

    @property
    def rows(self) -> int:
        return len(self.scores)

    def price(self, rows: int | None = None) -> tuple[float, tuple[int, ...]]:
        return float(f"{fmean(self.costs[:rows]):.9g}"), self.rank


def choose(entries: Sequence[Entry]) -> Entry:
    """The cheapest entry whose paired gap to the best is within one standard error."""
    best = min(entries, key=lambda entry: (-round(fmean(entry.scores), 12), entry.price()))

    def close(entry: Entry) -> bool:
        gaps = np.subtract(best.scores, entry.scores)
        error = gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else 0.0
        return bool(gaps.mean() <= error + 1e-12)

    return min(filter(close, entries), key=Entry.price)


class Race:
    """`measure(entries, rows)` extends each entry to that many rows. `rule_out` names a limit that one passes."""

    def __init__(
        self,
        rows: int,
        measure: Callable[[list[Entry], int], None],
        rule_out: Callable[[Entry], str | None] = lambda _: None,
    ) -> None:
        self.rows, self._measure, self._rule_out = rows, measure, rule_out
        self.entries: list[Entry] = []

    def live(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.dropped and entry.rows]

    def enter(self, entries: Sequence[Entry]) -> None:
        """Add entries, and run them on the first rows."""
        self.entries += entries
        self._advance(list(entries), min(FIRST_ROWS, self.rows))

    def run(self, until: int | None = None) -> None:
        """Race until the choice is settled, or every contender has `until` rows."""
        while len(live := self.live()) > 1:
            front = self.winner()
            if front and min(front.scores) == 1:
                # Nothing dearer can displace an entry that has not missed yet, so those wait for its first miss.
                live = [entry for entry in live if entry.price(entry.rows) <= front.price(entry.rows)]
            level = min(entry.rows for entry in live)
            if level >= min(until or self.rows, self.rows):
                return
            goal = math.ceil(level * GROWTH)
            # A sliver of rows at the end is not worth a round of its own.
            self._advance(
                [entry for entry in live if entry.rows == level],
                self.rows if goal * 1.15 > self.rows else goal,
            )

    def winner(self) -> Entry | None:
        """The choice among the live entries that have come furthest."""
        live = self.live()
        most = max((entry.rows for entry in live), default=0)
        return choose([entry for entry in live if entry.rows == most]) if live else None

    def _advance(self, entries: list[Entry], rows: int) -> None:
        self._measure(entries, rows)
        for entry in entries:
            if reason := self._rule_out(entry):
                entry.dropped = reason
                for other in self.entries:
                    if other.beaten_by is entry:
                        other.dropped = other.beaten_by = None
        live = self.live()
        for entry in sorted(live, key=lambda entry: fmean(entry.scores)):
            if entry.rows < self.rows:
                rivals = [
                    other for other in live if other is not entry and not other.dropped and other.rows >= entry.rows
                ]
                if rival := self._beaten_by(entry, rivals):
                    entry.dropped, entry.beaten_by = "outrun", rival

    def _beaten_by(self, entry: Entry, rivals: list[Entry]) -> Entry | None:
        """A rival that `entry` will not displace even with luck: a cheaper one it must beat, a dearer one tie."""
        if not rivals:
            return None
        n = entry.rows
        gaps = np.array(entry.scores) - np.array([rival.scores[:n] for rival in rivals])
        # One imagined full disagreement keeps a few identical rows from passing for certainty.
        spread = np.sqrt(gaps.var(axis=1) + 1 / n)
        hoped = gaps.mean(axis=1) + BENEFIT_OF_DOUBT * spread * math.sqrt(1 / n - 1 / self.rows)
        tie = np.maximum(gaps.std(axis=1), TYPICAL_SPREAD) / math.sqrt(self.rows)
        own = entry.price()
        cheaper = np.array([rival.price(n) < own for rival in rivals])
        shortfall = np.where(cheaper, tie, -tie) - hoped
        return rivals[int(shortfall.argmax())] if shortfall.max() > 0 else None
