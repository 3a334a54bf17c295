"""Reasoning before the answer."""

from typing import Any

from burnish.programs.method import TaskTraits
from burnish.programs.program import Program
from burnish.runtime.loops import sampling
from burnish.signatures import roles


class ChainOfThought(Program):
    """One call that reasons first."""

    method = "chain_of_thought"
    label = "one call that reasons first"
    loop = sampling.direct

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        return "cannot wrap a module" if task.wrapped else None

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return True

    @classmethod
    def draft_signature(cls, signature: Any) -> Any:
        return roles.with_reasoning(signature)
