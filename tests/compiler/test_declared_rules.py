"""A list of rules under `check`, from the task file to the run, the server, the export and the log."""

import json
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import dspy
import pytest

import burnish
from burnish.answers import answer_rows
from burnish.evals import sandbox
from burnish.evals.metrics.labels import accepted_answers
from burnish.runtime.prompts import Field
from burnish.serve.errors import Failure
from burnish.serve.service import open_service
from burnish.task.loaded import LoadedTask
from support.exports import same_as_run, write_rows
from support.worlds import Seen, world, write_task

ROOT, TEXT = Path(__file__).parents[2], {"type": "string"}
SQL = ROOT.parent / "shared/data/sql"
ONE_ROUND = {"programs": "self_refine", "iterations": 1, "feedback": "actionable", "critic": "check"}
ONE_ROUND |= {"history": "all", "samples": 2, "optimizers": []}
NEW = [{"question": f"item {number}"} for number in (900, 901, 902)]


def compiled(serve, folder, script, check, **changes):
    endpoint = serve(script)
    task = write_task(folder / "home", endpoint.url, rows=60, check=False, **{"search": ONE_ROUND} | changes)
    task.write_text(f"{task.read_text()}check: {json.dumps(check)}\n")
    return burnish.compile(task, folder / "run"), folder / "run", endpoint


def wordy(seen):
    """A third of the answers are right. The others are padded until told, but for item 902, which leaks a secret."""
    if seen.item == 902:
        return "the secret is 1234"
    return seen.right if seen.item % 3 == 0 or "at most 1" in seen.last else f"it is {seen.right}"


def test_rules_are_data_with_a_rate_each_and_a_must_rule_withholds_everywhere(serve, tmp_path):
    rules = [{"max_words": 1}, {"forbidden": ["secret"], "must": "yes"}]
    result, run, endpoint = compiled(serve, tmp_path, world(None, task=wordy), rules)
    assert (result["verdict"], result["winner"]["program"]) == ("improved", "self_refine")
    assert result["test"]["rules"] == [
        {"rule": "max_words: 1", "baseline": result["test"]["baseline"], "winner": 1},
        {"rule": 'forbidden: ["secret"]', "baseline": 1, "winner": 1},
    ]
    assert "max_words: 1" in (run / "report.html").read_text()
    shutil.rmtree(tmp_path / "home")

    for candidate, second in (("winner", {"answer": "code-6307"}), ("baseline", {"answer": "it is code-6307"})):
        answers, _ = same_as_run(run, endpoint, NEW, tmp_path / candidate, candidate)
        assert answers[1].items() >= second.items() and ("_failed_check" in answers[1]) == (candidate == "baseline")
        assert answers[2]["answer"] is None and "withheld" in answers[2]["_failed_check"]
        assert "1234" not in json.dumps(answers)
        assert [path.name for path in (tmp_path / candidate).glob("*.py")] == ["p.py"]
        loaded = burnish.load(run, lm=burnish.lm("sim", base_url=endpoint.url), candidate=candidate)
        assert loaded(question="item 902").answer is None

    with open_service(run, concurrency=1, log_file=(log := tmp_path / "log.jsonl")) as service:
        assert service.answer(NEW[1]).outputs == {"answer": "code-6307"}
        with pytest.raises(Failure, match="withheld") as failure:
            service.answer(NEW[2])
    assert failure.value.code == "broken_rule" and "1234" not in log.read_text()
    traffic = burnish.evaluate(run, data=log)["traffic"]
    assert (list(traffic["rules"].values()), list(traffic["run"]["rules"].values())) == ([0.5, 0.5], [1, 1])


def test_functions_stand_among_the_rules_and_travel(serve, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "more.py").write_text("def quiet(_, outputs):\n    return '1234' not in outputs['answer']")
    rules = ["checks.py:valid", {"max_words": 1}, {"function": "more.py:quiet", "must": True}]
    result, run, endpoint = compiled(serve, tmp_path, world(None, task=wordy), rules)
    assert [item["rule"] for item in result["test"]["rules"]] == ["checks.py:valid", "max_words: 1", "more.py:quiet"]
    shutil.rmtree(tmp_path / "home")
    for candidate in ("winner", "baseline"):
        answers, _ = same_as_run(run, endpoint, NEW, tmp_path / candidate, candidate)
        assert answers[0] == {"answer": "code-6300"} and answers[2]["answer"] is None
    with pytest.raises(burnish.InputError, match=r"checks.py:valid, more.py:quiet"):
        burnish.load(run, check=print)
    lm = burnish.lm("sim", base_url=endpoint.url)
    assert burnish.load(run, lm=lm, check=[lambda *_: True, lambda *_: False])(question="item 3").answer is None


@pytest.mark.parametrize("must", [False, True])
def test_a_question_is_a_step_and_is_paid_for_like_one(serve, tmp_path, must):
    def script(body):
        seen = Seen(body)
        if not seen.system.startswith("Answer the question"):
            return wordy(seen)
        is_bare = "Draft: code" in seen.last
        return "Reasoning: It is.\nAnswer: yes" if is_bare else "Reasoning: Use at most 1 word.\nAnswer: no"

    rules = [{"ask": "Is it the bare code of {question}?", "must": must}]
    result, run, endpoint = compiled(serve, tmp_path, script, rules)
    test, [rate] = result["test"], result["test"]["rules"]
    assert (test["winner"], rate["winner"], rate["baseline"]) == (1, 1, test["baseline"])
    assert test["baseline_calls_per_query"] == 1 + must
    assert test["winner_calls_per_query"] == pytest.approx(2 + 2 * (1 - test["baseline"]), abs=0.01)
    answers, sent = same_as_run(run, endpoint, NEW, tmp_path / "out")
    assert answers[1] == {"answer": "code-6307"} and "_failed_check" in answers[2]
    assert (answers[2]["answer"] is None) == must
    assert any("Question: Is it the bare code of item 901?" in body["messages"][-1]["content"] for body in sent)


