"""What each release made public still works, and what it stored still opens. Each made its own fixtures."""

import importlib
import inspect
import json
import re
import runpy
import shlex
import socket
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.parse import urlsplit

import dspy
import jsonschema
import pytest
import typer
import yaml
from typer.testing import CliRunner

import burnish
from burnish.cli import app
from burnish.task.file import validate_task
from support.exports import SCHEMA
from support.worlds import CHECK, Seen, cli, cli_json, two_hints, world, write_task

FORMATS = {1: Path(__file__).parent / "fixtures" / "release", 2: Path(__file__).parent / "fixtures" / "format2"}
INTERFACE = json.loads((FORMATS[2] / "interface.json").read_text())  # it holds all of format 1's
SNIPPETS = json.loads((FORMATS[2] / "snippets.json").read_text())


def public(name):
    module, name = name.split(":")
    return getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("name", INTERFACE["functions"])
def test_arguments_keep_their_names_places_and_defaults(name):
    now, then = inspect.signature(public(name)), INTERFACE["functions"][name]
    placed = [argument for argument, kind, _ in then if kind.startswith("POSITIONAL")]
    assert list(now.parameters)[: len(placed)] == placed
    now.bind(*placed, **{argument: None for argument, kind, _ in then if kind == "KEYWORD_ONLY"})
    now.bind(**{argument: None for argument, kind, default in then if "VAR" not in kind and default is None})
    for argument, _, default in then:
        if argument in now.parameters and default and not re.search("[(<]", default):  # plain values only
            assert repr(now.parameters[argument].default) == default, argument


@pytest.mark.parametrize(
    "line",
    [
        "from burnish.evals.benchmarks import sentiment",
        "from burnish.evals.benchmarks.execution import fault_on_sample, find_program, parse, passes",
        "from burnish.evals.benchmarks.execution import run_cases, same_steps, variables",
        "from burnish.evals.toy_story import PEOPLE, PLACES",
    ],
)
def test_what_a_copied_benchmark_imports_is_still_there(line):
    exec(line, found := {})
    assert found.keys() >= set(line.partition(" import ")[2].split(", "))


def test_errors_keep_their_bases():
    for name, bases in INTERFACE["errors"].items():
        assert set(bases) <= {base.__name__ for base in public(name).__mro__}


@pytest.mark.parametrize("name", INTERFACE["flags"])
def test_flags_keep_their_defaults(name):
    options = typer.main.get_command(app).commands[name].params
    assert INTERFACE["flags"][name].items() <= {flag: str(it.default) for it in options for flag in it.opts}.items()


@pytest.mark.parametrize("version", FORMATS)
def test_the_releases_python_manual_runs(version, serve, tmp_path, monkeypatch, capsys):
    def script(body):
        if "You are an Agent" not in Seen(body).system:
            return world(lambda seen: "seven" in seen.system + str(seen.feedback))(body)
        call = {"name": "submit", "args": {"answer": "code-7"}}
        return f"[[ ## next_thought ## ]]\nGo.\n\n[[ ## tool_calls ## ]]\n{json.dumps({'tool_calls': [call]})}"

    monkeypatch.chdir(tmp_path)
    source = "\n".join(re.findall(r"```python\n(.*?)```", (FORMATS[version] / "python.md").read_text(), re.DOTALL))
    exec(source.replace("http://127.0.0.1:8000/v1", serve(script).url), {})
    printed = capsys.readouterr().out
    for expected in ("code-7 passed", "- Multiply by seven", "\ndirect ", "improved self_refine", "code-700", "\n4\n"):
        assert expected in printed


def test_a_saved_state_loads():
    exec(CHECK, code := {})
    program = burnish.SelfRefine("question -> answer", check=code["valid"])
    program.load(FORMATS[1] / "state.json")
    assert (program.iterations, program.signature.instructions) == (2, "Give the code.")
    assert [dspy.Example(demo).answer for demo in program.draft_step.demos] == ["code-21"]


