"""Each kind of rule on near misses, and the mistakes that a list of rules can have."""

import ast
import sqlite3
from collections import Counter
from pathlib import Path

import dspy
import pytest

from burnish.programs.checks import as_entries, read_rules
from burnish.runtime import plan, sandbox
from burnish.runtime.errors import InputError
from burnish.runtime.rules import sql

SIGNATURE = dspy.Signature("message, extra -> reply, total")


def check(rules, reply, folder=".", total=None, **inputs):
    found = read_rules(as_entries(rules), SIGNATURE, (str(folder),))
    return found({"message": "", "extra": None} | inputs, {"reply": reply, "total": total})


@pytest.mark.parametrize(
    ("rule", "good", "bad", "fault"),
    [
        ({"max_words": "3"}, "one - two three", "one two three four", "has 4 words. Use at most 3"),
        ({"min_characters": 3}, "abc", "ab", "has 2 characters. Use at least 3"),
        ({"max_sentences": 2}, "It costs 3.50, e.g. today. Buy it!", "One. Two? Three", "3 sentences"),
        ({"max_items": 1}, "Two things:\n- a", "- a\n2. b", "2 items"),
        ({"min_items": 1, "field": "reply.tags"}, {"tags": ["a"]}, {"tags": []}, "The reply.tags has 0 items"),
        ({"required": ["thank you", "C++"]}, "Thank\nyou for c++.", "thank youth, C++", 'also use "thank you".'),
        ({"forbidden": "refund"}, "It is nonrefundable.", "No REFUND.", 'must not use "refund"'),
        ({"forbidden": ["退款", ","]}, "好", "可以退款吗a,b", '"退款", ","'),
        ({"pattern": r"^\d{3}$"}, "123", "1234", "must match"),
        ({"pattern": "^[A-Z]", "message": "Begin with a capital."}, "Yes", "no", "Begin with a capital."),
        ({"forbidden_pattern": r"\d{4}"}, "123", "pin 1234", 'must not hold "1234"'),
        ({"copied_from": "message"}, {"a": "new  YORK", "n": 1200, "b": True}, {"a": "ork"}, 'reply.a has "ork"'),
        ({"copied_from": "message"}, [{"n": 42}], [{"n": 4}], 'reply.n has "4"'),
        ({"cites": "message"}, "So [d1, d2]; see [a link](x).", "So [d1] [d3].", "There is no [d3]"),
        ({"cites": "message"}, "[d2]", "No source.", "cites nothing"),
        ("distinct", {"a": "x", "b": "y"}, {"a": "x", "b": "X"}, "in reply.a, and again in reply.b"),
        ({"adds_up": ["reply.items.price", "reply.tax", "reply.sum"]},
         {"items": [{"price": 0.1}, {"price": 0.2}], "tax": 1, "sum": 1.3}, {"items": [{"price": 2}], "sum": 3},
         "reply.sum is 3, but the sum of reply.items.price and reply.tax is 2"),
    ],
)  # fmt: skip
def test_a_rule_passes_one_answer_and_names_the_fault_in_its_near_miss(rule, good, bad, fault):
    message = "[d1] 1,200 to New York. [d2] 42."
    assert check([rule], good, message=message) == (1, "")
    score, said = check([rule], bad, message=message)
    assert score < 1 and fault in said


def test_an_argument_comes_from_the_row_and_a_blank_one_waives_the_rule():
    assert [check([{"max_words": "{extra}"}], "a b c", extra=it)[0] for it in (2, "3", None, "")] == [0, 1, 1, 1]
    assert check([{"required": "{extra}"}], "a dog", extra="dog, cat") == (0.5, 'The answer must also use "cat".')
    assert [check([{"pattern": "^{extra}!$"}], it, extra="a.c")[0] for it in ("a.c!", "abc!")] == [1, 0]
    with pytest.raises(InputError, match="cannot use this row"):
        check([{"max_words": "{extra}"}], "a", extra="many")


