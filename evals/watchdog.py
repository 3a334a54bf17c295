"""Naming the row, and the line, at which the user's code is stuck. It may only be slow, so nothing is stopped."""

import contextlib
import gc
import logging
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from burnish.evals.data.rows import where

log = logging.getLogger("burnish")

PATIENCE = 10.0  # seconds
_MOST_NAMED = 3  # rows for one line of code
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


@dataclass
class _Work:
    """What one thread is at: `part` is the metric or the program."""

    row: Any
    part: str
    since: float = field(default_factory=time.monotonic)
    named: bool = False


class Watchdog:
    """Warns of rows that are stuck. One thread looks at the others' stacks, for as long as any works on a row."""

    def __init__(self) -> None:
        self._work: dict[int, _Work] = {}
        self._named: list[str] = []
        self._watching = False
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def on(self, row: Any, part: str) -> Iterator[None]:
        """Watch this thread while it runs the metric or the program on a row."""
        thread = threading.get_ident()
        with self._lock:
            outer, self._work[thread] = self._work.get(thread), _Work(row, part)
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, daemon=True).start()
        try:
            yield
        finally:
            with self._lock:
                del self._work[thread]
                self._work |= {thread: outer} if outer else {}

    def _watch(self) -> None:
        while True:
            time.sleep(PATIENCE / 20)
            with self._lock:
                if not self._work:
                    self._watching = False
                    return
            self.name_stuck(PATIENCE)

    def name_stuck(self, seconds: float) -> None:
        """Warn of the rows that have been in the user's code for so long. Waiting for a model does not count."""
        with self._lock:
            now = time.monotonic()
            slow = [thread for thread, work in self._work.items() if now - work.since > seconds / 20]
            for thread, frames in _stacks(slow).items():
                work = self._work[thread]
                if any(_module(frame).startswith(("burnish.models", "dspy.clients")) for frame in frames):
                    work.since = now
                elif now - work.since > seconds and not work.named:
                    self._name(work, frames, now - work.since)

    def _name(self, work: _Work, frames: list[FrameType], seconds: float) -> None:
        own = next(filter(_is_users, frames), frames[0])
        at, work.named = f"{Path(own.f_code.co_filename).name}:{own.f_lineno}", True
        part = "check" if any(frame.f_code.co_name == "apply_check" for frame in frames) else work.part
        if self._named.count(at) < _MOST_NAMED:
            self._named.append(at)
            log.warning(
                f"{where(work.row)}: the {part} has not returned after {seconds:.0f} s, and is at {at}. "
                "If it is stuck, stop the run and mend it; finished calls are kept."
            )


def _stacks(threads: list[int]) -> dict[int, list[FrameType]]:
    """These threads' frames. Garbage is not collected meanwhile: under Python 3.11 that could free one of them."""
    if not threads:
        return {}
    collecting = gc.isenabled()
    gc.disable()
    try:
        tops = sys._current_frames()
        return {thread: [frame for frame, _ in traceback.walk_stack(tops[thread])] for thread in threads}
    finally:
        if collecting:
            gc.enable()


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_users(frame: FrameType) -> bool:
    return not (_module(frame).startswith("burnish.") or frame.f_code.co_filename.startswith((*_LIBRARIES, "<frozen")))
