"""Thinking, fences and labels leave an answer; text that only looks like them stays. Faults are put in words."""

import pytest

from burnish.runtime.client.completions import make_reply
from burnish.runtime.messages import Request
from burnish.runtime.prompts import Field
from burnish.runtime.replies.parsing import faults, parse

TEXT = {"type": "string"}
LABEL = {"enum": ["billing", "bug"], "type": "string"}
UNREAD = "(unread)"


def read(text, name="answer", schema=TEXT):
    plain, reasoned = (parse([*more, Field(name, schema)], text) for more in ([], [Field("reasoning", TEXT)]))
    assert plain.get(name, UNREAD) == reasoned.get(name, UNREAD)
    return plain.get(name, UNREAD)


TRAINED = [
    "<think>Rome?</think>Oslo",
    "\n<THINK>\nRome?\n</THINK>\n\nOslo",
    "Rome? No.</think> Oslo",
    "<think>Rome?</think>\n<think>No.</think>\nOslo",
    "Oslo\n<think>Or Rome?</think>",
    "[THINK]Rome?[/THINK]Oslo",
    "Rome?[/THINK]Oslo",
    "◁think▷Rome?◁/think▷Oslo",
    "<seed:think>Rome?</seed:think>Oslo",
    "<|begin_of_thought|>Rome?<|end_of_thought|>\n<|begin_of_solution|>Oslo<|end_of_solution|>",
    "<|START_THINKING|>Rome?<|END_THINKING|><|START_RESPONSE|>Oslo<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>Rome?<|end|><|start|>assistant<|channel|>final<|message|>Oslo<|return|>",
    "analysisRome? No.assistantfinalOslo",
    "<|channel>thought\nRome?<channel|>Oslo",
    "Here is my thought process:\nRome?\nHere is my response:\nOslo",
    "Thinking...\nRome?\n...done thinking.\n\nOslo",
    "<think>Is it\n```\nRome?</think>Oslo",
]
PROMPTED = ["<thinking>Rome?</thinking>Oslo", "<thought>Rome?</thought>\nOslo", "[thinking]Rome?[/thinking] Oslo"]


@pytest.mark.parametrize("text", TRAINED + PROMPTED)
def test_thinking_leaves_the_answer(text):
    assert read(text) == "Oslo"


@pytest.mark.parametrize("text", TRAINED)
def test_thinking_leaves_the_reply_that_a_critic_sees(text):
    assert make_reply(Request([], 500), text, False, (9, 30)).text == "Oslo"


@pytest.mark.parametrize("text", ["<think>The answer is Oslo", "[THINK]Oslo", "<thinking>Oslo"])
def test_thinking_that_never_ends_is_no_answer(text):
    assert read(text) == UNREAD


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("answer", "Close it with `</think>` at the end."),
        ("answer", "Models write <think> and </think> around it."),
        ("answer", "The </think> tag ends it."),
        ("answer", '{"tag": "a</think>b"}'),
        ("answer", "We add 3 and 4.\nThe answer is 7."),
        ("answer", "Use a loop:\n```python\nfor x in y: pass\n```\nIt runs once for each item."),
        ("answer", "First:\n```\na\n```\nThen:\n```\nb\n```"),
        ("answer", 'Send {"answer": 1, "id": 2} to the server.'),
        ("thought", "<thought>Mine</thought>"),
        ("email", "Dear Bo,\n\nThe answer is no.\n\nAl\nEmail: al@example.com"),
        ("email", "Ring me, or email: al@example.com"),
        ("card", "Question: Where?\nAnswer: Oslo"),
        ("new_instruction", "Solve it, and end with\nAnswer: the number"),
        ("code", 'def f():\n    code: int = 3\n    return {"code": code}'),
        ("invoice", "<invoice><total>3</total></invoice>"),
    ],
)
def test_text_that_only_looks_wrapped_stays_whole(name, text):
    assert read(text, name) == text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("answer", "```sql\nSELECT 1;\n```"),
        ("answer", "~~~\r\nSELECT 1;\r\n~~~"),
        ("answer", "```SELECT 1;```"),
        ("answer", "```sql\nSELECT 1;```"),
        ("answer", "```sql\nSELECT 1;"),
        ("answer", "Here is the query:\n\n```sql\nSELECT 1;\n```"),
        ("sql", "`SELECT 1;`"),
        ("sql", "Sure.\nIt is short.\n```sql\nSELECT 1;\n```\nThat gives:\n```\n1\n```"),
        ("sql_query", "Reasoning: easy.\nSql query: ```sql\nSELECT 1;\n```\nDone."),
    ],
)
def test_a_fence_leaves_code(name, text):
    assert read(text, name) == "SELECT 1;"


