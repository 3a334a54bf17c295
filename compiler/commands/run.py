"""`burnish run`."""

import json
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
    Run,
    budget_of,
    resumable,
    working,
)


def run(
    run: Run,
    rows: Annotated[Path, typer.Option("--input", help="The rows to answer.")],
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="A column to copy into each line.")
    ] = None,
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
    """Print one JSON line of outputs for each input row, in order."""
    from burnish.answers import answer_rows

    results, changes = sys.stdout, {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    budget = budget_of(budget_calls, budget_tokens, budget_usd)
    with working(allow_code), resumable(ledger, "run", run, rows, candidate, changes) as calls:
        answers = answer_rows(
            run, rows, model=changes, candidate=candidate, ledger=calls, budget=budget, id_column=id_column
        )
        finished = []
        try:
            for outputs in answers:
                if as_json:
                    finished.append(outputs)
                else:
                    print(json.dumps(outputs), file=results, flush=True)
        finally:  # rows that were paid for are handed over, also after a pause
            if finished:
                print(json.dumps(finished), file=results, flush=True)
