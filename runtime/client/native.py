"""A provider's own API. The package lm15 writes its requests and reads its replies."""

import importlib
import json
import os
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from burnish.runtime.client.completions import read_completion, unreadable_reply
from burnish.runtime.client.connections import Connections
from burnish.runtime.client.faults import Rejected, ServerError, without_keys
from burnish.runtime.client.quirks import CACHE_MARKS, arguments_of
from burnish.runtime.errors import InputError, ModelError
from burnish.runtime.messages import CAP_NAMES, SETTINGS, Reply, Request, text_of, turn

NATIVE_PACKAGE = "lm15>=1.5,<2"
# The keys that lm15 spells anew for each provider. Any other goes into the provider's body as it is.
TRANSLATED = {"messages", "temperature", "response_format", *CAP_NAMES, *SETTINGS} - {"logit_bias"}
# By lm15's name for each cloud's credential chain.
_CLOUDS = {
    "azure-chain": (".azure.com", ".azure.us", ".azure.cn", ".cognitive.microsoft.com"),
    "aws-chain": (".amazonaws.com", ".amazonaws.com.cn", ".api.aws"),
    "gcp-chain": (".googleapis.com",),
}


def require_key_away_from_cloud(model: str, policy: str, url: str | None, has_key: bool, variable: str | None) -> None:
    """Refuse a model that would hand a cloud's login to a server outside that cloud. `url` is None at its usual one."""
    parts = urlsplit(url or "")
    at_home = not url or (parts.scheme == "https" and (parts.hostname or "").endswith(_CLOUDS.get(policy, ())))
    if policy in _CLOUDS and not (has_key or at_home):
        raise InputError(
            f"{model} is pointed at {parts.hostname} and has no key, so that server would be sent this machine's "
            f"cloud login. Put its key in {f'{variable}, or in ' if variable else ''}a variable named in api_key_env."
        )


class NativeApi:
    """One model of the provider that lm15 calls `protocol`. `url` is None at its usual one."""

    def __init__(self, protocol: str, model: str, url: str | None, key: str, timeout: float) -> None:
        try:
            self._lm15: Any = importlib.import_module("lm15")
        except ImportError:
            raise InputError(f'{model} is called through its own API: pip install "{NATIVE_PACKAGE}"') from None
        access = importlib.import_module("lm15.registry").lookup(protocol).access
        moved = url or next(filter(None, map(os.environ.get, access.host.endpoint_env if access.host else ())), None)
        require_key_away_from_cloud(
            model, access.credential_policy, moved, bool(key), next(iter(access.env_keys), None)
        )
        self._protocol, self._model, self._url, self._timeout = protocol, model, url, timeout
        self._key = key or ("" if access.credential_policy in _CLOUDS else "none")  # or lm15 would look for one

    @cached_property
    def _codec(self) -> Any:
        keys, urls = ({self._protocol: value} if value else None for value in (self._key, self._url))
        router = self._lm15.LMRouter(self._lm15.RouterConfig(api_keys=keys, base_urls=urls))
        return router.lm(f"{self._protocol}:{self._model}")

    @cached_property
    def _server(self) -> Connections:
        return Connections(self._codec.base_url, self._model, self._timeout)

    def _written(self, body: dict[str, Any]) -> tuple[Any, Any]:
        """The request as lm15 holds it, and as it goes out."""
        try:
            sent = lm15_request(self._lm15, self._model, body)
            for change in self._codec.plan(sent) if body.keys() & (set(SETTINGS) - {"seed", "store"}) else ():
                if change.action == "dropped" and change.asked and change.field[7:] not in ("seed", "user_id", "store"):
                    raise ValueError(f"its API has no {change.field[7:]}")
            wire = self._codec.build_request(sent, stream=False)
            own = {name: value for name, value in body.items() if name not in TRANSLATED}
            strict = {tool["function"]["name"] for tool in body.get("tools", ()) if tool["function"].get("strict")}
            if own or strict:  # written a second time, since a cloud signs the whole body
                merged = _merged(json.loads(wire.body), own)
                for tool in merged.get("tools", ()):
                    tool |= {"strict": True} if tool.get("name") in strict else {}
                changed = {name: value for name, value in merged.items() if name in (*own, "tools")}
                wire = self._codec.build_request(replace(sent, config=replace(sent.config, extensions=changed)), False)
        except (self._lm15.ConfigurationError, self._lm15.AuthError) as error:
            raise ModelError(f"{self._model}: {without_keys(str(error), [self._key])}") from None
        except (self._lm15.LM15Error, ValueError, TypeError, LookupError) as error:
            raise Rejected(f"{self._model} cannot be sent this request: {error}", "Check its settings.") from None
        return sent, wire

    def added_tokens(self, effort: str | None) -> int:
        """What lm15 adds to every cap: Anthropic's budget for thinking."""
        if not effort or "anthropic" not in self._protocol:
            return 0
        _, wire = self._written({"messages": [turn("user", "?")], "max_tokens": 1, "reasoning_effort": effort})
        return int(json.loads(wire.body)["max_tokens"]) - 1

    def send(self, name: str, request: Request, body: dict[str, Any]) -> Reply:
        sent, wire = self._written(body)
        url = urlsplit(wire.url)
        text = self._server.post(url.path + (f"?{url.query}" if url.query else ""), wire.body, dict(wire.headers))
        try:
            data = json.loads(text)
            if "choices" in data:
                return read_completion(name, request, data)
            try:
                answer = self._lm15.providers.HttpResponse(200, "OK", [], text.encode())
                document = completion_of(self._codec.parse_response(sent, answer))
            except self._lm15.LM15Error as error:
                if "error" in data:
                    raise ServerError(500 if "server" in text else 400, text) from None
                document = _completion(data, {}, error.provider_code or "error", {})  # Gemini's finish reasons
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise unreadable_reply(name) from None
        reply = read_completion(name, request, document)
        for stop in sent.config.stop if "output" in data else ():  # the Responses API has none
            if stop in reply.text:
                reply = replace(reply, message=turn("assistant", reply.text.partition(stop)[0]), stop="stop")
        return reply


