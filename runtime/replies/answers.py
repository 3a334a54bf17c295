"""Find the answer in a model's prose: the text that it states, its final number, or the option it settles on.

Exported programs carry this source, so it imports only the standard library and every private name starts
with `_answer`. Patterns stay strings, which `re` compiles on first use, and every one runs in linear time.
"""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction

from burnish.runtime.replies.markup import last_boxed
from burnish.runtime.replies.numerals import (
    DIGITS,
    NUMBER_WORDS,
    WORD_CHARACTER,
    formula_at,
    is_formula,
    numeral_value,
    plain_math,
)

_ANSWER_WRAPPERS = ("``", "**", "__", '""', "''", "“”", "‘’", "«»", "„“", "「」", "『』", "《》")
_ANSWER_STOPS = ".。｡।॥۔။។։።"
_ANSWER_FILLER = r"(?:[\s:=*_`\"'“‘「(\[{$€£¥₹~≈\\]|\b(?:about|approximately|exactly|just|therefore)\b){0,20}"
_ANSWER_IS = r"[*_\"]{0,2}(?: to [^.:\n]{1,40}?)? ?(?:is\b|(?:would|should|must) be\b|[:=])"
# "The answer is", as a phrase or a heading, and in other languages.
_ANSWER_STATED = (
    rf"(?i:\banswer{_ANSWER_IS}|(?:\*\*|# |(?m:^))(?:final )?answer\**(?= *\r?\n| [-–—] )"
    r"|(?:उत्तर|الإجابة|الجواب) ?:|الإجابة هي"
    r"|(?:答案|答え|正解|解答|回答|정답|답|คำตอบ)(?:[是为為は은는]|应该是|应为|คือ|\** ?[:：])|答[:：]"
    r"|\b(?:respuesta|resposta|risposta|réponse|antwort|antwoord|ответ|jawaban(?:nya)?)"
    r"(?: (?:correcta|correta|corretta|correcte|finale?))?\**(?: (?:es|é|è|est|ist|lautet|is|adalah)\b| ?[:—]))"
)
_ANSWER_NAMED = (
    rf"(?i)(?:\\boxed\{{|####|{_ANSWER_STATED}|\b(?:answer|choice|option|label|category|class|verdict)"
    rf"(?:{_ANSWER_IS}|[*_\"]{{0,2}} ?-)|(?:故|所以|因此|应该?|我)[选選][择擇]?(?!项)"
    r"|\b(?:I|we)(?:['’]d|['’]ll| would| will)? (?:answer|choose|pick|select|go with)\b"
    r"|(?P<verb>\b(?:answer|choose|pick|select|go with)\b|[选選][择擇]?(?![项項择擇])))"
    rf"{_ANSWER_FILLER}(?:(?:(?:option|choice|letter|text|la|opción)\b|选项){_ANSWER_FILLER})?"
)
_ANSWER_LETTER = (
    rf"(?<!{WORD_CHARACTER})\((?P<a>[A-Za-z])\)|(?<![^\s*])(?P<b>[A-Za-z])\)"
    # "A" before an ordinary word is the article, and "I" before any word is the pronoun.
    rf"|(?<!{WORD_CHARACTER})(?<![°.&-])(?!A +(?!(?:is|was|or|and|because|since|as|but|seems|would)\b|\d)"
    rf"{WORD_CHARACTER})(?!I,? +\w)(?P<c>[A-Z])(?!{WORD_CHARACTER}|[+#&]|[-.'’]{WORD_CHARACTER})"
    r"|(?:(?<=is )|(?<=: )|(?<=or ))(?P<d>[a-z])(?=[.*]{0,3}$| or [a-z]\b)"
)
_ANSWER_DENIED_BEFORE = (
    r"(?i)(?:(?:\b(?:not|no|nor|neither|never|than|instead of)|n['’]t)"
    r"(?: (?:an?|be|option|about|answer|choose|pick|select|go with))* |(?:不是?|不[应能要]?该?[选選]择?|非|排除) ?)\W?$"
)
_ANSWER_DENIED_AFTER = (
    r"(?i)\W{0,3}(?: is(?: not|n['’]t| wrong| incorrect)| ?(?:选?项)?(?:是?不正确|不对|是?错|では(?:な|あり)|じゃな"
    r"|は(?:誤|間違|不正解)|[이가은는] (?:아니|아닙|아닌|틀|오답)))"
)
# After a number, these show that the working goes on.
_ANSWER_GOES_ON = (
    r"(?:=|\b(?:so|thus|therefore|hence|total|altogether|in all|then|wait|actually|but|makes?|gives?|gets?|is|are"
    r"|equals?|leaves?|ha(?:s|ve)|plus|minus|times|that['’]s)\b)[^\n]{0,80}?\d"
)


