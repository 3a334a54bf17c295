"""The large model's quality for less: alternatives, cascades and the verdict `as_good`, through the real commands."""

import json
import re
from types import SimpleNamespace

import dspy
import pytest

import burnish
from burnish.evals.verdict import compare, verdict_of
from burnish.task.loaded import LoadedTask
from support.exports import same_as_run
from support.worlds import SMALL, Seen, cli, cli_json, luck, write_task

PRICES = {"large": 20, "mini": 1, "flash": 0.5}
CASCADES = {"programs": ["direct", "cascade"], "optimizers": []}


def models_that(knows, wrong=lambda name, seen: f"miss-{name}"):
    def script(body):
        seen = Seen(body)
        if seen.role == "verifier":
            return "yes" if seen.draft_is_right else "no"
        return seen.right if knows(body["model"], seen) else wrong(body["model"], seen)

    return script


def cheap_miss_apart(name, seen):
    return name == "large" or luck(name, seen.item) < 0.85


def write(folder, urls, rows=500, names=("mini", "flash"), **changes):
    """`urls` is one server for all, or one for each model."""

    def spec(name):
        price = {"input": PRICES[name], "output": PRICES[name]}
        return {"model": name, "base_url": urls if isinstance(urls, str) else urls[name], "price": price}

    models = {"task": spec("large") | {"max_tokens": 60}, "alternatives": {name: spec(name) for name in names}}
    return write_task(
        folder, "", rows, **{"check": False, "models": models, "margin": 0.05, "search": CASCADES} | changes
    )


@pytest.fixture(scope="module")
def agreed(tmp_path_factory):
    """A run whose winner asks two cheap models, each on its own server, and the large one if they differ."""
    from support.endpoint import ScriptedEndpoint

    folder, servers = tmp_path_factory.mktemp("cheaper"), {}
    for name in PRICES:
        servers[name] = ScriptedEndpoint(models_that(cheap_miss_apart))
    task = write(folder, {name: server.url for name, server in servers.items()})
    result = burnish.compile(task, folder / "run")
    bills = {name: server.bill for name, server in servers.items()}
    yield folder, servers, result, bills
    for server in servers.values():
        server.close()


def test_two_cheap_models_that_agree_are_proved_as_good_for_less(agreed):
    _, _, result, bills = agreed
    test = result["test"]
    assert result["verdict"] == "as_good" and test["interval"][0] > -0.05
    assert sorted(result["winner"]["models"]) == ["flash", "mini", "task"]
    assert test["escalated"] == pytest.approx(1 - 0.85**2, abs=0.08)
    assert test["cost_ratio"] == pytest.approx(test["escalated"] + 1.5 / 20, abs=0.01)
    assert result["spent"]["usd"] == pytest.approx(sum(PRICES[n] * bill["tokens"] for n, bill in bills.items()) / 1e6)
    saving = test["baseline_usd_per_query"] - test["winner_usd_per_query"]
    assert result["pays_back_after"] == pytest.approx(result["spent"]["usd"] / saving, abs=1)


def test_the_search_ends_before_the_rows_do_and_draws_each_model_alone(agreed):
    _, _, result, bills = agreed
    assert bills["large"]["calls"] - result["test"]["n"] < 200
    alone = {item["id"]: item["rows"] for item in result["candidates"]}
    assert min(alone["direct"], alone["direct@mini"], alone["direct@flash"]) >= 20


def test_a_rerun_pays_nothing_and_the_summary_leads_with_the_saving(agreed):
    folder, servers, result, _ = agreed
    before = [server.bill for server in servers.values()]
    summary = cli("compile", folder / "task.yaml", "--out", folder / "run").stdout
    assert [server.bill for server in servers.values()] == before
    assert json.loads((folder / "run" / "result.json").read_text()) == result
    report = (folder / "run" / "report.html").read_text()
    for text in ("\n".join(summary.splitlines()[:8]), report):
        assert re.search(r"\$[\d.]+ per 1,000 queries.*\$[\d.]+", text)
        assert "escalated" in text and "pay for itself" in text and "95% interval" in text


