"""The way from a request to a backend: cached, budgeted, paced and retried."""

import contextlib
import logging
import secrets
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from burnish.models.ledger import Ledger, describe_call
from burnish.models.pacing import Slots, Spacing
from burnish.models.remote import Remote
from burnish.models.spend import Price, Spend, most_input_tokens
from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.faults import Rejected, Transient
from burnish.runtime.client.retries import Retries
from burnish.runtime.client.servers import Address
from burnish.runtime.client.thinking import Attempt, room_for
from burnish.runtime.errors import BurnishError, ModelError, Outage, Paused
from burnish.runtime.messages import Reply, Request

log = logging.getLogger("burnish")

_FAILURE_HOLDS = 10.0  # seconds in which waiting calls share a fatal error instead of each meeting it
_USUAL_FLOOR = 16  # a cap may be raised to this before any floor is known


class Backend(Protocol):
    def identity(self) -> str:
        """What tells this model's replies from any other's: endpoint, name, weights. Never a key."""

    def complete(self, request: Request) -> Reply:
        """One attempt; raises Transient or ModelError."""


@dataclass
class MeteredBackend:
    """`slots` bounds the calls of all models, and `server_slots` those to this one's server.

    `patience` is how long, in seconds, it may fail without any success.
    """

    backend: Backend
    ledger: Ledger
    slots: Slots
    price: Price | None = None
    spacing: Spacing = field(default_factory=Spacing)
    patience: float = 30.0
    server_slots: Slots = field(default_factory=lambda: Slots(1 << 20))

    def __post_init__(self) -> None:
        self._remote = remote = self.backend if isinstance(self.backend, Remote) else None
        self._adapted = remote.client.adapted if remote else Adaptations()
        name = remote.client.name if remote else "The model"
        self._retries = Retries(name, self._adapted, self.patience, self._wait, counts_rows=self.ledger.remembers)
        self._overrun = 0
        self._failure: tuple[float, BurnishError] | None = None
        self._noted: Address | None = None

    @cached_property
    def identity(self) -> str:
        return self.backend.identity()

    def ask(self, request: Request) -> Reply:
        key, stored = describe_call(self.identity, request) if self.ledger.remembers else (secrets.token_hex(32), "")
        return self._priced(self.ledger.once(key, lambda: self._obtain(key, stored, request)))

    def _priced(self, reply: Reply) -> Reply:
        usd = self.price.of(reply.usage.input, reply.usage.output) if self.price else None
        return reply if usd == reply.usage.usd else replace(reply, usage=replace(reply.usage, usd=usd))

    def _wait(self, seconds: float) -> None:
        if self.ledger.stopping.wait(seconds) if seconds > 0 else self.ledger.stopping.is_set():
            raise Paused("Stopped. Run the same command again to resume.")

    def _worst(self, request: Request, written: int) -> Spend:
        read = most_input_tokens(request)
        return Spend(1, read + written, self.price.at_most(read, written) if self.price else 0.0)

    def _obtain(self, key: str, stored: str, request: Request) -> Reply:
        self.ledger.expect(self._worst(request, request.max_tokens + 1))
        if isinstance(reply := self.ledger.find(key), Reply):
            self._retries.count(request, reply, stored=True)
        else:
            reply = self._ask_anew(key, stored, request)
        if reply.usage.thinking and not reply.problem:
            self.ledger.expect(self._worst(request, request.max_tokens + 1 + room_for(reply.usage.thinking)))
        return reply

    def _ask_anew(self, key: str, stored: str, request: Request) -> Reply:
        self._keep_address()
        try:
            reply = self._retries.ask(request, lambda attempt: self._send(key, stored, attempt))
        except (ModelError, Outage) as error:
            self._hold(error)
            raise
        self._retries.count(request, reply)
        if reply.problem == "failed" or reply.usage.thinking:  # these may be the outcome of several calls
            self.ledger.store(key, self.identity, stored, reply)
        self._keep_address()
        return reply

    def _keep_address(self) -> None:
        """Start from what the ledger knows of the model, and add to it what the client learns."""
        if self._remote is None:
            return
        known = self._noted is None and self.ledger.address_of(self.identity)
        if known and known.base_url == self._remote.address.base_url:
            self._adapted.adopt(Adaptations(**known.adapted))
        if (address := self._remote.learned_address()) != self._noted:
            self._noted = address
            self.ledger.note_address(self.identity, address)

    def _hold(self, error: BurnishError) -> None:
        if self.ledger.remembers and not (self._failure and self._failure[1] is error):
            self._failure = (time.monotonic(), error)

    def _send(self, key: str, stored: str, attempt: Attempt) -> Reply:
        key, polls = secrets.token_hex(32) if attempt.probe else key, 0
        while not (reply := self._call(key, stored, attempt)):
            # Another worker has this call, or calls in flight hold the budget that it needs.
            while True:
                polls += 1
                self._wait(min(0.02 * polls, 0.2))
                if polls % 10 == 0:
                    self.ledger.take_over()
                if isinstance(found := self.ledger.find(key), Reply):
                    return found
                if not found:
                    break
        return reply

    def _call(self, key: str, stored: str, attempt: Attempt) -> Reply | None:
        """One call, paced and paid for. None if it could not be reserved yet."""
        with contextlib.ExitStack() as held:
            held.enter_context(self.server_slots)
            self._wait(self.spacing.take_turn())
            held.enter_context(self.slots)
            if self._failure and time.monotonic() - self._failure[0] < _FAILURE_HOLDS:
                raise self._failure[1]
            self._wait(0)
            sent = attempt.sent
            worst = self._worst(sent, max(self._most_written(sent), 2 * self._overrun))
            if not self.ledger.reserve(key, self.identity, stored, worst):
                return None
            try:
                reply = self._priced(attempt.answer(self.backend.complete(sent)))
            except BaseException as error:
                billed = error.billed if isinstance(error, Transient) else not isinstance(error, Exception)
                if isinstance(error, BurnishError) and not isinstance(error, Rejected):
                    self._hold(error)
                if isinstance(error, Transient) and error.status == 429:
                    self.server_slots.throttled()
                self.ledger.release(key, worst, billed=billed)
                raise
            self._note_overrun(sent, reply)
            self.ledger.settle(key, worst, reply, keep=attempt.settles(reply))
        self.server_slots.succeeded()
        return reply

    def _most_written(self, request: Request) -> int:
        added = self._remote.added_tokens if self._remote else 0
        return max(request.max_tokens, self._adapted.least_cap, _USUAL_FLOOR) + added + 1

    def _note_overrun(self, request: Request, reply: Reply) -> None:
        if reply.usage.output > self._most_written(request):
            if not self._overrun:
                log.warning(
                    "The server ignores the token cap (it wrote %d tokens for a cap of %d). "
                    "Replies are billed in full, so only budget.calls is sure to hold.",
                    *(reply.usage.output, request.max_tokens),
                )
            self._overrun = max(self._overrun, int(reply.usage.output))
