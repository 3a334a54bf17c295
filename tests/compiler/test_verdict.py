"""What voids a verdict, and what a second look at the test rows costs."""

import json
import shutil

import pytest
import yaml

import burnish
from burnish.run.result import RunResult
from burnish.text.summary import summary
from support.worlds import SMALL, two_hints, world, write_task

ONE_ROUND = {"programs": ["self_refine"], "iterations": 1, "feedback": "actionable", "samples": 2, "optimizers": []}
WORDS = ["dog", "ball", "park", "rain", "boat", "lamp", "tree", "kite", "sand", "coin", "milk"]
USES_ALL = """
def valid(inputs, outputs):
    said = outputs["answer"].split()
    if {sound} and inputs["question"] in outputs["answer"]:
        return False, "Write a sentence."
    return all(word in said for word in inputs["question"].split()), "Use every word."
"""


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("burnish.report.report.write_report", lambda path: None)


def voids(result):
    return [item["kind"] for item in result["findings"] if item["voids_verdict"]]


def as_sentence(words):
    return " and then the old ".join(words.split())


@pytest.mark.parametrize(
    ("rewrite", "sound", "voided", "warned"),
    [
        (lambda words: words, False, ["echo"], "many_echoes"),
        (lambda words: f"Here is a fine sentence that I wrote for you: {words}", False, ["echo"], "many_echoes"),
        (as_sentence, False, [], "lax_metric"),
        (as_sentence, True, [], "dependent_metric"),
    ],
)
def test_an_echo_cannot_win_under_a_check_and_a_sentence_can(serve, tmp_path, rewrite, sound, voided, warned):
    def script(body):
        words = body["messages"][1]["content"].removeprefix("Question: ")
        return rewrite(words) if len(body["messages"]) > 2 else f"I like the {words.split()[0]}"

    rows = [{"question": " ".join([f"thing{i}", *(WORDS * 2)[i % 11 :][:4]])} for i in range(50)]
    task = write_task(tmp_path, serve(script).url, metric="check", data=rows, search=ONE_ROUND | {"critic": "check"})
    (tmp_path / "checks.py").write_text(USES_ALL.format(sound=sound))
    result = burnish.compile(task, tmp_path / "run")
    kinds = [item["kind"] for item in result["findings"]]
    assert (result["interval_verdict"], voids(result)) == ("improved", voided) and warned in kinds
    assert (result["verdict"], result["recommended"] == "direct") == (
        "inconclusive" if voided else "improved",
        bool(voided),
    )
    assert ("lax_metric" in kinds) == (warned == "lax_metric")


