"""Finding a step's outputs in a reply, tolerantly, and never by asking again."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from burnish.runtime.prompts import Field, as_text, shape_of
from burnish.runtime.replies.amounts import find_rating
from burnish.runtime.replies.answers import sole_reading, standing_text, stated_answer
from burnish.runtime.replies.markup import THINKING_TAGS, find_fences, json_values, split_thinking, unfenced
from burnish.runtime.replies.values import MEMBER_NAMES, is_nullable, kinds_of, read_value

_REASONING_FIELD = Field("reasoning", {"type": "string"})
_ANSWER_FIELD = Field("answer", {"type": "string"})
_CODE_NAMES = "sql|sqlite|query|code|program|script|function|snippet|regex|command|patch|diff|html|css|yaml|xml|json"
# In a text of such a name, a line like "Email: ..." or "Answer: ..." may be part of the text.
_DOCUMENT_NAMES = (
    "instruction|prompt|feedback|rules|notes|e?mail|letter|essay|summary|report|article|story|poem|post|message|reply"
    f"|response|draft|text|document|description|quiz|dialogue|translation|rewrite|content|body|config|{_CODE_NAMES}"
)


def parse(fields: Sequence[Field], text: str) -> dict[str, Any]:
    """The outputs that `text` holds. One that is absent, or not of its type, is left out."""
    return _read_reply(fields, text)[0]


def faults(fields: Sequence[Field], text: str) -> str:
    """In words for the model that wrote `text`, why `parse` left outputs out. Empty if it left out none."""
    return " ".join(f"{reason}." for reason in _read_reply(fields, text)[1].values())


def _read_reply(fields: Sequence[Field], text: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The outputs that could be read, and what is wrong with each of the others."""
    answers = [item for item in fields if item.name != "reasoning"] or list(fields)
    names = {item.name for item in answers}
    text = split_thinking(text, [tag for tag in THINKING_TAGS if tag not in names])[1].strip()
    if len(answers) == 1:
        answer, reasoning = _lone_answer(answers[0], text)
        raw = {"reasoning": reasoning, answers[0].name: answer}
    else:
        raw, preamble = _sections(fields, text)
        if len(raw) < len(fields):
            raw = _unlabelled(fields, raw, text, preamble) | raw
    values, reasons = {}, {}
    for item in fields:
        try:
            values[item.name] = _read_field(item, raw.get(item.name, ""))
        except (ValueError, RecursionError) as error:
            reasons[item.name] = str(error) if isinstance(error, ValueError) else f"{item.label} is nested too deeply"
    if values.keys() - {"reasoning"}:  # beside a real answer, an optional output may be left out
        values |= {item.name: None for item in fields if is_nullable(item.schema) and raw.get(item.name, "") == ""}
    read = {item.name: values[item.name] for item in fields if item.name in values}
    return read, {name: reason for name, reason in reasons.items() if name not in read}


def _is_text(item: Field) -> bool:
    return kinds_of(item.schema) <= {"string"}


def _is_named(item: Field, names: str) -> bool:
    return bool(re.fullmatch(rf"(?:.*_)?(?:{names})", item.name.lower()))


def _read_field(item: Field, value: Any) -> Any:
    blanks = ("", "<text>", f"{{{item.name}}}", f"<{item.description}>", f"<{shape_of(item)}>")  # or the form's echo
    if item.name != "reasoning" and value in blanks:
        raise ValueError(f"{item.label} is missing")
    schema, kinds = item.schema | ({MEMBER_NAMES: item.members} if item.members else {}), kinds_of(item.schema)
    if not isinstance(value, str) or item.name == "reasoning":
        return read_value(value, schema, name=item.label)
    if _is_text(item):
        is_code = _is_named(item, _CODE_NAMES) or re.search(r"(?i)\b(?:sql|code|python|regex)\b", item.description)
        value = unfenced(value, bool(is_code))
    elif "array" not in kinds and re.fullmatch(r'"[^\n]*"', value):  # a constrained server sends a label as JSON
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    try:
        return read_value(value, schema, name=item.label)
    except ValueError:  # a text stays whole, if its schema lets it
        if not (_is_text(item) and (stated := stated_answer(value))):
            raise
        return read_value(stated.partition("\n")[0].removesuffix("."), schema, name=item.label)


