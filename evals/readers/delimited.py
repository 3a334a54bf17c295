"""CSV and its relatives. Every cell stays the text that was typed."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from burnish.evals.readers.grid import HEADER_SEARCH_ROWS, Record, build_table, find_header, records
from burnish.evals.readers.table import Table
from burnish.runtime.errors import InputError


def read_delimited(text: str, source: str, wanted: frozenset[str], *, tabs_first: bool = False) -> Table:
    # The limit is global to the csv module, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    text = text.removesuffix("\x1a")
    separators = "\t,;|" if tabs_first else ",;\t|"
    if declared := re.match(r'(?i)\s*"?sep=([^\w"\n])"?[,;\t ]*(?=\n)', text):
        separators = declared[1]
        text = "\n" * declared[0].count("\n") + text[declared.end() :]
    heads: dict[str, list[Record]] = {}
    for mark in separators:
        with suppress(InputError):  # the rows before a fault still count
            for record in islice(records(_rows(text, "", mark, strict=False)), HEADER_SEARCH_ROWS):
                heads.setdefault(mark, []).append(record)
    if not heads:
        list(_rows(text, source, separators[0]))  # raises whatever kept the first row from being read
        return Table([], [], [], source)
    separator = max(heads, key=lambda mark: _rank(heads[mark], wanted))
    header = _header(heads[separator], source, wanted)
    text = "\n" * (header.line - 1) + text.split("\n", header.line - 1)[-1]
    if len(header.cells) == 1:
        rows = _one_column(text, source)
    else:
        quoted = not (separator == "\t" and _is_plain_tsv(text, source))
        rows = _rows(text, source, separator, quoted=quoted, padded=header.is_prose and len(header.filled) > 1)
    body = iter(records(rows))
    return build_table(next(body, header), body, source, wanted)


def _fits(header: Record, body: list[Record]) -> bool:
    """Whether nearly all rows are as wide as the header."""
    fitting = sum(len(row.cells) >= len(header.filled) and not any(row.cells[len(header.cells) :]) for row in body)
    return fitting >= 0.9 * len(body)


def _rank(head: list[Record], wanted: frozenset[str]) -> tuple[int, ...]:
    """Prefer the separator that reveals wanted names, then one that cuts header and rows alike."""
    header, *body = head[(index := find_header(head, wanted)) :]
    fits = len(header.cells) > 1 and _fits(header, body)
    is_table = fits or (len(header.cells) > 1 and index == 0)
    return header.hits(wanted), is_table, fits, is_table and not header.is_prose, -index


def _header(head: list[Record], source: str, wanted: frozenset[str]) -> Record:
    """The header. What looks like a title may be the name of a single column, whose text holds the separator."""
    first, (header, *body) = head[0], head[find_header(head, wanted) :]
    if header.hits(wanted) or len(first.cells) > 1 or len(header.cells) == 1:
        return header
    if not _fits(header, body) or (header.is_prose and not header.after_blank):
        return first
    if not header.after_blank and re.fullmatch(r"\w+", first.cells[0].strip()):
        raise InputError(
            f'{source}:{first.line}: "{first.cells[0]}" could be a title, or the name of the only column. '
            "Delete it if it is a title; otherwise put quotes around each line below it."
        )
    return header


def _rows(
    text: str, source: str, separator: str, *, strict: bool = True, quoted: bool = True, padded: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it begins."""
    # Not str.splitlines, which also cuts at form feeds and U+2028 inside a cell.
    lines = (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(
        lines, delimiter=separator, strict=strict, skipinitialspace=padded, quotechar='"' if quoted else None
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = "is never closed" if "end of data" in str(error) else "goes on after its closing quote"
        raise InputError(
            f'{source}:{line}: a quoted cell {problem}. Quote the whole cell, and write each " in it as "".'
        ) from None


def _is_plain_tsv(text: str, source: str) -> bool:
    """Whether quotes are ordinary text, as a script writes TSV: each line is a row until they are obeyed."""
    if '"' not in text or len({line.count("\t") for line in text.split("\n") if line.strip()}) != 1:
        return False
    try:
        return any("\n" in cell for _, cells in _rows(text, source, "\t") for cell in cells)
    except InputError:
        return True


def _one_column(text: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """With one column nothing separates, so each line is a cell; a wholly quoted cell may span lines."""
    line = 1
    for found in re.finditer(r'(?:"((?:[^"]++|"")*+)"|([^\n]*))(?:\n|\Z)', text):
        quoted, plain = found.groups()
        if plain and plain.startswith('"') and plain.count('"') % 2:
            raise InputError(f'{source}:{line}: a quoted cell is never closed. End it with a ".')
        yield line, [plain if quoted is None else quoted.replace('""', '"')]
        line += found[0].count("\n")
