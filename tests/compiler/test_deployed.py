"""A task whose `baseline` is an earlier run."""

import json

import pytest

import burnish
from burnish.check import preflight
from support.endpoint import ScriptedEndpoint
from support.worlds import CHECK, SMALL, two_hints, world, write_task


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    with ScriptedEndpoint(world(two_hints)) as endpoint:
        first = burnish.compile(write_task(folder, endpoint.url, rows=80, search=SMALL), folder / "first")
        assert (first["verdict"], first["test"]["winner"]) == ("improved", 1)
        yield folder, endpoint.url


def test_a_gain_over_the_plain_program_is_none_over_what_is_deployed(deployed):
    folder, url = deployed
    task = write_task(folder, url, rows=80, search=SMALL | {"iterations": [1, 2]}, baseline="first", instruction="New.")
    (folder / "checks.py").write_text(CHECK + "# changed\n")
    result = burnish.compile(task, folder / "second")
    assert (result["baseline"], result["test"]["baseline"], result["test"]["difference"]) == ("deployed", 1, 0)
    assert result["verdict"] == "inconclusive" and "plain" not in result["advice"]
    assert "check's file has changed" in str(result["warnings"])
    assert "Recommended: the baseline (deployed)" in (folder / "second" / "report.html").read_text()
    kept = json.loads((folder / "second" / "candidates.json").read_text())["candidates"]["deployed"]["program"]
    assert kept["prompts"] == json.loads((folder / "first" / "program.json").read_text())["prompts"]
    assert burnish.evaluate(folder / "second", candidate="deployed")["score"] == 1


def test_a_deployed_program_that_stays_can_be_the_next_baseline(deployed, tmp_path):
    folder, url = deployed
    search = {"programs": "direct", "optimizers": []}
    plain = preflight(write_task(folder, url, rows=80, search=search))["bound"]["calls"]
    for baseline, out in (("first", "third"), ("third", "fourth")):
        task = write_task(folder, url, rows=80, search=search, baseline=baseline)
        result = burnish.compile(task, folder / out)
        assert (result["verdict"], result["winner"]["id"], result["test"]["winner"]) == ("baseline_kept", "deployed", 1)
    assert preflight(task)["bound"]["calls"] > plain
    burnish.export(folder / "fourth", tmp_path / "program.py")


@pytest.mark.parametrize(
    ("changes", "out", "message"),
    [
        ({"baseline": "nothing"}, "new", r"task.yaml:\d+: baseline: there is no finished run at nothing"),
        ({}, "first", "is the run that this compile would replace"),
        ({"signature": "question -> answer, why"}, "new", "was compiled for the signature"),
        ({"check": False}, "new", r"baseline uses a check"),
        ({"model": "other"}, "new", "runs sim as its task model, and this task has other"),
    ],
)
def test_a_baseline_that_would_not_be_what_is_deployed_is_refused(deployed, changes, out, message):
    (folder, url), changes = deployed, {"baseline": "first"} | changes
    models = {"task": {"model": changes.pop("model", "sim"), "base_url": url}}
    with pytest.raises(burnish.InputError, match=message):
        burnish.compile(write_task(folder, url, rows=80, models=models, **changes), folder / out)