def lm15_request(lm15: Any, model: str, body: dict[str, Any]) -> Any:
    """A chat request as a Request of the module `lm15`, of which DSPy has a copy."""
    given = {name: value for name, value in body.items() if name in TRANSLATED and value is not None}
    given = json.loads(json.dumps(given, ensure_ascii=False).encode("utf-8", "replace"))  # a copy, in valid Unicode
    for tool in given.get("tools", ()):
        tool.pop("cache_control", None)
        tool.get("function", {}).pop("strict", None)
    turns, cache, count = given["messages"], None, 0
    for index, item in enumerate(turns):
        # lm15 holds the system's turn apart, and a step's results as one.
        opens = index == 0 and item["role"] in ("system", "developer")
        count += not (opens or (index and item["role"] == turns[index - 1]["role"] == "tool"))
        parts = item["content"] if isinstance(item.get("content"), list) else ()
        if any([part.pop(mark, None) for part in parts for mark in CACHE_MARKS]):  # noqa: C419 (it pops them all)
            cache = lm15.CacheConfig(prefix_until_index=count - 1) if count else lm15.CacheConfig(prefix="stable")
    said = (lm15_message(lm15, item) for item in turns if item["role"] == "assistant")
    others = [turn("assistant", "") if item["role"] == "assistant" else item for item in turns]
    request = lm15.request_from_openai_chat(given | {"model": model, "messages": others})
    messages = tuple(next(said) if item.role == "assistant" else item for item in request.messages)
    return replace(request, messages=messages, config=replace(request.config, cache=cache))


def lm15_message(lm15: Any, message: Any) -> Any:
    """An assistant's turn as a Message of `lm15`, with the thinking and the signatures that go back with it."""
    parts = []
    for block in message.get("thinking_blocks") or ():
        kind, key = ("redacted_thinking", "data") if "data" in block else ("thinking_signature", "signature")
        state = lm15.ContinuationState("anthropic", kind, {key: block.get(key)})
        parts.append(lm15.ThinkingPart(block.get("thinking", ""), (state,)))
    if text_of(message) or not message.get("tool_calls"):
        parts.append(lm15.TextPart(text_of(message) or " "))
    for call in message.get("tool_calls") or ():
        signature = (call.get("extra_content") or {}).get("google", {}).get("thought_signature")
        states = (lm15.ContinuationState("gemini", "thought_signature", {"value": signature}),) if signature else ()
        parts.append(lm15.ToolCallPart(call["id"], call["function"]["name"], arguments_of(call), states))
    return lm15.Message("assistant", tuple(parts))


