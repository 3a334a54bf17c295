"""One call of a program: it answers the loop's steps, and builds the prediction and the trace."""

from dataclasses import replace
from typing import Any, NamedTuple

import dspy
from dspy.dsp.utils.settings import main_thread_config

from burnish.programs.adapter import ADAPTER, Exchange, typed_outputs
from burnish.programs.wrapped import Hinted, ModuleRun
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Answer, Job, Trajectory
from burnish.runtime.prompts import Step, for_query
from burnish.runtime.threads import in_thread
from burnish.runtime.validators import validated
from burnish.signatures.fields import to_plain


class _Done(NamedTuple):
    """A step that was answered. `prediction` is a wrapped module's own."""

    step: Step
    answer: Answer
    trace: list[Any]
    prediction: Any


def given_inputs(signature: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    """A signature's inputs, in its order, with defaults for those left out."""
    fields = signature.input_fields
    if missing := [name for name, info in fields.items() if name not in inputs and info.is_required()]:
        raise InputError(f"Missing input: {', '.join(missing)}. This program takes: {', '.join(fields)}.")
    return {
        name: inputs[name] if name in inputs else info.get_default(call_default_factory=True)
        for name, info in fields.items()
    }


def wanted_trace() -> list[Any] | None:
    """DSPy's global trace only grows; an optimizer that wants one sets its own."""
    trace: list[Any] | None = dspy.settings.trace
    return None if trace is main_thread_config["trace"] else trace


class Query:
    """All that changes during the call lives here, so a program is safe to share."""

    def __init__(self, program: Any, inputs: dict[str, Any], draw: int = 0) -> None:
        self._inputs = given_inputs(program.signature, inputs)
        self._program, self._draw = program, draw
        self._done: list[_Done] = []
        prompts = program.prompts()
        if isinstance(dspy.settings.adapter, Hinted):  # this program is inside a module that a loop wraps
            hint = dspy.settings.adapter.hint
            prompts["draft"] = replace(prompts["draft"], instruction=f"{prompts['draft'].instruction}\n\n{hint}")
        plain = {name: to_plain(value) for name, value in self._inputs.items()}
        self.job = Job(plain, for_query(prompts, plain), program.check)

    def _module_run(self, step: Step) -> ModuleRun | None:
        if self._program.module is None or step.role not in ("draft", "refine"):
            return None
        return ModuleRun(self.job.prompts["draft"], step, self._program.adapter)

    def _predictor(self, step: Step) -> tuple[Any, Exchange, dict[str, Any]]:
        exchange = Exchange(self.job.prompts, step)
        options = {"config": {"exchange": exchange}, "lm": self._program.lm_for(step.role)}
        return self._program.steps()[step.role], exchange, step.inputs | options

    def _note(self, step: Step, answer: Answer | None, trace: list[Any], prediction: Any = None) -> Answer:
        assert answer is not None
        answer = validated(answer, self._program.validators(), step)
        self._done.append(_Done(step, answer, trace, prediction))
        return answer

    def ask(self, step: Step) -> Answer:
        trace: list[Any] = []
        step = replace(step, sample=step.sample + self._draw)
        if run := self._module_run(step):
            with run.watching(self._program.lm_for("draft"), trace):
                run.prediction = self._program.module(**self._inputs)
            return self._note(step, run.answer(), trace, run.prediction)
        predictor, exchange, arguments = self._predictor(step)
        with dspy.context(adapter=ADAPTER, trace=trace, warn_on_type_mismatch=False):
            predictor(**arguments)
        return self._note(step, exchange.answer, trace)

    async def aask(self, step: Step) -> Answer:
        trace: list[Any] = []
        step = replace(step, sample=step.sample + self._draw)
        if run := self._module_run(step):
            with run.watching(self._program.lm_for("draft"), trace):
                run.prediction = await _acall(self._program.module, self._inputs)
            return self._note(step, run.answer(), trace, run.prediction)
        predictor, exchange, arguments = self._predictor(step)
        with dspy.context(adapter=ADAPTER, trace=trace, warn_on_type_mismatch=False):
            await predictor.acall(**arguments)
        return self._note(step, exchange.answer, trace)

    def finish(self, trajectory: Trajectory) -> Any:
        signature, text = self._program.signature, trajectory.rounds[trajectory.chosen].draft
        drafts = (done for done in self._done if done.step.role in ("draft", "refine") and not _is_probe(done))
        # A loop may answer with something that no model wrote.
        chosen = next((it for it in drafts if (it.answer.text, it.answer.outputs) == (text, trajectory.outputs)), None)
        outputs = typed_outputs(signature, trajectory.outputs) or dict.fromkeys(signature.output_fields)
        if chosen and (outer := wanted_trace()) is not None:
            outer.extend(self._lessons(chosen, outputs))
        own = {} if chosen is None or chosen.prediction is None else dict(chosen.prediction.items())
        return dspy.Prediction(**outputs | own | {"trajectory": trajectory})

    def _lessons(self, chosen: _Done, outputs: dict[str, Any]) -> list[Any]:
        """What an optimizer may learn from: no cut-off probe, and of all the drafts only the one returned."""
        entries = list(chosen.trace)
        if chosen.step.role == "refine" and self._program.module is None:
            entries.insert(0, (self._program.draft_step, self.job.inputs, dspy.Prediction(**outputs)))
        for step, answer, trace, _ in self._done:
            if step.role not in ("draft", "refine") and not step.partial and not answer.problem:
                entries += trace
        return entries


def _is_probe(done: _Done) -> bool:
    return done.step.partial and done.answer.cut_off


async def _acall(module: Any, inputs: dict[str, Any]) -> Any:
    if hasattr(module, "aforward"):
        return await module.acall(**inputs)
    return await in_thread(lambda: module(**inputs))
