"""`mipro`: DSPy's MIPROv2, kept short."""

import dspy

from burnish.optimizers.tuners.dspy_guard import guarded, learned
from burnish.optimizers.tuners.labelled import DEMOS
from burnish.optimizers.tuners.tuner import MAX_ROWS, Training, Tuner
from burnish.programs.program import Program, clone

TRIALS = 6


def mipro(student: Program, training: Training, shots: int | None) -> Program:
    evaluator, seed = training.evaluator, training.seed
    with guarded(evaluator, student.lm_for("draft")) as guard:
        optimizer = dspy.MIPROv2(
            guard.metric,
            prompt_model=student.lm_for("optimizer"),
            task_model=student.lm_for("draft"),
            max_bootstrapped_demos=DEMOS,
            max_labeled_demos=DEMOS,
            auto=None,
            num_candidates=4,
            num_threads=evaluator.threads,
            seed=seed + 1,  # it takes 0 for no seed
        )
        compiled = optimizer.compile(
            clone(student),
            trainset=training.train[:MAX_ROWS],
            valset=training.validation[:MAX_ROWS],
            num_trials=TRIALS,
            minibatch=False,
            program_aware_proposer=False,
        )
    return learned(student, compiled)


MIPRO = Tuner("mipro", "a prompt from MIPROv2", mipro, most_calls=lambda *_: (TRIALS + 8) * MAX_ROWS)
