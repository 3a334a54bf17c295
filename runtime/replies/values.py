"""Reading one typed value, described by a JSON Schema, out of a model's text."""

import json
import operator
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

from burnish.runtime.prompts import as_text
from burnish.runtime.replies.answers import final_choice, final_number, normal_text
from burnish.runtime.replies.markup import json_values
from burnish.runtime.replies.ratings import find_rating, read_amount, read_verdict, without_scale

# The parser puts a field's Enum members in its schema under this key. No request holds it.
MEMBER_NAMES = "x-members"

_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
# A schema with no type has the type that its rules are about.
_RULES_OF_KIND = {
    "object": "properties required additionalProperties minProperties maxProperties propertyNames dependentRequired",
    "array": "items minItems maxItems uniqueItems",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "string": "pattern minLength maxLength",
}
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
    if kind is None or (kind == "null" and value is None):
        return value
    if kind == "object":
        return _first_read(json_values(value, "{}") if isinstance(value, str) else [value], schema, root, name)
    if kind == "array":
        return _first_read(_lists_in(value, name), schema, root, name)
    if kind in ("integer", "number"):
        return _read_number(value, schema, name)
    is_scalar = value is not None and not isinstance(value, dict | list)
    if kind == "boolean":
        verdict = read_verdict(as_text(value)) if is_scalar else None
        _require(verdict is not None, name, "be yes or no", value)
        return verdict
    _require(is_scalar and kind != "null", name, "be null" if kind == "null" else "be text", value)
    text, pattern = as_text(value), schema.get("pattern", "")
    _require(re.search(pattern, text), name, f"match the pattern {pattern}", value)
    return _sized(text, schema, "Length", name, "characters")


def _require(holds: object, name: str, rule: str, value: Any = ...) -> None:
    if not holds:
        shown = "" if value is ... else json.dumps(value, ensure_ascii=False, default=str)
        raise ValueError(f"{name} must {rule}" + (f", not {shown}" if 0 < len(shown) <= 60 else ""))


def _kind_of(schema: dict[str, Any]) -> str | None:
    implied = (kind for kind, rules in _RULES_OF_KIND.items() if schema.keys() & rules.split())
    return schema.get("type") or next(implied, None)


