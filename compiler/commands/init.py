"""`burnish init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import AsJson, BaseUrl, ModelName, show


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, TSV, JSON, JSON Lines, xlsx or Parquet file.")],
    out: Annotated[Path, typer.Option(help="The task file to write.")] = Path("task.yaml"),
    model: ModelName = None,
    base_url: BaseUrl = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the task file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented task file from a data file's columns."""
    from burnish.init import write_task

    files = list(map(str, write_task(data, out, model=model, base_url=base_url, force=force)))
    advice = f"Edit the task's instruction and model, then:\n  burnish check {shlex.quote(str(out))}"
    show({"task": str(out), "files": files}, f"Wrote {' and '.join(files)}. {advice}", as_json)
