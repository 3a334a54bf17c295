"""Reading a chat completion: its turn, why it ended, and what it is billed for."""

import json
import re
from dataclasses import replace
from typing import Any

from burnish.runtime.client.faults import RetryableError
from burnish.runtime.messages import Reply, Request, Usage, estimate_tokens, text_of, turn
from burnish.runtime.replies.markup import split_thinking

# How finish reasons begin, in every provider's words.
_FILTERED = r"content_filter|(?:image_)?(?:safety|prohibited|recitation)|blocklist|refusal|spii|language|promptfeedback"
_UNFINISHED = r"length|max_(?:output_)?tokens|model_length|model_context_window"
_BAD_CALL = r"malformed_function_call|unexpected_tool_call|too_many_tool_calls"
_INTERRUPTED = r"error|abort|fail|cancel|incomplete|insufficient_system|other|malformed_response|missing_thought|pause"
# What a provider may need sent back with the calls that it goes with.
_SENT_BACK = ("thinking_blocks", "reasoning_content", "reasoning_details", "extra_content")


def read_completion(name: str, request: Request, document: Any) -> Reply:
    """The reply of the model `name`. Raises RetryableError for one that is broken, or was interrupted."""
    try:
        if (document.get("promptFeedback") or {}).get("blockReason"):
            return Reply(problem="refused")
        reason = str(document["choices"][0].get("finish_reason")).lower()
        reply = _reply_in(request, document, reason)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise unreadable_reply(name) from None
    if re.match(_INTERRUPTED, reason):
        known = None if reply.usage.estimated else reply
        raise RetryableError(f"{name} interrupted its reply ({reason:.40})", billed=True, suspect=True, reply=known)
    if re.match(_BAD_CALL, reason):
        return replace(reply, stop="length", problem="unparseable", cause=f"{name} wrote a malformed tool call")
    seen = reply.usage.input
    if not reply.usage.estimated and _prompt_was_cut(request, seen, document.get("system_fingerprint") == "fp_ollama"):
        cause = f"{name} read only {seen:,} tokens of a longer prompt. Give it more context (OLLAMA_CONTEXT_LENGTH)"
        return replace(reply, message=turn("assistant", ""), problem="overflow", cause=cause)
    return reply


def unreadable_reply(name: str) -> RetryableError:
    return RetryableError(f"{name} sent a reply that is not a chat completion", billed=True, suspect=True)


def _reply_in(request: Request, document: Any, reason: str) -> Reply:
    choice, usage = document["choices"][0], document.get("usage") or {}
    may_be_empty = re.match(f"{_FILTERED}|{_UNFINISHED}|{_BAD_CALL}|{_INTERRUPTED}", reason)
    message = choice.get("message") or {} if may_be_empty else choice["message"]
    content = message.get("content") or ""
    thought = message.get("reasoning_content") or message.get("reasoning") or ""
    if isinstance(content, list):
        thought = thought or "".join(str(part.get("thinking", "")) for part in content)
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    calls = [_tool_call(request, *numbered) for numbered in enumerate(message.get("tool_calls") or ())]

    read, written, total = (usage.get(f"{kind}_tokens") for kind in ("prompt", "completion", "total"))
    details = usage.get("prompt_tokens_details") or {}
    apart = [usage.get(f"cache_{kind}_input_tokens") or 0 for kind in ("read", "creation")]  # Anthropic's
    cached = int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or apart[0])
    stored = int(details.get("cache_write_tokens") or apart[1])
    counted = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    if isinstance(read, int) and isinstance(written, int):
        read += 0 if details and read >= sum(apart) else sum(apart)
        if isinstance(total, int) and total > read + written:
            written, counted = total - read, total - read - written  # billed, and shown only in the total

    # Some servers give `tool_calls` as the reason also at the cap.
    at_cap = calls and isinstance(written, int) and request.cap and written >= request.cap
    cut_off = bool(at_cap or re.match(_UNFINISHED, reason))
    thought = counted if isinstance(counted, int) and counted > 0 else str(thought)
    reply = make_reply(request, content, cut_off, (read, written), thought, json.dumps(calls) if calls else "")
    sent_back: Any = {key: message[key] for key in _SENT_BACK if message.get(key)}
    cost = usage.get("cost")
    return replace(
        reply,
        message=turn("assistant", reply.text or None) | {"tool_calls": calls} | sent_back if calls else reply.message,
        usage=replace(reply.usage, cached_input=cached, cache_write=stored) if cached or stored else reply.usage,
        model=str(document.get("model") or ""),
        problem="refused" if re.match(_FILTERED, reason) or message.get("refusal") else reply.problem,
        tier=str(document.get("service_tier") or usage.get("service_tier") or "").lower(),
        stated_usd=float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else None,
    )


def _tool_call(request: Request, number: int, call: Any) -> Any:
    """A call in OpenAI's shape. One that has no id gets one that no earlier turn has."""
    arguments = call["function"].get("arguments") or "{}"
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {
        "id": call.get("id") or f"call_{len(request.messages)}_{number}",
        "type": "function",
        "function": {"name": call["function"]["name"], "arguments": text},
    } | {key: call[key] for key in _SENT_BACK if call.get(key)}


def make_reply(
    request: Request, text: str, cut_off: bool, counts: tuple[object, object], thought: int | str = 0, calls: str = ""
) -> Reply:
    """A reply from its text, and the `counts` of tokens read and written, which are estimated if missing.

    `thought` is the reasoning that came apart from the text: its tokens, or else its own text.
    """
    read, written = counts
    inline, text = split_thinking(text.encode("utf-8", "replace").decode())
    thought, said, cap = thought or inline, text + calls, request.cap
    if isinstance(read, int) and isinstance(written, int) and read > 0 and written >= 0:
        estimated = False
    else:
        read = sum(estimate_tokens(text_of(message)) + 4 for message in request.messages)
        written, estimated = estimate_tokens(said + thought if isinstance(thought, str) else said), True
        if cap and (cut_off or cap < written <= 3 * cap):  # too rough to prove an overrun
            written = cap
    if isinstance(thought, str):
        thought = written - written * len(said) // (len(said) + len(thought)) if thought else 0
    if not thought and written > len(said.encode()) + 8:  # more than any tokenizer could make of it
        thought = written - estimate_tokens(said)
    only_thought = cut_off and not said.strip()
    if only_thought:
        thought = thought and written if said else written or cap or 0
    usage = Usage(1, read, written, thinking=thought, estimated=estimated)
    problem = "thinking" if only_thought else None
    return Reply(turn("assistant", text), "length" if cut_off else "stop", usage, problem=problem)


def _prompt_was_cut(request: Request, read: float, ollama: bool) -> bool:
    """Ollama drops what its window cannot hold, and answers. Only its count of the tokens that it read shows that."""
    if read < 256 and not ollama:
        return False
    text = " ".join(map(text_of, request.messages))
    size = len(text.encode("utf-8", "replace"))
    unspaced = len(re.findall("[\u0e00-\u0e7f\u3040-\u9fff]", text))  # Thai, Japanese and Chinese
    fewest = min(len(text.split()), size // 5) + unspaced // 5  # that any tokenizer could make of it
    at_window = ollama and any(abs(read - 2**power) <= 4 for power in range(11, 21))
    return fewest > 1.05 * read or (at_window and size // 4 > read)
