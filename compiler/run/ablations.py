"""A run's ablations. Each has a folder under `ablations/`, and the latest is also at the top of the run."""

import shutil
from pathlib import Path

from burnish.run.folder import RunFolder
from burnish.run.record import TaskRecord
from burnish.run.result import AblationResult
from burnish.run.trajectories import Walk

_FIRST_FORMAT = "ablations/earlier"  # where one that had no folder of its own is kept


def save_ablation(run: RunFolder, result: AblationResult, record: TaskRecord, walks: list[Walk]) -> None:
    if (run.path / "ablation.json").exists() and not (run.path / "ablations").exists():
        (run.path / _FIRST_FORMAT).mkdir(parents=True, exist_ok=True)
        for file in run.path.glob("ablation[._]*"):
            shutil.copyfile(file, run.path / _FIRST_FORMAT / file.name)
    for folder in (RunFolder(run.path / result.folder), run):
        folder.write("ablation_trajectories.json", {"programs": walks})
        folder.write("ablation_task.json", record)
        folder.write("ablation.json", result.model_dump(mode="json"))


def ablation_folders(path: Path) -> list[Path]:
    """Each ablation once: the latest, and then the others by name."""
    kept = sorted(file.parent for file in path.glob("ablations/*/ablation.json"))
    if not (path / "ablation.json").exists():
        return kept
    own = path / RunFolder(path).parse("ablation.json", AblationResult).folder
    return [path, *(folder for folder in kept if folder != own)]
