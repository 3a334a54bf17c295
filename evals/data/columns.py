"""Finding the column for a field: by its name, whatever its case and spacing, or by a path into another column."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from burnish.evals.readers import Table, column_key
from burnish.runtime.cells import CHAT_PARTS, cell_at, is_chat, unpacked
from burnish.runtime.errors import InputError

_MOST_SHOWN = 30
_DEEPEST = 6


def find_column(table: Table, field: str, mapping: Mapping[str, str]) -> str | None:
    # The field's own name is the fallback, so that rows made for `burnish run` need no mapping.
    for wanted in dict.fromkeys((mapping.get(field, field), field)):
        if wanted in table.columns:
            return wanted
        close = [column for column in table.columns if column_key(column) == column_key(wanted)]
        if len(close) > 1:
            raise InputError(
                f'{table.source} has several columns like "{wanted}" ({", ".join(close)}). Map one under data.columns.'
            )
        if close:
            return close[0]
    return None


def cells_at(table: Table, path: str) -> list[Any]:
    """Each row's value at a path."""
    cells = []
    for row, line in zip(table.rows, table.lines, strict=True):
        try:
            cells.append(cell_at(row, path))
        except ValueError as error:
            raise InputError(f'{table.source}:{line}: "{path}" {error}. Mend or delete the row.') from None
    return cells


def with_paths(table: Table, names: Iterable[str]) -> Table:
    """The table with a column for each dotted name that leads to a value in some row."""
    paths = {name: cells_at(table, name) for name in names if "." in name and not find_column(table, name, {})}
    found = {path: cells for path, cells in paths.items() if any(cell is not None for cell in cells)}
    if not found:
        return table
    rows = [row | {path: cells[index] for path, cells in found.items()} for index, row in enumerate(table.rows)]
    return replace(table, columns=[*table.columns, *found], rows=rows)


def paths_in(value: Any, path: str, depth: int = _DEEPEST) -> list[str]:
    """The paths to the innermost values of a cell."""
    value = unpacked(value)
    if is_chat(value):
        return [f"{path}.{part}" for part in CHAT_PARTS]
    if isinstance(value, dict) and value and depth:
        return [inner for key, item in value.items() for inner in paths_in(item, f"{path}.{key}", depth - 1)]
    if isinstance(value, list) and value and isinstance(value[0], dict) and depth:
        return paths_in(value[0], f"{path}.0", depth - 1)
    return [path]


def missing_column(table: Table, name: str, cure: str = "Map it under data.columns.") -> InputError:
    first = table.rows[0] if table.rows else {}
    found = dict.fromkeys(path for column in table.columns for path in (column, *paths_in(first.get(column), column)))
    return InputError(f'{table.source} has no column "{name}" (found: {", ".join(list(found)[:_MOST_SHOWN])}). {cure}')
