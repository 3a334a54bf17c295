"""What a compile changed in the prompts, word by word."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from burnish.programs.saved import SavedProgram
from burnish.runtime.prompts import as_text


@dataclass(frozen=True)
class PromptDiff:
    """One role's prompt. A piece is "same", "removed" or "added", and its text."""

    role: str
    state: str
    pieces: list[tuple[str, str]]


def prompt_texts(program: SavedProgram) -> dict[str, str]:
    """For each role of a saved program: its instruction, the user's own turns, its fields and its demos."""
    texts: dict[str, str] = {}
    for role, prompt in program.prompts.items():
        inputs, outputs = (", ".join(field.name for field in side) for side in (prompt.inputs, prompt.outputs))
        own = prompt.template
        turns = [f"{turn['role']}: {turn['content']}" for turn in (*own.opening, *own.query)] if own else []
        parts = [prompt.instruction, *turns, f"Fields: {inputs} -> {outputs}"]
        for number, demo in enumerate(prompt.demos, 1):
            parts.append("\n".join([f"Demo {number}", *(f"{name}: {as_text(value)}" for name, value in demo.items())]))
        if prompt.pool and prompt.shots:
            offered = ", and only their labels are offered" * prompt.narrow
            parts.append(f"Demos: the {prompt.shots} train rows nearest to each query{offered}.")
        texts[role] = "\n\n".join(filter(None, parts))
    return texts


def word_diff(before: str, after: str) -> list[tuple[str, str]]:
    old, new = (re.findall(r"\s+\S*|\S+", text) for text in (before, after))
    pieces = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        gone, come = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        pieces += [("same", come)] if change == "equal" else [("removed", gone), ("added", come)]
    return [(kind, text) for kind, text in pieces if text]


def prompt_diffs(original: Mapping[str, str], winner: Mapping[str, str]) -> list[PromptDiff]:
    return [
        PromptDiff(
            role,
            "new step" if role not in original else "unchanged" if original[role] == text else "changed",
            word_diff(original.get(role, ""), text),
        )
        for role, text in winner.items()
    ]
