"""SELF-REFINE (Madaan et al., 2023): draft, give feedback, rewrite, and return the best draft."""

import re
from collections.abc import Generator
from dataclasses import replace

from burnish.runtime.loop import Answer, Job, Loop, Round, Trajectory, best_round
from burnish.runtime.loops.call_review import review_calls
from burnish.runtime.prompts import HISTORY, Step
from burnish.runtime.rules.check import check_draft

Verdict = tuple[float, bool]  # a score, and whether it passes

GENERIC_FEEDBACK = "This answer could be better."


def self_refine(
    job: Job, *, iterations: int, feedback: str, critic: str, threshold: float | None, history: int | None
) -> Loop:
    """`feedback` and `history` change only what the rewriter sees. With a `history` of 0, that is no draft."""
    rounds: list[Round] = []
    asked: list[Step] = []
    first = draft = yield Step("draft", job.inputs)
    while True:
        earlier = next((item for item in rounds if item.draft == draft.text), None)
        rounds.append(replace(earlier) if earlier else (yield from _criticise(job, draft, first, critic, threshold)))
        if rounds[-1].passed:
            return Trajectory(rounds, best_round(rounds), "passed")
        if len(rounds) > iterations:
            return Trajectory(rounds, best_round(rounds), "iterations")

        shown = [[item.as_turn(job), _worded(item, feedback)] for item in rounds]
        if history == 0:
            shown = [["", note] for note in dict.fromkeys(note for _, note in shown)]
        for keep in range(min(history or len(shown), len(shown)), 0, -1):
            step = Step("refine", {**job.inputs, HISTORY: shown[-keep:]})
            if step in asked:
                return Trajectory(rounds, best_round(rounds), "repeated")
            asked.append(step)
            draft = yield step
            if draft.problem != "overflow":
                break
        else:
            return Trajectory(rounds, best_round(rounds), "overflow")


def _worded(item: Round, style: str) -> str:
    return {"actionable": item.feedback or "", "generic": GENERIC_FEEDBACK, "none": ""}[style]


def _criticise(
    job: Job, draft: Answer, first: Answer, critic: str, threshold: float | None
) -> Generator[Step, Answer, Round]:
    """Score a draft by the check, the model or both. With both, each must pass, and the scores are averaged."""
    verdicts: list[Verdict] = []
    notes: list[str] = []
    if critic != "model" or draft.outputs is None:
        score, message = yield from check_draft(job, draft)
        verdicts.append((score, score >= (threshold if threshold and critic == "check" else 1)))
        notes.append(message)
    if critic != "check" and draft.outputs is not None:
        verdict, note = yield from _review(job, draft, first, threshold or 0.9)
        verdicts += verdict
        notes.append(note)
    return Round(
        draft.text,
        draft.outputs,
        sum(score for score, _ in verdicts) / len(verdicts) if verdicts else None,
        all(passed for _, passed in verdicts) if verdicts else None,
        " ".join(dict.fromkeys(note for note in notes if note)),
    )


def _review(
    job: Job, draft: Answer, first: Answer, threshold: float
) -> Generator[Step, Answer, tuple[list[Verdict], str]]:
    """The model's verdict, if it gave one, and its feedback. Named aspects are reviewed even where there are tools."""
    aspects = [item for item in job.prompts["feedback"].outputs if "maximum" in item.schema]
    if job.has_tools and [item.name for item in aspects] == ["score"]:
        mark, note = yield from review_calls(job, draft, first=first, scale=aspects[0].schema["maximum"])
        marks = [float(draft is first) if mark is None else mark]  # with no score, the first draft stands
    else:
        said = yield Step("feedback", job.about(draft.text))
        note = said.text.strip() if len(aspects) > 1 else said.values.get("feedback", "")
        # In a review that was cut off before its score, "a rating of 4" is about something else.
        reached = [item for item in aspects if not said.cut_off or re.search(rf"(?i){item.label}\W*\d", said.text)]
        marks = [said.values[item.name] / item.schema["maximum"] for item in reached if item.name in said.values]
    if not marks:
        return [], note
    score = sum(marks) / len(marks)
    return [(score, len(marks) == len(aspects) and score >= threshold - 1e-9)], note
