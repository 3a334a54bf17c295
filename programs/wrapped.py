"""Running a user's own module as one step of a loop."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dspy
import pydantic
from dspy.adapters.utils import _get_adapter
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError

from burnish.models.ledger import read_reply
from burnish.programs.adapter import ADAPTER
from burnish.programs.agents import FINAL_TOOL, ToolUses, as_model
from burnish.runtime.errors import BurnishError, InputError
from burnish.runtime.loop import Answer, Call
from burnish.runtime.messages import Reply, Usage
from burnish.runtime.prompts import HISTORY, Prompt, Step, output_text
from burnish.runtime.validators import fault_text
from burnish.signatures.fields import to_plain, with_instruction

_MOST_TOOL_TEXT = 2000


def signature_of_module(module: Any) -> Any:
    """A module's own signature, else that of its only predictor."""
    if (signature := getattr(module, "signature", None)) is not None:
        return signature
    predictors = module.predictors()
    if not predictors:
        raise InputError(f"{type(module).__name__} has no dspy.Predict in it, so there is nothing to refine.")
    first, last = predictors[0].signature, predictors[-1].signature
    outputs = {name: info for name, info in last.output_fields.items() if name != "reasoning"}
    fields = {name: (info.annotation, info) for name, info in (first.input_fields | outputs).items()}
    return dspy.Signature(fields, " ".join(dict.fromkeys(item.signature.instructions for item in predictors)))


def configured_adapter() -> Any:
    """The adapter that a module gets when its user runs it: the configured one, else DSPy's default."""
    return _get_adapter()


def adapter_named(name: str, source: str) -> Any:
    """The adapter that a saved program ran with: the configured one if it is of that class, else a new one."""
    with dspy.context(adapter=None):
        default = configured_adapter()
    for adapter in (configured_adapter(), default, ADAPTER, dspy.ChatAdapter(), dspy.JSONAdapter()):
        if type(adapter).__name__ == name:
            return adapter
    raise InputError(f"{source} was compiled with the adapter {name}. Call dspy.configure(adapter=...) with one first.")


def our_error(error: BaseException | None) -> BurnishError | None:
    """The BurnishError inside one of DSPy's wrappers."""
    while error is not None and not isinstance(error, BurnishError):
        error = error.__cause__
    return error


def is_unreadable(error: Exception) -> bool:
    """Whether a DSPy module failed only because of what its model wrote, or of a prompt that did not fit."""
    gave_up = isinstance(error, ValueError) and str(error).startswith("ReAct failed")
    return our_error(error) is None and (
        gave_up or isinstance(error, AdapterParseError | dspy.ContextWindowExceededError)
    )


def _type_fault(error: BaseException | None) -> str:
    """What pydantic said of a reply that an adapter could not read."""
    while error is not None and not isinstance(error, pydantic.ValidationError):
        error = error.__cause__ or error.__context__
    return fault_text(error) if error else ""


class Hinted:
    """An adapter that adds a loop's guidance to the instruction of every predictor."""

    def __init__(self, inner: Any, hint: str) -> None:
        self._inner, self.hint = inner, hint

    def _with_hint(self, signature: Any) -> Any:
        return with_instruction(signature, f"{signature.instructions}\n\n{self.hint}")

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
        return self._inner(lm, lm_kwargs, self._with_hint(signature), demos, inputs)

    async def acall(self, lm: Any, lm_kwargs: Any, signature: Any, demos: Any, inputs: Any) -> Any:
        return await self._inner.acall(lm, lm_kwargs, self._with_hint(signature), demos, inputs)


class ModuleRun(BaseCallback):
    """One run of the module: it watches the model calls and the tool calls, and turns them into an answer.

    A `stepwise` chat program takes the model's place, and so refines each of the module's turns before it acts.
    """

    def __init__(self, task: Prompt, step: Step, adapter: Any = None, stepwise: Any = None) -> None:
        self._task, self._step, self._adapter, self._stepwise = task, step, adapter, stepwise
        self._calls: list[Call] = []
        self._tools: dict[str, str] = {}
        self._failure = self._fault = ""

    def on_lm_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if self._stepwise:
            return
        if isinstance(outputs, Reply):
            self._calls.append(Call(self._step.role, outputs.usage, outputs.problem, outputs.cause))
        elif usage := getattr(outputs, "usage", None):
            ours = (outputs.provider_data or {}).get("burnish")
            counted = Usage(1, usage.input_tokens or 0, usage.output_tokens or 0)
            self.on_lm_end(call_id, read_reply(ours) if ours else Reply(usage=counted))

    def on_tool_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if instance.name != FINAL_TOOL:
            arguments = json.dumps(to_plain(inputs.get("kwargs", inputs)), ensure_ascii=False)
            self._tools[call_id] = f"Tool {instance.name}({arguments}) gave: "

    def on_tool_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if call_id in self._tools:
            self._tools[call_id] += str(exception or outputs)[:_MOST_TOOL_TEXT]

    def _hint(self) -> str:
        lines = [] if self._step.instruction in (None, self._task.instruction) else [self._step.instruction or ""]
        for draft, feedback in self._step.inputs.get(HISTORY, ()):
            lines += [
                f"An earlier attempt: {draft}" if draft else "An earlier attempt was turned down.",
                f"Feedback on it: {feedback}" if feedback else "Improve on it.",
            ]
        return "\n".join(lines)

    @contextlib.contextmanager
    def watching(self, lm: Any, trace: list[Any]) -> Iterator[None]:
        """The context to call the module in. A reply that it cannot read becomes an outcome."""
        outer, hint = dspy.settings.adapter, self._hint()
        adapter = self._adapter or outer or ADAPTER
        if self._adapter and isinstance(outer, Hinted):
            adapter = Hinted(adapter, outer.hint)
        if self._stepwise:
            lm = as_model(self._stepwise, lambda path: self._calls.extend(path.calls))
        if lm is not None and self._step.sample:
            warmer = {} if self._step.temperature is None else {"temperature": self._step.temperature}
            lm = lm.copy(rollout_id=self._step.sample, **warmer)
        try:
            with dspy.context(
                lm=lm,
                trace=trace,
                adapter=Hinted(adapter, hint) if hint else adapter,
                callbacks=[*dspy.settings.callbacks, self],
                disable_history=True,
                tool_uses=ToolUses(self._step.inputs),
            ):
                yield
        except Exception as error:
            if ours := our_error(error):
                raise ours from None
            if not is_unreadable(error):
                raise
            self._failure = getattr(error, "lm_response", "")
            self._fault = _type_fault(error)

    def answer(self, prediction: Any) -> Answer:
        fields = self._task.outputs
        if prediction is not None and not isinstance(prediction, dspy.Example):
            raise InputError(f"A wrapped module must return a dspy.Prediction, not {type(prediction).__name__}.")
        if prediction is None or any(item.name not in prediction for item in fields):
            calls = [
                *self._calls[:-1],
                *(
                    replace(c, problem=c.problem or "unparseable", cause=c.cause or self._fault)
                    for c in self._calls[-1:]
                ),
            ]
            text = "\n".join([*self._tools.values(), self._failure])
            return Answer(text, {}, None, calls, problem="unparseable", fault=self._fault)
        outputs = {item.name: to_plain(prediction[item.name]) for item in fields}
        return Answer("\n".join([*self._tools.values(), output_text(fields, outputs)]), outputs, outputs, self._calls)
