"""Replies as small and large models really write them, and the near misses that must not be read."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.runtime.prompts import Field, output_text
from burnish.runtime.replies.parsing import parse

TEXT, WHOLE, REAL, FLAG = ({"type": kind} for kind in ("string", "integer", "number", "boolean"))
SCORE = WHOLE | {"minimum": 0, "maximum": 10}
WORDS = {"type": "array", "items": TEXT}
LABEL = {"enum": ["billing", "bug", "other"], "type": "string"}
CRITIC = [Field("feedback", TEXT, "one or two sentences"), Field("score", SCORE)]
UNREAD = "(unread)"

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def optional(schema):
    return {"anyOf": [schema, {"type": "null"}]}


PERSON = {
    "type": "object",
    "properties": {"name": TEXT, "age": WHOLE, "note": optional(TEXT) | {"default": None}},
    "required": ["name", "age"],
}


def read(schema, text):
    return parse([Field("answer", schema)], text).get("answer", UNREAD)


@pytest.mark.parametrize(
    ("text", "feedback", "score"),
    [
        ("Feedback: Add cat.\nScore: 8", "Add cat.", 8),
        ("**Feedback:** Add cat.\n**Score:** 8/10", "Add cat.", 8),
        ("**Feedback**: Add cat.\r\n\r\n**Score: 4 out of 5**", "Add cat.", 8),
        ("## Feedback\nAdd cat.\n\n## Score\n8", "Add cat.", 8),
        ("- feedback: Add cat.\n- score (0-10): 8", "Add cat.", 8),
        ("Sure! Here is my review.\nFeedback: Add cat.\nFinal score: 8.", "Add cat.", 8),
        ("```\nFeedback: Add cat.\nScore: 8\n```", "Add cat.", 8),
        ('```json\n{"Feedback": "Add cat.", "score": 8}\n```', "Add cat.", 8),
        ("Score: 8\nFeedback: Add 2 cats.", "Add 2 cats.", 8),
        ("Add cat. Score: 8", "Add cat.", 8),
        ("Score: 7 because 2 words are missing", "because 2 words are missing", 7),
        ("Score: 3\nOnly 2/5 of the words appear.", "Only 2/5 of the words appear.", 3),
        ("Feedback: Weak.\nScore: 6 (it has 3 out of 5 words)", "Weak.", 6),
        ("Feedback: Weak.\nScore: I give it 7 on a scale of 0 to 10", "Weak.", 7),
        ("It lacks cat, so 6/10.", "It lacks cat, so 6/10.", 6),
        ("It deserves a score of 6 as 2 are missing.", "It deserves a score of 6 as 2 are missing.", 6),
        ("It uses 5 out of 5 words, as nonsense.", "It uses 5 out of 5 words, as nonsense.", None),
        ("Feedback: Weak.\nScore: 4 out of 10 seems fair", "Weak.", 4),
        ("2 words are missing.", "2 words are missing.", None),
        ("Feedback: Fine.\nScore: 85", "Fine.", None),
        ("Feedback: Fine.\nScore: -3", "Fine.", None),
        ("Feedback: <one or two sentences>\nScore: <a whole number from 0 to 10>", None, None),
        ("Feedback: Fine.\nScore: a whole number from 0 to 10", "Fine.", None),
        ("", None, None),
    ],
)
def test_a_critique(text, feedback, score):
    values = parse(CRITIC, text)
    assert (values.get("feedback"), values.get("score")) == (feedback, score)


VERDICTS = {
    True: [
        "yes",
        "**Yes**, nothing is wrong.",
        "True",
        "1",
        "Correct.",
        "No problems, it is correct",
        "There are no errors. The draft is right.",
        "It is not wrong.",
        "Is it wrong? It is correct.",
        "Verdict: yes",
        "I think yes",
        "That is the correct answer.",
    ],
    False: [
        "No",
        "No it is not",
        "No: the correct answer is 5",
        "The answer is not correct",
        "The draft isn't quite right.",
        "Is the draft correct? No.",
        "The correct answer is 5, so the draft is wrong.",
        "This is not the correct answer.",
        "Incorrect",
    ],
    UNREAD: [
        "I don't think the draft is correct.",
        "Maybe",
        "yes or no",
        "The method is correct but the total is wrong.",
        "The correct answer is 5.",
        "Note",
    ],
}


@pytest.mark.parametrize(("text", "verdict"), [(text, key) for key, texts in VERDICTS.items() for text in texts])
def test_a_verdict(text, verdict):
    assert read(FLAG, text) == verdict


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (TEXT, " Paris\n", "Paris"),
        (TEXT, "Answer: Paris", "Paris"),
        (TEXT, "**Answer: Paris**", "Paris"),
        (TEXT, "Answer:__init__", "__init__"),
        (TEXT, "Note: 007", "Note: 007"),
        (TEXT, "{answer}", UNREAD),
        (WHOLE, "3 + 4 = 7 apples", 7),
        (WHOLE, "3 cats\n4 dogs\nIn all, 7.", 7),
        (WHOLE, "7, because 2 are doubles", 7),
        (WHOLE, "-1,200", -1200),
        (WHOLE, "2.5", UNREAD),
        (WHOLE, "I cannot tell.", UNREAD),
        (SCORE, "8\nIt misses 2 things.", 8),
        (SCORE, "1. Clear.\n2. Short.\nOverall 9/10", 9),
        (WHOLE | {"maximum": 120}, "3 years ago she was 30, so 33", 33),
        (REAL, "3/4", 0.75),
        (REAL | {"minimum": 0, "maximum": 1}, "8/10", 0.8),
        (REAL | {"minimum": 0, "maximum": 0.1}, "0.1", 0.1),
        (REAL | {"exclusiveMinimum": 0}, "0", UNREAD),
        (LABEL, "This is a **Bug**.", "bug"),
        (LABEL, "billing or bug", UNREAD),
        (LABEL, "debugging", UNREAD),
        (WORDS, 'Here [as asked]:\n```json\n["a", "b"]\n```', ["a", "b"]),
        (WORDS, "['a', 'b']", ["a", "b"]),
        (WORDS, "The words:\na\nb", ["a", "b"]),
        (WORDS, "1. a, b\n2. see [1]", ["a, b", "see [1]"]),
        (WORDS, "a, b", ["a", "b"]),
        (WORDS, "[]", []),
        (WORDS, 'Here: ["a", "b', UNREAD),
        (PERSON, 'Sure: {"name": "Al", "age": "7"}', {"name": "Al", "age": 7, "note": None}),
        (PERSON, '{"name": "Al", "age": 7, "note": "none"}', {"name": "Al", "age": 7, "note": "none"}),
        (PERSON, '{"name": "Al", "age": [6, 7]}', UNREAD),
        (PERSON, '{"name": "Al", "age": NaN}', UNREAD),
        (PERSON, '{"name": "Al"}', UNREAD),
        (optional(WHOLE), "None.", None),
        (optional(WHOLE), "4", 4),
        (optional({"enum": ["none", "some"]}), "none", "none"),
    ],
)
def test_one_output(schema, text, value):
    assert read(schema, text) == value


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (WHOLE, "There are 3 and 4, which make 7.", 7),
        (WHOLE, "Reasoning: 3 and 4 make 7.", 7),
        (TEXT, "Reasoning: It is in France.\nThe answer is Paris", "Paris"),
        (TEXT, "It is in France.\n**Final Answer:** Paris", "Paris"),
        (TEXT, '{"answer": "Paris"}', "Paris"),
    ],
)
def test_prose_yields_its_answer_where_the_rest_is_reasoning(schema, text, value):
    values = parse([Field("reasoning", TEXT), Field("answer", schema)], text)
    assert values["answer"] == value and "reasoning" in values


def test_prose_is_not_guessed_into_two_answers():
    assert parse([Field("city", TEXT), Field("country", TEXT)], "Paris, France") == {}


def test_similar_labels_are_kept_apart():
    fields = [Field("answer", TEXT), Field("final_answer", TEXT)]
    assert parse(fields, "Final answer: b\nAnswer: a") == {"answer": "a", "final_answer": "b"}


def test_an_optional_output_may_be_left_out_but_not_garbled():
    fields = [Field("name", TEXT), Field("age", optional(WHOLE))]
    assert parse(fields, "Name: Al") == {"name": "Al", "age": None}
    assert parse(fields, "Name: Al\nAge: old") == {"name": "Al"}
    assert parse(fields, "") == {}


words = st.text("abc xyz019é日,.[]\"'", min_size=1).map(str.strip).filter(bool)
TYPED = {
    "title": (TEXT, words),
    "count": (WHOLE, st.integers(-(10**30), 10**30)),
    "share": (REAL, st.floats(-1e200, 1e200)),
    "mark": (SCORE, st.integers(0, 10)),
    "flag": (FLAG, st.booleans()),
    "kind": (LABEL, st.sampled_from(LABEL["enum"])),
    "tags": (WORDS, st.lists(st.text(), max_size=3)),
    "size": (optional(WHOLE), st.none() | st.integers(0, 99)),
    "who": (PERSON, st.fixed_dictionaries({"name": words, "age": st.integers(), "note": st.none() | words})),
}
FIELDS = [Field(name, schema) for name, (schema, _) in TYPED.items()]


@seeded
@given(st.fixed_dictionaries({name: values for name, (_, values) in TYPED.items()}))
def test_what_a_demo_shows_is_read_back_unchanged(values):
    assert parse(FIELDS, output_text(FIELDS, values)) == values
    assert parse(FIELDS, json.dumps(values)) == values
    for item in FIELDS:
        assert parse([item], output_text([item], values)) == {item.name: values[item.name]}


PIECES = [
    *"{}[]\"':,/\n\0 -.",
    "Score:",
    "Mark: ",
    "Tags: ",
    "Who: ",
    "**",
    "```",
    "0",
    "9e999",
    "out of",
    "not ",
    "yes",
]


@seeded
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_gives_json_values_of_the_right_type(text):
    kinds = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
    for fields in (CRITIC, FIELDS, *([item] for item in FIELDS)):
        values = parse(fields, text)
        json.dumps(values, allow_nan=False)
        assert all(
            type(values[f.name]) is kinds[f.schema["type"]] for f in fields if f.name in values.keys() - {"size"}
        )


@pytest.mark.parametrize("unit", ["[", '{"a":', "1/", "not ", " ", "Score: ", "```\n", "answer is "])
def test_a_runaway_reply_costs_work_in_proportion_to_its_length(unit):
    def calls(size):
        count = 0

        def tick(*_):
            nonlocal count
            count += 1

        sys.setprofile(tick)
        try:
            for fields in (CRITIC, *([item] for item in FIELDS)):
                parse(fields, f"x{unit * size}x")
        finally:
            sys.setprofile(None)
        return count

    calls(1000)  # compiles the patterns
    assert calls(4000) < 5 * calls(1000)
