"""The report's figures, each with a caption that admits what its data cannot show."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from burnish.report.canvas import BLUE, GREEN, INK, MUTED, ORANGE, PURPLE, RED, SKY, canvas, to_svg
from burnish.report.measures import Grid, Measures, Point, grids_of, pareto_front
from burnish.report.sections import ORACLE
from burnish.run.result import LoopDiagnosis
from burnish.text.tables import one_line

_FAMILIES = {"self_refine": ("SELF-REFINE", BLUE), "prorefine": ("ProRefine", PURPLE), "cascade": ("cascade", RED)}
_STYLES = {"actionable": (BLUE, "o"), "generic": (ORANGE, "s"), "none": (GREEN, "^")}
_MOST_TICKS, _MOST_GRIDS = 12, 3


class Chart(NamedTuple):
    """A figure, and the `command` that would measure its data, or measure it better. Without data, `svg` is empty."""

    name: str
    svg: str
    caption: str
    command: str = ""


def score_charts(sources: Sequence[Measures], importances: Mapping[str, Mapping[str, float]]) -> list[Chart]:
    return [
        *(_cost_chart(source, number) for number, source in enumerate(sources, start=not sources[0].raced)),
        *_grid_charts("iterations", "Score by iteration", sources, "self_refine", "feedback", _by_iteration),
        *_grid_charts("heat_map", "ProRefine's k by iterations", sources, "prorefine", "k", _heat_map),
        _importances(importances),
    ]


def _cost_chart(source: Measures, number: int) -> Chart:
    svg, rows = _score_against_cost(source), source.evidence(source.points)
    if not source.raced:
        oracles = " Oracle cells are left off the front." if any(point.oracle for point in source.others) else ""
        name = "ablation_cost" if number == 1 else f"ablation_cost_{number}"
        return Chart(name, svg, f"Every cell ran on the same {rows}.{oracles}")
    caption = "The winner has the largest lead over the baseline, less an allowance for luck and for its cost."
    if source.has_margin:
        caption = "The winner has the largest saving, times its chance of passing the test."
    if len({point.rows for point in source.points}) > 1:
        caption += (
            f" Candidates raced, and were scored on {rows}. Small, faint points were "
            "dropped early: their scores, and the front where it passes through them, may be luck."
        )
    if source.left_out:
        caption += f" {source.left_out} more left the race on too few rows to draw; the table has them."
    return Chart("cost", svg, caption)


def _grid_charts(
    name: str, title: str, sources: Sequence[Measures], program: str, setting: str, draw: Callable[[Grid], str]
) -> Iterator[Chart]:
    grids, command = grids_of(sources, program, setting), f"burnish ablate TASK --vary {setting},iterations --out RUN"
    if not grids:
        yield Chart(name, "", f"{title} has not been measured on enough rows. To measure it:", command)
    for number, grid in enumerate(grids[:_MOST_GRIDS], 1):
        held = {key: it for key, it in grid.held.items() if key != "program" and it is not None and it is not False}
        caption = f"With {', '.join(key if it is True else f'{key} {it}' for key, it in held.items())}. "
        rows = grid.source.evidence([grid.source.baseline, *grid.points])
        if grid.source.raced:
            caption += f"From the race, on {rows}: scores on fewer rows are less sure. For the same rows throughout:"
        else:
            caption += f"From the ablation: every cell ran on the same {rows}."
        if number == _MOST_GRIDS < len(grids):
            caption += f" The ablation's table has {len(grids) - number} more such grids."
        yield Chart(
            name if number == 1 else f"{name}_{number}", draw(grid), caption, command if grid.source.raced else ""
        )


def _subtitle(source: Measures, points: Sequence[Point]) -> str:
    models = {str(it.settings.get("task_model") or source.model) for it in points if it is not source.baseline}
    model = "several models" if len(models) > 1 else next(iter(models), source.model).rpartition("/")[2]
    return f"{one_line(source.task, 22)} · {one_line(model, 24)} · {source.evidence(points)}"


def _score_axis(axes: Axes, low: float, high: float) -> None:
    """Show at least 20 points, so that noise does not look like a trend."""
    pad = max(0.04, (0.2 - (high - low)) / 2)
    axes.set_ylim(max(low - pad, -0.04), min(high + pad, 1.04))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.grid(axis="y")


def _kind(point: Point, baseline: Point) -> tuple[str, str, str]:
    """A point's name in the legend, its colour and its marker."""
    if point.oracle:
        return ORACLE, RED, "X"
    if point is baseline:
        return "baseline", INK, "s"
    if point.model_alone:
        return "a model alone", SKY, "s"
    return (*_FAMILIES.get(point.program, ("other", GREEN)), "o")


