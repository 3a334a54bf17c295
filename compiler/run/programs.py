"""Reading a run's programs back."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from burnish.programs.saved import SavedProgram, read_candidate, read_json, read_recommended, restore_program
from burnish.run.folder import RunFolder
from burnish.runtime.loop import Check

log = logging.getLogger("burnish")


def is_trained(path: str | Path) -> bool:
    file = Path(path) / "program.json"
    return file.is_file() and read_json(file).get("kind") == "trained"


def read_program(path: str | Path, candidate: str | None = None) -> SavedProgram:
    """The program in a `program.json`, or a run's recommended program or named candidate."""
    path = Path(path)
    if candidate is None:
        return read_recommended(path / "program.json" if path.is_dir() else path)
    return read_candidate(RunFolder(path).existing(), candidate)


def say_which(path: str | Path, saved: SavedProgram) -> None:
    """Tell the user which of a run's programs is in use. It is a warning where that is not the proven winner."""
    if not (Path(path) / "result.json").exists():
        return
    result, name = RunFolder(path).result(), saved.evidence.get("candidate")
    verdict, winner = result.verdict, result.winner.id
    if name != result.recommended:
        log.warning(f"Using {name}. The run recommends {result.recommended} (verdict: {verdict}).")
    elif name != winner:
        log.warning(f"Using the baseline, {name}, since the verdict is {verdict}. The candidate `winner` is {winner}.")
    else:
        log.info(f"Using the {'winner' if result.passed else 'baseline'}, {name} (verdict: {verdict}).")


def load(
    path: str | Path,
    *,
    lm: Any = None,
    check: Check | None = None,
    signature: Any = None,
    module: Any = None,
    candidate: str | None = None,
) -> Any:
    """A run's recommended program, or a `program.json`, as a `dspy.Module`. Loading runs no code but what is passed in.

    `lm` is a model, or a mapping from task, feedback, optimizer and verifier to models; by default DSPy's own.
    Pass `check` or `module` if the program needs your code, and `signature` to have it verified and get its types back.
    """
    if is_trained(path):
        from burnish.programs.trained import load_trained

        return load_trained(path)
    lms = lm if isinstance(lm, Mapping) else {} if lm is None else {"task": lm}
    say_which(path, saved := read_program(path, candidate))
    folders = (str(RunFolder(path if Path(path).is_dir() else Path(path).parent).databases), ".")
    return restore_program(saved, str(path), lms=lms, check=check, signature=signature, module=module, folders=folders)
