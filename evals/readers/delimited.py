"""CSV and its relatives. Every cell stays the text that was typed."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from burnish.evals.readers.grid import HEADER_SEARCH_ROWS, Record, build_table, find_header, records
from burnish.evals.readers.table import MAX_CELL_CHARS, Table, cell_too_long
from burnish.runtime.errors import InputError

_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"(?=\n|\Z)')


@dataclass(frozen=True)
class _Reading:
    """The start of a file as one separator cuts it."""

    separator: str
    head: list[Record]
    index: int

    @property
    def header(self) -> Record:
        return self.head[self.index]

    @property
    def fit(self) -> float:
        """The share of rows that are as wide as the header."""
        width, body = len(self.header.cells), self.head[self.index + 1 :]
        named = len(self.header.filled)
        fitting = sum(len(r.cells) >= named and not any(r.cells[width:]) for r in body)
        return fitting / len(body) if body else 1.0


def read_delimited(text: str, source: str, wanted: frozenset[str], *, tabs_first: bool = False) -> Table:
    # The limit is global to the csv module, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    text = text.removesuffix("\x1a")
    separators = "\t,;|" if tabs_first else ",;\t|"
    if declared := re.match(r'(?i)\s*"?sep=([^\w"\n])"?[,;\t ]*(?=\n)', text):
        separators = declared[1]
        text = "\n" * declared[0].count("\n") + text[declared.end() :]
    readings = [reading for mark in separators if (reading := _try_separator(text, mark, wanted))]
    if not readings:
        list(_rows(text, source, separators[0]))  # raises whatever kept the first row from being read
        return Table([], [], [], source)
    best = max(readings, key=lambda reading: _rank(reading, wanted))
    if best.index and not best.header.hits(wanted) and not _has_clear_title(best, source):
        best = replace(best, index=0)
    header, start = best.header, _offset(text, best.header.line)
    if len(header.cells) == 1:
        return _one_column(text, start, header, source, wanted)
    padded = all(cell.startswith(" ") for cell in header.filled[1:]) and len(header.filled) > 1
    quoted = not (best.separator == "\t" and _is_plain_tsv(text, start, source))
    body = iter(records(_rows(text, source, best.separator, start, quoted=quoted, padded=padded)))
    header = next(body, header)
    return build_table(header, body, source, wanted)


def _try_separator(text: str, separator: str, wanted: frozenset[str]) -> _Reading | None:
    head: list[Record] = []
    with suppress(InputError):
        head.extend(islice(records(_rows(text, "", separator, strict=False)), HEADER_SEARCH_ROWS))
    return _Reading(separator, head, find_header(head, wanted)) if head else None


def _rank(reading: _Reading, wanted: frozenset[str]) -> tuple[float, ...]:
    """Prefer the separator that reveals wanted names, then one that cuts header and rows alike."""
    header = reading.header
    fits = len(header.cells) > 1 and reading.fit > 0.9
    # A header found under titles counts only if the rows bear it out.
    is_table = fits or (len(header.cells) > 1 and reading.index == 0)
    return header.hits(wanted), is_table, fits, is_table and not header.is_prose, reading.fit, -reading.index


def _has_clear_title(reading: _Reading, source: str) -> bool:
    """Tell a title above a table from the name of a single column whose text holds the separator."""
    first, header = reading.head[0], reading.header
    if len(first.cells) > 1 or len(header.cells) == 1:
        return True
    if reading.fit < 0.9 or (header.is_prose and not header.after_blank):
        return False
    if not header.after_blank and re.fullmatch(r"\w+", first.cells[0].strip()):
        raise InputError(
            f'{source}:{first.line}: "{first.cells[0]}" could be a title, or the name of the only column. '
            "Delete it if it is a title; otherwise put quotes around each line below it."
        )
    return True


def _lines(text: str, start: int) -> Iterator[str]:
    # Not str.splitlines, which also cuts at form feeds and U+2028 inside a cell.
    return (match[0] for match in re.compile(r"[^\n]*\n|[^\n]+").finditer(text, start))


def _offset(text: str, line: int) -> int:
    return sum(map(len, islice(_lines(text, 0), line - 1)))


def _rows(
    text: str,
    source: str,
    separator: str,
    start: int = 0,
    *,
    strict: bool = True,
    quoted: bool = True,
    padded: bool = False,
) -> Iterator[tuple[int, list[str]]]:
    """Each row from offset `start` on, with the line on which it begins."""
    reader = csv.reader(
        _lines(text, start),
        delimiter=separator,
        strict=strict,
        skipinitialspace=padded,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = first = text.count("\n", 0, start) + 1
    try:
        for cells in reader:
            yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise cell_too_long(f"{source}:{line}") from None
        problem = "is never closed" if "end of data" in str(error) else "goes on after its closing quote"
        raise InputError(
            f'{source}:{line}: a quoted cell {problem}. Quote the whole cell, and write each " in it as "".'
        ) from None


def _is_plain_tsv(text: str, start: int, source: str) -> bool:
    """Whether quotes are ordinary text, as a script writes TSV: each line is a row until they are obeyed."""
    if '"' not in text or len({line.count("\t") for line in _lines(text, start) if line.strip()}) != 1:
        return False
    try:
        return any("\n" in cell for _, cells in _rows(text, source, "\t", start) for cell in cells)
    except InputError:
        return True


def _one_column(text: str, start: int, header: Record, source: str, wanted: frozenset[str]) -> Table:
    """With one column nothing separates, so each line is a cell; a wholly quoted cell may span lines."""

    def cells() -> Iterator[tuple[int, list[str]]]:
        position, line = start, header.line
        while position < len(text):
            if quoted := _QUOTED.match(text, position):
                cell, end = quoted[1].replace('""', '"'), quoted.end()
            else:
                end = text.find("\n", position)
                end = len(text) if end < 0 else end
                cell = text[position:end]
                if cell.startswith('"') and cell.count('"') % 2:
                    raise InputError(f'{source}:{line}: a quoted cell is never closed. End it with a ".')
            yield line, [cell]
            line += 1 + text.count("\n", position, end)
            position = end + 1

    body = iter(records(cells()))
    return build_table(next(body, header), body, source, wanted)
