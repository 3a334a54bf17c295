"""How much of a loop's gain survives when refinement moves to compile time, on a real model.

    python benchmarks/compile_time.py --out FOLDER [--tasks five_words,demo]

The loop is SELF-REFINE with two rounds of the check's feedback. The one-call program is what
SelfRefineTeleprompter makes of the plain one. All four programs run on the task's test rows.
"""

import argparse
from pathlib import Path

import burnish
from burnish.evals.verdict import summarise
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask
from burnish.text.progress import Progress
from burnish.text.tables import as_markdown, span

EXAMPLES = Path(__file__).parent.parent / "examples"


def measure(name, folder):
    loaded = LoadedTask(burnish.read_task(EXAMPLES / name / "task.yaml"))
    splits, check = loaded.splits, loaded.check
    folder.mkdir(parents=True, exist_ok=True)
    with connect(loaded, folder / "ledger.sqlite", Progress(show=True)) as connected:
        evaluator, plain = connected.evaluator(splits.train), connected.plain
        teleprompter = burnish.SelfRefineTeleprompter(evaluator.metric, check=check)
        tuned = teleprompter.compile(plain, trainset=splits.train, valset=splits.validation)
        programs = {
            "plain": plain,
            "the loop": burnish.SelfRefine(plain, check=check),
            "the teleprompter's one call": tuned,
            "both": burnish.SelfRefine(tuned, check=check),
        }
        for label, outcomes in zip(programs, evaluator.table(list(programs.values()), splits.test), strict=True):
            found = summarise(splits.test, outcomes)
            score = f"{100 * found['score']:.1f} ({span(found['interval'])})"
            yield [name, label, str(found["n"]), score, f"{found['tokens_per_query']:.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs"), help="holds a run, or a ledger, for each task")
    parser.add_argument("--tasks", default="five_words,demo")
    options = parser.parse_args()
    rows = [row for name in options.tasks.split(",") for row in measure(name, options.out / name)]
    print(as_markdown([["Task", "Program", "Rows", "Score (95%)", "Tokens a query"], *rows]))
