"""How numbers are spelled: in digits, words and LaTeX, and where they are only part of a formula."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction

# Chinese, Japanese, Korean and Thai text may touch a number or a Latin letter without making one word with it.
WORD_CHARACTER = r"[^\W\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_MOST_DIGITS = 400
_SCALE_POWERS = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "trillion": 12}
_SCALE_POWERS |= {"千": 3, "万": 4, "萬": 4, "만": 4, "亿": 8, "億": 8, "억": 8, "mio": 6, "mn": 6, "mrd": 9, "bn": 9}
_SCALE_LETTERS = {"k": " thousand", "m": " million", "b": " billion", "t": " trillion"}
_SMALL_WORDS = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen"
    "|seventeen|eighteen|nineteen"
)
_TENS_WORDS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_SCALE_WORDS = "|".join(_SCALE_POWERS)
DIGITS = (
    # A dash after a word or a bracket is a hyphen or a subtraction; digits after ^ are a power, as in m^2.
    rf"(?P<minus>(?<!{WORD_CHARACTER})(?<![)%-])-[$€£¥₹]?|\bnegative )?(?<![a-z\d^_])(?<!\^\{{)"
    r"(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    r"(?P<value>(?:\d{1,3}(?:[ ']\d{3}(?![\d/]))++|\d++|(?<![\w.])\.\d++)(?:[.,]\d++)*+)(?:e(?P<power>[-+]?\d+))?"
    r"(?: ?/ ?(?P<below>\d++(?:[.,]\d++)*+))?(?P<more>(?:[-:/]\d++)*+)"
    rf"(?: ?(?P<scale>{_SCALE_WORDS})s?(?![a-z克米瓦]))?"
)
NUMBER_WORDS = (
    rf"(?P<minus>\b(?:negative|minus) )?\b(?P<words>(?:{_TENS_WORDS}|{_SMALL_WORDS})\b"
    rf"(?:[ -](?:(?:{_SCALE_WORDS})(?: and(?= ))?|{_TENS_WORDS}|{_SMALL_WORDS})\b){{0,12}}+)"
    r"(?P<more>[ -](?:half|third|quarter|fourth|fifth|point|and a half))?(?!-[a-z])"
)
# The whole part and the decimals. The first that fits decides, so 1,234 and 1.234 are read as in English.
_NOTATIONS = (
    r"([1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+|\d*)(?:\.(\d+))?",
    r"(\d{1,3}(?:[ ']\d{3})+)(?:[.,](\d+))?",
    r"(\d{1,3}(?:\.\d{3})+|\d+)(?:,(\d+))?",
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
_RESPELLINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    # 5m may be metres, and $5m may not.
    r"([$€£¥₹][\d.,]{1,20} ?(?=[kmbtKMBT]\b(?!\$))|(?<![\w{])[\d.,]{1,20}(?=[kKMB]\b))(.)": (
        lambda m: m[1].rstrip() + _SCALE_LETTERS[m[2].lower()]
    ),
    r"(?<=\d)(?:\{,\}|,\\!)(?=\d{3})": ",",
    r"(?<=\d)(?:\\[,!]|[\u00a0\u2009\u202f٬])(?=\d{3})": " ",
    r"(?<=\d)(?:\{,\}|٫)": ".",
    r"(?<=\d):00(?![\d:])": "",  # 2:00 pm is 2
    r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])": " ",
    r"\\[dt]?frac ?(?:\{(-?[\d.,]+)\}|(\d)) ?(?:\{([\d.,]+)\}|(\d))(?! ?(?:\\pi|\\sqrt|[√πxyz]\b|√))": r"\1\2/\3\4",
    r"(?<=\d)⁻?[⁰¹²³⁴-⁹]+": lambda m: "^" + unicodedata.normalize("NFKC", m[0]).replace("−", "-"),
    r"(?<=\d) ?(?:[x×*]|\\times|\\cdot) ?10\^\{?(-?\d+)\}?": r"e\1",
    r"(?<![\w.,^])([1-9]\d{0,8})(?:\^|\*\*)(?:\{(-?\d\d?)\}|(-?\d\d?)(?!\.?\d))(?!\^)": (
        lambda m: str(Fraction(m[1]) ** int(m[2] or m[3]))
    ),
    r"[¼-¾⅐-⅞]": lambda m: unicodedata.normalize("NFKC", m[0]).replace("⁄", "/"),
}


def plain_math(text: str) -> str:
    """`text` in small letters, with LaTeX and typographic numbers respelled the way a keyboard would."""
    text = text.replace("−", "-").replace("\\$", "$").replace("\r", "")
    for pattern, plain in _RESPELLINGS.items():
        text = re.sub(pattern, plain, text)
    return text.lower()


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
    unit = r"(?<=[\d ])\\(?:text|mathrm|mbox)\{[^{}\d]*\}"
    type_setting = r"\\(?:text[a-z]{0,2}|math[a-z]{2}|mbox|left|right|quad|displaystyle|euro|pounds)"
    text = re.sub(f"{_UNIT_MARKS}|{unit}|{type_setting}", " ", text)
    algebra = r"\\[a-z]|\d!|\d[abeiknpqrxyz]\b|\b[a-z] ?[-+*<>] ?[a-z\d]\b|\d ?[-+*<>] ?[a-z]\b"
    several = r"\A(?!.*[a-z]{2}).*\d(?: ?[+*]|,(?!\d{3})|[^\d.,/]{2})[^\d]*\d"
    return bool(re.search(f"{_FORMULA_MARK}|{algebra}|{several}", text))


def numeral_value(match: re.Match[str]) -> Fraction | str | None:
    """The value of a match of DIGITS or NUMBER_WORDS. A time, a date, a range or a version stays text."""
    parts, sign = match.groupdict(), -1 if match["minus"] else 1
    if "words" in parts:
        return None if parts["more"] else sign * _words_value(parts["words"])
    if len(match[0]) > _MOST_DIGITS or abs(int(parts["power"] or 0)) > _MOST_DIGITS:
        return None
    value, below = _digits_value(parts["value"]), _digits_value(parts["below"] or "1")
    if parts["more"] or value is None or below is None:
        return match[0]
    power = int(parts["power"] or 0) + _SCALE_POWERS.get(parts["scale"], 0)
    return sign * (int(parts["whole"] or 0) + value / below) * Fraction(10) ** power if below else None


def _digits_value(digits: str) -> Fraction | None:
    found = next(filter(None, (re.fullmatch(notation, digits) for notation in _NOTATIONS)), None)
    return Fraction(f"{''.join(filter(str.isdecimal, found[1]))}.{found[2] or 0}") if found else None


def _words_value(words: str) -> Fraction:
    values = {word: index for index, word in enumerate(_SMALL_WORDS.split("|"))}
    values |= {word: 20 + 10 * index for index, word in enumerate(_TENS_WORDS.split("|"))}
    total = group = 0
    for word in words.replace("-", " ").split():
        if word == "hundred":
            group *= 100
        elif word in _SCALE_POWERS:
            total, group = total + group * 10 ** _SCALE_POWERS[word], 0
        else:
            group += values.get(word, 0)
    return Fraction(total + group)
