"""One model call: what is sent, what comes back, and what it costs."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from burnish.runtime.errors import InputError

CAP_NAMES = ("max_tokens", "max_completion_tokens")
# The further keys of a chat request that a predictor or a `dspy.LM` may set.
SETTINGS = (
    "top_p", "top_k", "stop", "seed", "presence_penalty", "frequency_penalty", "logit_bias", "reasoning_effort",
    "tools", "tool_choice", "parallel_tool_calls", "user", "service_tier", "store",
)  # fmt: skip


class Function(TypedDict):
    name: str
    arguments: str  # JSON, which a model may have got wrong


class ToolCall(TypedDict):
    id: str
    type: str
    function: Function
    extra_content: NotRequired[dict[str, Any]]  # Gemini's thought signature


class Message(TypedDict):
    """A turn in OpenAI's chat format. `content` is text, a list of text and image parts, or None beside calls."""

    role: str
    content: Any
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]
    thinking_blocks: NotRequired[list[dict[str, Any]]]  # Anthropic's, which go back with the calls


def turn(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def text_of(message: Message) -> str:
    """A turn's words, without its images and calls."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def parts_of(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def size_of(messages: Iterable[Message]) -> int:
    """The characters of some turns' words and calls."""
    return sum(
        len(text_of(item)) + len(json.dumps(item["tool_calls"]) if "tool_calls" in item else "") for item in messages
    )


@dataclass(frozen=True)
class Request:
    """A chat request. `sample` tells apart draws of the same messages, and `schema` constrains a JSON reply.

    `options` has any further keys of OpenAI's format, such as `tool_choice`, `stop` and `top_p`, to send as they are.
    A `max_tokens` or `temperature` of None is not sent.

    The last three fields change no reply. The first `prompt_turns` turns are the prompt's, and the rest the row's.
    The first `shared` characters are the same for every query, and `cache_marks` asks to have those cached.
    """

    messages: list[Message]
    max_tokens: int | None = None
    temperature: float | None = 0.0
    sample: int = 0
    schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    prompt_turns: int = 0
    shared: int = 0
    cache_marks: bool = False

    @property
    def cap(self) -> int | None:
        """The lowest of `max_tokens` and the caps among the options."""
        return min(filter(None, [self.max_tokens, *map(self.options.get, CAP_NAMES)]), default=None)


def marked_turn(request: Request) -> int | None:
    """The place for a cache mark: the last turn of the system's or the user's that is shared whole."""
    place, left = None, request.shared
    for index, message in enumerate(request.messages[:-1]):
        left -= size_of([message])
        if left >= 0 and message["role"] in ("system", "developer", "user") and text_of(message):
            place = index
    return place


def require_sendable(request: Request) -> None:
    """Refuse, by its name, what burnish cannot send or whose reply it could not read."""
    for part in (part for message in request.messages for part in parts_of(message)):
        if (kind := part.get("type")) not in ("text", "image_url", "refusal"):
            what = {"file": "a file, such as a PDF", "input_audio": "audio"}.get(str(kind), f'a part of type "{kind}"')
            raise InputError(f"A request holds {what}, and burnish sends only text and images. Put its text there.")
    harmless = (None, 1, ["text"])
    for name in ("n", "best_of", "audio", "modalities", "functions", "function_call"):
        if (value := request.options.get(name)) not in harmless:
            cure = "Use tools and tool_choice" if name.startswith("function") else "It reads one reply, in text"
            raise InputError(f"A request sets {name} to {value!r:.60}, which burnish cannot send. {cure}.")


@dataclass(frozen=True)
class Usage:
    """The cost of a call, or of several.

    `input` includes `cached_input` and `cache_write`, and `output` includes `thinking`. `usd` is None where a price is
    unknown. `estimated` marks token counts that the server did not report.
    """

    calls: float = 0
    input: float = 0
    output: float = 0
    cached_input: float = 0
    cache_write: float = 0
    thinking: float = 0
    seconds: float = field(default=0.0, compare=False)
    usd: float | None = None
    estimated: bool = False

    @property
    def tokens(self) -> float:
        return self.input + self.output

    @staticmethod
    def total(parts: Iterable["Usage"], per: int = 1) -> "Usage":
        """The sum of some costs, or with `per` their mean."""
        columns = list(zip(*(vars(part).values() for part in parts), strict=True))
        if not columns:
            return Usage(usd=0.0)
        *amounts, prices, guesses = columns
        sums: list[Any] = [sum(column) / per if per > 1 else sum(column) for column in amounts]
        sums += [None if None in prices else sum(prices) / per, any(guesses)]
        return Usage(*sums)


@dataclass(frozen=True)
class Reply:
    """A model's turn, why it ended, its cost, and the `model` as the server named it.

    `problem` is "overflow", "refused", "thinking" (the cap was spent before any answer), or "failed" (the server
    answers other requests, and never this one); `cause` may say more of it.
    `tier` is the service tier that the server named, and `stated_usd` the cost that it gave.
    """

    message: Message = field(default_factory=lambda: turn("assistant", ""))
    stop: Literal["stop", "length"] = "stop"
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    problem: str | None = None
    cause: str = ""
    tier: str = ""
    stated_usd: float | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.message.get("tool_calls", [])

    @property
    def text(self) -> str:
        return text_of(self.message)

    @property
    def cut_off(self) -> bool:
        """Whether the turn is unfinished: it met its cap, or the server interrupted it."""
        return self.stop == "length"


def estimate_tokens(text: str) -> int:
    """A typical count, for when no tokenizer is at hand."""
    return len(text.encode("utf-8", "replace")) // 4 + 1
