"""A task's own code exits, hangs or writes to standard output."""

import contextlib
import json
import logging
import threading
import time

import dspy
import pytest

import burnish
from burnish.evals import watchdog
from support.worlds import cli, world, write_task

KNOWS = world(lambda seen: True)


def task_with(folder, url, code, **changes):
    task = write_task(folder, url, rows=15, **changes)
    (folder / "mine.py").write_text(code)
    return task


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"metric": "mine.py:quits"}, "", "the metric raised SystemExit"),
        ({"metric": "check", "check": False}, "0", "the check raised SystemExit"),
    ],
)
def test_sys_exit_is_an_error_and_never_a_pass(serve, tmp_path, changes, code, words):
    task = task_with(tmp_path, serve(KNOWS).url, f"import sys\ndef quits(a, b):\n    sys.exit({code})\n", **changes)
    task.write_text(task.read_text() + "check: mine.py:quits\n" * (changes["metric"] == "check"))
    done = cli("eval", task, "--fail-under", 0.9, code=2)
    assert words in done.stderr and "rows.csv:" in done.stderr and "mine.py:3" in done.stderr


def test_sys_exit_anywhere_else_is_an_error_too():
    from burnish.commands.common import working

    with pytest.raises(burnish.InputError, match=r"test_user_code.py:\d+ called sys.exit\(0\)"), working():
        raise SystemExit(0)


NOISY = """
import atexit, os, subprocess, sys
atexit.register(print, "at exit")

def noisy(example, prediction):
    subprocess.run(["echo", "from a child"], check=True)
    os.write(1, b"from C")
    print("held back", file=sys.__stdout__)
    return 1.0
"""


def test_only_the_result_reaches_standard_output(serve, tmp_path):
    done = cli("eval", task_with(tmp_path, serve(KNOWS).url, NOISY, metric="mine.py:noisy"), "--json")
    assert json.loads(done.stdout)["score"] == 1
    assert all(text in done.stderr for text in ("from a child", "from C", "held back", "at exit"))


@contextlib.contextmanager
def first_warning():
    """An event that is set at a warning of stuck code, and the list of those."""
    warned, messages, handler = threading.Event(), [], logging.Handler()

    def emit(record):
        if "has not returned" in record.getMessage():
            messages.append(record.getMessage())
            warned.set()

    handler.emit = emit
    logging.getLogger("burnish").addHandler(handler)
    try:
        yield warned, messages
    finally:
        logging.getLogger("burnish").removeHandler(handler)


@pytest.mark.parametrize("culprit", ["metric", "check"])
def test_code_that_hangs_is_named_with_its_row_and_line(serve, tmp_path, monkeypatch, culprit):
    monkeypatch.setattr(watchdog, "PATIENCE", 0.5)
    url = serve(KNOWS).url
    write_task(tmp_path, url, rows=15)

    def hangs(given, _):
        return given["question"] != "item 3" or warned.wait(30)

    code = {"metric": hangs} if culprit == "metric" else {"metric": "check", "check": hangs}
    models = {"task": {"model": "sim", "base_url": url}}
    task = burnish.Task(signature="question -> answer", data=str(tmp_path / "rows.csv"), models=models, **code)
    with first_warning() as (warned, messages):
        assert burnish.evaluate(task, tmp_path / "rows.csv")["score"] == 1
    line = hangs.__code__.co_firstlineno + 1
    assert any(f"rows.csv:5: the {culprit} has" in text and f"test_user_code.py:{line}." in text for text in messages)


def test_waiting_for_a_model_is_no_hang(serve):
    called, answer, dog = threading.Event(), threading.Event(), watchdog.Watchdog()
    lm = burnish.lm("sim", base_url=serve(lambda body: called.set() or (answer.wait(30) and "Yes")).url)

    def judge():
        with dog.on(dspy.Example(question="?").with_inputs("question"), "metric"):
            lm("Is it right?")

    (thread := threading.Thread(target=judge)).start()
    with first_warning() as (_, messages):
        assert called.wait(30)
        time.sleep(0.01)
        dog.name_stuck(0)
        answer.set()
        thread.join()
    assert not messages
