"""Tables for the terminal, Markdown and LaTeX, and an ablation as a table."""

import re
from collections.abc import Sequence
from pathlib import Path

from burnish.evals.data.spreadsheets import write_csv
from burnish.evals.verdict import Summary
from burnish.run.result import AblationResult, Cell
from burnish.runtime.files import write_atomically

Table = list[list[str]]  # the header comes first

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {mark: f"${mark}$" for mark in "<>|"} | {mark: f"\\{mark}" for mark in "&%$#_{}"}
_CSV_FIGURES = "n score difference p_value p_holm tokens_per_query usd_per_query fixed broken oracle"


def span(interval: Sequence[float], sign: str = "") -> str:
    return f"{100 * interval[0]:{sign}.1f} to {100 * interval[1]:{sign}.1f}"


def one_line(text: object, most: int) -> str:
    """A user's or a model's text in at `most` so many characters, with none that a terminal obeys or XML forbids."""
    line = "".join(char if char.isprintable() else " " for char in str(text))
    return line if len(line) <= most else f"{line[: most - 1]}…"


def as_text(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    rows = [[markdown_text(cell) for cell in row] for row in table]
    return "".join(f"| {' | '.join(row)} |\n" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def as_latex(table: Table) -> str:
    header, *body = [" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in table]
    opening, rule = rf"\begin{{tabular}}{{{'l' * len(table[0])}}}", r"\hline"
    return "\n".join([opening, rule, header, rule, *body, rule, "\\end{tabular}\n"])


def _setting(cell: Cell, name: str) -> str:
    value = cell.settings[name]
    if value is None:
        return "all" if name == "history" and name in cell.candidate else "-"
    return f"{value} (reads labels)" if cell.oracle and value == "oracle" else str(value)


def ablation_table(result: AblationResult) -> Table:
    """The header, the baseline, and a row for each cell. Scores are in points."""
    varied = [name for name in result.vary if name != "program"]

    def figures(item: Summary, gap: list[str]) -> list[str]:
        dollars = [f"{1000 * (item.usd_per_query or 0):.3g}"] if result.is_priced else []
        return [f"{100 * item.score:.1f}", span(item.interval), *gap, f"{item.tokens_per_query:.0f}", *dollars]

    header = ["score", "95% interval", "vs baseline", "95% interval", "p (Holm)", "tokens"]
    baseline = "baseline, on the run's prompt" if result.start else "baseline"
    table = [
        ["program", *varied, *header, *(["$ per 1,000"] if result.is_priced else []), "fixed", "broken"],
        [baseline, *[""] * len(varied), *figures(result.baseline, [""] * 3), "", ""],
    ]
    for cell in result.cells:
        marked = " (oracle: reads labels)" if cell.oracle and "gate" not in varied else ""
        gap = [f"{100 * cell.difference:+.1f}", span(cell.difference_interval, "+"), f"{cell.p_holm:.2g}"]
        names = [cell.candidate["program"] + marked, *(_setting(cell, name) for name in varied)]
        table.append([*names, *figures(cell, gap), str(cell.fixed), str(cell.broken)])
    return table


def write_tables(result: AblationResult, folder: Path) -> None:
    table, names = ablation_table(result), _CSV_FIGURES.split()
    write_atomically(folder / "ablation.md", as_markdown(table))
    write_atomically(folder / "ablation.tex", as_latex(table))
    rows = [
        [*it.settings.values(), *(getattr(it, name) for name in names), *it.interval, *it.difference_interval, it.id]
        for it in result.cells
    ]
    bounds = ("score_low", "score_high", "difference_low", "difference_high")
    write_csv(folder / "ablation.csv", [*result.vary, *names, *bounds, "candidate"], rows)
