"""Prompts as data, and how they become chat messages."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .chat import Message, Request

# The refine role's extra input: pairs of an earlier draft and the feedback on it, oldest first.
HISTORY = "earlier_drafts"


@dataclass(frozen=True)
class Field:
    """An input or output; `schema` is the JSON Schema of its value."""

    name: str
    schema: dict[str, Any]
    description: str = ""

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").strip().capitalize()


@dataclass(frozen=True)
class Prompt:
    """Everything that one role is told, and the role in the task file's `models` that answers it."""

    instruction: str
    inputs: list[Field]
    outputs: list[Field]
    demos: list[dict[str, Any]] = field(default_factory=list)
    max_tokens: int = 512
    temperature: float = 0.0
    model: str = "task"


@dataclass(frozen=True)
class Step:
    """A call that a loop asks for. Unset settings are those of the role's prompt.

    `prefix` is text that the reply continues. A `partial` step makes or reads a cut-off draft.
    """

    role: str
    inputs: dict[str, Any]
    instruction: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    sample: int = 0
    prefix: str = ""
    partial: bool = False


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def labelled(fields: Sequence[Field], values: Mapping[str, Any]) -> str:
    return "\n".join(f"{item.label}: {as_text(values[item.name])}" for item in fields if item.name in values)


def output_text(fields: Sequence[Field], values: Mapping[str, Any]) -> str:
    """Outputs as the model is asked to write them."""
    return as_text(values[fields[0].name]) if len(fields) == 1 else labelled(fields, values)


def shape_of(item: Field) -> str:
    """What the model is told about an output's form."""
    schema, kind = item.schema, item.schema.get("type")
    if "enum" in schema:
        shape = "one of: " + ", ".join(as_text(option) for option in schema["enum"])
    elif kind in ("integer", "number"):
        shape = "a whole number" if kind == "integer" else "a number"
        if "minimum" in schema and "maximum" in schema:
            shape += f" from {schema['minimum']} to {schema['maximum']}"
    elif kind == "boolean":
        shape = "yes or no"
    elif kind == "array" and schema.get("items", {}) == {"type": "string"}:
        shape = "a JSON list of strings"
    elif kind == "string" or not schema:
        shape = ""
    else:
        shape = "JSON that fits this schema: " + json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
    return "; ".join(part for part in (item.description, shape) if part)


def format_note(prompt: Prompt) -> str:
    """How to read and write the fields. It stays apart from the instruction, so no rewrite can lose it."""
    lines = [f"{item.label}: {item.description}" for item in prompt.inputs if item.description]
    if len(prompt.outputs) > 1:
        lines.append("Reply in this form:")
        lines += [f"{item.label}: <{shape_of(item) or 'text'}>" for item in prompt.outputs]
    elif shape := shape_of(prompt.outputs[0]):
        lines.append(f"Reply with only this: {shape}")
    return "\n".join(lines)


def _turns(prompt: Prompt, values: Mapping[str, Any], ask_again: str) -> list[Message]:
    turns = [{"role": "user", "content": labelled(prompt.inputs, values)}]
    for draft, feedback in values.get(HISTORY, ()):
        turns.append({"role": "assistant", "content": draft})
        turns.append({"role": "user", "content": f"{feedback} {ask_again}".strip()})
    return turns


def build_request(prompts: Mapping[str, Prompt], step: Step) -> Request:
    """The request for a step. A rewrite continues the draft's conversation, so servers reuse its prefix."""
    prompt = prompts[step.role]
    lead = prompts["draft"] if step.role == "refine" else prompt
    instruction = lead.instruction if step.instruction is None else step.instruction
    system = "\n\n".join(part for part in (instruction, format_note(lead)) if part)
    messages = [{"role": "system", "content": system}] if system else []
    for demo in lead.demos if lead is prompt else [*lead.demos, *prompt.demos]:
        messages += _turns(lead, demo, prompt.instruction)
        messages.append({"role": "assistant", "content": output_text(lead.outputs, demo)})
    messages += _turns(lead, step.inputs, prompt.instruction)
    if step.prefix:
        messages.append({"role": "assistant", "content": step.prefix})
        messages.append({"role": "user", "content": "Go on from exactly where you stopped."})
    schema = lead.outputs[0].schema
    constrained = len(lead.outputs) == 1 and "properties" in schema and not step.prefix
    return Request(
        messages,
        min(step.max_tokens or prompt.max_tokens, prompt.max_tokens),
        prompt.temperature if step.temperature is None else step.temperature,
        step.sample,
        schema if constrained else None,
    )
