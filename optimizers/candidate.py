"""One thing to measure. A compile, an ablation and a benchmark all describe it the same way."""

from dataclasses import dataclass, replace
from typing import Any

from burnish.optimizers.tuners import TUNERS
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.methods import METHODS
from burnish.programs.program import Program


@dataclass(frozen=True)
class Candidate:
    """A program and its settings, the teleprompter that tuned its first step, and the model for each role.

    `models` lists only the roles that do not use their own. A candidate with a `name` is given whole, as a deployed
    program is. One that runs other candidates has them as its `parts`.
    """

    program: str
    settings: tuple[tuple[str, Any], ...] = ()
    optimizer: str | None = None
    shots: int | None = None
    models: tuple[tuple[str, str], ...] = ()
    name: str | None = None
    parts: tuple["Candidate", ...] = ()

    @classmethod
    def of(cls, program: str, values: SettingValues, **rest: Any) -> "Candidate":
        """With those of `values` that the program has as dimensions."""
        return cls(program, tuple((name, values[name]) for name in METHODS[program].dimensions), **rest)

    @property
    def method(self) -> type[Program]:
        return METHODS[self.program]

    @property
    def values(self) -> SettingValues:
        return dict(self.settings)

    @property
    def is_composed(self) -> bool:
        """Whether a search puts its outcomes together from its parts'."""
        return bool(self.parts) and not self.name

    @property
    def iterations(self) -> int:
        return int(self.values.get("iterations", 0))

    @property
    def task_model(self) -> str:
        return dict(self.models).get("task", "task")

    def plain_call(self) -> "Candidate":
        """The plain call on this candidate's task model."""
        return Candidate(PLAIN.program, models=tuple(pair for pair in self.models if pair[0] == "task"))

    def with_iterations(self, iterations: int) -> "Candidate":
        if not self.method.refines:
            return self
        return replace(self, settings=tuple({**self.values, "iterations": iterations}.items()))

    @property
    def id(self) -> str:
        """Such as `self_refine-iterations2-actionable-check+nearest-shots4@mini`."""
        text = self.program
        for name, value in self.settings:
            if isinstance(value, str):
                text += f"-no_{name}" if value == "none" else f"-{value}"
            elif value is not None and value is not False:
                text += f"-{name}" if value is True else f"-{name}{value}"
        if self.optimizer:
            text += f"+{self.optimizer}-shots{self.shots}" if self.shots else f"+{self.optimizer}"
        text += "".join(f"@{name}" if role == "task" else f"@{role}={name}" for role, name in self.models)
        if self.parts:
            text += ":" + ",".join(part.id for part in self.parts)
        return self.name or text

    def model_names(self, task: TaskTraits) -> list[str]:
        """The models that it calls, by their names under the task's `models`."""
        own = {role: role if role in task.own_models else "task" for role in self.method.model_roles(self.values, task)}
        names = [name for part in self.parts for name in part.model_names(task)]
        return list(dict.fromkeys([*(own | dict(self.models)).values(), *names]))

    def describe(self) -> str:
        words = [self.method.describe({**self.values, "parts": len(self.parts)})]
        if self.optimizer:
            words.append(
                f"with {TUNERS[self.optimizer].describe(self.shots) if self.optimizer in TUNERS else self.optimizer}"
            )
        words += [f"on {name}" if role == "task" else f"{name} as the {role} model" for role, name in self.models]
        parts = "; ".join(f"({number}) {part.describe()}" for number, part in enumerate(self.parts, start=1))
        return f"{', '.join(words)}: {parts}" if parts else ", ".join(words)


PLAIN = Candidate("direct")
