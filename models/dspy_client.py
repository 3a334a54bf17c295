"""A user's own `dspy.LM`, through its public call."""

import contextlib
import contextvars
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dspy
from dspy.utils import exceptions

from burnish.runtime.client.completions import read_completion, unreadable_reply
from burnish.runtime.client.endpoint import Address, Client
from burnish.runtime.client.faults import Rejected, RetryableError, ServerError, without_keys
from burnish.runtime.client.native import TRANSLATED, completion_of, lm15_request
from burnish.runtime.client.quirks import Quirks
from burnish.runtime.errors import ModelError
from burnish.runtime.messages import Reply, Request

# What an LM keeps for its own client, and never puts in a request.
CLIENT_SETTINGS = (
    "api_key", "api_base", "base_url", "timeout", "headers", "extra_headers", "api_version", "azure_ad_token_provider",
    "organization", "project", "extra_query", "custom_llm_provider", "cache", "rollout_id", "n", "prompt_cache",
)  # fmt: skip
_STATUSES = (
    (exceptions.LMAuthError, 401),
    (exceptions.LMBillingError, 402),
    (exceptions.LMUnsupportedModelError, 404),
    (exceptions.LMRateLimitError, 429),
    (exceptions.LMServerError, 500),
    (exceptions.LMInvalidRequestError, 400),
    (exceptions.LMUnsupportedFeatureError, 400),
)

_warns = contextvars.ContextVar("warns_of_length_stops", default=True)
logging.getLogger("dspy.clients.lm").addFilter(lambda _: _warns.get())


def keep_prices_offline() -> None:
    """Without this, DSPy's first call downloads a price list, even for a local model."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "true")


@contextlib.contextmanager
def quiet_dspy(**settings: Any) -> Iterator[None]:
    """No history, no download, and no warning at a length stop: ours are deliberate, or are counted."""
    keep_prices_offline()
    token = _warns.set(False)
    try:
        with dspy.context(disable_history=True, **settings):
            yield
    finally:
        _warns.reset(token)


class DspyClient(Client):
    """DSPy's cache is off: its key omits the server, and a hit has no usage.

    Unless it is `watched`, DSPy's callbacks do not see the call, since the ledger's `Model` reports it.
    """

    def __init__(self, lm: Any, address: Address, *, watched: bool) -> None:
        secrets = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
        keys = [key for key in (*secrets, lm.kwargs.get("api_key")) if isinstance(key, str) and len(key) >= 8]
        super().__init__(lm.model, address, keys)
        self.lm, self._context = lm, {} if watched else {"callbacks": list[Any](), "usage_tracker": None}

    def _request(self, body: dict[str, Any]) -> Any:
        """It keeps the LM's other settings."""
        settings = self.lm.kwargs | body
        if isinstance(settings.get("reasoning"), dict):
            body = {"reasoning_effort": settings.pop("reasoning").get("effort")} | body
        ours = {*TRANSLATED, *CLIENT_SETTINGS, "extra_body"}
        own = {name: value for name, value in settings.items() if name not in ours and value is not None}
        try:
            sent = lm15_request(dspy.lm15, self.lm.model, body)
            cache = settings.get("prompt_cache") or sent.config.cache
            return replace(sent, config=replace(sent.config, extensions=own or None, cache=cache))
        except (dspy.lm15.LM15Error, ValueError, TypeError) as error:
            raise Rejected(f"{self.name} cannot be sent this request: {error}", "Check its settings.") from None

    def send(self, request: Request, body: dict[str, Any], quirks: Quirks) -> Reply:
        try:
            with quiet_dspy(**self._context):
                response = self.lm(self._request(body), cache=False)
        except ImportError as error:
            raise ModelError(f"{self.name}: {without_keys(str(error), self._keys)}") from error
        except exceptions.ContextWindowExceededError:
            return Reply(problem="overflow")
        except exceptions.LMError as error:
            return self._outcome(request, error)
        try:
            return read_completion(self.name, request, completion_of(response))
        except (LookupError, TypeError, AttributeError):
            raise unreadable_reply(self.name) from None

    def _outcome(self, request: Request, error: Any) -> Reply:
        """The reply that DSPy's error stands for. Any other is raised as the server's."""
        said, code = str(error).partition("To fix:")[0], error.provider_code or ""  # the rest is advice on DSPy
        status = error.status if (error.status or 0) >= 400 else None
        if not status and (code.isupper() or code == "promptFeedback"):  # DSPy raises Gemini's finish reasons
            return read_completion(self.name, request, {"choices": [{"finish_reason": code}]})
        if status := status or next((status for kind, status in _STATUSES if isinstance(error, kind)), None):
            raise ServerError(status, f"{said} {code}", {"retry-after": str(error.retry_after or "")}) from error
        cause = f"{self.name}: {without_keys(said, self._keys)}"
        if isinstance(error, exceptions.LMTransportError | exceptions.LMProviderError):
            reached = "failed to connect" not in said
            raise RetryableError(cause, billed=reached, suspect=reached) from error
        raise ModelError(f"{cause} Check the model's name and key; for a server of your own, give base_url.") from error