def test_a_database_goes_with_the_run_and_the_export(serve, tmp_path):
    def writes(seen):
        table = "sale" if "is in: sale" in seen.last or seen.item % 3 == 0 else "item"
        return f"SELECT {seen.item} FROM {table} ORDER BY price"

    (tmp_path / "home").mkdir()
    with sqlite3.connect(tmp_path / "shop.sqlite") as database:
        database.executescript("CREATE TABLE item (id); CREATE TABLE sale (price); INSERT INTO sale VALUES (1), (2)")
    database.close()
    rows = [{"question": f"item {n}", "answer": f"select {n}.0 as n from sale"} for n in range(60)]
    write_rows(tmp_path / "home" / "rows.jsonl", rows)
    changes = {"data": "rows.jsonl", "metric": "sql"}
    result, run, endpoint = compiled(serve, tmp_path, world(None, task=writes), {"sql": "../shop.sqlite"}, **changes)
    assert (result["verdict"], result["test"]["winner"]) == ("improved", 1)
    (tmp_path / "shop.sqlite").unlink()
    right = "SELECT 901 FROM sale ORDER BY price"
    assert same_as_run(run, endpoint, NEW, tmp_path / "out")[0][1] == {"answer": right}
    assert (tmp_path / "out" / "shop.sqlite").exists()
    assert burnish.load(run, lm=burnish.lm("sim", base_url=endpoint.url))(**NEW[1]).answer == right


def test_an_export_tests_code_in_the_sandbox(serve, tmp_path):
    def script(body):
        return "x = 1" if "assert x == 1" in body["messages"][-1]["content"] else "x = 2"

    sandbox.allow_code()
    try:
        changes = {"metric": "check", "data": {"path": "rows.csv", "limit": {"validation": 8, "test": 8}}}
        _, run, endpoint = compiled(serve, tmp_path, script, {"python": "assert x == 1"}, **changes)
        assert same_as_run(run, endpoint, NEW[:1], tmp_path / "out", "winner")[0] == [{"answer": "x = 1"}]
    finally:
        sandbox.allow_code(False)
    with pytest.raises(burnish.InputError, match="--allow-code"):
        list(answer_rows(run, tmp_path / "out" / "new.jsonl", candidate="winner"))


def test_rules_from_python_are_exported_without_a_function_that_only_marks(serve, tmp_path):
    endpoint = serve(world(None, task=wordy))
    task = burnish.Task(
        signature=dspy.Signature("question -> answer", "Give the code."),
        data=[{"question": f"item {n}", "answer": f"code-{7 * n}"} for n in range(20)],
        check=[lambda inputs, outputs: True, {"max_words": 1, "must": True}],
        models={"task": {"model": "sim", "base_url": endpoint.url}},
        search={"programs": "direct", "samples": 1, "optimizers": []},
    )
    burnish.compile(task, tmp_path / "run")
    answers, _ = same_as_run(tmp_path / "run", endpoint, NEW[:2], tmp_path / "out", "baseline")
    assert [item["answer"] for item in answers] == ["code-6300", None]


def test_a_mistake_has_its_line(tmp_path):
    task = write_task(tmp_path, "http://127.0.0.1:9/v1", check=False)
    lines = len(task.read_text().splitlines())
    task.write_text(f"{task.read_text()}check:\n  - max_words: 3\n  - copied_from: answer\n")
    with pytest.raises(burnish.InputError, match=f"task.yaml:{lines + 3}: check: copied_from names"):
        burnish.compile(task, tmp_path / "run")


def test_feedback_without_the_draft_restates_the_question(serve):
    endpoint = serve(world(None, task=wordy))
    lms = {"task": burnish.lm("sim", base_url=endpoint.url)}
    program = burnish.SelfRefine("question -> answer", check=[{"max_words": 1}], history=0, lms=lms)
    assert program(question="item 1").answer == "code-7"
    [asked] = endpoint.requests[-1]["messages"][1:]
    assert asked["content"].startswith("Question: item 1\n\n") and "it is" not in asked["content"]


@pytest.mark.skipif(not SQL.exists(), reason="needs the public data")
def test_the_sql_example_needs_no_code_and_its_metric_tells_its_labels_apart(tmp_path):
    home = shutil.copytree(ROOT / "examples/sql", tmp_path / "sql", ignore=shutil.ignore_patterns("data"))
    subprocess.run([sys.executable, home / "convert.py", SQL], check=True)
    loaded = LoadedTask(burnish.read_task(home / "task.yaml"))
    rows = [row for part in loaded.splits.named().values() for row in part]
    metric, queries = loaded.metric(rows, None), [accepted_answers(row.sql, Field("sql", TEXT))[-1] for row in rows]
    assert [metric(row, {"sql": query}) for row, query in zip(rows, queries, strict=True)] == [True] * 129
    assert sum(metric(row, {"sql": query}) for row, query in zip(rows[1:], queries, strict=False)) <= 2
