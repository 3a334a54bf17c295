import time
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from burnish.runtime.replies.amounts import final_number
from burnish.runtime.replies.answers import normal_text
from burnish.runtime.replies.choices import final_choice

LABELS = ("billing", "bug", "other")
LETTERED = ("A)32400", "B)6000", "C)600")
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.mark.parametrize(
    "text",
    [
        "New York",
        " new\n york. ",
        '"New York."',
        "**New York**.",
        "`new york`",
        "“*New York*”",
        "__New York__",
    ],
)
def test_decoration_is_dropped(text):
    assert normal_text(text) == "new york"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("C++", "C"), ("C#", "C"), ("-5", "5"), ("007", "7"), ("1.10", "1.1"), (".5", "5"), ("5%", "5"),
        ("a b", "ab"), ("__init__", "init"), ("*args", "args"), ("5'", "5"), ("wait...", "wait"),
        ("***", "*"),
        ("x²", "x2"), ("Maße", "Masse"), ('"a" or "b"', 'a" or "b'), (".", ""), ("yes?", "yes"),
    ],
)  # fmt: skip
def test_different_answers_stay_different(left, right):
    assert normal_text(left) != normal_text(right)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("18", 18), ("0", 0), ("-3", -3), ("−3", -3), ("+3", 3), ("It is 2.50.", "2.5"), (".5", "0.5"),
        ("-.5", "-0.5"), ("1,234,567.5", "1234567.5"), ("1,00,000", 100_000),
        ("1,2345", "1.2345"),
        ("3/4", "3/4"), ("-1 1/2 cups", "-3/2"), ("2½", "5/2"), ("$1,200", 1200), ("-$5", -5), ("$-5", -5),
        ("Rs.500", 500), ("25%", 25), ("1.5e3", 1500), ("3 x 10^4", 30_000), ("$2.5 million", 2_500_000),
        ("- 5 apples", 5), ("It covers 12 m^2", 12), ("40 kg of CO2", 40),
        ("negative 4", -4), ("9 * 2 = <<9*2=18>>18\n#### 18", 18), ("#### -1,000\nI checked 3 times.", -1000),
        ("#### 1. Add\n3 + 4 = 7", 7), ("#### 2 Steps\nWe get 7", 7), ("#### 18 dollars", 18),
        (r"So \boxed{42} after 3 steps", 42), (r"\boxed{-\frac{1}{2}}", "-1/2"), (r"\boxed{\$1{,}000}", 1000),
        (r"\boxed{x = 5 \text{ cm}}", 5), (r"\boxed{\text{12}}", 12),
        ("The answer is 18. That took 3 steps.", 18), ("**Answer:** $18 for 9 eggs", 18),
        ("The answer is **-7**, from 2 sums", -7), ("The answer is 5. No wait, the answer is 6. 2 tries.", 6),
        ("The answer is 3 + 4 = 7.", 7), ("The answer is 18 (16 - 7 = 9 eggs at $2)", 18),
        ("The answer is not 5, it is 7", 7), ("Answer:\n1. Add 3 and 4\n2. That makes 7", 7),
        ("Answer: First 3 + 4 = 7. Twice that is 14.", 14), ("The answer is that 7 remain. See step 2.", 7),
        ('{"answer": 12, "confidence": 0.9}', 12), ("The answer is seven, from 3 boxes", 7),
        ("Seven.", 7), ("I have twenty-one", 21), ("one hundred and five", 105), ("seventeen", 17),
        ("two thousand three hundred", 2300), ("12 apples, in one bag", 12),
    ],
)  # fmt: skip
def test_final_number(text, expected):
    assert final_number(text) == Fraction(expected)


