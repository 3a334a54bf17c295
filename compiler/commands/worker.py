"""`burnish worker`."""

from typing import Annotated

import typer

from burnish.commands.common import AllowCode, AsJson, TaskFile, show, working


def worker(
    task: TaskFile,
    storage: Annotated[str, typer.Option(help="The postgresql:// URL that the compile uses.")],
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Join a `compile --storage URL` from another machine."""
    from burnish.worker import work

    with working(allow_code):
        result = work(task, storage, progress=True)
    show(result, f"The search is done. This worker made {result['paid']['calls']:,} calls.", as_json)
