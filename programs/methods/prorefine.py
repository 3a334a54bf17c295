"""ProRefine (Pandita et al., 2025) as a program."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from burnish.config.strict import Size, Strict
from burnish.programs.method import Iterations, SettingValues, TaskTraits
from burnish.programs.program import Program
from burnish.runtime.loops.prorefine import prorefine
from burnish.signatures import roles


class ProRefineSettings(Strict):
    iterations: Iterations = 3
    k: Size = 10
    gate: Literal["none", "verifier", "oracle"] = "none"
    adaptive: bool = False
    continuing: bool = False
    keep_first: bool = False


class ProRefine(Program):
    """ProRefine: criticise the first `k`, 2`k`, ... tokens, and rewrite the instruction for this input.

    Settings: `iterations`; `k`; `gate` (none, verifier, oracle); `adaptive`, stop when the critic finds
    nothing; `continuing`, extend the draft instead of restarting; `keep_first`, keep the first answer if the
    verifier rejects the new one too. A `check` is the verifier.
    """

    method = "prorefine"
    label = "ProRefine, up to {iterations} round{s}, k = {k}, gate {gate}"
    loop = prorefine
    schema = ProRefineSettings
    dimensions = {
        "iterations": (1, 2, 3, 4),
        "k": (10, 20, 40),
        "gate": ("none", "verifier"),
        "adaptive": (False,),
        "continuing": (False,),
        "keep_first": (False,),
    }
    contrasts = {
        "gate": ("none", "verifier", "oracle"),
        "adaptive": (False, True),
        "continuing": (False, True),
        "keep_first": (False, True),
    }
    refines = True

    @classmethod
    def describe(cls, settings: SettingValues) -> str:
        return super().describe({**settings, "s": "s" * (settings["iterations"] != 1)})

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return True

    @classmethod
    def choices(cls, name: str, listed: Sequence[Any] | None, chosen: SettingValues, task: TaskTraits) -> Sequence[Any]:
        if (name == "keep_first" and chosen["gate"] == "none") or (name == "continuing" and task.wrapped):
            return [False]
        values = super().choices(name, listed, chosen, task)
        return values[:1] if name == "k" and task.wrapped else values

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        verifier = ("verifier",) if settings["gate"] == "verifier" and task.check is None else ()
        return ("task", "feedback", "optimizer", *verifier)

    @classmethod
    def reads_labels(cls, settings: SettingValues) -> bool:
        return settings.get("gate") == "oracle"

    def roles(self) -> dict[str, Any]:
        verifier = {"verifier": roles.VERIFY} if self.judged_by() == "verifier" and self.gate != "oracle" else {}
        return {"feedback": roles.OPENING_CRITIQUE, "optimizer": roles.OPTIMIZE} | verifier

    def needs_check(self) -> bool:
        return self.gate == "verifier" and self.check is not None

    def judged_by(self) -> str | None:
        return None if self.gate == "none" else "check" if self.check else "verifier"

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        gated, steps = self.gate != "none", self.iterations
        verifier = {"verifier": 1 + self.keep_first} if "verifier" in self.steps() else {}
        return {"draft": steps + 1 + gated, "feedback": steps, "optimizer": steps} | verifier

    def loop_settings(self) -> SettingValues:
        return self.settings.values | ({"k": None} if self.module else {})
