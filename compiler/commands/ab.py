"""`burnish ab`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AsJson,
    Run,
    show,
    working,
)


def ab(
    run: Run,
    sheet: Annotated[Path | None, typer.Option(help="Write a blinded sheet for a person to fill in.")] = None,
    read: Annotated[Path | None, typer.Option(help="Read a filled-in sheet back.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the winner's test answers with the plain ones, blind. By default the judge model decides."""
    from burnish import ab

    if sheet:
        count = ab.write_blind_sheet(run, sheet)
        text = f"Wrote {count} pairs to {sheet}. Fill it in, then:\n  burnish ab {run} --read {sheet}"
        show({"sheet": str(sheet), "pairs": count}, text, as_json)
        return
    with working():
        result = ab.read_blind_sheet(run, read) if read else ab.judge_run(run)
    show(result, ab.preference_text(result), as_json)
