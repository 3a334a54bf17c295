"""What a compile changed in the prompts, word by word."""

import re
from difflib import SequenceMatcher

from burnish.programs.saved import SavedProgram, validate_program
from burnish.run.folder import RunFolder
from burnish.run.result import RunResult
from burnish.runtime.prompts import as_text

Pieces = list[tuple[str, str]]  # "same", "removed" or "added", and the text


def _prompt_texts(program: SavedProgram) -> dict[str, str]:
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


def word_diff(before: str, after: str) -> Pieces:
    old, new = (re.findall(r"\s+\S*|\S+", text) for text in (before, after))
    pieces = []
    for change, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        gone, come = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        pieces += [("same", come)] if change == "equal" else [("removed", gone), ("added", come)]
    return [(kind, text) for kind, text in pieces if text]


def prompt_diffs(run: RunFolder, result: RunResult) -> list[tuple[str, str, Pieces]]:
    """Each of the winner's roles, whether its prompt changed, and how. A lookup sends no prompt."""
    if not (run.has("candidates.json") and result.winner.models):
        return []
    with run.reading("candidates.json") as stored:
        programs = [stored["candidates"][name]["program"] for name in (result.baseline, result.winner.id)]
    old, new = (_prompt_texts(validate_program(item, str(run.path / "candidates.json"))) for item in programs)
    states = {
        role: "new step" if role not in old else "unchanged" if old[role] == new[role] else "changed" for role in new
    }
    return [(role, state, word_diff(old.get(role, ""), new[role])) for role, state in states.items()]
