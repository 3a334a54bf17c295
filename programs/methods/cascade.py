"""A cascade as a program."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from burnish.config.strict import Size, Strict
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.methods.classifier import Classifier
from burnish.programs.program import Program, clone
from burnish.runtime.errors import InputError
from burnish.runtime.loops.cascade import cascade
from burnish.runtime.weights import LIKELY_CLASSES


class CascadeSettings(Strict):
    agree: Size = 1
    short: Size | None = None
    share: float | None = Field(default=None, gt=0, le=1)
    offer: int | None = Field(default=None, ge=2, lt=LIKELY_CLASSES)
    compare: Literal["text", "number", "choice"] = "text"


class Cascade(Program):
    """Runs `stages`, the cheapest first, and stops once `agree` of those before the last give the same answer.

    An answer does not count if it is unreadable, fails the `check`, or got a no from its own verifier. The first stage
    is believed alone where query and reply are within `short` characters, or where it is a `Classifier` or a `Lookup`
    whose confidence is `share` or more. The last stage is offered only a classifier's `offer` likeliest classes.
    `lms` has the models for the roles that a stage names none for.
    """

    method = "cascade"
    label = "a cascade"
    loop = cascade
    schema = CascadeSettings
    has_parts = True

    def __init__(self, source: Any, *, stages: Sequence[Program] = (), **options: Any) -> None:
        super().__init__(source, **options)
        if len(stages) < 2 or not all(isinstance(stage, Program) for stage in stages):
            raise InputError("A cascade needs two or more stages, each a burnish program such as Direct(module).")
        if any(self.signature.fields.keys() - stage.signature.fields.keys() for stage in stages):
            raise InputError(f"Each stage of this cascade must have the fields: {', '.join(self.signature.fields)}.")
        if self.agree >= len(stages) and not (self.short or self.share):
            raise InputError(
                f"agree is {self.agree}, but only {len(stages) - 1} of the stages come before the last, so every "
                "query would be escalated. Lower it, or add a stage."
            )
        self.stages = [clone(stage) for stage in stages]
        for stage in self.stages:
            stage.lms = dict(options.get("lms") or {}) | stage.lms

    @classmethod
    def describe(cls, settings: SettingValues) -> str:
        ways = [f"the first stage's confidence reaches {settings['share']:g}"] if settings.get("share") else []
        if settings.get("short"):
            ways.append(f"the query and first reply are within {settings['short']:,} characters")
        agree = settings.get("agree", 1)
        if agree < settings.get("parts", agree + 1):
            ways.append(f"{agree} stages agree" if agree > 1 else "an answer is not in doubt")
        offers = f", and else offers the {settings['offer']} likeliest classes" if settings.get("offer") else ""
        return f"a cascade that stops when {', or '.join(ways)}{offers}"

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        return "is weighed from whole runs of its stages, and an agent's tools run once" if task.is_agent else None

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return task.seeks_saving or Classifier.by_default(task)

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"compare": task.votes_by}

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        return ()

    @classmethod
    def assemble(cls, source: Any, parts: Sequence[Program], **options: Any) -> Program:
        return cls(source, stages=parts, **options)

    def parts(self) -> Sequence[Program]:
        return self.stages

    def _need_own_draft(self, what: str) -> None:
        raise InputError(f"{what} cannot be given to a cascade, whose stages write the requests. Give it to a stage.")

    def needs_check(self) -> bool:
        return self.check is not None

    def named_predictors(self) -> list[tuple[str, Any]]:
        """Only the stages' own: this program's draft holds its signature, and is never sent."""
        return [(name, item) for name, item in super().named_predictors() if name.startswith("stages")]
