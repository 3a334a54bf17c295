"""Reading one typed value, described by a JSON Schema, out of a model's text."""

import json
import operator
import re
from fractions import Fraction
from typing import Any

from burnish.runtime.constraints import SCHEMA_RULES, is_usable_pattern, listed_labels, unenforced_keywords
from burnish.runtime.prompts import as_text
from burnish.runtime.replies.amounts import final_date, final_number, read_amount, without_scale
from burnish.runtime.replies.answers import normal_text, sole_reading, stated_answer
from burnish.runtime.replies.choices import final_choice, given_label, read_verdict
from burnish.runtime.replies.markup import json_values, unfenced

# The parser puts a field's Enum members in its schema under this key. No request holds it.
MEMBER_NAMES = "x-members"

_NOT_INHERITED = ("$defs", "default", "description", MEMBER_NAMES)
_NUMBER_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "maximum": (operator.le, "at most"),
    "exclusiveMinimum": (operator.gt, "more than"),
    "exclusiveMaximum": (operator.lt, "less than"),
}


def is_nullable(schema: dict[str, Any]) -> bool:
    return {"type": "null"} in (schema.get("anyOf") or schema.get("oneOf") or ())


def kinds_of(schema: dict[str, Any], root: dict[str, Any] | None = None) -> set[str]:
    """The JSON types that a schema takes, null apart, with "enum" for fixed options. None at all means any."""
    root = root or schema
    if parts := _branches(schema, root):
        return {kind for part in parts for kind in kinds_of(part, root)}
    return {"enum" if "enum" in schema or "const" in schema else _kind_of(schema) or "null"} - {"null"}


def read_value(value: Any, schema: dict[str, Any], root: dict[str, Any] | None = None, name: str = "it") -> Any:
    """`value` as the schema's type. Raises ValueError where it holds no such thing, with a sentence about `name`."""
    root = root or schema
    if parts := _branches(schema, root):
        return _read_any(value, schema, parts, root, name)
    if "enum" in schema or "const" in schema:
        return _read_option(value, schema.get("enum") or [schema.get("const")], root.get(MEMBER_NAMES, {}), name)
    kind = _kind_of(schema)
    if kind is None and isinstance(value, str) and schema is root and unenforced_keywords(schema):
        return sole_reading(json_values(value, "[]" if value[:1] == "[" else "{}")) or value  # as under allOf
    if kind is None or (kind == "null" and value is None):
        return value
    if kind == "object":
        return _sole_fit(json_values(value, "{}") if isinstance(value, str) else [value], schema, root, name)
    if kind == "array":
        return _sole_fit(_lists_in(value, schema, root, name), schema, root, name)
    if kind in ("integer", "number"):
        return _read_number(value, schema, name)
    is_scalar = value is not None and not isinstance(value, dict | list)
    if kind == "boolean":
        verdict = read_verdict(as_text(value)) if is_scalar else None
        _require(verdict is not None, name, "be yes or no", value)
        return verdict
    _require(is_scalar and kind != "null", name, "be null" if kind == "null" else "be text", value)
    text, pattern = as_text(value), schema.get("pattern", "")
    if schema.get("format") == "date":
        text = final_date(text) or text
    _require(not is_usable_pattern(pattern) or re.search(pattern, text), name, f"match the pattern {pattern}", value)
    return _sized(text, schema, "Length", name, "characters")


def _require(holds: object, name: str, rule: str, value: Any = ...) -> None:
    if not holds:
        shown = "" if value is ... else json.dumps(value, ensure_ascii=False, default=str)
        raise ValueError(f"{name} must {rule}" + (f", not {shown}" if 0 < len(shown) <= 60 else ""))


def _kind_of(schema: dict[str, Any]) -> str | None:
    implied = (kind for kind, rules in SCHEMA_RULES.items() if schema.keys() & rules.split())
    return schema.get("type") or next(implied, None)


