"""The commands that lead from rows to a result: init, check, compile, worker, ablate and report."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from burnish.commands.common import AllowCode, AsJson, BaseUrl, ModelName, Out, Run, TaskFile, show, working
from burnish.runtime.errors import InputError


def init(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA", help="CSV, TSV, JSON, JSON Lines, xlsx or Parquet files, such as train.csv test.csv."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The task file to write.")] = Path("task.yaml"),
    label: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of right answers, or none.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="COLUMN", help="A column for the model to read. Repeat it.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="The files' encoding, such as cp1250, if not UTF-8.")] = None,
    model: ModelName = None,
    base_url: BaseUrl = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the task file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a commented task file from a data file's columns."""
    from burnish.init import write_task
    from burnish.init.roles import Unclear

    options: dict[str, Any] = {"model": model, "base_url": base_url, "force": force, "encoding": encoding}
    written: list[Path] = []
    while not written:
        try:
            written = write_task(data, out, label=label, inputs=inputs or (), **options)
        except Unclear as unclear:
            if as_json or not (sys.stdin.isatty() and sys.stderr.isatty()):
                raise
            print(unclear.shown, file=sys.stderr)
            if unclear.flag == "--label":
                label = typer.prompt("Which column holds the right answers (or none)", err=True).strip()
            else:
                names = typer.prompt("Which columns should the model read (with commas between)", err=True)
                inputs = [name.strip() for name in names.split(",")]
    files = list(map(str, written))
    advice = f"Read its signature, edit its wording and model, then:\n  burnish check {shlex.quote(str(out))}"
    show({"task": str(out), "files": files}, f"Wrote {' and '.join(files)}. {advice}", as_json)


def check(task: TaskFile, allow_code: AllowCode = False, as_json: AsJson = False) -> None:
    """Validate a task, show its first request and estimate its cost. Calls no model."""
    from burnish.check import preflight, preflight_text

    with working(allow_code):
        found = preflight(task)
    show(found, preflight_text(found, task), as_json)


def compile(
    task: TaskFile,
    out: Out,
    storage: Annotated[str | None, typer.Option(help="A postgresql:// URL, so that workers can join.")] = None,
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Search for the best program, test it on held-out rows, and save it."""
    from burnish import compilation
    from burnish.run.result import RunResult
    from burnish.text.summary import summary

    with working(allow_code):
        result = compilation.compile(task, out, storage=storage, progress=True)
    show(result, summary(RunResult.model_validate(result), out), as_json)


def worker(
    task: TaskFile,
    storage: Annotated[str, typer.Option(help="The postgresql:// URL that the compile uses.")],
    allow_code: AllowCode = False,
    as_json: AsJson = False,
) -> None:
    """Join a `compile --storage URL` from another machine."""
    from burnish.worker import work

    with working(allow_code):
        result = work(task, storage, progress=True)
    show(result, f"The search is done. This worker made {result['paid']['calls']:,} calls.", as_json)


def ablate(
    task: Annotated[
        Path, typer.Argument(metavar="TASK", help="A task file, or a run to start from what it recommends.")
    ],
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
    from burnish import ablation
    from burnish.run.result import AblationResult
    from burnish.text import tables
    from burnish.text.summary import spend_text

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
    measured = AblationResult.model_validate(result)
    closing = (
        f"{measured.baseline.n} {split} rows. This run has spent {spend_text(measured.spent)}.\n"
        f"Wrote ablation.csv, ablation.md and ablation.tex in {out / measured.folder}, and report.html in {out}."
    )
    show(result, f"{tables.as_text(tables.ablation_table(measured))}\n\n{closing}", as_json)


def report(
    run: Run,
    svg: Annotated[bool, typer.Option("--svg", help="Also save each figure in RUN/figures.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write RUN/report.html, one page that works offline."""
    from burnish.report.report import write_report

    path = write_report(run, svg=svg)
    show({"report": str(path)}, f"Wrote {path}", as_json)
