"""`burnish run`: a stored program's answers to new rows."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dspy

from burnish.evals.data.chats import chat_table
from burnish.evals.data.rows import make_rows, open_table, where
from burnish.evals.evaluator import blame
from burnish.evals.parallel import map_threads
from burnish.evals.watchdog import Watchdog
from burnish.programs.program import Program
from burnish.programs.query import given_inputs
from burnish.run.opened import READING, connect_to, load_source, refuse_options, restore, run_of
from burnish.run.programs import is_trained, load
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check
from burnish.runtime.results import MarkedRows, ids_of, result_of
from burnish.signatures.fields import is_chat, to_plain
from burnish.task.loaded import LoadedTask

Result = dict[str, Any]


def answer_rows(
    run: Path,
    data: Any,
    *,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    ledger: Path | None = None,
    budget: Mapping[str, float | None] | None = None,
    id_column: str | None = None,
) -> Iterator[Result]:
    """Each row's outputs, in order, as they are ready, with the marks that an export would give them."""
    if is_trained(run):
        refuse_options(run, model, candidate)
        rows, ids = _read(data, dspy.Signature(READING), {}, id_column)
        found = load(run).answer_all([row.inputs().toDict() for row in rows])
        yield from (own | {"answer": it.answer, "notes": it.notes} for own, it in zip(ids, found, strict=True))
        return
    with connect_to(load_source(run, model, candidate), ledger, budget) as connected:
        program = restore(connected, run, candidate) if run_of(run) else connected.plain
        loaded, marked, watchdog = connected.loaded, MarkedRows(), Watchdog()
        rows, ids = _read(data, loaded.signature, loaded.task.data.columns, id_column, loaded.task.data.encoding)
        check, done = marking_check(loaded) or program.check, dict[int, Result]()

        def answer(index: int) -> None:
            with watchdog.on(rows[index], "program"):
                done[index] = _answer(program, rows[index], check)

        size, written = 16 * loaded.task.concurrency, 0
        try:
            for start in range(0, len(rows), size):
                try:
                    map_threads(answer, range(start, min(start + size, len(rows))), loaded.task.concurrency)
                finally:  # what was paid for is handed over, also when the rest fails
                    while written in done:
                        marked.add(where(rows[written]), done[written])
                        yield ids[written] | done.pop(written)
                        written += 1
        finally:
            marked.report()


def marking_check(loaded: LoadedTask) -> Check | None:
    """The task's check. A program that answers without it still answers where it cannot be loaded."""
    try:
        return loaded.check
    except InputError as error:
        loaded.warn(f"{error} So no answer is checked.")
        return None


def _read(
    data: Any, signature: Any, columns: Mapping[str, str], id_column: str | None, encoding: str | None = None
) -> tuple[list[Any], list[Result]]:
    table = open_table(data, Path.cwd(), [columns.get(name, name) for name in signature.fields], encoding)
    table = chat_table(table, columns) if is_chat(signature) else table
    ids = to_plain(ids_of(table.rows, id_column, signature.output_fields))
    return make_rows(table, signature, columns, labels=False), ids


def _answer(program: Program, row: Any, check: Check | None) -> Result:
    try:
        path = program(**row.inputs()).trajectory
        inputs = to_plain(given_inputs(program.signature, row.inputs().toDict()))
        return result_of(path, program.signature.output_fields, inputs, check, loop_checks=program.needs_check())
    except (Exception, SystemExit) as error:
        raise blame(error, row, "program") from error
