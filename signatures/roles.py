"""The signatures of the roles around a task. They are short, because every word is paid for on every call."""

import functools
import re
from typing import Any, Literal

import dspy
import pydantic

from burnish.runtime.errors import InputError
from burnish.runtime.loops.call_review import CRITIC
from burnish.runtime.prompts import HISTORY, Field
from burnish.signatures.fields import is_chat

PromptRole = Literal["draft", "feedback", "refine", "optimizer", "verifier", "notes"]

# Thoughts in these tags are taken out of every reply, so the user never sees them.
_THINK_FIRST = "First think step by step, between <think> and </think>."


def _role(instruction: str, inputs: str, **outputs: tuple[Any, Any]) -> Any:
    return dspy.Signature({name: (str, dspy.InputField()) for name in inputs.split()} | outputs, instruction)


def _output(kind: Any = str, description: str = "", *, request: str = "", **bounds: int) -> tuple[Any, Any]:
    """`request` ends the turn. Without one, a small model does the task that it was shown, and not its role."""
    info = dspy.OutputField(desc=description, **bounds) if description else dspy.OutputField(**bounds)
    info.json_schema_extra["saved_request"] = request
    return kind, info


@functools.lru_cache(maxsize=64)
def critique(aspects: tuple[tuple[str, str], ...], scale: int) -> Any:
    """SELF-REFINE's critic: feedback, then one score or a score for each aspect."""
    scores: dict[str, tuple[Any, Any]] = {}
    for name, description in aspects or (("score", ""),):
        key = re.sub(r"\W+", "_", name.strip().lower()).strip("_")
        if not key.isidentifier() or key in ("task", "input", "draft", "feedback", *scores):
            raise InputError(f'An aspect cannot be called "{name}". Give it another name.')
        scores[key] = _output(int, description, ge=0, le=scale)
    # Each label has its range beside it, or a small model answers an aspect's description in words and gives no score.
    marks = "".join(f', then "{Field(key, {}).label}:" and 0 to {scale}' for key in scores)
    request = f'Review that draft, and do not redo it. Write "Feedback:" and where its worst fault is{marks}.'
    if len(scores) > 1:
        request += " A score is a number, with no words after it."
    return _role(CRITIC, "task input draft", feedback=_output(str, "one or two sentences", request=request), **scores)


@functools.lru_cache(maxsize=64)
def rewrite(task: Any) -> Any:
    """SELF-REFINE's rewriter. Its instruction follows each piece of feedback in the draft's conversation."""
    with_history = task.append(HISTORY, dspy.InputField(), type_=list[list[str]])
    return with_history.with_instructions("Try again, and mend that." if is_chat(task) else "Write a better answer.")


@functools.lru_cache(maxsize=64)
def with_reasoning(task: Any) -> Any:
    if "reasoning" in task.fields or task.instructions.endswith(_THINK_FIRST):
        return task
    if is_chat(task):
        return task.with_instructions(f"{task.instructions}\n{_THINK_FIRST}")
    return task.prepend("reasoning", dspy.OutputField(desc="think step by step"), type_=str)


OPENING_CRITIQUE = _role(
    "The draft may be cut off at [...]; that is no fault. You review how another writer goes about a task. "
    "Do not solve the task. If nothing is wrong, reply: none",
    "task input draft",
    feedback=_output(
        request="In one or two sentences: which step does that draft skip or get wrong, and how should it be done? "
        "Do not give the answer."
    ),
)
OPTIMIZE = _role(
    "Rewrite the instruction so that following it avoids the fault in the feedback. "
    "Reply with only the new instruction.",
    "instruction feedback",
    new_instruction=_output(
        request="Write the new instruction, in under 50 words. First say what steps to write out. "
        "Then repeat, word for word, what the old one says of the answer's form."
    ),
)
# Asked for a bare yes or no, a small model gives nearly every draft the same verdict.
VERIFY = _role(
    "Is the draft a correct answer to the task? It often is not, so check it.",
    "task input draft",
    reasoning=_output(str, "your own working, in one line"),
    correct=_output(
        bool, request='Work it out yourself in one line, and compare. End with "Correct: yes" or "Correct: no".'
    ),
)
QUESTION = _role(
    "Answer the question about the draft.",
    "input draft question",
    reasoning=_output(str, "why, in one line"),
    answer=_output(bool, request='Say why in one line. End with "Answer: yes" or "Answer: no".'),
)
_LIMITS: dict[str, Any] = {
    f"{side}_{unit}": (int | None, None) for unit in ("words", "sentences", "items") for side in ("min", "max")
}
READ_RULES = _role(
    "List the limits that the request sets on its answer, and the exact words that the answer must or must not use. "
    "Items are bullet points. Leave out whatever it does not state. Do not answer the request.",
    "request",
    rules=_output(pydantic.create_model("Rules", **_LIMITS, required=(list[str], []), forbidden=(list[str], []))),
)
TAKE_NOTES = _role(
    "You are reading a long text in pieces, and will forget the old ones. "
    "Ask yourself what the new text changes "
    "or implies for the goal. Write each note on one line: a short question, then its answer. "
    "If there is nothing "
    "to note, reply: none",
    "goal read_so_far new_text",
    notes=_output(),
)
JUDGE = _role(
    "Rate how well the answer meets the criteria.",
    "criteria input answer",
    score=_output(Literal[tuple(range(11))]),  # closed, so that the server is held to it
)
FIND_RULES = _role(
    "The feedback is on answers to the task. "
    "For each fault that recurs, write one short general rule on its own "
    "line, at most three. Mention no particular input.",
    "task feedback",
    rules=_output(
        request="Do not do that task. List up to three short rules that would avoid such feedback on any input. "
        "Reply with only the list."
    ),
)
GENERALISE = _role(
    "The lessons come from single inputs. "
    "Write one short instruction that keeps every requirement of the present "
    "one and adds what the lessons share. Mention no particular input. Reply with only the new instruction.",
    "instruction lessons",
    new_instruction=_output(
        request="Write the new instruction, in under 60 words, and do not carry it out. Keep all that the old one "
        "asks, word for word. Then say how to avoid such faults on any input."
    ),
)
