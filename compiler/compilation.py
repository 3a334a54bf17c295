"""Compiling a task: search, test, explain, save."""

from pathlib import Path
from typing import Any

from burnish.analysis import store
from burnish.analysis.bounds import require_enough
from burnish.analysis.explanation import explain
from burnish.analysis.proof import prove
from burnish.analysis.searching import search
from burnish.exports.choice import best_format
from burnish.programs.saved import save_program
from burnish.run.deployed import baseline_of, refuse_overwriting
from burnish.run.folder import RunFolder
from burnish.run.record import TaskRecord, record_task, stores_check
from burnish.runtime.errors import warn_user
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
    loaded.require_leave_for_tools()
    record = validate(loaded)
    account = loaded.task.name if storage else "run"
    with run.locked():
        if not store.keeps_earlier_release(run, record):
            with connect(loaded, storage or run.ledger, Progress(show=progress), account) as connected:
                _search_and_test(connected, run, record, storage)
        if not run.report.exists():
            from burnish.report.report import write_report  # matplotlib is slow to import

            write_report(run.path)
        return {"recommended": run.result().recommended} | run.read("result.json")


def _search_and_test(connected: ConnectedTask, run: RunFolder, record: TaskRecord, storage: str | None) -> None:
    connected.ledger.announce(record["fingerprint"], replace=True)
    with store.dashboards(run, connected, storage) as dashboards:
        choice = search(connected, dashboards)
    if choice.short_of_budget:
        store.refuse_replacing(run, record)
    proof = prove(connected, choice)
    if proof.cut_short:
        store.refuse_replacing(run, record)
    programs = {item.id: save_program(connected.factory.build(item), "") for item in (choice.winner, choice.baseline)}
    formats = {name: best_format(item, check_is_stored=stores_check(record)) for name, item in programs.items()}
    result = explain(connected, choice, proof, store.look_at(run, connected, record, choice, proof), formats)
    store.save_run(run, connected, record, choice, proof, result)
    if not connected.ledger.paid.calls:
        warn_user(
            "This compile asked nothing anew: every reply came from the ledger. "
            "To measure the model as it is today, compile into a new folder."
        )


def validate(loaded: LoadedTask) -> TaskRecord:
    """Meet every mistake that can be met without a call, and return the task's record."""
    if stray := loaded.stray_placeholder():
        loaded.warn(stray)
    with connect(loaded) as connected:
        connected.evaluator(loaded.splits.validation)
        for candidate in {(item.program, loaded.space.roles(item)): item for item in loaded.space.untuned()}.values():
            if loaded.space.roles(candidate):  # a classifier is fitted when it is built
                connected.factory.build(candidate)
        baseline_of(connected)
        require_enough(connected)
        require_prices(connected)
    return record_task(loaded)
