"""From a reply to its score, by the plain program and by chain of thought, which must agree."""
# ruff: noqa: E501

import datetime
import json
from enum import Enum
from pathlib import Path
from typing import Any, Literal

import dspy
import pytest
from babel.numbers import format_decimal
from pydantic import BaseModel

import burnish
from burnish.evals.data.rows import make_rows, open_table
from burnish.evals.metrics import number, symbolic
from burnish.evals.metrics.registry import METRICS
from burnish.evals.metrics.spec import Scoring
from burnish.evals.parallel import map_threads
from burnish.programs.adapter import typed_outputs
from burnish.runtime.loop import Job
from burnish.runtime.loops.sampling import ballot_of
from burnish.runtime.prompts import Field, Prompt
from burnish.runtime.replies.parsing import parse
from burnish.signatures.fields import fields_of, signature_of
from burnish.signatures.roles import with_reasoning
from support.worlds import Seen, write_task

SHARED = Path(__file__).resolve().parents[3] / "shared"


class Level(Enum):
    LOW, MID, HIGH = 1, 2, 3


class Tone(Enum):
    CALM, ANGRY = "calm-voice", "angry-voice"


class Line(BaseModel):
    sku: str
    count: int


class Order(BaseModel):
    buyer: str
    note: str | None = None
    lines: list[Line]


class Ticket(BaseModel):
    levels: list[Level]


STARS = Literal[1, 2, 3, 4, 5]
TYPES = {
    "": str,
    "an Enum of LOW = 1, MID = 2, HIGH = 3": Level,
    'an optional Enum of CALM = "calm-voice", ANGRY = "angry-voice"': Tone | None,
    "a pydantic Order(buyer, note, lines)": Order,
}


def signature_for(kind):
    return dspy.Signature({"question": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())})


def score(metric, label, reply, kind=str, others=()):
    signature = signature_for(kind)
    table = open_table([{"question": "?", "answer": one} for one in (label, *others)], Path(), [])
    rows = make_rows(table, signature, {}, labels=True)
    plain, reasoned = (parse(fields_of(one)[1], reply) for one in (signature, with_reasoning(signature)))
    assert plain == {name: value for name, value in reasoned.items() if name != "reasoning"}
    typed = typed_outputs(signature, plain or None)
    return METRICS[metric].build(Scoring(signature, rows))(rows[0], dspy.Prediction(**typed)) if typed else 0


@pytest.mark.parametrize("name", ["misread-answers.jsonl", "cases/replies.jsonl"])
def test_every_case_that_was_once_misread(name):
    if not (SHARED / name).exists():
        pytest.skip("the misread answers are not beside this checkout")
    cases, missed = [json.loads(line) for line in (SHARED / name).read_text().splitlines()], []
    for case in cases:
        written = case["signature"].partition(": ")[2]
        kind = TYPES.get(written) or eval(
            written, {"Literal": Literal, "Any": Any, "Order": Order, "datetime": datetime}
        )
        if score(case["metric"], case["label"], case["reply"], kind, case.get("options", ())) != case["want"]:
            missed.append(case["reply"])
    assert cases and missed == []


def test_a_model_that_reasons_unasked_gains_nothing_from_being_asked(serve, tmp_path):
    endpoint = serve(lambda body: f"I looked it up.\nAnswer: {Seen(body).right}")
    search = {"programs": ["direct", "chain_of_thought"], "optimizers": []}
    result = burnish.compile(write_task(tmp_path, endpoint.url, rows=30, check=False, search=search), tmp_path / "run")
    assert (result["verdict"], result["test"]["baseline"]) == ("baseline_kept", 1)


