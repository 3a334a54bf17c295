"""Blind A/B of plain and refined outputs, judged by a model in both orders or by a person from a sheet."""

import hashlib
import json
import random
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from burnish.evals.data.spreadsheets import write_csv
from burnish.evals.parallel import map_threads
from burnish.evals.readers import read_table
from burnish.evals.statistics import mean_interval
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Message

Vote = Literal["A", "B", "tie"]
Outcome = Literal["win", "loss", "tie", "unjudged"]

VOTE_COLUMN = "better (A, B or tie)"
_JUDGE = (
    "Two outputs were written for the same task and input. Say which one does the task better. "
    "Their order and length do not matter. Reply with one word: A, B or tie."
)
_VOTES: dict[str, Vote] = {"a": "A", "b": "B", "tie": "tie"}


@dataclass(frozen=True)
class Pair:
    id: str | int
    input_text: str
    plain: str
    refined: str

    @property
    def identical(self) -> bool:
        return self.plain.strip() == self.refined.strip()


class PreferenceSummary(BaseModel):
    """What `burnish ab --json` prints."""

    n: int
    wins: int
    losses: int
    ties: int
    identical: int
    inconsistent: int
    unjudged: int
    unparseable: int
    win_rate: float | None
    win_interval: tuple[float, float]
    loss_rate: float | None
    loss_interval: tuple[float, float]
    tie_rate: float | None
    tie_interval: tuple[float, float]
    order_bias: float | None
    order_bias_interval: tuple[float, float]
    judge: str


@dataclass(frozen=True)
class Preference:
    """The outcome of each pair for the refined output. Rates leave out the unjudged pairs."""

    outcomes: Mapping[str | int, Outcome]
    identical: int  # ties that needed no judge
    votes: Sequence[Vote | None]  # every vote, by the place shown; None where a reply held none
    inconsistent: int = 0  # ties in which the judge chose the same place in both orders

    @property
    def wins(self) -> int:
        return self._count("win")

    @property
    def losses(self) -> int:
        return self._count("loss")

    @property
    def ties(self) -> int:
        return self._count("tie")

    @property
    def unjudged(self) -> int:
        return self._count("unjudged")

    @property
    def unparseable(self) -> int:
        return self.votes.count(None)

    @property
    def n(self) -> int:
        return len(self.outcomes) - self.unjudged

    @property
    def order_bias(self) -> float | None:
        """The share of votes for A or B that went to A. One half is no bias; None is no such vote."""
        first, second = self.votes.count("A"), self.votes.count("B")
        return first / (first + second) if first + second else None

    def rate(self, outcome: Outcome) -> float | None:
        return self._count(outcome) / self.n if self.n else None

    def interval(self, outcome: Outcome) -> tuple[float, float]:
        return mean_interval([float(each == outcome) for each in self.outcomes.values() if each != "unjudged"])

    def summary(self, judge: str) -> PreferenceSummary:
        counts = ("n", "wins", "losses", "ties", "identical", "inconsistent", "unjudged", "unparseable", "order_bias")
        figures = {name: getattr(self, name) for name in counts}
        for outcome in ("win", "loss", "tie"):
            figures |= {f"{outcome}_rate": self.rate(outcome), f"{outcome}_interval": self.interval(outcome)}
        chose_first = [float(vote == "A") for vote in self.votes if vote in ("A", "B")]
        return PreferenceSummary(**figures, order_bias_interval=mean_interval(chose_first), judge=judge)

    def _count(self, outcome: Outcome) -> int:
        return sum(each == outcome for each in self.outcomes.values())


def judge_pairs(
    pairs: Sequence[Pair], instruction: str, ask: Callable[[list[Message]], str], concurrency: int = 8
) -> Preference:
    """Ask about each pair in both orders, and add up the two votes. An error from `ask` passes through.

    A judge that always names the same place thus yields ties. A pair with an unreadable vote is unjudged.
    """
    outcomes = _before_judging(pairs)
    different = [pair for pair in pairs if not pair.identical]
    questions = [
        question(instruction, pair.input_text, *order)
        for pair in different
        for order in ((pair.refined, pair.plain), (pair.plain, pair.refined))
    ]
    votes = [parse_vote(reply) for reply in map_threads(ask, questions, max(1, concurrency))]
    inconsistent = 0
    for pair, refined_first, plain_first in zip(different, votes[::2], votes[1::2], strict=True):
        if refined_first and plain_first:
            outcomes[pair.id] = _outcome(_for_refined(refined_first, "A") + _for_refined(plain_first, "B"))
            inconsistent += refined_first == plain_first != "tie"
    return Preference(outcomes, len(pairs) - len(different), votes, inconsistent)


