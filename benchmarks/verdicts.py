"""How far a verdict can be trusted: the search and the test of a compile, on simulated models whose true gain is known.

    python benchmarks/verdicts.py [--seeds 200] [--margin]

Each compile has 200 test rows and, as in the default split, as many validation rows.
The plain program is right on half the rows.
"""

import argparse
import logging
import multiprocessing
import random
import re
from collections import Counter
from statistics import fmean

import burnish
from burnish.analysis import proof
from burnish.analysis.searching import search
from burnish.runtime.messages import Reply, Usage, turn
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask
from burnish.text.tables import as_markdown

# What one rewrite with actionable feedback does: the share of wrong answers fixed, and of right ones broken.
# Every other call that is not the first draft is a fresh coin toss, which gains nothing.
MARGIN = 0.05
WORLDS = {"nothing helps": (0.5, 0.5), "a planted +15 points": (0.4, 0.1)}


class Simulated:
    """The critic faults every first draft and prefers every rewrite, so a loop returns whatever it wrote."""

    def __init__(self, seed, fixes, breaks):
        self.seed, self.fixes, self.breaks = seed, fixes, breaks

    def identity(self):
        return "simulated"

    def complete(self, request):
        system, *turns = [message["content"] for message in request.messages]
        if system.startswith("Review"):
            text = "Feedback: Check the sum.\nScore: " + ("2" if "first" in turns[-1] else "10")
        elif "item" not in turns[0]:  # asked for rules to check
            text = "{}"
        else:
            row = re.search(r"\d+", turns[0])[0]
            right = random.Random(f"{self.seed} {row}").random() < 0.5
            toss = random.Random(f"{self.seed} {turns} {request.sample}").random()
            if "Check the sum" in turns[-1]:
                right = toss >= self.breaks if right else toss < self.fixes
            elif len(turns) > 1 or request.sample:
                right = toss < 0.5
            text = f"{'first' if len(turns) == 1 else 'then'} {row if right else -1}"
        return Reply(
            turn("assistant", text), usage=Usage(1, len(" ".join([system, *turns]).split()), len(text.split()))
        )


def compile_once(seed, fixes, breaks, validation=200, test=200):
    """The verdict, whether its interval holds the winner's true gain, and whether a winner was tested at all."""
    task = burnish.Task(
        signature="question -> answer",
        data={
            "path": [{"question": f"item {i}", "answer": i} for i in range(validation + test)],
            "split": {"train": 0, "validation": validation, "test": test},
        },
        metric="number",
        models={"task": {"model": "simulated", "base_url": "http://127.0.0.1/v1"}},  # never reached
        search={"programs": ["self_refine"], "iterations": [1], "threshold": [0.9], "samples": [3], "optimizers": []},
        concurrency=1,
        seed=seed,
    )
    loaded = LoadedTask(task)
    with connect(loaded) as connected:
        connected.lms["task"].metered.backend = Simulated(seed, fixes, breaks)
        choice = search(connected)
        verdict, test = proof.interval_verdict(proof.prove(connected, choice), choice, seed)
    truth = (fixes - breaks) / 2 if choice.winner.values.get("feedback") == "actionable" else 0.0
    return verdict, test.interval[0] <= truth <= test.interval[1], verdict != "baseline_kept"


class Worse:
    """Every alternative is right on exactly `MARGIN` fewer of all possible rows than the task model."""

    def __init__(self, seed, name):
        self.seed, self.name = seed, name

    def identity(self):
        return self.name

    def complete(self, request):
        row = re.search(r"\d+", request.messages[-1]["content"])[0]
        right = random.Random(f"{self.seed} {row}").random() < 0.9
        if self.name != "task":  # it breaks 6.7% of the right answers, and fixes 10% of the wrong ones
            toss = random.Random(f"{self.seed} {row} {self.name}").random()
            right = toss >= (MARGIN + 0.01) / 0.9 if right else toss < 0.1
        return Reply(turn("assistant", row if right else "-1"), usage=Usage(1, 20, 1))


def margin_once(seed, validation=100, test=200):
    """The verdict where four cheaper models are each worse by exactly the margin."""
    large = {"model": "task", "base_url": "http://127.0.0.1/v1", "price": {"input": 10, "output": 10}}  # never reached
    cheap = {name: large | {"model": name, "price": {"input": 1, "output": 1}} for name in "abcd"}
    task = burnish.Task(
        signature="question -> answer",
        data={
            "path": [{"question": f"item {i}", "answer": i} for i in range(validation + test)],
            "split": {"train": 0, "validation": validation, "test": test},
        },
        metric="number",
        models={"task": large, "alternatives": cheap},
        check=[],  # these models cannot read an instruction for rules
        margin=MARGIN,
        search={"programs": ["direct"], "samples": [2], "optimizers": []},
        budget={"usd": 100},
        concurrency=1,
        seed=seed,
    )
    with connect(LoadedTask(task)) as connected:
        for name in ("task", *cheap):
            connected.named[name].metered.backend = Worse(seed, name)
        choice = search(connected)
        return proof.interval_verdict(proof.prove(connected, choice), choice, seed, MARGIN)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--margin", action="store_true", help="how often a model that is worse by the margin passes")
    options = parser.parse_args()
    seeds = options.seeds
    logging.getLogger("burnish").setLevel(logging.ERROR)
    if options.margin:
        with multiprocessing.Pool() as pool:
            counts = Counter(pool.map(margin_once, range(seeds)))
        print(as_markdown([["Verdict", "Seeds"], *([verdict, str(count)] for verdict, count in counts.most_common())]))
        return
    table = [["Simulated model", "Seeds", "Said improved", "Tested a winner", "Interval held the truth"]]
    for name, effect in WORLDS.items():
        with multiprocessing.Pool() as pool:
            runs = pool.starmap(compile_once, [(seed, *effect) for seed in range(seeds)])
        tested = [covered for _, covered, was_tested in runs if was_tested]
        improved = fmean(verdict == "improved" for verdict, _, _ in runs)
        table.append([name, str(seeds), f"{improved:.1%}", str(len(tested)), f"{fmean(tested or [1]):.1%}"])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
