"""`burnish worker`: every worker retraces the same compile, and the ledger deals out the calls."""

from pathlib import Path
from typing import Any

from burnish.analysis.explanation import explain
from burnish.analysis.proof import prove
from burnish.analysis.searching import search
from burnish.compilation import validate
from burnish.runtime.errors import InputError
from burnish.task.connected import connect
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.progress import Progress
from burnish.task.schema import Task


def work(task: Task | str | Path, storage: str, *, progress: bool = False) -> dict[str, Any]:
    """Take part in a compile, and return what `burnish worker --json` prints."""
    loaded = LoadedTask(as_task(task))
    loaded.require_leave_for_tools()
    record = validate(loaded)
    with connect(loaded, storage, Progress(show=progress), loaded.task.name) as connected:
        if not connected.ledger.announce(record["fingerprint"], replace=False):
            raise InputError(
                f'The database is compiling another version of "{loaded.task.name}". '
                "Give the worker the same task file, code and data as `burnish compile`, and start that first."
            )
        choice = search(connected)
        explain(connected, choice, prove(connected, choice))
        return {"winner": choice.winner.id, "paid": vars(connected.ledger.paid), "spent": connected.ledger.spent()}
