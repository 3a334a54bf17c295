from enum import Enum
from pathlib import Path

import pytest
from pydantic import BaseModel

from burnish.evals.metrics import choice, coverage, exact_match, f1, missing_concepts, number
from burnish.evals.readers import read_table

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
LABELS = ("billing", "bug", "other")


class Person(BaseModel):
    name: str
    age: int


class Kind(Enum):
    BUG = "bug"


ADA = Person(name="Ada", age=36)


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("Paris", "**paris**.", "Paris, France"), ("C++", "c++", "C"), ("007", "007", "7"),
        ("007", "'007'", 7),
        ("1.10", 1.1, "1.1"), ("-5", -5, 5), ("1,000", 1000, 1), ("3.0", 3, "3"), (3, "3", "3 or 4"),
        (0.3, 0.1 + 0.2, 0.3001), (10**18, str(10**18), 10**18 + 1), (0, "0", ""), (0, 0.0, None),
        ("TRUE", True, False), ("no", False, True), (False, "No.", "maybe"), (1, True, False),
        ("bug", Kind.BUG, "bugs"), (None, None, "None"), ("a, b", ["A", "b"], ["b", "a"]),
        ("a b", ["a", "b"], ["a"]), ('["a, b", "c"]', ["a, b", "c"], ["a", "b", "c"]),
        ("['x', 'y']", ("x", "y"), ["x", "y", "y"]), ("1; 2", [1, 2], [12]), ("", [], ["a"]),
        ('{"age": "36", "name": "ada"}', ADA, Person(name="Ada", age=37)),
        ({"name": "Ada", "age": 36}, ADA, {"name": "Ada"}), (ADA, ADA.model_dump_json(), "{broken"),
    ],
)  # fmt: skip
def test_exact_match(gold, right, wrong):
    assert (exact_match(gold, right), exact_match(gold, wrong)) == (1, 0)


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("18", "She makes $18.00 a day.", "She makes $180."), ("-3", "It is −3", "3"), (2.5, "5/2", "25"),
        ("#### 1,000", 1000, 1), (0, "zero", "I cannot tell"), (0, 0, None), (1, "1", True),
        (51.0, 51, 51.01),
        (1e-07, "0.0000001", 0), ("1/3", 1 / 3, 0.33), (10**15, 10**15, 10**15 + 1), (7, "7", float("nan")),
    ],
)  # fmt: skip
def test_number(gold, right, wrong):
    assert (number(gold, right), number(gold, wrong)) == (1, 0)


def test_two_sides_with_no_number_do_not_match():
    assert number("unknown", "unknown") == 0


@pytest.mark.parametrize(
    ("gold", "options", "right", "wrong"),
    [
        ("A", (), "The answer is (A).", "A train leaves."), ("(B)", (), "b", "B or C"),
        ("C", (), "C) 600", ""),
        ("bug", LABELS, "Label: bug", "bug or billing"), ("Bug", LABELS, Kind.BUG, "not a bug"),
        ("bug", (), "It is a bug.", "bug or billing"), ("vitamin C", (), "Vitamin C", "C"),
        ("B", ("A)5", "B)7"), "7", "5"), ("yes", ("yes", "no"), "Yes, it does.", "No, it does not."),
    ],
)  # fmt: skip
def test_choice(gold, options, right, wrong):
    assert (choice(gold, right, options), choice(gold, wrong, options)) == (1, 0)


@pytest.mark.parametrize(
    ("gold", "predicted", "score"),
    [
        ("the red fox", "Red fox!", 1), ("red fox", "red hen", 0.5), ("go", "go go go", 0.5), ("-5", "5", 0),
        ("1.5", "5.1", 0), ("C++", "C", 0), ("a", "the", 0), ("fox", "", 0), ("", "", 1), ("fox", None, 0),
        ("東京都", "東京", 0.8), ("New York, Rome", ["rome", "new york"], 1), (["New York"], ["York"], 0),
        (["a", "b", "c"], ["a"], 0.5), ([], [], 1), ([], ["a"], 0),
    ],
)  # fmt: skip
def test_f1(gold, predicted, score):
    assert f1(gold, predicted) == pytest.approx(score)


@pytest.mark.parametrize(
    ("concepts", "text", "missing"),
    [
        ("dog run child", "The Dogs ran to the children's house.", []),
        ("cat, art, car", "A category of party is caring.", ["cat", "art", "car"]),
        (["ice cream", "ice"], "Cream on ice.", ["ice cream"]),
        ("ice cream, leaf, fish", "Ice-creams and leaves, while fishing.", []),
        ("sit cut set bake mix fall", "Sitting, cutting, setting, baking, mixing and falling.", []),
        ("hop tap ear bee the", "Hoping, taping, earring, being, thing.", ["hop", "tap", "ear", "bee", "the"]),
        ("leave shake mix person", "People shook, mixed and left.", []),
        ('["win", "can"]', "I won't and can't.", ["win", "can"]),
    ],
)
def test_missing_concepts(concepts, text, missing):
    assert missing_concepts(concepts, text) == missing


def test_coverage_counts_each_concept_once():
    assert coverage("dog dog cat", "dogs and dogs") == 0.5
    assert coverage(["dog"], None) == 0


def published(name):
    if not (DATA / name).exists():
        pytest.skip("the public benchmark files are not beside this checkout")
    return read_table(DATA / name).rows


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("gsm8k/train.jsonl", "answer"),
        ("gsm8k/test.jsonl", "answer"),
        ("svamp/SVAMP.json", "Answer"),
        ("bbh/object_counting.json", "target"),
    ],
)
def test_published_numbers(name, column):
    for row in published(name):
        gold = row[column]
        value = int(float(str(gold).rpartition("####")[2].replace(",", "")))
        assert number(gold, gold) == number(gold, value) == 1
        assert number(value, f"{value}.5") == number(value, str(-value or 1)) == 0


@pytest.mark.parametrize("name", ["aqua/dev.json", "aqua/test.json"])
def test_published_choices(name):
    for row in published(name):
        for option in row["options"]:
            for reply in (option[0], option, f"The answer is {option}"):
                for options in ((), row["options"]):
                    assert choice(row["correct"], reply, options) == (option[0] == row["correct"]), reply


def test_published_word_orders():
    for row in published("bbh/word_sorting.json"):
        gold, words = row["target"], row["target"].split()
        assert exact_match(gold, gold) == exact_match(gold, words) == 1
        assert exact_match(gold, " ".join(words[::-1])) == exact_match(gold, words[:-1]) == 0


def test_published_concepts():
    for row in published("commongen_hard/commongen_hard.jsonl"):
        concepts = row["concepts"]
        assert coverage(concepts, " ".join(concepts)) == 1
        assert coverage(concepts, " ".join(f"x{concept}x" for concept in concepts)) == 0
