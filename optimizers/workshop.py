"""Turning candidates into programs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from burnish.optimizers.space import Candidate
from burnish.programs.methods import METHODS
from burnish.programs.program import Program
from burnish.runtime.loop import Check


@dataclass
class Workshop:
    """What all of a task's programs share. `tuned` holds the plain program as each teleprompter left it."""

    plain: Program
    check: Check | None = None
    aspects: Mapping[str, str] = field(default_factory=dict)
    scale: int = 10
    compare: str = "text"
    context: str | None = None
    demos: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    tuned: dict[str, Program] = field(default_factory=dict)

    def build(self, candidate: Candidate, lms: Mapping[str, Any] | None = None) -> Program:
        options: dict[str, Any] = dict(candidate.settings)
        demos = {role: examples for role, examples in self.demos.items() if role != "draft"}
        if candidate.program == "self_refine":
            options |= {"aspects": self.aspects, "scale": self.scale}
        elif candidate.program == "vote":
            options["compare"] = self.compare
        elif candidate.program in ("self_questioning", "scratchpad"):
            options["context"] = self.context or next(iter(self.plain.signature.input_fields))
        source = self.tuned[candidate.optimizer] if candidate.optimizer else self.plain
        return METHODS[candidate.program](source, check=self.check, lms=lms, demos=demos, **options)
