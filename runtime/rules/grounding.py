"""Rules that hold an answer's values against its inputs, and against each other."""

import math
import re
from typing import Any

from burnish.runtime.prompts import as_text
from burnish.runtime.rules.kinds import NO_ARGUMENT, Case, rule_kind, values_at
from burnish.runtime.rules.wording import folded, has_phrase

_AN_INPUT = {"type": "string", "format": "input"}


def _is_in(source: str, value: Any) -> bool:
    if isinstance(value, str):
        return has_phrase(source, value)
    numbers = re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?", source)
    return abs(value) in {float(number.replace(",", "")) for number in numbers}


@rule_kind("copied_from", _AN_INPUT)
def _is_copied(case: Case, name: str) -> tuple[float, str]:
    source = Case({}, case.inputs, name).text
    wrong = [f'{path} has "{value}"' for path, value in case.values if not _is_in(source, value)]
    if not wrong:
        return 1.0, ""
    cure = f"which the {name} does not say. Use only words that are in the {name}."
    return 1 - len(wrong) / len(case.values), f"{', and '.join(wrong)}, {cure}"


@rule_kind("distinct", NO_ARGUMENT)
def _is_distinct(case: Case, _: bool) -> str:
    first: dict[str, str] = {}
    for path, value in case.values:
        if (key := folded(as_text(value))) in first:
            return f'"{value}" is in {first[key]}, and again in {path}. Give it once, where it belongs.'
        first[key] = path
    return ""


@rule_kind("cites", _AN_INPUT)
def _cites_what_exists(case: Case, name: str) -> str:
    """An id is in square brackets. It exists if the input has it in brackets too, or as a key or a whole value."""

    def bracketed(text: str) -> list[str]:
        return [one.strip() for ids in re.findall(r"\[([^\[\]\n]+)\](?!\()", text) for one in ids.split(",")]

    source = Case({}, case.inputs, name)
    known = {*bracketed(source.text), *(as_text(value) for _, value in source.values)}
    known.update(key for _, part in source.parts if isinstance(part, dict) for key in part)
    if not (cited := bracketed(case.text)):
        return f"{case.subject} cites nothing. Cite the {name}, with each id in square brackets."
    unknown = [f"[{one}]" for one in dict.fromkeys(cited) if one not in known]
    return f"There is no {', '.join(unknown)} in the {name}. Cite only ids that are there." if unknown else ""


@rule_kind("adds_up", {"type": "array", "items": {"type": "string"}, "minItems": 2, "format": "outputs"})
def _adds_up(case: Case, fields: list[str]) -> str:
    """The last of the fields is the sum of the others."""
    *parts, total = (
        math.fsum(value for _, value in values_at(case.outputs, field) if type(value) in (int, float))
        for field in fields
    )
    if math.isclose(sum(parts), total, abs_tol=0.005):
        return ""
    return f"{fields[-1]} is {total:.12g}, but the sum of {' and '.join(fields[:-1])} is {sum(parts):.12g}. Mend one."
