"""The database of a task whose labels are SQL, looked for beside its rows."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from burnish.init.columns import Column
from burnish.runtime.errors import InputError
from burnish.runtime.rules.files import find_databases
from burnish.runtime.rules.sql import tables_of

_LAYOUTS = ("{db}", "{db}.sqlite", "{db}.db", "database/{db}/{db}.sqlite")


class Database(NamedTuple):
    """`path` is from the task file. Its `{db}` stands for a row's cell in `column`. `tables` describes a lone one."""

    path: str = "database.sqlite"
    column: Column | None = None
    tables: str = ""
    note: str = "The labels are SQL, and no database was found beside the rows. Name yours under check."


def guess_database(columns: list[Column], folder: Path, base: Path) -> Database:
    """The files that a column names, or else the only one in the rows' `folder`."""
    found: dict[str, Path] = {}
    for layout in _LAYOUTS:
        with contextlib.suppress(InputError):
            found |= find_databases(layout, (str(folder),))
    start = Path(os.path.relpath(folder, base))
    for layout in _LAYOUTS:
        for column in columns:
            if all(layout.format(db=cell) in found for cell in column.cells):
                note = "Each row has its own database. Unless an input lists its tables, add one that does."
                return Database((start / layout).as_posix(), column, note=note)
    if len(found) != 1:
        return Database()
    [(name, file)] = found.items()
    tables = "; ".join(f"{table}({', '.join(names)})" for table, names in tables_of(file).items())
    return Database((start / name).as_posix(), tables=f"The tables are: {tables}.", note="")
