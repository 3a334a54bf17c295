"""The number, the rating or the date that a reply gives as its answer."""

import contextlib
import re
from datetime import datetime
from fractions import Fraction
from typing import Any

from burnish.runtime.replies.answers import (
    ANSWER_FILLER,
    is_doubted,
    keyboard_text,
    sentences_of,
    sole_reading,
    standing_text,
    statements,
)
from burnish.runtime.replies.markup import last_boxed
from burnish.runtime.replies.numerals import DIGITS, NUMBER_WORDS, formula_at, is_formula, numeral_value, plain_math

Amount = Fraction | str | None

# A point, an interval, a set, a matrix, a product, or a list of solutions.
_WHOLE_FORMULA = (
    r"(?:\\left)?[(\[][^a-z\n]*,[^a-z\n]*[)\]]|\\(?:left|begin|\{).*|-?\d+[abinxyz]|-?[\d./]+(?:, -?[\d./]+)+"
)
_CONTRAST = r"(?:(?:, | \(| and | - |—)(?:not|nicht|pas)|,? rather than|,? instead of) [$€£*]{0,3}-?\d[\d.,/]*(?<![.,])"
_PRONOUN_ONE = r"\b(?:no|this|that|the|which|each|any|every|a \w+) one\b|\bone (?:of|another|can|could|might)\b"
_SETTING = "in|over|for|after|during|within|across|among|from|per|every"
# What lies between two numbers that are offered together: "4 or 7", "4, 7", "3 cats and 4", "2 hours 30".
_JOINED = (
    r"[^\w\n.=≈()|]*|[^\n.=]*\n?(?:\b(?:or|oder|ou)\b|或)[^\n.]*|[时時年月]"
    r"|[^\w\n.=]*(?: [a-z]+)?(?:,|,? and|,? to) (?:[a-z] = )?[$*]*"
    rf"| ?(?!(?:{_SETTING}|is|are|was|equals|makes?|gives?|leaves?|costs?|so|then|but|of|at|by|with)\b)[a-z]+ "
)
# A number that only bounds the answer, or is taken back: "at most 12", "< 12", "12 or more", "12 is wrong".
_BOUND = r"\bthan|\bat (?:most|least)|(?:\A|:|\bis) ?(?:up to|over|under|above|below)|(?<![^\s$])[<>]=?|[≤≥]|\\[lg]eq?"
_UNSETTLED = (
    r"\?|\+(?![ \d(])| is (?:not|wrong|incorrect)|,? (?:or (?:more|less|fewer)|at (?:most|least)|it is(?: not|n't))\b"
)
# After a number, these show that the working goes on.
_MORE_WORKING = (
    r"(?m)^[\s*$]{0,6}-?\d(?:[\d.,]*\s*$|[.)] )|(?:=|\b(?:so|thus|therefore|hence|total|altogether|in all|then|but|is"
    r"|are|makes?|gives?|gets?|equals?|leaves?|ha(?:s|ve)|plus|minus|times|that's)\b)[^\n]{0,80}?\d"
)
_NUMBER_UNIT = r"%?(?: [a-z/]{1,15}){0,3}?"
_BOLD_NUMBER = rf"(?:\*\*(?:(?:total|result):(?:\*\*)? )?|bf\{{)[$€£¥₹]?{DIGITS}(?={_NUMBER_UNIT}(?:\.?\*\*(?!:)|\}}))"
_OPENING_NUMBER = (
    rf"[\s*$€£¥₹]{{0,6}}{DIGITS}(?={_NUMBER_UNIT}\**(?:"
    r"(?P<explained>\.?[ \t]*\n\s*\n\W*[a-z]|,? (?:because|since|due)\b)"
    r"|\.?\s*\n|\. \D|,? (?:for|in|after|over|which)\b| \(| [-—] [a-z]))"
)
_SCALE_MENTION = r"(?i)\b(?:scale (?:of|from)|from) \d{1,6} ?(?:to|-) ?\d{1,6}\b|\(\d{1,6} ?- ?\d{1,6}\)|\b\d-\d+ scale"
_MARK, _OUT_OF = r"(\d{1,6}(?:\.\d{1,6})?)", r"[*_]{0,2} ?(?:/|out of) ?(\d{1,6})\b"
# In "3 out of 5 words" and "2 words are missing", the numbers count something and rate nothing.
_NO_NOUN = (
    r"(?! ?[-+*/x×^] ?[\d{]|[\\√π¼-¾]| \d"
    r"| (?!(?:as|because|but|due|for|given|overall|points|since|stars)\b)[a-z])"
)
_RATINGS = (
    rf"\A(?!1[.)] (?s:.*)\n2[.)] )[\s*_`\"'<\[]{{0,9}}{_MARK}(?:{_OUT_OF}|{_NO_NOUN})(?![.,/-]?\d|\w)",
    rf"(?i)\b(?:score|rating)\**(?: of| is| would be|:)[ *\[]{{0,4}}{_MARK}(?:{_OUT_OF}|{_NO_NOUN})(?![.,/-]?\d|\w)",
    rf"(?<![\d./]){_MARK}{_OUT_OF}{_NO_NOUN}",
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = (
    rf"(?i)\b(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}"
    rf"|(?:\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}|{_MONTH} \d\d?(?:st|nd|rd|th)?),? \d{{4}})\b"
)


def final_number(text: str) -> Fraction | None:
    """The number that `text` gives as its answer, or None. A percentage keeps its face value: 25% is 25."""
    amount = final_amount(text)
    return None if isinstance(amount, str) else amount


def final_amount(text: str) -> Amount:
    """The number that `text` gives as its answer, or the formula, time or range that it gives in its place.

    In order: a boxed or `####` answer, a stated one, a number in bold or at the start that no working follows, the
    last number. If that one is doubted, or offered together with another, there is no answer.
    """
    text = standing_text(keyboard_text(text))
    if (boxed := last_boxed(text)) is not None:
        boxed = boxed.replace("\\approx", "=").replace("≈", "=").rpartition("=")[2].strip()
        return boxed if is_formula(plain_math(boxed)) else _amount_of(next(iter(_numbers_in(plain_math(boxed))), None))
    whole = text.strip().strip("$")
    if re.fullmatch(_WHOLE_FORMULA, whole[:2000]):
        return whole
    text = re.sub(_CONTRAST, "", plain_math(text))
    # A Markdown heading such as "#### 2. Add them up" is no answer.
    if marked := re.findall(r"(?m)#### ?([-$€£]{0,2}\.?\d[\d,./]*+%?(?= *$| \w+\.?\s*\Z).*)", text):
        return _amount_of(_numbers_in(marked[-1])[0])
    stated = [amount for cue in statements(text) for amount in _stated_amount(cue)]
    return sole_reading(stated) if stated else _unstated_amount(text)


def _numbers_in(text: str) -> list[re.Match[str]]:
    return list(re.finditer(DIGITS, text)) or list(re.finditer(NUMBER_WORDS, re.sub(_PRONOUN_ONE, "", text)))


def _amount_of(number: re.Match[str] | None) -> Amount:
    """The value of a number in its text, unless the text doubts it or offers another beside it."""
    if number is None:
        return None
    text, value, (start, end) = number.string, numeral_value(number), number.span()
    if is_doubted(text, start) or re.search(rf"(?:{_BOUND})[ $€£*]*\Z", text[max(0, start - 30) : start]):
        return None
    if formula := formula_at(text, end - 1):
        return formula
    beside = [(it, it.string[it.end() :]) for it in _numbers_in(text[max(0, start - 60) : start])[-1:]]
    beside += [(it, it.string[: it.start()]) for it in _numbers_in(text[end : end + 60])[:1]]
    is_hedged = any(re.fullmatch(_JOINED, gap) and numeral_value(other) != value for other, gap in beside)
    return None if is_hedged or re.match(_UNSETTLED, text[end : end + 30]) else value


def _stated_amount(cue: re.Match[str]) -> list[Amount]:
    """What the sentence after "The answer is" gives, if it gives anything. A sum gives its result."""
    rest = cue.string[cue.end() :].lstrip(":* \n")
    term = r"\(?-?\$?[\d.,]{1,40}%?\)?(?: [a-z]{1,12})? ?"
    working = rf"{ANSWER_FILLER}?(?:(?:[a-z] ?|{term}(?:[-+*/x×÷] ?{term}){{1,20}})= ?){{0,9}}{ANSWER_FILLER}?"
    if rest.startswith(("1. ", "1) ")) and "\n2" in rest:  # a list of steps follows
        return []
    formula = formula_at(rest, len(rest) - len(rest.lstrip("$")))
    if formula and not rest.partition(formula)[2].startswith((" =", "=")):
        return [formula]
    for spelling in (DIGITS, NUMBER_WORDS + r"(?! of\b)"):
        if not formula and (number := re.match(working + spelling, rest)):
            return [_amount_of(number)]
    goes_on = cue[0].endswith("is") and not re.match(r" (?:as follows|\w+ed|found)\b|:|\s*\n", cue.string[cue.end() :])
    sentence = sentences_of(rest)[0]
    return [_amount_of(_main_number(sentence))] if goes_on and any(map(str.isdecimal, sentence)) else []


def _main_number(sentence: str) -> re.Match[str] | None:
    """A sentence's last number, but for those that only say when or among how many: "72 clips in 2 months".

    A number was given, and is no answer, in an earlier clause, in "the 120 pages", and in "can read 18 pages".
    """
    numbers = _numbers_in(sentence)[-20:]
    for number in reversed(numbers):
        before, after = sentence[max(0, number.start() - 60) : number.start()], sentence[number.end() :]
        if not (re.search(rf"\b(?:{_SETTING}) (?:the |all |those )?\Z", before) and after[1:2].isalpha()):
            was_given = re.search(r"\b(?:the|an?|all|his|her|their|those|these) \$?\Z|\bcan\b[^,]*\Z", before)
            goes_on = re.search(r", |\b(?:so|then|will|can|must|would)\b", sentence[number.end() : numbers[-1].start()])
            return numbers[-1] if was_given or goes_on else number
    return numbers[-1] if numbers else None


def _unstated_amount(text: str) -> Amount:
    bold = [number for number in re.finditer(_BOLD_NUMBER, text) if not text.startswith(".** ", number.end())]
    for number in filter(None, (*bold[-1:], re.match(_OPENING_NUMBER, text))):
        rest = re.sub(r"\([^()]{0,200}\)", "", text[number.end() :])
        if number.groupdict().get("explained") or not re.search(_MORE_WORKING, rest):
            return _amount_of(number)
    if not (numbers := _numbers_in(text)):
        return formula_at(text, len(text.rstrip(" \n.$*")) - 1)
    is_working = "=" in text or len(sentences_of(text.strip())) > 1
    return _amount_of(numbers[-1] if is_working else _main_number(text))


def without_scale(text: str) -> str:
    """`text` without such words as "on a scale of 1 to 5", whose numbers rate nothing."""
    return re.sub(_SCALE_MENTION, "", text)


def find_rating(text: str) -> re.Match[str] | None:
    """The rating that `text` opens with, or calls a score, or writes like "8/10". Groups: the mark and its scale."""
    text = without_scale(standing_text(text))
    return next((found[-1] for pattern in _RATINGS if (found := list(re.finditer(pattern, text)))), None)


def read_amount(text: str, schema: dict[str, Any]) -> Fraction | float | None:
    """The number in `text`. Where the schema is a scale, "8/10" is a rating and not the fraction 0.8."""
    top, is_whole = schema.get("maximum", 0), schema.get("type") == "integer"
    if top <= 1:
        return final_number(text)
    if (rating := find_rating(text)) is None:
        return final_number(re.sub(r"\b\d{1,6} out of \d{1,6}", "", without_scale(text)))
    mark, scale, is_worded = float(rating[1]), int(rating[2] or 0), "/" not in rating[0]
    is_usual = is_worded or (is_whole and scale in (5, 10, 20, 100))
    if scale and top <= 100 and (scale == top or (is_usual and schema.get("minimum") in (0, 1) and mark <= scale)):
        return round(mark * top / scale) if is_whole else float(mark * top / scale)
    return mark if is_worded else final_number(text)


def final_date(text: str) -> str | None:
    """The one date that `text` gives, as in 2020-03-17. 03/04/2020 could be two days, and so is none."""
    text, days = standing_text(text), []
    start = max((cue.end() for cue in statements(text)), default=0)
    for date in re.compile(_DATE).finditer(text, start):
        parts = " ".join(re.findall(r"(?i)\d+|\b[a-z]{3}", date[0]))
        for form in ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y"):
            with contextlib.suppress(ValueError):
                day = datetime.strptime(f"{parts} Z", f"{form} %z").date().isoformat()
                days.append(None if is_doubted(text, date.start()) else day)
    return sole_reading(days)
