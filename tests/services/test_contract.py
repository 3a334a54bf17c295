"""What real services demand of a request, met by a compile, by `run` and by the Python export."""

import re
import shutil
from pathlib import Path
from typing import Literal

import dspy
import pytest

import burnish
from support import services
from support.contract import (
    CLAUDE,
    DIRECT,
    GEMINI,
    GPT,
    KNOWS,
    PROREFINE,
    REFINED,
    RIGHT,
    ROWS,
    answers,
    by_run,
    compile_with,
    exported,
)
from support.worlds import world

ROOT = Path(__file__).parents[2]


def test_the_readmes_task_finishes_against_openai(stand_in, tmp_path):
    rows = ROOT / "examples/tickets/tickets.csv"
    labels = [line.rpartition(",")[::2] for line in rows.read_text().splitlines()[1:]]
    known = {body.partition(",")[2].strip('"'): label for body, label in labels}

    def triage(body):
        """It knows the tickets, but for bugs, which it finds only with demos or feedback."""
        messages = body["messages"]
        found = [label for message in messages[1:] for text, label in known.items() if text in message["content"]]
        if messages[0]["content"].startswith(("Review", "Is the draft", "The ", "Rewrite")) or not found:
            return "Feedback: Look for bugs.\nScore: 5"
        return "other" if found[-1] == "bug" and len(messages) == 2 else found[-1]

    task = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    service, _ = stand_in(re.search(r"openai/\S+", task)[0], triage, services.openai)
    (tmp_path / "task.yaml").write_text(task)
    shutil.copytree(rows.parent, tmp_path / "examples/tickets")
    result = burnish.compile(tmp_path / "task.yaml", tmp_path / "run")
    assert result["verdict"] in ("improved", "as_good") and 0 < result["spent"]["usd"] <= 2
    assert not service.refused and {call.body["store"] for call in service.calls} == {False}
    ticket = next(text for text, label in known.items() if label == "bug")
    assert exported(tmp_path)(body=ticket) == {"label": "bug"}


@pytest.mark.parametrize(
    ("model", "rules"),
    [
        (GPT, [services.openai]),
        ("openai/gpt-5-pro", [services.openai]),  # it has only the Responses API
        ("azure/my-deployment", [services.openai, services.cap_floor]),
        ("gateway", [services.cap_floor]),
        (GEMINI, [services.gemini]),
        (CLAUDE, [services.anthropic]),
    ],
)
def test_a_cap_under_the_floor_is_raised(stand_in, tmp_path, model, rules):
    _, spec = stand_in(model, KNOWS, *rules)
    assert compile_with(tmp_path, spec, PROREFINE)["test"]["winner"] == 1
    assert answers(tmp_path, "item 100", candidate=REFINED) == [RIGHT]


def test_a_floor_travels_to_the_export_and_k_still_holds(stand_in, tmp_path):
    wordy = world(None, task=lambda seen: "pad " * 30)
    service, spec = stand_in("gateway", wordy, services.cap_floor)
    compile_with(tmp_path, spec, PROREFINE)
    service.refused.clear()
    exported(tmp_path, REFINED)(question="item 100")
    shown = [call.text.count("pad") for call in service.calls if "[...]" in call.text]
    assert not service.refused and shown and set(shown) <= {9, 10}


@pytest.mark.parametrize("model_type", ["auto", "responses"])
def test_a_program_on_a_plain_dspy_lm_keeps_the_floor(stand_in, elsewhere, model_type):
    service, _ = stand_in(GPT, KNOWS, services.openai)
    program = burnish.load(elsewhere / "run", candidate=REFINED, lm=dspy.LM(GPT, model_type=model_type))
    assert program(question="item 100").answer == "code-700"
    assert not service.refused and min(call.cap for call in service.calls) == 16


