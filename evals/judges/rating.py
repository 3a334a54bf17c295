"""The `judge` metric: a model rates each answer."""

from typing import Any

import dspy

from burnish.evals.data.rows import inputs_of
from burnish.evals.diagnosis.unanswered import Unanswered
from burnish.evals.metrics.scorers import outputs_of
from burnish.programs.adapter import call_once
from burnish.programs.program import Program
from burnish.runtime.errors import ModelError
from burnish.runtime.loop import Call
from burnish.runtime.prompts import labelled, output_text
from burnish.signatures.fields import fields_of, to_plain
from burnish.signatures.roles import JUDGE


def rate(rater: Any, criteria: str, given: str, answer: str) -> tuple[float | None, list[Call]]:
    """A rating from 0 to 1, or None if it cannot be read, and its calls. `rater` is a model, or a compiled judge."""
    if isinstance(rater, Program):  # its criteria are in its instruction
        with dspy.context(trace=None):  # or an optimizer would learn from the judge's calls
            prediction = rater(input=given, answer=answer)
        score, calls = prediction.score, prediction.trajectory.calls
    else:
        reply = call_once(JUDGE, rater, criteria=criteria, input=given, answer=answer)
        score, calls = reply.values.get("score"), reply.calls
    return None if score is None else float(score) / 10, calls


class Judge:
    """Rates each answer from 0 to 10. A rating that cannot be read scores 0, and is counted."""

    def __init__(self, criteria: str, signature: Any, lm: Any) -> None:
        self._criteria, self._signature, self._rater = criteria, signature, lm
        self.rated: set[int] = set()
        self.unreadable: set[int] = set()
        self.unanswered = Unanswered()

    @property
    def any_readable(self) -> bool:
        return len(self.rated) > len(self.unreadable)

    def __call__(self, example: Any, prediction: Any, trace: Any = None) -> float:
        inputs, outputs = fields_of(self._signature)
        given = labelled(inputs, inputs_of(example))
        if labels := {item.name: to_plain(example[item.name]) for item in outputs if item.name in example}:
            given += f"\nA reference answer: {labelled(outputs, labels)}"
        answer = output_text(outputs, outputs_of(self._signature, prediction))
        rating, calls = rate(self._rater, self._criteria, given, answer)
        self.unanswered.note(example, calls, answered=rating is not None)
        self.rated.add(key := hash((given, answer)))
        if rating is None:
            self.unreadable.add(key)
        return rating or 0.0


def require_ratings(metric: object) -> None:
    """Scores that are all 0 because a judge's ratings could not be read are no scores."""
    if isinstance(metric, Judge) and metric.rated and not metric.any_readable:
        raise ModelError(
            f"The judge gave no readable rating of {len(metric.rated)} answers, so they have no score. "
            "Raise models.judge.max_tokens, or use a stronger judge."
        )
