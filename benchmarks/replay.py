"""Search strategies replayed on a table of outcomes, so that comparing them costs no model call.

A table has, for each candidate and row, the score and the calls made, each with its tokens. A strategy's cost
is the tokens of the calls that it needed; with a cache, a call that two candidates share is paid for once.
"""

import copy
import math
import random
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace

import optuna

from burnish.evals.evaluator import Outcome
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.goal import Goal
from burnish.optimizers.race import Contender, Race
from burnish.optimizers.search import Searcher
from burnish.optimizers.space import Space
from burnish.optimizers.study import quietly
from burnish.optimizers.tuners.tuner import Training
from burnish.runtime.errors import BudgetExhausted
from burnish.runtime.messages import Usage

MOST_TRIALS = 1000
EXPLORING = 0.5  # the share that served random sampling best, on the seeds used for tuning


@dataclass
class Table:
    """`cell(candidate, row)` gives (score, {call: tokens}); `truth(candidate)` is its true score."""

    space: Space
    rows: int
    cell: object
    truth: object


class Meter:
    def __init__(self, table):
        self.table, self.cached, self.uncached, self.tokens = table, {}, 0, 0

    def run(self, candidate, row):
        score, calls = self.table.cell(candidate, row)
        self.tokens += sum(tokens for call, tokens in calls.items() if call not in self.cached)
        self.cached |= calls
        self.uncached += sum(calls.values())
        return score, sum(calls.values())

    def contender(self, candidate, rows):
        scores, costs = zip(*(self.run(candidate, row) for row in rows), strict=True)
        return Contender(candidate, candidate.iterations, list(scores), list(costs))


def grid(table, rows, seed):
    """Every candidate on every row, chosen by burnish's rule."""
    meter = Meter(table)
    baseline, *others = (meter.contender(candidate, rows) for candidate in table.space)
    race = Race(Goal(len(rows)), baseline, measure=None)
    race.contenders += others
    return race.leader().candidate, meter


def tpe(table, rows, seed, trials=None, tokens=math.inf):
    """What a user would write: TPE for the best score, each trial on all rows, with DSPy's cache on."""
    meter, tried = Meter(table), []

    def objective(trial):
        tried.append(table.space.draw(trial.suggest_categorical))
        score = fmean(meter.contender(tried[-1], rows).scores)
        if meter.tokens >= tokens:
            trial.study.stop()
        return score

    with quietly():
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, n_trials=trials or MOST_TRIALS)
    return tried[study.best_trial.number], meter


class Tokens(Allowance):
    """Lets a sampler explore until `share` of the tokens is gone, and the race settle with the rest."""

    def __init__(self, meter, tokens, share):
        super().__init__()
        self.meter, self.tokens, self.share = meter, tokens, share

    def has_used(self, share):
        return self.meter.tokens > self.share * self.tokens

    def hold_for(self, *_, **__):
        if self.meter.tokens >= self.tokens:
            raise BudgetExhausted("")


def burnish_search(table, rows, seed, sampler=None, tokens=math.inf, share=EXPLORING):
    """The product's own search, with the table standing in for programs and their evaluator."""
    meter, space = Meter(table), copy.copy(table.space)
    if sampler:
        space.spec = space.spec.model_copy(update={"trials": MOST_TRIALS})

    def outcome(candidate, row):
        score, used = meter.run(candidate, row)
        return Outcome(score, None, None, Usage(input=used))

    def build(candidate):
        return SimpleNamespace(candidate=candidate, judged_by=lambda: None)

    factory = SimpleNamespace(build=build, has_learned=lambda _: True, learn=lambda *_: True)
    evaluator = SimpleNamespace(
        run=lambda pairs: [outcome(program.candidate, row) for program, row in pairs],
        weigh=lambda _: None,
        metric=None,
    )
    training = Training([], rows, evaluator, seed=seed)
    allowance = Tokens(meter, tokens, share)
    choice = Searcher(space, factory, training, Goal(len(rows)), sampler=sampler, allowance=allowance).run()
    return choice.winner, meter


def compare(tables, tpe_trials):
    """Mean tokens and true score of each strategy. `tables` has one table for each seed, which orders its rows."""
    found = {}
    for seed, table in enumerate(tables):
        rows = random.Random(seed).sample(range(table.rows), table.rows)
        strategies = {
            "full grid": grid(table, rows, seed),
            f"TPE, {tpe_trials} trials, cached": tpe(table, rows, seed, tpe_trials),
            "burnish": burnish_search(table, rows, seed),
        }
        for name, (chosen, meter) in strategies.items():
            per_query = fmean(sum(table.cell(chosen, row)[1].values()) for row in rows)
            if name == "full grid":
                found.setdefault("full grid, no cache", []).append((meter.uncached, table.truth(chosen), per_query))
            label = "full grid, cached" if name == "full grid" else name
            found.setdefault(label, []).append((meter.tokens, table.truth(chosen), per_query))
    return {name: [fmean(column) for column in zip(*runs, strict=True)] for name, runs in found.items()}
