"""Stand-ins for real services, written from their documentation and their users' reports. A token is a word.

A `Service` speaks OpenAI's two APIs, Anthropic's and Gemini's. A rule is one service's way to turn a call down.
"""

import json
import re
from dataclasses import dataclass

from support.endpoint import Raw, ScriptedEndpoint, words_in
from support.faults import error

KEY, SIGNATURE = "sk-planted-0123456789", "c2lnbmVk"
THOUGHT = {"type": "thinking", "thinking": "Look it up.", "signature": SIGNATURE}
HIDDEN_THOUGHT = {"type": "redacted_thinking", "data": "aGlkZGVu"}


@dataclass
class Call:
    """A request in any of the four APIs. `form` is its response format, with OpenAI's keys side by side."""

    api: str
    path: str
    body: dict
    model: str
    messages: list
    cap: int | None
    form: dict | None

    @property
    def text(self):
        return " ".join(_text(message.get("content")) for message in self.messages)

    @property
    def schema(self):
        return (self.form or {}).get("schema")


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content):
    return "".join(part.get("text", "") for part in _parts(content))


def _turns(system, turns, key):
    roles = [turn.get("role", "tool").replace("model", "assistant") for turn in turns]
    messages = [{"role": role, "content": _text(turn.get(key))} for role, turn in zip(roles, turns, strict=True)]
    return [{"role": "system", "content": _text(system)}, *messages] if system else messages


def read_call(path, body):
    if path.partition("?")[0].endswith("/responses"):
        messages, form = _turns(body.get("instructions"), body["input"], "content"), body.get("text", {}).get("format")
        return Call("responses", path, body, body["model"], messages, body.get("max_output_tokens"), form)
    if path.endswith("/v1/messages"):
        messages = _turns(body.get("system"), body["messages"], "content")
        form = body.get("output_config", {}).get("format") or body.get("output_format")
        return Call("anthropic", path, body, body["model"], messages, body["max_tokens"], form)
    if model := re.search(r"/models/([^:]+):generateContent", path):
        config = body.get("generationConfig", {})
        messages = _turns(body.get("systemInstruction", {}).get("parts"), body["contents"], "parts")
        schema = config.get("responseJsonSchema") or config.get("responseSchema")
        return Call(
            "gemini", path, body, model[1], messages, config.get("maxOutputTokens"), schema and {"schema": schema}
        )
    form, cap = body.get("response_format"), body.get("max_completion_tokens") or body.get("max_tokens")
    return Call("chat", path, body, body["model"], body["messages"], cap, form and form | form.get("json_schema", {}))


def _written(call, text, cut, read, shown, thought, shows_thinking):
    written = shown + thought
    if call.api == "responses":
        said = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        return {
            "id": "r",
            "model": call.model,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": [{"type": "reasoning", "id": "t", "summary": []}] * bool(thought) + [said] * bool(text),
            "usage": {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
            | {"output_tokens_details": {"reasoning_tokens": thought}},
        }
    if call.api == "anthropic":
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": call.model,
            "content": [{"type": "text", "text": text}] * bool(text),
            "stop_reason": "max_tokens" if cut else "end_turn",
            "usage": {"input_tokens": read, "output_tokens": written},
        }
    if call.api == "gemini":
        content = {"role": "model"} | ({"parts": [{"text": text}]} if text else {})
        return {
            "candidates": [{"content": content, "finishReason": "MAX_TOKENS" if cut else "STOP"}],
            "usageMetadata": {"promptTokenCount": read, "totalTokenCount": read + written}
            | {
                name: count
                for name, count in (("candidatesTokenCount", shown), ("thoughtsTokenCount", thought))
                if count
            },
        }
    message = {"role": "assistant", "content": text}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    if shows_thinking:
        message[shows_thinking] = "hmm " * thought
    elif "/openai/chat" in call.path:  # Gemini shows its thinking only in the total
        usage["completion_tokens"] = shown
    else:
        usage["completion_tokens_details"] = {"reasoning_tokens": thought}
    choice = {"index": 0, "message": message, "finish_reason": "length" if cut else "stop"}
    return {
        "id": "c",
        "object": "chat.completion",
        "created": 1,
        "model": call.model,
        "choices": [choice],
        "usage": usage,
    }