def test_a_saved_pool_and_a_saved_cascade_load():
    exec(CHECK, code := {})
    loop = burnish.SelfRefine("question -> answer", check=code["valid"])
    cascade = burnish.Cascade("question -> answer", stages=[burnish.Direct("question -> answer"), loop])
    loop.load(FORMATS[2] / "state.json")
    cascade.load(FORMATS[2] / "cascade_state.json")
    for program in (loop, cascade.stages[1]):
        draft = program.prompts()["draft"]
        assert (program.iterations, draft.shots, len(draft.pool.rows), len(draft.demos)) == (3, 2, 4, 1)


@pytest.mark.parametrize("page", SNIPPETS)
def test_the_manuals_task_files_and_commands_are_still_valid(page):
    commands = typer.main.get_command(app).commands
    for language, text in SNIPPETS[page]:
        if language == "yaml" and "plugins" not in text:
            task = {"signature": "a -> b", "data": "rows.csv", "models": {"task": "small"}} | yaml.safe_load(text)
            assert validate_task(task, page, Path.cwd()).signature == task["signature"]
        for line in text.replace("\\\n", " ").splitlines():
            if language == "sh" and line.startswith("burnish "):
                _, name, *arguments = shlex.split(line, comments=True)
                commands[name].make_context(name, [word for word in arguments if word[0] != "$"])


def test_the_manuals_plugins_still_compile_and_export(serve, tmp_path):
    keys = yaml.safe_load(SNIPPETS["extending.md"][0][1])
    task = write_task(tmp_path, serve(world(lambda seen: "sure" in seen.system)).url, rows=40, **keys)
    for name, (_, code) in zip(keys["plugins"], SNIPPETS["extending.md"][1:], strict=True):
        (tmp_path / name).write_text(code)
    assert cli_json("compile", task, "--out", tmp_path / "run")["winner"]["program"] == "ask_again"
    assert "Verified" in cli("export", tmp_path / "run", "--out", tmp_path / "program.py").stdout


@pytest.fixture
def stored(serve, tmp_path, monkeypatch):
    """`stored(name, script)` unpacks a task with its run, and gives the server that stands in for its model."""

    def unpack(name, script, version=1):
        with tarfile.open(FORMATS[version] / "runs.tar.xz") as archive:
            archive.extractall(tmp_path, [it for it in archive if it.name.startswith(f"{name}/")], filter="data")
        monkeypatch.chdir(tmp_path / name)
        # The model's URL is part of each call's key, so the stored port has to lead to this test's server.
        endpoint, look_up = serve(script), socket.getaddrinfo
        port = urlsplit(endpoint.url).port
        monkeypatch.setattr(socket, "getaddrinfo", lambda host, _, *rest, **named: look_up(host, port, *rest, **named))
        return endpoint

    return unpack


def command(*arguments):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def asking(body):
    return json.dumps(body["messages"])


def recorded():
    """The replies in the run's ledger that were not sampled, by their request's messages."""
    with sqlite3.connect("run/ledger.sqlite") as ledger:
        calls = ledger.execute("SELECT request, reply FROM burnish_calls WHERE reply IS NOT NULL").fetchall()
    ledger.close()
    calls = [(json.loads(asked), json.loads(reply)) for asked, reply in calls]
    return {asking(asked): reply["text"] for asked, reply in calls if not asked["sample"]}


FINISHED = [(1, name) for name in ("critic", "prorefine", "demos", "labels", "objects")] + [
    (2, name) for name in ("critic", "prorefine", "nearest", "objects", "prompt")
]


@pytest.mark.parametrize(("version", "name"), FINISHED)
def test_a_run_resumes_reports_and_exports_with_no_call(stored, version, name):
    endpoint = stored(name, lambda body: "", version)
    before = json.loads(Path("run/result.json").read_text())
    assert json.loads(command("compile", "task.yaml", "--out", "run", "--json")) == before | {
        "recommended": before["winner"]["id"]
    }
    assert "Verdict: improved" in command("compile", "task.yaml", "--out", "run")
    command("report", "run")
    assert before["winner"]["id"] in Path("run/report.html").read_text()
    for form in ("python", "json", "markdown"):
        command("export", "run", "--format", form, "--out", f"out_{form}.py")
    command("export", "run", "--candidate", "direct", "--format", "prompty", "--out", "prompts")
    command("ab", "run", "--sheet", "sheet.csv")
    assert burnish.export("run", "winner.py")["verified_rows"] == before["winner"]["rows"]
    assert not endpoint.requests


