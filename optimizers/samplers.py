"""The Optuna sampler that proposes the candidates most likely to raise the goal's value."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from burnish.optimizers.candidate import Candidate
from burnish.optimizers.race import Race
from burnish.optimizers.space import Params, Space

LEADERS = 3  # the trials whose neighbours are weighed
STRANGERS = 20  # and the random candidates of each program that are weighed beside them
SPREAD = 0.12  # how far a candidate's true score typically lies from the mean of all
ROW_NOISE = 0.35  # the spread of a row's score, once its own difficulty is taken out, where scores span 0 to 1
# How alike two candidates score when they differ in one setting, and when they differ in one larger choice.
SETTING_LIKENESS, CHOICE_LIKENESS = 0.75, 0.5
LEAST_PROMISE = 0.15  # in trifles: the expected rise in value under which a candidate is not worth its first rows


class Exhausted(Exception):
    """The sampler has nothing more to offer."""


class BayesSampler(optuna.samplers.BaseSampler):
    """Picks the candidate that is expected to gain most on the leader, by a Gaussian process over the trials.

    Candidates that share more choices are taken to score and cost more alike, and a trial on more rows is trusted
    more. The first trial is the baseline. It picks only what `allows` accepts.
    """

    def __init__(self, space: Space, race: Race, seed: int, allows: Callable[[Candidate], bool]) -> None:
        self._space, self._allows, self._draws = space, allows, random.Random(seed)
        self._goal, self._baseline = race.goal, race.baseline
        self._ranked: list[Candidate] = []
        self._evidence = 0
        self._picked: dict[int, Params] = {}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(self, study: optuna.Study, trial: FrozenTrial, param_name: str, *_: Any, **__: Any) -> Any:
        if trial.number not in self._picked:
            self._picked = {trial.number: self._space.params(self.pick(study.get_trials(deepcopy=False)))}
        return self._picked[trial.number][param_name]

    def pick(self, trials: Sequence[FrozenTrial]) -> Candidate:
        measured = [trial for trial in trials if trial.values and trial.params]
        tried = {trial.user_attrs.get("candidate") for trial in trials}
        if (evidence := sum(trial.user_attrs["rows"] for trial in measured)) != self._evidence:
            self._evidence, self._ranked = evidence, self._promising(measured, *trials[0].values)
        for candidate in self._ranked:
            if candidate.id not in tried and self._allows(candidate):
                return candidate
        raise Exhausted

    def _promising(self, trials: Sequence[FrozenTrial], base_score: float, base_cost: float) -> list[Candidate]:
        """The candidates that are worth their first rows, by their expected rise in value, the largest first."""
        known = [self._space.spelled(trial.params) for trial in trials]
        scores, costs = np.array([trial.values for trial in trials]).T
        ratios = np.clip(costs / (base_cost or 1e-18), 1e-3, 1e3)
        alike, rows = self._likeness(known, known), np.array([trial.user_attrs["rows"] for trial in trials])
        inverse = np.linalg.inv(alike + np.diag((ROW_NOISE * self._baseline.span) ** 2 / rows))
        score_weights = inverse @ (scores - scores.mean())
        logs = np.log(ratios)
        cost_weights = np.linalg.solve(alike + 1e-3 * np.eye(len(known)), logs - logs.mean())
        values = self._goal.value(scores.mean() + alike @ score_weights - base_score, ratios)

        leaders = [known[index] for index in np.argsort(-values.round(9), kind="stable")[:LEADERS]]
        near = [item for leader in leaders for item in self._space.neighbours(leader)]
        far = [self._space.sample(self._draws, name) for name in self._space.programs for _ in range(STRANGERS)]
        fresh = list(dict.fromkeys(near + far))
        alike = self._likeness(fresh, known)
        doubt = np.sqrt(np.maximum(SPREAD**2 - (alike @ inverse * alike).sum(axis=1), 1e-9))
        deviations, weights = np.polynomial.hermite_e.hermegauss(41)
        possible = np.minimum(scores.mean() + alike @ score_weights + np.outer(deviations, doubt), 1)
        ratio = np.exp(logs.mean() + alike @ cost_weights)
        rises = self._goal.value(possible - base_score, ratio) - max(values.max(), 0)
        promise = np.average(np.maximum(rises, 0), axis=0, weights=weights)
        order = np.argsort(-promise.round(7), kind="stable")  # rounded, so that workers on other machines rank alike
        return [fresh[index] for index in order if promise[index] > LEAST_PROMISE * self._goal.trifle]

    def _likeness(self, some: Sequence[Candidate], others: Sequence[Candidate]) -> Any:
        """The covariance of true scores. Numbers that are next to each other in their list count as half the same."""
        params = [self._space.params(item) for item in (*some, *others)]
        likeness = np.full((len(some), len(others)), SPREAD**2)
        for name, choices in self._space.choices.items():
            ordered = all(type(value) in (int, float) for value in choices)
            choices = sorted(choices) if ordered else choices
            places = np.array([choices.index(item[name]) if name in item else np.nan for item in params])
            apart = np.nan_to_num(np.abs(places[: len(some), None] - places[None, len(some) :]))
            factor = CHOICE_LIKENESS if name in ("program", "optimizer", "task_model") else SETTING_LIKENESS
            likeness *= factor ** (np.minimum(apart / 2, 1.5) if ordered else apart > 0)
        return likeness
