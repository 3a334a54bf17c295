"""Which figures a run has data for, and what each one's caption must admit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from burnish.report import figures
from burnish.report.canvas import label
from burnish.report.measures import Measures, Slice, slices
from burnish.report.sections import Loop

MOST_SLICES = 3


@dataclass(frozen=True)
class Chart:
    """A figure, or where `svg` is None, the `command` that would measure its data."""

    name: str
    svg: str | None
    caption: str
    command: str = ""


def _cost(source: Measures, number: int) -> Chart:
    if not source.raced:
        caption = f"Every cell ran on the same {source.evidence(source.points)}."
        caption += " Oracle cells are left off the front." * any(point.oracle for point in source.others)
        return Chart("ablation_cost" + f"_{number}" * (number > 1), figures.score_against_cost(source), caption)
    caption = "The winner is the cheapest candidate within one standard error of the best, on the rows they share."
    if source.has_margin:
        caption = "The winner is the cheapest candidate that was likely to pass the test, within the margin."
    if len({point.rows for point in source.points}) > 1:
        caption += (
            f" Candidates raced, and were scored on {source.evidence(source.points)}. Small, faint points were "
            "dropped early: their scores, and the front where it passes through them, may be luck."
        )
    if source.left_out:
        caption += f" {source.left_out} more left the race on too few rows to draw; the table has them."
    return Chart("cost", figures.score_against_cost(source), caption)


def _grids(name: str, grids: Sequence[Slice], draw: Callable[[Slice], str], missing: Chart) -> Iterator[Chart]:
    if not grids:
        yield missing
    for number, grid in enumerate(grids[:MOST_SLICES], 1):
        held = ", ".join(
            key if value is True else f"{key} {value}"
            for key, value in grid.held.items()
            if key != "program" and value is not None and value is not False
        )
        caption, rows = f"With {held}. ", grid.source.evidence([grid.source.plain, *grid.points])
        if grid.source.raced:
            caption += f"From the race, on {rows}: scores on fewer rows are less sure. For the same rows throughout:"
        else:
            caption += f"From the ablation: every cell ran on the same {rows}."
        if number == MOST_SLICES < len(grids):
            caption += f" The ablation's table has {len(grids) - number} more such grids."
        stem = name if number == 1 else f"{name}_{number}"
        yield Chart(stem, draw(grid), caption, missing.command if grid.source.raced else "")


def score_charts(sources: Sequence[Measures], importances: Mapping[str, Mapping[str, float]]) -> list[Chart]:
    ablate = "burnish ablate TASK --vary {},iterations --out RUN".format
    charts = [_cost(source, number) for number, source in enumerate(sources, start=not sources[0].raced)]
    charts += _grids(
        "iterations",
        slices(sources, "self_refine", "feedback"),
        figures.score_by_iteration,
        Chart(
            "iterations",
            None,
            "Score by iteration has not been measured on enough rows. To measure it:",
            ablate("feedback"),
        ),
    )
    charts += _grids(
        "heat_map",
        slices(sources, "prorefine", "k"),
        figures.k_by_iterations,
        Chart(
            "heat_map",
            None,
            "ProRefine's k by iterations has not been measured on enough rows. To measure it:",
            ablate("k"),
        ),
    )
    if importances:
        caption = "Estimated from the trials that ran on 20 rows or more. Read it as a hint."
        return [*charts, Chart("importances", figures.importances(importances), caption)]
    caption = (
        "There are no importances. They need a search in which one program has four or more trials on 20 rows, "
        "with two settings varied and scores that differ:"
    )
    return [*charts, Chart("importances", None, caption, "burnish compile TASK --out RUN")]


def rounds_chart(loop: Loop) -> Chart:
    svg = figures.fixed_and_broken(f"{label(loop.name, 52)} · {loop.evidence}", loop.rounds)
    return Chart("rounds", svg, "Each draft's score by the metric, against the draft before it.")
