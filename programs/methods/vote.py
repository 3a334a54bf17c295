"""A majority vote: the baseline for any loop, where the task has no check."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.methods.best_of_n import SamplingSettings
from burnish.programs.program import Program
from burnish.runtime.loops import sampling


class VoteSettings(SamplingSettings):
    compare: Literal["text", "number", "choice"] = "text"


class Vote(Program):
    """The commonest answer of up to `samples` draws; `compare` is text, number or choice."""

    method = "vote"
    label = "a majority vote of up to {samples} samples"
    loop = sampling.vote
    schema = VoteSettings
    dimensions = {"samples": (3, 5)}

    @classmethod
    def always(cls, task: TaskTraits) -> bool:
        return task.check is None or task.learned_check

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"compare": task.votes_by}

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        return {"draft": self.samples}
