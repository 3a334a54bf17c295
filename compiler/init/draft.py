"""From the columns' roles to the keys of a task."""

import keyword
import re
from dataclasses import dataclass

import dspy

from burnish.init.columns import Column
from burnish.init.outputs import guess_output
from burnish.init.roles import Roles
from burnish.runtime.messages import estimate_tokens
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import RESERVED_INPUTS, RESERVED_OUTPUTS
from burnish.signatures.schemas import Schema

_TURN_NAMES = {"system": "system", "user": "message", "assistant": "answer"}
_LABEL_NAMES = {"answers": "answer", "answer_key": "answer", "correct": "answer", "ideal": "answer"}


@dataclass(frozen=True)
class Draft:
    """`prompt` has the turns of the user's own prompt, if the rows are chats."""

    name: str
    signature: str
    output: str
    schema: Schema | None
    instruction: str
    prompt: dict[str, str]
    columns: dict[str, str]
    skip_unlabelled: bool
    metric: str
    max_tokens: int
    notes: list[str]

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


def _shared_system(inputs: list[Column]) -> Column | None:
    return next((item for item in inputs if item.turn == "system" and len(set(item.cells)) == 1), None)


def _chat_prompt(fields: dict[str, Column], shared: Column | None) -> dict[str, str]:
    """The templates that give back each chat as it was sent."""
    turns = {column.turn or "": f"{{{name}}}" for name, column in fields.items()}
    if len(turns) < len(fields) or turns.keys() - {"system"} != {"user"}:
        return {}
    return ({"system": re.sub("[{}]", r"\g<0>\g<0>", shared.cells[0])} if shared else {}) | turns


def draft_task(name: str, roles: Roles) -> Draft:
    label, guess, taken = roles.label, guess_output(roles.label, roles.inputs), set[str]()
    is_reply = label is None or label.turn or not any(item.turn for item in roles.inputs) or label.key == "ideal"
    shared = _shared_system(roles.inputs) if len(roles.inputs) > 1 else None
    inputs = {_field_name(_TURN_NAMES.get(c.turn or "", c.key), taken): c for c in roles.inputs if c is not shared}
    key = "answer" if label is None or label.turn else _LABEL_NAMES.get(label.key, label.key)
    output = _field_name(key, taken)
    prompt = _chat_prompt(inputs, shared) if is_reply or shared else {}

    paths = {field: item.path + (".lettered" if item is guess.lettered else "") for field, item in inputs.items()}
    paths |= {output: label.path + guess.step} if label else {}
    typed = [f"{field}: str | None" if None in item.cells else field for field, item in inputs.items()]
    asked = f"Read the {', the '.join(inputs)}, and give the {output}.".replace("_", " ")
    longest = max((estimate_tokens(as_text(cell)) for cell in label.cells), default=0) if label else 150
    return Draft(
        name=name,
        signature=f"{', '.join(typed)} -> {output}" + (f": {guess.kind}" if guess.kind else ""),
        output=output,
        schema=guess.schema,
        instruction=" ".join(filter(None, [shared.cells[0] if shared else "", asked, guess.hint])),
        prompt=prompt,
        columns={field: path for field, path in paths.items() if field != path},
        skip_unlabelled=label is not None and any(v is None or (v == [] and bool(guess.step)) for v in label.values),
        metric=guess.metric,
        max_tokens=max(200 if guess.metric == "number" else 100, 2 * longest),
        notes=[guess.note] if guess.note else [],
    )
