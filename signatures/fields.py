"""Between DSPy signatures and the plain fields that the runtime reads."""

import functools
import re
from collections.abc import Mapping, Sequence
from enum import EnumType
from typing import Annotated, Any, Literal, get_args

import dspy
import pydantic

from burnish.runtime.chat import NEXT_TURN
from burnish.runtime.constraints import is_label, unenforced_keywords
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import EARLIER_TURNS, HISTORY, IMAGE, MESSAGES, TOOL_CALLS, TOOLS, TURN, Field
from burnish.runtime.replies.values import kinds_of
from burnish.runtime.validators import Validators
from burnish.signatures.schemas import schema_validator

RESERVED_INPUTS = frozenset({"config", "demos", "lm", "new_signature", "self", "signature", HISTORY})
# Each of these would hide, or be hidden by, an attribute of a prediction.
RESERVED_OUTPUTS = frozenset(
    {"completions", "copy", "get", "inputs", "items", "keys", "labels", "trajectory", "values"}
)

_ANY: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(Any)
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool}
_PLAIN_KINDS = {
    *("any", "none", "bool", "int", "float", "str", "literal", "enum", "list", "set", "frozenset", "tuple", "dict"),
    *("nullable", "union", "tagged-union", "default", "definitions", "definition-ref", "model", "model-fields"),
    *("model-field", "typed-dict", "typed-dict-field", "dataclass", "dataclass-args", "dataclass-field"),
}
_FORMS = {dspy.Image: IMAGE, dspy.History: EARLIER_TURNS, dspy.Tool: TOOLS, dspy.ToolCalls: TOOL_CALLS}
_UNSENT = {dspy.File: "a file, such as a PDF", dspy.Audio: "audio"}
_NOT_RULES = ("metadata", "serialization", "default", "config", "computed_fields")


def _untitled(schema: Any, *, names: bool = False) -> Any:
    """A schema without pydantic's titles, which cost tokens and say nothing."""
    if isinstance(schema, list):
        return [_untitled(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value
        if key == "default" and not names
        else _untitled(value, names=not names and key in ("properties", "$defs"))
        for key, value in schema.items()
        if names or key != "title"
    }


def _members(annotation: Any, seen: set[type]) -> dict[str, Any]:
    """The values of the Enum members anywhere in a type, by their full names."""
    if isinstance(annotation, EnumType):
        return {f"{annotation.__name__}.{name}": to_plain(item) for name, item in annotation.__members__.items()}  # type: ignore[var-annotated]
    parts = list(get_args(annotation))
    if isinstance(annotation, type(pydantic.BaseModel)) and annotation not in seen:
        seen.add(annotation)
        parts = [info.annotation for info in annotation.model_fields.values()]
    return {name: value for part in parts for name, value in _members(part, seen).items()}


def _dspy_type(annotation: Any, among: Mapping[Any, str]) -> str | None:
    """What `among` says of one of DSPy's types, also where that is optional or in a list."""
    if isinstance(annotation, type):
        return among.get(annotation)
    return next(filter(None, (_dspy_type(part, among) for part in get_args(annotation))), None)


def _as_images(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_as_images, value))
    return dspy.Image(value) if isinstance(value, str) else value


def json_type(info: Any) -> Any:
    """A field's type, as JSON gives it: an image is its URL, and a tool is a description with no function."""
    form, own = _dspy_type(info.annotation, _FORMS), info.rebuild_annotation()
    if form == IMAGE:
        return Annotated[own, pydantic.BeforeValidator(_as_images)]
    return list[dict[str, Any] | pydantic.InstanceOf[dspy.Tool]] | None if form == TOOLS else own


@functools.lru_cache(maxsize=512)
def _adapters(signature: Any) -> dict[str, pydantic.TypeAdapter[Any]]:
    return {name: pydantic.TypeAdapter(json_type(info)) for name, info in signature.fields.items()}


@functools.lru_cache(maxsize=512)
def fields_of(signature: Any) -> tuple[list[Field], list[Field]]:
    """A signature's inputs and outputs."""

    def plain(name: str, info: Any) -> Field:
        extra = info.json_schema_extra
        known = {"type": "string"} if info.annotation is dspy.Reasoning else extra.get("saved_schema")
        if form := _dspy_type(info.annotation, _FORMS):
            known = {"format": form}
        schema = known or _untitled(_adapters(signature)[name].json_schema())
        description = extra.get("desc", "")
        members = extra.get("saved_members") or _members(info.annotation, set())
        # DSPy's stand-in for none. It loads a state's fields by position, so this may name another field.
        description = "" if re.fullmatch(r"\$\{\w+\}", description) else description
        return Field(name, schema, description, members, extra.get("saved_request", ""))

    inputs, outputs = signature.input_fields, signature.output_fields
    return [plain(*item) for item in inputs.items()], [plain(*item) for item in outputs.items()]


def _annotation(schema: Mapping[str, Any]) -> Any:
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    return _SCALARS.get(schema.get("type", ""), Any)


def signature_of(inputs: Sequence[Field], outputs: Sequence[Field], instruction: str) -> Any:
    """A signature for saved fields. Objects come back as dicts, since no class is saved."""
    fields = {}
    for make, group in ((dspy.InputField, inputs), (dspy.OutputField, outputs)):
        for item in group:
            info = make(desc=item.description) if item.description else make()
            saved = {"saved_schema": item.schema, "saved_members": item.members, "saved_request": item.request}
            info.json_schema_extra |= saved
            fields[item.name] = (_annotation(item.schema), info)
    return with_instruction(dspy.Signature(fields, "-"), instruction)


