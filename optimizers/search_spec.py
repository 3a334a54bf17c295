"""A task's `search`. Besides its own keys it takes every dimension of a registered method."""

import functools
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from burnish.config.strict import Choices, Strict, as_list
from burnish.optimizers.tuners import TUNERS
from burnish.programs.methods import METHODS
from burnish.programs.program import Program

SamplerName = Literal["auto", "grid", "bayes", "tpe", "random"]


@functools.cache
def _dimensions(methods: tuple[type[Program], ...]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for method in methods:
        for name, values in method.dimensions.items():
            kind = method.schema.model_fields[name].rebuild_annotation()
            fields.setdefault(name, (Choices[kind], list(values)))  # type: ignore[valid-type]
    return create_model("Dimensions", __base__=Strict, **fields)


def dimensions() -> type[BaseModel]:
    """The lists of values that a search may give, each checked as its method checks that setting."""
    return _dimensions(tuple(METHODS.values()))  # type: ignore[arg-type]


class SearchSpace(Strict):
    """What to try. A list of one value pins it; a key left out leaves the choice to burnish."""

    model_config = ConfigDict(extra="allow")

    programs: Choices[Annotated[str, AfterValidator(METHODS.known)]] | None = None
    optimizers: Annotated[list[Annotated[str, AfterValidator(TUNERS.known)]], as_list] = [
        tuner.name for tuner in TUNERS.values() if tuner.by_default
    ]
    shots: Choices[Annotated[int, Field(ge=1, le=256)]] | None = None
    embeddings: str = ""
    sampler: SamplerName = "auto"
    trials: int = Field(default=128, ge=4, le=10_000)
    max_tokens_per_query: float | None = Field(default=None, gt=0)
    max_seconds: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _checked_dimensions(self) -> Self:
        given = {name: values for name, values in (self.model_extra or {}).items() if values is not None}
        self.__pydantic_extra__ = dimensions().model_validate(given).model_dump(exclude_unset=True)
        return self

    def listed(self) -> dict[str, list[Any]]:
        """The dimensions for which values were given."""
        return {name: list(dict.fromkeys(values)) for name, values in (self.model_extra or {}).items()}

    def __getattr__(self, name: str) -> Any:
        if name in dimensions().model_fields:
            return (self.model_extra or {}).get(name, dimensions().model_fields[name].default)
        return super().__getattr__(name)  # type: ignore[misc]
