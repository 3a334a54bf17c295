"""A chat task's request and reply: reading them from a row, showing them as text, and adding turns to them."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from burnish.runtime.errors import InputError
from burnish.runtime.messages import CAP_NAMES, SETTINGS, Message, Request, parts_of, require_sendable, text_of, turn

NEXT_TURN = "Write the assistant's next turn."  # a chat's instruction, which is not sent; only what is added to it is
# The columns of a row that belong to its request. Any other key of a request goes under `settings`.
REQUEST_KEYS = (
    *SETTINGS, *CAP_NAMES, "temperature", "response_format", "verbosity", "prompt_cache_key", "n", "functions",
)  # fmt: skip
ROW_KEYS = ("messages", "settings", *REQUEST_KEYS)
SYSTEM_ROLES = ("system", "developer")

_NO_MEANING = re.compile(r"\s|\.\Z|(?<=\d) ?\*(?= ?[a-z])")  # spaces, a closing full stop, and the sign in 3*x
_SHOWN_CHARACTERS = 1000  # of a tool's result, and of a demo's turns


def chat_inputs(request: Mapping[str, Any]) -> dict[str, Any]:
    """A request in OpenAI's chat format as the inputs `messages`, `tools` and `settings`."""
    messages, tools = request.get("messages") or [], request.get("tools") or []
    apart = ("messages", "tools", "settings", "model", "stream", "stream_options")
    try:
        given = {**(request.get("settings") or {}), **request}
        settings = {name: value for name, value in given.items() if name not in apart and value is not None}
        require_sendable(Request(messages, options=settings))
        if not (transcript(messages) and all(tool_schemas(tools))):
            raise LookupError("no turn, or a tool with no name")
    except (LookupError, TypeError, AttributeError):
        raise InputError("A chat needs messages, each with a role, and any tools, in OpenAI's chat format.") from None
    return {"messages": messages, "tools": tools, "settings": settings}


def request_in(row: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs in a row of a file. A closing assistant turn is the row's label, and is left out."""
    inputs = chat_inputs(row)
    *earlier, last = inputs["messages"]
    return inputs | {"messages": earlier} if earlier and last["role"] == "assistant" else inputs


def tool_schemas(tools: Sequence[Any]) -> dict[str, dict[str, Any]]:
    """The JSON Schema of each tool's arguments, by its name."""
    return {tool["function"]["name"]: {**(tool["function"].get("parameters") or {})} for tool in tools}


def calls_in(message: Any) -> list[tuple[str, Any]]:
    """Each call's name and arguments. Arguments that are not JSON stay text."""

    def value(written: Any) -> Any:
        try:
            return json.loads(written or "{}")
        except (ValueError, TypeError, RecursionError):
            return written

    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return [(function["name"], value(function.get("arguments"))) for function in functions]


def plain_value(value: Any) -> Any:
    """An argument as it is compared: 2.0 is 2, and text is without case and spacing."""
    if isinstance(value, dict):
        return {key: plain_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain_value, value))
    if isinstance(value, str):
        return _NO_MEANING.sub("", value.casefold().replace("**", "^"))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def without_defaults(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """The arguments as they are compared, without those that only say what leaving them out would."""
    properties = schema.get("properties") or {}
    defaults = {name: plain_value(part.get("default")) for name, part in properties.items() if isinstance(part, dict)}
    return {name: it for name, it in plain_value(arguments).items() if repr(it) != repr(defaults.get(name, ...))}


def same_calls_key(message: Any, tools: Sequence[Any]) -> str:
    """Equal for two turns that make the same calls, in any order."""
    schemas = tool_schemas(tools)
    calls = [
        [name, without_defaults(given, schemas.get(name, {})) if isinstance(given, dict) else given]
        for name, given in calls_in(message)
    ]
    return "".join(sorted(json.dumps(call, sort_keys=True) for call in calls))


def tool_call(name: str, arguments: Any, call_id: str) -> Any:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": written}}


def turn_text(message: Any) -> str:
    """A turn's words and calls, without their ids."""
    images = ["[image]" for part in parts_of(message) if part.get("type") == "image_url"]
    calls = [f"Calls {name} with {json.dumps(given, ensure_ascii=False)}" for name, given in calls_in(message)]
    return "\n".join(filter(None, [*images, text_of(message), *calls]))


def transcript(messages: Sequence[Any]) -> str:
    """A conversation for a critic or a judge to read."""
    lines = (f"{item['role'].title()}: {turn_text(item)}" for item in messages)
    return "\n".join(_clipped(line, 4 * _SHOWN_CHARACTERS) if line.startswith("Tool") else line for line in lines)


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]} [...] {text[-most // 2 :]}"


def demos_text(demos: Sequence[Mapping[str, Any]]) -> str:
    """Demos as text for the system's turn. As turns they would pass for part of this chat, and need tools' results."""
    shown = []
    for demo in demos:
        start = max((index for index, item in enumerate(demo["messages"]) if item["role"] == "user"), default=0)
        asked = _clipped(transcript(demo["messages"][start:]), _SHOWN_CHARACTERS)
        shown.append(f"{asked}\nAssistant: {turn_text(demo['reply']) or 'Answers in words, and calls no tool.'}")
    return "\n\n".join(["Examples of right turns, from other chats:", *shown]) if shown else ""


def shared_opening(rows: Sequence[Any]) -> int:
    """How many characters open every row's request. Tools come before those, so they must be the same too."""
    texts = [text_of(row["messages"][0]) if row["tools"] == rows[0]["tools"] else "" for row in rows]
    return len(os.path.commonprefix(texts))


def with_text(message: Message, text: str) -> Message:
    """A turn with more words at its end."""
    said = message["content"]
    longer = [*said, {"type": "text", "text": text}] if isinstance(said, list) else f"{said}\n\n{text}"
    return {**message, "content": longer}


def with_guidance(messages: list[Message], guidance: str) -> list[Message]:
    """The conversation with words added to the end of the system's turn, so that its opening stays cached."""
    if not guidance:
        return messages
    if messages[0]["role"] in SYSTEM_ROLES:
        return [with_text(messages[0], guidance), *messages[1:]]
    return [turn("system", guidance), *messages]


def feedback_turns(draft: Any, feedback: str) -> list[Message]:
    """A draft, and the feedback on it as the user's turn. A small model takes feedback in a tool's result for an error.

    Providers want a result after each call, and some want the assistant's turn after the results.
    """
    said = turn("assistant", draft) if isinstance(draft, str) else draft
    results = [Message(role="tool", tool_call_id=it["id"], content="Not run.") for it in said.get("tool_calls") or ()]
    asking = [turn("assistant", "What should I change?")] if results else []
    return [said, *results, *asking, turn("user", feedback)]
