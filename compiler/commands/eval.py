"""`burnish eval`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    AsJson,
    BaseUrl,
    CandidateId,
    KeyVariable,
    LedgerFolder,
    ModelName,
    show,
    working,
)
from burnish.runtime.errors import InputError


def eval(
    source: Annotated[Path, typer.Argument(metavar="TASK_OR_RUN", help="A task file, or a run's folder.")],
    data: Annotated[Path | None, typer.Option(help="Rows, or a server's log; by default the validation rows.")] = None,
    fail_under: Annotated[float | None, typer.Option(min=0, max=1, help="Exit with 1 if the score is lower.")] = None,
    candidate: CandidateId = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    ledger: LedgerFolder = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Score a task's baseline, or a run's recommended program."""
    from burnish.evaluation import evaluate
    from burnish.text.evaluation import evaluation_text

    with working(allow_code):
        changes = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
        result = evaluate(source, data, model=changes, candidate=candidate, ledger=ledger, progress=True)
    show(result, evaluation_text(result), as_json)
    if fail_under is not None and result["score"] is None:
        raise InputError("--fail-under needs a score, and this log has no labels and its task no check. Add either.")
    if fail_under is not None and result["score"] < fail_under - 1e-12:
        print(f"The score is under {fail_under:g}.", file=sys.stderr)
        raise typer.Exit(1)
