"""From a model's name, or a `dspy.LM`, to the client that reaches it. Nothing is called."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

import dspy

from burnish.models.dspy_client import CLIENT_SETTINGS, DspyClient
from burnish.models.prices import model_facts
from burnish.models.spec import secret_in
from burnish.runtime.client.endpoint import Address, Client, Endpoint
from burnish.runtime.client.native import require_key_away_from_cloud
from burnish.runtime.client.quirks import BLANK_TEXT, UNSIGNED_CALLS, Quirks
from burnish.runtime.client.room import FIRST_ROOM
from burnish.runtime.errors import InputError
from burnish.runtime.messages import CAP_NAMES, SETTINGS, Reply, Request, require_sendable

# DSPy sends these providers' keys, from the environment, to whatever `api_base` says.
_HOMES = {"openai": "openai.com", "anthropic": "anthropic.com", "gemini": "googleapis.com"}
_BODY_KEYS = {*SETTINGS, "thinking"}
# With any other setting, only DSPy can call an LM.
_KNOWN_KEYS = {*_BODY_KEYS, *CAP_NAMES, "temperature", "extra_body", "n", "rollout_id", *CLIENT_SETTINGS[:4]}
_NOT_IN_IDENTITY = ("key", "token", "header", "secret", "credential", "timeout", "temperature")


@dataclass(frozen=True)
class Remote:
    """A model on a server, and its `name` on the ledger."""

    name: str
    client: Client

    def identity(self) -> str:
        return self.name

    def complete(self, request: Request) -> Reply:
        return self.client.complete(request)

    def learned_address(self) -> Address:
        """The address, with all that the client has learned. A URL that holds a secret is left out."""
        address = self.client.address
        url = urlsplit(address.base_url or "")
        secret = url.username or url.password or "key=" in url.query.lower() or "token=" in url.query.lower()
        quirks = {name: value for name, value in vars(self.client.quirks).items() if value}
        return replace(address, quirks=quirks, base_url=None if secret else address.base_url)


def _first_quirks(provider: str, model: str, body: dict[str, Any]) -> Quirks:
    """What is known of a model before any call."""
    thinks = body.get("reasoning_effort") not in (None, "none", "off")
    quirks = Quirks(thinking_room=(body.get("thinking") or {}).get("budget_tokens") or (FIRST_ROOM if thinks else 0))
    if provider in ("openai", "azure") or re.match(r"(?:openai/)?(?:gpt-\d|o\d)", model):
        quirks.schema_rules = "openai"
    if re.match(r"(?:openai/)?gpt-(?:5\.[6-9]|[6-9])", model):
        quirks.cache_mark = "prompt_cache_breakpoint"
    if "anthropic" in provider or (provider == "openrouter" and model.startswith("anthropic/")):
        quirks.schema_rules, quirks.cache_mark = "anthropic", "cache_control"
        quirks.dropped = [BLANK_TEXT, "json_object"]
    if provider in ("gemini", "vertex", "vertex-express"):
        quirks.dropped = [BLANK_TEXT, UNSIGNED_CALLS]
    return quirks


def _suffix(extra: dict[str, Any]) -> str:
    return f" {sorted(extra.items())}" if extra else ""


def served(url: str, model: str, key: str | None, timeout: float, extra: dict[str, Any]) -> Remote:
    """A model behind `base_url`."""
    at_openai = (urlsplit(url).hostname or "").endswith((".openai.com", ".openai.azure.com"))
    body = ({"store": False} if at_openai else {}) | extra
    quirks = _first_quirks("openai" if at_openai else "", model, body)
    address = Address(model, url, timeout=timeout, extra_body=body, quirks=vars(quirks))
    return Remote(f"{url.rstrip('/')} {model}{_suffix(extra)}", Endpoint(address, key))


def _given_url(lm: Any) -> str | None:
    url: str | None = lm.kwargs.get("api_base") or lm.kwargs.get("base_url")
    return url


def _route(lm: Any) -> Any:
    """lm15's provider and name for an LM. None for one that goes through LiteLLM, or an engine of its own."""
    import lm15

    if not isinstance(lm, dspy.LM) or lm.engine not in ("auto", "lm15") or lm.model_type == "text":
        return None
    router = lm15.LMRouter(lm15.RouterConfig(env={}))
    prefix, _, name = lm.model.partition("/")
    known = name and lm15.router.LITELLM_PROVIDER_PREFIXES.get(prefix)
    try:
        route = router.resolve(f"{known}:{name}" if known else lm.model)
    except lm15.LM15Error:
        return None
    provider = route.provider.removesuffix("-chat")
    if provider in ("openai", "azure"):
        only_responses = provider == "azure" or model_facts(f"openai/{route.model}").get("mode") == "responses"
        responses = lm.model_type == "responses" or (lm.model_type == "auto" and only_responses)
        route = router.resolve(f"{provider}{'' if responses else '-chat'}:{route.model}")
    return None if route.credential_policy == "oauth" else route


