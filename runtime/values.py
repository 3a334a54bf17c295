"""Reading one typed value, described by a JSON Schema, out of a model's text."""

import ast
import json
import math
import re
import threading
import warnings
from typing import Any

from .answers import final_choice, final_number, normal_text
from .prompts import as_text

_NO_FAULT = r"no (?:\w+ )?(?:problems?|issues?|errors?|mistakes?|faults?|doubt|changes?)\b"
_PLAIN_VERDICT = re.compile(
    r"(?:^|[:?.,\n]|\b(?:answer is|say|so|think)\b)"
    r"[ \t*_`\"'<(]{0,8}(?:(yes|true)\b|false\b|no\b(?! [a-z])|no (?=it|the))"
)
_WORDED_VERDICT = re.compile(
    r"(\b(?:not|never|nothing)(?: \w+){0,2}? |n['’]t(?: \w+){0,5}? )?"
    r"\b(?:(true|correct|right|pass(?:ed|es)?|accept(?:ed|able)?|valid)"
    r"|false|incorrect|wrong|fail(?:ed|s)?|reject(?:ed)?|invalid)\b"
)
# These use a verdict's words and give none.
_NO_VERDICT = re.compile(
    rf"{_NO_FAULT}|yes(?: or |/)no|true(?: or |/)false|(?<!is )(?<!not )\bthe (?:correct|right) \w+ (?=is|was|\w+ould)"
)
_SCALE_MENTION = re.compile(r"(?i)\b(?:scale (?:of|from)|from) \d{1,6} ?(?:to|-) ?\d{1,6}\b|\(\d{1,6} ?- ?\d{1,6}\)")
_OUT_OF_SCALE = r"[*_]{0,2} ?(?:/|out of) ?(\d{1,6})\b"
# In "3 out of 5 words" and "2 words are missing", the numbers count something and rate nothing.
_NO_NOUN = r"(?!/| (?!(?:as|because|but|due|for|given|overall|points|since|stars)\b)[a-z])"
_MARK = r"(\d{1,6}(?:\.\d{1,6})?)"
_OPENING_RATING = re.compile(rf"[\s*_`\"'<\[]{{0,9}}{_MARK}(?:{_OUT_OF_SCALE}|{_NO_NOUN})(?![.,/-]?\d|\w)")
_PROSE_RATING = re.compile(rf"(?<![\d./]){_MARK}{_OUT_OF_SCALE}{_NO_NOUN}")
_OUT_OF_COUNT = re.compile(r"\b\d{1,6} out of \d{1,6}")
_NUMBER_THEN_WHY = re.compile(r"([^\w\n]{0,4}\d[\d.,/]{0,40}[*%]{0,2})(?: \w+)?,? \(?(?:because|since|due to)\b")
_FENCED = re.compile(r"```\w{0,20}\n(.*?)```", re.DOTALL)
_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+")
_WARNING_FILTERS = threading.Lock()  # catch_warnings swaps state that all threads share


def is_nullable(schema: dict[str, Any]) -> bool:
    return {"type": "null"} in schema.get("anyOf", ())


