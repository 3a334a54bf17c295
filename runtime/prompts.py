"""Prompts as data, and how they become chat messages."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from burnish.runtime.chat import (
    NEXT_TURN,
    SYSTEM_ROLES,
    demos_text,
    feedback_turns,
    transcript,
    turn_text,
    with_guidance,
    with_text,
)
from burnish.runtime.constraints import is_closed, is_label, is_object, object_schema
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Message, Request, parts_of, size_of, text_of, turn
from burnish.runtime.neighbours import Pool
from burnish.runtime.user_prompt import UserPrompt, fill_turns, placeholders
from burnish.runtime.weights import Weights

# The refine role's extra input: pairs of an earlier draft and the feedback on it, oldest first.
HISTORY = "earlier_drafts"
# A schema's `format`, for the fields that are sent as more than text: a chat task's, and DSPy's own types.
MESSAGES, TURN, TOOLS = "chat-messages", "chat-turn", "chat-tools"
IMAGE, EARLIER_TURNS, TOOL_CALLS = "chat-image", "chat-history", "chat-tool-calls"

# What a critic of a turn is told. One that is left to itself faults every turn that makes no call.
_JUDGING_CALLS = (
    "A call must have each argument that the user gave, in the form that the tool describes, and no invented value. "
    "Where no tool fits the request, making no call is right."
)
_LEAST_CACHED = 1000  # characters, below which no provider caches a prompt


@dataclass(frozen=True)
class Field:
    """An input or output; `schema` is the JSON Schema of its value.

    `members` has the value of each Enum member in its type, by a name such as `Tone.CALM`, which a schema loses.
    `request` asks for an output at the end of the turn, since a small model obeys the last instruction that it read.
    """

    name: str
    schema: dict[str, Any]
    description: str = ""
    members: dict[str, Any] = field(default_factory=dict)
    request: str = ""

    @property
    def label(self) -> str:
        return self.name.replace("_", " ").strip().capitalize()

    @property
    def form(self) -> str:
        """How it is sent, if not as text."""
        form = str(self.schema.get("format"))
        return form if form.startswith("chat-") else ""

    def shown(self, value: Any) -> str:
        """Its value as text."""
        if self.form == TOOLS:
            return as_text([tool["function"] for tool in value])
        if self.form in (MESSAGES, TURN):
            return transcript(value) if self.form == MESSAGES else turn_text(value)
        return "[image]" if self.form == IMAGE else as_text(value)


@dataclass(frozen=True)
class Prompt:
    """Everything that one role is told, and the role in the task file's `models` that answers it.

    If it is `constrained`, the server is held to a closed answer's schema. A `template` is the user's own prompt.
    `shots` rows of the `pool` are demos for each query; with `narrow`, only their labels are `offered`.
    `options` and `cache_marks` are those of its requests. All of a chat task's rows open with `shared` characters.
    """

    instruction: str
    inputs: list[Field]
    outputs: list[Field]
    demos: list[dict[str, Any]] = field(default_factory=list)
    max_tokens: int | None = None
    temperature: float | None = 0.0
    model: str = "task"
    constrained: bool = False
    template: UserPrompt | None = None
    pool: Pool | None = None
    shots: int = 0
    narrow: bool = False
    weights: Weights | None = None  # a classifier's
    offered: dict[str, list[Any]] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    cache_marks: bool = False
    query_demos: int = 0  # how many of the last demos were chosen for this query
    shared: int = 0

    @property
    def is_chat(self) -> bool:
        """Whether a row is a whole request, and the output the assistant's next turn."""
        return self.outputs[-1].form == TURN


@dataclass(frozen=True)
class Step:
    """A call that a loop asks for. Unset settings are those of the role's prompt.

    `prefix` is text that the reply continues. A `partial` step makes or reads a cut-off draft.
    A `request` ends the turn, and is then all that is said of the reply's form.
    """

    role: str
    inputs: dict[str, Any]
    instruction: str | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    sample: int = 0
    prefix: str = ""
    partial: bool = False
    request: str = ""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def labelled(fields: Sequence[Field], values: Mapping[str, Any]) -> str:
    return "\n".join(f"{item.label}: {item.shown(values[item.name])}" for item in fields if item.name in values)


