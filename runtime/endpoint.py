"""A small client for OpenAI-compatible chat endpoints. Compiles and exports send the same bytes through it."""

import json
import os
import random
import re
import select
import time
from typing import Any
from urllib.parse import urlsplit

from .chat import Reply, Request, make_reply
from .errors import InputError, ModelError

MAX_REPLY_BYTES = 16_000_000
MAX_RETRY_AFTER = 20.0

# OpenAI's code and words, vLLM's wordings, llama.cpp's type and words, and Anthropic's.
_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|longer than the maximum model length"
    r"|model's context length|exceed_context_size_error|context size has been exceeded"
    r"|exceeds? the (?:available context size|context window)|prompt is too long",
    re.IGNORECASE,
)
_REFUSAL = re.compile(r"content_filter|content_policy_violation|invalid_prompt")
_NO_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|exceeded your current quota|credit balance", re.IGNORECASE
)


class Transient(Exception):
    """A failure worth another try. It is `billed` if the server may have done, and charged for, the work."""

    def __init__(self, cause: str, *, billed: bool = False, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.billed, self.status, self.retry_after = billed, status, retry_after

    def delay(self, attempt: int) -> float:
        """Seconds to wait: exponential with jitter, or what the server asked for, up to a limit."""
        backoff: float = min(0.1 * 2**attempt, 8.0) * random.uniform(0.5, 1.0)
        return max(backoff, min(self.retry_after, MAX_RETRY_AFTER))


def declined(request: Request, status: int, complaint: str) -> Reply | None:
    """The outcome for an error that is about this one request, and that no retry would mend."""
    if status in (400, 413, 422, 500) and _OVERFLOW.search(complaint):
        return Reply("", problem="overflow")
    if status == 400 and _REFUSAL.search(complaint):
        return Reply("", problem="refused")
    if status == 400 and "model output limit was reached" in complaint:
        return make_reply(request, "", True, (None, None))
    return None


def out_of_quota(status: int, complaint: str) -> bool:
    # Gemini words its per-minute limit like a lack of credit, but says when to retry.
    return status == 402 or bool(
        _NO_QUOTA.search(complaint) and not re.search("retry ?(in|delay)", complaint, re.IGNORECASE)
    )


def _retry_after(header: str | None) -> float:
    from email.utils import mktime_tz, parsedate_tz

    if header and re.fullmatch(r"\d{1,9}(\.\d+)?", header.strip()):
        return float(header)
    moment = parsedate_tz(header or "")
    return mktime_tz(moment) - time.time() if moment else 0.0


class Endpoint:
    """One model behind one URL. Thread-safe; it keeps connections open and follows no redirect."""

    def __init__(self, base_url: str, model: str, api_key: str | None = None, timeout: float = 120.0) -> None:
        try:
            self._url = urlsplit(base_url.rstrip("/").removesuffix("/chat/completions"))
            sound = self._url.scheme in ("http", "https") and self._url.hostname and self._url.port != 0
        except ValueError:
            sound = False
        if not sound:
            raise InputError("The base URL must look like http://127.0.0.1:8000/v1.")
        self._key = (api_key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The key for {model} holds characters that no key has. Set it again.")
        self.model, self._timeout = model, timeout
        self._name = f"{model} at {self._url.hostname}" + (f":{self._url.port}" if self._url.port else "")
        self._idle: list[Any] = []
        self._cap_names = ["max_tokens"]
        self.rejected: frozenset[str] = frozenset()

    def body(self, request: Request) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self.model, "messages": request.messages}
        body |= dict.fromkeys(self._cap_names, request.max_tokens) | {"temperature": request.temperature}
        if request.temperature > 0:
            body["seed"] = request.sample
        if request.schema:
            shape = {"name": "answer", "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": shape}
        return {name: value for name, value in body.items() if name not in self.rejected}

    def complete(self, request: Request) -> Reply:
        """One attempt. Raises Transient where another may succeed, and ModelError where none will."""
        while True:
            body = self.body(request)
            status, retry_after, text = self._post(json.dumps(body).encode())
            if status == 200:
                # A gateway that has sent its headers already reports a failure in the body.
                inner = re.match(r'\s*{\s*"error"\s*:\s*{.*?"code"\s*:\s*([45]\d\d)\b', text, re.DOTALL)
                if not inner:
                    return self._read(request, text)
                status = int(inner[1])
            if reply := declined(request, status, text):
                return reply
            if status not in (400, 422) or not self._adapt(body, text):
                raise self._failure(status, retry_after, text)

    def _adapt(self, body: dict[str, Any], complaint: str) -> bool:
        """Stop sending a setting that the server names as the fault, as reasoning models do."""
        if "max_tokens" in body and re.search(r"max_completion_tokens['\"`]? instead", complaint):
            self._cap_names = ["max_completion_tokens"]
            return True
        optional = ["temperature", "seed", "response_format", *self._cap_names[1:]]
        named = {name for name in optional if name in body and re.search(rf"\b{name}\b", complaint)}
        self.rejected |= named
        return bool(named)

    def _failure(self, status: int, retry_after: str | None, text: str) -> Exception:
        said = " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]
        if out_of_quota(status, text):
            return ModelError(f"{self._name} has no quota left. Add credit, then run the same command again.")
        if status in (401, 403):  # the reply is left out: servers quote part of the key in it
            return ModelError(f"{self._name} refused the key (HTTP {status}). Check the variable in api_key_env.")
        if status in (408, 409, 425, 429) or status >= 500:
            cause = f"{self._name} answered HTTP {status}: {said}"
            return Transient(cause, billed=status in (504, 524), status=status, retry_after=_retry_after(retry_after))
        cure = "Check the model's name, and that base_url is right (it usually ends in /v1)."
        return ModelError(f"{self._name} answered HTTP {status}: {said} {cure}")

    def _read(self, request: Request, text: str) -> Reply:
        try:
            document = json.loads(text)
            choice, usage = document["choices"][0], document.get("usage") or {}
            content = choice["message"].get("content") or ""
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part.get("type") == "text")
            reason = choice.get("finish_reason")
            if reason in ("error", "abort"):
                raise ValueError(reason)
            refused = choice["message"].get("refusal") or reason == "content_filter"
            read, written, total = (usage.get(f"{name}_tokens") for name in ("prompt", "completion", "total"))
            thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            if isinstance(read, int) and isinstance(written, int) and isinstance(total, int) and total > read + written:
                written, thought = total - read, True  # reasoning that is billed, and shows only in the total
            thought = bool(thought or choice["message"].get("reasoning_content"))
            problem = "refused" if refused else None
            reply = make_reply(request, content, reason == "length", (read, written), problem, thought)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Transient(f"{self._name} sent a reply that is not a chat completion", billed=True) from None
        if reply.output_tokens > request.max_tokens + 1 and self._cap_names == ["max_tokens"]:
            self._cap_names = ["max_tokens", "max_completion_tokens"]  # it may know only the newer spelling
        return reply

    def _post(self, payload: bytes) -> tuple[int, str | None, str]:
        import http.client

        headers = {"Content-Type": "application/json", "User-Agent": "burnish"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        path = f"{self._url.path}/chat/completions" + (f"?{self._url.query}" if self._url.query else "")
        try:
            connection = self._connection()
        except OSError as error:
            raise Transient(f"{self._name} cannot be reached: {error}") from None
        try:
            connection.request("POST", path, payload, headers)
            response = connection.getresponse()
            data = response.read(MAX_REPLY_BYTES + 1)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise Transient(f"{self._name} did not finish its reply ({type(error).__name__})", billed=True) from None
        if len(data) > MAX_REPLY_BYTES:
            connection.close()
            raise ModelError(f"{self._name} sent a reply over the limit of {MAX_REPLY_BYTES:,} bytes.")
        self._idle.append(connection)
        return response.status, response.getheader("Retry-After"), data.decode("utf-8", "replace")

    def _connection(self) -> Any:
        import http.client

        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            # An idle socket with something to read has been closed by the server.
            sock = connection.sock
            if sock and sock.fileno() < 1024 and not select.select([sock], [], [], 0)[0]:
                return connection
            connection.close()
        host, port = self._url.hostname or "", self._url.port
        if self._url.scheme == "http":
            connection = http.client.HTTPConnection(host, port, timeout=self._timeout)
        else:
            from urllib.request import proxy_bypass

            proxy = urlsplit(os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY") or "")
            if proxy.hostname and not proxy_bypass(host):
                connection = http.client.HTTPSConnection(proxy.hostname, proxy.port or 80, timeout=self._timeout)
                connection.set_tunnel(host, port or 443)
            else:
                connection = http.client.HTTPSConnection(host, port, timeout=self._timeout)
        connection.connect()
        return connection