def parse_vote(reply: str) -> Vote | None:
    """The vote in a judge's reply, or None if it gives none or hedges."""
    text = re.sub(r"[*_`\"()\[\]]", "", reply).strip()
    # Only the capital is a label inside prose, and even that is an article when an ordinary word follows.
    label = r"(?i:output |option |response )?\b(A\b(?! (?!is\b|because\b)[a-z])|B\b(?! (?:or|and)\b)|(?i:tie)\b)"
    lone = r"(?i)\A(?:output |option |response )?(a|b|tie)(?:[.!]?[ \t]*(?:\n|\Z)|[.,] (?!(?:or )?[ab]\b))"
    cue = r"(?i:verdict|answer|winner|choice|better(?: one| output)?)(?: is:?|:)"
    for pattern in (
        rf"{cue}\s*(?:a )?{label}(?!,? or\b|, [AB]\b)",
        rf"(?<!nor )(?<!or ){label} is (?:clearly |slightly |much |the )?(?:better|best|winner)\b",
        rf"(?i:\bI (?:prefer|choose|pick)) {label}",
        lone,
        r"(?i)\b(?:it is|it's|this is) a (tie)\b",
    ):
        if found := {_VOTES[vote.lower()] for vote in re.findall(pattern, text)}:
            return found.pop() if len(found) == 1 else None
    return None


def sheet_order(pairs: Sequence[Pair], seed: int = 0) -> list[Pair]:
    """The pairs that differ, shuffled, so that any number of the first ones are a random sample."""
    return sorted((pair for pair in _distinct(pairs) if not pair.identical), key=lambda pair: _digest(seed, pair))


def write_sheet(pairs: Sequence[Pair], path: Path, seed: int = 0, sample: int | None = None) -> None:
    """Write the pairs that differ, or a `sample` of them, for a person. Only `pairs` and `seed` unblind them."""
    rows = []
    for item, (pair, refined_place) in list(_blinded(pairs, seed).items())[:sample]:
        first, second = (pair.refined, pair.plain) if refined_place == "A" else (pair.plain, pair.refined)
        rows.append([item, pair.input_text, first, second, ""])
    write_csv(path, ["item", "input", "A", "B", VOTE_COLUMN], rows)


def read_sheet(pairs: Sequence[Pair], path: Path, seed: int = 0) -> Preference:
    """Read the votes back. Rows may be reordered or removed; a pair with no vote is unjudged."""
    outcomes, key = _before_judging(pairs), _blinded(pairs, seed)
    identical = len(pairs) - len(key)
    if not key:
        return Preference(outcomes, identical, [])
    table = read_table(path)
    for column in ("item", VOTE_COLUMN):
        if column not in table.columns:
            found = ", ".join(table.columns)
            raise InputError(f'{path} has no column "{column}" (found: {found}). Restore the first row.')
    votes: dict[str, Vote] = {}
    for line, row in zip(table.lines, table.rows, strict=True):
        item, written = (str(row.get(column) or "").strip() for column in ("item", VOTE_COLUMN))
        if not written:
            continue
        if item not in key:
            raise InputError(
                f'{path}:{line}: item "{item}" is not among these outputs. '
                "Read the sheet with the run and seed that wrote it, and leave the item column as it was."
            )
        if item in votes:
            raise InputError(f'{path}:{line}: item "{item}" is judged twice. Delete one of its rows.')
        if written.lower() not in _VOTES:
            raise InputError(f'{path}:{line}: "{written}" is no vote. Write A, B or tie, or leave the cell empty.')
        pair, refined_place = key[item]
        votes[item] = _VOTES[written.lower()]
        outcomes[pair.id] = _outcome(_for_refined(votes[item], refined_place))
    if not votes:
        raise InputError(f'{path} has no votes. Fill in the column "{VOTE_COLUMN}", and save the file.')
    return Preference(outcomes, identical, list(votes.values()))


def _before_judging(pairs: Sequence[Pair]) -> dict[str | int, Outcome]:
    return {pair.id: "tie" if pair.identical else "unjudged" for pair in _distinct(pairs)}


def _distinct(pairs: Sequence[Pair]) -> Sequence[Pair]:
    for name, count in Counter(pair.id for pair in pairs).items():
        if count > 1:
            raise InputError(f'{count} pairs have the id "{name}". Give each pair its own.')
    return pairs


def question(instruction: str, input_text: str, first: str, second: str) -> list[Message]:
    shown = f"Task: {instruction}\n\nInput:\n{input_text}\n\nOutput A:\n{first}\n\nOutput B:\n{second}"
    return [
        {"role": "system", "content": _JUDGE},
        {"role": "user", "content": f"{shown}\n\nWhich output is better? Reply A, B or tie."},
    ]


def _for_refined(vote: Vote, refined_place: Vote) -> int:
    return 0 if vote == "tie" else 1 if vote == refined_place else -1


def _outcome(balance: int) -> Outcome:
    return "win" if balance > 0 else "loss" if balance < 0 else "tie"


def _blinded(pairs: Sequence[Pair], seed: int) -> dict[str, tuple[Pair, Vote]]:
    """By item code, in sheet order: each differing pair and its refined output's place, half of them A."""
    shown = sheet_order(pairs, seed)
    # Each place depends on the whole set, so each code does too: with other pairs, reading fails loudly.
    whole = _digest(seed, *shown)
    rng = random.Random(whole)
    places: list[Vote] = ["A", "B"]
    places *= (len(shown) + 1) // 2
    rng.shuffle(places)
    # The prefix keeps a spreadsheet from reading a code such as 12e45 as a number.
    return {f"item-{_digest(whole, pair)[:10]}": (pair, place) for pair, place in zip(shown, places, strict=False)}


def _digest(salt: object, *pairs: Pair) -> str:
    fields = [[str(pair.id), pair.input_text, pair.plain, pair.refined] for pair in pairs]
    return hashlib.sha256(json.dumps([salt, fields]).encode()).hexdigest()
