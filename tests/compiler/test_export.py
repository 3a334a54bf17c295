import ast
import asyncio
import json
import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import dspy
import jsonschema
import prompty
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import burnish
from burnish.exports.python import Companions, program_file
from burnish.exports.source import read_source
from burnish.programs.saved import save_program
from burnish.run.source_code import slice_source
from burnish.runtime.rules.check import Rule, Rules
from burnish.runtime.rules.kinds import RULE_KINDS
from support.endpoint import Raw, ScriptedEndpoint
from support.exports import SCHEMA, run_bare, same_as_run, sent_during
from support.worlds import SMALL, Seen, cli, two_hints, world, write_task

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
WINNER = "self_refine-iterations2-actionable-check"
CANDIDATES = [
    "direct",
    "direct+bootstrap",
    "chain_of_thought",
    "best_of_n-samples3",
    "vote-samples3",
    WINNER,
    "self_refine-iterations2-actionable-both",
    "prorefine-iterations2-k10-no_gate",
    "prorefine-iterations2-k10-verifier",
    "scratchpad-window600",
    "self_questioning-piece40-notes2-window600",
]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    programs = sorted({name.split("-")[0].split("+")[0] for name in CANDIDATES})
    search = {"programs": programs, "iterations": [2], "k": [10], "samples": [3], "optimizers": ["bootstrap"]}
    script = world(two_hints)

    def reading(body):
        return "Which item? This one." if "reading a long text" in body["messages"][0]["content"] else script(body)

    with ScriptedEndpoint(reading) as endpoint:
        burnish.compile(write_task(folder, endpoint.url, rows=60, search=search), folder / "run")
        (folder / "new.jsonl").write_text(
            "".join(json.dumps({"question": f"item {i}"}) + "\n" for i in range(500, 504))
        )
        yield folder, endpoint


@pytest.mark.parametrize("candidate", CANDIDATES)
def test_without_packages_the_export_sends_and_answers_the_same(compiled, tmp_path, candidate):
    folder, endpoint = compiled
    same_as_run(folder / "run", endpoint, [{"question": f"item {i}"} for i in range(500, 504)], tmp_path, candidate)
    defined = {
        node.name for node in ast.parse((tmp_path / "p.py").read_text()).body if isinstance(node, ast.FunctionDef)
    }
    assert len(defined & {"direct", "self_refine", "prorefine", "self_questioning"}) == 1  # one module of loops


WRAPPED = [
    "I looked it up.\nAnswer: RIGHT",
    "[THINK]Answer: code-1[/THINK]RIGHT",
    "Or code-1?</think>\n<answer>RIGHT</answer>",
    "Here it is:\n```\nRIGHT\n```",
    '{"reasoning": "So.", "answer": "RIGHT",}',
]


def test_the_export_unwraps_a_reply_as_the_run_does(compiled, serve, tmp_path):
    from burnish.answers import answer_rows

    endpoint = serve(lambda body: WRAPPED[Seen(body).item].replace("RIGHT", Seen(body).right))
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps({"question": f"item {i}"}) + "\n" for i in range(len(WRAPPED))))
    burnish.export(compiled[0] / "run", tmp_path / "p.py", candidate="direct")
    ours = list(answer_rows(compiled[0] / "run", rows, candidate="direct", model={"base_url": endpoint.url}))
    done = run_bare(tmp_path / "p.py", "--input", rows, "--base-url", endpoint.url)
    assert [json.loads(line) for line in done.stdout.splitlines()] == ours
    assert ours == [{"answer": f"code-{7 * item}"} for item in range(len(WRAPPED))]


