"""`burnish eval`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    AsJson,
    BaseUrl,
    BudgetCalls,
    BudgetTokens,
    BudgetUsd,
    CandidateId,
    KeyVariable,
    LedgerFolder,
    ModelName,
    budget_of,
    resumable,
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
    budget_usd: BudgetUsd = None,
    budget_tokens: BudgetTokens = None,
    budget_calls: BudgetCalls = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Score a task's baseline, or a run's recommended program."""
    from burnish.evaluation import evaluate
    from burnish.text.evaluation import evaluation_text

    changes = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    budget = budget_of(budget_calls, budget_tokens, budget_usd)
    with working(allow_code), resumable(ledger, "eval", source, data, candidate, changes) as calls:
        result = evaluate(source, data, model=changes, candidate=candidate, ledger=calls, budget=budget, progress=True)
    show(result, evaluation_text(result), as_json)
    if fail_under is None:
        return
    if result["score"] is None:
        raise InputError("--fail-under needs a score, and this log has no labels and its task no check. Add either.")
    replied = result["traffic"]["replied"] / result["traffic"]["queries"] if "traffic" in result else 1
    if result["score"] * replied < fail_under - 1e-12:
        failed = f", counting the {1 - replied:.0%} of queries that failed as 0" if replied < 1 else ""
        print(f"The score is under {fail_under:g}{failed}.", file=sys.stderr)
        raise typer.Exit(1)
