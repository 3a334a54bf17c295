"""`run`, `eval` and `export`."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    AsJson,
    BaseUrl,
    CandidateId,
    KeyVariable,
    ModelName,
    Run,
    show,
    working,
)

LedgerFolder = Annotated[
    Path | None, typer.Option("--ledger", help="A folder that keeps the calls, so that this can resume.")
]


class Format(StrEnum):
    python = "python"
    json = "json"
    markdown = "markdown"
    prompty = "prompty"


def run(
    run: Run,
    rows: Annotated[Path, typer.Option("--input", help="The rows to answer.")],
    candidate: CandidateId = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    ledger: LedgerFolder = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Print one JSON line of outputs for each input row, in order."""
    from burnish.using import answer_rows

    results, changes = sys.stdout, {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    with working(allow_code):
        answers = answer_rows(run, rows, model=changes, candidate=candidate, ledger=ledger)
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
    data: Annotated[Path | None, typer.Option(help="The rows to score; by default the task's validation rows.")] = None,
    fail_under: Annotated[float | None, typer.Option(min=0, max=1, help="Exit with 1 if the score is lower.")] = None,
    candidate: CandidateId = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    ledger: LedgerFolder = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Score a task's plain program, or a run's winner."""
    from burnish.summary import spend_text
    from burnish.tables import span
    from burnish.using import evaluate

    with working(allow_code):
        changes = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
        result = evaluate(source, data, model=changes, candidate=candidate, ledger=ledger, progress=True)
    lines = [f"Score {result['score']:.1%} on {result['n']:,} rows (95% interval {span(result['interval'])})."]
    if "spent" in result:
        lines.append(f"{result['tokens_per_query']:,.0f} tokens a query. Spent {spend_text(result['spent'])}.")
        for role, counts in result["problems"].items():
            lines += [
                f"{count} of {counts['calls']} {role} replies: {name}."
                for name, count in counts.items()
                if name != "calls"
            ]
    show(result, "\n".join(lines), as_json)
    if fail_under is not None and result["score"] < fail_under - 1e-12:
        print(f"The score is under {fail_under:g}.", file=sys.stderr)
        raise typer.Exit(1)


def export(
    run: Run,
    out: Annotated[Path, typer.Option(help="The file to write; for prompty, a folder.")],
    kind: Annotated[Format, typer.Option("--format", help="What to write.")] = Format.python,
    candidate: CandidateId = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Write a program for production, verified against the ledger. Calls no model."""
    from burnish.exporting.formats import export as export_run

    with working(allow_code):
        result = export_run(run, out, format=kind.value, candidate=candidate)
    lines = [f"Wrote {file}" for file in result["files"]] + result["notes"]
    show(result, "\n".join(lines), as_json)
