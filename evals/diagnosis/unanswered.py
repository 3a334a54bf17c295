"""The rows that got no reply, whichever program asked. They score 0, and the user is told which they are."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from burnish.evals.data.rows import where
from burnish.runtime.loop import Call
from burnish.runtime.results import NO_REPLY

_MOST_NAMED = 5


class FailedRow(BaseModel):
    """`problem` is "failed", "refused" or "overflow"."""

    row: str
    problem: str
    cause: str


def lost_call(calls: Sequence[Call]) -> Call | None:
    """The call that left a row without a draft. In a module, that may be a later step's."""
    drafts = [*calls[:1], *(call for call in calls if call.role == "draft")]
    return next((call for call in drafts if call.problem in NO_REPLY), None)


class Unanswered:
    """Collects the rows that no program got a reply for. Where one did, the fault lay in a demo or a long prompt."""

    def __init__(self) -> None:
        self._answered: set[str] = set()
        self._failed: dict[str, tuple[str, str]] = {}
        self._lock = threading.Lock()

    def note(self, row: Any, calls: Sequence[Call], *, answered: bool) -> None:
        if not calls:
            return
        place, first = where(row), lost_call(calls)
        with self._lock:
            if not answered and first and first.problem:
                found = (first.problem, first.cause or NO_REPLY[first.problem])
                self._failed[place] = min(found, self._failed.get(place, found))  # the same in any order of threads
            else:
                self._answered.add(place)

    def rows(self, base: Path) -> list[FailedRow]:
        """A file in the folder `base` is named from there, so that a result is the same wherever it was compiled."""
        found = [
            FailedRow(row=_seen_from(base, place), problem=problem, cause=cause)
            for place, (problem, cause) in self._failed.items()
            if place not in self._answered
        ]
        return sorted(found, key=lambda item: (len(item.row), item.row))


def _seen_from(base: Path, place: str) -> str:
    file, _, line = place.rpartition(":")
    inside = os.path.isfile(file) and Path(file).absolute().is_relative_to(base)
    return f"{Path(file).absolute().relative_to(base)}:{line}" if inside else place


def failure_warnings(rows: list[FailedRow]) -> list[str]:
    """One sentence for each kind of problem."""
    warnings = []
    for problem in dict.fromkeys(item.problem for item in rows):
        same = [item for item in rows if item.problem == problem]
        named = ", ".join(item.row for item in same[:_MOST_NAMED]) + ", and more" * (len(same) > _MOST_NAMED)
        count = "1 row got no reply, and scores" if len(same) == 1 else f"{len(same):,} rows got no reply, and score"
        warnings.append(f"{count} 0: {named}. {same[0].cause}.")
    return warnings
