"""Amounts of calls, tokens and dollars, and the caps on them."""

import math
from dataclasses import dataclass

from typing_extensions import TypedDict  # pydantic reads no other before Python 3.12


@dataclass(frozen=True)
class Spend:
    """An amount in all three currencies. As a cap, an unlimited one is infinite."""

    calls: float = 0
    tokens: float = 0
    usd: float = 0.0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(self.calls + other.calls, self.tokens + other.tokens, self.usd + other.usd)

    def __sub__(self, other: "Spend") -> "Spend":
        return Spend(self.calls - other.calls, self.tokens - other.tokens, self.usd - other.usd)

    def __mul__(self, factor: float) -> "Spend":
        return Spend(self.calls * factor, self.tokens * factor, self.usd * factor)

    def least(self, other: "Spend") -> "Spend":
        return Spend(min(self.calls, other.calls), min(self.tokens, other.tokens), min(self.usd, other.usd))

    def most(self, other: "Spend") -> "Spend":
        return Spend(max(self.calls, other.calls), max(self.tokens, other.tokens), max(self.usd, other.usd))

    def fits(self, each: "Spend") -> float:
        """How many times `each` goes into this amount."""
        pairs = ((self.calls, each.calls), (self.tokens, each.tokens), (self.usd, each.usd))
        return min((have / need for have, need in pairs if need > 0), default=math.inf)

    def over(self, cap: "Spend") -> list[str]:
        """The currencies in which this amount passes `cap`."""
        return [name for name in ("calls", "tokens", "usd") if getattr(self, name) > getattr(cap, name)]


UNLIMITED = Spend(math.inf, math.inf, math.inf)


class Spent(TypedDict):
    """What an account has paid, across restarts and workers. `usd` is None if any price was unknown."""

    calls: int
    tokens: int
    usd: float | None
    estimated: bool
