"""An ablation as a table: for the terminal, CSV, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from burnish.evals.sheets import write_csv
from burnish.runtime.files import write_atomically

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
}


def _value(name: str, value: Any) -> str:
    if value is None:
        return "all" if name == "history" else "-"
    return "oracle (reads labels)" if (name, value) == ("gate", "oracle") else str(value)


def span(interval: Sequence[float], sign: str = "") -> str:
    return f"{100 * interval[0]:{sign}.1f} to {100 * interval[1]:{sign}.1f}"


def ablation_table(result: dict[str, Any]) -> list[list[str]]:
    """The header, the plain program, and a row for each cell. Scores are in points."""
    names, plain = result["vary"], result["baseline"]
    table = [[*names, "score", "95% interval", "vs plain", "95% interval", "p (Holm)", "tokens", "fixed", "broken"]]
    table.append(
        [
            "plain",
            *[""] * (len(names) - 1),
            f"{100 * plain['score']:.1f}",
            span(plain["interval"]),
            "",
            "",
            "",
            f"{plain['tokens_per_query']:.0f}",
            "",
            "",
        ]
    )
    for cell in result["cells"]:
        settings = [_value(name, cell["settings"][name]) for name in names]
        settings[0] += " (oracle: reads labels)" if cell["oracle"] and "gate" not in names else ""
        gap = [
            f"{100 * cell['difference']:+.1f}",
            span(cell["difference_interval"], "+"),
            f"{cell['p_holm']:.2g}",
        ]
        counts = [f"{cell['tokens_per_query']:.0f}", str(cell["fixed"]), str(cell["broken"])]
        table.append([*settings, f"{100 * cell['score']:.1f}", span(cell["interval"]), *gap, *counts])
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


def write_tables(result: dict[str, Any], folder: Path) -> None:
    table = ablation_table(result)
    write_atomically(folder / "ablation.md", as_markdown(table))
    write_atomically(folder / "ablation.tex", as_latex(table))
    figures = (
        "n",
        "score",
        "difference",
        "p_value",
        "p_holm",
        "tokens_per_query",
        "usd_per_query",
        "fixed",
        "broken",
        "oracle",
    )
    bounds = ("score_low", "score_high", "difference_low", "difference_high")
    rows = [
        [
            *cell["settings"].values(),
            *(cell[name] for name in figures),
            *cell["interval"],
            *cell["difference_interval"],
        ]
        for cell in result["cells"]
    ]
    write_csv(folder / "ablation.csv", [*result["vary"], *figures, *bounds], rows)
