"""Any `dspy.LM` as a backend, and the prices that DSPy knows."""

import os
from dataclasses import replace
from typing import Any

import dspy
from dspy.utils import exceptions

from burnish.models.spend import Price
from burnish.runtime.chat import Reply, Request, make_reply
from burnish.runtime.endpoint import Transient
from burnish.runtime.errors import ModelError

# Without this, DSPy's first call downloads a price list, even for a local model.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")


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
    problem = "refused" if response.finish_reason == "content_filter" else None
    return make_reply(request, response.text or "", response.finish_reason == "length", usage, problem)


def known_price(model: str) -> Price | None:
    """The price in the list that ships with DSPy."""
    from dspy.clients.model_metadata import model_info

    provider, _, name = model.partition("/")
    info = model_info(provider, name) if name else {}
    if "input_cost_per_token" not in info or "output_cost_per_token" not in info:
        return None
    return Price(info["input_cost_per_token"] * 1e6, info["output_cost_per_token"] * 1e6)


class Provider:
    """A `dspy.LM`, with DSPy's cache, retries and history off: the ledger does all three."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm.copy(num_retries=0)

    def identity(self) -> str:
        lm = self._lm
        hidden = ("key", "token", "header", "secret", "credential", "timeout", "temperature")
        settings = {k: v for k, v in sorted(lm.kwargs.items()) if v is not None and not any(h in k for h in hidden)}
        engine = "" if isinstance(lm.engine, str) else type(lm.engine).__qualname__
        return f"dspy {lm.model} {engine} {settings}"

    def complete(self, request: Request) -> Reply:
        name = self._lm.model
        try:
            with dspy.context(disable_history=True, callbacks=[], usage_tracker=None, burnish_cuts_on_purpose=True):
                return from_dspy(request, self._lm(to_dspy(self._lm, request), cache=False))
        except exceptions.ContextWindowExceededError:
            return Reply("", problem="overflow")
        except exceptions.LMAuthError:
            raise ModelError(f"{name} refused the key. Check the provider's key variable.") from None
        except exceptions.LMBillingError:
            raise ModelError(f"{name} has no quota left. Add credit, then run the same command again.") from None
        except (exceptions.LMRateLimitError, exceptions.LMServerError) as error:
            wait = float(error.retry_after or 0)
            raise Transient(f"{name}: {self._safe(error)}", status=error.status or 0, retry_after=wait) from None
        except (exceptions.LMTimeoutError, exceptions.LMTransportError) as error:
            raise Transient(f"{name}: {self._safe(error)}", billed=True) from None
        except (exceptions.LMError, ImportError) as error:
            cure = "Check the model's name and key; for a server of your own, give base_url."
            raise ModelError(f"{name}: {self._safe(error)} {cure}") from None

    def _safe(self, error: Exception) -> str:
        text = str(error)
        keys = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
        for key in (*keys, self._lm.kwargs.get("api_key")):
            if isinstance(key, str) and len(key) >= 8:
                text = text.replace(key, "[key]")
        return " ".join(text.split())[:400]
