"""A table's columns as `init` sees them, with those inside chats and objects brought to the top."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from burnish.evals.data.columns import cells_at, find_column, missing_column, with_paths
from burnish.evals.readers import Table, column_key
from burnish.runtime.cells import CHAT_PARTS, is_chat, options_of, unpacked
from burnish.runtime.prompts import as_text

MOST_KEYS = 30
_DEEPEST = 3
_OPTIONS = re.compile(r"(?:.*_)?(?:choices|options|endings|candidates|alternatives)")


@dataclass(frozen=True, eq=False)
class Column:
    """`path` is as `data.columns` takes it. `turn` is the speaker, in a column that is part of a chat."""

    path: str
    name: str
    cells: list[Any]
    turn: str | None = None

    @cached_property
    def key(self) -> str:
        return column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name))

    @cached_property
    def values(self) -> list[Any]:
        """The cells, with JSON text read, and None for a blank."""
        return [None if isinstance(cell, str) and not cell.strip() else unpacked(cell) for cell in self.cells]

    @cached_property
    def given(self) -> list[Any]:
        return [value for value in self.values if value is not None]

    @cached_property
    def texts(self) -> list[str]:
        """The cells as they are compared: without case and spacing."""
        return [plain_text(cell) for cell in self.cells]

    @cached_property
    def options(self) -> list[list[tuple[str, str]]] | None:
        """Each row's marks and texts, if the column holds the options of a question."""
        try:
            return [options_of(value) for value in self.values] if _OPTIONS.fullmatch(self.key) else None
        except ValueError:
            return None

    def holds(self, kind: type) -> bool:
        return bool(self.given) and all(isinstance(value, kind) for value in self.given)

    def is_inside(self, other: "Column") -> bool:
        return f"{self.path}.".startswith(f"{other.path}.")


def plain_text(value: Any) -> str:
    return "" if value is None else " ".join(as_text(value).casefold().split())


def column_at(table: Table, path: str, name: str, turn: str | None = None) -> Column:
    return Column(path, name, cells_at(table, path), turn)


def parts_of(table: Table, column: Column) -> list[Column]:
    """The turns of a chat, or the keys of an object whose rows have keys in common."""
    if column.given and all(map(is_chat, column.given)):
        return [column_at(table, f"{column.path}.{turn}", turn, turn) for turn in CHAT_PARTS]
    keys = dict.fromkeys(key for value in column.given for key in value) if column.holds(dict) else {}
    if column.options or len(keys) > MOST_KEYS or column.path.count(".") >= _DEEPEST or "" in keys:
        return []
    return [column_at(table, f"{column.path}.{key}", str(key)) for key in keys]


def all_columns(table: Table) -> list[Column]:
    """Every column that is not blank throughout, each followed by its parts."""

    def with_parts(column: Column) -> list[Column]:
        return [column, *(inner for part in parts_of(table, column) for inner in with_parts(part))]

    return [found for name in table.columns for found in with_parts(column_at(table, name, name)) if found.given]


def named_column(table: Table, columns: list[Column], name: str, flag: str) -> Column:
    """The column or path that a user gave after `flag`."""
    if not (path := find_column(with_paths(table, [name]), name, {})):
        raise missing_column(table, name, f"Name one of them after {flag}.")
    return next((item for item in columns if item.path == path), None) or column_at(table, path, path.split(".")[-1])
