"""`burnish init`: a commented task file, guessed from a data file's columns."""

import contextlib
import json
import keyword
import os
import re
from pathlib import Path
from typing import Any

from burnish.evals.readers import Table, column_key, read_table
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import RESERVED_INPUTS, RESERVED_OUTPUTS
from burnish.signatures.schemas import guess_schema

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
_MOST_KEYS = 30
_LABELS = (
    "label",
    "answer",
    "target",
    "output",
    "category",
    "class",
    "expected",
    "gold",
    "sentiment",
    "summary",
)

_TEMPLATE = """\
# A burnish task. `burnish check {file}` validates it, and calls no model.
name: {name}

# Inputs -> outputs, guessed from the columns. Types go after a colon: "text -> count: int".
signature: {signature}
{schemas}
# Say everything that a good answer needs: the plain program is the baseline, and gets only this.
instruction: {instruction}

data:
  path: {path}  # split by seed: 20% train, 40% validation, 40% test
{columns}
# exact_match | number | choice | f1 | coverage | judge | file.py:function
metric: {metric}
# A check sees no labels, so it can guide a loop in production. It is the surest way to a gain.
# check: checks.py:my_check  # f(inputs, outputs) -> bool, score, or (score, message)

models:
  task:
    model: {model}  # or openai/gpt-4o-mini, or a server's model with base_url
{base_url}    # api_key_env: MY_KEY
    # price: {{input: 0.15, output: 0.60}}  # dollars per million tokens
    max_tokens: {max_tokens}
  # feedback: openai/gpt-4o-mini  # a stronger critic; roles default to the task model

# Every key is optional, and a list of one value pins it.
# search:
#   programs: [direct, chain_of_thought, self_refine, prorefine]
#   iterations: [1, 2, 3, 4]
#   k: [10, 20, 40]
#   feedback: [actionable, generic, none]

# Hard caps on calls, tokens and usd. Part is held back for the final test.
budget: {{calls: 5000}}
seed: 0
"""


def _field_name(column: str, taken: set[str]) -> str:
    name = re.sub(r"\W+", "_", column_key(column)).strip("_") or "field"
    if not name.isidentifier() or keyword.iskeyword(name) or name in RESERVED_INPUTS | RESERVED_OUTPUTS:
        name = f"the_{name}"
    while name in taken:
        name += "_2"
    taken.add(name)
    return name


def _is_bookkeeping(column: str) -> bool:
    return bool(re.fullmatch(r"(?:.*_)?(?:id|index|uuid|timestamp)|source|created(?:_at)?|", column_key(column)))


def _output_kind(values: list[Any]) -> tuple[str, str, str]:
    """The output's type, its metric, and a line for the instruction."""
    texts = [as_text(value).strip() for value in values if value not in (None, "")]
    distinct = sorted(set(texts))
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return ": dict[str, Any]", "exact_match", f" Its keys are: {', '.join(list(keys)[:_MOST_KEYS])}."
    if all(isinstance(value, bool) for value in values):
        return ": bool", "exact_match", ""
    if all(isinstance(value, list) for value in values):
        return ": list[str]", "f1", ""
    if distinct and all(re.fullmatch(r"-?(?:0|[1-9][\d,]*)(?:\.\d+)?", text) for text in distinct):
        return "", "number", " End with the number."
    if (
        1 < len(distinct) <= min(20, len(texts) / 2)
        and len({text.casefold() for text in distinct}) == len(distinct)
        and max(map(len, distinct)) <= 40
    ):
        options = ", ".join(repr(text) for text in distinct)
        if "->" not in options:
            return f": Literal[{options}]", "exact_match", ""
    return "", "f1" if sum(len(text.split()) for text in texts) > 4 * len(texts) else "exact_match", ""


def _as_object(cell: Any) -> Any:
    """A spreadsheet holds an object as JSON text."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell) if isinstance(cell, str) and cell.lstrip().startswith("{") else cell
    return cell


def _files(table: Table, data: Path, out: Path, model: str, base_url: str | None) -> dict[Path, str]:
    """The task file, and a JSON Schema beside it if the labels are objects with keys in common."""
    columns = [column for column in table.columns if not _is_bookkeeping(column)] or table.columns
    label = next((column for name in _LABELS for column in columns if column_key(column) == name), columns[-1])
    taken: set[str] = set()
    fields = {_field_name(column, taken): column for column in columns if column != label or len(columns) == 1}
    inputs = list(fields)
    if len(columns) == 1:
        output, values, (kind, metric, hint) = (
            _field_name("answer", taken),
            [],
            ("", "judge  # there is no label column", ""),
        )
    else:
        output, values = _field_name(label, taken), [_as_object(row.get(label)) for row in table.rows]
        fields[output], (kind, metric, hint) = label, _output_kind(values)
    longest = max((len(str(value)) for value in values), default=600)

    def quoted(text: str) -> str:
        return json.dumps(text, ensure_ascii=not text.isprintable())

    files, schema = {}, guess_schema(values)
    schemas = f"# schemas: {{{output}: my.schema.json}}  # an output's JSON Schema"
    if schema.get("required") and len(schema["properties"]) <= _MOST_KEYS:
        beside, kind, hint = out.with_name(f"{output}.schema.json"), "", ""
        schemas = f"schemas:\n  {output}: {quoted(beside.name)}  # the output's JSON Schema"
        if not beside.exists():  # else it is the user's own
            files[beside] = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
    mapped = [f"    {name}: {quoted(column)}\n" for name, column in fields.items() if name != column]
    files[out] = _TEMPLATE.format(
        schemas=schemas,
        file=quoted(out.name)[1:-1],
        name=quoted(data.stem),
        signature=quoted(f"{', '.join(inputs)} -> {output}{kind}"),
        instruction=quoted(f"Read the {' and the '.join(inputs)}, and give the {output}.{hint}".replace("_", " ")),
        path=quoted(Path(os.path.relpath(data.resolve(), out.resolve().parent)).as_posix()),
        columns="".join(["  columns:  # field: column\n", *mapped]) if mapped else "",
        metric=metric,
        model=quoted(model),
        base_url=f"    base_url: {quoted(base_url)}\n" if base_url else "    # base_url: http://127.0.0.1:8000/v1\n",
        max_tokens=max(200 if metric == "number" else 100, longest // 2),
    )
    return files


def write_task(
    data: Path, out: Path, *, model: str | None = None, base_url: str | None = None, force: bool = False
) -> list[Path]:
    table = read_table(data)
    if out.exists() and not force:
        raise InputError(f"{out} exists already. Choose another --out, or pass --force to replace it.")
    files = _files(table, data, out, model or DEFAULT_MODEL, base_url)
    for path, text in files.items():
        write_atomically(path, text)
    return list(files)
