"""How far a verdict can be trusted: the search and the test of a compile, on simulated models whose true gain is known.

    python benchmarks/verdicts.py [--seeds 200]

Each compile has 200 test rows and, as in the default split, as many validation rows.
The plain program is right on half the rows.
"""

import argparse
import multiprocessing
import random
import re
from statistics import fmean

import burnish
from burnish.analysis import proof
from burnish.compilation import search
from burnish.runtime.chat import Reply
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask
from burnish.text.tables import as_markdown

# What one rewrite with actionable feedback does: the share of wrong answers fixed, and of right ones broken.
# Every other call that is not the first draft is a fresh coin toss, which gains nothing.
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
        else:
            row = re.search(r"\d+", turns[0])[0]
            right = random.Random(f"{self.seed} {row}").random() < 0.5
            toss = random.Random(f"{self.seed} {turns} {request.sample}").random()
            if "Check the sum" in turns[-1]:
                right = toss >= self.breaks if right else toss < self.fixes
            elif len(turns) > 1 or request.sample:
                right = toss < 0.5
            text = f"{'first' if len(turns) == 1 else 'then'} {row if right else -1}"
        return Reply(text, False, sum(len(turn.split()) for turn in (system, *turns)), len(text.split()))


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
        verdict, test = proof.judge(proof.prove(connected, choice), choice, seed)
    truth = (fixes - breaks) / 2 if choice.winner.values.get("feedback") == "actionable" else 0.0
    return verdict, test.interval[0] <= truth <= test.interval[1], verdict != "baseline_kept"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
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
