"""A task's `models`: how to reach a model, and what it costs."""

import os
import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from burnish.config.strict import Size, Strict

ModelRole = Literal["task", "feedback", "optimizer", "verifier", "judge"]
_OUR_BODY_KEYS = {
    *("model", "messages", "input", "stream", "n", "best_of", "temperature"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
}
_SECRET_NAME = r"(?i)api.?key|secret|password|authorization|credential|(?:^|auth|access|api|bearer|hf).?(?:key|token)$"
_SECRET_VALUE = (
    r"(?i:\bbearer) \S{8}|\b(?:sk-|gsk_|hf_|xai-|ghp_|AIza|AKIA|eyJ)[\w-]{16}|://[^/\s]+:[^/\s]+@|[?&]\w*key="
)


def secret_in(value: Any, path: tuple[str, ...] = ()) -> str | None:
    """The place of a secret in JSON data, known by its name or its look, or as the value of a key's variable."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return next(filter(None, (secret_in(item, (*path, str(name))) for name, item in items)), None)
    if not isinstance(value, str):
        return None
    named = "properties" not in path and any(re.search(_SECRET_NAME, name) for name in path)  # a schema names no secret
    keys = [key for name, key in os.environ.items() if re.search("(?:KEY|TOKEN|SECRET|PASSWORD)$", name)]
    is_key = re.search(_SECRET_VALUE, value) or any(len(key) >= 8 and key in value for key in keys)
    return ".".join(path) if named or is_key else None


class Rates(Strict):
    """Dollars per million tokens. `cached_input` is read from the provider's cache, and `cache_write` put into it."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)


class PriceSpec(Rates):
    """Dollars per million tokens. `above` has those of a call whose prompt is longer than so many tokens."""

    above: dict[Annotated[int, Field(strict=False, gt=0)], Rates] = {}


class ModelSpec(Strict):
    """A model. A role that leaves `model` out uses the task's, with the settings given here."""

    model: Any = None
    base_url: str | None = None
    api_key_env: str | None = None
    max_tokens: Size | None = None
    temperature: float | None = Field(default=None, ge=0, le=2)
    price: PriceSpec | None = None
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=120.0, gt=0)
    patience: float = Field(default=30.0, ge=0)
    context: int = Field(default=2048, ge=128, le=1_000_000)
    reasoning_effort: str | None = Field(default=None, pattern="^[a-z]+$")
    extra_body: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict | ModelSpec) else {"model": value}

    @field_validator("model")
    @classmethod
    def _name_or_lm(cls, value: Any) -> Any:
        if not (value is None or (isinstance(value, str) and value.strip()) or hasattr(value, "model_type")):
            raise ValueError("must be a model's name, or a dspy.LM")
        return value

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, value: str | None) -> str | None:
        parts = urlsplit(value or "http://host")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must look like http://127.0.0.1:8000/v1")
        if parts.username or parts.password or "key=" in parts.query.lower() or "token=" in parts.query.lower():
            raise ValueError("must hold no credentials. Put the key in a variable, and name it in api_key_env")
        return value

    @field_validator("extra_body")
    @classmethod
    def _further_keys(cls, value: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(value.keys() & _OUR_BODY_KEYS):
            raise ValueError(f'must not set "{taken[0]}", on which the budget and the ledger rely. Remove it')
        if secret := secret_in(value):
            raise ValueError(f'is stored with the run, so it must not hold "{secret}". Use api_key_env')
        return value

    @field_validator("api_key_env")
    @classmethod
    def _variable(cls, value: str | None) -> str | None:
        if value is not None and not (value.isidentifier() and (value.isupper() or len(value) < 24)):
            raise ValueError("must be the name of an environment variable, such as MY_KEY, and not the key")
        return value
