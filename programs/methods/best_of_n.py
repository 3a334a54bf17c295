"""Sampling under a check: the baseline for any loop, where the task has a check."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from burnish.config.strict import Strict
from burnish.programs.method import Samples, TaskTraits
from burnish.programs.program import Program
from burnish.runtime.loops import sampling


class SamplingSettings(Strict):
    samples: Samples = 3
    temperature: float = Field(default=0.7, gt=0, le=2)


class BestOfN(Program):
    """Up to `samples` draws, until `check` passes one."""

    method = "best_of_n"
    label = "the best of up to {samples} samples, by the check"
    loop = sampling.best_of_n
    schema = SamplingSettings
    dimensions = {"samples": (3, 5)}

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        return None if task.check else "needs a check"

    @classmethod
    def always(cls, task: TaskTraits) -> bool:
        return task.check is not None

    def needs_check(self) -> bool:
        return True

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        return {"draft": self.samples}
