"""`burnish init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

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
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of right answers, or none.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="COLUMN", help="A column for the model to read. Repeat it.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding, such as cp1250, if not UTF-8.")] = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the task file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented task file from a data file's columns."""
    from burnish.init import write_task
    from burnish.init.roles import Unclear

    options: dict[str, Any] = {"model": model, "base_url": base_url, "force": force, "encoding": encoding}
    written: list[Path] = []
    while not written:
        try:
            written = write_task(data, out, label=label, inputs=inputs or (), **options)
        except Unclear as unclear:
            if as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            print(unclear.shown, file=sys.stderr)
            if unclear.flag == "--label":
                label = typer.prompt("Which column holds the right answers (or none)", err=True).strip()
            else:
                names = typer.prompt("Which columns should the model read (with commas between)", err=True)
                inputs = [name.strip() for name in names.split(",")]
    files = list(map(str, written))
    advice = f"Read its signature, edit its wording and model, then:\n  burnish check {shlex.quote(str(out))}"
    show({"task": str(out), "files": files}, f"Wrote {' and '.join(files)}. {advice}", as_json)
