"""Tool calls as JSON between tags, for a model whose chat template has no place for them.

Given such a template, llama.cpp leaves the earlier calls out of the prompt, and returns new ones as text.
"""

import json
import re
from dataclasses import replace

from burnish.runtime.chat import calls_in, tool_call, with_guidance
from burnish.runtime.messages import Message, Reply, Request, text_of, turn

TAG = "<tool_call>"
_CALL = re.compile(rf"{TAG}(.*?)</tool_call>", re.DOTALL)


def _tagged(name: str, arguments: object) -> str:
    return f"{TAG}\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def _as_text(message: Message) -> Message:
    if calls := [_tagged(*call) for call in calls_in(message)]:
        return turn("assistant", "\n".join([text_of(message), *calls]).strip())
    return turn("user", text_of(message)) if message["role"] == "tool" else message


def with_tags(request: Request, *, lists_tools: bool) -> Request:
    """The request with its calls and results as text. So are its tools, unless the template `lists_tools`."""
    messages = list(map(_as_text, request.messages))
    if lists_tools or not request.tools:
        return replace(request, messages=messages)
    tools = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in request.tools)
    guidance = f"You have these tools:\n{tools}\n\nWrite each call like this:\n{_tagged('NAME', {'KEY': 'VALUE'})}"
    return replace(request, messages=with_guidance(messages, guidance), tools=[])


def with_calls(reply: Reply, request: Request) -> Reply:
    """The reply with its tagged calls as calls. If one cannot be read, all of it stays text."""
    if not request.tools or request.options.get("tool_choice") == "none":
        return reply
    try:
        found = [(call["name"], call["arguments"]) for call in map(json.loads, _CALL.findall(reply.text))]
    except (ValueError, LookupError, TypeError, RecursionError):
        return reply
    words = _CALL.sub("", reply.text).strip()
    if not found or TAG in words:
        return reply
    calls = [tool_call(str(name), given, f"call_{len(request.messages)}_{n}") for n, (name, given) in enumerate(found)]
    return replace(reply, message=Message(role="assistant", content=words or None, tool_calls=calls))