def _place(lm: Any, route: Any) -> tuple[Address, Any]:
    """Where a routed LM is, and its key. Raises InputError for one that must not be called."""
    import lm15.registry

    access = lm15.registry.lookup(route.provider).access  # type: ignore[union-attr]
    key_env = next(filter(os.environ.get, access.env_keys), route.env_key)
    key = lm.kwargs.get("api_key") or os.environ.get(key_env or "") or route.placeholder_key
    prefix = (lm.model.partition("/")[0] if "/" in lm.model else route.provider.removesuffix("-chat")).upper()
    url_envs = [f"{prefix}_API_BASE", f"{prefix}_BASE_URL", *(access.host.endpoint_env if access.host else ())]
    url = _given_url(lm) or next(filter(None, map(os.environ.get, url_envs)), None)
    require_key_away_from_cloud(lm.model, route.credential_policy, url, bool(key), key_env)
    router = lm15.LMRouter(lm15.RouterConfig(api_keys={route.provider: "unused"}))
    home = None if access.host else router.lm(f"{route.provider}:{route.model}").base_url
    protocol = "" if home and route.adapter in ("OpenAIChatLM", "XaiLM") else route.provider
    if _given_url(lm) and url != home:
        return Address(route.model, url, protocol, provider_key_env=None if lm.kwargs.get("api_key") else key_env), key
    return Address(route.model, url or home, protocol, None, key_env, provider_url=home, url_envs=url_envs), key


def address_of(lm: Any, extra: dict[str, Any], *, through_dspy: bool = False) -> tuple[Address, Any]:
    """The address of a `dspy.LM` whose requests gain these keys, and its key."""
    settings = {name: value for name, value in lm.kwargs.items() if value is not None}
    require_sendable(Request([], options=settings))
    route, timeout = _route(lm), settings.get("timeout", 600.0)
    address, key = _place(lm, route) if route else (Address(lm.model.split("/", 1)[-1], _given_url(lm)), None)
    named = lm.model.partition("/")[0] if getattr(lm, "engine", None) in ("auto", "litellm") else ""
    provider = route.provider.removesuffix("-chat") if route else named
    body: dict[str, Any] = {"store": False} if provider in ("openai", "azure") else {}
    body |= {name: settings[name] for name in sorted(settings.keys() & _BODY_KEYS)} | settings.get("extra_body", {})
    body |= extra
    quirks = _first_quirks(provider, address.model, body)
    if "max_completion_tokens" in lm.kwargs:  # how DSPy marks OpenAI's reasoning models
        quirks.cap_names, quirks.dropped = ["max_completion_tokens"], ["temperature"]
        quirks.thinking_room = 0 if body.get("reasoning_effort") == "none" else FIRST_ROOM
    plain = (
        not through_dspy
        and route
        and type(lm) is dspy.LM
        and settings.keys() <= _KNOWN_KEYS
        and not lm.use_developer_role
    )
    if plain and isinstance(timeout, int | float) and isinstance(key, str | None):
        address = replace(address, timeout=timeout)
    else:
        address = replace(address, through_dspy=True)
    by_dspys_default = address.through_dspy and provider == "openai" and lm.model_type == "auto"
    quirks.least_cap = 16 if by_dspys_default or (route and route.adapter == "OpenAILM") else 0  # the Responses API's
    return replace(address, extra_body=body, quirks=vars(quirks)), key


def provided(given: Any, extra: dict[str, Any]) -> Remote:
    """A `dspy.LM`, with DSPy's cache, retries and history off: the ledger does all three."""
    if secret := secret_in(given.kwargs.get("extra_body")):
        raise InputError(f'The extra_body of {given.model} is stored with the run, so it must not hold "{secret}".')
    url, home = _given_url(given), _HOMES.get(given.model.partition("/")[0] if "/" in given.model else "openai")
    leaks = url and home and not given.kwargs.get("api_key") and not f".{urlsplit(url).hostname}".endswith(f".{home}")
    lm = given.copy(num_retries=0, **({"api_key": "none"} if leaks else {}))
    shown = {k: v for k, v in sorted(lm.kwargs.items()) if v is not None and not any(h in k for h in _NOT_IN_IDENTITY)}
    engine = "" if isinstance(lm.engine, str) else type(lm.engine).__qualname__
    address, key = address_of(lm, extra)
    client = DspyClient(lm, address, watched=False) if address.through_dspy else Endpoint(address, key)
    return Remote(f"dspy {lm.model} {engine} {shown}{_suffix(extra)}", client)
