"""What keeps a candidate from winning, whatever it scores: too many tokens, too slow, or a class that it loses."""

import functools
import math
from collections.abc import Sequence
from statistics import fmean, pstdev

from burnish.evals.data.rows import with_labels
from burnish.evals.diagnosis.breakdown import Breakdown, break_down, lost_classes
from burnish.evals.evaluator import Outcome
from burnish.optimizers.race import Breach
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.tuners.tuner import Training

OVER_LIMIT, TOO_SLOW, LOSES_CLASS, TOO_DEAR = "over the token limit", "too slow", "loses a class", "too dear to test"
SLOW_SHARE = 0.05  # of its queries, a candidate may take longer than `max_seconds` on so many
FEW_CLASSES, CLASS_ROWS = 10, 8  # among so few classes, a winner must have run so many rows of each
SURE_ROWS = 100  # on fewer rows, a class that seems lost may yet be found, and slow queries may hide


class Limits:
    """Holds outcomes on the first validation rows against `spec`, and against the `baseline`'s, a list that grows."""

    def __init__(self, spec: SearchSpace, training: Training, baseline: list[Outcome]) -> None:
        self._spec, self._training, self._baseline = spec, training, baseline
        self._baseline_classes = functools.cache(lambda rows: self._classes(baseline[:rows]))

    def breach(self, outcomes: Sequence[Outcome]) -> Breach | None:
        found = [self._lost_class(outcomes)]
        if tokens := self._spec.max_tokens_per_query:
            found.append(self._mean_over(tokens, [item.tokens for item in outcomes], OVER_LIMIT))
        if seconds := self._spec.max_seconds:
            slow = [fmean(run.usage.seconds > seconds for run in item.runs) for item in outcomes]
            found.append(self._mean_over(SLOW_SHARE, slow, TOO_SLOW))
        return max(filter(None, found), key=lambda item: item.certain, default=None)

    def rows_to_show(self) -> int:
        """The rows that a winner must run, for slow queries or the loss of a rare class to show."""
        unanswered = [Outcome(0.0, None, None)] * (len(self._training.validation) - len(self._baseline))
        needed = [SURE_ROWS if self._spec.max_seconds else 0]
        for field in found.by_class if (found := self._classes([*self._baseline, *unanswered])) else ():
            if 0 < len(counts := [item.support for item in field.classes if item.support]) <= FEW_CLASSES:
                needed.append(math.ceil(CLASS_ROWS * sum(counts) / min(counts)))
        return max(needed)

    def _mean_over(self, limit: float, values: list[float], reason: str) -> Breach | None:
        """The mean on all rows decides, so a near miss on a few is not certain."""
        if (excess := fmean(values) - limit) <= 1e-12:
            return None
        error = pstdev(values) * math.sqrt(1 / len(values) - 1 / len(self._training.validation))
        return Breach(reason, certain=excess > 2 * error)

    def _lost_class(self, outcomes: Sequence[Outcome]) -> Breach | None:
        """A loss that would void the verdict, were these the test rows."""
        before = self._baseline_classes(len(outcomes))
        if before and before.by_class and any(item.grave for item in lost_classes(before, self._classes(outcomes))):
            return Breach(LOSES_CLASS, certain=len(outcomes) >= SURE_ROWS)
        return None

    def _classes(self, outcomes: Sequence[Outcome]) -> Breakdown | None:
        task, rows = self._training.task, self._training.validation[: len(outcomes)]
        if task.signature is None:
            return None
        if self._training.by_reference:
            answered = [with_labels(row, it.outputs or {}) for row, it in zip(rows, self._baseline, strict=False)]
            rows = answered + rows[len(answered) :]
        return break_down(task.signature, rows, [item.outputs for item in outcomes], task.votes_by, with_fields=False)