def kinds_of(schema: dict[str, Any], root: dict[str, Any] | None = None) -> set[str]:
    """The JSON types that a schema takes, null apart. None at all means any."""
    root = root or schema
    if "$ref" in schema:
        return kinds_of(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return {kind for option in options for kind in kinds_of(option, root)}
    return {schema.get("type") or ("enum" if "enum" in schema else "null")} - {"null"}


def read_value(value: Any, schema: dict[str, Any], root: dict[str, Any] | None = None) -> Any:
    """`value` as the schema's type. Raises ValueError where it holds no such thing."""
    root = root or schema
    if "$ref" in schema:
        return read_value(value, root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema or "oneOf" in schema:
        return _read_any(value, schema, root)
    if "enum" in schema or "const" in schema:
        return _read_option(value, schema.get("enum") or [schema["const"]])
    kind = schema.get("type")
    if kind is None:
        return value
    if value is None or (isinstance(value, dict | list) and kind not in ("object", "array")):
        raise ValueError("no value of this type")
    if kind in ("integer", "number"):
        return _read_number(value, schema)
    if kind == "boolean":
        return _read_bool(value)
    if kind == "object":
        return _read_object(value, schema, root)
    if kind == "array":
        items = [read_value(item, schema.get("items", {}), root) for item in _read_list(value)]
        return _sized(items, schema.get("minItems"), schema.get("maxItems"))
    if not re.search(schema.get("pattern", ""), as_text(value)):
        raise ValueError("not text of the right form")
    return _sized(as_text(value), schema.get("minLength"), schema.get("maxLength"))


def _sized(value: Any, least: int | None, most: int | None) -> Any:
    if len(value) < (least or 0) or (most is not None and len(value) > most):
        raise ValueError("wrong length")
    return value


def _read_any(value: Any, schema: dict[str, Any], root: dict[str, Any]) -> Any:
    others = [option for option in schema.get("anyOf") or schema["oneOf"] if option.get("type") != "null"]
    nothing = is_nullable(schema) and normal_text(as_text(value)) in ("", "null", "none")
    # Inside JSON, null has its own spelling, so the string "none" is text; so is an option of that name.
    as_written = isinstance(value, str) and any(
        value in option.get("enum", ()) or (schema is not root and option == {"type": "string"}) for option in others
    )
    if nothing and not as_written:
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


def find_rating(text: str) -> re.Match[str] | None:
    """The rating that `text` opens with, else its last one like "8/10". Groups: the mark, and its scale if given."""
    opening = _OPENING_RATING.match(text)
    numbered_list = opening and re.match(r"[.)] ", text[opening.end() :]) and re.search(r"(?m)^2[.)] ", text)
    return opening if opening and not numbered_list else next(reversed(list(_PROSE_RATING.finditer(text))), None)


def _number_in(text: str, schema: dict[str, Any]) -> Any:
    if schema.get("maximum", 0) > 1:
        # On a stated scale, "8/10" is a rating and not the fraction 0.8, and what follows a rating is its reasons.
        text = _SCALE_MENTION.sub("", text)
        rating = find_rating(text)
        if rating and int(rating[2] or 0):
            scaled = float(rating[1]) * schema["maximum"] / int(rating[2])
            return round(scaled) if schema["type"] == "integer" else scaled
        if rating and not re.match(r" ?[-+*/x×] ?\d", text[rating.end() :]):
            return float(rating[1])
        text = _OUT_OF_COUNT.sub("", text)
    explained = _NUMBER_THEN_WHY.match(text)
    return final_number(explained[1] if explained else text)


def _read_number(value: Any, schema: dict[str, Any]) -> int | float:
    number = value if type(value) in (int, float) else _number_in(as_text(value), schema)
    if number is None or not abs(number) <= 1e300 or (schema["type"] == "integer" and number != int(number)):
        raise ValueError("not a number of the right kind")
    read = int(number) if schema["type"] == "integer" else float(number)
    inside = schema.get("exclusiveMinimum", -math.inf) < read < schema.get("exclusiveMaximum", math.inf)
    if not (inside and schema.get("minimum", read) <= read <= schema.get("maximum", read)):
        raise ValueError("out of range")
    return read


def _read_bool(value: Any) -> bool:
    """A plain yes or no outranks words such as "correct". Where those words disagree, there is no verdict."""
    text = as_text(value).strip().lower()
    if text in ("0", "1"):
        return text == "1"
    text = _NO_VERDICT.sub("", text)
    if plain := _PLAIN_VERDICT.search(text):
        return bool(plain[1])
    statements = " ; ".join(part for part in re.split(r"(?<=[.!?\n])", text) if not part.endswith("?"))
    verdicts = {bool(found[2]) != bool(found[1]) for found in _WORDED_VERDICT.finditer(statements)}
    if len(verdicts) != 1:
        raise ValueError("neither yes nor no")
    return verdicts.pop()


def find_json(text: str, brackets: str) -> Any:
    """The outermost JSON (or Python) value between `brackets` in prose or a fence, else None."""
    if (fenced := _FENCED.search(text)) and fenced[1].lstrip().startswith(brackets[0]):
        text = text[fenced.start(1) :]
    start, end = text.find(brackets[0]), text.rfind(brackets[1])
    if not 0 <= start < end:
        return None
    try:
        return json.JSONDecoder().raw_decode(text, start)[0]
    except (ValueError, RecursionError):
        pass
    try:
        with _WARNING_FILTERS, warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text[start : end + 1])))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _read_list(value: Any) -> list[Any]:
    if type(value) is list:
        return value
    if type(value) is not str:
        raise ValueError("not a list")
    lines = [line for line in value.splitlines() if line.strip()]
    bullets = [line[marker.end() :] for line in lines if (marker := _BULLET.match(line))]
    # The brackets in "- see [1]" belong to the item.
    if not any("[" in item for item in bullets) and isinstance(found := find_json(value, "[]"), list):
        return found
    if not bullets and re.search(r"^\s*[\[{]|```|\[[\"'{]", value):
        raise ValueError("a list that was left open")
    if len(lines) > 1 and lines[0].rstrip().endswith(":"):
        del lines[0]  # a preamble
    return [item.strip() for item in bullets or (lines if len(lines) != 1 else lines[0].split(",")) if item.strip()]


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
