"""Proving an export: recorded rows go through it against the ledger, and no model is called."""

import contextlib
import importlib
import runpy
import sqlite3
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dspy

from burnish.evals.evaluator import blame
from burnish.exports.source import Source
from burnish.models.ledger import find_reply, read_reply
from burnish.programs.dry_run import first_sent, stand_in
from burnish.programs.program import Program
from burnish.programs.saved import restore_program
from burnish.runtime import formats
from burnish.runtime.errors import InputError
from burnish.runtime.loop import apply_check
from burnish.runtime.messages import Reply, Request
from burnish.runtime.results import MARKS, RAW
from burnish.signatures.fields import to_typed

Sent = list[tuple[str, dict[str, Any]]]  # each call's model role and request


class Replayed(NamedTuple):
    """A recorded row, with what the saved program asks and answers for it."""

    inputs: dict[str, Any]
    outputs: dict[str, Any] | None
    requests: Sent


class Replay:
    """Answers requests from a run's ledger, which is not written to, and keeps them."""

    def __init__(self, source: Source) -> None:
        self._source, self._ledger, self._sent = source, source.run.ledger.resolve(), Sent()

    def _find(self, key: str) -> Reply | None:
        try:
            with contextlib.closing(sqlite3.connect(f"{self._ledger.as_uri()}?mode=ro", uri=True)) as database:
                row = database.execute("SELECT reply FROM burnish_calls WHERE key = ?", (key,)).fetchone()
        except sqlite3.Error as error:
            raise InputError(f"Cannot read {self._ledger} ({error}), so nothing is verified. Restore it.") from None
        return read_reply(row[0]) if row and row[0] else None

    def reply(self, role: str, request: Request) -> Reply:
        if (reply := find_reply(self._find, self._source.record["identities"][role], request)) is None:
            raise _differs(self._source, "it sends a request that the ledger does not hold")
        self._sent.append((role, vars(request)))
        return reply

    def sent(self) -> Sent:
        """The requests since this was last asked."""
        sent, self._sent = self._sent, []
        return sent


class _Differs(InputError):
    """A replay did not repeat what was measured."""


def _differs(source: Source, how: str) -> _Differs:
    cure = f"If program.json or your code was edited, compile again into {source.run.path}"
    if source.saved.validated and not source.has_validators:
        cure = "Its signature has validators, and was not defined at the top of a file. Put it there, and compile again"
    return _Differs(
        f"The export differs from the program that was measured: {how}. Nothing was written. {cure}. "
        "A check or a module must give the same result every time; for one that cannot, use burnish.load."
    )


def _expect(source: Source, number: int, found: Any, recorded: Any) -> None:
    if found != recorded:
        raise _differs(source, f"on recorded row {number} it answers {found!r:.200}, not {recorded!r:.200}")


def replay_module(source: Source) -> tuple[Program, list[Replayed]]:
    """The saved program, and the recorded rows on which it was seen to give the measured answers.

    An earlier release read some replies differently, so the rows of its runs that now go another way are left out.
    A module with tools is stopped at its first request, since a tool may act on the world.
    """
    replay, saved, wraps = Replay(source), source.saved, source.saved.module_state is not None
    prompts = [prompt for part in saved.leaves() for prompt in part.prompts.values()]
    calls_tools = saved.format >= 3  # before that, a module's tools were described in its prompt
    # A module's calls take their settings from the model, so the draft's come last.
    lms = {
        prompt.model: stand_in(
            source.address(prompt.model).model, prompt, partial(replay.reply, prompt.model), calls_tools=calls_tools
        )
        for prompt in [*prompts, *(part.prompts["draft"] for part in saved.leaves())]
    }
    program = restore_program(
        saved,
        str(source.run.path),
        lms=lms,
        check=source.loaded.check if saved.needs_check or saved.rules else None,
        signature=source.loaded.signature if wraps or source.has_validators else None,
        module=source.loaded.module if wraps else None,
    )
    rows = []
    for number, (inputs, outputs) in enumerate(source.recorded, start=1):
        given = to_typed(program.signature, inputs) if wraps else inputs
        try:
            if not program.module_tools():
                _expect(source, number, program(**given).trajectory.outputs, outputs)
            elif request := first_sent(program, program.module, given):
                replay.reply(saved.prompts["draft"].model, request)
        except _Differs:
            if saved.format == formats.RUN:
                raise
            replay.sent()
            continue
        except (Exception, SystemExit) as error:
            raise blame(error, dspy.Example(inputs).with_inputs(*inputs), "program") from error
        rows.append(Replayed(inputs, outputs, replay.sent()))
    if source.recorded and not rows:
        raise _differs(source, "it repeats no recorded row")
    return program, rows


@contextlib.contextmanager
def _only_in(folder: Path, modules: list[Path]) -> Iterator[None]:
    """The user's code runs as it will in production: in the export's folder, with the copies of its modules."""
    search_path, bytecode = sys.path.copy(), sys.dont_write_bytecode
    originals = {file.stem: sys.modules.pop(file.stem, None) for file in modules}
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        sys.path[:], sys.dont_write_bytecode = search_path, bytecode
        for name, module in originals.items():
            sys.modules.pop(name, None)
            sys.modules.update({name: module} if module else {})


def replay_file(source: Source, file: Path, expected: list[Replayed]) -> None:
    """Run the exported file itself, and compare its every request and answer with the module's."""
    replay = Replay(source)
    companions = [other for other in sorted(file.parent.glob("*.py")) if other != file]
    with _only_in(file.parent, companions):
        for companion in companions:
            runpy.run_path(str(companion))  # the export itself may go on without one that fails
        exported = runpy.run_path(str(file))
        program = exported["_PROGRAM"]

        def send(model: str, request: Any, _: object) -> Any:
            return exported["Reply"](**vars(replay.reply(model, Request(**vars(request)))))

        program.servers.send = send
        for number, (inputs, outputs, requests) in enumerate(expected, start=1):
            if program.check and outputs is not None:
                apply_check(program.check, inputs, outputs)  # likewise
            found = exported["run"](**inputs)
            answer = {name: value for name, value in found.items() if name not in MARKS}
            _expect(source, number, None if RAW in found else answer, outputs)
            if replay.sent() != requests:
                raise _differs(source, f"on recorded row {number} it sends other requests")
