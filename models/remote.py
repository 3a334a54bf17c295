"""A model on a server: which client reaches it, and how an export will."""

from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import dspy

from burnish.models.providers import DspyClient, NativeClient
from burnish.models.routes import Route, given_url, model_facts, route_of, would_leak_key
from burnish.runtime.client.adaptations import BLANK_TEXT, Adaptations
from burnish.runtime.client.base import ModelClient
from burnish.runtime.client.endpoint import Endpoint
from burnish.runtime.client.servers import Address
from burnish.runtime.client.thinking import FIRST_ROOM
from burnish.runtime.messages import Reply, Request

# An LM's settings that go into a chat request as they are.
_CHAT_KEYS = {
    *("top_p", "top_k", "stop", "seed", "presence_penalty", "frequency_penalty", "logit_bias"),
    *("user", "service_tier", "store", "reasoning_effort"),
}
_OUR_KEYS = {"temperature", "max_tokens", "max_completion_tokens", "extra_body"}
_NOT_IN_IDENTITY = ("key", "token", "header", "secret", "credential", "timeout", "temperature")


@dataclass(frozen=True)
class Remote:
    """`added_tokens` may be written beyond every cap."""

    name: str
    client: ModelClient
    address: Address
    added_tokens: int = 0

    def identity(self) -> str:
        return self.name

    def complete(self, request: Request) -> Reply:
        return self.client.complete(request)

    @property
    def server(self) -> str:
        return urlsplit(self.address.base_url or "").netloc or self.name

    def learned_address(self) -> Address:
        """The address, with all that the client has had to adapt. A URL that holds a secret is left out."""
        url = urlsplit(self.address.base_url or "")
        secret = url.username or url.password or "key=" in url.query.lower() or "token=" in url.query.lower()
        plain = vars(Adaptations())
        adapted = {name: value for name, value in vars(self.client.adapted).items() if value != plain[name]}
        return replace(self.address, adapted=adapted, base_url=None if secret else self.address.base_url)


def _thinks(extra: dict[str, Any]) -> bool:
    return extra.get("reasoning_effort") not in (None, "none", "off")


def _suffix(extra: dict[str, Any]) -> str:
    return f" {sorted(extra.items())}" if extra else ""


def served(url: str, model: str, key: str | None, timeout: float, extra: dict[str, Any]) -> Remote:
    """A model behind `base_url`."""
    at_openai = (urlsplit(url).hostname or "").endswith((".openai.com", ".openai.azure.com"))
    adapted = Adaptations(closes_schemas=at_openai, thinking_room=FIRST_ROOM * _thinks(extra))
    body = ({"store": False} if at_openai else {}) | extra
    endpoint = Endpoint(url, model, key, timeout, adapted=adapted, extra=body)
    return Remote(f"{url.rstrip('/')} {model}{_suffix(extra)}", endpoint, Address(model, url, extra_body=body))


def first_settings(lm: Any, route: Route | None, extra: dict[str, Any]) -> tuple[Adaptations, dict[str, Any]]:
    """What is known of a `dspy.LM` before any call, and the keys that each of its requests gains.

    Raises InputError for one that must not be called.
    """
    if route:
        route.require_key()
    provider = route.provider if route else lm.model.partition("/")[0] if getattr(lm, "engine", 0) == "auto" else ""
    stores = provider in ("openai", "azure")
    adapted = Adaptations(closes_schemas=stores or provider == "anthropic")
    adapted.least_cap = 16 if route and route.speaks_responses else 0
    adapted.dropped = [BLANK_TEXT, "json_object"] if provider == "anthropic" else []
    adapted.thinking_room = FIRST_ROOM * _thinks(lm.kwargs | extra)
    if "max_completion_tokens" in lm.kwargs:  # how DSPy marks OpenAI's reasoning models
        adapted.cap_names, adapted.dropped = ["max_completion_tokens"], ["temperature"]
        adapted.thinking_room = FIRST_ROOM * (extra.get("reasoning_effort") != "none")
    unstored = {"store": False} if stores and lm.kwargs.get("store") is None else {}
    return adapted, unstored | (lm.kwargs.get("extra_body") or {}) | extra


def _fits_chat(route: Route, options: dict[str, Any]) -> bool:
    """Whether our own client can stand in for DSPy's, so that a compile and its export send the same bytes."""
    lm = route.lm
    if route.resolution.provider == "openai" and lm.model_type == "auto":
        speaks_chat = model_facts(f"openai/{route.resolution.model}").get("mode") != "responses"
    else:
        speaks_chat = route.speaks_chat and not route.resolution.declared and route.provider != "azure"
    plain = options.keys() <= _CHAT_KEYS | _OUR_KEYS and not lm.use_developer_role
    return speaks_chat and plain and isinstance(route.key, str)


class _Unwatched(DspyClient):
    """The ledger's `Model` reports each call, so the LM inside it must not."""

    def send(self, request: Request, fields: dict[str, Any]) -> Reply:
        with dspy.context(callbacks=[], usage_tracker=None):
            return super().send(request, fields)


def provided(given: Any, extra: dict[str, Any]) -> Remote:
    """A `dspy.LM`, with DSPy's cache, retries and history off: the ledger does all three."""
    from dspy.clients.requests import generation_options

    lm = given.copy(num_retries=0, **({"api_key": "none"} if would_leak_key(given) else {}))
    shown = {k: v for k, v in sorted(lm.kwargs.items()) if v is not None and not any(h in k for h in _NOT_IN_IDENTITY)}
    engine = "" if isinstance(lm.engine, str) else type(lm.engine).__qualname__
    name = f"dspy {lm.model} {engine} {shown}{_suffix(extra)}"

    route, options = route_of(lm), generation_options(lm)
    adapted, added = first_settings(lm, route, extra)
    body = {key: options[key] for key in sorted(options.keys() & _CHAT_KEYS)} | added
    address = route.address() if route else Address(lm.model.split("/", 1)[-1], given_url(lm))
    address = replace(address, extra_body=body)
    timeout = lm.kwargs.get("timeout") or 600.0
    if route is None or type(lm) is not dspy.LM or not isinstance(timeout, int | float):
        return Remote(name, _Unwatched(lm, adapted, added), address)
    if address.base_url and _fits_chat(route, options):
        adapted.least_cap = 0
        endpoint = Endpoint(address.base_url, address.model, route.key, timeout, adapted=adapted, extra=body)
        return Remote(name, endpoint, address)
    if route.speaks_responses and "stop" in options:  # DSPy does that by cutting a stream short
        return Remote(name, _Unwatched(lm, adapted, added), address)
    native = NativeClient(route, adapted, added, timeout)
    return Remote(name, native, replace(address, own_api=True), native.added_tokens())
