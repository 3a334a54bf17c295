"""`ablate`, `report`, `bench` and `ab`."""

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
    Run,
    TaskFile,
    show,
    working,
)
from burnish.runtime.errors import InputError


def ablate(
    task: TaskFile,
    vary: Annotated[str, typer.Option(help="The settings to cross, such as feedback,iterations.")],
    out: Out,
    values: Annotated[
        list[str] | None, typer.Option("--set", help="A setting's values, such as k=5,10. Repeatable.")
    ] = None,
    split: Annotated[
        str, typer.Option(help="train, validation or test. A look at test rows is recorded.")
    ] = "validation",
    rows: Annotated[int | None, typer.Option(min=2, help="Use only this many rows.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, max=100, help="Runs of each row.")] = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Measure the full grid of some settings on the same rows."""
    from burnish import ablation, tables
    from burnish.summary import spend_text

    given = {}
    for text in values or ():
        name, _, listed = text.partition("=")
        if not listed:
            raise InputError(f'--set has "{text}". Write it like k=5,10.')
        given[name] = [value.strip() for value in listed.split(",")]
    with working(allow_code):
        result = ablation.ablate(
            task, vary.split(","), out, values=given, split=split, rows=rows, repeats=repeats, progress=True
        )
    closing = (
        f"{result['baseline']['n']} {split} rows. This run has spent {spend_text(result['spent'])}.\n"
        f"Wrote ablation.csv, ablation.md, ablation.tex and report.html in {out}."
    )
    show(result, f"{tables.as_text(tables.ablation_table(result))}\n\n{closing}", as_json)


def report(
    run: Run,
    svg: Annotated[bool, typer.Option("--svg", help="Also save each figure in RUN/figures.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write RUN/report.html, one page that works offline."""
    from burnish.reporting.report import write_report

    path = write_report(run, svg=svg)
    show({"report": str(path)}, f"Wrote {path}", as_json)


def bench(
    name: Annotated[
        str | None,
        typer.Argument(help="A benchmark, several with commas, prorefine or self_refine. Omit to list."),
    ] = None,
    data: Annotated[Path | None, typer.Option(help="The original files, or their folder.")] = None,
    rows: Annotated[int | None, typer.Option(min=1, help="At most this many rows of each split.")] = None,
    dump: Annotated[Path | None, typer.Option(help="Only write the test rows here, as JSON Lines.")] = None,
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
    from burnish import benching

    if name is None:
        show(*benching.listing(), as_json)
        return
    benchmarks = benching.named(name)
    if dump:
        count = benching.dump(benchmarks, dump, data, rows, seed)
        show({"file": str(dump), "rows": count}, f"Wrote {count} rows to {dump}", as_json)
        return
    changes = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    tasks = [benching.write_task(item, out / item.name, data, rows, seed, changes, critic) for item in benchmarks]
    if copy:
        show({"tasks": list(map(str, tasks))}, "\n".join(f"Wrote {task}" for task in tasks), as_json)
        return
    with working(allow_code):
        results = benching.measure_all(benchmarks, tasks, methods.split(",") if methods else None, iterations)
    show({"format": 1, "benchmarks": results}, benching.results_text(results), as_json)


def ab(
    run: Run,
    sheet: Annotated[Path | None, typer.Option(help="Write a blinded sheet for a person to fill in.")] = None,
    read: Annotated[Path | None, typer.Option(help="Read a filled-in sheet back.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the winner's test answers with the plain ones, blind. By default the judge model decides."""
    from burnish import preference

    if sheet:
        count = preference.write_blind_sheet(run, sheet)
        text = f"Wrote {count} pairs to {sheet}. Fill it in, then:\n  burnish ab {run} --read {sheet}"
        show({"sheet": str(sheet), "pairs": count}, text, as_json)
        return
    with working():
        result = preference.read_blind_sheet(run, read) if read else preference.judge_run(run)
    show(result, preference.preference_text(result), as_json)
