"""Counting the looks at a task's test rows. Each one is another chance of a false `improved`."""

import contextlib
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from burnish.evals.data.splits import digest, identity
from burnish.programs.saved import read_json, write_json
from burnish.run.folder import RunFolder
from burnish.runtime.errors import InputError
from burnish.task.schema import Task

_SHARED = 0.1  # two looks are at the same rows if they share this much of the smaller set


def _hash(text: str, length: int) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:length]


def count_look(run: RunFolder, task: Task, command: str, subject: str, rows: Sequence[Any]) -> int:
    """Record a look at `rows`, and return its number. A `subject` that was seen on them before keeps its number.

    Looks are kept in the run, and beside the task's file, where its other runs find them.
    """
    keys, rows_hash = {_hash(identity(row), 10) for row in rows}, digest(rows)
    files = [run.path / "looks.json", *([task.base / f".{task.file}.looks.json"] if task.file else [])]
    stored: dict[Path, list[Any]] = {file: read_json(file).get("looks", []) if file.exists() else [] for file in files}
    seen = {look["subject"]: look for looks in stored.values() for look in looks}

    def shares_rows(look: dict[str, Any]) -> bool:
        theirs = set(look.get("keys", "").split())  # formats 1 and 2 kept only a hash of all the rows
        return look["rows"] == rows_hash or len(keys & theirs) >= _SHARED * min(len(keys), len(theirs)) > 0

    subject, number = _hash(f"{subject} {rows_hash}", 16), 1 + sum(map(shares_rows, seen.values()))
    new = {"command": command, "subject": subject, "number": number, "rows": rows_hash, "keys": " ".join(sorted(keys))}
    look = seen.get(subject, new)
    for file, looks in stored.items():
        if look not in looks:
            with contextlib.suppress(OSError, InputError):  # the task's folder may be read-only
                write_json(file, {"looks": [*looks, look]}, private=False)
    return int(look["number"])
