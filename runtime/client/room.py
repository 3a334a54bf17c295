"""Room beyond a cap: for a model to think, and for an answer whose length nobody limited."""

import re
from dataclasses import dataclass, replace

from burnish.runtime.messages import Reply, Request, estimate_tokens, turn

FIRST_CAP = 512  # of a request that has none, under a budget
FIRST_ROOM, MOST_THINKING = 1024, 8192
_ROOMS = (FIRST_ROOM, MOST_THINKING, 32_768, 131_072)


@dataclass(frozen=True)
class PaddedRequest:
    """A request with `room` more tokens. It is `untried` if the model has not yet been seen to use that many.

    One with no cap is sent with none, unless a budget needs it `bounded`. A `probe`'s reply is not kept.
    """

    request: Request
    room: int = 0
    bounded: bool = False
    untried: bool = False
    probe: bool = False

    @property
    def most_written(self) -> int:
        """A cap among the options is the caller's own, thinking included, and gets no room."""
        request = self.request
        return request.max_tokens + self.room if request.max_tokens else request.cap or FIRST_CAP + self.room

    @property
    def sent(self) -> Request:
        padded = self.room if self.request.max_tokens else self.bounded and not self.request.cap
        return replace(self.request, max_tokens=self.most_written) if padded else self.request

    def answer(self, reply: Reply) -> Reply:
        """The reply to `sent`, cut to the request's own cap, which the server may also have ignored."""
        shown = reply.usage.output - reply.usage.thinking
        if self.room and not reply.usage.thinking:  # it may hide some that it does not count
            shown = min(shown, estimate_tokens(reply.text))
        cap = self.request.max_tokens
        return cut_to(cap / shown, reply) if cap and shown > cap + 1 else reply

    def next_try(self, reply: Reply, known_room: int = 0) -> "PaddedRequest | None":
        """What to send next, if it was only our limit that kept `reply` from being whole."""
        usage, cap = reply.usage, self.request.max_tokens
        if self.bounded and not self.request.cap:
            too_large = reply.problem == "failed" and re.search(r"(?i)max_?\w*tokens", reply.cause)
            if too_large or (reply.problem == "overflow" and not usage.calls):
                return replace(self, bounded=False)  # the model's own limit is lower, so that bounds it
            short = usage.output >= 0.9 * self.most_written
        else:
            short = cap is not None and usage.thinking > 0 and usage.output - usage.thinking < cap
            short = short and self.room < MOST_THINKING
        room = next((room for room in _ROOMS if room >= 2 * self.room), 0)
        if not (reply.cut_off and short and room):
            return None
        return replace(self, room=max(room, known_room), untried=cap is not None and room > known_room)

    def overreached(self, reply: Reply) -> bool:
        """Whether the model cannot think as much as it was given room for."""
        return self.untried and reply.problem in ("overflow", "failed")

    def settles(self, reply: Reply) -> bool:
        """Whether the reply is the request's outcome."""
        return not (self.probe or self.next_try(reply) or self.overreached(reply))


def cut_to(share: float, reply: Reply) -> Reply:
    return replace(reply, message=turn("assistant", reply.text[: int(len(reply.text) * share)]), stop="length")


def room_after(request: Request, reply: Reply) -> int:
    """The room that later requests like this one should start with."""
    if reply.problem:
        return 0
    if not request.cap:
        return min(max(2 * int(reply.usage.output) - FIRST_CAP, 0), MOST_THINKING)
    if reply.usage.thinking > FIRST_ROOM:
        return max(MOST_THINKING, int(reply.usage.thinking))
    return FIRST_ROOM if reply.usage.thinking else 0
