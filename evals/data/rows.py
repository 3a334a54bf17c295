"""From a table's cells to typed rows."""

import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import dspy

from burnish.evals.data.columns import find_column, missing_column, with_paths
from burnish.evals.readers import Table, from_dataset, read_table
from burnish.runtime.cells import sent_cell, unpacked
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import IMAGE, Field, as_text
from burnish.runtime.replies.values import is_nullable, read_value
from burnish.signatures.fields import fields_of, lists_answers, to_plain, to_typed

# What stands between several labels in a cell, the surest first. NumPy prints a list with no commas.
LABEL_SEPARATORS = ("' '", "\n", "|", ";", ",", "+", "/", " ")


class Accepted(list[Any]):
    """A label that lists several right answers. `as_one` is that list as the text of a single label."""

    as_one: str | None = None


def from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def open_table(source: Any, base: Path, expected: list[str], encoding: str | None = None) -> Table:
    """A file, a `datasets.Dataset`, or a list of dicts or `dspy.Example`s."""
    if isinstance(source, str | Path):
        expected = [*expected, *(name.partition(".")[0] for name in expected)]
        return read_table(from_here(base / source), expected=expected, encoding=encoding)
    if hasattr(source, "column_names"):
        return from_dataset(source)
    if not (isinstance(source, list | tuple) and source and all(isinstance(r, Mapping | dspy.Example) for r in source)):
        raise InputError("Rows must be a file's path, a datasets.Dataset, or a list of at least one dict.")
    rows = [dict(row.items()) for row in source]
    return Table(list(dict.fromkeys(name for row in rows for name in row)), rows, list(range(1, len(rows) + 1)), "rows")


def where(row: Any) -> str:
    """A row's place, for messages."""
    return str(vars(row).get("_where") or f"the row {json.dumps(inputs_of(row), ensure_ascii=False)[:120]}")


def plain_text(value: Any) -> str:
    """A value as it is compared: without case and spacing."""
    return "" if value is None else " ".join(as_text(value).casefold().split())


def identity(row: Any) -> str:
    """What makes two rows duplicates: the same inputs, but for case and spacing."""
    values = [plain_text(v) if isinstance(v, str) else v for _, v in sorted(inputs_of(row).items())]
    return json.dumps(values, sort_keys=True)


def group_of(row: Any) -> str | None:
    """The name of a row's group: its value in the column that groups the rows, or its family's name."""
    group: str | None = vars(row).get("_group")
    return group


def family_of(row: Any) -> str | None:
    """The name that a row shares with its near-duplicates."""
    family: str | None = vars(row).get("_family")
    return family


def time_of(row: Any) -> float:
    """When a row was made, in seconds. One with no time is earlier than all others."""
    time: float | None = vars(row).get("_time")
    return -math.inf if time is None else time


def inputs_of(row: Any) -> dict[str, Any]:
    return {name: to_plain(value) for name, value in row.inputs().items()}


def with_labels(row: Any, labels: Mapping[str, Any]) -> Any:
    return row.copy(**labels).with_inputs(*row.inputs().keys())


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """An optional field's schema as the schema of its value, with a named enum spelled out."""
    options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    inner: dict[str, Any] = options[0] if len(options) == 1 else schema
    return schema["$defs"][inner["$ref"].rpartition("/")[2]] if "$ref" in inner else inner


def labels_in(cell: Any, separator: str) -> list[Any]:
    """The several labels in a cell: a list, Label Studio's `{"choices": [...]}`, or text with separators."""
    value = unpacked(cell)
    if isinstance(value, dict) and list(value) == ["choices"]:
        value = value["choices"]
    if isinstance(value, str):
        return [label for part in value.split(separator) if (label := part.strip(" \t\n[]{}'\""))]
    return value if isinstance(value, list) else [value]


def _option(cell: Any, options: list[Any], field: Field) -> Any:
    """The option that a text spells, whatever its case; else the cell."""
    if not isinstance(cell, str) or cell in options:
        return cell
    spellings = {name.partition(".")[2].casefold(): option for name, option in (field.members or {}).items()}
    spellings |= {as_text(option).casefold(): option for option in options}
    return cell.strip() if cell.strip() in options else spellings.get(cell.strip().casefold(), cell)


def _classes_of(field: Field) -> list[Any]:
    """The options of a field that holds a set of labels."""
    return list(_without_null(field.schema).get("items", {}).get("enum", ()))


def _typed(signature: Any, field: Field, cell: Any) -> Any:
    """A cell as its field's type. Unlike a model's reply, a cell must be the value and nothing more."""
    schema = _without_null(field.schema)
    cell = sent_cell(cell, field)
    if schema == {"type": "string"}:
        return as_text(to_plain(cell)) if isinstance(cell, list | dict | bool) else str(cell)
    if "enum" in schema:
        cell = _option(cell, schema["enum"], field)
    if classes := _classes_of(field):
        cuts = [[cell], *(labels_in(cell, separator) for separator in LABEL_SEPARATORS)]
        readings = ([_option(part, classes, field) for part in parts] for parts in cuts)
        cell = next((labels for labels in readings if all(label in classes for label in labels)), cell)
    try:
        return to_typed(signature, {field.name: cell})[field.name]
    except ValueError:
        is_container = any(option.get("type") in ("array", "object") for option in schema.get("anyOf", [schema]))
        if not (isinstance(cell, str) and is_container):
            raise
        return to_typed(signature, {field.name: read_value(unpacked(cell), field.schema)})[field.name]


