"""The scores that figures draw, whether a compile or an ablation measured them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from burnish.evals.statistics import widest_interval
from burnish.evals.verdict import Summary
from burnish.optimizers.candidate import PLAIN
from burnish.optimizers.race import LEAST_ROWS
from burnish.optimizers.standings import Standing
from burnish.programs.method import SettingValues
from burnish.run.result import AblationResult, RunResult


@dataclass(frozen=True)
class Point:
    """One candidate's score and cost, and how many rows they rest on."""

    name: str
    settings: SettingValues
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

    @property
    def model_alone(self) -> str | None:
        """The other model that answers, if this is its plain call."""
        plain = self.program == PLAIN.program and not self.settings.get("optimizer")
        return self.settings.get("task_model") if plain else None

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
    baseline: Point
    others: list[Point]
    left_out: int = 0
    has_margin: bool = False

    @property
    def points(self) -> list[Point]:
        return [self.baseline, *self.others]

    def evidence(self, points: Iterable[Point]) -> str:
        counts = sorted({point.rows for point in points})
        span = f"{counts[0]:,} to {counts[-1]:,}" if len(counts) > 1 else f"{counts[0]:,}"
        return f"{span} {self.split} rows"


@dataclass(frozen=True)
class Grid:
    """Points that differ in two settings only. `held` is what they share."""

    source: Measures
    held: SettingValues
    points: list[Point]


def _point(name: str, settings: SettingValues, figures: Summary | Standing, **marks: bool) -> Point:
    rows = figures.n if isinstance(figures, Summary) else figures.rows
    low, high = figures.interval if isinstance(figures, Summary) else widest_interval(figures.score, rows)
    return Point(
        name, settings, figures.score, low, high, rows, figures.tokens_per_query, figures.usd_per_query, **marks
    )


def of_compile(result: RunResult) -> Measures:
    """Without the candidates that left the race too early for their scores to mean much."""
    least = min(LEAST_ROWS, result.winner.rows)
    points = {
        row.id: _point(
            row.id,
            {"program": row.program, **row.settings, "optimizer": row.optimizer}
            | {f"{role}_model": name for role, name in row.roles.items()},
            row,
            winner=row.status == "winner",
        )
        for row in result.candidates
        if row.rows >= least or row.id == result.baseline
    }
    in_dollars = result.cost_objective == "usd" and all(point.usd is not None for point in points.values())
    plain, left_out = points.pop(result.baseline), len(result.candidates) - len(points) - 1
    others, has_margin = list(points.values()), result.margin is not None
    return Measures(result.name, result.model, "validation", True, in_dollars, plain, others, left_out, has_margin)


def of_ablation(ablation: AblationResult) -> Measures:
    plain = _point("baseline", {"program": PLAIN.program}, ablation.baseline)
    cells = [_point(cell.id, cell.candidate, cell, oracle=cell.oracle) for cell in ablation.cells]
    return Measures(ablation.name, ablation.model, ablation.split, False, ablation.is_priced, plain, cells)


def pareto_front(points: Iterable[Point], in_dollars: bool) -> list[Point]:
    """From cheap to dear, the points that beat every cheaper one. An oracle cannot be bought at any price."""
    front: list[Point] = []
    for point in sorted(points, key=lambda item: (item.cost(in_dollars), -item.score)):
        if not point.oracle and (not front or point.score > front[-1].score):
            front.append(point)
    return front


def grids_of(sources: Sequence[Measures], program: str, setting: str) -> list[Grid]:
    """The grids of `setting` by iterations. An ablation's come first, as their rows are the same.

    A race gives only its best-evidenced grid: the others are mostly candidates dropped after a few rows.
    """
    for source in sorted(sources, key=lambda item: item.raced):
        groups: dict[str, Grid] = {}
        for point in source.others:
            if point.program == program and not point.settings.get("optimizer"):
                held = {name: value for name, value in point.settings.items() if name not in (setting, "iterations")}
                groups.setdefault(repr(held), Grid(source, held, [])).points.append(point)
        found = [group for group in groups.values() if len(group.points) > 1]
        if found and source.raced:
            return [max(found, key=lambda g: (any(p.winner for p in g.points), sum(p.rows for p in g.points)))]
        if found:
            return sorted(found, key=lambda group: group.points[0].oracle)
    return []
