"""One try of one request. Compiles and exports send the same bytes through it."""

import json
import threading
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from burnish.runtime.client.completions import make_reply, read_completion, unreadable_reply
from burnish.runtime.client.connections import Connections
from burnish.runtime.client.faults import ServerError
from burnish.runtime.client.native import NativeApi
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.client.strict import without_added_nulls
from burnish.runtime.errors import InputError, ModelError, warn_user
from burnish.runtime.messages import Reply, Request, require_sendable, turn


@dataclass(frozen=True)
class Address:
    """How to reach one model. It holds the names of variables, and never a key.

    `protocol` is lm15's name for a provider's own API, and is empty for OpenAI's chat format. A provider's model may be
    moved by its `url_envs`. `through_dspy` says that the compile called a `dspy.LM` which no export can.
    """

    model: str
    base_url: str | None = None
    protocol: str = ""
    api_key_env: str | None = None
    provider_key_env: str | None = None
    timeout: float = 120.0
    patience: float = 30.0
    provider_url: str | None = None
    url_envs: list[str] = field(default_factory=list)
    through_dspy: bool = False
    extra_body: dict[str, Any] = field(default_factory=dict)
    quirks: dict[str, Any] = field(default_factory=dict)


class Client:
    """Adapts a request until it passes, and reads errors by one rule. A subclass says how to `send`."""

    def __init__(self, name: str, address: Address, keys: list[str]) -> None:
        self.name, self.address, self.quirks, self._keys = name, address, Quirks(**address.quirks), keys
        self._took_schema = False
        self._learning = threading.Lock()

    def send(self, request: Request, body: dict[str, Any], quirks: Quirks) -> Reply:
        """Send `body`, which stands for `request`, once. Raises ServerError."""
        raise NotImplementedError

    def added_tokens(self, request: Request) -> int:
        """How many tokens may be written beyond the request's cap."""
        return 0

    def complete(self, request: Request) -> Reply:
        """Raises RetryableError where another try may succeed, and ModelError where none will."""
        require_sendable(request)
        quirks, refused = Quirks(**vars(self.quirks)), list[Quirks]()
        while True:
            body, sent_at = quirks.body(request, self.address.extra_body), time.monotonic()
            try:
                reply = self.send(request, body, quirks)
                break
            except ServerError as error:
                if problem := error.problem():
                    return make_reply(request, "", True, (0, 0)) if problem == "thinking" else Reply(problem=problem)
                refused.append(quirks)
                changed = error.status in (400, 422) and quirks.after(request, body, error.text, self._took_schema)
                if not changed or changed in refused:
                    raise error.explained(self.name, self._keys) from error.__cause__
                quirks = changed
        reply = replace(reply, usage=replace(reply.usage, seconds=round(time.monotonic() - sent_at, 4)))
        # Only a change that helped is kept, so that one bad row cannot alter the requests of the rest.
        with self._learning:
            for name in self.quirks.adopt(quirks) if refused else ():
                warn_user(f"{self.name} does not accept {name}, so requests go without.")
            written = reply.usage.output - reply.usage.thinking - self.added_tokens(request)
            if "max_tokens" in body and written > body["max_tokens"] + 1:
                self.quirks.cap_names = ["max_tokens", "max_completion_tokens"]  # it may know only one spelling
        if request.schema and "json_schema" in body.get("response_format", ()):
            self._took_schema = True
            if quirks.schema_rules == "openai" and "null" in reply.text and not reply.tool_calls:
                return replace(reply, message=turn("assistant", without_added_nulls(reply.text, request.schema)))
        return reply


class Endpoint(Client):
    """One model at its address. Thread-safe; it keeps connections open and follows no redirect."""

    def __init__(self, address: Address, key: str | None = None) -> None:
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"The key for {address.model} holds characters that no key has. Set it again.")
        self._url = (address.base_url or "").rstrip("/").removesuffix("/chat/completions")
        self._server = (
            Connections(self._url, address.model, address.timeout) if self._url or not address.protocol else None
        )
        super().__init__(self._server.name if self._server else address.model, address, [self._key])

    @cached_property
    def _native(self) -> NativeApi:
        if not hasattr(NativeApi, "send"):  # an export holds it only if its compile used it
            raise ModelError(f"{self.name} takes tools only on the Responses API. Compile and export on that model.")
        address = self.address
        return NativeApi(address.protocol or "openai", address.model, self._url or None, self._key, address.timeout)

    def added_tokens(self, request: Request) -> int:
        effort = request.options.get("reasoning_effort") or self.address.extra_body.get("reasoning_effort")
        return self._native.added_tokens(effort) if self.address.protocol else 0

    def send(self, request: Request, body: dict[str, Any], quirks: Quirks) -> Reply:
        address = self.address
        if not self._key and address.provider_key_env and address.provider_url:
            raise ModelError(f"{self.name} has no key. Put it in {address.api_key_env or address.provider_key_env}.")
        if address.protocol or not self._server or (quirks.tools_on_responses and "tools" in body):
            reply: Reply = self._native.send(self.name, request, body)  # typed also in an export that lacks it
            return reply
        url, headers = self._server.url, {"Content-Type": "application/json", "User-Agent": "burnish"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        path = f"{url.path.rstrip('/')}/chat/completions" + (f"?{url.query}" if url.query else "")
        text = self._server.post(path, json.dumps({"model": address.model} | body).encode(), headers)
        try:
            document = json.loads(text)
        except (ValueError, RecursionError):
            raise unreadable_reply(self.name) from None
        return read_completion(self.name, request, document)