def with_instruction(signature: Any, instruction: str) -> Any:
    """`signature` with a new instruction. DSPy trims and dedents it, here as everywhere."""
    return signature if instruction == signature.instructions else signature.with_instructions(instruction)


def to_plain(value: Any) -> Any:
    """A value as JSON data."""
    if type(value) is str or isinstance(value, dspy.Reasoning):
        return str(value)
    if isinstance(value, dspy.Image):
        return value.url
    if isinstance(value, dspy.Tool):
        tool = value.as_function_tool()
        function = {"name": tool.name, "description": tool.description or "", "parameters": tool.parameters}
        return {"type": "function", "function": function}
    if isinstance(value, list) and value and isinstance(value[0], dspy.Image | dspy.Tool):
        return list(map(to_plain, value))
    return _ANY.dump_python(value, mode="json", fallback=str)


def lists_answers(label: Any, field: Field) -> bool:
    """Whether a label is a list of plain values, for an output that holds just one. Any of them is then right."""
    if not isinstance(label, list) or any(isinstance(item, list | dict) for item in label):
        return False
    return bool(kinds := kinds_of(field.schema)) and not kinds & {"array", "object"}


def to_typed(signature: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON data as the signature's own types. Raises ValueError where a type's validators refuse."""
    adapters = _adapters(signature)
    return {name: adapters[name].validate_python(value) for name, value in values.items()}


def _has_own_rules(schema: Any) -> bool:
    """Whether pydantic's core schema can refuse what its JSON Schema allows, as a validator or a date does."""
    if isinstance(schema, list | tuple):
        return any(map(_has_own_rules, schema))
    if not isinstance(schema, dict):
        return False
    if isinstance(kind := schema.get("type"), str) and (kind not in _PLAIN_KINDS or schema.get("post_init")):
        return True
    is_node = isinstance(kind, str)
    return any(_has_own_rules(part) for key, part in schema.items() if not (is_node and key in _NOT_RULES))


@functools.lru_cache(maxsize=512)
def type_validators(signature: Any) -> Validators:
    """Pydantic's validators, for those outputs whose types have rules that the runtime's reader does not enforce."""
    adapters, infos = _adapters(signature), signature.output_fields
    return {
        item.name: adapters[item.name].validate_python
        for item in fields_of(signature)[1]
        if infos[item.name].annotation not in (dspy.Reasoning, dspy.ToolCalls)
        and "saved_schema" not in infos[item.name].json_schema_extra
        and (unenforced_keywords(item.schema) or _has_own_rules(adapters[item.name].core_schema))
    }


@functools.lru_cache(maxsize=512)
def validators_of(signature: Any) -> Validators:
    """What holds each output to the rest of its rules: its own type, or else the jsonschema library."""
    outputs = [item for item in fields_of(signature)[1] if unenforced_keywords(item.schema)]
    return {item.name: schema_validator(item.schema) for item in outputs} | dict(type_validators(signature))


def has_rules(signature: Any) -> bool:
    """Whether an output's type can say what is wrong with a reply: it has validators, bounds or a structure."""
    plain = ({}, {"type": "array", "items": {"type": "string"}}, *({"type": kind} for kind in _SCALARS))
    ruled = any(item.schema not in plain and not is_label(item.schema) for item in fields_of(signature)[1])
    return ruled or bool(validators_of(signature))


_CHAT_INPUTS = [Field("messages", {"format": MESSAGES}), Field("tools", {"format": TOOLS}), Field("settings", {})]
CHAT = signature_of(_CHAT_INPUTS, [Field("reply", {"format": TURN})], NEXT_TURN)


def is_chat(signature: Any) -> bool:
    """Whether a row is a whole request, and the output the assistant's next turn."""
    return fields_of(signature)[1][-1].form == TURN


def task_signature(signature: Any, instruction: str | None = None, place: str = "The signature") -> Any:
    """A checked `dspy.Signature` class, from one or from DSPy's string form."""
    if signature == "chat":
        signature = CHAT
    elif isinstance(signature, str):
        try:
            signature = dspy.Signature(signature)
        except Exception as error:  # DSPy passes on whatever Python's parser raises
            example = '"question -> answer" or "text, topic -> count: int"'
            raise InputError(f"{place} cannot be read ({error}). Write it like {example}.") from None
    if not isinstance(signature, type(dspy.Signature)):
        raise InputError(f"{place} must be a string like question -> answer, or a dspy.Signature class.")
    if not signature.input_fields or not signature.output_fields:
        raise InputError(f"{place} needs an input and an output, as in question -> answer.")
    taken = RESERVED_INPUTS & set(signature.input_fields) | RESERVED_OUTPUTS & set(signature.output_fields)
    if name := min(taken, default=None):
        raise InputError(
            f'{place} has a field named "{name}", which DSPy keeps for itself. Rename it, say {name}_text.'
        )
    for name, info in signature.input_fields.items():
        if what := _dspy_type(info.annotation, _UNSENT):
            raise InputError(f'{place} has {what} in "{name}", and burnish sends only text and images. Give its text.')
    try:
        fields_of(signature)
    except pydantic.PydanticUserError:
        raise InputError(
            f"{place} has a type with no JSON form. Use str, numbers, Literal, lists or pydantic models."
        ) from None
    return with_instruction(signature, instruction) if instruction else signature
