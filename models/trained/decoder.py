"""Greedy decoding in which the model may interrupt its reading to write a note."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

import torch

from burnish.models.trained.layout import Layout, Notes
from burnish.models.trained.network import Stream
from burnish.models.trained.notes import Passage

_SLACK = 2  # how far past the longest seen in training a note, an answer or all of a row's notes may run

# Yields the token to read next, or None once it is done. It is sent the model's likeliest token after that one,
# and its likeliest other than the start token.
_Steps = Generator[int | None, tuple[int, int], None]


@dataclass
class Reading:
    answer: str = ""
    notes: list[str] = field(default_factory=list)


def read(
    stream: Stream, layout: Layout, passages: Sequence[Passage], notes: Notes, device: torch.device
) -> list[Reading]:
    """Answer a batch. The notes in `passages` are used only if `notes` is "gold"; their answers never.

    Every row takes one token a step, be it read or written, so the cache needs no padding and no mask.
    """
    readers = [_Row(layout, passage, notes) for passage in passages]
    # Up to here no row has a choice to make, so the whole stretch goes through the network at once.
    given = min(reader.first_choice for reader in readers)
    fed = [reader.prompt[: given + 1] for reader in readers]
    active = [reader.steps(given) for reader in readers]
    for steps in active:
        next(steps)
    with torch.inference_mode():
        while active:
            logits = stream.feed(torch.tensor(fed, device=device))
            likeliest = logits.argmax(-1).tolist()
            logits[:, layout.style.start] = -torch.inf
            choices = zip(likeliest, logits.argmax(-1).tolist(), strict=True)
            following = [steps.send(choice) for steps, choice in zip(active, choices, strict=True)]
            unfinished = [row for row, token in enumerate(following) if token is not None]
            if 0 < len(unfinished) < len(active):
                stream.keep(torch.tensor(unfinished, device=device))
            active = [active[row] for row in unfinished]
            fed = [[token] for token in following if token is not None]
    return [reader.reading for reader in readers]


class _Row:
    """One row's way through its prompt."""

    def __init__(self, layout: Layout, passage: Passage, notes: Notes) -> None:
        if notes != "gold":
            passage = Passage((passage.context,), (), passage.question)
        self.layout = layout
        self.reading = Reading(notes=list(passage.notes) if layout.mode != "vanilla" else [])
        self.prompt = [token for run, _ in layout.segments(passage) for token in run]
        question = self.prompt.index(layout.tokenizer.control("<question>"))
        last = len(self.prompt) - 1
        places = {"vanilla": range(0), "scratchpad": range(last, last + 1), "self_questioning": range(question)}
        self.may_write_after = places[layout.mode] if notes == "own" else range(0)
        self.first_choice = min(self.may_write_after, default=last)
        self.allowance = _SLACK * layout.style.note_ratio * question

    def steps(self, first: int) -> _Steps:
        style, tokenizer = self.layout.style, self.layout.tokenizer
        for position in range(first, len(self.prompt)):
            likeliest, other = yield self.prompt[position]
            while likeliest == style.start and position in self.may_write_after and self.allowance > 0:
                note = [style.start]
                while note[-1] != style.end:
                    likeliest, _ = yield note[-1]
                    note.append(likeliest if len(note) < _SLACK * style.longest_note else style.end)
                likeliest, other = yield style.end
                self.allowance -= len(note)
                self.reading.notes.append(tokenizer.decode(note))
        answer: list[int] = []
        token = other  # no answer opens with the start token, so this is where notes run out or are forbidden
        while token != tokenizer.control("<end>") and len(answer) < _SLACK * style.longest_answer:
            answer.append(token)
            token, _ = yield token
        self.reading.answer = tokenizer.decode(answer)
        yield None
