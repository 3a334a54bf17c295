"""Blind A/B: votes between a refined output and the plain one, cast by a model or by a person on a sheet."""

import hashlib
import json
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from burnish.evals.data.columns import missing_column
from burnish.evals.data.spreadsheets import write_csv
from burnish.evals.parallel import map_threads
from burnish.evals.readers import read_table
from burnish.evals.statistics import mean_interval
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Message
from burnish.runtime.replies.choices import final_choice

Ask = Callable[[list[Message]], str]
Vote = tuple[str | None, str]  # A, B or tie, or None if it cannot be read; and the refined output's place

VOTE_COLUMN = "better (A, B or tie)"
_CHOICES = {"a": "A", "b": "B", "tie": "tie"}
_INSTRUCTION = (
    "Two outputs were written for the same task and input. Say which one does the task better. "
    "Their order and length do not matter. Reply with one word: A, B or tie."
)


@dataclass(frozen=True)
class Pair:
    id: int
    input_text: str
    plain: str
    refined: str

    @property
    def identical(self) -> bool:
        return self.plain.strip() == self.refined.strip()


class Preference(BaseModel):
    """How the refined outputs fared: what `burnish ab --json` prints. Rates leave out the unjudged pairs."""

    n: int
    wins: int
    losses: int
    ties: int
    identical: int  # ties that needed no judge
    inconsistent: int  # ties in which the judge chose the same place in both orders
    unjudged: int
    unparseable: int
    win_rate: float | None
    win_interval: tuple[float, float]
    loss_rate: float | None
    loss_interval: tuple[float, float]
    tie_rate: float | None
    tie_interval: tuple[float, float]
    order_bias: float | None  # the share of votes for A or B that went to A
    order_bias_interval: tuple[float, float]
    judge: str
    points: dict[int, int] = Field(default={}, exclude=True)  # by pair: 1 for a win, -1 for a loss, 0 for a tie


def count_votes(pairs: Sequence[Pair], cast: Mapping[int, Sequence[Vote]], judge: str) -> Preference:
    """Add up the votes that were `cast` on each pair. One that cannot be read leaves its pair unjudged."""
    points = {pair.id: 0 for pair in pairs if pair.identical}
    identical, inconsistent = len(points), 0
    for name, votes in cast.items():
        if all(vote for vote, _ in votes):
            sides = [1 if vote == refined else -1 for vote, refined in votes if vote != "tie"]
            points[name] = max(-1, min(1, sum(sides)))
            inconsistent += len(set(sides)) == 2
    chosen, outcomes = [vote for votes in cast.values() for vote, _ in votes], list(points.values())
    figures: dict[str, Any] = {}
    for count, rate, point in (("wins", "win", 1), ("losses", "loss", -1), ("ties", "tie", 0)):
        figures[count] = outcomes.count(point)
        figures[f"{rate}_rate"] = outcomes.count(point) / len(outcomes) if outcomes else None
        figures[f"{rate}_interval"] = mean_interval([float(outcome == point) for outcome in outcomes])
    chose_first = [float(vote == "A") for vote in chosen if vote in ("A", "B")]
    return Preference(
        **figures,
        n=len(points),
        identical=identical,
        inconsistent=inconsistent,
        unjudged=len(pairs) - len(points),
        unparseable=chosen.count(None),
        order_bias=sum(chose_first) / len(chose_first) if chose_first else None,
        order_bias_interval=mean_interval(chose_first),
        judge=judge,
        points=points,
    )


def ask_vote(ask: Ask, criteria: str, input_text: str, first: str, second: str) -> str | None:
    """The judge's vote, or None if it gives none or hedges."""
    shown = f"Task: {criteria}\n\nInput:\n{input_text}\n\nOutput A:\n{first}\n\nOutput B:\n{second}"
    question = f"{shown}\n\nWhich output is better? Reply A, B or tie."
    reply = ask([{"role": "system", "content": _INSTRUCTION}, {"role": "user", "content": question}])
    reply = re.sub(r"(?i)\b(?:output|response) (?=[AB]\b(?!:))", "", reply)
    return final_choice(reply, ("A", "B", "tie"))


