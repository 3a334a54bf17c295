"""Which rows are nearest, and how they vote."""

import csv
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from burnish.runtime.neighbours import Pool

BANKING = Path(__file__).parents[3] / "shared" / "data" / "banking77" / "train.csv"


def pool_of(*pairs):
    return Pool(["text"], ["label"], [{"text": text, "label": label} for text, label in pairs])


def texts(pool, query, count):
    return [row["text"] for _, row in pool.nearest({"text": query}, count)]


@pytest.mark.parametrize(
    ("query", "near", "far"),
    [
        ("my cards never arrived", "When will my card arrive?", "What is the exchange rate?"),
        ("我的银行卡丢了", "银行卡丢了怎么办", "今天的汇率是多少"),
        ("カードをなくしました", "カードをなくした場合", "為替レートを教えて"),
        ("บัตรของฉันหาย", "ทำบัตรหายต้องทำอย่างไร", "วันนี้ดอกเบี้ยเท่าไร"),
        ("मेरा कार्ड खो गया", "कार्ड खो जाए तो क्या करें", "आज की विनिमय दर"),
        ("فقدت بطاقتي", "ماذا أفعل إذا فقدت البطاقة", "سعر الصرف اليوم"),
        ("ПОТЕРЯЛ КАРТУ", "я потеряла карту", "какой курс обмена"),
    ],
)
def test_the_nearest_row_is_found_in_any_script(query, near, far):
    assert texts(pool_of((far, "rate"), (near, "card")), query, 2) == [near, far]


def test_a_row_is_never_its_own_neighbour_however_it_is_spaced_or_labelled():
    pool = pool_of(("Lost my card", "a"), ("lost  my CARD ", "b"), ("Lost my card", "a"), ("lost my key", "c"))
    assert texts(pool, "Lost my card", 4) == ["lost my key"]


def test_copies_of_a_row_fill_one_place_and_all_vote():
    pool = pool_of(("red apple", "a"), *[("red plum!", "b")] * 3, ("red", "c"), ("red", "d"), ("red", "d"))
    assert texts(pool, "a red plum", 9).count("red plum!") == 1
    assert pool.vote({"text": "Red"}, 3) == ({"label": "d"}, 2 / 3)


def test_the_share_of_the_vote_falls_with_doubt():
    pool = pool_of(*[(f"{word} {i}", word) for i in range(6) for word in ("refund", "outage")], ("refund 9", "refund"))
    assert pool.vote({"text": "an outage"}, 4) == ({"label": "outage"}, 1)
    assert 0.4 < pool.vote({"text": "refund outage"}, 13)[1] < 0.7
    assert pool.vote({"text": "???"}, 4) == ({"label": "refund"}, 0)


def test_inputs_that_are_not_text_are_compared_too():
    rows = [{"tags": ["blue", "sky"], "n": 3, "y": [1]}, {"tags": ["green"], "n": None, "y": [2]}]
    assert Pool(["tags", "n"], ["y"], rows).vote({"tags": ["green", "tea"], "n": 4}, 2)[0] == {"y": [2]}


def test_the_choice_does_not_depend_on_the_process():
    draw = random.Random(0)
    rows = [{"text": " ".join(draw.choices("abcdefg", k=4)), "label": i % 5} for i in range(200)]
    code = (
        "import json, sys; from burnish.runtime.neighbours import Pool; rows = json.load(sys.stdin); "
        "pool = Pool(['text'], ['label'], rows); print([pool.nearest(row, 5) for row in rows[:30]])"
    )
    pool = Pool(["text"], ["label"], rows)
    options = {"input": json.dumps(rows), "capture_output": True, "text": True, "check": True}
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "7"}, **options)
    assert done.stdout.strip() == str([pool.nearest(row, 5) for row in rows[:30]])


@pytest.mark.skipif(not BANKING.exists(), reason="needs Banking77's train rows")
def test_the_vote_classifies_held_out_banking77_train_rows():
    with BANKING.open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    random.Random(2).shuffle(rows)
    pool = Pool(["text"], ["category"], rows[400:])
    assert sum(pool.vote(row, 16)[0]["category"] == row["category"] for row in rows[:400]) >= 0.85 * 400
