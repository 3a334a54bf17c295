"""The commands that put a compiled program to use: run, eval and export."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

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
    show,
    working,
)
from burnish.runtime.errors import InputError

Format = Literal["python", "json", "markdown", "prompty", "dspy"]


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


def export(
    run: Run,
    out: Annotated[Path, typer.Option(help="The file to write; for prompty, a folder.")],
    kind: Annotated[Format, typer.Option("--format", help="What to write.")] = "python",
    candidate: CandidateId = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Write a program for production, verified against the ledger. Calls no model."""
    from burnish.exports.formats import export as export_run

    with working(allow_code):
        result = export_run(run, out, format=kind, candidate=candidate)
    lines = [f"Wrote {file}" for file in result["files"]] + result["notes"]
    show(result, "\n".join(lines), as_json)
