"""A reply from a server's raw facts."""

from burnish.runtime.messages import Reply, Request, Usage, estimate_tokens, turn
from burnish.runtime.replies.thoughts import split_thinking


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
    cost = Usage(1, read, written, thinking=thought, estimated=estimated)
    return Reply(turn("assistant", text), "length" if cut_off else "stop", cost, problem=problem)