@pytest.mark.parametrize(
    "form",
    [
        "I looked it up.\nAnswer: {}", "I looked it up. Answer: {}", "Hm.\n\n**Final Answer:** {}", "**Answer: {}**",
        "Step 1.\nStep 2.\n\n### Answer\n{}", "Reasoning: it is so.\nAnswer: {}", "Answer: {}\nReasoning: it is so.",
        "Let me see.\nThe answer is {}.", "So the final answer is: **{}**", "**The answer is {}.**", "答案是{}。",
        "The answer is {}. It is well known.", "Answer: {}\n\nExplanation: it lies in 1 fjord.", "So \\boxed{{{}}}",
        "The answer is Rome. Wait, the answer is {}", "Answer: {}\n\nA common wrong answer is Rome.",
        '{{"answer": "{}"}}', '```json\n{{"reasoning": "So.", "answer": "{}"}}\n```', '"{}"', "```\n{}\n```",
        "<reasoning>Rome?</reasoning>\n<answer>{}</answer>", "<thinking>Answer: Rome</thinking>{}", "Rome?</think>\n{}",
        "La respuesta es {}.", "「{}」", "Answer - {}", "The answer must be {}.", "答えは{}です。", "उत्तर: {}",
        "The answer is {} because it is so.", "I checked.\nAnswer: {}\nHope that helps!", "Final Answer\n{}",
        "<Thought>Rome?</Thought><Output>{}</Output>", "<analysis>Rome?</analysis>\n{}", "<ANSWER>{}</answer>",
        "```thinking\nAnswer: Rome\n```\n{}", "```think\nTry:\n```python\nx = 27\n```\nRome?\n```\n\nAnswer: {}",
    ],
)  # fmt: skip
@pytest.mark.parametrize(
    ("metric", "kind", "right", "wrong"),
    [
        ("exact_match", str, "Oslo", "Bergen"),
        ("exact_match", Literal["Oslo", "Bergen", "Rome"], "Oslo", "Bergen"),
        ("exact_match", int, "-72", "72"),
        ("number", str, "72", "27"),
        ("choice", str, "B", "C"),
        ("f1", str, "New Delhi", "Agra"),
    ],
)
def test_each_way_to_state_an_answer(form, metric, kind, right, wrong):
    assert [score(metric, right, form.format(given), kind) for given in (right, wrong)] == [1, 0]


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is not Oslo.", "The answer is Oslo or Bergen.", "Oslo, Norway", "Oslo\n\nBergen", "Osloer",
        "The answer is Oslo. No wait, the answer is Bergen.", "Oslo\n\nActually it is Bergen.", "<think>Oslo",
        "Oslo, which is wrong, but Bergen fits", "```thinking\nOslo", "```thinking\nOslo\n```",
        "It is not Oslo.\nAnswer: Bergen", "[THINK]The answer is Oslo[/THINK]Bergen", "Oslo\nBergen is one too",
    ],
)  # fmt: skip
def test_a_reply_that_only_mentions_the_answer_misses(reply):
    assert score("exact_match", "Oslo", reply) == 0


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ("0.75", r"\boxed{\dfrac34}", r"\boxed{\frac{3}{4}\pi}"), ("2", r"\boxed{\sqrt{4}}", r"\boxed{2\pi}"),
        ("3", "The answer is $3$.", r"The answer is $2\sqrt{3}$."), ("3", "So 3 m^2", "It is 2√3"),
        ("2", r"\boxed{2^\circ}", r"So we get $\frac{\sqrt{3}}{2}$."), ("5", r"\boxed{5\text{ cm}^2}", r"\boxed{5!}"),
        ("120", r"\boxed{5!}", r"\boxed{120x}"), ("8", "The answer is 2^3", "The answer is 8^2"),
        ("1", r"\boxed{x = 1}", r"\boxed{x + 1}"), ("2", r"\boxed{2\%}", r"\boxed{(2, 3)}"), ("100", "10²", "100²"),
        (r"2\sqrt{3}", r"\boxed{\sqrt{12}}", "2"), (r"\frac{\pi}{2}", "The answer is π/2.", r"\boxed{1.57}"),
        ("2*sqrt(3)", r"So the side is $2\sqrt{3}$ cm.", "3"), ("x^2+2x+1", r"\boxed{(x+1)^2}", "1"),
        ("(2, 3)", r"\boxed{\left(2,3\right)}", r"\boxed{(3, 2)}"), (r"\pi", r"It is \(\pi\).", "3.14"),
        ("72", "She earns **72 dollars** in 3 days.", "**72** eggs, so 3 * 72 = 216"),
        ("72", "Work.\n**Answer:** $72 for 3 days", "72 for each of 3 makes 216"),
        ("72", "Work.\nAnswer: 72 dollars. It took 2 steps.", "72\n\nWait, it is 75"),
        ("18", "The answer is 18. If she ate 4, the answer would be 16.", "**18.** Add 3 to get 21"),
        ("72", "It is **72 km/h** over 2 hours.", "**Step 72:** 3"), ("72", "**Total: 72** (3 x 24)", r"\boxed{72e}"),
        ("72", r"She earns $\mathbf{72}$ in 3 days.", "Answer: 7\n\nA common wrong answer is 72."),
        ("16", "If she eats 3, the answer would be 16 eggs from 2 boxes.", "16x"), ("2x", r"\boxed{x \cdot 2}", "2"),
        ("2", '{"reasoning": "5 - 3", "answer": "2:00 pm"}', "3:00 pm"),
        ("72", "Answer: She sold 72 clips in 2 months", "She sold 72 clips in May, and 2 in June."),
        ("72", "48 + 24 = 72.\nAnswer: She sold 72 clips over the 2 months.", "Answer: 48 in May.\nSo 72, less 2."),
        ("72", "The answer is that he earns $72 for 3 days of work.", "He buys 72 pens for $3."),
        ("4", "She reads the 120 pages in 4 hours.", "She reads 4 pages in 2 hours, or 2 an hour."),
        ("4", "120 / 30 = 4. So she reads 120 pages in 4 hours.", "She reads all 4 pages in 2 hours."),
        ("6", "To make $180, he has to work for 6 weeks.", "At 6 a week, he saves for 30 weeks."),
        ("9", "She can read 18 pages in 9 minutes.", "So 9 buckets will last for 3 weeks."),
        ("-5", "答案是-5。共2步", "答案是5"), ("72", "７２", "**Step 72**\nWe have 3"),
    ],
)  # fmt: skip
def test_numbers_and_formulas(label, right, wrong):
    assert (score("number", label, right), score("number", label, wrong)) == (1, 0)


