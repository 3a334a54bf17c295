"""Reading a run's programs back."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from burnish.programs.saved import SavedProgram, read_json, restore_program, validate_program
from burnish.run.folder import RunFolder
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check


def is_trained(path: str | Path) -> bool:
    file = Path(path) / "program.json"
    return file.is_file() and read_json(file).get("kind") == "trained"


def read_program(path: str | Path, candidate: str | None = None) -> SavedProgram:
    """The program in a `program.json`, or a run's winner or named candidate."""
    path = Path(path)
    if candidate is None:
        file = path / "program.json" if path.is_dir() else path
        return validate_program(read_json(file), str(file))
    document = RunFolder(path).read("candidates.json")
    stored = document.get("candidates", {})
    if candidate.isdecimal() and int(candidate) < len(stored):
        candidate = list(stored)[int(candidate)]  # its trial number
    if candidate not in stored:
        raise InputError(f'{path} has no candidate "{candidate}". Choose from: {", ".join(stored)}.')
    return validate_program(stored[candidate].get("program"), str(path / "candidates.json"), document.get("pools", {}))


def load(
    path: str | Path,
    *,
    lm: Any = None,
    check: Check | None = None,
    signature: Any = None,
    module: Any = None,
    candidate: str | None = None,
) -> Any:
    """A `dspy.Module` from a run or a `program.json`. Loading runs no code but what is passed in.

    `lm` is a model, or a mapping from task, feedback, optimizer and verifier to models; by default DSPy's own.
    Pass `check` or `module` if the program has one, and `signature` to have it verified and get its types back.
    """
    if is_trained(path):
        from burnish.programs.trained import load_trained

        return load_trained(path)
    lms = lm if isinstance(lm, Mapping) else {} if lm is None else {"task": lm}
    return restore_program(
        read_program(path, candidate), str(path), lms=lms, check=check, signature=signature, module=module
    )
