"""`burnish compile`."""

from typing import Annotated

import typer

from burnish.commands.common import AllowCode, AsJson, Out, TaskFile, show, working


def compile(
    task: TaskFile,
    out: Out,
    storage: Annotated[str | None, typer.Option(help="A postgresql:// URL, so that workers can join.")] = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Search for the best program, test it on held-out rows, and save it."""
    from burnish import compilation
    from burnish.run.result import RunResult
    from burnish.text.summary import summary

    with working(allow_code):
        result = compilation.compile(task, out, storage=storage, progress=True)
    show(result, summary(RunResult.model_validate(result), out), as_json)
