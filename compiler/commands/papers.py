"""The commands that repeat the papers' work: bench and train."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from burnish.commands.common import AllowCode, AsJson, BaseUrl, KeyVariable, ModelName, Out, show, working
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically

Mode = Literal["self_questioning", "scratchpad", "vanilla"]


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
    from burnish.evals.benchmarks.catalog import BENCHMARKS, json_lines
    from burnish.text.tables import as_text

    if name is None:
        listed = [[item.name, item.paper, item.summary] for item in BENCHMARKS.values()]
        return show({"benchmarks": list(BENCHMARKS)}, as_text([["benchmark", "paper", "what"], *listed]), as_json)
    benchmarks = bench.named(name)
    if dump:
        if len(benchmarks) != 1:
            raise InputError("--dump writes one benchmark's rows. Name one.")
        found = benchmarks[0].first_rows(rows, data, seed) if rows else benchmarks[0].rows(data, seed)["test"]
        write_atomically(dump, json_lines(found))
        return show({"file": str(dump), "rows": len(found)}, f"Wrote {len(found)} rows to {dump}", as_json)
    changes = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    tasks = [bench.write_task(item, out / item.name, data, rows, seed, changes, critic) for item in benchmarks]
    if copy:
        return show({"tasks": list(map(str, tasks))}, "\n".join(f"Wrote {task}" for task in tasks), as_json)
    with working(allow_code):
        results = bench.measure_all(benchmarks, tasks, methods.split(",") if methods else None, iterations)
    documents = [result.model_dump(mode="json") for result in results]
    return show({"format": formats.RUN, "benchmarks": documents}, bench.results_text(results), as_json)


def train(
    out: Annotated[Path, typer.Option(help="The folder for the result. The same command again resumes.")],
    rows: Annotated[
        Path | None, typer.Argument(help="Rows with question, answer, and annotated (or only context).")
    ] = None,
    table: Annotated[
        str | None, typer.Option(help="In place of ROWS, measure the published table: algorithmic,toy_story.")
    ] = None,
    validation: Annotated[Path | None, typer.Option(help="Rows to score the trained program on.")] = None,
    mode: Annotated[Mode | None, typer.Option(help="Where notes go; by default self_questioning.")] = None,
    supervision: Annotated[
        str | None, typer.Option(help="The percentage of rows that keep their notes. With --table, a list: 25,50,75.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="A hub model or folder to start from; by default none, from scratch.")
    ] = None,
    tokens: Annotated[int | None, typer.Option(min=1, help="The training budget of each model.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default 6e-3, or 1e-4 with --model.")] = None,
    window: Annotated[int, typer.Option(help="How far back it sees: sentences, or tokens with --model.")] = 1024,
    train_rows: Annotated[int | None, typer.Option(min=1, help="With --table, rows to train on.")] = None,
    test_rows: Annotated[int, typer.Option(min=1, help="With --table, test rows in each cell.")] = 1000,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads; by default every core.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the weights, batches and generated rows.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train a Self-Questioning model on rows with notes, or measure the published table."""
    if (rows is None) == (table is None):
        raise InputError("burnish train needs ROWS or --table, and not both. Give one of them.")
    if table is not None and (mode or validation):
        raise InputError("--table trains every mode on rows of its own. Drop --mode and --validation.")
    shares = _shares(supervision or ("100" if table is None else "25"))
    if table is None and (len(shares) > 1 or train_rows):
        raise InputError("--train-rows, and a list for --supervision, go with --table. Drop them for ROWS.")

    from burnish import train
    from burnish.models.trained import require_torch
    from burnish.optimizers.finetune import Recipe

    require_torch()
    if threads:
        import torch

        torch.set_num_threads(threads)
    recipe = Recipe(model, shares[0], tokens, learning_rate=learning_rate, window=window, seed=seed)
    if table is not None:
        names = [name.strip() for name in table.split(",")]
        result = train.published_table(names, out, recipe, shares, train_rows, test_rows)
        return show(result, train.table_markdown(result), as_json)
    trainset, valset = (train.read_rows(file) if file else [] for file in (rows, validation))
    program = train.train_program(trainset, out, mode or "self_questioning", recipe, valset)
    result = {"format": formats.TRAINED, "out": str(out), "mode": program.mode, **program.training}
    return show(result, train.training_text(result), as_json)


def _shares(percentages: str) -> list[float]:
    try:
        numbers = [float(part.strip().removesuffix("%")) for part in percentages.split(",")]
    except ValueError:
        numbers = []
    if not numbers or not all(1 < number <= 100 for number in numbers):
        raise InputError(f'--supervision has "{percentages}". Give a percentage above 1, up to 100, such as 25.')
    return [number / 100 for number in numbers]