def _lone_answer(item: Field, text: str) -> tuple[Any, Any]:
    """The only output of a reply, and the reasoning beside it.

    Whether reasoning was asked for makes no difference here, so every program is read by one rule.
    """
    if "{" in text and (keyed := _keyed_answer(item, text)) is not None:
        return keyed
    # A text may be XML, with a root of its own name.
    tagged = _tagged(text, "answer|final_answer" if _is_text(item) else f"answer|final_answer|{item.name}")
    if tagged and (text.rstrip(".* ").lower().endswith("answer>") or not _is_named(item, _DOCUMENT_NAMES)):
        return tagged, text.partition("<")[0].strip()
    if text.startswith("```\n") and re.match(f"(?i){_label(item, ())}|{_label(_REASONING_FIELD, ())}", unfenced(text)):
        text = unfenced(text)
    reasoning = None if item.name == "reasoning" else _find_label(_REASONING_FIELD, (), text)
    label = _find_label(item, (), text) or _find_label(_ANSWER_FIELD, (), text)
    if label and _divides(item, label, reasoning):
        if reasoning and reasoning.start() > label.start():
            return _under(label, reasoning.start()), _under(reasoning, len(text))
        why = _under(reasoning, label.start()) if reasoning else text[: label.start()].strip()
        answer = _under(label, len(text))
        is_repeated = f"\n{label[0].strip()}" in answer and not _is_named(item, _DOCUMENT_NAMES)
        return text[label.start() :] if is_repeated else answer, why  # the reader must see that there are two
    if reasoning and reasoning.start() == 0:
        prose = _under(reasoning, len(text))
        stated = stated_answer(prose) if _is_text(item) else None
        return stated.partition("\n")[0] if stated else prose, prose
    if reasoning and "\n" not in (first := text[: reasoning.start()].strip()) and not _is_named(item, _DOCUMENT_NAMES):
        return first, _under(reasoning, len(text))
    return text, text


def _tagged(text: str, names: str) -> str:
    """What is between such tags as `<score>` and `</score>`. Two that differ are a hedge."""
    if "</" not in text:
        return ""
    found = re.finditer(rf"(?is)<({names})>((?:(?!<\1>).)*)</\1>", standing_text(text))
    inside = [tag[2].strip() for tag in found if tag.string[tag.start() - 1 : tag.start()] not in ("`", '"', "'")]
    return sole_reading(inside) or " or ".join(inside)


def _divides(item: Field, label: re.Match[str], reasoning: re.Match[str] | None) -> bool:
    """Whether a label sets the answer off from what comes before it, and is no line of a longer text."""
    before, rest = label.string[: label.start()], label.string[label.end() :].strip()
    is_own = item.label.lower() in label[0].lower().replace("_", " ")
    if not _is_text(item):
        return before.count("{") <= before.count("}")  # else it is a key of an object
    if (reasoning and reasoning.start() == 0) or (is_own and not before):
        return True
    if label[0][0] in " \t" or (
        before[-1:] not in ("", "\n") and not re.match(r"[.!?] \W*[A-Z]", before[-2:] + label[0])
    ):
        return False
    if _is_named(item, _DOCUMENT_NAMES):
        return is_own and "\n" not in before.strip()
    return is_own or not ("\n" in rest or re.search(r"(?i)\?|\b(?:question|q):", before))


def _keyed_answer(item: Field, text: str) -> tuple[Any, Any] | None:
    """The answer and the reasoning, where the reply is a JSON object around them."""
    kinds, bare = kinds_of(item.schema), unfenced(text)
    is_all, own, found = bare.startswith("{") and bare.endswith("}"), item.name.lower(), []
    if "array" in kinds and text.partition("{")[0].rstrip().endswith("["):
        return None
    for keyed in _keyed_objects(text):
        name = own if own in keyed else "answer"
        others = keyed.keys() - {name, "reasoning"}
        if "object" in kinds:
            wraps = name in keyed and not others and not _has_property(item, name, keyed[name])
        elif _is_text(item):  # code or prose may hold such an object
            as_asked = name == own and (is_all or not (others or _is_named(item, _DOCUMENT_NAMES)))
            wraps = name in keyed and (as_asked or "reasoning" in keyed)
        else:
            name = min(others) if name not in keyed and len(others) == 1 and is_all else name
            wraps = name in keyed and (name == own or "array" not in kinds or isinstance(keyed[name], list))
        if wraps:
            as_json = kinds == {"string"} and isinstance(keyed[name], dict | list)
            found.append((as_text(keyed[name]) if as_json else keyed[name], keyed.get("reasoning", "")))
    if any(answer != found[0][0] for answer, _ in found):
        return "", ""
    return found[0] if found else None


def _keyed_objects(text: str) -> list[dict[str, Any]]:
    return [{key.lower().replace(" ", "_"): whole[key] for key in whole} for whole in json_values(text, "{}")]


