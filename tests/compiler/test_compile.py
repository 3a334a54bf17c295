import csv
import json
import re

import dspy
import optuna
import pytest
from verdicts import WORLDS, compile_once

import burnish
from burnish.task.loaded import LoadedTask
from support.worlds import SMALL, Seen, cli, cli_json, luck, two_hints, world, write_task


def test_the_default_search_finds_a_planted_self_refine(serve, tmp_path):
    endpoint = serve(world(two_hints))
    task = write_task(tmp_path, endpoint.url)
    result = cli_json("compile", task, "--out", tmp_path / "run")

    assert result["verdict"] == "improved"
    assert result["winner"]["id"] == "self_refine-iterations2-actionable-check"
    assert result["test"]["n"] == 60 and result["test"]["winner"] == 1
    assert result["test"]["interval"][0] < result["test"]["difference"] == pytest.approx(1 - result["test"]["baseline"])
    assert result["spent"] == endpoint.bill | {"usd": None, "estimated": False}
    assert len({json.dumps(body) for body in endpoint.requests}) == len(endpoint.requests)
    assert result == json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["sampling"]["score"] == result["test"]["baseline"]
    assert result["sampling"]["tokens_per_query"] == pytest.approx(result["test"]["winner_tokens_per_query"], rel=0.2)

    study = optuna.load_study(study_name="codes", storage=f"sqlite:///{tmp_path}/run/study.sqlite")
    assert len(study.directions) == 2 and len(study.trials) == len(result["candidates"])
    assert {"iterations", "k", "feedback"} <= {name for trial in study.trials for name in trial.params}

    paid = endpoint.bill
    summary = cli("compile", task, "--out", tmp_path / "run").stdout
    assert endpoint.bill == paid
    assert json.loads((tmp_path / "run" / "result.json").read_text()) == result
    assert "Verdict: improved" in summary and "95% interval" in summary and "burnish export" in summary


def test_the_search_finds_a_planted_prorefine(serve, tmp_path):
    """Only a draft of 40 to 59 words shows the fault, and it takes a second rewrite to say so."""

    def task(seen):
        return " ".join(["step"] * 90 + [seen.right if seen.item % 4 == 0 or "Twice" in seen.system else "miss"])

    def optimizer(seen):
        found = "fault" in seen.last.partition("Feedback:")[2] and "Once" in seen.last
        return "Twice." if found or "Twice" in seen.last else "Once."

    def opening(seen):
        return "fault" if 40 <= seen.last.count("step") < 60 else "fine"

    endpoint = serve(world(None, task=task, optimizer=optimizer, opening=opening))
    (tmp_path / "metric.py").write_text(
        "def last(row, said, trace=None):\n    return said.answer.endswith(row.answer)\n"
    )
    models = {"task": {"model": "sim", "base_url": endpoint.url, "max_tokens": 120}}
    search = {"programs": ["prorefine"], "gate": ["none"], "optimizers": []}
    file = write_task(tmp_path, endpoint.url, check=False, metric="metric.py:last", models=models, search=search)
    winner = burnish.compile(file, tmp_path / "run")["winner"]
    assert (winner["program"], winner["iterations"], winner["k"]) == ("prorefine", 2, 20)


def test_changing_every_test_label_changes_no_request_and_no_choice(serve, tmp_path):
    def compiled(folder, spoil):
        endpoint = serve(world(two_hints))
        search = SMALL | {"optimizers": ["bootstrap", "self_refine", "prorefine", "textgrad"]}
        task = write_task(folder, endpoint.url, search=search)
        splits = LoadedTask(burnish.read_task(task)).splits
        if spoil:
            held_out = {row.question for row in splits.test}
            rows = [[q, "spoiled" if q in held_out else a] for q, a in csv.reader((folder / "rows.csv").open())]
            with (folder / "rows.csv").open("w", newline="") as stream:
                csv.writer(stream).writerows(rows)
        return burnish.compile(task, folder / "run"), sorted(map(json.dumps, endpoint.requests))

    (clean, asked), (spoiled, asked_again) = compiled(tmp_path / "a", False), compiled(tmp_path / "b", True)
    assert asked == asked_again
    assert clean["winner"] == spoiled["winner"] and clean["candidates"] == spoiled["candidates"]
    assert (clean["test"]["winner"], spoiled["test"]["winner"]) == (1, 0)


