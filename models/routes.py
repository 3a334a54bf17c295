"""Where DSPy would send a model's requests, found without a call."""

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import dspy

from burnish.models.clouds import require_key_away_from_cloud
from burnish.runtime.client.servers import Address

# DSPy sends these providers' keys, from the environment, to whatever `api_base` says.
_HOMES = {"openai": "openai.com", "anthropic": "anthropic.com", "gemini": "googleapis.com"}
# What leads from a provider's own API to the one in OpenAI's chat format.
_CHAT_SUFFIXES = {"anthropic": "/v1", "gemini": "/openai", "azure": "/openai/v1"}


def keep_prices_offline() -> None:
    """Without this, DSPy's first call downloads a price list, even for a local model."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")


def model_facts(model: str) -> dict[str, Any]:
    """The entry for `provider/name` in the list that ships with DSPy."""
    from dspy.clients.model_metadata import model_info

    keep_prices_offline()
    provider, _, name = model.partition("/")
    return dict(model_info(provider, name)) if name else {}


def given_url(lm: Any) -> str | None:
    url: str | None = lm.kwargs.get("api_base") or lm.kwargs.get("base_url")
    return url


def would_leak_key(lm: Any) -> bool:
    url, home = given_url(lm), _HOMES.get(lm.model.partition("/")[0] if "/" in lm.model else "openai")
    return bool(url and home and not lm.kwargs.get("api_key") and not f".{urlsplit(url).hostname}".endswith(f".{home}"))


@dataclass(frozen=True)
class Route:
    """A model that DSPy reaches with its own client. `url` is None at the provider's usual one."""

    lm: Any
    resolution: Any
    url: str | None

    @property
    def provider(self) -> str:
        return str(self.resolution.provider).removesuffix("-chat")

    @property
    def speaks_chat(self) -> bool:
        return self.resolution.adapter in ("OpenAIChatLM", "XaiLM")

    @property
    def speaks_responses(self) -> bool:
        return bool(self.resolution.adapter == "OpenAILM")

    @property
    def _access(self) -> Any:
        """DSPy's record of a provider's variables. One that the user declared has none."""
        from dspy._vendor.lm15.registry import lookup

        return getattr(lookup(self.resolution.provider), "access", None)

    @property
    def key_env(self) -> str | None:
        """Of the provider's variables for a key, the one that is set, or else the usual one."""
        names = self._access.env_keys if self._access else ()
        found: str | None = next(filter(os.environ.get, names), self.resolution.env_key)
        return found

    @property
    def key(self) -> Any:
        from_environment = os.environ.get(self.key_env or "")
        return self.lm.kwargs.get("api_key") or from_environment or self.resolution.placeholder_key

    @property
    def url_envs(self) -> list[str]:
        """The variables that move the provider's models, the strongest first."""
        prefix = (self.lm.model.partition("/")[0] if "/" in self.lm.model else self.provider).upper()
        return [f"{prefix}_API_BASE", f"{prefix}_BASE_URL", *self._cloud_url_envs]

    @property
    def _cloud_url_envs(self) -> tuple[str, ...]:
        return self._access.host.endpoint_env if self._access and self._access.host else ()

    def require_key(self) -> None:
        url = self.url or next(filter(None, map(os.environ.get, self._cloud_url_envs)), None)
        found = self.resolution
        require_key_away_from_cloud(self.lm.model, found.credential_policy, url, bool(self.key), found.env_key)

    def codec(self, url: str | None, key: Any) -> Any:
        """DSPy's writer of this provider's requests, and reader of its replies."""
        name, model = self.resolution.provider, self.resolution.model
        config = dspy.lm15.RouterConfig(
            api_keys={name: key} if key else None,
            base_urls={name: url} if url else None,
            providers=tuple(item.definition for item in self.lm._providers),
        )
        return dspy.lm15.LMRouter(config).lm(f"{name}:{model}")

    def address(self) -> Address:
        """The same model in OpenAI's chat format. It has no URL where the provider has no such API."""
        model, suffix = self.resolution.model, _CHAT_SUFFIXES.get(self.provider, "")
        if not (suffix or self.speaks_chat or self.speaks_responses):
            return Address(model)

        def chat_url(url: str | None) -> str | None:
            try:
                return Address(model, chat_suffix=suffix).chat_url(self.codec(url, "unused").base_url)
            except dspy.lm15.LM15Error:  # a cloud whose settings are not in the environment
                return None

        url, home = chat_url(self.url), chat_url(None)
        if given_url(self.lm) and url != home:
            takes_key = not self.lm.kwargs.get("api_key")
            return Address(model, url, provider_key_env=self.key_env if takes_key else None)
        key_env, moved_by = self.key_env, self.url_envs
        return Address(model, url, provider_key_env=key_env, provider_url=home, url_envs=moved_by, chat_suffix=suffix)


def route_of(lm: Any) -> Route | None:
    """None for a model that goes through LiteLLM, or through an engine of its own."""
    from dspy.clients.backend_selection import select_backend

    if not isinstance(lm, dspy.LM) or not isinstance(lm.engine, str):
        return None
    try:
        chosen = select_backend(lm)
    except dspy.lm15.LM15Error:  # the first call reports it
        return None
    return Route(lm, chosen.resolution, given_url(lm) or chosen.clients.get("base_url")) if chosen.native else None
