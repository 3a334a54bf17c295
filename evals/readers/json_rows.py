"""JSON and JSON Lines. Values keep their types, and numbers their spelling."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from burnish.evals.readers.table import Table, TypedFloat, column_key
from burnish.runtime.errors import InputError

_BETWEEN = re.compile(r"[\s\ufeff,:]*")
MAX_NESTING = 64
_DEEP = f"nested deeper than the limit of {MAX_NESTING} levels. Flatten the row"
_SURROGATE = re.compile("[\ud800-\udfff]")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(fields := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return fields


# strict=False lets through the tabs and line breaks that people paste into strings.
_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=TypedFloat, parse_constant=TypedFloat, strict=False)


def read_json(text: str, source: str, wanted: frozenset[str], *, one_per_line: bool = False) -> Table:
    values = list(_values(text, 0, source))
    if len(values) == 1:
        start, document = values[0]
        if isinstance(document, dict) and not one_per_line and (key := _key_of_rows(document, source, wanted)):
            start, document = list(_values(text, start + 1, source))[2 * list(document).index(key) + 1]
        if isinstance(document, list):
            values = list(_values(text, start + 1, source))
    rows, lines, line, counted = [], [], 1, 0
    for offset, value in values:
        line, counted = line + text.count("\n", counted, offset), offset
        if not isinstance(value, dict):
            raise InputError(
                f'{source}:{line}: this row is not a JSON object. Write each as {{"question": "...", ...}}.'
            )
        _check_value(value, f"{source}:{line}")
        if value:
            rows.append(value)
            lines.append(line)
    return Table.of(rows, lines, source)


def _values(text: str, start: int, source: str) -> Iterator[tuple[int, Any]]:
    """Each value with its offset: the file's own from 0, else the members of the list or object that has begun."""
    at = start
    while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < len(text) and not (start and text[at] in "]}"):
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}:{error.lineno}: not valid JSON at column {error.colno} ({error.msg}). "
                "Look there and just above for a missing bracket, a stray comma, a comment or single quotes."
            ) from None
        except (KeyError, RecursionError, ValueError) as error:
            line = text.count("\n", 0, at) + 1
            twice = f'the key "{error.args[0]}" appears twice in one object. Keep one'
            causes = {KeyError: twice, ValueError: "a number has too many digits. Put quotes around it"}
            raise InputError(f"{source}:{line}: {causes.get(type(error), _DEEP)}.") from None
        yield at, value
        at = end


def _key_of_rows(document: dict[str, Any], source: str, wanted: frozenset[str]) -> str | None:
    """The key that holds the rows, or None when the object is itself the only row."""

    def hits(row: dict[str, Any]) -> int:
        return len(wanted.intersection(map(column_key, row)))

    lists = {k: hits(v[0]) for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    best = [key for key, count in lists.items() if count == max(lists.values())]
    if best and lists[best[0]] >= hits(document):
        if len(best) > 1:
            raise InputError(f"{source}: several keys hold rows ({', '.join(best[:8])}). Save each as its own file.")
        return best[0]
    sizes = {len(value) if isinstance(value, list | dict) else 0 for value in document.values()}
    if len(document) > 1 and len(sizes) == 1 and sizes.pop() > 1:
        raise InputError(
            f"{source}: the rows seem to be stored by column or by id. Save them as a list of objects "
            '(in pandas, orient="records").'
        )
    return next((key for key, value in document.items() if value == [] and not hits(document)), None)


def _check_value(value: object, place: str, depth: int = 0) -> None:
    if isinstance(value, str) and not value.isascii() and (half := _SURROGATE.search(value)):
        raise InputError(f"{place}: \\u{ord(half[0]):x} is half of a character that was cut. Delete it.")
    if isinstance(value, list | dict):
        if depth >= MAX_NESTING:
            raise InputError(f"{place}: {_DEEP}.")
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_value(item, place, depth + 1)
