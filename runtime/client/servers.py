"""The servers that an exported program calls."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.endpoint import Endpoint
from burnish.runtime.client.retries import Retries
from burnish.runtime.client.thinking import Attempt
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Reply, Request


@dataclass(frozen=True)
class Address:
    """How to reach one model in OpenAI's chat format. It holds the names of variables, and never a key.

    A provider's model may be moved by its `url_envs`. They name its own API, which `chat_suffix` leads on from.
    `own_api` says that the compile called that API, and not this one.
    """

    model: str
    base_url: str | None = None
    api_key_env: str | None = None
    provider_key_env: str | None = None
    timeout: float = 120.0
    patience: float = 30.0
    provider_url: str | None = None
    url_envs: list[str] = field(default_factory=list)
    chat_suffix: str = ""
    own_api: bool = False
    extra_body: dict[str, Any] = field(default_factory=dict)
    adapted: dict[str, Any] = field(default_factory=dict)

    def chat_url(self, url: str) -> str:
        return url.rstrip("/").removesuffix(self.chat_suffix) + self.chat_suffix


def url_variable(role: str) -> str:
    """The variable that moves one model of an export."""
    return "BURNISH_" + re.sub(r"\W", "_", role).upper() + "_BASE_URL"


class Servers:
    """`models` has the Address of each model that the program's prompts name."""

    def __init__(self, models: dict[str, Any]) -> None:
        self.models = models
        self._reached: dict[tuple[Any, ...], tuple[Endpoint, Retries]] = {}

    def body(self, role: str, request: Request) -> dict[str, Any]:
        """The request as a caller's own client is given it: the arguments of OpenAI's `create`."""
        address = Address(**self.models[role])
        adapted = Adaptations(**address.adapted)
        body = {"model": address.model} | adapted.fields_for(Attempt(request, adapted.thinking_room).sent)
        extra = adapted.accepted(address.extra_body)
        return body | ({"extra_body": extra} if extra else {})

    def _reach(self, role: str, base_url: str | None) -> tuple[Endpoint, Retries]:
        address, ours = Address(**self.models[role]), url_variable(role).removesuffix("_BASE_URL")
        moved = next(filter(None, map(os.environ.get, address.url_envs)), None)
        own = address.chat_url(moved) if moved else address.base_url
        url = base_url or os.environ.get(f"{ours}_BASE_URL") or os.environ.get("BURNISH_BASE_URL") or own
        if not url:
            raise InputError(f"Say where {address.model} is served: pass a base URL, or set BURNISH_BASE_URL.")
        # A provider's variable is read only for the URL that the provider's model had.
        at_provider = url.rstrip("/") in (own, address.provider_url)
        variable = address.api_key_env or (address.provider_key_env if at_provider else None)
        key = os.environ.get(f"{ours}_API_KEY") or (os.environ.get(variable) if variable else None)
        place = (role, url, address.model, key)
        if place not in self._reached:
            adapted = Adaptations(**address.adapted)
            endpoint = Endpoint(url, address.model, key, address.timeout, adapted=adapted, extra=address.extra_body)
            self._reached.setdefault(place, (endpoint, Retries(endpoint.name, adapted, address.patience)))
        return self._reached[place]

    def send(self, role: str, request: Request, base_url: str | None) -> Reply:
        endpoint, retries = self._reach(role, base_url)
        reply = retries.ask(request, lambda attempt: attempt.answer(endpoint.complete(attempt.sent)))
        retries.count(request, reply)
        return reply
