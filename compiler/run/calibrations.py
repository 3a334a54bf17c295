"""What people's labels showed: a judge's calibration, kept beside its task, and a run's corrected verdict."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from burnish.evals.judges.agreement import Agreement
from burnish.evals.judges.corrected_verdict import Correction
from burnish.evals.judges.people_labels import Kind
from burnish.programs.saved import read_json
from burnish.run.folder import RunFolder
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.task.judge import judge_key
from burnish.task.loaded import LoadedTask

CALIBRATION, CORRECTION = "calibration.json", "correction.json"

T = TypeVar("T", bound=pydantic.BaseModel)


class Calibration(Agreement):
    """A judge's agreement with the labels in the file `data`."""

    format: int = formats.RUN
    judge: str
    criteria: str
    kind: Kind
    scale: tuple[float, float] | None
    data: str
    warnings: list[str]


class StoredCorrection(Correction):
    """`answers` is a hash of the test answers that were voted on."""

    format: int = formats.RUN
    answers: str
    warnings: list[str]


def _read(kind: type[T], file: Path, command: str) -> T | None:
    try:
        return kind.model_validate(read_json(file)) if file.exists() else None
    except pydantic.ValidationError:
        raise InputError(f"{file} is damaged. Delete it, or run `burnish {command}` again.") from None


def calibration_folder(loaded: LoadedTask) -> RunFolder:
    return RunFolder(loaded.task.base / "calibrations" / judge_key(loaded.task, loaded.criteria))


def read_calibration(loaded: LoadedTask) -> Calibration | None:
    """The latest calibration of the task's present judge."""
    return _read(Calibration, calibration_folder(loaded).path / CALIBRATION, "calibrate")


def answers_hash(answers: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(answers).encode()).hexdigest()[:16]


def read_correction(run: RunFolder, answers: Mapping[str, Any] | None = None) -> StoredCorrection | None:
    """The run's corrected verdict, if people voted on these test `answers`. By default they are the stored ones."""
    found = _read(StoredCorrection, run.path / CORRECTION, "ab --read")
    return found if found and found.answers == answers_hash(answers or run.test_answers()) else None
