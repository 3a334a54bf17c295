"""Running a cascade with no DSPy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from burnish.runtime.loop import Job, Loop, Trajectory
from burnish.runtime.loops.cascade import Opinion, Stages, arun_stages, cascade, opinion_of, run_stages
from burnish.runtime.standalone import Complete, Standalone


@dataclass
class StandaloneCascade(Standalone):
    """`start` holds each stage's loop, and `stage_data` its settings and prompts, in the same order."""

    start: list[Callable[..., Loop]]  # type: ignore[assignment]
    settings: dict[str, Any] = field(default_factory=dict)
    stage_data: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.stages = list(map(self._stage, self.start, self.stage_data.values()))

    def _stage(self, loop: Callable[..., Loop], data: dict[str, Any]) -> Standalone:
        def start(job: Job) -> Loop:
            return loop(job, **data["settings"])

        stage = Standalone(start, data["prompts"], self.models, {}, self.check, data["needs_check"], self.validators)
        stage.servers = self.servers
        return stage

    def _loop(self) -> Stages:
        return cascade(len(self.stages), **{key: value for key, value in self.settings.items() if key != "compare"})

    def _opinion(self, job: Job, path: Trajectory) -> Opinion:
        outputs = [item.name for item in self.prompts["draft"].outputs]
        return opinion_of(path, job.inputs, outputs, job.check, self.settings["compare"])

    def path(self, job: Job, complete: Complete | None, base_url: str | None) -> Trajectory:
        def hear(number: int) -> Opinion:
            stage = self.stages[number]
            return self._opinion(job, stage.path(stage.job(job.inputs), complete, base_url))

        return run_stages(self._loop(), hear)

    async def apath(self, job: Job, complete: Complete | None, base_url: str | None) -> Trajectory:
        async def hear(number: int) -> Opinion:
            stage = self.stages[number]
            return self._opinion(job, await stage.apath(stage.job(job.inputs), complete, base_url))

        return await arun_stages(self._loop(), hear)