def _score_against_cost(source: Measures) -> str:
    points, dollars, tips = source.points, source.in_dollars, {}
    costs, scores = [point.cost(dollars) for point in points], [point.score for point in points]
    most, front = max(point.rows for point in points), pareto_front(points, dollars)
    title = f"Score against cost: {'the search' if source.raced else 'the ablation'}"
    with canvas(title, _subtitle(source, points), bottom=0.25) as axes:
        for index, (point, cost) in enumerate(zip(points, costs, strict=True)):
            name, colour, marker = ("winner", ORANGE, "*") if point.winner else _kind(point, source.baseline)
            look = {"ms": 4 + 3.5 * point.rows / most, "alpha": 0.3 + 0.6 * point.rows / most, "mew": 0}
            look |= {"ms": 15, "alpha": 1, "mew": 0.7, "zorder": 5} if point.winner else {}
            axes.plot(cost, point.score, marker, label=name, color=colour, mec=INK, gid=f"point{index}")[0].set(**look)
            figures = f"{point.score:.1%} on {point.rows:,} rows, {point.tokens:,.0f} tokens"
            tips[f"point{index}"] = f"{point.name}: {figures}"
            if point.model_alone:
                model = one_line(point.model_alone, 22)
                axes.annotate(model, (cost, point.score), (5, -10), textcoords="offset points", size=7, color=MUTED)
        corners = [*((point.cost(dollars), point.score) for point in front), (max(costs), front[-1].score)]
        axes.step(*zip(*corners, strict=True), "--", where="post", color=MUTED, linewidth=1, label="Pareto front")
        unit = "dollars per 1,000 queries" if dollars else "tokens per query"
        if min(costs) > 0 and max(costs) > 15 * min(costs):
            axes.set(xscale="log", xlabel=f"{unit} (log scale)", ylabel="score")
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if max(costs) < 300 * min(costs) else (1,)))
            axes.xaxis.set_minor_locator(ticker.NullLocator())
        else:
            axes.set(xlim=(-0.02 * max(costs), 1.08 * max(costs) or 1), xlabel=unit, ylabel="score")
        axes.xaxis.set_major_formatter("{x:,g}")
        _score_axis(axes, min(scores), max(scores))
        return to_svg(axes, tips)


def _by_iteration(grid: Grid) -> str:
    baseline = grid.source.baseline
    points, styles = [baseline, *grid.points], list(dict.fromkeys(point.settings["feedback"] for point in grid.points))
    most = max(point.rows for point in points)
    with canvas("SELF-REFINE: score by iteration and feedback", _subtitle(grid.source, points)) as axes:

        def mark(name: str, rounds: list[float], own: list[Point], colour: str, marker: str) -> None:
            sizes = [12 + 28 * point.rows / most for point in own]
            axes.vlines(rounds, [p.low for p in own], [p.high for p in own], color=colour, linewidth=1.2, alpha=0.5)
            axes.scatter(rounds, [p.score for p in own], sizes, color=colour, marker=marker, zorder=3, label=name)

        axes.axhline(baseline.score, color=MUTED, linewidth=0.8, linestyle=":", zorder=1)
        mark("baseline", [0], [baseline], INK, "D")
        for index, style in enumerate(styles):
            colour, marker = _STYLES.get(style, (PURPLE, "D"))
            own = [point for point in grid.points if point.settings["feedback"] == style]
            own.sort(key=lambda point: point.settings["iterations"])
            # A small shift keeps equal scores and their intervals from hiding one another.
            rounds = [point.settings["iterations"] + 0.07 * (index - (len(styles) - 1) / 2) for point in own]
            axes.plot([0, *rounds], [point.score for point in (baseline, *own)], color=colour, linewidth=1.8)
            mark("no feedback" if style == "none" else one_line(style, 16), rounds, own, colour, marker)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(_MOST_TICKS, integer=True))
        axes.set(xlabel="rounds of refinement allowed", ylabel="score, with 95% interval")
        _score_axis(axes, min(point.low for point in points), max(point.high for point in points))
        return to_svg(axes)


