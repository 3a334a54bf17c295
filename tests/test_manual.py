"""The manual's commands, snippets and links work as printed. docs/python.md has a test of its own."""

import importlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

from burnish.cli import app
from burnish.evals import sandbox
from burnish.task.file import validate_task
from support.worlds import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.strip()]


def test_the_tutorial_runs_on_a_model_that_needs_demos(serve, tmp_path):
    labels = {}
    for line in (ROOT / "examples/demo/orders.jsonl").read_text().splitlines():
        labels[json.loads(line)["message"]] = json.dumps(json.loads(line)["order"])

    def script(body):
        return labels.get(body["messages"][-1]["content"], "bug") if len(body["messages"]) > 6 else "I cannot tell."

    url = serve(script).url
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("data"))
    for task in tmp_path.glob("examples/*/task.yaml"):
        task.write_text(re.sub(r"( +)model: local/.*", rf"\1model: sim\n\1base_url: {url}", task.read_text()))
    for program, *arguments in commands(ROOT / "docs/tutorial.md"):
        if program == "burnish":
            cli(*arguments, cwd=tmp_path)
        else:
            answers = subprocess.check_output([sys.executable, "-I", *arguments[:-1], url], cwd=tmp_path, text=True)
    assert json.loads((tmp_path / "runs/tickets/result.json").read_text())["winner"]["id"] == "classifier"
    assert json.loads((tmp_path / "runs/demo/result.json").read_text())["verdict"] == "improved"
    assert answers == cli("run", "runs/demo", "--input", "examples/demo/orders.jsonl", cwd=tmp_path).stdout
    assert [json.dumps(json.loads(line)["order"]) for line in answers.splitlines()] == list(labels.values())
    guessed, kept = (tmp_path / name / "order.schema.json" for name in (".", "examples/demo"))
    assert guessed.read_text() == kept.read_text()


@each_page
def test_every_command_has_the_options_shown_and_every_script_exists(page):
    group = typer.main.get_command(app)
    for program, *arguments in commands(page):
        if program == "burnish":
            group.commands[arguments[0]].make_context(arguments[0], [w for w in arguments[1:] if w[0] != "$"])
    assert [
        name for name in re.findall(r"python (\w+/[\w/]+\.py)", page.read_text()) if not (ROOT / name).exists()
    ] == []


@each_page
def test_every_piece_of_a_task_file_is_valid(page):
    for text in (text for text in blocks(page, "yaml") if "plugins" not in text):  # test_extending.py runs that one
        task = {"signature": "a -> b", "data": "rows.csv", "models": {"task": "small"}} | yaml.safe_load(text)
        assert validate_task(task, page.name, ROOT).signature == task["signature"]


@each_page
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], anchor


@pytest.mark.parametrize(
    ("name", "place", "printed"), [("data-files.md", 0, "'Body', 'Label']"), ("checks.md", -1, "Model-written code")]
)
def test_the_short_snippets_run(name, place, printed, monkeypatch, capsys):
    monkeypatch.chdir(ROOT / "examples" / "tickets")
    try:
        exec(blocks(ROOT / "docs" / name, "python")[place], {})
    finally:
        sandbox.allow_code(False)
    assert printed in capsys.readouterr().out


def test_the_deeper_public_names_exist():
    section = (ROOT / "docs/architecture.md").read_text().partition("## What is public")[2]
    rows = re.findall(r"^\| (`burnish.*?) \| (.*?) \|", section, re.MULTILINE)
    found = [
        getattr(importlib.import_module(module), name)
        for modules, names in rows
        for module in re.findall("`(.*?)`", modules)
        for name in re.findall("`(.*?)`", names)
    ]
    assert len(found) > 20 and all(map(callable, found))
