"""With no check, burnish proposes rules from labels and instruction, and keeps those that catch wrong drafts."""

import json
import random
import re
import sqlite3
from pathlib import Path

import dspy
import pytest
import yaml

import burnish
from burnish.init import write_task as init
from burnish.optimizers.learned_rules import proposed_rules
from burnish.run.folder import RunFolder
from burnish.run.result import RunResult
from burnish.text.summary import learned_text
from support.exports import same_as_run, write_rows
from support.worlds import luck, world, write_task

SHARED = Path(__file__).parents[3] / "shared" / "data"
CITIES = ["Lisbon", "Oslo", "Nairobi", "Osaka", "Denver", "Lyon", "Lima"]
SEARCH = {"programs": "self_refine", "iterations": 1, "feedback": "actionable", "samples": 2, "optimizers": []}


def proposed(signature, rows, instruction="Do it.", lm=None):
    signature = dspy.Signature(signature)
    train = [dspy.Example(row).with_inputs(*signature.input_fields) for row in rows]
    return [rule.entry for rule in proposed_rules(signature, train, instruction, lm)]


def test_sums_and_forms_are_found_and_a_stray_label_does_not_hide_them():
    draw, rows = random.Random(0), []
    for number in range(40):
        net, tax, day = draw.randrange(1, 99), draw.randrange(1, 9), f"2024-01-{draw.randrange(10, 30)}"
        bill = {"net": net, "tax": tax, "sum": net + tax + (number == 0), "day": day}
        rows.append({"text": f"{net} plus {tax}", "bill": bill})
    found = proposed("text -> bill: dict", rows)
    assert {"adds_up": ["bill.net", "bill.tax", "bill.sum"]} in found
    assert {"pattern": r"^\d{4}\-\d{2}\-\d{2}$", "field": "bill.day"} in found
    assert [rule["field"] for rule in found if "copied_from" in rule] == ["bill.net", "bill.tax"]


def test_of_what_a_model_reads_in_the_instruction_only_what_is_there_and_fits_the_labels_is_kept(serve):
    read = {
        "max_words": 20,
        "min_words": 15,
        "max_items": 70,
        "forbidden": ["sorry", "invented"],
        "python": "import os",
    }
    lm = burnish.lm("sim", base_url=serve(lambda body: json.dumps(read)).url)
    rows = [{"text": str(n), "reply": f"Your order {n} is on its way."} for n in range(10)]
    found = proposed("text -> reply", rows, "Reply in 15 to 20 words, and never say sorry.", lm)
    assert found[:2] == [{"max_words": 20}, {"forbidden": ["sorry"]}]
    assert [rule for rule in found if "max_words" in rule] == [{"max_words": 20}]


def test_labels_count_though_none_has_the_reasoning():
    rows = [{"text": f"I live in {city}.", "city": city} for city in CITIES * 2]
    assert {"copied_from": "text"} in proposed("text -> reasoning, city", rows, "Think, and then name the city.")


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data")
def test_snips_values_are_spans_of_the_text():
    rows = map(json.loads, (SHARED / "snips" / "train.jsonl").read_text().splitlines())
    assert proposed("text -> slots: dict", list(rows))[:2] == [{"copied_from": "text"}, {"distinct": True}]


def test_learned_rules_win_the_race_and_travel_as_data(serve, tmp_path):
    def inventive(seen):
        told = "does not say" in seen.last
        return CITIES[seen.item % 7] if told or seen.item % 3 == 0 else "Paris"

    endpoint, run = serve(world(None, task=inventive)), tmp_path / "run"
    task = write_task(tmp_path, endpoint.url, check=False, data="rows.jsonl", search=SEARCH)
    write_rows(
        tmp_path / "rows.jsonl", [{"question": f"item {n} {CITIES[n % 7]}", "answer": CITIES[n % 7]} for n in range(70)]
    )
    result = burnish.compile(task, run)
    assert result["learned_check"] == [{"copied_from": "question"}]
    assert (result["verdict"], result["winner"]["critic"], result["test"]["winner"]) == ("improved", "check", 1)
    assert "vote" in {item["program"] for item in result["candidates"]}
    shown = learned_text(RunFolder(run).parse("result.json", RunResult))
    assert yaml.safe_load(shown) == {"check": result["learned_check"]}

    rows = [{"question": "item 904 Oslo"}]
    assert same_as_run(run, endpoint, rows, tmp_path / "out")[0] == [{"answer": "Oslo"}]
    assert same_as_run(run, endpoint, rows, tmp_path / "plain", "baseline")[0] == [{"answer": "Paris"}]
    assert burnish.load(run, lm=burnish.lm("sim", base_url=endpoint.url))(**rows[0]).answer == "Oslo"


def test_where_no_rule_helps_none_is_learned_and_the_compile_costs_little_more(serve, tmp_path):
    endpoint, spent = serve(world(lambda seen: luck(seen.item, seen.sample) < 0.5)), []
    for name, changes in (("learning", {}), ("not", {"check": []})):
        task = write_task(tmp_path / name, endpoint.url, rows=60, check=False, search=SEARCH)
        task.write_text(task.read_text() + (yaml.safe_dump(changes) if changes else ""))
        result = burnish.compile(task, tmp_path / name / "run")
        assert result["learned_check"] == []
        spent.append(result["spent"]["tokens"])
    assert spent[0] <= 1.1 * spent[1]


@pytest.mark.parametrize(
    ("files", "more", "rule", "inputs"),
    [
        (["shop.db"], {}, "../shop.db", "question"),
        (["a.sqlite", "b.sqlite"], {"db_id": "a"}, "../{db_id}.sqlite", "question, db_id"),
        ([], {}, "database.sqlite", "question"),
    ],
)
def test_init_chooses_the_sql_metric_and_finds_the_database(tmp_path, files, more, rule, inputs):
    for name in files:
        sqlite3.connect(tmp_path / name).executescript("CREATE TABLE sale (price)").connection.close()
    rows = [
        {"question": f"Sales over {n}?", "query": f"SELECT price FROM sale WHERE price > {n}"} | more for n in range(30)
    ]
    init(write_rows(tmp_path / "rows.jsonl", rows), out := tmp_path / "tasks" / "task.yaml")
    task = burnish.read_task(out)
    assert (task.metric, task.check, task.signature) == ("sql", [{"sql": rule}], f"{inputs} -> query")
    assert bool(re.search(r"sale\(price\)", task.instruction)) == (len(files) == 1)