def test_a_fence_leaves_each_of_several_outputs_and_keeps_what_is_inside_it():
    reply = "Plan: Count.\nCode:\n```python\nif a:\n    plan: int = 1\n```"
    assert parse([Field("plan", TEXT), Field("code", TEXT)], reply) == {
        "plan": "Count.",
        "code": "if a:\n    plan: int = 1",
    }
    assert read("````md\nRun:\n```sh\nls\n```\n````") == "Run:\n```sh\nls\n```"


@pytest.mark.parametrize("text", ["I looked it up.\nCity: Oslo", "I looked it up.\nAnswer: Oslo", '{"city": "Oslo"}'])
def test_an_output_of_any_name_is_read_by_one_rule(text):
    assert read(text, "city") == "Oslo"


@pytest.mark.parametrize(
    "text",
    ["bug", '"bug"', '"b\\u0075g"', '{"label": "bug"}', '{"kind": "bug"}', '{"reasoning": "billing?", "label": "bug"}'],
)
def test_a_closed_answer_as_constrained_servers_send_it(text):
    assert read(text, "label", LABEL) == "bug"


def test_an_object_with_a_key_of_its_own_name_is_unwrapped_only_once():
    schema = {"type": "object", "properties": {"answer": TEXT}, "required": ["answer"]}
    for text in ('{"answer": "a"}', '{"answer": {"answer": "a"}}', '{"reasoning": "So.", "answer": {"answer": "a"}}'):
        assert read(text, schema=schema) == {"answer": "a"}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "number", "maximum": 1000}, "1/2", 0.5),
        ({"type": "number", "minimum": 0, "maximum": 1000}, "3/10", 0.3),
        ({"type": "number", "minimum": 0, "maximum": 100}, "It is 3/5.", 0.6),
        ({"type": "number", "minimum": 0, "maximum": 10}, "1 1/2", 1.5),
        ({"type": "number", "minimum": 0, "maximum": 10}, "7.5/10", 7.5),
        ({"type": "integer", "minimum": 0, "maximum": 1000}, "1/2", UNREAD),
        ({"type": "integer", "minimum": 0, "maximum": 1000}, "3 out of 40", 3),
        ({"type": "integer", "minimum": 0, "maximum": 10}, "4/5", 8),
        ({"type": "integer", "minimum": 0, "maximum": 5000}, "2^{10}", 1024),
        ({"type": "integer", "minimum": 0, "maximum": 5000}, "1,200", 1200),
        ({"type": "integer", "maximum": 10}, r"2\sqrt{3}", UNREAD),
    ],
)
def test_a_fraction_is_a_rating_only_on_a_scale(schema, text, value):
    assert read(text, schema=schema) == value


LINES = {"properties": {"lines": {"items": {"properties": {"count": {"minimum": 1}}}}}}
EITHER = {"properties": {"a": TEXT, "b": TEXT}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}


@pytest.mark.parametrize(
    ("schema", "right", "value", "wrong", "fault"),
    [
        ({"required": ["id"]}, '{"id": 1}', {"id": 1}, '{"no": 1}', 'Answer must have the key "id".'),
        (LINES, '{"lines": []}', {"lines": []}, "None found", "Answer must be a complete JSON object."),
        (LINES, "{}", {}, '{"lines": [{"count": 0}]}', "Answer.lines[0].count must be at least 1, not 0."),
        (EITHER, '{"b": "x"}', {"b": "x"}, "{}", 'Answer must have the key "a"; or Answer must have the key "b".'),
        ({"maxItems": 1}, "a", ["a"], "a, b", "Answer must have at most 1 items, not 2."),
        ({"uniqueItems": True}, "[1, 2]", [1, 2], "[1, 1]", "Answer must repeat no item."),
        ({"multipleOf": 0.1}, "0.3", 0.3, "0.35", "Answer must be a multiple of 0.1, not 0.35."),
        ({"maximum": 5}, "3", 3, "many", 'Answer must be a number, not "many".'),
        ({"pattern": "^K"}, "The answer is K2.", "K2", "E1", 'Answer must match the pattern ^K, not "E1".'),
        (LABEL, "Bug", "bug", "refund", 'Answer must be one of: billing, bug, not "refund".'),
        ({"type": "boolean"}, "no", False, "", "Answer is missing."),
    ],
)
def test_a_schema_is_checked_with_or_without_a_type_and_its_faults_are_named(schema, right, value, wrong, fault):
    fields = [Field("answer", schema)]
    assert (parse(fields, right), faults(fields, right)) == ({"answer": value}, "")
    assert (parse(fields, wrong), faults(fields, wrong)) == ({}, fault)