def test_the_export_ends_quietly_when_its_reader_has_gone(compiled, tmp_path):
    burnish.export(compiled[0] / "run", tmp_path / "p.py", candidate="direct")
    (tmp_path / "rows.jsonl").write_text('{"question": "item 1"}\n')
    command = [sys.executable, "-I", tmp_path / "p.py", "--input", tmp_path / "rows.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"BrokenPipeError" not in process.stderr.read() and process.wait() == 141


def test_no_two_modules_of_the_runtime_define_one_name():
    """An export joins them in one file, where the later would replace the earlier."""
    owners = defaultdict(set)
    for file in Path(burnish.runtime.__file__).parent.rglob("*.py"):
        for node in ast.parse(file.read_text()).body:
            targets = getattr(node, "targets", [getattr(node, "target", node)])
            for name in filter(None, (getattr(one, "id", getattr(one, "name", None)) for one in targets)):
                owners[name].add(file)
    assert len(owners) > 100 and {name: files for name, files in owners.items() if len(files) > 1} == {}


def test_exports_pass_ruff_and_mypy(compiled, tmp_path):
    for number, candidate in enumerate(CANDIDATES[1:]):
        burnish.export(compiled[0] / "run", tmp_path / f"p{number}.py", candidate=candidate)
    rules = Rules(tuple(Rule(name, "x", must=True) for name in RULE_KINDS))
    source = read_source(compiled[0] / "run", "direct")
    source.saved.rules = [rule.entry for rule in rules.rules]
    (tmp_path / "pr.py").write_text(program_file(source, Companions({}), rules))
    files = sorted(map(str, tmp_path.glob("p?.py")))
    for tool in (["ruff", "check", "--isolated"], ["mypy", "--strict"]):
        done = subprocess.run([sys.executable, "-m", *tool, *files], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_run_and_arun_take_the_callers_own_client(compiled, tmp_path):
    cli("export", compiled[0] / "run", "--format", "python", "--out", tmp_path / "p.py")
    header = (tmp_path / "p.py").read_text()[:900]
    assert all(fact in header for fact in ("# Model: sim", "95% interval", "# Data hash: train ", "dspy 3."))
    exported, script = runpy.run_path(str(tmp_path / "p.py")), world(two_hints)

    async def complete(**body):
        return {"choices": [{"message": {"content": script(body)}, "finish_reason": "stop"}]}

    assert exported["run"](question="item 1", complete=lambda **body: script(body)) == {"answer": "code-7"}
    assert asyncio.run(exported["arun"](question="item 2", complete=complete)) == {"answer": "code-14"}
    assert asyncio.run(exported["arun"](question="item 4")) == {"answer": "code-28"}
    assert exported["run"](question="item 1", complete=lambda **body: "") == {"answer": None, "_raw": ""}


def test_the_exported_client_retries_and_takes_its_key_from_the_environment(compiled, serve, tmp_path):
    folder, _ = compiled
    burnish.export(folder / "run", tmp_path / "p.py", candidate="direct")
    flaky = serve(lambda body: Raw(503) if len(flaky.requests) < 3 else "fine")
    options = ("--input", folder / "new.jsonl", "--base-url", flaky.url)
    done = run_bare(tmp_path / "p.py", *options, "--api-key-env", "MY_KEY", env=os.environ | {"MY_KEY": "k-1"})
    assert done.stdout.count("fine") == 4 and flaky.headers[0]["Authorization"] == "Bearer k-1"
    flaky.script = lambda body: Raw(401)
    refused = run_bare(tmp_path / "p.py", *options, env=os.environ | {"OPENAI_API_KEY": "k-2"})
    assert (refused.returncode, refused.stdout) == (2, "") and "Authorization" not in flaky.headers[-1]


PIECES = [
    "{",
    "}",
    "{{x}}",
    "{0}",
    '"""',
    "'",
    "\\",
    "\\n",
    "\n",
    "\r",
    "\x00",
    "\u2028",
    "日本語",
    "Answer: ",
    "Question: ",
    "# ",
    "%s",
    "a",
]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map(lambda parts: f"<{''.join(parts)}>")


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(instruction=TEXT, demo=TEXT, question=TEXT, reply=TEXT, name=TEXT)
def test_no_text_breaks_or_alters_the_generated_code(compiled, instruction, demo, question, reply, name):
    def code(text):
        tree = ast.parse(text).body
        return [ast.dump(node) for node in tree if getattr(node, "name", "") != "plan"]

    def exported(instruction, demo, name):
        signature = dspy.Signature("question -> answer", instruction)
        demos = {"draft": [{"question": demo, "answer": demo}]}
        program = burnish.SelfRefine(signature, iterations=1, demos=demos, lms={"task": lm})
        return program, program_file(
            replace(source, saved=save_program(program, name, source.saved.evidence)), Companions({}), None
        )

    folder, endpoint = compiled
    source, lm = read_source(folder / "run", None), burnish.lm("sim", base_url=endpoint.url)
    program, text = exported(instruction, demo, name)
    assert code(text) == code(exported("plain", "plain", "plain")[1])

    script, endpoint.script = endpoint.script, lambda body: reply
    try:
        exec(compile(text, "exported", "exec"), namespace := {"__name__": "exported"})
        ours, asked = sent_during(endpoint, lambda: program(question=question).answer)
        theirs, asked_again = sent_during(endpoint, lambda: namespace["run"](question=question)["answer"])
    finally:
        endpoint.script = script
    assert ours == theirs == reply and asked == asked_again
    assert any(question in message["content"] for message in json.loads(asked[0])["messages"])


def test_json_fits_its_schema_and_markdown_shows_every_role(compiled, tmp_path):
    for candidate in CANDIDATES:
        burnish.export(compiled[0] / "run", tmp_path / "p.json", format="json", candidate=candidate)
        burnish.export(compiled[0] / "run", tmp_path / "p.md", format="markdown", candidate=candidate)
        document, page = json.loads((tmp_path / "p.json").read_text()), (tmp_path / "p.md").read_text()
        jsonschema.validate(document, SCHEMA)
        assert all(f"## Role: {role}" in page for role in document["roles"]) and "```diff\n  Give the code." in page


def test_prompty_files_render_the_requests_that_were_sent(serve, tmp_path):
    endpoint = serve(world(two_hints))
    instruction = "Give the code. {{ 7 * 7 }} {% if x %} {# no #} ${env:HOME}\n---\n{"
    task = write_task(tmp_path, endpoint.url, rows=60, instruction=instruction, search=SMALL)
    burnish.compile(task, tmp_path / "run")
    burnish.export(tmp_path / "run", tmp_path / "out", format="prompty")
    body = next(body for body in endpoint.requests if len(body["messages"]) == 4 and "seven" in str(body))
    question = body["messages"][1]["content"].removeprefix("Question: ")
    inputs = {"question": question, "earlier_drafts": [[body["messages"][2]["content"], "Multiply by seven."]]}
    for role, count in (("draft", 2), ("refine", 4)):
        messages = prompty.prepare(prompty.load(tmp_path / "out" / f"{role}.prompty"), inputs)
        assert [{"role": m.role, "content": m.parts[0].value} for m in messages] == body["messages"][:count]


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda run: edit(run / "program.json", lambda saved: saved["prompts"]["draft"].update(instruction="Other.")),
        lambda run: edit(run / "program.json", lambda saved: saved["settings"].update(iterations=1)),
        lambda run: sqlite3.connect(run / "ledger.sqlite", isolation_level=None).execute(
            "UPDATE burnish_calls SET reply = replace(reply, 'code-', 'code-1')"
        ),
    ],
)
def test_an_export_that_differs_from_the_record_is_not_written(compiled, tmp_path, spoil):
    spoil(run := Path(shutil.copytree(compiled[0] / "run", tmp_path / "run")))
    with pytest.raises(burnish.InputError, match="differs from the program that was measured"):
        burnish.export(run, tmp_path / "out" / "p.py")
    assert not (tmp_path / "out").exists()


