"""Each piece of advice, from a real compile on a simulated model that gives cause for it."""

import csv
import json
import re

import pytest

import burnish
from burnish.runtime.errors import InputError, ModelError
from support.endpoint import Raw
from support.worlds import SMALL, cli, luck, two_hints, world, write_task

PLAIN_ONLY = {"programs": ["direct"], "optimizers": []}
BY_CRITIC = {"programs": ["self_refine"], "iterations": [1], "feedback": ["actionable"], "optimizers": []}
BY_CHECK = BY_CRITIC | {"critic": ["check"]}
BY_DEMOS = {"programs": ["direct"], "optimizers": ["labelled"]}
TOO_LONG = Raw(400, {"error": {"code": "context_length_exceeded", "message": "The prompt is too long."}})


@pytest.fixture
def compiled(serve, tmp_path):
    """`compiled(script, search, ...)` compiles the task of codes. Each of `splits` is a range of items."""

    def run(script, search, rows=100, splits=None, **changes):
        for name, items in (splits or {}).items():
            write_rows(tmp_path / f"{name}.csv", ((f"item {item}", f"code-{item * 7}") for item in items))
            changes.setdefault("data", {})[name] = f"{name}.csv"
        task = write_task(tmp_path, serve(script).url, rows=rows, search=search, **changes)
        return burnish.compile(task, tmp_path / "run")

    return run