def output_text(fields: Sequence[Field], values: Mapping[str, Any]) -> str:
    """Outputs as the model is asked to write them."""
    return fields[0].shown(values[fields[0].name]) if len(fields) == 1 else labelled(fields, values)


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


def for_query(prompts: Mapping[str, Prompt], inputs: Mapping[str, Any]) -> Mapping[str, Prompt]:
    """The prompts with this query's own demos, the nearest last."""
    draft = prompts["draft"]
    if draft.pool is None or not draft.shots:
        return prompts
    found, offered = draft.pool.nearest(inputs, draft.shots), {}
    if draft.narrow and found and found[0][0]:  # rows that share nothing with the query say nothing of its label
        for item in draft.outputs:
            is_class = draft.pool.index.has_classes and item.schema.get("type") in ("string", "integer")
            if item.name in draft.pool.outputs and (is_label(item.schema) or is_class):
                offered[item.name] = list(dict.fromkeys(row[item.name] for _, row in found))
    demos = [*draft.demos, *(row for _, row in reversed(found))]
    return {**prompts, "draft": replace(draft, demos=demos, shots=0, offered=offered, query_demos=len(found))}


def asked_outputs(prompt: Prompt) -> list[Field]:
    """The outputs that the model writes as text, with only the labels that are offered."""

    def narrowed(item: Field, labels: list[Any]) -> Field:
        texts = {"type": "string"} if all(isinstance(label, str) for label in labels) else {}
        return replace(item, schema={"enum": labels, **texts})

    written = [item for item in prompt.outputs if not item.form]
    return [narrowed(item, prompt.offered[item.name]) if item.name in prompt.offered else item for item in written]


def is_constrained(prompt: Prompt) -> bool:
    """Whether the server is held to the answer's form. Reasoning may come before a closed answer."""
    answers = [item for item in asked_outputs(prompt) if item.name != "reasoning"]
    may_call = any(item.form for item in prompt.outputs)
    return prompt.constrained and bool(answers) and not may_call and all(is_closed(item.schema) for item in answers)


def is_keyed(prompt: Prompt) -> bool:
    """Whether the reply is an object with a key for each output. A lone object needs none around it."""
    return is_constrained(prompt) and (len(prompt.outputs) > 1 or not is_object(prompt.outputs[0].schema))


def response_schema(prompt: Prompt) -> dict[str, Any] | None:
    if not is_constrained(prompt):
        return None
    if is_keyed(prompt):
        return object_schema({item.name: item.schema for item in asked_outputs(prompt)})
    return prompt.outputs[0].schema


def _demo_reply(prompt: Prompt, demo: Mapping[str, Any]) -> str:
    if is_keyed(prompt):
        return as_text({item.name: demo.get(item.name, "") for item in prompt.outputs})
    return output_text(prompt.outputs, demo)


def format_note(prompt: Prompt) -> str:
    """How to read and write the fields. It stays apart from the instruction, so no rewrite can lose it.

    The user's own prompt has said that already, so it gets a note only on what a program changed.
    """
    inputs, outputs = prompt.inputs, asked_outputs(prompt)
    if prompt.template:
        said = set(prompt.template.outputs) - prompt.offered.keys()
        if all(item.name in said for item in outputs):
            return ""
        inputs, outputs = [], [Field(item.name, {}, "as asked") if item.name in said else item for item in outputs]
    lines = [f"{item.label}: {item.description}" for item in inputs if item.description]
    if len(outputs) > 1:
        lines.append("Reply with a JSON object of these fields:" if is_keyed(prompt) else "Reply in this form:")
        lines += [f"{item.label}: <{shape_of(item) or 'text'}>" for item in outputs]
    elif outputs and (shape := shape_of(outputs[0])):
        lines.append(f"Reply with only this: {shape}")
    return "\n".join(lines)


def _texts(prompt: Prompt, values: Mapping[str, Any]) -> dict[str, str]:
    return {item.name: as_text(values[item.name]) for item in prompt.inputs if item.name in values and not item.form}


def _system(prompt: Prompt, instruction: str, values: Mapping[str, Any]) -> str:
    if prompt.template is None:
        return instruction
    labels = {item.name: item.label for item in prompt.inputs}
    return prompt.template.system_text(instruction, _texts(prompt, values), labels)