def _with_calls(call, reply, message):
    """Each API's own form of a turn's calls, with what that API wants sent back."""
    for number, made in enumerate(message["tool_calls"]):
        name, arguments = made["function"].values()
        if call.api == "responses":
            reply["output"].append({"type": "function_call", "call_id": made["id"], **made["function"]})
        elif call.api == "anthropic":
            reply["content"] += [THOUGHT, HIDDEN_THOUGHT] if number == 0 else []
            reply["content"].append(
                {"type": "tool_use", "id": made["id"], "name": name, "input": json.loads(arguments)}
            )
            reply["stop_reason"] = "tool_use"
        elif call.api == "gemini":
            part = {"functionCall": {"name": name, "args": json.loads(arguments)}}
            signature = {} if number else {"thoughtSignature": SIGNATURE}
            reply["candidates"][0]["content"].setdefault("parts", []).append(part | signature)
        else:
            reply["choices"][0] |= {"message": message, "finish_reason": "tool_calls"}
    return reply


class Service(ScriptedEndpoint):
    """`script` is given each call as a chat request. `calls` has them all, and `refused` those that met a rule.

    The model `thinks` for so many tokens first, which `shows_thinking` names a key for. Like Ollama, a service with a
    `window` reads only that many tokens, and answers all the same.
    """

    def __init__(self, script, *rules, key=KEY, thinks=0, shows_thinking=None, window=None):
        self.rules, self.key, self.thinks, self.shows_thinking, self.window = rules, key, thinks, shows_thinking, window
        self.calls, self.refused = [], []
        super().__init__(script)
        self.origin = self.url.removesuffix("/v1")

    def receive(self, path, body, headers):
        call = read_call(path, body)
        self.calls.append(call)
        self.headers.append(headers)
        if self.key and not any(self.key in value for value in headers.values()):
            return error(401, message="Incorrect API key provided.", code="invalid_api_key")
        if refusal := next(filter(None, (rule(call) for rule in self.rules)), None):
            self.refused.append(call)
            return refusal
        text = self.script({"messages": call.messages, "seed": body.get("seed", 0)})
        if isinstance(text, dict):
            read, written = len(call.text.split()), len(words_in(text))
            self.served.append((read, written))
            return Raw(
                200, _with_calls(call, _written(call, text["content"] or "", False, read, written, 0, None), text)
            )
        if call.schema and not text.startswith("{"):
            *others, last = call.schema["properties"]
            text = json.dumps(dict.fromkeys(others, "Plain.") | {last: text})
        cap = call.cap or 1 << 20
        thought = min(self.thinks, cap)
        words = text.split()[: cap - thought]
        cut, read = len(words) < len(text.split()), min(len(call.text.split()), self.window or 1 << 30)
        self.served.append((read, thought + len(words)))
        reply = _written(call, " ".join(words) if cut else text, cut, read, len(words), thought, self.shows_thinking)
        return Raw(200, reply | ({"system_fingerprint": "fp_ollama"} if self.window else {}))


def _invalid(message, param=None, code=None):
    return error(400, message=message, type="invalid_request_error", param=param, code=code)


def cap_floor(call):
    """The Responses API, Azure, and gateways to them."""
    if call.cap and call.cap < 16:
        why = f"integer below minimum value. Expected a value >= 16, but got {call.cap} instead."
        return _invalid(f"Invalid 'max_output_tokens': {why}", "max_output_tokens", "integer_below_min_value")
    return None


_OPENAI_KEYS = {"model", "temperature", "top_p", "store", "stream", "user", "service_tier", "tools", "tool_choice"}
_OPENAI_KEYS_BY_API = {
    "chat": {"messages", "max_tokens", "max_completion_tokens", "seed", "stop", "response_format", "reasoning_effort"},
    "responses": {"input", "instructions", "max_output_tokens", "text", "reasoning", "include"},
}


def _is_strict(schema):
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, dict):
        return True
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(
        schema.get("properties", ())
    )
    return (schema.get("type") != "object" or closed) and _is_strict(list(schema.values()))


