"""A table's columns as `init` sees them, with those inside chats and objects brought to the top."""

import re
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from types import UnionType
from typing import Any

from burnish.evals.data.columns import cells_at
from burnish.evals.data.rows import plain_text
from burnish.evals.readers import Table, column_key
from burnish.init import names
from burnish.runtime.cells import CHAT_PARTS, is_chat, options_of, unpacked

MOST_KEYS = 30
_DEEPEST = 3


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
        """The cells as they are compared: without case and spacing, and with an empty list blank."""
        return ["" if value == [] else plain_text(value) for value in self.values]

    @cached_property
    def recurs(self) -> bool:
        """Whether values come twice or more on average, as classes do."""
        filled = list(filter(None, self.texts))
        return 2 * len(set(filled)) <= len(filled)

    @cached_property
    def words(self) -> float:
        """How many words a cell has on average. Numbers, lists and objects have none."""
        texts = [value for value in self.given if isinstance(value, str) and re.search(r"[^\W\d]", value)]
        return fmean(max(len(text.split()), len(text.encode()) / 12) for text in texts) if texts else 0

    @cached_property
    def is_text(self) -> bool:
        """Whether this is free text, and no class, number or structure."""
        return self.words > (5 if self.recurs else 0)

    @cached_property
    def is_sql(self) -> bool:
        """Whether nearly every cell is a query, or a list of them."""
        texts = [str(value[0] if isinstance(value, list) and value else value) for value in self.given]
        # "Select a seat from the map" is no query.
        start = r"(?is)\W*(?:select\s(?!(?:an?|the|your)\s)|with\s.*?\bas\s*\().*\bfrom\s(?!(?:the|your)\s)"
        return sum(bool(re.match(start, text)) for text in texts) > 0.8 * len(texts)

    @cached_property
    def options(self) -> list[list[tuple[str, str]]] | None:
        """Each row's marks and texts, if the column holds the options of a question."""
        try:
            return [options_of(value) for value in self.values] if self.is_named(names.OPTIONS) else None
        except ValueError:
            return None

    def is_named(self, *patterns: str) -> bool:
        return any(re.fullmatch(pattern, self.key) for pattern in patterns)

    def holds(self, kind: type | UnionType) -> bool:
        return bool(self.given) and all(isinstance(value, kind) for value in self.given)

    def is_inside(self, other: "Column") -> bool:
        return f"{self.path}.".startswith(f"{other.path}.")


def all_columns(table: Table) -> list[Column]:
    """Every column that is not blank throughout, each followed by its parts."""

    def with_parts(path: str, name: str, turn: str | None = None) -> list[Column]:
        column = Column(path, name, cells_at(table, path), turn)
        if column.given and all(map(is_chat, column.given)):
            return [column, *(found for part in CHAT_PARTS for found in with_parts(f"{path}.{part}", part, part))]
        keys = dict.fromkeys(key for value in column.given for key in value) if column.holds(dict) else {}
        if column.options or len(keys) > MOST_KEYS or path.count(".") >= _DEEPEST or "" in keys:
            keys = {}
        return [column, *(found for key in keys for found in with_parts(f"{path}.{key}", str(key)))]

    return [found for name in table.columns for found in with_parts(name, name) if found.given]
