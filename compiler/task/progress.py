"""Progress on standard error: one live line on a terminal, a line for each stage elsewhere."""

import sys
import threading
import time
from collections import deque

from burnish.models.ledger import Ledger
from burnish.models.spend import Spent


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """Silent unless `show` is set."""

    def __init__(self, *, show: bool = False) -> None:
        self._stream = sys.stderr if show else None
        self._live = show and sys.stderr.isatty()
        self._pause = 0.2 if self._live else 10
        self._later, self._queries = 0.0, 0
        self._shown = time.monotonic()
        self._recent = deque([(self._shown, 0)])
        self._lock, self._updating = threading.Lock(), threading.Lock()

    def stage(self, text: str, later: float = 0) -> None:
        """Start a stage. `later` is about how many queries will follow it, for the time left."""
        self._later = later
        self._write(text)

    def note(self, text: str) -> None:
        """Say how far a stage is, unless that was said a moment ago."""
        if time.monotonic() - self._shown >= self._pause:
            self._shown = time.monotonic()
            self._write(text, detail=True)

    def advance(self, done: int, total: int, ledger: Ledger) -> None:
        now = time.monotonic()
        self._queries += 1
        if self._stream is None or now - self._shown < self._pause:
            return
        # One thread at a time, or an older total could be written after a newer one.
        if self._updating.acquire(blocking=False):
            try:
                self._shown = now
                self._update(done, total, ledger.spent(), now)
            finally:
                self._updating.release()

    def _update(self, done: int, total: int, spent: Spent, now: float) -> None:
        # Only the last minute sets the pace: a resumed run begins with calls that the ledger answers at once.
        while len(self._recent) > 1 and now - self._recent[1][0] > 60:
            self._recent.popleft()
        since, before = self._recent[0]
        self._recent.append((now, self._queries))
        seconds = (now - since) / max(self._queries - before, 1) * (total - done + self._later)
        # The first few queries wait for a model to load, and say little about the pace.
        left = f" | about {duration(seconds)} left" if self._queries > 20 else ""
        dollars = f", ${spent['usd']:.2f}" if spent["usd"] else ""
        self._write(
            f"{done}/{total} | spent {spent['calls']:,} calls, {spent['tokens']:,} tokens{dollars}{left}",
            detail=True,
        )

    def _write(self, text: str, *, detail: bool = False) -> None:
        if self._stream is None:
            return
        with self._lock:
            if self._live:
                self._stream.write(f"\r\x1b[K  {text}\r" if detail else f"\r\x1b[K{text}\n")
            else:
                self._stream.write(f"  {text}\n" if detail else f"{text}\n")
            self._stream.flush()
