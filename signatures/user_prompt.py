"""A task's `prompt:`: the user's own templates, inline or in a Prompty file. No template code is ever run."""

import inspect
import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import model_validator

from burnish.config.strict import Strict
from burnish.config.text_files import decode_text
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import Field
from burnish.runtime.user_prompt import PLACEHOLDER, Templates, UserPrompt, fill_template, placeholders
from burnish.signatures.fields import fields_of

__all__ = ["PromptSpec", "UserPrompt", "read_prompt", "stray_placeholders"]

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n(.*?)^\1[ \t]*$\s*", re.DOTALL | re.MULTILINE)
_ROLE_LINE = re.compile(r"#?\s*(system|user|assistant|developer|tool|function)(\[.*\])?\s*:", re.IGNORECASE)
# A plain placeholder, a quoted brace as burnish's own export writes it, or the start of anything else.
_TAG = re.compile(r"\{\{ *(\w+) *\}\}|\{\{ *'([{}]+)' *\}\}|\{[{%#]|[{}]")
_STRAY = re.compile(r"(?:\$|\{ *(?=\w+ *\}))(\w+)")
# How other template languages write a placeholder.
_FOREIGN = r"(?i)\{\{[-\s$.]*(?:\w+\.)*NAME\b[^{}]*\}\}|\$NAME\b|%\(NAME\)s|%NAME%"


class PromptSpec(Strict):
    """The prompt that runs today. `{field}` is an input; `{{` and `}}` are braces."""

    system: str | None = None
    user: str | None = None

    @model_validator(mode="after")
    def _is_not_empty(self) -> "PromptSpec":
        if not (self.system or self.user):
            raise ValueError("has no text. Give system, user or both")
        return self


def stray_placeholders(instruction: str, signature: Any) -> list[str]:
    """The fields that an instruction names in braces or after a dollar sign. Nothing fills those in."""
    return [name for name in dict.fromkeys(_STRAY.findall(instruction)) if name in signature.fields]


def read_prompt(given: PromptSpec | str, signature: Any, base: Path, place: str) -> UserPrompt:
    """Inline templates, or those of the Prompty file at `given`, checked against the signature's inputs."""
    inputs, outputs = fields_of(signature)
    inputs = [item for item in inputs if not item.form]  # images and the like go beside the text
    if isinstance(given, PromptSpec):
        turns = _inline_turns(given, inputs, place)
    else:
        turns = _prompty_turns(base, given, inputs, place)
    used = {name for turn in turns for name in placeholders(turn["content"])}
    if unused := [item.name for item in inputs if item.name not in used]:
        written = f"{{{unused[0]}}}" if isinstance(given, PromptSpec) else f"{{{{{unused[0]}}}}}"
        raise InputError(f'{place} never uses the input "{unused[0]}". Add {written}, or drop it from the signature.')
    system = turns.pop(0)["content"] if turns[0]["role"] == "system" else None
    # A query begins with the user's turn that holds an input or leads to one. Demos repeat it from there.
    first = next((i for i, turn in enumerate(turns) if placeholders(turn["content"])), len(turns) - 1)
    start = max((i for i in range(first + 1) if turns[i]["role"] == "user"), default=0)
    shown = fill_template(system or "", {name: f"{{{name}}}" for name in used})
    instruction = shown if shown.strip() else signature.instructions
    while instruction != (cleaned := inspect.cleandoc(instruction)):  # DSPy does this at every copy of a signature
        instruction = cleaned
    return UserPrompt(system, turns[:start], turns[start:], instruction, [item.name for item in outputs])


def _require_input(name: str, inputs: list[Field], place: str, cure: str = "") -> None:
    if name not in (names := [item.name for item in inputs]):
        raise InputError(f'{place} has the placeholder "{name}", which is no input. Use: {", ".join(names)}.{cure}')


def _refuse_foreign_placeholder(text: str, item: Field, place: str) -> None:
    """`{{ticket}}` and `$ticket` would go out unfilled, and `${ticket}` with a stray sign, unless it is an amount."""
    name = re.escape(item.name)
    if item.name not in placeholders(text):
        found = re.search(_FOREIGN.replace("NAME", name), text)
    else:
        found = None if item.schema.get("type") in ("integer", "number") else re.search(rf"\$\{{{name}\}}", text)
    if found:
        raise InputError(f"{place} has {found[0]}, which is another template language's. Write {{{item.name}}}.")