def normal_text(text: str) -> str:
    """Drop what never tells two answers apart: case, spacing, outer quotes or emphasis, a final full stop."""
    text = " ".join(_answer_narrow(unicodedata.normalize("NFC", text)).split())
    for _ in range(12):
        inner = text.strip(text[:1] + text[-1:])
        if len(text) > 1 and text[-1] in _ANSWER_STOPS and text[-2] != text[-1]:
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


def stated_answer(text: str) -> str | None:
    """What follows the last "The answer is" or "Answer:" in `text`, to its end. None if it states no answer."""
    for cue in _answer_statements(text, asides=False):
        rest = re.sub(r"\A(?:[:：\s]|\*\*(?=\s)|(?<= )[-–—] (?![^\n]*\n[-–—] ))+", "", text[cue.end() :])
        if text[: cue.end()].rpartition("\n")[2].count("**") % 2 and not text[cue.end() :].startswith("**"):
            rest = rest.replace("**", "", 1)  # the end of a bold run that began before the cue
        if rest:
            return re.sub(r"(?<=\S)(?:です|である|입니다|이다)(?=[.。]?\s*\Z|[.。])", "", rest.strip(), count=1)
    return None


def final_number(text: str) -> Fraction | None:
    """The number that `text` gives as its answer, or None. A percentage keeps its face value: 25% is 25."""
    amount = final_amount(text)
    return None if isinstance(amount, str) else amount


def final_amount(text: str) -> Fraction | str | None:
    """The number that `text` gives as its answer, or the formula, such as `2\\sqrt{3}`, that it gives in its place.

    In order: a boxed or `####` answer, the last stated "answer is", a number in bold or at the start that no working
    follows, the last digits, the last number word.
    """
    if (boxed := last_boxed(text)) is not None:
        boxed = re.split(r"≈|\\approx", boxed.rpartition("=")[2])[-1].strip()
        return boxed if is_formula(plain_math(boxed)) else _answer_leading(plain_math(boxed), anywhere=True)[1]
    whole = text.strip().strip("$")
    text = plain_math(_answer_narrow(text))
    if re.fullmatch(r"(?:\\left)?[(\[][^a-z\n]*,[^a-z\n]*[)\]]|\\(?:left|begin|\{).*", whole[:2000]):
        return whole  # a point, an interval, a set or a matrix
    # A Markdown heading such as "#### 2. Add them up" is no answer.
    if marked := re.findall(r"(?m)#### ?([-$€£]{0,2}\.?\d[\d,./]*+%?(?= *$| \w+\.?\s*\Z).*)", text):
        return _answer_leading(marked[-1].rpartition("=")[2], anywhere=True)[1]
    if re.fullmatch(r"-?\d{1,9}[abinxyz]", whole):
        return whole
    for stated in _answer_statements(text, asides=not re.match(r"\W{0,6}\d", text)):
        rest = text[stated.end() :]
        if re.match(r"[:*\s]{0,9}\n1[.)] +\S", rest):  # a list of steps follows, not the answer
            continue
        found, value = _answer_leading(rest)
        if found:
            return value
        sentence, *more = re.split(r"[.!?]\s|\n", rest.strip(), maxsplit=1)
        goes_on = stated[0].endswith("is") and not re.match(r" (?:not|as follows|\w+ed|found)\b|:|\s*\n", rest)
        if (goes_on or not more) and (number := _answer_in_sentence(sentence)):
            return _answer_amount(number) if goes_on else _answer_unstated(sentence)
    return _answer_unstated(text)


