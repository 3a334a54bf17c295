"""Proving an export: recorded rows go through it against the ledger, and no model is called."""

import contextlib
import json
import runpy
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from burnish.exports.source import Source
from burnish.models.ledger import Ledger, describe_call
from burnish.models.metered import MeteredBackend
from burnish.models.model import Model
from burnish.models.pacing import Slots
from burnish.programs.saved import restore_program
from burnish.runtime.chat import Reply, Request
from burnish.runtime.errors import BurnishError, InputError
from burnish.task.loaded import LoadedTask

Sent = list[tuple[str, dict[str, Any]]]  # each call's model role and request


class _Recording:
    """One role's replies, read from a run's ledger without writing to it."""

    def __init__(self, source: Source, role: str, sent: Sent) -> None:
        self._source, self._role, self._sent = source, role, sent

    def identity(self) -> str:
        return self._role

    def complete(self, request: Request) -> Reply:
        self._sent.append((self._role, vars(request)))
        key, _ = describe_call(self._source.record["identities"][self._role], request)
        ledger = self._source.run.ledger
        try:
            with contextlib.closing(sqlite3.connect(f"{ledger.resolve().as_uri()}?mode=ro", uri=True)) as database:
                row = database.execute("SELECT reply FROM burnish_calls WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            raise InputError(f"Cannot read {ledger} ({error}), so no export can be verified. Restore it.") from None
        if not row or not row[0]:
            raise _differs(self._source, "it sends a request that the ledger does not hold")
        return Reply(**json.loads(row[0]))


class _Direct(MeteredBackend):
    """A backend with no cache, so that every request is seen."""

    def ask(self, request: Request) -> Reply:
        return self.backend.complete(request)


def _differs(source: Source, how: str) -> InputError:
    return InputError(
        f"The export differs from the program that was measured: {how}. Nothing was written. If program.json or the "
        f"check was edited, compile again into {source.run.path}; a check must give the same result every time."
    )


def _expect(source: Source, number: int, found: Any, recorded: Any) -> None:
    if found != recorded:
        raise _differs(source, f"on recorded row {number} it answers {found!r:.200}, not {recorded!r:.200}")


def replay_module(source: Source) -> list[Sent]:
    """The requests that the saved program makes for each recorded row, once its answers are seen to match."""
    sent: Sent = []
    with contextlib.closing(Ledger()) as unused:
        lines = {role: _Direct(_Recording(source, role, sent), unused, Slots(1)) for role in source.models()}
        check = LoadedTask(source.task).check if source.saved.needs_check else None
        lms = {role: Model(role, metered) for role, metered in lines.items()}
        program = restore_program(source.saved, str(source.run.path), lms=lms, check=check)
        requests = []
        for number, (inputs, outputs) in enumerate(source.recorded, start=1):
            _expect(source, number, program(**inputs).trajectory.outputs, outputs)
            requests.append(sent.copy())
            sent.clear()
    return requests


def replay_file(source: Source, file: Path, expected: list[Sent]) -> None:
    """Run the exported file itself, and compare its every request and answer with the module's."""
    search_path, bytecode = sys.path.copy(), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        exported = runpy.run_path(str(file))
        program, sent = exported["_PROGRAM"], Sent()
        reply_type: Callable[..., Any] = exported["Reply"]

        def send(model: str, request: Any, _: object) -> Any:
            recording = _Recording(source, model, sent)
            return reply_type(**vars(recording.complete(Request(**vars(request)))))

        program.servers.send = send
        for number, ((inputs, outputs), requests) in enumerate(zip(source.recorded, expected, strict=True), start=1):
            found = exported["run"](**inputs)
            _expect(source, number, None if "_raw" in found else found, outputs)
            if sent != requests:
                raise _differs(source, f"on recorded row {number} it sends other requests")
            sent.clear()
    except BurnishError:
        raise
    except Exception as error:
        cure = "The check must work away from its folder: keep its data in its file"
        raise InputError(
            f"The export fails ({type(error).__name__}: {error}), so nothing was written. {cure}."
        ) from None
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, bytecode
