"""The commands that bring in people's judgement: calibrate and ab."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import AsJson, Run, TaskFile, show, working
from burnish.runtime.errors import InputError


def calibrate(
    task: TaskFile,
    data: Annotated[Path, typer.Option(help="Rows with the inputs, one output or two, and people's labels.")],
    labels: Annotated[str | None, typer.Option(help="The column that holds the ratings or preferences.")] = None,
    scale: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="The ends of the rating scale.")
    ] = None,
    write_task: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Also write a task that compiles the judge on these labels.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Hold the task's judge against people's labels, and say whether it can be trusted."""
    from burnish import calibration
    from burnish.text.judging import calibration_text
    from burnish.text.summary import spend_text

    with working():
        done = calibration.calibrate(task, data, labels, scale=scale, write_task=write_task, progress=True)
    lines = [calibration_text(done.calibration), f"Spent {spend_text(done.spent)}. Stored in {done.file}."]
    if write_task:
        lines.append(f"Next: burnish compile {write_task / 'task.yaml'} --out {write_task / 'run'}")
        lines.append(f"Then name that run in {task}, by its path from there, as judge: {{run: PATH}}")
    elif not done.calibration.trusted:
        lines.append("Try clearer criteria, more labels or a stronger model, or compile the judge with --write-task.")
    document = done.calibration.model_dump(mode="json") | {"spent": dict(done.spent), "file": str(done.file)}
    show(document, "\n".join(lines), as_json)


def ab(
    run: Run,
    sheet: Annotated[Path | None, typer.Option(help="Write a blinded sheet for a person to fill in.")] = None,
    sample: Annotated[int | None, typer.Option(min=1, help="Put only this many random pairs on the sheet.")] = None,
    read: Annotated[Path | None, typer.Option(help="Read a filled-in sheet, and correct the verdict by it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the winner's test answers with the baseline's, blind. By default the judge model decides."""
    from burnish import ab
    from burnish.text.judging import correction_text, preference_text

    if sample and not sheet:
        raise InputError("--sample is the size of a sheet to write. Add --sheet FILE.")
    if sheet:
        count = ab.write_blind_sheet(run, sheet, sample)
        text = f"Wrote {count} pairs to {sheet}. Fill it in, then:\n  burnish ab {run} --read {sheet}"
        show({"sheet": str(sheet), "pairs": count}, text, as_json)
        return
    with working():
        result, correction = ab.read_blind_sheet(run, read) if read else (ab.judge_run(run), None)
    document, lines = result.model_dump(mode="json"), [preference_text(result)]
    if correction:
        document["correction"] = correction.model_dump(mode="json")
        lines += [correction_text(correction), *(f"Warning: {warning}" for warning in correction.warnings)]
    show(document, "\n".join(lines), as_json)
