"""Finding a run's task files again, wherever the run or its project is put. The run keeps a copy of the code."""

import ast
import functools
import glob
import hashlib
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from burnish.config.text_files import decode_text
from burnish.config.user_code import split_reference
from burnish.runtime.files import write_atomically
from burnish.runtime.loop import Check
from burnish.runtime.rules.check import Rules
from burnish.runtime.rules.files import find_databases
from burnish.task.schema import functions_in

MOST_DATA_BYTES = 100_000_000

Record = Mapping[str, Any]  # what task.json holds


def sources_of(record: Record) -> dict[str, str]:
    """The text of each code file, plugin and prompt, by its path in the task. Code from Python has a made-up one."""
    code = {code_file(record, key): item["source"] for key, item in record["code"].items()}
    return code | dict(record.get("files", {}))


def code_file(record: Record, key: str) -> str:
    reference = (record["task"] | functions_in(record["task"].get("check")))[key]
    return (split_reference(reference) or (f"{key}_from_python.py",))[0]


def _copy_in(folder: Path, file: str, source: str) -> Path:
    return folder / hashlib.sha256(source.encode("utf-8", "replace")).hexdigest()[:12] / Path(file).name


def _names_in(code: str) -> set[str]:
    """The names of the files and folders that some code may import or open."""
    names = {"__init__.py"}
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            names.update(re.split(r"[/\\?:]", node.value))
        elif isinstance(node, ast.alias | ast.ImportFrom):
            parts = (node.name if isinstance(node, ast.alias) else node.module or "").split(".")
            names.update(parts, (f"{part}.py" for part in parts))
    return names


def _named(folder: Path, names: set[str]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in names and not path.name.startswith("."):  # a hidden file may hold keys
            if path.is_dir():
                yield from _named(path, names)
            elif path.is_file() and path.stat().st_size <= MOST_DATA_BYTES:
                yield path


def keep_copies(record: Record, base: Path, copies: Path) -> None:
    """Copy each of a task's files, with the modules and the data files beside it that its code names."""
    for file, source in sources_of(record).items():
        copy, home, found = _copy_in(copies, file, source), (base / file).parent, set[Path]()
        names = _names_in(source) if file.endswith(".py") and (base / file).is_file() else set()
        while names and (new := set(_named(home, names)) - found):
            found |= new
            names = names.union(*(_names_in(decode_text(path)) for path in new if path.suffix == ".py"))
        contents = {copy.parent / path.relative_to(home): path.read_bytes() for path in found}
        for path, content in (contents | {copy: source.encode("utf-8", "backslashreplace")}).items():
            if not path.exists() or path.read_bytes() != content:
                write_atomically(path, content, private=True)


def databases_of(check: Check | None) -> dict[str, bytes]:
    """The SQLite files that a check's rules name, by their names as copies. One that is too large is not copied."""
    found: dict[str, Path] = {}
    if isinstance(check, Rules):
        for rule in (rule for rule in check.rules if rule.name == "sql"):
            found |= find_databases(rule.argument, check.folders)
    return {name: path.read_bytes() for name, path in found.items() if path.stat().st_size <= MOST_DATA_BYTES}


def task_folder(record: Record, run: Path) -> Path | None:
    """The task's folder in the project that the run is now part of. None if the run has left its project."""
    places = [record["task"]["data"].get(name) or [] for name in ("path", "train", "validation", "test")]
    names = [*sources_of(record), *(name for it in places for name in ([it] if isinstance(it, str) else it))]
    if "folder_from_run" in record:
        near = [(run / record["folder_from_run"]).resolve()]
    else:  # formats 1 and 2 kept only its full path
        near = sorted(run.parents, key=lambda folder: folder != Path(record["folder"]))
    relative = [name for name in names if not Path(name).is_absolute()]
    return next((folder for folder in near if any(glob.glob(name, root_dir=folder) for name in relative)), None)


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="burnish-")


def file_with(source: str, file: str, project: Path | None, copies: Path, original: Path) -> str:
    """A file with this very text: the project's, else the run's copy. An older run has none, and is not written to."""
    places = [(project, file), (copies, str(_copy_in(copies, file, source))), (None if project else original, file)]
    for folder, name in places:
        if folder and (folder / name).is_file() and decode_text(folder / name) == source:
            return name
    write_atomically(copy := _copy_in(Path(_scratch().name), file, source), source)
    return str(copy)
