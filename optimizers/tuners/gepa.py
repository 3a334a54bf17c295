"""`gepa`: DSPy's GEPA, kept short."""

import dspy

from burnish.optimizers.tuners.dspy_guard import guarded, learned
from burnish.optimizers.tuners.tuner import MAX_ROWS, Training, Tuner
from burnish.programs.program import Program, clone

METRIC_CALLS = 120


def gepa(student: Program, training: Training, shots: int | None) -> Program:
    evaluator, seed = training.evaluator, training.seed
    with guarded(evaluator, student.lm_for("draft")) as guard:
        optimizer = dspy.GEPA(
            guard.scored,
            max_metric_calls=METRIC_CALLS,
            reflection_lm=student.lm_for("optimizer"),
            num_threads=evaluator.threads,
            seed=seed,
            gepa_kwargs={"stop_callbacks": lambda _: guard.error is not None},
        )
        compiled = optimizer.compile(
            clone(student), trainset=training.train[:MAX_ROWS], valset=training.validation[:MAX_ROWS]
        )
    return learned(student, compiled)


GEPA = Tuner("gepa", "an instruction from GEPA", gepa, most_calls=lambda *_: 3 * METRIC_CALLS)