def _inline_turns(spec: PromptSpec, inputs: list[Field], place: str) -> Templates:
    """Without `user`, the inputs that `system` leaves out are the user's turn: one as it is, several under labels."""
    turns = [{"role": role, "content": text} for role, text in (("system", spec.system), ("user", spec.user)) if text]
    for turn in turns:
        where, cure = f"{place}.{turn['role']}", " For a brace as text, write {{ or }}."
        for name in placeholders(turn["content"]):
            _require_input(name, inputs, where, cure)
        if lone := re.search(r"[{}].{0,20}", PLACEHOLDER.sub("", turn["content"])):
            raise InputError(f"{where} has a brace that is no placeholder, at: {lone[0]}{cure}")
    for item in inputs:
        _refuse_foreign_placeholder("\n".join(turn["content"] for turn in turns), item, place)
    rest = [item for item in inputs if item.name not in placeholders(spec.system or "")]
    if not spec.user and rest:
        lines = [f"{item.label}: " * (len(rest) > 1) + f"{{{item.name}}}" for item in rest]
        turns.append({"role": "user", "content": "\n".join(lines)})
    return turns


def _prompty_body(base: Path, file: str, place: str) -> tuple[str, int]:
    """The text after the front matter, and the number of its first line."""
    try:
        found = (base / file).is_file()
    except OSError:  # a prompt's text, too long for a file's name
        found = False
    if not found:
        raise InputError(
            f"{place}: there is no file {file!r:.80}. Name a Prompty file, relative to the task file, "
            "or put the text under system and user."
        )
    text = decode_text(base / file).replace("\r\n", "\n")
    if not (front := _FRONT_MATTER.match(text)):
        if text.lstrip().startswith(("---", "+++")):
            raise InputError(f"{place}: the front matter of {file} never ends. Close it with a line of ---.")
        return text, 1
    try:
        keys = yaml.safe_load(front[2])
    except yaml.YAMLError as error:
        raise InputError(f"{place}: the front matter of {file} is not YAML ({error}). Mend it.") from None
    kind = keys.get("template") if isinstance(keys, dict) else None
    while isinstance(kind, dict):
        kind = kind.get("format") or kind.get("kind") or kind.get("type")
    if kind not in (None, "jinja2"):
        raise InputError(
            f"{place}: {file} is a {kind} template, and only jinja2 is read. Use that, or system and user."
        )
    return text[front.end() :], front[0].count("\n") + 1


def _prompty_line(line: str, inputs: list[Field], place: str) -> str:
    """A line of a Prompty file, as an inline template."""

    def translated(tag: re.Match[str]) -> str:
        if tag[1]:
            _require_input(tag[1], inputs, place)
            return f"{{{tag[1]}}}"
        if len(tag[0]) == 2:
            raise InputError(
                f"{place} has template code ({line[tag.start() :][:30]}), which burnish does not run. "
                "Write the text out, with plain {{field}} placeholders."
            )
        return "".join(2 * brace for brace in tag[2] or tag[0])

    return _TAG.sub(translated, line)


def _prompty_turns(base: Path, file: str, inputs: list[Field], place: str) -> Templates:
    """The messages as Prompty splits them: at a line that names a role, without blank lines at their ends."""
    body, start = _prompty_body(base, file, place)
    blocks: list[tuple[str, list[str]]] = [("system", [])]
    for number, line in enumerate(body.splitlines(), start):
        where = f"{place}: {file}:{number}"
        if not (marker := _ROLE_LINE.fullmatch(line.strip())):
            blocks[-1][1].append(_prompty_line(line, inputs, where))
            continue
        role = marker[1].lower()
        is_late = role == "system" and (len(blocks) > 1 or "".join(blocks[0][1]).strip())
        if marker[2] or is_late or role not in ("system", "user", "assistant"):
            raise InputError(
                f'{where} has "{line.strip()}", which burnish cannot send as Prompty would. '
                "Use one system: first, then plain user: and assistant: turns."
            )
        blocks.append((role, []))
    turns = [{"role": role, "content": "\n".join(lines).strip("\n")} for role, lines in blocks]
    turns = [turn for turn in turns if turn["content"].strip()]
    if not turns or turns[-1]["role"] == "assistant":
        raise InputError(f"{place}: {file} does not end with a message for the model to answer. Add a user: turn.")
    return turns
