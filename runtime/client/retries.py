"""When to try again, when a request has failed for good, and when the server has. One policy for every caller."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.failed_rows import FAILED_ROWS, FailedRows, too_many
from burnish.runtime.client.faults import Rejected, Transient
from burnish.runtime.client.thinking import FIRST_ROOM, MOST_ROOM, Attempt, room_for
from burnish.runtime.errors import ModelError, Outage, warn_user
from burnish.runtime.messages import Reply, Request

MOST_ATTEMPTS = 20
_BAD_LUCK = 1e-5  # how often a flaky server may get a sound request counted as failed

SendAttempt = Callable[[Attempt], Reply]


class Retries:
    """The tries of one model's requests. `patience` is how long, in seconds, it may fail without any success.

    A request has failed for good once the server has answered another after each of its last two tries.
    Where no other is under way, a small one is sent to find out.
    Without `counts_rows`, no request is remembered, and no number of failed ones stops the rest.
    """

    def __init__(
        self,
        name: str,
        adapted: Adaptations,
        patience: float,
        wait: Callable[[float], None] = time.sleep,
        *,
        counts_rows: bool = True,
    ) -> None:
        self._name, self._adapted, self._patience, self._wait = name, adapted, patience, wait
        self._rows, self._counts_rows = FailedRows(), counts_rows
        self._last_success = self._up_at = self._probed_at = 0.0  # `_up_at` is when the latest success was sent
        self._probe_error: Exception | None = None
        self._flukes: deque[bool] = deque(maxlen=50)  # of the latest tries that ended well, which had failed
        self._told: set[object] = set()
        self._probing = threading.Lock()

    def ask(self, request: Request, send: SendAttempt) -> Reply:
        """The reply, which may be a failed one. Raises Outage or ModelError if the fault is not the request's."""
        attempt = Attempt(request, self._adapted.thinking_room)
        reply = self._persist(attempt, send)
        while attempt.wants_more_room(reply):
            known = self._adapted.thinking_room
            room = max(MOST_ROOM if attempt.room else FIRST_ROOM, known)
            attempt = Attempt(request, room, untried=room > known)
            roomier = self._persist(attempt, send)
            if attempt.overreached(roomier):
                break
            reply = roomier
        if attempt.room and reply.usage.thinking and not reply.problem:
            self._adapted.thinking_room = max(self._adapted.thinking_room, attempt.room)
            self._tell("room", f"{self._name} thinks before it answers, so it gets tokens for that beyond each cap.")
        return reply

    def count(self, request: Request, reply: Reply, *, stored: bool = False) -> None:
        """Take note of a reply. Raises ModelError at a new failed row that is one too many."""
        if self._adapted.thinking_room and not reply.problem:
            self._adapted.thinking_room = max(self._adapted.thinking_room, room_for(reply.usage.thinking))
        failed, asked = self._rows.count(request, reply) if self._counts_rows else (0, 0)
        if too_many(failed, asked) and not stored:
            raise ModelError(
                f"{failed} of {asked} rows failed on every try, too many to go on. {reply.cause}. "
                "Mend those rows or the server, and run the same command again."
            )
        if 0 < failed <= FAILED_ROWS:
            row = repr(request.messages[-1]["content"][:80])
            self._tell(row, f"The row {row} fails on every try while others succeed. {reply.cause}.")
        elif reply.cause and reply.problem != "failed":
            self._tell(reply.problem, f"{reply.cause}.")

    def _tell(self, subject: object, message: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            warn_user(message)

    def _persist(self, attempt: Attempt, send: SendAttempt) -> Reply:
        tries = suspect = confirmed = 0
        first = 0.0
        while True:
            try:
                reply = self._send(attempt, send)
            except (Transient, Rejected) as raised:
                error, now = raised, time.monotonic()
            else:
                self._flukes.extend([True] * suspect + [False])
                return reply
            tries, suspect, first = tries + 1, suspect + error.suspect, first or now
            silent = tries > 2 and now - max(first, self._last_success) > self._patience
            needed = self._tries_for(attempt.request, error)
            ripe = error.suspect and (suspect >= needed - 1 or silent)
            confirmed = confirmed + 1 if ripe and self._is_up(now, attempt.request, error, send) else 0
            if suspect >= needed and confirmed >= min(needed, 2):
                return Reply(problem="failed", cause=error.cause)
            if tries >= MOST_ATTEMPTS or (silent and not confirmed):
                raise Outage(f"{error.cause}. Gave up after {tries} tries; run the same command to resume.")
            self._wait(error.delay(tries) if isinstance(error, Transient) else 0.1 * tries)

    def _send(self, attempt: Attempt, send: SendAttempt) -> Reply:
        sent_at = time.monotonic()
        reply = send(attempt)
        self._last_success, self._up_at = time.monotonic(), max(self._up_at, sent_at)
        return reply

    def _tries_for(self, request: Request, error: Transient | Rejected) -> int:
        """So many failed tries that bad luck does not explain them, given how often a retry has helped."""
        if self._rows.holds_one(request):
            return 1
        recent = self._flukes.copy()
        luck = sum(recent) / (len(recent) + 1)
        least = 2 if isinstance(error, Rejected) else 3 if error.status in (408, 504, 524) else 6  # stalls are slow
        return next((tries for tries in range(least, MOST_ATTEMPTS) if luck**tries < _BAD_LUCK), MOST_ATTEMPTS + 1)

    def _is_up(self, since: float, request: Request, error: Transient | Rejected, send: SendAttempt) -> bool:
        """Whether the server answers a request sent after `since`."""
        self._wait(0.05)
        with self._probing:
            if max(self._up_at, self._probed_at) < since:
                system = [message for message in request.messages if message["role"] == "system"]
                probe = self._rows.sound or replace(request, messages=[*system, {"role": "user", "content": "Hello."}])
                self._probed_at, self._probe_error = time.monotonic(), None
                try:
                    self._send(Attempt(replace(probe, max_tokens=min(probe.max_tokens, 16)), probe=True), send)
                except (Transient, Rejected) as raised:
                    self._probe_error = raised
            if self._up_at < since and isinstance(error, Rejected) and isinstance(self._probe_error, Rejected):
                raise ModelError(str(error))
        return self._up_at >= since
