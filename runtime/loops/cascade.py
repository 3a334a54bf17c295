"""A cascade: cheap stages answer first, and a query goes to the last stage only when in doubt."""

from collections import Counter
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from burnish.runtime.loop import Check, Round, Trajectory, apply_check
from burnish.runtime.loops.sampling import ballot_of
from burnish.runtime.prompts import as_text

ESCALATED = "escalated"


@dataclass(frozen=True)
class Opinion:
    """A stage's answer to a query. It has no `ballot` if it is in doubt; `length` counts the query and the reply."""

    path: Trajectory
    answer: Round
    ballot: str | None
    length: int


# It yields the number of the stage that it wants to hear.
Stages = Generator[int, Opinion, Trajectory]


def opinion_of(
    path: Trajectory, inputs: dict[str, Any], outputs: Iterable[str], check: Check | None, compare: str
) -> Opinion:
    """An answer is in doubt if it cannot be read, if it fails the check, or if its own verifier or critic said no.

    Only the task's `outputs` are kept, since some stages add their reasoning.
    """
    answer = path.rounds[path.chosen]
    answer = replace(answer, outputs=answer.outputs and {name: answer.outputs[name] for name in outputs})
    if answer.outputs is None or check:  # also where the stage's own judge passed it: that may have been a model
        score, message = apply_check(check or (lambda *_: 0), inputs, answer.outputs)
        answer = answer if score == 1 else replace(answer, passed=False, feedback=message)
    ballot = None if answer.passed is False or answer.outputs is None else ballot_of(answer.outputs, compare)
    return Opinion(path, answer, ballot, sum(len(as_text(value)) for value in inputs.values()) + len(answer.draft))


def cascade(stages: int, *, agree: int, short: int | None = None, share: float | None = None) -> Stages:
    """Answer as soon as `agree` cheap stages give one answer that is not in doubt.

    The first stage is believed alone if query and reply are within `short` characters, or its score is `share` or more.
    """
    heard: list[Opinion] = []
    votes: Counter[str] = Counter()
    for stage in range(stages - 1):
        heard.append(said := (yield stage))
        if said.ballot is not None:
            votes[said.ballot] += 1
            easy = (short and said.length <= short) or (share and (said.answer.score or 0) >= share)
            if votes[said.ballot] >= agree or (easy and stage == 0):
                return _joined(heard, stage, "agreed" if stage else "accepted")
        if max(votes.values(), default=0) + stages - 2 - stage < agree:
            break
    heard.append((yield stages - 1))
    readable = [index for index, said in enumerate(heard) if said.answer.outputs is not None]
    return _joined(heard, readable[-1] if readable else len(heard) - 1, ESCALATED)


def _joined(heard: Sequence[Opinion], chosen: int, stopped: str) -> Trajectory:
    """One round for each stage that was heard."""
    calls = [call for said in heard for call in said.path.calls]
    return Trajectory([said.answer for said in heard], chosen, stopped, calls)


def run_stages(loop: Stages, hear: Callable[[int], Opinion]) -> Trajectory:
    try:
        stage = next(loop)
        while True:
            stage = loop.send(hear(stage))
    except StopIteration as stop:
        trajectory: Trajectory = stop.value
        return trajectory


async def arun_stages(loop: Stages, hear: Callable[[int], Awaitable[Opinion]]) -> Trajectory:
    try:
        stage = next(loop)
        while True:
            stage = loop.send(await hear(stage))
    except StopIteration as stop:
        trajectory: Trajectory = stop.value
        return trajectory
