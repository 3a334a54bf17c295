"""Building the model that a task names for a role."""

import ipaddress
import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dspy

from burnish.models.engine.embedded import Embedded
from burnish.models.ledger import Ledger
from burnish.models.metered import Backend, MeteredBackend
from burnish.models.model import Model, max_tokens_of
from burnish.models.pacing import Slots, Spacing
from burnish.models.prices import Price, listed_price
from burnish.models.providers import Remote, provided, served
from burnish.models.spec import ModelSpec
from burnish.runtime.errors import InputError


def name_of(spec: ModelSpec) -> str:
    return str(spec.model if isinstance(spec.model, str) else spec.model.model)


def is_embedded(spec: ModelSpec) -> bool:
    return isinstance(spec.model, str) and spec.model.startswith("local/") and not spec.base_url


def price_of(spec: ModelSpec) -> Price | None:
    """The task's price, else DSPy's for a provider's model. The embedded engine is free."""
    if spec.price is not None:
        above = tuple((start, Price(**rates.model_dump())) for start, rates in sorted(spec.price.above.items()))
        return replace(Price(**spec.price.model_dump(exclude={"above"})), above=above)
    if is_embedded(spec):
        return Price(0.0, 0.0)
    return None if spec.base_url else listed_price(name_of(spec))


def may_charge(spec: ModelSpec) -> bool:
    """Whether a call may cost money. An unpriced server on this machine is taken to be free."""
    if price := price_of(spec):
        return price.input + price.output > 0
    host = urlsplit(spec.base_url or "").hostname or ""
    try:
        return not ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host != "localhost"


def _key(spec: ModelSpec) -> str | None:
    """Only the variable that the task names is read, so a provider's key never reaches a custom URL."""
    if spec.api_key_env and not os.environ.get(spec.api_key_env):
        raise InputError(f"The variable {spec.api_key_env}, named in api_key_env, is not set. Export the key in it.")
    return os.environ[spec.api_key_env] if spec.api_key_env else None


def _body_keys(spec: ModelSpec) -> dict[str, Any]:
    return spec.extra_body | ({"reasoning_effort": spec.reasoning_effort} if spec.reasoning_effort else {})


def remote_for(spec: ModelSpec, key: str | None) -> Remote:
    """The way to a model that is not embedded. Making it calls nothing."""
    if not isinstance(spec.model, str):
        return provided(spec.model, _body_keys(spec))
    if spec.base_url:
        return served(spec.base_url, spec.model, key, spec.timeout, _body_keys(spec))
    try:
        lm = dspy.LM(spec.model, timeout=spec.timeout, **({"api_key": key} if key else {}))
    except ValueError as error:
        raise InputError(f"{error}. Write provider/model, local/<hub id or path>, or give base_url.") from None
    return provided(lm, _body_keys(spec))


def backend_for(spec: ModelSpec, base: Path, streams: int) -> Backend:
    if not is_embedded(spec):
        return remote_for(spec, _key(spec) if isinstance(spec.model, str) else None)
    if _body_keys(spec):
        raise InputError(f"{spec.model} takes no reasoning_effort or extra_body. Serve it, and give base_url.")
    return Embedded(spec.model.removeprefix("local/"), base, streams=streams, context=spec.context)


def _model_on(metered: MeteredBackend, spec: ModelSpec) -> Model:
    """A `dspy.LM` brings its own settings, and an engine such as DummyLM's says whether it calls tools."""
    lm = None if isinstance(spec.model, str) else spec.model
    cap = spec.max_tokens or (lm and max_tokens_of(lm))
    temperature = lm.kwargs.get("temperature") if lm and not spec.temperature else spec.temperature
    calls_tools = lm is None or isinstance(lm.engine, str) or lm.supports_function_calling
    return Model(name_of(spec), metered, max_tokens=cap, temperature=temperature, calls_tools=calls_tools)


class ModelPool:
    """The models of one run. `concurrency` bounds all their calls, and each server's rate limit only its own."""

    def __init__(self, ledger: Ledger, concurrency: int, base: Path) -> None:
        self.ledger, self._base, self._slots = ledger, base, Slots(concurrency)
        self._metered: dict[tuple[object, ...], MeteredBackend] = {}
        self._servers: dict[str, Slots] = {}
        self._spacings: dict[tuple[object, ...], Spacing] = {}

    def _meter(self, backend: Backend, price: Price | None, **settings: Any) -> MeteredBackend:
        server = (
            (urlsplit(backend.client.address.base_url or "").netloc or backend.name)
            if isinstance(backend, Remote)
            else ""
        )
        own = self._servers.setdefault(server, Slots(self._slots.most))
        return MeteredBackend(backend, self.ledger, self._slots, price, server_slots=own, **settings)

    def wrap(self, lm: Any) -> Model:
        """A caller's own `dspy.LM` on the ledger. Two objects may hide two models, so they never share replies."""
        key = (id(lm),)
        if key not in self._metered:
            self._metered[key] = self._meter(provided(lm, {}), listed_price(lm.model))
            self._metered[key].identity += f" #{len(self._metered)}"
        model = _model_on(self._metered[key], ModelSpec(model=lm))
        model.wrapped = lm
        return model

    def model(self, spec: ModelSpec) -> Model:
        price, place = price_of(spec), (spec.model, spec.base_url, spec.api_key_env)
        spacing = self._spacings.setdefault(place, Spacing())
        spacing.keep_under(spec.requests_per_minute)
        key = (*place, price, spec.context, repr(_body_keys(spec)))
        if key not in self._metered:
            backend = backend_for(spec, self._base, self._slots.most)
            self._metered[key] = self._meter(backend, price, spacing=spacing, patience=spec.patience)
        return _model_on(self._metered[key], spec)
