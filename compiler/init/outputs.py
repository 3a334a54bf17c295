"""The output's type and metric, guessed from its labels."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from burnish.init.columns import MOST_KEYS, Column, plain_text
from burnish.runtime.prompts import as_text
from burnish.signatures.schemas import Schema, guess_schema

_MOST_CLASSES = 500  # hosted models refuse a much longer enum
_LONGEST_CLASS = 80
_ACCEPTED = re.compile(r".*(?:answer|alias|accept|ideal|reference|target|truth|gold).*")
_CLASS = re.compile(r"(?:.*_)?(?:label|class|category|intent|sentiment|rating|stars)(?:_id)?")
_NUMBER = r"-?(?:0|[1-9][\d,]*)(?:\.\d+)?"


@dataclass(frozen=True)
class Output:
    """`kind` is the type in the signature, unless there is a `schema`. `step` follows the label's path.

    `hint` joins the instruction, and `note` is a guess that the user should check.
    """

    metric: str
    kind: str = ""
    schema: Schema | None = None
    step: str = ""
    hint: str = ""
    note: str = ""
    lettered: Column | None = None


def guess_output(label: Column | None, inputs: list[Column]) -> Output:
    if label is None:
        return Output("judge", note="There is no label column, so a model will judge the answers.")
    if option := _option(label, inputs):
        return option
    if label.holds(dict) or (label.holds(list) and any(isinstance(v, list | dict) for row in label.given for v in row)):
        return _structure(label.given)
    if any(isinstance(value, list) for value in label.given) and not any(isinstance(v, dict) for v in label.given):
        return _several(label)
    if label.holds(bool):
        return Output("exact_match", "bool")
    return _single(label, [as_text(cell) for cell, text in zip(label.cells, label.texts, strict=True) if text])


def _one_of(options: list[Any], metric: str = "exact_match") -> Output:
    if any("->" in str(option) for option in options):  # DSPy splits a signature there
        return Output(metric, schema={"enum": options, "type": "string"})
    return Output(metric, f"Literal[{', '.join(map(repr, options))}]")


def _classes(texts: list[str]) -> list[str] | None:
    """The commonest spelling of each label, if labels recur so often that few can be missing."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        spellings[text.strip().casefold()][text.strip()] += 1
    seen_once = sum(found.total() == 1 for found in spellings.values())
    most = _MOST_CLASSES if seen_once <= len(texts) / 20 else 20
    if not 1 < len(spellings) <= min(most, len(texts) / 2):
        return None
    names = sorted(found.most_common(1)[0][0] for found in spellings.values())
    return names if all(len(name) <= _LONGEST_CLASS and "\n" not in name for name in names) else None


def _single(label: Column, texts: list[str]) -> Output:
    classes = _classes(texts)
    if classes and _CLASS.fullmatch(label.key) and all(re.fullmatch(r"0|-?[1-9]\d*", name) for name in classes):
        note = f"The values of {label.path} are numbers. Say in the instruction what each one means."
        return replace(_one_of(sorted(map(int, classes))), note=note)
    if all(re.fullmatch(rf"(?s)(?:.*####)?\s*{_NUMBER}\s*", text) for text in texts):
        return Output("number", hint="End with the number.")
    if classes:
        return _one_of(classes)
    return Output("f1" if sum(len(text.split()) for text in texts) > 4 * len(texts) else "exact_match")


def _several(label: Column) -> Output:
    """A list is the whole answer, or the answers that are accepted. Only its name, or rows with no list, can tell."""
    items = [item for value in label.given for item in (value if isinstance(value, list) else [value])]
    texts = [as_text(item) for item in items if plain_text(item)]
    if texts and not label.turn and (_ACCEPTED.fullmatch(label.key) or not label.holds(list)):
        note = f"Any item of {label.path} counts as right. If all are wanted, give the output the type list[str]."
        return replace(_single(label, texts), step=".list", note=note)
    if not label.holds(list):
        return Output("f1")
    if not all(isinstance(item, str) for item in items):
        return Output("f1", schema=guess_schema(label.given))
    classes = _classes(texts)
    closed = _one_of(classes).kind if classes and set(items) == set(classes) else ""
    return Output("f1", f"list[{closed or 'str'}]")


def _structure(values: list[Any]) -> Output:
    schema = guess_schema(values)
    if schema["type"] == "array":
        return Output("f1", schema=schema)
    keys = schema["properties"]
    metric = "field_f1" if len(keys) > 1 else "exact_match"
    if 0 < len(keys) <= MOST_KEYS and (schema["required"] or 2 * len(keys) <= sum(map(len, values))):
        return Output(metric, schema=schema)
    return Output(metric, "dict[str, Any]")


def _option(label: Column, inputs: list[Column]) -> Output | None:
    """For a label that picks one of its row's options: by its mark, its text or its position."""
    column = next((item for item in inputs if item.options), None)
    spread = [item for item in inputs if re.fullmatch(r"(?:op|(?:option|choice|answer)_?)?[a-j]", item.key)]
    if column and column.options:
        options = column.options
    elif len(spread) > 2 and ascii_uppercase.startswith("".join(item.key[-1].upper() for item in spread)):
        options = [[(item.key[-1].upper(), item.texts[row]) for item in spread] for row in range(len(label.cells))]
    else:
        return None
    rows = [(text, own) for text, own in zip(label.texts, options, strict=True) if text]
    marks = list(dict.fromkeys(mark for own in options for mark, _ in own))
    by_mark = replace(_one_of(marks), lettered=column)
    if all(text in [mark.casefold() for mark, _ in own] for text, own in rows):
        return by_mark
    if all(text in [plain_text(option) for _, option in own] for text, own in rows):
        return Output("exact_match", hint="Reply with the text of one option.")
    if not (ascii_uppercase.startswith("".join(marks)) and all(re.fullmatch(r"\d\d?(?:\.0+)?", t) for t, _ in rows)):
        return None
    firsts = [first for first in (0, 1) if all(0 <= float(text) - first < len(own) for text, own in rows)]
    if not firsts:
        return None
    note = f"{label.path} is read as a position counted from 0. If it counts from 1, write letter_from_1."
    return replace(by_mark, step=f".letter_from_{firsts[0]}", note=note if len(firsts) > 1 else "")