def _branches(schema: dict[str, Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """What a $ref, an anyOf or a oneOf offers, each with the rules that stand beside it."""
    key = next((key for key in ("$ref", "anyOf", "oneOf") if key in schema), None)
    if key is None:
        return []
    parts = [root["$defs"][schema[key].rpartition("/")[2]]] if key == "$ref" else schema[key]
    beside = {word: rule for word, rule in schema.items() if word not in (key, *_NOT_INHERITED)}

    def joined(part: dict[str, Any]) -> dict[str, Any]:
        both = beside | part
        if "required" in beside and "required" in part:
            both["required"] = [*beside["required"], *part["required"]]
        if "properties" in beside and "properties" in part:
            ours, theirs = beside["properties"], part["properties"]
            both["properties"] = {word: ours.get(word, {}) | theirs.get(word, {}) for word in ours | theirs}
        return both

    return [joined(part) for part in parts]


def _sized(value: Any, schema: dict[str, Any], rule: str, name: str, unit: str) -> Any:
    least, most = schema.get(f"min{rule}", 0), schema.get(f"max{rule}", len(value))
    _require(len(value) >= least, name, f"have at least {least} {unit}", len(value))
    _require(len(value) <= most, name, f"have at most {most} {unit}", len(value))
    return value


def _read_any(value: Any, schema: dict[str, Any], parts: list[dict[str, Any]], root: dict[str, Any], name: str) -> Any:
    others = [part for part in parts if part.get("type") != "null"] or parts
    nothing = is_nullable(schema) and normal_text(as_text(value)) in ("", "null", "none")
    # Inside JSON, null has its own spelling, so the string "none" is text; so is an option of that name.
    as_written = isinstance(value, str) and any(
        value in option.get("enum", ()) or (schema is not root and option == {"type": "string"})
        for part in others
        for option in _branches(part, root) or [part]
    )
    if nothing and not as_written:
        return None
    fits, reasons = [], []
    for part in sorted(others, key=lambda part: (part.get("type") == "string") != isinstance(value, str)):
        try:
            fits.append(read_value(value, part, root, name))
        except ValueError as error:
            reasons.append(str(error))
    if fits:  # the first, but for an object that keeps more of its keys
        return max(fits, key=lambda fit: len(fit) if isinstance(fit, dict) else 0)
    raise ValueError("; or ".join(list(dict.fromkeys(reasons))[:3]))


def _read_option(value: Any, options: list[Any], members: dict[str, Any], name: str) -> Any:
    by_text = {as_text(option): option for option in options}
    text: str | None = as_text(value).strip()
    if text not in by_text and not isinstance(value, dict | list):
        text = _option_in(as_text(value), by_text, {key: item for key, item in members.items() if item in options})
    listed = f": {', '.join(by_text)}" if len(by_text) <= 20 else f" the {len(by_text)} options"
    _require(text in by_text, name, f"be one of{listed}", value)
    return by_text[text or ""]


def _option_in(text: str, by_text: dict[str, Any], members: dict[str, Any]) -> str | None:
    """The option that prose gives. `members` has the option for each name such as `Tone.CALM`."""
    if numbers := {option: key for key, option in by_text.items() if type(option) in (int, float)}:
        text = without_scale(text)
        if all(isinstance(number, int) for number in numbers):  # a mark on another scale stays, and is no option
            text = re.sub(rf"(?<=\d)(?:\.0+\b|(\**) ?(?:/|out of|of) ?{max(numbers)}\b)| stars?\b", r"\1", text)
        if " " not in (word := normal_text(text)) and "/" not in word and (number := final_number(word)) in numbers:
            return numbers[number]
    spellings = {
        spelling: as_text(option)
        for key, option in members.items()
        for spelling in (key, key.partition(".")[2], f"<{key}: {option!r}>")
    }
    return given_label(text, spellings | {key: key for key in by_text}) if members else final_choice(text, [*by_text])


def _read_number(value: Any, schema: dict[str, Any], name: str) -> int | float:
    is_whole = schema.get("type") == "integer"
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    number: Any = value if is_number else read_amount(value, schema) if isinstance(value, str) else None
    fits = number is not None and abs(number) <= 1e300 and (not is_whole or number == int(number))
    _require(fits, name, "be a whole number" if is_whole else "be a number", value)
    read = int(number) if is_whole else float(number)
    shown = int(read) if read == int(read) else read
    for bound, (holds, words) in _NUMBER_BOUNDS.items():
        _require(bound not in schema or holds(read, schema[bound]), name, f"be {words} {schema.get(bound)}", shown)
    if step := schema.get("multipleOf"):
        _require(not Fraction(str(read)) % Fraction(str(step)), name, f"be a multiple of {step}", read)
    return read


def _sole_fit(found: list[Any], schema: dict[str, Any], root: dict[str, Any], name: str) -> Any:
    """The one of the values `found` that fits an object's or a list's schema. Else the fault is the largest one's."""
    fitting, reasons = [], {0: f"{name} must be a complete JSON object"}
    for value in found:
        try:
            fitting.append((_read_object if _kind_of(schema) == "object" else _read_items)(value, schema, root, name))
        except ValueError as error:
            reasons[len(str(value))] = str(error)
    if not fitting:
        raise ValueError(reasons[max(reasons)])
    _require(sole_reading(fitting) is not None, name, "be given only once")
    return fitting[0]


def _lists_in(value: Any, schema: dict[str, Any], root: dict[str, Any], name: str) -> list[list[Any]]:
    """The lists that `value` may be: JSON, objects on lines of their own, bullets, lines, or items between commas."""
    if type(value) is list:
        return [value]
    _require(type(value) is str, name, "be a list", value)
    if (bare := unfenced(value.strip())).startswith("{") and kinds_of(schema.get("items", {}), root) <= {"object"}:
        value = "[" + re.sub(r"\}\s*\n\s*\{", "},{", bare) + "\n]"
    bullets = re.findall(r"(?m)^[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)", value)
    # The brackets in "- see [1]" belong to the item.
    if not any("[" in item for item in bullets) and (found := json_values(value, "[]")):
        return found
    if not bullets and (stated := stated_answer(value)):
        value = stated.partition("\n")[0].removesuffix(".")
    value = re.sub(r"\A\s*\[([^\[\]{}\"'\n]+)\]\.?\s*\Z|\A.*:\s*\n(?=\s*\S)", r"\1", value)  # brackets, or a preamble
    _require(bullets or not re.search(r"^\s*[\[{]|```|\[[\"'{]", value), name, "be a complete JSON list")
    separator = "\n" if "\n" in value.strip() else "[,，、]"
    labels = sorted(map(as_text, listed_labels(schema, root)), key=len, reverse=True)
    if labels and normal_text(value) == "none" and "none" not in map(normal_text, labels):
        return [[]]
    if labels:  # a label may itself hold a comma or an "and"
        separator = r"[\n,，、;|&+/]|\band\b"
    whole = "".join(f"{re.escape(label)}|" for label in labels if label)
    items = bullets or re.findall(f"(?i)(?:{separator})|((?:{whole}(?!{separator}).)+)", value)
    return [[item.strip(" \r“”") for item in items if item.strip()]]


def _read_items(found: list[Any], schema: dict[str, Any], root: dict[str, Any], name: str) -> list[Any]:
    parts = [*schema.get("prefixItems", ()), *[schema.get("items", {})] * len(found)]
    items = [read_value(item, parts[place], root, f"{name}[{place}]") for place, item in enumerate(found)]
    if schema.get("uniqueItems"):
        _require(len({json.dumps(item, sort_keys=True) for item in items}) == len(items), name, "repeat no item")
    return list(_sized(items, schema, "Items", name, "items"))


def _read_object(found: Any, schema: dict[str, Any], root: dict[str, Any], name: str) -> dict[str, Any]:
    """An object with the schema's keys. Null for an optional key that takes none leaves it out.

    Another key is dropped, unless the schema names no keys, or may have rules for it.
    """
    _require(isinstance(found, dict), name, "be a JSON object", found)
    named, each = schema.get("properties", {}), schema.get("additionalProperties")
    required = schema.get("required", ())
    if len(found) == 1 and not each and not found.keys() & {*named, *required}:
        [inner] = found.values()  # {"order": {...}} around the object that was asked for
        found = inner if isinstance(inner, dict) and inner.keys() & named else found
    if lacking := [json.dumps(key, ensure_ascii=False) for key in dict.fromkeys(required) if key not in found]:
        raise ValueError(f"{name} must have the key{'s' if len(lacking) > 1 else ''} {', '.join(lacking)}")
    read = {}
    for key, part in named.items():
        takes_null = is_nullable(part) or not kinds_of(part, root) or None in part.get("enum", ())
        if key in found and (found[key] is not None or takes_null or key in required):
            read[key] = read_value(found[key], part, root, f"{name}.{key}")
        elif "default" in part and (part["default"] is not None or takes_null):
            read[key] = part["default"]
    for key in (key for key in found if key not in named):
        if isinstance(each, dict) or key in required or "properties" not in schema or unenforced_keywords(schema):
            read_value(key, schema.get("propertyNames", {}), root, f"a key of {name}")
            read[key] = read_value(found[key], each if isinstance(each, dict) else {}, root, f"{name}.{key}")
    return dict(_sized(read, schema, "Properties", name, "keys"))
