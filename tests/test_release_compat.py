"""What release 0.1.0 made public still works, and what it stored still opens. It made `fixtures/release` itself."""

import importlib
import inspect
import json
import re
import socket
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path
from urllib.parse import urlsplit

import dspy
import pytest
import typer
from typer.testing import CliRunner

import burnish
from burnish.cli import app
from support.worlds import CHECK, Seen, two_hints, world

RELEASE = Path(__file__).parent / "fixtures" / "release"
INTERFACE = json.loads((RELEASE / "interface.json").read_text())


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


def test_the_releases_python_manual_runs(serve, tmp_path, monkeypatch, capsys):
    def script(body):
        if "You are an Agent" not in Seen(body).system:
            return world(lambda seen: "seven" in seen.system + str(seen.feedback))(body)
        call = {"name": "submit", "args": {"answer": "code-7"}}
        return f"[[ ## next_thought ## ]]\nGo.\n\n[[ ## tool_calls ## ]]\n{json.dumps({'tool_calls': [call]})}"

    monkeypatch.chdir(tmp_path)
    source = "\n".join(re.findall(r"```python\n(.*?)```", (RELEASE / "python.md").read_text(), re.DOTALL))
    exec(source.replace("http://127.0.0.1:8000/v1", serve(script).url), {})
    printed = capsys.readouterr().out
    for expected in ("code-7 passed", "- Multiply by seven", "\ndirect ", "improved self_refine", "code-700", "\n4\n"):
        assert expected in printed


def test_a_saved_state_loads():
    exec(CHECK, code := {})
    program = burnish.SelfRefine("question -> answer", check=code["valid"])
    program.load(RELEASE / "state.json")
    assert (program.iterations, program.signature.instructions) == (2, "Give the code.")
    assert [dspy.Example(demo).answer for demo in program.draft_step.demos] == ["code-21"]


@pytest.fixture
def stored(serve, tmp_path, monkeypatch):
    """`stored(name, script)` unpacks a task with its run, and gives the server that stands in for its model."""

    def unpack(name, script):
        with tarfile.open(RELEASE / "runs.tar.xz") as archive:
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


def recorded():
    """The replies in the run's ledger that were not sampled, by their request's messages."""
    with sqlite3.connect("run/ledger.sqlite") as ledger:
        calls = ledger.execute("SELECT request, reply FROM burnish_calls WHERE reply IS NOT NULL").fetchall()
    ledger.close()
    calls = [(json.loads(asked), json.loads(reply)) for asked, reply in calls]
    return {json.dumps(asked["messages"]): reply["text"] for asked, reply in calls if not asked["sample"]}


FINISHED = ["critic", "prorefine", "demos", "labels", "objects"]


@pytest.mark.parametrize("name", FINISHED)
def test_a_run_resumes_reports_and_exports_with_no_call(stored, name):
    endpoint = stored(name, lambda body: "")
    before = json.loads(Path("run/result.json").read_text())
    assert json.loads(command("compile", "task.yaml", "--out", "run", "--json")) == before
    assert "Verdict: improved" in command("compile", "task.yaml", "--out", "run")
    command("report", "run")
    assert before["winner"]["id"] in Path("run/report.html").read_text()
    for form in ("python", "json", "markdown"):
        command("export", "run", "--format", form, "--out", f"out_{form}.py")
    command("export", "run", "--candidate", "direct", "--format", "prompty", "--out", "prompts")
    command("ab", "run", "--sheet", "sheet.csv")
    assert burnish.export("run", "winner.py")["verified_rows"] > 0
    assert not endpoint.requests


@pytest.mark.parametrize("name", FINISHED)
def test_a_stored_winner_sends_the_prompts_that_were_measured(stored, name):
    endpoint = stored(name, lambda body: replies.get(json.dumps(body["messages"]), "A new request."))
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


def test_a_paused_run_goes_on_and_pays_for_nothing_twice(stored):
    endpoint = stored("paused", world(two_hints))
    paid = recorded()
    result = burnish.compile("task.yaml", "run")
    assert result["verdict"] == "improved" and len(paid) > 30
    assert not paid.keys() & {json.dumps(body["messages"]) for body in endpoint.requests if not body.get("seed")}


def keys_in(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_in(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path} | {key for name, item in items for key in keys_in(item, f"{path}.{name}")}


def test_a_new_result_has_every_key_of_the_releases(stored):
    stored("critic", world(two_hints))
    before = json.loads(Path("run/result.json").read_text())
    Path("run/result.json").unlink()
    assert keys_in(before) - keys_in(burnish.compile("task.yaml", "run")) == set()