@pytest.mark.parametrize(("version", "name"), FINISHED)
def test_a_stored_winner_sends_the_prompts_that_were_measured(stored, version, name):
    endpoint = stored(name, lambda body: replies.get(json.dumps(body["messages"]), "A new request."), version)
    replies, inputs = recorded(), json.loads(Path("run/candidates.json").read_text())["inputs"][:4]
    rows = [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]
    rows = [next(row for row in rows if row["question"] == asked["question"]) for asked in inputs]
    Path("some.json").write_text(json.dumps(rows))
    answers = [{"answer": row["answer"]} for row in rows]

    assert json.loads(command("eval", "run", "--data", "some.json", "--json"))["score"] == 1
    assert list(map(json.loads, command("run", "run", "--input", "some.json").splitlines())) == answers
    burnish.export("run", "winner.py")
    exported = [sys.executable, "-I", "winner.py", "--input", "some.json", "--base-url", endpoint.url]
    assert list(map(json.loads, subprocess.check_output(exported).splitlines())) == answers
    assert {json.dumps(body["messages"]) for body in endpoint.requests} <= replies.keys()


@pytest.mark.parametrize(("name", "form"), [("lookup", "python"), ("cascade", "python"), ("module", "dspy")])
def test_a_program_of_format_2_that_has_no_one_prompt_resumes_reports_and_exports_with_no_call(stored, name, form):
    endpoint = stored(name, lambda body: "", 2)
    before = json.loads(Path("run/result.json").read_text())
    assert json.loads(command("compile", "task.yaml", "--out", "run", "--json")) == before | {
        "recommended": before["winner"]["id"]
    }
    assert before["winner"]["id"] in Path("run/report.html").read_text()
    recorded_rows = len(json.loads(Path("run/candidates.json").read_text())["inputs"])
    assert burnish.export("run", "out.json", format=form)["verified_rows"] == recorded_rows
    assert not endpoint.requests


def test_a_stored_export_still_fits_the_schema_and_runs(stored):
    endpoint = stored("critic", world(two_hints), 2)
    jsonschema.validate(json.loads(Path("export.json").read_text()), SCHEMA)
    assert runpy.run_path("export.py")["run"](question="item 1", base_url=endpoint.url) == {"answer": "code-7"}


def test_a_stored_ablation_is_measured_again_and_pays_only_for_the_critics_new_wording(stored):
    def as_recorded(body):
        """What the critic said of the same draft, before its turn ended with a request."""
        *others, last = body["messages"]
        return replies[json.dumps([*others, last | {"content": last["content"].rpartition("\n\n")[0]}])]

    endpoint = stored("critic", as_recorded)
    replies, before = recorded(), json.loads(Path("run/ablation.json").read_text())
    after = burnish.ablate("task.yaml", ["iterations"], "run", values={"iterations": [1, 2]})
    assert [(it["id"], it["score"]) for it in after["cells"]] == [(it["id"], it["score"]) for it in before["cells"]]
    assert before.keys() <= after.keys() and before["cells"][0].keys() <= after["cells"][0].keys()
    assert {Seen(body).role for body in endpoint.requests} == {"critic"}


@pytest.mark.parametrize("version", FORMATS)
def test_a_paused_run_goes_on_and_pays_for_nothing_twice(stored, version):
    endpoint = stored("paused", world(two_hints), version)
    paid = recorded()
    result = burnish.compile("task.yaml", "run")
    assert result["verdict"] == "improved" and len(paid) > 30
    assert not paid.keys() & {json.dumps(body["messages"]) for body in endpoint.requests if not body.get("seed")}


def keys_in(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path} | {key for name, item in items for key in keys_in(item, f"{path}.{name}")}


@pytest.mark.parametrize("version", FORMATS)
def test_a_new_result_has_every_key_of_the_releases(stored, version):
    stored("critic", world(two_hints), version)
    before = json.loads(Path("run/result.json").read_text())
    Path("run/result.json").unlink()
    foreign = {".winner.k", ".candidates.k"}  # a candidate now has only its own program's settings
    assert keys_in(before) - keys_in(burnish.compile("task.yaml", "run")) == foreign
