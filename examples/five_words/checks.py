"""The task's check and metric. They need only the standard library, so an export needs no package."""

import re
from typing import Any

LEAST_WORDS = 8
KINDS = {",": ",", ";": ",", "and": ",", "or": ",", "a": "a", "an": "a", "the": "a"}


def _tokens(text: str) -> list[str]:
    return re.findall(r"[a-z]+", text.lower())


def _forms(word: str) -> set[str]:
    """A word with its regular endings."""
    stems = {word, word + word[-1], word.removesuffix("e"), re.sub("y$", "i", word)}
    return {word, word + "s"} | {stem + ending for stem in stems for ending in ("es", "ed", "ing")}


def missing_words(words: str, sentence: str) -> list[str]:
    used = set(_tokens(sentence))
    return [word for word in _tokens(words) if not _forms(word) & used]


def is_list(words: str, sentence: str) -> bool:
    """Whether the reply only parades the words: four in a row, too few others, or talk about "words"."""
    given = {form for word in _tokens(words) for form in _forms(word)}
    tokens = _tokens(sentence)
    parts = re.findall(r"[a-z]+|[,;]", sentence.lower())
    marks = "".join("w" if part in given else KINDS.get(part, "-") for part in parts)
    listed = re.search(r"w(?:(?:,+a?)?w){3}", marks)  # "a cat, a hat and a mat" lists; "cat wore a hat" does not
    return bool(listed) or len(tokens) < LEAST_WORDS or bool({"word", "words", "sentence"} & set(tokens))


def is_one_sentence(text: str) -> bool:
    """Whether the reply ends, and ends only once."""
    text = text.strip().strip('"')
    return "\n" not in text and len(re.findall(r"[.!?]+(?:\s|$)", text)) == 1 and text[-1] in ".!?"


def uses_all_words(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    """The check: it names the missing words."""
    words, sentence = inputs["words"], outputs["sentence"]
    missing = missing_words(words, sentence)
    share = 1 - len(missing) / len(_tokens(words))
    if missing:
        # A small model copies its draft unless the request is made afresh, with the missing words first.
        wanted = ", ".join(dict.fromkeys([*missing, *_tokens(words)]))
        return 0.9 * share, f"Missing: {', '.join(missing)}. Write one sentence that uses: {wanted}."
    if is_list(words, sentence):
        return 0.5, "That is a list or a fragment. Tell what happens, in eight words or more."
    if not is_one_sentence(sentence):
        return 0.8, "That is not exactly one complete sentence."
    return 1.0, ""


def good_sentence(example: Any, prediction: Any, trace: Any = None) -> bool:
    """The metric: one sentence, with all five words, that is no echo of the list."""
    return uses_all_words({"words": example.words}, {"sentence": prediction.sentence})[0] == 1
