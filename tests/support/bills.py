"""A stand-in service that caches prompts as a provider does, and keeps its own bill in dollars."""

import json
import threading

from support.services import Service, read_call


def _pieces(call):
    """The words of each part of a prompt, and whether it ends with a cache mark."""
    turns = [{"content": call.body.get("system")}, *call.body["messages"]] if "messages" in call.body else call.messages
    contents = [turn["content"] for turn in turns if turn["content"]]
    parts = [part for it in contents for part in ([{"text": it}] if isinstance(it, str) else it)]
    return [(part["text"].split(), len(part) > 2) for part in parts]


class Billing(Service):
    """`rates` are dollars per million tokens: of input, of cache reads, of cache writes, and of output.

    `caches` is "prefix" (the longest one seen before), "breakpoints" (marks, and the last turn) or "marks".
    With `states_cost`, each reply says what it cost.
    """

    def __init__(self, script, rates, caches, *, least=1024, tier=None, states_cost=False):
        self.rates, self.caches, self.least, self.tier, self.states_cost = rates, caches, least, tier, states_cost
        self.charges, self._cache, self._billing = [], set(), threading.Lock()
        super().__init__(script)

    def _read_and_stored(self, call):
        words, ends = [], []
        for piece, marked in _pieces(call):
            words += piece
            ends += [len(words)] * marked
        ends = {"prefix": range(0, len(words), 8), "breakpoints": [*ends, len(words)], "marks": ends}[self.caches]
        prefixes = {hash(tuple(words[:end])): end for end in ends if end >= self.least}
        with self._billing:
            read = max((prefixes[key] for key in prefixes.keys() & self._cache), default=0)
            self._cache |= prefixes.keys()
        return len(words), read, 0 if self.caches == "prefix" else max(prefixes.values(), default=0) - read

    def receive(self, path, body, headers):
        call, raw = read_call(path, body), super().receive(path, body, headers)
        whole, read, stored = self._read_and_stored(call)
        usage = raw.body.get("usage") or raw.body["usageMetadata"]
        written = usage.get("completion_tokens") or usage.get("output_tokens") or usage["candidatesTokenCount"]
        counts = (whole - read - stored, read, stored, written)
        self.charges.append(cost := sum(rate * count for rate, count in zip(self.rates, counts, strict=True)) / 1e6)
        if call.api == "anthropic":
            usage |= {"input_tokens": counts[0], "cache_read_input_tokens": read, "cache_creation_input_tokens": stored}
        elif call.api == "gemini":
            usage |= {"promptTokenCount": whole, "cachedContentTokenCount": read, "totalTokenCount": whole + written}
        else:
            details = {"prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": stored}}
            usage |= {"prompt_tokens": whole, "total_tokens": whole + written}
            usage |= {"prompt_cache_hit_tokens": read} if "deepseek" in call.model else details
        usage |= {"cost": cost} if self.states_cost else {}
        raw.body |= {"service_tier": self.tier} if self.tier else {}
        return raw

    def marked(self):
        """The calls that carried a cache mark."""
        return [call for call in self.calls if "cache" in json.dumps(call.body)]
