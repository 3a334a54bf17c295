"""`burnish ablate`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    AsJson,
    Out,
    show,
    working,
)
from burnish.runtime.errors import InputError


def ablate(
    task: Annotated[
        Path, typer.Argument(metavar="TASK", help="A task file, or a run to start from what it recommends.")
    ],
    vary: Annotated[str, typer.Option(help="The settings to cross, such as feedback,iterations.")],
    out: Out,
    values: Annotated[
        list[str] | None, typer.Option("--set", help="A setting's values, such as k=5,10. Repeatable.")
    ] = None,
    split: Annotated[
        str, typer.Option(help="train, validation or test. A look at test rows is recorded.")
    ] = "validation",
    rows: Annotated[int | None, typer.Option(min=2, help="Use only this many rows.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, max=100, help="Runs of each row.")] = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Measure the full grid of some settings on the same rows."""
    from burnish import ablation
    from burnish.run.result import AblationResult
    from burnish.text import tables
    from burnish.text.summary import spend_text

    given = {}
    for text in values or ():
        name, _, listed = text.partition("=")
        if not listed:
            raise InputError(f'--set has "{text}". Write it like k=5,10.')
        given[name] = [value.strip() for value in listed.split(",")]
    with working(allow_code):
        result = ablation.ablate(
            task, vary.split(","), out, values=given, split=split, rows=rows, repeats=repeats, progress=True
        )
    measured = AblationResult.model_validate(result)
    closing = (
        f"{measured.baseline.n} {split} rows. This run has spent {spend_text(measured.spent)}.\n"
        f"Wrote ablation.csv, ablation.md and ablation.tex in {out / measured.folder}, and report.html in {out}."
    )
    show(result, f"{tables.as_text(tables.ablation_table(measured))}\n\n{closing}", as_json)
