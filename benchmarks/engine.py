"""How fast the embedded engine reads and writes, on a quiet machine and with one busy process on each core.

python benchmarks/engine.py [MODEL] [--rounds N] [--quiet-only]

The model is real. Each figure is the median of the rounds, in tokens a second. To compare with threads that spin as
long as OpenMP's default, set GOMP_SPINCOUNT=300000.
"""

import argparse
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from statistics import median

from burnish.models.engine.embedded import Embedded
from burnish.runtime.messages import Request

STREAMS = 4
WORDS = ["my", "new", "card", "was", "late", "and", "the", "bank", "took", "a", "fee", "from", "this", "account"]


@contextmanager
def busy_cores():
    with ExitStack() as stack:
        for _ in range(os.cpu_count()):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def read(engine, draw):
    """A prompt of 300 words that the engine has not seen."""
    text = " ".join(draw.choices(WORDS, k=300))
    return engine.complete(Request([{"role": "system", "content": text}, {"role": "user", "content": "Go."}], 1))


def write(engine):
    return engine.complete(Request([{"role": "user", "content": "Tell a long story about a lighthouse."}], 24))


def speed(work):
    began = time.perf_counter()
    return work() / (time.perf_counter() - began)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quiet-only", action="store_true")
    options = parser.parse_args()
    engine = Embedded(options.model.removeprefix("local/"), Path(), streams=STREAMS, context=2048)
    draw, pool = random.Random(0), ThreadPoolExecutor(STREAMS)

    def write_together():
        return sum(reply.usage.output for reply in pool.map(write, [engine] * STREAMS))

    jobs = {
        "writing, 1 stream": lambda: write(engine).usage.output,
        f"writing, {STREAMS} streams": write_together,
        "reading": lambda: read(engine, draw).usage.input,
    }
    machines = [nullcontext] if options.quiet_only else [nullcontext, busy_cores]
    write_together()  # loads the weights, and has each stream read the prompt
    for name, job in jobs.items():
        speeds = []
        for machine in machines:
            with machine():
                speeds.append(median(speed(job) for _ in range(options.rounds)))
        quiet, *busy = speeds
        shared = "".join(f"  busy {found:6.1f}  {quiet / found:4.1f} times slower" for found in busy)
        print(f"{name:20}quiet {quiet:6.1f}{shared}", flush=True)
