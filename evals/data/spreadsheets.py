"""CSV for spreadsheets, in which text stays text and numbers stay numbers."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from burnish.runtime.files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    # Quotes keep a cell whole, so that no formula starts after a semicolon or tab inside it.
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in [columns, *rows])
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte order mark; other readers are spared it where it is not needed.
    write_atomically(path, text if text.isascii() else "\ufeff" + text)


def _cell(value: object) -> object:
    is_formula = isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r"))
    )
    return f"'{value}" if is_formula else value
