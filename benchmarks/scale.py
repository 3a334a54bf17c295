"""Time and memory of `burnish eval` as the rows grow: python benchmarks/scale.py [ROWS ...]"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from overhead import served_elsewhere

from support.worlds import command, write_task


def measure(folder, url, rows):
    task, began = write_task(folder, url, rows=rows), time.monotonic()
    arguments = command("eval", task, "--data", folder / "rows.csv", "--json")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert json.load(process.stdout)["spent"]["calls"] == rows
        usage = os.wait4(process.pid, 0)[2]
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(f"| {rows:,} | {time.monotonic() - began:.0f} s | {cpu / rows * 1000:.2f} ms | {peak:.0f} MB |", flush=True)


if __name__ == "__main__":
    print("| Rows | Time | CPU time a row | Peak memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name, served_elsewhere() as url:
        for count in map(int, sys.argv[1:] or (10_000, 100_000)):
            measure(Path(name), url, count)
