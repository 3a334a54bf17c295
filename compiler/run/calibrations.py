"""What people's labels showed: a judge's calibration, kept beside its task, and a run's corrected verdict."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from burnish.evals.judges.agreement import Agreement
from burnish.evals.judges.corrected_verdict import Correction
from burnish.evals.judges.people_labels import Kind
from burnish.run.folder import RunFolder
from burnish.runtime import formats
from burnish.task.judge import judge_key
from burnish.task.loaded import LoadedTask

CALIBRATION, CORRECTION = "calibration.json", "correction.json"


class Calibration(Agreement):
    """A judge's agreement with the labels in the file `data`."""

    format: int = formats.RUN
    judge: str
    criteria: str
    kind: Kind
    scale: tuple[float, float] | None
    data: str
    warnings: list[str]


def calibration_folder(loaded: LoadedTask) -> RunFolder:
    return RunFolder(loaded.task.base / "calibrations" / judge_key(loaded.task, loaded.criteria))


def read_calibration(loaded: LoadedTask) -> Calibration | None:
    """The latest calibration of the task's present judge."""
    folder = calibration_folder(loaded)
    return folder.parse(CALIBRATION, Calibration) if folder.has(CALIBRATION) else None


def answers_hash(answers: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(answers).encode()).hexdigest()[:16]


def read_correction(run: RunFolder, answers: Mapping[str, Any] | None = None) -> Correction | None:
    """The run's corrected verdict, if people voted on these test `answers`. By default they are the stored ones."""
    found = run.parse(CORRECTION, Correction) if run.has(CORRECTION) else None
    return found if found and found.answers == answers_hash(answers or run.test_answers()) else None
