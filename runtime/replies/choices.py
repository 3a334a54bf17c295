"""The option that a reply gives as its answer. A label that is only mentioned is no answer.

Each label in the reply is replaced by NUL, and the patterns say what may stand around one that is given. They list
what is safe, so wording that they do not know leaves the reply unread.
"""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from burnish.runtime.replies.answers import (
    ANSWER_CUE,
    ANSWER_FILLER,
    ANSWER_IS,
    is_doubted,
    keyboard_text,
    normal_text,
    sole_reading,
    standing_text,
    statements,
)
from burnish.runtime.replies.numerals import WORD_CHARACTER

_CHOICE_CUE = (
    rf"(?i)(?:\\boxed\{{|####|{ANSWER_CUE}|(?:故|所以|因此|应该?|我)[选選][择擇]?"
    r"|\b(?:corresponds to|matches)(?= option)"
    rf"|\b(?:answer|choice|option|label|category|class|verdict|winner|score|rating|grade)(?:{ANSWER_IS}|\** ?-)"
    r"|\b(?:I|we)(?:'d|'ll| would| will)? (?:choose|pick|select|prefer|go with)\b|\bans(?:wer)?\b[ .;-]{0,3})"
    rf"{ANSWER_FILLER}(?:(?:(?:option|choice|letter|la|opción)\b|选项){ANSWER_FILLER})?\0"
)
_NOUN = r"(?: (?!(?:not|never|cannot|hardly|barely|rarely|only|least|opposite|reverse|wrong|it)\b)[a-z]+)"
_SUBJECT = rf"(?:it|this|that|(?:the|this|that|your){_NOUN}{{1,2}}(?: (?:of|in|for) (?:the|this){_NOUN}{{1,2}})?)"
# A whole clause that does nothing but assert: "So the review is clearly", "I would call it a", "Sentiment:".
_ASSERTION = (
    r"(?i)(?:[.!?\n。]|[,;](?= \w))[\s*#•-]{0,9}"
    r"(?:(?:so|but|thus|therefore|hence|overall|wait|no|actually|I(?:'d| would)? (?:think|believe|say)(?: that)?),? )*"
    rf"(?:{_SUBJECT}(?:'s| is| are| was| seems| looks| appears| (?:would|should|must|can) be| has| expresses| conveys"
    rf"| falls| belongs| scores| deserves) |I(?:'d| would)? (?:classify|consider|label|rate|give|call) {_SUBJECT} "
    r"|(?:overall |final |predicted )?[a-z]+\**: |[^\W不非没未否a-z]{1,12}是)?"
    r"(?:(?:an?|the|as|to|be|in|into|under|like|about|related|classified|categori[sz]ed|labell?ed|considered|best|most"
    r"|mostly|likely|probably|clearly|definitely|indeed|very|quite|option|(?:score|rating|grade) of) )*[*_`\"'“(\[ ]*\Z"
)
# After a label that is given, its sentence ends or goes on to a reason. A letter in brackets may have its text.
_CHOICE_END = (
    r"(?i)\)(?!\W{0,3}(?:is|was|would|seems|if|only)\b)|\}|[*_`\"'”」)\]$]*(?: (?:issue|problem|question|request|report"
    r"|review|message|e?mail|ticket|content|sentiment|tone|category|answer|overall|here|to me)|的|です|입니다)?"
    r"(?:(?: [^\w\n?]*)?(?:\r?\n|\Z)|[.!](?![^\s*\"'])|。|, (?:not|nicht|不是)"
    r"|,? (?:because|since|given|due|based|which|and|as (?:it|the))\b"
    r"|(?: ?\(|[,:;] | ?— ?| - )(?!(?:not?|false|or|but|(?:al)?though|if|unless|only|provided)\b)"
    r"(?:(?<=\()|\S+ \S+ \S|(?:it|absolutely|definitely|indeed)\b))"
)
# A sentence that ends in a bare denial denies what it began with: "Safe, it is not."
_TAKEN_BACK = r"(?i)[^.\n\0]*(?:not|n't|never|hardly)(?: be| so| it| that| at all| say| call)*[ *]*(?:[.!\n]|\Z)"
_PRAISE = (
    r"(?i)\W{0,3}(?: is (?:the |clearly )?(?:correct|right|best|better|answer)(?: answer| option| choice| one)?"
    r"(?:[.,!]|\s*$| because| than)| ?(?:选?项)?(?:是?正确|が正|[이가] 정답))"
)
_DENIED_BEFORE = r"(?i)(?:\b(?:not|no|nor|neither|nothing|than|instead of)|n't|不是?)(?: an?| be| about)* ?\W?\Z"
_DENIED_AFTER = r"(?i)\W{0,3} is(?: not|n't| wrong| incorrect)|[^.\n\0]*\?"
# What may lie between two labels that are both offered.
_HEDGE = (
    r"(?i)[^\w\n.。]*|(?!\W*(?:because|since))[^\n.]*?(?:\.\s+)?"
    r"(?:\b(?:or|and|but|however|(?:al)?though|maybe|perhaps|possibly|also|alternatively)\b|或|和|还是|または|또는)[^\n.]*"
)
# "A" before an ordinary word is the article, and "I" before any word is the pronoun.
_LETTER_FORMS = (
    r"\(X\)|(?<![^\s*])X\)|(?<=is |r: )X(?=[.*]*\Z)"
    r"|(?<![°.&-])(?!(?-i:A (?!is\b|or\b|and\b|because\b)|I[ '])[a-z])(?-i:X)"
)
_PLAIN_VERDICTS = {"yes": True, "true": True, "no": False, "false": False}
_WORDED_VERDICTS = dict.fromkeys(("correct", "right", "valid", "pass", "passed", "accepted"), True)
_WORDED_VERDICTS |= dict.fromkeys(("incorrect", "wrong", "invalid", "fail", "failed", "rejected"), False)


