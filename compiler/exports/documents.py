"""The exports that hold prompts and no loop: JSON for other languages, and Markdown for people."""

import difflib
import json
import re
from typing import Any

from burnish.exports.source import Source
from burnish.run.programs import read_program
from burnish.runtime import formats
from burnish.runtime.prompts import HISTORY, Prompt, Step, as_text, build_request, format_note
from burnish.text.tables import markdown_text

SCHEMA_ID = f"urn:burnish:export:{formats.EXPORT}"


def _template(prompts: dict[Any, Prompt], role: str) -> dict[str, Any]:
    """A role's messages. Only a message's listed placeholders are filled in, so braces elsewhere stay text."""
    names = [item.name for item in prompts[role].inputs if item.name != HISTORY]
    request = build_request(prompts, Step(role, {name: f"{{{{{name}}}}}" for name in names}))
    *fixed, last = request.messages
    outputs = prompts[role].outputs
    described = {
        "model": prompts[role].model,
        "instruction": prompts[role].instruction,
        "format_note": format_note(prompts["draft" if role == "refine" else role]),
        "messages": [*(message | {"placeholders": []} for message in fixed), last | {"placeholders": names}],
        "settings": {"max_tokens": request.max_tokens, "temperature": request.temperature},
        "output_schema": {
            "type": "object",
            "properties": {item.name: {k: v for k, v in item.schema.items() if k != "$defs"} for item in outputs},
            "required": [item.name for item in outputs],
            "$defs": {name: part for item in outputs for name, part in item.schema.get("$defs", {}).items()},
        },
    }
    if role == "refine":
        described["each_round"] = [
            {"role": "assistant", "content": "{{draft}}", "placeholders": ["draft"]},
            {"role": "user", "content": "{{feedback}} {{instruction}}", "placeholders": ["feedback", "instruction"]},
        ]
    return described


def fill(messages: list[dict[str, Any]], values: dict[str, Any]) -> list[dict[str, str]]:
    """Fill in placeholders as the schema says: in one pass, text as it is, anything else as JSON."""

    def filled(message: dict[str, Any]) -> str:
        def value(found: re.Match[str]) -> str:
            return as_text(values[found[1]]) if found[1] in message["placeholders"] else found[0]

        return re.sub(r"\{\{(\w+)\}\}", value, message["content"])

    return [{"role": message["role"], "content": filled(message)} for message in messages]


def json_document(source: Source) -> dict[str, Any]:
    saved = source.saved
    return {
        "$schema": SCHEMA_ID,
        "format": formats.EXPORT,
        "name": saved.name,
        "program": saved.program,
        "settings": saved.settings,
        "needs_check": saved.needs_check,
        "models": {role: model["model"] for role, model in source.models().items()},
        "roles": {role: _template(saved.prompts, role) for role in saved.prompts},
        "evidence": saved.evidence,
    }


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def markdown(source: Source) -> str:
    document = json_document(source)
    original = read_program(source.run.path, "direct").prompts["draft"].instruction
    diff = difflib.ndiff(original.splitlines(), source.saved.prompts["draft"].instruction.splitlines())
    changes = [line for line in diff if not line.startswith("?")]
    facts = source.facts() | {"Settings": json.dumps(source.saved.settings)}
    blocks = [
        f"# {markdown_text(source.saved.name)}",
        "\n".join(f"- {name}: {markdown_text(text)}" for name, text in facts.items()),
        "## The instruction, against the original",
        _fenced("\n".join(changes), "diff"),
    ]
    if all(line.startswith(" ") for line in changes):
        blocks.append("It is unchanged.")
    for role, described in document["roles"].items():
        settings = ", ".join(f"{name} {value}" for name, value in described["settings"].items())
        blocks += [f"## Role: {role}", f"Answered by the {described['model']} model; {settings}."]
        for message in described["messages"]:
            blocks += [f"**{message['role']}**", _fenced(message["content"])]
        for message in described.get("each_round", ()):
            text = message["content"].replace("{{instruction}}", described["instruction"])
            blocks += [f"**{message['role']}**, for each earlier draft", _fenced(text)]
    return "\n\n".join(blocks) + "\n"
