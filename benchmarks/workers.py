"""One worker against four, on a real PostgreSQL and a slow endpoint: python benchmarks/workers.py [SECONDS A CALL]"""

import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.endpoint import ScriptedEndpoint
from support.faults import Tripwire, findings_of, finish, start
from support.postgres import find_programs, postgres
from support.worlds import SMALL, two_hints, world, write_task

CONCURRENCY = 2


def compile_with(workers, folder, storage, delay, kill=False, **changes):
    """The result, the calls served, and the seconds from the first request to the last reply and in all."""
    script, moments = world(two_hints), []

    def timed(body):
        moments.append(time.monotonic())
        return script(body)

    wire = Tripwire(timed)
    with ScriptedEndpoint(wire, delay) as endpoint:
        task = write_task(folder, endpoint.url, search=SMALL, concurrency=CONCURRENCY, **changes)
        began = time.monotonic()
        lead = start("compile", task, "--out", folder / "run", "--storage", storage, "--json")
        helpers = [start("worker", task, "--storage", storage, "--json") for _ in range(workers - 1)]
        if kill:
            wire.stop(helpers.pop(), 150, signal.SIGKILL)
        result, *_ = map(finish, [lead, *helpers])
        return result, endpoint.bill["calls"], moments[-1] + delay - moments[0], time.monotonic() - began


def main(folder, new_database, delay):
    print("| Workers | Calls served | Calling | In all | Result |\n|---|---|---|---|---|")
    alone, calls, calling, whole = compile_with(1, folder / "one", new_database(), delay)
    print(f"| 1 | {calls} | {calling:.0f} s | {whole:.0f} s | {alone['verdict']} |", flush=True)
    for name, options in {
        "4": {},
        "4, one killed": {"kill": True},
        "4, one killed, `calls: 300`": {"kill": True, "budget": {"calls": 300}},
    }.items():
        result, calls, *seconds = compile_with(4, folder / str(len(name)), new_database(), delay, **options)
        times = [f"{ours:.0f} s" for ours in seconds]
        if "budget" not in options:
            times = [f"{ours:.0f} s ({one / ours:.1f}×)" for ours, one in zip(seconds, (calling, whole), strict=True)]
        same = "the same" if findings_of(result) == findings_of(alone) else result["verdict"]
        print(f"| {name} | {calls} | {' | '.join(times)} | {same} |", flush=True)


if __name__ == "__main__":
    programs = find_programs() or sys.exit("This needs PostgreSQL's server: apt-get install postgresql.")
    with tempfile.TemporaryDirectory() as name, postgres(programs) as make:
        main(Path(name), make, float(sys.argv[1]) if sys.argv[1:] else 0.7)
