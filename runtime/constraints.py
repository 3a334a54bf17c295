"""Questions about a JSON Schema: whether its answers are closed, and which of its rules the runtime enforces."""

import re
from collections.abc import Mapping
from typing import Any

# The rules that the reader enforces, by the type that they are about. It also knows type, enum, const, anyOf and $ref.
SCHEMA_RULES = {
    "object": "properties required additionalProperties minProperties maxProperties propertyNames",
    "array": "items prefixItems minItems maxItems uniqueItems",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "string": "pattern minLength maxLength",
}
# Every other keyword of JSON Schema that can refuse a value.
_OTHER_RULES = (
    "allOf not if contains patternProperties dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties"
)


def resolved(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    return root["$defs"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _alternatives(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [resolved(option, schema) for option in schema.get("anyOf") or schema.get("oneOf") or [schema]]


def is_label(schema: dict[str, Any]) -> bool:
    """Whether a value is one of a listed few."""
    return all(
        "enum" in option or "const" in option or option.get("type") in ("boolean", "null")
        for option in _alternatives(schema)
    )


def is_closed(schema: dict[str, Any]) -> bool:
    """Whether a value is a label or has a structure. Text, a number and a plain list of texts are open."""
    return all(
        is_label(option)
        or "properties" in option
        or (option.get("type") in ("object", "array") and option != {"type": "array", "items": {"type": "string"}})
        for option in _alternatives(schema)
    )


def is_object(schema: dict[str, Any]) -> bool:
    return "properties" in schema or schema.get("type") == "object"


def object_schema(parts: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """The schema of an object with exactly these keys, in this order. Servers want an object at the root."""
    definitions = {name: item for part in parts.values() for name, item in part.get("$defs", {}).items()}
    return {
        "type": "object",
        "properties": {name: {k: v for k, v in part.items() if k != "$defs"} for name, part in parts.items()},
        "required": list(parts),
        "additionalProperties": False,
    } | ({"$defs": definitions} if definitions else {})


def listed_labels(schema: dict[str, Any], root: dict[str, Any] | None = None) -> list[Any]:
    """The options of a list of labels, such as `list[Literal["bug", "billing"]]`. Any other schema has none."""
    lists = [option for option in schema.get("anyOf", [schema]) if "items" in option]
    return list(resolved(lists[0]["items"], root or schema).get("enum", ())) if len(lists) == 1 else []


def is_usable_pattern(pattern: str) -> bool:
    """Whether Python's `re` can read a pattern. It cannot read `\\p{L}`."""
    try:
        return bool(re.compile(pattern))
    except re.error:
        return False


def unenforced_keywords(schema: dict[str, Any]) -> set[str]:
    """The keywords anywhere in `schema` whose rules the reader does not enforce."""
    found = schema.keys() & _OTHER_RULES.split()
    if not is_usable_pattern(schema.get("pattern", "")):
        found.add("pattern")
    # The reader takes the first branch that fits, which is right only where no two can fit.
    branches = schema.get("oneOf", ())
    types = {part["type"].replace("integer", "number") for part in branches if "type" in part}
    constants = {repr(part["const"]) for part in branches if "const" in part}
    if len(branches) not in (len(types), len(constants)) and "discriminator" not in schema:
        found.add("oneOf")
    parts = [schema.get(key) for key in ("items", "additionalProperties", "propertyNames")]
    parts += [part for key in ("anyOf", "oneOf", "prefixItems") for part in schema.get(key, ())]
    parts += [part for key in ("properties", "$defs") for part in schema.get(key, {}).values()]
    return found.union(*(unenforced_keywords(part) for part in parts if isinstance(part, dict)))
