"""`burnish eval`: the score of a task's baseline or of a run's program, on new calls or on a server's log."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import fmean
from typing import Any

import dspy

from burnish.analysis.traffic import as_compiled, as_outcome, summarise_traffic
from burnish.evals.data.chats import chat_table
from burnish.evals.data.parts import task_table
from burnish.evals.data.rows import group_of, labelled_part, make_rows, open_table
from burnish.evals.diagnosis.loops import problems
from burnish.evals.diagnosis.unanswered import failure_warnings
from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.judges.rating import require_ratings
from burnish.evals.metrics.scorers import by_labels
from burnish.evals.parallel import map_threads
from burnish.evals.readers import Table
from burnish.evals.statistics import mean_interval
from burnish.evals.verdict import summarise
from burnish.optimizers.candidate import PLAIN
from burnish.programs.program import Program
from burnish.run import opened
from burnish.run.folder import RunFolder
from burnish.run.programs import is_trained, load, read_program
from burnish.run.traffic import Record, program_id, records_of
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.signatures.fields import is_chat
from burnish.task.connected import ConnectedTask
from burnish.task.loaded import LoadedTask
from burnish.task.savings import AGREES_WITH_LOG, warn_of_reference
from burnish.task.schema import IN_PYTHON, Task

Logged = dict[int, Record]  # by the row's place in its table
Connecting = AbstractContextManager[ConnectedTask]


def evaluate(
    source: Task | str | Path,
    data: Any = None,
    *,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    ledger: Path | None = None,
    budget: Mapping[str, float | None] | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Score a task's baseline, or a run's recommended program, on `data` (by default, the validation rows).

    `model` changes the task model's keys. `ledger` is a folder that keeps the calls, so that a long one can resume.
    `budget` caps `calls`, `tokens` or `usd`. Rows that the program holds as demos are left out.
    If `data` is this program's log from `burnish serve`, the logged answers are scored, and `traffic` describes them.
    """
    if not isinstance(source, Task) and is_trained(source):
        opened.refuse_options(source, model, candidate)
        return _evaluate_trained(source, data)
    loaded, run = opened.load_source(source, model, candidate), opened.run_of(source)
    if loaded.task.metric == f"{IN_PYTHON}:":
        raise InputError(
            f"{source} holds no copy of its metric, which was not defined at the top of a file. "
            "Score burnish.load(path) with dspy.Evaluate."
        )
    connecting = opened.connect_to(loaded, ledger, budget, progress)
    table = None if data is None else opened.table_of(loaded, data)
    if run and table and (logged := _logged(loaded, table, run, candidate)):
        return _evaluate_log(loaded, table, logged, run, candidate, connecting)
    loaded.require_leave_for_tools()
    table, columns = table and task_table(table, loaded.signature, loaded.task.data), loaded.task.data.columns
    if table and loaded.task.margin and labelled_part(table, loaded.signature, columns, lambda _: None):
        loaded.by_reference = False  # labels count, though the task's own rows may have had none
    if loaded.by_reference and (not run or read_program(run, candidate).evidence.get("candidate") == PLAIN.id):
        raise InputError(
            "The rows have no labels, so the baseline could be scored only against its own answers. "
            "Give --data rows with labels, or score another --candidate of a run."
        )
    with connecting as connected:
        warn_of_reference(connected)
        program = opened.restore(connected, run, candidate) if run else connected.plain
        if table:
            rows = opened.rows_of(loaded, table, labels=loaded.needs_labels)
        else:
            rows = loaded.splits.validation or loaded.splits.test
        if (group := loaded.task.data.group_column) and not any(map(group_of, rows)):
            loaded.warn(f"These rows have no {group}, so the interval takes each for a group of its own.")
        if run and table is None:
            loaded.warn("The search chose on these validation rows, which flatters its winner. Give --data new rows.")
        if loaded.is_logged(rows):
            loaded.warn(AGREES_WITH_LOG)
        rows = _without_demos(loaded, program, rows)
        connected.progress.stage(f"Scoring {len(rows):,} rows")
        evaluator = connected.evaluator(rows)
        outcomes = evaluator.table([program], rows)[0]
        require_ratings(evaluator.metric)
        loaded.warn(*failure_warnings(failed := evaluator.failed_rows(Path.cwd())))
        return {
            "format": formats.RUN,
            **_scored(rows, outcomes, loaded.weigh(rows)),
            "problems": problems(outcomes),
            "failed_rows": [item.model_dump() for item in failed],
            "spent": connected.ledger.spent(),
            "warnings": loaded.warnings,
        }


