"""A run's folder: its lock, its record of the task, and its count of looks at the test rows."""

import contextlib
import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from burnish.evals.splits import digest
from burnish.models.roles import name_of
from burnish.programs.saved import read_json, write_json
from burnish.runtime.errors import InputError
from burnish.runtime.files import decode_text, write_atomically
from burnish.signatures.task import Task
from burnish.signatures.task_file import validate_task
from burnish.signatures.user_code import split_reference
from burnish.slicing import slice_source
from burnish.workspace import Workspace

CODE_KEYS = ("signature", "module", "metric", "check")
IN_PYTHON = "<given in Python>"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


def _source_of(value: Any, base: Path) -> tuple[str, str] | None:
    """The text of the file behind a task's code, and the name in it. None for a lambda, a closure or an object."""
    if isinstance(value, str):
        parts = split_reference(value)
        return (decode_text(base / parts[0]), parts[1]) if parts else None
    module, name = inspect.getmodule(value), getattr(value, "__qualname__", "")
    if not getattr(module, "__file__", "").endswith(".py") or getattr(module, name, None) is not value:
        return None
    # Only what it needs: the rest may be a script that compiles.
    return slice_source(decode_text(Path(str(getattr(module, "__file__", "")))), name), name


def record_task(workspace: Workspace) -> dict[str, Any]:
    """The resolved task, with its code, data hashes and library versions. It holds no key."""
    task = workspace.task
    described = task.model_dump(exclude_unset=True, exclude={*CODE_KEYS, "models", "data"}, mode="json")
    code = {}
    for key in CODE_KEYS:
        if (value := getattr(task, key)) is not None:
            described[key] = value if isinstance(value, str) else IN_PYTHON
            if source := _source_of(value, task.base):
                code[key] = {"name": source[1], "source": source[0]}
    if workspace.schemas:
        described["schemas"] = workspace.schemas
    if workspace.metric_name:
        described["metric"] = workspace.metric_name
    places = {name: getattr(task.data, name) for name in ("path", "train", "validation", "test")}
    described["data"] = task.data.model_dump(exclude_unset=True, exclude=set(places)) | {
        name: str(place) if isinstance(place, str | Path) else IN_PYTHON
        for name, place in places.items()
        if place is not None
    }
    described["models"] = {
        role: spec.model_dump(exclude_unset=True, exclude={"model"})
        | (
            {}
            if spec.model is None
            else {"model": name_of(spec) + ("" if isinstance(spec.model, str) else f" {IN_PYTHON}")}
        )
        for role, spec in task.models.items()
    }
    data = {name: {"rows": len(rows), "hash": digest(rows)} for name, rows in workspace.splits.named().items()}
    deciding = {key: value for key, value in described.items() if key not in ("concurrency", "data")}
    return {
        "task": described,
        "folder": str(task.base),
        "code": code,
        "data": data,
        "fingerprint": _hash(json.dumps([deciding, code, data], sort_keys=True)),
        "versions": {name: version(name) for name in ("burnish", "dspy", "optuna")},
    }


def has_python_model(task: Task) -> bool:
    """Whether a stored task was compiled with a `dspy.LM`, which a run cannot hold."""
    return any(str(spec.model).endswith(IN_PYTHON) for spec in task.models.values())


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.ledger, self.study = self.path / "ledger.sqlite", self.path / "study.sqlite"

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

    def read(self, name: str) -> dict[str, Any]:
        if not self.path.is_dir():
            raise InputError(f"There is no run at {self.path}. `burnish compile TASK --out {self.path}` makes one.")
        return read_json(self.path / name)

    def holds(self, name: str, document: Mapping[str, Any]) -> bool:
        """Whether exactly this document is stored already."""
        with contextlib.suppress(InputError):
            return bool(read_json(self.path / name) == json.loads(json.dumps({"format": 1} | dict(document))))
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
                parts = split_reference(described[key])
                if not (parts and (base / parts[0]).is_file() and decode_text(base / parts[0]) == code["source"]):
                    copy = self.path.resolve() / "code" / f"{key}.py"
                    if not copy.exists() or decode_text(copy) != code["source"]:
                        write_atomically(copy, code["source"])
                    described[key] = f"{copy}:{code['name']}"
        except (KeyError, TypeError, AttributeError):
            raise InputError(f"{self.path / 'task.json'} is damaged. Restore it, or compile again.") from None
        if described.get("metric") == IN_PYTHON:
            described["metric"] = f"{IN_PYTHON}:"
        return validate_task(described, str(self.path / "task.json"), base)


def _is_newer(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["format"] > 1)
    except (ValueError, KeyError, TypeError):
        return False
