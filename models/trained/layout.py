"""Where context, notes, question and answer go in a token sequence, and what the model learns to predict.

vanilla           <begin> context                <question> question <answer>       answer <end>
scratchpad        <begin> context                <question> question <answer> notes answer <end>
self_questioning  <begin> context, notes in place <question> question <answer>       answer <end>

A training row whose notes are withheld is laid out as vanilla, with <plain> in place of <begin>.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Literal

from burnish.models.trained.notes import Passage
from burnish.models.trained.vocabulary import Tokenizer

Mode = Literal["vanilla", "scratchpad", "self_questioning"]
Notes = Literal["own", "gold", "forbidden"]
IGNORED = -100


@dataclass(frozen=True)
class NoteStyle:
    """What the training rows show about notes and answers; the decoder knows nothing else about a task."""

    start: int
    end: int
    longest_note: int
    longest_answer: int
    note_ratio: float
    """The most note tokens that a row had for each token of its context."""

    @classmethod
    def observe(cls, passages: Sequence[Passage], tokenizer: Tokenizer) -> "NoteStyle":
        """Notes start and end on their own tokens where those are unambiguous, else on control tokens."""
        encode = lru_cache(maxsize=None)(tokenizer.encode)
        notes = list(map(encode, {note for passage in passages for note in passage.notes}))
        answers = list(map(encode, {passage.answer for passage in passages}))
        starts, ends = {note[0] for note in notes}, {note[-1] for note in notes}
        own_start = len(starts) == 1 and starts.isdisjoint(answer[0] for answer in answers)
        own_end = len(ends) == 1 and all(len(note) > 1 and ends.isdisjoint(note[:-1]) for note in notes)
        added = 2 - own_start - own_end

        def ratio(passage: Passage) -> float:
            written = sum(map(len, map(encode, passage.notes))) + added * len(passage.notes)
            return written / max(1, sum(map(len, map(encode, passage.pieces))))

        return cls(
            start=starts.pop() if own_start else tokenizer.control("<note>"),
            end=ends.pop() if own_end else tokenizer.control("</note>"),
            longest_note=max(map(len, notes), default=0) + added,
            longest_answer=max(map(len, answers)),
            note_ratio=max(map(ratio, passages)),
        )


class Layout:
    def __init__(self, tokenizer: Tokenizer, style: NoteStyle, mode: Mode) -> None:
        self.tokenizer, self.style, self.mode = tokenizer, style, mode
        self.encode = lru_cache(maxsize=2**16)(tokenizer.encode)
        self._opening = [style.start] * (style.start == tokenizer.control("<note>"))
        self._closing = [style.end] * (style.end == tokenizer.control("</note>"))

    def segments(self, passage: Passage, *, plain: bool = False) -> list[tuple[list[int], bool]]:
        """The tokens that precede the answer, in runs, each with whether it is a note."""
        control = self.tokenizer.control
        shown = () if plain or self.mode == "vanilla" else passage.notes
        notes = [(self._opening + self.encode(note) + self._closing, True) for note in shown]
        pieces = [(self.encode(piece), False) for piece in passage.pieces]
        begin = ([control("<plain>" if plain else "<begin>")], False)
        question = ([control("<question>"), *self.encode(passage.question), control("<answer>")], False)
        if notes and self.mode == "self_questioning":
            return [begin, *chain.from_iterable(zip(pieces, notes, strict=False)), pieces[-1], question]
        return [begin, *pieces, question, *notes]

    def example(self, passage: Passage, *, plain: bool = False) -> tuple[list[int], list[int]]:
        """Input tokens and their targets.

        The model does not learn to predict the text that it is given, only that such text comes next
        (<read>), and only where it could have written a note instead.
        """
        chooses = self.mode == "self_questioning" and not plain
        read = self.tokenizer.control("<read>") if chooses else IGNORED
        answer = [*self.encode(passage.answer), self.tokenizer.control("<end>")]
        tokens: list[int] = []
        targets: list[int] = []
        for run, written in [*self.segments(passage, plain=plain), (answer, True)]:
            tokens += run
            targets += run if written else [read] * len(run)
        return tokens[:-1], targets[1:]
