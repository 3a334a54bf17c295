"""`init`, `check`, `compile` and `worker`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import AllowCode, AsJson, BaseUrl, ModelName, Out, TaskFile, show, working


def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, TSV, JSON, JSON Lines, xlsx or Parquet file.")],
    out: Annotated[Path, typer.Option(help="The task file to write.")] = Path("task.yaml"),
    model: ModelName = None,
    base_url: BaseUrl = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the task file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented task file from a data file's columns."""
    from burnish.scaffold import write_task

    files = list(map(str, write_task(data, out, model=model, base_url=base_url, force=force)))
    advice = f"Edit the task's instruction and model, then:\n  burnish check {shlex.quote(str(out))}"
    show({"task": str(out), "files": files}, f"Wrote {' and '.join(files)}. {advice}", as_json)


def check(task: TaskFile, allow_code: AllowCode = False, as_json: AsJson = False) -> None:
    """Validate a task, show its first prompt and bound its cost. Calls no model."""
    from burnish.preflight import preflight, preflight_text

    with working(allow_code):
        found = preflight(task)
    show(found, preflight_text(found, task), as_json)


def compile(
    task: TaskFile,
    out: Out,
    storage: Annotated[str | None, typer.Option(help="A postgresql:// URL, so that workers can join.")] = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Search for the best program, test it on held-out rows, and save it."""
    from burnish import compiling
    from burnish.summary import summary

    with working(allow_code):
        result = compiling.compile(task, out, storage=storage, progress=True)
    show(result, summary(result, out), as_json)


def worker(
    task: TaskFile,
    storage: Annotated[str, typer.Option(help="The postgresql:// URL that the compile uses.")],
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Join a `compile --storage URL` from another machine."""
    from burnish.compiling import work

    with working(allow_code):
        result = work(task, storage, progress=True)
    show(result, f"The search is done. This worker made {result['paid']['calls']:,} calls.", as_json)
