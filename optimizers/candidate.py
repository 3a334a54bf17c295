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
    program is. A cascade has `stages`.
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
        """Whether a search puts its outcomes together from its stages'."""
        return bool(self.parts) and not self.name

    @property
    def iterations(self) -> int:
        return int(self.values.get("iterations", 0))

    def with_iterations(self, iterations: int) -> "Candidate":
        if not self.method.refines:
            return self
        return replace(self, settings=tuple({**self.values, "iterations": iterations}.items()))

    @property
    def id(self) -> str:
        """Such as `self_refine-iterations2-actionable-check+nearest-shots4@mini`."""
        parts = [self.program]
        for name, value in self.settings:
            if isinstance(value, str):
                parts.append(f"no_{name}" if value == "none" else value)
            elif value is not None and value is not False:
                parts.append(name if value is True else f"{name}{value}")
        tuned = f"+{self.optimizer}" * bool(self.optimizer) + f"-shots{self.shots}" * bool(self.shots)
        models = "".join(f"@{name}" if role == "task" else f"@{role}={name}" for role, name in self.models)
        stages = ":" * bool(self.parts) + ",".join(stage.id for stage in self.parts)
        return self.name or "-".join(parts) + tuned + models + stages

    def model_names(self, task: TaskTraits) -> list[str]:
        """The models that it calls, by their names under the task's `models`."""
        own = {role: role if role in task.own_models else "task" for role in self.method.model_roles(self.values, task)}
        names = [name for stage in self.parts for name in stage.model_names(task)]
        return list(dict.fromkeys([*(own | dict(self.models)).values(), *names]))

    def describe(self) -> str:
        parts = [self.method.describe({**self.values, "stages": len(self.parts)} if self.parts else self.values)]
        parts += [f"with {TUNERS[self.optimizer].describe(self.shots)}"] if self.optimizer else []
        parts += [f"on {name}" if role == "task" else f"{name} as the {role} model" for role, name in self.models]
        stages = [f"({number}) {stage.describe()}" for number, stage in enumerate(self.parts, start=1)]
        return ", ".join(parts) + ": " * bool(stages) + "; ".join(stages)


PLAIN = Candidate("direct")