def test_no_held_out_label_reaches_any_prompt(serve, tmp_path):
    endpoint = serve(world(lambda seen: False))
    search = {"iterations": [1], "k": [10], "optimizers": ["bootstrap", "self_refine", "prorefine", "textgrad"]}
    task = write_task(tmp_path, endpoint.url, search=search)
    burnish.compile(task, tmp_path / "run")
    splits = LoadedTask(burnish.read_task(task)).splits
    sent = set(re.findall(r"code-\d+", json.dumps(endpoint.requests)))
    assert sent and sent <= {row.answer for row in splits.train}


def test_a_critic_that_breaks_answers_leaves_the_baseline_and_is_named(serve, tmp_path):
    def critic(seen):
        return "Feedback: Wrong.\nScore: 2" if seen.draft_is_right else "Feedback: Good.\nScore: 10"

    endpoint = serve(world(lambda seen: seen.item % 4 and not seen.feedback, critic=critic))
    task = write_task(tmp_path, endpoint.url, check=False, search={"programs": ["self_refine"], "optimizers": []})
    result = burnish.compile(task, tmp_path / "run")
    assert (result["verdict"], result["winner"]["program"]) == ("baseline_kept", "direct")
    assert "broke more answers than it fixed" in result["advice"] and "the critic faulted" in result["advice"]
    assert result["diagnosis"]["loops"][0]["judge"]["false_alarm_rate"] == 1


def test_a_lenient_verifier_is_named(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.item % 5 == 0, verifier=lambda seen: "yes"))
    search = {"programs": ["prorefine"], "gate": ["verifier"], "optimizers": []}
    result = burnish.compile(write_task(tmp_path, endpoint.url, check=False, search=search), tmp_path / "run")
    assert re.fullmatch(
        r"The verifier passed (\d+) of \1 wrong answers: use a stronger one, or a check.", result["advice"]
    )


def test_a_better_critic_model_is_also_measured_alone(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.body["model"] == "large" or two_hints(seen)))
    models = {
        role: {"model": name, "base_url": endpoint.url} for role, name in (("task", "small"), ("feedback", "large"))
    }
    task = write_task(tmp_path, endpoint.url, check=False, models=models, search=SMALL | {"critic": ["model"]})
    result = burnish.compile(task, tmp_path / "run")
    assert result["critic_alone"]["score"] == 1
    assert result["advice"].startswith("large alone scores 100%")


def test_demos_win_where_they_do_as_well_as_a_loop(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.demos or two_hints(seen)))
    result = burnish.compile(
        write_task(tmp_path, endpoint.url, search=SMALL | {"optimizers": ["bootstrap"]}), tmp_path / "run"
    )
    assert (result["winner"]["program"], result["winner"]["optimizer"]) == ("direct", "bootstrap")
    assert result["winner"]["calls_per_query"] == 1 and result["verdict"] == "improved"


def test_a_token_limit_rules_out_the_best_candidate(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.item % 3 < sum("seven" in text for text in seen.feedback) + 1))
    free = burnish.compile(write_task(tmp_path, endpoint.url, search=SMALL), tmp_path / "run")["winner"]
    limit = free["tokens_per_query"] * 0.85
    task = write_task(tmp_path, endpoint.url, search=SMALL | {"max_tokens_per_query": limit})
    result = burnish.compile(task, tmp_path / "run")
    assert (free["iterations"], result["winner"]["iterations"]) == (2, 1)
    assert result["winner"]["tokens_per_query"] <= limit
    assert any("look 2 at these test rows" in warning for warning in result["warnings"])


