"""The programs that refine nothing: one call, best-of-n by the check, and majority vote."""

import json
from collections import Counter
from typing import Any

from burnish.runtime.chat import same_calls_key
from burnish.runtime.constraints import is_label, listed_labels
from burnish.runtime.loop import Job, Loop, Round, Trajectory, best_round
from burnish.runtime.prompts import Field, Step, as_text
from burnish.runtime.replies.amounts import final_amount
from burnish.runtime.replies.answers import normal_text, stated_answer
from burnish.runtime.replies.choices import final_choice
from burnish.runtime.rules.check import check_draft


def direct(job: Job) -> Loop:
    """One call."""
    draft = yield Step("draft", job.inputs)
    return Trajectory([Round(draft.text, draft.outputs)], 0, "answered")


def _draw(job: Job, index: int, temperature: float) -> Step:
    # The first draw is the plain call, so that sampling can only add to it.
    return Step("draft", job.inputs, temperature=temperature if index else None, sample=index)


def best_of_n(job: Job, *, samples: int, temperature: float) -> Loop:
    """Draw until the check passes, at most `samples` times, and return the best."""
    assert job.check is not None
    rounds = []
    for index in range(samples):
        draft = yield _draw(job, index, temperature)
        score, message = yield from check_draft(job, draft)
        rounds.append(Round(draft.text, draft.outputs, score, score == 1, message))
        if score == 1:
            return Trajectory(rounds, index, "passed")
    return Trajectory(rounds, best_round(rounds), "samples")


def ballot_of(job: Job, outputs: dict[str, Any], compare: str) -> str:
    """What a draft votes for: its final number, its choice, or its text. Labels in a list count in any order."""
    task = job.prompts["draft"]
    if job.has_tools:
        return same_calls_key(outputs["reply"], job.inputs["tools"])

    def voted(item: Field, value: Any) -> Any:
        if is_label(item.schema):
            return value
        if isinstance(value, list) and listed_labels(item.schema):
            return sorted(value, key=as_text) if len(set(value)) == len(value) else value  # one that repeats has order
        text = item.shown(value)
        found = final_amount(text) if compare == "number" else final_choice(text) if compare == "choice" else None
        return normal_text(stated_answer(text) or text) if found is None else str(found)

    answers = [item for item in task.outputs if item.name != "reasoning" and item.name in outputs]
    return json.dumps([voted(item, outputs[item.name]) for item in answers])


def vote(job: Job, *, samples: int, temperature: float, compare: str) -> Loop:
    """Draw up to `samples` times, and return the commonest answer; the earliest wins a tie."""
    rounds: list[Round] = []
    votes: Counter[str] = Counter()
    first: dict[str, int] = {}
    for index in range(samples):
        draft = yield _draw(job, index, temperature)
        rounds.append(Round(draft.text, draft.outputs))
        if draft.outputs is not None:
            ballot = ballot_of(job, draft.outputs, compare)
            votes[ballot] += 1
            first.setdefault(ballot, index)
        lead, runner_up, *_ = [*sorted(votes.values(), reverse=True), 0, 0]
        if lead - runner_up > samples - len(rounds):
            break
    chosen = first[votes.most_common(1)[0][0]] if votes else 0
    return Trajectory(rounds, chosen, "samples" if len(rounds) == samples else "majority")