def test_a_fault_in_the_generated_file_is_caught_by_the_replay(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "burnish.exports.python.program_file",
        lambda *a: program_file(*a).replace("'iterations': 2", "'iterations': 1"),
    )
    with pytest.raises(burnish.InputError, match="differs"):
        burnish.export(compiled[0] / "run", tmp_path / "p.py")


def test_what_cannot_be_exported_says_what_to_use(compiled, serve, tmp_path):
    with pytest.raises(burnish.InputError, match="gate is verifier"):
        burnish.export(compiled[0] / "run", tmp_path / "p.py", candidate="prorefine-iterations2-k10-oracle")
    with pytest.raises(burnish.InputError, match="is part of the run"):
        burnish.export(compiled[0] / "run", compiled[0] / "run" / "program.json", format="json")
    (tmp_path / "mine.py").write_text(
        "import dspy\ndef build():\n    return dspy.ChainOfThought('question -> answer')\n"
    )
    burnish.compile(
        write_task(tmp_path, serve(world(two_hints)).url, rows=30, module="mine.py:build", search=SMALL),
        tmp_path / "run",
    )
    with pytest.raises(burnish.InputError, match=r"burnish\.load"):
        burnish.export(tmp_path / "run", tmp_path / "p.py")


def test_the_check_is_copied_with_its_neighbours_and_its_packages_are_named(serve, tmp_path):
    task = write_task(tmp_path, serve(world(two_hints)).url, rows=60, search=SMALL)
    (tmp_path / "sevens.py").write_text("import numpy\nFACTOR = int(numpy.sum([3, 4]))\n")
    checks = (tmp_path / "checks.py").read_text().replace("* 7", "* FACTOR")
    (tmp_path / "checks.py").write_text(f"import dspy\nfrom sevens import FACTOR\n{checks}\nUNUSED = dspy.Example()\n")
    burnish.compile(task, tmp_path / "run")
    result = burnish.export(tmp_path / "run", tmp_path / "out" / "p.py")
    assert sorted(Path(file).name for file in result["files"]) == ["p.py", "p_check.py", "sevens.py"]
    assert "The check needs these packages: numpy." in result["notes"]


def test_slicing_keeps_what_changes_a_needed_name():
    source = "import os, re\nA = {}\nA['x'] = 1; B = 2\nA.update(y=2)\n"
    source += "for k in 'z':\n    A[k] = 3\ndef f(B):\n    return A\nprint(B)\n"
    exec(sliced := slice_source(source, "f"), namespace := {})
    assert namespace["f"](0) == {"x": 1, "y": 2, "z": 3} and "import" not in sliced and "B = 2" not in sliced


def test_a_format_1_run_still_opens_whole(serve, tmp_path):
    run, endpoint = Path(shutil.copytree(FIXTURES, tmp_path / "run")), serve(world(two_hints))
    with sqlite3.connect(run / "ledger.sqlite") as database:
        database.executescript((run / "ledger.sql").read_text())
    assert burnish.export(run, tmp_path / "p.py")["verified_rows"] > 0
    assert (
        burnish.evaluate(run, [{"question": "item 1", "answer": "code-7"}], model={"base_url": endpoint.url})["score"]
        == 1
    )
    check = runpy.run_path(str(tmp_path / "p_check.py"))["valid"]
    program = burnish.load(run / "program.json", lm=burnish.lm("sim", base_url=endpoint.url), check=check)
    assert (program.iterations, program(question="item 2").answer) == (2, "code-14")
    jsonschema.validate(json.loads((run / "export.json").read_text()), SCHEMA)
    cli("report", run)
    assert "improved" in (run / "report.html").read_text()
