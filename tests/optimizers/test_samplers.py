"""The Optuna study drives the search."""

import random
from statistics import fmean

import dspy
import optuna
import pytest
from landscapes import simulated_table
from replay import Table, burnish_search

import burnish
from burnish.optimizers.samplers import BayesSampler, Exhausted
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.space import Space
from burnish.programs.method import TaskTraits
from support.worlds import SMALL, luck, two_hints, world, write_task


def truth(candidate):
    """Four choices each add to the score, so the best candidates are combinations that no opening holds."""
    gains = (
        candidate.shots == 4,
        ("task", "third") in candidate.models,
        candidate.values.get("feedback") == "generic",
        candidate.iterations >= 3,
    )
    return 0.15 + 0.2 * sum(gains)


def true_score_of_choices():
    def cell(candidate, row):
        return float(luck(row) < truth(candidate)), {(candidate.id, row): 100 + 10 * candidate.iterations}

    table = Table(simulated_table(0, large=True).space, 100, cell, truth)
    return fmean(
        truth(burnish_search(table, random.Random(seed).sample(range(100), 100), seed)[0]) for seed in range(3)
    )


def test_the_sampler_finds_combinations_that_a_search_without_it_misses(monkeypatch):
    def stub(self, trials):
        raise Exhausted

    assert true_score_of_choices() > 0.8
    monkeypatch.setattr(BayesSampler, "pick", stub)
    assert true_score_of_choices() < 0.6


@pytest.mark.parametrize(("loop", "rows", "combines"), [(1.0, 100, False), (0.99, 100, False), (0.9, 100, True)])
def test_no_combination_is_paid_for_once_a_perfect_score_would_only_tie(loop, rows, combines):
    def cell(candidate, row):
        return loop if candidate.iterations else 0.5, {(candidate.id, row): 100 + 100 * candidate.iterations}

    spec = SearchSpace(programs=["self_refine"], iterations=[1, 2], optimizers=["labelled"], shots=[4])
    space = Space(spec, TaskTraits(check=lambda *_: True, train=[None]))
    winner, meter = burnish_search(Table(space, rows, cell, None), list(range(rows)), 0)
    combined = {item.id for item in space if item.optimizer and item.iterations}
    assert winner.iterations == 1 and any(name in combined for name, _ in meter.cached) == combines


def test_any_optuna_sampler_decides_what_is_tried(serve):
    class OnlyThree(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            return {"program": "self_refine", "iterations": 3}.get(name, distribution.choices[0])

    lm = burnish.lm("sim", base_url=serve(world(two_hints)).url, max_tokens=60)
    rows = [dspy.Example(question=f"item {i}", answer=f"code-{i * 7}").with_inputs("question") for i in range(40)]

    def valid(inputs, outputs):
        return outputs["answer"].startswith("code"), "Multiply by seven."

    search = burnish.Search(lambda row, said: row.answer == said.answer, check=valid, space=SMALL, sampler=OnlyThree())
    best = search.compile(burnish.Direct("question -> answer", lms={"task": lm}), trainset=rows)
    loops = [item for item in search.candidates if item["program"] == "self_refine"]
    assert [item["iterations"] for item in loops] == [3] and best.iterations == 3
    assert len(search.study.trials) == len(search.candidates)


@pytest.mark.parametrize("sampler", ["grid", "bayes", "tpe", "random"])
def test_each_named_sampler_finds_the_loop_and_a_rerun_pays_nothing(serve, tmp_path, sampler):
    endpoint = serve(world(two_hints))
    task = write_task(tmp_path, endpoint.url, search=SMALL | {"sampler": sampler})
    result = burnish.compile(task, tmp_path / "run")
    paid = endpoint.bill
    assert result["test"]["winner"] == 1 and result["winner"]["feedback"] == "actionable"
    assert burnish.compile(task, tmp_path / "run") == result and endpoint.bill == paid


def test_the_stored_study_shows_a_run_while_it_goes(serve, tmp_path):
    seen_states = set()

    def knows(seen):
        if seen.feedback and seen.item % 10 == 1:
            study = optuna.load_study(study_name="codes", storage=f"sqlite:///{tmp_path}/run/study.sqlite")
            seen_states.update((trial.state.name, "score" in trial.user_attrs) for trial in study.trials)
        return two_hints(seen)

    burnish.compile(write_task(tmp_path, serve(world(knows)).url, search=SMALL, concurrency=1), tmp_path / "run")
    assert {("RUNNING", True), "PRUNED"} <= seen_states | {state for state, _ in seen_states}
