"""burnish beside DSPy's own programs and optimizers: the same model, rows, check and compile budget.

    python benchmarks/peers.py --out FOLDER [--tasks demo,tickets,extraction]

Every system compiles on an empty ledger of its own, which counts its tokens and enforces its budget. Peers use
whichever of DSPy's adapters does best on the first validation rows, chosen apart for those that add demos, and
that choice is not charged to them. Results and answers are kept in FOLDER, so the measurement can resume, and
so that the answers can be read.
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
import pydantic
from peer_systems import ADAPTERS, SYSTEMS, WITH_CHECK, WITH_DEMOS, Bench

from burnish.evals.statistics import mean_interval, paired_difference
from burnish.models.spend import UNLIMITED, Spend
from burnish.optimizers.search_spec import SearchSpace
from burnish.programs.wrapped import our_error
from burnish.task.connected import connect
from burnish.task.file import read_task
from burnish.task.loaded import LoadedTask
from burnish.task.models import with_model
from burnish.task.schema import Budget
from burnish.text.tables import as_markdown, span

EXAMPLES = Path(__file__).parent.parent / "examples"
ADAPTER_ROWS = 32


class Order(pydantic.BaseModel):
    item: str
    quantity: int
    city: str


def loaded_task(name, options):
    task = with_model(read_task(EXAMPLES / name / "task.yaml"), {"model": options.model, "base_url": options.base_url})
    search = task.search.model_dump(exclude_unset=True)
    if search.get("optimizers") == []:  # the demo turns them off only to be short
        del search["optimizers"]
    # The embedded engine reads a prompt's prefix once for each stream, and the peers' prefixes are long.
    changes = {"search": SearchSpace(**search), "budget": Budget(), "concurrency": min(task.concurrency, 4)}
    if name == "extraction":  # DSPy's adapters need the schema as a class
        signature = dspy.Signature({"message": (str, dspy.InputField()), "order": (Order, dspy.OutputField())})
        changes |= {"signature": signature, "schemas": {}}
    return LoadedTask(task.model_copy(update=changes))


def kept(file, measure, *arguments):
    if not file.exists():
        print(f"Measuring {file.parent.name}: {file.stem}", file=sys.stderr, flush=True)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            file.write_text(json.dumps(measure(*arguments), indent=1))
    return json.loads(file.read_text())


def rank_adapters(connected, program):
    """Each adapter's score and tokens on the first validation rows, the best first."""
    rows, found = connected.loaded.splits.validation[:ADAPTER_ROWS], []
    for name in ADAPTERS:
        answers = Bench(connected, name).answers(program, rows)
        found.append({"adapter": name} | {key: fmean(item[key] for item in answers) for key in ("score", "tokens")})
    return sorted(found, key=lambda item: (-item["score"], item["tokens"]))


def best_adapters(connected):
    plain = rank_adapters(connected, dspy.Predict(connected.loaded.signature))
    taught = Bench(connected, plain[0]["adapter"]).compiled(Bench.bootstrap)
    return {"plain": plain, "with demos": rank_adapters(connected, taught)}


def measure(testing, folder, system, options):
    adapters = kept(folder / "adapters.json", best_adapters, testing)
    adapter, loaded = adapters["with demos" if system in WITH_DEMOS else "plain"][0]["adapter"], testing.loaded
    with connect(loaded, folder / f"{system}.sqlite") as connected:
        bench, ledger = Bench(connected, adapter), connected.ledger
        ledger.cap = Spend(UNLIMITED.calls, options.budget, UNLIMITED.usd)
        try:
            program = bench.compiled(SYSTEMS[system])
        except dspy.DSPyError as error:  # as when a small model cannot write the form that a proposer asks for
            note = f"did not compile: {type(our_error(error) or error).__name__}"
            return {"compile_tokens": ledger.used.tokens, "answers": [], "note": note}
        compile_tokens, ledger.cap = ledger.used.tokens, UNLIMITED
        # One ledger serves the tests, since an optimizer often ends with the program that it was given.
        seconds = options.seconds if system == "dspy.Refine(3)" else None
        answers = Bench(testing, adapter).answers(program, loaded.splits.test[: options.rows], seconds)
    return {
        "compile_tokens": compile_tokens,
        "note": bench.note,
        "prompts": [[step.signature.instructions, len(step.demos)] for step in program.predictors()],
        "candidates": getattr(bench, "candidates", []),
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
        result["note"] + ("; time cap" if len(scores) < len(ours["answers"]) else ""),
    ]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/peers"))
    parser.add_argument("--tasks", default="demo,tickets,extraction")
    parser.add_argument("--model", help="in place of each task's own")
    parser.add_argument("--base-url", help="a server for that model")
    parser.add_argument("--budget", type=int, default=80_000, help="compile tokens for each system")
    parser.add_argument("--rows", type=int, help="test rows; by default all")
    parser.add_argument("--seconds", type=int, default=120, help="after this, dspy.Refine starts no more test rows")
    options = parser.parse_args(arguments)
    logging.getLogger("dspy").setLevel(logging.CRITICAL)
    table = [["Task", "System", "Rows", "Score (95%)", "burnish's lead", "Tokens a query", "Compile tokens", "Note"]]
    for name in options.tasks.split(","):
        loaded, folder, results = loaded_task(name, options), options.out / name, {}
        folder.mkdir(parents=True, exist_ok=True)
        with connect(loaded, folder / "tests.sqlite") as testing:
            for system in (system for system in SYSTEMS if loaded.check or system not in WITH_CHECK):
                results[system] = kept(folder / f"{system}.json", measure, testing, folder, system, options)
                table.append(table_row(name, system, results[system], results["burnish"]))
    print(as_markdown(table))


if __name__ == "__main__":
    main()
