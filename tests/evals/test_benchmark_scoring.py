"""Each benchmark's metric and check: gold answers score 1, and near misses and tricks score 0."""

import functools
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from burnish.evals import metrics, sandbox
from burnish.evals.benchmarks import sentiment
from burnish.evals.benchmarks.catalog import find
from burnish.evals.benchmarks.execution import Outcome, find_program, passes, run_cases
from burnish.runtime.errors import InputError

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public benchmark files are absent")


@pytest.fixture(autouse=True)
def allowed():
    sandbox.allow_code()
    yield
    sandbox.allow_code(False)


@functools.cache
def task(name):
    """The task's settings, its output field and the names in its scoring.py."""
    settings, file = find(name).settings(), find(name).folder / "scoring.py"
    return settings, settings["signature"].split("-> ")[1], runpy.run_path(str(file)) if file.exists() else {}


def score(name, row, reply):
    settings, output, functions = task(name)
    if ":" not in settings["metric"]:
        return getattr(metrics, settings["metric"])(row[output], reply)
    metric = functions[settings["metric"].split(":")[1]]
    return metric(SimpleNamespace(**row), SimpleNamespace(**{output: reply}))


def check(name, row, reply):
    settings, output, functions = task(name)
    inputs = {field: row[field] for field in settings["signature"].split(" ->")[0].split(", ")}
    return functions[settings["check"].split(":")[1]](inputs, {output: reply})


def every_row(name, data=None):
    return [row for split in find(name).rows(data).values() for row in split]


@needs_data
@pytest.mark.parametrize("name", ["object_counting", "gsm8k", "svamp"])
def test_every_gold_number_scores_and_its_neighbours_do_not(name):
    for row in every_row(name, DATA):
        gold = int(row["answer"])
        assert score(name, row, row["answer"]) == score(name, row, f"3 + 4 = 7. The answer is ${gold:,}.") == 1
        assert not any(score(name, row, str(miss)) for miss in (gold + 1, f"{gold}.5", -gold or 1, "Unsure."))


@needs_data
def test_every_gold_order_scores_and_a_swap_or_gap_does_not():
    for row in every_row("word_sorting", DATA):
        words = row["answer"].split()
        numbered = "\n".join(f"{place}. {word.title()}" for place, word in enumerate(words, 1))
        for reply in (
            row["answer"],
            f"{row['question']}\nSorted: {', '.join(words)}.",
            f"Sure:\n\n{numbered}",
        ):
            assert score("word_sorting", row, reply) == 1, reply
        for miss in ([words[1], words[0], *words[2:]], words[:-1], [*words, words[0]], [row["question"]]):
            assert score("word_sorting", row, " ".join(miss)) == 0, miss


@needs_data
def test_every_gold_option_scores_and_no_other_does():
    for row in every_row("aqua", DATA):
        for letter in "ABCDE":
            for reply in (letter, f"A train leaves. The answer is ({letter})."):
                assert score("aqua", row, reply) == (letter == row["answer"])
        assert score("aqua", row, f"{row['question']}\n{row['options']}") == 0


def test_generated_answers_score_and_echoes_do_not():
    for name in ("algorithmic", "toy_story"):
        for row in every_row(name):
            assert score(name, row, row["answer"]) == score(name, row, f"Let me see.\n{row['answer']}") == 1
            assert score(name, row, row["context"]) == 0
    row = {"context": "e = 2; i = 3;", "answer": "e = 2;"}
    replies = {"2": 1, "e is 2, and i is 3": 1, "e = 2; e = 3;": 0, "i = 2;": 0, "e = -2;": 0, "e = 21;": 0}
    assert {reply: score("algorithmic", row, reply) for reply in replies} == replies
    row = {"context": "Sid has it.", "question": "Where is the key?", "answer": "The key is at the farm."}
    replies = {"With Sid, at the Farm": 1, "The park.": 0, "The park or the farm.": 0, "Not the farm.": 0}
    assert {reply: score("toy_story", row, reply) for reply in replies} == replies


@pytest.mark.parametrize(
    ("reply", "expected", "runs"),
    [
        ("def solution():\n    return 1800 * (0.1 + 0.2) / 30", 1, 1),
        ("Sure!\n```python\ndef solution():\n    return 18\nprint(7)\n```\nOutput:\n```\n7\n```", 1, 1),
        ("Here it is.\ndef solution():\n    return 18\nIt returns the total.", 1, 1),
        ("```python\nfrom fractions import Fraction\ndef solution():\n    return Fraction(36, 2)", 1, 1),
        ("def solution():\n    return 18.01", 0, 1),
        ("def solution():\n    return -18", 0, 1),
        ("def solution():\n    print(18)", 0, 0),
        ("def solution():\n    return '18'", 0, 0),
        ("def solution():\n    return 18 / 0", 0, 0),
        ("def solution():\n    return 18\n    total = (", 0, 0),
        ("The answer is 18.", 0, 0),
    ],
)
def test_math_runs_the_function(reply, expected, runs):
    row = {"question": "?", "answer": "18"}
    assert (score("math", row, reply), check("math", row, reply)[0]) == (expected, runs)


@pytest.mark.parametrize("name", ["math", "code_optimization", "code_readability"])
def test_code_tasks_need_permission_whatever_the_reply(name):
    sandbox.allow_code(False)
    assert task(name)[0]["runs_code"]
    with pytest.raises(InputError, match="--allow-code"):
        score(name, {}, "no code here")