def test_run_load_and_the_export_send_a_cascades_requests_to_each_models_own_server(agreed, tmp_path):
    folder, servers, _, _ = agreed
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"question": f"item {i}"}) + "\n" for i in range(1000, 1030)))
    burnish.export(folder / "run", tmp_path / "program.py")

    def sent_by(answer):
        for server in servers.values():
            server.requests.clear()
        answers = answer()
        assert all(body["model"] == name for name, server in servers.items() for body in server.requests)
        return answers, [sorted(map(json.dumps, server.requests)) for server in servers.values()]

    def exported():
        import runpy

        run = runpy.run_path(str(tmp_path / "program.py"))["run"]
        return [run(question=f"item {i}") for i in range(1000, 1030)]

    def loaded():
        lms = {name: burnish.lm(name, base_url=server.url) for name, server in servers.items()}
        program = burnish.load(folder / "run", lm={"task": lms.pop("large"), **lms})
        return [{"answer": program(question=f"item {i}").answer} for i in range(1000, 1030)]

    ran = sent_by(lambda: list(map(json.loads, cli("run", folder / "run", "--input", rows).stdout.splitlines())))
    assert ran == sent_by(exported) == sent_by(loaded)
    assert 0 < len(servers["large"].requests) < 20
    with pytest.raises(burnish.InputError, match="Name each model"):
        burnish.load(folder / "run", lm=dspy.LM("openai/any"))


@pytest.mark.parametrize(
    ("help", "stage", "turns"), [("demos", "direct+nearest", {10}), ("feedback", "self_refine", {2, 4})]
)
def test_a_program_that_cannot_pass_alone_is_still_a_stage_and_exports_as_it_runs(serve, tmp_path, help, stage, turns):
    def knows(name, seen):
        return name == "large" or (getattr(seen, help) and seen.item % 3)

    search = {"programs": ["self_refine", "cascade"], "iterations": 1, "feedback": "actionable", "critic": "check"}
    search |= {"optimizers": ["nearest"], "shots": 4, "samples": 2}
    endpoint = serve(models_that(knows))
    result = burnish.compile(write(tmp_path, endpoint.url, names=["mini"], check=True, search=search), tmp_path / "run")
    assert result["verdict"] == "as_good" and result["winner"]["id"].startswith(f"cascade-agree1:{stage}")
    _, sent = same_as_run(tmp_path / "run", endpoint, [{"question": f"item {i}"} for i in range(1000, 1030)], tmp_path)
    assert {(body["model"], len(body["messages"])) for body in sent} == {("large", 2), *(("mini", n) for n in turns)}


def test_cheap_models_that_are_wrong_together_do_not_pass(serve, tmp_path):
    endpoint = serve(models_that(lambda name, seen: name == "large" or seen.item % 5, lambda *_: "same-miss"))
    result = burnish.compile(write(tmp_path, endpoint.url), tmp_path / "run")
    assert result["verdict"] == "baseline_kept" and "margin" in result["advice"]


@pytest.mark.parametrize("doubt", ["check", "verifier"])
def test_one_cheap_model_is_enough_where_a_check_or_a_verifier_can_doubt_it(serve, tmp_path, doubt):
    search = CASCADES | {"programs": ["verified", "cascade"]}
    url = serve(models_that(cheap_miss_apart)).url
    result = burnish.compile(
        write(tmp_path, url, names=["mini"], check=doubt == "check", search=search), tmp_path / "run"
    )
    assert result["verdict"] == "as_good" and result["winner"]["agree"] == 1
    assert result["test"]["escalated"] == pytest.approx(0.15, abs=0.07)
    assert result["winner"]["stages"][0]["id"].startswith("direct" if doubt == "check" else "verified")


def test_each_repeat_takes_its_own_way_through_a_cascade(serve, tmp_path):
    """The check catches every miss, so the cascade is always right, though its first stage is so on some draws only."""
    url = serve(models_that(lambda name, seen: name == "large" or (seen.sample < 1000 and seen.item % 4))).url
    task = write(tmp_path, url, 100, ["mini"], check=True, repeats=2, margin=0.15, search=CASCADES | {"samples": [2]})
    task.write_text(task.read_text().replace("max_tokens: 60", "max_tokens: 60\n    temperature: 0.7"))
    result = burnish.compile(task, tmp_path / "run")
    assert result["winner"]["stages"] and result["winner"]["score"] == result["test"]["winner"] == 1
    assert result["test"]["escalated"] == pytest.approx(1 - 0.75 / 2, abs=0.08)