def test_a_formula_that_never_ends_is_a_miss_in_any_thread_and_the_next_is_compared(monkeypatch):
    assert number("3", r"\boxed{\sqrt{9}}") == 1  # the first comparison also builds the grammar's tables
    monkeypatch.setattr(symbolic, "MOST_SECONDS", 0.5)
    assert map_threads(lambda text: number("3", text), [r"\boxed{9^{9^{9^{9^{9}}}} - 1}"], 2) == [0]
    monkeypatch.undo()
    assert map_threads(lambda n: number(n, rf"\boxed{{\sqrt{{{n * n}}}}}"), [4, 5, 6, 7], 4) == [1] * 4


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is B. Many students choose A.", "Answer: B. Don't select C.", "B. Some people pick A.",
        "The answer is B. If it were heavier, the answer would be D.", "Answer: B because A is too slow",
        "Answer: B\n\nA is correct only for gases.", "The answer is (B). A tempting answer is (C).",
        "Answer: B) 6\n\nWhy not the others:\nA) too low\nC) too high", "The answer is A. Wait, I'd go with B.",
        r"A is close, but $\boxed{\mathrm{B}}$", "答案：Ｂ", "正解はBです。Aではありません。", "B가 정답입니다. A는 틀립니다.",
        "A不对，应该选B。", "选项A太小，答案为（B）", "คำตอบคือB", "Die Antwort ist B, nicht C.", "Ответ: B",
        "The answer is B. For a massless rope the answer is D.", "Answer: B. A frequent answer is A.",
        "The answer is B. I would pick D if the rope were massless.",
    ],
)  # fmt: skip
def test_a_stated_choice_stands(reply):
    assert [score("choice", label, reply) for label in "ABCD"] == [0, 1, 0, 0]


@pytest.mark.parametrize("reply", ["答案是B或C", "B 또는 C", "A. low\nB. high", "不是B", "A\nB\nC"])
def test_a_hedge_is_no_choice_in_any_language(reply):
    assert [score("choice", label, reply) for label in "ABCD"] == [0] * 4


def test_labels_in_an_unspaced_script_are_found_in_prose():
    assert score("choice", "正面", "这条评论是正面的，不是负面。", others=["负面"]) == 1


