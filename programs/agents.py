"""A chat program as a model that any agent can use, and so as a way to refine each step before it acts."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

import dspy
from dspy.utils.exceptions import AdapterParseError

from burnish.models.metered import MeteredBackend
from burnish.models.model import Model
from burnish.runtime.chat import calls_in
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check, Trajectory
from burnish.runtime.messages import Reply, Request, text_of, turn
from burnish.signatures.fields import CHAT, is_chat

FINAL_TOOL = "submit"  # dspy.ReAct's way to give its outputs, which acts on nothing


def reply_of(path: Trajectory) -> Reply:
    """A chat program's turn as a model's reply, with the cost of every call behind it."""
    if path.outputs is None:
        last = path.calls[-1]
        problem = last.problem if last.problem in ("overflow", "refused", "failed", "thinking") else None
        return Reply(turn("assistant", ""), usage=path.usage, problem=problem, cause=last.cause)
    return Reply(path.outputs["reply"], "length" if path.cut_off else "stop", path.usage)


def as_model(program: Any, on_turn: Callable[[Trajectory], None] = lambda path: None) -> Model:
    """A `dspy.LM` that answers each request with a chat program."""
    if not is_chat(program.signature):
        raise InputError('Only a program with the signature "chat" can stand in for a model.')
    lead = program.leaves()[-1]
    draft, own = lead.prompts()["draft"], lead.lm_for("draft")

    def ask(request: Request) -> Reply:
        given = {"max_tokens": request.max_tokens, "temperature": request.temperature}
        # One that the program would send anyway is left to it, so that a first draft is the plain call on the ledger.
        settings: dict[str, Any] = {name: value for name, value in given.items() if value != getattr(draft, name)}
        if schema := request.schema:
            settings["response_format"] = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        inputs = {"messages": request.messages, "tools": request.tools, "settings": request.options | settings}
        with dspy.context(trace=None, usage_tracker=None, callbacks=[]):
            path = program.answer(inputs, draw=request.sample).trajectory
        on_turn(path)
        return reply_of(path)

    backend = cast(MeteredBackend, SimpleNamespace(ask=ask))
    calls_tools = own is None or own.supports_function_calling
    return Model(getattr(own, "model", program.method), backend, calls_tools=calls_tools, greedy=False)


def _written_calls(agent: Any, said: Any) -> list[tuple[str, Any]]:
    """The calls in a turn's text, where the agent's adapter has the model write them there."""
    for predictor in agent.predictors():
        with contextlib.suppress(AdapterParseError, ValueError):
            values = dspy.settings.adapter.parse(predictor.signature, text_of(said)).values()
            return [(call.name, call.args) for it in values if isinstance(it, dspy.ToolCalls) for call in it.tool_calls]
    return []


def on_steps(program: Any, inputs: dict[str, Any], check: Check | None) -> Any:
    """The same program, with the same critics, on each of an agent's turns. `check` sees the agent's final outputs."""

    def check_step(_: dict[str, Any], outputs: dict[str, Any]) -> Any:
        final: Any = dict(calls_in(outputs["reply"]) or _written_calls(program, outputs["reply"])).get(FINAL_TOOL)
        is_whole = isinstance(final, dict) and final.keys() >= program.signature.output_fields.keys()
        return check(inputs, final) if check and is_whole else True

    parts = [on_steps(part, inputs, check) for part in program.parts()]
    lms = program.lms | {"task": program.lm_for("draft")}
    twin = program.assemble(CHAT, parts, check=check_step, lms=lms, **program.settings.values)
    twin.draft_step.config = {"temperature": program.prompts()["draft"].temperature}
    for role, step in program.steps().items():
        if role not in ("draft", "refine"):
            setattr(twin, f"{role}_step", step)
    return twin


class ToolUses:
    """Names each use of a tool in one run of an agent, so that every run on the same query gives it the same name."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        self._inputs, self._uses = inputs, Counter[str]()

    def next(self, tool: str, arguments: Any) -> str:
        call = json.dumps([self._inputs, tool, arguments], sort_keys=True)
        self._uses[call] += 1
        return f"{call} {self._uses[call]}"
