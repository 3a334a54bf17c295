"""OpenAI's chat completions: the last user message holds the inputs, and the reply's content holds the outputs."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from burnish.run.traffic import Record
from burnish.runtime import prompts
from burnish.serve.errors import Failure
from burnish.serve.inputs import InputReader


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[TextPart] | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatRequest(BaseModel):
    """The program has its own prompt, models and settings, so a request's are not used."""

    model: str = ""
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = Field(default=None, ge=1, le=1)


def inputs_in(request: ChatRequest, reader: InputReader, fields: Sequence[prompts.Field]) -> dict[str, Any]:
    """A task with one input takes the text as it is. Any task with more takes a JSON object of them."""
    last = request.messages[-1]
    if last.role != "user" or last.content is None:
        raise Failure("invalid_request", "messages must end with a user message, which holds the inputs.")
    text = last.content if isinstance(last.content, str) else "".join(part.text for part in last.content)
    value = _json_in(text)
    if len(fields) > 1 and isinstance(value, dict) and value.keys() & set(reader.names):
        return reader.read(text, "invalid_request")
    if len(only := reader.required or reader.names) > 1:
        example = json.dumps(dict.fromkeys(only, "..."))
        raise Failure("invalid_request", f"The user message must be a JSON object of the inputs: {example}.")
    try:
        return reader.read(json.dumps({only[0]: text}), "invalid_request")
    except Failure:
        if value is None:
            raise
    return reader.read(json.dumps({only[0]: value}), "invalid_request")


def _json_in(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def completion(record: Record, name: str, fields: Sequence[prompts.Field]) -> dict[str, Any]:
    """`fields` are the task's outputs, so the content keeps its form whichever program won."""
    assert record.outputs is not None
    values = {item.name: record.outputs[item.name] for item in fields}
    content = prompts.as_text(values[fields[0].name] if len(fields) == 1 else values)
    return {
        "id": f"chatcmpl-{record.id}",
        "object": "chat.completion",
        "created": int(record.time.timestamp()),
        "model": name,
        "choices": [{"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": record.input_tokens,
            "completion_tokens": record.output_tokens,
            "total_tokens": record.tokens,
        },
        "outputs": record.outputs,
    }


def events(whole: dict[str, Any], options: StreamOptions | None) -> str:
    """A completion as server-sent events. A loop may still reject any draft, so the content is one chunk."""
    head = {key: whole[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": whole["choices"][0]["message"], "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "outputs": whole["outputs"]},
    ]
    if options and options.include_usage:
        chunks.append({"choices": [], "usage": whole["usage"]})
    return "".join(f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
