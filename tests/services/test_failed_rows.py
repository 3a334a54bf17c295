"""Rows that a service never answers: a few are named and counted, and many stop the work."""

import itertools
import json
import re
import time

import pytest

import burnish
from support import services
from support.contract import (
    CLAUDE,
    GEMINI,
    GPT,
    KNOWS,
    RIGHT,
    ROWS,
    always,
    answers,
    by_run,
    compile_with,
    exported,
    only,
)
from support.endpoint import Raw
from support.faults import error
from support.worlds import PIPELINE, cli, world

SPLIT = {name: f"{name}.csv" for name in ("train", "validation", "test")}
BAD, PLACE = 23, "test.csv:5"


@pytest.fixture(autouse=True)
def splits(tmp_path, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda low, high: 0.01)  # the backoff's jitter
    for start, file in zip((0, 10, 20), SPLIT.values(), strict=True):
        lines = [f"item {i},code-{i * 7}\n" for i in range(start, start + 10)]
        (tmp_path / file).write_text("question,answer\n" + "".join(lines))


def ollama_refuses(call):
    return error(400, message="the prompt is longer than the context length currently available to the model")


def stall(call):
    time.sleep(1.2)
    return Raw(200, None)


@pytest.mark.parametrize(
    ("model", "rule", "problem"),
    [
        (GEMINI, services.gemini_blocks_prompt, "refused"),
        (GEMINI, services.gemini_blocks_reply, "refused"),
        ("gemini-by-url", services.gemini_blocks_prompt, "refused"),
        ("gemini-by-url", services.gemini_blocks_reply, "refused"),
        (GEMINI, services.gemini_overflows, "overflow"),
        ("gemini-by-url", services.gemini_overflows, "overflow"),
        ("openrouter/openai/gpt-4o-mini", services.openrouter_moderates, "refused"),
        ("ollama", ollama_refuses, "overflow"),
        ("groq/llama-3.1-8b-instant", services.groq_too_large, "failed"),
        (GPT, always(error(400, message="We could not parse your request.")), "failed"),
        (CLAUDE, always(error(400, message="Output blocked")), "failed"),
        ("sim", always(Raw(403, "<html>Blocked by the firewall</html>")), "failed"),
        ("sim", always(error(422, message="Unprocessable")), "failed"),
        ("sim", always(error(500, message="The server had an error")), "failed"),
        ("sim", stall, "failed"),
    ],
)
def test_one_bad_row_is_counted_and_the_rest_go_on(stand_in, tmp_path, model, rule, problem):
    service, spec = stand_in(model, KNOWS, only([BAD], rule))
    spec |= {"timeout": 1} if rule is stall else {}
    result = compile_with(tmp_path, spec, data=SPLIT)
    assert result["diagnosis"]["problems"]["draft"][problem] == 1 and result["test"]["winner"] == 0.9
    assert [(item["row"], item["problem"]) for item in result["failed_rows"]] == [(PLACE, problem)]
    assert any(warning.startswith(f"1 row got no reply, and scores 0: {PLACE}.") for warning in result["warnings"])

    asked = len(service.calls)
    assert compile_with(tmp_path, spec, data=SPLIT) == result and len(service.calls) == asked

    bad, good = answers(tmp_path, f"item {BAD}", "item 100")
    assert (bad, good) == ({"answer": None, "_raw": "", "_error": result["failed_rows"][0]["cause"]}, RIGHT)


def test_eval_and_run_name_the_row_and_go_on(stand_in, tmp_path):
    _, spec = stand_in("sim", KNOWS, only([BAD], always(error(422, message="Unprocessable"))))
    compile_with(tmp_path, spec, data=SPLIT)
    scored = cli("eval", "run", "--data", "test.csv", "--fail-under", 0.95, "--json", code=1, cwd=tmp_path)
    assert json.loads(scored.stdout)["failed_rows"][0]["row"] == PLACE and PLACE in scored.stderr
    answered = cli("run", "run", "--input", "test.csv", cwd=tmp_path)
    assert len(answered.stdout.splitlines()) == 10 and PLACE in answered.stderr and "Unprocessable" in answered.stderr


def test_a_bad_row_in_every_split_spoils_no_other(stand_in, tmp_path):
    """As a demo, a bad train row would fail every request."""
    _, spec = stand_in("sim", world(lambda seen: seen.demos), only([0, 15, BAD], always(error(400, message="Bad"))))
    search = {"programs": ["direct"], "optimizers": ["labelled", "bootstrap"]}
    result = compile_with(tmp_path, spec, search, data=SPLIT)
    assert {item["row"] for item in result["failed_rows"]} == {"train.csv:2", "validation.csv:7", PLACE}
    assert result["test"]["winner"] == 0.9


