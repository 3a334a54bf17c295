"""Options and output that several commands share."""

import contextlib
import hashlib
import json
import math
import shutil
import sys
import tempfile
import time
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
AllowCode = Annotated[
    bool, typer.Option("--allow-code", "--allow-tools", help="Let model-written code run, and an agent's tools.")
]
ModelName = Annotated[str | None, typer.Option("--model", help="Another task model.")]
BaseUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible server for the task model.")]
KeyVariable = Annotated[str | None, typer.Option(help="The variable that holds that model's key.")]
CandidateId = Annotated[
    str | None,
    typer.Option("--candidate", help="`winner`, `baseline`, an id or a number, in place of the recommended program."),
]
LedgerFolder = Annotated[
    Path | None, typer.Option("--ledger", help="A folder that keeps the calls for good, and reuses them.")
]
BudgetUsd = Annotated[float | None, typer.Option(min=0, help="Stop before spending more dollars than this.")]
BudgetTokens = Annotated[int | None, typer.Option(min=0, help="The same, in tokens.")]
BudgetCalls = Annotated[int | None, typer.Option(min=0, help="The same, in model calls.")]

_DAY = 24 * 60 * 60


def budget_of(calls: int | None, tokens: int | None, usd: float | None) -> dict[str, float | None]:
    if usd is not None and math.isnan(usd):
        raise InputError("--budget-usd takes a number of dollars, such as 20.")
    return {"calls": calls, "tokens": tokens, "usd": usd}


@contextlib.contextmanager
def resumable(ledger: Path | None, *command: object) -> Iterator[Path | None]:
    """The `ledger`, or else a folder that keeps a command's calls until it finishes, for at most a day."""
    from burnish.models.engine.weights import cache_folder

    unfinished, folder = cache_folder() / "unfinished", None
    kept = unfinished / hashlib.sha256(ascii([Path.cwd(), *command]).encode()).hexdigest()[:16]
    if not ledger:
        with contextlib.suppress(OSError):  # there may be nowhere to write, and nothing to resume
            unfinished.mkdir(0o700, parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(dir=unfinished))
            for old in [item for item in unfinished.iterdir() if time.time() - max(_written(item)) > _DAY]:
                shutil.rmtree(old)
            kept.replace(folder)
            print("Going on from the calls that this command finished before.", file=sys.stderr)
    try:
        yield ledger or folder
    except BaseException:
        if folder and any(folder.iterdir()):
            with contextlib.suppress(OSError):
                folder.replace(kept)
        raise
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


def _written(folder: Path) -> list[float]:
    return [path.stat().st_mtime for path in (folder, *folder.iterdir())]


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
