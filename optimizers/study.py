"""The search as an Optuna study with two objectives: score, and cost per query."""

import contextlib
import sqlite3
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
import sqlalchemy as sa
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from burnish.optimizers.race import Entry
from burnish.optimizers.space import Candidate, Space
from burnish.runtime.errors import Paused

DIRECTIONS = [optuna.study.StudyDirection.MAXIMIZE, optuna.study.StudyDirection.MINIMIZE]

optuna.logging.set_verbosity(optuna.logging.WARNING)


def _estimate(entry: Entry, entries: Sequence[Entry]) -> float:
    """An entry's score with the luck of its rows taken out, by pairing it with the entry that ran furthest."""
    anchor = max(entries, key=lambda other: other.rows)
    return min(max(fmean(entry.scores) - fmean(anchor.scores[: entry.rows]) + fmean(anchor.scores), 0.0), 1.0)


def trials_of(entries: Sequence[Entry], space: Space) -> list[FrozenTrial]:
    """One complete trial for each measured candidate. One that was dropped says so, and on how many rows."""
    measured = [entry for entry in entries if entry.rows]
    optimizers = list(dict.fromkeys(entry.key.optimizer for entry in measured))
    trials = []
    for entry in measured:
        candidate: Candidate = entry.key
        params = {"program": candidate.program, **dict(candidate.settings)}
        choices = {name: space.programs if name == "program" else space.every(name) for name in params}
        if len(optimizers) > 1:
            params["optimizer"], choices["optimizer"] = candidate.optimizer, optimizers
        trial = optuna.trial.create_trial(
            values=[_estimate(entry, measured), fmean(entry.costs)],
            params=params,
            distributions={name: CategoricalDistribution(values) for name, values in choices.items()},
            user_attrs={"candidate": candidate.id, "rows": entry.rows, "dropped": entry.dropped},
        )
        trials.append(trial)
    return trials


def in_memory(trials: Sequence[FrozenTrial], sampler: Any = None) -> optuna.Study:
    study = optuna.create_study(directions=DIRECTIONS, sampler=sampler)
    study.add_trials(trials)
    return study


def propose(entries: Sequence[Entry], space: Space, count: int, seed: int) -> list[Candidate]:
    """Up to `count` new candidates from TPE. It repeats itself, and a repeat is never paid for."""
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.TPESampler(seed=(seed + len(entries)) % 2**32, n_startup_trials=8, multivariate=False)
        study = in_memory(trials_of(entries, space), sampler)
        seen = {entry.key for entry in entries}
        found: list[Candidate] = []
        for _ in range(8 * count):
            trial = study.ask()
            candidate = space.suggest(trial)
            study.tell(trial, state=TrialState.FAIL)
            if candidate not in seen and len(found) < count:
                seen.add(candidate)
                found.append(candidate)
            if len(found) == count:
                break
    return found


def importances(trials: Sequence[FrozenTrial]) -> dict[str, dict[str, float]]:
    """For each program with enough trials, how much each setting matters to the score."""
    found = {}
    for program in dict.fromkeys(trial.params["program"] for trial in trials):
        own = [trial for trial in trials if trial.params["program"] == program]
        varied = [name for name in own[0].params if len({trial.params[name] for trial in own}) > 1]
        if len(own) >= 4 and len(varied) > 1 and len({trial.values[0] for trial in own}) > 1:
            study = in_memory(own)
            with warnings.catch_warnings(action="ignore"):
                shares = optuna.importance.get_param_importances(study, params=varied, target=lambda t: -t.values[0])
            found[program] = {name: round(float(share), 4) for name, share in shares.items()}
    return found


def store(trials: Sequence[FrozenTrial], place: Path | sa.URL, name: str) -> None:
    """Write the study to a database that optuna-dashboard can open, unless it is there already."""
    if isinstance(place, sa.URL):
        try:
            _store(trials, place, name)
        except (sa.exc.DBAPIError, optuna.exceptions.StorageInternalError) as error:
            raise Paused(
                f"Cannot write the study to the database ({type(error).__name__}). Run the same command again."
            ) from None
        return
    # Optuna builds its tables in several steps, so a kill must never find it at work on the real file.
    scratch = place.with_suffix(".part")
    stamp = f"{name}: {[(trial.values, trial.user_attrs) for trial in trials]}"
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(place)) as database:
        if database.execute("PRAGMA user_version").fetchone()[0] == zlib.crc32(stamp.encode()) >> 1:
            return
    try:
        for leftover in place.parent.glob(f"{scratch.name}*"):
            leftover.unlink()
        _store(trials, sa.URL.create("sqlite", database=str(scratch)), name)
        with contextlib.closing(sqlite3.connect(scratch)) as database:
            database.execute(f"PRAGMA user_version = {zlib.crc32(stamp.encode()) >> 1}")
    except (sa.exc.OperationalError, optuna.exceptions.StorageInternalError, sqlite3.Error) as error:
        raise Paused(
            f"Cannot write {place} ({type(error).__name__}). Free some space, and run the same command again."
        ) from None
    scratch.replace(place)


def _store(trials: Sequence[FrozenTrial], url: sa.URL, name: str) -> None:
    storage = optuna.storages.RDBStorage(url.render_as_string(hide_password=False))
    try:
        if name in optuna.get_all_study_names(storage):
            stored = optuna.load_study(study_name=name, storage=storage).get_trials(deepcopy=False)
            if [(t.values, t.user_attrs) for t in stored] == [(t.values, t.user_attrs) for t in trials]:
                return
            optuna.delete_study(study_name=name, storage=storage)
        study = optuna.create_study(study_name=name, storage=storage, directions=DIRECTIONS)
        study.set_user_attr("format", 1)
        with warnings.catch_warnings(action="ignore"):
            study.set_metric_names(["score", "cost per query"])
        study.add_trials(trials)
    finally:
        storage.remove_session()
        storage.engine.dispose()
