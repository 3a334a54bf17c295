"""What a program's draft has beyond its predictor: the user's prompt, a pool of demos, weights, and a constraint."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import pydantic

from burnish.programs.adapter import plain_demo
from burnish.runtime.errors import InputError
from burnish.runtime.neighbours import Pool
from burnish.runtime.prompts import Prompt
from burnish.runtime.user_prompt import UserPrompt
from burnish.runtime.weights import Weights
from burnish.signatures.fields import fields_of


@dataclasses.dataclass(frozen=True)
class Layout:
    """The fields of the same names in the draft's `Prompt`."""

    constrained: bool = True
    template: UserPrompt | None = None
    pool: Pool | None = None
    shots: int = 0
    narrow: bool = False
    weights: Weights | None = None
    cache_marks: bool = False
    shared: int = 0

    @classmethod
    def of(cls, prompt: Prompt) -> "Layout":
        return cls(**{item.name: getattr(prompt, item.name) for item in dataclasses.fields(cls)})

    @classmethod
    def load(cls, state: Mapping[str, Any]) -> "Layout":
        return pydantic.TypeAdapter(cls).validate_python(state)

    def dump(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def apply(self, prompt: Prompt) -> Prompt:
        return dataclasses.replace(prompt, **vars(self))


def answered_rows(signature: Any, rows: Iterable[Any]) -> Pool:
    """The rows that have every input and answer, as plain data. Reasoning is kept where a row has it."""
    inputs, outputs = fields_of(signature)
    answers = [item.name for item in outputs if item.name != "reasoning" or len(outputs) == 1]
    pool = Pool([item.name for item in inputs], answers, [])
    for row in rows:
        plain = plain_demo(row, inputs, outputs)
        if plain.keys() >= {*pool.inputs, *answers}:
            pool.rows.append(plain)
    return pool


def pool_of(signature: Any, rows: Iterable[Any], embeddings: str = "") -> Pool:
    pool = answered_rows(signature, rows)
    if not pool.rows:
        raise InputError(f"No row of the pool has all of: {', '.join(pool.inputs + pool.outputs)}. Give labelled rows.")
    return dataclasses.replace(pool, embeddings=embeddings).shared()