def chat_message(message: Any) -> Any:
    """The inverse of `lm15_message`."""
    text, calls, blocks = "", [], []
    for part in message.parts:
        states = {state.kind: state.data for state in part.continuation}
        if part.type in ("text", "data"):
            text += part.text if part.type == "text" else json.dumps(part.value, ensure_ascii=False)
        elif part.type == "tool_call":
            arguments = json.dumps(part.input, ensure_ascii=False)
            broken = part.input["partial_json"] if list(part.input) == ["partial_json"] else None
            function = {"name": part.name, "arguments": broken or arguments}
            calls.append({"id": part.id, "type": "function", "function": function})
            if signed := states.get("thought_signature"):
                calls[-1]["extra_content"] = {"google": {"thought_signature": signed["value"]}}
        elif "redacted_thinking" in states:
            blocks.append({"type": "redacted_thinking", **states["redacted_thinking"]})
        elif "thinking_signature" in states:
            blocks.append({"type": "thinking", "thinking": part.text, **states["thinking_signature"]})
    if not calls:
        return turn("assistant", text)
    return {**turn("assistant", text or None), "tool_calls": calls} | ({"thinking_blocks": blocks} if blocks else {})


def completion_of(response: Any) -> Any:
    """An lm15 Response as a chat completion."""
    usage, parts, message = response.usage, response.message.parts, chat_message(response.message)
    message["reasoning"] = "".join(part.text or " " for part in parts if part.type == "thinking")
    message["refusal"] = any(part.type == "refusal" for part in parts)
    for call in message.get("tool_calls", ()):
        if call["id"].startswith("tool_call_"):  # made up by lm15, and the same in every turn
            del call["id"]
    counts = {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cache_read_tokens,
            "cache_write_tokens": usage.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
    data = response.provider_data
    # lm15 reads any JSON object, even {}, as an empty answer.
    return {} if data == {} and not response.text else _completion(data or {}, message, response.finish_reason, counts)


def _completion(data: Any, message: Any, reason: str, usage: dict[str, Any]) -> Any:
    """What lm15 loses is taken from the provider's own `data`: it reads a cut call, and an interruption, as whole."""
    choice = (data.get("candidates") or data.get("choices") or [{}])[0]
    reasons = [choice.get("finishReason"), choice.get("finish_reason"), data.get("stop_reason")]
    reasons += [(data.get("incomplete_details") or {}).get("reason"), data.get("status"), reason]
    if google := data.get("usageMetadata"):
        thought = google.get("thoughtsTokenCount", 0)
        usage = {
            "prompt_tokens": google.get("promptTokenCount"),
            "completion_tokens": google.get("candidatesTokenCount", 0) + thought,
            "prompt_tokens_details": {"cached_tokens": google.get("cachedContentTokenCount")},
            "completion_tokens_details": {"reasoning_tokens": thought},
            "service_tier": google.get("serviceTier"),
        }
    elif "stop_reason" in data and (own := data.get("usage")):  # Anthropic counts cached tokens apart from the input
        usage = usage | own | {"prompt_tokens": own.get("input_tokens"), "prompt_tokens_details": None}
    return {
        "choices": [{"message": message, "finish_reason": next(filter(None, reasons))}],
        "usage": usage,
        "model": data.get("model") or data.get("modelVersion"),
        "service_tier": data.get("service_tier"),
    }


def _merged(body: Any, extra: Any) -> Any:
    """`body` with `extra`'s keys at every depth. What is there already, such as the cap, stays."""
    if not (isinstance(body, dict) and isinstance(extra, dict)):
        return body
    return extra | {name: _merged(value, extra.get(name)) for name, value in body.items()}
