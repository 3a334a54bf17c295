"""A model whose every call goes through the ledger: cached, budgeted, paced and retried."""

import logging
import time
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import dspy
from dspy.utils.callback import with_callbacks

from burnish.models.ledger import Ledger, describe_call
from burnish.models.pacing import Slots, Spacing
from burnish.models.providers import cuts_on_purpose, from_dspy, to_dspy
from burnish.models.spend import Price, Spend, most_input_tokens
from burnish.runtime.chat import Reply, Request
from burnish.runtime.endpoint import Transient
from burnish.runtime.errors import BurnishError, InputError, Outage, Paused
from burnish.runtime.threads import in_thread

log = logging.getLogger("burnish")

MOST_ATTEMPTS = 20
DEFAULT_MAX_TOKENS = 512
_FAILURE_HOLDS = 10.0  # seconds in which waiting calls share a fatal error instead of each meeting it


class Backend(Protocol):
    def identity(self) -> str:
        """What tells this model's replies from any other's: endpoint, name, weights. Never a key."""

    def complete(self, request: Request) -> Reply:
        """One attempt; raises Transient or ModelError."""


@dataclass
class MeteredBackend:
    """The way to one backend. `patience` is how long, in seconds, it may fail without any success."""

    backend: Backend
    ledger: Ledger
    slots: Slots
    price: Price | None = None
    spacing: Spacing = field(default_factory=lambda: Spacing(None))
    patience: float = 30.0
    _last_success: float = 0.0
    _overrun: int = 0
    _failure: tuple[float, BurnishError] | None = None

    @cached_property
    def identity(self) -> str:
        return self.backend.identity()

    def ask(self, request: Request) -> Reply:
        key, stored = describe_call(self.identity, request)
        return self._priced(self.ledger.once(key, lambda: self._obtain(key, stored, request)))

    def _priced(self, reply: Reply) -> Reply:
        usd = self.price.of(reply.input_tokens, reply.output_tokens) if self.price else None
        return reply if usd == reply.usd else replace(reply, usd=usd)

    def _wait(self, seconds: float) -> None:
        if self.ledger.stopping.wait(seconds) if seconds > 0 else self.ledger.stopping.is_set():
            raise Paused("Stopped. Run the same command again to resume.")

    def _obtain(self, key: str, stored: str, request: Request) -> Reply:
        failures: list[float] = []
        polls = 0
        self.ledger.expect(self._worst(request, 0))
        while not isinstance(found := self.ledger.find(key), Reply):
            try:
                if not found and (reply := self._attempt(key, stored, request)):
                    return reply
            except Transient as error:
                failures.append(time.monotonic())
                if error.status == 429:
                    self.slots.throttled()
                silent = failures[-1] - max(failures[0], self._last_success)
                if len(failures) >= MOST_ATTEMPTS or (len(failures) > 2 and silent > self.patience):
                    outage = Outage(f"{error}. Gave up after {len(failures)} tries; run the same command to resume.")
                    self._failure = (time.monotonic(), outage)
                    raise outage from None
                log.debug("Retrying: %s", error)
                self._wait(error.delay(len(failures)))
                continue
            # Another worker has this call, or calls in flight hold the budget that it needs.
            polls += 1
            self._wait(min(0.02 * polls, 0.2))
            if polls % 10 == 0:
                self.ledger.take_over()
        return found

    def _worst(self, request: Request, overrun: int) -> Spend:
        read, written = most_input_tokens(request), max(request.max_tokens + 1, 2 * overrun)
        return Spend(1, read + written, self.price.of(read, written) if self.price else 0.0)

    def _attempt(self, key: str, stored: str, request: Request) -> Reply | None:
        with self.slots:
            if self._failure and time.monotonic() - self._failure[0] < _FAILURE_HOLDS:
                raise self._failure[1]
            self._wait(self.spacing.take_turn())
            worst = self._worst(request, self._overrun)
            if not self.ledger.reserve(key, self.identity, stored, worst):
                return None
            try:
                reply = self._priced(self.backend.complete(request))
            except BaseException as error:
                billed = error.billed if isinstance(error, Transient) else not isinstance(error, Exception)
                if isinstance(error, BurnishError):
                    self._failure = (time.monotonic(), error)
                self.ledger.release(key, worst, billed=billed)
                raise
            if reply.output_tokens > request.max_tokens + 1:
                if not self._overrun:
                    log.warning(
                        "The server ignores the token cap (it wrote %d tokens for a cap of %d). "
                        "Replies are billed in full, so only budget.calls is sure to hold.",
                        *(reply.output_tokens, request.max_tokens),
                    )
                self._overrun = max(self._overrun, reply.output_tokens)
            self.ledger.settle(key, worst, reply)
        self._last_success = time.monotonic()
        self.slots.succeeded()
        return reply


