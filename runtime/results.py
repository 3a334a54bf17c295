"""What `burnish run` and an export give for a row: its outputs, and marks on what went wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .client import warn_user
from .errors import InputError
from .loop import Check, Trajectory, apply_check

RAW, FAILED_CHECK, ERROR = "_raw", "_failed_check", "_error"
_NO_REPLY = {
    "failed": "The server never answers this row",
    "refused": "The model or its filter refused this row",
    "overflow": "This row does not fit the model's context",
}
_MOST_NAMED = 5


def result_of(
    path: Trajectory, names: Iterable[str], inputs: dict[str, Any], check: Check | None, *, loop_checks: bool
) -> dict[str, Any]:
    """The outputs of these `names`, or None for each. `loop_checks` says that the loop stops by this `check`."""
    if path.outputs is not None:
        if check is None or (loop_checks and path.stopped == "passed"):
            return path.outputs
        score, message = apply_check(check, inputs, path.outputs)
        return path.outputs if score == 1 else {**path.outputs, FAILED_CHECK: message}
    result: dict[str, Any] = {**dict.fromkeys(names), RAW: path.rounds[path.chosen].draft}
    for call in path.calls:
        if call.role in ("draft", "refine") and call.problem in _NO_REPLY and not result[RAW].strip():
            return {**result, ERROR: call.cause or _NO_REPLY[call.problem]}
        if call.role in ("draft", "refine") and call.cause:
            return {**result, FAILED_CHECK: call.cause}
    return result


@dataclass
class Tally:
    """The places of the rows that have no good answer, by what became of them."""

    rows: int = 0
    places: dict[str, list[str]] = field(default_factory=dict)

    def add(self, place: str, result: dict[str, Any]) -> None:
        self.rows += 1
        for mark, words in ((ERROR, "got no reply"), (FAILED_CHECK, "failed a check"), (RAW, "could not be read")):
            if mark in result:
                self.places.setdefault(f"{words} (see {mark})", []).append(place)
                break

    def report(self) -> None:
        for words, places in self.places.items():
            named = ", ".join(places[:_MOST_NAMED]) + ", and more" * (len(places) > _MOST_NAMED)
            warn_user(f"{len(places):,} of {self.rows:,} rows {words}: {named}.")


def require_free_name(column: str, outputs: Iterable[str]) -> None:
    """An id goes into a result under its column's name."""
    if column in (*outputs, RAW, FAILED_CHECK, ERROR):
        raise InputError(f'--id cannot be "{column}", which is the name of an output. Rename the column.')
