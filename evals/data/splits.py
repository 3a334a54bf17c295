"""Splits, by the seed or by time. They never depend on labels, and neither duplicates nor groups straddle them."""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low
from typing import Any

import dspy

from burnish.evals.data.chats import CONVERSATION
from burnish.evals.data.groups import find_groups
from burnish.evals.data.parts import NAMES, DataSource, Rows, read_parts
from burnish.evals.data.rows import family_of, from_here, group_of, identity, inputs_of, plain_text, time_of
from burnish.evals.data.spec import Data
from burnish.evals.statistics import FEWEST_GROUPS
from burnish.runtime.errors import InputError
from burnish.signatures.fields import to_plain

__all__ = ["Splits", "carve", "cluster_of", "digest", "identity", "in_turn", "load_splits", "mark_groups", "shuffled"]

Parts = dict[str, Rows]
_NOTABLE = 0.05  # the share of rows with a near-duplicate that is worth a note
_OPT_OUT = "If the next queries will repeat them too, set data.group: none."


@dataclass
class Splits:
    """`is_plain` says that no time and no group that was found had a part in them."""

    train: Rows
    validation: Rows
    test: Rows
    notes: list[str] = field(default_factory=list)
    is_plain: bool = True

    def named(self) -> Parts:
        return {name: getattr(self, name) for name in NAMES}


def cluster_of(row: Any) -> str:
    """The key shared by rows that are one piece of evidence: their group's name, else the row's identity."""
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


def _middle_time(group: Rows) -> float:
    return median_low(map(time_of, group))


def _held_out_first(rows: Rows, seed: int) -> list[Rows]:
    """The groups, the latest first. Where they have no time, that is their seeded order."""
    return sorted(_groups(rows, seed), key=_middle_time, reverse=True)


def in_turn(groups: Sequence[Rows]) -> Rows:
    """Each group's first row, then each one's second, and so on: the first rows of a race are all different."""
    layered = [(layer, row) for group in groups for layer, row in enumerate(group)]
    return [row for _, row in sorted(layered, key=lambda pair: pair[0])]


def shuffled(rows: Rows, seed: int) -> Rows:
    return in_turn(_groups(rows, seed))


