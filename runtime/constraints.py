"""Which answers are closed, and the schema that holds a server to them."""

from collections.abc import Mapping
from typing import Any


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
