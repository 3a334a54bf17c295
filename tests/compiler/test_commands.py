import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import burnish
from burnish.evals.data.spec import Limit
from burnish.init import write_task as scaffold
from burnish.task.loaded import LoadedTask
from support.endpoint import Raw, ScriptedEndpoint
from support.worlds import SMALL, cli, cli_json, two_hints, world, write_task

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    with ScriptedEndpoint(world(lambda seen: seen.body["model"] != "weak" and two_hints(seen))) as endpoint:
        burnish.compile(write_task(folder, endpoint.url, rows=60, search=SMALL), folder / "run")
        yield folder, endpoint


def test_help_imports_nothing_heavy():
    probe = "import sys, burnish.cli; print({'dspy', 'numpy', 'optuna', 'pydantic', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"


def test_every_public_name_resolves():
    assert all(callable(getattr(burnish, name)) for name in burnish.__all__)


def test_init_then_check_needs_no_edit_and_no_call(serve, tmp_path):
    endpoint = serve(lambda body: "")
    rows = [("ID", "Ticket Body", "Label"), *((i, f"it's {i}: #broken", ["bug", "no"][i % 2]) for i in range(40))]
    with (tmp_path / "my tickets.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    cli("init", "my tickets.csv", "--model", "sim", "--base-url", endpoint.url, cwd=tmp_path)
    found = cli_json("check", "task.yaml", cwd=tmp_path)
    assert "one of: bug, no" in found["prompt"][0]["content"]
    assert found["prompt"][1]["content"].startswith("Ticket body: it's ")
    assert found["rows"] == {"train": 8, "validation": 16, "test": 16} and found["bound"]["calls"] <= 5000
    assert found["bound"]["tokens"] < 5000 * 50_000  # the cap on calls bounds the tokens too
    assert "--out runs/my_tickets\n" in cli("check", "task.yaml", cwd=tmp_path).stdout
    assert "too few" in found["warnings"][0] and not endpoint.requests
    assert "exists already" in cli("init", "my tickets.csv", cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("header", "row", "signature", "metric"),
    [
        ("question,answer", "q{i},{i}", "question -> answer", "number"),
        ("text", "q{i}", "text -> answer", "judge"),
        ("class,config,2nd x", "c{i},b{i},a{i}", "the_config, the_2nd_x -> the_class", "exact_match"),
    ],
)
def test_init_makes_a_valid_task_from_awkward_columns(tmp_path, header, row, signature, metric):
    (tmp_path / "rows.csv").write_text("\n".join([header, *(row.format(i=i) for i in range(20))]))
    scaffold(tmp_path / "rows.csv", tmp_path / "tasks" / "task.yaml")
    task = burnish.read_task(tmp_path / "tasks" / "task.yaml")
    assert (task.signature, task.metric) == (signature, metric)
    assert len(LoadedTask(task).splits.test) == 8


def test_a_mistake_is_reported_by_line_before_any_call(serve, tmp_path):
    endpoint = serve(lambda body: "")
    task = write_task(tmp_path, endpoint.url, search={"feedback": ["actionble"]})
    line = task.read_text().splitlines().index("  - actionble") + 1
    done = cli("compile", "task.yaml", "--out", "run", cwd=tmp_path, code=2)
    assert f'task.yaml:{line}: search.feedback has "actionble". Choose from: actionable, generic, none.' in done.stderr
    assert not done.stdout and not endpoint.requests and not (tmp_path / "run").exists()


def test_run_prints_a_line_for_each_row_in_order(compiled, tmp_path):
    (tmp_path / "new.jsonl").write_text(
        "".join(json.dumps({"question": f"item {i}"}) + "\n" for i in range(900, 700, -1))
    )
    lines = cli("run", compiled[0] / "run", "--input", tmp_path / "new.jsonl").stdout.splitlines()
    assert [json.loads(line) for line in lines] == [{"answer": f"code-{i * 7}"} for i in range(900, 700, -1)]


def test_run_hands_over_its_finished_rows_when_it_stops(compiled, serve):
    folder, _ = compiled
    script = world(two_hints)
    failing = serve(lambda body: Raw(401) if "item 59" in str(body) else script(body))
    options = ("--input", folder / "rows.csv", "--base-url", failing.url, "--json")
    finished = json.loads(cli("run", folder / "run", *options, code=2).stdout)
    assert 0 < len(finished) < 60 and finished == [{"answer": f"code-{i * 7}"} for i in range(len(finished))]


def test_eval_scores_a_task_plain_and_a_run_by_its_winner(compiled):
    folder, _ = compiled
    plain = cli_json("eval", folder / "task.yaml", "--data", folder / "rows.csv")
    assert (plain["n"], plain["score"]) == (60, pytest.approx(1 / 3))
    assert cli_json("eval", folder / "run", "--data", folder / "rows.csv", "--fail-under", "1")["score"] == 1
    failed = cli(
        "eval", folder / "run", "--data", folder / "rows.csv", "--fail-under", "0.9", "--model", "weak", code=1
    )
    assert "Score 0.0% on 60 rows" in failed.stdout


def test_a_run_still_works_when_its_task_folder_is_gone(serve, tmp_path):
    endpoint = serve(world(two_hints))
    burnish.compile(write_task(tmp_path / "task", endpoint.url, rows=60, search=SMALL), tmp_path / "run")
    (tmp_path / "task").rename(tmp_path / "moved")
    assert burnish.evaluate(tmp_path / "run", tmp_path / "moved" / "rows.csv")["score"] == 1


def test_ab_by_a_judge_and_by_a_sheet(compiled, tmp_path):
    folder, endpoint = compiled
    script, endpoint.script = endpoint.script, lambda body: "A"
    judged = cli_json("ab", folder / "run")
    endpoint.script = script
    assert judged["wins"] == 0 and judged["order_bias"] == 1

    pairs = cli_json("ab", folder / "run", "--sheet", tmp_path / "sheet.csv")["pairs"]
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as stream:
        header, *rows = csv.reader(stream)
    with (tmp_path / "sheet.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(
            [header, *([*row[:-1], "A" if row[-3].startswith("code") else "B"] for row in rows)]
        )
    assert cli_json("ab", folder / "run", "--read", tmp_path / "sheet.csv")["wins"] == pairs > 5


def test_bench_prints_the_papers_columns(serve, tmp_path):
    endpoint = serve(lambda body: "Yes. The answer is 3.")
    examples = [{"input": f"I have {i} pens. How many?", "target": str(i % 4)} for i in range(250)]
    (tmp_path / "object_counting.json").write_text(json.dumps({"examples": examples}))
    options = (
        "--data",
        tmp_path,
        "--rows",
        8,
        "--out",
        tmp_path / "out",
        "--base-url",
        endpoint.url,
        "--model",
        "small",
    )
    (result,) = cli_json("bench", "object_counting", *options, "--critic", "large")["benchmarks"]
    assert list(result["methods"]) == ["plain", "textgrad", "no_verifier", "verifier", "oracle", "critic_alone"]
    assert {body["model"] for body in endpoint.requests} == {"small", "large"}
    with (tmp_path / "out" / "object_counting" / "task.yaml").open("a") as stream:
        stream.write("# mine\n")
    assert "edited task" in cli("bench", "object_counting", *options, code=2).stderr


@pytest.mark.parametrize("name", ["toy_story", "algorithmic"])
def test_bench_dumps_as_many_generated_rows_as_asked(tmp_path, name):
    for count in (120, 300):
        cli("bench", name, "--dump", tmp_path / f"{count}.jsonl", "--rows", count)
    few, many = ((tmp_path / f"{count}.jsonl").read_text().splitlines() for count in (120, 300))
    assert len(many) == len(set(many)) == 300 and many[:120] == few


def test_bench_dumps_rows_and_asks_before_running_code(tmp_path):
    cli("bench", "toy_story", "--dump", tmp_path / "rows.jsonl", "--rows", 7)
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text().splitlines()]
    assert len(rows) == 7 and all(
        {"context", "question", "answer"} <= set(row) and "SQ:" not in row["context"] for row in rows
    )
    assert "--allow-code" in cli("bench", "code_optimization", "--out", tmp_path, code=2).stderr


