"""How much better the neighbours that embeddings find are than those found by wording.

    python benchmarks/embeddings.py banking77/train.csv

Both are scored on the 2,000 train rows that benchmarks/neighbours.py holds out, from pools of two sizes.
"""

import csv
import random
import sys
import time
from pathlib import Path
from statistics import fmean

from burnish.runtime.neighbours import Pool

ENCODER = "Xenova/all-MiniLM-L6-v2"
HELD_OUT, VOTERS, DEMOS = 2000, 16, 8


def main():
    with Path(sys.argv[1]).open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    random.Random(1).shuffle(rows)
    for end in (HELD_OUT + 1000, len(rows)):
        for encoder in ("", ENCODER):
            pool, began = Pool(["text"], ["category"], rows[HELD_OUT:end], encoder), time.process_time()
            pool.nearest(rows[0], DEMOS)
            indexed = time.process_time()
            right = fmean(pool.vote(row, VOTERS)[0]["category"] == row["category"] for row in rows[:HELD_OUT])
            each = (time.process_time() - indexed) / HELD_OUT
            shown = fmean(
                any(near["category"] == row["category"] for _, near in pool.nearest(row, DEMOS))
                for row in rows[:HELD_OUT]
            )
            print(
                f"{len(pool.rows):,} rows, by {encoder or 'wording'}: the vote is right on {right:.1%}; the label is "
                f"among {DEMOS} demos on {shown:.1%}; index {indexed - began:.1f} s, a query {1000 * each:.0f} ms"
            )


if __name__ == "__main__":
    main()
