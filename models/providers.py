"""Any `dspy.LM` as a backend, and the prices that DSPy knows."""

import contextlib
import contextvars
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy.utils import exceptions

from burnish.models.spend import Price
from burnish.runtime.chat import Reply, Request, make_reply
from burnish.runtime.endpoint import Transient, declined, out_of_quota
from burnish.runtime.errors import ModelError

# Without this, DSPy's first call downloads a price list, even for a local model.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")

log = logging.getLogger("burnish")

# DSPy sends these providers' keys, from the environment, to whatever `api_base` says.
_HOMES = {"openai": "openai.com", "anthropic": "anthropic.com", "gemini": "googleapis.com"}


_on_purpose = contextvars.ContextVar("cuts_on_purpose", default=False)


def _unexpected(record: logging.LogRecord) -> bool:
    return not _on_purpose.get()


@contextlib.contextmanager
def cuts_on_purpose() -> Iterator[None]:
    """DSPy warns at every length stop. Ours are deliberate, or are counted in the trajectory."""
    logging.getLogger("dspy.clients.lm").addFilter(_unexpected)
    token = _on_purpose.set(True)
    try:
        yield
    finally:
        _on_purpose.reset(token)


def to_dspy(lm: Any, request: Request) -> Any:
    """`request` as an lm15 request that keeps the LM's other settings, such as top_p."""
    from dspy.adapters.base import Prompt
    from dspy.clients.requests import build_request

    system = [message["content"] for message in request.messages if message["role"] == "system"]
    turns = [
        getattr(dspy.lm15.Message, message["role"])(message["content"] or " ")
        for message in request.messages
        if message["role"] != "system"
    ]
    built = build_request(lm, Prompt(tuple(turns), system[0] if system else None), {})
    # DSPy marks a reasoning model by this spelling. Such a model takes no temperature.
    temperature = None if "max_completion_tokens" in lm.kwargs else request.temperature
    return replace(built, config=replace(built.config, max_tokens=request.max_tokens, temperature=temperature))


def from_dspy(request: Request, response: Any) -> Reply:
    usage = response.usage.input_tokens, response.usage.output_tokens
    kinds = {part.type for part in response.message.parts}
    problem = "refused" if response.finish_reason == "content_filter" or "refusal" in kinds else None
    thought = "thinking" in kinds or bool(response.usage.reasoning_tokens)
    return make_reply(request, response.text or "", response.finish_reason == "length", usage, problem, thought)


def known_price(model: str) -> Price | None:
    """The price in the list that ships with DSPy."""
    from dspy.clients.model_metadata import model_info

    provider, _, name = model.partition("/")
    info = model_info(provider, name) if name else {}
    if "input_cost_per_token" not in info or "output_cost_per_token" not in info:
        return None
    return Price(info["input_cost_per_token"] * 1e6, info["output_cost_per_token"] * 1e6)


def _would_leak_key(lm: Any) -> bool:
    url = lm.kwargs.get("api_base") or lm.kwargs.get("base_url")
    home = _HOMES.get(lm.model.partition("/")[0] if "/" in lm.model else "openai")
    return bool(url and home and not lm.kwargs.get("api_key") and not f".{urlsplit(url).hostname}".endswith(f".{home}"))


class Provider:
    """A `dspy.LM`, with DSPy's cache, retries and history off: the ledger does all three."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm.copy(num_retries=0, **({"api_key": "none"} if _would_leak_key(lm) else {}))
        self._takes_temperature = True

    def identity(self) -> str:
        lm = self._lm
        hidden = ("key", "token", "header", "secret", "credential", "timeout", "temperature")
        settings = {k: v for k, v in sorted(lm.kwargs.items()) if v is not None and not any(h in k for h in hidden)}
        engine = "" if isinstance(lm.engine, str) else type(lm.engine).__qualname__
        return f"dspy {lm.model} {engine} {settings}"

    def complete(self, request: Request) -> Reply:
        try:
            sent = to_dspy(self._lm, request)
            if not self._takes_temperature:
                sent = replace(sent, config=replace(sent.config, temperature=None))
            with dspy.context(disable_history=True, callbacks=[], usage_tracker=None), cuts_on_purpose():
                response = self._lm(sent, cache=False)
        except exceptions.ContextWindowExceededError:
            return Reply("", problem="overflow")
        except ImportError as error:
            raise ModelError(f"{self._lm.model}: {self._safe(error)}") from None
        except exceptions.LMError as error:
            if reply := declined(request, error.status or 0, f"{error} {error.provider_code}"):
                return reply
            if error.status in (400, 422) and "temperature" in str(error) and sent.config.temperature is not None:
                if self._takes_temperature:
                    log.warning("%s does not accept temperature, so it is left out.", self._lm.model)
                self._takes_temperature = False
                return self.complete(request)
            raise self._failure(error) from None
        reply = from_dspy(request, response)
        # DSPy reads any JSON object, even {}, as an empty answer.
        hollow = reply.estimated and not (reply.text or reply.problem) and response.provider_data == {}
        if hollow or response.finish_reason == "error":
            raise Transient(f"{self._lm.model} sent a reply that is not a chat completion", billed=True)
        return reply

    def _failure(self, error: Any) -> Exception:
        name, status = self._lm.model, error.status or 0
        said = f"{name}: {self._safe(error)}"
        if isinstance(error, exceptions.LMBillingError) or out_of_quota(status, said):
            return ModelError(f"{name} has no quota left. Add credit, then run the same command again.")
        if isinstance(error, exceptions.LMAuthError):
            cure = "With api_base, pass api_key too." if self._lm.kwargs.get("api_key") == "none" else "Check it."
            return ModelError(f"{name} refused the key. {cure}")
        if isinstance(error, exceptions.LMTimeoutError | exceptions.LMTransportError) or status == 200:
            return Transient(said, billed=status != 408 and "failed to connect" not in said)
        if isinstance(error, exceptions.LMRateLimitError | exceptions.LMServerError) or status in (409, 425):
            wait = float(error.retry_after or 0)
            return Transient(said, billed=status in (504, 524), status=status, retry_after=wait)
        return ModelError(f"{said} Check the model's name and key; for a server of your own, give base_url.")

    def _safe(self, error: Exception) -> str:
        text = str(error).partition("To fix:")[0]  # advice for callers of DSPy's own client
        keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
        for key in (*keys, self._lm.kwargs.get("api_key")):
            if isinstance(key, str) and len(key) >= 8:
                text = text.replace(key, "[key]")
        return " ".join(text.split())[:400]
