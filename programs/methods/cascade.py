"""A cascade as a program."""

from collections.abc import Sequence
from typing import Any, Literal

import dspy
from pydantic import Field

from burnish.programs.adapter import typed_outputs
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.program import Program, clone
from burnish.programs.query import Query
from burnish.runtime.cascade import Opinion, Stages, arun_stages, cascade, opinion_of, run_stages
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check, Trajectory
from burnish.signatures.strict import Size, Strict


class CascadeSettings(Strict):
    agree: Size = 1
    short: Size | None = None
    share: float | None = Field(default=None, gt=0, le=1)
    compare: Literal["text", "number", "choice"] = "text"


class Cascade(Program):
    """Runs `stages`, the cheapest first, and stops once `agree` of those before the last give the same answer.

    An answer does not count if it is unreadable, fails the `check`, or got a no from its own verifier. The first stage
    is believed alone where query and reply are within `short` characters, or where a `Lookup`'s vote has that `share`.
    """

    method = "cascade"
    label = "a cascade"
    loop = cascade  # type: ignore[assignment]
    schema = CascadeSettings
    has_stages = True

    def __init__(self, source: Any, *, stages: Sequence[Program] = (), **options: Any) -> None:
        super().__init__(source, **options)
        if len(stages) < 2 or not all(isinstance(stage, Program) and not stage.stages for stage in stages):
            raise InputError("A cascade needs two or more stages, each a burnish program such as Direct(module).")
        if any(self.signature.fields.keys() - stage.signature.fields.keys() for stage in stages):
            raise InputError(f"Each stage of this cascade must have the fields: {', '.join(self.signature.fields)}.")
        self.stages = [clone(stage) for stage in stages]

    @classmethod
    def describe(cls, settings: SettingValues) -> str:
        ways = [f"the first stage's vote has a share of {settings['share']:g}"] if settings.get("share") else []
        if settings.get("short"):
            ways.append(f"the query and first reply are within {settings['short']:,} characters")
        agree = settings.get("agree", 1)
        ways += [f"{agree} stages agree" if agree > 1 else "an answer is not in doubt"]
        return f"a cascade that stops when {', or '.join(ways)}"

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return task.seeks_saving

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"compare": task.votes_by}

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        return ()

    def needs_check(self) -> bool:
        return self.check is not None

    def named_predictors(self) -> list[tuple[str, Any]]:
        """Only the stages' own: this program's draft holds its signature, and is never sent."""
        return [(name, item) for name, item in super().named_predictors() if name.startswith("stages")]

    def _loop(self) -> Stages:
        return cascade(len(self.stages), agree=self.agree, short=self.short, share=self.share)

    def _opinion(self, prediction: Any, inputs: dict[str, Any]) -> Opinion:
        return opinion_of(prediction.trajectory, inputs, self.signature.output_fields, self.check, self.compare)

    def _prediction(self, path: Trajectory) -> Any:
        outputs = typed_outputs(self.signature, path.outputs) or dict.fromkeys(self.signature.output_fields)
        return dspy.Prediction(**outputs, trajectory=path)

    def answer(self, inputs: dict[str, Any], *, draw: int = 0, oracle: Check | None = None) -> Any:
        plain = Query(self, inputs).job.inputs

        def hear(stage: int) -> Opinion:
            return self._opinion(self.stages[stage].answer(inputs, draw=draw), plain)

        return self._prediction(run_stages(self._loop(), hear))

    async def aforward(self, **inputs: Any) -> Any:
        plain = Query(self, inputs).job.inputs

        async def hear(stage: int) -> Opinion:
            return self._opinion(await self.stages[stage].acall(**inputs), plain)

        return self._prediction(await arun_stages(self._loop(), hear))
