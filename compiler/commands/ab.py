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
from burnish.runtime.errors import InputError


def ab(
    run: Run,
    sheet: Annotated[Path | None, typer.Option(help="Write a blinded sheet for a person to fill in.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Put only this many random pairs on the sheet.")] = None,
    read: Annotated[Path | None, typer.Option(help="Read a filled-in sheet, and correct the verdict by it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the winner's test answers with the baseline's, blind. By default the judge model decides."""
    from burnish import ab
    from burnish.text.calibration import correction_text

    if sample and not sheet:
        raise InputError("--sample is the size of a sheet to write. Add --sheet FILE.")
    if sheet:
        count = ab.write_blind_sheet(run, sheet, sample)
        text = f"Wrote {count} pairs to {sheet}. Fill it in, then:\n  burnish ab {run} --read {sheet}"
        show({"sheet": str(sheet), "pairs": count}, text, as_json)
        return
    with working():
        result, correction = ab.read_blind_sheet(run, read) if read else (ab.judge_run(run), None)
    document, lines = result.model_dump(mode="json"), [ab.preference_text(result)]
    if correction:
        document["correction"] = correction.model_dump(mode="json")
        lines += [correction_text(correction), *(f"Warning: {warning}" for warning in correction.warnings)]
    show(document, "\n".join(lines), as_json)
