"""One model call: what is sent, what comes back, and what it costs."""

from dataclasses import dataclass
from typing import Any

from .thoughts import split_thinking

Message = dict[str, str]


@dataclass(frozen=True)
class Request:
    """A chat request. `sample` tells apart draws of the same messages; `schema` constrains a JSON reply."""

    messages: list[Message]
    max_tokens: int
    temperature: float = 0.0
    sample: int = 0
    schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Reply:
    """A model's reply.

    `problem` is "overflow", "refused", "thinking" (the cap was spent before any answer), or "failed" (the server
    answers other requests, and never this one); `cause` may say more of it.
    `output_tokens` includes `thinking_tokens`, which are not in `text`.
    `estimated` marks token counts that the server did not report; `usd` is None where no price is known.
    """

    text: str
    cut_off: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    estimated: bool = False
    problem: str | None = None
    thinking_tokens: int = 0
    cause: str = ""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def estimate_tokens(text: str) -> int:
    """A typical count, for when no tokenizer is at hand."""
    return len(text.encode("utf-8", "replace")) // 4 + 1


def make_reply(
    request: Request,
    text: str,
    cut_off: bool,
    usage: tuple[object, object],
    problem: str | None = None,
    thought: int | str = 0,
) -> Reply:
    """A reply from a server's raw facts. Missing usage is estimated, and an ignored cap is applied here.

    `thought` is the reasoning that came apart from `text`: its tokens, or else its own text.
    """
    read, written = usage
    inline, text = split_thinking(text.encode("utf-8", "replace").decode())
    thought = thought or inline
    if isinstance(read, int) and isinstance(written, int) and read > 0 and written >= 0:
        estimated = False
    else:
        read = sum(estimate_tokens(message["content"]) + 4 for message in request.messages)
        written, estimated = estimate_tokens(text + thought if isinstance(thought, str) else text), True
        if cut_off or request.max_tokens < written <= 3 * request.max_tokens:  # too rough to prove an overrun
            written = request.max_tokens
    if isinstance(thought, str):
        thought = written - written * len(text) // (len(text) + len(thought)) if thought else 0
    if not thought and written > len(text.encode()) + 8:  # more than any tokenizer could make of the text
        thought = written - estimate_tokens(text)
    if not thought and request.max_tokens + 1 < written <= len(text.encode()) + 1:
        text, cut_off = text[: len(text) * request.max_tokens // written], True
    if cut_off and not text.strip():
        problem = problem or "thinking"
        thought = thought and written if text else written or request.max_tokens
    return Reply(text, cut_off, read, written, None, estimated, problem, thought)
