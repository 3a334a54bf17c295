"""`burnish bench`."""

from pathlib import Path
from typing import Annotated

import typer

from burnish.commands.common import (
    AllowCode,
    AsJson,
    BaseUrl,
    KeyVariable,
    ModelName,
    Out,
    show,
    working,
)
from burnish.runtime import formats


def bench(
    name: Annotated[
        str | None,
        typer.Argument(help="A benchmark, several with commas, or a paper, such as prorefine. Omit to list."),
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The original files, or their folder.")] = None,
    rows: Annotated[int | None, typer.Option(min=1, help="At most this many rows of each split.")] = None,
    dump: Annotated[Path | None, typer.Option(help="Only write rows here, as JSON Lines; test rows first.")] = None,
    copy: Annotated[bool, typer.Option("--copy", help="Only write the task into --out, to edit.")] = False,
    out: Out = Path("runs/bench"),
    model: ModelName = None,
    base_url: BaseUrl = None,
    api_key_env: KeyVariable = None,
    critic: Annotated[
        str | None, typer.Option(help="The model that criticises, rewrites, verifies and judges.")
    ] = None,
    methods: Annotated[str | None, typer.Option(help="Only these columns, such as verifier,oracle.")] = None,
    iterations: Annotated[int | None, typer.Option(min=1, max=100, help="Rounds; by default the task's most.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Orders the rows, and draws generated ones.")] = 0,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Run built-in benchmarks, and print their papers' tables."""
    from burnish import bench

    if name is None:
        show(*bench.listing(), as_json)
        return
    benchmarks = bench.named(name)
    if dump:
        count = bench.dump(benchmarks, dump, data, rows, seed)
        show({"file": str(dump), "rows": count}, f"Wrote {count} rows to {dump}", as_json)
        return
    changes = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    tasks = [bench.write_task(item, out / item.name, data, rows, seed, changes, critic) for item in benchmarks]
    if copy:
        show({"tasks": list(map(str, tasks))}, "\n".join(f"Wrote {task}" for task in tasks), as_json)
        return
    with working(allow_code):
        results = bench.measure_all(benchmarks, tasks, methods.split(",") if methods else None, iterations)
    documents = [result.model_dump(mode="json") for result in results]
    show({"format": formats.RUN, "benchmarks": documents}, bench.results_text(results), as_json)
