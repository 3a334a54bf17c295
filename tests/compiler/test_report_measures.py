"""Which numbers the report draws, and its prompt diff."""

from hypothesis import given
from hypothesis import strategies as st

from burnish.report.figures import score_charts
from burnish.report.measures import Measures, Point, grids_of, pareto_front
from burnish.report.prompt_diff import word_diff


def point(name="", score=0.5, tokens=10, usd=None, rows=8, winner=False, oracle=False, **settings):
    settings = {"program": "self_refine", "feedback": "generic", "iterations": 1} | settings
    return Point(name, settings, score, score, score, rows, tokens, usd, winner, oracle)


def measures(points, raced, in_dollars=False):
    return Measures("task", "model", "validation", raced, in_dollars, point(program="direct", usd=0.0), points)


def test_the_front_holds_only_points_that_beat_every_cheaper_one():
    points = [
        point("dear", 0.9, tokens=90, usd=0.1),
        point("tie", 0.5, tokens=20, usd=0.2),
        point("worse", 0.4, tokens=10, usd=0.3),
        point("cheap", 0.5, tokens=10, usd=0.4),
        point("oracle", 1.0, tokens=5, usd=0.01, oracle=True),
    ]
    assert [item.name for item in pareto_front(points, in_dollars=False)] == ["cheap", "dear"]
    assert [item.name for item in pareto_front(points, in_dollars=True)] == ["dear"]


def test_a_grid_never_mixes_other_settings_and_the_race_gives_the_winners():
    points = [point(critic="model", iterations=n, rows=64) for n in (1, 2)]
    points += [point(critic="check", iterations=n, winner=n == 2) for n in (1, 2)]
    tuned = [point(critic="check", iterations=n, optimizer="bootstrap") for n in (1, 2)]
    (grid,) = grids_of([measures(points + tuned, raced=True)], "self_refine", "feedback")
    assert grid.points == points[2:]


def test_the_ablation_is_preferred_where_it_has_a_grid():
    points = [point(iterations=n) for n in (1, 2)]
    race = measures(points, raced=True)
    for cells, raced in ((points, False), (points[:1], True)):
        (grid,) = grids_of([race, measures(cells, raced=False)], "self_refine", "feedback")
        assert grid.source.raced is raced


def test_a_race_admits_that_its_scores_rest_on_different_rows():
    cost, iterations, *_ = score_charts([measures([point(), point(iterations=2, rows=64)], raced=True)], {})
    assert "8 to 64 validation rows. Small, faint points were dropped early" in cost.caption
    assert "8 to 64 validation rows" in iterations.svg and "burnish ablate" in iterations.command


def test_a_free_model_still_has_a_cost_figure():
    charts = score_charts([measures([point(usd=0.0)], raced=True, in_dollars=True)], {})
    assert "dollars per 1,000 queries" in charts[0].svg


@given(*[st.text("ab \n", max_size=30)] * 2)
def test_a_diff_holds_both_texts_exactly(before, after):
    pieces = word_diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after