def test_concepts_count_in_any_form_but_not_in_a_list():
    name, row = "constrained_generation", {"concepts": "dog, chase, red, ball, child, throw"}
    assert score(name, row, "The dogs chased the red ball that two children threw.") == 1
    assert check(name, row, "A dog chased a ballerina with a red child.") == (
        pytest.approx(4 / 6),
        "These words are missing: ball, throw. Work them in.",
    )
    for joint in (", ", " and ", " the ", "\n1. "):
        assert score(name, row, "Words: " + joint.join(row["concepts"].split(", "))) == 0


@pytest.mark.parametrize("data", [None, pytest.param(DATA, marks=needs_data)])
def test_every_concept_can_be_covered_and_no_echo_scores(data):
    for row in find("constrained_generation").rows(data)["test"][:40]:
        assert score("constrained_generation", row, row["concepts"].replace(",", " which")) == 1
        assert score("constrained_generation", row, row["concepts"]) == 0


def test_shipped_slow_programs_and_their_references_pass_their_tests():
    for row in every_row("code_optimization"):
        # The last case is slow by design, so only the reference runs it here.
        assert passes(row["code"], row["tests"][:-1]), row["code"]
        assert passes(row["faster_code"], row["tests"]), row["faster_code"]
        assert score("code_optimization", row, f"```python\n# Much faster now\n{row['code']}\n```") == 0


def test_shipped_terse_programs_pass_their_tests_and_score_nothing_unchanged():
    for row in every_row("code_readability"):
        assert passes(row["code"], row["tests"]), row["code"]
        assert score("code_readability", row, row["code"]) == 0


SUM = {
    "code": "def add_up(n):\n    t = 0\n    for i in range(n):\n        t += i\n    return t",
    "sample": "add_up(4)",
    "tests": [{"case": "add_up(4)", "expected": "6"}, {"case": "add_up(0)", "expected": "0"}],
}
RENAMED = """def add_up(limit):
    total = 0
    for step in range(limit):
        total += step
    return total"""


@pytest.mark.parametrize(
    ("reply", "times", "expected"),
    [
        ("def add_up(n): return n * (n - 1) // 2", [0.5, 0.51, 0.5, 0.49, 0.5], 1),
        ("def add_up(n): return sum(range(n))", [0.97, 0.97, 0.96, 0.97, 0.97], 0),  # sure, but too small
        ("def add_up(n): return sum(list(range(n)))", [0.2, 1.5, 0.3, 1.4, 0.6], 0),  # large, but unsure
        ("def add_up(n): return 6", [0.1] * 5, 0),
        (RENAMED, [0.1] * 5, 0),
    ],
)
def test_faster_means_right_changed_and_significant(monkeypatch, reply, times, expected):
    original, rewritten = iter([1.0, 1.01, 0.99, 1.0, 1.0]), iter(times)

    def with_scripted_clock(program, cases):
        seconds = next(original if program == SUM["code"] else rewritten)
        return Outcome(run_cases(program, cases).results, seconds)

    monkeypatch.setitem(task("code_optimization")[2]["faster"].__globals__, "run_cases", with_scripted_clock)
    assert score("code_optimization", SUM, reply) == expected


def test_the_code_checks_say_what_to_fix():
    for name, reply, message in [
        ("code_optimization", "def add_up(n): return n", "gives 4 for add_up(4), but the original gives 6"),
        ("code_optimization", "def add_up(n): return m", "NameError: name 'm' is not defined"),
        ("code_optimization", "def quick(n): return 6", "Keep the name add_up"),
        ("code_optimization", RENAMED, "the same work as the original"),
        ("code_readability", RENAMED.replace("step", "tmp"), "say what they hold: tmp."),
    ]:
        value, feedback = check(name, SUM, reply)
        assert value < 1
        assert message in feedback


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (RENAMED, 1),
        (RENAMED.replace("total", "runningTotal").replace("step", "step_idx"), 1),
        (RENAMED.replace("step", "var1"), 2 / 3),
        (RENAMED.replace("step", "xqzw") + "\napple = pear = plum = 0", 2 / 3),
        (SUM["code"] + "\napple = pear = plum = 0", 0),
        (RENAMED.replace("+=", "-="), 0),
    ],
)
def test_readability_counts_real_renaming_only(reply, expected):
    assert score("code_readability", SUM, reply) == pytest.approx(expected)


def test_scripts_are_tested_on_their_input():
    tests = [{"case": "stdin:\n2\n", "expected": "4 ok\n"}, {"case": "stdin:\n3\n", "expected": "6 ok\n"}]
    reply = "```python\nprint(int(input()) * 2, 'ok')\n```\nIt prints:\n```\n4\n```"
    assert passes(find_program(reply, tests[0]["case"]), tests)
    assert not passes("print(int(input()) ** 2, 'ok')", tests)


REVIEW = {"review": "The pizza was cold and the waiter was awful.", "target_sentiment": "very positive"}


@pytest.mark.parametrize(
    ("reply", "expected", "message"),
    [
        ("The pizza was hot and the waiter was great.", 1, "reads as positive"),
        ("The pizza was bland and the waiter was slow.", 0, "still reads as negative"),
        (REVIEW["review"] + " But great!", 0, "repeats the review"),
        ("What a great day for a walk in the park.", 0, "leaves out"),
        ("", 0, "leaves out"),
    ],
)
def test_a_reversal_must_still_be_about_the_same_things(monkeypatch, reply, expected, message):
    monkeypatch.setattr(sentiment, "polarity", lambda text: "positive" if "great" in text else "negative")
    assert score("sentiment_reversal", REVIEW, reply) == expected
    assert message in check("sentiment_reversal", REVIEW, reply)[1]


def test_a_missing_classifier_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="train extra"):
        sentiment.polarity("Never classified before.")
