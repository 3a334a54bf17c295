"""From a table to the keys of a task."""

import keyword
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import dspy

from burnish.evals.readers import Table
from burnish.init import names
from burnish.init.columns import Column
from burnish.init.databases import guess_database
from burnish.init.outputs import guess_output
from burnish.init.roles import Roles
from burnish.runtime.errors import InputError
from burnish.signatures.fields import RESERVED_INPUTS, RESERVED_OUTPUTS
from burnish.signatures.schemas import Schema

_TURN_NAMES = {"system": "system", "user": "message", "assistant": "answer"}
_LABEL_NAMES = {"answers": "answer", "answer_key": "answer", "correct": "answer", "ideal": "answer"}
_IMAGE = re.compile(r"(?i)data:image/|https?://\S+\.(?:png|jpe?g|gif|webp)(?:\?\S*)?$")
_ASSERTION = re.compile(
    r"(?:not-)?(?:(?:i?contains[\w-]*|equals|regex|starts-with|similar|llm-rubric|factuality)(?:\(.*\))?:|is-json)"
)


class Draft(NamedTuple):
    """What a task file will say. `prompt` has the user's own turns, and `database` is that of a SQL task."""

    signature: str
    output: str
    metric: str
    time: str | None
    schema: Schema | None = None
    instruction: str = ""
    prompt: dict[str, str] = {}
    columns: dict[str, str] = {}
    skip_unlabelled: bool = False
    every_turn: bool = False
    notes: list[str] = []
    database: str | None = None
    limit: dict[str, int] = {}
    calls: int = 5000
    context: int | None = None

    @property
    def schema_file(self) -> str:
        return f"{self.output}.schema.json"


def _field_name(key: str, taken: set[str]) -> str:
    name = re.sub(r"\W+", "_", key).strip("_") or "field"
    is_kept = name in RESERVED_INPUTS | RESERVED_OUTPUTS or keyword.iskeyword(name) or hasattr(dspy.Signature, name)
    if is_kept or not name.isidentifier():
        name = "the_" + "".join(letter for letter in name if f"a{letter}".isidentifier())
    name = next(free for free in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 2))) if free not in taken)
    taken.add(name)
    return name


def _declared(name: str, column: Column) -> str:
    """An input as the signature has it."""
    kind = "dspy.Image" if all(_IMAGE.match(str(value)) for value in column.given) else "str"
    return f"{name}: {kind} | None" if None in column.cells else f"{name}: {kind}".removesuffix(": str")


def _turn(column: Column, inputs: list[Column]) -> str:
    """The turn of a chat that an input is. A system prompt may have a column of its own."""
    is_system = column.is_named(names.SYSTEM) and column.holds(str) and None not in column.cells
    return column.turn or ("system" if is_system and any(item.turn for item in inputs) else "")


def _chat_prompt(turns: list[tuple[str, str]], shared: Column | None) -> dict[str, str]:
    """The templates that give back each chat as it was sent. `turns` pairs each turn with its field."""
    templates = {turn: f"{{{key}}}" for turn, key in sorted(turns)}
    if shared:
        templates = {"system": re.sub("[{}]", r"\g<0>\g<0>", shared.cells[0])} | templates
    is_whole = len(templates) == len(turns) + bool(shared) and templates.keys() - {"system"} == {"user"}
    return templates if is_whole else {}


def _refuse_assertions(table: Table) -> None:
    for name in table.columns:
        cells = (str(row.get(name)) for row in table.rows)
        if name == "assert" or ("expected" in name.casefold() and any(map(_ASSERTION.match, cells))):
            raise InputError(
                f'{table.source}: "{name}" holds assertions, such as contains: or llm-rubric:, and not answers. '
                "Put the bare answers in its place, or write the assertions as a metric."
            )


def draft_task(table: Table, label_name: str | None, input_names: Sequence[str], folder: Path, base: Path) -> Draft:
    """`folder` holds the rows, and `base` the task file."""
    if label_name is None or "expected" in label_name:
        _refuse_assertions(table)
    roles, taken = Roles(table, label_name, input_names), set[str]()
    label, turns = roles.label, {item: _turn(item, roles.inputs) for item in roles.inputs}
    guess = guess_output(label, roles.inputs, [c for c in roles.columns if not (label and c.is_inside(label))])
    shared = next((c for c in turns if turns[c] == "system" and len(set(c.cells)) == 1 and len(turns) > 1), None)
    inputs = {_field_name(_TURN_NAMES.get(turns[c], c.key), taken): c for c in roles.inputs if c is not shared}
    database, path = guess_database(roles.columns, folder, base) if guess.metric == "sql" else None, None
    if database:
        guess, path = replace(guess, hint=f"{guess.hint} {database.tables}".strip(), note=database.note), database.path
        if column := database.column:
            key = next((it for it in inputs if inputs[it].path == column.path), "") or _field_name(column.key, taken)
            inputs[key], turns[column], path = column, "", path.replace("{db}", f"{{{key}}}")
    output = _field_name("answer" if label is None or label.turn else _LABEL_NAMES.get(label.key, label.key), taken)
    is_reply = label is None or label.turn or label.is_named(names.TRUTH, names.ANSWER)
    prompt = _chat_prompt([(turns[c], key) for key, c in inputs.items()], shared) if is_reply or shared else {}

    paths = {key: item.path + (".lettered" if item is guess.lettered else "") for key, item in inputs.items()}
    paths |= {output: label.path + guess.step} if label else {}
    typed = [_declared(key, item) for key, item in inputs.items()]
    asked = f"Read the {', the '.join(inputs)}, and give the {output}.".replace("_", " ")
    unlabelled = label.values if label and not guess.kind.endswith("| None") else []
    if label and guess.kind.startswith("list[Literal") and label.holds(str | int):  # a blank is the empty set
        unlabelled = label.cells
    return Draft(
        signature=f"{', '.join(typed)} -> {output}" + (f": {guess.kind}" if guess.kind else ""),
        output=output,
        schema=guess.schema,
        instruction=" ".join(filter(None, [shared.cells[0] if shared else "", asked, guess.hint])),
        prompt=prompt,
        columns={key: path for key, path in paths.items() if key != path},
        skip_unlabelled=None in unlabelled or ([] in unlabelled and bool(guess.step)),
        metric=guess.metric,
        time=roles.time,
        database=path,
        notes=[*roles.notes, *filter(None, [guess.note])],
    )
