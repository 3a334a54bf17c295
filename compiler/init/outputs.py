"""The output's type and metric, guessed from its labels."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from burnish.evals.data.rows import LABEL_SEPARATORS, labels_in, plain_text
from burnish.init import names
from burnish.init.columns import MOST_KEYS, Column
from burnish.runtime.prompts import as_text
from burnish.signatures.schemas import Schema, guess_schema

_MOST_CLASSES = 500  # hosted models refuse a much longer enum
_LONGEST_CLASS = 80
_WHOLE = r"0|-?[1-9]\d*"
_NUMBER = r"-?(?:(?:0|[1-9]\d*)(?:[.,]\d+)?|\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,3}(?:\.\d{3})+,\d+)"
_SYMBOL = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]|^(?!NO|OK)[A-Z]{2}$")  # its case is no matter of style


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


def _one_of(options: list[Any]) -> Output:
    if any("->" in str(option) for option in options):  # DSPy splits a signature there
        return Output("exact_match", schema={"enum": options, "type": "string"})
    return Output("exact_match", f"Literal[{', '.join(map(repr, options))}]")


def _classes(label: Column, texts: list[str]) -> list[Any] | None:
    """The labels in their common spellings, if they recur so often that few can be missing."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        spellings[text.strip().casefold()][text.strip()] += 1
    is_complete = 20 * sum(found.total() == 1 for found in spellings.values()) <= len(texts)
    if label.is_named(names.TRUTH, names.ANSWER) and not label.is_named(names.CLASS):  # answers recur now and then
        most = min(_MOST_CLASSES if is_complete else 5, len(texts) // 4)
    else:
        most = min(_MOST_CLASSES if is_complete else 20, len(texts) // 2)
    classes = []
    for found in spellings.values():
        common = [name for name, count in found.most_common() if 5 * count >= found.total()] or list(found)
        classes += common if any(map(_SYMBOL.search, common)) else common[:1]
    if not 1 < len(classes) <= most or any(len(name) > _LONGEST_CLASS or "\n" in name for name in classes):
        return None
    return sorted(map(int, classes)) if all(re.fullmatch(_WHOLE, name) for name in classes) else sorted(classes)


def _is_copied(rows: list[list[Any]], inputs: list[Column]) -> bool:
    """Whether most answers are pieces of their rows' inputs."""
    found = [any(plain_text(own[0]) in item.texts[row] for item in inputs) for row, own in enumerate(rows) if own]
    return 2 * sum(found) > len(found)


def _answers(label: Column) -> list[list[Any]]:
    """Each row's answers as a list."""
    return [value if isinstance(value, list) else [] if value is None else [value] for value in label.values]


def _single(label: Column, inputs: list[Column]) -> Output:
    """For one answer a row. It counts once for each different input, so that copies of a row make no class."""
    cells = ["" if cell is None else as_text(cell) for cell in label.cells]
    rows = dict.fromkeys(zip(cells, *(item.texts for item in inputs), strict=True))
    texts = [text for text, *_ in rows if text.strip()]
    classes = _classes(label, texts)
    if classes and isinstance(classes[0], int) and label.is_named(names.CLASS, "(?:.*_)?(?:stars|id)"):
        return replace(_one_of(classes), note=f"{label.path} holds numbers. Say in the instruction what each means.")
    if all(re.fullmatch(rf"(?s)(?:.*####)?\s*{_NUMBER}\s*", text) for text in texts):
        return Output("number", hint="End with the number.")
    if classes:
        return _one_of(classes)
    return Output("f1" if sum(len(text.split()) for text in texts) > 4 * len(texts) else "exact_match")


def _accepted(label: Column, inputs: list[Column]) -> Output | None:
    """For a list of answers, any of which is right. Under a singular name, its items must be spellings of one."""
    rows = _answers(label)
    items = [item for row in rows for item in row]
    if not any(isinstance(value, list) for value in label.given) or any(isinstance(v, list | dict) for v in items):
        return None
    alike = [bool(set.intersection(*(set(plain_text(item).split()) for item in row))) for row in rows if row]
    are_spellings = 2 * sum(alike) > len(alike) and all(isinstance(item, str) for item in items)
    is_answer = label.is_named(names.TRUTH, "answer|reference") and not _label_set(label, inputs)
    if not (label.is_named(names.ACCEPTED) or (is_answer and are_spellings)):
        return None
    firsts = Column(label.path, label.name, [row[0] if row else None for row in rows])
    is_closed = set(map(plain_text, items)) <= set(firsts.texts)
    output = found if not (found := _single(firsts, inputs)).kind or is_closed else Output("exact_match")
    note = f"Any item of {label.path} counts as right. If all are wanted, give the output the type list[str]."
    return replace(output, step=".list", note=note)


def _label_set(label: Column, inputs: list[Column]) -> Output | None:
    """For several classes a row, as a list or with separators between them."""
    is_plural = label.is_named(r"(?!class$).*s")
    for separator in LABEL_SEPARATORS if is_plural else LABEL_SEPARATORS[:5]:
        rows = [[] if value is None else labels_in(value, separator) for value in label.values]
        items = [item for row in rows for item in row]
        if not all(isinstance(item, str) or type(item) is int for item in items):
            return None
        if any(len(set(row)) < len(row) for row in rows) or not (classes := _classes(label, list(map(str, items)))):
            continue
        # "Yes, partly" is one class, and 3,5 one number. In a set, an item that follows one may also come first.
        moves = {item for row in rows for item in row[1:]} & {row[0] for row in rows if row}
        is_named = label.is_named(names.CLASS) or (is_plural and not label.is_named(names.ANSWER))
        is_free = isinstance(classes[0], str) and len({len(row) for row in rows}) > 1 and not _is_copied(rows, inputs)
        if (moves or not label.holds(str | int)) and (is_named or is_free) and (kind := _one_of(classes).kind):
            return Output("f1", f"list[{kind}]", hint="Give all that apply.")
    return None


def _structure(label: Column, inputs: list[Column]) -> Output | None:
    """For an object or a list that is the answer as a whole."""
    if label.holds(list):
        repeats = any(len(set(map(str, row))) < len(row) for row in label.given)
        metric = "exact_match" if repeats or label.is_named(names.TRUTH, names.ANSWER) else "f1"  # f1 ignores order
        schema = guess_schema(label.given)
        if schema["items"] == {"type": "string"}:
            return Output(metric, "list[str]")
        return Output("f1" if schema["items"].get("type") == "object" else metric, schema=schema)
    if not label.holds(dict):
        return Output("exact_match", "bool") if label.holds(bool) else None
    schema = guess_schema(label.given)
    keys = schema["properties"]
    metric = "field_f1" if len(keys) > 1 else "exact_match"
    if 0 < len(keys) <= MOST_KEYS and (schema["required"] or 2 * len(keys) <= sum(map(len, label.given))):
        return Output(metric, schema=schema)
    return Output(metric, "dict[str, Any]")


def _option(label: Column, inputs: list[Column]) -> Output | None:
    """For a label that picks one of its row's options: by its mark, its text or its position."""
    column = next((item for item in inputs if item.options), None)
    spread = [item for item in inputs if item.is_named(names.OPTION)]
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


def _query(label: Column, inputs: list[Column]) -> Output | None:
    step = ".list" if any(isinstance(value, list) for value in label.given) else ""
    return Output("sql", step=step, hint="Reply with only one SQLite query.") if label.is_sql else None


def guess_output(label: Column | None, inputs: list[Column], others: list[Column]) -> Output:
    """`others` are the table's other columns."""
    if label is None:
        return Output("judge", note="There is no label column, so a model will judge the answers.")
    kinds = (_query, _option, _accepted, _label_set, _structure, _single)  # the first that knows a label describes it
    output = next(found for kind in kinds if (found := kind(label, inputs)))
    if output.kind or output.schema or all(label.texts):
        return output
    # A blank is "no answer" if the file says so, or if answers are copied from a text that may lack one.
    blanks = [not text for text in label.texts]
    is_flagged = any(len(set(item.texts)) == len(set(zip(item.texts, blanks, strict=True))) == 2 for item in others)
    is_absent = blanks != sorted(blanks) and _is_copied(_answers(label), inputs)
    if not ((output.step and [] in label.values) or is_flagged or is_absent):
        return output
    note = f"A blank {label.path} means that there is no answer. If it means no label, set data.skip_unlabelled."
    return Output("exact_match", "str | None", step=output.step, hint="If there is no answer, reply null.", note=note)
