"""`bootstrap`: the model's own right answers as demos, by DSPy's BootstrapFewShot."""

from typing import Any

import dspy

from burnish.evals.evaluator import Outcome
from burnish.optimizers.tuners.dspy_guard import guarded, learned
from burnish.optimizers.tuners.labelled import DEMOS, varied
from burnish.optimizers.tuners.tuner import MAX_ROWS, Training, Tuner
from burnish.programs.program import Program


def bootstrap(student: Program, training: Training, shots: int | None) -> Program | None:
    """BootstrapFewShot on the rows that the student does best on, the shortest first: every query pays for demos."""
    train, evaluator, count = training.train[: training.max_rows], training.evaluator, shots or DEMOS
    tried: list[tuple[Outcome, Any]] = []
    for start in range(0, len(train), 8):
        rows = train[start : start + 8]
        tried += zip(evaluator.table([student], rows)[0], rows, strict=True)
        if sum(outcome.score == 1 for outcome, _ in tried) >= 2 * count:
            break
    top = max((outcome.score for outcome, _ in tried), default=0)
    if top == 0:
        return None
    tried.sort(key=lambda pair: pair[0].tokens)
    good = varied([row for outcome, row in tried if outcome.score >= 0.9 * top], student)[:count]
    with guarded(evaluator, student.lm_for("draft")) as guard:
        optimizer = dspy.BootstrapFewShot(guard.metric, 0.9 * top, max_bootstrapped_demos=count, max_labeled_demos=0)
        compiled = optimizer.compile(student, trainset=good)
    return learned(student, compiled)


BOOTSTRAP = Tuner(
    "bootstrap",
    "{shots} right answers of the task model as demos",
    bootstrap,
    shots=(None,),
    by_default=True,
    brings=("labelled",),
    most_calls=lambda train, _: min(train, MAX_ROWS),
)