def test_dspys_own_modules_keep_the_floor(stand_in):
    service, spec = stand_in("gateway", lambda body: "word " * 30, services.cap_floor)
    assert burnish.lm(**spec)("Say it.", max_tokens=5)[0].split()[:5] == ["word"] * 5
    assert [call.cap for call in service.calls] == [5, 16]


def test_an_export_learns_a_floor_for_itself(stand_in, elsewhere):
    service, _ = stand_in("gateway", KNOWS, services.cap_floor, key=None)
    run = exported(elsewhere, REFINED)
    assert [run(question=f"item {i}", base_url=service.url)["answer"] for i in (1, 2)] == ["code-7", "code-14"]
    assert len(service.refused) == 1


@pytest.mark.parametrize("model", [GPT, "openai/gpt-5-pro", "azure/my-deployment"])
def test_openai_is_told_to_store_nothing(stand_in, tmp_path, model):
    service, spec = stand_in(model, KNOWS, services.openai)
    compile_with(tmp_path, spec)
    assert answers(tmp_path, "item 100") == [RIGHT]
    assert {call.body.get("store") for call in service.calls} == {False}


@pytest.mark.parametrize("model", ["gemini-by-url", GEMINI])
def test_gemini_samples_without_a_seed(stand_in, tmp_path, model):
    _, spec = stand_in(model, KNOWS, services.gemini)
    compile_with(tmp_path, spec, {"programs": ["vote"], "samples": [3], "optimizers": []})
    assert answers(tmp_path, "item 100", candidate="vote-samples3") == [RIGHT]


class Parity(dspy.Signature):
    """Is the item odd or even? Answer in JSON."""

    question: str = dspy.InputField()
    parity: Literal["odd", "even"] = dspy.OutputField()


def compile_parity(folder, spec):
    rows = [{"question": f"item {i}", "parity": ("even", "odd")[i % 2]} for i in range(ROWS)]
    task = burnish.Task(signature=Parity, data=rows, metric="exact_match", models={"task": spec}, search=DIRECT)
    return burnish.compile(task, folder / "run")


PARITY = world(None, task=lambda seen: ("even", "odd")[seen.item % 2])


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (GPT, services.openai),
        ("openai/gpt-5-pro", services.openai),
        (GEMINI, services.gemini),
        (CLAUDE, services.anthropic),
    ],
)
def test_a_compile_sends_the_schema_that_its_export_sends(stand_in, tmp_path, model, rule):
    service, spec = stand_in(model, PARITY, rule)
    assert compile_parity(tmp_path, spec)["test"]["winner"] == 1
    assert answers(tmp_path, "item 101") == [{"parity": "odd"}]
    assert {tuple(call.schema["properties"]["parity"]["enum"]) for call in service.calls} == {("odd", "even")}
    assert not service.refused


@pytest.mark.parametrize("model", ["deepseek/deepseek-chat", "deepseek-by-url"])
def test_a_refused_schema_is_dropped_and_stays_dropped_in_the_export(stand_in, tmp_path, caplog, model):
    service, spec = stand_in(model, PARITY, services.deepseek)
    assert compile_parity(tmp_path, spec)["test"]["winner"] == 1
    assert caplog.text.count("does not accept json_schema") == 1
    service.refused.clear()
    assert exported(tmp_path)(question="item 101") == {"parity": "odd"} and not service.refused
    assert by_run(tmp_path, "item 101") == [{"parity": "odd"}]


@pytest.mark.parametrize("model", [CLAUDE, "claude-by-url"])
@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_draft_can_be_refined_at_anthropic(stand_in, tmp_path, model, blank):
    _, spec = stand_in(model, world(None, task=lambda seen: seen.right if seen.feedback else blank), services.anthropic)
    search = {"programs": ["self_refine"], "iterations": [1], "critic": ["check"], "feedback": ["actionable"]}
    assert compile_with(tmp_path, spec, search | {"optimizers": []}, check=True)["test"]["winner"] == 1
    assert answers(tmp_path, "item 100") == [RIGHT]
