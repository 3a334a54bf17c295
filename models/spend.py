"""Amounts of calls, tokens and dollars, and the caps on them."""

import math
from dataclasses import dataclass

from burnish.runtime.chat import Request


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
    """Dollars per million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


def most_input_tokens(request: Request) -> int:
    """An upper bound for any tokenizer: a token holds at least a byte, and chat templates add a few."""
    text = sum(len(message["content"].encode("utf-8", "replace")) + 8 for message in request.messages)
    return text + 80 + (2 * len(str(request.schema)) if request.schema else 0)
