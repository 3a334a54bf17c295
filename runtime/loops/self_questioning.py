"""Self-Questioning (Lanchantin et al.), prompted: take notes while reading, and answer from what is kept.

Sizes are in words, because a loop has no tokenizer.
"""

import re
from dataclasses import dataclass

from burnish.runtime.loop import Job, Loop, Round, Trajectory
from burnish.runtime.prompts import Step, as_text, task_and_input

_SENTENCE_END = re.compile(r"(?<=[.;!?。])\s+|\n+")
_NO_NOTE = re.compile(r"\W*(?:none|nothing|no notes?)\W*", re.IGNORECASE)


@dataclass(frozen=True)
class Passage:
    """A piece of the context, or a note on it."""

    text: str
    is_note: bool = False


def split_pieces(text: str, size: int) -> list[str]:
    """Whole sentences, grouped into pieces of at most `size` words; a longer sentence is cut."""
    pieces: list[list[str]] = []
    for sentence in _SENTENCE_END.split(text):
        words = sentence.split()
        for start in range(0, len(words), size):
            part = words[start : start + size]
            if pieces and len(pieces[-1]) + len(part) <= size:
                pieces[-1] += part
            else:
                pieces.append(part)
    return [" ".join(words) for words in pieces]


def _passages_text(kept: list[Passage]) -> str:
    return "\n".join(f"Note: {item.text}" if item.is_note else item.text for item in kept)


def _make_room(kept: list[Passage], room: int) -> list[Passage]:
    """Fit `room` words. The oldest text goes first, then notes that a later one answers anew, then old notes.

    Text is dropped down to half the room, so that the prompt's prefix then stays the same for several steps.
    """
    sizes = [len(item.text.split()) + item.is_note for item in kept]
    total = sum(sizes)
    if total <= room:
        return kept
    latest = {item.text.partition("?")[0].lower(): i for i, item in enumerate(kept) if item.is_note}
    current = set(latest.values())
    dropped = set()
    for i in sorted(range(len(kept)), key=lambda i: (kept[i].is_note, i in current, i)):
        if total <= (room if i in current else room // 2):
            break
        dropped.add(i)
        total -= sizes[i]
    return [item for i, item in enumerate(kept) if i not in dropped]


def _notes(text: str, cut_off: bool, most: int | None) -> list[Passage]:
    lines = text.splitlines()[: -1 if cut_off else None]
    joined = re.sub(r"\?\n(?:A|Answer): *", "? ", "\n".join(line.strip() for line in lines))
    cleaned = [re.sub(r"^(?:[-*] |\d+\. |Note: |Q: |Question: )", "", line) for line in joined.splitlines()]
    notes = dict.fromkeys(line for line in cleaned if line and not _NO_NOTE.fullmatch(line))
    return [Passage(note, is_note=True) for note in notes][:most]


def _goal(job: Job, context: str) -> str:
    if job.prompts["draft"].template:
        return " ".join(task_and_input(job.prompts["draft"], {**job.inputs, context: "[the text]"}))
    others = [as_text(value) for name, value in job.inputs.items() if name != context]
    return " ".join([job.prompts["draft"].instruction, *others])


def self_questioning(job: Job, *, context: str, piece: int, notes: int, window: int) -> Loop:
    """Read the input named `context` piece by piece, writing at most `notes` notes after each."""
    kept: list[Passage] = []
    rounds: list[Round] = []
    for text in split_pieces(as_text(job.inputs[context]), min(piece, window)):
        kept = _make_room(kept, window - len(text.split()))
        inputs = {"goal": _goal(job, context), "read_so_far": _passages_text(kept), "new_text": text}
        said = yield Step("notes", inputs, max_tokens=32 * notes)
        written = _notes(said.text, said.cut_off, notes)
        kept += [Passage(text), *written]
        rounds.append(Round(text, None, feedback=_passages_text(written), partial=True))
    final = yield Step("draft", {**job.inputs, context: _passages_text(_make_room(kept, window))})
    return Trajectory([*rounds, Round(final.text, final.outputs)], len(rounds), "answered")


def scratchpad(job: Job, *, context: str, window: int) -> Loop:
    """The baseline: all notes come after the context, so text that left the window is never noted."""
    text = " ".join(as_text(job.inputs[context]).split()[-window:])
    said = yield Step("notes", {"goal": _goal(job, context), "read_so_far": "", "new_text": text})
    written = _notes(said.text, said.cut_off, None)
    final = yield Step("draft", {**job.inputs, context: _passages_text([Passage(text), *written])})
    rounds = [Round(text, None, feedback=_passages_text(written), partial=True), Round(final.text, final.outputs)]
    return Trajectory(rounds, 1, "answered")