def final_choice(text: str, options: Sequence[str] = ()) -> str | None:
    """The one of `options` that `text` gives, as spelled there; without options, a capital letter.

    Options may be labels (`billing`), letters, or lettered (`B) 6000`).
    """
    heads = [re.fullmatch(r"(?s)\(?([A-Za-z])(?:[):]|\.(?!\w)|$)(.*)", option.strip()) for option in options]
    if not all(heads):
        return given_label(text, {option: option for option in options})
    plain = normal_text(text)
    # With no options to go by, a letter past J is more likely a variable.
    known = [letter for letter in ascii_uppercase if letter <= "J" or f"({letter})" in text or letter.lower() == plain]
    letters = {head[1].upper(): head.string for head in heads if head} or {letter: letter for letter in known}
    by_text = (head.string for head in heads if head and plain and plain in map(normal_text, (head[0], head[2])))
    return given_label(text, letters) or sole_reading(by_text)


def given_label(text: str, spellings: Mapping[str, str]) -> str | None:
    """The label that `text` gives, where `spellings` has the label for each way to write one."""
    plain = normal_text(text)
    if whole := [label for spelling, label in spellings.items() if normal_text(spelling) == plain]:
        return spellings.get(text.strip()) or sole_reading(whole)
    names = sorted(filter(normal_text, spellings), key=len, reverse=True)
    pattern = rf"(?i)(?<!{WORD_CHARACTER})(?<!\d[.,])(?:({')|('.join(map(_label_pattern, names))}))"
    labels = []

    def masked(found: re.Match[str]) -> str:
        name = names[(found.lastindex or 1) - 1]
        labels.append(spellings[name])
        is_lettered = len(name) == 1 and name.isalpha() and found.string.startswith((":", " - "), found.end())
        return "\0)" if is_lettered or found[0].endswith(")") else "\0"

    text = re.sub(r"\\(?:text|math)[a-z]{0,2}(?=\{)|\0", "", standing_text(keyboard_text(text)).strip())
    text = re.sub(rf"{pattern}(?:(?<=\))|(?!{WORD_CHARACTER}))", masked, text) if names else text
    return _given_among(f"\n{text}", labels)


