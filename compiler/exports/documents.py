"""The exports that hold prompts and no loop: JSON for other languages, and Markdown for people."""

import difflib
import json
import re
from typing import Any

from burnish.exports.source import Source
from burnish.exports.templates import describe_predictors, describe_role, fill
from burnish.optimizers.candidate import PLAIN
from burnish.programs.program import Program
from burnish.run.programs import read_program
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import Step, build_request, demo_turns, for_query
from burnish.text.tables import markdown_text

SCHEMA_ID = f"urn:burnish:export:{formats.EXPORT}"


def json_document(source: Source, program: Program) -> dict[str, Any]:
    """A wrapped module's `predictors` stand in for the draft."""
    saved, draft = source.saved, source.saved.prompts["draft"]
    roles = [role for role in saved.prompts if program.module is None or role != "draft"]
    document: dict[str, Any] = {
        "$schema": SCHEMA_ID,
        "format": formats.EXPORT,
        "name": saved.name,
        "program": saved.program,
        "settings": saved.settings,
        "needs_check": saved.needs_check,
        "models": {role: model["model"] for role, model in source.models().items()},
        "base_urls": {role: source.chat_url(role) for role in source.models()},
        "roles": {
            role: describe_role(saved.prompts, role, source.address(saved.prompts[role].model)) for role in roles
        },
        "evidence": saved.evidence,
    }
    if program.module is not None:
        return document | {"predictors": describe_predictors(program, source.address(draft.model))}
    if draft.pool and draft.shots:
        rows = [{"row": row, "messages": demo_turns(draft, row)} for row in draft.pool.rows]
        document["nearest"] = {"shots": draft.shots, "pool": rows}
        document["nearest"] |= {"embeddings": draft.pool.embeddings} if draft.pool.embeddings else {}
    if not draft.narrow:
        _verify(source, document)
    return document


def _verify(source: Source, document: dict[str, Any]) -> None:
    """The draft's template, filled in as the schema says, must be the saved program's own request."""
    prompts: dict[Any, Any] = source.saved.prompts
    described, fixed = document["roles"]["draft"], len(prompts["draft"].demos)
    for inputs, _ in source.recorded:
        chosen, messages = for_query(prompts, inputs), fill(described["messages"], inputs)
        place = described.get("nearest_at", 0)
        messages[place:place] = [
            turn for row in chosen["draft"].demos[fixed:] for turn in demo_turns(chosen["draft"], row)
        ]
        if messages != build_request(chosen, Step("draft", inputs)).messages:
            raise InputError(
                "The template does not give the request that was recorded, so nothing was written. Use --format python."
            )


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _changes(original: str, tuned: str) -> list[str]:
    lines = [line for line in difflib.ndiff(original.splitlines(), tuned.splitlines()) if not line.startswith("?")]
    return [_fenced("\n".join(lines), "diff"), *(["It is unchanged."] if original == tuned else [])]


def _turns(messages: list[dict[str, Any]], remark: str = "") -> list[str]:
    return [block for turn in messages for block in (f"**{turn['role']}**{remark}", _fenced(turn["content"]))]


def _nearest(source: Source, document: dict[str, Any]) -> list[str]:
    shots, pool = document["nearest"]["shots"], document["nearest"]["pool"]
    words = f"Here come the {shots} of {len(pool):,} train rows that are nearest to the query, the nearest last."
    if source.saved.prompts["draft"].narrow:
        words += " Only their labels are offered, in the system message and the schema."
    return [words, *_turns(pool[0]["messages"], ", in one such row")]


def _prompt(source: Source, document: dict[str, Any], described: dict[str, Any]) -> list[str]:
    settings, messages = dict(described["settings"]), described["messages"]
    form, place = settings.pop("response_format", None), described.get("nearest_at")
    told = ", ".join(f"{name} {value}" for name, value in settings.items())
    blocks = [f"Answered by the {markdown_text(described['model'])} model; {told}.", *_turns(messages[:place])]
    if place is not None:
        blocks += _nearest(source, document) + _turns(messages[place:])
    again = [
        turn | {"content": turn["content"].replace("{{instruction}}", described["instruction"])}
        for turn in described.get("each_round", ())
    ]
    blocks += _turns(again, ", for each earlier draft")
    if form:
        blocks += [
            "The server is held to this `response_format`:",
            _fenced(json.dumps(form, ensure_ascii=False), "json"),
        ]
    return blocks


def markdown(source: Source, document: dict[str, Any]) -> str:
    facts = source.facts() | {"Settings": json.dumps(source.saved.settings)}
    blocks = [
        f"# {markdown_text(source.saved.name)}",
        "\n".join(f"- {name}: {markdown_text(text)}" for name, text in facts.items()),
    ]
    if "predictors" in document:
        originals = dict(source.loaded.module.named_predictors())
        for name, described in document["predictors"].items():
            blocks += [f"## Predictor: {markdown_text(name)}", "Its instruction, against the original:"]
            blocks += _changes(originals[name].signature.instructions, described["instruction"])
            blocks += _prompt(source, document, described)
    else:
        original = read_program(source.run.path, PLAIN.id).prompts["draft"].instruction
        blocks.append("## The instruction, against the original")
        blocks += _changes(original, source.saved.prompts["draft"].instruction)
    for role, described in document["roles"].items():
        blocks += [f"## Role: {role}", *_prompt(source, document, described)]
    return "\n\n".join(blocks) + "\n"
