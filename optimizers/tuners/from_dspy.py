"""DSPy's teleprompters: `bootstrap`, `gepa`, `mipro` and the user's own, run so that they cannot hide an outage."""

import contextlib
import inspect
import io
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.optimizers.students import task_predictors
from burnish.optimizers.tuners.labelled import DEMOS, varied
from burnish.optimizers.tuners.tuner import MAX_ROWS, Training, Tuner
from burnish.programs.adapter import ADAPTER
from burnish.programs.program import Program, clone
from burnish.programs.wrapped import our_error
from burnish.runtime.errors import BurnishError, InputError

GEPA_METRIC_CALLS, MIPRO_TRIALS = 120, 6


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


def _compiled(student: Program, training: Training, build: Callable[[_Guard], Any], **arguments: Any) -> Program:
    """The student with the instructions and demos that a teleprompter gave it, and none of the models that it reset."""
    given = {"trainset": training.train[:MAX_ROWS], "valset": training.few_validation} | arguments
    with _guarded(training.evaluator, student.lm_for("draft")) as guard:
        teleprompter = build(guard)
        if "valset" not in inspect.signature(teleprompter.compile).parameters:
            del given["valset"]
        compiled = teleprompter.compile(clone(student), **given)
    result: Program = clone(student)
    for ours, theirs in zip(task_predictors(result), task_predictors(compiled), strict=True):
        ours.signature, ours.demos = theirs.signature, list(theirs.demos)
    return result


def bootstrap(student: Program, training: Training, shots: int | None) -> Program | None:
    """BootstrapFewShot on the rows that the student does best on, the shortest first: every query pays for demos."""
    train, count = training.train[: training.max_rows], shots or DEMOS
    tried: list[tuple[Outcome, Any]] = []
    for start in range(0, len(train), 8):
        rows = train[start : start + 8]
        tried += zip(training.evaluator.table([student], rows)[0], rows, strict=True)
        if sum(outcome.score == 1 for outcome, _ in tried) >= 2 * count:
            break
    if (bar := 0.9 * max((outcome.score for outcome, _ in tried), default=0)) == 0:
        return None
    tried.sort(key=lambda pair: pair[0].tokens)
    good = varied([row for outcome, row in tried if outcome.score >= bar], student)[:count]
    build = partial(dspy.BootstrapFewShot, metric_threshold=bar, max_bootstrapped_demos=count, max_labeled_demos=0)
    return _compiled(student, training, lambda guard: build(guard.metric), trainset=good)


def gepa(student: Program, training: Training, shots: int | None) -> Program:
    def build(guard: _Guard) -> Any:
        return dspy.GEPA(
            guard.scored,
            max_metric_calls=GEPA_METRIC_CALLS,
            reflection_lm=student.lm_for("optimizer"),
            num_threads=training.evaluator.threads,
            seed=training.seed,
            gepa_kwargs={"stop_callbacks": lambda _: guard.error is not None},
        )

    return _compiled(student, training, build)


def mipro(student: Program, training: Training, shots: int | None) -> Program:
    def build(guard: _Guard) -> Any:
        return dspy.MIPROv2(
            guard.metric,
            prompt_model=student.lm_for("optimizer"),
            task_model=student.lm_for("draft"),
            max_bootstrapped_demos=DEMOS,
            max_labeled_demos=DEMOS,
            auto=None,
            num_candidates=4,
            num_threads=training.evaluator.threads,
            seed=training.seed + 1,  # it takes 0 for no seed
        )

    return _compiled(student, training, build, num_trials=MIPRO_TRIALS, minibatch=False, program_aware_proposer=False)


def own_tuners(teleprompters: Sequence[Any]) -> list[Tuner]:
    """A user's teleprompters, each named after its class. They are given all the train and validation rows."""

    def tune(teleprompter: Any, student: Program, training: Training, shots: int | None) -> Program:
        return _compiled(student, training, lambda _: teleprompter, trainset=training.train, valset=training.validation)

    found: dict[str, Tuner] = {}
    for number, teleprompter in enumerate(teleprompters, start=1):
        if isinstance(teleprompter, type) or not hasattr(teleprompter, "compile"):
            raise InputError(f"teleprompters has {teleprompter!r}. Give an instance, such as dspy.LabeledFewShot(k=4).")
        name = type(teleprompter).__name__
        name = f"{name}{number}" if name in found else name
        found[name] = Tuner(name, name, partial(tune, teleprompter))
    return list(found.values())


BOOTSTRAP = Tuner(
    "bootstrap",
    "{shots} right answers of the task model as demos",
    bootstrap,
    shots=(None,),
    by_default=True,
    brings=("labelled",),
    most_calls=lambda train, _: min(train, MAX_ROWS),
)
GEPA = Tuner("gepa", "an instruction from GEPA", gepa, most_calls=lambda *_: 3 * GEPA_METRIC_CALLS)
MIPRO = Tuner("mipro", "a prompt from MIPROv2", mipro, most_calls=lambda *_: (MIPRO_TRIALS + 8) * MAX_ROWS)
