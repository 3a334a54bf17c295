"""Less usual tasks: scripts and notebooks, typed cells, limits that bind, and grids over models."""

import importlib
import json
import runpy

import dspy
import pytest

import burnish
from burnish import init
from burnish.answers import answer_rows
from burnish.check import preflight
from burnish.optimizers.race import Race
from burnish.run.source_code import slice_source
from burnish.runtime.cells import rows_in
from burnish.runtime.standalone import _read_cell
from support.worlds import SMALL, two_hints, world, write_task

ROWS = [{"question": f"item {i}", "answer": f"code-{i * 7}"} for i in range(20)]
SCRIPT = """
import json, os, random
import burnish, dspy
os.environ["MY_KEY"] = "sk-secret"
dspy.configure(lm=dspy.LM("m", api_key="sk-secret"))
random.seed(0)
def check(inputs, outputs):
    return bool(json and os and dspy and random)
result = burnish.compile("task.yaml", "run")
with open("result.json", "w") as file:
    json.dump(result, file)
"""


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("burnish.report.report.write_report", lambda path: None)


def test_a_scripts_keys_and_own_work_stay_out_of_its_checks_copy():
    sliced = slice_source(SCRIPT, "check")
    assert "sk-secret" not in sliced and "compile" not in sliced and "random.seed(0)" in sliced


def test_a_notebooks_task_with_a_default_input_is_exported_and_scored(serve, tmp_path):
    class Coding(dspy.Signature):
        question: str = dspy.InputField()
        language: str = dspy.InputField(default="en")
        answer: str = dspy.OutputField()

    endpoint, run = serve(world(lambda seen: True)), tmp_path / "run"
    task = burnish.Task(
        signature=Coding,
        data=ROWS,
        check=lambda inputs, outputs: True,
        models={"task": {"model": "sim", "base_url": endpoint.url}},
        search={"programs": ["direct"], "optimizers": []},
    )
    burnish.compile(task, run)
    assert burnish.export(run, tmp_path / "p.json", format="json")["verified_rows"]
    burnish.export(run, tmp_path / "p.py")
    assert runpy.run_path(str(tmp_path / "p.py"))["run"](question="item 1", language="fr") == {"answer": "code-7"}
    assert burnish.evaluate(run, [ROWS[0] | {"language": "en"}])["score"] == 1
    with pytest.raises(burnish.InputError, match="no copy of its check"):
        burnish.evaluate(run, ROWS, candidate="best_of_n-samples3")
    with pytest.raises(burnish.InputError, match="Give the run's folder"):
        list(answer_rows(run / "program.json", ROWS))


def test_an_export_reads_cells_as_burnish_does(tmp_path):
    optional = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    assert [_read_cell(cell, optional) for cell in ("None", "", None)] == ["None", None, None]
    assert [_read_cell(cell, {"type": "boolean"}) for cell in ("Y", "off", True)] == [True, False, True]
    assert _read_cell("1e-3", {"type": "number", "maximum": 10}) == 0.001
    with pytest.raises(ValueError):
        _read_cell("3 or 4", {"type": "integer"})
    (tmp_path / "rows.csv").write_bytes(b'text\r\n"a\r\nb"\r\n')
    assert list(rows_in(str(tmp_path / "rows.csv"))) == [{"text": "a\nb"}]


def test_the_advice_names_a_token_limit_that_kept_the_plain_program(serve, tmp_path):
    task = write_task(tmp_path, serve(world(two_hints)).url, rows=30, search=SMALL | {"max_tokens_per_query": 9})
    result = burnish.compile(task, tmp_path / "run")
    assert result["verdict"] == "baseline_kept" and "raise search.max_tokens_per_query" in result["advice"]


def test_the_token_limit_holds_when_the_budget_ends_during_a_near_miss(serve, tmp_path, monkeypatch):
    def spent(race, until=None):
        raise burnish.BudgetExhausted("The budget is spent.")

    monkeypatch.setattr(Race, "run", spent)
    task = write_task(tmp_path, serve(world(two_hints)).url, rows=30, search=SMALL | {"max_tokens_per_query": 9})
    assert burnish.compile(task, tmp_path / "run")["winner"]["tokens_per_query"] <= 9


@pytest.mark.parametrize(("role", "check"), [("feedback", True), ("optimizer", True), ("verifier", False)])
def test_a_varied_model_is_called(serve, tmp_path, role, check):
    endpoint, name = serve(world(two_hints)), f"{role}_model"
    task = write_task(tmp_path, endpoint.url, rows=30, check=check)
    burnish.ablate(task, [name], tmp_path / "run", values={name: ["sim", "other"], "iterations": [1]}, rows=4)
    assert {body["model"] for body in endpoint.requests} == {"sim", "other"}


def test_a_model_that_no_cell_calls_is_refused_and_samples_need_no_check(serve, tmp_path):
    endpoint = serve(world(two_hints))
    with pytest.raises(burnish.InputError, match="No cell calls the verifier model"):
        burnish.ablate(write_task(tmp_path, endpoint.url, rows=30), ["verifier_model"], tmp_path / "run")
    assert not endpoint.requests
    task = write_task(tmp_path, endpoint.url, rows=30, check=False)
    cells = burnish.ablate(task, ["samples"], tmp_path / "run", rows=2)["cells"]
    assert [cell["id"] for cell in cells] == ["vote-samples3", "vote-samples5"]


def test_init_gives_a_valid_task_for_true_and_false_labels(tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"text": f"t{i}", "spam": i < 9}) for i in range(30)))
    init.write_task(tmp_path / "rows.jsonl", tmp_path / "task.yaml", model="m", base_url="http://127.0.0.1:1/v1")
    assert preflight(tmp_path / "task.yaml")["rows"]["test"] == 12


def test_a_trained_program_is_not_scored_in_place_of_another_model(tmp_path):
    (tmp_path / "program.json").write_text('{"format": 1, "kind": "trained"}')
    with pytest.raises(burnish.InputError, match="its own model"):
        burnish.evaluate(tmp_path, ROWS, model={"model": "other"})


def test_the_neighbours_of_a_scripts_check_are_copied(serve, tmp_path, monkeypatch):
    (tmp_path / "edge_words.py").write_text("PREFIX = 'code'\n")
    (tmp_path / "edge_script.py").write_text(
        "import edge_words\ndef check(inputs, outputs):\n    return edge_words.PREFIX in outputs['answer']\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    task = burnish.Task(
        signature="question -> answer",
        data=ROWS,
        check=importlib.import_module("edge_script").check,
        models={"task": {"model": "sim", "base_url": serve(world(two_hints)).url}},
        search={"programs": ["direct"], "optimizers": []},
    )
    burnish.compile(task, "run")
    burnish.export("run", "out/p.py", candidate="best_of_n-samples3")
    assert (tmp_path / "out" / "edge_words.py").exists()
