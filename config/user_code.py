"""Loading what a task names as `file.py:name`."""

import hashlib
import sys
import traceback
import types
from pathlib import Path
from typing import Any

from burnish.runtime.errors import InputError


def split_reference(reference: str) -> tuple[str, str] | None:
    """The file and the name in `file.py:name`, or None if `reference` has another form."""
    file, _, name = reference.strip().rpartition(":")
    return (file, name) if file.endswith(".py") and name.isidentifier() else None


def load_object(reference: str, base: Path, place: str) -> Any:
    """The object that `file.py:name` names."""
    parts = split_reference(reference)
    if parts is None:
        raise InputError(f'{place} has "{reference}". Write it as file.py:name.')
    module, name = load_file(parts[0], base, place), parts[1]
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        raise InputError(f'{place}: {parts[0]} has no "{name}" (found: {", ".join(defined) or "nothing"}).')
    return getattr(module, name)


def load_file(file: str, base: Path, place: str) -> types.ModuleType:
    """Import a file, once per version of its text."""
    if not (path := (base / file).resolve()).is_file():
        raise InputError(f"{place}: there is no file {file}. Paths are relative to the task file.")
    source = path.read_bytes()
    name = f"burnish_task_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for the file's own neighbours
    try:
        # Compiled from the text itself: cached bytecode can outlive an edit made within the same second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise InputError(f"{place}: {path.name}:{line} fails on import: {type(error).__name__}: {error}") from None
    return module
