import pytest
from landscapes import simulated_table
from replay import burnish_search, grid

from burnish import InputError
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.space import Space
from burnish.programs.method import TaskTraits


def space(has_check, **spec):
    return Space(SearchSpace(**spec), TaskTraits(check=(lambda *_: True) if has_check else None))


def programs(has_check, **spec):
    return {item.program for item in space(has_check, **spec)}


def test_the_plain_program_and_a_sampling_baseline_always_take_part():
    assert programs(True, programs=["prorefine"]) == {"direct", "best_of_n", "prorefine"}
    assert programs(False, programs=["prorefine", "best_of_n"]) == {"direct", "vote", "prorefine"}


def test_the_oracle_cannot_enter_a_search():
    assert {item.values.get("gate") for item in space(False, gate=["none", "oracle"])} == {None, "none"}
    with pytest.raises(InputError, match="oracle reads labels"):
        space(False, gate=["oracle"])


def test_ids_tell_all_candidates_apart():
    large = simulated_table(0, large=True).space
    assert len({item.id for item in large}) == len(large) > 5000


def test_optuna_can_spell_out_every_candidate():
    large = simulated_table(0, large=True).space
    for item in list(large)[::37]:
        assert large.draw(large.params(item).get) == item


def test_an_oversize_grid_is_refused_before_it_is_listed():
    with pytest.raises(InputError, match="over the limit"):
        space(True, iterations=list(range(100)), k=list(range(1, 1000)))


def test_a_large_space_is_searched_with_a_fraction_of_the_grids_tokens():
    table, rows = simulated_table(3, rows=60), list(range(60))
    (full, everything), (ours, spent) = grid(table, rows, 0), burnish_search(table, rows, 0)
    assert spent.tokens < everything.tokens / 4
    assert table.truth(ours) > table.truth(full) - 0.08
    assert burnish_search(table, rows, 0)[0] == ours
