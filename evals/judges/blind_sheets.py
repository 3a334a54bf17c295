"""The sheet on which a person votes between two unnamed outputs."""

import hashlib
import json
import random
from collections.abc import Sequence
from pathlib import Path

from burnish.evals.data.spreadsheets import write_csv
from burnish.evals.judges.pairs import Pair, Preference, Vote, count_votes
from burnish.evals.readers import read_table
from burnish.runtime.errors import InputError

VOTE_COLUMN = "better (A, B or tie)"
_VOTES: dict[str, Vote] = {"a": "A", "b": "B", "tie": "tie"}


def sheet_order(pairs: Sequence[Pair], seed: int = 0) -> list[Pair]:
    """The pairs that differ, shuffled, so that any number of the first ones are a random sample."""
    return sorted((pair for pair in pairs if not pair.identical), key=lambda pair: _digest(seed, pair))


def write_sheet(pairs: Sequence[Pair], path: Path, seed: int = 0, sample: int | None = None) -> None:
    """Write the pairs that differ, or a `sample` of them, for a person. Only `pairs` and `seed` unblind them."""
    rows = []
    for item, (pair, refined_place) in list(_blinded(pairs, seed).items())[:sample]:
        first, second = (pair.refined, pair.plain) if refined_place == "A" else (pair.plain, pair.refined)
        rows.append([item, pair.input_text, first, second, ""])
    write_csv(path, ["item", "input", "A", "B", VOTE_COLUMN], rows)


def read_sheet(pairs: Sequence[Pair], path: Path, seed: int = 0) -> Preference:
    """Read the votes back. Rows may be reordered or removed; a pair with no vote is unjudged."""
    key = _blinded(pairs, seed)
    table = read_table(path)
    for column in ("item", VOTE_COLUMN):
        if column not in table.columns:
            found = ", ".join(table.columns)
            raise InputError(f'{path} has no column "{column}" (found: {found}). Restore the first row.')
    votes: dict[int, list[tuple[Vote | None, Vote]]] = {}
    for line, row in zip(table.lines, table.rows, strict=True):
        item, written = (str(row.get(column) or "").strip() for column in ("item", VOTE_COLUMN))
        if not written:
            continue
        if item not in key:
            raise InputError(
                f'{path}:{line}: item "{item}" is not among these outputs. '
                "Read the sheet with the run and seed that wrote it, and leave the item column as it was."
            )
        pair, refined_place = key[item]
        if pair.id in votes:
            raise InputError(f'{path}:{line}: item "{item}" is judged twice. Delete one of its rows.')
        if written.lower() not in _VOTES:
            raise InputError(f'{path}:{line}: "{written}" is no vote. Write A, B or tie, or leave the cell empty.')
        votes[pair.id] = [(_VOTES[written.lower()], refined_place)]
    if not votes:
        raise InputError(f'{path} has no votes. Fill in the column "{VOTE_COLUMN}", and save the file.')
    return count_votes(pairs, votes, "a person")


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
