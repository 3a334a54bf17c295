"""A run's folder: its lock, its files, and its count of looks at the test rows."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import filelock
import pydantic

from burnish.config.text_files import decode_text
from burnish.config.user_code import split_reference
from burnish.programs.saved import read_json, write_json
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.task.file import validate_task
from burnish.task.schema import IN_PYTHON, Task

T = TypeVar("T", bound=pydantic.BaseModel)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.ledger, self.study = self.path / "ledger.sqlite", self.path / "study.sqlite"
        self.report = self.path / "report.html"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system frees the lock if the process is killed."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        ours = ("task.json", "program.json", "result.json", "report.html", "ablation.csv", "ablation.md")
        if not self.ledger.exists() and (found := [name for name in ours if (self.path / name).exists()]):
            try:
                read_json(self.path / "task.json")
            except InputError:
                raise InputError(
                    f"{self.path} holds {found[0]} but is not a run. Give --out a folder of its own."
                ) from None
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another burnish is already running in {self.path}. Wait for it, or choose another --out."
            ) from None
        try:
            if (self.path / "result.json").exists() and _is_newer(self.path / "result.json"):
                read_json(self.path / "result.json")
            for leftover in self.path.glob(".*.json.????????.tmp"):  # of a write that a kill cut short
                leftover.unlink()
            yield
        finally:
            lock.release()

    def existing(self) -> Path:
        if not self.path.is_dir():
            raise InputError(f"There is no run at {self.path}. `burnish compile TASK --out {self.path}` makes one.")
        return self.path

    def read(self, name: str) -> dict[str, Any]:
        return read_json(self.existing() / name)

    def parse(self, name: str, kind: type[T]) -> T:
        """A stored result, as its type."""
        try:
            return kind.model_validate(self.read(name))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            cause = f"it lacks '{place}'" if first["type"] == "missing" else f"{place}: {first['msg'].lower()}"
            command = "ablate" if "ablation" in name else "compile"
            raise InputError(f"{self.path / name} is damaged ({cause}). Restore it, or {command} again.") from None

    def holds(self, name: str, document: Mapping[str, Any]) -> bool:
        """Whether exactly this document is stored already."""
        with contextlib.suppress(InputError):
            return bool(read_json(self.path / name) == json.loads(json.dumps({"format": formats.RUN} | dict(document))))
        return False

    def write(self, name: str, document: Mapping[str, Any]) -> None:
        write_json(self.path / name, document)

    def look_at_test(self, command: str, subject: str, rows_hash: str) -> int:
        """Record a look at test rows, and return how many different ones those rows have had."""
        looks = self.read("looks.json")["looks"] if (self.path / "looks.json").exists() else []
        look = {"command": command, "subject": subject, "rows": rows_hash}
        if look not in looks:
            self.write("looks.json", {"looks": (looks := [*looks, look])})
        return sum(item["rows"] == rows_hash for item in looks)

    def task(self) -> Task:
        """The task as it was compiled. Code that has since changed or moved comes from the run's own copy."""
        record = self.read("task.json")
        try:
            described, base = dict(record["task"]), Path(record["folder"])
            for key, code in record["code"].items():
                file, name = split_reference(described[key]) or ("", code["name"])
                described[key] = f"{self._code_file(base, file, code['source'], f'{key}.py')}:{name}"
            kept = {
                file: self._code_file(base, file, source, f"file_{number}{Path(file).suffix}")
                for number, (file, source) in enumerate(record.get("files", {}).items())
            }
            if "plugins" in described:
                described["plugins"] = [kept[file] for file in described["plugins"]]
            if isinstance(described.get("prompt"), str):
                described["prompt"] = kept[described["prompt"]]
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{self.path / 'task.json'} is damaged. Restore it, or compile again.") from None
        if described.get("metric") == IN_PYTHON:
            described["metric"] = f"{IN_PYTHON}:"
        return validate_task(described, str(self.path / "task.json"), base)

    def _code_file(self, base: Path, file: str, source: str, copy_name: str) -> str:
        if (base / file).is_file() and decode_text(base / file) == source:
            return file
        copy = self.path.resolve() / "code" / copy_name
        if not copy.exists() or decode_text(copy) != source:
            write_atomically(copy, source)
        return str(copy)


def _is_newer(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["format"] > formats.RUN)
    except (ValueError, KeyError, TypeError):
        return False
