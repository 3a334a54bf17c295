"""The rows on which a model fails for good. A few are outcomes; many are a fault that stops the work."""

import math
import threading
from collections import defaultdict

from burnish.runtime.messages import Reply, Request, size_of

FAILED_ROWS, FAILED_SHARE = 4, 0.1  # this many may fail, and this share of the rows besides
_MOST_REMEMBERED = 50_000


def too_many(failed: int, asked: int) -> bool:
    return failed > FAILED_ROWS + FAILED_SHARE * asked


class FailedRows:
    """A row is known by the turns that follow a request's prompt, and is counted once under each system message.

    `sound` is the shortest request that has been answered.
    """

    def __init__(self) -> None:
        self.sound: Request | None = None
        self._sound_size = math.inf
        self._answered: set[int] = set()
        self._failed: set[int] = set()
        self._by_prompt: defaultdict[int, dict[int, bool]] = defaultdict(dict)
        self._lock = threading.Lock()

    def holds_one(self, request: Request) -> bool:
        row, turns = _hashes(request)
        return not self._failed.isdisjoint([row, *turns])

    def count(self, request: Request, reply: Reply) -> tuple[int, int]:
        """Count a reply. Returns how many rows have failed and were asked under its prompt, if it adds a failed one."""
        row, turns = _hashes(request)
        with self._lock:
            if len(self._answered) > _MOST_REMEMBERED:
                self._answered.clear()
                self._by_prompt.clear()
            rows = self._by_prompt[turns[0] if request.messages[0]["role"] == "system" else 0]
            if reply.problem != "failed":
                rows[row] = False
                self._answered.add(row)
                self._failed.discard(row)
                if not reply.problem and (size := size_of(request.messages)) < self._sound_size:
                    self.sound, self._sound_size = request, size
            # Otherwise the fault is in a demo or an earlier turn, and one bad row would be counted many times.
            elif row not in self._answered and self._failed.isdisjoint(set(turns) - {row}):
                rows[row] = True
                self._failed.add(row)
                return sum(rows.values()), len(rows)
        return 0, 0


def _hashes(request: Request) -> tuple[int, list[int]]:
    """Of the row, and of each turn. A row of one turn has that turn's, by which it is known as a demo too."""
    turns = [hash(str(message.get("content") or message.get("tool_calls"))) for message in request.messages]
    own = turns[request.prompt_turns :]
    return own[0] if len(own) == 1 else hash(tuple(own)), turns
