"""Every format either holds a user's prompt, nearest demos, lookup and a registered method, or says why not."""

import csv
import json

import prompty
import pytest

import burnish
from burnish.exports.templates import fill
from support.endpoint import ScriptedEndpoint
from support.exports import json_export, same_as_run
from support.worlds import cli, world, write_task

LABELS = [f"class{i}" for i in range(12)]
PROMPT = {
    "system": "  Route {{bank}} mail of {shop}. {{% no %}}\n\n Be brief. ",
    "user": "<{question}>{{{shop}}}\nIntent:",
}
NEW = [{"question": "more about ccccc {shop}", "shop": "A"}, {"question": "item 900 about fffff", "shop": "B"}]
NEAREST, NARROW, LOOP = "direct+nearest-shots4", "direct+nearest_labels-shots4", "self_refine-iterations1-generic-model"


@pytest.fixture(scope="module")
def routed(tmp_path_factory):
    def copies_last_demo(body):
        if body["messages"][0]["content"].startswith("Review"):
            return "Feedback: Hm.\nScore: 1"
        return next((turn["content"] for turn in body["messages"][::-1] if turn["role"] == "assistant"), "class0")

    folder = tmp_path_factory.mktemp("routed")
    search = {"programs": ["lookup", "self_refine"], "iterations": 1, "feedback": "generic", "threshold": [None]}
    search |= {"samples": 3, "optimizers": ["nearest"], "shots": 4}
    changes = {"signature": f"question, shop -> answer: Literal{LABELS}", "instruction": None, "prompt": PROMPT}
    with ScriptedEndpoint(copies_last_demo) as endpoint:
        task = write_task(folder, endpoint.url, check=False, search=search, sends_schema=True, **changes)
        rows = [(f"item {i} about {'abcdefghijkl'[i % 12] * 5}", "A", LABELS[i % 12]) for i in range(180)]
        with (folder / "rows.csv").open("w", newline="") as stream:
            csv.writer(stream).writerows([("question", "shop", "answer"), *rows])
        burnish.compile(task, folder / "run")
        yield folder / "run", endpoint


def test_every_format_sends_the_users_prompt_as_written_and_constrained(routed, serve, tmp_path, monkeypatch):
    run, endpoint = routed
    _, sent = same_as_run(run, endpoint, NEW[:1], tmp_path, "direct")
    assert [(turn["role"], turn["content"]) for turn in sent[0]["messages"]] == [
        (role, template.format(**NEW[0])) for role, template in PROMPT.items()
    ]
    form = sent[0]["response_format"]
    assert form["json_schema"]["schema"]["properties"]["answer"]["enum"] == LABELS

    draft = json_export(run, tmp_path, "direct")["roles"]["draft"]
    assert (fill(draft["messages"], NEW[0]), draft["settings"]["response_format"]) == (sent[0]["messages"], form)

    burnish.export(run, tmp_path / "p.md", format="markdown", candidate="direct")
    assert all(text in (tmp_path / "p.md").read_text() for text in ("mail of {{shop}}.", json.dumps(form)))

    burnish.export(run, tmp_path / "p.prompty", format="prompty", candidate="direct")
    agent = prompty.load(tmp_path / "p.prompty")
    assert [{"role": m.role, "content": m.parts[0].value} for m in prompty.prepare(agent, NEW[0])] == sent[0][
        "messages"
    ]
    assert agent.model.options.additional_properties["response_format"] == form
    assert (agent.model.connection.endpoint, agent.model.connection.api_key) == (endpoint.url, "none")


@pytest.mark.parametrize("candidate", [NEAREST, NARROW, LOOP, "lookup"])
def test_the_python_export_is_the_run(routed, tmp_path, candidate):
    answers, sent = same_as_run(*routed, NEW, tmp_path, candidate)
    assert candidate == LOOP or answers == [{"answer": "class2"}, {"answer": "class5"}]
    assert bool(sent) == (candidate != "lookup")


def test_json_holds_the_pool_and_the_place_of_a_querys_demos(routed, tmp_path):
    _, (body,) = same_as_run(*routed, NEW[:1], tmp_path, NEAREST)
    document = json_export(routed[0], tmp_path, NEAREST)
    draft, pool = document["roles"]["draft"], [row["messages"] for row in document["nearest"]["pool"]]
    place, turns = draft["nearest_at"], body["messages"]
    assert all(turns[place + 2 * i : place + 2 * i + 2] in pool for i in range(4))
    assert fill(draft["messages"], NEW[0]) == turns[:place] + turns[place + 8 :]

    burnish.export(routed[0], tmp_path / "p.md", format="markdown", candidate=NARROW)
    assert f"the 4 of {len(pool)} train rows that are nearest" in (tmp_path / "p.md").read_text()


