"""`schema`: the user's own prompt, with the answer's schema sent along."""

from burnish.optimizers.tuners.tuner import Tuner

SCHEMA = Tuner(
    "schema",
    "the answer's schema",
    lambda student, training, shots: student,  # every teleprompter's student sends it
    always=True,
    most_calls=lambda *_: 0,
    unfit=lambda task: None if task.withholds_schema else "needs a prompt that goes without its answer's schema",
)
