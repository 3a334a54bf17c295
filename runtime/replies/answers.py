"""Which words of a reply give its answer: those that it states, and neither doubts nor takes back."""

import re
import unicodedata
from collections.abc import Iterable
from typing import TypeVar

_Reading = TypeVar("_Reading")
_TEXT_WRAPPERS = ("``", "**", "__", '""', "''", "“”", "‘’", "«»", "„“", "「」", "『』", "《》")
_FULL_STOPS = ".。｡।॥۔။។։።"
_TYPOGRAPHY = {0x200B: "", 0x2060: "", 0xFEFF: "", ord("，"): ", ", ord("’"): "'", ord("–"): "-", ord("‑"): "-"}
ANSWER_FILLER = r"(?:[\s:=*_`\"'“‘「(\[{$€£¥₹~≈\\]|\b(?:about|approximately|exactly|just|therefore)\b){0,20}"
ANSWER_IS = r"[*_\"]{0,2}(?: to (?:th|your)[^.:\n]{1,40}?)? ?(?:is\b|(?:would|should|must|will) be\b|[:=])"
# "The answer is", as a phrase or a heading, and in other languages.
ANSWER_CUE = (
    rf"(?i:\banswer{ANSWER_IS}|(?:\*\*|# |(?m:^))(?:final )?answer\**(?= *\r?\n| [-—] )"
    r"|(?:उत्तर|الإجابة|الجواب) ?:|الإجابة هي"
    r"|(?:答案|答え|正解|解答|回答|정답|답|คำตอบ)(?:[是为為は은는]|应该是|应为|คือ|\** ?[:：])|答[:：]"
    r"|\b(?:respuesta|resposta|risposta|réponse|antwort|antwoord|ответ|jawaban(?:nya)?)"
    r"(?: (?:correcta|correta|corretta|correcte|finale?))?\**(?: (?:es|é|è|est|ist|lautet|is|adalah)\b| ?[:—]))"
)
_CORRECTION = (
    r"(?i)(?<=[.!?,;…—\n-])[\s*_(#]{0,9}(?:(?:no|but|oh|hmm|so|thus|therefore|the|my|here is|here's),? ){0,3}"
    r"(?:(?:wait|sorry)(?:[,.!:—]| no\b| -)|(?:actually|oops|scratch that|i meant?|on (?:reflection|second thought))\b"
    r"|(?<=[.!] )no,|(?:that|this)(?:'s| is| was) (?:a mistake|my mistake)|let me (?:correct|fix|redo)"
    r"|(?:correction|corrected|revised|updated|final)(?: answer| version| json| output)?\**(?::| is\b|\r?\n))"
)
_CLAUSE_END = r"(?i)[.!?,;:]\s|[\n。=]|\b(?:so|therefore|thus|hence|but)\b"
_DOUBT = (
    r"(?i)(?:n't|\b(?:not|nicht|pas|cannot|never|neither|nor|no|nothing|hardly|far from|doubt\w*|whether|unclear"
    r"|unsure|unlikely|(?:wrong|false|mistake) (?:to|that)|(?:wrong|incorrect|tempting|common|frequent|typical|naive"
    r"|popular|intuitive|other|another|second|previous|trap)(?:[ -]\w+)? (?:answer|choice|option)"
    r"|(?:many|some|most|people|students|might)(?: \w+){0,2} (?:think|say|believe|assume|answer|choose|pick)))\b"
    r"|如果|很多人|有人|不"
)
_SUPPOSITION = r"(?i)\A\W*(?:for|with) an? |\A(?=.*\b(?:if|had|otherwise|unless|without)\b).*\b(?:would|could|might)\b"


def keyboard_text(text: str) -> str:
    """`text` with full-width and typographic marks as a keyboard has them, and without invisible spaces."""
    text = unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)
    return re.sub("[！-～ｦ-ﾟ]+", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)


def normal_text(text: str) -> str:
    """Drop what never tells two answers apart: case, spacing, outer quotes or emphasis, a final full stop."""
    text = " ".join(keyboard_text(text).replace("‘", "'").split())
    for _ in range(12):
        inner = text.strip(text[:1] + text[-1:])
        is_wrapped = text[:1] + text[-1:] in _TEXT_WRAPPERS and inner.strip() and not re.fullmatch("__[a-z_]+__", text)
        if len(text) > 1 and text[-1] in _FULL_STOPS and text[-2] != text[-1]:
            text = text[:-1].rstrip()
        elif is_wrapped and text[0] not in re.sub(r"(?<=\w)['_](?=\w)", "", inner):  # `"a" or "b"` has no outer pair
            width = min(len(text) - len(text.lstrip(text[0])), len(text) - len(text.rstrip(text[-1])))
            text = text[width:-width].strip()
        else:
            break
    return text.lower()


def sole_reading(readings: Iterable[_Reading]) -> _Reading | None:
    """The value that all the readings agree on. None if there is none, or if two differ."""
    found = list(readings)
    return found[0] if found and all(other == found[0] for other in found) else None


def standing_text(text: str) -> str:
    """`text` from its last correction on, such as "Wait," or "Final answer:". What came before is withdrawn."""
    return text[max((found.start() for found in re.finditer(_CORRECTION, text)), default=0) :]


def is_doubted(text: str, place: int) -> bool:
    """Whether the clause that leads up to `place` denies or doubts what follows, or gives it as others' view."""
    clause = re.split(_CLAUSE_END, text[max(0, place - 120) : place])[-1]
    return bool(re.search(_DOUBT, re.sub(r"\b(?:who|that|which) \w+(?: not|n't)\b", "", clause)))


def sentences_of(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s|[\n。]", text)


def statements(text: str, cue: str = ANSWER_CUE) -> list[re.Match[str]]:
    """The last 20 places where `text` says "the answer is", without those that it doubts or only supposes."""
    found = []
    for match in list(re.finditer(cue, text))[-20:]:
        start = match.start()
        sentence = sentences_of(text[max(0, start - 120) : start])[-1] + sentences_of(text[start : start + 80])[0]
        if not is_doubted(text, start + len(match[0].rstrip(": \n"))) and not re.search(_SUPPOSITION, sentence):
            found.append(match)
    return found


def stated_answer(text: str) -> str | None:
    """What follows "The answer is" or "Answer:" in `text`, to its end. None if it states no answer, or two."""
    text, stated = standing_text(text), []
    for cue in statements(text):
        rest = re.sub(r"\A(?:[:：\s]|\*\*(?=\s)|(?<= )[-—] (?![^\n]*\n[-—] ))+", "", text[cue.end() :])
        if text[: cue.end()].rpartition("\n")[2].count("**") % 2 and not text[cue.end() :].startswith("**"):
            rest = rest.replace("**", "", 1)  # the end of a bold run that began before the cue
        if rest:
            stated.append(re.sub(r"(?<=\S)(?:です|である|입니다|이다)(?=\Z|[.。])", "", rest.strip(), count=1))
    return stated[-1] if sole_reading(normal_text(sentences_of(rest)[0]) for rest in stated) else None