@pytest.mark.parametrize(
    ("kind", "label", "right", "wrong"),
    [
        (STARS, 4, "4 out of 5", "4/10"), (STARS, 4, "**4.0**", "4.5"), (STARS, 4, '{"rating": 4}', "4 or 5"),
        (STARS, 4, "Rating: 4.0", "3 of 5"), (STARS, 4, "On a scale of 1 to 5, I give it a 4.", "five"),
        (STARS, 4, "four stars", "4 of 10"), (Level, "mid", "2", "3"), (Tone | None, "CALM", "calm-voice", "ANGRY"),
        (list[str], ["a", "b"], "[a, b]", "[a]"), (list[str], ["北京", "上海"], "北京、上海", "北京"),
        (list[str], ["a"], 'Of ["a", "b"], the answer is ["a"]', 'Of ["a"], the answer is []'),
        (list[str], ["the answer is b"], '["the answer is b"]', "b"), (list[str], ["a"], 'In [2019], ["a"]', "[2019]"),
        (Line, {"sku": "1", "count": 2}, '{"line": {"sku": "1", "count": 2}}', '{"line": {"sku": "1"}}'),
        (Line, {"sku": ",}", "count": 2}, '{"sku": ",}", "count": 2, "note": null,}', '{"sku": ",}", "count": 2'),
        (str, "O'Brien 1990-95", "O’Brien 1990–95", "OBrien 1990-95"), (str, "テスト", "ﾃｽﾄ", "テキスト"),
        (str, {"value": "Bombay", "aliases": ["Mumbai"]}, "Mumbai", "aliases"), (str, r"\boxed{x+1}", "x+1", "x"),
        (str, [{"text": "red", "answer_start": 0}, {"text": "fox", "answer_start": 4}], "fox", "4"),
        (Level, 3, "high", "LOW"), (Level, 3, "HIGH, for 2 reasons", "MID or HIGH"), (Level, 2, "Level.MID (2)", "1"),
        (Tone | None, "angry-voice", "<Tone.ANGRY: 'angry-voice'>", "None"), (Tone, "calm-voice", "It is calm", "no"),
        (Ticket, {"levels": [1, 3]}, '{"levels": ["LOW", "Level.HIGH"]}', '{"levels": ["LOW", "TOP"]}'),
        (list[int], [3], "By [1] and [2], the pages are [3].", "See [3]: [4, 5]"),
        (list[str], ["a"], 'As in [see above], ["a"] (from [2])', 'From [1]: ["a", "b'),
        (list[str], ["a", "b"], '{"items": ["a", "b"]}', '[["a", "b"], ["c"'),
        (list[str], ["a", "b"], "I sorted them.\nSo the answer is a, b.", "a"),
        (list[Line], [{"sku": "1", "count": 2}], '{"answer": [{"sku": "1", "count": 2}]}', "[]"),
        (Line, {"sku": "1", "count": 2}, 'For {sku}: {"sku": "1", "count": 2}', '{"answer": {"sku": "1"}}'),
        (bool, True, "No, wait. So the answer is yes.", '{"label": false}'),
        (str, r"\frac{\pi}{2}", r"So \boxed{\dfrac{\pi}{2}}.", r"$\frac{\pi}{3}$"), (str, "x+1", r"\(x + 1\)", "$x$"),
        (str, "SELECT 1", "Try this:\n```sql\nSELECT 1\n```\nIt is short.", "```sql\nSELECT 2\n```"),
        (str, "لاہور", "لاہور۔", "کراچی"),
        (str, ["Bombay", "Mumbai"], "It is in India.\nAnswer: bombay", "Bombay, Mumbai"),
        (list[str], ["Bombay", "Mumbai"], "Bombay, Mumbai", "Mumbai"), (int, [1911, 1912], "1912", "1913"),
        (str, '["a", "b"]', '["a", "b"]', '["a"]'), (str, "[0, 1]", "[0, 1]", "0"),
    ],
)  # fmt: skip
def test_typed_answers(kind, label, right, wrong):
    assert (score("exact_match", label, right, kind), score("exact_match", label, wrong, kind)) == (1, 0)


