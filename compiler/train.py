"""Training a Self-Questioning model: on a user's rows, or on the generated tasks for the published table."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from burnish.evals import algorithmic, toy_story
from burnish.evals.readers import column_key, read_table
from burnish.evals.statistics import widest_interval
from burnish.models.trained.layout import Mode, Notes
from burnish.optimizers.finetune import FineTune, Recipe, Row, correct
from burnish.programs.saved import read_json, write_json
from burnish.programs.trained import TrainedProgram
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.task.progress import Progress
from burnish.text.tables import as_markdown

Generator = Callable[..., list[dict[str, Any]]]


def read_rows(path: Path) -> list[dict[str, Any]]:
    rows = read_table(path, expected=("context", "question", "answer", "annotated")).rows
    return [{column_key(name): value for name, value in row.items()} for row in rows]


def train_program(
    rows: Sequence[Row], out: Path, mode: Mode, recipe: Recipe, validation: Sequence[Row] = ()
) -> TrainedProgram:
    """Train on `rows` and save the program in the folder `out`. The same call again resumes."""
    checkpoint, progress = out / "checkpoint.safetensors", Progress(show=True)
    if (out / "program.json").exists() and not checkpoint.exists():
        raise InputError(f"{out} already holds a program, which training would replace. Choose another folder.")

    def report(now: Any, budget: int) -> None:
        progress.note(f"{min(1, now.tokens / budget):.0%}, loss {now.loss:.4f}")

    progress.stage(f"Training {out.name} on {len(rows):,} rows")
    try:
        with FileLock(out / ".lock", timeout=0):
            optimizer = FineTune(recipe, checkpoint=checkpoint, report=report)
            program = optimizer.compile(TrainedProgram(mode), trainset=rows, valset=validation)
            program.save(out)
    except Timeout as error:
        raise InputError(f"Another process is training in {out}. Wait for it, or choose another folder.") from error
    return program


def training_text(result: dict[str, Any]) -> str:
    text = (
        f"Trained {result['parameters']:,} parameters on {result['tokens']:,} tokens from {result['rows']:,} "
        f"rows in {result['seconds']:.0f} s, and saved the program in {result['out']}."
    )
    if scored := result.get("validation"):
        text += f"\nValidation: {scored['score']:.1%} of {scored['n']} rows correct."
    return text


class _Task(NamedTuple):
    """A generated task, as the published table trains and tests it."""

    train: Generator
    train_rows: int
    recipe: Recipe
    columns: dict[str, Generator]


class _Line(NamedTuple):
    """A row of the published table."""

    label: str
    mode: Mode = "self_questioning"
    supervision: float = 1.0
    notes: Notes = "own"

    @property
    def model(self) -> str:
        return self.mode if self.supervision == 1 else f"{self.mode}_{self.supervision * 100:g}"


TASKS = {
    "algorithmic": _Task(
        partial(algorithmic.rows, "train", statements=100),
        train_rows=20_000,
        recipe=Recipe(tokens=7_000_000, width=96, layers=3),
        columns={f"≤{n}": partial(algorithmic.rows, "test", statements=n) for n in (50, 100, 200)},
    ),
    "toy_story": _Task(
        partial(toy_story.rows, "train", hops=(1, 2)),
        train_rows=120_000,
        recipe=Recipe(tokens=9_000_000, width=80, layers=5),
        columns={f"{n}-hop": partial(toy_story.rows, "test", hops=n) for n in (3, 4)},
    ),
}


def published_table(
    tasks: Sequence[str], out: Path, recipe: Recipe, shares: Sequence[float], train_rows: int | None, test_rows: int
) -> dict[str, Any]:
    """Train each task's models on one budget, in `out`/TASK/MODEL, and score them on the same test rows.

    What `recipe` leaves at its default is the task's own choice. Each of the `shares` of supervision adds a line.
    """
    if unknown := [name for name in tasks if name not in TASKS]:
        raise InputError(f'There is no table for "{unknown[0]}". Choose from: {", ".join(TASKS)}.')
    chosen = {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe, name)}
    lines = [
        _Line("Vanilla", "vanilla"),
        _Line("Scratchpad", "scratchpad"),
        _Line("Self-Questioning"),
        *(_Line(f"with {it * 100:g}% supervision", supervision=it) for it in dict.fromkeys(shares) if it != 1),
        _Line("gold notes at test", notes="gold"),
        _Line("notes forbidden at test", notes="forbidden"),
    ]
    cells, models = [], {}
    for name in dict.fromkeys(tasks):
        task = TASKS[name]
        task = task._replace(recipe=replace(task.recipe, **chosen), train_rows=train_rows or task.train_rows)
        for line, stored in _measured(task, lines, out / name, test_rows):
            models[f"{name}/{line.model}"] = stored["training"]
            cells.append({"row": line.label, "task": name, **stored["cell"]})
    rows, columns = [line.label for line in lines], list(dict.fromkeys(cell["column"] for cell in cells))
    table = {"format": formats.TRAINED, "rows": rows, "columns": columns, "cells": cells, "models": models}
    write_json(out / "table.json", table, private=False)
    return table


def _measured(task: _Task, lines: list[_Line], out: Path, test_rows: int) -> Iterator[tuple[_Line, dict[str, Any]]]:
    """Each cell of one task. It is stored once it is measured, so the same call again resumes."""
    trainset = cache(lambda: task.train(task.train_rows, task.recipe.seed))
    trained = cache(lambda folder, mode, recipe: train_program(trainset(), folder, mode, recipe))
    # The method itself goes first, so that an interrupted run has the figures that matter most.
    for line in sorted(lines, key=lambda line: (line.mode != "self_questioning", line.supervision != 1)):
        folder, recipe = out / line.model, replace(task.recipe, supervision=line.supervision)
        settings = asdict(recipe) | {"train_rows": task.train_rows, "test_rows": test_rows}
        for number, (column, draw) in enumerate(task.columns.items()):
            path, stored = folder / f"scores_{line.notes}_{number}.json", {}
            with contextlib.suppress(InputError):  # missing or damaged scores are measured again
                stored = read_json(path)
            if stored.get("settings") != settings:
                program = trained(folder, line.mode, recipe)
                score = correct(program, draw(test_rows, recipe.seed), line.notes) / test_rows
                cell = {"column": column, "score": score, "n": test_rows, "interval": widest_interval(score, test_rows)}
                stored = {"format": formats.TRAINED, "settings": settings, "training": program.training, "cell": cell}
                write_json(path, stored, private=False)
            yield line, stored


def table_markdown(table: dict[str, Any]) -> str:
    """Percent correct, in the published table's rows and columns."""
    scores = {(cell["row"], cell["column"]): f"{100 * cell['score']:.1f}" for cell in table["cells"]}
    columns = table["columns"]
    rows = [[row, *(scores[row, column] for column in columns)] for row in table["rows"]]
    return as_markdown([["% correct", *columns], *rows]).rstrip()
