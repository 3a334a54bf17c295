"""ProRefine (Pandita et al., 2025): criticise the opening of an answer, and rewrite the instruction."""

import re
from collections.abc import Generator

from burnish.runtime.chat import calls_in
from burnish.runtime.loop import Answer, Job, Loop, Round, Trajectory
from burnish.runtime.loops.call_review import CRITIC, review_calls
from burnish.runtime.prompts import Step, is_constrained
from burnish.runtime.rules.check import check_draft

_NOTHING_FOUND = re.compile(
    r"\W*(?:none|nothing|ok|no (?:problems?|issues?|errors?)(?: found| so far)?)\W*", re.IGNORECASE
)
CUT_OFF_NOTE = " [...]"
# A call has no steps to write out and no form to keep. Asked for those, a small optimizer repeats the request.
_ON_CALLS = (
    "Write the new instruction, in under 50 words. Tell the assistant each call to make, with its arguments. "
    "If no tool is made for the request, tell it to call no tool, and to say that it cannot help."
)


def prorefine(
    job: Job, *, iterations: int, k: int | None, gate: str, adaptive: bool, continuing: bool, keep_first: bool
) -> Loop:
    """`k` of None never cuts a draft off, which suits a wrapped module whose calls cannot be cut."""
    rounds: list[Round] = []
    instruction = job.prompts["draft"].instruction
    # No schema can hold half a reply, and no chat can end in one.
    continuing = continuing and not (is_constrained(job.prompts["draft"]) or job.prompts["draft"].is_chat)
    finished: dict[str, Answer] = {}  # whole answers by instruction, so that none is asked for twice
    if gate != "none":
        finished[instruction] = first = yield Step("draft", job.inputs)
        rounds.append((yield from _verify(job, first, instruction)))
        if rounds[0].passed:
            return Trajectory(rounds, 0, "passed")

    stopped, written = "iterations", ""
    for i in range(1, iterations + 1):
        if k is None:
            draft = finished.get(instruction) or (yield Step("draft", job.inputs, instruction))
        else:
            cap = k if continuing else i * k
            draft = yield Step("draft", job.inputs, instruction, cap, 0.0, prefix=written, partial=True)
        written = draft.text if continuing and draft.cut_off else ""
        if k is None or not draft.cut_off:
            finished[instruction] = draft
        rounds.append(Round(draft.text, None, instruction=instruction, partial=True))
        if draft.text.strip():
            of_calls = _is_judged_by_calls(job, draft, gate)
            feedback, found_nothing = yield from (_read_calls if of_calls else _read_opening)(job, draft)
            rounds[-1].feedback = feedback
            if found_nothing and (adaptive or (of_calls and gate == "none")):
                stopped = "no_problem"
                break
            instruction = yield from _rewrite(instruction, feedback, _ON_CALLS if of_calls else "")
        if k is not None and not draft.cut_off:
            stopped = "ended"
            break

    final = finished.get(instruction) or (yield Step("draft", job.inputs, instruction, prefix=written))
    if keep_first and gate != "none" and final.text != rounds[0].draft:
        rounds.append((yield from _verify(job, final, instruction)))
        if not rounds[-1].passed:
            return Trajectory(rounds, 0, "kept_first")
    else:
        rounds.append(Round(final.text, final.outputs, instruction=instruction))
    return Trajectory(rounds, len(rounds) - 1, stopped)


def _is_judged_by_calls(job: Job, draft: Answer, gate: str) -> bool:
    """True of a whole turn that has tools, unless the gate rejected one that is only words."""
    if not job.has_tools or draft.outputs is None or draft.cut_off:
        return False
    return gate == "none" or bool(calls_in(draft.outputs["reply"]))


def _read_calls(job: Job, draft: Answer) -> Generator[Step, Answer, tuple[str, bool]]:
    """A review that reaches no score is no approval, and is not acted on."""
    score, review = yield from review_calls(job, draft, instruction=CRITIC)
    return ("", False) if score is None else (review, score >= 0.9)


def _read_opening(job: Job, draft: Answer) -> Generator[Step, Answer, tuple[str, bool]]:
    """The feedback, and whether it found nothing."""
    shown = draft.text + (CUT_OFF_NOTE if draft.cut_off else "")
    said = yield Step("feedback", job.about(shown), partial=draft.cut_off)
    feedback = said.values.get("feedback", "")
    return feedback, bool(_NOTHING_FOUND.fullmatch(feedback))


def _rewrite(instruction: str, feedback: str, request: str) -> Generator[Step, Answer, str]:
    """The next instruction. An empty, cut-off or malformed rewrite keeps the present one."""
    if not feedback:
        return instruction
    rewrite = yield Step("optimizer", {"instruction": instruction, "feedback": feedback}, request=request)
    text = str(rewrite.values.get("new_instruction", "")).removeprefix("Instruction:").strip()
    echoes_the_request = re.search(r"(?m)^Feedback:", text)
    return instruction if rewrite.problem or echoes_the_request or not re.search(r"\w", text) else text


def verified(job: Job) -> Loop:
    """One call and the verdict on it, which changes nothing but lets a cascade doubt it."""
    draft = yield Step("draft", job.inputs)
    judged = yield from _verify(job, draft, None)
    return Trajectory([judged], 0, "passed" if judged.passed else "answered")


def _verify(job: Job, draft: Answer, instruction: str | None) -> Generator[Step, Answer, Round]:
    """Judge a whole answer: by the check where there is one, else by the verifier model."""
    score, message = 0.0, None
    if job.check is not None:
        score, message = yield from check_draft(job, draft)
    elif draft.outputs is not None:
        verdict = yield Step("verifier", job.about(draft.text))
        score = float(verdict.values.get("correct", False))
    return Round(draft.text, draft.outputs, score, score == 1, message, instruction)
