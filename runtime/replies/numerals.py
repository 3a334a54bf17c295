"""How numbers are spelled: in digits, words and LaTeX, and where they are only part of a formula."""

import re
import unicodedata
from fractions import Fraction

# Chinese, Japanese, Korean and Thai text may touch a number or a Latin letter without making one word with it.
WORD_CHARACTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_NUMERAL_MAX_DIGITS = 400
_NUMERAL_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_NUMERAL_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen"
    "|seventeen|eighteen|nineteen"
)
_NUMERAL_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_NUMERAL_SCALE = "|".join(_NUMERAL_SCALES)
DIGITS = (
    # A dash after a word or a bracket is a hyphen or a subtraction; digits after ^ are a power, as in m^2.
    rf"(?P<minus>(?<!{WORD_CHARACTER})(?<![)%-])-[$€£¥₹]?|\bnegative )?(?<![a-z\d^_])(?<!\^\{{)"
    r"(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    r"(?P<value>(?:(?:\d{1,3}(?:,\d\d){0,6}(?:,\d{3}(?!\d))+|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:e(?P<power>[-+]?\d+))?)"
    rf"(?: ?/ ?(?P<below>\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?))?(?: (?P<scale>{_NUMERAL_SCALE})\b)?"
)
NUMBER_WORDS = (
    rf"(?P<minus>\b(?:negative|minus) )?\b(?P<words>(?:{_NUMERAL_TENS}|{_NUMERAL_SMALL})\b"
    rf"(?:[ -](?:(?:{_NUMERAL_SCALE})(?: and(?= ))?|{_NUMERAL_TENS}|{_NUMERAL_SMALL})\b){{0,12}})"
)
_FUNCTION_NAMES = "sqrt|pi|log|ln|exp|sin|cos|tan"
_FORMULA_MARK = (
    rf"[√∛π∞±^]|\\(?:{_FUNCTION_NAMES}|[dt]?frac|binom|infty|pm|arc[a-z]{{3}})(?![a-z])|\b(?:{_FUNCTION_NAMES})\("
    r"|[\d*/] ?pi\b|\bpi ?[*/]|[\dxyz)][²³⁴-⁹]|(?<![a-z])[xyz] ?[-+] ?\d(?![\d.]* ?=)|\d ?[-+] ?\d*[xyz]\b"
)
# A piece of a formula holds no word but the name of a function or a command.
_FORMULA_PIECE = rf"(?:\\[a-z]++|(?:{_FUNCTION_NAMES})(?![a-z])|[a-z](?![a-z])|[√∛π∞±²³⁴-⁹]|[\d^_{{}}()\[\]*/+!.,|\\-])"
_UNIT_MARKS = (
    r"\^\{?\\circ\}?|(?:\b(?:[ckm]?m|ft|in|yd|mi|s|units?)|(?<=\d)[ckm]?m|\\(?:text|mathrm)\{[^{}\d]{1,20}\})"
    r"(?:\^\{?-?[123]\}?|[²³])"
)


def plain_math(text: str) -> str:
    """`text` in small letters, with LaTeX and typographic numbers respelled the way a keyboard would."""
    text = re.sub(r"[−–﹣－]", "-", text.lower()).replace("\\$", "$").replace("\r", "")
    text = re.sub(r"(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})", ",", text)
    text = re.sub(r"(?<=\d):00(?![\d:])", "", text)  # 2:00 pm is 2
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"\\[dt]?frac ?(?:\{(-?[\d.,]{1,40})\}|(\d)) ?(?:\{([\d.,]{1,40})\}|(\d))", _plain_fraction, text)
    text = re.sub(r"(?<=\d)⁻?[⁰¹²³⁴-⁹]+", lambda m: "^" + unicodedata.normalize("NFKC", m[0]).replace("−", "-"), text)
    text = re.sub(r"(?<=\d) ?(?:[x×*]|\\times|\\cdot) ?10\^\{?(-?\d+)\}?", r"e\1", text)
    text = re.sub(r"(?<![\w.,^])(\d{1,9})(?:\^|\*\*)(?:\{(-?\d\d?)\}|(-?\d\d?)(?!\.?\d))(?!\^)", _plain_power, text)
    return re.sub(r"[¼-¾⅐-⅞]", lambda m: unicodedata.normalize("NFKC", m[0]).replace("⁄", "/"), text)


