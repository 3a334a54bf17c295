"""A task's `data`: where the rows are, and how they are split."""

from typing import Any, Self

from pydantic import (
    Field,
    model_validator,
)

from burnish.signatures.strict import Strict


class Split(Strict):
    """Shares of the rows (below 1), or counts of them."""

    train: float = Field(default=0.2, ge=0)
    validation: float = Field(default=0.4, ge=0)
    test: float = Field(default=0.4, gt=0)


class Data(Strict):
    """Where the rows are. From Python, a file's place may hold a list of rows or a `datasets.Dataset`."""

    path: Any = None
    train: Any = None
    validation: Any = None
    test: Any = None
    hub: str | None = None
    config: str | None = None
    columns: dict[str, str] = {}
    split: Split = Split()

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Data) else {"path": value}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        files = any(source is not None for source in (self.train, self.validation, self.test))
        if (self.path is not None) + files + (self.hub is not None) != 1:
            raise ValueError("needs one of: path; train, validation and test; or hub")
        if self.config and not self.hub:
            raise ValueError("has config, which belongs with hub")
        if files and "split" in self.model_fields_set:
            raise ValueError("has split, which belongs with path or hub")
        return self
