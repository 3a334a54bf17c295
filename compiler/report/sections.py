"""The report's words and tables."""

from collections.abc import Iterator
from dataclasses import dataclass

from burnish.evals.verdict import Summary
from burnish.run.result import AblationResult, Cell, HeldOut, LoopDiagnosis, RunResult
from burnish.text.summary import cost_text, gap_interval, headline, outcome_lines, seconds_text
from burnish.text.tables import Table, span

ORACLE = "oracle (reads labels)"


@dataclass(frozen=True)
class Opening:
    """What the page opens with. A tile is a name, a figure and a note."""

    verdict: str
    headline: str
    detail: str
    tiles: list[tuple[str, str, str]]
    advice: str


def _tile(name: str, figures: Summary, seconds: str = "") -> tuple[str, str, str]:
    note = f"95% interval {span(figures.interval)}\n{cost_text(figures)}{seconds}"
    return name.capitalize(), f"{figures.score:.1%}", note


def _gap_tile(figures: HeldOut | Cell, interval: str) -> tuple[str, str, str]:
    note = f"{interval}\n{figures.fixed:,} rows fixed, {figures.broken:,} broken"
    return "Difference", f"{100 * figures.difference:+.1f} points", note


def compile_opening(result: RunResult) -> Opening:
    test = result.test
    tiles = [_tile(side, figures, seconds_text(test, side)) for side, figures in result.tested.items()]
    tiles += [_gap_tile(test, gap_interval(test))] if result.verdict != "baseline_kept" else []
    detail = " ".join([*outcome_lines(result), f"Measured on {test.rows} that had no part in the choice."])
    return Opening(result.verdict, headline(result), detail, tiles, result.advice)


def ablation_opening(ablation: AblationResult) -> Opening:
    cells, tiles = [cell for cell in ablation.cells if not cell.oracle], [_tile("baseline", ablation.baseline)]
    detail = f"Varied {', '.join(ablation.vary)} on the same {ablation.baseline.n:,} {ablation.split} rows."
    if ablation.start:
        detail += f" Every cell, and the baseline, starts from the first prompt of {ablation.start}."
    advice = "For a verdict on held-out rows, run burnish compile."
    if not cells:
        return Opening("ablation", "Every cell reads labels, so none could run in production.", detail, tiles, advice)
    best = max(cells, key=lambda cell: (cell.score, -cell.tokens_per_query))
    tiles += [_tile("best cell", best), _gap_tile(best, f"95% interval {span(best.difference_interval, '+')}")]
    clear = [cell.difference for cell in cells if cell.p_holm < 0.05]
    better, worse = sum(gap > 0 for gap in clear), sum(gap < 0 for gap in clear)
    finding = f"{better or 'None'} of {len(cells)} cells clearly beat the baseline"
    finding += f", and {worse} did clearly worse." if worse else "."
    detail += ' "Clearly" is p < 0.05 after Holm\'s correction.'
    detail += " Oracle cells are not counted." if len(cells) < len(ablation.cells) else ""
    advice = f"The best cell was picked on these rows, which flatters it. {advice}"
    return Opening("ablation", finding, f"{detail} Best cell: {best.id}.", tiles, advice)


def rivals_table(result: RunResult) -> Table:
    table = [["on the same rows", "score", "tokens", "winner's lead", "95% interval"]]
    for name, rival in result.rivals.items():
        lead = [f"{100 * rival.winner_lead:+.1f}", span(rival.winner_lead_interval, "+")]
        table.append([name, f"{100 * rival.score:.1f}", f"{rival.tokens_per_query:,.0f}", *lead])
    return table


def candidates_table(result: RunResult) -> Table:
    """The winner first, and then by the weight of the evidence."""
    table = [["candidate", "status", "rows", "score", "tokens", "calls", "$ per 1,000"]]
    for it in sorted(
        result.candidates, key=lambda it: (it.status != "winner", -it.rows, -it.score, it.tokens_per_query)
    ):
        costs = [f"{it.tokens_per_query:,.0f}", f"{it.calls_per_query:.1f}", f"{1000 * (it.usd_per_query or 0):.3g}"]
        table.append([it.id, it.status, f"{it.rows:,}", f"{100 * it.score:.1f}", *costs])
    return table if result.cost_objective == "usd" else [row[:-1] for row in table]


def ablation_loops(ablation: AblationResult) -> Iterator[LoopDiagnosis]:
    """The diagnosis of each kind of cell at its most iterations, whose rounds include the others'."""
    cells = sorted(ablation.cells, key=lambda cell: cell.candidate.get("iterations", 0))
    for cell in {repr({**cell.candidate, "iterations": None}): cell for cell in cells}.values():
        if found := cell.diagnosis:
            if found.judge and cell.oracle:
                found.judge.who = ORACLE
            yield LoopDiagnosis(
                candidate=cell.id, program=cell.candidate["program"], split=ablation.split, **dict(found)
            )


def loops_table(loops: list[LoopDiagnosis]) -> Table:
    def share(part: int, whole: int) -> str:
        return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "-"

    table = [["loop", "on", "judge", "hits", "false alarms", "fixed/broken by round"]]
    for loop in loops:
        judged = ["none", "-", "-"]
        if judge := loop.judge:
            judged = [str(judge.who), share(judge.caught, judge.wrong), share(judge.false_alarms, judge.right)]
        moves = ", ".join(f"{item.fixed}/{item.broken}" for item in loop.rounds) or "-"
        table.append([loop.candidate, f"{loop.n:,} {loop.split} rows", *judged, moves])
    return table
