"""Reading a yes or no, and a number that may be a rating on a scale, out of a model's text."""

import re
from fractions import Fraction
from typing import Any

from burnish.runtime.replies.answers import final_number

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
_SCALE_MENTION = re.compile(
    r"(?i)\b(?:scale (?:of|from)|from) \d{1,6} ?(?:to|-) ?\d{1,6}\b|\(\d{1,6} ?- ?\d{1,6}\)|\b\d-\d{1,3} scale"
)
_OUT_OF_SCALE = r"[*_]{0,2} ?(?:/|out of) ?(\d{1,6})\b"
# In "3 out of 5 words" and "2 words are missing", the numbers count something and rate nothing.
_NO_NOUN = r"(?!/| (?!(?:as|because|but|due|for|given|overall|points|since|stars)\b)[a-z])"
_MARK = r"(\d{1,6}(?:\.\d{1,6})?)"
_OPENING_RATING = re.compile(rf"[\s*_`\"'<\[]{{0,9}}{_MARK}(?:{_OUT_OF_SCALE}|{_NO_NOUN})(?![.,/-]?\d|\w)")
_PROSE_RATING = re.compile(rf"(?<![\d./]){_MARK}{_OUT_OF_SCALE}{_NO_NOUN}")
_OUT_OF_COUNT = re.compile(r"\b\d{1,6} out of \d{1,6}")
_NUMBER_THEN_WHY = re.compile(r"([^\w\n]{0,4}\d[\d.,/]{0,40}[*%]{0,2})(?: \w+)?,? \(?(?:because|since|due to)\b")
_MORE_MATH = re.compile(r" ?[-+*/x×] ?[\dsp]| ?[\^\\√π¼-¾]| \d+/\d")
_USUAL_SCALES = (5, 10, 20, 100)


def find_rating(text: str) -> re.Match[str] | None:
    """The rating that `text` opens with, else its last one like "8/10". Groups: the mark, and its scale if given."""
    opening = _OPENING_RATING.match(text)
    numbered_list = opening and re.match(r"[.)] ", text[opening.end() :]) and re.search(r"(?m)^2[.)] ", text)
    return opening if opening and not numbered_list else next(reversed(list(_PROSE_RATING.finditer(text))), None)


def without_scale(text: str) -> str:
    """`text` without such words as "on a scale of 1 to 5", whose numbers rate nothing."""
    return _SCALE_MENTION.sub("", text)


def read_amount(text: str, schema: dict[str, Any]) -> Fraction | float | None:
    """The number in `text`. Where the schema is a scale, "8/10" is a rating and not the fraction 0.8."""
    if schema.get("maximum", 0) > 1:
        text = without_scale(text)
        rating = find_rating(text)  # what follows a rating is its reasons
        if rating and _is_on_scale(rating, schema):
            scaled = float(rating[1]) * schema["maximum"] / int(rating[2])
            return round(scaled) if schema.get("type") == "integer" else float(scaled)
        if rating and rating[2] and "/" not in rating[0]:
            return float(rating[1])  # "3 out of 40" counts 3
        if rating and not rating[2] and not _MORE_MATH.match(text, rating.end()):
            return float(rating[1])
        text = _OUT_OF_COUNT.sub("", text)
    explained = _NUMBER_THEN_WHY.match(text)
    return final_number(explained[1] if explained else text)


def _is_on_scale(rating: re.Match[str], schema: dict[str, Any]) -> bool:
    """Whether "a/b" is a rating: b is the top of the field's own scale, or of a usual one that converts to it."""
    top, scale = schema["maximum"], int(rating[2] or 0)
    if not scale or top > 100:
        return False
    converts = schema.get("minimum") in (0, 1) and float(rating[1]) <= scale
    worded = "/" not in rating[0]
    return scale == top or (converts and (worded or (scale in _USUAL_SCALES and schema.get("type") == "integer")))


def read_verdict(text: str) -> bool | None:
    """A plain yes or no outranks words such as "correct". Where those words disagree, there is no verdict."""
    text = text.strip().lower()
    if text in ("0", "1"):
        return text == "1"
    text = _NO_VERDICT.sub("", text)
    if plain := _PLAIN_VERDICT.search(text):
        return bool(plain[1])
    statements = " ; ".join(part for part in re.split(r"(?<=[.!?\n])", text) if not part.endswith("?"))
    verdicts = {bool(found[2]) != bool(found[1]) for found in _WORDED_VERDICT.finditer(statements)}
    return verdicts.pop() if len(verdicts) == 1 else None
