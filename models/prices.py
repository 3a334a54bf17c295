"""What a call costs: on the bill, at the worst, and in steady traffic."""

import functools
import gzip
import json
import re
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from burnish.runtime.client.quirks import CACHE_MARKS
from burnish.runtime.messages import Request, Usage, marked_turn, parts_of, size_of

_IMAGE_TOKENS, _UNSCALED_IMAGE_TOKENS = 4784, 40_000  # the most at any provider; the most for one read at its own size
_USUAL_WRITE = 1.25  # times the input's rate, for cache writes that a price leaves out


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. No prefix under `least_cached` tokens is cached.

    `above` has the prices of a call whose prompt is longer than so many tokens, and `tiers` those of service tiers.
    """

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None
    above: tuple[tuple[int, "Price"], ...] = ()
    tiers: tuple[tuple[str, "Price"], ...] = ()
    least_cached: int = 1024

    def _reached(self, read: float) -> list["Price"]:
        return [self, *(price for start, price in self.above if read > start)]

    def of(self, read: float, written: float, cached: float = 0, stored: float = 0, tier: str = "") -> float:
        """A call that read `cached` of its prompt's tokens from the cache, and `stored` others in it."""
        rates = dict(self.tiers).get(tier, self)._reached(read)[-1]
        reading = rates.input if rates.cached_input is None else rates.cached_input
        storing = rates.cache_write or _USUAL_WRITE * rates.input
        fresh = max(read - cached - stored, 0)
        return (fresh * rates.input + cached * reading + stored * storing + written * rates.output) / 1e6

    def of_usage(self, usage: Usage, tier: str) -> float:
        return self.of(usage.input, usage.output, usage.cached_input, usage.cache_write, tier)

    def at_most(self, read: float, written: float) -> float:
        """The dearest call that is no longer than this. An account, and not the request, may choose the tier."""
        prices = [price for tier in (self, *dict(self.tiers).values()) for price in tier._reached(read)]
        return max(max(price.of(read, written), price.of(read, written, stored=read)) for price in prices)


@functools.cache
def _price_list() -> dict[str, Any]:
    stored = files("dspy") / "clients" / "model_metadata" / "snapshot.json.gz"
    return dict(json.loads(gzip.decompress(stored.read_bytes())))


def model_facts(model: str) -> dict[str, Any]:
    """The entry for `provider/name` in the list that ships with DSPy."""
    provider, _, name = model.partition("/")
    for key in (model, name) if name else ():
        entry = _price_list().get(key, {})
        entry = _price_list().get(entry.get("alias_of"), entry)
        if entry and (key == model or entry.get("litellm_provider") == provider):
            return dict(entry)
    return {}


def listed_price(model: str) -> Price | None:
    """None also where the list has only a router's own fee, with nothing for the output."""
    facts = model_facts(model)
    price = _listed_rates(facts, "")
    if price is None or (price.input and not price.output):
        return None
    named = {found[1] for key in facts if (found := re.fullmatch(r"output_cost_per_token_([a-z]+)", key))} - {"batches"}
    tiers = tuple((tier, rates) for tier in sorted(named) if (rates := _listed_rates(facts, f"_{tier}")))
    least = facts.get("prompt_cache_min_tokens") or (64 if model.startswith("deepseek/") else 1024)
    return replace(price, tiers=tiers, least_cached=least)


def _listed_rates(facts: dict[str, Any], tier: str) -> Price | None:
    """Where thinking costs more than the answer, all output is priced so."""
    steps = {int(step["range"][0]): dict(step) for step in facts.get("tiered_pricing", ()) if "range" in step}
    for name, rate in facts.items():
        if found := re.fullmatch(rf"(\w+?(?:token|cost))(?:_above_(\d+)k_tokens)?{tier}", name):
            steps.setdefault(int(found[2] or 0) * 1000, {}).setdefault(found[1], rate)
    rates, prices = dict[str, float](), []
    for start in sorted({0, *steps}):
        rates |= {name: rate * 1e6 for name, rate in steps.get(start, {}).items() if isinstance(rate, int | float)}
        if not rates.keys() >= {"input_cost_per_token", "output_cost_per_token"}:
            return None
        read, cached = rates["input_cost_per_token"], rates.get("cache_read_input_token_cost")
        written = max(rates["output_cost_per_token"], rates.get("output_cost_per_reasoning_token", 0))
        prices.append((start, Price(read, written, cached, rates.get("cache_creation_input_token_cost") or read)))
    return replace(prices[0][1], above=tuple(prices[1:]))


def most_input_tokens(request: Request) -> int:
    """An upper bound for any tokenizer: a token holds at least a byte, and chat templates add a few."""
    beside = [request.schema, request.tools, *map(request.options.get, ("tools", "response_format"))]
    tokens = 80 + (800 if request.tools else 0)  # providers explain tools in a prompt of their own
    for message in request.messages:
        tokens += 8
        beside += [value for name, value in message.items() if name not in ("role", "content")]
        for part in parts_of(message):
            if image := part.get("image_url"):
                scaled = isinstance(image, dict) and image.get("detail") in ("low", "high")
                tokens += _IMAGE_TOKENS if scaled else _UNSCALED_IMAGE_TOKENS
            tokens += len(part.get("text", "").encode("utf-8", "replace"))
    return tokens + 2 * sum(len(str(value).encode("utf-8", "replace")) for value in beside if value)


def steady_usage(request: Request, usage: Usage, least_cached: int, mark: str) -> Usage:
    """`usage` with the cache as steady traffic keeps it, whatever it held when this call was made.

    With a `mark`, the provider caches only up to one of those.
    """
    parts = [(index, part) for index, message in enumerate(request.messages) for part in parts_of(message)]
    shared = request.shared
    if mark:
        places = [index for index, part in parts if part.keys() & CACHE_MARKS.keys()]
        place = marked_turn(request) if request.cache_marks else max(places, default=None)
        shared = 0 if place is None else min(shared, size_of(request.messages[: place + 1]))
    tools = len(json.dumps(request.tools)) if request.tools else 0
    size = tools + size_of(request.messages) + sum(4000 for _, part in parts if "image_url" in part)
    cached = int(usage.input * (tools + shared) / size) if shared else 0
    cached = cached if cached >= least_cached else 0
    # Some providers also store, and charge for, all of a prompt that they did not find.
    stored_all = usage.cache_write and usage.cache_write + usage.cached_input >= usage.input
    stores = usage.input >= least_cached and (mark == "prompt_cache_breakpoint" or (stored_all and not mark))
    return replace(usage, cached_input=cached, cache_write=usage.input - cached if stores else 0)
