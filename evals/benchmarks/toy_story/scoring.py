"""Toy-Story: the last sentence that names a place (or a person) must name the gold one, and no other."""

import re
from typing import Any

from burnish.evals.toy_story import PEOPLE, PLACES


def answered_correctly(example: Any, prediction: Any, trace: object = None) -> float:
    candidates = PLACES if example.question.startswith("Where") else PEOPLE
    # The story's last fact may name the answer by chance, and repeating the story is no answer.
    reply = str(prediction.answer).replace(example.context, "")
    for sentence in reversed(re.split(r"[.!?\n]", reply)):
        if named := _named(sentence, candidates):
            denied = re.search(r"(?i)\bnot\b|n['’]t\b", sentence)
            return float(not denied and named == _named(example.answer, candidates))
    return 0.0


def _named(text: str, candidates: tuple[str, ...]) -> set[str]:
    return {name for name in candidates if re.search(rf"(?i)\b{name}\b", text)}
