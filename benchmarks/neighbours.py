"""How long an export takes to choose a query's demos, and how well the neighbours' vote classifies.

    python benchmarks/neighbours.py banking77/train.csv [banking77/test.csv]

The files have the columns `text` and `category`. The vote is scored on 2,000 rows held out of the first, and, from
all of it, on the second. Pools of the timed sizes are made of its rows, each joined to a few words of another.
The code that is timed is the export's own, and the times are the processor's, so other work does not add to them.
"""

import csv
import random
import statistics
import sys
import time
from pathlib import Path

import burnish
from burnish.programs.methods import Lookup
from burnish.programs.saved import save_program
from burnish.runtime.loops.sampling import direct
from burnish.runtime.standalone import Standalone

HELD_OUT = 2000


def time_queries(rows: list[dict[str, str]], size: int, queries: dict[str, list[str]]) -> None:
    draw = random.Random(size)
    pool = [
        row | {"text": " ".join([row["text"], *draw.choice(rows)["text"].split()[-3:]])}
        for row in draw.choices(rows, k=size)
    ]
    saved = save_program(burnish.Direct("text -> category").with_pool(pool, 8), "timed")
    exported = Standalone(direct, saved.model_dump(mode="json")["prompts"], {}, {})
    start = time.process_time()
    exported.job({"text": "first"})
    print(f"{size:,} rows: index in {time.process_time() - start:.1f} s")
    for name, texts in queries.items():
        times = []
        for text in texts:
            start = time.process_time()
            exported.job({"text": text})
            times.append(1000 * (time.process_time() - start))
        slow = statistics.quantiles(times, n=20)[-1]
        print(f"  {name} queries: median {statistics.median(times):.1f} ms, 95th percentile {slow:.1f} ms")


def read(path: str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def score(pool: list[dict[str, str]], rows: list[dict[str, str]], kind: str) -> None:
    program = Lookup("text -> category", pool=pool)
    right = sum(program(text=row["text"]).category == row["category"] for row in rows)
    print(f"lookup: {right / len(rows):.1%} of {len(rows):,} {kind} rows, from a pool of {len(pool):,}")


def main() -> None:
    rows = read(sys.argv[1])
    for path in sys.argv[2:]:
        score(rows, read(path), "test")
    random.Random(1).shuffle(rows)
    held, pool = rows[:HELD_OUT], rows[HELD_OUT:]
    score(pool, held, "held-out train")
    texts = [row["text"] for row in held]
    queries = {"short": texts[:100], "500-word": [" ".join(texts[i : i + 42]) for i in range(40)]}
    for size in (10_000, 100_000):
        time_queries(pool, size, queries)


if __name__ == "__main__":
    main()
