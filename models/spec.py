"""A task's `models`: how to reach a model, and what it costs."""

import re
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from burnish.config.strict import Size, Strict

ModelRole = Literal["task", "feedback", "optimizer", "verifier", "judge"]
_OUR_BODY_KEYS = {
    *("model", "messages", "input", "stream", "n", "best_of", "temperature"),
    *("max_tokens", "max_completion_tokens", "max_output_tokens"),
}


class Rates(Strict):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class PriceSpec(Rates):
    """Dollars per million tokens. `above` has those of a call whose prompt is longer than so many tokens."""

    above: dict[Annotated[int, Field(strict=False, gt=0)], Rates] = {}


class ModelSpec(Strict):
    """A model. A role that leaves `model` out uses the task's, with the settings given here."""

    model: Any = None
    base_url: str | None = None
    api_key_env: str | None = None
    max_tokens: Size | None = None
    temperature: float = Field(default=0.0, ge=0, le=2)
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
        if secret := sorted(
            name for name in value if re.search(r"api.?key|secret|password|authorization", name.lower())
        ):
            raise ValueError(f'is stored with the run, so it must not hold "{secret[0]}". Use api_key_env')
        return value

    @field_validator("api_key_env")
    @classmethod
    def _variable(cls, value: str | None) -> str | None:
        if value is not None and not (value.isidentifier() and (value.isupper() or len(value) < 24)):
            raise ValueError("must be the name of an environment variable, such as MY_KEY, and not the key")
        return value
