import json

import pytest

import burnish
from burnish.check import preflight
from burnish.report import report
from burnish.runtime.errors import BudgetExhausted, InputError
from burnish.task.loaded import LoadedTask
from support.faults import bill_of, priced
from support.worlds import PIPELINE, SMALL, two_hints, world, write_task

CURRENCIES = ("calls", "tokens", "usd")


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """Drawing the report would take most of each compile."""
    monkeypatch.setattr(report, "write_report", lambda *_: None)


def compile_within(folder, server, currency, times, **changes):
    """Compile twice on `times` the stated minimum, and check what must hold under any budget."""
    changes = {"models": priced(server.url), "concurrency": 32} | changes
    most = preflight(write_task(folder, server.url, **changes))["minimum"][currency] * times
    task = write_task(folder, server.url, budget={currency: most}, **changes)
    result, bill = burnish.compile(task, folder / "run"), bill_of(server)
    assert bill[currency] <= most
    assert result["spent"] == pytest.approx(bill | {"estimated": False})
    assert burnish.compile(task, folder / "run") == result and bill_of(server) == bill
    return result


@pytest.mark.parametrize(("currency", "search"), [("calls", SMALL), ("tokens", SMALL), ("usd", {})])
def test_the_minimum_ends_in_a_verdict(serve, tmp_path, currency, search):
    result = compile_within(tmp_path, serve(world(two_hints)), currency, 1, search=search, rows=75)
    assert result["verdict"] != "worse" and result["test"]["n"] >= 20


@pytest.mark.parametrize(("currency", "search"), [("calls", {}), ("usd", SMALL)])
def test_three_times_the_minimum_finds_the_planted_gain(serve, tmp_path, currency, search):
    result = compile_within(tmp_path, serve(world(two_hints)), currency, 3, search=search, rows=100)
    assert (result["verdict"], result["winner"]["iterations"]) == ("improved", 2)


def test_the_minimum_holds_when_every_reply_runs_to_its_cap(serve, tmp_path):
    server = serve(lambda body: "word " * 1000)
    result = compile_within(tmp_path, server, "tokens", 1, models=priced(server.url, max_tokens=800))
    assert result["verdict"] == "baseline_kept"
    assert any("The budget covered" in warning for warning in result["warnings"])


def test_the_minimum_of_a_module_counts_its_own_prompt(serve, tmp_path):
    server = serve(world(two_hints))
    (tmp_path / "mine.py").write_text(PIPELINE.replace('"Plan."', '"Plan. " * 300'))
    result = compile_within(tmp_path, server, "tokens", 1, module="mine.py:Pipeline", search=SMALL, rows=75)
    assert result["test"]["n"] >= 20


def test_a_judges_calls_are_held_back_too(serve, tmp_path):
    result = compile_within(tmp_path, serve(world(two_hints)), "tokens", 1, metric="judge", search=SMALL)
    assert result["test"]["n"] >= 20


@pytest.mark.parametrize("currency", CURRENCIES)
def test_less_than_the_minimum_is_refused_before_any_call(serve, tmp_path, currency):
    server = serve(world(two_hints))
    least = preflight(write_task(tmp_path, server.url, models=priced(server.url)))["minimum"][currency]
    budget = {currency: least * 0.99 if currency == "usd" else least - 1}
    with pytest.raises(InputError, match=rf"task.yaml:\d+: budget.{currency} is .* The minimum is {least}\."):
        burnish.compile(write_task(tmp_path, server.url, models=priced(server.url), budget=budget), tmp_path / "run")
    assert not server.requests and not (tmp_path / "run").exists()


def test_a_raised_budget_goes_on_from_the_finished_calls(serve, tmp_path):
    server = serve(world(two_hints))
    assert compile_within(tmp_path, server, "calls", 1, search=SMALL, rows=75)["verdict"] == "baseline_kept"
    task = write_task(tmp_path, server.url, models=priced(server.url), search=SMALL, rows=75, budget={"calls": 2000})
    assert burnish.compile(task, tmp_path / "run")["verdict"] == "improved"
    assert len({json.dumps(body) for body in server.requests}) == len(server.requests)


def test_an_evaluation_stops_at_the_budget(serve, tmp_path):
    server = serve(world(two_hints))
    with pytest.raises(BudgetExhausted):
        burnish.evaluate(write_task(tmp_path, server.url, budget={"calls": 25}), tmp_path / "rows.csv")
    assert server.bill["calls"] == 25


@pytest.mark.parametrize(
    "changes",
    [
        {"search": {"iterations": [2], "k": [10], "feedback": ["actionable"], "optimizers": []}},
        {"search": SMALL | {"optimizers": ["bootstrap", "self_refine", "prorefine", "textgrad", "gepa", "mipro"]}},
        {"search": SMALL, "metric": "judge", "repeats": 2},
    ],
    ids=["loops", "teleprompters", "judge and repeats"],
)
def test_the_bound_from_check_holds_for_a_wordy_model(serve, tmp_path, changes):
    def wordy(seen):
        return f"Feedback: {seen.sample} {len(seen.feedback)} " + "no " * 600

    roles = dict.fromkeys(["critic", "opening", "optimizer", "rules", "pool", "verifier"], wordy)
    server = serve(world(None, task=lambda seen: seen.right if (seen.item or 0) % 3 == 0 else wordy(seen), **roles))
    task = write_task(tmp_path, server.url, rows=15, models=priced(server.url), budget={"usd": 10**6}, **changes)
    bound = preflight(task)["bound"]
    assert not server.requests
    burnish.compile(task, tmp_path / "run")
    assert all(bill_of(server)[name] <= bound[name] for name in CURRENCIES)


@pytest.mark.parametrize(
    ("model", "notice"),
    [({"model": "sim", "base_url": "https://models.example/v1"}, "2,000,000 tokens"), ("openai/gpt-4o-mini", "$5")],
)
def test_a_model_that_may_charge_gets_a_cap(tmp_path, model, notice):
    loaded = LoadedTask(burnish.read_task(write_task(tmp_path, "", models={"task": model})))
    assert loaded.cap.tokens == 2_000_000 or loaded.cap.usd == 5
    assert f"capped at {notice}" in loaded.warnings[0]


def test_dollars_cannot_cap_a_model_with_no_price(tmp_path):
    with pytest.raises(InputError, match="whose price is unknown"):
        preflight(write_task(tmp_path, "http://127.0.0.1:8000/v1", budget={"usd": 1}))
