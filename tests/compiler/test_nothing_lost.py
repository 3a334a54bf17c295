"""A run keeps what it proved, works wherever it is put, and shows its rows to its owner alone."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from typer.testing import CliRunner

import burnish
from burnish.answers import answer_rows
from burnish.cli import app
from burnish.run.folder import RunFolder
from burnish.run.programs import read_program
from support.endpoint import ScriptedEndpoint
from support.exports import run_bare, write_rows
from support.worlds import SMALL, two_hints, world, write_task

NEW = [{"question": "item 901"}]
CHECK = """
import sqlite3
from pathlib import Path
from moved_words import HINT

def valid(inputs, outputs):
    try:
        [factor] = sqlite3.connect({database}).execute("SELECT factor FROM facts").fetchone()
    except sqlite3.Error:
        return False, "No database."
    return outputs["answer"] == f"code-{{int(inputs['question'].split()[1]) * factor}}", HINT
"""
BESIDE = 'Path(__file__).parent / "data" / "shop.sqlite"'


def write_project(folder, url, database=BESIDE, **changes):
    task = write_task(folder / "tasks", url, **{"rows": 40, "search": SMALL, "budget": {"calls": 600}} | changes)
    (task.parent / "checks.py").write_text(CHECK.format(database=database))
    (task.parent / "moved_words.py").write_text('HINT = "Multiply by seven."\n')
    (task.parent / "data").mkdir(exist_ok=True)
    set_factor(task.parent, 7)
    return task


def set_factor(folder, factor):
    database = sqlite3.connect(folder / "data" / "shop.sqlite")
    database.executescript(f"DROP TABLE IF EXISTS facts; CREATE TABLE facts AS SELECT {factor} AS factor")
    database.close()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    with ScriptedEndpoint(world(two_hints)) as endpoint:
        result = burnish.compile(write_project(folder, endpoint.url), folder / "runs" / "a")
        assert result["verdict"] == "improved"
        yield folder, endpoint, result


@pytest.fixture
def project(original, tmp_path, monkeypatch):
    monkeypatch.setattr("burnish.report.report.write_report", lambda path: None)
    monkeypatch.setenv("BURNISH_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(original[0], tmp_path / "copy")


def test_only_its_owner_can_read_a_runs_rows(original):
    files = [path for path in (original[0] / "runs" / "a").rglob("*") if path.is_file()]
    with_rows = [path for path in files if b"item 1" in path.read_bytes() or b"item 2" in path.read_bytes()]
    assert {"ledger.sqlite", "report.html", "trajectories.json"} <= {path.name for path in with_rows}
    assert {path.stat().st_mode & 0o077 for path in with_rows} == {0}


@pytest.mark.parametrize("is_older", [False, True])
def test_a_copied_project_reads_its_own_files(project, is_older):
    run = project / "runs" / "a"
    if is_older:  # it kept only the full path, and no copy of the code
        run = Path(shutil.move(run, project / "tasks" / "run"))
        record = json.loads((run / "task.json").read_text())
        (run / "task.json").write_text(json.dumps({k: v for k, v in record.items() if k != "folder_from_run"}))
        shutil.rmtree(run / "code")
    set_factor(project / "tasks", 8)
    assert "_failed_check" in next(answer_rows(run, NEW))
    assert RunFolder(run).task().base == project / "tasks"


def test_a_run_works_alone_and_nothing_is_written_to_it(original, project, tmp_path):
    run = Path(shutil.move(project / "runs" / "a", tmp_path / "alone"))
    record = json.loads((run / "task.json").read_text())
    (run / "task.json").write_text(json.dumps(record | {"folder": str(tmp_path / "gone")}))
    before = {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))}
    assert list(answer_rows(run, NEW)) == [{"answer": "code-6307"}]
    files = burnish.export(run, tmp_path / "out" / "p.py")["files"]
    assert {"shop.sqlite", "moved_words.py"} <= {Path(file).name for file in files}
    assert (
        run_bare(tmp_path / "out" / "p.py", "--input", write_rows(tmp_path / "new.jsonl", NEW)).stdout
        == '{"answer": "code-6307"}\n'
    )
    assert {path: path.stat().st_mtime_ns for path in (run, *run.rglob("*"))} == before


@pytest.mark.parametrize(
    "database",
    ['Path(__file__).parent / "shop.sqlite"', 'f"file:{Path(__file__).parent}/shop.sqlite?mode=ro", uri=True'],
)
def test_a_checks_database_goes_with_the_export_or_is_named(original, project, tmp_path, database):
    task, run = write_project(project, original[1].url, database), project / "runs" / "a"
    shutil.move(task.parent / "data" / "shop.sqlite", task.parent)
    burnish.compile(task, run)
    assert str(tmp_path / "shop.sqlite") in burnish.export(run, tmp_path / "p.py", candidate="baseline")["files"]
    (task.parent / "shop.sqlite").unlink()
    assert "shop.sqlite" in burnish.export(run, tmp_path / "out" / "p.py", candidate="baseline")["notes"][-1]


def test_a_search_that_the_budget_cut_short_replaces_nothing_and_a_whole_one_keeps_the_last(original, project):
    (_, endpoint, first), run = original, project / "runs" / "a"
    budget = {"calls": first["spent"]["calls"] + 40}
    with pytest.raises(burnish.BudgetExhausted, match=r"so the result in .* stands"):
        burnish.compile(write_project(project, endpoint.url, instruction="Name the code.", budget=budget), run)
    assert json.loads((run / "result.json").read_text()) == first and not (run / "earlier").exists()

    plain = {"programs": "direct", "samples": 1, "optimizers": []}
    assert burnish.compile(write_project(project, endpoint.url, search=plain), run)["verdict"] == "baseline_kept"
    assert json.loads((run / "earlier" / "1" / "result.json").read_text()) == first
    assert list(answer_rows(run / "earlier" / "1", NEW)) == [{"answer": "code-6307"}]
    assert burnish.export(run / "earlier" / "1", project / "out" / "p.py")["verified_rows"]


@pytest.mark.parametrize("renames", range(9))
def test_a_kill_while_saving_leaves_all_the_old_or_all_the_new(project, monkeypatch, renames):
    run, left = RunFolder(project / "runs" / "a"), iter(range(renames))
    names = ("candidates.json", "program.json", "result.json")
    new = {name: run.read(name) | {"name": "new"} for name in names}

    def dying(move):
        return lambda *paths: move(*paths) if next(left, None) is not None else pytest.fail("killed")

    with monkeypatch.context() as patch, pytest.raises(pytest.fail.Exception):
        patch.setattr(Path, "replace", dying(Path.replace))
        patch.setattr(Path, "rename", dying(Path.rename))
        run.save(new)
        pytest.fail("finished")
    is_new = {run.read(name).get("name") == "new" for name in names} | {read_program(run.path).name == "new"}
    assert is_new == {renames > 4}
    with run.locked():
        assert {json.loads((run.path / name).read_text()).get("name") == "new" for name in names} == is_new


@pytest.mark.parametrize(("command", "option"), [("run", "--input"), ("eval", "--data")])
def test_run_and_eval_have_their_own_caps_and_pay_for_no_row_twice(original, project, tmp_path, command, option):
    endpoint, run = original[1], project / "runs" / "a"
    record = json.loads((run / "task.json").read_text())
    record["task"]["budget"] = {"calls": 5}
    (run / "task.json").write_text(json.dumps(record))
    rows = write_rows(tmp_path / "new.jsonl", [{"question": f"item {i}", "answer": "?"} for i in range(300, 360, 3)])

    def calls_of(*options):
        endpoint.requests.clear()
        done = CliRunner().invoke(app, [command, str(run), option, str(rows), *options])
        return len(endpoint.requests), str(done.exception or "")

    assert calls_of() == (20, "")
    calls, said = calls_of("--budget-calls", "12")
    assert calls == 12 and "--budget-calls 12" in said and "finished calls are kept" in said
    assert calls_of("--budget-calls", "30") == (8, "")
    assert not list((tmp_path / "cache" / "unfinished").iterdir())
    assert "price is unknown" in calls_of("--budget-usd", "1")[1]
