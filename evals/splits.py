"""Seeded splits. They depend on inputs alone, never on labels, and duplicates never straddle them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from burnish.evals.readers import Table, read_hub
from burnish.evals.rows import group_of, inputs_of, make_rows, open_table
from burnish.runtime.errors import InputError
from burnish.signatures.data_spec import Data, Split
from burnish.signatures.fields import to_plain

Rows = list[Any]
NAMES = ("train", "validation", "test")


class DataSource(Protocol):
    """The part of a task that says where its rows are."""

    data: Data
    seed: int

    @property
    def base(self) -> Path: ...

    def where(self, *key: str | int) -> str: ...


@dataclass
class Splits:
    train: Rows
    validation: Rows
    test: Rows
    notes: list[str] = field(default_factory=list)

    def named(self) -> dict[str, Rows]:
        return {name: getattr(self, name) for name in NAMES}


def identity(row: Any) -> str:
    """What makes two rows duplicates: the same inputs, but for case and spacing."""
    values = [" ".join(v.casefold().split()) if isinstance(v, str) else v for _, v in sorted(inputs_of(row).items())]
    return json.dumps(values, sort_keys=True)


def cluster_of(row: Any) -> str:
    """The key shared by rows that are one piece of evidence: the value of `data.group`, else the row's identity."""
    return group_of(row) or identity(row)


def digest(rows: Sequence[Any]) -> str:
    """A hash of the rows as read, labels included."""
    found = hashlib.sha256()
    for row in rows:
        found.update(json.dumps({name: to_plain(value) for name, value in row.items()}, sort_keys=True).encode())
    return found.hexdigest()[:16]


def _groups(rows: Rows, seed: int) -> list[Rows]:
    """Duplicates together, in a seeded order that adding or reordering rows hardly changes."""
    groups: dict[bytes, Rows] = defaultdict(list)
    for row in rows:
        groups[hashlib.sha256(f"{seed} {identity(row)}".encode()).digest()].append(row)
    return [groups[key] for key in sorted(groups)]


def in_turn(groups: Sequence[Rows]) -> Rows:
    """Each group's first row, then each one's second, and so on: the first rows of a race are all different."""
    layered = [(layer, row) for group in groups for layer, row in enumerate(group)]
    return [row for _, row in sorted(layered, key=lambda pair: pair[0])]


def shuffled(rows: Rows, seed: int) -> Rows:
    return in_turn(_groups(rows, seed))


def carve(rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
    """About `share` of the rows, and the rest."""
    groups = _groups(rows, seed)
    cut = round(len(groups) * share)
    return in_turn(groups[:cut]), in_turn(groups[cut:])


def split_rows(rows: Rows, split: Split, seed: int, place: str) -> Splits:
    """Parts that `split` does not mention share what the others leave."""
    groups = _groups(rows, seed)
    wanted = {name: getattr(split, name) for name in NAMES}
    given = [name for name in NAMES if name in split.model_fields_set]
    sizes = {name: int(wanted[name] * (len(groups) if wanted[name] < 1 else 1) + 1e-9) for name in given}
    left = len(groups) - sum(sizes.values())
    if left < 0:
        raise InputError(
            f"{place} asks for {sum(sizes.values())} rows, and there are {len(groups)} distinct ones. Ask for fewer."
        )
    rest = [name for name in NAMES if name not in given]
    sizes |= {name: int(left * wanted[name] / sum(wanted[other] for other in rest) + 1e-9) for name in rest}
    if rest or abs(sum(wanted.values()) - 1) < 1e-6:
        sizes[(rest or NAMES)[-1]] += len(groups) - sum(sizes.values())
    test_end, validation_end = sizes["test"], sizes["test"] + sizes["validation"]
    train = groups[validation_end : validation_end + sizes["train"]]
    return Splits(in_turn(train), in_turn(groups[test_end:validation_end]), in_turn(groups[:test_end]))


def _from_parts(parts: dict[str, Rows], seed: int) -> Splits:
    """Splits that the user drew. A row that is also in a later split is left out of the earlier one."""
    seen: set[str] = set()
    kept: dict[str, Rows] = {}
    notes = []
    for name in reversed(NAMES):
        rows = parts.get(name, [])
        kept[name] = shuffled([row for row in rows if identity(row) not in seen], seed)
        seen.update(map(identity, rows))
        if lost := len(rows) - len(kept[name]):
            notes.append(f"{lost} {name} rows are duplicates of held-out rows, and were left out of {name}.")
    if "validation" not in parts:
        kept["validation"], kept["train"] = carve(kept["train"], 2 / 3, seed)
    elif "test" not in parts:
        kept["test"], kept["validation"] = carve(kept["validation"], 1 / 2, seed)
    return Splits(kept["train"], kept["validation"], kept["test"], notes)


def load_splits(task: DataSource, signature: Any, *, labels: bool, exact: bool = False) -> Splits:
    data = task.data
    if unknown := [name for name in data.columns if name not in signature.fields]:
        place = task.where("data", "columns", unknown[0])
        raise InputError(
            f"{place} is not a field of the signature ({', '.join(signature.fields)}). Write field: Column."
        )
    expected = [data.columns.get(name, name) for name in signature.fields]

    def rows_of(table: Table) -> Rows:
        return make_rows(table, signature, data.columns, labels=labels, exact=exact)

    def read(name: str) -> Rows:
        source = getattr(data, name)
        if isinstance(source, str) and not (task.base / source).exists():
            raise InputError(
                f"{task.where('data', name)}: there is no file {source}. Paths are relative to the task file."
            )
        return rows_of(open_table(source, task.base, expected))

    if data.path is not None:
        return split_rows(read("path"), data.split, task.seed, task.where("data", "split"))
    if data.hub is None:
        parts = {name: read(name) for name in NAMES if getattr(data, name) is not None}
    else:
        parts = _hub_parts(read_hub(data.hub, data.config), rows_of)
    if ("train" in parts and len(parts) == 1) or (data.hub and (len(parts) == 1 or "split" in data.model_fields_set)):
        pooled = [row for rows in parts.values() for row in rows]
        return split_rows(pooled, data.split, task.seed, task.where("data", "split"))
    return _from_parts(parts, task.seed)


def _hub_parts(tables: dict[str, Table], rows_of: Callable[[Table], Rows]) -> dict[str, Rows]:
    parts: dict[str, Rows] = defaultdict(list)
    for name, table in tables.items():
        parts[name if name in NAMES else "validation" if name in ("dev", "valid", "val") else "train"] += rows_of(table)
    return dict(parts)
