"""The way from a request to a backend: cached, budgeted, paced, retried and priced."""

import contextlib
import math
import secrets
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

from burnish.models.ledger import Ledger, describe_call, shares_key
from burnish.models.model_changes import ModelWatch
from burnish.models.pacing import Slots, Spacing
from burnish.models.prices import Price, most_input_tokens, steady_usage
from burnish.models.providers import Remote
from burnish.models.spend import Spend
from burnish.runtime.client.faults import Rejected, RetryableError
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.client.retries import Retries
from burnish.runtime.client.room import FIRST_CAP, PaddedRequest, cut_to, room_after
from burnish.runtime.errors import BurnishError, ModelError, Outage, Paused, warn_user
from burnish.runtime.messages import Reply, Request, require_sendable

_FAILURE_HOLDS = 10.0  # seconds in which waiting calls share a fatal error instead of each meeting it
_USUAL_FLOOR = 16  # a cap may be raised to this before any floor is known


class Backend(Protocol):
    def identity(self) -> str:
        """What tells this model's replies from any other's: endpoint, name, weights. Never a key."""

    def complete(self, request: Request) -> Reply:
        """One try; raises RetryableError or ModelError."""


@dataclass(frozen=True)
class _Entry:
    """A place on the ledger, and the request as it is stored there. One that `is_shared` holds FIRST_CAP tokens."""

    key: str
    text: str = ""
    is_shared: bool = False

    def holds(self, reply: Reply) -> bool:
        return not (self.is_shared and (reply.cut_off or reply.usage.output - reply.usage.thinking > FIRST_CAP + 1))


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
        self._quirks = remote.client.quirks if remote else Quirks()
        name = remote.client.name if remote else "The model"
        self._retries = Retries(name, self._quirks, self.patience, self._wait, counts_rows=self.ledger.remembers)
        self._overrun, self._markup = 0, 1.0  # the most that the server has written past a cap, and billed over a price
        self._failure: tuple[float, BurnishError] | None = None
        self._noted: Quirks | None = None

    @cached_property
    def identity(self) -> str:
        return self.backend.identity()

    @cached_property
    def _watch(self) -> ModelWatch | None:
        """The embedded engine needs none, since its identity is its weights."""
        if not (self._remote and self.ledger.lasting):
            return None
        watch: ModelWatch = self.ledger.watches.setdefault(self.identity, ModelWatch(self.ledger, self.identity))
        return watch

    def ask(self, request: Request) -> Reply:
        """The reply. Its cost is that of a query in steady traffic, except in a server, where it is the bill."""
        require_sendable(request)
        if not self.ledger.remembers:
            return self._once(_Entry(secrets.token_hex(32)), request)
        if self._watch and self._watch.paused:
            raise Paused(self._watch.paused)
        if shares_key(request):
            entry = _Entry(*describe_call(self.identity, replace(request, max_tokens=FIRST_CAP)), is_shared=True)
            if not (reply := self._once(entry, request)).cut_off:
                return self._steady(request, reply)
        return self._steady(request, self._once(_Entry(*describe_call(self.identity, request)), request))

    def _billed(self, reply: Reply) -> Reply:
        usd = reply.stated_usd
        if usd is None and self.price:
            usd = self.price.of_usage(reply.usage, reply.tier)
        return reply if usd == reply.usage.usd else replace(reply, usage=replace(reply.usage, usd=usd))

    def _steady(self, request: Request, reply: Reply) -> Reply:
        price, usage = self.price, reply.usage
        if price is None or not (usage.input >= price.least_cached or usage.cached_input or usage.cache_write):
            return self._billed(reply)
        steady = steady_usage(request, usage, price.least_cached, self._quirks.cache_mark)
        return replace(reply, usage=replace(steady, usd=price.of_usage(steady, reply.tier) * self._markup_of(reply)))

    def _markup_of(self, reply: Reply) -> float:
        """How many times its price the server says that a reply cost."""
        listed = self.price and reply.stated_usd is not None and self.price.of_usage(reply.usage, reply.tier)
        return (reply.stated_usd or 0.0) / listed if listed else 1.0

    def _wait(self, seconds: float) -> None:
        if self.ledger.stopping.wait(seconds) if seconds > 0 else self.ledger.stopping.is_set():
            raise Paused("Stopped. Run the same command again to resume.")

    def _worst(self, request: Request, written: int, markup: float = 1.0) -> Spend:
        read = most_input_tokens(request)
        return Spend(1, read + written, markup * self.price.at_most(read, written) if self.price else 0.0)

    def _once(self, entry: _Entry, request: Request) -> Reply:
        return self.ledger.once(entry.key, lambda: self._billed(self._obtain(entry, request)))

    def _obtain(self, entry: _Entry, request: Request) -> Reply:
        self.ledger.expect(self._worst(request, PaddedRequest(request).most_written + 1))
        reply = self.ledger.find(entry.key)
        if isinstance(reply, Reply) and self._watch and not self._watch.is_current(reply):
            self.ledger.set_aside(entry.key, reply)
            reply = False
        if isinstance(reply, Reply):
            self._retries.count(request, reply, stored=True)
        else:
            reply = self._ask_anew(entry, request)
        self._markup = max(self._markup, self._markup_of(reply))
        if room := room_after(request, reply):
            self.ledger.expect(self._worst(request, PaddedRequest(request, room).most_written + 1))
        return reply

    def _ask_anew(self, entry: _Entry, request: Request) -> Reply:
        def send(padded: PaddedRequest) -> Reply:
            return self._send(_Entry(secrets.token_hex(32)) if padded.probe else entry, padded)

        cap, free = self.ledger.cap, self.price and not self.price.at_most(1, 1)
        self._keep_address()
        try:
            reply = self._retries.ask(request, send, bounded=min(cap.tokens, math.inf if free else cap.usd) < math.inf)
        except (ModelError, Outage) as error:
            self._hold(error)
            raise
        self._retries.count(request, reply)
        if self._watch:
            self._watch.check(request, reply, lambda earlier: self._retries.probe(earlier, send))
        if not entry.holds(reply):
            # The whole reply has a key of its own. The shared one gets what that cap would have left of it.
            self.ledger.store(*describe_call(self.identity, request), self.identity, reply)
            usage = replace(reply.usage, output=min(reply.usage.output, reply.usage.thinking + FIRST_CAP))
            share = (usage.output - usage.thinking) / max(reply.usage.output - usage.thinking, 1)
            reply = replace(cut_to(share, reply), usage=usage, stated_usd=None)
        if reply.problem == "failed" or reply.cut_off:  # no one call may have left it there
            self.ledger.store(entry.key, entry.text, self.identity, reply)
        self._keep_address()
        return reply

    def _keep_address(self) -> None:
        """Start from what the ledger knows of the model, and add to it what the client learns."""
        if self._remote is None or self._quirks == self._noted:
            return
        known = self._noted is None and self.ledger.address_of(self.identity)
        if known and known.base_url == self._remote.client.address.base_url:
            self._quirks.adopt(Quirks(**known.quirks))
        self._noted = replace(self._quirks)
        self.ledger.note(self.identity, vars(self._remote.learned_address()))

    def _hold(self, error: BurnishError) -> None:
        if self.ledger.remembers and not (self._failure and self._failure[1] is error):
            self._failure = (time.monotonic(), error)

    def _send(self, entry: _Entry, padded: PaddedRequest) -> Reply:
        polls = 0
        while not (reply := self._call(entry, padded)):
            # Another worker has this call, or calls in flight hold the budget that it needs.
            while True:
                polls += 1
                self._wait(min(0.02 * polls, 0.2))
                if polls % 10 == 0:
                    self.ledger.take_over()
                if isinstance(found := self.ledger.find(entry.key), Reply):
                    return found
                if not found:
                    break
        return reply

    def _call(self, entry: _Entry, padded: PaddedRequest) -> Reply | None:
        """One call, paced and paid for. None if it could not be reserved yet."""
        with contextlib.ExitStack() as held:
            held.enter_context(self.server_slots)
            self._wait(self.spacing.take_turn())
            held.enter_context(self.slots)
            if self._failure and time.monotonic() - self._failure[0] < _FAILURE_HOLDS:
                raise self._failure[1]
            self._wait(0)
            sent = padded.sent
            added = self._remote.client.added_tokens(sent) if self._remote else 0
            most = max(padded.most_written, self._quirks.least_cap, _USUAL_FLOOR) + added + 1
            worst = self._worst(sent, max(most, 2 * self._overrun), self._markup)
            if not self.ledger.reserve(entry.key, self.identity, entry.text, worst):
                return None
            try:
                reply = self._billed(padded.answer(self.backend.complete(sent)))
            except BaseException as error:
                self._pay_for_failure(entry, worst, error)
                raise
            if sent.cap and reply.usage.output > most:
                self._note_overrun(sent.cap, int(reply.usage.output))
            self.ledger.settle(entry.key, worst, reply, keep=padded.settles(reply) and entry.holds(reply))
        self.server_slots.succeeded()
        return reply

    def _pay_for_failure(self, entry: _Entry, worst: Spend, error: BaseException) -> None:
        billed = not isinstance(error, Exception)
        if isinstance(error, BurnishError) and not isinstance(error, Rejected):
            self._hold(error)
        if isinstance(error, RetryableError):
            if error.status == 429:
                self.server_slots.throttled()
            if error.reply:
                return self.ledger.settle(entry.key, worst, self._billed(error.reply), keep=False)
            # A server outlives many gateway timeouts, and charging for each would use up its cap with nothing bought.
            billed = error.billed and (self.ledger.remembers or error.status not in (504, 524))
        return self.ledger.release(entry.key, worst, billed=billed)

    def _note_overrun(self, cap: int, written: int) -> None:
        if not self._overrun:
            warn_user(
                f"The server ignores the token cap (it wrote {written} tokens for a cap of {cap}). "
                "Replies are billed in full, so only budget.calls is sure to hold."
            )
        self._overrun = max(self._overrun, written)
