"""Which of the engine's streams answers a request, so that a long opening that requests share is read once.

A stream remembers its last prompt, and llama.cpp reads only what follows the part that matches. Left alone, eight
requests that arrive together read the same instruction eight times. Copying what one has read takes milliseconds.
"""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager

WORTH_A_WAIT = 500  # characters of a prompt that would otherwise be read again


class Streams:
    """`copy(source, target)` gives one idle stream the memory of another."""

    def __init__(self, count: int, copy: Callable[[int, int], None]) -> None:
        self._copy = copy
        self._prompts = [""] * count
        self._idle = list(range(count))  # the longest unused comes first
        self._waiting: list[str] = []
        self._changed = threading.Condition()

    @contextmanager
    def stream_for(self, prompt: str) -> Iterator[int]:
        with self._changed:
            self._waiting.append(prompt)
            try:
                while (source := self._best_idle(prompt)) is None:
                    self._changed.wait()
            finally:
                self._waiting.remove(prompt)
            self._idle.remove(source)
            wanted = any(_shared(self._prompts[source], other) > WORTH_A_WAIT for other in self._waiting)
            stream = self._idle.pop(0) if wanted and self._idle else source
            self._prompts[stream] = prompt
        try:
            if stream != source:  # the next request needs the source too
                try:
                    self._copy(source, stream)
                finally:
                    self._release(source)
            yield stream
        finally:
            self._release(stream)

    def _best_idle(self, prompt: str) -> int | None:
        """None while no stream is idle, or while a busy one has read much more of this prompt."""
        shared = [_shared(prompt, known) for known in self._prompts]
        best = max(self._idle, key=shared.__getitem__, default=None)
        if best is None or max(shared) - shared[best] > WORTH_A_WAIT:
            return None
        # A slight match is not worth the loss of a recent prompt.
        return best if shared[best] > min(WORTH_A_WAIT, len(prompt) // 10) else self._idle[0]

    def _release(self, stream: int) -> None:
        with self._changed:
            self._idle.append(stream)
            self._changed.notify_all()


def _shared(first: str, second: str) -> int:
    """The length of the opening that two texts share."""
    return bisect_left(range(1, len(first) + 1), True, key=lambda length: first[:length] != second[:length])
