"""From a grid of text cells to a table: find the header under any title rows, then name each cell."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from burnish.evals.readers.table import Table, check_size, column_key, column_name
from burnish.runtime.errors import InputError

HEADER_SEARCH_ROWS = 50


class Record(NamedTuple):
    """One row of cells that is not blank."""

    line: int
    cells: list[str]
    after_blank: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def is_prose(self) -> bool:
        """Whether this is one piece of text, perhaps cut at its commas."""
        return all(cell.startswith(" ") for cell in self.filled[1:])

    @property
    def is_names(self) -> bool:
        """Whether the cells could be column names."""
        names = [cell.strip() for cell in self.filled]
        return all(len(name) <= 200 and re.search(r"[^\W\d]|#", name) and name[-1] != "!" for name in names)

    def hits(self, wanted: frozenset[str]) -> int:
        return len(wanted.intersection(column_key(cell) for cell in self.cells if len(cell) <= 500))


def records(rows: Iterable[tuple[int, list[str]]]) -> Iterable[Record]:
    """The numbered rows that hold anything."""
    after_blank = False
    for line, cells in rows:
        if is_filled := any(map(str.strip, cells)):
            yield Record(line, cells, after_blank)
        after_blank = not is_filled


def find_header(head: Sequence[Record], wanted: frozenset[str]) -> int:
    """The header's index among the first records. Only rows that look like a title are ever passed over."""
    hits = [record.hits(wanted) for record in head]
    if max(hits) > 1:  # one matching cell may be data that happens to equal a column's name
        return hits.index(max(hits))
    under_titles = [
        index
        for index, record in enumerate(head[:-1])
        if record.is_names and all(_is_title(above, record, hits[index]) for above in head[:index])
    ]
    named = [index for index in under_titles if hits[index]]
    return min(named, key=lambda index: head[index].is_prose) if named else max(under_titles, default=0)


def _is_title(record: Record, header: Record, hits: int) -> bool:
    first, *rest = (cell.strip() for cell in record.filled)
    if first.startswith("# ") or (first.endswith(":") and rest and not rest[-1].endswith(":")):
        return True
    if len(header.filled) == 1:
        is_set_apart = hits or (header.after_blank and " " not in header.filled[0].strip())
        return bool(is_set_apart) and record.is_prose and " " in "".join(record.cells).strip()
    if len(record.filled) < len(header.filled):
        return not rest or header.after_blank or (record.is_prose and not header.is_prose)
    return header.after_blank and record.is_prose and not header.is_prose


def build_table(header: Record, body: Iterable[Record], source: str, wanted: frozenset[str]) -> Table:
    """Name the cells of `body`. An empty column with no name is dropped; one with data is `column_N`."""
    names = [column_name(cell) for cell in header.cells]
    while names and not names[-1]:
        names.pop()
    check_size(f"{source}:{header.line}", 1, len(names))
    unnamed = {index: f"column_{index + 1}" for index, name in enumerate(names) if not name}
    columns = [name or unnamed[index] for index, name in enumerate(names)]
    keys = [column_key(name) if column_key(name) in wanted else name for name in columns]
    for index in (index for index, key in enumerate(keys) if key in keys[:index]):
        raise InputError(
            f'{source}:{header.line}: the columns "{columns[keys.index(keys[index])]}" and "{columns[index]}" have '
            "the same name. Rename one, or add a header if this line is a row."
        )
    rows, lines = list[dict[str, object]](), []
    for line, cells, _ in body:
        place = f"{source}:{line}"
        if len(cells) < len(columns) or any(map(str.strip, cells[len(columns) :])):
            raise InputError(
                f"{place}: the row has {len(cells)} cells, and the header on line {header.line} names {len(columns)}. "
                "Mend one of them, or quote text that holds a separator or a line break."
            )
        if len(columns) > 1 and cells[-1] == header.cells[-1] and list(map(column_name, cells[: len(names)])) == names:
            raise InputError(f"{place}: the header appears again, as when files are joined. Delete this line.")
        check_size(place, len(rows) + 1, len(columns))
        rows.append(dict(zip(columns, cells, strict=False)))
        lines.append(line)
    if len(rows) > 1 and _is_total([str(cell).strip() for cell in rows[-1].values()]):
        raise InputError(f"{source}:{lines[-1]}: the last row is a total, not an example. Delete it.")
    empty = {name for name in unnamed.values() if not any(str(row[name]).strip() for row in rows)}
    columns = [name for name in columns if name not in empty]
    return Table(columns, [{name: row[name] for name in columns} for row in rows] if empty else rows, lines, source)


def _is_total(cells: list[str]) -> bool:
    label, *rest = [cell for cell in cells if cell] or [""]
    is_labelled = re.fullmatch(r"(?i)(?:grand )?totals?:?", label)
    return bool(is_labelled and "" in cells and not any(re.search(r"[^\W\d]", cell) for cell in rest))
