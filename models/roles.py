"""Building the model that a task names for a role."""

import ipaddress
import logging
import os
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

import dspy

from burnish.models.embedded import Embedded
from burnish.models.ledger import Ledger
from burnish.models.model import Backend, MeteredBackend, Model, max_tokens_of
from burnish.models.pacing import Slots, Spacing
from burnish.models.providers import Provider, known_price
from burnish.models.spend import Price
from burnish.runtime.chat import Reply, Request
from burnish.runtime.endpoint import Endpoint
from burnish.runtime.errors import InputError

log = logging.getLogger("burnish")


class Spec(Protocol):
    """A model as a task file describes it."""

    model: Any
    base_url: str | None
    api_key_env: str | None
    max_tokens: int | None
    temperature: float
    price: Any
    requests_per_minute: float | None
    timeout: float
    patience: float
    context: int


def name_of(spec: Spec) -> str:
    return str(spec.model if isinstance(spec.model, str) else spec.model.model)


def is_embedded(spec: Spec) -> bool:
    return isinstance(spec.model, str) and spec.model.startswith("local/") and not spec.base_url


def price_of(spec: Spec) -> Price | None:
    """The task's price, else DSPy's for a provider's model. The embedded engine is free."""
    if spec.price is not None:
        return Price(spec.price.input, spec.price.output)
    if is_embedded(spec):
        return Price(0.0, 0.0)
    return None if spec.base_url else known_price(name_of(spec))


def may_charge(spec: Spec) -> bool:
    """Whether a call may cost money. An unpriced server on this machine is taken to be free."""
    if price := price_of(spec):
        return price.input + price.output > 0
    host = urlsplit(spec.base_url or "").hostname or ""
    try:
        return not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host != "localhost"


def _key(spec: Spec) -> str | None:
    """Only the variable that the task names is read, so a provider's key never reaches a custom URL."""
    if spec.api_key_env and not os.environ.get(spec.api_key_env):
        raise InputError(f"The variable {spec.api_key_env}, named in api_key_env, is not set. Export the key in it.")
    return os.environ[spec.api_key_env] if spec.api_key_env else None


class _Served:
    """A model behind `base_url`."""

    def __init__(self, spec: Spec, url: str) -> None:
        self._identity = f"{url.rstrip('/')} {spec.model}"
        self._endpoint = Endpoint(url, spec.model, _key(spec), spec.timeout)
        self._told: dict[str, Request] = {}

    def identity(self) -> str:
        return self._identity

    def complete(self, request: Request) -> Reply:
        reply = self._endpoint.complete(request)
        for name in self._endpoint.rejected:
            if name not in self._told and self._told.setdefault(name, request) is request:  # one thread tells
                log.warning("%s does not accept %s, so it is left out.", self._endpoint.model, name)
        return reply


def backend_for(spec: Spec, base: Path, streams: int) -> Backend:
    """The backend that answers for `spec`. Making it calls nothing."""
    if not isinstance(spec.model, str):
        return Provider(spec.model)
    if spec.base_url:
        return _Served(spec, spec.base_url)
    if is_embedded(spec):
        return Embedded(spec.model.removeprefix("local/"), base, streams=streams, context=spec.context)
    key = {"api_key": _key(spec)} if spec.api_key_env else {}
    try:
        return Provider(dspy.LM(spec.model, timeout=spec.timeout, **key))
    except ValueError as error:
        raise InputError(f"{error}. Write provider/model, local/<hub id or path>, or give base_url.") from None


def token_cap(spec: Spec) -> int | None:
    return spec.max_tokens or (None if isinstance(spec.model, str) else max_tokens_of(spec.model))


class ModelPool:
    """The models of one run. Roles that name the same model share its connection and its rate limit."""

    def __init__(self, ledger: Ledger, concurrency: int, base: Path) -> None:
        self.ledger, self._base, self._slots = ledger, base, Slots(concurrency)
        self._metered: dict[tuple[object, ...], MeteredBackend] = {}

    def wrap(self, lm: Any) -> Model:
        """A caller's own `dspy.LM` on the ledger. Two objects may hide two models, so they never share replies."""
        key = (id(lm),)
        if key not in self._metered:
            self._metered[key] = MeteredBackend(Provider(lm), self.ledger, self._slots, known_price(lm.model))
            self._metered[key].identity += f" #{len(self._metered)}"
        temperature = lm.kwargs.get("temperature") or 0.0
        model = Model(lm.model, self._metered[key], max_tokens=max_tokens_of(lm), temperature=temperature)
        model.wrapped = lm
        return model

    def model(self, spec: Spec) -> Model:
        price = price_of(spec)
        key = (spec.model, spec.base_url, spec.api_key_env, price, spec.context)
        if key not in self._metered:
            backend = backend_for(spec, self._base, self._slots.most)
            spacing = Spacing(spec.requests_per_minute)
            self._metered[key] = MeteredBackend(backend, self.ledger, self._slots, price, spacing, spec.patience)
        temperature = spec.temperature or getattr(spec.model, "kwargs", {}).get("temperature") or 0.0
        return Model(name_of(spec), self._metered[key], max_tokens=token_cap(spec), temperature=temperature)
