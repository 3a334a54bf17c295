"""The built-in metrics, as pure functions from a gold answer and a prediction to a score in 0..1.

A gold answer is often the text of a CSV cell while the prediction is typed, so text is read as the other
side's type before the two are compared.
"""

import ast
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache

from pydantic import BaseModel

from burnish.runtime.answers import final_choice, final_number, normal_text

# Wide enough for a float's rounding (0.1 + 0.2), far too narrow for a rounded answer.
_FLOAT_TOLERANCE = Fraction(1, 10**12)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_BARE_NUMBER = re.compile(r"[-+−]?(?!0\d)(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?")
_TOKEN = re.compile(r"[\u3040-\u9fff]|(?<!\w)-?\d+(?:[.,]\d+)*\w*|[^\W\u3040-\u9fff]+[+#]*")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")
_ARTICLES = frozenset({"a", "an", "the"})


def exact_match(gold: object, predicted: object) -> float:
    """1 when both are the same answer. Lists match item by item in order, objects field by field."""
    return float(_same(gold, predicted))


def number(gold: object, predicted: object) -> float:
    """1 when both end on the same number. A side with no number is a miss."""
    return float(_same_number(_as_number(gold), _as_number(predicted)))


def choice(gold: object, predicted: object, options: Sequence[str] = ()) -> float:
    """1 when the prediction settles on the gold option: a letter, or one of `options`."""
    wanted, given = _as_text(gold), _as_text(predicted)
    if not wanted.strip() or not given.strip():
        return 0.0
    if normal_text(wanted) == normal_text(given):
        return 1.0
    # Read as a letter, the label "vitamin C" would match any reply that says C.
    lettered = re.match(r"\(?[a-z](?:\)|[.:] |$)", normal_text(wanted)) or "answer" in wanted.lower()
    if not options and not (lettered and final_choice(wanted)):
        options = [wanted]
    option = final_choice(wanted, options)
    return float(option is not None and option == final_choice(given, options))


def f1(gold: object, predicted: object) -> float:
    """The harmonic mean of precision and recall: over items if either side is a list, else over words."""
    gold, predicted = _plain(gold), _plain(predicted)
    if predicted is None:
        return 0.0
    if isinstance(gold, list) or isinstance(predicted, list):
        wanted, given = ([normal_text(_as_text(item)) for item in _items(side)] for side in (gold, predicted))
    else:
        wanted, given = _tokens(_as_text(gold)), _tokens(_as_text(predicted))
    if not wanted and not given:
        return exact_match(gold, predicted)
    return 2 * (Counter(wanted) & Counter(given)).total() / (len(wanted) + len(given))


def coverage(concepts: object, predicted: object) -> float:
    """The share of `concepts` that the prediction uses, in any inflection."""
    wanted = _concepts(concepts)
    if not wanted:
        return 1.0
    return (len(wanted) - len(missing_concepts(wanted, _as_text(predicted)))) / len(wanted)


def missing_concepts(concepts: object, text: str) -> list[str]:
    """The concepts that `text` lacks, in their given order. A concept of several words must appear whole."""
    words = _word_forms(text)
    return [concept for concept in _concepts(concepts) if not _has_phrase(words, _word_forms(concept))]


def _plain(value: object) -> object:
    """`value` as JSON's types, one level deep."""
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, tuple) else value


def _as_text(value: object) -> str:
    value = _plain(value)
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return "" if value is None else str(value)


def _as_number(value: object) -> Fraction | None:
    if isinstance(value, bool):
        return None
    if isinstance(value, int | Fraction):
        return Fraction(value)
    if isinstance(value, float):
        return Fraction(repr(float(value))) if math.isfinite(value) else None
    return final_number(_as_text(value))


def _same_number(left: Fraction | None, right: Fraction | None) -> bool:
    if left is None or right is None:
        return False
    if left.denominator == right.denominator == 1:
        return left == right
    return abs(left - right) <= _FLOAT_TOLERANCE * min(abs(left), Fraction(10**6))


def _same(left: object, right: object) -> bool:
    left, right = _plain(left), _plain(right)
    for typed, other in ((left, right), (right, left)):
        if typed is None:
            return other is None
    for typed, other in ((left, right), (right, left)):
        if isinstance(typed, Mapping):
            fields = _literal(other) if isinstance(other, str) else other
            return (
                isinstance(fields, Mapping)
                and typed.keys() == fields.keys()
                and all(_same(value, fields[key]) for key, value in typed.items())
            )
        if isinstance(typed, list):
            readings = [_items(other), _items(other.split() if isinstance(other, str) else other)]
            return any(len(items) == len(typed) and all(map(_same, typed, items)) for items in readings)
    for typed, other in ((left, right), (right, left)):
        if isinstance(typed, bool):
            return _TRUTHS.get(normal_text(str(other))) is typed
    if any(isinstance(side, int | float | Decimal | Fraction) for side in (left, right)):
        bare = all(_BARE_NUMBER.fullmatch(normal_text(s)) for s in (left, right) if isinstance(s, str))
        return bare and _same_number(_as_number(left), _as_number(right))
    return normal_text(str(left)) == normal_text(str(right))


def _literal(text: str) -> object:
    """The list or object that `text` spells in JSON or Python, else None."""
    text = text.strip()
    if text.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return None


def _items(value: object) -> list[object]:
    value = _plain(value)
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if isinstance(spelled := _literal(value), list):
        return spelled
    separator = next((mark for mark in "\n;|" if mark in value.strip()), ",")
    return [item.strip() for item in value.split(separator) if item.strip()]


def _tokens(text: str) -> list[str]:
    tokens = _TOKEN.findall(re.sub("['’]", "", normal_text(text)))
    return [token for token in tokens if token not in _ARTICLES] or tokens


def _concepts(concepts: object) -> list[str]:
    items = [_as_text(item).strip() for item in _items(concepts)]
    if isinstance(concepts, str) and items == [concepts.strip()]:
        items = concepts.split()
    return list(dict.fromkeys(item for item in items if item))


def _word_forms(text: str) -> list[frozenset[str]]:
    words = _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))
    return [_forms(word.removesuffix("'s")) for word in words]


@lru_cache(maxsize=50_000)
def _forms(word: str) -> frozenset[str]:
    """The word and the lemmas it may have."""
    import simplemma

    lemma = simplemma.lemmatize(word, lang="en").lower()
    forms = {word, lemma}
    # simplemma gives one lemma a word: it keeps "fishing" as a noun, and reads "leaves" only as a verb.
    if lemma == word and word.endswith("ing") and len(word) >= 7:
        forms |= {word[:-3], word[:-3] + "e"}
    if word in ("leaves", "lives", "shelves", "halves", "calves"):
        forms |= {word[:-3] + "f", word[:-3] + "fe"}
    return frozenset(forms)


def _has_phrase(words: list[frozenset[str]], phrase: list[frozenset[str]]) -> bool:
    return bool(phrase) and any(
        all(words[start + offset] & forms for offset, forms in enumerate(phrase))
        for start in range(len(words) - len(phrase) + 1)
    )
