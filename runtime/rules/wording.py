"""Rules on an answer's wording: its length, and the words and patterns in it."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial

from burnish.runtime.rules.kinds import Case, rule_kind

_SPACED_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\U0010ffff]"  # of a script that puts spaces between its words
_PHRASES = {"type": "array", "items": {"type": "string", "minLength": 1}}
_REGEX = {"type": "string", "format": "regex"}


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def has_phrase(text: str, phrase: str) -> bool:
    """Whether a text has these whole words, in any case."""
    phrase = folded(phrase)
    before = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, phrase[:1]) else ""
    after = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, phrase[-1:]) else ""
    return bool(phrase and re.search(before + re.escape(phrase) + after, folded(text)))


def _count_items(case: Case) -> int:
    lists = [value for _, value in case.parts if isinstance(value, list)]
    return len(lists[0] if lists else re.findall(r"(?m)^[ \t]*(?:[-*•]|\d+[.)])[ \t]+\S", case.text))


def _count_sentences(case: Case) -> int:
    pieces = re.split(r"[.!?][\"')*]*\s+(?![a-z])|[。！？\n]", case.text)
    return sum(any(map(str.isalpha, piece)) for piece in pieces)


UNIT_COUNTS: dict[str, Callable[[Case], int]] = {
    "words": lambda case: sum(any(map(str.isalnum, word)) for word in case.text.split()),
    "characters": lambda case: len(case.text),
    "sentences": _count_sentences,
    "items": _count_items,
}


def _within_limit(side: str, unit: str, case: Case, limit: int) -> str:
    count = UNIT_COUNTS[unit](case)
    if side == "max":
        return f"{case.subject} has {count} {unit}. Use at most {limit}." if count > limit else ""
    return f"{case.subject} has {count} {unit}. Use at least {limit}." if count < limit else ""


for _unit in UNIT_COUNTS:
    for _side in ("max", "min"):
        rule_kind(f"{_side}_{_unit}", {"type": "integer", "minimum": 0})(partial(_within_limit, _side, _unit))


@rule_kind("required", _PHRASES)
def _has_required(case: Case, phrases: list[str]) -> tuple[float, str]:
    missing = [f'"{phrase}"' for phrase in phrases if not has_phrase(case.text, phrase)]
    return 1 - len(missing) / len(phrases), f"{case.subject} must also use {', '.join(missing)}." if missing else ""


@rule_kind("forbidden", _PHRASES)
def _lacks_forbidden(case: Case, phrases: list[str]) -> str:
    used = [f'"{phrase}"' for phrase in phrases if has_phrase(case.text, phrase)]
    return f"{case.subject} must not use {', '.join(used)}. Say it another way." if used else ""


@rule_kind("pattern", _REGEX, re.escape)
def _has_pattern(case: Case, pattern: str) -> str:
    return "" if re.search(pattern, case.text) else f"{case.subject} must match the pattern {pattern}"


@rule_kind("forbidden_pattern", _REGEX, re.escape)
def _lacks_pattern(case: Case, pattern: str) -> str:
    found = re.search(pattern, case.text)
    return f'{case.subject} must not hold "{found[0][:80]}", or any other match of {pattern}' if found else ""
