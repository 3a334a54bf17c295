"""`burnish eval`: the score of a task's baseline, or of a run's winner."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import dspy

from burnish.evals.diagnosis import problems
from burnish.evals.metrics.scorers import by_labels
from burnish.evals.rows import group_of
from burnish.evals.verdict import summarise
from burnish.run.opened import READING, answer_trained, open_program, read_rows, refuse_options
from burnish.run.programs import is_trained
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.task.schema import IN_PYTHON, Task


def evaluate(
    source: Task | str | Path,
    data: Any = None,
    *,
    model: Mapping[str, Any] | None = None,
    candidate: str | None = None,
    ledger: Path | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Score a task's plain program, or a run's winner, on all the rows of `data` (by default, its validation rows).

    `model` changes the task model's keys. `ledger` is a folder that keeps the calls, so that a long one can resume.
    """
    if not isinstance(source, Task) and is_trained(source):
        refuse_options(source, model, candidate)
        return _evaluate_trained(source, data)
    with open_program(source, model, candidate, ledger, progress) as (connected, program):
        loaded = connected.loaded
        if loaded.task.metric == f"{IN_PYTHON}:":
            raise InputError(
                f"{source} holds no copy of its metric, which was not defined at the top of a file. "
                "Score burnish.load(path) with dspy.Evaluate."
            )
        if data is None:
            rows = loaded.splits.validation or loaded.splits.test
        else:
            rows = read_rows(loaded, data, labels=loaded.metric_spec.needs_labels)
        if (group := loaded.task.data.group) and not any(map(group_of, rows)):
            loaded.warn(f"These rows have no {group}, so the interval takes each for a group of its own.")
        connected.progress.stage(f"Scoring {len(rows):,} rows")
        outcomes, weights = connected.evaluator(rows).table([program], rows)[0], loaded.weigh(rows)
        figures = summarise(rows, outcomes, weights).model_dump(mode="json")
        score = fmean([item.score for item in outcomes], weights)
        # Every row counts in the score, but duplicates do not narrow its interval.
        low, high = (min(max(bound + score - figures["score"], 0.0), 1.0) for bound in figures["interval"])
        every_row = {"score": score, "interval": [low, high], "n": len(rows), "distinct": figures["n"]}
        return (
            {"format": formats.RUN}
            | figures
            | every_row
            | {"problems": problems(outcomes), "spent": connected.ledger.spent()}
        )


def _evaluate_trained(folder: str | Path, data: Any) -> dict[str, Any]:
    from burnish.evals.statistics import mean_interval

    rows, predictions = answer_trained(folder, data)
    scores = list(map(by_labels("exact_match", dspy.Signature(READING), rows), rows, predictions))
    return {"format": formats.RUN, "n": len(rows), "score": fmean(scores), "interval": list(mean_interval(scores))}
