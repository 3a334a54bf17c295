"""Sharing a budget between the search and the final test, so that a tight one still ends in a verdict."""

from collections.abc import Iterable, Sequence

from burnish.evals.evaluator import Outcome, mean_usage
from burnish.models.ledger import Ledger
from burnish.models.spend import UNLIMITED, Spend

TEST_SHARE = 0.6  # the most that is held back for the test
BREADTH_SHARE = 0.25  # past this, the search takes in no new kind of candidate, and settles those it has
LEAST_TEST_ROWS = 20  # under a tight budget the test may use fewer rows than there are, but no fewer than this
BASELINE_TEST_ROWS = 200  # a kept baseline needs no verdict, only a score
_MARGIN = 1.15
_DEAREST_WINNER = 30  # in plain queries: what is held back for a candidate that is not measured yet


def mean_cost(outcomes: Sequence[Outcome]) -> Spend:
    mean = mean_usage(outcomes)
    return Spend(mean.calls, mean.tokens, mean.usd or 0)


class Allowance:
    """Holds back from the ledger's cap what the test of `test_rows` rows will need."""

    def __init__(self, ledger: Ledger | None = None, test_rows: int = 0, repeats: int = 1) -> None:
        self._ledger, self._rows, self._repeats = ledger, test_rows, repeats
        self._cap = ledger.cap if ledger else UNLIMITED
        self._scoring: Spend | None = None

    @property
    def capped(self) -> bool:
        return self._cap != UNLIMITED

    def test_rows(self, *, kept_baseline: bool) -> int:
        return min(self._rows, BASELINE_TEST_ROWS) if kept_baseline else self._rows

    def _per_row(self, query: Spend, plain: Sequence[Outcome]) -> Spend:
        """With the metric's own calls: all that the first batch, the plain program's, used beyond its queries."""
        if self._scoring is None:
            used = self._ledger.used if self._ledger else Spend()
            self._scoring = (used * (1 / len(plain)) - mean_cost(plain) * self._repeats).most(Spend())
        return query * self._repeats + self._scoring

    def _test_cost(self, query: Spend | None, plain: Sequence[Outcome]) -> Spend:
        """The test of the plain program beside one whose mean cost is `query`."""
        base = self._per_row(mean_cost(plain), plain)
        # Plan for as many rows as leave room for a winner that costs three times the plain program.
        rows = max(
            min(self._rows, (self._cap * TEST_SHARE).fits(base * 4 * _MARGIN)),
            min(self._rows, LEAST_TEST_ROWS),
        )
        each = base + (self._per_row(query, plain) if query else Spend())
        # Even the last call must find room for its worst case.
        return each * (rows * _MARGIN) + (self._ledger.dearest if self._ledger else Spend())

    def can_test(self, outcomes: Sequence[Outcome], plain: Sequence[Outcome]) -> bool:
        if outcomes is plain or not self.capped:
            return True
        return not self._test_cost(mean_cost(outcomes), plain).over(self._cap * TEST_SHARE)

    def hold_for(
        self, contenders: Iterable[Sequence[Outcome]], plain: Sequence[Outcome], *, more_to_come: bool
    ) -> None:
        """Hold back what testing the dearest contender would cost, and the most while some are unmeasured."""
        if self._ledger and self.capped and self._rows and plain:
            held = self._test_cost(None, plain)
            if more_to_come:
                unmeasured = self._test_cost(mean_cost(plain) * _DEAREST_WINNER, plain)
                held = held.most(unmeasured.least(self._cap * TEST_SHARE))
            for outcomes in contenders:
                held = held.most(self._test_cost(None if outcomes is plain else mean_cost(outcomes), plain))
            self._ledger.keep_back(held.least(self._cap * 0.9).least(Spend(1e15, 1e15, 1e15)))

    def used(self, in_dollars: bool) -> float:
        """What the search has cost so far, were the ledger empty."""
        used = self._ledger.used if self._ledger else Spend()
        return used.usd if in_dollars else used.tokens

    def is_tight(self, share: float = BREADTH_SHARE) -> bool:
        return self._ledger is not None and bool(self._ledger.used.over(self._cap * share))

    def release(self) -> None:
        if self._ledger:
            self._ledger.keep_back(Spend())
