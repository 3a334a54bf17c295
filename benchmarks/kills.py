"""Kills at random moments, and failing requests, against an undisturbed run: python benchmarks/kills.py"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.endpoint import ScriptedEndpoint
from support.faults import Tripwire, bill_of, findings_of, finish, flaky, priced, start
from support.worlds import SMALL, two_hints, world, write_task

KILLS, CONCURRENCY, DELAY = 20, 8, 0.02
CAPS = {"calls": 300, "tokens": 6000, "usd": 0.02}


def compile_in(folder, endpoint, **changes):
    settings = {"search": SMALL, "concurrency": CONCURRENCY, "budget": {"usd": 100}} | changes
    task = write_task(folder, endpoint.url, models=priced(endpoint.url, timeout=2), **settings)
    return start("compile", task, "--out", folder / "run", "--json")


def timed(folder, script):
    with ScriptedEndpoint(script, DELAY) as endpoint:
        began = time.monotonic()
        result = finish(compile_in(folder, endpoint))
        return result, time.monotonic() - began, len(endpoint.requests)


def verdict(result, clean):
    expected = findings_of(clean)
    changed = [key for key, value in findings_of(result).items() if value != expected.get(key)]
    return f"**another result** ({', '.join(changed)})" if changed else "the same result"


def killed_often(folder, clean, draw):
    """Most kills come while calls are in flight, and the last few while the run is being saved."""
    wire, calls, landed = Tripwire(world(two_hints)), clean["spent"]["calls"], 0
    with ScriptedEndpoint(wire, DELAY) as endpoint:
        for _ in range(KILLS - 4):
            process = compile_in(folder, endpoint)
            wire.stop(process, draw.randint(1, 2 * calls // KILLS), signal.SIGKILL)
            landed += process.returncode == -9
        for name in ("candidates.json", "program.json", "study.part", "result.json"):
            process = compile_in(folder, endpoint)
            while process.poll() is None and not (folder / "run" / name).exists():
                time.sleep(0.001)
            try:
                process.wait(draw.uniform(0, 0.02))
            except subprocess.TimeoutExpired:
                process.kill()
            process.communicate()
            landed += process.returncode == -9
        result = finish(compile_in(folder, endpoint))
    again = endpoint.bill["calls"] - calls
    print(f"| {landed} kills, {CONCURRENCY} calls in flight | {verdict(result, clean)}; {again} calls paid again |")


def capped(folder, currency, draw):
    wire = Tripwire(world(two_hints))
    with ScriptedEndpoint(wire, DELAY) as endpoint:
        options = {"concurrency": 32, "budget": {currency: CAPS[currency]}}
        for _ in range(2):
            wire.stop(compile_in(folder, endpoint, **options), draw.randint(30, 80), signal.SIGKILL)
        process = compile_in(folder, endpoint, **options)
        process.communicate()
    end = {0: "a verdict", 3: "paused"}[process.returncode]
    print(f"| 2 kills, 32 threads, `{currency}: {CAPS[currency]}` | billed {bill_of(endpoint)[currency]:g}; {end} |")


def main(folder):
    draw = random.Random(0)
    clean, seconds, calls = timed(folder / "clean", world(two_hints))
    print(f"| Run | Outcome |\n|---|---|\n| Undisturbed | {clean['verdict']}; {calls} requests, {seconds:.1f} s |")
    result, seconds, calls = timed(folder / "flaky", flaky(world(two_hints), 0.2, stall=3))
    print(f"| 20% of requests fail | {verdict(result, clean)}; {calls} requests, {seconds:.1f} s |")
    killed_often(folder / "killed", clean, draw)
    for currency in CAPS:
        capped(folder / currency, currency, draw)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
