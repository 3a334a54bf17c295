"""`burnish init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import AsJson, BaseUrl, ModelName, show


def init(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA", help="CSV, TSV, JSON, JSON Lines, xlsx or Parquet files, such as train.csv test.csv."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The task file to write.")] = Path("task.yaml"),
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of right answers.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="COLUMN", help="A column for the model to read. Repeat it.")
    ] = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the task file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented task file from a data file's columns."""
    from burnish.init import write_task

    written = write_task(data, out, model=model, base_url=base_url, force=force, label=label, inputs=inputs or ())
    files = list(map(str, written))
    advice = f"Read its signature, edit its wording and model, then:\n  burnish check {shlex.quote(str(out))}"
    show({"task": str(out), "files": files}, f"Wrote {' and '.join(files)}. {advice}", as_json)
