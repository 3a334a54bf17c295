"""One model call: what is sent, what comes back, and what it costs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict


class Function(TypedDict):
    name: str
    arguments: str  # JSON, which a model may have got wrong


class ToolCall(TypedDict):
    id: str
    type: str
    function: Function


class Message(TypedDict):
    """A turn in OpenAI's chat format. `content` is text, a list of text and image parts, or None beside calls."""

    role: str
    content: Any
    tool_calls: NotRequired[list[ToolCall]]
    tool_call_id: NotRequired[str]


def turn(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def text_of(message: Message) -> str:
    """A turn's words, without its images and calls."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


@dataclass(frozen=True)
class Request:
    """A chat request. `sample` tells apart draws of the same messages, and `schema` constrains a JSON reply.

    `options` has any further keys of OpenAI's format, such as `tool_choice`, `stop` and `top_p`, to send as they are.
    """

    messages: list[Message]
    max_tokens: int
    temperature: float = 0.0
    sample: int = 0
    schema: dict[str, Any] | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)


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
    seconds: float = 0.0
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
    """

    message: Message = field(default_factory=lambda: turn("assistant", ""))
    stop: Literal["stop", "length"] = "stop"
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    problem: str | None = None
    cause: str = ""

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
