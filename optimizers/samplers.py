"""The Optuna samplers that choose candidates: every one of a list, or the most promising by a model of the scores."""

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from burnish.optimizers.candidate import Candidate
from burnish.optimizers.space import Params, Space

Floats = NDArray[np.float64]

LEADERS = 3  # the trials whose neighbours are weighed
STRANGERS = 20  # and the random candidates of each program that are weighed beside them
SPREAD = 0.12  # how far a candidate's true score typically lies from the mean of all
ROW_NOISE = 0.35  # the spread of a row's score, once the row's own difficulty is taken out
# How alike two candidates score when they differ in one setting, and when they differ in one larger choice.
SETTING_LIKENESS, CHOICE_LIKENESS = 0.75, 0.5
THRIFT = 0.02  # the score that halving the cost is worth
LEAST_PROMISE = 0.004  # the expected gain under which a candidate is not worth its first rows


class Exhausted(Exception):
    """The sampler has nothing more to offer."""


class CandidateSampler(optuna.samplers.BaseSampler):
    """A sampler that picks a whole candidate, and then answers for each of its parameters."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._picked: dict[int, Params] = {}

    def pick(self, trials: Sequence[FrozenTrial]) -> Candidate:
        raise NotImplementedError

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(self, study: optuna.Study, trial: FrozenTrial, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if trial.number not in self._picked:
            self._picked = {trial.number: self.space.params(self.pick(study.get_trials(deepcopy=False)))}
        return self._picked[trial.number][param_name]


class ListSampler(CandidateSampler):
    """Each of some candidates once, in order."""

    def __init__(self, space: Space, candidates: Iterable[Candidate]) -> None:
        super().__init__(space)
        self._waiting = iter(candidates)

    def pick(self, trials: Sequence[FrozenTrial]) -> Candidate:
        tried = {trial.user_attrs.get("candidate") for trial in trials}
        for candidate in self._waiting:
            if candidate.id not in tried:
                return candidate
        raise Exhausted


class BayesSampler(CandidateSampler):
    """Picks the candidate that is expected to gain most on the leader, by a Gaussian process over the trials.

    Candidates that share more choices are taken to score more alike, and a trial on more rows is trusted more.
    """

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space)
        self._draws = random.Random(seed)
        self._ranked: list[Candidate] = []
        self._evidence = 0

    def pick(self, trials: Sequence[FrozenTrial]) -> Candidate:
        measured = [trial for trial in trials if trial.values and trial.params]
        tried = {trial.user_attrs.get("candidate") for trial in trials}
        if (evidence := sum(trial.user_attrs["rows"] for trial in measured)) != self._evidence:
            self._evidence, self._ranked = evidence, self._promising(measured, tried)
        self._ranked = [item for item in self._ranked if item.id not in tried]
        if not self._ranked:
            raise Exhausted
        return self._ranked[0]

    def _promising(self, trials: Sequence[FrozenTrial], tried: set[Any]) -> list[Candidate]:
        from scipy.special import ndtr

        known = [self.space.draw(lambda name, _, t=trial: t.params[name]) for trial in trials]  # type: ignore[misc]
        scores, costs = np.array([trial.values for trial in trials]).T
        worths = scores - THRIFT * np.log2(np.maximum(costs, min(costs[costs > 0], default=1)))
        noise = ROW_NOISE**2 / np.array([trial.user_attrs["rows"] for trial in trials])
        inverse = np.linalg.inv(self._likeness(known, known) + np.diag(noise))
        weights = inverse @ (worths - worths.mean())
        fitted = self._likeness(known, known) @ weights

        leaders = [known[index] for index in np.argsort(-fitted.round(9), kind="stable")[:LEADERS]]
        near = [item for leader in leaders for item in self.space.neighbours(leader)]
        far = [self.space.sample(self._draws, name) for name in self.space.programs for _ in range(STRANGERS)]
        if not (fresh := [item for item in dict.fromkeys(near + far) if item.id not in tried]):
            return []
        likeness = self._likeness(fresh, known)
        doubt = np.sqrt(np.maximum(SPREAD**2 - (likeness @ inverse * likeness).sum(axis=1), 1e-9))
        lead = (likeness @ weights - fitted.max()) / doubt
        promise = doubt * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / math.sqrt(2 * math.pi))
        # Rounded, so that workers on other machines rank alike.
        order = np.argsort(-promise.round(7), kind="stable")
        return [fresh[index] for index in order if promise[index] > LEAST_PROMISE]

    def _likeness(self, some: Sequence[Candidate], others: Sequence[Candidate]) -> Floats:
        """The covariance of true scores. Numbers that are next to each other in their list count as half the same."""
        params = [self.space.params(item) for item in (*some, *others)]
        likeness: Floats = np.full((len(some), len(others)), SPREAD**2)
        for name, choices in self.space.choices.items():
            ordered = all(type(value) in (int, float) for value in choices)
            choices = sorted(choices) if ordered else choices
            places = np.array([choices.index(item[name]) if name in item else np.nan for item in params])
            apart = np.nan_to_num(np.abs(places[: len(some), None] - places[None, len(some) :]))
            larger = name in ("program", "optimizer", "task_model")
            likeness *= (CHOICE_LIKENESS if larger else SETTING_LIKENESS) ** (
                np.minimum(apart / 2, 1.5) if ordered else apart > 0
            )
        return likeness


def named_sampler(name: str, space: Space, seed: int) -> optuna.samplers.BaseSampler:
    """The sampler behind `search.sampler`. Each is seeded, so that a rerun or a worker asks for the same candidates."""
    if name == "tpe":
        return optuna.samplers.TPESampler(seed=seed)
    if name == "random":
        return optuna.samplers.RandomSampler(seed=seed)
    return ListSampler(space, space) if name == "grid" else BayesSampler(space, seed)