def test_a_check_that_raises_in_a_cascade_is_blamed_with_its_row(serve, tmp_path):
    task = write(tmp_path, serve(models_that(cheap_miss_apart)).url, 100, check=True, search=CASCADES)
    (tmp_path / "checks.py").write_text(
        "def valid(inputs, outputs):\n    return {'code': True}[outputs['answer'][:4]]\n"
    )
    with pytest.raises(burnish.InputError, match=r"rows.csv.*the check raised KeyError.*checks.py:2"):
        burnish.compile(task, tmp_path / "run")


def test_a_deployed_cascade_can_lose_to_a_cheaper_one(agreed, serve, tmp_path):
    url = serve(models_that(lambda name, seen: name == "large" or luck(name, seen.item) < 0.85)).url
    task = write(tmp_path, url, 200, check=True, margin=0.1, baseline=str(agreed[0] / "run"))
    result = burnish.compile(task, tmp_path / "run")
    assert result["verdict"] == "as_good" and result["winner"]["agree"] == 1


def test_an_alternative_that_gives_no_answers_is_named(serve, tmp_path):
    url = serve(models_that(lambda name, seen: name == "large", lambda *_: "")).url
    result = burnish.compile(write(tmp_path, url, 60, ["mini"]), tmp_path / "run")
    assert any(text.startswith("21 of mini's 21 draft replies were empty") for text in result["warnings"])


def test_without_a_margin_an_equal_winner_that_is_cheaper_calls_for_one(serve, tmp_path):
    result = burnish.compile(
        write(tmp_path, serve(models_that(lambda *_: True)).url, 60, margin=None), tmp_path / "run"
    )
    assert result["verdict"] == "inconclusive" and "margin: 0.02" in result["advice"]


@pytest.mark.parametrize(
    ("knows", "changes", "words"),
    [
        (lambda *_: False, {"margin": 0.2}, "scores only 0%, so any program is within the margin"),
        (lambda *_: True, {"names": []}, "Nothing that was tried costs less"),
        (lambda *_: True, {"search": CASCADES | {"max_tokens_per_query": 3}}, "raise search.max_tokens_per_query"),
    ],
)
def test_the_advice_says_why_a_margin_gave_no_real_saving(serve, tmp_path, knows, changes, words):
    task = write(tmp_path, serve(models_that(knows)).url, 60, **changes)
    assert words in burnish.compile(task, tmp_path / "run")["advice"]


def test_the_large_model_teaches_the_small_one_and_without_labels_the_result_says_agrees(serve, tmp_path):
    def knows(name, seen):
        shown = [message["content"] for message in seen.body["messages"] if message["role"] == "assistant"]
        return name == "large" or (shown and all(text.startswith("code-") for text in shown))

    task = write(tmp_path, serve(models_that(knows)).url, names=["mini"], search={"programs": ["direct"]})
    (tmp_path / "rows.csv").write_text("question\n" + "".join(f"item {i}\n" for i in range(300)))
    summary = cli("compile", task, "--out", tmp_path / "run").stdout
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert (result["verdict"], result["reference"], result["winner"]["models"]) == ("as_good", "large", ["mini"])
    assert result["winner"]["optimizer"] and "agrees with large" in summary
    assert burnish.evaluate(tmp_path / "run")["score"] == 1
    assert burnish.export(tmp_path / "run", tmp_path / "out.py")["verified_rows"]
    assert "\n# Model: mini\n" in (tmp_path / "out.py").read_text()


def unlabelled(folder, url, **changes):
    task = write(folder, url, names=["mini"], search={"programs": ["direct"], "optimizers": []}, **changes)
    (folder / "rows.csv").write_text("question\n" + "".join(f"item {i}\n" for i in range(300)))
    return task


