"""ProRefine at compile time: one rewritten instruction for every input."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.metrics.spec import Metric
from burnish.optimizers.students import best_on_validation
from burnish.optimizers.tuners.refiner import Refiner, edited, listed, rounds_for
from burnish.optimizers.tuners.screen import Screen
from burnish.optimizers.tuners.tuner import Training, Tuner
from burnish.programs.adapter import call_once
from burnish.programs.methods import Direct, ProRefine
from burnish.programs.program import Program
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Job
from burnish.runtime.prompts import as_text
from burnish.signatures import roles
from burnish.signatures.fields import to_plain


class ProRefineTeleprompter(Refiner):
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
            return [edited(student, replace=text) for text in texts]
        current, size = student, max(len(train) // max(self.iterations, 1), 1)
        for start in range(0, min(len(train), size * self.iterations), size):
            if text := self._step(Direct(current, lms=lms), train[start : start + size], evaluator, screen):
                current = best_on_validation([current, edited(student, replace=text)], validation, evaluator)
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
        inputs = {"instruction": program.signature.instructions, "lessons": listed(lessons)}
        text = screen.read(call_once(roles.GENERALISE, program.lm_for("optimizer"), sample=sample, **inputs))
        return text if text and screen.allows(text) else None


def _tune(mode: Literal["pool", "textgrad"], student: Program, training: Training, shots: int | None) -> Any:
    teleprompter = ProRefineTeleprompter(
        training.evaluator.metric,
        mode=mode,
        k=max(training.choices.get("k", ProRefine.dimensions["k"])),
        iterations=rounds_for(training),
        max_rows=training.max_rows,
    )
    return teleprompter.best(student, training.train, training.few_validation, training.evaluator, {})


PROREFINE = Tuner(
    "prorefine", "an instruction learned by ProRefine", partial(_tune, "pool"), by_default=True, follows="prorefine"
)
TEXTGRAD = Tuner("textgrad", "an instruction learned from the metric's feedback", partial(_tune, "textgrad"))
