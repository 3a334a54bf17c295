"""From a grid of text cells to a table: find the header under any title rows, then name each cell."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from burnish.evals.readers.table import (
    MAX_CELL_CHARS,
    Table,
    cell_too_long,
    check_size,
    column_key,
    column_name,
)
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
        return all(cell.startswith(" ") for cell in self.filled[1:]) and len(self.filled) >= 1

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
        if any(map(str.strip, cells)):
            yield Record(line, cells, after_blank)
            after_blank = False
        else:
            after_blank = True


def find_header(head: Sequence[Record], wanted: frozenset[str]) -> int:
    """The header's index among the first records. Only rows that look like a title are ever passed over."""
    hits = [record.hits(wanted) for record in head]
    # One matching cell may be data that happens to equal a column's name.
    named = [i for i, count in enumerate(hits) if count >= 2 or (count and _under_titles(head[:i], head[i]))]
    if named:
        return max(named, key=lambda i: (hits[i], not head[i].is_prose))
    for index, record in enumerate(head[:-1]):
        following = head[index + 1]
        if len(record.filled) > 1 and record.is_names and _under_titles(head[:index], record):
            is_note = following.is_names and _under_titles([record], following)
            is_note = is_note or (index == 0 and _opens_a_preamble(head))
            if not is_note and not record.filled[0].rstrip().endswith(":"):
                return index
    # A single column: pass over comment lines, or a title that a blank row sets apart from a one-word name.
    index = next((i for i, record in enumerate(head) if not record.filled[0].startswith("# ")), 0)
    for below, record in enumerate(head[index : index + 5], start=index):
        if below == index and _is_one_word(record):
            break
        if below > index and record.after_blank:
            return below if _is_one_word(record) and _under_titles(head[:below], record) else index
    return index


def _is_one_word(record: Record) -> bool:
    return len(record.filled) == 1 and bool(re.fullmatch(r"\w+", record.filled[0].strip()))


def _opens_a_preamble(head: Sequence[Record]) -> bool:
    """Whether the first block of rows is narrower than a header that follows it after a blank row."""
    index = next((i for i, record in enumerate(head) if i and record.after_blank), 0)
    return bool(index) and head[index].is_names and _under_titles(head[:index], head[index])


def _under_titles(above: Sequence[Record], header: Record) -> bool:
    width = len(header.filled)
    if width == 1:
        return all(r.is_prose and (header.after_blank or len(" ".join(r.cells).split()) > 1) for r in above)
    return all(
        len(record.filled) == 1
        or record.filled[0].startswith("# ")
        or record.filled[0].rstrip().endswith(":")
        or (record.is_prose and not header.is_prose and (header.after_blank or len(record.filled) < width))
        or (header.after_blank and len(record.filled) < width)
        for record in above
    )


def build_table(header: Record, body: Iterable[Record], source: str, wanted: frozenset[str]) -> Table:
    """Name the cells of `body`. An empty column with no name is dropped; one with data is `column_N`."""
    names = [column_name(cell) for cell in header.cells]
    while names and not names[-1]:
        names.pop()
    check_size(f"{source}:{header.line}", 1, len(names))
    unnamed = {index: f"column_{index + 1}" for index, name in enumerate(names) if not name}
    columns = [name or unnamed[index] for index, name in enumerate(names)]
    _refuse_twins(columns, f"{source}:{header.line}", wanted)
    rows: list[dict[str, object]] = []
    lines = []
    for line, cells, _ in body:
        place = f"{source}:{line}"
        if len(cells) < len(columns):
            raise InputError(
                f"{place}: the row has {len(cells)} of the {len(columns)} cells that the header on line "
                f"{header.line} names. Add the missing cells, or put quotes around text with line breaks."
            )
        if any(map(str.strip, cells[len(columns) :])):
            raise InputError(
                f"{place}: the row has more cells than the {len(columns)} that the header on line "
                f"{header.line} names. Name the extra column, or quote text that holds the separator."
            )
        if len(columns) > 1 and cells[-1] == header.cells[-1] and list(map(column_name, cells[: len(names)])) == names:
            raise InputError(f"{place}: the header appears again, as when files are joined. Delete this line.")
        if max(map(len, cells)) > MAX_CELL_CHARS:
            raise cell_too_long(place)
        check_size(place, len(rows) + 1, len(columns))
        rows.append(dict(zip(columns, cells, strict=False)))
        lines.append(line)
    if len(rows) > 1 and _is_total([str(cell).strip() for cell in rows[-1].values()]):
        raise InputError(f"{source}:{lines[-1]}: the last row is a total, not an example. Delete it.")
    for name in unnamed.values():
        if not any(str(row[name]).strip() for row in rows):
            columns.remove(name)
            for row in rows:
                del row[name]
    return Table(columns, rows, lines, source)


def _is_total(cells: list[str]) -> bool:
    label, *rest = [cell for cell in cells if cell] or [""]
    is_labelled = re.fullmatch(r"(?i)(?:grand )?totals?:?", label)
    return bool(is_labelled and "" in cells and not any(re.search(r"[^\W\d]", cell) for cell in rest))


def _refuse_twins(columns: list[str], place: str, wanted: frozenset[str]) -> None:
    seen: dict[str, str] = {}
    for name in columns:
        key = column_key(name) if column_key(name) in wanted else name
        if key in seen:
            raise InputError(f'{place}: the columns "{seen[key]}" and "{name}" have the same name. Rename one.')
        seen[key] = name
