"""Options and output that several commands share."""

import contextlib
import json
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from burnish.runtime.errors import InputError

TaskFile = Annotated[Path, typer.Argument(metavar="TASK", help="The task file.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder.")]
Out = Annotated[Path, typer.Option(help="The run's folder. The same command again resumes.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
AllowCode = Annotated[bool, typer.Option("--allow-code", help="Let the metric or check run model-written code.")]
ModelName = Annotated[str | None, typer.Option("--model", help="Another task model.")]
BaseUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible server for the task model.")]
KeyVariable = Annotated[str | None, typer.Option(help="The variable that holds that model's key.")]
CandidateId = Annotated[
    str | None,
    typer.Option("--candidate", help="`winner`, `baseline`, an id or a number, in place of the recommended program."),
]
LedgerFolder = Annotated[
    Path | None, typer.Option("--ledger", help="A folder that keeps the calls, so that this can resume.")
]


def show(document: Any, text: str, as_json: bool) -> None:
    # A model's text reaches the terminal, where a control character would be a command.
    printable = "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)
    print(json.dumps(document) if as_json else printable)


@contextlib.contextmanager
def working(allow_code: bool = False) -> Iterator[None]:
    """While the user's code runs, whatever it prints goes to standard error: standard output is for results."""
    from burnish.evals import sandbox

    sandbox.allow_code(allow_code)
    with contextlib.redirect_stdout(sys.stderr):
        try:
            yield
        except SystemExit as stop:  # its code could pass for a success, or for a score under the bar
            last = traceback.extract_tb(stop.__traceback__)[-1]
            raise InputError(
                f"{Path(last.filename).name}:{last.lineno} called sys.exit({stop.code!r}) before the work was done. "
                "Return a value there, or raise an error."
            ) from None
