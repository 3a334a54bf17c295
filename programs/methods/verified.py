"""One call and a verifier's verdict: a stage that a cascade can doubt where the task has no check."""

from collections.abc import Mapping, Sequence
from typing import Any

from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.program import Program
from burnish.runtime.loops.prorefine import verified
from burnish.signatures import roles


class Verified(Program):
    """The plain call's answer. `trajectory.rounds[0].passed` is what the verifier model said of it."""

    method = "verified"
    label = "one call that a verifier judges"
    loop = verified

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        return "is not needed, since the task has a check" if task.check and not task.learned_check else None

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return task.seeks_saving

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        return ("task", "verifier")

    def roles(self) -> dict[str, Any]:
        return {"verifier": roles.VERIFY}

    def judged_by(self) -> str | None:
        return "verifier"

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        return {"draft": 1, "verifier": 1}