def _branches(schema: dict[str, Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """What a $ref, an anyOf or a oneOf offers, each with the rules that stand beside it."""
    key = next((key for key in ("$ref", "anyOf", "oneOf") if key in schema), None)
    if key is None:
        return []
    parts = [root["$defs"][schema[key].rpartition("/")[2]]] if key == "$ref" else schema[key]
    beside = {word: rule for word, rule in schema.items() if word not in (key, "$defs", "default", MEMBER_NAMES)}
    beside.pop("description", None)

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
    reasons = []
    for part in sorted(others, key=lambda part: (part.get("type") == "string") != isinstance(value, str)):
        try:
            return read_value(value, part, root, name)
        except ValueError as error:
            reasons.append(str(error))
    raise ValueError("; or ".join(list(dict.fromkeys(reasons))[:3]))


def _read_option(value: Any, options: list[Any], members: dict[str, Any], name: str) -> Any:
    by_text = {as_text(option): option for option in options}
    text = as_text(value).strip()
    if text not in by_text and not isinstance(value, dict | list):
        text = _option_in(text, by_text, {key: as_text(item) for key, item in members.items() if item in options})
    listed = ", ".join(by_text) if len(by_text) <= 20 else f"the {len(by_text)} options"
    _require(text in by_text, name, f"be one of{':' * (len(by_text) <= 20)} {listed}", value)
    return by_text[text]


def _option_in(text: str, by_text: dict[str, Any], members: dict[str, str]) -> str:
    """The option that prose settles on. `members` gives the option for each name such as `Tone.CALM`."""
    numbers = {option: key for key, option in by_text.items() if type(option) in (int, float)}
    if numbers:
        if (bare := find_rating(text)) and normal_text(text) == bare[1] and float(bare[1]) in numbers:
            return numbers[float(bare[1])]
        plain = re.sub(r"(?<=\d) of (?=\d)", "/", re.sub(r"(?<=\d)\.0+(?!\d)", "", without_scale(text)))
        if (rating := find_rating(plain)) and rating[2]:  # a mark on another scale is no option
            return numbers.get(float(rating[1]), text) if int(rating[2]) == max(numbers) else text
        if re.fullmatch(r"(?i)[a-z]+(?: stars?)?\.?", text) and (amount := final_number(text)) in numbers:
            return numbers[amount]
        text = plain if all(isinstance(number, int) for number in numbers) else text
    short = {key.partition(".")[2]: option for key, option in members.items()}
    names = members | {key: option for key, option in short.items() if len(key) > 1 and key not in by_text}
    spelled = re.sub(r"\w+(?:\.\w+)?", lambda word: names.get(word[0], word[0]), text) if names else text
    if (chosen := final_choice(spelled, list(by_text))) is not None:
        return chosen
    hedged = any(final_choice(word, list(by_text)) for word in spelled.split()[:50]) if short else True
    return text if hedged else short.get(final_choice(text, list(short)) or "", text)


def _read_number(value: Any, schema: dict[str, Any], name: str) -> int | float:
    is_whole = schema.get("type") == "integer"
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    number = value if is_number else read_amount(value, schema) if isinstance(value, str) else None
    fits = number is not None and abs(number) <= 1e300 and (not is_whole or number == int(number))
    _require(fits, name, "be a whole number" if is_whole else "be a number", value)
    assert number is not None
    read = int(number) if is_whole else float(number)
    shown = int(read) if read == int(read) else read
    for bound, (holds, words) in _NUMBER_BOUNDS.items():
        _require(bound not in schema or holds(read, schema[bound]), name, f"be {words} {schema.get(bound)}", shown)
    if step := schema.get("multipleOf"):
        _require(not Fraction(str(read)) % Fraction(str(step)), name, f"be a multiple of {step}", read)
    return read


def _first_read(found: Iterable[Any], schema: dict[str, Any], root: dict[str, Any], name: str) -> Any:
    """The first of the values `found` that fits an object's or a list's schema. Else the fault is the largest one's."""
    is_object, reasons = _kind_of(schema) == "object", {}
    for value in found:
        try:
            return (_read_object if is_object else _read_items)(value, schema, root, name)
        except ValueError as error:
            reasons[len(str(value))] = str(error)
    raise ValueError(reasons[max(reasons)] if reasons else f"{name} must be a complete JSON object")


def _lists_in(value: Any, name: str) -> list[list[Any]]:
    if type(value) is list:
        return [value]
    _require(type(value) is str, name, "be a list", value)
    lines = [line for line in value.splitlines() if line.strip()]
    bullets = [line[marker.end() :] for line in lines if (marker := _BULLET.match(line))]
    # The brackets in "- see [1]" belong to the item.
    if not any("[" in item for item in bullets) and (found := list(json_values(value, "[]"))):
        return found
    if unquoted := re.fullmatch(r"\[([^\[\]{}\"'\n]+)\]\.?", value.strip()):
        return [[item.strip(" “”") for item in re.split("[,，、]", unquoted[1]) if item.strip()]]
    _require(bullets or not re.search(r"^\s*[\[{]|```|\[[\"'{]", value), name, "be a complete JSON list")
    if len(lines) > 1 and lines[0].rstrip().endswith(":"):
        del lines[0]  # a preamble
    items = bullets or (lines if len(lines) != 1 else re.split("[,，、]", lines[0]))
    return [[item.strip() for item in items if item.strip()]]


def _read_items(found: list[Any], schema: dict[str, Any], root: dict[str, Any], name: str) -> list[Any]:
    items = [read_value(item, schema.get("items", {}), root, f"{name}[{place}]") for place, item in enumerate(found)]
    if schema.get("uniqueItems"):
        _require(len({json.dumps(item, sort_keys=True) for item in items}) == len(items), name, "repeat no item")
    return list(_sized(items, schema, "Items", name, "items"))


def _read_object(found: Any, schema: dict[str, Any], root: dict[str, Any], name: str) -> dict[str, Any]:
    """A key that the schema does not name is dropped, unless it says what such keys hold or names none."""
    _require(isinstance(found, dict), name, "be a JSON object", found)
    named, each = schema.get("properties", {}), schema.get("additionalProperties")
    if len(found) == 1 and not each and not found.keys() & {*named, *schema.get("required", ())}:
        [inner] = found.values()  # {"order": {...}} around the object that was asked for
        found = inner if isinstance(inner, dict) and inner.keys() & named else found
    required = [*schema.get("required", ())]
    required += [
        other for key, others in schema.get("dependentRequired", {}).items() if key in found for other in others
    ]
    if lacking := [json.dumps(key, ensure_ascii=False) for key in dict.fromkeys(required) if key not in found]:
        raise ValueError(f"{name} must have the key{'s' * (len(lacking) > 1)} {', '.join(lacking)}")
    read = {
        key: read_value(found[key], part, root, f"{name}.{key}") if key in found else part["default"]
        for key, part in named.items()
        if key in found or "default" in part
    }
    for key in found:
        if key not in named and (isinstance(each, dict) or key in required or "properties" not in schema):
            read_value(key, schema.get("propertyNames", {}), root, f"a key of {name}")
            read[key] = read_value(found[key], each if isinstance(each, dict) else {}, root, f"{name}.{key}")
    return dict(_sized(read, schema, "Properties", name, "keys"))
