"""What may win a search, and what it does not pay for."""

import json

import dspy
import pytest
from large_files import compile_rows

import burnish
from burnish.analysis.searching import search
from burnish.report import report
from burnish.runtime.messages import Reply, Usage, turn
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask
from support.bills import Billing
from support.worlds import SMALL, Seen, luck, world, write_task

PLAIN_ONLY = {"programs": ["direct"], "samples": [2], "optimizers": []}
PARITY = "question -> answer: Literal['even', 'odd']"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(report, "write_report", lambda *_: None)


def labelled_by(task, label, rows):
    (task.parent / "rows.csv").write_text("question,answer\n" + "".join(f"item {i},{label(i)}\n" for i in range(rows)))
    return task


def statuses(result):
    return {item["id"]: item["status"] for item in result["candidates"]}


def test_a_blind_critics_loops_are_left_out_and_the_others_start_with_one_round(serve, tmp_path):
    script = world(lambda seen: seen.item % 3 == 0 or bool(seen.feedback), critic=lambda _: "Feedback: Ok.\nScore: 10")
    result = burnish.compile(write_task(tmp_path, serve(script).url, 60, search={"optimizers": []}), tmp_path / "run")

    check, critic = result["diagnosis"]["critics"]
    assert (check["who"], check["caught"], check["false_alarms"]) == ("check", check["wrong"], 0)
    assert (critic["who"], critic["caught"], critic["wrong"] + critic["right"]) == ("critic", 0, 21)
    loops = [item for item in result["candidates"] if "iterations" in item]
    assert {item.get("critic") for item in loops} == {"check", None}
    assert result["winner"]["iterations"] == 1 and max(item["iterations"] for item in loops) == 2


def test_a_critic_that_faults_every_right_draft_gets_no_loop(serve, tmp_path):
    script = world(lambda seen: True, critic=lambda _: "Feedback: No.\nScore: 1")
    task = write_task(tmp_path, serve(script).url, 60, check=False, search={"optimizers": []})
    result = burnish.compile(task, tmp_path / "run")
    assert result["diagnosis"]["critics"][0]["false_alarms"] == 21
    assert not any(item["program"] == "self_refine" for item in result["candidates"])


def test_a_loop_that_is_too_dear_to_test_gets_no_further_round(serve, tmp_path):
    def never_mends(seen):
        return seen.right if seen.item % 5 == 0 else f"miss {len(seen.body['messages'])}"

    script = world(None, task=never_mends, critic=lambda _: "Feedback: No.\nScore: 1")
    changes = {"check": False, "search": {"optimizers": []}, "budget": {"calls": 600}}
    result = burnish.compile(write_task(tmp_path, serve(script).url, 200, **changes), tmp_path / "run")
    loops = [item for item in result["candidates"] if item["program"] == "self_refine"]
    assert {item["iterations"] for item in loops if item["status"] == "too dear to test"} == {1}


def test_under_a_tight_budget_the_checks_loop_gets_its_rows_and_no_dearer_loop_follows_one_too_dear(serve, tmp_path):
    def mends_late_rows(seen):
        return seen.item % 5 < 2 or (luck(seen.item) < 0.4 and any("seven" in text for text in seen.feedback))

    script = world(mends_late_rows, critic=lambda seen: f"Feedback: No.\nScore: {1 + 9 * (seen.item % 5 == 0)}")
    changes = {"search": {"optimizers": []}, "budget": {"calls": 500}}
    result = burnish.compile(write_task(tmp_path, serve(script).url, 200, **changes), tmp_path / "run")
    assert statuses(result)["self_refine-iterations1-actionable-model"] == "too dear to test"
    assert not any(item["program"] == "prorefine" for item in result["candidates"])
    assert (result["verdict"], result["winner"]["critic"]) == ("improved", "check") and result["winner"]["rows"] >= 21


def test_a_candidate_whose_95th_percentile_is_too_slow_cannot_win(tmp_path):
    class OneSecond:
        def identity(self):
            return "one second a call"

        def complete(self, request):
            hints = sum("seven" in message["content"] for message in request.messages)
            item = Seen({"messages": request.messages}).item
            right = hints >= (2 if item % 5 == 0 else item % 2)
            return Reply(
                turn("assistant", f"code-{item * 7}" if right else f"miss{hints}"), usage=Usage(1, 9, seconds=1)
            )

    def chosen(**limit):
        space = SMALL | {"feedback": ["actionable"], "samples": [2], **limit}
        task = burnish.read_task(write_task(tmp_path, "http://127.0.0.1:9/v1", 100, search=space))
        with connect(LoadedTask(task)) as connected:
            connected.lms["task"].metered.backend = OneSecond()
            choice = search(connected)
        return choice.winner.iterations, {item.dropped for item in choice.contenders}

    assert chosen()[0] == 2
    rounds, fates = chosen(max_seconds=2.5)
    assert rounds == 1 and "too slow" in fates


