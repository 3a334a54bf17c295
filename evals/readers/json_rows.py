"""JSON and JSON Lines. Values keep their types, and numbers their spelling."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from burnish.evals.readers.table import (
    MAX_CELL_CHARS,
    MAX_NESTING,
    Table,
    TypedFloat,
    cell_too_long,
    check_size,
    column_key,
    column_name,
)
from burnish.runtime.errors import InputError

_SPACE = re.compile(r"[\s\ufeff]*")
_PUNCTUATION = re.compile(r"[\s,:]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SHAPE = 'Write one object a row, such as {"question": "...", "answer": "..."}.'


class _RepeatedKey(dict[str, object]):
    """An object that spells `key` twice. The parser's hook knows no line, so the error is raised later."""

    key: str


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        fields = _RepeatedKey(fields)
        fields.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return fields


# strict=False lets through the tabs and line breaks that people paste into strings.
_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=TypedFloat, parse_constant=TypedFloat, strict=False)


def read_json(text: str, source: str, wanted: frozenset[str], *, one_per_line: bool = False) -> Table:
    documents = list(_documents(text, source))
    placed: Iterable[tuple[int, object]] = documents
    if len(documents) == 1:
        start, document = documents[0]
        if isinstance(document, list):
            placed = zip(_members(text, start), document, strict=True)
        elif isinstance(document, dict) and not one_per_line:
            if isinstance(document, _RepeatedKey):
                _check_value(document, f"{source}:{_line(text, start)}")
            if (key := _key_of_rows(document, source, wanted)) is not None:
                start = list(_members(text, start))[2 * list(document).index(key) + 1]
                placed = zip(_members(text, start), document[key], strict=True)
    return _table(text, placed, source)


def _line(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _documents(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value and its offset: one for JSON, many for JSON Lines."""
    position = 0
    while (position := _skip(_SPACE, text, position)) < len(text):
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            begun = _line(text, position)
            within = f", in the value that starts on line {begun}" if 1 < begun < error.lineno else ""
            raise InputError(
                f"{source}:{error.lineno}: not valid JSON at column {error.colno}{within} ({error.msg}). "
                "Look for a missing bracket, a stray comma, a comment or single quotes."
            ) from None
        except RecursionError:
            raise _too_deep(f"{source}:{_line(text, position)}") from None
        except ValueError:
            raise InputError(
                f"{source}:{_line(text, position)}: a number has too many digits. Put quotes around it."
            ) from None
        yield position, value
        position = end


def _members(text: str, start: int) -> Iterator[int]:
    """The offset of each item, or of each key and value, in the valid list or object at `start`."""
    position = start + 1
    while text[position := _skip(_PUNCTUATION, text, position)] not in "]}":
        yield position
        position = _DECODER.raw_decode(text, position)[1]


def _key_of_rows(document: dict[str, Any], source: str, wanted: frozenset[str]) -> str | None:
    """The key that holds the rows, or None when the object is itself the only row."""

    def hits(row: dict[str, Any]) -> int:
        return len(wanted.intersection(map(column_key, row)))

    lists = {k: hits(v[0]) for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    best = [key for key, count in lists.items() if count == max(lists.values())]
    if best and lists[best[0]] >= hits(document):
        if len(best) > 1:
            raise InputError(
                f"{source}: several keys hold rows ({', '.join(best[:8])}). Save each list as its own file."
            )
        return best[0]
    sizes = {len(value) if isinstance(value, list | dict) else 0 for value in document.values()}
    if len(document) > 1 and len(sizes) == 1 and sizes.pop() > 1:
        raise InputError(
            f"{source}: the rows seem to be stored by column or by id. Save them as a list of objects "
            '(in pandas, orient="records").'
        )
    empty = [key for key, value in document.items() if value == []]
    return empty[0] if empty and not hits(document) else None


def _table(text: str, placed: Iterable[tuple[int, object]], source: str) -> Table:
    columns: dict[str, None] = {}
    by_key: dict[str, str] = {}
    column_of: dict[str, str] = {}
    rows: list[dict[str, object]] = []
    lines = []
    line, counted = 1, 0
    for offset, value in placed:
        line, counted = line + text.count("\n", counted, offset), offset
        place = f"{source}:{line}"
        if not isinstance(value, dict):
            raise InputError(f"{place}: this row is not a JSON object. {_SHAPE}")
        _check_value(value, place)
        check_size(place, 1, len(value))
        for name in (name for name in value if name not in column_of):
            # "Label" in one row and "label" in another are one column, unless a row has both.
            known = by_key.setdefault(column_key(name), column_name(name))
            is_taken = any(column_of.get(other) == known for other in value)
            column_of[name] = name if is_taken else known
            columns[column_of[name]] = None
        row = {column_of[name]: cell for name, cell in value.items()}
        if len(row) < len(value):
            raise InputError(f"{place}: two keys differ only in case or spacing. Rename one.")
        if row:
            check_size(place, len(rows) + 1, len(columns))
            rows.append(row)
            lines.append(line)
        value.clear()  # frees the parser's copy of the keys
    for index, row in enumerate(rows):
        if len(row) < len(columns):
            rows[index] = columns | row
    return Table(list(columns), rows, lines, source)


def _check_value(value: object, place: str, depth: int = 0) -> None:
    if isinstance(value, str):
        if len(value) > MAX_CELL_CHARS:
            raise cell_too_long(place)
        if not value.isascii() and (half := _SURROGATE.search(value)):
            raise InputError(f"{place}: \\u{ord(half[0]):x} is half of a character that was cut. Delete it.")
    elif isinstance(value, _RepeatedKey):
        raise InputError(f'{place}: the key "{value.key}" appears twice in one object. Keep one.')
    elif isinstance(value, list | dict):
        if depth >= MAX_NESTING:
            raise _too_deep(place)
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_value(item, place, depth + 1)


def _too_deep(place: str) -> InputError:
    return InputError(f"{place}: nested deeper than the limit of {MAX_NESTING} levels. Flatten the row.")
