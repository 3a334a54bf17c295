"""`burnish report`."""

from typing import Annotated

import typer

from burnish.commands.common import (
    AsJson,
    Run,
    show,
)


def report(
    run: Run,
    svg: Annotated[bool, typer.Option("--svg", help="Also save each figure in RUN/figures.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write RUN/report.html, one page that works offline."""
    from burnish.report.report import write_report

    path = write_report(run, svg=svg)
    show({"report": str(path)}, f"Wrote {path}", as_json)