def test_a_saved_program_still_knows_its_enums_members():
    saved = signature_of(*fields_of(signature_for(Level)), "Rate it.")
    assert parse(fields_of(saved)[1], "MID") == {"answer": 2}


DEAL = {"buyer": "Ina Berg", "seller": "Tom"}


@pytest.mark.parametrize(
    ("label", "reply", "by_words", "by_fields"),
    [
        (DEAL, {"buyer": "Tom", "seller": "Ina Berg"}, 0, 0),
        (DEAL, {"seller": "tom", "buyer": "Ina Berg", "note": None}, 1, 1),
        (DEAL, {"buyer": "Ina", "seller": "Tom"}, 5 / 6, 0.5),
        (DEAL, {"seller": "Tom"}, 2 / 3, 2 / 3),
        (DEAL, {}, 0, 0),
        ({"a": {"b": 1, "c": ["x", "y"]}}, {"a": {"b": 1.0, "c": ["y"]}, "b": 1}, 2 / 3, 2 / 3),
        ({"rows": [{"k": "a", "n": 1}, {"k": "b", "n": 2}]}, {"rows": [{"k": "a", "n": 2}, {"n": 2, "k": "b"}]}, 0.5, 0.5),
    ],
)  # fmt: skip
@pytest.mark.parametrize("kind", [dict, str])
def test_objects_are_scored_by_field(kind, label, reply, by_words, by_fields):
    scores = [score(metric, label, json.dumps(reply), kind) for metric in ("f1", "field_f1")]
    assert scores == pytest.approx([by_words, by_fields])


@pytest.mark.parametrize(
    ("label", "reply", "expected"),
    [
        ("नई दिल्ली", "दिल्ली।", 2 / 3), ("மலை", "மாலை", 0), ("ข้าว", "ข่าว", 0), ("ไก่", "ไข่", 0), ("แมว", "แมวดำ", 0.5), ("ปู", "ปี", 0), ("서울 특별시", "서울", 2 / 3),
        ("كَتَبَ", "كُتُب", 0), ("Ελλάδα", "ελλάδα", 1), ("👍 good", "👎 good", 0.5), (["in 1911", "1911"], "1911", 1),
        ({"text": ["red fox", "hen"], "answer_start": [0, 9]}, "fox", 2 / 3),
    ],
)  # fmt: skip
def test_f1_in_any_script(label, reply, expected):
    assert score("f1", label, reply) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["exact_match", "f1", "field_f1"])
@pytest.mark.parametrize("form", ["{}", "[{}]"])
def test_a_text_that_spells_objects_is_scored_as_them(metric, form):
    label, same, swapped = (
        form.format(text) for text in ('{"to":"x","by":"y"}', '{"by": "y", "to": "x"}', '{"to":"y","by":"x"}')
    )
    assert [score(metric, label, reply) for reply in (same, f"Here: {same}", swapped, "x y")] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("schema", "label", "right", "wrong"),
    [
        ({"minimum": 0, "maximum": 1000}, 0.5, "1/2", "500"),
        ({"properties": {"total": {"minimum": 0}}}, {"total": 2.5}, '{"total": "2.50"}', '{"total": -2.5}'),
    ],
)
def test_a_schema_without_a_type_reads_labels_and_replies(serve, tmp_path, schema, label, right, wrong):
    rows = "".join(json.dumps({"question": f"item {item}", "answer": label}) + "\n" for item in range(8))
    (tmp_path / "rows.jsonl").write_text(rows)
    url = serve(lambda body: wrong if Seen(body).item % 4 else right).url
    task = write_task(tmp_path, url, check=False, data={"path": "rows.jsonl"}, schemas={"answer": schema})
    assert burnish.evaluate(task, tmp_path / "rows.jsonl")["score"] == 0.25


def read(kind, reply):
    return parse(fields_of(signature_for(kind))[1], reply).get("answer")


