"""The search's Optuna study: candidates are asked from it, and told to it as their rows come in."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Protocol

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from burnish.optimizers.candidate import Candidate
from burnish.optimizers.race import LEAST_ROWS, Contender
from burnish.optimizers.samplers import Exhausted
from burnish.optimizers.space import Space

DIRECTIONS = [optuna.study.StudyDirection.MAXIMIZE, optuna.study.StudyDirection.MINIMIZE]
MOST_REPEATS = 40  # a sampler that names this many known candidates in a row has no more to offer


class Dashboard(Protocol):
    def show(self, trials: Sequence[FrozenTrial], *, final: bool) -> None:
        """Take the trials as they stand: one for each candidate in the race."""


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Without Optuna's notes on new studies and experimental features."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


class Revisable:
    """Lets a storage change a trial that has been told. A race keeps adding rows, and a sampler must see them."""

    def check_trial_is_updatable(self, trial_id: int, trial_state: TrialState) -> None:
        return None


class _Memory(Revisable, optuna.storages.InMemoryStorage):
    pass


class _AskTell(optuna.Study):
    def stop(self) -> None:
        """Optuna's exhaustive samplers call this when they are done, which fails outside `optimize`."""


class Study:
    """Two objectives: the score, and the cost of a query. A candidate that the race drops ends as a pruned trial."""

    def __init__(self, space: Space, dashboards: Sequence[Dashboard] = ()) -> None:
        self._space, self._dashboards, self._storage = space, dashboards, _Memory()
        self._asked: dict[Candidate, int] = {}  # in memory, a trial's number is its id
        self._trials: dict[Candidate, int] = {}  # of those asked, the ones that entered the race
        self._told: dict[Candidate, object] = {}
        with quietly():
            self._storage.create_new_study(DIRECTIONS, "search")
            self.optuna = _AskTell("search", self._storage)

    def proposals(self, sampler: optuna.samplers.BaseSampler) -> Iterator[Candidate]:
        """Candidates that have not been asked for before. A repeat is told what is known, and costs nothing."""
        self.optuna.sampler, repeats = sampler, 0
        while repeats < MOST_REPEATS:
            with quietly():
                trial = self.optuna.ask()
                try:
                    candidate = self._space.draw(trial.suggest_categorical)
                except Exhausted:
                    self.optuna.tell(trial, state=TrialState.FAIL)
                    return
                trial.set_user_attr("candidate", candidate.id)
                if candidate in self._asked:
                    known = self._trial(candidate).values if candidate in self else None
                    self.optuna.tell(trial, known, None if known else TrialState.FAIL)
                    repeats += 1
                    continue
            self._asked[candidate], repeats = trial.number, 0
            yield candidate

    def __contains__(self, candidate: Candidate) -> bool:
        return candidate in self._trials

    def add(self, candidate: Candidate) -> None:
        """Give a candidate that enters the race a trial: the one that proposed it, or else a new one."""
        if candidate not in self._asked:
            params = {} if candidate.parts or candidate.name else dict(self._space.params(candidate))
            kinds: dict[str, Any] = {name: CategoricalDistribution(self._space.choices[name]) for name in params}
            self._asked[candidate] = len(self.optuna.get_trials(deepcopy=False))
            trial = optuna.create_trial(
                state=TrialState.RUNNING, params=params, distributions=kinds, user_attrs={"candidate": candidate.id}
            )
            self.optuna.add_trial(trial)
        self._trials[candidate] = self._asked[candidate]

    def _trial(self, candidate: Candidate) -> FrozenTrial:
        return self._storage.get_trial(self._trials[candidate])

    def tell(self, contenders: Sequence[Contender], *, final: bool = False) -> None:
        """Bring the trials up to date. A score has the luck of its rows taken out, by the contender that ran furthest.

        Until the end a dropped trial stays complete, since with two objectives samplers learn from no other.
        """
        measured = [item for item in contenders if item.rows]
        furthest = max(reversed(contenders), key=lambda item: item.rows)
        for item in measured:
            number, score = self._trials[item.candidate], fmean(furthest.scores) + item.lead_over(furthest)
            values = [round(min(max(score, 0.0), 1.0), 6), fmean(item.costs)]
            state = TrialState.PRUNED if final and item.dropped else TrialState.COMPLETE
            if self._told.get(item.candidate) != (news := (values, state, item.rows, item.dropped)):
                self._storage.set_trial_user_attr(number, "rows", item.rows)
                self._storage.set_trial_user_attr(number, "dropped", item.dropped)
                if item.candidate not in self._told and self._trial(item.candidate).params:
                    with quietly():
                        self.optuna.tell(number, values)
                self._storage.set_trial_state_values(number, state, values)
                self._told[item.candidate] = news
        shown = sorted(self._trials[item.candidate] for item in (measured if final else contenders))
        for dashboard in self._dashboards:
            dashboard.show(list(map(self._storage.get_trial, shown)), final=final)

    def measured(self) -> optuna.Study:
        """The study with one trial for each measured candidate, in the order in which they were asked."""
        study = _study_of([self._trial(candidate) for candidate in self._trials if candidate in self._told])
        study.sampler = self.optuna.sampler
        return study

    def importances(self) -> dict[str, dict[str, float]]:
        """For each program with enough trials on enough rows, how much each setting matters to the score."""
        trials = [t for t in map(self._trial, self._told) if t.user_attrs["rows"] >= LEAST_ROWS and t.params]
        found = {}
        for program in dict.fromkeys(trial.params["program"] for trial in trials):
            own = [trial for trial in trials if trial.params["program"] == program]
            shared = [name for name in own[0].params if all(name in trial.params for trial in own)]
            varied = [name for name in shared if len({trial.params[name] for trial in own}) > 1]
            if len(own) >= 4 and len(varied) > 1 and len({trial.values[0] for trial in own}) > 1:
                whole = [
                    optuna.create_trial(values=t.values, params=t.params, distributions=t.distributions) for t in own
                ]
                with quietly():
                    shares = optuna.importance.get_param_importances(
                        _study_of(whole), params=varied, target=lambda trial: -trial.values[0]
                    )
                found[program] = {name: round(float(share), 4) for name, share in shares.items()}
        return found


def _study_of(trials: Sequence[FrozenTrial]) -> optuna.Study:
    with quietly():
        study = optuna.create_study(directions=DIRECTIONS)
        study.add_trials(trials)
    return study
