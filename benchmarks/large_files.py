"""What more rows cost: the default search and its test on a simulated model, with no cap and with the default one.

    python benchmarks/large_files.py [ROWS ...]

The model is right on half the rows, and on 70% with demos of any kind, so several candidates are equal. Its critic
passes everything. A plain call costs a twentieth of a cent.
"""

import logging
import random
import re
import sys

import burnish
from burnish.analysis import proof
from burnish.analysis.searching import search
from burnish.runtime.messages import Reply, Usage, turn
from burnish.task.connected import connect
from burnish.task.loaded import DEFAULT_USD, LoadedTask
from burnish.text.tables import as_markdown


class Simulated:
    def identity(self):
        return "simulated"

    def complete(self, request):
        system, *turns = [message["content"] for message in request.messages]
        text = "Feedback: Fine.\nScore: 10" if system.startswith("Review") else "yes"
        if system.startswith("Give"):
            row, skill = re.findall(r"item (\d+)", " ".join(turns))[-1], 0.7 if len(turns) > 1 else 0.5
            is_own = random.Random(f"{turns} {request.sample}").random() < 0.2  # such a row is hard for this call alone
            ease = random.Random(f"{turns} {request.sample} own" if is_own else row).random()
            text = row if ease < skill else "-1"
        return Reply(turn("assistant", text), usage=Usage(1, 440 + 40 * len(turns), output=5))


def compile_rows(rows, budget):
    """The verdict, the measured gain, the calls of the search and of the test, and the test rows."""
    model = {"model": "simulated", "base_url": "http://127.0.0.1/v1", "price": {"input": 1, "output": 4}}  # not reached
    task = burnish.Task(
        signature="question -> answer",
        instruction="Give the number.",
        data={"path": [{"question": f"item {i}", "answer": i} for i in range(rows)], "group": "none"},
        metric="number",
        models={"task": model},
        budget=budget,
        concurrency=1,
    )
    with connect(LoadedTask(task)) as connected:
        connected.lms["task"].metered.backend = Simulated()
        choice = search(connected)
        searched = connected.ledger.spent()["calls"]
        verdict, test = proof.interval_verdict(proof.prove(connected, choice), choice, seed=0)
        return verdict, test.difference, (searched, connected.ledger.spent()["calls"] - searched), test.n


def main():
    logging.getLogger("burnish").setLevel(logging.ERROR)
    table = [["Rows", "Cap", "Verdict", "Gain", "Calls of the search", "Of the test", "Test rows"]]
    for rows in list(map(int, sys.argv[1:])) or [600, 2000, 20_000]:
        for usd in (10**6, DEFAULT_USD):
            verdict, gain, calls, tested = compile_rows(rows, {"usd": usd})
            figures = [f"{100 * gain:+.0f}", *(f"{count:,}" for count in (*calls, tested))]
            table.append([f"{rows:,}", f"${usd:.0f}" if usd == DEFAULT_USD else "none", verdict, *figures])
    print(as_markdown(table))


if __name__ == "__main__":
    main()
