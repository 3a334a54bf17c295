"""Each figure of the report, drawn as SVG."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from burnish.report.canvas import BLUE, GREEN, INK, MUTED, ORANGE, PURPLE, RED, SKY, canvas, label, to_svg
from burnish.report.measures import Measures, Point, Slice, pareto_front

_FAMILIES = {"self_refine": ("SELF-REFINE", BLUE), "prorefine": ("ProRefine", PURPLE), "cascade": ("cascade", RED)}
_STYLES = {"actionable": (BLUE, "o"), "generic": (ORANGE, "s"), "none": (GREEN, "^")}
_MOST_TICKS = 12


def _subtitle(source: Measures, points: Sequence[Point]) -> str:
    models = {str(point.settings.get("task_model") or source.model) for point in points if point is not source.plain}
    model = "several models" if len(models) > 1 else next(iter(models), source.model).rpartition("/")[2]
    return f"{label(source.task, 22)} · {label(model, 24)} · {source.evidence(points)}"


def _score_axis(axes: Axes, low: float, high: float) -> None:
    """Never narrower than 20 points, so that noise does not look like a trend."""
    pad = max(0.04, (0.2 - (high - low)) / 2)
    axes.set_ylim(max(low - pad, -0.04), min(high + pad, 1.04))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    axes.grid(axis="y")


def _legend(axes: Axes, handles: Sequence[Any]) -> None:
    axes.figure.legend(handles=handles, loc="lower center", ncols=len(handles) if len(handles) < 5 else 4, borderpad=0)


def _key(name: str, colour: str, marker: str, size: float = 6) -> Line2D:
    return Line2D([], [], label=name, color=colour, marker=marker, markersize=size, linestyle="none")


def _kind(point: Point, plain: Point) -> tuple[str, str, str]:
    """A point's name in the legend, its colour and its marker."""
    if point.oracle:
        return "oracle (reads labels)", RED, "X"
    if point is plain:
        return "baseline", INK, "s"
    if point.model_alone:
        return "a model alone", SKY, "s"
    return (*_FAMILIES.get(point.program, ("other", GREEN)), "o")


def score_against_cost(source: Measures) -> str:
    points, dollars = source.points, source.in_dollars
    most, front = max(point.rows for point in points), pareto_front(points, dollars)
    costs = [point.cost(dollars) for point in points]
    title = f"Score against cost: {'the search' if source.raced else 'the ablation'}"
    with canvas(title, _subtitle(source, points), bottom=0.25) as axes:
        kinds: dict[tuple[str, str, str], list[Point]] = {}
        for point in points:
            kinds.setdefault(_kind(point, source.plain), []).append(point)
        keys, tips = [], {}
        for index, ((name, colour, marker), own) in enumerate(kinds.items()):
            axes.scatter(
                [point.cost(dollars) for point in own],
                [point.score for point in own],
                s=[18 + 40 * point.rows / most for point in own],
                color=[colors.to_rgba(colour, 0.3 + 0.6 * point.rows / most) for point in own],
                marker=marker,
                linewidths=0,
                gid=f"points{index}",
                zorder=4 if own[0] is source.plain else 3,
            )
            tips[f"points{index}"] = [
                f"{point.name}: {point.score:.1%} on {point.rows:,} rows, {point.tokens:,.0f} tokens" for point in own
            ]
            if own[0] is source.plain or not all(point.winner for point in own):  # the winner's star hides its dot
                keys.append(_key(name, colour, marker))
        keys += axes.step(
            [*(point.cost(dollars) for point in front), max(costs)],
            [*(point.score for point in front), front[-1].score],
            where="post",
            color=MUTED,
            linewidth=1,
            linestyle="--",
            label="Pareto front",
        )
        for point in (point for point in points if point.winner):
            axes.plot(point.cost(dollars), point.score, "*", ms=17, color=ORANGE, mec=INK, mew=0.7, zorder=5)
            keys.append(_key("winner", ORANGE, "*", 11))
        for point in (point for point in points if point.model_alone):
            place, name = (point.cost(dollars), point.score), label(point.model_alone or "", 22)
            axes.annotate(name, place, (5, -10), textcoords="offset points", fontsize=7, color=MUTED)
        logarithmic = min(costs) > 0 and max(costs) > 15 * min(costs)
        if logarithmic:
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if max(costs) < 300 * min(costs) else (1,)))
            axes.xaxis.set_minor_locator(ticker.NullLocator())
        else:
            axes.set_xlim(-0.02 * max(costs), 1.08 * max(costs) or 1)
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
        unit = "dollars per 1,000 queries" if dollars else "tokens per query"
        axes.set_xlabel(unit + " (log scale)" * logarithmic)
        axes.set_ylabel("score")
        _score_axis(axes, min(point.score for point in points), max(point.score for point in points))
        _legend(axes, keys)
        return to_svg(axes, tips)


