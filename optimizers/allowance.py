"""Sharing a budget between the search and the final test, so that a tight one still ends in a verdict."""

from collections.abc import Sequence

from burnish.evals.evaluator import Outcome, mean_usage
from burnish.models.ledger import Ledger
from burnish.models.spend import UNLIMITED, Spend

TEST_SHARE = 0.6  # the most that is held back for the test
LEAST_TEST_ROWS, FAIR_TEST_ROWS = 20, 100  # a candidate must be affordable on between so many, as the budget allows
_SLACK = 1.15


def mean_cost(outcomes: Sequence[Outcome]) -> Spend:
    mean = mean_usage(outcomes)
    return Spend(mean.calls, mean.tokens, mean.usd or 0)


class Allowance:
    """Holds back from the ledger's cap what a test on some of `test_rows` rows will need.

    A candidate's `query` is its mean cost, and is None for the baseline, which every test runs.
    """

    def __init__(self, ledger: Ledger | None = None, test_rows: int = 0, repeats: int = 1) -> None:
        self._ledger, self._test_rows, self._repeats = ledger or Ledger(), test_rows, repeats
        self._baseline = self._scoring = Spend()
        self._fewest_rows, self._used_before = 0, self._ledger.used

    def start(self, baseline: Sequence[Outcome]) -> None:
        """Learn the cost of a row from the first that ran. What they used beyond their queries was the metric's."""
        self._baseline = mean_cost(baseline)
        each = (self._ledger.used - self._used_before) * (1 / len(baseline))
        self._scoring = (each - self._baseline * self._repeats).most(Spend())
        # As many rows as leave room for a winner that costs three times the baseline.
        fitting = (self._ledger.cap * TEST_SHARE).fits(self._row_cost(self._baseline * 3) * _SLACK)
        self._fewest_rows = int(min(max(fitting, LEAST_TEST_ROWS), FAIR_TEST_ROWS, self._test_rows))

    def _row_cost(self, query: Spend | None) -> Spend:
        queries = [self._baseline, query] if query else [self._baseline]
        return sum((item * self._repeats + self._scoring for item in queries), Spend())

    def _test_cost(self, query: Spend | None, rows: int = 0) -> Spend:
        """Even the last call must find room for its worst case."""
        return self._row_cost(query) * (max(rows, self._fewest_rows) * _SLACK) + self._ledger.dearest

    def can_test(self, query: Spend) -> bool:
        return not self._test_cost(query).over(self._ledger.cap * TEST_SHARE)

    def hold_for(self, query: Spend | None, rows: int) -> None:
        """Hold back a test of so many rows, and in any case a short one of the baseline."""
        cap = self._ledger.cap
        if cap != UNLIMITED and self._fewest_rows:
            held = self._test_cost(query, rows).least(cap * TEST_SHARE).most(self._test_cost(None))
            self._ledger.keep_back(held.least(cap * 0.9))

    def affordable_rows(self, query: Spend | None) -> float:
        """The test rows that the rest of the budget covers."""
        return (self._ledger.cap - self._ledger.used - self._ledger.dearest).fits(self._row_cost(query) * _SLACK)

    def has_used(self, share: float) -> bool:
        """Whether the search has used that share of the budget, were the ledger empty."""
        return bool(self._ledger.used.over(self._ledger.cap * share))

    def release(self) -> None:
        self._ledger.keep_back(Spend())
