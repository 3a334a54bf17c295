"""The tool_calls metric."""

import gzip
import json
from pathlib import Path

import pytest

from burnish.evals.diagnosis.breakdown import break_down
from burnish.evals.metrics.tool_calls import tool_calls
from burnish.signatures.fields import CHAT
from burnish.text.breakdown import breakdown_lines
from support.chats import TOOLS
from support.endpoint import calling

BFCL = Path(__file__).parents[3] / "shared/data/bfcl/recorded.jsonl.gz"
FIND, PAY = ("look_up", {"order": 1}), ("refund", {"order": 1, "cents": 100})
WORDS = {"role": "assistant", "content": "No."}


def pay(**changes):
    return calling(("refund", PAY[1] | changes))


@pytest.mark.parametrize(
    ("label", "reply", "score"),
    [
        (calling(FIND, PAY), calling(PAY, FIND, text="Surely."), 1),
        (calling(PAY), pay(cents=100.0), 1),
        (calling(PAY), pay(note="-"), 1),
        (pay(note="-"), calling(PAY), 1),
        (pay(note="New York"), pay(note="new york"), 1),
        (WORDS, WORDS | {"content": "Sorry."}, 1),
        (calling(PAY), pay(note="late"), 0),
        (pay(note="late"), calling(PAY), 0),
        (calling(PAY), pay(urgent=True), 0),
        (calling(PAY), pay(cents="100"), 0),
        (calling(PAY), pay(order=True), 0),
        (pay(note="-1.5"), pay(note="15"), 0),
        (pay(note=[1, 2]), pay(note=[2, 1]), 0),
        (pay(note={"a": 1}), pay(note={"a": 1, "b": 2}), 0),
        (calling(PAY), calling(PAY, PAY), 0),
        (calling(PAY, PAY), calling(PAY), 0),
        (calling(PAY), calling(("refund", '{"order": 1, "cents": 10')), 0),
        (calling(PAY), WORDS, 0),
        (WORDS, calling(FIND), 0),
    ],
)
def test_against_a_logged_reply(label, reply, score):
    assert tool_calls({"tools": TOOLS, "reply": label}, {"reply": reply}) == score


def test_against_accepted_values_each_call_is_paired_with_the_one_that_it_fits():
    loose = {"name": "refund", "arguments": {"order": [1], "cents": [100, 200], "note": ["", "late"]}}
    exact = {"name": "refund", "arguments": {"order": [1], "cents": [100]}}
    row = {"tools": TOOLS, "accepted": [loose, exact]}
    assert tool_calls(row, {"reply": calling(PAY, ("refund", {"order": 1, "cents": 200, "note": "late"}))}) == 1
    assert tool_calls(row, {"reply": calling(*[("refund", {"order": 1, "cents": 200})] * 2)}) == 0
    assert [tool_calls(row | {"accepted": []}, {"reply": reply}) for reply in (WORDS, calling(FIND))] == [1, 0]


def test_results_by_tool_and_by_argument_and_calls_where_none_was_wanted():
    cases = [
        (calling(PAY), pay(cents=1)),
        (calling(PAY), pay(urgent=True)),
        (calling(FIND), WORDS),
        (WORDS, calling(FIND)),
        *[(WORDS, WORDS)] * 3,
    ]
    rows = [{"tools": TOOLS, "reply": label} for label, _ in cases]
    found = break_down(CHAT, rows, [{"reply": reply} for _, reply in cases])
    tools = {item.name: (item.support, item.right) for item in found.by_class[0].classes}
    assert tools == {"(no call)": (4, 3), "refund": (2, 2), "look_up": (1, 0)} and found.unwanted_calls == 0.25
    arguments = {item.name: (item.support, item.predicted, item.right) for item in found.by_field}
    assert arguments == {"refund.order": (2, 2, 2), "refund.cents": (2, 2, 1), "refund.urgent": (0, 1, 0)}
    text = "\n".join(breakdown_lines(found))
    assert "none was wanted: 25.0%" in text and "look_up" in text and "refund.cents" in text


@pytest.mark.skipif(not BFCL.exists(), reason="needs BFCL's recorded replies")
def test_it_agrees_with_the_official_grades():
    rows = list(map(json.loads, gzip.decompress(BFCL.read_bytes()).splitlines()))
    for model in rows[0]["models"]:
        agreed = 0
        for row in rows:
            said = row["models"][model]
            reply = calling(*((call["name"], call["arguments"]) for call in said["tool_calls"] or ()))
            agreed += tool_calls(row, {"reply": reply}) == said["right"]
        assert agreed >= 0.99 * len(rows), model
