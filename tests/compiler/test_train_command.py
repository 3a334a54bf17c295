import csv
import json

import pytest
import typer
from typer.testing import CliRunner

import burnish
from burnish import train as training
from burnish.commands.papers import train
from burnish.evals import toy_story
from burnish.programs.trained import load_trained
from burnish.runtime.errors import InputError

torch = pytest.importorskip("torch")

app = typer.Typer()
app.command()(train)


@pytest.fixture(autouse=True)
def restore_threads():
    before = torch.get_num_threads()
    yield
    torch.set_num_threads(before)


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--threads", "1"], catch_exceptions=False).stdout


@pytest.fixture
def sheet(tmp_path):
    with (tmp_path / "rows.csv").open("w", newline="") as stream:
        rows = [[row["annotated"], row["question"], row["answer"]] for row in toy_story.rows("train", 8)]
        csv.writer(stream).writerows([["Annotated", "Question", "Answer"], *rows])
    return tmp_path / "rows.csv"


def test_it_trains_on_a_spreadsheet_and_a_second_call_trains_no_further(sheet, tmp_path):
    arguments = (sheet, "--tokens=500", "--mode=scratchpad", "--validation", sheet, "--out", tmp_path / "out")
    result = json.loads(run(*arguments, "--json"))
    assert (result["rows"], result["validation"]["n"]) == (8, 8)
    assert "Validation: " in run(*arguments)
    program = load_trained(tmp_path / "out")
    assert (program.mode, program.training["cpu_seconds"]) == ("scratchpad", result["cpu_seconds"])
    assert burnish.evaluate(tmp_path / "out", toy_story.rows("test", 3))["n"] == 3


def test_it_does_not_replace_another_program(sheet, tmp_path):
    (tmp_path / "program.json").write_text("{}")
    with pytest.raises(InputError, match="already holds a program"):
        run(sheet, "--out", tmp_path)
    assert (tmp_path / "program.json").read_text() == "{}"


def test_the_table_has_the_published_rows_and_is_measured_once(tmp_path, monkeypatch):
    arguments = ("--table=toy_story", "--tokens=1", "--train-rows=60", "--test-rows=2", "--out", tmp_path)
    table = json.loads(run(*arguments, "--json"))
    assert table["columns"] == ["3-hop", "4-hop"]
    assert [cell["n"] for cell in table["cells"]] == [2] * 12
    assert [model["recipe"]["tokens"] for model in table["models"].values()] == [1] * 4

    monkeypatch.delattr(training, "correct")
    assert [line.split("|")[1].strip() for line in run(*arguments).splitlines()[2:]] == [
        "Vanilla",
        "Scratchpad",
        "Self-Questioning",
        "with 25% supervision",
        "gold notes at test",
        "notes forbidden at test",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs ROWS or --table"),
        (["--table", "chess"], "Choose from: algorithmic, toy_story"),
        (["--table", "toy_story", "--mode", "vanilla"], "Drop --mode"),
        (["--table", "toy_story", "--supervision", "0.25"], "such as 25"),
        (["rows.csv", "--supervision", "25,50"], "go with --table"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(*arguments, "--out", tmp_path)
