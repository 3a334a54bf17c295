"""The frame of the teleprompters that move refinement to compile time, so that a query makes no more calls."""

from collections.abc import Mapping, Sequence
from typing import Any

import dspy
from dspy.teleprompt.teleprompt import Teleprompter

from burnish.evals.evaluator import Evaluator
from burnish.evals.metrics.spec import Metric
from burnish.optimizers.students import LedgerModels, best_on_validation, task_predictors, training_rows
from burnish.optimizers.tuners.screen import Screen
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.program import Program, clone
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.signatures.fields import with_instruction

_LESSON_CHARACTERS = 300
_MOST_LESSONS = 8


def listed(lessons: Sequence[str]) -> str:
    return "\n".join(f"- {' '.join(text.split())[:_LESSON_CHARACTERS]}" for text in lessons[:_MOST_LESSONS])


def edited(student: Any, *, replace: str = "", append: str = "", demos: Sequence[list[Any]] = ()) -> Any:
    """A changed copy of the student. Predictors with jobs of their own add a new instruction to theirs."""
    copy = clone(student)
    single = isinstance(copy, dspy.Predict | dspy.ChainOfThought) or (isinstance(copy, Program) and copy.module is None)
    for index, predictor in enumerate(task_predictors(copy)):
        parts = (replace, append) if replace and single else (predictor.signature.instructions, replace, append)
        predictor.signature = with_instruction(predictor.signature, "\n".join(part for part in parts if part))
        predictor.demos = [*predictor.demos, *(demos[index] if demos else ())]
    return copy


def rounds_for(training: Training) -> int:
    """The rounds of a loop on train rows: the most that the search tries, from 1 to 3."""
    return int(min(max(1, *training.choices.get("iterations", [3])), 3))


class Refiner(Teleprompter):
    """The frame of both: propose from train rows, then keep a proposal only if it wins on validation."""

    def __init__(
        self,
        metric: Metric,
        *,
        check: Check | None = None,
        iterations: int = 2,
        lms: Mapping[str, Any] | None = None,
        max_rows: int = 24,
        max_tokens: int = 200,
        concurrency: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.metric, self.check, self.iterations, self.lms = metric, check, iterations, lms
        self.max_rows, self.max_tokens, self.concurrency, self.seed = max_rows, max_tokens, concurrency, seed
        self.rejected: list[tuple[str, str]] = []

    def compile(self, student: Any, *, trainset: Sequence[Any], valset: Sequence[Any] | None = None) -> Any:
        """A tuned copy of `student`, or a plain one if nothing beat it. `rejected` lists what was screened out."""
        if not task_predictors(student):
            raise InputError(f"{type(student).__name__} has no dspy.Predict to tune.")
        train, validation = training_rows(trainset, valset, self.seed)
        models = LedgerModels(self.lms, self.concurrency)
        with models.working_on(student) as working:
            evaluator = Evaluator(self.metric, threads=self.concurrency)
            return models.hand_back(self.best(working, train, validation, evaluator, models.lms))

    def best(
        self, student: Any, train: list[Any], validation: list[Any], evaluator: Evaluator, lms: Mapping[str, Any]
    ) -> Any:
        """The student, unless a proposal beats it."""
        proposals = self.propose(student, train, validation, evaluator, lms)
        return best_on_validation([student, *proposals], validation, evaluator)

    def propose(
        self, student: Any, train: list[Any], validation: list[Any], evaluator: Evaluator, lms: Mapping[str, Any]
    ) -> list[Any]:
        """Tuned copies of the student, not yet validated."""
        raise NotImplementedError

    def _screen(self, plain: Program, train: list[Any]) -> Screen:
        screen = Screen(train[: self.max_rows], plain.signature.instructions, self.max_tokens)
        self.rejected = screen.rejected
        return screen
