"""`burnish run`: a stored program's answers to new rows."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from burnish.evals.evaluator import blame
from burnish.evals.parallel import map_threads
from burnish.run.opened import answer_trained, open_program, read_rows, refuse_options
from burnish.run.programs import is_trained


def answer_rows(
    run: Path,
    data: Any,
    *,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    ledger: Path | None = None,
) -> Iterator[dict[str, Any]]:
    """Each row's outputs, in order, as they are ready. Where no reply could be read they are None, beside `_raw`."""
    if is_trained(run):
        refuse_options(run, model, candidate)
        yield from ({"answer": item.answer, "notes": item.notes} for item in answer_trained(run, data, labels=False)[1])
        return
    with open_program(run, model, candidate, ledger, progress=False) as (connected, program):
        rows = read_rows(connected.loaded, data, labels=False)
        done: dict[int, dict[str, Any]] = {}

        def answer(index: int) -> None:
            try:
                path = program(**rows[index].inputs()).trajectory
            except Exception as error:
                raise blame(error, rows[index], "program") from error
            done[index] = path.outputs or dict.fromkeys(program.signature.output_fields) | {
                "_raw": path.rounds[path.chosen].draft
            }

        size, written = 16 * connected.loaded.task.concurrency, 0
        for start in range(0, len(rows), size):
            try:
                map_threads(answer, range(start, min(start + size, len(rows))), connected.loaded.task.concurrency)
            finally:  # what was paid for is handed over, also when the rest fails
                while written in done:
                    yield done.pop(written)
                    written += 1
