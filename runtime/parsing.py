"""Finding a step's outputs in a reply, tolerantly, and never by asking again."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from .prompts import Field, shape_of
from .values import find_json, find_rating, is_nullable, read_value

_ANSWER_IS = re.compile(r"\banswer(?: is\b:?|:)[ \t]*(\S.*)", re.IGNORECASE)
_SCORE_IS = re.compile(r"\b(?:score|rating)(?: of| is| would be|:) ?(\d.{0,20})", re.IGNORECASE)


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


def _sections(fields: Sequence[Field], text: str) -> tuple[dict[str, Any], str]:
    """The text under each label that is present, and the text before the first label."""
    if isinstance(whole := find_json(text, "{}"), dict):
        keyed = {str(key).lower().replace(" ", "_"): value for key, value in whole.items()}
        found = {item.name: keyed[item.name.lower()] for item in fields if item.name.lower() in keyed}
        optional = [item.name for item in fields if item.name == "reasoning" or is_nullable(item.schema)]
        if found and all(item.name in found or (text[0] in "{`" and item.name in optional) for item in fields):
            return found, ""
    if text.startswith("```") and text.endswith("```"):
        text = text.partition("\n")[2].removesuffix("```")
    labels = {}
    for item in fields:
        # A label at the start of a line outranks one that follows a sentence on the same line.
        for start in (r"^[ \t]{0,8}", r"(?<=[.!?,;] )"):
            if label := re.search(start + _label(item, fields), text, re.IGNORECASE | re.MULTILINE):
                labels[item.name] = label
                break
    names = sorted(labels, key=lambda name: labels[name].start())
    ends = [labels[name].start() for name in names] + [len(text)]
    return {name: _under(labels[name], end) for name, end in zip(names, ends[1:], strict=True)}, text[: ends[0]].strip()


def _unlabelled(fields: Sequence[Field], raw: dict[str, Any], text: str, preamble: str) -> dict[str, str]:
    """What prose without labels can still supply."""
    prose = preamble or str(raw.get("reasoning", ""))
    found = {"reasoning": prose}
    answers = [item for item in fields if item.name != "reasoning"]
    if len(answers) == 1:
        stated = _ANSWER_IS.findall(text)
        return found | {answers[0].name: stated[-1].strip() if stated else prose}
    rated = [item for item in answers if "maximum" in item.schema]
    if len(rated) == 1 and rated[0].name not in raw:
        stated = _SCORE_IS.findall(text)
        rating = find_rating(stated[-1] if stated else text)
        # A bare number counts only on a line of its own: "1. Add a verb" opens with one too.
        if rating and (stated or rating[2] or text[rating.end() :][:1] in ("", "\n")):
            found[rated[0].name] = rating[0]
    elif rated and not prose and (rating := find_rating(str(raw.get(rated[-1].name, "")))):
        prose = rating.string[rating.end() :].lstrip("*.,;:-– \t\r\n")  # a rating, then the reasons for it
    texts = [item for item in answers if item.schema == {"type": "string"} and item.name not in raw]
    return found | ({texts[0].name: prose} if len(texts) == 1 else {})


def _is_blank(item: Field, value: Any) -> bool:
    """Whether a value is nothing, or an echo of the form's placeholder."""
    return value in ("", "<text>", f"{{{item.name}}}", f"<{item.description}>", f"<{shape_of(item)}>")


def parse(fields: Sequence[Field], text: str) -> dict[str, Any]:
    """The outputs that `text` holds. One that is absent, or not of its type, is left out."""
    text = text.strip()
    if len(fields) == 1:
        echo = re.match(_label(fields[0], fields), text, re.IGNORECASE)
        raw: dict[str, Any] = {fields[0].name: _under(echo, len(text)) if echo else text}
    else:
        raw, preamble = _sections(fields, text)
        if len(raw) < len(fields):
            raw = _unlabelled(fields, raw, text, preamble) | raw
    values = {}
    for item in fields:
        value = raw.get(item.name, "")
        if item.name == "reasoning" or not _is_blank(item, value):
            with contextlib.suppress(ValueError, RecursionError):
                values[item.name] = read_value(value, item.schema)
    if values.keys() - {"reasoning"}:  # beside a real answer, an optional output may be left out
        values |= {item.name: None for item in fields if is_nullable(item.schema) and raw.get(item.name, "") == ""}
    return {item.name: values[item.name] for item in fields if item.name in values}


def faults(fields: Sequence[Field], text: str) -> str:
    """In words for the model that wrote `text`, why `parse` left outputs out. Empty if it left out none."""
    values = parse(fields, text)
    lacking = [item for item in fields if item.name not in values]
    return " ".join(f"{item.label} must be {shape_of(item) or 'given'}." for item in lacking)
