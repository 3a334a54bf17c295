"""What every reader returns, and the limits that they share."""

import re
import unicodedata
from dataclasses import dataclass

from burnish.runtime.errors import InputError

MAX_COLUMNS = 2_000
MAX_CELLS = 20_000_000
MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class Table:
    """Rows that each hold every column. `lines[i]` is where `rows[i]` starts in `source`, counted from 1."""

    columns: list[str]
    rows: list[dict[str, object]]
    lines: list[int]
    source: str

    @classmethod
    def of(cls, rows: list[dict[str, object]], lines: list[int], source: str) -> "Table":
        """Rows whose keys may differ. "Label" in one and "label" in another are one column, unless a row has both."""
        keys, spelled = dict.fromkeys(key for row in rows for key in row), dict[str, str]()
        check_size(source, len(rows), len(keys))
        names = {key: spelled.setdefault(column_key(key), column_name(key)) for key in keys}
        if any(len({names[key] for key in row}) < len(row) for row in rows):
            names = {key: key for key in keys}
        blank = dict.fromkeys(names.values())
        return cls(list(blank), [blank | {names[key]: row[key] for key in row} for row in rows], lines, source)

    def only(self, indexes: list[int]) -> "Table":
        return Table(self.columns, [self.rows[i] for i in indexes], [self.lines[i] for i in indexes], self.source)


class TypedFloat(float):
    """A number that remembers its spelling: `str(TypedFloat("1.10"))` is `1.10`."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling

    def __str__(self) -> str:
        return self.spelling


def column_key(name: str) -> str:
    """The form in which column names are compared: `" Ticket Body"` and `ticket-body` give `ticket_body`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", column_name(name)).casefold())


def column_name(cell: str) -> str:
    """A header cell without its padding and invisible characters."""
    return re.sub("[\ufeff\u200b\u200e\u200f\u2060]", "", cell).strip()


def check_size(place: str, rows: int, columns: int) -> None:
    """Refuse a table with too many columns or cells."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{place}: over the limit of {MAX_COLUMNS:,} columns. Keep those that the task uses.")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{place}: over the limit of {MAX_CELLS:,} cells. Keep fewer rows or columns.")


def check_unpacked(source: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{source} unpacks to {size:,} bytes or more, over its limit of {limit:,}. Keep fewer rows.")
