"""Amounts of calls, tokens and dollars, and the caps on them."""

import math
import re
from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict  # pydantic reads no other before Python 3.12

from burnish.runtime.messages import Request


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


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Each of `tiers` is a prompt's length, and both prices of a call above it."""

    input: float
    output: float
    tiers: tuple[tuple[int, float, float], ...] = ()

    def _rates(self, input_tokens: float) -> list[tuple[float, float]]:
        return [(self.input, self.output), *(tier[1:] for tier in self.tiers if input_tokens > tier[0])]

    def of(self, input_tokens: float, output_tokens: float) -> float:
        read, written = self._rates(input_tokens)[-1]
        return (input_tokens * read + output_tokens * written) / 1e6

    def at_most(self, input_tokens: float, output_tokens: float) -> float:
        """The dearest call that is no longer than this."""
        return max(input_tokens * read + output_tokens * written for read, written in self._rates(input_tokens)) / 1e6


def listed_price(facts: dict[str, Any]) -> Price | None:
    """The price in an entry of DSPy's list. Where thinking costs more than the answer, all output is priced so."""
    read, written = "input_cost_per_token", "output_cost_per_token"
    steps = {int(step["range"][0]): step for step in facts.get("tiered_pricing", ()) if "range" in step}
    for name, rate in facts.items():
        if tier := re.fullmatch(r"(\w+_cost_per_\w*token)_above_(\d+)k_tokens", name):
            steps.setdefault(int(tier[2]) * 1000, {})[tier[1]] = rate
    rates, tiers = facts, []
    for start in sorted({0, *steps}):
        rates = rates | steps.get(start, {})
        if read not in rates or written not in rates:
            return None
        thinking = rates.get("output_cost_per_reasoning_token", 0)
        tiers.append((start, rates[read] * 1e6, max(rates[written], thinking) * 1e6))
    return Price(tiers[0][1], tiers[0][2], tuple(tiers[1:]))


def most_input_tokens(request: Request) -> int:
    """An upper bound for any tokenizer: a token holds at least a byte, and chat templates add a few."""
    text = sum(len(message["content"].encode("utf-8", "replace")) + 8 for message in request.messages)
    return text + 80 + (2 * len(str(request.schema)) if request.schema else 0)


class Spent(TypedDict):
    """What an account has paid, across restarts and workers. `usd` is None if any price was unknown."""

    calls: int
    tokens: int
    usd: float | None
    estimated: bool
