"""Images and histories in a data file, through `init`, a compile, `run`, the export and the server."""

import base64
import csv
import json

import pytest

import burnish
from burnish.init import write_task as init
from burnish.serve.inputs import InputReader
from burnish.task.loaded import LoadedTask
from support.exports import run_bare, same_as_run, write_rows
from support.worlds import write_task

ONE_CALL = {"programs": "direct", "optimizers": [], "samples": 2}
TURNS = [{"role": "user", "content": "Question: Hello?"}, {"role": "assistant", "content": "Hi."}]


def photo(number):
    data = base64.b64encode(b"PNG%d" % number).decode()
    return f"data:image/png;base64,{data}" if number % 2 else f"http://127.0.0.1:9/{number}.png"


def test_an_image_in_a_file_is_its_url_and_goes_out_as_an_image(serve, tmp_path):
    endpoint = serve(lambda body: "cat")
    rows = [{"photo": photo(i), "question": f"what is in picture {i}", "answer": f"cat {i}"} for i in range(20)]
    init(write_rows(tmp_path / "rows.jsonl", rows), task := tmp_path / "task.yaml", model="m", base_url=endpoint.url)
    task.write_text(f"{task.read_text()}search: {json.dumps(ONE_CALL)}\n")
    burnish.compile(task, tmp_path / "run")
    _, sent = same_as_run(tmp_path / "run", endpoint, rows[:2], tmp_path)
    assert {body["messages"][-1]["content"][0]["image_url"]["url"] for body in sent} == {photo(0), photo(1)}
    assert "data:image/png" not in (tmp_path / "run" / "report.html").read_text()
    assert InputReader(LoadedTask(burnish.read_task(task)).signature).read(json.dumps(rows[1]))["photo"].url == photo(1)

    write_rows(tmp_path / "rows.jsonl", [row | {"photo": "cat.png"} for row in rows])
    with pytest.raises(burnish.InputError, match=r"rows.jsonl:1: .* photo takes: a URL, or a data: URL"):
        burnish.evaluate(task)


def test_a_history_is_earlier_rows_or_turns_in_any_file(serve, tmp_path):
    endpoint, pairs = serve(lambda body: "yes"), [{"question": "Hello?", "answer": "Hi."}]
    rows = [{"history": pairs, "question": f"item {i}", "answer": "yes"} for i in range(20)]
    signature = "history: dspy.History, question -> answer"
    burnish.compile(
        write_task(tmp_path, endpoint.url, check=False, signature=signature, data=rows, search=ONE_CALL),
        run := tmp_path / "run",
    )
    new = [{"history": history, "question": "And?"} for history in (pairs, {"messages": pairs}, TURNS)]
    _, [sent] = same_as_run(run, endpoint, new, tmp_path)
    assert sent["messages"][1:3] == TURNS

    with (tmp_path / "new.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("history", "question"), (json.dumps(pairs), "And?")])
    assert run_bare(tmp_path / "p.py", "--input", tmp_path / "new.csv").returncode == 0
    assert endpoint.requests[-1] == sent
    with pytest.raises(burnish.InputError, match="Each entry of a history must hold the inputs and answer"):
        burnish.evaluate(run, [{"history": [{"said": "Hello?"}], "question": "And?", "answer": "yes"}])
