"""Scoring without labels: a program is right where it agrees with another."""

from typing import Any

import dspy

from burnish.evals.data.rows import with_labels
from burnish.evals.metrics.spec import Metric
from burnish.programs.program import Program
from burnish.runtime.replies.answers import stated_answer


def agreement(metric: Metric, reference: Program) -> Metric:
    """`metric`, with the reference's answer to each row as its label. The ledger pays for that answer once."""

    def agrees(row: Any, prediction: Any, trace: Any = None) -> Any:
        with dspy.context(trace=None):  # or a teleprompter would take this call for its student's
            said = reference(**row.inputs())
        if said.trajectory.outputs is None:
            return 0.0
        labels = {name: said[name] for name in reference.signature.output_fields}
        stated = {name: (isinstance(value, str) and stated_answer(value)) or value for name, value in labels.items()}
        # "The answer is 5" agrees with "5", whichever side says which.
        wordings = [labels] if stated == labels else [labels, stated]
        return max(metric(with_labels(row, wording), prediction, trace) for wording in wordings)

    return agrees