def final_choice(text: str, options: Sequence[str] = ()) -> str | None:
    """The one of `options` that `text` settles on, as spelled there; without options, a capital letter.

    Options may be labels (`billing`), letters, or lettered (`B) 6000`). Hedging between several gives None.
    """
    plain = normal_text(text)
    exact = [option for option in options if option == text.strip()]
    if exact := exact or [option for option in options if normal_text(option) == plain]:
        return exact[0]
    text = re.sub(r"\\(?:text|math)[a-z]{0,2}(?=\{)", "", _answer_narrow(text.strip()))
    heads = [re.fullmatch(r"(?s)\(?([A-Za-z])(?:[):]|\.(?!\w)|$)(.*)", option.strip()) for option in options]
    if not all(heads):
        names = {normal_text(option): option for option in options}
        longest_first = sorted(names, key=len, reverse=True)
        spellings = ")|(".join("[ _-]".join(map(re.escape, re.split("(?<=.)[ _-]", name))) for name in longest_first)
        pattern = rf"(?i)(?<!{WORD_CHARACTER}|-)(?<!\d\.)(?:({spellings}))(?![+#]|[-.]?{WORD_CHARACTER})"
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


def _answer_narrow(text: str) -> str:
    """`text` with full-width and typographic marks as a keyboard has them, and without invisible spaces."""
    text = re.sub("，", ", ", re.sub("[\u200b\u2060\ufeff]", "", text))
    text = re.sub(r"(?<=\w)[’–‑](?=\w)", lambda mark: "'" if mark[0] == "’" else "-", text)
    return re.sub("[！-～ｦ-ﾟ]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)


def _answer_is_aside(text: str, start: int, end: int) -> bool:
    """Whether the words from `start` to `end` tell of an answer that others give, or that another question has."""
    turns = r"(?i)[.!?]\s|[\n。]|\b(?:so|therefore|thus|hence|but|wait|actually|correct|right|final)\b"
    clause = re.split(turns, text[max(0, start - 120) : start])[-1] + text[start:end]
    if re.search(r"(?i)\bwould\b", clause) and re.match(r"[^.\n]{0,20} (?:only )?if\b", text[end : end + 40]):
        return True
    return bool(
        re.search(
            r"(?i)\A\W*(?:for|with) an? |\b(?:(?:wrong|incorrect|tempting|common|frequent|typical|naive|popular"
            r"|intuitive|other|another|second|trap)"
            r"(?:[ -]\w+)? (?:answer|choice|option)|(?:many|some|most|people|students|you might|one might)"
            r"(?: \w+){0,2} (?:think|say|believe|assume|answer|choose|pick|select|go)"
            r"|(?:if|had|otherwise|unless|without)\b.*\b(?:would|could|might))\b|如果|很多人|有人",
            clause,
        )
    )


def _answer_statements(text: str, *, asides: bool) -> list[re.Match[str]]:
    """The places where `text` states an answer: the last first, and any `asides` after all the others."""
    cues = list(re.finditer(_ANSWER_STATED, text))[:-21:-1]
    direct = [cue for cue in cues if not _answer_is_aside(text, *cue.span())]
    return direct + [cue for cue in cues if asides and cue not in direct]


def _answer_settled(text: str, found: list[tuple[re.Match[str], str]]) -> str | None:
    """Pick among the options mentioned: the one given most firmly, else the only one not ruled out.

    From the firmest: stated, as in "The answer is B" (the last one); alone on the first line; called correct or
    picked; opening the reply; named in an aside; heading a line.
    """
    cues = {place: cue for cue in re.finditer(_ANSWER_NAMED, text) for place in range(cue.start(), cue.end() + 1)}
    given: dict[int, str | None] = {}
    heading, mentioned = set(), set()
    for index, (match, option) in enumerate(found):
        start, end = match.span()
        before, after = text[max(0, start - 40) : start], text[end : end + 40]
        if re.search(_ANSWER_DENIED_BEFORE, before) or re.match(_ANSWER_DENIED_AFTER, after):
            continue
        mentioned.add(option)
        following = found[index + 1] if index + 1 < len(found) else None
        link = text[end : following[0].start()] if following and following[1] != option else "none"
        joined = r"(?i)[*\"']*(?:[,/&、和か]|,? \(?(?:or|and|maybe)(?: maybe| possibly| option)?) ?[*\"']*"
        hedged = re.fullmatch(joined, link) or re.match(r"(?i)\W{0,3}(?: or\b| ?(?:或|还是|または|또는|혹은))", after)
        praise = r"(?i)\W{0,3}(?: is (?:the )?(?:correct|right|best|answer)\b| ?(?:选?项)?(?:是?正确|が正|[이가] 정답))"
        if (cue := cues.get(start)) or re.match(praise, after):
            aside = _answer_is_aside(text, cue.start() if cue else start, end)
            given[4 if aside else 0 if cue and not cue["verb"] else 2] = None if hedged else option
        elif hedged or re.search(r"(?i)\bor \W?$", before):
            mentioned.add("")
        elif re.search(r"(?:^|\n)[*\s]*$", before):
            is_alone = re.match(r"[*.。 ]*(?:\r?\n|$)", after)
            if is_alone or match[0].endswith(")") or re.match(r"\**(?:\. |。)", after):
                heading.add(option)
            if index == 0 and start < 4 and _answer_opens(text, found, bool(is_alone)):
                given[1 if is_alone else 3] = option
    if given:
        return given[min(given)]
    left = heading or mentioned
    return left.pop() if len(left) == 1 else None


def _answer_opens(text: str, found: list[tuple[re.Match[str], str]], is_alone: bool) -> bool:
    """Whether the option at the start of `text` is its answer, not the first of a list or a false start."""
    first, others = found[0][0], [match for match, option in found if option != found[0][1]]
    rest = text[first.end() :]
    if others and re.search(r"(?i)\b(?:wait|actually|correction|on reflection|second thought)\b", rest):
        return False
    heads = [
        match for match in others[:50] if re.search(r"\n[-*\s]*$", text[max(0, match.start() - 9) : match.start()])
    ]
    if is_alone:
        return not (heads and re.match(r"[*.。 ]*(?:\r?\n|$)", text[heads[0].end() :]))
    if heads:  # an explanation may go through the other options, after a gap
        return bool(re.search(r"\n\s*\n\W*\w.*\n", text[first.end() : heads[0].start()])) and found[0][1][0] != "A"
    return first[0].endswith(")") or bool(re.match(r"\**(?:[.:,] |。| [-–—(]| (?:because|since|as)\b)", rest))


def _answer_leading(text: str, anywhere: bool = False) -> tuple[bool, Fraction | str | None]:
    """Whether `text` opens with a number or a formula, and that; a sum such as `3 + 4 = 7` gives its result."""
    term = r"\(?-?\$?[\d.,]{1,40}%?\)?(?: [a-z]{1,12})? ?"
    total = rf"{_ANSWER_FILLER}?(?:{term}(?:[-+*/x×÷] ?{term}){{1,20}}= ?){{1,9}}"
    start = re.match(r"(?:[\s:*$]|\\[(\[]){0,20}(?:[a-z] ?= ?)?", text)
    if start and (formula := formula_at(text, start.end())):
        result = re.match(r"[^=\n]{1,200}= ?", text[start.end() :])
        if not (result and result[0].strip("= $") == formula):
            return True, formula
        text = text[start.end() + result.end() :]
    for opening in (total + _ANSWER_FILLER + "?", _ANSWER_FILLER + "?", *([r".*?"] if anywhere else [])):
        for number in (DIGITS, NUMBER_WORDS + r"(?! of\b)"):
            if match := re.match(opening + number, text):
                return True, _answer_amount(match)
    return (True, formula) if (formula := formula_at(text, 0)) else (False, None)


def _answer_amount(match: re.Match[str]) -> Fraction | str | None:
    return formula_at(match.string, match.end() - 1) or numeral_value(match)


def _answer_in_sentence(sentence: str) -> re.Match[str] | None:
    """A sentence's last number, but for those that only say when or among how many: "72 clips in 2 months".

    A number was given, and is no answer, in an earlier clause, in "the 120 pages", and in "can read 18 pages".
    """
    numbers = list(re.finditer(DIGITS, sentence))[-20:]
    setting = r"\b(?:in|over|for|after|during|within|across|among|from|per|every) (?:(?:the|all|those|these) )?\Z"
    for number in reversed(numbers):
        before, after = sentence[max(0, number.start() - 60) : number.start()], sentence[number.end() :]
        if re.search(setting, before) and re.match(r" [a-z]", after):
            continue
        is_given = re.search(r"\b(?:the|an?|all|his|her|their|those|these) \$?\Z|\bcan\b[^,]*\Z", before)
        between = sentence[number.end() : numbers[-1].start()]
        return numbers[-1] if is_given or re.search(r", |\b(?:so|then|will|can|must|would)\b", between) else number
    return numbers[-1] if numbers else None


def _answer_unstated(text: str) -> Fraction | str | None:
    """The answer of plain math that states none."""
    text = re.sub(r"__([^_\n]{1,40})__|\\(?:math|text)bf\{([^{}]{1,40})\}", r"**\1\2**", text)
    text = re.sub(r"(?m)(?:^\W{0,4}result|\*\*(?:total|result))\**:\** ?([^*\n]{1,40})\**", r"**\1**", text)
    unit = r"%?(?: [a-z/]{1,15}){0,3}?"
    bold = list(re.finditer(rf"\*\*[$€£¥₹]?{DIGITS}(?={unit}\.?\*\*(?!:))", text))
    bold = [match for match in bold if not re.match(r"\.\*\* \w", text[match.end() : match.end() + 5])]  # "**1.** Add"
    pause = r"\**(?:\.?\s*\n|\. (?=\D)|,? (?:for|in|after|over|because|since|which)\b| \(| [-—] [a-z])"
    opening = re.match(rf"[\s*$€£¥₹]{{0,6}}{DIGITS}(?=(?P<unit>{unit})(?P<pause>{pause}))", text)
    for match in (*bold[-1:], *([opening] if opening else [])):
        rest = re.sub(r"\([^()]{0,200}\)", "", text[match.end() :])
        listed = re.search(r"(?m)^[\s*$]{0,6}-?\d(?:[\d.,]*\s*$|[.)] )", rest)
        explained = match is opening and re.match(r"\**(?:\.?[ \t]*\n\s*\n(?:\W*[a-z])|,? (?:because|since)\b)", rest)
        if not listed and not re.search(r"\b(?:wait|actually)\b" if explained else _ANSWER_GOES_ON, rest):
            return _answer_amount(match)
    if numbers := list(re.finditer(DIGITS, text)):
        is_working = re.search(r"=|[.!?]\s|\n", text.strip())
        return _answer_amount(numbers[-1] if is_working else _answer_in_sentence(text) or numbers[-1])
    pronoun = r"\b(?:no|this|that|the|which|each|any|every|a \w+) one\b|\bone (?:of|another|can|could|might)\b"
    numbers = list(re.finditer(NUMBER_WORDS, re.sub(pronoun, "", text)))
    return numeral_value(numbers[-1]) if numbers else formula_at(text, len(text.rstrip(" \n.$*")) - 1)