def test_with_prices_the_cheaper_in_dollars_wins(serve, tmp_path):
    """The check's loop needs more tokens than the critic's, but the critic's tokens cost far more."""

    def knows(seen):
        return sum("seven" in text for text in seen.feedback) >= 6 or any("Look" in text for text in seen.feedback)

    def critic(seen):
        return "Score: 10\nFeedback: Fine." if seen.draft_is_right else "Score: 1\nFeedback: Look."

    endpoint = serve(world(knows, critic=critic))
    search = {"programs": ["self_refine"], "iterations": [1, 6], "critic": ["check", "model"], "optimizers": []}
    winners = []
    for prices in ({}, {"task": 1, "feedback": 100}):
        models = {role: {"model": role, "base_url": endpoint.url} for role in ("task", "feedback")}
        for role, price in prices.items():
            models[role]["price"] = {"input": price, "output": price}
        winners.append(
            burnish.compile(write_task(tmp_path, endpoint.url, rows=60, models=models, search=search), tmp_path / "run")
        )
    assert [(item["cost_objective"], item["winner"]["critic"]) for item in winners] == [
        ("tokens", "model"),
        ("usd", "check"),
    ]


@pytest.mark.parametrize(
    ("reply", "warning"), [(lambda seen: f"item {seen.item}", "echo"), (lambda seen: "7", "constant")]
)
def test_hollow_answers_get_a_warning(serve, tmp_path, reply, warning):
    endpoint = serve(world(None, task=reply))
    result = burnish.compile(write_task(tmp_path, endpoint.url, rows=40, search=SMALL), tmp_path / "run")
    assert any(warning in text for text in result["warnings"])


def test_a_task_without_labels_says_that_its_metric_is_not_independent(serve, tmp_path):
    def valid(inputs, outputs):
        return outputs["answer"].startswith("code"), "Multiply by seven."

    endpoint = serve(world(two_hints))
    lm = dspy.LM("hosted_vllm/sim", api_base=endpoint.url, api_key="none")
    rows = [{"question": f"item {i}"} for i in range(60)]
    task = burnish.Task(signature="question -> answer", data=rows, check=valid, models={"task": lm}, search=SMALL)
    result = burnish.compile(task, tmp_path / "run")
    assert result["verdict"] == "improved" and not result["independent_metric"]
    assert any("not independent" in warning for warning in result["warnings"])
    assert burnish.load(tmp_path / "run", lm=lm, check=valid)(question="item 1000").answer == "code-7000"
    with pytest.raises(burnish.InputError, match="cannot be copied"):
        burnish.export(tmp_path / "run", tmp_path / "out.py")


def test_repeats_are_paid_for_and_grouped_by_row(serve, tmp_path):
    endpoint = serve(world(lambda seen: luck(seen.item, seen.sample) < 0.5))
    models = {"task": {"model": "sim", "base_url": endpoint.url, "temperature": 0.7}}
    result = burnish.evaluate(
        write_task(tmp_path, endpoint.url, rows=30, models=models, repeats=3), tmp_path / "rows.csv"
    )
    assert result["n"] == 30 and endpoint.bill["calls"] == 90
    assert result["score"] == pytest.approx(sum(luck(Seen(b).item, b["seed"]) < 0.5 for b in endpoint.requests) / 90)


def test_verdicts_on_simulated_models():
    nothing = [compile_once(seed, *WORLDS["nothing helps"], validation=30, test=60) for seed in range(12)]
    planted = [compile_once(seed, *WORLDS["a planted +15 points"]) for seed in range(5)]
    assert sum(verdict == "improved" for verdict, _, _ in nothing) <= 1
    assert sum(verdict == "improved" for verdict, _, _ in planted) >= 3
    assert sum(not covered for _, covered, _ in nothing + planted) <= 2


@pytest.mark.parametrize(
    ("knows", "warning"),
    [
        (lambda seen: seen.demos, 'The baseline scores less than always answering "'),
        (lambda seen: False, 'The winner scores less than always answering "'),
        (lambda seen: True, None),
    ],
)
def test_a_score_below_guessing_is_pointed_out(serve, tmp_path, knows, warning):
    endpoint = serve(world(None, task=lambda seen: ["even", "odd"][seen.item % 2] if knows(seen) else "even or odd"))
    rows = [{"question": f"item {i}", "answer": ["even", "odd"][i % 2]} for i in range(60)]
    task = write_task(tmp_path, endpoint.url, check=False, data=rows, search={"programs": "direct"})
    found = [text for text in burnish.compile(task, tmp_path / "run")["warnings"] if "always answering" in text]
    assert [text[: len(warning or "")] for text in found] == [warning] * bool(warning)