def test_without_labels_an_answer_in_a_sentence_agrees_and_eval_goes_by_labels_where_it_has_them(serve, tmp_path):
    url = serve(lambda body: ("The answer is {}." if body["model"] == "large" else "{}").format(Seen(body).right)).url
    task, run = unlabelled(tmp_path, url), tmp_path / "run"
    assert burnish.compile(task, run)["winner"]["id"] == "direct@mini"
    assert any("agreement with large" in warning for warning in burnish.evaluate(run)["warnings"])
    for source, options in ((task, {"model": {"model": "mini"}}), (run, {"candidate": "direct"})):
        with pytest.raises(burnish.InputError, match="only against its own answers"):
            burnish.evaluate(source, **options)
    (tmp_path / "rows.csv").unlink()
    labelled = [{"question": "item 1000", "answer": "code-7000"}, {"question": "item 1001", "answer": "other"}]
    assert burnish.evaluate(run, labelled)["score"] == 0.5


def test_without_labels_a_lost_class_is_still_seen_and_balanced_is_refused(serve, tmp_path):
    url = serve(lambda body: "fraud" if body["model"] == "large" and Seen(body).item % 12 == 0 else "fine").url
    changes = {"signature": "question -> answer: Literal['fine', 'fraud']", "margin": 0.2}
    result = burnish.compile(unlabelled(tmp_path, url, **changes), tmp_path / "run")
    assert result["verdict"] == "baseline_kept"
    assert {item["id"]: item["status"] for item in result["candidates"]}["direct@mini"] == "loses a class"
    with pytest.raises(burnish.InputError, match="weighs rows by their labels"):
        burnish.compile(unlabelled(tmp_path, url, metric="balanced", **changes), tmp_path / "balanced")


def test_the_cheapest_model_gets_demos_though_a_dearer_one_passes_without(serve, tmp_path):
    url = serve(models_that(lambda name, seen: name != "flash" or seen.demos or seen.item % 2)).url
    task = write(tmp_path, url, 300, search={"programs": ["direct"], "optimizers": ["labelled"], "shots": 1})
    task.write_text(re.sub(r"put: 1\n", "put: 12\n", task.read_text()))
    assert burnish.compile(task, tmp_path / "run")["winner"]["models"] == ["flash"]


def test_under_a_tight_budget_cascades_come_before_loops(serve, tmp_path):
    task = write(tmp_path, serve(models_that(cheap_miss_apart)).url, search={}, budget={"calls": 700})
    assert burnish.compile(task, tmp_path / "run")["winner"]["program"] == "cascade"


def test_a_small_model_with_a_large_critic_is_one_candidate_among_others(serve, tmp_path):
    def script(body):
        seen = Seen(body)
        if seen.role == "critic":
            return "Feedback: Fine.\nScore: 10" if seen.draft_is_right else f"Feedback: Says {body['model']}.\nScore: 1"
        return seen.right if body["model"] == "mini" and "Says large" in "".join(seen.feedback) else "miss"

    search = {"programs": ["self_refine"], "iterations": [1], "feedback": ["actionable"], "optimizers": []}
    task = write(tmp_path, serve(script).url, 150, ["mini"], margin=None, search=search | {"threshold": [0.9]})
    result = burnish.compile(task, tmp_path / "run")
    assert (result["verdict"], result["winner"]["models"]) == ("improved", ["mini", "task"])
    assert burnish.evaluate(tmp_path / "run")["score"] == 1


def test_a_small_models_loop_is_diagnosed_against_that_model_and_not_the_large_one(serve, tmp_path):
    url = serve(models_that(lambda name, seen: name == "large" or seen.item % 2 or seen.feedback)).url
    search = SMALL | {"iterations": [1], "feedback": ["actionable"]}
    result = burnish.compile(
        write(tmp_path, url, 100, ["mini"], check=True, margin=0.15, search=search), tmp_path / "run"
    )
    (loop,) = result["diagnosis"]["loops"]
    assert loop["candidate"] == result["winner"]["id"] and loop["fixed"] == loop["rounds"][0]["fixed"] > 0


