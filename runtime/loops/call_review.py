"""The critic of a turn that has tools, which both loops use."""

from collections.abc import Generator

from burnish.runtime.chat import calls_in
from burnish.runtime.loop import Answer, Job
from burnish.runtime.prompts import Field, Step
from burnish.runtime.replies.parsing import parse
from burnish.runtime.rules.tools import call_faults

CRITIC = "Review the draft against the task. Say what is wrong and how to mend it, without writing the answer."
# Asked only for a review, a small critic approves a call to a tool that is made for something else.
_QUESTIONS = """Check that draft, which is often wrong. Answer in a few words each.
1. What does the user want?
2. What does the nearest tool's description say that it does? Is that the very thing? \
If not, the right turn calls no tool.
3. Which values did the user give? Does the draft call a tool that does not fit, or lack a call or a value?
Then write "Feedback:" and the calls to make, with their arguments, or that none is needed. \
End with "Score: {scale}" if the draft does that already, or "Score: 0"."""


def review_calls(
    job: Job, draft: Answer, *, first: Answer | None = None, scale: int = 10, instruction: str | None = None
) -> Generator[Step, Answer, tuple[float | None, str]]:
    """A score from 0 to 1, if the critic reached one, and the whole review.

    The critic is not asked about calls that break their schemas, or about a turn that makes none, unless that would
    replace the calls of the `first` draft. Such words may be only a reply to the critic.
    """
    faults, calls = call_faults(job.inputs, draft.values["reply"]), calls_in(draft.values["reply"])
    if faults or not (calls or (first and calls_in(first.values.get("reply", {})))):
        return float(not faults), faults
    shown = draft.text if calls else f"{draft.text}\nCalls no tool."
    said = yield Step("feedback", job.about(shown), instruction, request=_QUESTIONS.format(scale=scale))
    mark = Field("score", {"type": "integer", "minimum": 0, "maximum": scale})
    score = None if said.cut_off else parse([Field("feedback", {"type": "string"}), mark], said.text).get("score")
    return None if score is None else score / scale, said.text.strip()
