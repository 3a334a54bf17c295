"""`labelled` and `many`: the same train rows as demos for every query."""

import math
from collections import defaultdict
from statistics import fmean
from typing import Any

from burnish.evals.data.splits import in_turn
from burnish.optimizers.tuners.tuner import Training, Tuner
from burnish.programs.program import Program, clone
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import to_plain

DEMOS, MANY_DEMOS = 3, 64
MANY_CHARACTERS = 24_000  # long rows make fewer demos


def _classes(rows: list[Any], student: Program) -> list[list[Any]]:
    by_label = defaultdict(list)
    for row in rows:
        by_label[as_text([to_plain(row.get(name)) for name in student.signature.output_fields])].append(row)
    return list(by_label.values())


def varied(rows: list[Any], student: Program) -> list[Any]:
    """The rows with each label in turn, so that demos do not all teach one answer."""
    return in_turn(_classes(rows, student))


def labelled(student: Program, training: Training, shots: int | None) -> Program | None:
    """It costs no call. Without `shots`: two demos for each class where there are few classes, else three in all."""
    rows = [row for row in training.train[:200] if all(name in row for name in student.signature.fields)]
    if not rows or student.module is not None:
        return None
    classes = len(_classes(rows, student))
    count = shots or (min(2 * classes, 8) if classes <= min(8, len(rows) / 2) else DEMOS)
    result: Program = clone(student)
    result.draft_step.demos = [*result.draft_step.demos, *varied(rows, student)[:count]]
    return result


def many(student: Program, training: Training, shots: int | None) -> Program | None:
    """A provider caches fixed demos, so many of them may cost less than a few that change with each query."""
    size = fmean(len(str(dict(row.items()))) for row in training.train[:200])
    return labelled(student, training, min(shots or MANY_DEMOS, math.ceil(MANY_CHARACTERS / size)))


MANY = Tuner(
    "many",
    "up to {shots} train rows as demos",
    many,
    shots=(MANY_DEMOS,),
    most_calls=lambda *_: 0,
    unfit=lambda task: None if task.caches and not task.wrapped else "needs a prompt that is cheaper when cached",
)
LABELLED = Tuner("labelled", "{shots} train rows as demos", labelled, shots=(None, 8), most_calls=lambda *_: 0)
