"""OpenAI's chat completions: a task's inputs from a request, and its outputs as a reply."""

import json
from collections.abc import Sequence
from typing import Any

from burnish.run.traffic import Record
from burnish.runtime.chat import SYSTEM_ROLES, chat_inputs
from burnish.runtime.messages import parts_of, text_of, turn
from burnish.runtime.prompts import EARLIER_TURNS, TURN, Field, as_text
from burnish.runtime.results import CUT_OFF, ERROR
from burnish.serve.errors import Failure
from burnish.serve.inputs import InputReader
from burnish.signatures.fields import fields_of, is_chat


def inputs_in(request: dict[str, Any], signature: Any, reader: InputReader) -> dict[str, Any]:
    """A chat task takes the whole request. Any other has its own prompt and settings, and reads the user's turn."""
    chat = chat_inputs(request)
    if is_chat(signature):
        return chat
    turns = [item for item in chat["messages"] if item["role"] not in SYSTEM_ROLES]
    if not turns or turns[-1]["role"] != "user" or turns[-1].get("content") is None:
        raise Failure("invalid_request", "messages must end with a user message, which holds the inputs.")
    inputs, outputs = fields_of(signature)
    history = next((item.name for item in inputs if item.form == EARLIER_TURNS), None)
    is_text = all(part["type"] == "text" for item in turns for part in parts_of(item))
    takes_turns = [item["role"] for item in turns[:-1]] == ["user", "assistant"] * (len(turns) // 2)
    if chat["tools"] or not is_text or (turns[1:] and not (history and takes_turns and len(outputs) == 1)):
        cure = "Send one user message of text, or compile a task with signature: chat."
        raise Failure("invalid_request", f"This task cannot use earlier turns, tools or images. {cure}")
    names = [name for name in reader.required or reader.names if name != history]
    earlier = [
        {names[0]: text_of(asked), outputs[0].name: text_of(said)}
        for asked, said in zip(turns[:-1:2], turns[1::2], strict=True)
    ]
    return _read(text_of(turns[-1]), names, {history: {"messages": earlier}} if history else {}, reader)


def _read(text: str, names: list[str], known: dict[str, Any], reader: InputReader) -> dict[str, Any]:
    """A task with one input takes the text as it is. Any task with more takes a JSON object of them."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if len(reader.names) > len(known) + 1 and isinstance(value, dict) and value.keys() & set(reader.names):
        return reader.read(json.dumps(known | value), "invalid_request")
    if len(names) > 1:
        example = json.dumps(dict.fromkeys(names, "..."))
        raise Failure("invalid_request", f"The user message must be a JSON object of the inputs: {example}.")
    try:
        return reader.read(json.dumps(known | {names[0]: text}), "invalid_request")
    except Failure:
        if value is None:
            raise
    return reader.read(json.dumps(known | {names[0]: value}), "invalid_request")


def completion(record: Record, name: str, fields: Sequence[Field]) -> dict[str, Any]:
    """`fields` are the task's outputs, so the content keeps its form whichever program won."""
    assert record.outputs is not None
    values = {item.name: record.outputs[item.name] for item in fields}
    only = values[fields[0].name] if len(fields) == 1 else values
    message = only if fields[0].form == TURN else turn("assistant", as_text(only))
    marked = (reason for mark, reason in ((ERROR, "content_filter"), (CUT_OFF, "length")) if mark in record.outputs)
    reason = next(marked, "tool_calls" if "tool_calls" in message else "stop")
    return {
        "id": f"chatcmpl-{record.id}",
        "object": "chat.completion",
        "created": int(record.time.timestamp()),
        "model": name,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": record.input_tokens,
            "completion_tokens": record.output_tokens,
            "total_tokens": record.tokens,
        },
        "outputs": record.outputs,
    }


def events(whole: dict[str, Any], options: Any) -> str:
    """A completion as server-sent events. A loop may still reject any draft, so the turn is one chunk."""
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    delta, reason = whole["choices"][0]["message"], whole["choices"][0]["finish_reason"]
    if calls := delta.get("tool_calls"):
        delta = delta | {"tool_calls": [call | {"index": index} for index, call in enumerate(calls)]}
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "outputs": whole["outputs"]},
    ]
    if isinstance(options, dict) and options.get("include_usage"):
        chunks.append({"choices": [], "usage": whole["usage"]})
    return "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
