"""A task's `data`: where the rows are, and how they are split."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from burnish.config.strict import Strict

NONE = "none"  # as `group` or `time`: do not look for one


class Split(Strict):
    """Shares of the rows (below 1), or counts of them."""

    train: float = Field(default=0.2, ge=0)
    validation: float = Field(default=0.4, ge=0)
    test: float = Field(default=0.4, gt=0)


class Limit(Strict):
    """The most rows of each split, drawn by the seed."""

    train: int | None = Field(default=None, ge=0)
    validation: int | None = Field(default=None, ge=2)
    test: int | None = Field(default=None, ge=2)


class Data(Strict):
    """Where the rows are: a file, a pattern or a list of those. From Python, also rows or a `datasets.Dataset`.

    `turns` says which of a chat's assistant turns are rows, and `verified` that its logged replies are right.
    """

    path: Any = None
    train: Any = None
    validation: Any = None
    test: Any = None
    hub: str | None = None
    config: str | None = None
    columns: dict[str, str] = {}
    split: Split = Split()
    limit: Limit = Limit()
    encoding: str | None = Field(default=None, min_length=1)
    group: str | None = Field(default=None, min_length=1)
    time: str | None = Field(default=None, min_length=1)
    skip_unlabelled: bool = False
    turns: Literal["last", "all"] = "last"
    verified: bool = False

    @property
    def group_column(self) -> str | None:
        return None if self.group == NONE else self.group

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Data) else {"path": value}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        files = any(source is not None for source in (self.train, self.validation, self.test))
        if (self.path is not None) + (files or self.hub is not None) != 1:
            raise ValueError("needs one of: path; train, validation and test; or hub")
        if self.config and not self.hub:
            raise ValueError("has config, which belongs with hub")
        if files and "split" in self.model_fields_set:
            raise ValueError(
                "has split, which belongs with path or hub. To take fewer rows of your own splits, use limit"
            )
        return self


def file_names(source: Any) -> list[str] | None:
    """The paths, patterns or hub splits that a source names. None for rows given in Python."""
    names = source if isinstance(source, list | tuple) else [source]
    return list(map(str, names)) if names and all(isinstance(name, str | Path) for name in names) else None
