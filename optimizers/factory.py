"""Turning candidates into programs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from burnish.optimizers.candidate import Candidate
from burnish.optimizers.tuners import TUNERS
from burnish.optimizers.tuners.tuner import Training, Tuner
from burnish.programs.method import TaskTraits
from burnish.programs.program import Program, clone

Demos = Mapping[str, Sequence[Mapping[str, Any]]]  # by role, as the user wrote them


@dataclass
class ProgramFactory:
    """What all of a task's programs share. `model_named(name, role)` gives a candidate's other models.

    A teleprompter learns once, with the task's own models, and every candidate that names it starts from the result.
    That is how a large model teaches a small one.
    """

    plain: Program
    task: TaskTraits
    demos: Demos = field(default_factory=dict)
    model_named: Callable[[str, str], Any] = lambda name, role: None
    programs: dict[Candidate, Program] = field(default_factory=dict)
    _tuned: dict[tuple[str, int | None], Program] = field(default_factory=dict)

    def starting_from(self, plain: Program) -> "ProgramFactory":
        return ProgramFactory(plain, self.task, self.demos, self.model_named)

    def has_learned(self, candidate: Candidate) -> bool:
        return not candidate.optimizer or (candidate.optimizer, candidate.shots) in self._tuned

    def learn(self, candidate: Candidate, training: Training, tuners: Mapping[str, Tuner] = TUNERS) -> bool:
        """Run a candidate's teleprompter, once. False if the prompt is one that was there already."""
        if not candidate.optimizer:
            return True
        key = (candidate.optimizer, candidate.shots)
        if key not in self._tuned:
            student = clone(self.plain)
            student.layout = replace(student.layout, constrained=True)  # also where the user's prompt is not
            self._tuned[key] = tuners[candidate.optimizer].tune(student, training, candidate.shots) or student
        earlier = [self.plain, *list(self._tuned.values())[: list(self._tuned).index(key)]]
        return all(_taught(other) != _taught(self._tuned[key]) for other in earlier)

    def build(self, candidate: Candidate) -> Program:
        if candidate not in self.programs:
            program = candidate.method.assemble(
                self._tuned[candidate.optimizer, candidate.shots] if candidate.optimizer else self.plain,
                list(map(self.build, candidate.parts)),
                check=self.task.check,
                lms={role: self.model_named(name, role) for role, name in candidate.models},
                demos={role: examples for role, examples in self.demos.items() if role != "draft"},
                **{**candidate.method.from_task(self.task), **candidate.values},
            )
            program.model_names = {**program.model_names, **dict(candidate.models)}
            self.programs[candidate] = program
        return self.programs[candidate]


def _taught(program: Program) -> object:
    steps = [
        (item.signature.instructions, [dict(demo.items()) for demo in item.demos]) for item in program.predictors()
    ]
    return steps, program.prompts()
