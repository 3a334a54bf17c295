"""Scoring programs on rows. An outage or a bug is an error here, never a score of 0."""

import inspect
import numbers
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import dspy

from burnish.evals.data.rows import where
from burnish.evals.diagnosis.unanswered import FailedRow, Unanswered, failure_warnings, lost_call
from burnish.evals.judges.rating import Judge
from burnish.evals.metrics.spec import Metric
from burnish.evals.parallel import map_threads
from burnish.evals.watchdog import Watchdog
from burnish.programs.adapter import typed_outputs
from burnish.programs.program import Program
from burnish.programs.wrapped import is_unreadable, our_error
from burnish.runtime.client.failed_rows import too_many
from burnish.runtime.errors import InputError, ModelError, Outage, warn_user
from burnish.runtime.loop import BadCheckResult, Trajectory
from burnish.runtime.messages import Usage
from burnish.signatures.fields import to_plain

_TRIFLE = 1e-15
_REPEAT_STRIDE = 1000  # sample indexes of different repeats never meet


@dataclass(frozen=True, slots=True)
class Outcome:
    """One program on one row. Score and cost are means over repeats; the rest is from the first.

    `repeats` has each of them, where there is more than one.
    """

    score: float
    outputs: dict[str, Any] | None
    trajectory: Trajectory | None
    usage: Usage = field(default_factory=Usage)
    feedback: str = ""
    trace: list[Any] | None = None
    repeats: tuple["Outcome", ...] = ()

    @property
    def runs(self) -> tuple["Outcome", ...]:
        return self.repeats or (self,)

    @property
    def tokens(self) -> float:
        return self.usage.tokens

    def cost(self, in_dollars: bool) -> float:
        """In dollars, a free model's tokens still count a trifle, so that its cheaper programs can be told."""
        return (self.usage.usd or self.tokens * _TRIFLE) if in_dollars else self.tokens


def mean_usage(outcomes: Sequence[Outcome]) -> Usage:
    return Usage.total((item.usage for item in outcomes), per=len(outcomes))


def require_replies(rows: Sequence[Any], baseline: Sequence[Outcome]) -> None:
    """Stop where the baseline is refused on many rows: a verdict would then measure the filter."""
    refused = [
        where(row)
        for row, item in zip(rows, baseline, strict=False)
        if item.outputs is None and item.trajectory and (lost := lost_call(item.trajectory.calls))
        if lost.problem == "refused"
    ]
    if too_many(len(refused), len(baseline)):
        raise ModelError(
            f"On {len(refused):,} of {len(baseline):,} rows, too many to go on, the task model or its filter refused "
            f"to answer: {', '.join(refused[:3])}, and more. Reword the instruction, take those rows out, "
            "or use another model."
        )


def mean_outcome(runs: Sequence[Outcome]) -> Outcome:
    """One row's repeats as one outcome."""
    if len(runs) == 1:
        return runs[0]
    return replace(runs[0], score=fmean(item.score for item in runs), usage=mean_usage(runs), repeats=tuple(runs))


def blame(error: Exception | SystemExit, row: Any, culprit: str) -> Exception:
    """An error from the user's code, with the row and the line that raised it."""
    if isinstance(error, Exception) and ((ours := our_error(error)) or issubclass(type(error), dspy.LMError)):
        return ours or error
    if isinstance(error, BadCheckResult):
        return InputError(f"{where(row)}: {error} Mend it and run the same command again; finished calls are kept.")
    frames = traceback.extract_tb(error.__traceback__)
    if any(frame.name == "apply_check" for frame in frames):
        culprit = "check"
    at = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}"
    return InputError(
        f"{where(row)}: the {culprit} raised {type(error).__name__}: {error} (at {at}). "
        "Mend it and run the same command again; finished calls are kept."
    )