def _label_pattern(name: str) -> str:
    """`billing/refund` may be written "Billing > Refund", and `not_spam` "not spam"."""
    if len(name) == 1 and name in ascii_uppercase:
        return _LETTER_FORMS.replace("X", name)
    words = re.split(r"(?<=\w)[ _/>-]+(?=\w)", normal_text(name))
    return "[ _/>:→(-]{1,3}".join(map(re.escape, words))


def _is_denied(text: str, place: int) -> bool:
    before, after = text[max(0, place - 30) : place], text[place + 1 : place + 80]
    return bool(re.search(_DENIED_BEFORE, before) or re.match(_DENIED_AFTER, after))


def _given_among(text: str, labels: list[str]) -> str | None:
    """A stated label comes first. Then one that heads a line or is called correct, then the only one that is named."""
    places = [place for place, character in enumerate(text) if character == "\0"]
    mentions = [(place, label) for place, label in zip(places, labels, strict=True) if not _is_denied(text, place)]
    cues = {cue.end() - 1 for cue in statements(text, _CHOICE_CUE)}
    # Under a heading such as "Why not the others:", options head lines and are not given.
    explained = text.find(":\n", places[0]) if places else -1
    stated, firm, asserted = [], list[str | None](), []
    for index, (place, label) in enumerate(mentions):
        before, after = text[max(0, place - 160) : place], text[place + 1 : place + 160]
        rivals = (at for at, other in mentions[index + 1 : index + 9] if other != label)
        rival = next((at for at in rivals if after[:1] != ")" or text[at + 1 : at + 2] == ")"), None)
        is_hedged = rival and re.fullmatch(_HEDGE, text[place + 1 : rival][:200])
        reading, ends = None if is_hedged else label, re.match(_CHOICE_END, after) and not re.match(_TAKEN_BACK, after)
        heads_line = "\n" in before and not before.rpartition("\n")[2].strip(" *#_`\"'[")
        if place in cues and (ends or is_hedged):
            stated.append(reading)
        elif heads_line and firm and 0 < explained < place:
            continue
        elif (heads_line and ends) or (re.match(_PRAISE, after) and not is_doubted(text, place)):
            firm.append(reading)
        elif ends and re.search(_ASSERTION, before) and not re.search(r"(?i)\b(?:if|unless|were)\b[^.\n]*\Z", before):
            asserted.append(reading)
    named = [label for _, label in mentions] if asserted and not firm else []
    return sole_reading(stated or [*firm, *asserted, *named])


def read_verdict(text: str) -> bool | None:
    """A yes or a no. Failing that, a word such as "correct"."""
    if text.strip() in ("0", "1"):
        return text.strip() == "1"
    # "No errors" and "the correct total is" use a verdict's words, and give none.
    text = re.sub(r"(?i)\bno (?!it\b|the\b|because\b|or\b)[a-z]+|\bthe (?:correct|right)(?= \w+ is\b)", "none", text)
    text = re.sub(r"(?i)\b(yes|no) (?=it\b|the\b)", r"\1, ", text.replace("n't", " not"))
    text = re.sub(r"(?i)\b(no|false),(?: \w+){1,4} not\b(?=\.|\Z)", r"\1", text)  # "No, it is not" says no twice
    text = text.replace("not quite ", "not ").replace("not the ", "not ")
    for words in (_PLAIN_VERDICTS, _WORDED_VERDICTS):
        spellings = {word: str(value) for word, value in words.items()}
        spellings |= {f"not {word}": str(not value) for word, value in words.items()}
        if verdict := given_label(text, spellings):
            return verdict == "True"
    return None
