"""A program in production: its log comes back as data."""

import json

import pytest
from typer.testing import CliRunner

import burnish
from burnish.cli import app
from burnish.init import write_task as init
from burnish.serve.errors import Failure
from burnish.serve.service import open_service
from burnish.task.loaded import LoadedTask
from support.endpoint import Raw, ScriptedEndpoint
from support.served import Served
from support.worlds import SMALL, Seen, cli, cli_json, world, write_task

PRICE = {"input": 1000, "output": 2000}
ONE_CALL = {"programs": "direct", "optimizers": []}


def knows(seen):
    """A third of the items need no hint. Of the rest, those in the task's rows need one, and later ones three."""
    return seen.item % 3 == 0 or len(seen.feedback) >= (1 if seen.item < 1000 else 3)


def priced_task(folder, url, **changes):
    models = {"task": {"model": "sim", "base_url": url, "price": PRICE, "patience": 0}}
    return write_task(folder, url, **{"rows": 60, "models": models, "budget": {"calls": 5000}} | changes)


def logged(run, log, questions, **options):
    with open_service(run, concurrency=1, log_file=log, **options) as service:
        for question in questions:
            try:
                service.answer({"question": question})
            except Failure:
                continue
    return log


def edited(log, change):
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text("".join(json.dumps(row | change(row)) + "\n" for row in rows))


def label(row):
    return {"answer": f"code-{7 * int(row['question'].split()[1])}"}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traffic")
    with ScriptedEndpoint(world(knows)) as endpoint:
        result = burnish.compile(priced_task(folder, endpoint.url, search=SMALL), folder / "run")
        assert (result["winner"]["iterations"], result["test"]["winner"]) == (1, 1)
        yield folder / "run", endpoint, result


def test_compile_serve_log_and_recompile_against_the_deployed_run(deployed, tmp_path):
    (run, endpoint, first), log = deployed, tmp_path / "traffic.jsonl"
    endpoint.served.clear()
    with Served(run, "--log", log) as server:
        assert {server.send("/run", {"question": f"item {i}"}).status for i in range(1002, 1122) if i % 6} == {200}
    dollars = sum(read * PRICE["input"] + wrote * PRICE["output"] for read, wrote in endpoint.served) / 1e6 / 100
    endpoint.requests.clear()

    found = cli_json("eval", run, "--data", log)
    traffic = found["traffic"]
    assert (found["scored_by"], traffic["queries"], traffic["run"]["check_pass_rate"]) == ("check", 100, 1)
    assert (found["score"], traffic["check_pass_rate"], traffic["usd_per_query"]) == pytest.approx((0.2, 0.2, dollars))
    assert traffic["cost_ratio"] == pytest.approx(dollars / first["test"]["winner_usd_per_query"]) != 1
    printed = cli("eval", run, "--data", log, "--fail-under", 0.9, code=1).stdout
    assert "passed the check 20.0% 100.0%" in " ".join(printed.split()) and "escalated" not in printed
    assert not endpoint.requests

    edited(log, label)
    task = priced_task(tmp_path, endpoint.url, search=SMALL, data=log.name, baseline=str(run))
    second = burnish.compile(task, tmp_path / "run")
    assert (second["verdict"], second["baseline"], second["winner"]["iterations"]) == ("improved", "deployed", 3)
    assert second["test"]["winner"] == 1 and second["test"]["baseline_calls_per_query"] > 1.3


def test_a_log_tells_the_programs_failures_from_the_servers_and_from_other_programs(deployed, tmp_path, monkeypatch):
    (run, endpoint, _), log, script = deployed, tmp_path / "log.jsonl", deployed[1].script
    faults = {5: "", 7: Raw(401)}
    monkeypatch.setattr(endpoint, "script", lambda body: faults.get(Seen(body).item, script(body)))
    with pytest.raises(burnish.InputError, match=r"No query in .* got a reply \(model_error\)"):
        burnish.evaluate(run, logged(run, log, ["item 7"]))
    logged(run, log, ["item 3", "item 4", "item 5", "item 1001"])
    found = burnish.evaluate(run, logged(run, log, ["item 3", "item 4"], candidate="direct"))
    assert (found["score"], found["n"]) == (0.5, 4) and "2 queries in" in found["warnings"][0]
    assert found["traffic"]["errors"] == {"model_error": 1, "unreadable_reply": 1}
    other = burnish.evaluate(run, log, candidate="direct")["traffic"]
    assert (other["queries"], other["calls_per_query"], other["run"]["calls_per_query"]) == (2, 1, 1)

    edited(log, lambda row: {"answer": "people differ"} if row["question"] == "item 3" else {})
    found = burnish.evaluate(run, log)
    assert (found["scored_by"], found["score"], found["n"], found["traffic"]["check_pass_rate"]) == (
        "metric",
        0,
        1,
        0.5,
    )


