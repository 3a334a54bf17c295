"""`burnish serve`."""

import math
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    BaseUrl,
    BudgetCalls,
    BudgetTokens,
    BudgetUsd,
    CandidateId,
    KeyVariable,
    ModelName,
    budget_of,
    working,
)
from burnish.config.extras import missing_extra


def serve(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or a task file to serve its baseline.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="With 0, any free port.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a key.")] = "127.0.0.1",
    key_env: Annotated[str | None, typer.Option(help="The variable that holds the key that clients must send.")] = None,
    log: Annotated[Path | None, typer.Option(help="Append one JSON line for each query to this file.")] = None,
    max_requests: Annotated[int, typer.Option(min=1, max=512, help="The most requests in flight.")] = 128,
    max_body: Annotated[int, typer.Option(min=1, max=10_000_000, help="The most bytes in a request.")] = 1_000_000,
    budget_usd: BudgetUsd = None,
    budget_tokens: BudgetTokens = None,
    budget_calls: BudgetCalls = None,
    candidate: CandidateId = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    allow_code: AllowCode = False,
) -> None:
    """Answer queries over HTTP, at /run and in OpenAI's formats, until stopped."""
    try:
        from burnish.serve import server
    except ModuleNotFoundError:
        raise missing_extra("Serving", "serve") from None
    budget = budget_of(budget_calls, budget_tokens, budget_usd)
    key = server.key_for(host, key_env)

    from burnish.models.spend import Spend
    from burnish.serve.app import make_app
    from burnish.serve.gate import Limits
    from burnish.serve.service import open_service
    from burnish.text.summary import spend_text

    results, changes = sys.stdout, {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    cap = Spend(*(math.inf if most is None else most for most in budget.values()))
    with (
        working(allow_code),
        open_service(
            run, concurrency=max_requests, model=changes, candidate=candidate, cap=cap, log_file=log
        ) as service,
        server.listen(host, port) as listener,
    ):
        http = server.make_server(make_app(service, Limits(max_body, max_requests), key))
        print(f"Serving {run} at {server.url_of(listener)}", file=results, flush=True)
        http.run([listener])
        print(f"Stopped. Spent {spend_text(service.ledger.spent())}.", file=sys.stderr)
    if service.abandoned:  # an orderly exit would wait for that query's thread, however long its model takes
        sys.stderr.flush()
        os._exit(0)
