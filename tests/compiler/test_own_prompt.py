"""Beating the user's own prompt: `prompt:`, nearest demos and the classifier, through the real commands."""

import csv
import json

import pytest

import burnish
from burnish.check import preflight
from support.worlds import SMALL, Seen, cli, cli_json, world, write_task

PROMPT = {"system": "You give codes.  {{Really}}", "user": "Question: {question}\nCode:"}
NO_LOOPS = {"programs": ["direct"], "samples": [3]}


def with_prompt(folder, url, prompt=PROMPT, **changes):
    return write_task(folder, url, instruction=None, prompt=prompt, **changes)


def test_the_baseline_is_the_users_prompt_byte_for_byte_and_every_program_builds_on_it(serve, tmp_path):
    endpoint = serve(world(lambda seen: bool(seen.feedback)))
    search = SMALL | {"history": [None]}  # without the draft, the feedback joins the question
    result = burnish.compile(with_prompt(tmp_path, endpoint.url, search=search), tmp_path / "run")

    assert result["verdict"] == "improved" and result["winner"]["program"] == "self_refine"
    for body in endpoint.requests:
        assert body["messages"][:2] == [
            {"role": "system", "content": "You give codes.  {Really}"},
            {"role": "user", "content": f"Question: item {Seen(body).item}\nCode:"},
        ]


def test_a_prompt_goes_out_with_no_schema_and_no_cap_and_the_schema_is_a_candidate(serve, tmp_path):
    def script(body):
        right = ["yes", "no"][Seen(body).item % 2]
        return json.dumps({"answer": right}) if "response_format" in body else "Hard to say."

    endpoint, rows = serve(script), [{"question": f"item {i}", "answer": ["yes", "no"][i % 2]} for i in range(40)]
    keys = {"signature": "question -> answer: Literal['yes', 'no']", "data": rows, "check": False}
    keys |= {"models": {"task": {"model": "sim", "base_url": endpoint.url}}, "search": NO_LOOPS | {"optimizers": []}}
    task = with_prompt(tmp_path, endpoint.url, **keys)
    printed = preflight(task)["request"]
    result = burnish.compile(task, tmp_path / "run")
    assert printed in endpoint.requests and printed.keys() == {"model", "messages", "temperature"}
    assert (result["verdict"], result["recommended"]) == ("improved", "direct+schema")
    assert result["advice"].startswith("All of the gain comes from sending the answer's schema")


def test_a_run_keeps_its_prompty_file(serve, tmp_path):
    endpoint = serve(world(lambda seen: True))
    task = with_prompt(tmp_path, endpoint.url, "own.prompty", search=SMALL)
    (tmp_path / "own.prompty").write_text("system:\nYou give codes.\n\nuser:\nQuestion: {{question}}\n")
    burnish.compile(task, tmp_path / "run")
    (tmp_path / "own.prompty").unlink()
    assert burnish.evaluate(tmp_path / "run")["score"] == 1
    assert endpoint.requests[-1]["messages"][0]["content"] == "You give codes."


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"instruction": None, "prompt": {"user": "{questoin}"}}, 'placeholder "questoin"'),
        ({"instruction": None, "prompt": {"sytem": "x"}}, "sytem"),
        ({"instruction": "Answer {question}."}, "has {question}"),
    ],
)
def test_check_catches_a_placeholder_that_nothing_fills(tmp_path, changes, words):
    assert words in cli("check", write_task(tmp_path, "http://127.0.0.1:9/v1", **changes), code=2).stderr


def test_an_ablation_compares_prompts(serve, tmp_path):
    endpoint = serve(world(lambda seen: "carefully" in seen.system))
    task = with_prompt(tmp_path, endpoint.url)
    (tmp_path / "other.prompty").write_text("system:\nThink carefully.\nuser:\nQuestion: {{question}}\n")
    arguments = ("--vary", "prompt", "--set", "prompt=task,other.prompty", "--out", tmp_path / "out")
    cells = cli_json("ablate", task, *arguments)["cells"]
    assert [(cell["settings"]["prompt"], cell["score"]) for cell in cells] == [("task", 0), ("other.prompty", 1)]


def write_topics(folder, url, classes=12, **changes):
    """Row "item 14 about topic2" has the answer "class2"."""
    task = write_task(folder, url, check=False, metric="choice", **changes)
    rows = [(f"item {i} about {'abcdefghijkl'[i % classes] * 5}", f"class{i % classes}") for i in range(300)]
    with (folder / "rows.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("question", "answer"), *rows])
    return task


def copies_last_demo(body):
    answers = [message["content"] for message in body["messages"] if message["role"] == "assistant"]
    return answers[-1] if answers else "class0"


def test_nearest_demos_win_where_fixed_ones_cannot_and_the_pool_is_stored_once(serve, tmp_path):
    endpoint = serve(copies_last_demo)
    result = burnish.compile(write_topics(tmp_path, endpoint.url, search=NO_LOOPS), tmp_path / "run")

    assert result["verdict"] == "improved" and result["test"]["winner"] == 1
    assert result["winner"]["optimizer"].startswith("nearest") and result["winner"]["shots"] == 4
    assert {"nearest", "nearest_labels", "labelled"} <= {item["optimizer"] for item in result["candidates"]}
    assert len(json.loads((tmp_path / "run" / "candidates.json").read_text())["pools"]) == 1
    assert burnish.evaluate(tmp_path / "run", candidate="direct+nearest-shots8")["score"] == 1


def test_when_the_classifier_wins_the_summary_says_that_no_model_is_needed(serve, tmp_path):
    task = write_topics(tmp_path, serve(copies_last_demo).url)
    summary = cli("compile", task, "--out", tmp_path / "run").stdout
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert (result["winner"]["id"], result["winner"]["models"], result["test"]["cost_ratio"]) == ("classifier", [], 0)
    assert "calls no model" in summary


def test_mended_drafts_fill_the_pool_of_rows_without_labels(serve, tmp_path):
    endpoint = serve(world(lambda seen: bool(seen.feedback) or seen.demos >= 4))
    task = write_task(tmp_path, endpoint.url, metric="check", search=NO_LOOPS | {"optimizers": ["nearest"]})
    (tmp_path / "rows.csv").write_text("question\n" + "".join(f"item {i}\n" for i in range(150)))
    result = burnish.compile(task, tmp_path / "run")

    assert (result["winner"]["id"], result["test"]["winner"]) == ("direct+nearest-shots4", 1)
    pool = json.loads((tmp_path / "run" / "program.json").read_text())["prompts"]["draft"]["pool"]["rows"]
    assert pool and all(row["answer"] == f"code-{int(row['question'].split()[1]) * 7}" for row in pool)
