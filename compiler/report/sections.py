"""The report's words and tables, made from a run's stored documents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from burnish.evals.diagnosis.breakdown import Tally
from burnish.evals.diagnosis.loops import Diagnosis
from burnish.evals.verdict import Summary
from burnish.run.result import AblationResult, Cell, HeldOut, Rival, RunResult
from burnish.runtime.prompts import as_text
from burnish.text.breakdown import tally_table
from burnish.text.saving import gap_interval, saving_lines
from burnish.text.summary import choice_lines, cost_text, headline, seconds_text, tested
from burnish.text.tables import ablation_table, named_columns, span

Document = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """Each row has a mark ("winner", "oracle" or none) and its cells. The first `names` columns are not figures."""

    header: list[str]
    rows: list[tuple[str, list[str]]]
    names: int = 1


@dataclass(frozen=True)
class Lead:
    """What the page opens with. A tile is a name, a figure and a note."""

    verdict: str
    headline: str
    detail: str
    tiles: list[tuple[str, str, str]]
    advice: str
    rivals: Table | None = None


@dataclass(frozen=True)
class Loop:
    """How one loop fared. `rounds` holds the drafts fixed and broken by each rewrite."""

    name: str
    evidence: str
    rounds: list[tuple[int, int]]
    judge: list[str]
    oracle: bool = False


def _tile(name: str, figures: Summary, seconds: str = "") -> tuple[str, str, str]:
    note = f"95% interval {span(figures.interval)}\n{cost_text(figures)}{seconds}"
    return name.capitalize(), f"{figures.score:.1%}", note


def _gap_tile(figures: HeldOut | Cell, interval: str) -> tuple[str, str, str]:
    note = f"{interval}\n{figures.fixed:,} rows fixed, {figures.broken:,} broken"
    return "Difference", f"{100 * figures.difference:+.1f} points", note


def _rivals(result: RunResult) -> Table | None:
    named: list[tuple[str, Rival]] = []
    if (sampling := result.sampling) and sampling.samples > 1:
        named.append((f"Sampling near the winner's cost ({sampling.program}, {sampling.samples})", sampling))
    if alone := result.critic_alone:
        named.append((f"The critic's model alone ({alone.model})", alone))
    rows = [
        [
            name,
            f"{100 * rival.score:.1f}",
            f"{rival.tokens_per_query:,.0f}",
            f"{100 * rival.winner_lead:+.1f}",
            span(rival.winner_lead_interval, "+"),
        ]
        for name, rival in named
    ]
    header = ["on the same rows", "score", "tokens", "winner's lead", "95% interval"]
    return Table(header, [("", row) for row in rows]) if rows else None


def compile_lead(result: RunResult) -> Lead:
    test = result.test
    tiles = [_tile(side, figures, seconds_text(test, side)) for side, figures in tested(result)]
    tiles += [_gap_tile(test, gap_interval(test))] if result.verdict != "baseline_kept" else []
    detail = " ".join([*saving_lines(result), *choice_lines(result)])
    detail += f" Measured on {test.rows} that had no part in the choice."
    detail += f" {result.judge.note}" if result.judge and result.judge.trusted else ""
    return Lead(result.verdict, headline(result), detail, tiles, result.advice, _rivals(result))


def ablation_lead(ablation: AblationResult) -> Lead:
    cells, tiles = [cell for cell in ablation.cells if not cell.oracle], [_tile("baseline", ablation.baseline)]
    detail = f"Varied {', '.join(ablation.vary)} on the same {ablation.baseline.n:,} {ablation.split} rows."
    if ablation.start:
        detail += f" Every cell, and the baseline, starts from the first prompt of {ablation.start}."
    advice = "For a verdict on held-out rows, run burnish compile."
    if not cells:
        return Lead("ablation", "Every cell reads labels, so none could run in production.", detail, tiles, advice)
    best = max(cells, key=lambda cell: (cell.score, -cell.tokens_per_query))
    tiles += [_tile("best cell", best), _gap_tile(best, f"95% interval {span(best.difference_interval, '+')}")]
    clear = [cell.difference for cell in cells if cell.p_holm < 0.05]
    better, worse = sum(gap > 0 for gap in clear), sum(gap < 0 for gap in clear)
    finding = f"{better or 'None'} of {len(cells)} cells clearly beat the baseline"
    finding += f", and {worse} did clearly worse." if worse else "."
    detail += ' "Clearly" is p < 0.05 after Holm\'s correction.'
    detail += " Oracle cells are not counted." if len(cells) < len(ablation.cells) else ""
    detail += f" Best cell: {best.id}."
    advice = f"The best cell was picked on these rows, which flatters it. {advice}"
    return Lead("ablation", finding, detail, tiles, advice)


def ablation_warnings(ablation: AblationResult) -> list[str]:
    looked = [f"The ablation ran on test rows, as look {ablation.test_looks} at them."] if ablation.test_looks else []
    return ablation.warnings + looked


def candidates_table(result: RunResult) -> Table:
    """The winner first, and then by the weight of the evidence."""
    ranked = sorted(
        result.candidates, key=lambda row: (row.status != "winner", -row.rows, -row.score, row.tokens_per_query)
    )
    rows = [
        (
            "winner" if row.status == "winner" else "",
            [
                row.id,
                row.status,
                f"{row.rows:,}",
                f"{100 * row.score:.1f}",
                f"{row.tokens_per_query:,.0f}",
                f"{row.calls_per_query:.1f}",
                *([f"{1000 * (row.usd_per_query or 0):.3g}"] if result.cost_objective == "usd" else []),
            ],
        )
        for row in ranked
    ]
    header = ["candidate", "status", "rows", "score", "tokens", "calls", "$ per 1,000"]
    return Table(header[: len(rows[0][1])], rows, names=2)


def breakdown_tables(result: RunResult) -> list[tuple[str, Table]]:
    """The winner's results by class and by field, each with a sentence to lead it."""
    ours, theirs = result.breakdown, result.baseline_breakdown
    if ours is None or theirs is None:
        return []

    kept = result.verdict == "baseline_kept"

    def tallies(kind: str, after: list[Tally], before: list[Tally]) -> Table:
        header, *rows = tally_table(kind, after, [] if kept else before)
        return Table(header, [("", row) for row in rows])

    def against(name: str, score: float, baseline: float) -> str:
        return (
            f"{name} is {score:.1%}."
            if kept
            else f"the winner's {name} is {score:.1%}; the baseline's is {baseline:.1%}."
        )

    found = []
    # With several accepted answers, a field may have classes for one program and not for the other.
    pairs = [(new, old) for new in ours.by_class for old in theirs.by_class if old.field == new.field]
    for group, before in pairs:
        lead = f"Over the {len(group.classes):,} classes of {group.field}, "
        lead += against("macro-F1", group.macro_f1, before.macro_f1)
        found.append((lead, tallies("class", group.classes, before.classes)))
        if confused := [("", [it.label, it.predicted or "no answer", f"{it.count:,}"]) for it in group.confusions]:
            found.append(("The commonest confusions:", Table(["label", "answer", "rows"], confused, names=2)))
    if ours.field_f1 is not None:
        lead = f"By field, {against('F1', ours.field_f1, theirs.field_f1 or 0)}"
        found.append((lead, tallies("field", ours.by_field, theirs.by_field)))
    return found


