"""A chat completion in the form of OpenAI's Responses API."""

import json
from collections.abc import Iterator
from typing import Any

_UNFINISHED = {"length": "max_output_tokens", "content_filter": "content_filter"}


def response(completion: dict[str, Any], request: dict[str, Any]) -> dict[str, Any]:
    choice, usage, key = completion["choices"][0], completion["usage"], completion["id"].removeprefix("chatcmpl-")
    message, reason = choice["message"], _UNFINISHED.get(choice["finish_reason"])
    status = "incomplete" if reason else "completed"
    output = [
        {"type": "function_call", "id": f"fc_{key}_{number}", "call_id": call["id"]} | call["function"]
        for number, call in enumerate(message.get("tool_calls", ()))
    ]
    if message["content"] or not output:
        text = {"type": "output_text", "text": message["content"], "annotations": []}
        output.insert(0, {"type": "message", "id": f"msg_{key}", "role": "assistant", "content": [text]})
    return {
        "id": f"resp_{key}",
        "object": "response",
        "created_at": completion["created"],
        "model": completion["model"],
        "status": status,
        "incomplete_details": reason and {"reason": reason},
        "output": [item | {"status": status} for item in output],
        "tools": request.get("tools") or [],
        "tool_choice": request.get("tool_choice") or "auto",
        "parallel_tool_calls": request.get("parallel_tool_calls") is not False,
        "usage": {
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage["total_tokens"],
        },
        "outputs": completion["outputs"],
    }


def _steps(whole: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "created", {"response": whole | {"status": "in_progress", "output": []}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0}
            yield "output_item.added", place | {"item": item | {"content": []}}
            yield "content_part.added", place | {"part": part | {"text": ""}}
            yield "output_text.delta", place | {"delta": part["text"], "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        else:
            yield "output_item.added", place | {"item": item | {"arguments": ""}}
            yield "function_call_arguments.delta", place | {"delta": item["arguments"]}
            yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
        yield "output_item.done", place | {"item": item}
    yield whole["status"], {"response": whole}


def events(whole: dict[str, Any]) -> str:
    """A response as server-sent events."""
    sent = ({"type": f"response.{kind}", "sequence_number": n} | data for n, (kind, data) in enumerate(_steps(whole)))
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in sent)