def _has_property(item: Field, name: str, value: Any) -> bool:
    """Whether an object with the key `name` may be the answer itself, and no wrapper around it."""
    schemas = (item.schema, *item.schema.get("anyOf", ()), *item.schema.get("$defs", {}).values())
    own = [schema["properties"] for schema in schemas if "properties" in schema]
    if any(name in properties for properties in own):
        # A constrained reply with reasoning wraps even such an object, and then the key comes twice.
        return not (isinstance(value, dict) and name in value and len(own) == 1 and "$defs" not in item.schema)
    return not own and not isinstance(value, dict)


def _label(item: Field, fields: Sequence[Field]) -> str:
    """A pattern for `Score:`, `**Score:**`, `- score (0-10):`, `## Score` and their like."""
    name = "[ _]".join(re.escape(word) for word in item.label.split())
    final = "" if any(other.name == f"final_{item.name}" for other in fields) else "(?:final )?"
    bullet = r"(?:(?:[-*#]{1,4}|\d\.)[ \t]{1,8})?"
    with_colon = rf"{bullet}[*_]{{0,2}}{final}{name}(?: \([^()\n]{{1,20}}\))?[*_]{{0,2}} ?:(?:(?:\*\*|__)(?!\w))?"
    return rf"(?:{with_colon}|(?:#{{1,4}} {final}{name}|\*\*{final}{name}\*\*)(?=\r?\n))"


def _under(label: re.Match[str], end: int) -> str:
    """The text under a label, without the end of a bold run that the label began."""
    text = label.string[label.end() : end]
    return (text.replace("**", "", 1) if label[0].count("**") == 1 else text).strip()


def _find_label(item: Field, fields: Sequence[Field], text: str) -> re.Match[str] | None:
    """A field's first label outside a fence. One at the start of a line outranks one that follows a sentence."""
    if item.label.lower().partition(" ")[0] not in text.lower():
        return None
    fences = find_fences(text)[:50]
    for start in (r"^[ \t]{0,8}", r"(?<=[.!?,;] )"):
        for label in re.finditer(start + _label(item, fields), text, re.IGNORECASE | re.MULTILINE):
            if not any(fence.start <= label.start() < fence.end for fence in fences):
                return label
    return None


def _sections(fields: Sequence[Field], text: str) -> tuple[dict[str, Any], str]:
    """The text under each label that is present, and the text before the first label."""
    needed = {item.name for item in fields if item.name != "reasoning"}
    is_all = text[:1] in ("{", "`")
    objects = [{f.name: one[f.name.lower()] for f in fields if f.name.lower() in one} for one in _keyed_objects(text)]
    if objects := [found for found in objects if found and (is_all or needed <= found.keys())]:
        return dict.fromkeys(needed, "") | (sole_reading(objects) or {}), ""
    tagged = {item.name: inside for item in fields if (inside := _tagged(text, item.name))}
    if needed <= tagged.keys():
        return tagged, ""
    if not any(_find_label(item, fields, text) for item in fields):
        text = unfenced(text)
    labels = {item.name: label for item in fields if (label := _find_label(item, fields, text))}
    names = sorted(labels, key=lambda name: labels[name].start())
    ends = [labels[name].start() for name in names] + [len(text)]
    return {name: _under(labels[name], end) for name, end in zip(names, ends[1:], strict=True)}, text[: ends[0]].strip()


def _unlabelled(fields: Sequence[Field], raw: dict[str, Any], text: str, preamble: str) -> dict[str, str]:
    """What prose without labels can still supply."""
    prose = preamble or str(raw.get("reasoning", ""))
    found = {"reasoning": prose}
    answers = [item for item in fields if item.name != "reasoning"]
    rated = [item for item in answers if "maximum" in item.schema]
    if len(rated) == 1 and rated[0].name not in raw:
        rating = find_rating(text)
        # A bare number counts only on a line of its own: "1. Add a verb" opens with one too.
        if rating and (rating[2] or rating[0][0].isalpha() or rating.string[rating.end() :][:1] in ("", "\n")):
            found[rated[0].name] = rating[0]
    elif rated and not prose and (rating := find_rating(str(raw.get(rated[-1].name, "")))):
        prose = rating.string[rating.end() :].lstrip("*.,;:-– \t\r\n")  # a rating, then the reasons for it
    texts = [item for item in answers if item.schema == {"type": "string"} and item.name not in raw]
    return found | ({texts[0].name: prose} if len(texts) == 1 else {})
