"""What every loop shares. A loop is a generator: it yields steps, receives answers, and does no I/O."""

import numbers
import re
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from burnish.runtime.chat import calls_in, turn_text
from burnish.runtime.constraints import is_closed
from burnish.runtime.messages import Reply, Usage, turn
from burnish.runtime.prompts import TOOL_CALLS, Prompt, Step, asked_outputs, task_and_input
from burnish.runtime.replies.parsing import faults, parse

Check = Callable[[dict[str, Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class Call:
    """The cost of one model call, and what was wrong with its reply, if anything: in a word, and its `cause`."""

    role: str
    usage: Usage
    problem: str | None = None
    cause: str = ""

    @property
    def tokens(self) -> float:
        return self.usage.tokens

    @property
    def usd(self) -> float | None:
        return self.usage.usd


@dataclass(frozen=True)
class Answer:
    """A step's reply, parsed. `values` may lack fields; `outputs` is None unless it has them all.

    `fault` says, in words for the model, what the outputs' types have against the reply.
    """

    text: str
    values: dict[str, Any]
    outputs: dict[str, Any] | None
    calls: list[Call]
    cut_off: bool = False
    problem: str | None = None
    fault: str = ""


@dataclass
class Round:
    """One draft, and what was said of it. `passed` is the verdict of whoever judged it.

    An `unsure` one is a guess at a query that is like none that its program learned from.
    """

    draft: str
    outputs: dict[str, Any] | None
    score: float | None = None
    passed: bool | None = None
    feedback: str | None = None
    instruction: str | None = None
    partial: bool = False
    unsure: bool = False

    def as_turn(self, job: "Job") -> Any:
        """The draft as a rewriter is shown it. In a chat that is the model's own turn, with its calls."""
        if self.outputs and job.prompts["draft"].is_chat:
            return self.outputs["reply"]
        return self.draft.strip() or "(no answer)"


@dataclass
class Trajectory:
    """How a program reached its answer, `rounds[chosen]`, and why it `stopped`.

    The driver fills in its `calls`, whether the answer was `cut_off` before its end, a model's `replies` to the
    check's questions, and why the answer is `withheld`, if it breaks a `must` rule. It then has no `outputs`.
    `likely` has each output's best few classes, where the program ranks them.
    """

    rounds: list[Round]
    chosen: int
    stopped: str
    calls: list[Call] = field(default_factory=list)
    cut_off: bool = False
    replies: dict[str, str] = field(default_factory=dict)
    withheld: str = ""
    likely: Mapping[str, list[Any]] = field(default_factory=dict)

    @property
    def answer(self) -> Round:
        return self.rounds[self.chosen]

    @property
    def outputs(self) -> dict[str, Any] | None:
        return None if self.withheld else self.answer.outputs

    @property
    def usage(self) -> Usage:
        return Usage.total(call.usage for call in self.calls)

    @property
    def tokens(self) -> float:
        return self.usage.tokens

    @property
    def usd(self) -> float | None:
        return self.usage.usd


@dataclass(frozen=True)
class Run:
    """A loop's request to run the program that is its part of this number. The part's Trajectory comes back.

    If the part is `optional` and its model is down, that has no answer, and the loop goes on.
    Its model is `offered` only these labels, for the outputs that are named.
    """

    part: int
    optional: bool = False
    offered: Mapping[str, list[Any]] = field(default_factory=dict)


Loop = Generator[Step | Run, Any, Trajectory]


@dataclass(frozen=True)
class Job:
    """One row's inputs, with the prompts, the check and the number of `parts` that a loop may use. It holds no label.

    `place` has the numbers of the parts that lead to this loop from the whole program.
    """

    inputs: dict[str, Any]
    prompts: Mapping[str, Prompt]
    check: Check | None = None
    parts: int = 0
    place: tuple[int, ...] = ()

    @property
    def has_tools(self) -> bool:
        """Whether the row is a chat whose next turn may call tools."""
        return self.prompts["draft"].is_chat and bool(self.inputs["tools"])

    def about(self, draft: str) -> dict[str, str]:
        """What a critic or a verifier is shown."""
        task, given = task_and_input(self.prompts["draft"], self.inputs)
        return {"task": task, "input": given, "draft": draft}


class BadCheckResult(ValueError):
    """A check returned something that is no verdict."""


def apply_check(check: Check | None, inputs: dict[str, Any], outputs: dict[str, Any] | None) -> tuple[float, str]:
    """A check's score and message. A reply that could not be read fails without being shown to it."""
    if outputs is None:
        return 0.0, "The reply was not in the form that was asked for."
    result = check(dict(inputs), dict(outputs)) if check else True
    score, message = result if isinstance(result, tuple | list) and len(result) == 2 else (result, "")
    if hasattr(score, "item"):
        score = score.item()
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        name, rule = getattr(check, "__name__", "function"), "a bool, a score from 0 to 1, or (score, message)"
        raise BadCheckResult(f"The check {name} returned {result!r:.200}, but a check must return {rule}.")
    return float(score), str(message or ("" if score == 1 else "The answer does not meet the requirements."))


def best_round(rounds: list[Round]) -> int:
    """The best-scored readable draft, the earliest on a tie. With no score to go by, the last one."""
    readable = [index for index, item in enumerate(rounds) if item.outputs is not None] or [0]
    scored = [index for index in readable if rounds[index].score is not None]
    return max(scored, key=lambda index: rounds[index].score or 0.0) if scored else readable[-1]


def _continued(prefix: str, rest: str) -> str:
    """A chat reply never opens with a space, so the one between two words is put back."""
    between_words = re.search(r"[^\s(\[{$/-]\Z", prefix[-1:]) and rest[:1].isalnum()
    inside_number = re.search(r"\d[.,]?\Z", prefix[-2:]) and rest[:1].isdigit()
    return f"{prefix} {rest}" if between_words and not inside_number else prefix + rest


def _opening(reply: Reply, words: int) -> Reply:
    """A turn as far as its first words, which is all of it unless a call comes after those."""
    said = reply.text.split()
    if not (reply.tool_calls and said[words:]):
        return reply
    return replace(reply, message=turn("assistant", " ".join(said[:words])), stop="length")


def _with_calls(prompt: Prompt, values: dict[str, Any], reply: Reply) -> dict[str, Any]:
    """The outputs of a turn that may call tools. Beside a call, its text may be missing."""
    if prompt.is_chat:
        return {"reply": reply.message} if reply.text.strip() or reply.tool_calls else {}
    calls = [{"name": name, "args": given} for name, given in calls_in(reply.message)]
    blank = {item.name: "" for item in prompt.outputs if calls and item.schema == {"type": "string"}}
    return blank | values | {item.name: {"tool_calls": calls} for item in prompt.outputs if item.form == TOOL_CALLS}


def read_answer(prompts: Mapping[str, Prompt], step: Step, reply: Reply) -> Answer:
    """Parse the reply to a step. One that cannot be read is an outcome, with its text kept."""
    lead = prompts["draft" if step.role == "refine" else step.role]
    # A label of the task's is an answer even where it was not offered.
    pairs = zip([item for item in lead.outputs if not item.form], asked_outputs(lead), strict=True)
    fields = [own if own is asked or is_closed(own.schema) else asked for own, asked in pairs]
    if lead.is_chat and step.inputs["tools"] and step.max_tokens:
        reply = _opening(reply, step.max_tokens)
    text = _continued(step.prefix, reply.text)
    values = {} if reply.problem or not fields else parse(fields, text)
    if len(fields) < len(lead.outputs) and not reply.problem:
        text, values = turn_text(reply.message), _with_calls(lead, values, reply)
    outputs = values if len(values) == len(lead.outputs) else None
    problem = reply.problem
    if step.partial and step.role == "draft":
        problem = None if problem == "thinking" else problem
    elif problem is None and (reply.cut_off or outputs is None):
        problem = "cut_off" if reply.cut_off else "unparseable" if text.strip() else "empty"
    fault = faults(fields, text) if problem == "unparseable" else ""
    call = Call(step.role, reply.usage, problem, fault or reply.cause)
    return Answer(text, values, outputs, [call], reply.cut_off, problem, fault)
