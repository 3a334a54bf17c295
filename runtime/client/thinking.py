"""Room for a reasoning model to think, so that a request's cap bounds the answer alone."""

from dataclasses import dataclass, replace

from burnish.runtime.messages import Reply, Request, estimate_tokens, turn

FIRST_ROOM, MOST_ROOM = 1024, 8192


@dataclass(frozen=True)
class Attempt:
    """A request with `room` more tokens. It is `untried` if the model has not yet been seen to use that many.

    A `probe` only shows whether the server is up, and its reply is not kept.
    """

    request: Request
    room: int = 0
    untried: bool = False
    probe: bool = False

    @property
    def sent(self) -> Request:
        return replace(self.request, max_tokens=self.request.max_tokens + self.room) if self.room else self.request

    def answer(self, reply: Reply) -> Reply:
        """The reply to `sent`, cut to the request's own cap."""
        cap, shown = self.request.max_tokens, reply.usage.output - reply.usage.thinking
        # A reply with no count of its thinking may still hide some.
        shown = shown if reply.usage.thinking else min(shown, estimate_tokens(reply.text))
        if self.room and shown > cap + 1:
            return replace(
                reply, message=turn("assistant", reply.text[: int(len(reply.text) * cap // shown)]), stop="length"
            )
        return reply

    def wants_more_room(self, reply: Reply) -> bool:
        shown = reply.usage.output - reply.usage.thinking
        short = reply.cut_off and reply.usage.thinking > 0 and shown < self.request.max_tokens
        return short and self.room < MOST_ROOM

    def overreached(self, reply: Reply) -> bool:
        """Whether the model cannot write as much as it was given room for."""
        return self.untried and reply.problem in ("overflow", "failed")

    def settles(self, reply: Reply) -> bool:
        """Whether the reply is the request's outcome."""
        return not (self.probe or self.wants_more_room(reply) or self.overreached(reply))


def room_for(thinking_tokens: float) -> int:
    """The room that holds so much thinking."""
    return (
        0
        if not thinking_tokens
        else FIRST_ROOM
        if thinking_tokens <= FIRST_ROOM
        else max(MOST_ROOM, int(thinking_tokens))
    )
