"""How fast an exported file starts, and what it adds to a call. The model is simulated, and answers at once.

python benchmarks/export_speed.py
"""

import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import burnish

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.endpoint import ScriptedEndpoint
from support.worlds import SMALL, two_hints, world, write_task


def milliseconds(work, times):
    found = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        found.append(1000 * (time.perf_counter() - began))
    return median(found)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ScriptedEndpoint(world(two_hints)) as endpoint:
        folder = Path(scratch)
        burnish.compile(write_task(folder, endpoint.url, search=SMALL), folder / "run")
        burnish.export(folder / "run", folder / "program.py")
        load = [sys.executable, "-I", "-c", f"import sys; sys.path.append({scratch!r}); import program"]
        imported = milliseconds(lambda: subprocess.check_output(load), 21)
        start = milliseconds(
            lambda: subprocess.check_output([sys.executable, "-I", folder / "program.py", "--help"]), 21
        )
        run = runpy.run_path(str(folder / "program.py"))["run"]
        calls = []
        query = milliseconds(
            lambda: run(question="item 1", complete=lambda **_: calls.append(1) or str(len(calls))), 2000
        )
    print(f"Start, interpreter included: {imported:.0f} ms imported, {start:.0f} ms as a script")
    print(f"Added to each model call: {query / (len(calls) / 2000):.3f} ms")
