"""DSPy's own optimizers as steps of a search: on the ledger, bounded, and unable to hide an outage."""

import contextlib
import io
import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.splits import in_turn
from burnish.optimizers.lab import task_predictors
from burnish.programs.adapter import ADAPTER
from burnish.programs.program import Program, clone
from burnish.programs.wrapped import our_error
from burnish.runtime.errors import BurnishError
from burnish.runtime.prompts import as_text
from burnish.signatures.fields import to_plain

MAX_ROWS = 24
DEMOS = 3
GEPA_METRIC_CALLS = 120
MIPRO_TRIALS = 6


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
def _guarded(evaluator: Evaluator, lm: Any) -> Iterator[_Guard]:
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


def _learned(student: Program, compiled: Any) -> Program:
    """The student with what an optimizer learned, and none of the models or flags that it reset."""
    result: Program = clone(student)
    for ours, theirs in zip(task_predictors(result), task_predictors(compiled), strict=True):
        ours.signature, ours.demos = theirs.signature, list(theirs.demos)
    return result


def bootstrap(student: Program, train: list[Any], evaluator: Evaluator) -> Program | None:
    """BootstrapFewShot on the rows that the student does best on, the shortest first: every query pays for demos."""
    tried: list[tuple[Outcome, Any]] = []
    for start in range(0, min(len(train), MAX_ROWS), 8):
        rows = train[start : start + 8]
        tried += zip(evaluator.table([student], rows)[0], rows, strict=True)
        if sum(outcome.score == 1 for outcome, _ in tried) >= 2 * DEMOS:
            break
    top = max((outcome.score for outcome, _ in tried), default=0)
    if top == 0:
        return None
    tried.sort(key=lambda pair: pair[0].tokens)
    good = _varied([row for outcome, row in tried if outcome.score >= 0.9 * top], student)[:DEMOS]
    with _guarded(evaluator, student.lm_for("draft")) as guard:
        optimizer = dspy.BootstrapFewShot(guard.metric, 0.9 * top, max_bootstrapped_demos=DEMOS, max_labeled_demos=0)
        compiled = optimizer.compile(student, trainset=good)
    return _learned(student, compiled)


def _classes(rows: list[Any], student: Program) -> list[list[Any]]:
    by_label = defaultdict(list)
    for row in rows:
        by_label[as_text([to_plain(row.get(name)) for name in student.signature.output_fields])].append(row)
    return list(by_label.values())


def _varied(rows: list[Any], student: Program) -> list[Any]:
    """The rows with each label in turn, so that demos do not all teach one answer."""
    return in_turn(_classes(rows, student))


def labelled(student: Program, train: list[Any]) -> Program | None:
    """Train rows as demos, which costs no call: two for each class where there are few classes, else three in all."""
    rows = [row for row in train[:200] if all(name in row for name in student.signature.fields)]
    if not rows or student.module is not None:
        return None
    classes = len(_classes(rows, student))
    count = min(2 * classes, 8) if classes <= min(8, len(rows) / 2) else DEMOS
    result: Program = clone(student)
    result.draft_step.demos = [*result.draft_step.demos, *_varied(rows, student)[:count]]
    return result


def gepa(student: Program, train: list[Any], validation: list[Any], evaluator: Evaluator, seed: int) -> Program:
    with _guarded(evaluator, student.lm_for("draft")) as guard:
        optimizer = dspy.GEPA(
            guard.scored,
            max_metric_calls=GEPA_METRIC_CALLS,
            reflection_lm=student.lm_for("optimizer"),
            num_threads=evaluator.threads,
            seed=seed,
            gepa_kwargs={"stop_callbacks": lambda _: guard.error is not None},
        )
        compiled = optimizer.compile(clone(student), trainset=train[:MAX_ROWS], valset=validation[:MAX_ROWS])
    return _learned(student, compiled)


def mipro(student: Program, train: list[Any], validation: list[Any], evaluator: Evaluator, seed: int) -> Program:
    with _guarded(evaluator, student.lm_for("draft")) as guard:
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
            trainset=train[:MAX_ROWS],
            valset=validation[:MAX_ROWS],
            num_trials=MIPRO_TRIALS,
            minibatch=False,
            program_aware_proposer=False,
        )
    return _learned(student, compiled)
