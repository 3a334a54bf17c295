"""A task's own module leaves burnish: as DSPy's state, and as prompts to read."""

import json
import re
import runpy
import shlex

import dspy
import pytest

import burnish
from burnish.exports.templates import fill
from support.endpoint import calling
from support.exports import json_export, sent_during
from support.worlds import PIPELINE, SMALL, cli, cli_json, write_task

BY_DEMOS = {"programs": ["direct"], "samples": 3, "optimizers": ["bootstrap"]}
AS_JSON = "\ndspy.configure(adapter=dspy.JSONAdapter())\n"


def answering(knows):
    """A model for the pipeline, which replies in the form that DSPy's adapter asks for."""

    def script(body):
        system, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        item = int(re.search(r"item (\d+)", last)[1])
        name, value = (
            ("answer", f"code-{item * 7 if knows(body, item) else 1}") if "Give the" in system else ("plan", "Go.")
        )
        return json.dumps({name: value}) if "JSON" in system else f"<{name}>{value}</{name}>"

    return script


def pipeline_task(folder, url, more="", **changes):
    task = write_task(folder, url, rows=60, module="mine.py:Pipeline", **changes)
    (folder / "mine.py").write_text(PIPELINE + more)
    return task


def run_next_export(summary, folder):
    line = next(line for line in summary.splitlines() if line.startswith("  burnish export"))
    return cli(*shlex.split(line)[1:], cwd=folder).stdout


def test_a_tuned_module_loads_in_plain_dspy_and_sends_what_was_measured(serve, tmp_path):
    endpoint, run = serve(answering(lambda body, item: item % 2 or len(body["messages"]) > 2)), tmp_path / "run"
    summary = cli("compile", pipeline_task(tmp_path, endpoint.url, check=False, search=BY_DEMOS), "--out", run).stdout
    assert "export the winner with --format dspy" in summary
    said, asked = sent_during(endpoint, lambda: run_next_export(summary, tmp_path))
    assert "XMLAdapter, max_tokens=60" in said and not asked

    module = runpy.run_path(str(tmp_path / "mine.py"))["Pipeline"]()
    module.load(tmp_path / "state.json")
    _, measured = sent_during(endpoint, lambda: burnish.evaluate(run, [{"question": "item 900", "answer": "-"}]))
    with dspy.context(lm=dspy.LM("hosted_vllm/sim", api_base=endpoint.url, api_key="none", cache=False)):
        prediction, theirs = sent_during(endpoint, lambda: module(question="item 900"))
    measured, theirs = ([json.loads(body)["messages"] for body in bodies] for bodies in (measured, theirs))
    assert prediction.answer == "code-6300" and sorted(map(str, theirs)) == sorted(map(str, measured))

    predictors = json_export(run, tmp_path)["predictors"]
    values = {"question": "item 900", "plan": "Go."}
    assert list(predictors) == ["plan", "solve"] and all(
        fill(it["messages"], values) in theirs for it in predictors.values()
    )
    burnish.export(run, tmp_path / "p.md", format="markdown")
    assert all(text in (tmp_path / "p.md").read_text() for text in ("## Predictor: solve", "<answer>", "{{plan}}"))
    for kind, out, words in (("python", "p.py", "Use --format dspy"), ("dspy", "state", r"Give --out .*state\.json")):
        with pytest.raises(burnish.InputError, match=words):
            burnish.export(run, tmp_path / out, format=kind)


def test_advice_on_a_loop_around_a_module_names_only_what_works(serve, tmp_path):
    endpoint, run = serve(answering(lambda body, item: "seven" in body["messages"][0]["content"])), tmp_path / "run"
    summary = cli("compile", pipeline_task(tmp_path, endpoint.url, search=SMALL), "--out", run).stdout
    assert "run the winner with burnish.load" in summary
    assert "the loop that joins them is in burnish.load" in run_next_export(summary, tmp_path)
    with pytest.raises(burnish.InputError, match="loop around your own module"):
        burnish.export(run, tmp_path / "state.json", format="dspy")
    assert burnish.export(run, tmp_path / "state.json", format="dspy", candidate="direct")["verified_rows"]


@pytest.mark.parametrize("more", ["", AS_JSON])
def test_check_shows_the_request_that_a_module_sends_first(serve, tmp_path, more):
    endpoint = serve(answering(lambda body, item: True))
    task = pipeline_task(tmp_path, endpoint.url, more)
    shown = cli_json("check", task)["prompt"]
    assert not endpoint.requests and "Plan." in shown[0]["content"] and ("JSON" in shown[0]["content"]) == bool(more)
    cli("eval", task, "--data", tmp_path / "rows.csv")
    assert shown in [body["messages"] for body in endpoint.requests]


AGENT = """
import dspy
from pathlib import Path

def look_up(item: int) -> str:
    with Path(__file__).with_name("used.txt").open("a") as log:
        log.write("x")
    return "shelf"

def build():
    return dspy.ReAct("question -> answer", [look_up], max_iters=2)
"""


def test_exporting_an_agent_runs_none_of_its_tools(serve, tmp_path):
    def agent(body):
        used = "shelf" in str(body["messages"][1:])
        return calling(("submit", {"answer": "code-0"}) if used else ("look_up", {"item": 1}))

    search = BY_DEMOS | {"samples": 1, "optimizers": []}
    task = write_task(tmp_path, serve(agent).url, rows=30, check=False, module="mine.py:build", search=search)
    (tmp_path / "mine.py").write_text(AGENT + AS_JSON)
    cli("compile", task, "--out", tmp_path / "run", "--allow-tools")
    used = (tmp_path / "used.txt").read_text()
    for kind, out in (("dspy", "state.json"), ("markdown", "p.md")):
        assert "No tool was run" in cli("export", tmp_path / "run", "--format", kind, "--out", tmp_path / out).stdout
    assert (tmp_path / "used.txt").read_text() == used and "look_up" in (tmp_path / "p.md").read_text()
