"""A `dspy.BaseLM` whose every call goes through the ledger, and the way to ask any other."""

import functools
import json
import weakref
import zlib
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy.utils.callback import with_callbacks

from burnish.models.dspy_client import DspyClient, quiet_dspy
from burnish.models.ledger import stored_reply
from burnish.models.metered import MeteredBackend
from burnish.models.providers import address_of
from burnish.runtime.client.faults import RetryableError
from burnish.runtime.client.native import chat_message, lm15_message
from burnish.runtime.client.retries import Retries
from burnish.runtime.client.room import PaddedRequest
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import CAP_NAMES, SETTINGS, Reply, Request, parts_of, size_of, text_of
from burnish.runtime.threads import in_thread

# What has been learned of each LM that is called with no ledger, with the model and settings that it had then.
_learned: weakref.WeakKeyDictionary[Any, tuple[Any, DspyClient, Retries]] = weakref.WeakKeyDictionary()


@functools.cache
def _chat_writer() -> Any:
    return dspy.lm15.OpenAIChatLM(api_key="unused")


def _our_request(request: Any) -> Request:
    """A request of DSPy's. Its system turn is taken to be the same for every query."""
    for part in (part for message in request.messages for part in message.parts):
        if part.type in ("audio", "video", "document", "binary"):
            raise InputError(f"A module sends {part.type} data, and burnish sends only text and images.")
    try:
        body = json.loads(_chat_writer().build_request(request, stream=False).body)
    except dspy.lm15.LM15Error as error:
        raise InputError(f"burnish cannot send this module's request: {error}") from None
    said = (chat_message(message) for message in request.messages if message.role == "assistant")
    messages, config = [], request.config
    for message in body.pop("messages"):
        whole = next(said) if message["role"] == "assistant" else {}
        if "tool_calls" in whole:  # with its signatures
            message = whole
        elif all(part.keys() == {"type", "text"} for part in parts_of(message)):
            message["content"] = text_of(message)
        messages.append(message)
    schema = (config.response_format or {}).get("schema")
    ours = {"model", "stream", "temperature", "seed", "tools", *CAP_NAMES, "response_format" if schema else ""}
    return Request(
        messages,
        config.max_tokens,
        config.temperature,
        config.seed or 0,
        schema,
        body.get("tools", []),
        {name: value for name, value in body.items() if name not in ours},
        prompt_turns=0 if "tools" in body else len(messages) - 1,
        shared=size_of(messages[:1]) if request.system else 0,
    )


@dataclass
class _Engine:
    """Serves DSPy's own requests, as GEPA, MIPROv2 and ReAct make them, from the ledger."""

    metered: MeteredBackend
    supports_function_calling: bool
    greedy: bool
    supports_response_schema = True
    supported_params = ("response_format", *SETTINGS)

    def complete(self, request: Any) -> Any:
        ours = _our_request(request)
        reply = self.metered.ask(replace(ours, temperature=ours.temperature or 0.0) if self.greedy else ours)
        if reply.problem == "overflow":
            raise dspy.ContextWindowExceededError(model=request.model)
        usage = dspy.lm15.Usage(reply.usage.input, reply.usage.output)
        reason = "length" if reply.cut_off else "tool_call" if reply.tool_calls else "stop"
        message, whole = lm15_message(dspy.lm15, reply.message), {"burnish": stored_reply(reply)}
        return dspy.lm15.Response(None, request.model, message, reason, usage, provider_data=whole)


class Model(dspy.BaseLM):
    """A `dspy.BaseLM` on a ledger. Copies share the ledger, and saved state leaves the model out.

    If it is `greedy`, a module's request that names no temperature is sent with 0.
    """

    def __init__(
        self,
        name: str,
        metered: MeteredBackend,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        calls_tools: bool = True,
        greedy: bool = True,
    ) -> None:
        engine = _Engine(metered, calls_tools, greedy)
        super().__init__(name, "chat", temperature, max_tokens, cache=False, num_retries=0, engine=engine)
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
    settings = (lm.model, dict(lm.kwargs))
    if lm not in _learned or _learned[lm][0] != settings:
        client = DspyClient(weakref.proxy(lm), address_of(lm, {}, through_dspy=True)[0], watched=True)
        _learned[lm] = settings, client, Retries(lm.model, client.quirks, patience=0)
    _, client, retries = _learned[lm]

    def send(padded: PaddedRequest) -> Reply:
        try:
            return padded.answer(client.complete(padded.sent))
        except (RetryableError, ModelError) as error:
            raise error.__cause__ or error from None

    return retries.ask(request, send)


async def aask(lm: Any, request: Request) -> Reply:
    """`ask`, for callers in an event loop."""
    return await in_thread(lambda: ask(lm, request))
