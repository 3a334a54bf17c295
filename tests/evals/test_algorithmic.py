import re

import pytest

from burnish.evals import algorithmic
from burnish.models.trained.notes import Passage
from burnish.runtime.errors import InputError

STATEMENT = re.compile(r"[a-z] = (10|[1-9]);|(if [a-z] [<>] ([a-z]|10|[1-9]) : )?[a-z] (\+\+|--);")


def statements_of(context):
    return re.split(r"(?<=;) ", context)


def run(statement, variables):
    """The independent solver: Python itself runs the statement."""
    exec(statement.replace("++", "+= 1").replace("--", "-= 1"), {"__builtins__": {}}, variables)


def test_python_agrees_with_every_note_and_answer():
    for row in algorithmic.rows("test", 60, seed=1, statements=200):
        passage, variables = Passage.from_row(row), {}
        statements = statements_of(row["context"])
        assert list(passage.pieces) == [*statements, ""]
        assert len(statements) == row["statements"]
        for statement, note in zip(statements, passage.notes, strict=True):
            assert STATEMENT.fullmatch(statement)
            target = statement.split(":")[-1].split()[0]
            assert ("=" in statement) == (target not in variables)
            run(statement, variables)
            assert note == f"print {target} {target} = {variables[target]};"
            assert 1 <= variables[target] <= 10
        assert len(variables) <= 5
        asked = row["question"].removeprefix("print ")
        assert row["answer"] == f"{asked} = {variables[asked]};"


def test_conditions_hold_about_as_often_as_they_fail():
    outcomes = []
    for row in algorithmic.rows("train", 60):
        variables = {}
        for statement in statements_of(row["context"]):
            before = dict(variables)
            run(statement, variables)
            if statement.startswith("if"):
                outcomes.append(before != variables)
    assert 0.35 < sum(outcomes) / len(outcomes) < 0.6


def test_lengths_fill_the_range_asked_for():
    lengths = {row["statements"] for row in algorithmic.rows("test", 100, statements=9, shortest=5)}
    assert lengths == {5, 6, 7, 8, 9}


def test_splits_share_no_program_even_where_programs_are_few():
    train, validation, test = (
        {row["context"] for row in algorithmic.rows(split, 400, seed, statements=1, shortest=1)}
        for seed, split in enumerate(("train", "validation", "test"))
    )
    assert len(train | validation | test) == len(train) + len(validation) + len(test) > 200


def test_a_seed_fixes_the_rows():
    assert algorithmic.rows("train", 3, 7) == algorithmic.rows("train", 5, 7)[:3]
    assert algorithmic.rows("train", 3, 7) != algorithmic.rows("train", 3, 8)


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match='no split "dev"'):
        algorithmic.rows("dev", 1)
    with pytest.raises(InputError, match="2 to 0 statements"):
        algorithmic.rows("test", 1, statements=0)
