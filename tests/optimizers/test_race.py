import random
from statistics import fmean

import pytest

from burnish.optimizers.race import FIRST_ROWS, Contender, Race, choose


def entry(scores, cost, rank=0):
    return Contender(f"cost {cost}", (rank,), list(scores), [cost] * len(scores))


def raced(table, rule_out=lambda _: None, foresee=False):
    """`table` maps a cost to that candidate's scores."""

    race = Race(len(next(iter(table.values()))))
    heat = race.enter([Contender(cost, (0,)) for cost in table])
    if foresee:
        heat.entries[0].foreseen = fmean(table[0])
    while heat:
        for item in heat.entries:
            item.scores, item.costs = list(table[item.candidate][: heat.rows]), [item.candidate] * heat.rows
            item.dropped = rule_out(item)
        race.judge()
        heat = race.next_heat()
    return race, {item.candidate: item for item in race.entries}


def test_the_cheapest_within_one_standard_error_is_chosen():
    best, close, far = entry([1] * 30 + [0] * 10, 300), entry([1] * 29 + [0] * 11, 200), entry([1] * 25 + [0] * 15, 100)
    assert choose([best, close, far]) is close


def test_the_error_is_paired_so_a_small_steady_gap_counts():
    draw = random.Random(0)
    cheap = [draw.uniform(0, 0.9) for _ in range(40)]
    better = entry([score + 0.02 for score in cheap], 200)
    assert choose([entry(cheap, 100), better]) is better


def test_fewer_iterations_win_at_equal_cost():
    short = entry([1, 0, 1], 100, rank=2)
    assert choose([entry([1, 0, 1], 100, rank=3), short]) is short


def test_a_hopeless_candidate_runs_only_the_first_rows():
    race, entries = raced({100: [1, 1, 1, 0] * 25, 500: [0] * 100})
    assert race.winner().candidate == 100
    assert entries[500].rows == FIRST_ROWS


def test_dearer_candidates_wait_while_the_cheapest_has_not_missed():
    race, entries = raced({100: [1] * 80, 200: [1] * 80})
    assert race.winner().candidate == 100
    assert (entries[100].rows, entries[200].rows) == (80, FIRST_ROWS)


@pytest.mark.parametrize(
    ("free", "paid", "winner"),
    [
        ([1, 1, 1, 0] * 6 + [0, 0, 0, 1] * 10, [1, 0, 0, 1] * 6 + [1, 1, 1, 0] * 10, 100),
        ([0] * 6 + [1] * 58, [1, 1, 1, 1, 1, 0] + [1, 1, 0] * 19 + [1], 0),
    ],
    ids=["lucky", "unlucky"],
)
def test_a_free_candidates_luck_on_the_first_rows_decides_nothing(free, paid, winner):
    assert raced({0: free, 100: paid})[0].winner().candidate != winner
    assert raced({0: free, 100: paid}, foresee=True)[0].winner().candidate == winner


def test_a_candidate_returns_when_its_rivals_lucky_start_fades():
    lucky, steady = [1] * 6 + [0, 0, 1] * 30, [0, 1, 0, 1, 0, 1] + [1] * 90
    race, _ = raced({100: lucky, 200: steady, 50: [1, 1, 1, 0, 1, 1] + [0, 1, 0] * 30})
    assert race.winner().candidate == 200


def test_those_outrun_by_a_candidate_that_is_then_ruled_out_return():
    table = {100: [0, 0, 1] * 20, 900: [1] * 60, 800: [1] * 59 + [0]}
    race, _ = raced(table, lambda item: "too dear" if item.candidate > 500 and item.rows > 10 else None)
    assert race.winner().candidate == 100


@pytest.mark.parametrize("seed", range(10))
def test_racing_chooses_about_as_well_as_the_full_table_on_fewer_rows(seed):
    draw = random.Random(seed)
    ease = [draw.random() for _ in range(120)]
    table = {
        100 + 10 * i: [float(e < skill) for e in ease] for i, skill in enumerate([0.3, 0.35, 0.5, 0.75, 0.4, 0.7, 0.2])
    }
    race, entries = raced(table)
    assert sum(table[race.winner().candidate]) >= sum(table[130]) - 2
    assert sum(item.rows for item in entries.values()) < 0.5 * 120 * len(table)


def test_a_dear_candidate_gets_less_doubt_only_against_a_rival_with_a_gain():
    def rows_run(cheapest, dear_cost):
        level = [1, 1, 0, 1, 0] * 20
        return raced({100: cheapest, 200: level, dear_cost: level[2:] + level[:2]})[1][dear_cost].rows

    nothing, as_good = [0] * 100, [1, 1, 0, 1, 0] * 20
    assert rows_run(nothing, 5000) < rows_run(nothing, 201)
    assert rows_run(as_good, 5000) == rows_run(as_good, 201)
