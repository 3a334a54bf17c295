"""Search strategies replayed on a table of outcomes, so that comparing them costs no model call.

A table has, for each candidate and row, the score and the calls made, each with its tokens. A strategy's cost
is the tokens of the calls that it needed; with a cache, a call that two candidates share is paid for once.
"""

import random
import warnings
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace

import optuna

from burnish.evals.evaluator import Outcome
from burnish.optimizers.race import Entry, choose
from burnish.optimizers.space import Candidate, Space
from burnish.optimizers.tournament import Tournament


@dataclass
class Table:
    """`cell(candidate, row)` gives (score, {call: tokens}); `truth(candidate)` is its true score."""

    space: Space
    rows: int
    cell: object
    truth: object


class Meter:
    def __init__(self, table):
        self.table, self.cached, self.uncached = table, {}, 0

    def run(self, candidate, row):
        score, calls = self.table.cell(candidate, row)
        self.cached |= calls
        self.uncached += sum(calls.values())
        return score, sum(calls.values())

    def entry(self, candidate, rows):
        scores, costs = zip(*(self.run(candidate, row) for row in rows), strict=True)
        return Entry(candidate, (candidate.get("iterations", 0),), list(scores), list(costs))

    @property
    def tokens(self):
        return sum(self.cached.values())


def grid(table, rows, seed):
    """Every candidate on every row, chosen by burnish's rule."""
    meter = Meter(table)
    return choose([meter.entry(candidate, rows) for candidate in table.space.candidates()]).key, meter


def tpe(table, rows, seed, trials):
    """What a user would write: TPE for the best score, each trial on all rows, with DSPy's cache on."""
    meter = Meter(table)

    def objective(trial):
        candidate = table.space.suggest(trial)
        trial.set_user_attr("candidate", [candidate.program, dict(candidate.settings)])
        return fmean(meter.entry(candidate, rows).scores)

    with warnings.catch_warnings(action="ignore"):
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
        study.optimize(objective, n_trials=trials)
    return Candidate.of(*study.best_trial.user_attrs["candidate"]), meter


def burnish_search(table, rows, seed):
    """The product's own search, with the table standing in for programs and their evaluator."""
    meter = Meter(table)

    def outcome(candidate, row):
        score, tokens = meter.run(candidate, row)
        return Outcome(score, None, None, tokens=tokens)

    workshop = SimpleNamespace(build=lambda candidate: candidate, plain=SimpleNamespace(lm_for=lambda _: None))
    evaluator = SimpleNamespace(table=lambda programs, batch: [[outcome(p, row) for row in batch] for p in programs])
    return Tournament(workshop, table.space, evaluator, [], rows, seed=seed).run(), meter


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
