"""`burnish calibrate`: hold a task's judge against people's labels."""

import hashlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from burnish.ab import asker
from burnish.evals.data.rows import inputs_of, open_table
from burnish.evals.judges.agreement import measure_agreement
from burnish.evals.judges.blind_ab import ask_vote
from burnish.evals.judges.people_labels import Case, Labels, read_labels
from burnish.evals.judges.rating import rate
from burnish.evals.parallel import map_threads
from burnish.judge_task import write_judge_task
from burnish.run.calibrations import CALIBRATION, Calibration, calibration_folder
from burnish.run.folder import RunFolder
from burnish.runtime.errors import InputError
from burnish.task.connected import ConnectedTask, connect
from burnish.task.judge import rater_of
from burnish.task.loaded import LoadedTask, as_task
from burnish.task.progress import Progress
from burnish.task.schema import CompiledJudge, Task

Marks = list[float | None]
_FOR_A: dict[str | None, float] = {"A": 1.0, "B": 0.0, "tie": 0.5}


@dataclass(frozen=True)
class Calibrated:
    """A calibration, the file that now holds it, and what it cost."""

    calibration: Calibration
    file: Path
    spent: Any


def calibrate(
    source: Task | str | Path,
    data: Any,
    column: str | None,
    *,
    scale: tuple[float, float] | None = None,
    write_task: Path | None = None,
    progress: bool = False,
) -> Calibrated:
    """Ask the judge about each labelled row, and store the result where a compile of the task finds it."""
    if scale and not float("-inf") < scale[0] < scale[1] < float("inf"):
        raise InputError("--scale takes the lowest rating and then the highest, as in --scale 1 5.")
    loaded = LoadedTask(_judge_only(as_task(source)))
    task, signature = loaded.task, loaded.signature
    table = open_table(data, Path.cwd(), [*signature.fields, *filter(None, [column])])
    labels, criteria = read_labels(table, signature, task.data.columns, column, scale), loaded.criteria
    if labels.blank:
        loaded.warn(f"{labels.blank:,} rows have no label, and were left out.")
    if write_task:
        write_judge_task(write_task, task, criteria, labels)
    labels = _unseen(loaded, labels)

    folder = calibration_folder(loaded)
    # Each set of rows has the task's whole budget, and the same set resumes on what it left.
    account = hashlib.sha256(ascii([(case.given, case.answers) for case in labels.cases]).encode()).hexdigest()[:16]
    with folder.locked(), connect(loaded, folder.ledger, Progress(show=progress), account) as connected:
        judge, mark, done = connected.lms["judge"].model, _marker(connected, criteria), itertools.count(1)
        connected.progress.stage(f"Asking {judge} about {len(labels.cases):,} rows")

        def marked(case: Case) -> Marks:
            marks = mark(case)
            connected.progress.advance(next(done), len(labels.cases), connected.ledger)
            return marks

        found = measure_agreement(labels, map_threads(marked, labels.cases, connected.threads), judge)
        calibration = Calibration(
            **dict(found),
            judge=judge,
            criteria=criteria,
            kind=labels.kind,
            scale=labels.scale,
            data=table.source,
            warnings=loaded.warnings,
        )
        folder.write(CALIBRATION, calibration.model_dump(mode="json"))
        return Calibrated(calibration, folder.path / CALIBRATION, connected.ledger.spent())


def _judge_only(task: Task) -> Task:
    """No other model is called, so none needs a key or a price, and no model-written code is run."""
    judge = task.model_for("judge")
    return task.model_copy(update={"models": {"task": judge, "judge": judge}, "runs_code": False})


def _unseen(loaded: LoadedTask, labels: Labels) -> Labels:
    """Without the rows that a compiled judge learned from or was chosen on, where it looks better than it is."""
    task = loaded.task
    if not isinstance(task.judge, CompiledJudge):
        return labels
    splits = LoadedTask(RunFolder(task.base / task.judge.run).task()).splits
    seen = {(row["input"], row["answer"]) for row in map(inputs_of, splits.train + splits.validation)}
    cases = [case for case in labels.cases if not any((case.given, answer) in seen for answer in case.answers)]
    if not cases:
        raise InputError(f"The judge in {task.judge.run} was compiled on every one of these rows. Label new ones.")
    if lost := len(labels.cases) - len(cases):
        loaded.warn(f"The judge was compiled on {lost:,} of these rows, so they were left out.")
    return replace(labels, cases=cases)


def _marker(connected: ConnectedTask, criteria: str) -> Callable[[Case], Marks]:
    """A function that gives the judge's rating of a row, or its vote for a pair's first output in each order."""
    task, lm = connected.loaded.task, connected.lms["judge"]
    rater, ask = rater_of(task, lm), asker(lm)

    def vote(given: str, first: str, second: str) -> float | None:
        if rater is lm:
            return _FOR_A.get(ask_vote(ask, criteria, given, first, second))
        ours, theirs = (rate(rater, criteria, given, answer)[0] for answer in (first, second))  # it only rates
        return None if ours is None or theirs is None else 0.5 if ours == theirs else float(ours > theirs)

    def marks(case: Case) -> Marks:
        if len(case.answers) == 1:
            return [rate(rater, criteria, case.given, case.answers[0])[0]]
        as_given, swapped = vote(case.given, *case.answers), vote(case.given, *reversed(case.answers))
        return [as_given, None if swapped is None else 1 - swapped]

    return marks
