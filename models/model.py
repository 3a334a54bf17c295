"""A `dspy.BaseLM` whose every call goes through the ledger, and the way to ask any other."""

import weakref
import zlib
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy.utils.callback import with_callbacks

from burnish.models.ledger import stored_reply
from burnish.models.metered import MeteredBackend
from burnish.models.providers import DspyClient, quiet_dspy
from burnish.models.remote import first_settings
from burnish.models.routes import route_of
from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.faults import Transient
from burnish.runtime.client.retries import Retries
from burnish.runtime.client.thinking import Attempt
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import Reply, Request
from burnish.runtime.threads import in_thread

DEFAULT_MAX_TOKENS = 512

# What has been learned of each LM that is called with no ledger.
_learned: weakref.WeakKeyDictionary[Any, tuple[Adaptations, Retries]] = weakref.WeakKeyDictionary()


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
        usage = dspy.lm15.Usage(reply.usage.input, reply.usage.output)
        message = dspy.lm15.Message.assistant(reply.text or " ")
        reason = "length" if reply.cut_off else "stop"
        return dspy.lm15.Response(
            None, request.model, message, reason, usage, provider_data={"burnish": stored_reply(reply)}
        )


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
        if draw and isinstance(prompt, dspy.lm15.Request):  # as DSPy's adapters send it
            prompt = replace(prompt, config=replace(prompt.config, seed=(prompt.config.seed or 0) + draw))
        elif draw:
            options = {"seed": draw} | options
        with quiet_dspy():
            return super().__call__(prompt, **options)

    @with_callbacks
    def _ask(self, request: Request) -> Reply:
        reply = self.metered.ask(request)
        if tracker := dspy.settings.usage_tracker:
            tracker.add_usage(self.model, {"prompt_tokens": reply.usage.input, "completion_tokens": reply.usage.output})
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
    """Send a request to a `Model`, or straight to any other `dspy.LM`, whose retries and errors stay DSPy's own."""
    if isinstance(lm, Model):
        return lm(request)  # type: ignore[no-any-return]
    first, extra = first_settings(lm, route_of(lm), {})
    adapted, retries = _learned.setdefault(lm, (first, Retries(lm.model, first, patience=0)))

    def send(attempt: Attempt) -> Reply:
        try:
            return attempt.answer(DspyClient(lm, adapted, extra).complete(attempt.sent))
        except (Transient, ModelError) as error:
            raise error.__cause__ or error from None

    return retries.ask(request, send)


async def aask(lm: Any, request: Request) -> Reply:
    """`ask`, for callers in an event loop."""
    return await in_thread(lambda: ask(lm, request))
