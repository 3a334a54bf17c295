"""Every command uses what passed the test: the winner if it did, and else the baseline."""

import json
import logging
import runpy
import shutil

import pytest

import burnish
from burnish.answers import answer_rows
from burnish.serve.service import open_service
from support.endpoint import ScriptedEndpoint
from support.worlds import world, write_task

NEW = [{"question": "item 2000", "answer": "code-14000"}]
RIGHT = {"answer": "code-14000"}


def task_in(folder, url, **changes):
    """Demos help below item 1,000, where the validation rows are, and do harm from there on."""
    parts = {"train": range(10), "validation": range(100, 130), "test": range(1000, 1020)}
    for name, items in parts.items():
        (folder / f"{name}.csv").write_text("question,answer\n" + "".join(f"item {i},code-{i * 7}\n" for i in items))
    keys = {"data": {name: f"{name}.csv" for name in parts}, "search": {"programs": "direct", "optimizers": "labelled"}}
    return write_task(folder, url, check=False, **keys | changes)


@pytest.fixture(scope="module")
def worse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worse")
    with ScriptedEndpoint(world(lambda seen: bool(seen.demos) == (seen.item < 1000))) as endpoint:
        result = burnish.compile(task_in(folder, endpoint.url), folder / "run")
        assert (result["verdict"], result["recommended"]) == ("worse", "direct")
        yield folder / "run", endpoint.url, result


@pytest.fixture(params=["format 3", "format 2"])
def run(request, worse, tmp_path):
    """Format 2 named no recommended program, and had the winner in program.json."""
    run, _, result = worse
    if request.param == "format 3":
        return run
    old = shutil.copytree(run.parent, tmp_path / "project") / "run"
    winner = json.loads((old / "candidates.json").read_text())["candidates"][result["winner"]["id"]]["program"]
    (old / "program.json").write_text(json.dumps(winner | {"format": 2}))
    stored = {key: value for key, value in result.items() if key not in ("recommended", "findings")}
    (old / "result.json").write_text(json.dumps(stored | {"format": 2}))
    return old


def test_after_worse_every_command_uses_the_baseline_and_says_so(run, worse, tmp_path, caplog):
    lm = burnish.lm("sim", base_url=worse[1])

    def served():
        with open_service(run, concurrency=1) as service:
            return service.answer({"question": "item 2000"}).outputs == RIGHT

    def exported():
        burnish.export(run, tmp_path / "p.py")
        return runpy.run_path(str(tmp_path / "p.py"))["run"](question="item 2000") == RIGHT

    for is_right in (
        lambda: list(answer_rows(run, NEW)) == [RIGHT],
        lambda: burnish.evaluate(run, NEW)["score"] == 1,
        lambda: burnish.load(run, lm=lm)(question="item 2000").answer == RIGHT["answer"],
        lambda: burnish.ablate(run, ["samples"], tmp_path / "cells", split="test", rows=2)["baseline"]["score"] == 1,
        served,
        exported,
    ):
        caplog.clear()
        with caplog.at_level(logging.INFO, "burnish"):
            assert is_right()
        assert caplog.text.count("Using the baseline, direct, since the verdict is worse") == 1
    assert burnish.load(run / "program.json", lm=lm)(question="item 2000").answer == RIGHT["answer"]
    assert burnish.evaluate(run, NEW, candidate="winner")["score"] == 0


def test_a_lone_program_file_is_the_recommended_program(worse, tmp_path):
    program = burnish.load(shutil.copy(worse[0] / "program.json", tmp_path), lm=burnish.lm("sim", base_url=worse[1]))
    assert program(question="item 2000").answer == RIGHT["answer"]


def test_a_task_that_names_the_run_as_its_baseline_gets_what_it_recommends(run, worse, tmp_path):
    task = task_in(tmp_path, worse[1], baseline=str(run), search={"programs": "direct", "optimizers": []})
    assert burnish.compile(task, tmp_path / "next")["test"]["baseline"] == 1