def openai(call):
    body, reasons = call.body, re.match(r"gpt-5|o\d", call.model)
    if "/" in call.model:
        return _invalid("invalid model ID")
    if unknown := body.keys() - _OPENAI_KEYS - _OPENAI_KEYS_BY_API[call.api]:
        return _invalid(f"Unknown parameter: '{min(unknown)}'.", min(unknown), "unknown_parameter")
    if {"max_tokens", "max_completion_tokens"} <= body.keys():
        return _invalid("Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported.")
    if reasons and "max_tokens" in body:
        why = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
        return _invalid(f"Unsupported parameter: {why}", "max_tokens", "unsupported_parameter")
    if reasons and body.get("temperature", 1) != 1:
        why = f"'temperature' does not support {body['temperature']} with this model. Only the default (1) value is."
        return _invalid(f"Unsupported value: {why}", "temperature", "unsupported_value")
    if not reasons and body.keys() & {"reasoning", "reasoning_effort"}:
        return _invalid("Unrecognized request argument supplied: reasoning_effort")
    if call.schema and (
        call.schema.get("type") != "object" or (call.form.get("strict") and not _is_strict(call.schema))
    ):
        why = "'additionalProperties' is required to be supplied and to be false."
        return _invalid(f"Invalid schema for response_format 'answer': {why}", "response_format")
    if call.schema and call.form.get("strict") and json.dumps(call.schema).count('"label-') > 1000:
        return _invalid("Invalid schema for response_format 'answer': at most 1000 enum values", "response_format")
    for index, message in enumerate(call.messages if call.api == "chat" else ()):
        ids = [made["id"] for made in message.get("tool_calls", ())]
        if ids != [turn.get("tool_call_id") for turn in call.messages[index + 1 :][: len(ids)]]:
            return _invalid("An assistant message with 'tool_calls' must be followed by tool messages.")
    if call.form and call.form["type"] == "json_object" and "json" not in call.text.lower():
        return _invalid("'messages' must contain the word 'json' to use 'response_format' of type 'json_object'.")
    return cap_floor(call) if call.api == "responses" else None


def google_error(call, status, name, message, details=()):
    body = {"error": {"code": status, "message": message, "status": name, "details": list(details)}}
    return Raw(status, [body] if call.api == "chat" else body)


def gemini(call):
    if call.api == "chat" and (unknown := call.body.keys() & {"seed", "store"}):
        why = f'Invalid JSON payload received. Unknown name "{min(unknown)}": Cannot find field.'
        return google_error(call, 400, "INVALID_ARGUMENT", why)
    return None


def gemini_limit(call, quota="GenerateRequestsPerMinutePerProjectPerModel-FreeTier", limit=15, delay=0.3):
    message = (
        "You exceeded your current quota, please check your plan and billing details. For more information on this "
        "error, head to: https://ai.google.dev/gemini-api/docs/rate-limits.\n* Quota exceeded for metric: "
        f"generativelanguage.googleapis.com/generate_content_free_tier_requests, limit: {limit}\n"
        f"Please retry in {delay}s."
    )
    violation = {"quotaId": quota, "quotaValue": str(limit)}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{int(delay)}s"},
    ]
    return google_error(call, 429, "RESOURCE_EXHAUSTED", message, details)


def gemini_blocks_prompt(call):
    usage = {"promptTokenCount": 9, "totalTokenCount": 9}
    if call.api == "gemini":
        return Raw(200, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": usage})
    return Raw(200, {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]})


def gemini_blocks_reply(call):
    usage = {"promptTokenCount": 9, "totalTokenCount": 9}
    if call.api == "gemini":
        return Raw(200, {"candidates": [{"finishReason": "SAFETY", "index": 0}], "usageMetadata": usage})
    return Raw(200, {"choices": [{"finish_reason": "content_filter: SAFETY", "message": {"role": "assistant"}}]})


def gemini_overflows(call):
    why = "The input token count (1200293) exceeds the maximum number of tokens allowed (1048575)."
    return google_error(call, 400, "INVALID_ARGUMENT", why)


def anthropic(call):
    if re.search('"(?:minimum|maximum)":', json.dumps(call.schema)):
        return _invalid("output_config.format.schema: numeric bounds are not supported")
    blocks = [part for message in call.body["messages"] for part in _parts(message["content"])]
    texts = [part["text"] for part in blocks if part["type"] == "text"]
    if all(map(str.strip, texts)):
        return None
    why = "must contain non-whitespace text" if all(texts) else "must be non-empty"
    complaint = {"type": "invalid_request_error", "message": f"messages: text content blocks {why}"}
    return Raw(400, {"type": "error", "error": complaint})


def deepseek(call):
    if call.schema:
        return _invalid("This response_format type is unavailable now", code="invalid_request_error")
    return None


def groq_too_large(call):
    why = "on tokens per minute (TPM): Limit 6000, Requested 10338, please reduce your message size and try again."
    return error(413, message=f"Request too large for model `{call.model}` {why}", code="rate_limit_exceeded")


def openrouter_moderates(call):
    why = f'{call.model} requires moderation on OpenAI. Your input was flagged for "harassment".'
    return error(403, code=403, message=why, metadata={"reasons": ["harassment"], "flagged_input": "..."})