def _turns(prompt: Prompt, values: Mapping[str, Any], ask_again: str, *, whole: bool) -> list[Message]:
    """A row's turns. `whole` ones also hold the inputs that the user's prompt has only in its system message."""
    own = prompt.template
    turns = fill_turns(own.query, _texts(prompt, values)) if own else []
    written = [item for item in prompt.inputs if not item.form]
    if rest := [item for item in written if own is None or (whole and not own.asks_with(item.name))]:
        first = [labelled(rest, values), *(turn["content"] for turn in turns[:1])]
        first += [f"\n{item.request}" for item in prompt.outputs if item.request]
        turns[:1] = [{"role": "user", "content": "\n".join(first)}]
    if images := [{"type": "image_url", "image_url": {"url": url}} for url in _sent_as(IMAGE, prompt, values)]:
        turns[-1:] = [turn("user", [*images, *(parts_of(turns[-1]) if turns else ())])]
    entries = [entry for history in _sent_as(EARLIER_TURNS, prompt, values) for entry in history["messages"]]
    return _with_feedback([item for it in entries for item in _earlier_turns(prompt, it)] + turns, values, ask_again)


def _earlier_turns(prompt: Prompt, entry: Any) -> list[Message]:
    """An entry of a history: inputs with their outputs, as DSPy has it, or a turn in OpenAI's form."""
    if any(item.name in entry for item in prompt.outputs):
        return demo_turns(prompt, entry)
    if entry.get("role") not in ("user", "assistant") or not entry.get("content"):
        wanted = f"the inputs and {prompt.outputs[-1].name}, or be a user's or an assistant's role and content"
        raise InputError(f"Each entry of a history must hold {wanted}.")
    return [turn(entry["role"], entry["content"])]


def _sent_as(form: str, prompt: Prompt, values: Mapping[str, Any]) -> list[Any]:
    """The values of the inputs of one form, each item of a list apart."""
    given = [values[item.name] for item in prompt.inputs if item.form == form and values.get(item.name)]
    return [one for value in given for one in (value if isinstance(value, list) else [value])]


def _with_feedback(turns: list[Message], values: Mapping[str, Any], ask_again: str) -> list[Message]:
    """The turns, and then each earlier draft with its feedback. Without a draft, the feedback ends the last turn."""
    turns = [*turns]
    for draft, feedback in values.get(HISTORY, ()):
        note = f"An earlier answer was turned down. {feedback}".strip()
        if draft:
            turns += feedback_turns(draft, f"{feedback} {ask_again}".strip())
        elif turns and turns[-1]["role"] in ("user", "tool"):
            turns[-1] = with_text(turns[-1], note)
        else:
            turns.append(turn("user", note))
    return turns


def demo_turns(prompt: Prompt, demo: Mapping[str, Any], ask_again: str = "") -> list[Message]:
    return [*_turns(prompt, demo, ask_again, whole=True), {"role": "assistant", "content": _demo_reply(prompt, demo)}]


def task_and_input(prompt: Prompt, values: Mapping[str, Any]) -> tuple[str, str]:
    """What a draft was asked to do, and on what, for someone who is to judge it."""
    if prompt.is_chat:
        tools = f" {_JUDGING_CALLS}\n{labelled(prompt.inputs[1:2], values)}" if values.get("tools") else ""
        return prompt.instruction + tools, transcript(values["messages"])
    if prompt.template is None:
        return prompt.instruction, labelled(prompt.inputs, values)
    opening = [turn["content"] for turn in fill_turns(prompt.template.opening, {})]
    task = "\n".join([_system(prompt, prompt.instruction, values), *opening]).strip()
    asked = "\n".join(turn["content"] for turn in fill_turns(prompt.template.query, _texts(prompt, values)))
    return task or prompt.instruction, asked or labelled(prompt.inputs, values)


