"""A program's requests as messages with placeholders."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dspy

from burnish.programs.adapter import is_native, prompt_of
from burnish.programs.dry_run import first_sent
from burnish.programs.program import Program
from burnish.runtime.client.endpoint import Address
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.constraints import object_schema
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Message, Request, text_of
from burnish.runtime.prompts import HISTORY, Prompt, Step, as_text, build_request, demo_turns, format_note

Template = list[dict[str, Any]]  # messages, each with the names of its `placeholders`


def _marks(names: Sequence[str]) -> dict[str, str]:
    """Values that no user's text holds, and that no adapter escapes."""
    return {name: f"Qz7burnish{number}markzQ" for number, name in enumerate(names)}


def _template(messages: list[Message], marks: Mapping[str, str]) -> Template:
    """Only a message's listed placeholders are filled in, so braces elsewhere stay text."""
    template = []
    for message in messages:
        text = text_of(message)
        names = [name for name, mark in marks.items() if mark in text]
        for name in names:
            if f"{{{{{name}}}}}" in text_of(message):
                raise InputError(
                    f"The prompt has {{{{{name}}}}} as text, beside that input itself, and a template cannot tell "
                    "them apart. Use --format python."
                )
            text = text.replace(marks[name], f"{{{{{name}}}}}")
        template.append({"role": message["role"], "content": text, "placeholders": names})
    return template


def fill(messages: Template, values: Mapping[str, Any]) -> list[Message]:
    """Fill in placeholders as the schema says: in one pass, text as it is, anything else as JSON."""

    def filled(message: dict[str, Any]) -> str:
        def value(found: re.Match[str]) -> str:
            return as_text(values[found[1]]) if found[1] in message["placeholders"] else found[0]

        return re.sub(r"\{\{(\w+)\}\}", value, message["content"])

    return [{"role": message["role"], "content": filled(message)} for message in messages]


def _described(prompt: Prompt, request: Request, marks: Mapping[str, str], address: Address) -> dict[str, Any]:
    form = Quirks(**address.quirks).body(request, {}).get("response_format")
    settings = {"max_tokens": request.max_tokens, "temperature": request.temperature, "response_format": form}
    outputs = object_schema({item.name: item.schema for item in prompt.outputs})
    del outputs["additionalProperties"]
    return {
        "model": prompt.model,
        "instruction": prompt.instruction,
        "messages": _template(request.messages, marks),
        "settings": request.options | {name: value for name, value in settings.items() if value is not None},
        "output_schema": {"$defs": {}} | outputs,
    }


def describe_role(prompts: Mapping[Any, Prompt], role: str, address: Address) -> dict[str, Any]:
    """`nearest_at` is the place in the messages where a query's own demos go."""
    prompt, lead = prompts[role], prompts["draft" if role == "refine" else role]
    marks, place = _marks([item.name for item in prompt.inputs if item.name != HISTORY]), dict[str, int]()
    if lead.pool is None or not lead.shots:
        request = build_request(prompts, Step(role, marks))
    else:
        demo = dict.fromkeys(lead.pool.inputs + lead.pool.outputs, "Qz7burnishdemozQ")
        request = build_request({**prompts, "draft": replace(lead, demos=[*lead.demos, demo])}, Step(role, marks))
        turns, messages = demo_turns(lead, demo), request.messages
        start = messages.index(turns[-1]) + 1 - len(turns)
        del messages[start : start + len(turns)]
        place["nearest_at"] = start
    described = _described(prompt, request, marks, address) | {"format_note": format_note(lead)} | place
    if role == "refine":
        described["each_round"] = [
            {"role": "assistant", "content": "{{draft}}", "placeholders": ["draft"]},
            {"role": "user", "content": "{{feedback}} {{instruction}}", "placeholders": ["feedback", "instruction"]},
        ]
    return described


def describe_predictors(program: Program, address: Address) -> dict[str, dict[str, Any]]:
    """Each predictor of a wrapped module, as its adapter writes it, with the module's tools and an empty history."""
    described, known = {}, [(dspy.History, dspy.History(messages=[])), (list[dspy.Tool], program.module_tools())]
    for name, predictor in program.module.named_predictors():
        plain, fields = predictor.signature, predictor.signature.input_fields
        for field, info in plain.fields.items():
            plain = plain.delete(field) if is_native(info.annotation) else plain
        marks = _marks(list(plain.input_fields))
        given = {field: value for field, info in fields.items() for kind, value in known if info.annotation == kind}
        request = first_sent(program, predictor, marks | given)
        assert request is not None
        described[name] = _described(prompt_of(plain, (), {}, None), request, marks, address) | {"format_note": ""}
    return described
