"""The whole job on SmolLM2-135M, in the embedded engine and behind a real llama-server, and Granite's tool calls."""

import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
import yaml

import burnish
from burnish.models.engine.weights import find_weights
from burnish.programs.methods import SelfRefine
from burnish.runtime.chat import calls_in
from burnish.runtime.errors import InputError
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask, as_task
from support.chats import TOOLS
from support.worlds import cli, cli_json

pytestmark = pytest.mark.real_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-4.0-350m"
FIVE_WORDS = Path(__file__).parents[2] / "examples" / "five_words"


def small_task(folder, **model):
    shutil.copytree(FIVE_WORDS, folder)
    task = yaml.safe_load((folder / "task.yaml").read_text())
    task["data"]["split"] = {"train": 4, "validation": 6, "test": 8}
    task["models"]["task"] = {"max_tokens": 24} | model
    task["models"] |= {"feedback": {"max_tokens": 12}, "optimizer": {"max_tokens": 12}}
    task["search"] |= {"iterations": [1], "k": [5], "feedback": ["actionable"], "samples": [2], "optimizers": []}
    (folder / "task.yaml").write_text(yaml.safe_dump(task))
    return folder / "task.yaml"


def assert_real(result, run):
    assert result["test"]["n"] == 8 and not result["spent"]["estimated"] and result["spent"]["calls"] > 20
    assert {"self_refine", "prorefine"} <= {item["program"] for item in result["candidates"]}
    rows = json.loads((run / "trajectories.json").read_text())["programs"][0]["rows"]
    used = [word in row["plain"]["answer"].lower() for row in rows for word in row["inputs"]["words"].split(", ")]
    assert sum(used) > len(used) / 4, "a model that was converted wrongly writes noise"


def test_a_compile_on_the_embedded_engine(tmp_path):
    task = small_task(tmp_path / "demo", model=f"local/{MODEL}")
    result = cli_json("compile", task, "--out", tmp_path / "run")
    assert_real(result, tmp_path / "run")
    again = cli("compile", task, "--out", tmp_path / "run", "--json")
    assert json.loads(again.stdout) == result and "Loading" not in again.stderr
    notes = cli_json("export", tmp_path / "run", "--out", tmp_path / "program.py")["notes"]
    assert notes[-1].endswith(f"llama-server -m {find_weights(MODEL, Path())}")


def test_granite_returns_tool_calls():
    try:
        find_weights(GRANITE, Path())
    except InputError as error:
        if "Cannot download" not in str(error):
            raise
        pytest.skip(str(error))
    model = burnish.lm(f"local/{GRANITE}", temperature=0, max_tokens=60, concurrency=1)
    asked = [{"role": "user", "content": "Look up order 7."}]
    said = burnish.Direct("chat", lms={"task": model})(messages=asked, tools=TOOLS)
    assert calls_in(said.reply) == [("look_up", {"order": 7})]


def test_a_loop_keeps_its_stream_of_the_embedded_engine_until_its_row_is_done(tmp_path):
    task = as_task(small_task(tmp_path / "demo", model=f"local/{MODEL}")).model_copy(update={"concurrency": 2})
    under_way, counts = set(), []

    def never_passes(inputs, outputs):
        under_way.add(inputs["words"])
        counts.append(len(under_way))
        return 0.0, "Write about something else."

    def loop(words):
        answer = SelfRefine(connected.plain, check=never_passes, iterations=1)(words=words)
        under_way.discard(words)
        return answer

    with connect(LoadedTask(task)) as connected:
        rows = connected.loaded.splits.test
        connected.evaluator(rows).table([loop], rows)
    assert len(counts) >= len(rows) and max(counts) <= 2


@pytest.fixture
def llama_server():
    program = shutil.which("llama-server")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama-server is not on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        program,
        "-m",
        find_weights(MODEL, Path()),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "4096",
        "-np",
        "4",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    assert server.poll() is None, "llama-server did not start"
                    time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_a_compile_and_its_export_on_llama_server(tmp_path, llama_server):
    task = small_task(tmp_path / "demo", model="smol", base_url=llama_server)
    assert_real(cli_json("compile", task, "--out", tmp_path / "run"), tmp_path / "run")
    cli("export", tmp_path / "run", "--out", tmp_path / "program.py")
    (tmp_path / "new.csv").write_text('words\n"cat, hat, sit, mat, red"\n')
    command = [
        sys.executable,
        "-I",
        "-S",
        tmp_path / "program.py",
        "--input",
        tmp_path / "new.csv",
        "--base-url",
        llama_server,
    ]
    assert "cat" in json.loads(subprocess.check_output(command))["sentence"].lower()


@pytest.mark.parametrize(
    ("sentence", "right"),
    [
        ("The farmer carried a basket and a ladder down to the river.", True),
        ("The farmer carried a basket all the way down to the river.", False),
        ("farmer, carry, basket, ladder, river", False),
        ("Here is a nice long one with farmer, carry, basket, ladder and river.", False),
        ("There is a farmer, a basket, a ladder and a river to carry.", False),
        ("The words are farmer, then carry, then basket, then ladder, then river.", False),
        ("The farmer carried a basket to the river. He also had a ladder.", False),
    ],
)
def test_the_five_words_metric_rejects_echoes(sentence, right):
    check = runpy.run_path(str(FIVE_WORDS / "checks.py"))["uses_all_words"]
    assert (check({"words": "farmer, carry, basket, ladder, river"}, {"sentence": sentence})[0] == 1) is right
