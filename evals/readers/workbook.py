"""Excel workbooks. Every cell becomes text: a number as the sheet shows it, and a date in ISO form."""

import datetime as dt
import decimal
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from burnish.evals.readers.grid import HEADER_SEARCH_ROWS, build_table, find_header, records
from burnish.evals.readers.table import MAX_UNPACKED_BYTES, Table, check_size, check_unpacked
from burnish.runtime.errors import InputError

_MOST_COMPRESSION = 200
# A small workbook of repeated rows may well pack tighter than the ratio allows.
_ALWAYS_UNPACKED_BYTES = 2**24
# A script can write a formula without its result, which would read as an empty cell. A text's result may be empty.
_UNCALCULATED = re.compile(r'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def read_workbook(data: bytes, source: str, wanted: frozenset[str]) -> Table:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limit = min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, _MOST_COMPRESSION * len(data)))
        check_unpacked(source, sum(member.file_size for member in archive.infolist()), limit)
        for name in filter(re.compile(r"xl/worksheets/[^/]*").fullmatch, archive.namelist()):
            if cell := _UNCALCULATED.search(archive.read(name).decode(errors="replace")):
                raise InputError(
                    f"{source}:{cell[2]}: the formula in {cell[1]}{cell[2]} has no stored result. "
                    "Open the workbook in a spreadsheet and save it again."
                )
    with warnings.catch_warnings(action="ignore"):  # of the styles and extensions that openpyxl skips
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        if (sheet := _choose_sheet(book, source, wanted)) is None:
            return Table([], [], [], source)
        found = list(records(_rows(sheet, source)))
    index = find_header(found[:HEADER_SEARCH_ROWS], wanted)
    header = found[index]
    check_size(f"{source}:{header.line}", len(found), len(header.cells))
    for record in found:
        record.cells.extend([""] * (len(header.cells) - len(record.cells)))
    return build_table(header, found[index + 1 :], source, wanted)


def _choose_sheet(book: Any, source: str, wanted: frozenset[str]) -> Any:
    """The visible sheet with most of the wanted columns; with no such hint, the one that starts fullest."""
    ranked = []
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        if head := list(islice(records(_rows(sheet, source)), HEADER_SEARCH_ROWS)):
            header, *body = head[find_header(head, wanted) :]
            ranked.append((header.hits(wanted) if body else 0, sum(len(row.filled) for row in (header, *body)), sheet))
    hits, _, best = max(ranked, key=lambda entry: entry[:2], default=(0, 0, None))
    rivals = [sheet.title for count, _, sheet in ranked if count == hits]
    if hits and len(rivals) > 1:
        raise InputError(f"{source}: several sheets have the task's columns ({', '.join(rivals)}). Hide all but one.")
    return best


def _rows(sheet: Any, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each row as text, with errors such as #N/A blank."""
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    visited = 0
    for line, row in enumerate(sheet.iter_rows(), start=1):
        visited += len(row) + 1  # a damaged file may claim any number of empty rows
        check_size(f"{source}:{line}", visited, 1)
        cells = ["" if it.value is None or it.data_type == "e" else cell_text(it.value, it.number_format) for it in row]
        while cells and not cells[-1]:
            cells.pop()
        yield line, cells


def cell_text(value: object, number_format: str) -> str:
    """The text of a cell, so that one shown as `007`, `1.10` or `25%` is read that way."""
    from babel.numbers import format_decimal

    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, dt.datetime):
        return str(value if "h" in number_format.lower() else value.date())
    if not isinstance(value, int | float):
        return str(value).replace("_x000D_", "\r").replace("\r\n", "\n")
    # Excel keeps 15 significant digits, which hides binary noise such as 0.30000000000000004.
    number = decimal.Decimal(value if isinstance(value, int) else f"{value:.15g}")
    # Without its colours, padding and quotes, an ordinary format is a pattern that babel knows.
    pattern = re.sub(r'\[\$([^\]-]*)[^\]]*\]|\[\w+\]|[_*].|["\\]', r"\1", number_format.partition(";")[0])
    if not re.fullmatch(r"[$€£¥ ]*[#,]*0+(?:\.0+#*)?[$€£¥ %]*", pattern):
        return f"{number:f}"
    with decimal.localcontext(prec=400, rounding=decimal.ROUND_HALF_UP):
        return format_decimal(number, pattern.strip(), locale="en_US")
