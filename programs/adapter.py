"""The one adapter: the instruction as the system message, demos as chat turns, inputs as labelled text."""

import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from burnish.models.model import Model, aask, ask, max_tokens_of
from burnish.runtime.loop import Answer, read_answer
from burnish.runtime.messages import SETTINGS
from burnish.runtime.prompts import Field, Prompt, Step, build_request, output_text
from burnish.runtime.replies.parsing import parse
from burnish.runtime.replies.values import is_nullable
from burnish.signatures.fields import fields_of, is_chat, lists_answers, to_plain, to_typed

HELPER_MAX_TOKENS = 256  # of a critic, a verifier or an optimizer whose model has no cap


def has_value(values: Any, field: Field) -> bool:
    """Whether a demo fills a field. None fills only an optional one."""
    return field.name in values and (values[field.name] is not None or is_nullable(field.schema))


def plain_demo(row: Any, inputs: list[Field], outputs: list[Field]) -> dict[str, Any]:
    """The fields that a row fills, as JSON data. Of several accepted answers, a demo shows the first."""
    demo = {item.name: to_plain(row[item.name]) for item in (*inputs, *outputs) if has_value(row, item)}
    return demo | {f.name: label[0] for f in outputs if (label := demo.get(f.name)) and lists_answers(label, f)}


def prompt_of(
    signature: Any,
    demos: Iterable[Any],
    config: Mapping[str, Any],
    lm: Any,
    model: str = "task",
    *,
    helper: bool = False,
) -> Prompt:
    """A predictor as plain data. Demos that lack its fields, as DSPy hands to every predictor, are left out."""
    inputs, outputs = fields_of(signature)
    plain = [plain_demo(demo, inputs, outputs) for demo in demos]
    needed = [item.name for item in (*inputs, *outputs) if item.name != "reasoning" or len(outputs) == 1]
    usable = [demo for demo in plain if all(name in demo for name in needed)]
    defaults = getattr(lm, "kwargs", {})
    cap = config.get("max_tokens") or (lm and max_tokens_of(lm)) or (HELPER_MAX_TOKENS if helper else None)
    temperature = config.get("temperature", defaults.get("temperature"))
    if not (temperature is None and is_chat(signature)):  # a chat's own request says if it has one
        temperature = float(temperature or 0)
    lone_object = len(outputs) == 1 and "properties" in outputs[0].schema
    settings = {**defaults, **config} if isinstance(lm, Model) else config  # any other LM adds its own
    options = {name: to_plain(settings[name]) for name in (*SETTINGS, "n") if settings.get(name) is not None}
    return Prompt(
        signature.instructions, inputs, outputs, usable, cap, temperature, model, lone_object, options=options
    )


def typed_outputs(signature: Any, outputs: dict[str, Any] | None) -> dict[str, Any] | None:
    try:
        return None if outputs is None else to_typed(signature, outputs)
    except ValueError:
        return None


@dataclass
class Exchange:
    """A loop's step on its way through a `dspy.Predict`, and the answer on its way back."""

    prompts: Mapping[str, Prompt]
    step: Step
    answer: Answer | None = None


def is_native(annotation: Any) -> bool:
    """Whether a field needs DSPy's own handling: tools, a history, an image."""
    if annotation is dspy.Reasoning:  # dspy.ChainOfThought's, which is only text
        return False
    special = isinstance(annotation, type) and issubclass(annotation, dspy.Type | dspy.History)
    return special or any(is_native(argument) for argument in typing.get_args(annotation))


class PlainAdapter(dspy.Adapter):
    """Short prompts, tolerant parsing, and one request a call.

    In a loop, a reply that cannot be read is an outcome. For any other predictor it raises
    AdapterParseError, as DSPy's adapters do. Signatures with tools or media go to DSPy's chat format.
    """

    def __init__(self) -> None:
        super().__init__()
        self._native = dspy.ChatAdapter(use_json_adapter_fallback=False, use_native_function_calling=True)

    def __call__(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> Any:
        exchange = self._exchange(lm, lm_kwargs, signature, demos, inputs)
        if exchange is None:
            return self._native(lm, lm_kwargs, signature, demos, inputs)
        reply = ask(lm, build_request(exchange.prompts, exchange.step))
        exchange.answer = read_answer(exchange.prompts, exchange.step, reply)
        return self._completions(exchange.answer, signature, tolerant="exchange" in lm_kwargs)

    async def acall(
        self, lm: Any, lm_kwargs: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> Any:
        exchange = self._exchange(lm, lm_kwargs, signature, demos, inputs)
        if exchange is None:
            return await self._native.acall(lm, lm_kwargs, signature, demos, inputs)
        reply = await aask(lm, build_request(exchange.prompts, exchange.step))
        exchange.answer = read_answer(exchange.prompts, exchange.step, reply)
        return self._completions(exchange.answer, signature, tolerant="exchange" in lm_kwargs)

    def format(self, signature: Any, demos: list[Any], inputs: dict[str, Any]) -> Any:
        exchange = self._exchange(None, {}, signature, demos, inputs)
        if exchange is None:
            return self._native.format(signature, demos, inputs)
        system, *turns = build_request(exchange.prompts, exchange.step).messages
        messages = [getattr(dspy.lm15.Message, turn["role"])(turn["content"]) for turn in turns]
        return dspy.adapters.Prompt(tuple(messages), system["content"])

    def parse(self, signature: Any, completion: str) -> dict[str, Any]:
        return to_typed(signature, parse(fields_of(signature)[1], completion))

    def format_field_with_value(self, fields_with_values: Mapping[Any, Any]) -> str:
        """Outputs as a model would write them. DSPy's DummyLM builds its replies with this."""
        values = {field.name: to_plain(value) for field, value in fields_with_values.items()}
        return output_text([Field(name, {}) for name in values], values)

    def _exchange(
        self, lm: Any, config: dict[str, Any], signature: Any, demos: list[Any], inputs: dict[str, Any]
    ) -> Exchange | None:
        if isinstance(exchange := config.get("exchange"), Exchange):
            return exchange
        if config.get("tools") or any(is_native(info.annotation) for info in signature.fields.values()):
            return None
        values = {name: to_plain(value) for name, value in inputs.items()}
        return Exchange({"draft": prompt_of(signature, demos, config, lm)}, Step("draft", values))

    def _completions(self, answer: Answer, signature: Any, *, tolerant: bool) -> list[dict[str, Any]]:
        outputs = typed_outputs(signature, answer.outputs)
        if outputs is None and not tolerant:
            try:
                to_typed(signature, answer.outputs or {})
            except ValueError as refusal:
                raise AdapterParseError("PlainAdapter", signature, answer.text, str(refusal)) from refusal
            raise AdapterParseError("PlainAdapter", signature, answer.text, parsed_result=answer.values)
        return [outputs or dict.fromkeys(signature.output_fields)]


ADAPTER = PlainAdapter()


def call_once(signature: Any, lm: Any, *, sample: int = 0, **inputs: Any) -> Answer:
    """One call outside any program, as a judge or a teleprompter makes. Samples after the first are drawn warm."""
    prompts = {"draft": replace(prompt_of(signature, (), {}, lm, model="optimizer", helper=True), constrained=True)}
    step = Step("draft", inputs, temperature=0.7 if sample else None, sample=sample)
    return read_answer(prompts, step, ask(lm, build_request(prompts, step)))
