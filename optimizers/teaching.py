"""Train rows with the task model's answers, for a classifier to learn from where there are no labels."""

import copy
import math
from collections.abc import Callable
from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.methods.classifier import classifies, count_classes
from burnish.programs.program import Program

MOST_TAUGHT_ROWS, BATCH = 2000, 16


def taught_rows(teacher: Program, training: Training, must_stop: Callable[[], bool]) -> list[dict[str, Any]]:
    """None of them, unless the answers are classes. It stops paying once they are too varied to turn out so."""
    unscored = copy.copy(training.evaluator)  # so that no judge is paid
    unscored.metric, unscored.repeats = lambda *_: 0.0, 1
    rows, found = training.train[:MOST_TAUGHT_ROWS], list[dict[str, Any]]()
    for start in range(0, len(rows), BATCH):
        [outcomes] = unscored.table([teacher], batch := rows[start : start + BATCH])
        found += [inputs_of(row) | item.outputs for row, item in zip(batch, outcomes, strict=True) if item.outputs]
        if must_stop() or count_classes(teacher.signature, found) > 7 * math.sqrt(len(found)):
            break
    return found if classifies(teacher.signature, found) else []
