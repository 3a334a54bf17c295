"""A program as a tree of data, and the one driver that runs it: in DSPy, in an export and in the server."""

from collections.abc import Awaitable, Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from burnish.runtime.errors import ModelError, Outage
from burnish.runtime.loop import Answer, Call, Check, Job, Loop, Round, Run, Trajectory
from burnish.runtime.messages import Usage
from burnish.runtime.prompts import Prompt, Step, for_query
from burnish.runtime.rules.check import keeping_musts, with_replies
from burnish.runtime.validators import Validators, validated

Asked = TypeVar("Asked")
Steps = Generator[tuple[Job, Step], Answer, Trajectory]


@dataclass(frozen=True)
class Plan:
    """A loop, with its settings, its prompts by role, the user's code that it needs, and the programs that it runs."""

    loop: Callable[..., Loop]
    settings: Mapping[str, Any]
    prompts: Mapping[str, Prompt]
    check: Check | None = None
    validators: Validators = field(default_factory=dict)
    parts: tuple["Plan", ...] = ()

    def offering(self, labels: Mapping[str, list[Any]]) -> "Plan":
        return replace(self, prompts={**self.prompts, "draft": replace(self.prompts["draft"], offered=dict(labels))})


def steps_of(
    plan: Plan,
    inputs: dict[str, Any],
    outages: tuple[type[Exception], ...] = (Outage, ModelError),
    place: tuple[int, ...] = (),
    replies: dict[str, str] | None = None,
) -> Steps:
    """Every model call that a plan and its parts make for one query, each with the job that it belongs to.

    One of the `outages`, thrown in at a step, ends only the optional part that the step is in.
    """
    replies = {} if replies is None else replies  # the parts share them, so that no question is asked twice
    job = Job(inputs, for_query(plan.prompts, inputs), with_replies(plan.check, replies), len(plan.parts), place)
    loop = plan.loop(job, **plan.settings)
    loop = loop if place else keeping_musts(job, loop)
    calls: list[Call] = []
    unfinished: set[str] = set()
    result: Any = None
    while True:
        try:
            effect = loop.send(result)
        except StopIteration as end:
            path: Trajectory = end.value
            return replace(path, calls=calls, cut_off=path.answer.draft in unfinished, replies=replies)
        if isinstance(effect, Run):
            survivable = outages if effect.optional else ()
            try:
                part = plan.parts[effect.part].offering(effect.offered)
                result = yield from steps_of(part, inputs, outages, (*place, effect.part), replies)
            except survivable as error:
                result = Trajectory([Round("", None)], 0, "outage", [Call("draft", Usage(usd=0), "outage", str(error))])
            text = result.answer.draft
        else:
            result = validated((yield job, effect), plan.validators, effect)
            text = result.text
        calls += result.calls
        if result.cut_off:
            unfinished.add(text)
        else:
            unfinished.discard(text)


def drive(steps: Generator[Asked, Any, Trajectory], ask: Callable[[Asked], Any]) -> Trajectory:
    """Answer each step with `ask`, until there is none. An error of `ask` is raised where the step was asked for."""
    resume: Callable[[Any], Asked] = steps.send
    result = None
    while True:
        try:
            asked = resume(result)
        except StopIteration as end:
            path: Trajectory = end.value
            return path
        try:
            resume, result = steps.send, ask(asked)
        except Exception as error:  # noqa: BLE001 (it is raised again inside the steps)
            resume, result = steps.throw, error


async def adrive(steps: Generator[Asked, Any, Trajectory], ask: Callable[[Asked], Awaitable[Any]]) -> Trajectory:
    """`drive`, for callers in an event loop."""
    resume: Callable[[Any], Asked] = steps.send
    result = None
    while True:
        try:
            asked = resume(result)
        except StopIteration as end:
            path: Trajectory = end.value
            return path
        try:
            resume, result = steps.send, await ask(asked)
        except Exception as error:  # noqa: BLE001 (it is raised again inside the steps)
            resume, result = steps.throw, error
