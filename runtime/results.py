"""What `burnish run` and an export give for a row: its outputs, and marks on what went wrong."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from burnish.runtime.cells import cell_at
from burnish.runtime.errors import InputError, warn_user
from burnish.runtime.loop import BadCheckResult, Check, Trajectory, apply_check
from burnish.runtime.rules.check import with_replies

RAW, FAILED_CHECK, ERROR, CUT_OFF, UNSURE = "_raw", "_failed_check", "_error", "_cut_off", "_unsure"
MARKS = {
    ERROR: "got no reply",
    CUT_OFF: "were cut off",
    FAILED_CHECK: "failed a check",
    RAW: "could not be read",
    UNSURE: "are like no train row",
}
NO_REPLY = {
    "failed": "The server never answers this row",
    "refused": "The model or its filter refused this row",
    "overflow": "This row does not fit the model's context",
}
_MOST_NAMED = 5


def result_of(
    path: Trajectory, names: Iterable[str], inputs: dict[str, Any], check: Check | None, *, loop_checks: bool
) -> dict[str, Any]:
    """The outputs of these `names`, or None for each. `loop_checks` says that the loop judged by this `check`."""
    unfinished: dict[str, Any] = {CUT_OFF: True} if path.cut_off else {}
    if path.outputs is not None:
        result: dict[str, Any] = path.outputs | unfinished | ({UNSURE: True} if path.answer.unsure else {})
        if check is None or (loop_checks and path.answer.passed):
            return result
        try:
            score, message = apply_check(with_replies(check, path.replies), inputs, path.outputs)
        except (Exception, SystemExit) as error:  # noqa: BLE001 (a faulty check must not lose a paid answer)
            score, message = 0.0, str(error) if isinstance(error, BadCheckResult) else f"The check raised {error!r}."
        return result if score == 1 else {**result, FAILED_CHECK: message}
    result = {**dict.fromkeys(names), RAW: path.answer.draft, **unfinished}
    if path.withheld and result[RAW].strip():
        return {**result, RAW: "", FAILED_CHECK: path.withheld}
    for call in path.calls:
        if call.role in ("draft", "refine") and call.problem in NO_REPLY and not result[RAW].strip():
            return {**result, ERROR: call.cause or NO_REPLY[call.problem]}
        if call.role in ("draft", "refine") and call.cause and call.problem != "outage":
            return {**result, FAILED_CHECK: call.cause}
    return result


@dataclass
class MarkedRows:
    """The places of the rows that have no good answer, by what became of them."""

    rows: int = 0
    places: dict[str, list[str]] = field(default_factory=dict)

    def add(self, place: str, result: dict[str, Any]) -> None:
        self.rows += 1
        for mark, words in MARKS.items():
            if mark in result:
                self.places.setdefault(f"{words} (see {mark})", []).append(place)
                break

    def report(self) -> None:
        for words, places in self.places.items():
            named = ", ".join(places[:_MOST_NAMED]) + ", and more" * (len(places) > _MOST_NAMED)
            warn_user(f"{len(places):,} of {self.rows:,} rows {words}: {named}.")


def ids_of(rows: Sequence[Any], column: str | None, outputs: Iterable[str]) -> list[dict[str, Any]]:
    """What each row's result begins with: its cell in `column`, under that name."""
    if column is None:
        return [{} for _ in rows]
    if column in (*outputs, *MARKS):
        raise InputError(f'--id cannot be "{column}", which is the name of an output. Rename the column.')
    try:
        cells = [cell_at(row, column) for row in rows]
    except ValueError as error:
        raise InputError(f'--id: "{column}" {error}. Name another column.') from None
    if rows and all(cell is None for cell in cells):
        raise InputError(f'--id: no row has "{column}". Choose from: {", ".join(map(str, rows[0]))}.')
    return [{column: cell} for cell in cells]