def score_by_iteration(grid: Slice) -> str:
    plain = grid.source.plain
    points = [plain, *grid.points]
    most = max(point.rows for point in points)
    styles = list(dict.fromkeys(point.settings["feedback"] for point in grid.points))
    with canvas("SELF-REFINE: score by iteration and feedback", _subtitle(grid.source, points)) as axes:
        keys = []
        for index, style in enumerate(styles):
            colour, marker = _STYLES.get(style, (PURPLE, "D"))
            own = sorted(
                (point for point in grid.points if point.settings["feedback"] == style),
                key=lambda point: point.settings["iterations"],
            )
            # A small shift keeps equal scores and their intervals from hiding one another.
            rounds = [point.settings["iterations"] + 0.07 * (index - (len(styles) - 1) / 2) for point in own]
            scores = [point.score for point in own]
            axes.plot([0, *rounds], [plain.score, *scores], color=colour, linewidth=1.8)
            axes.vlines(rounds, [p.low for p in own], [p.high for p in own], color=colour, linewidth=1.2, alpha=0.5)
            axes.scatter(rounds, scores, [12 + 28 * p.rows / most for p in own], color=colour, marker=marker, zorder=3)
            keys.append(_key("no feedback" if style == "none" else label(style, 16), colour, marker))
        axes.axhline(plain.score, color=MUTED, linewidth=0.8, linestyle=":", zorder=1)
        axes.vlines(0, plain.low, plain.high, color=INK, linewidth=1.2, alpha=0.5)
        axes.scatter(0, plain.score, 12 + 28 * plain.rows / most, color=INK, marker="D", zorder=4)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(_MOST_TICKS, integer=True))
        axes.set_xlabel("rounds of refinement allowed")
        axes.set_ylabel("score, with 95% interval")
        _score_axis(axes, min(point.low for point in points), max(point.high for point in points))
        _legend(axes, [_key("baseline", INK, "D", 5), *keys])
        return to_svg(axes)


def _shade(lead: float) -> str:
    """From red at -1, through white, to blue at 1."""
    return colors.to_hex(colormaps["RdBu"](0.5 + 0.4 * lead))


def k_by_iterations(grid: Slice) -> str:
    """Colour is the gap to the plain program, on a scale of at least 20 points either way."""
    plain, points = grid.source.plain, grid.points
    ks, rounds = (sorted({point.settings[name] for point in points}) for name in ("k", "iterations"))
    reach = max(0.2, *(abs(point.score - plain.score) for point in points))
    gate = "oracle (reads labels)" if grid.oracle else f"gate {grid.held['gate']}"
    with canvas(f"ProRefine: k by iterations, {gate}", _subtitle(grid.source, points)) as axes:
        for point in points:
            x, y = rounds.index(point.settings["iterations"]), ks.index(point.settings["k"])
            lead = (point.score - plain.score) / reach
            axes.add_artist(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=_shade(lead), edgecolor="white", lw=3))
            if len(rounds) <= 8 and len(ks) <= 6:
                text = f"{point.score:.0%}" + f"\n{point.rows:,} rows" * grid.source.raced
                axes.text(x, y, text, ha="center", va="center", size=10, color="white" if abs(lead) > 0.7 else INK)
        for axis, values in ((axes.xaxis, rounds), (axes.yaxis, ks)):
            shown = range(0, len(values), -(-len(values) // _MOST_TICKS))
            axis.set_ticks(shown, [str(values[index]) for index in shown])
        axes.set(xlim=(-0.5, len(rounds) - 0.5), ylim=(-0.5, len(ks) - 0.5))
        axes.set(xlabel="rounds allowed", ylabel="k, tokens per step")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        keys = []
        for score in sorted({max(plain.score - reach, 0), plain.score, min(plain.score + reach, 1)}):
            name = f"{score:.0%}" + ", as the baseline" * (score == plain.score)
            keys.append(_key(name, _shade((score - plain.score) / reach), "s"))
        for key in keys:
            key.set(markersize=10, markeredgecolor=MUTED, markeredgewidth=0.5)
        _legend(axes, keys)
        return to_svg(axes)


def importances(shares: Mapping[str, Mapping[str, float]]) -> str:
    bars = [
        (program, name, share)
        for program, own in shares.items()
        for name, share in sorted(own.items(), key=lambda item: -item[1])
    ]
    with canvas("Which settings matter", "Optuna's importances for the score, within each program", left=0.2) as axes:
        keys = {}
        for index, (program, _, share) in enumerate(bars):
            family, colour = _FAMILIES.get(program, (label(program, 18), SKY))
            axes.barh(index, share, 0.66, color=colour)
            axes.text(share + 0.012, index, f"{share:.0%}", va="center", size=9.5)
            keys[family] = _key(family, colour, "s")
        axes.set_yticks(range(len(bars)), [label(name, 12) for _, name, _ in bars])
        axes.set(xlim=(0, 1.12 * max(share for _, _, share in bars) or 1), ylim=(max(len(bars), 4) - 0.4, -0.6))
        axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
        axes.set_xlabel("share of the importance")
        _legend(axes, list(keys.values()))
        return to_svg(axes)


def fixed_and_broken(subtitle: str, rounds: Sequence[tuple[int, int]]) -> str:
    """`rounds` holds, for each rewrite, how many drafts it fixed and how many it broke."""
    with canvas("What each round fixed and broke", subtitle) as axes:
        keys = []
        for side, (name, colour) in enumerate((("fixed", BLUE), ("broken", RED))):
            places = [index + 0.82 + 0.36 * side for index in range(len(rounds))]
            bars = axes.bar(places, [counts[side] for counts in rounds], 0.34, color=colour)
            if len(rounds) <= _MOST_TICKS:
                axes.bar_label(bars, padding=2, size=9.5)
            keys.append(_key(name, colour, "s"))
        margin = max(0.5, (4 - len(rounds)) / 2)
        axes.set(xlim=(1 - margin, len(rounds) + margin), ylim=(0, 1.15 * max(1, *map(max, rounds))))
        axes.set_xticks(range(1, len(rounds) + 1, -(-len(rounds) // _MOST_TICKS)))
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
        axes.set(xlabel="round", ylabel="drafts")
        axes.grid(axis="y")
        _legend(axes, keys)
        return to_svg(axes)
