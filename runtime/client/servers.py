"""The servers that an exported program calls."""

import os
import re
from dataclasses import replace
from typing import Any

from burnish.runtime.client.endpoint import Address, Endpoint
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.client.retries import Retries
from burnish.runtime.client.room import PaddedRequest
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Reply, Request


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
        quirks = Quirks(**address.quirks)
        body = {"model": address.model} | quirks.body(PaddedRequest(request, quirks.thinking_room).sent, {})
        extra = {name: value for name, value in address.extra_body.items() if name not in (*body, *quirks.dropped)}
        return body | ({"extra_body": extra} if extra else {})

    def _reach(self, role: str, base_url: str | None) -> tuple[Endpoint, Retries]:
        address, ours = Address(**self.models[role]), url_variable(role).removesuffix("_BASE_URL")
        own = next(filter(None, map(os.environ.get, address.url_envs)), address.base_url)
        url = base_url or os.environ.get(f"{ours}_BASE_URL") or os.environ.get("BURNISH_BASE_URL") or own
        if url and url.rstrip("/") not in ((own or "").rstrip("/"), address.provider_url):
            # Another server speaks OpenAI's chat format, and is not sent the provider's key.
            address = replace(address, protocol="", provider_key_env=None)
        if not (url or address.protocol):
            raise InputError(f"Say where {address.model} is served: pass a base URL, or set BURNISH_BASE_URL.")
        key = os.environ.get(f"{ours}_API_KEY") or os.environ.get(address.api_key_env or address.provider_key_env or "")
        place = (role, url, address.model, key)
        if place not in self._reached:
            endpoint = Endpoint(replace(address, base_url=url), key)
            self._reached.setdefault(place, (endpoint, Retries(endpoint.name, endpoint.quirks, address.patience)))
        return self._reached[place]

    def send(self, role: str, request: Request, base_url: str | None) -> Reply:
        endpoint, retries = self._reach(role, base_url)
        reply = retries.ask(request, lambda padded: padded.answer(endpoint.complete(padded.sent)))
        retries.count(request, reply)
        return reply
