"""How a row carries its notes: the column `annotated` is the context with each note in place.

context:    e = 3; e ++;
annotated:  e = 3; [[print e e = 3;]] e ++; [[print e e = 4;]]
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from burnish.runtime.errors import InputError

_NOTE = re.compile(r"\[\[(.*?)\]\](?!\])")


def mark(note: str) -> str:
    """`note` as it is written in the `annotated` column."""
    return f"[[{note}]]"


def squeeze(text: object) -> str:
    """`text` with each run of white space as one space, which is how the model reads it."""
    return " ".join(str(text).split())


@dataclass(frozen=True)
class Passage:
    """A row taken apart. `notes[i]` follows `pieces[i]`; there is one more piece than there are notes."""

    pieces: tuple[str, ...]
    notes: tuple[str, ...]
    question: str
    answer: str = ""

    @classmethod
    def annotated(cls, text: object, question: object, answer: object = "") -> "Passage":
        parts = _NOTE.split(squeeze(text))
        pieces, notes = tuple(map(str.strip, parts[::2])), tuple(map(str.strip, parts[1::2]))
        if "[[" in " ".join(parts):
            raise InputError('"annotated" opens a note with [[ and does not close it. Add the ]].')
        if not all(notes):
            raise InputError('"annotated" has an empty note. Fill in or remove the [[]].')
        return cls(pieces, notes, squeeze(question), squeeze(answer))

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Passage":
        """Read a training row: `question`, `answer`, and `annotated` or `context` or both."""
        filled = {name for name, value in row.items() if value is not None and str(value).strip()}
        for name in ("question", "answer", "annotated" if "annotated" in filled else "context"):
            if name not in filled:
                raise InputError(
                    f'no "{name}" (found: {", ".join(sorted(filled)) or "nothing"}). '
                    "A row needs question, answer, and context or annotated."
                )
        if "annotated" not in filled:
            return cls((squeeze(row["context"]),), (), squeeze(row["question"]), squeeze(row["answer"]))
        passage = cls.annotated(row["annotated"], row["question"], row["answer"])
        if "context" in filled and _letters(passage.context) != _letters(str(row["context"])):
            raise InputError('"annotated" without its notes differs from "context". Make them the same text.')
        return passage

    @property
    def context(self) -> str:
        return " ".join(filter(None, self.pieces))


def _letters(text: str) -> str:
    return "".join(text.split())
