"""Constrained generation: the share of concepts used, in any inflection. Merely listing them uses none."""

import re
from typing import Any

from burnish.evals.metrics import missing_concepts

# Over one letter a word (c concept, j "and" or "or", a article, x other): four concepts in a row, or six with
# articles between them, since "the dog chased the red ball" is no list.
_LIST = re.compile(r"c(?:[ja]*c){5,}|c(?:j?c){3,}")
_KINDS = {"and": "j", "or": "j", "a": "a", "an": "a", "the": "a"}


def covered(example: Any, prediction: Any, trace: object = None) -> float:
    return uses_every_concept({"concepts": example.concepts}, {"sentence": prediction.sentence})[0]


def all_covered(example: Any, prediction: Any, trace: object = None) -> float:
    return float(covered(example, prediction) == 1)


def uses_every_concept(inputs: dict[str, Any], outputs: dict[str, Any]) -> tuple[float, str]:
    concepts = list(dict.fromkeys(concept.strip() for concept in inputs["concepts"].split(",")))
    words = re.findall(r"[^\W\d_]+(?:['’][^\W\d_]+)*", str(outputs["sentence"]).lower())
    kinds = "".join("c" if missing_concepts(concepts, word) != concepts else _KINDS.get(word, "x") for word in words)
    listed = {index for run in _LIST.finditer(kinds) for index in range(*run.span())}
    missing = missing_concepts(concepts, " ".join(word for index, word in enumerate(words) if index not in listed))
    if not missing:
        return 1.0, "Every word is used."
    advice = "Words that are only listed do not count. " if listed else ""
    return 1 - len(missing) / len(concepts), f"{advice}These words are missing: {', '.join(missing)}. Work them in."
