"""The servers that an exported program calls."""

import os
import time
from typing import Any

from .chat import Reply, Request
from .endpoint import Endpoint, Transient
from .errors import InputError, Outage

RETRIES = 7


class Servers:
    """`models` says how to reach each model that the program's prompts name."""

    def __init__(self, models: dict[str, Any]) -> None:
        self.models = models
        self._endpoints: dict[tuple[Any, ...], Endpoint] = {}

    def body(self, role: str, request: Request) -> dict[str, Any]:
        """The request as a caller's own client is given it."""
        return self._endpoint(role, "http://unused").body(request)

    def _endpoint(self, role: str, base_url: str | None) -> Endpoint:
        model = self.models[role]
        url = base_url or os.environ.get("BURNISH_BASE_URL") or model["base_url"]
        if not url:
            raise InputError(f"Say where {model['model']} is served: pass a base URL, or set BURNISH_BASE_URL.")
        # A provider's own variable is read only for the provider's own URL.
        variable = model["api_key_env"] or (model["provider_key_env"] if url == model["base_url"] else None)
        key = (url, model["model"], os.environ.get(variable) if variable else None, model["timeout"])
        if key not in self._endpoints:
            self._endpoints[key] = Endpoint(*key)
        return self._endpoints[key]

    def send(self, role: str, request: Request, base_url: str | None) -> Reply:
        attempt = 0
        while True:
            try:
                return self._endpoint(role, base_url).complete(request)
            except Transient as error:
                if (attempt := attempt + 1) > RETRIES:
                    raise Outage(f"{error}. Gave up after {attempt} tries.") from None
                time.sleep(error.delay(attempt))
