"""Reading a table of people's ratings of outputs, or of their preferences between two."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from burnish.evals.data.columns import missing_column
from burnish.evals.data.rows import inputs_of, make_rows
from burnish.evals.readers import Table, column_key
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import as_text, labelled
from burnish.signatures.fields import fields_of, to_plain

Kind = Literal["ratings", "pass_fail", "preferences"]

_INPUTS = ("input", "prompt", "instruction", "question")
_OUTPUTS = ("output", "response", "answer", "completion")
_AUTHORS = ("model", "author", "generator")
_SIDES = (("1", "2"), ("a", "b"), ("0", "1"), ("first", "second"), ("left", "right"), ("chosen", "rejected"))
_TIES = ("tie", "tied", "draw", "equal", "same", "both", "neither", "none", "tiebothbad", "bothbad", "bothgood", "=")
_PASSES = ("pass", "passed", "yes", "y", "true", "good", "correct", "accept", "accepted", "ok", "up", "👍")
_FAILS = ("fail", "failed", "no", "n", "false", "bad", "incorrect", "wrong", "reject", "rejected", "down", "👎")
_SCALE_TOPS = (1, 2, 3, 5, 7, 10, 100)


@dataclass(frozen=True)
class Case:
    """One labelled row. `label` runs from 0 to 1: one answer's rating, or 1 where the first of two is better."""

    given: str
    answers: tuple[str, ...]
    label: float
    authors: tuple[str, ...] = ()


@dataclass(frozen=True)
class Labels:
    """`scale` is the lowest and highest possible rating. `blank` counts the rows that nobody labelled."""

    kind: Kind
    cases: list[Case]
    scale: tuple[float, float] | None
    blank: int


def _key(text: object) -> str:
    return re.sub(r"[_()]|\.0*$", "", column_key(str(text)))


def _text(cell: object) -> str:
    return "" if cell is None else as_text(to_plain(cell)) if isinstance(cell, list | dict) else str(cell)


class _Columns:
    """Finds columns whatever their case, spaces and underscores."""

    def __init__(self, names: Sequence[str]) -> None:
        self._by_key = {_key(name): name for name in names}

    def one(self, *names: str) -> str | None:
        return next((self._by_key[_key(name)] for name in names if _key(name) in self._by_key), None)

    def two(self, *stems: str) -> tuple[list[str], tuple[str, str]] | None:
        """Two columns such as output_1 and output_2, and the two words that tell them apart."""
        for stem in stems:
            for sides in _SIDES:
                found = [name for side in sides if (name := self.one(stem + side, side + stem))]
                if len(found) == 2:
                    return found, sides
        return None


def read_labels(
    table: Table,
    signature: Any,
    mapping: Mapping[str, str],
    column: str | None,
    scale: tuple[float, float] | None = None,
) -> Labels:
    """The labelled rows of `table`. Only columns named chosen and rejected need no label `column`."""
    inputs, outputs = fields_of(signature)
    found, everything = ", ".join(table.columns[:30]), _Columns(table.columns)
    label = column and everything.one(column)
    if column and not label:
        raise missing_column(table, column, "Name the labels in --labels.")
    sources = {item.name: everything.one(mapping.get(item.name, item.name), item.name) for item in inputs}
    if len(inputs) == 1:
        sources = {name: source or everything.one(*_INPUTS) for name, source in sources.items()}
    rest = _Columns([name for name in table.columns if name != label and name not in sources.values()])

    name = outputs[-1].name
    pair = rest.two(name, mapping.get(name, name), *_OUTPUTS, "text", "")
    single = {item.name: own for item in outputs if (own := rest.one(item.name, mapping.get(item.name, item.name)))}
    if not single and (other := rest.one(*_OUTPUTS)):
        single = {name: other}
    if not pair and not single:
        raise InputError(
            f'{table.source} has no output to judge (found: {found}). For ratings, name its column "{name}", '
            f'"output" or "response". For preferences, name two columns "{name}_1" and "{name}_2", "output_a" and '
            '"output_b", "A" and "B", or "chosen" and "rejected".'
        )
    if not label and not (pair and pair[1][0] == "chosen"):
        raise InputError(f"Name the column that holds people's labels in --labels ({table.source} has: {found}).")

    kept = [index for index, row in enumerate(table.rows) if not label or _text(row.get(label)).strip()]
    if not kept:
        raise InputError(f'{table.source} has no labels: "{label}" is empty. Fill it in, or name another column.')
    blank = len(table.rows) - len(kept)
    table = table.only(kept)
    rows = make_rows(table, signature, {key: source for key, source in sources.items() if source}, labels=False)

    kind: Kind = "preferences"
    if pair:
        values, scale = _preferences(table, label, *pair) if label else [1.0] * len(rows), None
        answers = [tuple(_text(row.get(side)) for side in pair[0]) for row in table.rows]
        writers = (rest.two(*_AUTHORS) or ([],))[0]
    else:
        values, scale = _ratings(table, str(label), scale)
        kind = "pass_fail" if set(values) == {0, 1} else "ratings"
        cells = [{field: _text(row.get(source)) for field, source in single.items()} for row in table.rows]
        answers = [(labelled(outputs, row) if len(row) > 1 else "".join(row.values()),) for row in cells]
        writers = [writer] if (writer := rest.one(*_AUTHORS)) else []
    cases = [
        Case(labelled(inputs, inputs_of(row)), answer, value, tuple(_text(raw.get(writer)) for writer in writers))
        for row, answer, value, raw in zip(rows, answers, values, table.rows, strict=True)
    ]
    return Labels(kind, cases, scale, blank)


