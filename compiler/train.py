"""Training a Self-Questioning model: on a user's rows, or on the generated tasks for the published table."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from burnish.evals import algorithmic, toy_story
from burnish.evals.statistics import mean_interval
from burnish.models.trained.layout import Mode, Notes
from burnish.optimizers.finetune import FineTune, Recipe, Row, correct
from burnish.programs.trained import TrainedProgram, load_trained
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.text.tables import as_markdown

Report = Callable[[str, float], None]
"""Is told what is going on, and what share of it is done."""
Generator = Callable[..., list[dict[str, Any]]]


def _silent(activity: str, done: float) -> None:
    pass


def train_program(
    rows: Sequence[Row],
    out: Path,
    *,
    mode: Mode = "self_questioning",
    recipe: Recipe | None = None,
    validation: Sequence[Row] = (),
    report: Report = _silent,
) -> TrainedProgram:
    """Train on `rows` and save the program in the folder `out`. The same call again resumes."""
    student, checkpoint = TrainedProgram(mode), out / "checkpoint.safetensors"
    _make_folder(out)
    if (out / "program.json").exists() and not checkpoint.exists():
        raise InputError(f"{out} already holds a program, which training would replace. Choose another folder.")
    optimizer = FineTune(
        recipe,
        checkpoint=checkpoint,
        report=lambda now, budget: report(f"{out.name}: loss {now.loss:.4f}", min(1, now.tokens / budget)),
    )
    try:
        with FileLock(out / ".lock", timeout=0):
            program = optimizer.compile(student, trainset=rows, valset=validation)
            program.save(out)
    except Timeout as error:
        raise InputError(f"Another process is training in {out}. Wait for it, or choose another folder.") from error
    return program


@dataclass(frozen=True)
class _Task:
    train: Generator
    train_rows: int
    recipe: Recipe
    columns: dict[str, Generator]


@dataclass(frozen=True)
class _Line:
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
    tasks: Sequence[str],
    out: Path,
    *,
    recipe: Recipe | None = None,
    supervision: Sequence[float] = (0.25,),
    test_rows: int = 1000,
    train_rows: int | None = None,
    report: Report = _silent,
) -> dict[str, Any]:
    """Train each task's models on one budget, in `out`/TASK/MODEL, and score them on the same test rows.

    What `recipe` leaves at its default is the task's own choice. The same call again resumes. Two calls
    for different tasks may share `out` at the same time.
    """
    if unknown := [name for name in tasks or [""] if name not in TASKS]:
        raise InputError(f'There is no table for "{unknown[0]}". Choose from: {", ".join(TASKS)}.')
    if test_rows < 1 or (train_rows is not None and train_rows < 1):
        raise InputError("A table needs at least one training row and one test row. Ask for more.")
    recipe = recipe or Recipe()
    chosen = {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe, name)}
    shares = [replace(recipe, supervision=share).supervision for share in supervision if share != 1]
    lines = [
        _Line("Vanilla", "vanilla"),
        _Line("Scratchpad", "scratchpad"),
        _Line("Self-Questioning"),
        *(_Line(f"with {share * 100:g}% supervision", supervision=share) for share in dict.fromkeys(shares)),
        _Line("gold notes at test", notes="gold"),
        _Line("notes forbidden at test", notes="forbidden"),
    ]
    cells: list[dict[str, Any]] = []
    models: dict[str, Any] = {}
    for name in dict.fromkeys(tasks):
        task = TASKS[name]
        filled = replace(task.recipe, **chosen)
        bench = _Bench(task, out / name, filled, train_rows or task.train_rows, test_rows, report)
        # The method itself goes first, so that an interrupted run has the figures that matter most.
        for line in sorted(lines, key=lambda line: (line.mode != "self_questioning", line.supervision != 1)):
            measured = bench.measure(line)
            models[f"{name}/{line.model}"] = measured["training"]
            cells += [{"row": line.label, "task": name, **cell} for cell in measured["cells"]]
    table = {
        "format": formats.TRAINED,
        "rows": [line.label for line in lines],
        "columns": list(dict.fromkeys(cell["column"] for cell in cells)),
        "cells": cells,
        "models": models,
    }
    write_atomically(out / "table.json", json.dumps(table, indent=2) + "\n")
    return table


def table_markdown(table: dict[str, Any]) -> str:
    """Percent correct, in the published table's rows and columns."""
    scores = {(cell["row"], cell["column"]): f"{100 * cell['score']:.1f}" for cell in table["cells"]}
    columns = table["columns"]
    rows = [[row, *(scores[row, column] for column in columns)] for row in table["rows"]]
    return as_markdown([["% correct", *columns], *rows]).rstrip()


class _Bench:
    """One task's part of the table. Rows are generated only when a line is still to be measured."""

    def __init__(
        self, task: _Task, folder: Path, recipe: Recipe, train_rows: int, test_rows: int, report: Report
    ) -> None:
        self.task, self.folder, self.recipe, self.report = task, folder, recipe, report
        self.sizes = {"train_rows": train_rows, "test_rows": test_rows}
        self.trainset = cache(lambda: task.train(train_rows, recipe.seed))
        self.testset = cache(lambda column: task.columns[column](test_rows, recipe.seed))
        self.trained: set[str] = set()

    def measure(self, line: _Line) -> dict[str, Any]:
        folder, recipe = self.folder / line.model, replace(self.recipe, supervision=line.supervision)
        path, settings = folder / f"scores_{line.notes}.json", asdict(recipe) | self.sizes
        stored = _read_scores(path)
        current = stored.get("format") == formats.TRAINED and stored.get("settings") == settings
        cells = stored["cells"] if current else []
        if len(cells) == len(self.task.columns):
            return stored
        if line.model not in self.trained:
            self.report(f"{self.folder.name}: preparing rows for {line.model}", 0)
            train_program(self.trainset(), folder, mode=line.mode, recipe=recipe, report=self.report)
            self.trained.add(line.model)
        program = load_trained(folder)
        measured = {"format": formats.TRAINED, "settings": settings, "training": program.training, "cells": cells}
        for column in list(self.task.columns)[len(cells) :]:
            self.report(f"{line.label}: testing {column}", len(cells) / len(self.task.columns))
            rows = self.testset(column)
            right = correct(program, rows, line.notes)
            interval = mean_interval([1.0] * right + [0.0] * (len(rows) - right))
            cells.append({"column": column, "score": right / len(rows), "n": len(rows), "interval": [*interval]})
            write_atomically(path, json.dumps(measured, indent=2) + "\n")
        return measured


def _read_scores(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}  # missing or damaged scores are measured again


def _make_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out} ({error.strerror}). Choose another.") from error
