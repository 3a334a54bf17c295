"""AQuA-RAT: the reply must settle on the gold option, by its letter or by its text alone."""

from typing import Any

from burnish.evals.metrics import choice


def chosen_correctly(example: Any, prediction: Any, trace: object = None) -> float:
    # Problems often name people A and B, so a restated problem must not count as a choice.
    reply = str(prediction.answer).replace(example.question, "").replace(example.options, "")
    return choice(example.answer, reply, example.options.splitlines())
