"""SELF-REFINE at compile time: its mended drafts become demos, and its feedback rules."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import dspy

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.metrics.spec import Metric
from burnish.optimizers.students import task_predictors
from burnish.optimizers.tuners.refiner import Refiner, edited, listed, rounds_for
from burnish.optimizers.tuners.screen import Screen
from burnish.optimizers.tuners.tuner import Training, Tuner
from burnish.programs.adapter import call_once
from burnish.programs.methods import SelfRefine
from burnish.programs.program import Program
from burnish.signatures import roles


class SelfRefineTeleprompter(Refiner):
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
        return [edited(student, **edit) for edit in edits]

    def _demos(self, predictor: Any, outcomes: list[Outcome]) -> list[Any]:
        traces = ([entry for entry in outcome.trace or () if entry[0] is predictor] for outcome in outcomes)
        return [dspy.Example(augmented=True, **trace[-1][1], **trace[-1][2]) for trace in traces if trace]

    def _rules(self, loop: Program, feedback: list[str], screen: Screen) -> str:
        if len(feedback) < 2:
            return ""
        task = loop.signature.instructions
        text = screen.read(call_once(roles.FIND_RULES, loop.lm_for("optimizer"), task=task, feedback=listed(feedback)))
        written = [re.sub(r"^\W*(?:\d+[.)])?\s*", "", line) for line in (text or "").splitlines()]
        # Feedback that recurs word for word is a rule already.
        repeated = [line for line, count in Counter(feedback).most_common(1) if count > len(feedback) / 2]
        rules: list[str] = []
        for line in dict.fromkeys(written[:6] + repeated):
            if len(rules) < 3 and line and not line.endswith(":") and screen.allows(" ".join([*rules, line])):
                rules.append(line)
        return "\n".join(f"- {rule}" for rule in rules)


def _tune(student: Program, training: Training, shots: int | None) -> Any:
    teleprompter = SelfRefineTeleprompter(
        training.evaluator.metric,
        check=training.task.check,
        aspects=training.task.aspects,
        iterations=rounds_for(training),
        max_demos=shots or 3,
        max_rows=training.max_rows,
    )
    return teleprompter.best(student, training.train, training.few_validation, training.evaluator, {})


SELF_REFINE = Tuner(
    "self_refine",
    "{shots} demos or rules learned by SELF-REFINE",
    _tune,
    shots=(None,),
    by_default=True,
    follows="self_refine",
)