MOOD = Literal["positive", "negative", "neutral"]
PATH = Literal["billing", "billing/refund", "shipping"]
TAGS = list[Literal["bug", "billing", "terms and conditions"]]
LINE, OTHER = '{"sku": "a", "count": 1}', '{"sku": "b", "count": 2}'
GIVEN = [
    (MOOD, "positive", [
        "The sentiment of this review is **positive**.", "Sentiment: Positive", "Positive - the guest loved it",
        "Based on the text, I would classify this review as positive.", "It is positive, not negative.",
        "The food was negative at first.\n\nPositive", "Negative. Wait, no, it is positive.", "Positive (0.9)",
        "Positive - the guest did not complain.",
        "The review has a positive tone.", "Positive\n\nNothing here is negative.", "<answer>positive</answer> Not neutral.",
    ]),
    (PATH, "billing/refund", ["Billing > Refund", "Category: billing/refund", "This is a billing/refund request."]),
    (bool, False, ["No, it is not.", "No, it isn't.", "No, it does not.", "The statement is false.", "This is not true.", "Yes. Actually, no."]),
    (float, 15, [
        "15 (not 12)", "It is not 12 but 15.", "Instead of 12, she has 15.", "The answer is 12. Wait, it is 15.", "15,0",
        "Answer: 12\nFinal answer: 15", "15, because 3 rows of 5", "The answer is 15 or 15.0", "It adds up to 15.", "10 + 5 => 15",
    ]),
    (float, 2_500_000, ["2.5M", "€2,5 Mio.", "250万", "2'500'000", "$2.5m", "25 lakh", "2 500 000,00"]),
    (float, 5, ["5m", "5 km", "5千克"]),
    (datetime.date, "2020-03-17", ["It ends on March 17th, 2020.", "**17 March 2020**", "17.03.2020", "Date: 3/17/2020"]),
    (Line, {"sku": "a", "count": 1}, [
        '{"sku": "a", /* sure */ "count": 1, // one\n}', "{sku: 'a', count: 1}", f"{OTHER}\nSorry, I misread it: {LINE}",
        f"For example: {OTHER}\nYours is {LINE}", f"{LINE}\nAgain: {LINE}", f"Of {OTHER}, the answer is {LINE}",
    ]),
    (dict, {"url": "http://a.b/#c", "n": None}, ["{'url': 'http://a.b/#c', n: None} "]),
    (list[Line], [json.loads(LINE), json.loads(OTHER)], [f"```json\n{LINE}\n{OTHER}\n```"]),
    (TAGS, ["bug", "terms and conditions"], ["Bug; terms and conditions", "bug and terms and conditions.", "- bug\n- terms and conditions"]),
    (TAGS, [], ["None", "[]"]),
]  # fmt: skip
UNREAD = [
    (MOOD, [
        "I doubt that it is positive.", "It is anything but positive.", "This is hardly positive.", "Positive? Not at all.",
        "It is positive only on the surface.", "If it were kinder, it would be positive.", "Positive, or maybe neutral",
        "The start is positive. The end is negative.", "The author claims that it is positive.", "non-positive",
        "I am not sure the answer is positive.", "Answer: positive\nAnswer: neutral", "Positive. Wait, that was too quick.",
        "It looks positive, but it is sarcasm.", "He said: positive", "The word positive appears twice.", "The opposite is positive.", "Positive: no", "It is less than positive.",
        "Positive, it is not.", "Positive, it certainly isn't", "Positive - I would not say so.", "Answer: positive, or not.",
    ]),
    (PATH, ["billing/invoice", "billing > invoice", "Billing - Invoice", "billing.invoice", "pre-shipping"]),
    (bool, ["It may or may not be true.", "True or false?", "There is no way to tell.", "Yes and no.", "True, it is not."]),
    (float, [
        "Either 4 or 7.", "x = 2 or x = 3", "10 to 12", "10-12", "The roots are 2 and 3.", "It is not 12.", "11:30", "1.2.3",
        "I don't think it is 12.", "More than 12", "2 hours 30 minutes", r"\boxed{4} or \boxed{7}", "12 is wrong.",
        "The answer is 4. The answer is 7.", "The answer is 4, or maybe 7.", "3 + 4", "1h 30m", "3 cats, 4 dogs", "The answer is 5. Wait, that is off.",
        "At most 12", "The answer is at least 12.", "Up to $12", "Over 12", "x < 12", "≥ 12", "12 or more", "12+", "12, it is not.",
    ]),
    (Line, [f"{LINE}\nOr: {OTHER}", f"{LINE}\nWait, that is wrong.", f"[{LINE}, {OTHER}]", '{"sku": "a", "count": 1 2}']),
    (TAGS, ["bug or billing", "bug, not billing", "It is not a bug and billing"]),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "value", "replies"), GIVEN)
