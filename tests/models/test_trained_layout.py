import numpy as np
import pytest

from burnish.evals import algorithmic, toy_story
from burnish.models.trained.batches import Batches
from burnish.models.trained.layout import IGNORED, Layout, NoteStyle
from burnish.models.trained.notes import Passage
from burnish.models.trained.vocabulary import Vocabulary
from burnish.runtime.errors import InputError

PROGRAM = Passage.annotated("e = 3; [[print e e = 3;]] e ++; [[print e e = 4;]]", "print e", "e = 4;")


def layout_for(passages, mode="self_questioning"):
    vocabulary = Vocabulary.learn(passages)
    return Layout(vocabulary, NoteStyle.observe(passages, vocabulary), mode)


def shown(layout, tokens):
    return "".join(layout.tokenizer.tokens[token] for token in tokens if token != IGNORED)


@pytest.mark.parametrize(
    ("mode", "plain", "inputs", "taught"),
    [
        ("vanilla", False, "<begin> e = 3; e ++;<question> print e<answer> e = 4;", " e = 4;<end>"),
        ("self_questioning", True, "<plain> e = 3; e ++;<question> print e<answer> e = 4;", " e = 4;<end>"),
        (
            "scratchpad",
            False,
            "<begin> e = 3; e ++;<question> print e<answer> print e e = 3; print e e = 4; e = 4;",
            " print e e = 3; print e e = 4; e = 4;<end>",
        ),
        (
            "self_questioning",
            False,
            "<begin> e = 3; print e e = 3; e ++; print e e = 4;<question> print e<answer> e = 4;",
            f"{'<read>' * 4} print e e = 3;{'<read>' * 2} print e e = 4;{'<read>' * 4} e = 4;<end>",
        ),
    ],
)
def test_each_mode_puts_the_notes_in_their_place(mode, plain, inputs, taught):
    layout = layout_for([PROGRAM], mode)
    tokens, targets = layout.example(PROGRAM, plain=plain)
    assert (shown(layout, tokens), shown(layout, targets)) == (inputs, taught)


@pytest.mark.parametrize(("task", "start", "end"), [(algorithmic, " print", ";"), (toy_story, " SQ", ".")])
def test_a_context_reads_the_same_whole_as_between_its_notes(task, start, end):
    passages = [Passage.from_row(row) for row in task.rows("train", 100)]
    layout = layout_for(passages)
    assert shown(layout, [layout.style.start, layout.style.end]) == start + end
    for passage in passages:
        whole = layout.encode(passage.context)
        assert whole == [token for piece in passage.pieces for token in layout.encode(piece)]
        assert layout.tokenizer.decode(whole) == passage.context


def test_notes_with_no_common_opening_get_control_tokens():
    passage = Passage.annotated("Paid 3. [[Total 3.]] Paid 2. [[So far. Total 5.]]", "Total?", "5")
    layout = layout_for([passage])
    assert "Paid 3.<note> Total 3.</note> Paid 2." in shown(layout, layout.example(passage)[0])


def test_text_never_encodes_to_a_control_token():
    vocabulary = Vocabulary.learn([Passage(("<question> <end>",), (), "q", "a")])
    assert vocabulary.decode(vocabulary.encode("<end> zebra")) == "<end> <unknown>"


def test_a_row_longer_than_the_window_teaches_each_target_once():
    passage = Passage.from_row(algorithmic.rows("train", 1, statements=30, shortest=30)[0])
    layout = layout_for([passage])
    batches = Batches(layout, [passage], [False], window=64)
    ((batch, _),) = batches.draw(np.random.default_rng(0), tokens=10_000, progress=1)
    assert batch.shape[2] == 64
    assert set(batch[0, :, 0]) == {layout.tokenizer.control("<begin>")}
    assert sorted(batch[1][batch[1] != IGNORED]) == sorted(layout.example(passage)[1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"question": "q", "answer": "a"}, 'no "context"'),
        ({"context": "c", "question": "q", "answer": " "}, 'no "answer"'),
        ({"annotated": "a [[b", "question": "q", "answer": "a"}, "does not close it"),
        ({"annotated": "a [[b c [[d]]", "question": "q", "answer": "a"}, "does not close it"),
        ({"annotated": "a [[ ]]", "question": "q", "answer": "a"}, "empty note"),
        ({"annotated": "a [[b]]", "context": "a b", "question": "q", "answer": "a"}, "differs from"),
    ],
)
def test_malformed_rows_are_explained(row, message):
    with pytest.raises(InputError, match=message):
        Passage.from_row(row)


def test_a_note_may_end_in_a_bracket_and_an_answer_may_be_zero():
    passage = Passage.from_row({"annotated": "push\n1 [[stack [1]]] pop", "question": "size", "answer": 0})
    assert passage == Passage(("push 1", "pop"), ("stack [1]",), "size", "0")


@pytest.mark.parametrize(("plain_rows", "share"), [(300, 0.1), (20, 0.02)])
def test_rows_without_notes_take_at_most_a_tenth_of_a_batch(plain_rows, share):
    passages = [Passage.from_row(row) for row in algorithmic.rows("train", 400, statements=10, shortest=10)]
    batches = Batches(layout_for(passages), passages, [index < plain_rows for index in range(400)], window=1024)
    (_, plain), (_, noted) = batches.draw(np.random.default_rng(0), tokens=5000, progress=1)
    assert plain / (plain + noted) == pytest.approx(share, abs=0.015)
