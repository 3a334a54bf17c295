from pathlib import Path

import dspy
import pytest

from burnish.evals.data.rows import open_table
from burnish.evals.judges.people_labels import read_labels
from burnish.runtime.errors import InputError


def read(outputs, labels, column="label", scale=None):
    rows = [{"Question": f"q{i}", **{name: name for name in outputs}, "label": label} for i, label in enumerate(labels)]
    return read_labels(open_table(rows, Path.cwd(), []), dspy.Signature("question -> reply"), {}, column, scale)


@pytest.mark.parametrize(
    ("labels", "kind", "values"),
    [
        (["1", "3", "5"], "ratings", [0, 0.5, 1]),
        ([2, 4.0], "ratings", [0.25, 0.75]),
        (["3/10", "4/10"], "ratings", [0.3, 0.4]),
        (["Pass", "FAIL", ""], "pass_fail", [1, 0]),
        ([True, False], "pass_fail", [1, 0]),
        ([0, 1], "pass_fail", [0, 1]),
    ],
)
def test_ratings_as_people_write_them(labels, kind, values):
    found = read(["reply"], labels)
    assert (found.kind, [case.label for case in found.cases]) == (kind, values)
    assert (found.cases[0].given, found.cases[0].answers) == ("Question: q0", ("reply",))


@pytest.mark.parametrize(
    ("outputs", "labels"),
    [
        (["output_1", "output_2"], [1, "2", "tie"]),
        (["reply_a", "reply_b"], ["A", "b", "Tie"]),
        (["Response A", "Response B"], ["model_a", "Response B", "tie (bothbad)"]),
        (["output_0", "output_1"], [0, 1, 0.5]),
        (["A", "B"], [1.0, 2.0, 0.0]),
    ],
)
def test_preferences_as_people_write_them(outputs, labels):
    found = read(outputs, labels)
    assert (found.kind, [case.label for case in found.cases]) == ("preferences", [1, 0, 0.5])
    assert found.cases[0].answers == tuple(outputs)


def test_chosen_and_rejected_need_no_label():
    assert [(case.answers, case.label) for case in read(["rejected", "chosen"], [""], None).cases] == [
        (("chosen", "rejected"), 1)
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["reply"], [1, 2], "score"), 'has no column "score"'),
        ((["notes"], [1, 2]), "has no output to judge"),
        ((["reply"], ["", None]), "has no labels"),
        ((["reply"], [4, 4]), "is the same in every row"),
        ((["reply"], [4, "great"]), 'rows:2: "label" has "great"'),
        ((["reply"], [4, 9], "label", (1, 5)), "outside --scale 1 5"),
        ((["output_1", "output_2"], [0, 1]), "has 0, which could mean"),
        ((["output_1", "output_2"], [1, 3]), 'rows:2: "label" has "3"'),
    ],
)
def test_labels_that_could_be_misread_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        read(*arguments)
