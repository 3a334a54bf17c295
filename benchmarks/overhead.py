"""What burnish adds to a model call, beside a bare `dspy.Predict`: python benchmarks/overhead.py"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.endpoint import ScriptedEndpoint
from support.worlds import cli, two_hints, world, write_task

CALLS, ROUNDS, WIDE, DELAY = 400, 5, 64, 0.2


@contextlib.contextmanager
def served_elsewhere(delay=0.0):
    """The URL of an endpoint in a process of its own, so that its work is not counted as ours."""
    server = subprocess.Popen(
        [sys.executable, __file__, "serve", str(delay)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    with server:
        yield server.stdout.readline().strip()


def serve(delay):
    reply = json.dumps({"answer": "code-7"})

    def script(body):
        endpoint.requests.clear()
        endpoint.headers.clear()
        system = body["messages"][0]["content"]
        return "<answer>code-7</answer>" if "<answer>" in system else reply if "JSON" in system else "code-7"

    with ScriptedEndpoint(script, delay) as endpoint:
        print(endpoint.url, flush=True)
        sys.stdin.read()


def time_per_call(folder):
    import dspy

    import burnish
    from burnish.task.connected import connect
    from burnish.task.loaded import LoadedTask

    with served_elsewhere() as url:
        loaded = LoadedTask(burnish.read_task(write_task(folder, url, budget={"calls": 10**6})))
        with connect(loaded, folder / "ledger.sqlite") as connected:
            bare = dspy.Predict("question -> answer")
            bare.lm = dspy.LM("openai/sim", api_base=url, api_key="none", model_type="chat", cache=False)
            programs = {"burnish, with its ledger on disk": connected.plain, "bare `dspy.Predict`": bare}
            seconds = {name: [] for name in programs}
            for turn in range(ROUNDS + 1):
                for name, program in programs.items():
                    began = time.process_time()
                    for index in range(CALLS):
                        assert program(question=f"item {turn}-{index}").answer == "code-7"
                    seconds[name].append((time.process_time() - began) / CALLS)
    for name, found in seconds.items():  # the first turn warms up
        print(f"| CPU time a call: {name} | {statistics.median(found[1:]) * 1000:.2f} ms |")


def throughput(folder):
    import burnish
    from burnish.task.connected import connect
    from burnish.task.loaded import LoadedTask

    with served_elsewhere(DELAY) as url:
        loaded = LoadedTask(burnish.read_task(write_task(folder, url, rows=25 * WIDE, concurrency=WIDE)))
        rows = [row for rows in loaded.splits.named().values() for row in rows]
        with connect(loaded, folder / "ledger.sqlite") as connected:
            evaluator, program = connected.evaluator(rows), connected.plain
            began = time.monotonic()
            evaluator.table([program], rows)
            rate = len(rows) / (time.monotonic() - began)
    print(f"| {WIDE} concurrent calls at 200 ms | {rate:.0f} calls a second, {rate * DELAY / WIDE:.0%} of the ideal |")


def wall(*arguments):
    began = time.monotonic()
    cli(*arguments)
    return time.monotonic() - began


def start_up(folder):
    print(f"| `burnish --help` | {statistics.median(wall('--help') for _ in range(7)):.2f} s |")
    with ScriptedEndpoint(world(two_hints)) as endpoint:
        arguments = ("compile", write_task(folder, endpoint.url), "--out", folder / "run")
        first, calls = wall(*arguments), len(endpoint.requests)
        again, more = wall(*arguments), len(endpoint.requests) - calls
    print(f"| The default search on 150 rows, instant endpoint | {first:.1f} s, {calls:,} calls |")
    print(f"| That finished compile, run again | {again:.1f} s, {more} calls |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        serve(float(sys.argv[2]))
    else:
        print("| Measure | Result |\n|---|---|")
        for measure in (time_per_call, throughput, start_up):
            with tempfile.TemporaryDirectory() as name:
                measure(Path(name))
