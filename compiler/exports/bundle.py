"""A Python export with all that must lie beside it, proved in a folder of its own."""

import errno
import functools
import json
import os
import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from burnish.config.user_code import split_reference
from burnish.exports import python
from burnish.exports.companions import check_file, neighbours, types_file
from burnish.exports.own_loop import loop_source
from burnish.exports.replay import Replayed, replay_file
from burnish.exports.source import Source
from burnish.run.record import stores_check
from burnish.run.task_files import MOST_DATA_BYTES, databases_of
from burnish.runtime.errors import BurnishError, InputError
from burnish.runtime.files import write_atomically
from burnish.runtime.rules.check import Rule, Rules
from burnish.task.schema import functions_in

ROWS_MARK = "burnish_rows"  # the first key of a file of rows, by which a later export knows that it may replace it


class _CannotTravel(InputError):
    """The user's code does not run beside the export. `note` says so where the export goes on without it."""

    def __init__(self, fault: str, cure: str) -> None:
        super().__init__(f"{fault}, so nothing was written. {cure}")
        self.note = f"{fault}. {cure}"


@dataclass
class Bundle:
    """`files` are by their paths from the export's folder. `homes` are the folders that the user's code came from."""

    files: dict[str, str | bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    homes: list[Path] = field(default_factory=list)

    def bring(self, code: str, home: Path, needs: str) -> None:
        """Take along what some code imports from its `home`, and name its packages."""
        modules, packages = neighbours(code, home)
        self.files |= modules
        self.homes.append(home)
        self.notes += [f"{needs} these packages: {', '.join(packages)}."] if packages else []

    def bring_data(self, missing: str, scratch: Path) -> None:
        """Take along a file that the code looked for in vain, from where the code came."""
        wanted = (scratch / missing).resolve()
        name = wanted.relative_to(scratch) if wanted.is_relative_to(scratch) else None
        original = next((home / name for home in self.homes if name and (home / name).is_file()), None)
        fault = f"Your code opens {name or missing}, which"
        if name is None or original is None or str(name) in self.files:
            raise _CannotTravel(f"{fault} is no file in its own folder", "Put it there.")
        if any(part.startswith(".") for part in name.parts):
            raise _CannotTravel(f"{fault} is hidden and may hold keys", "Give it a plain name.")
        if original.stat().st_size > MOST_DATA_BYTES:
            raise _CannotTravel(f"{fault} is over 100 MB", "Open it by its full path.")
        self.files[str(name)] = original.read_bytes()
        if not Path(missing).is_absolute():
            self.notes.append(f"Your code opens {name} in the working folder, so run the export from its own.")


def _home(source: Source, key: str) -> Path:
    """Where the files beside the task's check or signature are: in the run, if its copy of the code is in use."""
    now, then = (it | functions_in(it.get("check")) for it in (dict(source.task), dict(source.record["task"])))
    file = Path((split_reference(str(now[key])) or ("",))[0])
    is_copy = file.is_relative_to(source.run.code) and split_reference(str(then[key]))
    return file.parent if is_copy else source.folder_of(key)


@functools.cache
def _missing_databases() -> list[str]:
    """A list that gains each SQLite file that is opened and is not there. SQLite would make it, empty."""
    missing: list[str] = []

    def note(event: str, arguments: Any) -> None:
        if event == "sqlite3.connect" and not re.search(":memory:|mode=memory", name := os.fsdecode(arguments[0])):
            name = unquote(urlsplit(name).path) if name.startswith("file:") else name
            if name and not os.path.exists(name):
                missing.append(name)

    sys.addaudithook(note)
    return missing


def _replay(source: Source, file: Path, rows: list[Replayed]) -> None:
    """Replay the export. A missing database is the cause of whatever else went wrong, even if the check hid it."""
    (missing := _missing_databases()).clear()
    try:
        replay_file(source, file, rows)
    finally:
        for name in missing:
            if (made := (file.parent / name).resolve()).is_relative_to(file.parent):
                made.unlink(missing_ok=True)
                raise FileNotFoundError(errno.ENOENT, "No such database", name)


def _learned(source: Source) -> Rules | None:
    return Rules(tuple(map(Rule.read, source.saved.rules))) if source.saved.rules else None


def _gathered(source: Source, name: str, with_check: bool) -> Bundle:
    stem, bundle = re.sub(r"\W", "_", name.removesuffix(".py")), Bundle()
    check = (source.loaded.check or _learned(source)) if with_check else None
    stored = [key for key in functions_in(source.task.check) if key in source.record["code"]]
    functions = {key: f"{stem}_{key}.py" for key in stored if with_check}
    types = f"{stem}_types.py" if source.has_validators else ""
    pools = {pool.digest: pool.rows for pool in source.saved.pools()}
    rows = f"{stem}_rows.json" if pools else ""
    bundle.files[name] = python.program_file(source, python.Companions(functions, types, rows), check)
    if rows:
        bundle.files[rows] = json.dumps({ROWS_MARK: True} | pools)
        count = max(map(len, pools.values()))
        bundle.notes.append(f"{rows} holds {count:,} of your rows, so only you can read it. Keep it beside {name}.")
    for key, file in functions.items():
        bundle.files[file] = code = check_file(source, key)
        bundle.bring(code, _home(source, key), "The check needs")
    bundle.files |= databases_of(check)
    if isinstance(check, Rules) and any(rule.name == "python" for rule in check.rules):
        bundle.notes.append("It runs the model's code to test it, so it needs Linux with bubblewrap.")
    if types:
        bundle.files[types] = code = types_file(source)
        bundle.bring(code, _home(source, "signature"), "The validators need")
    for loop in map(loop_source, source.methods):
        if loop.folder:
            bundle.bring(loop.text, loop.folder, "The loop needs")
    return bundle


def _proved(source: Source, name: str, rows: list[Replayed], with_check: bool) -> Bundle:
    bundle = _gathered(source, name, with_check)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        while True:  # each file that is found missing is brought, or ends it
            for file in bundle.files:
                if not (scratch / file).exists():
                    write_atomically(scratch / file, bundle.files[file])
            try:
                _replay(source, scratch / name, rows)
                return bundle
            except BurnishError:
                raise
            except (Exception, SystemExit) as error:
                if not (isinstance(error, FileNotFoundError) and error.filename):
                    said = f"{type(error).__name__}: {error}".replace(f"{scratch}/", "")
                    raise _CannotTravel(
                        f"Your code fails away from its folder ({said})",
                        "Only the modules beside it, and the files that it opens by name, go with it. "
                        "Or use burnish.load.",
                    ) from None
                bundle.bring_data(str(error.filename), scratch)


def python_bundle(source: Source, name: str, rows: list[Replayed]) -> Bundle:
    """A check that the loop does not need only marks answers, so a program whose check cannot travel goes without."""
    if (is_needed := bool(source.saved.needs_check or source.saved.rules)) or not source.task.check:
        return _proved(source, name, rows, is_needed)
    if source.task.runs_code:
        cause = "It runs code that a model wrote."
    elif not stores_check(source.record):
        cause = "It is not a function at the top of a file."
    else:
        try:
            return _proved(source, name, rows, with_check=True)
        except InputError as error:
            cause = error.note if isinstance(error, _CannotTravel) else str(error)
    bundle = _proved(source, name, rows, with_check=False)
    bundle.notes.append(f"The check was left out, so no answer is marked as failing it. {cause}")
    return bundle
