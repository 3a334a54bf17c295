"""How fast calls may be sent: a concurrency limit that adapts, and a requests-per-minute limit."""

import threading
import time


class Slots:
    """A limit on calls in flight. A rate-limit reply halves it; successes raise it again."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._limit = float(most)
        self._busy = 0
        self._halved_at = 0.0
        self._changed = threading.Condition()

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._busy < int(self._limit))
            self._busy += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._busy -= 1
            self._changed.notify(max(int(self._limit) - self._busy, 0))

    def succeeded(self) -> None:
        with self._changed:
            self._limit = min(self._limit + 1 / self._limit, self.most)

    def throttled(self) -> None:
        with self._changed:
            # One burst brings many refusals, and counts once.
            if time.monotonic() - self._halved_at > 1:
                self._limit, self._halved_at = max(self._limit / 2, 1.0), time.monotonic()


class Spacing:
    """Spreads requests evenly, so that no minute holds more than the lowest limit that it was given."""

    def __init__(self) -> None:
        self._gap = self._next = 0.0
        self._lock = threading.Lock()

    def keep_under(self, per_minute: float | None) -> None:
        self._gap = max(self._gap, 60 / per_minute if per_minute else 0.0)

    def take_turn(self) -> float:
        """Book the next free moment, and return the seconds until it."""
        with self._lock:
            now = time.monotonic()
            turn = max(self._next, now)
            self._next = turn + self._gap
        return turn - now