def test_a_candidate_that_loses_a_class_cannot_win_though_it_scores_best(serve, tmp_path):
    def script(body):
        seen = Seen(body)
        return "fraud" if not seen.demos and (seen.item % 10 == 0 or seen.item % 4 == 1) else "fine"

    space = PLAIN_ONLY | {"optimizers": ["labelled"], "shots": [2]}
    signature = "question -> answer: Literal['fine', 'fraud']"
    task = write_task(tmp_path, serve(script).url, check=False, signature=signature, search=space)
    result = burnish.compile(labelled_by(task, lambda i: "fine" if i % 10 else "fraud", 250), tmp_path / "run")
    guesser = next(item for item in result["candidates"] if item["optimizer"])
    assert guesser["status"] == "loses a class" and guesser["score"] > result["winner"]["score"]
    assert result["verdict"] == "baseline_kept"


@pytest.mark.parametrize(
    ("helps", "sends", "winner"), [(True, False, "direct+schema"), (False, False, "direct"), (True, True, "direct")]
)
def test_a_prompt_goes_without_a_schema_and_the_constrained_call_is_a_candidate(serve, tmp_path, helps, sends, winner):
    def script(body):
        item, constrained = int(body["messages"][-1]["content"].split()[-1]), "response_format" in body
        answer = ["even", "odd"][item % 2 if constrained == helps else 0]
        return json.dumps({"answer": answer}) if constrained else answer

    endpoint, prompt = serve(script), {"user": "Is it even or odd? {question}"}
    changes = {"signature": PARITY, "instruction": None, "prompt": prompt, "sends_schema": sends, "search": PLAIN_ONLY}
    task = labelled_by(write_task(tmp_path, endpoint.url, check=False, **changes), lambda i: ["even", "odd"][i % 2], 80)
    result = burnish.compile(task, tmp_path / "run")
    assert ("response_format" in endpoint.requests[0]) == sends and ("direct+schema" in statuses(result)) != sends
    assert (result["recommended"], result["test"]["winner"]) == (winner, 1)
    assert ("All of the gain comes from sending the answer's schema" in result["advice"]) == (winner != "direct")
    burnish.load(tmp_path / "run", lm=burnish.lm("sim", base_url=endpoint.url))(question="item 999")
    assert ("response_format" in endpoint.requests[-1]) == helps


def test_many_cached_demos_beat_a_few_nearest_ones_that_do_as_well(tmp_path):
    rates, long = (2.5, 0.025, 0, 10), " and so on" * 12
    with Billing(world(lambda seen: seen.demos), rates, "prefix") as service:
        service.key = None
        price = {"input": 2.5, "cached_input": 0.025, "output": 10}
        models = {"task": {"model": "sim", "base_url": service.url, "price": price}}
        data = {"path": "rows.csv", "group": "none", "split": {"train": 70, "validation": 20, "test": 20}}
        space = PLAIN_ONLY | {"optimizers": ["nearest"]}
        task = write_task(tmp_path, "", check=False, models=models, data=data, search=space)
        rows = "".join(f"item {i}{long},code-{i * 7}\n" for i in range(110))
        (tmp_path / "rows.csv").write_text(f"question,answer\n{rows}")
        result = burnish.compile(task, tmp_path / "run")
    assert result["winner"]["optimizer"] == "many" and "direct+nearest-shots4" in statuses(result)


def test_under_a_cap_a_large_file_finds_what_a_small_one_does():
    verdict, _, calls, _ = compile_rows(1500, budget={"calls": 900})
    assert verdict == "improved" and calls[0] > 0.5 * 900


def rows_of(count):
    return [dspy.Example(question=f"item {i}", answer=f"code-{i * 7}").with_inputs("question") for i in range(count)]


def same(row, said, trace=None):
    return row.answer == said.answer


def test_search_takes_a_margin_and_other_models(serve):
    url = serve(world(lambda seen: seen.body["model"] != "poor" or luck(seen.item) < 0.5)).url
    large, good, poor = (
        burnish.lm(name, base_url=url, price={"input": price, "output": price})
        for name, price in (("large", 20), ("good", 2), ("poor", 1))
    )
    finder = burnish.Search(same, margin=0.1, alternatives={"good": good, "poor": poor}, space=PLAIN_ONLY)
    best = finder.compile(burnish.Direct("question -> answer", lms={"task": large}), trainset=rows_of(160))
    assert best.lm_for("draft").model == good.model and best(question="item 900").answer == "code-6300"


def test_search_races_a_users_own_teleprompter(serve):
    lm = burnish.lm("sim", base_url=serve(world(lambda seen: seen.demos == 5)).url)
    finder = burnish.Search(same, teleprompters=[dspy.LabeledFewShot(k=2), dspy.LabeledFewShot(k=5)], space=PLAIN_ONLY)
    best = finder.compile(burnish.Direct("question -> answer", lms={"task": lm}), trainset=rows_of(50))
    assert len(best.draft_step.demos) == 5 and best(question="item 900").answer == "code-6300"
    with pytest.raises(burnish.InputError, match="Give an instance"):
        burnish.Search(same, teleprompters=[dspy.LabeledFewShot])
