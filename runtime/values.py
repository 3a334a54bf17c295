"""Reading one typed value, described by a JSON Schema, out of a model's text."""

import ast
import json
import re
import warnings
from typing import Any

from .answers import final_choice, final_number, normal_text
from .prompts import as_text

_YES = r"yes|true|correct|right|pass(?:ed|es)?|accept(?:ed)?|valid"
_NO = r"no|false|incorrect|wrong|fail(?:ed|s)?|reject(?:ed)?|invalid"
_VERDICT = re.compile(rf"(\bnot\s+(?:\w+\s+)?|n't\s+)?\b(?:({_YES})|({_NO}))\b", re.IGNORECASE)
_RATING = re.compile(r"(?<![\d.])(\d{1,6}(?:\.\d{1,6})?)\s*(?:/|out of)\s*(\d{1,6})\b")
_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")


def read_value(value: Any, schema: dict[str, Any], root: dict[str, Any] | None = None) -> Any:
    """`value` as the schema's type. Raises ValueError where it holds no such thing."""
    root = root or schema
    if "$ref" in schema:
        return read_value(value, root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _read_any(value, options, root)
    if "enum" in schema or "const" in schema:
        return _read_option(value, schema.get("enum") or [schema["const"]])
    kind = schema.get("type")
    if kind is None:
        return value
    if value is None:
        raise ValueError("no value")
    if kind in ("integer", "number"):
        return _read_number(value, schema)
    if kind == "boolean":
        return _read_bool(value)
    if kind == "object":
        return _read_object(value, schema, root)
    if kind == "array":
        items = [read_value(item, schema.get("items", {}), root) for item in _read_list(value)]
        return _sized(items, schema.get("minItems"), schema.get("maxItems"))
    if isinstance(value, dict | list) or not re.search(schema.get("pattern", ""), as_text(value)):
        raise ValueError("not text of the right form")
    return _sized(as_text(value), schema.get("minLength"), schema.get("maxLength"))


def _sized(value: Any, least: int | None, most: int | None) -> Any:
    if len(value) < (least or 0) or (most is not None and len(value) > most):
        raise ValueError("wrong length")
    return value


def _read_any(value: Any, options: list[dict[str, Any]], root: dict[str, Any]) -> Any:
    others = [option for option in options if option.get("type") != "null"]
    if len(others) < len(options) and normal_text(as_text(value)) in ("", "null", "none"):
        return None
    for option in sorted(others, key=lambda option: (option.get("type") == "string") != isinstance(value, str)):
        try:
            return read_value(value, option, root)
        except ValueError:
            continue
    raise ValueError("fits no alternative")


def _read_option(value: Any, options: list[Any]) -> Any:
    by_text = {as_text(option): option for option in options}
    text = as_text(value).strip()
    chosen = text if text in by_text else final_choice(text, list(by_text))
    if chosen is None or chosen not in by_text:
        raise ValueError("not one of the options")
    return by_text[chosen]


def _read_number(value: Any, schema: dict[str, Any]) -> int | float:
    text = as_text(value)
    rating = _RATING.search(text) if schema.get("maximum", 0) > 1 else None
    if rating and int(rating[2]):
        # On a stated scale, "8/10" is a rating and not the fraction 0.8.
        number: Any = float(rating[1]) * schema["maximum"] / int(rating[2])
        number = round(number) if schema["type"] == "integer" else number
    else:
        number = final_number(text)
    if number is None or abs(number) > 1e300 or (schema["type"] == "integer" and number != int(number)):
        raise ValueError("not a number of the right kind")
    if not schema.get("minimum", number) <= number <= schema.get("maximum", number):
        raise ValueError("out of range")
    return int(number) if schema["type"] == "integer" else float(number)


def _read_bool(value: Any) -> bool:
    text = as_text(value).strip()
    if text in ("0", "1"):
        return text == "1"
    verdict = _VERDICT.search(text.rpartition(":")[2]) or _VERDICT.search(text)
    if verdict is None:
        raise ValueError("neither yes nor no")
    return bool(verdict[2]) != bool(verdict[1])


def find_json(text: str, brackets: str) -> Any:
    """The outermost JSON (or Python) value between `brackets` in prose or a fence, else None."""
    start, end = text.find(brackets[0]), text.rfind(brackets[1])
    if not 0 <= start < end:
        return None
    try:
        return json.JSONDecoder().raw_decode(text, start)[0]
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text[start : end + 1])))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _read_list(value: Any) -> list[Any]:
    found = find_json(value, "[]") if isinstance(value, str) else value
    if isinstance(found, list):
        return found
    if not isinstance(value, str) or value.lstrip().startswith(("[", "{", "```")):
        raise ValueError("not a list")
    lines = [line for line in value.splitlines() if line.strip()]
    bullets = [line[marker.end() :] for line in lines if (marker := _BULLET.match(line))]
    return [item.strip() for item in bullets or (lines if len(lines) > 1 else value.split(",")) if item.strip()]


def _read_object(value: Any, schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    found = find_json(value, "{}") if isinstance(value, str) else value
    if not isinstance(found, dict) or any(name not in found for name in schema.get("required", ())):
        raise ValueError("not an object with the required keys")
    if "properties" not in schema:
        each = schema.get("additionalProperties")
        return {key: read_value(item, each if isinstance(each, dict) else {}, root) for key, item in found.items()}
    return {
        name: read_value(found[name], part, root) if name in found else part["default"]
        for name, part in schema["properties"].items()
        if name in found or "default" in part
    }
