"""A task's `models`: how to reach a model, and what it costs."""

from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from burnish.signatures.strict import Size, Strict

ModelRole = Literal["task", "feedback", "optimizer", "verifier", "judge"]


class PriceSpec(Strict):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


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

    @field_validator("api_key_env")
    @classmethod
    def _variable(cls, value: str | None) -> str | None:
        if value is not None and not (value.isidentifier() and (value.isupper() or len(value) < 24)):
            raise ValueError("must be the name of an environment variable, such as MY_KEY, and not the key")
        return value