def _plain_fraction(match: re.Match[str]) -> str:
    is_factor = re.match(r" ?(?:\\(?:pi|sqrt)|[√π]|[xyz]\b)", match.string[match.end() : match.end() + 6])
    return match[0] if is_factor else f"{match[1] or match[2]}/{match[3] or match[4]}"


def _plain_power(match: re.Match[str]) -> str:
    return str(Fraction(match[1]) ** int(match[2] or match[3])) if int(match[1]) else match[0]


def formula_at(text: str, place: int) -> str | None:
    """The formula around `place` in plain math, such as `2\\sqrt{3}`. None where a number stands by itself."""
    start = max(0, place - 200)
    window = re.sub(_UNIT_MARKS, lambda unit: "#" * len(unit[0]), text[start : place + 200])
    word = rf"(?<![a-z\\]){_FORMULA_PIECE}++"
    for run in re.finditer(rf"{word}(?:(?<![.,]) {word})*", window):
        if run.start() <= place - start < run.end():
            formula = re.sub(r"\\[()\[\]]|\*\*(?!\d)|^\*+", "", run[0]).strip(" .,")
            return formula if re.search(_FORMULA_MARK, formula) else None
    return None


def is_formula(text: str) -> bool:
    """Whether plain math that is all answer, as in a box, is more than one number with its unit."""
    text = re.sub(_UNIT_MARKS, " ", text)
    if re.search(r"\d", bare := re.sub(r"\\(?:text[a-z]{0,2}|mathrm|mbox)\{[^{}]*\}", " ", text)):
        text = bare
    text = re.sub(r"\\(?:text[a-z]{0,2}|math[a-z]{2}|mbox|left|right|quad|displaystyle|euro|pounds)", " ", text)
    if re.search(
        rf"{_FORMULA_MARK}|\\[a-z]|\d!|\d[abeiknpqrxyz]\b|\b[a-z] ?[-+*<>] ?[a-z\d]\b|\d ?[-+*<>] ?[a-z]\b", text
    ):
        return True
    return len(re.findall(DIGITS, text)) > 1 and not re.search(r"[a-z]{2}", text)


def numeral_value(match: re.Match[str]) -> Fraction | None:
    """The value of a match of DIGITS or NUMBER_WORDS."""
    parts = match.groupdict()
    if words := parts.get("words"):
        if re.match(r"[ -](?:half|third|quarter|fourth|fifth|point|and a half)", match.string[match.end() :]):
            return None
        values = {word: index for index, word in enumerate(_NUMERAL_SMALL.split("|"))}
        values |= {word: 20 + 10 * index for index, word in enumerate(_NUMERAL_TENS.split("|"))}
        value, group = Fraction(0), 0
        for word in re.split("[ -]", words):
            if word == "hundred":
                group *= 100
            elif word in _NUMERAL_SCALES:
                value, group = value + group * _NUMERAL_SCALES[word], 0
            else:
                group += values.get(word, 0)
        value += group
    else:
        if max(len(parts["value"]), len(parts["below"] or "")) > _NUMERAL_MAX_DIGITS:
            return None
        below = Fraction((parts["below"] or "1").replace(",", ""))
        if not below or abs(int(parts["power"] or 0)) > _NUMERAL_MAX_DIGITS:
            return None
        value = int(parts["whole"] or 0) + Fraction(parts["value"].replace(",", "")) / below
        value *= _NUMERAL_SCALES.get(parts["scale"], 1)
    return -value if parts["minus"] else value