def judge_pairs(pairs: Sequence[Pair], criteria: str, ask: Ask, judge: str, concurrency: int = 8) -> Preference:
    """Ask about each pair in both orders, so that a judge who always names the same place yields ties."""

    def both_orders(pair: Pair) -> list[Vote]:
        refined_first = ask_vote(ask, criteria, pair.input_text, pair.refined, pair.plain)
        return [(refined_first, "A"), (ask_vote(ask, criteria, pair.input_text, pair.plain, pair.refined), "B")]

    different = [pair for pair in pairs if not pair.identical]
    votes = map_threads(both_orders, different, max(1, concurrency))
    return count_votes(pairs, {pair.id: two for pair, two in zip(different, votes, strict=True)}, judge)


def sheet_order(pairs: Sequence[Pair]) -> list[Pair]:
    """The pairs that differ, shuffled, so that any number of the first ones are a random sample."""
    return sorted((pair for pair in pairs if not pair.identical), key=lambda pair: _digest(0, pair))


def write_sheet(pairs: Sequence[Pair], path: Path, sample: int | None = None) -> None:
    """Write the pairs that differ, or a `sample` of them, for a person. Only `pairs` unblind them."""
    rows = []
    for item, (pair, refined_place) in list(_blinded(pairs).items())[:sample]:
        first, second = (pair.refined, pair.plain) if refined_place == "A" else (pair.plain, pair.refined)
        rows.append([item, pair.input_text, first, second, ""])
    write_csv(path, ["item", "input", "A", "B", VOTE_COLUMN], rows)


def read_sheet(pairs: Sequence[Pair], path: Path) -> Preference:
    """Read the votes back. Rows may be reordered or removed; a pair with no vote is unjudged."""
    key, table = _blinded(pairs), read_table(path)
    for column in ("item", VOTE_COLUMN):
        if column not in table.columns:
            raise missing_column(table, column, "Restore the first row.")
    votes: dict[int, list[Vote]] = {}
    for line, row in zip(table.lines, table.rows, strict=True):
        item, written = (str(row.get(column) or "").strip() for column in ("item", VOTE_COLUMN))
        if not written:
            continue
        if item not in key:
            raise InputError(
                f'{path}:{line}: item "{item}" is not among these outputs. '
                "Read the sheet with the run that wrote it, and leave the item column as it was."
            )
        pair, refined_place = key[item]
        if pair.id in votes:
            raise InputError(f'{path}:{line}: item "{item}" is judged twice. Delete one of its rows.')
        if written.lower() not in _CHOICES:
            raise InputError(f'{path}:{line}: "{written}" is no vote. Write A, B or tie, or leave the cell empty.')
        votes[pair.id] = [(_CHOICES[written.lower()], refined_place)]
    if not votes:
        raise InputError(f'{path} has no votes. Fill in the column "{VOTE_COLUMN}", and save the file.')
    return count_votes(pairs, votes, "a person")


def _blinded(pairs: Sequence[Pair]) -> dict[str, tuple[Pair, str]]:
    """By item code, in sheet order: each differing pair and its refined output's place, half of them A."""
    shown = sheet_order(pairs)
    # Each place depends on the whole set, so each code does too: with other pairs, reading fails loudly.
    whole = _digest(0, *shown)
    places = ["A", "B"] * ((len(shown) + 1) // 2)
    random.Random(whole).shuffle(places)
    # The prefix keeps a spreadsheet from reading a code such as 12e45 as a number.
    return {f"item-{_digest(whole, pair)[:10]}": (pair, place) for pair, place in zip(shown, places, strict=False)}


def _digest(salt: object, *pairs: Pair) -> str:
    fields = [[str(pair.id), pair.input_text, pair.plain, pair.refined] for pair in pairs]
    return hashlib.sha256(json.dumps([salt, fields]).encode()).hexdigest()