def _preferences(table: Table, column: str, pair: list[str], sides: tuple[str, str]) -> list[float]:
    written = [_key(row[column]) for row in table.rows]
    words = dict.fromkeys(_TIES, 0.5) | {_key("0.5"): 0.5}
    if "0" in written and sides[0] != "0":
        if "2" not in written:
            raise InputError(
                f'{table.source}: "{column}" has 0, which could mean "{pair[0]}", "{pair[1]}" or a tie. '
                "Write 1 or 2 for the better output, or tie."
            )
        words["0"] = 0.5
    # The columns' own words come last, so that beside output_0 and output_1, "1" is the second.
    for both in (*(other for other in _SIDES if other[0] != "0" and sides[0] != "0"), ("a", "b"), sides):
        for side, value in zip(both, (1.0, 0.0), strict=True):
            words |= {stem + side: value for stem in ("", "model", "option", *_OUTPUTS)}
    words |= {_key(pair[0]): 1.0, _key(pair[1]): 0.0}
    for line, row, word in zip(table.lines, table.rows, written, strict=True):
        if word not in words:
            raise InputError(
                f'{table.source}:{line}: "{column}" has "{str(row[column])[:60]}", which names neither "{pair[0]}" '
                f'nor "{pair[1]}". Write {sides[0]} or {sides[1]}, A or B, the column\'s name, or tie.'
            )
    return [words[word] for word in written]


def _ratings(
    table: Table, column: str, scale: tuple[float, float] | None
) -> tuple[list[float], tuple[float, float] | None]:
    """Each rating as a share of its scale, and the scale, which words such as pass and fail do not have."""
    words = dict.fromkeys(_PASSES, 1.0) | dict.fromkeys(_FAILS, 0.0)
    in_words = any(_key(row[column]) in words for row in table.rows)
    values, stated = [], set()
    for line, row in zip(table.lines, table.rows, strict=True):
        place, cell = f'{table.source}:{line}: "{column}"', str(row[column]).strip()
        number = re.fullmatch(r"([-+]?\d{1,9}(?:[.,]\d+)?) ?(?:%|stars?|(?:/|out of) ?(\d{1,9}))?", cell)
        value = float(number[1].replace(",", ".")) if number else words.get(_key(cell))
        if value is None or (in_words and value not in (0, 1)):
            raise InputError(f'{place} has "{cell[:60]}". Write a number in every row, or pass or fail in every row.')
        if scale and not in_words and not scale[0] <= value <= scale[1]:
            raise InputError(f"{place} has {cell}, outside --scale {scale[0]:g} {scale[1]:g}. Mend one of them.")
        values.append(value)
        stated |= {float(number[2])} if number and number[2] else set()
    if len(set(values)) == 1:
        raise InputError(
            f'{table.source}: "{column}" is the same in every row, so it cannot tell a good judge from a bad one. '
            "Label some good outputs and some bad ones."
        )
    if in_words:
        return values, None
    low, high = scale or _usual_scale(min(values), max(*values, *stated))
    return [(value - low) / (high - low) for value in values], (low, high)


def _usual_scale(least: float, most: float) -> tuple[float, float]:
    """The smallest usual scale that holds the ratings: people seldom use both of its ends."""
    high = next((top for top in _SCALE_TOPS if top >= most), most)
    return min(math.floor(least), 1 if 1 < high <= 7 else 0), high
