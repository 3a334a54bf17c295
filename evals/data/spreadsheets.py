"""CSV for spreadsheets, in which text stays text and numbers stay numbers."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object] | Sequence[object]]) -> None:
    """Write `rows`, each a mapping by column or a sequence in column order. None is an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    table = [[row.get(column) for column in columns] if isinstance(row, Mapping) else row for row in rows]
    buffer = io.StringIO()
    # Quotes keep a cell whole, so that no formula starts after a semicolon or tab inside it.
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, row) for row in [columns, *table])
    text = buffer.getvalue()
    try:
        # Excel reads UTF-8 only after a byte order mark; other readers are spared it where it is not needed.
        write_atomically(path, text if text.isascii() else "\ufeff" + text)
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another file.") from error


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = str(value)
    if hasattr(value, "__float__"):  # NumPy's scalars, decimals
        return value
    return "'" + text if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r")) else text
