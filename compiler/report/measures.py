"""The scores that figures draw, whether a compile or an ablation measured them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from burnish.evals.statistics import mean_interval
from burnish.optimizers.space import DIMENSIONS


@dataclass(frozen=True)
class Point:
    """One candidate's score and cost, and how many rows they rest on."""

    name: str
    settings: Mapping[str, Any]
    score: float
    low: float
    high: float
    rows: int
    tokens: float
    usd: float | None
    winner: bool = False
    oracle: bool = False

    @property
    def program(self) -> str:
        return str(self.settings["program"])

    def cost(self, in_dollars: bool) -> float:
        """Dollars are by the thousand queries."""
        return 1000 * (self.usd or 0.0) if in_dollars else self.tokens


@dataclass(frozen=True)
class Measures:
    """What one command measured. A race is `raced`: its points rest on different numbers of rows."""

    task: str
    model: str
    split: str
    raced: bool
    in_dollars: bool
    plain: Point
    others: list[Point]

    @property
    def points(self) -> list[Point]:
        return [self.plain, *self.others]

    def evidence(self, points: Iterable[Point]) -> str:
        counts = sorted({point.rows for point in points})
        span = f"{counts[0]:,} to {counts[-1]:,}" if len(counts) > 1 else f"{counts[0]:,}"
        return f"{span} {self.split} rows"


@dataclass(frozen=True)
class Slice:
    """Points that differ in two settings only. `held` is what they share."""

    source: Measures
    held: Mapping[str, Any]
    points: list[Point]

    @property
    def oracle(self) -> bool:
        return any(point.oracle for point in self.points)


def _widest_interval(score: float, rows: int) -> tuple[float, float]:
    """A race stores means only, so take each row as right or wrong: no scores with that mean spread further."""
    right = round(score * rows)
    low, high = mean_interval([1.0] * right + [0.0] * (rows - right))
    return min(low, score), max(high, score)


def _point(name: str, settings: Mapping[str, Any], stored: Mapping[str, Any], rows: int, **marks: bool) -> Point:
    score, usd = float(stored["score"]), stored["usd_per_query"]
    low, high = stored.get("interval") or _widest_interval(score, rows)
    tokens = float(stored["tokens_per_query"])
    return Point(str(name), settings, score, float(low), float(high), rows, tokens, usd and float(usd), **marks)


def of_compile(result: Mapping[str, Any]) -> Measures:
    points = {}
    for row in result["candidates"]:
        settings = {name: row.get(name) for name in ("program", *DIMENSIONS[row["program"]], "optimizer")}
        points[row["id"]] = _point(row["id"], settings, row, int(row["rows"]), winner=row["status"] == "winner")
    in_dollars = result["cost_objective"] == "usd" and all(point.usd is not None for point in points.values())
    plain = points.pop("direct")
    return Measures(result["name"], result["model"], "validation", True, in_dollars, plain, list(points.values()))


def of_ablation(ablation: Mapping[str, Any]) -> Measures:
    plain = _point("plain program", {"program": "direct"}, ablation["baseline"], int(ablation["baseline"]["n"]))
    cells = []
    for cell in ablation["cells"]:
        given = cell["candidate"]
        settings = {name: given[name] for name in ("program", *DIMENSIONS[given["program"]])} | given
        cells.append(_point(cell["id"], settings, cell, int(cell["n"]), oracle=bool(cell["oracle"])))
    in_dollars = all(point.usd for point in (plain, *cells))
    return Measures(ablation["name"], ablation["model"], ablation["split"], False, in_dollars, plain, cells)


def pareto_front(points: Iterable[Point], in_dollars: bool) -> list[Point]:
    """From cheap to dear, the points that beat every cheaper one. An oracle cannot be bought at any price."""
    front: list[Point] = []
    for point in sorted(points, key=lambda item: (item.cost(in_dollars), -item.score)):
        if not point.oracle and (not front or point.score > front[-1].score):
            front.append(point)
    return front


def slices(sources: Sequence[Measures], program: str, setting: str) -> list[Slice]:
    """The grids of `setting` by iterations. An ablation's come first, as their rows are the same.

    A race gives only its best-evidenced grid: the others are mostly candidates dropped after a few rows.
    """
    for source in sorted(sources, key=lambda item: item.raced):
        groups: dict[str, Slice] = {}
        for point in source.others:
            if point.program == program and not point.settings.get("optimizer"):
                held = {name: value for name, value in point.settings.items() if name not in (setting, "iterations")}
                groups.setdefault(repr(held), Slice(source, held, [])).points.append(point)
        found = [group for group in groups.values() if len(group.points) > 1]
        if found and source.raced:
            return [max(found, key=lambda g: (any(p.winner for p in g.points), sum(p.rows for p in g.points)))]
        if found:
            return sorted(found, key=lambda group: group.oracle)
    return []
