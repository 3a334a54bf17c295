"""A run's folder: its lock, its files, and its earlier results."""

import contextlib
import json
import logging
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import filelock
import pydantic

from burnish.programs.saved import SAVING, read_json, write_json
from burnish.run import task_files
from burnish.run.result import RunResult
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.task.file import validate_task
from burnish.task.schema import IN_PYTHON, Task, with_functions

log = logging.getLogger("burnish")

T = TypeVar("T", bound=pydantic.BaseModel)
_WRITERS = {"ablation": "ablate", "calibration": "calibrate", "correction": "read the sheet"}
_RESULT = ("result.json", "program.json", "candidates.json", "task.json", "trajectories.json", "report.html")


class RunFolder:
    """A result under `earlier/` opens as a run too. Its `home` is the run that holds its ledger and its code."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        full = self.path.resolve()
        is_earlier = full.parent.name == "earlier" and (full.parents[1] / "ledger.sqlite").exists()
        self.home = full.parents[1] if is_earlier else self.path
        self.ledger, self.code = self.home / "ledger.sqlite", self.home.resolve() / "code"
        self.databases = self.code / "databases"
        self.study, self.report = self.path / "study.sqlite", self.path / "report.html"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock if the process is killed."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        ours = ("task.json", "program.json", "result.json", "report.html", "ablation.csv", "ablation.md")
        if not self.ledger.exists() and (found := [name for name in ours if self.has(name)]):
            try:
                read_json(self.path / "task.json")
            except InputError:
                raise InputError(
                    f"{self.path} holds {found[0]} but is not a run. Give --out a folder of its own."
                ) from None
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.home / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another burnish is already running in {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            if self.has("result.json") and _is_newer(self.path / "result.json"):
                read_json(self.path / "result.json")
            for leftover in self.path.glob(".*.json.????????.tmp"):  # of a write that a kill cut short
                leftover.unlink()
            self._finish_saving()
            if not self.ledger.exists():
                self.ledger.touch(0o600)  # it will hold rows
            yield
        finally:
            # SQLite cannot read a file that is left in WAL mode from a read-only folder.
            with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(self.ledger, 0)) as ledger:
                ledger.execute("PRAGMA journal_mode = DELETE")
            lock.release()

    def existing(self) -> Path:
        if not self.path.is_dir():
            raise InputError(f"There is no run at {self.path}. `burnish compile TASK --out {self.path}` makes one.")
        return self.path

    def read(self, name: str) -> dict[str, Any]:
        return read_json(self.existing() / name)

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[dict[str, Any]]:
        """A stored document. If it turns out to have the wrong shape, the error names it."""
        try:
            yield self.read(name)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            for fault in error.errors()[:1] if isinstance(error, pydantic.ValidationError) else ():
                place = ".".join(map(str, fault["loc"]))
                cause = f"it lacks '{place}'" if fault["type"] == "missing" else f"{place}: {fault['msg'].lower()}"
            command = next((verb for start, verb in _WRITERS.items() if name.startswith(start)), "compile")
            raise InputError(f"{self.path / name} is damaged ({cause}). Restore it, or {command} again.") from None

    def parse(self, name: str, kind: type[T]) -> T:
        with self.reading(name) as stored:
            return kind.model_validate(stored)

    def result(self) -> RunResult:
        return self.parse("result.json", RunResult)

    def ablations(self) -> list["RunFolder"]:
        """Each ablation once. Format 1 kept its only one at the top of the run, and format 2 a copy of its latest."""
        kept = sorted(file.parent for file in self.path.glob("ablations/*/ablation.json"))
        if self.has("ablation.json") and self.path / self.read("ablation.json").get("folder", "") not in kept:
            kept.append(self.path)
        return list(map(RunFolder, kept))

    def test_answers(self) -> Any:
        """The winner's trajectories on the test rows, beside the baseline's answers."""
        return self.read("trajectories.json")["programs"][0]

    def holds(self, name: str, document: Mapping[str, Any]) -> bool:
        """Whether exactly this document is stored already."""
        with contextlib.suppress(InputError):
            return bool(read_json(self.path / name) == json.loads(json.dumps({"format": formats.RUN} | dict(document))))
        return False

    def write(self, name: str, document: Mapping[str, Any]) -> None:
        write_json(self.path / name, document)

    def save(self, documents: Mapping[str, Mapping[str, Any]]) -> None:
        """Store the documents of a result as one change, so that a kill leaves all the old ones or all the new."""
        changed = {name: document for name, document in documents.items() if not self.holds(name, document)}
        if self.has("result.json") and changed.keys() & {"program.json", "trajectories.json"}:
            self._keep_earlier()
        if changed:
            scratch = self._scratch()
            for name, document in changed.items():
                write_json(scratch / name, document)
            self.report.unlink(missing_ok=True)  # first, so that a kill cannot leave a stale one
            scratch.rename(self.path / SAVING)  # from here on, readers see the new documents
            self._finish_saving()

    def _scratch(self) -> Path:
        shutil.rmtree(scratch := self.path / ".scratch", ignore_errors=True)
        scratch.mkdir()
        return scratch

    def _keep_earlier(self) -> None:
        scratch, earlier = self._scratch(), self.path / "earlier"
        for name in _RESULT:
            if self.has(name):
                shutil.copy(self.path / name, scratch)
        earlier.mkdir(exist_ok=True)
        last = max((int(item.name) for item in earlier.iterdir() if item.name.isdecimal()), default=0)
        log.info("The earlier result is kept in %s.", scratch.rename(earlier / str(last + 1)))

    def _finish_saving(self) -> None:
        if (saving := self.path / SAVING).exists():
            for file in sorted(saving.iterdir(), key=lambda file: file.name == "result.json"):
                file.replace(self.path / file.name)
            saving.rmdir()

    def task(self) -> Task:
        """The task as it was compiled. Code that has since changed or moved comes from the run's own copy."""
        with self.reading("task.json") as record:
            described, original = dict(record["task"]), Path(record["folder"])
            project = task_files.task_folder(record, self.home.resolve())
            found = {
                file: task_files.file_with(source, file, project, self.code, original)
                for file, source in task_files.sources_of(record).items()
            }
            files = {key: found[task_files.code_file(record, key)] for key in record["code"]}
            code = {key: f"{files[key]}:{item['name']}" for key, item in record["code"].items()}
            described |= {key: code[key] for key in code.keys() & described.keys()}
            described["check"] = with_functions(described.get("check"), code)
            if "plugins" in described:
                described["plugins"] = [found[file] for file in described["plugins"]]
            if isinstance(described.get("prompt"), str):
                described["prompt"] = found[described["prompt"]]
        if described.get("metric") == IN_PYTHON:
            described["metric"] = f"{IN_PYTHON}:"
        return validate_task(described, str(self.path / "task.json"), project or original).with_copies(self.databases)


def _is_newer(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["format"] > formats.RUN)
    except (ValueError, KeyError, TypeError):
        return False