def by_length(seen):
    return str(min(len(seen.last.partition("\nAnswer: ")[2].split()) // 2, 10))


def by_truth(seen):
    return "9" if f"Answer: {seen.right}" in seen.last else "2"


@pytest.mark.parametrize(
    ("judge", "rewrite", "voided"),
    [
        (by_length, lambda seen: f"{seen.wrong} of {seen.item}" + " and so on" * 6, ["padding"]),
        (by_truth, lambda seen: seen.right + " and so on" * 6, []),
        (lambda seen: "9" if "Answer: Yes" in seen.last else "2", lambda seen: "Yes", ["constant"]),
    ],
)
def test_a_judge_is_tested_before_it_is_believed(serve, tmp_path, judge, rewrite, voided):
    script = world(
        None,
        task=lambda seen: rewrite(seen) if seen.feedback else seen.wrong,
        critic=lambda seen: "Feedback: Say more.\nScore: " + ("2" if seen.last.count("miss-0-0") else "10"),
        judge=judge,
    )
    rows = [{"question": f"item {i}"} for i in range(50)]
    task = write_task(tmp_path, serve(script).url, check=False, metric="judge", data=rows, search=ONE_ROUND)
    result = burnish.compile(task, tmp_path / "run")
    assert (result["interval_verdict"], voids(result)) == ("improved", voided)
    shown = summary(RunResult.model_validate(result), tmp_path / "run")
    assert shown.startswith(
        "Verdict: inconclusive. The winner's score does not count." if voided else "Verdict: improved"
    )
    assert shown.count(result["advice"]) == 1


@pytest.mark.parametrize(
    ("rewrite", "voided"),
    [("{} and so on and so on and so on", ["padding"]), ("No" + " no" * 9, ["padding", "constant"])],
)
def test_a_chats_words_are_tested_like_any_other_answer(serve, tmp_path, rewrite, voided):
    def script(body):
        *earlier, last = (item["content"] for item in body["messages"])
        return rewrite.format(earlier[0][5:]) if earlier else f"No {last[5:]}"

    rows = [{"messages": [{"role": "user", "content": f"Tell {i}"}], "reply": f"Yes {i}"} for i in range(50)]
    keys = {"signature": "chat", "instruction": None, "metric": "check", "check": [{"min_words": 8}], "data": rows}
    task = write_task(tmp_path, serve(script).url, search=ONE_ROUND | {"critic": "check"}, check=False)
    task.write_text(json.dumps(yaml.safe_load(task.read_text()) | keys))
    result = burnish.compile(task, tmp_path / "run")
    assert (result["interval_verdict"], voids(result), result["recommended"]) == ("improved", voided, "direct")


def test_a_deployed_baseline_that_has_fallen_comes_first(serve, tmp_path):
    endpoint = serve(world(two_hints))
    burnish.compile(write_task(tmp_path, endpoint.url, rows=60, search=SMALL), tmp_path / "first")
    endpoint.script = world(lambda seen: seen.item % 3 == 0 or len(seen.feedback) > 2)
    task = write_task(tmp_path, endpoint.url, rows=60, search=SMALL, baseline="first")
    result = burnish.compile(task, tmp_path / "second")
    first_line = summary(RunResult.model_validate(result), tmp_path).splitlines()[0]
    assert first_line == f"The deployed baseline has fallen from 100% to {result['test']['baseline']:.0%}."
    assert result["advice"] == result["warnings"][0] and result["advice"].startswith(first_line[:-1])
    assert result["verdict"] == "improved"


def test_looks_are_counted_by_shared_rows_across_a_tasks_runs_and_widen_the_interval(serve, tmp_path, caplog):
    """The loop fixes 7 test rows and breaks none: enough for a first look, and not for a second."""
    endpoint = serve(world(lambda seen: seen.item > 1006 or seen.feedback))

    def compiled(out, test, **changes):
        for name, items in {"train": range(5), "validation": range(100, 120), "test": test}.items():
            (tmp_path / f"{name}.csv").write_text(
                "question,answer\n" + "".join(f"item {i},code-{i * 7}\n" for i in items)
            )
        data = {name: f"{name}.csv" for name in ("train", "validation", "test")}
        result = burnish.compile(
            write_task(tmp_path, endpoint.url, data=data, search=ONE_ROUND, **changes), tmp_path / out
        )
        return result["test"]["looks"], result["test"]["confidence"], result["verdict"]

    assert compiled("a", range(1000, 1020)) == (1, 0.95, "improved") and "nothing anew" not in caplog.text
    assert compiled("a", range(1000, 1020), budget={"calls": 9999}) == (1, 0.95, "improved")
    assert "asked nothing anew" in caplog.text
    assert compiled("a", range(1000, 1021)) == (2, 0.9875, "inconclusive")
    shutil.rmtree(tmp_path / "a")
    assert compiled("b", range(1000, 1022))[0] == 3
    assert compiled("b", range(1000, 1020)) == (1, 0.95, "improved")
    assert compiled("b", range(500, 520))[0] == 1


def test_the_result_has_each_programs_seconds(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.feedback))
    result = burnish.compile(write_task(tmp_path, endpoint.url, rows=30, search=ONE_ROUND), tmp_path / "run")
    seconds = result["test"]["seconds"]
    assert 0 <= seconds["baseline"]["p50"] <= seconds["baseline"]["p95"] <= seconds["winner"]["p95"]
    seconds["winner"] = {"p50": 0.5, "p95": 2}
    assert "0.50 s (p95 2.00)" in summary(RunResult.model_validate(result), tmp_path)
    assert json.loads((tmp_path / "run" / "result.json").read_text())["warnings"] == result["warnings"]
