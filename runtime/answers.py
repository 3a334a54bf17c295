"""Find the answer in a model's prose: its plain text, its final number, or the option it settles on.

Exported programs carry this source, so it imports only the standard library and every private name starts
with `_answer`. Patterns stay strings, which `re` compiles on first use, and every one runs in linear time.
"""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction

_ANSWER_WRAPPERS = ("``", "**", "__", '""', "''", "“”", "‘’", "«»")
_ANSWER_MAX_DIGITS = 400
_ANSWER_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_ANSWER_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen"
    "|seventeen|eighteen|nineteen"
)
_ANSWER_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_ANSWER_SCALE = "|".join(_ANSWER_SCALES)
_ANSWER_DIGITS = (
    # A dash after a word or a bracket is a hyphen or a subtraction; digits after ^ are a power, as in m^2.
    r"(?P<minus>(?<![\w)%-])-[$€£¥₹]?|\bnegative )?(?<![a-z\d^_])(?<!\^\{)"
    r"(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    r"(?P<value>(?:(?:\d{1,3}(?:,\d\d){0,6}(?:,\d{3}(?!\d))+|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:e(?P<power>[-+]?\d+))?)"
    rf"(?: ?/ ?(?P<below>\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?))?(?: (?P<scale>{_ANSWER_SCALE})\b)?"
)
_ANSWER_WORDS = (
    rf"(?P<minus>\b(?:negative|minus) )?\b(?P<words>(?:{_ANSWER_TENS}|{_ANSWER_SMALL})\b"
    rf"(?:[ -](?:(?:{_ANSWER_SCALE})(?: and(?= ))?|{_ANSWER_TENS}|{_ANSWER_SMALL})\b){{0,12}})"
)
_ANSWER_FILLER = r"(?:[\s:=*_`\"'“‘(\[{$€£¥₹~≈\\]|\b(?:about|approximately|exactly|just|therefore)\b){0,20}"
_ANSWER_CUE = (
    r"(?i)(?:\\boxed\{|####|\b(?:answer|choice|option|label|category|class|verdict)[*_\"]{0,2}"
    r"(?: to [^.:\n]{1,40}?)? ?(?:is\b|would be\b|should be\b|[:=-])"
    r"|\b(?:answer|choose|pick|select|go with)\b)"
    rf"{_ANSWER_FILLER}(?:(?:option|choice|letter|text)\b{_ANSWER_FILLER})?"
)
_ANSWER_LETTER = (
    r"(?<!\w)\((?P<a>[A-Za-z])\)|(?<![^\s*])(?P<b>[A-Za-z])\)"
    # "A" before an ordinary word is the article, and "I" before any word is the pronoun.
    r"|(?<![\w°.&-])(?!A +(?!(?:is|was|or|and|because|since|as|but|seems|would)\b)[^\W\d])(?!I,? +\w)"
    r"(?P<c>[A-Z])(?![\w+#&]|[-.'’]\w)"
    r"|(?:(?<=is )|(?<=: )|(?<=or ))(?P<d>[a-z])(?=[.*]{0,3}$| or [a-z]\b)"
)


def normal_text(text: str) -> str:
    """Drop what never tells two answers apart: case, spacing, outer quotes or emphasis, a final full stop."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    for _ in range(12):
        inner = text.strip(text[:1] + text[-1:])
        if len(text) > 1 and text[-1] == "." and text[-2] != ".":
            text = text[:-1].rstrip()
        elif (
            text[:1] + text[-1:] in _ANSWER_WRAPPERS
            and inner.strip()
            # In `"a" or "b"` the outer marks are no pair, and `__init__` is a name.
            and text[0] not in re.sub(r"(?<=\w)['_](?=\w)", "", inner)
            and not re.fullmatch(r"__[a-z_]+__", text)
        ):
            width = min(len(text) - len(text.lstrip(text[0])), len(text) - len(text.rstrip(text[-1])))
            text = text[width:-width].strip()
        else:
            break
    return text.lower()


def final_number(text: str) -> Fraction | None:
    """The number that `text` gives as its answer, or None. A percentage keeps its face value: 25% is 25.

    In order: a boxed or `####` answer, the last stated "answer is", the last digits, the last number word.
    """
    text = _answer_plain_math(text)
    marked = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]{0,80}\}){0,900})\}", text)
    # A Markdown heading such as "#### 2. Add them up" is no answer.
    marked = marked or re.findall(r"(?m)#### ?([-$€£]{0,2}\.?\d[\d,./]*+%?(?= *$| \w+\.?\s*\Z).*)", text)
    if marked:
        return _answer_leading_number(marked[-1].rpartition("=")[2], anywhere=True)[1]
    cue = r"\banswer[*_\"]{0,2}(?: to [^.:\n]{1,40}?)? ?(?:is\b|would be\b|should be\b|[:=])"
    for stated in reversed(list(re.finditer(cue, text))[-20:]):
        rest = text[stated.end() :]
        if re.match(r"[:*\s]{0,9}\n1[.)] +\S", rest):  # a list of steps follows, not the answer
            continue
        found, value = _answer_leading_number(rest)
        if found:
            return value
        if stated[0].endswith("is") and not re.match(r" (?:not|as follows|\w+ed|found)\b|:", rest):
            sentence = re.split(r"[.!?]\s|\n", rest, maxsplit=1)[0]
            if numbers := list(re.finditer(_ANSWER_DIGITS, sentence)):
                return _answer_value(numbers[-1])
    numbers = list(re.finditer(_ANSWER_DIGITS, text))
    if not numbers:
        pronoun = r"\b(?:no|this|that|the|which|each|any|every|a \w+) one\b|\bone (?:of|another|can|could|might)\b"
        numbers = list(re.finditer(_ANSWER_WORDS, text := re.sub(pronoun, "", text)))
    return _answer_value(numbers[-1]) if numbers else None


def final_choice(text: str, options: Sequence[str] = ()) -> str | None:
    """The one of `options` that `text` settles on, as spelled there; without options, a capital letter.

    Options may be labels (`billing`), letters, or lettered (`B) 6000`). Hedging between several gives None.
    """
    plain = normal_text(text)
    exact = [option for option in options if option == text.strip()]
    if exact := exact or [option for option in options if normal_text(option) == plain]:
        return exact[0]
    heads = [re.fullmatch(r"(?s)\(?([A-Za-z])(?:[):]|\.(?!\w)|$)(.*)", option.strip()) for option in options]
    if not all(heads):
        names = {normal_text(option): option for option in options}
        longest_first = sorted(names, key=len, reverse=True)
        spellings = ("[ _-]".join(map(re.escape, re.split("(?<=.)[ _-]", name))) for name in longest_first)
        pattern = r"(?i)(?<![\w-])(?<!\d\.)(?:({}))(?![\w+#]|[-.]\w)".format(")|(".join(spellings))
        found = [(m, names[longest_first[(m.lastindex or 1) - 1]]) for m in re.finditer(pattern, text) if m[0]]
        return _answer_settled(text, found)
    letters = {head[1].upper(): option for head, option in zip(heads, options, strict=True) if head}
    if re.fullmatch(r"\(?[a-z]\)?", plain):
        letter: str | None = plain.strip("()").upper()
    else:
        found = [(m, m[m.lastindex or 0].upper()) for m in re.finditer(_ANSWER_LETTER, text)]
        # With no options to go by, a bare letter past J is more likely a variable.
        known = [(m, x) for m, x in found if (x in letters if options else x <= "J" or m["a"])]
        letter = _answer_settled(text, known)
    if not options:
        return letter
    by_text = [head.string for head in heads if head and plain and normal_text(head[2]) == plain]
    return letters.get(letter or (by_text[0].lstrip("(")[0].upper() if len(by_text) == 1 else ""))


def _answer_settled(text: str, found: list[tuple[re.Match[str], str]]) -> str | None:
    """Pick among the options mentioned: the last one stated outright, else the only one not ruled out."""
    cues = [cue.span() for cue in re.finditer(_ANSWER_CUE, text)]
    after_cue = {place for start, end in cues for place in range(start, end + 1)}
    stated: list[str | None] = []
    alone, mentioned = set(), set()
    for index, (match, option) in enumerate(found):
        start, end = match.span()
        before, after = text[max(0, start - 40) : start], text[end : end + 40]
        denial = r"(?i)(?:\b(?:not|no|nor|neither|never|than|instead of)|n['’]t)(?: (?:an?|be|option|about))* \W?$"
        if re.search(denial, before) or re.match(r"(?i)\W{0,3} is(?: not|n['’]t| wrong| incorrect)", after):
            continue
        mentioned.add(option)
        following = found[index + 1] if index + 1 < len(found) else None
        link = text[end : following[0].start()] if following and following[1] != option else "none"
        joined = r"(?i)[*\"']*(?:[,/&]|,? \(?(?:or|and|maybe)(?: maybe| possibly| option)?) ?[*\"']*"
        hedged = re.fullmatch(joined, link) or re.match(r"(?i)\W{0,3} or\b", after)
        if start in after_cue or re.match(r"(?i)\W{0,3} is (?:the )?(?:correct|right|best|answer)\b", after):
            stated.append(None if hedged else option)
        elif hedged or re.search(r"(?i)\bor \W?$", before):
            mentioned.add("")
        elif re.search(r"(?:^|\n)[*\s]*$", before) and (
            match[0].endswith(")") or re.match(r"[*. ]*(?:\r?\n|$)|\**\. ", after)
        ):
            alone.add(option)
    if stated:
        return stated[-1]
    left = alone or mentioned
    return left.pop() if len(left) == 1 else None


def _answer_plain_math(text: str) -> str:
    """Respell LaTeX and typographic numbers the way a keyboard would."""
    text = re.sub(r"[−–﹣－]", "-", text.lower()).replace("\\$", "$").replace("\r", "")
    text = re.sub(r"(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})", ",", text)
    text = re.sub(r"(?<=\d)(?=\\[dt]?frac|[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"\\[dt]?frac\{(-?[\d.,]{1,40})\}\{([\d.,]{1,40})\}", r"\1/\2", text)
    text = re.sub(r"(?<=\d) ?(?:[x×*]|\\times) ?10\^\{?(-?\d+)\}?", r"e\1", text)
    return re.sub(r"[¼-¾⅐-⅞]", lambda m: unicodedata.normalize("NFKC", m[0]).replace("⁄", "/"), text)


def _answer_leading_number(text: str, anywhere: bool = False) -> tuple[bool, Fraction | None]:
    """Whether `text` opens with a number, and its value; a sum such as `3 + 4 = 7` gives its result."""
    term = r"\(?-?\$?[\d.,]{1,40}%?\)?(?: [a-z]{1,12})? ?"
    total = rf"{_ANSWER_FILLER}?(?:{term}(?:[-+*/x×÷] ?{term}){{1,20}}= ?){{1,9}}"
    for opening in (total + _ANSWER_FILLER + "?", _ANSWER_FILLER + "?", *([r".*?"] if anywhere else [])):
        for number in (_ANSWER_DIGITS, _ANSWER_WORDS + r"(?! of\b)"):
            if match := re.match(opening + number, text):
                return True, _answer_value(match)
    return False, None


def _answer_value(match: re.Match[str]) -> Fraction | None:
    parts = match.groupdict()
    if words := parts.get("words"):
        if re.match(r"[ -](?:half|third|quarter|fourth|fifth|point|and a half)", match.string[match.end() :]):
            return None
        values = {word: index for index, word in enumerate(_ANSWER_SMALL.split("|"))}
        values |= {word: 20 + 10 * index for index, word in enumerate(_ANSWER_TENS.split("|"))}
        value, group = Fraction(0), 0
        for word in re.split("[ -]", words):
            if word == "hundred":
                group *= 100
            elif word in _ANSWER_SCALES:
                value, group = value + group * _ANSWER_SCALES[word], 0
            else:
                group += values.get(word, 0)
        value += group
    else:
        if max(len(parts["value"]), len(parts["below"] or "")) > _ANSWER_MAX_DIGITS:
            return None
        below = Fraction((parts["below"] or "1").replace(",", ""))
        if not below or abs(int(parts["power"] or 0)) > _ANSWER_MAX_DIGITS:
            return None
        value = int(parts["whole"] or 0) + Fraction(parts["value"].replace(",", "")) / below
        value *= _ANSWER_SCALES.get(parts["scale"], 1)
    return -value if parts["minus"] else value
