import random
from statistics import fmean

import pytest

from burnish.optimizers.goal import Goal
from burnish.optimizers.race import FIRST_ROWS, Breach, Contender, Race


def raced(table, breach=lambda _: None, foresee=False, margin=0.0):
    """`table` maps a cost to that candidate's scores. The first is the baseline."""

    def measure(contenders, rows):
        for item in contenders:
            item.scores, item.costs = list(map(float, table[item.candidate][:rows])), [item.candidate] * rows
            item.breach = breach(item)

    baseline, *others = contenders = [Contender(cost) for cost in table]
    if foresee:
        contenders[list(table).index(0)].full_score = fmean(table[0])
    rows = len(table[baseline.candidate])
    race = Race(Goal(rows, rows, margin), baseline, measure)
    race.enter(others)
    race.run()
    return race, {item.candidate: item for item in contenders}


def winner(table, **options):
    return raced(table, **options)[0].leader().candidate


def test_a_dearer_candidate_must_buy_its_cost():
    assert winner({100: [0.6] * 100, 200: [0.85] * 100, 800: [0.87] * 100}) == 200
    assert winner({100: [0.6] * 100, 200: [0.85] * 100, 800: [0.95] * 100}) == 800


def test_the_error_is_paired_so_a_small_steady_gap_counts():
    draw = random.Random(0)
    cheap = [draw.uniform(0, 0.9) for _ in range(100)]
    assert winner({100: cheap, 200: [score + 0.02 for score in cheap]}) == 200


def test_fewer_iterations_win_at_equal_cost():
    baseline, long, short = (Contender(rank, rank, [min(rank, 1)] * 9, [1] * 9) for rank in (0, 3, 2))
    assert Race(Goal(9), baseline, None).best_of([long, short]) is short


def test_under_a_margin_the_likely_saving_wins_and_not_the_cheapest_or_the_best():
    steady, shaky = [1, 1, 1, 1, 0] * 60, [1, 1, 1, 0, 1, 1, 1, 1, 0, 1] * 30
    assert winner({100: steady, 10: shaky, 30: steady, 150: [1] * 300}, margin=0.03) == 30
    assert winner({100: steady, 10: [0, 1] * 150, 150: [1] * 300}, margin=0.03) == 100


def test_equal_candidates_stop_racing_long_before_a_large_file_ends():
    draw = random.Random(0)
    _, entries = raced({cost: [draw.random() < 0.7 for _ in range(8000)] for cost in (100, 101, 102)})
    assert max(item.rows for item in entries.values()) <= 1000


def test_a_hopeless_candidate_runs_only_the_first_rows():
    race, entries = raced({100: [1, 1, 1, 0] * 25, 500: [0] * 100})
    assert race.leader().candidate == 100
    assert entries[500].rows == FIRST_ROWS


def test_dearer_candidates_wait_while_the_cheapest_has_not_missed():
    race, entries = raced({100: [1] * 80, 200: [1] * 80})
    assert race.leader().candidate == 100
    assert (entries[100].rows, entries[200].rows) == (80, FIRST_ROWS)


@pytest.mark.parametrize(
    ("free", "paid", "best"),
    [
        ([1, 1, 1, 0] * 6 + [0, 0, 0, 1] * 10, [1, 0, 0, 1] * 6 + [1, 1, 1, 0] * 10, 100),
        ([0] * 6 + [1] * 58, [1, 1, 1, 1, 1, 0] + [1, 1, 0] * 19 + [1], 0),
    ],
    ids=["lucky", "unlucky"],
)
def test_a_free_candidates_luck_on_the_first_rows_decides_nothing(free, paid, best):
    table = {50: [0] * len(free), 0: free, 100: paid}
    assert winner(table) != best and winner(table, foresee=True) == best


def test_a_candidate_returns_when_its_rivals_lucky_start_fades():
    lucky, steady = [1] * 6 + [0, 0, 1] * 30, [0, 1, 0, 1, 0, 1] + [1] * 90
    race, _ = raced({100: lucky, 200: steady, 50: [1, 1, 1, 0, 1, 1] + [0, 1, 0] * 30})
    assert race.leader().candidate == 200


def test_those_outrun_by_a_candidate_that_is_then_ruled_out_return():
    table = {100: [0, 0, 1] * 20, 900: [1] * 60, 800: [1] * 59 + [0]}
    race, _ = raced(table, lambda item: Breach("too dear") if item.candidate > 500 and item.rows > 10 else None)
    assert race.leader().candidate == 100


@pytest.mark.parametrize("seed", range(10))
def test_racing_chooses_about_as_well_as_the_full_table_on_fewer_rows(seed):
    draw = random.Random(seed)
    ease = [draw.random() for _ in range(120)]
    table = {
        100 + 10 * i: [float(e < skill) for e in ease] for i, skill in enumerate([0.3, 0.35, 0.5, 0.75, 0.4, 0.7, 0.2])
    }
    race, entries = raced(table)
    assert sum(table[race.leader().candidate]) >= sum(table[130]) - 2
    assert sum(item.rows for item in entries.values()) < 0.5 * 120 * len(table)


def test_a_dear_candidate_gets_less_luck_only_against_a_rival_with_a_gain(monkeypatch):
    def rows_run():
        level = [1, 1, 0, 1, 0] * 20
        tables = ({100: baseline, 200: level, 1000: level[2:] + level[:2]} for baseline in ([0] * 100, level))
        return [raced(table)[1][1000].rows for table in tables]

    with_gain, without = rows_run()
    monkeypatch.setattr("burnish.optimizers.race.LEAST_LUCK", 1)
    assert with_gain < rows_run()[0] and without == rows_run()[1]
