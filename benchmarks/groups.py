"""How often rows that are not independent give a false `improved`. The splits and statistics are real; no model is.

python benchmarks/groups.py [--seeds 400] [--speed ROWS]
"""

import argparse
import random
import time
from collections.abc import Callable
from itertools import accumulate
from statistics import fmean
from typing import Any

import dspy

import burnish
from burnish.evals.data.groups import find_groups
from burnish.evals.data.splits import Splits, cluster_of, load_splits
from burnish.evals.statistics import paired_difference

Rows = list[dict[str, Any]]
ROWS = 300
WORDS = [f"w{rank}" for rank in range(5000)]
ZIPF = list(accumulate(1 / (rank + 3) for rank in range(len(WORDS))))
FOOTER = " ".join(f"footer{index}" for index in range(60))


def sentence(draw: random.Random, length: int = 0) -> str:
    return " ".join(draw.choices(WORDS, cum_weights=ZIPF, k=length or draw.randint(8, 16)))


def reworded(draw: random.Random, text: str) -> str:
    """With another greeting and number, and often a typo."""
    words = text.split()
    words[draw.randrange(len(words))] += draw.choice(["", "x"])
    return " ".join([draw.choice(["", "hi", "hello"]), *words, str(draw.randrange(10**6))])


def recurring(draw: random.Random, count: int = ROWS, footer: str = "") -> Rows:
    """A message comes six times on average, and some far more often."""
    texts = [sentence(draw) for _ in range(count // 6)]
    sources = draw.choices(range(len(texts)), [draw.lognormvariate(0, 0.6) for _ in texts], k=count)
    return [{"text": f"{reworded(draw, texts[source])} {footer}", "source": source} for source in sources]


def documents(draw: random.Random, count: int) -> Rows:
    texts = [sentence(draw, 12) for _ in range(count)]
    sources = draw.choices(range(count), k=ROWS)
    return [{"text": sentence(draw), "document": texts[source], "source": source} for source in sources]


def independent(draw: random.Random) -> Rows:
    return [{"text": sentence(draw), "source": index} for index in range(ROWS)]


def drifting(draw: random.Random) -> Rows:
    return [row | {"created_at": 1_700_000_000 + 3600 * row["source"]} for row in independent(draw)]


# Each gives the winner's gain on a row, in the chance of a right answer.
Gain = Callable[[Any], float]


def remembers(draw: random.Random, splits: Splits) -> Gain:
    """Right on a message that it has seen, and no better than the baseline on a new one."""
    seen = {row.source for row in splits.train}
    return lambda row: 1.0 if row.source in seen else 0.0


def varies(draw: random.Random, splits: Splits) -> Gain:
    """30 points better on some sources, and as much worse on the others."""
    gains = [draw.choice([-0.3, 0.3]) for _ in range(ROWS)]
    return lambda row: gains[row.source]


def fades(draw: random.Random, splits: Splits) -> Gain:
    """30 points better until the last two fifths of the rows, and from then on no better."""
    return lambda row: 0.3 if row.source < 0.6 * ROWS else 0.0


CASES: dict[str, tuple[Callable[[random.Random], Rows], Callable[[random.Random, Splits], Gain]]] = {
    "Recurring messages, remembered": (recurring, remembers),
    "The same, under a long footer": (lambda draw: recurring(draw, footer=FOOTER), remembers),
    "Recurring messages, ±30 points each": (recurring, varies),
    "10 documents, ±30 points each": (lambda draw: documents(draw, 10), varies),
    "30 documents, ±30 points each": (lambda draw: documents(draw, 30), varies),
    "A gain that has faded": (drifting, fades),
    "Independent rows, a true gain of 12 points": (independent, lambda draw, splits: lambda row: 0.12),
}


def is_improved(case: str, seed: int, **data: str) -> bool:
    draw, (make_rows, make_gain) = random.Random(seed), CASES[case]
    rows = make_rows(draw)
    signature = "text, document -> answer" if "document" in rows[0] else "text -> answer"
    task = burnish.Task(signature=signature, data={"path": rows, **data}, models={"task": "none"}, seed=seed)
    splits = load_splits(task, dspy.Signature(signature), labels=False)
    gain, ours, theirs = make_gain(draw, splits), [], []
    for row in splits.test:
        luck = draw.random()
        other = luck if draw.random() < 0.7 else draw.random()  # most rows are as hard for both programs
        ours.append(float(luck < 0.5 + gain(row)))
        theirs.append(float(other < 0.5))
    return paired_difference(ours, theirs, seed, groups=list(map(cluster_of, splits.test))).low > 0


def speed(count: int) -> None:
    for size in (count // 10, count):
        made = recurring(random.Random(0), size)
        rows = [dspy.Example(row).with_inputs("text") for row in made]
        began = time.process_time()
        families = find_groups(rows)[1]
        found, sources = len(set(families) - {None}) + families.count(None), len({row["source"] for row in made})
        print(f"{size:,} rows of {sources:,} messages: {found:,} groups in {time.process_time() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--speed", type=int, metavar="ROWS", help="time the search for near-duplicates instead")
    options = parser.parse_args()
    if options.speed:
        return speed(options.speed)
    print("| Runs that say `improved` | By default | With `group` and `time` none |\n|---|---|---|")
    for case in CASES:
        settings = ({}, {"group": "none", "time": "none"})
        shares = [fmean(is_improved(case, seed, **data) for seed in range(options.seeds)) for data in settings]
        print(f"| {case} | {shares[0]:.1%} | {shares[1]:.1%} |", flush=True)
    return None


if __name__ == "__main__":
    main()