def cells_table(ablation: AblationResult) -> Table:
    header, *rows = ablation_table(ablation)
    marks = ["", *("oracle" if cell.oracle else "" for cell in ablation.cells)]
    return Table(header, list(zip(marks, rows, strict=True)), names=len(named_columns(ablation)))


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "-"


def _loop(name: str, split: str, diagnosis: Diagnosis, oracle: bool = False) -> Loop:
    judged = ["none", "-", "-"]
    if judge := diagnosis.judge:
        who = "oracle (reads labels)" if oracle else str(judge.who)
        judged = [who, _share(judge.caught, judge.wrong), _share(judge.false_alarms, judge.right)]
    rounds = [(item.fixed, item.broken) for item in diagnosis.rounds]
    return Loop(name, f"{diagnosis.n:,} {split} rows", rounds, judged, oracle)


def compile_loops(result: RunResult) -> list[Loop]:
    return [_loop(item.candidate, item.split, item) for item in result.diagnosis.loops]


def ablation_loops(ablation: AblationResult) -> list[Loop]:
    """Of cells that differ only in iterations, the longest: its rounds include the others'."""
    longest = {}
    for cell in sorted(ablation.cells, key=lambda item: item.candidate.get("iterations", 0)):
        if cell.diagnosis:
            kind = repr({**cell.candidate, "iterations": None})
            longest[kind] = _loop(cell.id, ablation.split, cell.diagnosis, cell.oracle)
    return list(longest.values())


def featured_loop(loops: list[Loop]) -> Loop | None:
    """The first loop that rewrote a draft without reading labels, preferring one with a judge. The winner is first."""
    honest = [loop for loop in loops if loop.rounds and not loop.oracle]
    return min(honest, key=lambda loop: loop.judge[0] == "none", default=None)


def loops_table(loops: list[Loop]) -> Table:
    rows = []
    for loop in loops:
        moves = ", ".join(f"{fixed}/{broken}" for fixed, broken in loop.rounds) or "-"
        rows.append(("oracle" if loop.oracle else "", [loop.name, loop.evidence, *loop.judge, moves]))
    header = ["loop", "on", "judge", "hits", "false alarms", "fixed/broken by round"]
    return Table(header, rows, names=3)


def trajectories(stored: Document, group: str, oracles: frozenset[str] = frozenset()) -> list[dict[str, Any]]:
    """Trajectories as the browser's script reads them. Values become text here: JavaScript would round big numbers."""

    def fields(values: Document) -> list[tuple[str, str]]:
        return [(name, as_text(value)) for name, value in values.items()]

    return [
        {
            "group": group,
            "name": program["candidate"] + " (oracle: reads labels)" * (program["candidate"] in oracles),
            "split": program["split"],
            "total": int(program["total"]),
            "rows": [
                {
                    "inputs": fields(row["inputs"]),
                    "labels": fields(row["labels"]),
                    "plain": {"score": float(row["plain"]["score"]), "answer": row["plain"]["answer"]},
                    "score": float(row["score"]),
                    "tokens": round(row["tokens"]),
                    "chosen": row["chosen"],
                    "stopped": row["stopped"],
                    "rounds": [
                        {key: value for key, value in item.items() if key != "outputs" and value is not None}
                        for item in row["rounds"]
                    ],
                }
                for row in program["rows"]
            ],
        }
        for program in stored["programs"]
    ]
