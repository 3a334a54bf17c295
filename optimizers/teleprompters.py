"""Teleprompters that move refinement to compile time: the result makes no more calls than the student."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import dspy
from dspy.teleprompt.teleprompt import Teleprompter

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.metrics.spec import Metric
from burnish.evals.rows import inputs_of
from burnish.optimizers.lab import Lab, best_on_validation, task_predictors, training_rows
from burnish.optimizers.proposals import Screen
from burnish.programs.adapter import call_once
from burnish.programs.methods import Direct, ProRefine, SelfRefine
from burnish.programs.program import Program, clone
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check, Job
from burnish.runtime.prompts import as_text
from burnish.signatures import roles
from burnish.signatures.fields import to_plain, with_instruction

_LESSON_CHARACTERS = 300
_MOST_LESSONS = 8


def _listed(lessons: Sequence[str]) -> str:
    return "\n".join(f"- {' '.join(text.split())[:_LESSON_CHARACTERS]}" for text in lessons[:_MOST_LESSONS])


def _edited(student: Any, *, replace: str = "", append: str = "", demos: Sequence[list[Any]] = ()) -> Any:
    """A changed copy of the student. Predictors with jobs of their own add a new instruction to theirs."""
    copy = clone(student)
    single = isinstance(copy, dspy.Predict | dspy.ChainOfThought) or (isinstance(copy, Program) and copy.module is None)
    for index, predictor in enumerate(task_predictors(copy)):
        parts = (replace, append) if replace and single else (predictor.signature.instructions, replace, append)
        predictor.signature = with_instruction(predictor.signature, "\n".join(part for part in parts if part))
        predictor.demos = [*predictor.demos, *(demos[index] if demos else ())]
    return copy


class _Refiner(Teleprompter):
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
        lab = Lab(self.lms, self.concurrency)
        with lab.working_on(student) as working:
            evaluator = Evaluator(self.metric, threads=self.concurrency)
            proposals = self.propose(working, train, validation, evaluator, lab.lms)
            return lab.hand_back(best_on_validation([working, *proposals], validation, evaluator))

    def propose(
        self, student: Any, train: list[Any], validation: list[Any], evaluator: Evaluator, lms: Mapping[str, Any]
    ) -> list[Any]:
        """Tuned copies of the student, not yet validated."""
        raise NotImplementedError

    def _screen(self, plain: Program, train: list[Any]) -> Screen:
        screen = Screen(train[: self.max_rows], plain.signature.instructions, self.max_tokens)
        self.rejected = screen.rejected
        return screen


class SelfRefineTeleprompter(_Refiner):
    """Runs SELF-REFINE on train rows. Drafts that it improved become demos; feedback that recurs becomes rules."""

    def __init__(
        self, metric: Metric, *, max_demos: int = 3, aspects: Mapping[str, str] | None = None, **options: Any
    ) -> None:
        super().__init__(metric, **options)
        self.max_demos, self.aspects = max_demos, aspects

    def propose(
        self, student: Any, train: list[Any], validation: list[Any], evaluator: Evaluator, lms: Mapping[str, Any]
    ) -> list[Any]:
        check = self.check or (student.check if isinstance(student, Program) else None)
        loop = SelfRefine(student, check=check, iterations=self.iterations, aspects=self.aspects, lms=lms)
        screen = self._screen(loop, train)
        improved: list[Outcome] = []
        feedback: list[str] = []
        for start in range(0, min(len(train), self.max_rows), 8):
            rows = train[start : min(start + 8, self.max_rows)]
            for row, outcome in zip(rows, evaluator.run([(loop, row) for row in rows], traced=True), strict=True):
                assert outcome.trajectory is not None
                first = outcome.trajectory.rounds[0]
                if first.feedback and not first.passed:
                    feedback.append(first.feedback)
                rewritten = outcome.trajectory.chosen > 0
                if rewritten and outcome.score > evaluator.score_outputs(loop.signature, row, first.outputs):
                    improved.append(outcome)
            if sum(outcome.score == 1 for outcome in improved) >= self.max_demos:
                break

        best = sorted(improved, key=lambda outcome: (-outcome.score, len(str(outcome.outputs))))[: self.max_demos]
        demos = [self._demos(predictor, best) for predictor in task_predictors(loop)] if best else []
        rules = self._rules(loop, feedback, screen)
        edits: list[dict[str, Any]] = [{"append": rules}] if rules else []
        edits += [{"demos": demos} | edit for edit in ({}, *edits)] if best else []
        return [_edited(student, **edit) for edit in edits]

    def _demos(self, predictor: Any, outcomes: list[Outcome]) -> list[Any]:
        traces = ([entry for entry in outcome.trace or () if entry[0] is predictor] for outcome in outcomes)
        return [dspy.Example(augmented=True, **trace[-1][1], **trace[-1][2]) for trace in traces if trace]

    def _rules(self, loop: Program, feedback: list[str], screen: Screen) -> str:
        if len(feedback) < 2:
            return ""
        task = loop.signature.instructions
        text = screen.read(call_once(roles.FIND_RULES, loop.lm_for("optimizer"), task=task, feedback=_listed(feedback)))
        written = [re.sub(r"^\W*(?:\d+[.)])?\s*", "", line) for line in (text or "").splitlines()]
        # Feedback that recurs word for word is a rule already.
        repeated = [line for line, count in Counter(feedback).most_common(1) if count > len(feedback) / 2]
        rules: list[str] = []
        for line in dict.fromkeys(written[:6] + repeated):
            if len(rules) < 3 and line and not line.endswith(":") and screen.allows(" ".join([*rules, line])):
                rules.append(line)
        return "\n".join(f"- {rule}" for rule in rules)


class ProRefineTeleprompter(_Refiner):
    """Rewrites the instruction once, for every input.

    `mode="pool"` runs ProRefine on the train rows that the student gets wrong, and pools the rewritten
    instructions and their feedback. `mode="textgrad"` takes `iterations` steps over batches of wrong rows,
    with the metric's feedback and the train labels, and validates each step.
    """

    def __init__(
        self,
        metric: Metric,
        *,
        k: int = 20,
        mode: Literal["pool", "textgrad"] = "pool",
        proposals: int = 2,
        **options: Any,
    ) -> None:
        super().__init__(metric, **options)
        if mode not in ("pool", "textgrad"):
            raise InputError(f'mode has "{mode}". Choose from: pool, textgrad.')
        self.k, self.mode, self.proposals = k, mode, proposals

    def propose(
        self, student: Any, train: list[Any], validation: list[Any], evaluator: Evaluator, lms: Mapping[str, Any]
    ) -> list[Any]:
        train = train[: self.max_rows]
        plain = Direct(student, lms=lms)
        screen = self._screen(plain, train)
        if self.mode == "pool":
            texts = self._pool(plain, train, evaluator, screen)
            return [_edited(student, replace=text) for text in texts]
        current, size = student, max(len(train) // max(self.iterations, 1), 1)
        for start in range(0, min(len(train), size * self.iterations), size):
            if text := self._step(Direct(current, lms=lms), train[start : start + size], evaluator, screen):
                current = best_on_validation([current, _edited(student, replace=text)], validation, evaluator)
        return [] if current is student else [current]

    def _wrong(self, program: Program, rows: list[Any], evaluator: Evaluator) -> list[tuple[Any, Outcome]]:
        outcomes = evaluator.table([program], rows)[0]
        return sorted(
            ((r, o) for r, o in zip(rows, outcomes, strict=True) if o.score < 1),
            key=lambda pair: pair[1].score,
        )

    def _pool(self, plain: Program, train: list[Any], evaluator: Evaluator, screen: Screen) -> list[str]:
        wrong = self._wrong(plain, train, evaluator)[:4]
        loop = ProRefine(plain, iterations=self.iterations, k=self.k)
        outcomes = evaluator.run([(loop, row) for row, _ in wrong])
        lessons, helped = [], []
        for (_, before), after in sorted(zip(wrong, outcomes, strict=True), key=lambda pair: -pair[1].score):
            assert after.trajectory is not None
            rounds = after.trajectory.rounds
            lessons += [rounds[0].feedback or "", rounds[-1].instruction or ""]
            helped += [rounds[-1].instruction or ""] if after.score > before.score else []
        lessons = [text for text in dict.fromkeys(lessons) if text and text != plain.signature.instructions]
        pooled = [
            self._generalise(plain, lessons, screen, sample) for sample in range(self.proposals if lessons else 0)
        ]
        texts = dict.fromkeys([*pooled, *(text for text in helped[:1] if screen.allows(text))])
        return [text for text in texts if text and text != plain.signature.instructions]

    def _step(self, current: Program, batch: list[Any], evaluator: Evaluator, screen: Screen) -> str | None:
        lessons = []
        for row, outcome in self._wrong(current, batch, evaluator)[:3]:
            assert outcome.trajectory is not None
            labels = [as_text(to_plain(row[name])) for name in current.signature.output_fields if name in row]
            loss = outcome.feedback or (f"The right answer: {', '.join(labels)}" if labels else "")
            draft = f"{outcome.trajectory.rounds[0].draft}\n[This scored {outcome.score:.2f} of 1. {loss}]"
            shown = Job(inputs_of(row), current.prompts()).about(draft)
            lessons.append(call_once(roles.OPENING_CRITIQUE, current.lm_for("feedback"), sample=0, **shown).text)
        return self._generalise(current, lessons, screen, 0) if lessons else None

    def _generalise(self, program: Program, lessons: list[str], screen: Screen, sample: int) -> str | None:
        inputs = {"instruction": program.signature.instructions, "lessons": _listed(lessons)}
        text = screen.read(call_once(roles.GENERALISE, program.lm_for("optimizer"), sample=sample, **inputs))
        return text if text and screen.allows(text) else None
