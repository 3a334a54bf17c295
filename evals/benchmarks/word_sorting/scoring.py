"""Word sorting: the list in the reply must be the gold list, word for word."""

import re
from typing import Any


def sorted_correctly(example: Any, prediction: Any, trace: object = None) -> float:
    gold = _words(example.answer)
    # A short list may be in order already, and repeating the question is no answer.
    reply = str(prediction.answer).replace(example.question, "")
    lists = _lists(reply, set(gold))
    # Reasoning may restate the input first, so the last full-length list is the answer.
    full = [words for words in lists if len(words) >= len(gold)]
    return float(bool(full) and full[-1] == gold)


def _lists(reply: str, known: set[str]) -> list[list[str]]:
    """Each unbroken run of known words. Commas, bullets and numbering do not break a run."""
    lists: list[list[str]] = []
    for passage in re.split(r":|\n\s*\n|\.\s+(?=[A-Z][a-z]* [a-z])", reply):
        lists.append([])
        for word in _words(passage):
            if word in known:
                lists[-1].append(word)
            elif word != "and":
                lists.append([])
    return lists


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z]+(?:['&.][a-z]+)*", text.lower().replace("’", "'"))