@pytest.mark.parametrize(
    ("candidate", "kind", "why"),
    [
        (NEAREST, "prompty", "chooses its demos"),
        (NARROW, "json", "chooses the labels"),
        *(("lookup", kind, "calls no model") for kind in ("json", "markdown", "prompty")),
        ("direct", "dspy", "own module"),
    ],
)
def test_a_format_that_cannot_hold_a_program_says_which_can(routed, tmp_path, candidate, kind, why):
    with pytest.raises(burnish.InputError, match=f"{why}.*Use --format python"):
        burnish.export(routed[0], tmp_path / "p.json", format=kind, candidate=candidate)
    assert not list(tmp_path.iterdir())


PLUGIN = """
from __future__ import annotations
import re, typing, dspy
import burnish as b
from burnish import Program, Round as Draft, Step
from burnish.runtime.prompts import HISTORY
from wording import NUDGE
if typing.TYPE_CHECKING:
    from burnish import Job

def parse(text):  # the runtime has a name like this
    return re.fullmatch(r"code-\\d+", text)

def nudge(job: Job):
    first = yield Step("draft", job.inputs)
    second = first if parse(first.text) else (yield Step("draft", job.inputs, instruction=NUDGE))
    return b.Trajectory([Draft(second.text, second.outputs)], 0, "answered")

@b.register
class Nudge(Program):
    method, label, loop = "nudge", "a nudge", nudge

@b.register
class Inside(Program):
    method, label = "inside", "a loop in its class"

    @staticmethod
    def loop(job):
        return (yield from nudge(job))

@b.register
class Bound(Program):
    method, label = "bound", "a loop that needs burnish"

    def loop(job):
        assert b.Direct
        return (yield from nudge(job))
"""


def test_a_registered_method_is_exported_or_refused_by_name(serve, tmp_path):
    endpoint = serve(world(lambda seen: "Take care" in seen.system))
    search = {"programs": ["nudge", "inside", "bound"], "samples": 3, "optimizers": []}
    task = write_task(tmp_path, endpoint.url, rows=60, check=False, plugins="mine.py", search=search)
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "wording.py").write_text("NUDGE = 'Take care.'\n")
    cli("compile", task, "--out", run := tmp_path / "run")
    cli("export", run, "--out", tmp_path / "first" / "p.py", "--candidate", "nudge")
    for candidate in ("nudge", "inside"):
        answers, sent = same_as_run(run, endpoint, [{"question": "item 900"}], tmp_path / candidate, candidate)
        assert answers == [{"answer": "code-6300"}] and len(sent) == 2
    assert json_export(run, tmp_path, "bound")["program"] == "bound"
    with pytest.raises(burnish.InputError, match="method bound uses burnish's Direct"):
        burnish.export(run, tmp_path / "p.py", candidate="bound")


def test_a_pools_rows_lie_in_a_private_file_beside_the_export(serve, tmp_path):
    endpoint = serve(world(lambda seen: seen.demos > 0))
    search = {"programs": ["direct"], "optimizers": ["nearest"], "shots": [2]}
    burnish.compile(write_task(tmp_path, endpoint.url, rows=40, check=False, search=search), tmp_path / "run")
    for _ in range(2):  # the second replaces the first's files
        notes = burnish.export(tmp_path / "run", tmp_path / "p.py")["notes"]
    rows = tmp_path / "p_rows.json"
    assert "code-" in rows.read_text() and "code-" not in (tmp_path / "p.py").read_text()
    assert rows.stat().st_mode & 0o777 == 0o600 and "p_rows.json holds 8 of your rows" in notes[1]


def test_an_answer_that_was_cut_off_is_marked_by_run_and_by_the_export(serve, tmp_path):
    endpoint = serve(world(bool, task=lambda seen: seen.right + " and more" * 50 * (seen.item == 900)))
    search = {"programs": ["direct"], "optimizers": []}
    burnish.compile(write_task(tmp_path, endpoint.url, rows=40, check=False, search=search), tmp_path / "run")
    answers, _ = same_as_run(tmp_path / "run", endpoint, [{"question": "item 900"}, {"question": "item 901"}], tmp_path)
    assert [answer.get("_cut_off") for answer in answers] == [True, None]
