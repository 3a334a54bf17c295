"""A gain that is one of format is told from a real one."""

import dspy
import pytest

from burnish.evals.diagnosis.format_gain import format_gain
from burnish.evals.evaluator import Outcome
from burnish.runtime.loop import Round, Trajectory

SIGNATURE = dspy.Signature("question -> answer")
QUESTION = "Is it Oslo, as the map says?"


def outcome(score, text, readable=True):
    outputs = {"answer": text} if readable else None
    return Outcome(score, outputs, Trajectory([Round(text, outputs)], 0, "answered"))


def gain(labels, baseline, winner=None):
    rows = [dspy.Example(question=QUESTION, answer=label).with_inputs("question") for label in labels]
    return format_gain(SIGNATURE, rows, baseline, winner or [outcome(1, str(label)) for label in labels])


@pytest.mark.parametrize(
    ("label", "held", "wrong"),
    [
        ("Oslo", "The capital is Oslo, in the south.", "It is not Oslo."),
        ("Oslo", "Surely oslo!", QUESTION),
        ("18", "She makes $18 a day.", "18 eggs less 3 leaves 15."),
        ("A", "I would go with (A) here", "A train is late, so B"),
        (["Bombay", "Mumbai"], "That would be Mumbai, India", "Mumbaikar"),
    ],
)
def test_a_reply_holds_the_answer_only_if_it_gives_it(label, held, wrong):
    found = gain([label], [outcome(0, held)])
    assert (found.extent, found.held, found.share) == ("only", 1, 1)
    assert gain([label], [outcome(0, wrong)]) is None


def test_the_warning_counts_each_cause():
    found = gain(["Oslo"] * 4, [outcome(0, "In Oslo"), outcome(0, "{", False), outcome(0, "Rome"), outcome(1, "Oslo")])
    assert found.warning == (
        "The gain is mostly one of format. Of the 3 rows where the winner did better, the baseline's reply held the "
        "right answer in other words on 1 and could not be read on 1. "
        "Say in the prompt what form the answer takes, and compile again."
    )


def test_empty_replies_no_gain_and_slips_on_both_sides_are_no_gain_of_format():
    right, garbled = outcome(1, "Oslo"), outcome(0, "{", False)
    assert gain(["Oslo"], [outcome(0, "", False)]) is None
    assert gain(["Oslo"], [right]) is None
    assert gain(["Oslo"] * 3, [garbled, right, outcome(0, "Rome")], [right, garbled, right]) is None
