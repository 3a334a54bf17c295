"""Compiling a task: search, test, explain, save."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from burnish.analysis import store
from burnish.analysis.bounds import require_enough
from burnish.analysis.explanation import explain
from burnish.analysis.proof import prove
from burnish.evals.verdict import heaviest
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.margin import Margin
from burnish.optimizers.race import Race
from burnish.optimizers.saving import SavingSearcher
from burnish.optimizers.search import Choice, Searcher
from burnish.optimizers.study import Dashboard
from burnish.run.deployed import baseline_of, refuse_overwriting
from burnish.run.folder import RunFolder
from burnish.run.record import TaskRecord, record_task
from burnish.task.connected import ConnectedTask, connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.progress import Progress
from burnish.task.savings import require_prices
from burnish.task.schema import Task


def compile(
    task: Task | str | Path, out: str | Path, *, storage: str | None = None, progress: bool = False
) -> dict[str, Any]:
    """Compile a task into the folder `out`, and return what `result.json` holds.

    Calling it again resumes: the search retraces its steps on the ledger, and pays only for what is missing.
    With `storage`, a PostgreSQL URL, workers on other machines can share the calls.
    """
    loaded, run = LoadedTask(as_task(task)), RunFolder(out)
    refuse_overwriting(loaded.task, run)
    record = validate(loaded)
    account = loaded.task.name if storage else "run"
    with run.locked():
        if not store.keeps_earlier_release(run, record):
            with connect(loaded, storage or run.ledger, Progress(show=progress), account) as connected:
                connected.ledger.announce(record["fingerprint"], replace=True)
                with store.dashboards(run, connected, storage) as dashboards:
                    choice = search(connected, dashboards)
                proof = prove(connected, choice)
                store.save_run(run, connected, record, choice, proof, explain(connected, choice, proof))
        if not run.report.exists():
            from burnish.report.report import write_report  # matplotlib is slow to import

            write_report(run.path)
        return run.read("result.json")


def search(connected: ConnectedTask, dashboards: Sequence[Dashboard] = ()) -> Choice:
    """The search is handed train and validation rows, and of the test rows only their number."""
    loaded = connected.loaded
    test_rows = len(loaded.splits.test)

    def show(stage: str, race: Race) -> None:
        leader = race.winner()
        best = f"; best so far {leader.key.id} at {fmean(leader.scores):.0%}" if leader else ""
        to_race = sum(race.rows - entry.rows for entry in race.live() if not entry.key.stages) / 3
        connected.progress.stage(f"{stage} ({len(race.entries)} trials{best})", later=to_race + 3 * test_rows)

    rows = loaded.splits.validation
    margin = loaded.task.margin and Margin(loaded.task.margin, test_rows, heaviest(rows, loaded.weigh(rows)))
    choice = (partial(SavingSearcher, margin) if margin else Searcher)(
        loaded.space,
        connected.factory,
        connected.training,
        baseline=baseline_of(connected),
        in_dollars=connected.in_dollars,
        allowance=Allowance(connected.ledger, test_rows, loaded.task.repeats),
        dashboards=dashboards,
        on_stage=show,
    ).run()
    loaded.warn(*choice.notes)
    return choice


def validate(loaded: LoadedTask) -> TaskRecord:
    """Meet every mistake that can be met without a call, and return the task's record."""
    if stray := loaded.stray_placeholder():
        loaded.warn(stray)
    with connect(loaded) as connected:
        connected.evaluator(loaded.splits.validation)
        for candidate in {(item.program, loaded.space.roles(item)): item for item in loaded.space.untuned()}.values():
            connected.factory.build(candidate)
        baseline_of(connected)
        require_enough(connected)
        require_prices(connected)
    return record_task(loaded)
