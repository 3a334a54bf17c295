"""A response schema in the form that a provider will enforce."""

import json
from typing import Any

_BOUND_KEYS = (
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems",
    "maxItems",
)  # fmt: skip


def strict_schema(schema: dict[str, Any], rules: str) -> dict[str, Any] | None:
    """`schema` by the `rules` of "openai" or "anthropic", if it can be. With no rules, only one that is so already.

    Every object is closed. For OpenAI an optional key is required and may be null. For Anthropic bounds become words.
    """
    try:
        strict = _closed_schema(schema, rules, set())
    except ValueError:
        return None
    return strict if schema.get("type") == "object" and (rules or strict == schema) else None


def without_added_nulls(text: str, schema: dict[str, Any]) -> str:
    """A reply to OpenAI's form of `schema`, without the nulls that stand for keys left out."""
    optional: set[str] = set()
    try:
        _closed_schema(schema, "openai", optional)
        value = json.loads(
            text, object_hook=lambda it: {k: it[k] for k in it if it[k] is not None or k not in optional}
        )
    except (ValueError, RecursionError):
        return text
    return json.dumps(value, ensure_ascii=False) if optional else text


def _closed_schema(schema: Any, rules: str, made_nullable: set[str]) -> dict[str, Any]:
    if not isinstance(schema, dict) or not schema or schema.keys() & {"allOf", "not", "if"}:
        raise ValueError("no provider enforces this")
    closed = {"anyOf" if key == "oneOf" else key: value for key, value in schema.items()}
    if rules:
        kept = {"$ref", "$defs"} if "$ref" in closed else closed.keys() - {"default", "discriminator"}
        closed = {key: value for key, value in closed.items() if key in kept}
    if rules == "anthropic" and (bounds := [f"{key}: {closed.pop(key)}" for key in _BOUND_KEYS if key in closed]):
        closed["description"] = f"{closed.get('description', '')} ({', '.join(bounds)})".strip()
    for key in closed.keys() & {"properties", "$defs", "definitions"}:
        closed[key] = {name: _closed_schema(part, rules, made_nullable) for name, part in closed[key].items()}
    if "anyOf" in closed:
        closed["anyOf"] = [_closed_schema(part, rules, made_nullable) for part in closed["anyOf"]]
    if "items" in closed:
        closed["items"] = _closed_schema(closed["items"], rules, made_nullable)
    if "properties" in closed or "object" in closed.get("type", ()):
        if not closed.get("properties") or closed.setdefault("additionalProperties", False) is not False:
            raise ValueError("an object with free keys")
        optional = [name for name in closed["properties"] if name not in closed.get("required", ())]
        for name in optional if rules != "anthropic" else ():
            closed["required"], part = list(closed["properties"]), closed["properties"][name]
            if not any("null" in option.get("type", ()) for option in part.get("anyOf", [part])):
                closed["properties"][name] = {"anyOf": [part, {"type": "null"}]}
                made_nullable.add(name)
    return closed