@pytest.mark.parametrize(
    "text",
    [
        "", "I do not know.", "No one can tell.", "I cannot solve this one.", "someone often", "two thirds",
        "1/0", "1e999999999", "The answer is 1/0, in 2 steps", r"\boxed{} 3", "3, 4, 5", "pages 10-12",
        "nan", "inf", "-", "$.",
    ],
)  # fmt: skip
def test_no_number_is_none(text):
    assert final_number(text) is None


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("B", (), "B"), ("b", (), "B"), ("(B)", (), "B"), ("B)", (), "B"), ("**B.**", (), "B"),
        ("I", (), "I"),
        ("B) 6000", (), "B"), ("the answer is b", (), "B"), ("A", (), "A"), ("A. 32400", (), "A"),
        ("A train is faster, so the answer is C.", (), "C"), ("I think B", (), "B"), ("So (Q)", (), "Q"),
        ("The answer is A because B is too slow", (), "A"), ("Not A. It is D.", (), "D"),
        ("A) no\nB) yes\nCorrect answer - B", (), "B"), (r"\boxed{\text{C}} beats D", (), "C"),
        ("A is wrong and B is correct, unlike C", (), "B"), ("Answer: Option (c)", (), "C"),
        ("The answer is A. On reflection, the answer is E.", (), "E"), ("B\n\nC is too small.", (), "B"),
        ("A train leaves at noon.", (), None), ("I do not know", (), None), ("I'm unsure", (), None),
        ("The answer is a prime", (), None), ("Answer: A dog", (), None), ("A or B", (), None),
        ("The answer is B or C", (), None), ("The answer is (A), (B)", (), None), ("A) 1\nB) 2", (), None),
        ("f(x) at 20°C", (), None), ("", (), None), ("It is not B", (), None),
        ("Billing.", LABELS, "billing"), ("This is a bug report", LABELS, "bug"),
        ("Not billing, but a bug.", LABELS, "bug"), ("It mentions billing. Label: bug", LABELS, "bug"),
        ("bug\n\nNothing points to billing.", LABELS, "bug"), ("billing or bug", LABELS, None),
        ("The answer is billing/bug", LABELS, None), ("debugging another", LABELS, None),
        ("It isn't a bug", LABELS, None), ("billing, bug, other", LABELS, None), ("", LABELS, None),
        ("It is very positive", ("positive", "very positive"), "very positive"),
        ("That is not spam.", ("spam", "not_spam"), "not_spam"), ("It is C++", ("C", "C++"), "C++"),
        ("It scores -1", ("1", "-1"), "-1"), ("It scores 1.5", ("1", "5"), None),
        ("So (b)", ("A", "B"), "B"), ("E", ("A", "B"), None),
        ("The answer is B", LETTERED, "B)6000"), ("600", LETTERED, "C)600"), ("60", LETTERED, None),
    ],
)  # fmt: skip
def test_final_choice(text, options, expected):
    assert final_choice(text, options) == expected


@pytest.mark.parametrize(
    "unit",
    [
        "9",
        "1,",
        "11,",
        "111,",
        "1 ",
        "1+",
        " ",
        "*",
        "\\boxed{",
        "answer is ",
        "#### 1",
        "one ",
        "B or ",
        ".",
    ],
)
def test_long_repetitive_replies_are_quick(unit):
    text = unit * (100_000 // len(unit))
    start = time.process_time()
    number, _, _ = final_number(text), final_choice(text), normal_text(text)
    assert time.process_time() - start < 2
    assert number is None or abs(number) < 1000


@quick
@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "So {:,}.", "The answer is ${:,} after 3 days"]))
def test_integers_survive_any_phrasing(value, template):
    assert final_number(template.format(value)) == value


PIECES = [
    *"0123456789-.,/e$%*_'\"(){}= \nAbİ½٣",
    "answer is ",
    "\\boxed{",
    "####",
    "one ",
    "hundred",
    "bug",
    " or ",
]


@quick
@given(
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(),
    st.lists(st.text(max_size=3), max_size=3),
)
def test_any_text_gives_an_answer_or_none(text, options):
    assert isinstance(final_number(text), Fraction | None)
    assert final_choice(text, options) in (None, *options) or not options
    assert normal_text(f"  {text}\n") == normal_text(text)
