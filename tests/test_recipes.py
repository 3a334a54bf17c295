"""docs/recipes.md, run from top to bottom on a simulated model that is right only with demos or feedback."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.endpoint import ScriptedEndpoint
from support.served import Served
from support.worlds import cli

ROOT = Path(__file__).parents[1]
RECIPES = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/recipes.md").read_text(), re.M | re.S))
ORDERS = {
    row["message"]: row["order"]
    for row in map(json.loads, (ROOT / "examples/demo/orders.jsonl").read_text().splitlines())
}
LABELS = {
    row["Body"]: row["Label"]
    for row in csv.DictReader((ROOT / "examples/tickets/tickets.csv").read_text().splitlines())
}


def script(body):
    said = [message["content"] for message in body["messages"]]
    able = len(said) > 2 or body["model"] == "my-large-model"
    for text in reversed(said):
        if order := next((order for message, order in ORDERS.items() if message in text), None):
            return json.dumps(order if able else order | {"city": "Atlantis"})
        if able and (label := LABELS.get(text.partition(": ")[2])):
            return label
        if able and (words := re.search(r"(?:\w+, ){4}\w+", text)):
            return "One day {} had to {} with {} near {} by {}.".format(*words[0].split(", "))
    return "bug"


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """The folder after every recipe, and what each command printed."""
    folder, printed = tmp_path_factory.mktemp("clone"), {}
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("data"))
    with ScriptedEndpoint(script) as endpoint:
        for name, text in RECIPES.items():
            for task in re.findall(r"```yaml\n(.*?)```", text, re.S):
                (folder / "task.yaml").write_text(task.replace("http://127.0.0.1:8080/v1", endpoint.url))
            for program, *arguments in map(shlex.split, re.search(r"```sh\n(.*?)```", text, re.S)[1].splitlines()):
                if program == "python":
                    said = subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)
                elif arguments[0] == "serve":
                    with Served(*arguments[1:], cwd=folder) as server:
                        said = server.send("/run", {"message": next(iter(ORDERS))}).body
                else:
                    said = cli(*arguments, cwd=folder).stdout
                printed[name, arguments[0]] = said
    return folder, printed


def result(followed, run):
    return json.loads((followed[0] / "runs" / run / "result.json").read_text())


def test_beat_my_prompt(followed):
    assert "You sort support tickets." in followed[1]["Beat my prompt", "check"]
    assert result(followed, "mine")["verdict"] == "improved" and "def run(" in (followed[0] / "mine.py").read_text()


def test_classify(followed):
    found = result(followed, "classes")
    assert found["verdict"] == "improved" and "classifier" in {item["id"] for item in found["candidates"]}
    assert "recall" in followed[1]["Classify", "compile"]


def test_extract(followed):
    assert result(followed, "orders")["verdict"] == "improved"
    assert [json.loads(line)["order"] for line in followed[1]["Extract", "run"].splitlines()] == list(ORDERS.values())


def test_use_a_cheaper_model(followed):
    found = result(followed, "cheaper")
    assert found["verdict"] == "as_good" and found["test"]["cost_ratio"] < 0.5


def test_move_off_a_model_that_is_being_retired(followed):
    found = result(followed, "moved")
    assert found["verdict"] == "as_good" and found["winner"]["models"] == ["successor"]


def test_no_labels(followed):
    assert (
        result(followed, "sentences")["verdict"] == "improved" and "One day" in (followed[0] / "blind.csv").read_text()
    )


def test_ablate(followed):
    assert len(list((followed[0] / "runs/sentences/ablations").iterdir())) == 2


def test_deploy(followed):
    folder, printed = followed
    assert printed["Deploy", "orders.py"] == printed["Extract", "run"]
    assert printed["Deploy", "serve"] == {"order": next(iter(ORDERS.values()))}
    assert len((folder / "traffic.jsonl").read_text().splitlines()) == 1
