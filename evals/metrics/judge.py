"""The `judge` metric: a model rates each answer."""

from typing import Any

from burnish.evals.metrics.scorers import outputs_of
from burnish.evals.rows import inputs_of
from burnish.programs.adapter import call_once
from burnish.runtime.prompts import labelled, output_text
from burnish.signatures.fields import fields_of, to_plain
from burnish.signatures.roles import JUDGE


class Judge:
    """A model rates each answer from 0 to 10. A rating that cannot be read scores 0, and is counted."""

    def __init__(self, criteria: str, signature: Any, lm: Any) -> None:
        self._criteria, self._signature, self._lm = criteria, signature, lm
        self.unreadable: set[str] = set()

    def __call__(self, example: Any, prediction: Any, trace: Any = None) -> float:
        inputs, outputs = fields_of(self._signature)
        given = labelled(inputs, inputs_of(example))
        if labels := {item.name: to_plain(example[item.name]) for item in outputs if item.name in example}:
            given += f"\nA reference answer: {labelled(outputs, labels)}"
        answer = output_text(outputs, outputs_of(self._signature, prediction))
        rating = call_once(JUDGE, self._lm, criteria=self._criteria, input=given, answer=answer)
        if "score" not in rating.values:
            self.unreadable.add(given + answer)
        return float(rating.values.get("score", 0)) / 10
