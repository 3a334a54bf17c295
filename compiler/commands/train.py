"""`burnish train`: fine-tune a model that writes notes while it reads."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from burnish.runtime import formats
from burnish.runtime.errors import InputError

_COLUMNS = ("context", "question", "answer", "annotated")
_LOG_SECONDS = 15


class _Mode(StrEnum):
    self_questioning = "self_questioning"
    scratchpad = "scratchpad"
    vanilla = "vanilla"


def train(
    out: Annotated[Path, typer.Option(help="The folder for the result. The same command again resumes.")],
    rows: Annotated[
        Path | None, typer.Argument(help="Rows with question, answer, and annotated (or only context).")
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="In place of ROWS, measure the published table: algorithmic,toy_story.")
    ] = None,
    validation: Annotated[Path | None, typer.Option(help="Rows to score the trained program on.")] = None,
    mode: Annotated[_Mode | None, typer.Option(help="Where notes go; by default self_questioning.")] = None,
    supervision: Annotated[
        str | None,
        typer.Option(help="The percentage of rows that keep their notes. With --table, a list: 25,50,75."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A hub model or folder to start from; by default none, from scratch.")
    ] = None,
    tokens: Annotated[int | None, typer.Option(min=1, help="The training budget of each model.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default 6e-3, or 1e-4 with --model.")] = None,
    window: Annotated[int, typer.Option(help="How far back it sees: sentences, or tokens with --model.")] = 1024,
    train_rows: Annotated[int | None, typer.Option(min=1, help="With --table, rows to train on.")] = None,
    test_rows: Annotated[int, typer.Option(min=1, help="With --table, test rows in each cell.")] = 1000,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads; by default every core.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the weights, batches and generated rows.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Train a Self-Questioning model on rows with notes, or measure the published table."""
    if (rows is None) == (table is None):
        raise InputError("burnish train needs ROWS or --table, and not both. Give one of them.")
    if table is not None and (mode or validation):
        raise InputError("--table trains every mode on rows of its own. Drop --mode and --validation.")
    shares = _shares(supervision or ("100" if table is None else "25"))
    if table is None and (len(shares) > 1 or train_rows):
        raise InputError("--train-rows, and a list for --supervision, go with --table. Drop them for ROWS.")

    from burnish import train
    from burnish.models.trained import require_torch
    from burnish.optimizers.finetune import Recipe

    require_torch()
    if threads:
        import torch

        torch.set_num_threads(threads)
    recipe = Recipe(model, shares[0], tokens, learning_rate=learning_rate, window=window, seed=seed)
    with _progress() as report:
        if rows is not None:
            program = train.train_program(
                _read(rows),
                out,
                mode=(mode or _Mode.self_questioning).value,
                recipe=recipe,
                validation=_read(validation) if validation else [],
                report=report,
            )
            result = {"format": formats.TRAINED, "out": str(out), "mode": program.mode, **program.training}
            text = _summary(result)
        else:
            result = train.published_table(
                [name.strip() for name in str(table).split(",")],
                out,
                recipe=recipe,
                supervision=shares,
                train_rows=train_rows,
                test_rows=test_rows,
                report=report,
            )
            text = train.table_markdown(result)
    typer.echo(json.dumps(result, indent=2) if as_json else text)


def _shares(percentages: str) -> list[float]:
    try:
        numbers = [float(part.strip().removesuffix("%")) for part in percentages.split(",")]
    except ValueError:
        numbers = []
    if not numbers or not all(1 < number <= 100 for number in numbers):
        raise InputError(f'--supervision has "{percentages}". Give a percentage above 1, up to 100, such as 25.')
    return [number / 100 for number in numbers]


def _read(path: Path) -> list[dict[str, Any]]:
    from burnish.evals.readers import column_key, read_table

    rows = read_table(path, expected=_COLUMNS).rows
    return [{column_key(name): value for name, value in row.items()} for row in rows]


def _summary(result: dict[str, Any]) -> str:
    text = (
        f"Trained {result['parameters']:,} parameters on {result['tokens']:,} tokens from {result['rows']:,} "
        f"rows in {result['seconds']:.0f} s, and saved the program in {result['out']}."
    )
    if scored := result.get("validation"):
        text += f"\nValidation: {scored['score']:.1%} of {scored['n']} rows correct."
    return text


@contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """A bar on a terminal; elsewhere a line now and then."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console, logged = Console(stderr=True), -float(_LOG_SECONDS)
    bar = Progress(console=console, transient=True)
    task = bar.add_task("Preparing rows", total=1)

    def log(activity: str, done: float) -> None:
        nonlocal logged
        if time.monotonic() - logged >= _LOG_SECONDS:
            logged = time.monotonic()
            typer.echo(f"{activity} ({done:.0%})", err=True)

    if not console.is_terminal:
        yield log
        return
    with bar:
        yield lambda activity, done: bar.update(task, description=escape(activity), completed=done)