def test_a_log_in_which_most_queries_failed_is_under_the_bar(deployed, tmp_path, monkeypatch):
    (run, endpoint, _), script = deployed, deployed[1].script
    monkeypatch.setattr(endpoint, "script", lambda body: script(body) if Seen(body).item == 3 else Raw(401))
    log = logged(run, tmp_path / "log.jsonl", ["item 3", "item 4", "item 5", "item 6"])
    done = CliRunner().invoke(app, ["eval", str(run), "--data", str(log), "--fail-under", "0.5"])
    assert done.exit_code == 1 and "the 75% of queries that failed" in done.output


def test_a_log_is_tested_on_its_latest_rows_and_init_says_nothing_of_its_records(deployed, tmp_path, caplog):
    run, endpoint, _ = deployed
    edited(log := logged(run, tmp_path / "log.jsonl", [f"item {i}" for i in range(20, 0, -1)]), label)
    caplog.clear()
    init(log, tmp_path / "new.yaml", model="sim", base_url=endpoint.url)
    assert "bookkeeping" not in caplog.text
    for task in (tmp_path / "new.yaml", write_task(tmp_path, endpoint.url, data="log.jsonl")):
        held_out = LoadedTask(burnish.read_task(task)).splits.test
        assert {row.question for row in held_out} == {f"item {i}" for i in range(1, 9)}


def test_to_another_model_a_log_is_rows_to_answer(deployed, tmp_path):
    run, endpoint, _ = deployed
    edited(log := logged(run, tmp_path / "log.jsonl", ["item 3", "item 4"]), label)
    found = burnish.evaluate(run, log, model={"model": "next"})
    assert "traffic" not in found and "answered anew" in found["warnings"][0]
    assert (found["score"], endpoint.requests[-1]["model"]) == (1, "next")


def test_a_log_with_no_labels_and_no_check_has_costs_but_no_score(deployed, tmp_path):
    burnish.compile(priced_task(tmp_path, deployed[1].url, check=False, search=ONE_CALL), run := tmp_path / "run")
    log = logged(run, tmp_path / "log.jsonl", ["item 3", "item 4"])
    with pytest.raises(burnish.InputError, match="give the file under --data"):
        burnish.evaluate(log)
    done = cli("eval", run, "--data", log, "--fail-under", 0.5, code=2)
    assert "Score" not in done.stdout and "A query costs 1.00 times" in done.stdout and "needs a score" in done.stderr


def test_a_judge_scores_the_logged_answers(deployed, tmp_path):
    endpoint = deployed[1]
    task = priced_task(tmp_path, endpoint.url, check=False, metric="judge", search=ONE_CALL)
    burnish.compile(task, run := tmp_path / "run")
    log = logged(run, tmp_path / "log.jsonl", ["item 3", "item 4"])
    endpoint.requests.clear()
    assert burnish.evaluate(run, log)["score"] == 0.5
    assert [Seen(body).role for body in endpoint.requests] == ["judge"] * 2


@pytest.mark.parametrize("optimizer", ["bootstrap", "nearest"])
def test_rows_that_flatter_a_program_are_left_out(serve, tmp_path, optimizer):
    url = serve(world(lambda seen: seen.demos or seen.item % 3 == 0)).url
    search = {"programs": "direct", "optimizers": optimizer}
    result = burnish.compile(priced_task(tmp_path, url, check=False, search=search), run := tmp_path / "run")
    assert result["verdict"] == "improved"
    draft = json.loads((run / "program.json").read_text())["prompts"]["draft"]
    demos = draft["demos"] or draft["pool"]["rows"]
    assert burnish.evaluate(run, tmp_path / "rows.csv")["n"] == 60 - len(demos)
    with pytest.raises(burnish.InputError, match="are among the program's demos"):
        burnish.evaluate(run, demos)
    assert "chose on these validation rows" in burnish.evaluate(run)["warnings"][0]
    fresh = burnish.evaluate(run, [{"question": "item 99", "answer": "code-693"}])
    assert fresh["warnings"] == [] and fresh["usd_per_query"] == fresh["spent"]["usd"] > 0

    data = {"train": "rows.csv", "validation": "new.csv", "test": "demos.json"}
    (tmp_path / "demos.json").write_text(
        json.dumps([demos[0], *({"question": f"item {i}", "answer": "?"} for i in (98, 99))])
    )
    (tmp_path / "new.csv").write_text("question,answer\nitem 100,code-700\nitem 101,code-707\n")
    task = priced_task(tmp_path, url, check=False, search=ONE_CALL, data=data, baseline="run")
    assert burnish.compile(task, tmp_path / "next")["test"]["n"] == 2
