"""Translating into OpenAI's chat format: from Responses, Anthropic's format, ShareGPT and OpenTelemetry."""

import json
from typing import Any

from burnish.runtime.cells import unpacked
from burnish.runtime.chat import tool_call
from burnish.runtime.errors import InputError
from burnish.runtime.prompts import as_text

_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant"}
_TURN_KEYS = ("content", "parts", "tool_calls", "thinking_blocks")
_NOT_SENT = ("id", "type", "status", "weight", "from", "value", "parts", "content_parts")
_RENAMED = {"max_output_tokens": "max_tokens", "stop_sequences": "stop"}
_TEXTS = ("text", "input_text", "output_text")
_IMAGES = ("image", "input_image")
_STATEFUL = ("previous_response_id", "conversation", "prompt", "background")
_NO_EFFECT = ("include", "truncation", "max_tool_calls", "thinking")  # on what a chat completion holds


def chat_request(request: dict[str, Any]) -> dict[str, Any]:
    """A request of the Responses API's or of Anthropic's. One in the chat format stays as it is."""
    if named := next((name for name in _STATEFUL if request.get(name)), None):
        raise InputError(f"A request has {named}, and burnish keeps no earlier ones. Send the whole conversation.")
    body = {_RENAMED.get(name, name): value for name, value in request.items() if name not in _NO_EFFECT}
    system, items = body.pop("instructions", None) or body.pop("system", None), body.pop("input", None)
    turns = body.get("messages") or ([{"role": "user", "content": items}] if isinstance(items, str) else items) or []
    body["messages"] = chat_turns([{"role": "system", "content": system}, *turns] if system else turns)
    body["tools"] = [_tool(tool) for tool in body.get("tools") or ()]
    if isinstance(choice := body.get("tool_choice"), dict) and "function" not in choice:
        named_tool, mode = {"type": "function", "function": {"name": choice.get("name")}}, choice["type"]
        body["tool_choice"] = named_tool if "name" in choice else "required" if mode == "any" else mode
    if items is not None:
        text, reasoning = body.pop("text", None) or {}, body.pop("reasoning", None) or {}
        form = dict(text.get("format") or {"type": "text"})
        kind = form.pop("type")
        body["response_format"] = None if kind == "text" else {"type": kind} | ({"json_schema": form} if form else {})
        body |= {"verbosity": text.get("verbosity"), "reasoning_effort": reasoning.get("effort")}
    return body


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" in tool:
        return tool
    if tool.get("type", "function") not in ("function", "custom") or not tool.keys() & {"parameters", "input_schema"}:
        raise InputError(f'A request has the tool "{tool.get("type")}", which only its provider runs. Use functions.')
    function = {"parameters" if key == "input_schema" else key: it for key, it in tool.items() if it is not None}
    marks = {"cache_control": function.pop("cache_control")} if "cache_control" in function else {}
    return {"type": "function", "function": {key: it for key, it in function.items() if key != "type"}} | marks


def chat_reply(logged: Any) -> Any:
    """The assistant's turn in a completion, a Response, a message or a text. An error has none."""
    held = unpacked(logged)
    if isinstance(held, dict) and (held.get("choices") or held.get("object") == "response"):
        held = held["choices"][0]["message"] if held.get("choices") else held["output"]
    if isinstance(held, dict) and held.keys() & {"role", "tool_calls"}:
        held = [{"role": "assistant"} | {key: held[key] for key in _TURN_KEYS if key in held}]
    if isinstance(held, list) and all(isinstance(item, dict) and item.keys() & {"role", "type"} for item in held):
        return next(reversed(chat_turns(held)), None)
    is_error = isinstance(held, dict) and held.get("error")
    return {"role": "assistant", "content": as_text(logged)} if logged and not is_error else None


