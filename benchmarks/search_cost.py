"""What a search costs, and how well it chooses: burnish against the full grid and against cached TPE.

    python benchmarks/search_cost.py simulated
    python benchmarks/search_cost.py real --out FOLDER

`real` records the full grid of the five_words example on its model, once: the ledger in FOLDER lets it resume. Every
strategy is then replayed on that record. There a candidate's true score is its score on all the recorded rows.
"""

import argparse
from pathlib import Path
from statistics import fmean

import dspy
from dspy.utils.callback import BaseCallback
from landscapes import simulated_table
from replay import Table, compare

from burnish.evals.data.spec import Split
from burnish.models.ledger import describe_call
from burnish.optimizers.search_spec import SearchSpace
from burnish.task.connected import connect
from burnish.task.file import read_task
from burnish.task.loaded import LoadedTask
from burnish.task.models import with_model
from burnish.task.progress import Progress
from burnish.text.tables import as_markdown

TASK = Path(__file__).parent.parent / "examples" / "five_words" / "task.yaml"
GRID = SearchSpace(
    programs=["self_refine", "prorefine"],
    iterations=[1, 2, 3],
    k=[20, 40],
    critic=["check"],
    threshold=[1.0, 0.7],
    gate=["verifier"],
    samples=[2, 3, 4, 5, 6],
    optimizers=[],
)


def recorded_table(folder, rows, model=None):
    class Calls(BaseCallback):
        """The requests behind one query, and their tokens."""

        def __init__(self):
            self.tokens = {}

        def on_lm_start(self, call_id, instance, inputs):
            self.key, _ = describe_call("", inputs["request"])

        def on_lm_end(self, call_id, outputs, exception=None):
            self.tokens[self.key] = outputs.usage.tokens if outputs else 0

    task = with_model(read_task(TASK), model)
    split = Split(train=task.data.split.train, validation=rows, test=task.data.split.test)
    data = task.data.model_copy(update={"split": split})
    loaded = LoadedTask(task.model_copy(update={"search": GRID, "data": data}))
    folder.mkdir(parents=True, exist_ok=True)
    with connect(loaded, folder / "ledger.sqlite", Progress(show=True)) as connected:
        validation, evaluator = loaded.splits.validation, connected.evaluator([])
        programs = {candidate: connected.factory.build(candidate) for candidate in loaded.space}
        connected.progress.stage(f"Recording {len(programs)} candidates on {len(validation)} rows")
        evaluator.table(list(programs.values()), validation)

        def cell(key):
            with dspy.context(callbacks=[calls := Calls()]):
                return evaluator.run([(programs[key[0]], validation[key[1]])])[0].score, calls.tokens

        keys = [(candidate, row) for candidate in programs for row in range(len(validation))]
        cells = {key: cell(key) for key in keys}
    return Table(
        loaded.space,
        len(validation),
        lambda candidate, row: cells[candidate, row],
        lambda candidate: fmean(cells[candidate, row][0] for row in range(len(validation))),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["real", "simulated"])
    parser.add_argument("--out", type=Path, default=Path("runs/grid"))
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    if options.kind == "real":
        recorded = recorded_table(options.out, options.rows)
        tables, trials, size = [recorded] * options.seeds, 20, len(recorded.space)
    else:
        tables = (simulated_table(seed, options.rows) for seed in range(options.seeds))
        trials, size = 60, len(simulated_table(0).space)
    found = compare(tables, trials)
    print(f"{size} candidates, {options.rows} rows, {options.seeds} seeds, {options.kind} model\n")
    header = ["Strategy", "Search tokens", "Times burnish's", "True score of its choice", "Its tokens a query"]
    lines = [
        [name, f"{tokens:,.0f}", f"{tokens / found['burnish'][0]:.1f}", f"{100 * score:.1f}", f"{per_query:.0f}"]
        for name, (tokens, score, per_query) in found.items()
    ]
    print(as_markdown([header, *lines]))


if __name__ == "__main__":
    main()