@pytest.mark.parametrize("task", sorted(ROOT.glob("examples/*/task.yaml")), ids=lambda path: path.parent.name)
def test_each_example_compiles_and_exports(serve, tmp_path, task):
    endpoint = serve(lambda body: "other")
    shutil.copytree(task.parent, folder := tmp_path / "example", ignore=shutil.ignore_patterns("data"))
    read = burnish.read_task(folder / "task.yaml")
    if task.parent.name == "sql":
        if not (public := ROOT.parent / "shared" / "data" / "sql").is_dir():
            pytest.skip(f"{public} is absent")
        subprocess.run([sys.executable, folder / "convert.py", public], check=True)
    elif read.data.train:  # public rows, which the project does not hold
        if not (public := ROOT.parent / "shared" / "data" / task.parent.name).is_dir():
            pytest.skip(f"{public} is absent")
        (folder / "data").symlink_to(public)
        read = read.model_copy(
            update={"data": read.data.model_copy(update={"limit": Limit(train=2000, validation=30, test=40)})}
        )
    models = {"task": read.models["task"].model_copy(update={"base_url": endpoint.url})}
    result = burnish.compile(read.model_copy(update={"models": models}), tmp_path / "run")
    assert result["winner"]["id"] == ("classifier" if task.parent.name in ("banking77", "tickets") else "direct")
    assert burnish.export(tmp_path / "run", tmp_path / "program.py")["verified_rows"] > 0
