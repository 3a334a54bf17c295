"""Excel workbooks. Every cell becomes text: a number as the sheet shows it, and a date in ISO form."""

import datetime as dt
import decimal
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from burnish.evals.readers.grid import HEADER_SEARCH_ROWS, build_table, find_header, records
from burnish.evals.readers.table import MAX_COMPRESSION_RATIO, MAX_UNPACKED_BYTES, Table, check_size
from burnish.runtime.errors import InputError

_EXCEL_ROWS = 1_048_576
# A small workbook of repeated rows may well pack tighter than the ratio allows.
_ALWAYS_UNPACKED_BYTES = 2**24


def read_workbook(data: bytes, source: str, wanted: frozenset[str]) -> Table:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limit = min(MAX_UNPACKED_BYTES, max(_ALWAYS_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * len(data)))
        if unpacked > limit:
            raise InputError(
                f"{source} unpacks to {unpacked:,} bytes, over the limit of {limit:,} for its size. "
                "Save the sheet as CSV."
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it skips
            return _read(data, source, wanted)
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(
            f"{source} is damaged or not an xlsx workbook ({error}). Save it again as .xlsx or CSV."
        ) from error


def _open(data: bytes, *, values: bool) -> Any:
    import openpyxl

    return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=values, keep_links=False)


def _read(data: bytes, source: str, wanted: frozenset[str]) -> Table:
    with closing(_open(data, values=True)) as book:
        sheet = _choose_sheet(book, source, wanted)
        if sheet is None:
            return Table([], [], [], source)
        valueless: set[tuple[int, int]] = set()
        found = list(records(_rows(sheet, source, valueless)))
    if valueless:
        _refuse_uncalculated(data, sheet.title, valueless, source)
    index = find_header(found[:HEADER_SEARCH_ROWS], wanted)
    header = found[index]
    check_size(f"{source}:{header.line}", len(found), len(header.cells))
    for record in found:
        record.cells.extend([""] * (len(header.cells) - len(record.cells)))
    return build_table(header, found[index + 1 :], source, wanted)


def _choose_sheet(book: Any, source: str, wanted: frozenset[str]) -> Any:
    """The visible sheet with most of the wanted columns; with no such hint, the one that starts fullest."""
    ranked = []
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            head = list(islice(records(_rows(sheet, source, set())), HEADER_SEARCH_ROWS))
            if head:
                index = find_header(head, wanted)
                hits = head[index].hits(wanted) if head[index + 1 :] else 0
                ranked.append((hits, sum(len(record.filled) for record in head[index:]), sheet))
    if not ranked:
        return None
    hits, _, best = max(ranked, key=lambda entry: entry[:2])
    rivals = [sheet.title for count, _, sheet in ranked if count == hits]
    if hits and len(rivals) > 1:
        raise InputError(
            f"{source}: several sheets have the task's columns ({', '.join(rivals)}). "
            "Hide the others, or save each as a file of its own."
        )
    return best


def _rows(sheet: Any, source: str, valueless: set[tuple[int, int]]) -> Iterator[tuple[int, list[str]]]:
    """Each row as text, with errors such as #N/A blank. Adds to `valueless` the empty cells that may be formulas."""
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    visited = 0
    for line, row in enumerate(sheet.iter_rows(), start=1):
        if line > _EXCEL_ROWS:
            raise InputError(f"{source}: the sheet has more rows than Excel allows. Save it as CSV.")
        visited += len(row)
        check_size(f"{source}:{line}", visited, 1)
        cells = []
        for column, cell in enumerate(row):
            is_blank = cell.value is None or cell.data_type == "e"
            cells.append("" if is_blank else cell_text(cell.value, cell.number_format))
            if cell.value is None and cell is not EMPTY_CELL and cell.data_type == "n":
                valueless.add((line, column))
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


def _refuse_uncalculated(data: bytes, title: str, valueless: set[tuple[int, int]], source: str) -> None:
    """A script can write a formula without its result, which would otherwise read as an empty cell."""
    with closing(_open(data, values=False)) as book:
        book[title].reset_dimensions()
        for line, row in enumerate(book[title].iter_rows(), start=1):
            for column, cell in enumerate(row):
                if cell.data_type == "f" and (line, column) in valueless:
                    raise InputError(
                        f"{source}:{line}: the formula in {cell.coordinate} has no stored result. "
                        "Open the workbook in a spreadsheet and save it again."
                    )
