"""SELF-REFINE's ablation of feedback on a task's validation and test rows, beside sampling at the same cost.

    python benchmarks/feedback.py examples/sql/task.yaml --out FOLDER

`burnish ablate` keeps to one split. This is for a task with too few rows for that, and it records no look at the test
rows, so choose nothing by it. FOLDER gets the ledger and every answer.
"""

import argparse
from pathlib import Path

from papers import STREAMS, cells_table

import burnish
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask
from burnish.text.tables import as_markdown


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--out", dest="folder", type=Path, required=True)
    parser.add_argument("--iterations", type=int, default=2)
    parser.set_defaults(experiment="self_refine", split="all")
    options = parser.parse_args(arguments)
    options.folder.mkdir(parents=True, exist_ok=True)
    task = burnish.read_task(options.task)
    any_calls = task.budget.model_copy(update={"calls": None})
    loaded = LoadedTask(task.model_copy(update={"budget": any_calls, "concurrency": STREAMS}))
    with connect(loaded, options.folder / "ledger.sqlite") as connected:
        rows = [*loaded.splits.validation, *loaded.splits.test]
        print(as_markdown(list(cells_table(connected, options, rows))))


if __name__ == "__main__":
    main()
