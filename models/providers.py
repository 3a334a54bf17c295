"""Requests in DSPy's terms, for the models that OpenAI's chat format does not reach."""

import contextlib
import contextvars
import json
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import dspy
from dspy.utils import exceptions

from burnish.models.routes import Route, keep_prices_offline
from burnish.runtime.client.adaptations import Adaptations
from burnish.runtime.client.base import ModelClient
from burnish.runtime.client.connections import Connections
from burnish.runtime.client.faults import Complaint, Transient, unreadable_reply, without_keys
from burnish.runtime.client.usage import make_reply
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import Reply, Request

_GEMINI_BLOCKS = ("promptFeedback", "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII")
_STATUSES = (
    (exceptions.LMAuthError, 401),
    (exceptions.LMBillingError, 402),
    (exceptions.LMUnsupportedModelError, 404),
    (exceptions.LMRateLimitError, 429),
    (exceptions.LMServerError, 500),
    (exceptions.LMInvalidRequestError, 400),
    (exceptions.LMUnsupportedFeatureError, 400),
)
_OPTIONS = ("store", "reasoning_effort")  # body keys that DSPy spells anew for each provider

_on_purpose = contextvars.ContextVar("cuts_on_purpose", default=False)


def _unexpected(record: logging.LogRecord) -> bool:
    return not _on_purpose.get()


@contextlib.contextmanager
def quiet_dspy() -> Iterator[None]:
    """No history, no download, and no warning at a length stop: ours are deliberate, or are counted."""
    keep_prices_offline()
    logging.getLogger("dspy.clients.lm").addFilter(_unexpected)
    token = _on_purpose.set(True)
    try:
        with dspy.context(disable_history=True):
            yield
    finally:
        _on_purpose.reset(token)


