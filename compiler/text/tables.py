"""An ablation as a table: for the terminal, CSV, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from pathlib import Path

from burnish.evals.data.spreadsheets import write_csv
from burnish.evals.verdict import Summary
from burnish.run.result import AblationResult, Cell
from burnish.runtime.files import write_atomically

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}


def _value(cell: Cell, name: str) -> str:
    value = cell.settings[name]
    if value is None:
        return "all" if name == "history" and name in cell.candidate else "-"
    return f"{value} (reads labels)" if cell.oracle and value == "oracle" else str(value)


def span(interval: Sequence[float], sign: str = "") -> str:
    return f"{100 * interval[0]:{sign}.1f} to {100 * interval[1]:{sign}.1f}"


def named_columns(result: AblationResult) -> list[str]:
    return list(dict.fromkeys(["program", *result.vary]))


def ablation_table(result: AblationResult) -> list[list[str]]:
    """The header, the baseline, and a row for each cell. Scores are in points."""
    names, plain = named_columns(result), result.baseline
    costs = [item.usd_per_query for item in (plain, *result.cells)]
    priced = None not in costs and any(costs)

    def figures(item: Summary, gap: list[str], counts: list[str]) -> list[str]:
        dollars = [f"{1000 * (item.usd_per_query or 0):.3g}"] * priced
        return [f"{100 * item.score:.1f}", span(item.interval), *gap, f"{item.tokens_per_query:.0f}", *dollars, *counts]

    header = ["score", "95% interval", "vs baseline", "95% interval", "p (Holm)", "tokens", *["$ per 1,000"] * priced]
    reference = "baseline, on the run's prompt" if result.start else "baseline"
    table = [
        [*names, *header, "fixed", "broken"],
        [reference, *[""] * (len(names) - 1), *figures(plain, [""] * 3, [""] * 2)],
    ]
    for cell in result.cells:
        program = cell.candidate["program"] + " (oracle: reads labels)" * (cell.oracle and "gate" not in names)
        gap = [f"{100 * cell.difference:+.1f}", span(cell.difference_interval, "+"), f"{cell.p_holm:.2g}"]
        varied = [_value(cell, name) for name in names[1:]]
        table.append([program, *varied, *figures(cell, gap, [str(cell.fixed), str(cell.broken)])])
    return table


def as_text(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in table
    )


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def as_markdown(table: list[list[str]]) -> str:
    rows = [[markdown_text(cell) for cell in row] for row in table]
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def as_latex(table: list[list[str]]) -> str:
    header, *body = [
        " & ".join(re.sub(r"[\\~^<>|&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), cell) for cell in row) + r" \\"
        for row in table
    ]
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{'l' * len(table[0])}}}",
            r"\hline",
            header,
            r"\hline",
            *body,
            r"\hline",
            "\\end{tabular}\n",
        ]
    )


def write_tables(result: AblationResult, folder: Path) -> None:
    table = ablation_table(result)
    write_atomically(folder / "ablation.md", as_markdown(table))
    write_atomically(folder / "ablation.tex", as_latex(table))
    figures = ["n", "score", "difference", "p_value", "p_holm", "tokens_per_query", "usd_per_query"]
    figures += ["fixed", "broken", "oracle"]
    bounds = ("score_low", "score_high", "difference_low", "difference_high")
    rows = [
        [
            *cell.settings.values(),
            *(getattr(cell, name) for name in figures),
            *cell.interval,
            *cell.difference_interval,
            cell.id,
        ]
        for cell in result.cells
    ]
    write_csv(folder / "ablation.csv", [*result.vary, *figures, *bounds, "candidate"], rows)
