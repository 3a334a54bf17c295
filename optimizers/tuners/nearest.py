"""`nearest`: each query's demos are the train rows most like it."""

from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.optimizers.tuners.refiner import rounds_for
from burnish.optimizers.tuners.tuner import Training, Tuner
from burnish.programs.layout import answered_rows
from burnish.programs.method import TaskTraits
from burnish.programs.methods import SelfRefine
from burnish.programs.methods.classifier import classifies
from burnish.programs.program import Program

WRITTEN_ROWS = 48  # the train rows that the task model answers, where none has a label
MANY_CLASSES = 10


def written_rows(student: Program, training: Training) -> list[dict[str, Any]]:
    """Train rows with the task model's best answers. SELF-REFINE mends those that fall short."""
    rows, evaluator, task = training.train[:WRITTEN_ROWS], training.evaluator, training.task
    outcomes = evaluator.table([student], rows)[0]
    missed = [index for index, outcome in enumerate(outcomes) if outcome.score < 1]
    loop = SelfRefine(student, check=task.check, iterations=rounds_for(training), aspects=task.aspects)
    for index, mended in zip(missed, evaluator.table([loop], [rows[index] for index in missed])[0], strict=True):
        outcomes[index] = max(outcomes[index], mended, key=lambda outcome: outcome.score)
    bar = 0.9 * max(outcome.score for outcome in outcomes)
    pairs = zip(rows, outcomes, strict=True)
    return [inputs_of(row) | item.outputs for row, item in pairs if item.outputs and item.score >= bar > 0]


def nearest(student: Program, training: Training, shots: int | None, narrow: bool = False) -> Program | None:
    """With labelled rows it costs no call."""
    rows = answered_rows(student.signature, training.train).rows or written_rows(student, training)
    return student.with_pool(rows, shots or 4, narrow, training.task.embeddings) if rows else None


def _needs_own_prompt(task: TaskTraits) -> str | None:
    return "cannot give demos to a module for each query" if task.wrapped else None


def _needs_many_classes(task: TaskTraits) -> str | None:
    pool = answered_rows(task.signature, task.train) if task.train else None
    if not pool or len(set(map(pool.label, pool.rows))) < MANY_CLASSES or not classifies(task.signature, task.train):
        return f"needs labelled train rows of {MANY_CLASSES} classes or more"
    return _needs_own_prompt(task)


NEAREST = Tuner(
    "nearest",
    "the {shots} nearest train rows as demos",
    nearest,
    shots=(4, 8),
    by_default=True,
    brings=("nearest_labels", "many"),
    most_calls=lambda train, _: 8 * min(train, WRITTEN_ROWS),
    unfit=_needs_own_prompt,
)
NEAREST_LABELS = Tuner(
    "nearest_labels",
    "the {shots} nearest train rows as demos, and only their labels offered",
    lambda student, training, shots: nearest(student, training, shots, narrow=True),
    shots=(4, 8),
    shortens=True,
    most_calls=lambda *_: 0,
    unfit=_needs_many_classes,
)
