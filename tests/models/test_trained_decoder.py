"""The decoder against scripted networks, which keep what it does apart from what a model has learnt."""

import pytest

torch = pytest.importorskip("torch")

from burnish.models.trained import decoder  # noqa: E402
from burnish.models.trained.layout import Layout, NoteStyle  # noqa: E402
from burnish.models.trained.notes import Passage  # noqa: E402
from burnish.models.trained.vocabulary import Vocabulary  # noqa: E402

PASSAGES = [
    Passage.annotated("a b. [[SQ one.]] [[SQ two.]] c d. e. [[SQ three.]]", "what", "yes"),
    Passage.annotated("b. [[SQ two.]] a.", "what", "no"),
    Passage.annotated("c c c c.", "what", "no"),
]


class Scripted:
    def __init__(self, layout, choose):
        self.size, self.choose, self.rows, self.seen = len(layout.tokenizer), choose, None, None

    def feed(self, tokens):
        if self.rows is None:
            self.rows = self.seen = [[] for _ in tokens]
        for row, new in zip(self.rows, tokens.tolist(), strict=True):
            row += new
        return torch.eye(self.size)[[self.choose(row) for row in self.rows]]

    def keep(self, rows):
        self.rows = [self.rows[row] for row in rows]


def layout_for(mode):
    vocabulary = Vocabulary.learn(PASSAGES)
    return Layout(vocabulary, NoteStyle.observe(PASSAGES, vocabulary), mode)


def by_heart(layout):
    """A network that has learnt the training examples perfectly."""
    following = {}
    for tokens, targets in map(layout.example, PASSAGES):
        following |= {tuple(tokens[: at + 1]): target for at, target in enumerate(targets) if target >= 0}
    return Scripted(layout, lambda seen: following.get(tuple(seen), layout.tokenizer.control("<end>")))


def read(stream, layout, notes="own"):
    return decoder.read(stream, layout, PASSAGES, notes, torch.device("cpu"))


@pytest.mark.parametrize("notes", ["own", "gold"])
@pytest.mark.parametrize("mode", ["vanilla", "scratchpad", "self_questioning"])
def test_decoding_retraces_the_training_sequence(mode, notes):
    layout = layout_for(mode)
    stream = by_heart(layout)
    readings = read(stream, layout, notes)
    assert stream.seen == [layout.example(passage)[0] for passage in PASSAGES]
    assert [reading.answer for reading in readings] == ["yes", "no", "no"]
    assert [reading.notes for reading in readings] == [
        [] if mode == "vanilla" else list(passage.notes) for passage in PASSAGES
    ]


def test_a_model_that_never_asks_sees_no_gold_note():
    layout = layout_for("self_questioning")
    stream = Scripted(layout, lambda seen: layout.tokenizer.control("<end>"))
    assert read(stream, layout) == [decoder.Reading("", [])] * 3
    assert layout.tokenizer.decode(stream.seen[0]) == "a b. c d. e. what"


def test_forbidden_notes_are_not_written_however_likely():
    layout = layout_for("self_questioning")
    stream = by_heart(layout)
    assert [reading.notes for reading in read(stream, layout, "forbidden")] == [[], [], []]
    assert layout.tokenizer.decode(stream.seen[0]) == "a b. c d. e. what"


@pytest.mark.parametrize("mode", ["scratchpad", "self_questioning"])
def test_a_model_that_never_stops_writing_is_stopped(mode):
    layout = layout_for(mode)
    stream = Scripted(layout, lambda seen: layout.style.start)
    assert all(reading.notes for reading in read(stream, layout))
    assert max(map(len, stream.seen)) < 60
