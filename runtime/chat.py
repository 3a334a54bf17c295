"""One model call: what is sent, what comes back, and what it costs."""

from dataclasses import dataclass
from typing import Any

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

    `problem` is "overflow", "refused" or "thinking" (the cap was spent before any answer).
    `estimated` marks token counts that the server did not report; `usd` is None where no price is known.
    """

    text: str
    cut_off: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    estimated: bool = False
    problem: str | None = None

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
    thought: bool = False,
) -> Reply:
    """A reply from a server's raw facts. Missing usage is estimated, and an ignored cap is applied here.

    `thought` says that the count includes reasoning that is not in `text`, so it cannot tell where to cut.
    """
    read, written = usage
    text = text.encode("utf-8", "replace").decode()
    if isinstance(read, int) and isinstance(written, int) and read > 0 and written >= 0:
        estimated = False
    else:
        read = sum(estimate_tokens(message["content"]) + 4 for message in request.messages)
        written, estimated = estimate_tokens(text), True
        if cut_off or request.max_tokens < written <= 3 * request.max_tokens:  # too rough to prove an overrun
            written = request.max_tokens
    # Some chat templates write the opening tag into the prompt.
    if text.lstrip().startswith("<think>") or "\n</think>\n" in text:
        text = text.partition("</think>")[2].lstrip()
        problem = problem or (None if text or not cut_off else "thinking")
    elif not thought and request.max_tokens + 1 < written <= len(text.encode()) + 1:
        text, cut_off = text[: len(text) * request.max_tokens // written], True
    if cut_off and not text.strip():
        problem = problem or "thinking"
    return Reply(text, cut_off, read, written, None, estimated, problem)
