"""One call of a program: it answers the loop's steps, and builds the prediction and the trace."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import dspy
from dspy.dsp.utils.settings import main_thread_config

from burnish.programs.adapter import ADAPTER, Exchange, typed_outputs
from burnish.programs.agents import on_steps
from burnish.programs.wrapped import Hinted, ModuleRun
from burnish.runtime.chat import chat_inputs
from burnish.runtime.errors import InputError, ModelError, Outage
from burnish.runtime.loop import Answer, Check, Job, Trajectory
from burnish.runtime.loops.sampling import direct
from burnish.runtime.plan import Plan, steps_of
from burnish.runtime.prompts import Step
from burnish.runtime.threads import in_thread
from burnish.signatures.fields import is_chat, to_plain


@dataclass
class _Asked:
    """A step, the program and job that asked for it, and what came of it. `prediction` is a wrapped module's own."""

    program: Any
    job: Job
    step: Step
    trace: list[Any] = field(default_factory=list)
    answer: Answer = field(init=False)
    prediction: Any = None

    @property
    def drafts(self) -> bool:
        return self.step.role in ("draft", "refine")


def given_inputs(signature: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """A signature's inputs, in its order, with defaults for those left out."""
    if is_chat(signature):
        return chat_inputs(inputs)
    fields = signature.input_fields
    if missing := [name for name, info in fields.items() if name not in inputs and info.is_required()]:
        raise InputError(f"Missing input: {', '.join(missing)}. This program takes: {', '.join(fields)}.")
    return {
        name: inputs[name] if name in inputs else info.get_default(call_default_factory=True)
        for name, info in fields.items()
    }


class Query:
    """All that changes during one call of a program, so that the program is safe to share.

    Another `draw` shares no reply with the first, and an `oracle` stands in for the check.
    """

    def __init__(self, program: Any, inputs: dict[str, Any], draw: int = 0, oracle: Check | None = None) -> None:
        self._program, self._draw = program, draw
        self._inputs = given_inputs(program.signature, inputs)
        self._done: list[_Asked] = []
        if oracle is None and any(leaf.reads_labels(leaf.settings.values) for leaf in program.leaves()):
            raise InputError("The oracle gate reads labels, so it runs only in an ablation. Use gate=verifier.")
        plain = {name: to_plain(value) for name, value in self._inputs.items()}
        plan, self._stepwise = program.plan(), None
        if oracle:
            plan = replace(plan, check=oracle)
        if plan.loop is not direct and program.leaves()[-1].module_tools():
            # An agent runs once, since its tools act. The loop works on each of its steps.
            self._program, self._stepwise = program.leaves()[-1], on_steps(program, plain, plan.check)
            plan = replace(self._program.plan(), loop=direct, settings={})
        if isinstance(dspy.settings.adapter, Hinted):  # this program is inside a module that a loop wraps
            plan = _with_hint(plan, dspy.settings.adapter.hint)
        self.steps = steps_of(plan, plain, outages=(Outage, ModelError, dspy.LMError))

    def ask(self, wanted: tuple[Job, Step]) -> Answer:
        with self._asking(*wanted) as (asked, module, arguments):
            asked.prediction = module(**arguments)
        return asked.answer

    async def aask(self, wanted: tuple[Job, Step]) -> Answer:
        with self._asking(*wanted) as (asked, module, arguments):
            if hasattr(module, "aforward"):
                asked.prediction = await module.acall(**arguments)
            else:
                asked.prediction = await in_thread(lambda: module(**arguments))
        return asked.answer

    @contextlib.contextmanager
    def _asking(self, job: Job, step: Step) -> Iterator[tuple[_Asked, Any, dict[str, Any]]]:
        """What answers a step, and its arguments: the role's predictor, or for a draft the wrapped module."""
        program = functools.reduce(lambda whole, number: whole.parts()[number], job.place, self._program)
        asked = _Asked(program, job, replace(step, sample=step.sample + self._draw) if self._draw else step)
        if asked.drafts and program.module is not None:
            run = ModuleRun(job.prompts["draft"], asked.step, program.adapter, self._stepwise)
            with run.watching(program.lm_for("draft"), asked.trace):
                yield asked, program.module, given_inputs(program.signature, self._inputs)
            asked.answer = run.answer(asked.prediction)
        else:
            exchange = Exchange(job.prompts, asked.step)
            options = {"config": {"exchange": exchange}, "lm": program.lm_for(step.role)}
            with dspy.context(adapter=ADAPTER, trace=asked.trace, warn_on_type_mismatch=False):
                yield asked, program.steps()[step.role], step.inputs | options
            assert exchange.answer is not None
            asked.answer, asked.prediction = exchange.answer, None
        self._done.append(asked)

    def finish(self, path: Trajectory) -> Any:
        """The prediction. A loop may have answered with something that no model wrote."""
        signature, chosen = self._program.signature, self._chosen_drafts(path)
        outputs = typed_outputs(signature, path.outputs) or dict.fromkeys(signature.output_fields)
        # DSPy's global trace only grows. An optimizer that wants one sets its own.
        if dspy.settings.trace is not None and dspy.settings.trace is not main_thread_config["trace"]:
            dspy.settings.trace.extend(entry for draft in chosen.values() for entry in self._lessons(draft))
        whole = chosen.get(())
        own = dict(whole.prediction.items()) if whole and whole.prediction is not None else {}
        return dspy.Prediction(**outputs | own | {"trajectory": path})

    def _chosen_drafts(self, path: Trajectory) -> dict[tuple[int, ...], _Asked]:
        """By a part's place, its draft that says what the program answered. A part that was overruled has none."""
        chosen: dict[tuple[int, ...], _Asked] = {}
        for asked in sorted(self._done, key=lambda item: item.answer.text != path.answer.draft):
            outputs, is_probe = asked.answer.outputs, asked.step.partial and asked.answer.cut_off
            agrees = outputs.items() >= path.outputs.items() if outputs and path.outputs else outputs is path.outputs
            if asked.drafts and agrees and not is_probe:
                chosen.setdefault(asked.job.place, asked)
        return chosen

    def _lessons(self, draft: _Asked) -> list[Any]:
        """What an optimizer may learn from a part: its chosen draft, and what its other roles said of whole drafts."""
        program, entries = draft.program, list(draft.trace)
        if draft.step.role == "refine" and program.module is None:
            outputs = typed_outputs(program.signature, draft.answer.outputs) or {}
            entries.insert(0, (program.draft_step, draft.job.inputs, dspy.Prediction(**outputs)))
        for asked in self._done:
            if asked.job is draft.job and not (asked.drafts or asked.step.partial or asked.answer.problem):
                entries += asked.trace
        return entries


def _with_hint(plan: Plan, hint: str) -> Plan:
    draft = plan.prompts["draft"]
    prompts = {**plan.prompts, "draft": replace(draft, instruction=f"{draft.instruction}\n\n{hint}")}
    return replace(plan, prompts=prompts, parts=tuple(_with_hint(part, hint) for part in plan.parts))