class Evaluator:
    """Runs (program, row) pairs in parallel. `on_row` is told how many of a batch are done, and its size.

    `weigh(rows)` gives each row's weight in their mean score, or None where all count the same.
    """

    def __init__(
        self,
        metric: Metric,
        *,
        threads: int = 8,
        repeats: int = 1,
        shuffle: bool = False,
        on_row: Callable[[int, int], None] | None = None,
        weigh: Callable[[Sequence[Any]], list[float] | None] = lambda rows: None,
    ) -> None:
        self.metric, self.threads, self.repeats, self.weigh = metric, threads, repeats, weigh
        self._shuffle, self._on_row = shuffle, on_row
        self._unanswered, self._watchdog = Unanswered(), Watchdog()
        parameters = inspect.signature(metric).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._padding = (None,) * (len(required) - 2)  # a metric for GEPA takes five arguments

    def score(self, row: Any, prediction: Any) -> tuple[float, str]:
        """The metric's score and, where it gives any, its feedback."""
        try:
            with self._watchdog.on(row, "metric"):
                result = self.metric(row, prediction, *self._padding)
        except (Exception, SystemExit) as error:
            raise blame(error, row, "metric") from error
        rich = isinstance(result, dspy.Example | dict) and "score" in result
        score = result["score"] if rich else result
        score = score.item() if hasattr(score, "item") else score
        if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
            raise InputError(
                f"{where(row)}: the metric returned {result!r}. It must return a bool, or a score from 0 to 1."
            )
        return float(score), str(result.get("feedback") or "") if rich else ""

    def score_outputs(self, signature: Any, row: Any, outputs: dict[str, Any] | None) -> float:
        typed = typed_outputs(signature, outputs)
        return 0.0 if typed is None else self.score(row, dspy.Prediction(**typed))[0]

    def run(self, pairs: Sequence[tuple[Any, Any]], *, traced: bool = False) -> list[Outcome]:
        done = iter(range(1, len(pairs) + 1))

        def work(pair: tuple[Any, Any]) -> Outcome:
            runs = [self._once(*pair, repeat, traced) for repeat in range(self.repeats)]
            if self._on_row:
                self._on_row(next(done), len(pairs))
            return mean_outcome(runs)

        try:
            return map_threads(work, pairs, self.threads, shuffle=self._shuffle)
        except KeyboardInterrupt:
            self._watchdog.name_stuck(1.0)
            raise
        except ModelError:  # these rows may be why
            for warning in failure_warnings(self.failed_rows(Path.cwd())):
                warn_user(warning)
            raise

    def failed_rows(self, base: Path) -> list[FailedRow]:
        """The rows so far that got no reply from the task's model, or none from the judge."""
        unjudged = self.metric.unanswered.rows(base) if isinstance(self.metric, Judge) else []
        return self._unanswered.rows(base) + unjudged

    def table(self, programs: Sequence[Any], rows: Sequence[Any]) -> list[list[Outcome]]:
        """Each program's outcomes on all the rows."""
        outcomes = self.run([(program, row) for program in programs for row in rows])
        return [outcomes[index * len(rows) : (index + 1) * len(rows)] for index in range(len(programs))]

    def _once(self, program: Any, row: Any, repeat: int, traced: bool) -> Outcome:
        ours = isinstance(program, Program)
        context: dict[str, Any] = {"trace": [] if traced else None}

        def oracle(_: object, outputs: dict[str, Any]) -> bool:
            return self.score_outputs(program.signature, row, outputs) == 1

        try:
            with dspy.context(**context), self._watchdog.on(row, "program"):
                if ours and (repeat or program.reads_labels(program.settings.values)):
                    aided = oracle if program.reads_labels(program.settings.values) else None
                    prediction = program.answer(row.inputs().toDict(), draw=repeat * _REPEAT_STRIDE, oracle=aided)
                else:
                    prediction = program(**row.inputs())
        except (Exception, SystemExit) as error:
            if isinstance(error, Exception) and is_unreadable(error):
                return Outcome(0.0, None, None)
            raise blame(error, row, "program") from error
        if not ours:
            score, feedback = self.score(row, prediction)
            return Outcome(score, to_plain(dict(prediction.items())), None, feedback=feedback, trace=context["trace"])
        path: Trajectory = prediction.trajectory
        if down := next((call for call in path.calls if call.problem == "outage"), None):
            raise Outage(down.cause)  # going round a model that is down is not what the program usually does
        self._unanswered.note(row, path.calls, answered=path.outputs is not None)
        readable = typed_outputs(program.signature, path.outputs) is not None
        unread = path.withheld if path.answer.outputs and path.withheld else "The reply could not be read."
        score, feedback = self.score(row, prediction) if readable else (0.0, unread)
        outputs = path.outputs if readable else None
        return Outcome(score, outputs, path, path.usage, feedback, context["trace"])
