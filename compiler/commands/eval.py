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
    from burnish.evaluation import evaluate
    from burnish.text.summary import spend_text
    from burnish.text.tables import span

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