@dataclass
class _Engine:
    """Serves DSPy's own requests, as GEPA, MIPROv2 and ReAct make them, from the ledger."""

    metered: MeteredBackend
    supports_response_schema = True
    supported_params = ("response_format",)

    def complete(self, request: Any) -> Any:
        from dspy.clients.lm15_boundary import request_kwargs

        messages = request_kwargs(request, "chat")["messages"]
        for message in messages:
            if isinstance(parts := message["content"], list):
                if any(part["type"] != "text" for part in parts):
                    raise InputError("burnish sends text only; this module sent an image, a sound or a file.")
                message["content"] = "".join(part["text"] for part in parts)
        config = request.config
        sample = config.seed or 0
        cap, schema = config.max_tokens or DEFAULT_MAX_TOKENS, (config.response_format or {}).get("schema")
        reply = self.metered.ask(Request(messages, cap, config.temperature or 0.0, sample, schema))
        if reply.problem == "overflow":
            raise dspy.ContextWindowExceededError(model=request.model)
        usage = dspy.lm15.Usage(reply.input_tokens, reply.output_tokens)
        message = dspy.lm15.Message.assistant(reply.text or " ")
        reason = "length" if reply.cut_off else "stop"
        return dspy.lm15.Response(None, request.model, message, reason, usage, provider_data={"usd": reply.usd})


class Model(dspy.BaseLM):
    """A `dspy.BaseLM` on a ledger. Copies share the ledger, and saved state leaves the model out."""

    def __init__(
        self, name: str, metered: MeteredBackend, *, max_tokens: int | None = None, temperature: float = 0.0
    ) -> None:
        super().__init__(name, "chat", temperature, max_tokens, cache=False, num_retries=0, engine=_Engine(metered))
        self.metered = metered
        self.wrapped: Any = None

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        # DSPy asks for another draw of the same request by its rollout id.
        rollout = options.get("rollout_id", self.kwargs.get("rollout_id"))
        draw = zlib.crc32(str(rollout).encode()) >> 2 if rollout else 0
        if isinstance(prompt, Request):
            return self._ask(replace(prompt, sample=prompt.sample + draw) if draw else prompt)
        with dspy.context(disable_history=True), cuts_on_purpose():
            return super().__call__(prompt, **({"seed": draw} if draw else {}) | options)

    @with_callbacks
    def _ask(self, request: Request) -> Reply:
        reply = self.metered.ask(request)
        if tracker := dspy.settings.usage_tracker:
            tracker.add_usage(
                self.model, {"prompt_tokens": reply.input_tokens, "completion_tokens": reply.output_tokens}
            )
        return reply

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        return await in_thread(lambda: self(prompt, **options))

    def __deepcopy__(self, _: object) -> "Model":
        return self

    def dump_state(self) -> None:
        return None


def max_tokens_of(lm: Any) -> int | None:
    cap: int | None = lm.kwargs.get("max_tokens") or lm.kwargs.get("max_completion_tokens")
    return cap


def ask(lm: Any, request: Request) -> Reply:
    """Send a request to a `Model`, or straight to any other `dspy.LM`.

    DSPy's cache stays off: its key omits the endpoint, and its hits report no usage.
    """
    if isinstance(lm, Model):
        return lm(request)  # type: ignore[no-any-return]
    try:
        with dspy.context(disable_history=True), cuts_on_purpose():
            return from_dspy(request, lm(to_dspy(lm, request), cache=False))
    except dspy.ContextWindowExceededError:
        return Reply("", problem="overflow")


async def aask(lm: Any, request: Request) -> Reply:
    """`ask`, for callers in an event loop."""
    return await in_thread(lambda: ask(lm, request))
