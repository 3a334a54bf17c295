"""Outputs described by a JSON Schema: reading a user's schema, and guessing one from labels."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import regex
from pydantic import AfterValidator

from burnish.config.text_files import decode_text
from burnish.runtime.constraints import is_usable_pattern, unenforced_keywords
from burnish.runtime.errors import InputError
from burnish.runtime.replies.values import read_value

Schema = dict[str, Any]

_NOISE = {"$schema", "$id", "$comment", "title"}  # every query would pay for these
_UNREAD = {"$dynamicRef", "$recursiveRef", "dependencies", "additionalItems"}
_ONE_SCHEMA = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_ONE_SCHEMA |= {"unevaluatedItems", "unevaluatedProperties"}
_POINTING = {"$ref", "anyOf", "oneOf", "allOf", "not", "if"}
_KINDS = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def _simplified(schema: Any, names: set[str]) -> Any:
    """A schema in the form that pydantic writes, which the runtime reads. A $ref may point to one of `names`."""
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    if unread := _UNREAD & schema.keys():
        raise ValueError(f"uses {min(unread)}")
    plain = {("$defs" if key == "definitions" else key): value for key, value in schema.items() if key not in _NOISE}
    if "$ref" in plain:
        found = re.fullmatch(r"#/(?:\$defs|definitions)/([^/]+)", plain["$ref"])
        if not (found and found[1] in names):
            raise ValueError(f'has a $ref to "{plain["$ref"]}", which is no entry of its own $defs with a type')
        plain["$ref"] = f"#/$defs/{found[1]}"
    for pattern in plain.get("patternProperties", ()):
        if not is_usable_pattern(pattern):
            raise ValueError(f'has "{pattern}" under patternProperties, which Python\'s re cannot read')
    for key in plain.keys() & {"properties", "patternProperties", "dependentSchemas", "$defs"}:
        plain[key] = {name: _simplified(part, names) for name, part in plain[key].items()}
    for key in plain.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
        plain[key] = [_simplified(part, names) for part in plain[key]]
    for key in plain.keys() & _ONE_SCHEMA:
        if key != "additionalProperties" or plain[key] is not False:
            plain[key] = _simplified(plain[key], names)
    if isinstance(kinds := plain.get("type"), list):
        kinds = [kind for kind in kinds if kind != "null" or None in plain.get("enum", [None])]
        outer = {key: plain.pop(key) for key in ("$defs", "description", "default") if key in plain}
        return {"anyOf": [{"type": kind} if kind == "null" else plain | {"type": kind} for kind in kinds]} | outer
    return plain


def read_schema(source: Any, base: Path, place: str) -> Schema:
    """The schema in a file, or given as data. One that cannot be enforced is refused."""
    import jsonschema

    if isinstance(source, str | Path) and not (base / source).is_file():
        raise InputError(f"{place}: there is no file {source}. Paths are relative to the task file.")
    try:
        schema = json.loads(decode_text(base / source)) if isinstance(source, str | Path) else source
        formats = jsonschema.FormatChecker(())
        formats.checks("regex", regex.error)(lambda text: not isinstance(text, str) or regex.compile(text))
        jsonschema.Draft202012Validator.check_schema(schema, format_checker=formats)
    except (ValueError, RecursionError, jsonschema.SchemaError) as error:
        cause = getattr(error, "message", error)
        raise InputError(f"{place} is not a JSON Schema ({cause}). Name a .json file that holds one.") from None
    if schema is False:
        raise InputError(f"{place} uses false as a schema, which no answer fits. Describe the output.")
    named = schema.get("$defs") or schema.get("definitions") or {} if isinstance(schema, dict) else {}
    # An entry that only points on could point back to itself.
    ends = {name for name, part in named.items() if isinstance(part, dict) and not part.keys() & _POINTING}
    try:
        return dict(_simplified(schema, ends))
    except ValueError as error:
        raise InputError(f"{place} {error}. Write it without that, and test the rule in a check.") from None


def schema_validator(schema: Schema) -> Callable[[Any], None]:
    """A function that raises ValueError at a value that breaks any rule of `schema`, by the jsonschema library."""
    import jsonschema

    def pattern(_: Any, rule: str, value: Any, __: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not regex.search(rule, value):  # the library's `re` has no \p{L}
            yield jsonschema.ValidationError(f"{value!r} does not match {rule!r}")

    validator = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"pattern": pattern})(schema)

    def validate(value: Any) -> None:
        if error := jsonschema.exceptions.best_match(validator.iter_errors(value)):
            raise ValueError(f"at {error.json_path[1:]}, {error.message}" if error.path else error.message)

    return validate


def with_schema(signature: Any, name: str, schema: Schema) -> Any:
    """`signature` with one output described by a schema. Labels are read by it too, as replies are."""
    validate = schema_validator(schema) if unenforced_keywords(schema) else None

    def read(value: Any) -> Any:
        kept = read_value(value, schema)
        if validate:
            validate(kept)
        return kept

    return signature.with_updated_fields(name, type_=Annotated[Any, AfterValidator(read)], saved_schema=schema)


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
