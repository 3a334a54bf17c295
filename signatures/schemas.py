"""Outputs described by a JSON Schema: reading a user's schema, and guessing one from labels."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from burnish.config.text_files import decode_text
from burnish.runtime.errors import InputError
from burnish.runtime.replies.values import read_value

Schema = dict[str, Any]

_NOISE = {"$schema", "$id", "$comment", "title"}  # every query would pay for these
_UNREAD = {"allOf", "not", "if", "dependentSchemas", "patternProperties", "prefixItems", "$dynamicRef"}
_POINTING = {"$ref", "anyOf", "oneOf"}
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def _simplified(schema: Any, names: set[str]) -> Any:
    """A schema in the form that pydantic writes, which the runtime reads. A $ref may point to one of `names`."""
    if schema is True:
        return {}
    if not isinstance(schema, dict):
        raise ValueError(f"uses {json.dumps(schema)} as a schema")
    if unread := _UNREAD & schema.keys():
        raise ValueError(f"uses {min(unread)}")
    plain = {("$defs" if key == "definitions" else key): value for key, value in schema.items() if key not in _NOISE}
    if "$ref" in plain:
        found = re.fullmatch(r"#/(?:\$defs|definitions)/([^/]+)", plain["$ref"])
        if not (found and found[1] in names):
            raise ValueError(f'has a $ref to "{plain["$ref"]}", which is no entry of its own $defs with a type')
        plain["$ref"] = f"#/$defs/{found[1]}"
    for key in plain.keys() & {"properties", "$defs"}:
        plain[key] = {name: _simplified(part, names) for name, part in plain[key].items()}
    for key in plain.keys() & {"anyOf", "oneOf"}:
        plain[key] = [_simplified(part, names) for part in plain[key]]
    for key in plain.keys() & {"items", "additionalProperties"}:
        plain[key] = plain[key] if plain[key] is False and key != "items" else _simplified(plain[key], names)
    if isinstance(kinds := plain.get("type"), list):
        outer = {key: plain.pop(key) for key in ("$defs", "description", "default") if key in plain}
        return {"anyOf": [{"type": kind} if kind == "null" else plain | {"type": kind} for kind in kinds]} | outer
    return plain


def read_schema(source: Any, base: Path, place: str) -> Schema:
    """The schema in a file, or given as data. One that asks for more than the parser can tell is refused."""
    import jsonschema

    if isinstance(source, str | Path) and not (base / source).is_file():
        raise InputError(f"{place}: there is no file {source}. Paths are relative to the task file.")
    try:
        schema = json.loads(decode_text(base / source)) if isinstance(source, str | Path) else source
        jsonschema.Draft202012Validator.check_schema(schema)
    except (ValueError, RecursionError, jsonschema.SchemaError) as error:
        cause = getattr(error, "message", error)
        raise InputError(f"{place} is not a JSON Schema ({cause}). Name a .json file that holds one.") from None
    named = schema.get("$defs") or schema.get("definitions") or {} if isinstance(schema, dict) else {}
    # An entry that only points on could point back to itself.
    ends = {name for name, part in named.items() if isinstance(part, dict) and not part.keys() & _POINTING}
    try:
        return dict(_simplified(schema, ends))
    except ValueError as error:
        raise InputError(f"{place} {error}. Write it without that, and test the rule in a check.") from None


def with_schema(signature: Any, name: str, schema: Schema) -> Any:
    """`signature` with one output described by a schema. Labels are read by it too, as replies are."""
    kind = Annotated[Any, AfterValidator(lambda value: read_value(value, schema))]
    return signature.with_updated_fields(name, type_=kind, saved_schema=schema)


def guess_schema(values: Sequence[Any]) -> Schema:
    """The plainest schema that all the values fit."""
    given = [value for value in values if value is not None]
    kinds = {_KINDS.get(type(value)) for value in given}
    kind = "number" if kinds == {"integer", "number"} else kinds.pop() if len(kinds) == 1 else None
    if kind is None:
        return {}
    schema: Schema = {}
    if kind == "array":
        schema["items"] = guess_schema([item for value in given for item in value])
    elif kind == "object":
        names = dict.fromkeys(name for value in given for name in value)
        schema["properties"] = {name: guess_schema([value[name] for value in given if name in value]) for name in names}
        schema["required"] = [name for name in names if all(name in value for value in given)]
    schema["type"] = kind
    return schema if len(given) == len(values) else {"anyOf": [schema, {"type": "null"}]}