def _heat_map(grid: Grid) -> str:
    """Colour is the gap to the baseline, from red through white to blue, on a scale of 20 points or more either way."""
    baseline, points = grid.source.baseline.score, grid.points
    ks, rounds = (sorted({point.settings[name] for point in points}) for name in ("k", "iterations"))
    reach = max(0.2, *(abs(point.score - baseline) for point in points))

    def shade(score: float) -> str:
        return colors.to_hex(colormaps["RdBu"](0.5 + 0.4 * (score - baseline) / reach))

    gate = ORACLE if points[0].oracle else f"gate {grid.held['gate']}"
    with canvas(f"ProRefine: k by iterations, {gate}", _subtitle(grid.source, points)) as axes:
        for point in points:
            x, y = rounds.index(point.settings["iterations"]), ks.index(point.settings["k"])
            axes.add_artist(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=shade(point.score), edgecolor="white", lw=3))
            if len(rounds) <= 8 and len(ks) <= 6:
                text = f"{point.score:.0%}\n{point.rows:,} rows" if grid.source.raced else f"{point.score:.0%}"
                colour = "white" if abs(point.score - baseline) > 0.7 * reach else INK
                axes.text(x, y, text, ha="center", va="center", size=10, color=colour)
        for score in sorted({max(baseline - reach, 0), baseline, min(baseline + reach, 1)}):
            name = f"{score:.0%}, as the baseline" if score == baseline else f"{score:.0%}"
            axes.plot([], "s", label=name, color=shade(score), ms=10, mec=MUTED, mew=0.5)
        for axis, values in ((axes.xaxis, rounds), (axes.yaxis, ks)):
            shown = range(0, len(values), -(-len(values) // _MOST_TICKS))
            axis.set_ticks(shown, [str(values[index]) for index in shown])
        axes.set(xlim=(-0.5, len(rounds) - 0.5), ylim=(-0.5, len(ks) - 0.5))
        axes.set(xlabel="rounds allowed", ylabel="k, tokens per step")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        return to_svg(axes)


def _importances(shares: Mapping[str, Mapping[str, float]]) -> Chart:
    bars = [(program, *item) for program, own in shares.items() for item in sorted(own.items(), key=lambda it: -it[1])]
    if not bars:
        caption = (
            "There are no importances. They need a search in which one program has four or more trials on 20 rows, "
            "with two settings varied and scores that differ:"
        )
        return Chart("importances", "", caption, "burnish compile TASK --out RUN")
    with canvas("Which settings matter", "Optuna's importances for the score, within each program", left=0.2) as axes:
        for index, (program, _, share) in enumerate(bars):
            family, colour = _FAMILIES.get(program, (one_line(program, 18), SKY))
            axes.bar_label(axes.barh(index, share, 0.66, color=colour, label=family), fmt="{:.0%}", padding=3, size=9.5)
        axes.set_yticks(range(len(bars)), [one_line(name, 12) for _, name, _ in bars])
        axes.set(xlim=(0, 1.12 * max(share for _, _, share in bars) or 1), ylim=(max(len(bars), 4) - 0.4, -0.6))
        axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
        axes.set_xlabel("share of the importance")
        caption = "Estimated from the trials that ran on 20 rows or more. Read it as a hint."
        return Chart("importances", to_svg(axes), caption)


def round_charts(loops: Sequence[LoopDiagnosis]) -> list[Chart]:
    """What each round fixed and broke, in the first loop that rewrote without labels. One with a judge is preferred."""
    honest = [loop for loop in loops if loop.rounds and not (loop.judge and loop.judge.who == ORACLE)]
    if not (loop := min(honest, key=lambda loop: loop.judge is None, default=None)):
        return []
    count, subtitle = len(loop.rounds), f"{one_line(loop.candidate, 52)} · {loop.n:,} {loop.split} rows"
    with canvas("What each round fixed and broke", subtitle) as axes:
        for shift, name, colour in ((-0.18, "fixed", BLUE), (0.18, "broken", RED)):
            places, heights = [item.round + shift for item in loop.rounds], [getattr(it, name) for it in loop.rounds]
            bars = axes.bar(places, heights, 0.34, color=colour, label=name)
            if count <= _MOST_TICKS:
                axes.bar_label(bars, padding=2, size=9.5)
        margin, top = max(0.5, (4 - count) / 2), max(1, *(max(item.fixed, item.broken) for item in loop.rounds))
        axes.set(xlim=(1 - margin, count + margin), ylim=(0, 1.15 * top), xlabel="round", ylabel="drafts")
        axes.set_xticks(range(1, count + 1, -(-count // _MOST_TICKS)))
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        axes.grid(axis="y")
        return [Chart("rounds", to_svg(axes), "Each draft's score by the metric, against the draft before it.")]
