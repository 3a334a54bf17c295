"""The built-in metrics, as pure functions from a gold answer and a prediction to a score in 0..1.

A gold answer is often the text of a CSV cell while the prediction is typed, so text is read as the other
side's type before the two are compared.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache

from pydantic import BaseModel

from burnish.evals.metrics.readings import as_latex, compact_math, inside_math, readings
from burnish.evals.metrics.scale_words import with_exponents
from burnish.evals.metrics.symbolic import same_formula
from burnish.evals.metrics.words import words_of
from burnish.runtime.cells import unpacked
from burnish.runtime.replies.amounts import final_amount, final_date
from burnish.runtime.replies.answers import normal_text, sole_reading
from burnish.runtime.replies.choices import final_choice
from burnish.runtime.replies.markup import json_values, unfenced

# Wide enough for a float's rounding (0.1 + 0.2), far too narrow for a rounded answer.
_FLOAT_TOLERANCE = Fraction(1, 10**12)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_BARE_NUMBER = re.compile(r"[-+−]?(?!0\d)(?:(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?")
_TIME_OR_RANGE = re.compile(r"\d+(?:[-:./]\d+)+")
_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)*")


def exact_match(gold: object, predicted: object) -> float:
    """1 when both are the same answer. Lists match item by item in order, objects field by field."""
    if not isinstance(predicted, str):
        return float(_same(gold, predicted))
    gold = unfenced(gold.strip()) if isinstance(gold, str) else gold
    if (objects := _as_objects(gold, predicted)) and _same(*objects):
        return 1.0
    return float(any(_same(gold, text) or _same_math(gold, text) for text in readings(predicted)))


def number(gold: object, predicted: object) -> float:
    """1 when both give the same number, date or time, or equal formulas. A side with none is a miss."""
    wanted, given = _as_amount(gold), _as_amount(predicted)
    if not isinstance(wanted, Fraction) and (day := final_date(_as_text(gold))):
        return float(day == final_date(_as_text(predicted)))
    if wanted is None or given is None:
        return 0.0
    if any(_TIME_OR_RANGE.fullmatch(side) for side in (wanted, given) if isinstance(side, str)):
        return float(wanted == given)  # as formulas, 10-12 would equal 3-5
    if isinstance(wanted, str) or isinstance(given, str):
        return float(same_formula(as_latex(str(wanted)), as_latex(str(given))))
    return float(_same_number(wanted, given))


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
    """The harmonic mean of precision and recall: over an object's fields, a list's items or a text's words.

    A field of text earns the share of its words that match, and only against the same field.
    """
    gold, predicted = _plain(gold), _plain(predicted)
    if predicted is None:
        return 0.0
    gold, predicted = _as_objects(gold, predicted) or (gold, predicted)
    if any(isinstance(unpacked(side), Mapping) for side in (gold, predicted)):
        return _f1_of_fields(gold, predicted, _field_overlap)
    if isinstance(gold, list) or isinstance(predicted, list):
        wanted, given = _items(gold), _items(predicted)
        return 2 * shared_items(wanted, given) / (len(wanted) + len(given)) if wanted or given else 1.0
    return max(_word_f1(_as_text(gold), inside_math(text) or text) for text in readings(_as_text(predicted)))


def field_f1(gold: object, predicted: object) -> float:
    """F1 over the filled fields of an object, as in slot filling. A value earns nothing unless all of it is right."""
    gold, predicted = _as_objects(gold, predicted) or (gold, predicted)
    return 0.0 if predicted is None else _f1_of_fields(gold, predicted, shared_items)


def as_object(value: object) -> object:
    """The object that a text spells. Any other value stays as it is."""
    return spelled if isinstance(spelled := unpacked(value), Mapping) else value


def field_values(value: object, path: str = "") -> dict[str, list[object]]:
    """The filled fields of an object, by dotted path. Each item of a list is one value of its field."""
    value = _plain(value)
    if isinstance(value, Mapping):
        parts = (field_values(inner, f"{path}.{key}" if path else str(key)) for key, inner in value.items())
        return {name: values for part in parts for name, values in part.items()}
    filled = [item for item in (value if isinstance(value, list) else [value]) if item is not None and item != ""]
    return {path: filled} if filled else {}


def shared_items(wanted: list[object], given: list[object]) -> int:
    """How many of `given` match one of `wanted` each, in any order."""
    if all(isinstance(item, str) for item in (*wanted, *given)):
        gold, found = (Counter(normal_text(str(item)) for item in side) for side in (wanted, given))
        return (gold & found).total()
    left = list(given)
    for item in wanted:
        if (place := next((index for index, other in enumerate(left) if _same(item, other)), None)) is not None:
            del left[place]
    return len(given) - len(left)


def _word_f1(gold: str, predicted: str) -> float:
    wanted, given = Counter(words_of(gold)), Counter(words_of(predicted))
    return 2 * (wanted & given).total() / (wanted + given).total() if wanted or given else float(_same(gold, predicted))


def _as_objects(gold: object, predicted: object) -> tuple[object, object] | None:
    """Where the label is text that spells an object or a list of them: that, and the one such value in the reply."""
    wanted = unpacked(gold) if isinstance(gold, str) else None
    if not any(isinstance(one, Mapping) for one in (wanted if isinstance(wanted, list) else [wanted])):
        return None
    found = json_values(predicted, "[]" if isinstance(wanted, list) else "{}") if isinstance(predicted, str) else ()
    return wanted, sole_reading(found) or predicted


def _field_overlap(wanted: list[object], given: list[object]) -> float:
    texts = len(wanted) == len(given) == 1 and isinstance(wanted[0], str) and isinstance(given[0], str)
    return _word_f1(str(wanted[0]), str(given[0])) if texts else shared_items(wanted, given)


def _f1_of_fields(gold: object, predicted: object, overlap: Callable[[list[object], list[object]], float]) -> float:
    wanted, given = field_values(as_object(gold)), field_values(as_object(predicted))
    count = sum(map(len, (*wanted.values(), *given.values())))
    return 2 * sum(overlap(values, given.get(name, [])) for name, values in wanted.items()) / count if count else 1.0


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


def _as_amount(value: object) -> Fraction | str | None:
    if isinstance(value, bool):
        return None
    if isinstance(value, int | Fraction):
        return Fraction(value)
    if isinstance(value, float):
        return Fraction(repr(float(value))) if math.isfinite(value) else None
    return final_amount(with_exponents(_as_text(value)))


def _same_math(gold: object, text: str) -> bool:
    """Whether the two are the same once a side that is set as LaTeX is unwrapped."""
    wanted, given = inside_math(gold) if isinstance(gold, str) else None, inside_math(text)
    if wanted is None and given is None:
        return False
    if not isinstance(gold, str):
        return _same(gold, given)
    return _same(compact_math(wanted or gold), compact_math(given or text))


def _same_number(left: Fraction | str | None, right: Fraction | str | None) -> bool:
    if not (isinstance(left, Fraction) and isinstance(right, Fraction)):
        return False
    if left.denominator == right.denominator == 1:
        return left == right
    return abs(left - right) <= _FLOAT_TOLERANCE * min(abs(left), Fraction(10**6))


def _same(left: object, right: object) -> bool:
    left, right = _plain(left), _plain(right)
    if left is None or right is None:
        return left is right
    for typed, other in ((left, right), (right, left)):
        if isinstance(typed, Mapping):
            return isinstance(fields := unpacked(other), Mapping) and _same_fields(typed, fields)
        if isinstance(typed, list):
            readings = [_items(other), _items(other.split() if isinstance(other, str) else other)]
            return any(len(items) == len(typed) and all(map(_same, typed, items)) for items in readings)
    for typed, other in ((left, right), (right, left)):
        if isinstance(typed, bool):
            return _TRUTHS.get(normal_text(str(other))) is typed
    if any(isinstance(side, int | float | Decimal | Fraction) for side in (left, right)):
        bare = all(_BARE_NUMBER.fullmatch(normal_text(s)) for s in (left, right) if isinstance(s, str))
        return bare and _same_number(_as_amount(left), _as_amount(right))
    return normal_text(str(left)) == normal_text(str(right))


def _same_fields(left: Mapping[object, object], right: Mapping[object, object]) -> bool:
    """One side may leave out keys that the other has as null."""
    fewer, more = sorted((left, right), key=len)
    return fewer.keys() <= more.keys() and all(_same(value, fewer.get(key)) for key, value in more.items())


def _items(value: object) -> list[object]:
    value = unpacked(_plain(value))
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    separator = next((mark for mark in "\n;|" if mark in value.strip()), ",")
    return [item.strip() for item in value.split(separator) if item.strip()]


def _concepts(concepts: object) -> list[str]:
    items = [_as_text(item).strip() for item in _items(concepts)]
    if isinstance(concepts, str) and items == [concepts.strip()]:
        items = concepts.split()
    return list(dict.fromkeys(item for item in items if item))


def _word_forms(text: str) -> list[frozenset[str]]:
    words = _WORD.findall(unicodedata.normalize("NFC", text).lower().replace("’", "'"))
    return [_forms(word.removesuffix("'s")) for word in words]


_OTHER_LEMMA = {
    "bent": "bend", "bit": "bite", "broke": "break", "left": "leave", "mixed": "mix", "mixes": "mix", "pants": "pant",
    "people": "person", "rose": "rise", "shook": "shake", "shot": "shoot",
}  # fmt: skip


@lru_cache(maxsize=50_000)
def _forms(word: str) -> frozenset[str]:
    """The word and the lemmas it may have."""
    import simplemma

    lemma = simplemma.lemmatize(word, lang="en").lower()
    forms = {word, lemma, _OTHER_LEMMA.get(word, word)}
    # simplemma gives one lemma a word: it keeps "fishing" as a noun, and reads "leaves" only as a verb.
    forms |= _verbs_of(word[:-3]) if word.endswith("ing") else set()
    if word in ("leaves", "lives", "shelves", "halves", "calves"):
        forms |= {word[:-3] + "f", word[:-3] + "fe"}
    return frozenset(forms)


def _verbs_of(stem: str) -> set[str]:
    """The verbs that English spells as this stem before "-ing": "sitt" is "sit", and "bak" is "bake" alone."""
    if len(stem) < 3 or not re.search("[aeiouy]", stem):
        return set()
    if re.fullmatch("[^aeiou]*[aeiou][^aeiouwxy]", stem):
        return {stem + "e"}
    return {stem, stem[:-1] if re.search(r"[^aeiou][aeiou]([^aeiou])\1$", stem) else stem + "e"}


def _has_phrase(words: list[frozenset[str]], phrase: list[frozenset[str]]) -> bool:
    return bool(phrase) and any(
        all(words[start + offset] & forms for offset, forms in enumerate(phrase))
        for start in range(len(words) - len(phrase) + 1)
    )