def carve(rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
    """About `share` of the rows, and the rest."""
    groups = _held_out_first(rows, seed)
    cut = round(len(groups) * share)
    return in_turn(groups[:cut]), in_turn(groups[cut:])


def _is_timed(rows: Rows) -> bool:
    return len(set(map(time_of, rows))) > 1


def _from_pool(rows: Rows, task: DataSource) -> Parts:
    """A share is of the groups, and a count is rounded up to whole ones. Parts not mentioned share what is left."""
    split, place, groups = task.data.split, task.where("data", "split"), _held_out_first(rows, task.seed)
    wanted = {name: getattr(split, name) for name in NAMES}
    given = [name for name in NAMES if name in split.model_fields_set]
    sizes = {name: int(wanted[name] * (len(groups) if wanted[name] < 1 else 1) + 1e-9) for name in given}
    counted = [name for name in given if wanted[name] >= 1] if any(map(group_of, rows)) else []
    if counted and (asked := sum(map(sizes.__getitem__, counted))) > (distinct := len(set(map(identity, rows)))):
        raise InputError(f"{place} asks for {asked} rows, and there are {distinct} distinct ones. Ask for fewer.")
    drawn = {name: _take(groups, sizes.pop(name)) for name in reversed(counted)}
    left = len(groups) - sum(sizes.values())
    if left < 0:
        too_many = f"{sum(sizes.values())} rows, and there are {len(groups)} distinct ones"
        raise InputError(f"{place} asks for {'more groups than there are' if counted else too_many}. Ask for fewer.")
    rest = [name for name in NAMES if name not in given]
    sizes |= {name: int(left * wanted[name] / sum(wanted[other] for other in rest) + 1e-9) for name in rest}
    if rest or (not counted and abs(sum(wanted.values()) - 1) < 1e-6):
        sizes[(rest or NAMES)[-1]] += len(groups) - sum(sizes.values())
    if (is_timed := _is_timed(rows)) and "train" in rest:  # no gap in time is left where a limit takes fewer
        sizes = {name: min(size, getattr(task.data.limit, name) or size) for name, size in sizes.items()}
        sizes["train"] = len(groups)
    for name in reversed(NAMES):
        if name not in drawn:
            drawn[name], groups = groups[: sizes[name]], groups[sizes[name] :]
    parts = {name: in_turn(drawn[name]) for name in NAMES}
    if is_timed and drawn["test"]:  # a group that spans the start of the test keeps the rows on its own side
        start = _middle_time(drawn["test"][-1])
        parts["test"] = [row for row in parts["test"] if time_of(row) >= start]
        parts |= {name: [row for row in parts[name] if time_of(row) <= start] for name in NAMES[:2]}
    return parts


def _take(groups: list[Rows], count: int) -> list[Rows]:
    """Remove the first groups from the list, as many as hold `count` distinct rows, or all that are left."""
    end = 0
    while count > 0 and end < len(groups):
        count, end = count - len(set(map(identity, groups[end]))), end + 1
    taken, groups[:] = groups[:end], groups[end:]
    return taken


def _apart(parts: Parts, key: Callable[[Any], str | None], cause: str, notes: list[str]) -> Parts:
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


def _from_parts(parts: Parts, task: DataSource, notes: list[str]) -> Parts:
    """Splits that the user drew. No row changes its split."""
    kept = distinct = _apart(parts, identity, "are duplicates of", notes)
    if group := task.data.group_column:
        kept = _apart(distinct, group_of, f"share their {group} with", notes)
    if emptied := [name for name in NAMES if distinct[name] and not kept[name]]:
        raise InputError(
            f"{task.where('data', 'group')}: every {emptied[0]} row shares its {group} with held-out rows. "
            "List all the files under path, to split them anew by group."
        )
    kept = {name: in_turn(_held_out_first(rows, task.seed)) for name, rows in kept.items()}
    if "validation" not in parts:
        kept["validation"], kept["train"] = carve(kept["train"], 2 / 3, task.seed)
    elif "test" not in parts:
        kept["test"], kept["validation"] = carve(kept["validation"], 1 / 2, task.seed)
    return kept


def _limited(parts: Parts, task: DataSource, from_train: Sequence[str]) -> Parts:
    """Each split's first rows. Those that were drawn from the train rows, and are now spare, go back there."""
    for name in reversed(NAMES):
        if (most := getattr(task.data.limit, name)) is None:
            continue
        parts[name], spare = parts[name][:most], parts[name][most:]
        if name in from_train:
            used = set(map(cluster_of, parts[name]))
            train = parts["train"] + [row for row in spare if cluster_of(row) not in used]
            parts["train"] = in_turn(_held_out_first(train, task.seed))
    return parts


def _without_near_duplicates(parts: Parts, task: DataSource, notes: list[str]) -> Parts:
    """Near-duplicates straddle splits where the user drew those, or where rows are grouped by something else."""
    kept = _apart(parts, family_of, "are near-duplicates of", notes)
    if parts["validation"] and not kept["validation"]:
        raise InputError(
            f"{task.where('data')}: every validation row is a near-duplicate of a test row. "
            f"List all the files under path, to split them anew. {_OPT_OUT}"
        )
    return kept


def _mark_conversations(rows: Rows, *, alike: bool) -> list[str]:
    """A conversation is one group. With `alike`, so are those in which the user says nearly the same."""
    sizes = Counter(row[CONVERSATION] for row in rows)
    texts = [dspy.Example(text=text).with_inputs("text") for text in sizes]
    families = dict(zip(sizes, find_groups(texts)[1], strict=True)) if alike else {}
    for row in rows:
        row._family = families.get(text := row[CONVERSATION])
        row._group = row._family or (text if sizes[text] > 1 else None)
    return []


def mark_groups(rows: Rows, data: Data) -> list[str]:
    """Give rows their groups and families, unless the task has a `group`. Returns a note on what was found."""
    if rows and CONVERSATION in rows[0] and not data.group_column:
        return _mark_conversations(rows, alike=not data.group)
    if data.group:
        return []
    shared, families = find_groups(rows)
    for row, family in zip(rows, families, strict=True):
        row._family = family
        row._group = (shared and plain_text(inputs_of(row).get(shared))) or family
    if shared:
        return [f"Rows that share their {shared} count as one group. {_OPT_OUT}"]
    if (alike := len(rows) - families.count(None)) >= _NOTABLE * len(rows):
        return [f"{alike:,} rows have a near-duplicate, and each set of those counts as one group. {_OPT_OUT}"]
    return []


def _too_few_groups(splits: Splits, task: DataSource) -> str | None:
    counts = {name: len(set(map(cluster_of, rows))) for name, rows in splits.named().items()}
    if task.data.group_column and not (counts["validation"] and counts["test"]):
        raise InputError(
            f"{task.where('data', 'group')} leaves {counts['validation']} groups to choose on, and {counts['test']} "
            f"to test on. Give rows from more groups: {FEWEST_GROUPS} test groups are the fewest that can show a gain."
        )
    if counts["test"] >= FEWEST_GROUPS or not any(map(group_of, splits.test)):
        return None
    return (
        f"The test rows come from {counts['test']} groups. With fewer than {FEWEST_GROUPS}, "
        "the verdict cannot be `improved`. Add rows from more groups."
    )


def _drawn(parts: Parts, task: DataSource, notes: list[str]) -> Parts:
    data = task.data
    if list(parts) == ["train"] or (data.hub and (len(parts) == 1 or "split" in data.model_fields_set)):
        drawn = _from_pool([row for rows in parts.values() for row in rows], task)
        if data.group_column:  # two groups can hold the same inputs
            drawn = _apart(drawn, identity, "are duplicates of", notes)
        from_train: Sequence[str] = () if "train" in data.split.model_fields_set else NAMES[1:]
    else:
        drawn = _from_parts(parts, task, notes)
        from_train = () if "validation" in parts else NAMES[1:2]
    return _limited(drawn, task, from_train)


def load_splits(task: DataSource, signature: Any, *, labels: bool, exact: bool = False, plain: bool = False) -> Splits:
    """A task's rows in their splits. With `plain`, no groups are looked for and no times are used."""
    parts, notes = read_parts(task, signature, labels=labels, exact=exact, times=not plain)
    rows = [row for part in parts.values() for row in part]
    notes += [] if plain else mark_groups(rows, task.data)
    # Groups that were found, and are too few to fill three splits, only widen the interval.
    is_few = not task.data.group and len(set(map(cluster_of, rows))) < FEWEST_GROUPS
    put_off = [(row, vars(row).pop("_group", None)) for row in rows if is_few]
    drawn = _drawn(parts, task, notes)
    for row, group in put_off:
        row._group = group
    if not is_few:
        drawn = _without_near_duplicates(drawn, task, notes)
    if _is_timed(rows):  # a race, or a test that the budget cuts short, sees only the first rows
        drawn = {name: shuffled(part, task.seed) for name, part in drawn.items()}
    splits = Splits(drawn["train"], drawn["validation"], drawn["test"])
    splits.is_plain = not (_is_timed(rows) or (not task.data.group and any(map(group_of, rows))))
    said = dict.fromkeys(note for note in (*notes, _too_few_groups(splits, task)) if note)
    splits.notes = [_as_written(note, task.base) for note in said]
    return splits


def _as_written(note: str, base: Path) -> str:
    """A note goes into the result and the report, so it names files as the task does, and not by this machine."""
    return re.sub(rf"(?<!\S){re.escape(f'{from_here(base)}{os.sep}')}", "", note)