def chat_turns(items: list[Any]) -> list[Any]:
    """Turns, or the items of a Response. Those in the chat format stay as they are."""
    turns: list[Any] = []
    for item in items:
        role = item.get("role") or item.get("from")
        content = next((item[key] for key in ("content_parts", "content", "value", "parts") if item.get(key)), None)
        if role == "function_call":  # ShareGPT's
            _add_parts(turns, None, [{"type": "tool_call", **json.loads(content or "")}])
        elif role == "observation":
            turns.append({"role": "tool", "tool_call_id": turns[-1]["tool_calls"][-1]["id"], "content": content})
        elif role is None:  # a call, a result or a thought stands alone in a Response
            _add_parts(turns, None, [item])
        elif isinstance(content, list) and any(_is_foreign(part) or _part(part) != part for part in content):
            _add_parts(turns, role, content)
        else:
            kept = {key: value for key, value in item.items() if key not in _NOT_SENT}
            turns.append(kept | {"role": _ROLES.get(role, role)} | ({"content": content} if content else {}))
    return turns


def _is_foreign(part: dict[str, Any]) -> bool:
    return str(part["type"]).startswith(("tool_", "function_", "thinking", "redacted_", "reasoning"))


def _add_parts(turns: list[Any], role: str | None, parts: list[Any]) -> None:
    """Add a turn whose parts hold calls, results or thoughts. With no role, a call joins the assistant's last turn."""
    said, calls, blocks = [], [], []
    for part in parts:
        call_id = part.get("call_id") or part.get("tool_use_id") or part.get("id") or f"call{len(turns):05}"
        if part["type"] in ("tool_use", "tool_call", "function_call"):
            calls.append(tool_call(part["name"], part.get("input", part.get("arguments", {})), call_id))
        elif part["type"] in ("tool_result", "tool_call_response", "function_call_output"):
            result: Any = next((part[key] for key in ("content", "response", "result", "output") if key in part), "")
            kinds = {isinstance(it, dict) and it.get("type") for it in result} if isinstance(result, list) else set()
            content = list(map(_part, result)) if kinds and kinds <= {*_TEXTS, *_IMAGES} else as_text(result)
            turns.append({"role": "tool", "tool_call_id": call_id, "content": content})
        elif "signature" in part or part["type"] == "redacted_thinking":
            blocks.append(part)
        elif not _is_foreign(part):
            said.append(_part(part))
    is_text = all(part.keys() == {"type", "text"} for part in said)
    message = {"role": role or "assistant", "content": "".join(part["text"] for part in said) if is_text else said}
    if calls and role is None and turns and turns[-1]["role"] == "assistant":
        turns[-1] = turns[-1] | {"tool_calls": [*turns[-1].get("tool_calls", ()), *calls]}
    elif calls:
        thinking = {"thinking_blocks": blocks} if blocks else {}
        turns.append(message | {"content": message["content"] or None, "tool_calls": calls} | thinking)
    elif said:
        turns.append(message)


def _part(part: dict[str, Any]) -> dict[str, Any]:
    """Text or an image. Any other part keeps its type, by which it is refused."""
    kind, source = part["type"], part.get("source") or part
    if kind in _TEXTS:
        text = next(part[key] for key in ("text", "content", "value") if key in part)
        return {"type": "text", "text": text} | {key: part[key] for key in part if "cache" in key}
    if kind in _IMAGES or part.get("modality") == "image":
        url = source.get("url") or source.get("image_url") or source.get("uri")
        media, data = source.get("media_type") or source.get("mime_type"), source.get("data") or source.get("content")
        detail = {"detail": part["detail"]} if part.get("detail") else {}
        return {"type": "image_url", "image_url": {"url": url or f"data:{media};base64,{data}"} | detail}
    return {"type": "file"} if kind in ("document", "input_file") else part


def span_call(attributes: Any) -> tuple[dict[str, Any], Any]:
    """The request and the reply in the attributes of an OpenTelemetry GenAI span, or of OTLP's form of them."""

    def plain(value: dict[str, Any]) -> Any:
        [(kind, held)] = value.items()
        return [*map(plain, held["values"])] if kind == "arrayValue" else int(held) if kind == "intValue" else held

    if isinstance(attributes, list):
        attributes = {item["key"]: plain(item["value"]) for item in attributes}
    found = {name.removeprefix("gen_ai."): unpacked(value) for name, value in attributes.items()}
    request = {name.removeprefix("request."): value for name, value in found.items() if name.startswith("request.")}
    names = {"input.messages": "messages", "tool.definitions": "tools", "system_instructions": "system"}
    request |= {ours: found[name] for name, ours in names.items() if name in found}
    return request, (found.get("output.messages") or [])[:1]
