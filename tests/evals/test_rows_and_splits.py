"""From cells to typed rows, and from rows to splits."""

from typing import Literal

import dspy
import pytest

import burnish
from burnish.evals.data.rows import make_rows, open_table
from burnish.evals.data.splits import identity, load_splits

PLAIN = dspy.Signature("question -> answer")


@pytest.fixture
def rows_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, signature=PLAIN, mapping=None, labels=True):
        (tmp_path / "rows.csv").write_text(text)
        table = open_table("rows.csv", tmp_path, list(signature.fields))
        return make_rows(table, signature, mapping or {}, labels=labels, exact=True)

    return read


def typed(annotation):
    return dspy.Signature({"question": (str, dspy.InputField()), "answer": (annotation, dspy.OutputField())})


def test_headers_match_loosely_cells_stay_as_written_and_only_inputs_are_inputs(rows_of):
    (row,) = rows_of("Body,ANSWER ,hint\n007,NA,1.10\n", mapping={"question": "body"})
    assert (row.inputs().toDict(), row.answer, row.hint) == ({"question": "007"}, "NA", "1.10")


@pytest.mark.parametrize(
    ("annotation", "cell", "value"),
    [
        (int, "42", 42),
        (float, "0.5", 0.5),
        (bool, "No", False),
        (Literal["bug", "other"], " Bug", "bug"),
        (Literal["bug", "other"] | None, "BUG", "bug"),
        (list[str], "\"['a', '007']\"", ["a", "007"]),
        (list[int] | None, '"1, 2"', [1, 2]),
        (int | None, " ", None),
        (str | None, "none", "none"),
    ],
)
def test_a_cell_takes_its_fields_type(rows_of, annotation, cell, value):
    assert rows_of(f"question,answer\nq,{cell}\n", typed(annotation))[0].answer == value


@pytest.mark.parametrize(
    ("annotation", "cell", "takes"),
    [(int, "3 or 4", "integer"), (int | None, "3 or 4", "integer"), (Literal["a", "b"], "not a", "a, b")],
)
def test_a_cell_is_never_read_as_loosely_as_a_reply(rows_of, annotation, cell, takes):
    with pytest.raises(burnish.InputError, match=f'rows.csv:2: "answer" has "{cell}", but answer takes: {takes}. Mend'):
        rows_of(f"question,answer\nq,{cell}\n", typed(annotation))


@pytest.mark.parametrize("blank", ["", '" "'])
def test_a_blank_label_is_an_error_only_where_labels_are_needed(rows_of, blank):
    text = f"question,answer\n,a\nq,{blank}\n"
    with pytest.raises(burnish.InputError, match=r'rows\.csv:3: "answer" is empty\. Fill it in, or delete the row'):
        rows_of(text)
    assert [row.toDict() for row in rows_of(text, labels=False)] == [{"question": "", "answer": "a"}, {"question": "q"}]


def test_a_missing_column_names_those_found(rows_of):
    with pytest.raises(burnish.InputError) as caught:
        rows_of("Body,Label\na,b\n")
    assert str(caught.value) == 'rows.csv has no column "question" (found: Body, Label). Map it under data.columns.'


def items(numbers, label="a"):
    return [{"question": f"item {i}", "answer": f"{label}{i % 3}"} for i in numbers]


def split(seed=0, **data):
    task = burnish.Task(signature="question -> answer", data=data, models={"task": "a/b"}, seed=seed)
    return load_splits(task, PLAIN, labels=True)


def questions(splits):
    return [[row.question for row in rows] for rows in splits.named().values()]


def test_neither_labels_nor_order_decide_a_split_but_the_seed_does():
    drawn = questions(split(path=items(range(50))))
    assert drawn == questions(split(path=items(reversed(range(50)), "b"))) != questions(split(1, path=items(range(50))))


def test_duplicates_never_straddle_and_come_last():
    splits = split(path=items(range(30)) + [{"question": f" ITEM  {i}", "answer": "z"} for i in range(30)])
    parts = [[identity(row) for row in rows] for rows in splits.named().values()]
    assert sum(len(set(part)) for part in parts) == 30 and all(part[: len(part) // 2] * 2 == part for part in parts)


@pytest.mark.parametrize(
    ("shares", "sizes"),
    [
        ({}, [20, 40, 41]),
        ({"test": 11}, [30, 60, 11]),
        ({"train": 0}, [0, 50, 51]),
        ({"train": 0.1, "validation": 0.2, "test": 0.7}, [10, 20, 71]),
        ({"train": 5, "validation": 6, "test": 7}, [5, 6, 7]),
    ],
)
def test_shares_and_counts(shares, sizes):
    assert [len(part) for part in questions(split(path=items(range(101)), split=shares))] == sizes


def test_too_many_rows_asked_for():
    with pytest.raises(burnish.InputError, match="asks for 11 rows, and there are 10 distinct ones"):
        split(path=items(range(10)) * 2, split={"test": 11})


def test_given_files_lose_rows_that_are_also_held_out():
    splits = split(train=items(range(14)), test=items(range(12, 20)))
    assert [len(part) for part in questions(splits)] == [4, 8, 8]
    assert splits.notes == ["2 train rows are duplicates of held-out rows, and were left out of train."]