def test_the_score_is_the_mean_and_a_broken_must_rule_makes_it_nothing():
    def half(inputs, outputs):
        return 0.5, "Half."

    assert check([{"max_words": 9}, half], "a b") == (0.75, "Half.")
    assert check([half, {"max_words": 1, "must": "yes"}], "a b") == (0, "Half. The answer has 2 words. Use at most 1.")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"max_word": 3}, 'Did you mean "max_words"?'),
        ({"max_words": "lots"}, "max_words must be a whole number"),
        ({"max_words": {}}, '"{input}", in quotes'),
        ("max_words", "needs an argument"),
        ({"max_words": 3, "min_words": 1}, "one rule"),
        ({"max_words": 3, "must": "perhaps"}, "yes or no"),
        ({"max_words": 3, "field": "message"}, "Choose from: reply, total"),
        ({"copied_from": "total"}, "sees no label"),
        ({"required": ["{total}"]}, "sees no label"),
        ({"max_words": "{limit}"}, "name an input (message, extra)"),
        ({"pattern": "("}, "no regular expression"),
        ({"sql": "absent.sqlite"}, "no SQLite database absent.sqlite"),
        ({"distinct": "no"}, "takes no argument"),
    ],
)
def test_a_mistake_in_a_rule_is_named(rule, words):
    with pytest.raises(InputError, match="Rule 2 of the check") as error:
        check(["distinct", rule], "")
    assert words in str(error.value)


@pytest.fixture
def shop(tmp_path):
    with sqlite3.connect(tmp_path / "shop.sqlite") as database:
        database.executescript("CREATE TABLE item (id, name); CREATE TABLE sale (id, price)")
    database.close()
    return tmp_path


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("Here it is:\n```sql\nSELECT name FROM item;\n```\nIt lists them.", ""),
        ("SELECT item.price FROM item", "The column price is in: sale."),
        ("SELECT id FROM item, sale", "Put its table's name or alias before each id."),
        ("SELECT prices FROM sale", "The nearest name is price."),
        ("SELECT 1 FROM item WHERE id IN (", "It does not end."),
        ("SELECT cost FROM item", "No table has a column cost. item has: id, name."),
        ("SELECT 1 FROM items", "The tables are: item, sale. The nearest name is item."),
        ("SELECT 1 FROM shop.item", "Write item, with no prefix."),
        ("DELETE FROM item", "one SELECT"),
        ("SELECT 1; DROP TABLE item", "one SELECT"),
        ("ATTACH 'other.sqlite' AS other", "one SELECT"),
        ("VACUUM INTO 'other.sqlite'", "one SELECT"),
        ("-- nothing", "no query"),
        (ENDLESS + "SELECT count(*) FROM n", "takes too long"),
        (ENDLESS + "SELECT zeroblob(500000) FROM n", "too many rows"),
    ],
)
def test_a_query_only_reads_and_within_limits(shop, monkeypatch, query, fault):
    monkeypatch.chdir(shop)
    monkeypatch.setattr(sql, "SQL_SECONDS", 0.1 if "count" in query else 5)
    before = (shop / "shop.sqlite").read_bytes()
    score, said = check([{"sql": "shop.sqlite"}], query, shop)
    assert score == (not fault) and fault in said
    assert [path.read_bytes() for path in shop.iterdir()] == [before]


def test_a_row_chooses_a_database_only_within_the_rules_folder(shop):
    assert check([{"sql": "{extra}.sqlite"}], "SELECT id FROM sale", shop, extra="shop") == (1, "")
    for name in (f"../{shop.name}/shop", "*", "other"):
        with pytest.raises(InputError, match="database"):
            check([{"sql": "{extra}.sqlite"}], "SELECT 1", shop, extra=name)


def test_code_is_held_to_the_rows_tests():
    def tested(code):
        return check([{"python": "{extra}"}], code, extra=["assert double(1) == 2", "assert double(3) == 6"])

    with pytest.raises(InputError, match="--allow-code"):
        tested("")
    sandbox.allow_code()
    try:
        assert tested("```python\ndef double(n):\n    return 2 * n\nprint('hi')\n```") == (1, "")
        assert "assert double(3) == 6" in tested("def double(n):\n    return n + 1")[1]
        assert "exits before the tests" in tested("print('passed', end=''); exit()")[1]
    finally:
        sandbox.allow_code(False)


def test_no_two_modules_of_the_runtime_define_one_name():
    names = Counter()
    for file in Path(plan.__file__).parent.rglob("*.py"):
        for node in ast.parse(file.read_text()).body:
            targets = [node.target] if isinstance(node, ast.AnnAssign) else getattr(node, "targets", [node])
            names.update(filter(None, (getattr(it, "name", None) or getattr(it, "id", None) for it in targets)))
    assert [name for name, count in names.items() if count > 1] == []
