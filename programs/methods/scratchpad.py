"""Notes after the context: the baseline for Self-Questioning."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from burnish.config.strict import Size, Strict
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.program import Program
from burnish.runtime.errors import InputError
from burnish.runtime.loops.self_questioning import scratchpad
from burnish.signatures import roles


class ScratchpadSettings(Strict):
    context: str = "context"
    window: Size = 600


class Scratchpad(Program):
    """Notes written after the whole context, then the answer. Settings: `context`, `window`."""

    method = "scratchpad"
    label = "notes after the context, then the answer"
    loop: ClassVar[Any] = scratchpad
    schema: ClassVar[Any] = ScratchpadSettings
    dimensions = {"window": (600,)}
    contrasts: ClassVar[Mapping[str, Sequence[Any]]] = {"window": (150, 600)}

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        return "cannot wrap a module" if task.wrapped else None

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return task.context is not None

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"context": task.context or next(iter(task.signature.input_fields))}

    def roles(self) -> dict[str, Any]:
        if self.context not in self.signature.input_fields:
            raise InputError(f'The signature has no input "{self.context}". Name the long input with context=.')
        return {"notes": roles.TAKE_NOTES}

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        return {"draft": 1, "notes": 1}
