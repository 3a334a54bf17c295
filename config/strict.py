"""What every part of the task's schema is built from."""

from typing import Annotated, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
)

T = TypeVar("T")

Size = Annotated[int, Field(ge=1, le=1_000_000)]

as_list = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])
Choices = Annotated[list[T], as_list, Field(min_length=1, max_length=1000)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)
