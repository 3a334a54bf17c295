"""Seeded splits. They depend on inputs alone, never on labels, and neither duplicates nor groups straddle them."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from burnish.evals.data.overlap import overlap_warning
from burnish.evals.data.parts import NAMES, DataSource, Rows, read_parts
from burnish.evals.data.rows import from_here, group_of, inputs_of
from burnish.evals.data.spec import Split
from burnish.evals.statistics import FEWEST_GROUPS
from burnish.runtime.errors import InputError
from burnish.signatures.fields import to_plain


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
        # Stored runs hashed a list of accepted answers as text.
        values = {name: getattr(value, "as_one", None) or to_plain(value) for name, value in row.items()}
        found.update((json.dumps(values, sort_keys=True) + json.dumps(group_of(row) or "")[1:-1]).encode())
    return found.hexdigest()[:16]


def _seeded(rows: Rows, key: Callable[[Any], str], seed: int) -> list[Rows]:
    """Rows with one key together, in a seeded order that adding or reordering rows hardly changes."""
    groups: dict[bytes, Rows] = defaultdict(list)
    for row in rows:
        groups[hashlib.sha256(f"{seed} {key(row)}".encode()).digest()].append(row)
    return [groups[place] for place in sorted(groups)]


def _groups(rows: Rows, seed: int) -> list[Rows]:
    groups = _seeded(rows, cluster_of, seed)
    return [in_turn(_seeded(group, identity, seed)) if group_of(group[0]) else group for group in groups]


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
    """A share is of the groups, and a count is rounded up to whole ones. Parts not mentioned share what is left."""
    groups = _groups(rows, seed)
    wanted = {name: getattr(split, name) for name in NAMES}
    given = [name for name in NAMES if name in split.model_fields_set]
    sizes = {name: int(wanted[name] * (len(groups) if wanted[name] < 1 else 1) + 1e-9) for name in given}
    counted = [name for name in given if wanted[name] >= 1] if any(map(group_of, rows)) else []
    drawn = {name: _take(groups, sizes.pop(name), place) for name in reversed(counted)}
    left = len(groups) - sum(sizes.values())
    if left < 0:
        asked = f"{sum(sizes.values())} rows, and there are {len(groups)} distinct ones"
        raise InputError(f"{place} asks for {'more groups than there are' if counted else asked}. Ask for fewer.")
    rest = [name for name in NAMES if name not in given]
    sizes |= {name: int(left * wanted[name] / sum(wanted[other] for other in rest) + 1e-9) for name in rest}
    if rest or (not counted and abs(sum(wanted.values()) - 1) < 1e-6):
        sizes[(rest or NAMES)[-1]] += len(groups) - sum(sizes.values())
    for name in reversed(NAMES):
        if name not in drawn:
            drawn[name], groups = groups[: sizes[name]], groups[sizes[name] :]
    return Splits(*(in_turn(drawn[name]) for name in NAMES))


def _take(groups: list[Rows], count: int, place: str) -> list[Rows]:
    """Remove the first groups from the list, as many as hold `count` distinct rows."""
    found = 0
    for end, group in enumerate(groups, start=1):
        if (found := found + len(set(map(identity, group)))) >= count:
            taken, groups[:] = groups[:end], groups[end:]
            return taken
    raise InputError(f"{place} asks for {count} rows, and whole groups leave {found} distinct ones. Ask for fewer.")


def _apart(parts: dict[str, Rows], key: Callable[[Any], str | None], cause: str, notes: list[str]) -> dict[str, Rows]:
    """A row whose key is also in a later split is left out of the earlier one."""
    seen: set[str | None] = set()
    kept = {}
    for name in reversed(NAMES):
        keys = list(map(key, rows := parts.get(name, [])))
        kept[name] = [row for row, own in zip(rows, keys, strict=True) if own is None or own not in seen]
        seen.update(keys)
        if lost := len(rows) - len(kept[name]):
            notes.append(f"{lost} {name} rows {cause} held-out rows, and were left out of {name}.")
    return kept


def _from_parts(parts: dict[str, Rows], task: DataSource) -> Splits:
    """Splits that the user drew."""
    notes: list[str] = []
    distinct = _apart(parts, identity, "are duplicates of", notes)
    kept = _apart(distinct, group_of, f"share their {task.data.group} with", notes)
    if emptied := [name for name in NAMES if distinct[name] and not kept[name]]:
        raise InputError(
            f"{task.where('data', 'group')}: every {emptied[0]} row shares its {task.data.group} with held-out rows. "
            "List all the files under path, to split them anew by group."
        )
    kept = {name: shuffled(rows, task.seed) for name, rows in kept.items()}
    if "validation" not in parts:
        kept["validation"], kept["train"] = carve(kept["train"], 2 / 3, task.seed)
    elif "test" not in parts:
        kept["test"], kept["validation"] = carve(kept["validation"], 1 / 2, task.seed)
    return Splits(kept["train"], kept["validation"], kept["test"], notes)


def _limited(splits: Splits, task: DataSource, from_train: Sequence[str]) -> Splits:
    """Each split's first rows. Those that were drawn from the train rows, and are now spare, go back there."""
    parts = splits.named()
    for name in ("test", "validation", "train"):
        if (most := getattr(task.data.limit, name)) is None:
            continue
        parts[name], spare = parts[name][:most], parts[name][most:]
        if name in from_train:
            used = set(map(cluster_of, parts[name]))
            parts["train"] = shuffled(parts["train"] + [row for row in spare if cluster_of(row) not in used], task.seed)
    return Splits(parts["train"], parts["validation"], parts["test"], splits.notes)


def _too_few_groups(splits: Splits, task: DataSource) -> str | None:
    counts = {name: len(set(map(cluster_of, rows))) for name, rows in splits.named().items()}
    if not (counts["validation"] and counts["test"]):
        raise InputError(
            f"{task.where('data', 'group')} leaves {counts['validation']} groups to choose on, and {counts['test']} "
            f"to test on. Give rows from more groups: {FEWEST_GROUPS} test groups are the fewest that can show a gain."
        )
    if counts["test"] >= FEWEST_GROUPS:
        return None
    return (
        f"The test rows come from {counts['test']} values of {task.data.group}. With fewer than {FEWEST_GROUPS} "
        "groups, the verdict cannot be `improved`. Add rows from more groups."
    )


def load_splits(task: DataSource, signature: Any, *, labels: bool, exact: bool = False) -> Splits:
    data = task.data
    parts, notes = read_parts(task, signature, labels=labels, exact=exact)
    if list(parts) == ["train"] or (data.hub and (len(parts) == 1 or "split" in data.model_fields_set)):
        pooled = [row for rows in parts.values() for row in rows]
        splits = split_rows(pooled, data.split, task.seed, task.where("data", "split"))
        if data.group:  # two groups can hold the same inputs
            splits = Splits(**_apart(splits.named(), identity, "are duplicates of", notes), notes=[])
        from_train: Sequence[str] = () if "train" in data.split.model_fields_set else NAMES[1:]
    else:
        splits = _from_parts(parts, task)
        from_train = () if "validation" in parts else NAMES[1:2]
    splits = _limited(splits, task, from_train)
    warning = (
        _too_few_groups(splits, task) if data.group else overlap_warning(splits.test, splits.train + splits.validation)
    )
    splits.notes = [_as_written(note, task.base) for note in (*notes, *splits.notes, warning) if note]
    return splits


def _as_written(note: str, base: Path) -> str:
    """A note goes into the result and the report, so it names files as the task does, and not by this machine."""
    return re.sub(rf"(?<!\S){re.escape(f'{from_here(base)}{os.sep}')}", "", note)