def _conversation(prompts: Mapping[str, Prompt], step: Step) -> tuple[list[Message], list[Message]]:
    """The prompt's turns, and the row's. A rewrite continues the draft's conversation, so servers reuse its prefix."""
    prompt = prompts[step.role]
    lead = prompts["draft"] if step.role == "refine" else prompt
    instruction = lead.instruction if step.instruction is None else step.instruction
    asking = replace(lead, outputs=[Field("reply", {}, request=step.request)]) if step.request else lead
    system = "\n\n".join(part for part in (_system(lead, instruction, step.inputs), format_note(asking)) if part)
    messages: list[Message] = [{"role": "system", "content": system}] if system else []
    messages += fill_turns(lead.template.opening, {}) if lead.template else []
    demos = lead.demos if lead is prompt else [*lead.demos, *prompt.demos]
    for demo in demos:
        messages += demo_turns(lead, demo, prompt.instruction)
    asks_nothing = lead.template is not None and not lead.template.query
    own = _turns(asking, step.inputs, prompt.instruction, whole=asks_nothing and bool(demos))
    if step.prefix:
        own.append({"role": "assistant", "content": step.prefix})
        own.append({"role": "user", "content": "Go on from exactly where you stopped."})
    return messages, own


def _shared_opening(prompts: Mapping[str, Prompt], role: str, messages: list[Message]) -> int:
    """How many characters open this role's request for every query: those that a query like no other has too."""
    draft = prompts["draft"]
    draft = replace(draft, demos=draft.demos[: len(draft.demos) - draft.query_demos], offered={})
    inputs = {item.name: "\0" for item in (*draft.inputs, *prompts[role].inputs) if not item.form}
    inputs.pop(HISTORY, None)
    if role not in ("draft", "refine"):
        inputs["task"] = draft.instruction if draft.is_chat else task_and_input(draft, inputs)[0]
    opening, own = _conversation({**prompts, "draft": draft}, Step(role, inputs))
    shared = 0
    for ours, other in zip(messages, opening + own, strict=False):
        if ours != other:
            return shared + len(os.path.commonprefix([text_of(ours), text_of(other)]))
        shared += size_of([ours])
    return shared


def _chat_request(prompt: Prompt, lead: Prompt, step: Step) -> Request:
    """The row's own request, with only what the program adds to it."""
    given, tools = step.inputs.get("messages") or [turn("user", "")], step.inputs.get("tools", [])
    settings = step.inputs.get("settings", {})
    instruction = (step.instruction or lead.instruction).removeprefix(NEXT_TURN).strip()
    guidance = "\n\n".join(filter(None, [instruction, demos_text(lead.demos)]))
    messages, shared = with_guidance(given, guidance), lead.shared
    if not lead.query_demos and step.instruction in (None, lead.instruction):
        # The turn before this one left its request in the provider's cache.
        last = max((index for index, item in enumerate(messages) if item["role"] == "assistant"), default=0)
        follows_shared = given[0]["role"] not in SYSTEM_ROLES or shared >= size_of(given[:1])
        shared = max(size_of(messages[:last]), shared + len(guidance) if follows_shared else shared)
    own_temperature = None if "temperature" in settings else prompt.temperature
    return Request(
        _with_feedback(messages, step.inputs, prompt.instruction),
        min(filter(None, [None if tools else step.max_tokens, prompt.max_tokens]), default=None),  # no call is cut
        own_temperature if step.temperature is None else step.temperature,
        step.sample,
        tools=tools,
        options=prompt.options | settings,
        prompt_turns=int(messages[0]["role"] in SYSTEM_ROLES),
        shared=shared,
        cache_marks=lead.cache_marks,
    )


def build_request(prompts: Mapping[str, Prompt], step: Step) -> Request:
    prompt, lead = prompts[step.role], prompts["draft" if step.role == "refine" else step.role]
    if lead.is_chat:
        return _chat_request(prompt, lead, step)
    opening, own = _conversation(prompts, step)
    messages = opening + own
    return Request(
        messages,
        min(filter(None, [step.max_tokens, prompt.max_tokens]), default=None),
        prompt.temperature if step.temperature is None else step.temperature,
        step.sample,
        None if step.prefix else response_schema(lead),
        _sent_as(TOOLS, lead, step.inputs),
        options=prompt.options,
        prompt_turns=0 if lead.template and placeholders(lead.template.system or "") else len(opening),
        shared=_shared_opening(prompts, step.role, messages) if size_of(messages) >= _LEAST_CACHED else 0,
        cache_marks=prompts["draft"].cache_marks,
    )
