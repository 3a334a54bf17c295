"""`burnish export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    AsJson,
    CandidateId,
    Run,
    show,
    working,
)


class Format(StrEnum):
    python = "python"
    json = "json"
    markdown = "markdown"
    prompty = "prompty"
    dspy = "dspy"


def export(
    run: Run,
    out: Annotated[Path, typer.Option(help="The file to write; for prompty, a folder.")],
    kind: Annotated[Format, typer.Option("--format", help="What to write.")] = Format.python,
    candidate: CandidateId = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Write a program for production, verified against the ledger. Calls no model."""
    from burnish.exports.formats import export as export_run

    with working(allow_code):
        result = export_run(run, out, format=kind.value, candidate=candidate)
    lines = [f"Wrote {file}" for file in result["files"]] + result["notes"]
    show(result, "\n".join(lines), as_json)
