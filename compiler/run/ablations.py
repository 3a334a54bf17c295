"""A run's ablations, each in a folder of its own under `ablations/`."""

from pathlib import Path

from burnish.run.folder import RunFolder
from burnish.run.record import TaskRecord
from burnish.run.result import AblationResult
from burnish.run.trajectories import Trajectories


def save_ablation(run: RunFolder, result: AblationResult, record: TaskRecord, shown: list[Trajectories]) -> None:
    folder = RunFolder(run.path / result.folder)
    folder.write("ablation_trajectories.json", {"programs": shown})
    folder.write("ablation_task.json", record)
    folder.write("ablation.json", result.model_dump(mode="json"))


def ablation_folders(path: Path) -> list[Path]:
    """Each ablation once. Format 1 kept its only one at the top of the run, and format 2 a copy of its latest."""
    kept = sorted(file.parent for file in path.glob("ablations/*/ablation.json"))
    if (path / "ablation.json").exists() and path / RunFolder(path).read("ablation.json").get("folder", "") not in kept:
        return [*kept, path]
    return kept
