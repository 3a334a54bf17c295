"""The Optuna study drives the search."""

import random
from statistics import fmean

import dspy
import optuna
import pytest
from landscapes import simulated_table
from replay import burnish_search

import burnish
from burnish.optimizers.samplers import BayesSampler, Exhausted
from support.worlds import SMALL, two_hints, world, write_task


def true_score_of_choices():
    tables = [simulated_table(seed, 60, large=True) for seed in range(6)]
    return fmean(
        table.truth(burnish_search(table, random.Random(seed).sample(range(60), 60), seed)[0])
        for seed, table in enumerate(tables)
    )


def test_without_its_sampler_the_search_chooses_clearly_worse(monkeypatch):
    def stub(self, trials):
        raise Exhausted

    with_sampler = true_score_of_choices()
    monkeypatch.setattr(BayesSampler, "pick", stub)
    assert with_sampler > true_score_of_choices() + 0.03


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
