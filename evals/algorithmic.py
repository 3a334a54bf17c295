"""Algorithmic: follow up to five variables through a program, then print one of them."""

import random
import string
from typing import Any

from burnish.evals.synthetic import Split, seeded, split_of
from burnish.models.trained.notes import mark
from burnish.runtime.errors import InputError

VARIABLES = 5
VALUES = range(1, 11)


def rows(split: Split, count: int, seed: int = 0, *, statements: int = 100, shortest: int = 2) -> list[dict[str, Any]]:
    """`count` programs whose lengths are uniform from `shortest` to `statements`.

    A row has `context`, `question`, `answer`, `annotated` (the gold notes in place) and `statements`.
    """
    if not 1 <= shortest <= statements:
        raise InputError(f"A program cannot have {shortest} to {statements} statements. Raise statements.")
    rng = seeded(split, seed)
    return [_row(rng, split, rng.randint(shortest, statements)) for _ in range(count)]


def _row(rng: random.Random, split: Split, length: int) -> dict[str, Any]:
    while True:
        unused = rng.sample(string.ascii_lowercase, VARIABLES)
        values: dict[str, int] = {}
        lines, annotated = [], []
        for _ in range(length):
            line, target = _statement(rng, values, unused)
            lines.append(line)
            annotated += [line, mark(f"print {target} {target} = {values[target]};")]
        context = " ".join(lines)
        if split_of(context) == split:
            asked = rng.choice(list(values))
            return {
                "context": context,
                "question": f"print {asked}",
                "answer": f"{asked} = {values[asked]};",
                "annotated": " ".join(annotated),
                "statements": length,
            }


def _statement(rng: random.Random, values: dict[str, int], unused: list[str]) -> tuple[str, str]:
    """Draw a statement that keeps every value in range and run it; return it and its target."""
    if unused and (not values or rng.random() < 1 / 3):
        target = unused.pop()
        values[target] = rng.choice(VALUES)
        return f"{target} = {values[target]};", target
    names = list(values)
    condition, holds = _condition(rng, values, names) if rng.random() < 1 / 2 else ("", True)
    target = rng.choice(names)
    step = 1 if rng.random() < 1 / 2 else -1
    if values[target] + step not in VALUES:
        step = -step
    values[target] += step * holds
    return f"{condition}{target} {'++' if step > 0 else '--'};", target


def _condition(rng: random.Random, values: dict[str, int], names: list[str]) -> tuple[str, bool]:
    left = rng.choice(names)
    if len(names) > 1 and rng.random() < 1 / 2:
        right = rng.choice([name for name in names if name != left])
        bound = values[right]
    else:
        bound = rng.choice(VALUES)
        right = str(bound)
    if rng.random() < 1 / 2:
        return f"if {left} < {right} : ", values[left] < bound
    return f"if {left} > {right} : ", values[left] > bound
