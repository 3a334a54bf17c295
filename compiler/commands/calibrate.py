"""`burnish calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import AsJson, TaskFile, show, working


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
    from burnish.text.calibration import calibration_text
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