def _without_demos(loaded: LoadedTask, program: Program, rows: Sequence[Any]) -> list[Any]:
    if not (unseen := opened.rows_unseen(program, rows)):
        raise InputError(
            f"All {len(rows):,} rows are among the program's demos or train rows. Give --data unseen rows."
        )
    if shown := len(rows) - len(unseen):
        loaded.warn(
            f"{shown:,} of these {len(rows):,} rows are among the program's demos or train rows, and were left out."
        )
    return unseen


def _scored(rows: Sequence[Any], outcomes: Sequence[Outcome], weights: Sequence[float] | None) -> dict[str, Any]:
    """Every row counts in the score, but duplicates do not narrow its interval."""
    figures = summarise(rows, outcomes, weights).model_dump(mode="json")
    score = fmean([item.score for item in outcomes], weights)
    interval = [min(max(bound + score - figures["score"], 0.0), 1.0) for bound in figures["interval"]]
    return figures | {"score": score, "interval": interval, "n": len(rows), "distinct": figures["n"]}


def _logged(loaded: LoadedTask, table: Table, run: Path, candidate: str | None) -> Logged:
    """The program's own records. To any other program, a log is only rows to answer."""
    records, ours = records_of(table) or [], program_id(read_program(run, candidate), loaded.task)
    logged = {place: record for place, record in enumerate(records) if record.program == ours}
    if records and not logged:
        loaded.warn(f"{table.source} is the log of another program or model, so its queries are answered anew.")
    elif others := len(records) - len(logged):
        loaded.warn(f"{others:,} queries in {table.source} went to another program or model, and were left out.")
    return logged


def _evaluate_log(
    loaded: LoadedTask, table: Table, logged: Logged, run: Path, candidate: str | None, connecting: Connecting
) -> dict[str, Any]:
    """The score is the metric's where the log allows it, and else the check's pass rate. Only a judge is called."""
    places = [place for place, record in logged.items() if record.replied]
    if not places:
        codes = ", ".join(sorted({str(record.error) for record in logged.values()}))
        raise InputError(f"No query in {table.source} got a reply ({codes}). The server's output has the cause.")
    table = table.only(places)
    if is_chat(loaded.signature):
        table = chat_table(table, loaded.task.data.columns, served=False)
    name = read_program(run, candidate).evidence.get("candidate")
    rules = [str(rule) for rule in loaded.rules.rules] if loaded.rules else []
    traffic = summarise_traffic(list(logged.values()), as_compiled(RunFolder(run), loaded.check, name), rules)

    scored: dict[str, Any] = {"score": None, "interval": None, "n": 0, "scored_by": None}
    metric = loaded.metric_spec
    labelled = labelled_part(table, loaded.signature, loaded.task.data.columns, loaded.warn)
    if not metric.needs_check and (labelled or (metric.name and not metric.needs_labels)):
        scored = _by_metric(loaded, labelled or table, connecting) | {"scored_by": "metric"}
    elif loaded.check:
        outcomes = [as_outcome(logged[place], logged[place].passed) for place in places]
        scored = _scored(opened.rows_of(loaded, table, labels=False), outcomes, None) | {"scored_by": "check"}
    return {"format": formats.RUN} | scored | {"traffic": traffic.model_dump(mode="json"), "warnings": loaded.warnings}


def _by_metric(loaded: LoadedTask, table: Table, connecting: Connecting) -> dict[str, Any]:
    rows, records = opened.rows_of(loaded, table, labels=loaded.metric_spec.needs_labels), records_of(table) or []
    with connecting as connected:
        evaluator = Evaluator(loaded.metric(rows, connected.lms["judge"]))

        def outcome(pair: tuple[Any, Record]) -> Outcome:
            return as_outcome(pair[1], evaluator.score_outputs(loaded.signature, pair[0], pair[1].outputs))

        outcomes = map_threads(outcome, list(zip(rows, records, strict=True)), connected.threads)
        require_ratings(evaluator.metric)
        return _scored(rows, outcomes, loaded.weigh(rows)) | {"spent": connected.ledger.spent()}


def _evaluate_trained(folder: str | Path, data: Any) -> dict[str, Any]:
    if data is None:
        raise InputError("A trained program keeps no rows. Pass --data ROWS.")
    signature = dspy.Signature(opened.READING)
    rows = make_rows(open_table(data, Path.cwd(), list(signature.fields)), signature, {}, labels=True)
    scores = list(map(by_labels("exact_match", signature, rows), rows, load(folder).answer_all(rows)))
    return {"format": formats.RUN, "n": len(rows), "score": fmean(scores), "interval": list(mean_interval(scores))}