class DspyClient(ModelClient):
    """Any `dspy.LM`, called as DSPy calls it. Its cache is off: the key omits the server, and a hit has no usage."""

    def __init__(self, lm: Any, adapted: Adaptations, extra: dict[str, Any]) -> None:
        secrets = [value for name, value in os.environ.items() if name.endswith(("_KEY", "_TOKEN"))]
        keys = [key for key in (*secrets, lm.kwargs.get("api_key")) if isinstance(key, str) and len(key) >= 8]
        super().__init__(lm.model, keys, adapted, extra)
        self.lm = lm

    def send(self, request: Request, fields: dict[str, Any]) -> Reply:
        try:
            sent = self._built(fields)
            if own := self._own_keys(fields):
                sent = replace(sent, config=replace(sent.config, extensions=(sent.config.extensions or {}) | own))
            with quiet_dspy():
                return self._reply(request, self.lm(sent, cache=False))
        except ImportError as error:
            raise ModelError(f"{self.name}: {without_keys(str(error), self._keys)}") from error
        except exceptions.LMError as error:
            return self._outcome(request, error)

    def _own_keys(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {name: fields[name] for name in self.extra if name in fields and name not in _OPTIONS}

    def _built(self, fields: dict[str, Any]) -> Any:
        """An lm15 request that keeps the LM's other settings, such as top_p."""
        from dspy.adapters.base import Prompt
        from dspy.clients.requests import build_request

        texts = [(item["role"], item["content"].encode("utf-8", "replace").decode()) for item in fields["messages"]]
        turns = tuple(getattr(dspy.lm15.Message, role)(text or " ") for role, text in texts if role != "system")
        system = "\n\n".join(text for role, text in texts if role == "system")
        options = {"extra_body": None} | {name: fields[name] for name in _OPTIONS if name in fields}
        built = build_request(self.lm, Prompt(turns, system or None), options)
        config = built.config
        if "reasoning_effort" in options and config.reasoning:  # OpenAI shows a summary only to some accounts
            config = replace(config, reasoning=replace(config.reasoning, summary=None))
        if form := fields.get("response_format"):
            config = replace(config, response_format={"type": form["type"], **form.get("json_schema", {})})
        cap = fields.get("max_tokens") or fields["max_completion_tokens"]
        seed = fields.get("seed", None if "seed" in self.adapted.dropped else config.seed)
        return replace(built, config=replace(config, max_tokens=cap, temperature=fields.get("temperature"), seed=seed))

    def _reply(self, request: Request, response: Any) -> Reply:
        usage, parts = response.usage, response.message.parts
        refused = response.finish_reason == "content_filter" or any(part.type == "refusal" for part in parts)
        thought = usage.reasoning_tokens or "".join(part.text or " " for part in parts if part.type == "thinking")
        counts, cut_off = (usage.input_tokens, usage.output_tokens), response.finish_reason == "length"
        reply = make_reply(request, response.text or "", cut_off, counts, "refused" if refused else None, thought)
        # DSPy reads any JSON object, even {}, as an empty answer.
        hollow = reply.usage.estimated and not (reply.text or reply.problem) and response.provider_data == {}
        if hollow or response.finish_reason == "error":
            raise unreadable_reply(self.name)
        return reply

    def _outcome(self, request: Request, error: Any, usage: tuple[object, object] = (None, None)) -> Reply:
        """The reply that DSPy's error stands for. Any other is raised as the server's complaint."""
        said = str(error).partition("To fix:")[0]  # advice for callers of DSPy's own client
        if isinstance(error, exceptions.ContextWindowExceededError):
            return Reply(problem="overflow")
        if error.provider_code in _GEMINI_BLOCKS:
            return make_reply(request, "", False, usage, "refused")
        status = error.status if (error.status or 0) >= 400 else None
        if status := status or next((status for kind, status in _STATUSES if isinstance(error, kind)), None):
            headers = {"retry-after": str(error.retry_after or "")}
            raise Complaint(status, f"{said} {error.provider_code or ''}", headers) from error
        cause = f"{self.name}: {without_keys(said, self._keys)}"
        if isinstance(error, exceptions.LMTransportError | exceptions.LMProviderError):
            reached = "failed to connect" not in said
            raise Transient(cause, billed=reached, suspect=reached) from error
        raise ModelError(f"{cause} Check the model's name and key; for a server of your own, give base_url.") from error


class NativeClient(DspyClient):
    """A provider's own API. DSPy writes the request and reads the reply, and an error is read here as it came."""

    def __init__(self, route: Route, adapted: Adaptations, extra: dict[str, Any], timeout: float) -> None:
        super().__init__(route.lm, adapted, extra)
        self._route, self._timeout = route, timeout

    @cached_property
    def _codec(self) -> Any:
        return self._route.codec(self._route.url, self._route.key)

    @cached_property
    def _server(self) -> Connections:
        return Connections(self._codec.base_url, self.name, self._timeout)

    def _written(self, codec: Any, fields: dict[str, Any]) -> tuple[Any, Any]:
        sent = replace(self._built(fields), model=self._route.resolution.model)
        return sent, codec.build_request(sent, stream=False)

    def added_tokens(self) -> int:
        """What DSPy adds to every cap: Anthropic's budget for thinking."""
        if self._route.provider != "anthropic":
            return 0
        fields = self.fields_for(Request([{"role": "user", "content": "?"}], 100), self.adapted)
        try:
            return int(json.loads(self._written(self._route.codec(None, "unused"), fields)[1].body)["max_tokens"]) - 100
        except (dspy.lm15.LM15Error, exceptions.LMError, ValueError) as error:
            raise InputError(f"{self.name} cannot take its settings: {error}") from None

    def send(self, request: Request, fields: dict[str, Any]) -> Reply:
        from dspy._vendor.lm15.providers.base import HttpResponse
        from dspy.clients.errors import wrap_error

        try:
            sent, wire = self._written(self._codec, fields)
        except (dspy.lm15.LM15Error, exceptions.LMError) as error:
            return self._outcome(request, wrap_error(error, model=self.name))
        own, url = self._own_keys(fields), urlsplit(wire.url)
        body = json.dumps(_merged(json.loads(wire.body), own)).encode() if own else wire.body
        text = self._server.post(url.path + (f"?{url.query}" if url.query else ""), body, dict(wire.headers))
        try:
            return self._reply(request, self._codec.parse_response(sent, HttpResponse(200, "OK", [], text.encode())))
        except dspy.lm15.LM15Error as error:
            blocked = error.provider_code in _GEMINI_BLOCKS
            usage = (json.loads(text).get("usageMetadata") or {}) if blocked else {}
            read, total = usage.get("promptTokenCount", 0), usage.get("totalTokenCount", 0)
            return self._outcome(request, wrap_error(error, model=self.name), (read, total - read))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise unreadable_reply(self.name) from None


def _merged(body: Any, extra: Any) -> Any:
    """`body` with `extra`'s keys at every depth. What is there already, such as the cap, stays."""
    if not (isinstance(body, dict) and isinstance(extra, dict)):
        return body
    return extra | {name: _merged(value, extra.get(name)) for name, value in body.items()}