def test_a_free_task_model_with_a_paid_critic_is_costed_in_dollars(serve, tmp_path):
    url = serve(models_that(lambda *_: True)).url
    paid = {"model": "large", "base_url": url, "price": {"input": 1, "output": 1}}
    models = {"task": {"model": "mini", "base_url": url}, "feedback": paid}
    result = burnish.compile(write_task(tmp_path, url, 60, models=models, search=CASCADES), tmp_path / "run")
    assert result["cost_objective"] == "usd" and result["winner"]["id"] == "direct"


def test_a_budget_in_dollars_holds_across_models(serve, tmp_path):
    endpoint = serve(models_that(cheap_miss_apart))
    result = burnish.compile(write(tmp_path, endpoint.url, 1000, budget={"usd": 0.08}), tmp_path / "run")
    billed = sum(PRICES[body["model"]] for body in endpoint.requests) * sum(endpoint.served[0]) / 1e6
    assert billed == pytest.approx(result["spent"]["usd"], rel=0.02) and 0.04 < billed <= 0.08


def test_an_ablation_prices_each_alternative(serve, tmp_path):
    task = write(tmp_path, serve(models_that(cheap_miss_apart)).url, 60)
    cells = burnish.ablate(task, ["model"], tmp_path / "out", values={"program": ["direct"]})["cells"]
    prices = {cell["settings"]["task_model"]: 1e6 * cell["usd_per_query"] / cell["tokens_per_query"] for cell in cells}
    assert prices == pytest.approx({"task": 20, "mini": 1, "flash": 0.5})


def test_check_says_how_many_rows_a_margin_needs(tmp_path):
    found = cli_json("check", write(tmp_path, "http://127.0.0.1:9/v1", 100, margin=0.02))
    assert (found["margin"]["least_rows"], found["margin"]["test_rows"]) == (185, 40)
    assert any("at least 185 test rows" in warning for warning in found["warnings"])


@pytest.mark.parametrize(("groups", "verdict"), [(8, "inconclusive"), (70, "inconclusive"), (80, "as_good")])
def test_a_few_groups_without_a_loss_do_not_prove_a_margin(tmp_path, groups, verdict):
    task = write(tmp_path, "http://127.0.0.1:9/v1", data={"path": "rows.csv", "group": "doc"})
    lines = (f"item {i},code-{i * 7},doc{i // 12}\n" for i in range(groups * 30))
    (tmp_path / "rows.csv").write_text("question,answer,doc\n" + "".join(lines))
    needs, rows = cli_json("check", task)["margin"], LoadedTask(burnish.read_task(task)).splits.test
    assert (needs["least_rows"], needs["test_rows"]) == (886, groups * 12)
    right = [SimpleNamespace(score=1.0)] * len(rows)
    found = compare(rows, right, right, seed=0, margin=0.05)
    assert verdict_of(found.difference_interval, 0.05, cheaper=True) == verdict
    assert found.rows_to_settle == (None if verdict == "as_good" else 886)


@pytest.mark.parametrize(
    ("alternatives", "words"),
    [
        ({"judge": "x"}, "no role's name"),
        ({"mini": {"max_tokens": 5}}, "has no model for mini"),
        (
            {"mini": {"model": "x", "prise": 1}},
            'models.alternatives.mini.prise is not a known key. Did you mean "price"',
        ),
        ({"mini": {"model": "x", "base_url": "https://mini.invalid/v1"}}, "the price of x is unknown"),
    ],
)
def test_a_mistake_in_alternatives_is_named(tmp_path, alternatives, words):
    large = {"model": "large", "base_url": "http://127.0.0.1:9/v1", "price": {"input": 1, "output": 1}}
    task = write(tmp_path, "", 60, models={"task": large, "alternatives": alternatives})
    with pytest.raises(burnish.InputError, match=re.escape(words)):
        burnish.compile(task, tmp_path / "run")


def test_repeats_do_not_use_up_the_searchs_share_of_rows(agreed, serve, tmp_path):
    task = write(tmp_path, serve(models_that(cheap_miss_apart)).url, repeats=2)
    assert burnish.compile(task, tmp_path / "run")["winner"]["rows"] == pytest.approx(
        agreed[2]["winner"]["rows"], abs=5
    )
