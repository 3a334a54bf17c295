"""A server's spend cap."""

import threading

from burnish.models.ledger import Ledger, cost_of, is_unpriced, over_budget
from burnish.models.spend import Spend, Spent
from burnish.runtime.messages import Reply


class SpendCap(Ledger):
    """Enforces a spend cap without keeping replies, for a server that has many users.

    The cap holds as on any ledger. No call touches the database, whose lock would queue a server's threads.
    """

    remembers = False

    def __init__(self, cap: Spend) -> None:
        super().__init__(cap=cap)
        self._reserved = Spend()
        self._estimated = self._unpriced = False
        self._totals_lock = threading.Lock()

    def find(self, key: str) -> Reply | bool:
        return False

    def reserve(self, key: str, model: str, request: str, worst: Spend) -> bool:
        with self._totals_lock:
            if passed := (self.paid + worst).over(self.cap):
                raise over_budget(passed[0], self.cap)
            if (self.paid + self._reserved + worst).over(self.cap):
                return False
            self._reserved += worst
            return True

    def settle(self, key: str, worst: Spend, reply: Reply, *, keep: bool = True) -> None:
        self._close(worst, cost_of(reply), estimated=reply.usage.estimated, unpriced=is_unpriced(reply))

    def release(self, key: str, worst: Spend, *, billed: bool) -> None:
        self._close(worst, worst if billed else Spend(), estimated=billed, unpriced=False)

    def _close(self, worst: Spend, cost: Spend, *, estimated: bool, unpriced: bool) -> None:
        with self._totals_lock:
            self._reserved -= worst
            self.paid += cost
            self._estimated |= estimated
            self._unpriced |= unpriced

    def store(self, key: str, request: str, model: str, reply: Reply) -> None:
        return None

    def spent(self) -> Spent:
        usd = None if self._unpriced else round(self.paid.usd, 10)
        return {
            "calls": int(self.paid.calls),
            "tokens": int(self.paid.tokens),
            "usd": usd,
            "estimated": self._estimated,
        }
