"""The study in a database that optuna-dashboard can open while the search runs."""

import contextlib
import copy
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

import optuna
import sqlalchemy as sa
from optuna.trial import FrozenTrial, TrialState

from burnish.optimizers.study import DIRECTIONS, Revisable, quietly
from burnish.runtime import formats
from burnish.runtime.errors import Paused

_FAILURES = (sa.exc.DBAPIError, optuna.exceptions.StorageInternalError, sqlite3.Error)


class _Database(Revisable, optuna.storages.RDBStorage):
    pass


def _open(url: sa.URL) -> _Database:
    storage = _Database(url.render_as_string(hide_password=False))
    if url.get_backend_name() == "sqlite":  # a rerun can write it all again, so it need not wait for the disk
        sa.event.listen(storage.engine, "checkout", lambda driver, *_: driver.execute("PRAGMA synchronous = OFF"))
    return storage


def _open_file(path: Path) -> _Database:
    with contextlib.suppress(*_FAILURES):
        if path.exists():
            return _open(sa.URL.create("sqlite", database=str(path)))
    # Optuna builds its tables in several steps, so a kill must never find it at work on the real file.
    for leftover in path.parent.glob(f"{path.stem}.part*"):
        leftover.unlink()
    _open(sa.URL.create("sqlite", database=str(path.with_suffix(".part")))).engine.dispose()
    path.with_suffix(".part").replace(path)
    return _open(sa.URL.create("sqlite", database=str(path)))


def _progress(trial: FrozenTrial) -> tuple[int, bool]:
    return trial.user_attrs.get("rows", 0), trial.state.is_finished()


def _identity(trial: FrozenTrial) -> object:
    return trial.user_attrs.get("candidate"), trial.distributions


class StoredStudy:
    """Writes the search's trials to a database. A candidate in the race is a running trial. A rerun takes them up."""

    def __init__(self, place: Path | sa.URL, name: str) -> None:
        self._place, self._name = place, name
        with self._writing():
            self._storage = _open_file(place) if isinstance(place, Path) else _open(place)
            self._start(anew=False)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with quietly():
                yield
        except _FAILURES as error:
            cure = "If the disk is full, free some space" if isinstance(self._place, Path) else "Check the database"
            raise Paused(
                f"Cannot write the study ({type(error).__name__}). {cure}, and run the same command again."
            ) from None

    def _start(self, *, anew: bool) -> None:
        if anew:
            self._storage.delete_study(self._storage.get_study_id_from_name(self._name))
        if self._name not in optuna.get_all_study_names(self._storage):
            study = optuna.create_study(study_name=self._name, storage=self._storage, directions=DIRECTIONS)
            study.set_user_attr("format", formats.RUN)
            study.set_metric_names(["score", "cost per query"])
        self._id = self._storage.get_study_id_from_name(self._name)
        self._stored = self._storage.get_all_trials(self._id, deepcopy=False)

    def show(self, trials: Sequence[FrozenTrial], *, final: bool) -> None:
        with self._writing():
            another_search = any(_identity(a) != _identity(b) for a, b in zip(trials, self._stored, strict=False))
            if another_search or (final and len(self._stored) > len(trials)):
                self._start(anew=True)
            for number, trial in enumerate(trials):
                shown = copy.copy(trial)
                shown.user_attrs = trial.user_attrs | ({"score": trial.values[0]} if trial.values else {})
                if not final and trial.user_attrs.get("dropped"):
                    shown.state = TrialState.PRUNED
                elif not final:
                    shown.state, shown.values, shown.datetime_complete = TrialState.RUNNING, None, None
                if number == len(self._stored):
                    self._storage.create_new_trial(self._id, shown)
                    self._stored.append(shown)
                elif final or _progress(shown) > _progress(self._stored[number]):
                    self._update(number, shown)

    def _update(self, number: int, trial: FrozenTrial) -> None:
        old, self._stored[number] = self._stored[number], trial
        trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._id, number)
        for key, value in trial.user_attrs.items():
            if old.user_attrs.get(key) != value:
                self._storage.set_trial_user_attr(trial_id, key, value)
        if trial.state.is_finished() and (trial.state, trial.values) != (old.state, old.values):
            self._storage.set_trial_state_values(trial_id, trial.state, trial.values)

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()