def write_rows(path, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer"), *rows])


def with_test_rows(count):
    """Items from 1,000 up are test rows, so a simulated model can treat them apart."""
    return {"train": range(10), "validation": range(100, 130), "test": range(1000, 1000 + count)}


def one_hint(seen):
    return seen.item % 3 == 0 or bool(seen.feedback)


@pytest.mark.parametrize(
    ("reply", "lost", "advice"),
    [
        ("", lambda item: True, r"40 of the baseline's 40 draft replies were empty: "),
        (
            TOO_LONG,
            lambda item: item % 3 == 0,
            r"13 of the baseline's 40 draft replies did not fit the model's context",
        ),
        (
            TOO_LONG,
            lambda item: item % 10 == 0,
            r"4 of the baseline's 40 draft replies did not fit the model's context",
        ),
        ("word " * 99, lambda item: item % 2, r"20 of the baseline's 40 draft replies were cut off"),
    ],
)
def test_replies_that_never_came_are_named_before_any_loop(compiled, reply, lost, advice):
    script = world(None, task=lambda seen: reply if lost(seen.item) else seen.right)
    assert re.match(advice, compiled(script, BY_CHECK, splits=with_test_rows(40))["advice"])


@pytest.mark.parametrize(
    ("roles", "advice"),
    [
        ({"critic": lambda seen: ""}, r"(\d+) of its \1 feedback replies were empty"),
        (
            {"task": lambda seen: TOO_LONG if seen.feedback else seen.right if one_hint(seen) else seen.wrong},
            r"(\d+) of its \1 refine replies did not fit the model's context",
        ),
    ],
)
def test_a_loop_whose_own_calls_fail_is_not_blamed_on_its_feedback(compiled, roles, advice):
    result = compiled(
        world(lambda seen: seen.item % 3 == 0, **roles), BY_CRITIC, splits=with_test_rows(40), check=False
    )
    assert re.search(advice, result["advice"])


def test_a_search_that_the_budget_ended_asks_for_more_budget(compiled):
    search = {"programs": ["direct", "vote", "self_refine"], "optimizers": []}
    result = compiled(world(lambda seen: seen.item % 2), search, rows=150, check=False, budget={"calls": 130})
    assert result["short_of_budget"] and result["advice"].startswith("The budget ended the run early: raise it")


def test_a_test_that_the_budget_ended_asks_for_no_more_rows(compiled):
    result = compiled(world(lambda seen: seen.item % 2), PLAIN_ONLY, splits=with_test_rows(200), budget={"calls": 80})
    assert result["test"]["n"] < 200 and result["advice"].startswith("The budget ended the run early")


@pytest.mark.parametrize(
    ("helped", "count", "verdict", "advice"),
    [
        (lambda item: False, 15, "baseline_kept", r"\d+ validation and 15 test rows are too few to tell"),
        (lambda item: item < 1000, 15, "inconclusive", r"15 test rows are too few to tell whether there is a gain"),
        (lambda item: item < 1000, 32, "inconclusive", r"32 test rows are too few .* as large as 1\d points"),
        (lambda item: item < 1000, 80, "inconclusive", r"The winner showed no gain .*keep the baseline"),
        (lambda item: item < 1003, 40, "inconclusive", r"The gain could be luck: about \d+ test rows would settle it"),
        (lambda item: False, 40, "baseline_kept", r"Refining fixed 0 of .* make the check's message say"),
        (lambda item: True, 40, "improved", r"The gain held on unseen rows: export"),
    ],
)
def test_no_gain_is_claimed_only_on_enough_rows(compiled, helped, count, verdict, advice):
    script = world(lambda seen: seen.item % 3 == 0 or (seen.feedback and helped(seen.item)))
    result = compiled(script, BY_CHECK, splits=with_test_rows(count))
    assert result["verdict"] == verdict and re.match(advice, result["advice"])


def test_a_winner_that_does_worse_is_given_up(compiled):
    script = world(lambda seen: bool(seen.demos) == (seen.item < 1000))
    result = compiled(script, BY_DEMOS, splits=with_test_rows(20))
    assert result["verdict"] == "worse" and "keep the baseline" in result["advice"]


@pytest.mark.parametrize(
    ("knows", "search", "advice"),
    [
        (lambda seen: True, BY_CRITIC, "already gets nearly every row right"),
        (lambda seen: seen.item % 2, PLAIN_ONLY, "keep it, or widen the search"),
        (lambda seen: seen.item % 2, BY_CRITIC, "try a check that names the fault"),
    ],
)
def test_when_nothing_is_amiss_the_baseline_is_kept(compiled, knows, search, advice):
    assert advice in compiled(world(knows), search, splits=with_test_rows(40), check=False)["advice"]


def test_a_program_that_is_never_right_is_not_to_be_kept(compiled):
    assert compiled(world(lambda seen: False), BY_CHECK)["advice"].startswith("No program scored on any row")


def test_a_critic_whose_ties_keep_the_first_draft_is_named(compiled):
    script = world(lambda seen: bool(seen.feedback), critic=lambda seen: "Feedback: Multiply by seven.\nScore: 5")
    result = compiled(script, BY_CRITIC, splits=with_test_rows(40), check=False)
    [loop] = result["diagnosis"]["loops"]
    assert loop["rounds"][0]["fixed"] == loop["n"]
    assert result["advice"].startswith(f"Rewriting fixed {loop['n']} of {loop['n']} rows, but the critic scored those")


def test_a_critic_that_prefers_the_wrong_draft_is_named(compiled):
    def critic(seen):
        return f"Feedback: Multiply by seven.\nScore: {3 if seen.draft_is_right else 6}"

    result = compiled(world(lambda seen: bool(seen.feedback), critic=critic), BY_CRITIC, check=False)
    assert "but the critic scored those rewrites no higher" in result["advice"]


def test_a_judge_with_no_readable_rating_gives_no_verdict(compiled, tmp_path):
    with pytest.raises(ModelError, match="no readable rating"):
        compiled(world(one_hint, judge=lambda seen: "Lovely."), BY_CHECK, metric="judge")
    assert not (tmp_path / "run" / "result.json").exists()
    with pytest.raises(ModelError, match="no readable rating"):
        burnish.evaluate(tmp_path / "task.yaml")
    with pytest.raises(ModelError, match="no readable rating"):
        burnish.ablate(tmp_path / "task.yaml", ["iterations"], tmp_path / "run", rows=4)


def test_a_judge_that_is_seldom_readable_comes_before_its_verdict(compiled):
    def judge(seen):
        return "Lovely." if seen.item % 2 else "10" if f"\nAnswer: {seen.right}" in seen.last else "0"

    result = compiled(world(one_hint, judge=judge), BY_CHECK, metric="judge")
    assert re.match(r"\d+ of the judge's \d+ ratings could not be read", result["advice"])


def test_a_critic_gets_no_credit_for_drafts_that_could_not_be_read(compiled, tmp_path):
    script = world(None, task=lambda seen: seen.right if one_hint(seen) else "", critic=lambda seen: "Score: 10")
    [loop] = compiled(script, BY_CRITIC, check=False)["diagnosis"]["loops"]
    assert loop["fixed"] > 10 and (loop["judge"]["wrong"], loop["judge"]["caught"]) == (0, 0)


def test_a_sampling_winner_is_not_compared_with_itself(compiled, tmp_path):
    search = {"programs": ["best_of_n"], "samples": [3], "optimizers": []}
    result = compiled(world(lambda seen: luck(seen.item, seen.sample) < 0.5), search)
    assert (result["winner"]["program"], result["sampling"]) == ("best_of_n", None)
    assert result["advice"].endswith("export the winner.")
    assert "Sampling near" not in (tmp_path / "run" / "report.html").read_text()


def test_a_loop_that_sampling_matches_is_told_so(compiled):
    script = world(lambda seen: one_hint(seen) or (seen.sample and seen.item >= 1000))
    result = compiled(script, BY_CHECK, splits=with_test_rows(40))
    assert result["winner"]["program"] == "self_refine" and "plain sampling did about as well" in result["advice"]


def test_the_baseline_runs_every_row_that_the_winner_did_and_a_loop_is_listed_once(compiled, tmp_path):
    result = compiled(world(two_hints), SMALL, rows=150)
    assert next(item for item in result["candidates"] if item["id"] == "direct")["rows"] >= result["winner"]["rows"]
    burnish.ablate(tmp_path / "task.yaml", ["iterations"], tmp_path / "run", values={"iterations": [1, 2]}, rows=8)
    critic = re.search(r'(?s)<section id="critic">.*?</section>', (tmp_path / "run" / "report.html").read_text())[0]
    assert critic.count("<tr><td>") == 1


def test_a_gain_of_format_is_called_one(compiled):
    script = world(None, task=lambda seen: seen.right if seen.demos else f"It must be {seen.right} for that item.")
    result = compiled(script, BY_DEMOS)
    assert (result["verdict"], result["format_gain"]["extent"]) == ("improved", "only")
    assert result["advice"].startswith("The gain is only one of format") and "of format" in result["warnings"][0]


def test_a_crash_before_any_test_score_is_no_look(compiled, tmp_path):
    metric = "def score(row, answer):\n    assert row.question != 'item {}'\n    return row.answer == answer.answer\n"

    def run(text):
        (tmp_path / "metric.py").write_text(text)
        return compiled(world(one_hint), BY_CHECK, splits=with_test_rows(12), metric="metric.py:score")

    with pytest.raises(InputError, match="AssertionError"):
        run(metric.format(1011))
    assert run(metric.format("none"))["test"]["looks"] == 1
    again = run(metric.format("other"))
    assert again["test"]["looks"] == 2 and "look 2 at these test rows" in again["warnings"][-1]


def test_a_winner_that_loses_a_rare_class_is_not_recommended(serve, tmp_path):
    def label(item):
        return "fraud" if item % 10 == 0 else "fine"

    def answer(seen):
        if seen.demos:  # it finds 2 frauds in 10, and raises no false alarm
            return "fraud" if seen.item % 50 == 0 else "fine"
        return "fraud" if seen.item % 2 == 0 else "fine"

    splits = {"train": range(20), "validation": range(100, 140), "test": range(1000, 1100)}
    for name, items in splits.items():
        write_rows(tmp_path / f"{name}.csv", ((f"item {item}", label(item)) for item in items))
    data = {name: f"{name}.csv" for name in splits}
    task = write_task(tmp_path, serve(world(None, task=answer)).url, check=False, data=data, search=BY_DEMOS)
    shown = cli("compile", task, "--out", tmp_path / "run").stdout
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    [by_class] = result["breakdown"]["by_class"]
    fraud = next(item for item in by_class["classes"] if item["name"] == "fraud")
    assert (result["verdict"], fraud["recall"], fraud["precision"]) == ("inconclusive", 0.2, 1)
    assert (result["interval_verdict"], result["recommended"]) == ("improved", "direct")
    assert by_class["confusions"] == [{"label": "fraud", "predicted": "fine", "count": 8}]
    assert "export" not in result["advice"] and '"fraud" fell from 10 of 10 to 2 of 10' in result["advice"]
    assert re.search(r"fraud +10 +20% +100% +33% +100%", shown) and "fraud as fine (8)" in shown
    assert "far less of a class" in shown.splitlines()[0] and "Recommended: the baseline (direct)." in shown
    page = (tmp_path / "run" / "report.html").read_text()
    assert f"macro-F1 {by_class['macro_f1']:.1%}" in page and "fell from 10 of 10 to 2 of 10" in page


def test_a_baseline_that_gives_one_class_to_every_row_is_not_kept_for_it(serve, tmp_path):
    def answer(seen):
        if not seen.demos:
            return "kind0"
        return "kind1" if seen.item % 30 in (10, 20) else f"kind{seen.item % 10}"

    splits = {"train": range(20), "validation": range(100, 130), "test": range(1020, 1140)}
    for name, items in splits.items():
        write_rows(tmp_path / f"{name}.csv", ((f"item {item}", f"kind{item % 10}") for item in items))
    data = {name: f"{name}.csv" for name in splits}
    task = write_task(tmp_path, serve(world(None, task=answer)).url, check=False, data=data, search=BY_DEMOS)
    result = burnish.compile(task, tmp_path / "run")
    assert "fell from 12 of 12 to 4 of 12, though the baseline gave that answer to many" in str(result["warnings"])
    assert result["advice"].endswith("export the winner.")


def test_an_object_is_reported_by_field(serve, tmp_path):
    def deal(item):
        return {"buyer": f"b{item}", "seller": f"s{item}"}

    script = world(None, task=lambda seen: json.dumps(deal(seen.item) | ({"seller": "x"} if seen.item % 2 else {})))
    write_rows(tmp_path / "deals.csv", ((f"item {item}", json.dumps(deal(item))) for item in range(40)))
    changes = {"signature": "question -> answer: dict[str, str]", "metric": "field_f1", "data": {"path": "deals.csv"}}
    task = write_task(tmp_path, serve(script).url, check=False, search=PLAIN_ONLY, **changes)
    result = burnish.compile(task, tmp_path / "run")
    recall = {item["name"]: item["recall"] for item in result["breakdown"]["by_field"]}
    assert recall["buyer"] == 1 > recall["seller"] > 0
    assert result["breakdown"]["field_f1"] == pytest.approx(result["test"]["winner"])
    assert "<td>seller</td>" in (tmp_path / "run" / "report.html").read_text()
