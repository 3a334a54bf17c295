"""burnish beside DSPy's own programs and optimizers: the same model, rows, check, constraints and compile budget.

    python benchmarks/peers.py TASK... [--out FOLDER] [--rows N]

burnish compiles each task into FOLDER/NAME, as `burnish compile` would. Each peer then compiles on an empty ledger of
its own, which holds it to the tokens that burnish's whole compile spent. Results and answers are kept under
FOLDER/NAME/peers, so the measurement can resume, and so that the answers can be read.
"""

import argparse
import contextlib
import io
import json
import logging
import sys
from pathlib import Path
from statistics import fmean

import dspy
from peer_systems import SYSTEMS, WITH_CHECK, Bench

import burnish
from burnish.evals.statistics import mean_interval, paired_difference
from burnish.models.spend import UNLIMITED, Spend
from burnish.programs.wrapped import our_error
from burnish.run.opened import restore
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask
from burnish.text.tables import as_markdown, span


def kept(file, measure, *arguments):
    if not file.exists():
        print(f"Measuring {file.stem}", file=sys.stderr, flush=True)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            file.write_text(json.dumps(measure(*arguments), indent=1))
    return json.loads(file.read_text())


def measure_burnish(task, run, rows):
    result = burnish.compile(task, run)
    with connect(LoadedTask(task), run / "ledger.sqlite") as connected:
        answers = Bench(connected).answers(restore(connected, run), rows)
    return {"compile_tokens": result["spent"]["tokens"], "note": result["winner"]["id"], "answers": answers}


def measure_peer(testing, folder, system, budget, rows, seconds):
    with connect(testing.loaded, folder / f"{system}.sqlite") as connected:
        ledger = connected.ledger
        ledger.cap = Spend(UNLIMITED.calls, budget, UNLIMITED.usd)
        try:
            program = Bench(connected).compiled(SYSTEMS[system])
        except dspy.DSPyError as error:  # as when a small model cannot write the form that a proposer asks for
            note = f"did not compile: {type(our_error(error) or error).__name__}"
            return {"compile_tokens": ledger.used.tokens, "answers": [], "note": note}
        compile_tokens, ledger.cap = ledger.used.tokens, UNLIMITED
        # One ledger serves the tests, since an optimizer often ends with the program that it was given.
        answers = Bench(testing).answers(program, rows, seconds if system == "dspy.Refine(3)" else None)
    return {
        "compile_tokens": compile_tokens,
        "note": "time cap" * (len(answers) < len(rows)),
        "prompts": [[step.signature.instructions, len(step.demos)] for step in program.predictors()],
        "answers": answers,
    }


def table_row(task, system, result, ours):
    scores, tokens = ([item[key] for item in result["answers"]] for key in ("score", "tokens"))
    if not scores:
        return [task, system, "0", "", "", "", f"{result['compile_tokens']:,}", result["note"]]
    lead = paired_difference([item["score"] for item in ours["answers"][: len(scores)]], scores)
    return [
        task,
        system,
        str(len(scores)),
        f"{100 * fmean(scores):.1f} ({span(mean_interval(scores))})",
        "" if result is ours else f"{100 * lead.mean:+.1f} ({span((lead.low, lead.high), '+')})",
        f"{fmean(tokens):,.0f}",
        f"{result['compile_tokens']:,}",
        result["note"],
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="+", type=Path, help="task files")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--rows", type=int, help="the first so many test rows; by default all")
    parser.add_argument("--seconds", type=int, default=120, help="after this, dspy.Refine starts no more test rows")
    options = parser.parse_args(arguments)
    logging.getLogger("dspy").setLevel(logging.CRITICAL)
    table = [["Task", "System", "Rows", "Score (95%)", "burnish's lead", "Tokens a query", "Compile tokens", "Note"]]
    for task in map(burnish.read_task, options.tasks):
        loaded, run = LoadedTask(task), options.out / task.name
        folder, rows = run / "peers", loaded.splits.test[: options.rows]
        folder.mkdir(parents=True, exist_ok=True)
        ours = kept(folder / "burnish.json", measure_burnish, task, run, rows)
        table.append(table_row(task.name, "burnish", ours, ours))
        with connect(loaded, folder / "tests.sqlite") as testing:
            for system in (system for system in SYSTEMS if loaded.check or system not in WITH_CHECK):
                setting = testing, folder, system, ours["compile_tokens"], rows, options.seconds
                table.append(
                    table_row(task.name, system, kept(folder / f"{system}.json", measure_peer, *setting), ours)
                )
    print(as_markdown(table))


if __name__ == "__main__":
    main()
