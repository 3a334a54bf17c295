"""SELF-REFINE (Madaan et al., 2023) as a program."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from burnish.config.strict import Strict
from burnish.programs.method import Iterations, SettingValues, TaskTraits
from burnish.programs.program import Program
from burnish.runtime.loop import Check
from burnish.runtime.loops.self_refine import self_refine
from burnish.signatures import roles
from burnish.signatures.fields import has_rules

Count = Annotated[int, Field(ge=0, le=1_000_000)]


class SelfRefineSettings(Strict):
    iterations: Iterations = 2
    feedback: Literal["actionable", "generic", "none"] = "actionable"
    critic: Literal["check", "model", "both"] = "model"
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    history: Annotated[Count | None, BeforeValidator(lambda value: None if value == "all" else value)] = None


class SelfRefine(Program):
    """SELF-REFINE: draft, feedback, rewrite.

    Settings: `iterations`; `feedback` (actionable, generic, none); `critic` (check, model, both; the check
    if one is given); `threshold`, the score that stops the loop; `history`, how many drafts the rewriter sees.
    With no check, `critic="check"` goes by the outputs' types alone, if they have validators, bounds or a structure.
    `aspects` maps names to descriptions, each scored up to `scale`.
    """

    method = "self_refine"
    label = "SELF-REFINE, up to {iterations} round{s}, judged by the {critic}, feedback {feedback}"
    loop = self_refine
    schema = SelfRefineSettings
    dimensions = {
        "iterations": (1, 2, 3, 4),
        "feedback": ("actionable", "generic", "none"),
        "critic": ("check", "model", "both"),
        "threshold": (None,),
        "history": (None,),
    }
    contrasts = {"history": (None, 1, 0), "threshold": (0.5, 0.7, 0.9)}
    refines = True

    def __init__(
        self,
        source: Any,
        *,
        check: Check | None = None,
        aspects: Mapping[str, str] | None = None,
        scale: int = 10,
        **options: Any,
    ) -> None:
        self._critique = roles.critique(tuple((aspects or {}).items()), scale)
        options.setdefault("critic", "check" if check else "model")
        super().__init__(source, check=check, **options)

    @classmethod
    def describe(cls, settings: SettingValues) -> str:
        critic = settings["critic"].replace("both", "check and the model")
        text = super().describe({**settings, "critic": critic, "s": "s" * (settings["iterations"] != 1)})
        return f"{text}, without the draft" if settings.get("history") == 0 else text

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return True

    @classmethod
    def choices(cls, name: str, listed: Sequence[Any] | None, chosen: SettingValues, task: TaskTraits) -> Sequence[Any]:
        if name == "critic" and task.check is None:
            if task.signature is not None and has_rules(task.signature):
                return listed or ["check", "model"]
            if listed and "model" not in listed:
                raise ValueError("asks for a check, and the task has none. Add check:, or use critic: model")
            return ["model"]
        if name == "threshold" and not listed and chosen["critic"] == "model":
            return [None, 0.7]
        if name == "history" and not listed and (chosen["critic"], chosen["feedback"]) == ("check", "actionable"):
            return [None, 0]  # a check's message makes sense without the draft
        return super().choices(name, listed, chosen, task)

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"aspects": task.aspects, "scale": task.scale}

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        return ("task",) if settings["critic"] == "check" else ("task", "feedback")

    def roles(self) -> dict[str, Any]:
        critic = {} if self.critic == "check" else {"feedback": self._critique}
        return critic | {"refine": roles.rewrite(self.signature)}

    def needs_check(self) -> bool:
        return self.critic != "model" and (self.check is not None or not has_rules(self.signature))

    def judged_by(self) -> str | None:
        return "check" if self.critic == "check" else "critic"

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        critic = {} if self.critic == "check" else {"feedback": self.iterations + 1}
        return {"draft": 1, "refine": self.iterations} | critic
