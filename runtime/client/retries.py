"""When to try again, when a request has failed for good, and when the server has. One policy for every caller."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from burnish.runtime.client.failed_rows import FAILED_ROWS, FailedRows, too_many
from burnish.runtime.client.faults import Rejected, RetryableError
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.client.room import PaddedRequest, room_after
from burnish.runtime.errors import ModelError, Outage, warn_user
from burnish.runtime.messages import Reply, Request, text_of, turn

MOST_TRIES = 20
_OUTAGE_HOLDS = 10.0  # seconds, or `patience` if that is less, in which further requests fail at once
_BAD_LUCK = 1e-5  # how often a flaky server may get a sound request counted as failed

Send = Callable[[PaddedRequest], Reply]


class Retries:
    """The tries of one model's requests. `patience` is how long, in seconds, it may fail without any success.

    A request has failed for good once the server has answered another after each of its last two tries.
    Where no other is under way, a small one is sent to find out.
    Without `counts_rows`, no request is remembered, and no number of failed ones stops the rest.
    """

    def __init__(
        self,
        name: str,
        quirks: Quirks,
        patience: float,
        wait: Callable[[float], None] = time.sleep,
        *,
        counts_rows: bool = True,
    ) -> None:
        self._name, self._quirks, self._patience, self._wait = name, quirks, patience, wait
        self._rows, self._counts_rows = FailedRows(), counts_rows
        self._last_success = self._up_at = self._probed_at = 0.0  # `_up_at` is when the latest success was sent
        self._probe_error: Exception | None = None
        self._answer_room = 0
        self._outage: tuple[float, str] | None = None  # when it was last met, and its message; a success ends it
        self._flukes: deque[bool] = deque(maxlen=50)  # of the latest tries that ended well, which had failed
        self._told: set[object] = set()
        self._probing = threading.Lock()

    def ask(self, request: Request, send: Send, *, bounded: bool = False) -> Reply:
        """The reply, which may be a failed one. Raises Outage or ModelError if the fault is not the request's.

        Under a budget a request is `bounded`: one with no cap gets one, which grows until the answer fits.
        """
        if (outage := self._outage) and time.monotonic() - outage[0] < min(self._patience, _OUTAGE_HOLDS):
            raise Outage(outage[1])
        room = max(self._quirks.thinking_room, 0 if request.cap else self._answer_room)
        padded = PaddedRequest(request, room, bounded)
        reply = self._persist(padded, send)
        while again := padded.next_try(reply, self._quirks.thinking_room):
            padded, roomier = again, self._persist(again, send)
            if padded.overreached(roomier):
                return reply
            reply = roomier
        if request.max_tokens and padded.room and reply.usage.thinking and not reply.problem:
            self._quirks.thinking_room = max(self._quirks.thinking_room, padded.room)
            self._tell("room", f"{self._name} thinks before it answers, so it gets tokens for that beyond each cap.")
        return reply

    def probe(self, request: Request, send: Send) -> Reply:
        """The opening of a new reply, which is not kept."""
        return self._persist(_as_probe(request), send)

    def count(self, request: Request, reply: Reply, *, stored: bool = False) -> None:
        """Take note of a reply. Raises ModelError at a new failed row that is one too many."""
        if not request.cap:
            self._answer_room = max(self._answer_room, room_after(request, reply))
        elif self._quirks.thinking_room:
            self._quirks.thinking_room = max(self._quirks.thinking_room, room_after(request, reply))
        failed, asked = self._rows.count(request, reply) if self._counts_rows else (0, 0)
        if too_many(failed, asked) and not stored:
            raise ModelError(
                f"{failed} of {asked} rows failed on every try, too many to go on. {reply.cause}. "
                "Mend those rows or the server, and run the same command again."
            )
        if 0 < failed <= FAILED_ROWS:
            own = [text_of(item) for item in request.messages[request.prompt_turns :] if item["role"] == "user"]
            row = repr("".join(own[:1])[:80])
            self._tell(row, f"The row {row} fails on every try while others succeed. {reply.cause}.")
        elif reply.cause and reply.problem != "failed":
            self._tell(reply.problem, f"{reply.cause}.")

    def _tell(self, subject: object, message: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            warn_user(message)

    def _persist(self, padded: PaddedRequest, send: Send) -> Reply:
        tries = suspect = confirmed = 0
        first = 0.0
        while True:
            try:
                reply = self._send(padded, send)
            except (RetryableError, Rejected) as raised:
                error, now = raised, time.monotonic()
            else:
                self._flukes.extend([True] * suspect + [False])
                return reply
            tries, suspect, first = tries + 1, suspect + error.suspect, first or now
            silent = tries > 2 and (bool(self._outage) or now - max(first, self._last_success) > self._patience)
            needed = self._tries_for(padded.request, error)
            ripe = error.suspect and (suspect >= needed - 1 or silent)
            confirmed = confirmed + 1 if ripe and self._is_up(now, padded.request, error, send) else 0
            if suspect >= needed and confirmed >= min(needed, 2):
                return Reply(problem="failed", cause=error.cause)
            if tries >= MOST_TRIES or (silent and not confirmed):
                message = f"{error.cause}. Gave up after {tries} tries; run the same command to resume."
                self._outage = (now, message) if silent else None
                raise Outage(message)
            self._wait(error.delay(tries) if isinstance(error, RetryableError) else 0.1 * tries)

    def _send(self, padded: PaddedRequest, send: Send) -> Reply:
        sent_at = time.monotonic()
        reply = send(padded)
        self._last_success, self._up_at, self._outage = time.monotonic(), max(self._up_at, sent_at), None
        return reply

    def _tries_for(self, request: Request, error: RetryableError | Rejected) -> int:
        """So many failed tries that bad luck does not explain them, given how often a retry has helped."""
        if self._rows.holds_one(request):
            return 1
        recent = self._flukes.copy()
        luck = sum(recent) / (len(recent) + 1)
        least = 2 if isinstance(error, Rejected) else 3 if error.status in (408, 504, 524) else 6  # stalls are slow
        return next((tries for tries in range(least, MOST_TRIES) if luck**tries < _BAD_LUCK), MOST_TRIES + 1)

    def _is_up(self, since: float, request: Request, error: RetryableError | Rejected, send: Send) -> bool:
        """Whether the server answers a request sent after `since`."""
        self._wait(0.05)
        with self._probing:
            if max(self._up_at, self._probed_at) < since:
                system = [message for message in request.messages if message["role"] == "system"]
                probe = self._rows.sound or replace(request, messages=[*system, turn("user", "Hello.")])
                self._probed_at, self._probe_error = time.monotonic(), None
                try:
                    self._send(_as_probe(probe), send)
                except (RetryableError, Rejected) as raised:
                    self._probe_error = raised
            if self._up_at < since and isinstance(error, Rejected) and isinstance(self._probe_error, Rejected):
                raise ModelError(str(error))
        return self._up_at >= since


def _as_probe(request: Request) -> PaddedRequest:
    return PaddedRequest(replace(request, max_tokens=min(request.cap or 16, 16)), probe=True)
