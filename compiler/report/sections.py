"""The report's words and tables, made from a run's stored documents."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from burnish.runtime.prompts import as_text
from burnish.text.summary import HEADLINES, cost_text, describe, spend_text
from burnish.text.tables import ablation_table, span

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


def _tile(name: str, score: float, interval: list[float], tokens: float, usd: float | None) -> tuple[str, str, str]:
    return name, f"{score:.1%}", f"95% interval {span(interval)}\n{cost_text(tokens, usd)}"


def _gap_tile(figures: Document, interval: list[float]) -> tuple[str, str, str]:
    note = f"95% interval {span(interval, '+')}\n{figures['fixed']:,} rows fixed, {figures['broken']:,} broken"
    return "Difference", f"{100 * figures['difference']:+.1f} points", note


def _rivals(result: Document) -> Table | None:
    named = []
    if (sampling := result["sampling"]) and sampling["samples"] > 1:
        named.append((f"Sampling near the winner's cost ({sampling['program']}, {sampling['samples']})", sampling))
    if alone := result["critic_alone"]:
        named.append((f"The critic's model alone ({alone['model']})", alone))
    rows = [
        [
            name,
            f"{100 * rival['score']:.1f}",
            f"{rival['tokens_per_query']:,.0f}",
            f"{100 * rival['winner_lead']:+.1f}",
            span(rival["winner_lead_interval"], "+"),
        ]
        for name, rival in named
    ]
    header = ["on the same rows", "score", "tokens", "winner's lead", "95% interval"]
    return Table(header, [("", row) for row in rows]) if rows else None


def compile_lead(result: Document) -> Lead:
    test, verdict = result["test"], result["verdict"]
    sides = [("Plain program", "baseline"), ("Winner", "winner")][: 1 if verdict == "baseline_kept" else 2]
    tiles = [
        _tile(name, test[side], *(test[f"{side}_{key}"] for key in ("interval", "tokens_per_query", "usd_per_query")))
        for name, side in sides
    ]
    tiles += [_gap_tile(test, test["interval"])] if verdict != "baseline_kept" else []
    detail = (
        f"Winner: {describe(result['winner'])}. Measured on {test['n']:,} test rows that had no part in the choice."
    )
    return Lead(verdict, HEADLINES[verdict], detail, tiles, result["advice"], _rivals(result))


def ablation_lead(ablation: Document) -> Lead:
    cells, plain = [cell for cell in ablation["cells"] if not cell["oracle"]], ablation["baseline"]
    keys = ("score", "interval", "tokens_per_query", "usd_per_query")
    tiles = [_tile("Plain program", *(plain[key] for key in keys))]
    detail = f"Varied {', '.join(ablation['vary'])} on the same {plain['n']:,} {ablation['split']} rows."
    advice = "For a verdict on held-out rows, run burnish compile."
    if not cells:
        return Lead("ablation", "Every cell reads labels, so none could run in production.", detail, tiles, advice)
    best = max(cells, key=lambda cell: (cell["score"], -cell["tokens_per_query"]))
    tiles += [_tile("Best cell", *(best[key] for key in keys)), _gap_tile(best, best["difference_interval"])]
    clear = [cell["difference"] for cell in cells if cell["p_holm"] < 0.05]
    better, worse = sum(gap > 0 for gap in clear), sum(gap < 0 for gap in clear)
    headline = f"{better or 'None'} of {len(cells)} cells clearly beat the plain program"
    headline += f", and {worse} did clearly worse." if worse else "."
    detail += ' "Clearly" is p < 0.05 after Holm\'s correction.'
    detail += " Oracle cells are not counted." * (len(cells) < len(ablation["cells"]))
    detail += f" Best cell: {best['id']}."
    advice = f"The best cell was picked on these rows, which flatters it. {advice}"
    return Lead("ablation", headline, detail, tiles, advice)


def warnings_of(document: Document) -> list[str]:
    looks = document.get("test_looks", 0)
    looked = [f"The ablation ran on test rows, which this run has looked at {looks} time{'s' * (looks > 1)}."]
    return [*map(str, document["warnings"]), *(looked if looks else [])]


def spend_of(document: Document) -> tuple[int, str]:
    return int(document["spent"]["calls"]), spend_text(document["spent"])


def candidates_table(result: Document) -> Table:
    """The winner first, and then by the weight of the evidence."""
    ranked = sorted(
        result["candidates"],
        key=lambda row: (row["status"] != "winner", -row["rows"], -row["score"], row["tokens_per_query"]),
    )
    rows = [
        (
            "winner" if row["status"] == "winner" else "",
            [
                row["id"],
                row["status"],
                f"{row['rows']:,}",
                f"{100 * row['score']:.1f}",
                f"{row['tokens_per_query']:,.0f}",
                f"{row['calls_per_query']:.1f}",
                *([f"{1000 * (row['usd_per_query'] or 0):.3g}"] if result["cost_objective"] == "usd" else []),
            ],
        )
        for row in ranked
    ]
    header = ["candidate", "status", "rows", "score", "tokens", "calls", "$ per 1,000"]
    return Table(header[: len(rows[0][1])], rows, names=2)


def cells_table(ablation: Document) -> Table:
    header, *rows = ablation_table(dict(ablation))
    marks = ["", *("oracle" if cell["oracle"] else "" for cell in ablation["cells"])]
    return Table(header, list(zip(marks, rows, strict=True)), names=len(ablation["vary"]))


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.0%})" if whole else "-"


def _loop(name: str, split: str, diagnosis: Document, oracle: bool = False) -> Loop:
    judged = ["none", "-", "-"]
    if judge := diagnosis["judge"]:
        who = "oracle (reads labels)" if oracle else judge["who"]
        judged = [who, _share(judge["caught"], judge["wrong"]), _share(judge["false_alarms"], judge["right"])]
    rounds = [(int(item["fixed"]), int(item["broken"])) for item in diagnosis["rounds"]]
    return Loop(name, f"{diagnosis['n']:,} {split} rows", rounds, judged, oracle)


def compile_loops(result: Document) -> list[Loop]:
    return [_loop(item["candidate"], item["split"], item) for item in result["diagnosis"]["loops"]]


def ablation_loops(ablation: Document) -> list[Loop]:
    """Of cells that differ only in iterations, the longest: its rounds include the others'."""
    longest = {}
    for cell in sorted(ablation["cells"], key=lambda item: item["candidate"].get("iterations", 0)):
        if cell["diagnosis"]:
            longest[repr(cell["candidate"] | {"iterations": None})] = cell
    return [_loop(cell["id"], ablation["split"], cell["diagnosis"], cell["oracle"]) for cell in longest.values()]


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


def walks(stored: Document, group: str, oracles: frozenset[str] = frozenset()) -> list[dict[str, Any]]:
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
