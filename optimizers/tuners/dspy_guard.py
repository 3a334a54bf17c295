"""Running DSPy's own optimizers so that they cannot hide an outage."""

import contextlib
import io
import logging
from collections.abc import Iterator
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from burnish.evals.evaluator import Evaluator
from burnish.optimizers.students import task_predictors
from burnish.programs.adapter import ADAPTER
from burnish.programs.program import Program, clone
from burnish.programs.wrapped import our_error
from burnish.runtime.errors import BurnishError


class _Guard(BaseCallback):
    """DSPy's evaluator scores any error as 0. This keeps the first one, so that it can be raised after all."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self.error: BurnishError | None = None

    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        self.error = self.error or our_error(exception)

    on_lm_end = on_module_end

    def scored(self, gold: Any, pred: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
        if pred.trajectory.outputs is None:
            return dspy.Prediction(score=0.0, feedback="The reply was not in the form that was asked for.")
        try:
            score, feedback = self._evaluator.score(gold, pred)
        except BurnishError as error:
            self.error = self.error or error
            raise
        return dspy.Prediction(score=score, feedback=feedback or f"This scored {score:.2f} of 1.")

    def metric(self, gold: Any, pred: Any, trace: Any = None) -> float:
        return float(self.scored(gold, pred).score)


@contextlib.contextmanager
def guarded(evaluator: Evaluator, lm: Any) -> Iterator[_Guard]:
    guard, sink = _Guard(evaluator), io.StringIO()
    loggers = [logging.getLogger(name) for name in ("dspy", "optuna")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        with (
            contextlib.redirect_stdout(sink),
            contextlib.redirect_stderr(sink),
            dspy.context(lm=lm, adapter=dspy.settings.adapter or ADAPTER, callbacks=[*dspy.settings.callbacks, guard]),
        ):
            yield guard
    except Exception:
        if guard.error is None:
            raise
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
    if guard.error:
        raise guard.error


def learned(student: Program, compiled: Any) -> Program:
    """The student with what an optimizer learned, and none of the models or flags that it reset."""
    result: Program = clone(student)
    for ours, theirs in zip(task_predictors(result), task_predictors(compiled), strict=True):
        ours.signature, ours.demos = theirs.signature, list(theirs.demos)
    return result