@pytest.mark.parametrize("model", ["sim", GEMINI])
def test_many_bad_rows_stop_the_run_and_are_asked_again(stand_in, tmp_path, caplog, model):
    def odd(call):
        return error(400, message="Bad bytes") if call.text[-1] in "13579" else None

    service, spec = stand_in(model, KNOWS, odd)
    with pytest.raises(burnish.ModelError, match=r"rows failed on every try, too many to go on.*Bad bytes"):
        compile_with(tmp_path, spec)
    assert re.search(r"rows got no reply, and score 0: \S*rows.csv:\d+", caplog.text)
    service.rules = ()
    assert compile_with(tmp_path, spec)["test"]["winner"] == 1

    service.rules, run, items = [odd], exported(tmp_path), [f"item {i}" for i in range(ROWS)]
    with pytest.raises(Exception, match="too many to go on"):
        [run(question=item) for item in items]
    caplog.clear()
    with pytest.raises(burnish.ModelError, match="too many to go on"):
        by_run(tmp_path, *items)
    assert "rows got no reply (see _error): rows:2" in caplog.text


def test_a_filter_that_blocks_every_row_stops_the_compile(stand_in, tmp_path):
    _, spec = stand_in(GEMINI, KNOWS, services.gemini_blocks_prompt)
    with pytest.raises(burnish.ModelError, match="or its filter refused to answer"):
        compile_with(tmp_path, spec)


@pytest.mark.parametrize(("blocked", "named"), [(range(14, 20), "validation"), (range(24, 30), "test")])
def test_a_filter_that_blocks_many_rows_stops_the_compile(stand_in, tmp_path, blocked, named):
    _, spec = stand_in(GEMINI, KNOWS, only(blocked, services.gemini_blocks_prompt))
    with pytest.raises(burnish.ModelError, match=rf"On 6 of 10 rows, too many to go on.*{named}.csv:\d"):
        compile_with(tmp_path, spec, data=SPLIT)


def test_a_row_that_is_blocked_at_a_modules_second_step_is_named(stand_in, tmp_path):
    def blocks(call):
        return services.gemini_blocks_prompt(call) if f"item {BAD}" in call.text and "`answer`" in call.text else None

    _, spec = stand_in(GEMINI, KNOWS, blocks)
    (tmp_path / "mine.py").write_text(PIPELINE)
    result = compile_with(tmp_path, spec, data=SPLIT, module="mine.py:Pipeline")
    assert [(item["row"], item["problem"]) for item in result["failed_rows"]] == [(PLACE, "refused")]


def test_a_row_that_the_judge_fails_on_is_named(stand_in, tmp_path):
    def judge_fails(call):
        return error(400, message="Bad bytes") if call.text.startswith("Rate") and f"item {BAD}" in call.text else None

    _, spec = stand_in("sim", KNOWS, judge_fails)
    (failed,) = compile_with(tmp_path, spec, data=SPLIT, metric="judge")["failed_rows"]
    assert failed["row"] == PLACE and "Bad bytes" in failed["cause"]


@pytest.mark.parametrize("reply", [error(500, message="Down"), error(400, message="Down"), Raw(200, None)])
def test_an_outage_midway_is_never_scored(stand_in, tmp_path, reply):
    turn = itertools.count()
    service, spec = stand_in("sim", KNOWS, lambda call: reply if next(turn) >= 12 else None)
    with pytest.raises((burnish.Paused, burnish.ModelError)) as caught:
        compile_with(tmp_path, spec | {"patience": 0})
    assert "too many" not in str(caught.value)
    service.rules = ()
    result = compile_with(tmp_path, spec | {"patience": 0})
    assert result["test"]["winner"] == 1 and not result["failed_rows"]

    service.rules, run = [always(reply)], exported(tmp_path)
    with pytest.raises(type(caught.value)):
        by_run(tmp_path, "item 100")
    with pytest.raises(Exception, match=r"Down|did not finish") as in_export:
        run(question="item 100")
    assert in_export.value.exit_code == caught.value.exit_code


def test_a_prompt_that_ollama_cut_is_an_overflow(stand_in, tmp_path):
    _, spec = stand_in("ollama", KNOWS, window=2048)
    compile_with(tmp_path, spec)
    cut, whole = answers(tmp_path, "item 1 " + "more words " * 1500, "item 2 " + "word " * 1500)
    assert cut["answer"] is None and "OLLAMA_CONTEXT_LENGTH" in cut["_error"] and whole == {"answer": "code-14"}
    with pytest.raises(burnish.BurnishError, match="context"):
        compile_with(tmp_path / "long", spec, instruction="Give the code. " * 1000)
