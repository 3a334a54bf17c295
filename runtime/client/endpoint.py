"""A small client for OpenAI-compatible chat endpoints. Compiles and exports send the same bytes through it."""

import json
import re
from typing import Any

from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.base import ModelClient
from burnish.runtime.client.connections import Connections
from burnish.runtime.client.faults import unreadable_reply
from burnish.runtime.client.usage import make_reply
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Reply, Request


class Endpoint(ModelClient):
    """One model behind one URL. Thread-safe; it keeps connections open and follows no redirect."""

    def __init__(
        self,
        base_url: str,
        model: str,
        api_key: str | None = None,
        timeout: float = 120.0,
        *,
        adapted: Adaptations | None = None,
        extra: dict[str, Any] | None = None,
    ) -> None:
        self._server = Connections(base_url.rstrip("/").removesuffix("/chat/completions"), model, timeout)
        key, url = (api_key or "").strip(), self._server.url
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"The key for {model} holds characters that no key has. Set it again.")
        super().__init__(self._server.name, [key], adapted or Adaptations(), extra or {})
        self.model = model
        self._path = f"{url.path.rstrip('/')}/chat/completions" + (f"?{url.query}" if url.query else "")
        self._headers = {"Content-Type": "application/json", "User-Agent": "burnish"}
        self._headers |= {"Authorization": f"Bearer {key}"} if key else {}

    def send(self, request: Request, fields: dict[str, Any]) -> Reply:
        payload = json.dumps({"model": self.model} | fields).encode()
        return read_completion(self.name, request, self._server.post(self._path, payload, self._headers))


def read_completion(name: str, request: Request, text: str) -> Reply:
    """The reply in a chat completion from the model `name`."""
    try:
        document = json.loads(text)
        usage = document.get("usage") or {}
        read, written, total = (usage.get(f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
        if (document.get("promptFeedback") or {}).get("blockReason"):
            return Reply(problem="refused")
        choice = document["choices"][0]
        reason = str(choice.get("finish_reason")).lower()
        blocked = reason.startswith(("content_filter", "safety", "prohibited", "recitation", "blocklist", "refusal"))
        message = choice.get("message") or {} if blocked or reason == "length" else choice["message"]
        if reason in ("error", "abort"):
            raise ValueError(reason)
        content = message.get("content") or ""
        thought = message.get("reasoning_content") or message.get("reasoning") or ""
        if isinstance(content, list):
            thought = thought or "".join(str(part.get("thinking", "")) for part in content)
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        if isinstance(read, int) and isinstance(written, int) and isinstance(total, int) and total > read + written:
            written, counted = total - read, total - read - written  # billed, and shown only in the total
        thought = counted if isinstance(counted, int) and counted > 0 else str(thought)
        problem = "refused" if blocked or message.get("refusal") else None
        reply = make_reply(request, content, reason == "length", (read, written), problem, thought)
        seen = reply.usage.input + (usage.get("cache_read_input_tokens") or 0)
        if not reply.usage.estimated and _prompt_was_cut(
            request, seen, document.get("system_fingerprint") == "fp_ollama"
        ):
            cause = f"{name} read only {seen:,} tokens of a longer prompt. Give it more context (OLLAMA_CONTEXT_LENGTH)"
            return Reply(usage=reply.usage, problem="overflow", cause=cause)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise unreadable_reply(name) from None
    return reply


def _prompt_was_cut(request: Request, read: float, ollama: bool) -> bool:
    """Ollama drops what its window cannot hold, and answers. Only its count of the tokens that it read shows that."""
    if read < 256 and not ollama:
        return False
    text = " ".join(message["content"] for message in request.messages)
    size = len(text.encode("utf-8", "replace"))
    unspaced = len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", text))  # Thai, Japanese and Chinese
    fewest = min(len(text.split()), size // 5) + unspaced // 5  # that any tokenizer could make of it
    at_window = ollama and any(abs(read - 2**power) <= 4 for power in range(11, 21))
    return fewest > 1.05 * read or (at_window and size // 4 > read)