def _label(signature: Any, field: Field, cell: Any) -> Any:
    answers = [item for item in cell if not _is_empty(item, field, False)] if lists_answers(cell, field) else []
    if not answers:
        return _typed(signature, field, cell)
    accepted = Accepted(_typed(signature, field, item) for item in answers)
    if _without_null(field.schema) == {"type": "string"}:
        accepted.as_one = _typed(signature, field, cell)
    return accepted


def _filled_keys(value: Any) -> set[str]:
    """The innermost keys of a value that hold anything."""
    if isinstance(value, list):
        return {key for item in value for key in _filled_keys(item)}
    pairs = value.items() if isinstance(value, dict) else ()
    return {key for name, item in pairs if item not in (None, "", [], {}) for key in _filled_keys(item) or [name]}


def _refuse_lost_keys(cell: Any, label: Any, field: Field, place: str) -> None:
    """Without the keys that its type omits, a label would give part of an answer the whole score."""
    if not (isinstance(label, str) or field.form or _classes_of(field)) and (keys := _filled_keys(unpacked(cell))):
        known = json.dumps([field.schema, to_plain(label)], ensure_ascii=False)
        if lost := sorted(key for key in keys if f"{json.dumps(key, ensure_ascii=False)}:" not in known):
            raise InputError(
                f"{place}: the label has keys that the schema of {field.name} lacks ({', '.join(lost)[:200]}). "
                "Add them to the schema, or remove them from the labels."
            )


def _is_empty(cell: Any, field: Field, is_input: bool) -> bool:
    """Blank text is a value only for a text input. An optional output with no accepted answer has none."""
    if cell == [] and not is_input:
        return is_nullable(field.schema) and lists_answers(cell, field)
    blank = isinstance(cell, str) and not cell.strip()
    return cell is None or (blank and not (is_input and field.schema == {"type": "string"}))


def labelled_part(
    table: Table, signature: Any, mapping: Mapping[str, str], warn: Callable[[str], None]
) -> Table | None:
    """The rows that have their labels, if any do. The hub withholds labels as a column of -1."""
    table = with_paths(table, mapping.values())
    outputs = [(item, column) for item in fields_of(signature)[1] if (column := find_column(table, item.name, mapping))]

    def has_label(cell: Any, field: Field) -> bool:
        cells = cell if lists_answers(cell, field) else [cell]
        return is_nullable(field.schema) or not all(_is_empty(item, field, False) for item in cells)

    withheld = not outputs or any(all(row.get(column) == -1 for row in table.rows) for _, column in outputs)
    kept = [i for i, row in enumerate(table.rows) if all(has_label(row.get(column), item) for item, column in outputs)]
    if withheld or not kept:
        return None
    if lost := len(table.rows) - len(kept):
        warn(f"{lost} rows of {table.source} have no label, and were left out.")
    return table.only(kept)


def make_rows(
    table: Table,
    signature: Any,
    mapping: Mapping[str, str],
    *,
    labels: bool,
    exact: bool = False,
    group: str | None = None,
) -> list[Any]:
    """Rows as `dspy.Example`s. Other columns stay on them for the metric; only inputs reach a program.

    With `labels`, at least one output needs a column, and no cell of it may be empty. With `exact`, a label
    that is not of its output's type is an error, since nothing could ever match it. `group` names a column
    or a field; a row with nothing there stands alone.
    """
    inputs, outputs = fields_of(signature)
    table = with_paths(table, [*mapping.values(), group or ""])
    columns = {item.name: find_column(table, item.name, mapping) for item in (*inputs, *outputs)}
    group_column = find_column(table, group, mapping) if group else None
    optional = {name for name, info in signature.input_fields.items() if not info.is_required()}
    needed = [item.name for item in inputs if item.name not in optional]
    if labels:
        mapped = [item.name for item in outputs if item.name in mapping]
        needed += mapped or ([] if any(columns[item.name] for item in outputs) else [outputs[-1].name])
    for name in needed:
        if columns[name] is None:
            raise missing_column(table, mapping.get(name, name))

    rows = []
    for cells, line in zip(table.rows, table.lines, strict=True):
        place = f"{table.source}:{line}"
        values = {name: cell for name, cell in cells.items() if name not in columns}
        for item in (*inputs, *outputs):
            column, is_input = columns[item.name], item.name in signature.input_fields
            cell: Any = cells.get(column) if column else None
            if _is_empty(cell, item, is_input):
                if column and is_nullable(item.schema):
                    values[item.name] = None
                elif labels and cell is not None and _classes_of(item):
                    values[item.name] = []
                elif column and item.name not in optional and (is_input or labels):
                    raise InputError(f'{place}: "{column}" is empty. Fill it in, or delete the row.')
                continue
            try:
                values[item.name] = (_typed if is_input else _label)(signature, item, cell)
            except ValueError:
                if is_input or exact:
                    schema = _without_null(item.schema)
                    other = "a URL, or a data: URL" if item.form == IMAGE else "its type"
                    kind = ", ".join(map(str, schema.get("enum", ()))) or schema.get("type", other)
                    raise InputError(
                        f'{place}: "{column}" has "{str(cell)[:60]}", but {item.name} takes: {kind}. '
                        "Mend the cell or the signature."
                    ) from None
                values[item.name] = Accepted(cell) if cell and lists_answers(cell, item) else cell
            if labels and not is_input:
                _refuse_lost_keys(cell, values[item.name], item, place)
        row = dspy.Example(values).with_inputs(*(name for name in signature.input_fields if name in values))
        row._where = place
        if group_column and (shared := cells.get(group_column)) is not None:
            row._group = plain_text(to_plain(shared)) or None
        rows.append(row)
    return rows
