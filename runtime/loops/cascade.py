"""A cascade: cheap stages answer first, and a query goes to the last stage only when in doubt."""

from collections import Counter
from dataclasses import replace
from typing import Any

from burnish.runtime.loop import Job, Loop, Round, Run, Trajectory, apply_check
from burnish.runtime.loops.sampling import ballot_of
from burnish.runtime.prompts import as_text

ESCALATED = "escalated"


def cascade(
    job: Job,
    *,
    agree: int,
    compare: str,
    short: int | None = None,
    share: float | None = None,
    offer: int | None = None,
) -> Loop:
    """Answer as soon as `agree` cheap stages give one answer that is not in doubt. The stages are the job's parts.

    The first stage is believed alone if query and reply are within `short` characters, or its score is `share` or more.
    The last stage is offered only the `offer` classes that a cheap stage found likeliest.
    """
    rounds: list[Round] = []
    votes: Counter[str] = Counter()
    offered: dict[str, list[Any]] = {}
    last = job.parts - 1
    for stage in range(last):
        path = yield Run(stage, optional=True)
        rounds.append(answer := judged(job, path))
        offered |= {name: labels[:offer] for name, labels in path.likely.items() if offer and len(labels) > offer}
        if answer.outputs is not None and answer.passed is not False and not (path.cut_off or answer.unsure):
            votes[ballot := ballot_of(job, answer.outputs, compare)] += 1
            easy = (short and length_of(job, answer) <= short) or (share and (answer.score or 0) >= share)
            if votes[ballot] >= agree or (easy and stage == 0):
                return Trajectory(rounds, stage, "agreed" if stage else "accepted")
        if max(votes.values(), default=0) + last - 1 - stage < agree:
            break
    rounds.append(judged(job, (yield Run(last, offered=offered))))
    readable = [index for index, item in enumerate(rounds) if item.outputs is not None]
    return Trajectory(rounds, readable[-1] if readable else len(rounds) - 1, ESCALATED)


def judged(job: Job, path: Trajectory) -> Round:
    """A stage's answer, without any reasoning that the stage added. It has not passed if it fails the check."""
    answer, names = path.answer, [item.name for item in job.prompts["draft"].outputs]
    answer = replace(answer, outputs=answer.outputs and {name: answer.outputs[name] for name in names})
    # The check is applied also where the stage's own judge passed the answer, since that may have been a model.
    score, message = apply_check(job.check, job.inputs, answer.outputs)
    return answer if score == 1 else replace(answer, passed=False, feedback=message)


def length_of(job: Job, answer: Round) -> int:
    return sum(len(as_text(value)) for value in job.inputs.values()) + len(answer.draft)