def test_an_answer_that_is_given_is_read(kind, value, replies):
    assert {reply: found for reply in replies if (found := read(kind, reply)) != value} == {}


@pytest.mark.parametrize(("kind", "replies"), UNREAD)
def test_what_is_only_mentioned_or_could_mean_two_things_is_not_read(kind, replies):
    assert {reply: found for reply in replies if (found := read(kind, reply)) is not None} == {}


@pytest.mark.parametrize("reply", ["03/04/2020", "2020-04-03 or 2020-05-01", "It is not 2020-04-03."])
def test_a_date_in_doubt_is_a_miss(reply):
    assert [score("exact_match", day, reply, datetime.date) for day in ("2020-04-03", "2020-03-04")] == [0, 0]


@pytest.mark.parametrize("locale", ["en", "de", "de_CH", "fr", "es", "pt", "ru", "sv", "hi", "tr"])
def test_a_number_as_each_locale_writes_it(locale):
    for value in (1234567.5, 0.25, -19.75, 2_000_000):
        assert read(float, format_decimal(value, locale=locale)) == value


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ("11:30", "It leaves at 11:30.", "10:30"), ("2020-03-17", "17 March 2020", "2021-04-17"), ("10-12", "10–12", "3-5"),
        ("2500000", "Es sind 2,5 Millionen.", "2,5 Milliarden"), ("3000", "3 тысячи", "3"), ("12,99", "12.99", "99"),
        ("2, 3", r"\boxed{3, 2}", "3"), ("17 March 2020", "2020-03-17", "3 May 2020"),
    ],
)  # fmt: skip
def test_times_dates_and_other_languages_under_number(label, right, wrong):
    assert (score("number", label, right), score("number", label, wrong)) == (1, 0)


@pytest.mark.parametrize("metric", ["exact_match", "choice", "f1", "field_f1"])
def test_options_that_differ_by_case_alone_are_different_answers(metric):
    unit = Literal["mW", "MW", "kW"]
    assert [score(metric, "mW", reply, unit) for reply in ("mW", "MW", "mw")] == [1, 0, 0]
    assert [score(metric, ["mW"], reply, list[unit]) for reply in ('["mW"]', '["MW"]')] == [1, 0]
    assert score(metric, "kW", "KW", unit) == 1


def test_null_is_an_absent_key():
    assert score("exact_match", {"a": 1}, '{"a": 1, "b": null}', dict) == 1
    assert score("exact_match", {"a": None}, '{"b": null}', dict) == 0
    field = Field("answer", {"properties": {"a": {"type": "integer"}, "b": {"type": "string"}}, "required": ["a"]})
    assert [parse([field], text) for text in ('{"a": 1, "b": null}', '{"a": null}')] == [{"answer": {"a": 1}}, {}]


def test_several_labels_are_a_set_unless_the_rows_show_an_order():
    label, swapped = ["bug", "billing"], '["billing", "bug", "bug"]'
    assert [score(metric, label, swapped, TAGS) for metric in ("exact_match", "f1")] == [1, 1]
    assert [score(metric, label, "bug", TAGS) for metric in ("exact_match", "f1")] == [0, pytest.approx(2 / 3)]
    assert score("exact_match", label, "billing, bug", TAGS, others=[["bug", "bug"]]) == 0
    assert score("exact_match", ["a", "b"], "b, a", list[Literal["a", "b"]], others=[["b", "a"]]) == 0


@pytest.mark.parametrize(("kind", "ballots"), [(TAGS, 1), (list[str], 2)])
def test_several_labels_vote_as_a_set(kind, ballots):
    job = Job({}, {"draft": Prompt("", *fields_of(signature_for(kind)))})
    assert len({ballot_of(job, {"answer": one}, "text") for one in (["bug", "billing"], ["billing", "bug"])}) == ballots
