"""Finding a step's outputs in a reply, tolerantly, and never by asking again."""

import re
from collections.abc import Sequence
from typing import Any

from .prompts import Field
from .values import find_json, read_value

_ANSWER_IS = re.compile(r"\banswer(?: is\b:?|:)[ \t]*(\S.*)", re.IGNORECASE)
_OUT_OF = re.compile(r"\d{1,6}(?:\.\d{1,6})?\s*(?:/|out of)\s*\d{1,6}")


def _label(item: Field) -> str:
    """A pattern for `Score:`, `**Score:**`, `- score:`, `## Score:` and their like."""
    name = "[ _]".join(re.escape(word) for word in item.label.split())
    return rf"(?:(?:[-*#]{{1,4}}|\d\.)[ \t]+)?[*_]{{0,2}}(?:final )?{name}[*_]{{0,2}} ?:(?:\*\*|__)?"


def _sections(fields: Sequence[Field], text: str) -> tuple[dict[str, Any], str]:
    """The text under each label that is present, and the text before the first label."""
    if isinstance(whole := find_json(text, "{}"), dict):
        keyed = {str(key).lower(): value for key, value in whole.items()}
        if all(item.name.lower() in keyed for item in fields):
            return {item.name: keyed[item.name.lower()] for item in fields}, ""
    if text.startswith("```") and text.endswith("```"):
        text = text.partition("\n")[2].removesuffix("```")
    marks = []
    for item in fields:
        # A label at the start of a line outranks one that follows a sentence on the same line.
        for start in (r"^[ \t]{0,8}", r"(?<=[.!?,;] )"):
            if found := re.search(start + _label(item), text, re.IGNORECASE | re.MULTILINE):
                marks.append((found.start(), found.end(), item.name))
                break
    marks.sort()
    ends = [start for start, _, _ in marks] + [len(text)]
    sections = {name: text[begin:end].strip() for (_, begin, name), end in zip(marks, ends[1:], strict=True)}
    return sections, text[: ends[0]].strip()


def _unlabelled(missing: list[Field], fields: Sequence[Field], text: str, preamble: str) -> dict[str, str]:
    """What prose without labels can still supply."""
    answers = [item for item in fields if item.name != "reasoning"]
    if len(answers) == 1 and answers[0] in missing:
        stated = _ANSWER_IS.findall(text)
        return {"reasoning": preamble, answers[0].name: stated[-1].strip() if stated else preamble}
    found = {"reasoning": preamble}
    texts = [item for item in missing if item.schema == {"type": "string"} and item.name != "reasoning"]
    if len(texts) == 1:
        found[texts[0].name] = preamble
    rated = [item for item in fields if "maximum" in item.schema]
    if len(rated) == 1 and (rating := _OUT_OF.search(text)):
        found[rated[0].name] = rating[0]
    return found


def parse(fields: Sequence[Field], text: str) -> dict[str, Any]:
    """The outputs that `text` holds. One that is absent, or not of its type, is left out."""
    text = text.strip()
    if len(fields) == 1:
        echo = re.match(_label(fields[0]), text, re.IGNORECASE)
        raw: dict[str, Any] = {fields[0].name: text[echo.end() if echo else 0 :].strip()}
    else:
        raw, preamble = _sections(fields, text)
        if missing := [item for item in fields if item.name not in raw]:
            raw = _unlabelled(missing, fields, text, preamble or raw.get("reasoning", "")) | raw
    values = {}
    for item in fields:
        value = raw.get(item.name, "")
        if item.name != "reasoning" and value in ("", "<text>", f"{{{item.name}}}", f"<{item.description}>"):
            continue  # nothing, or an echo of the form's placeholder
        if isinstance(value, str) and "maximum" in item.schema and len(fields) > 1:
            value = re.split(r"\n| - |[.,] |\(", value)[0]  # a rating, then the reasons for it
        try:
            values[item.name] = read_value(value, item.schema)
        except (ValueError, RecursionError):
            continue
    return values
