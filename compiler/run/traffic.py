"""The log that `burnish serve --log` writes: a file of rows, each a query's inputs and the record of its answer."""

import hashlib
import json
import logging
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from burnish.evals.readers import Table
from burnish.models.roles import name_of
from burnish.programs.saved import SavedProgram
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.results import FAILED_CHECK
from burnish.task.schema import Task

log = logging.getLogger("burnish")

# All but the inputs lies under one key, so that a program's own answer is never read as a label.
RECORD = "_burnish"


class Record(pydantic.BaseModel):
    """What became of one query. It has `outputs`, or the code of an `error`. `program` is from `program_id`."""

    format: int = formats.RUN
    id: str
    time: pydantic.AwareDatetime
    program: str
    seconds: float
    outputs: dict[str, Any] | None = None
    error: str | None = None
    stopped: str | None = None
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    rules: list[bool | None] = []  # whether the answer passed each of the task's

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def replied(self) -> bool:
        """An unreadable or withheld reply is the program's own failure. Any other error says nothing of its quality."""
        return self.error in (None, "unreadable_reply", "broken_rule")

    @property
    def passed(self) -> bool:
        return self.outputs is not None and FAILED_CHECK not in self.outputs


def program_id(saved: SavedProgram, task: Task) -> str:
    """It changes with the program, and with the models that it runs on."""
    described = saved.model_dump(mode="json", exclude={"format", "evidence"}, exclude_defaults=True)
    models = [name_of(task.model_for(name)) for name in saved.model_names()]
    return hashlib.sha256(json.dumps([described, *models], sort_keys=True).encode()).hexdigest()[:12]


class TrafficLog:
    """Appends whole lines. The file is opened for each, so that it can be rotated by moving it."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._failing = path, threading.Lock(), False
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as stream:
                is_log = f'"{RECORD}"'.encode() in stream.readline()
                stream.seek(-1, os.SEEK_END)
                ending = b"" if stream.read() == b"\n" else b"\n"
            if not is_log:
                raise InputError(f"{path} exists, and is not a log of burnish serve. Give --log a new file.")
        else:
            ending = b""
        self._append(ending)

    def write(self, inputs: Mapping[str, Any], record: Record) -> None:
        """A log that cannot be written costs no user an answer."""
        line = json.dumps({**inputs, RECORD: record.model_dump(mode="json")}) + "\n"
        with self._lock:
            try:
                self._append(line.encode())
                self._failing = False
            except OSError as error:
                if not self._failing:
                    log.warning("Queries are not logged until %s can be written: %s.", self._path, error.strerror)
                self._failing = True

    def _append(self, data: bytes) -> None:
        file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)  # it holds users' text
        try:
            size = os.fstat(file).st_size
            try:
                while data:
                    data = data[os.write(file, data) :]
            except OSError:
                if self._path.is_file():
                    os.ftruncate(file, size)  # half a line would make the whole file unreadable
                raise
        finally:
            os.close(file)


def records_of(table: Table) -> list[Record] | None:
    """Each row's record, or None if the table is not a log."""
    if not all(row.get(RECORD) for row in table.rows):
        return None
    records = []
    for line, row in zip(table.lines, table.rows, strict=True):
        cell = row[RECORD]
        try:  # a log that went through a spreadsheet, to be labelled, has the record as text
            records.append(Record.model_validate_json(cell if isinstance(cell, str) else json.dumps(cell)))
        except pydantic.ValidationError:
            raise InputError(f'{table.source}:{line}: "{RECORD}" is damaged. Delete the row.') from None
        if records[-1].format > formats.RUN:
            raise InputError(f"{table.source}:{line} is from a newer release. Upgrade burnish.")
    return records
