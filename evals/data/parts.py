"""Reading a task's rows from its files or the hub, under the splits that they come in."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

from burnish.evals.data.chats import chat_table
from burnish.evals.data.columns import find_column, missing_column, with_paths
from burnish.evals.data.rows import group_of, labelled_part, make_rows, open_table
from burnish.evals.data.spec import NONE, Data, file_names
from burnish.evals.data.times import find_time, read_times
from burnish.evals.readers import Table, read_hub
from burnish.runtime.errors import InputError
from burnish.signatures.fields import is_chat

Rows = list[Any]
NAMES = ("train", "validation", "test")

_WORDS = {
    "test": ("test", "testing", "testmini", "holdout", "heldout"),
    "validation": ("validation", "valid", "val", "dev", "eval", "evaluation"),
    "train": ("train", "training"),
}


class DataSource(Protocol):
    """The part of a task that says where its rows are."""

    data: Data
    seed: int

    @property
    def base(self) -> Path: ...

    def where(self, *key: str | int) -> str: ...


def split_named(name: str) -> str | None:
    """The split that a name such as `test_sft` or `dev-2024` stands for."""
    words = re.findall("[a-z]+", name.casefold())
    return next((split for split, known in _WORDS.items() if any(word in known for word in words)), None)


def matching_files(names: Iterable[str], base: Path, place: str) -> list[Path]:
    """The files that paths and patterns name, each once. A file whose own name has `*` or `[` is no pattern."""
    found: dict[Path, Path] = {}
    for name in names:
        exact = [name] if (base / name).exists() else []
        matches = exact or [m for m in sorted(glob.glob(name, root_dir=base, recursive=True)) if (base / m).is_file()]
        if not matches:
            raise InputError(f"{place}: there is no file {name}. Paths are relative to the task file.")
        for match in matches:
            found.setdefault((base / match).resolve(), Path(match))
    return list(found.values())


def _file_tables(task: DataSource, expected: list[str]) -> dict[str, list[Table]]:
    tables = {}
    for key in ("path", *NAMES):
        if (source := getattr(task.data, key)) is not None:
            names = file_names(source)
            sources = matching_files(names, task.base, task.where("data", key)) if names else [source]
            opened = [open_table(item, task.base, expected, task.data.encoding) for item in sources]
            tables["train" if key == "path" else key] = opened
    return tables


def _hub_tables(task: DataSource, hub: str, notes: list[str]) -> dict[str, list[Table]]:
    found, tables = read_hub(hub, task.data.config), defaultdict(list)
    chosen = {split: source for split in NAMES if (source := getattr(task.data, split)) is not None}
    for split, source in chosen.items():
        for name in file_names(source) or ["?"]:
            if name not in found:
                raise InputError(
                    f'{task.where("data", split)} has "{name}". Name a split of {hub}: {", ".join(found)}.'
                )
            tables[split].append(found[name])
    if not chosen:
        for name, table in found.items():
            tables[split_named(name) or "train"].append(table)
        renamed = [f"{name} as {split_named(name) or 'train'}" for name in found if name not in NAMES]
        if renamed and len(found) > 1 and "split" not in task.data.model_fields_set:
            notes.append(
                f"{hub}: using {', '.join(renamed)}. To choose, name its splits under train, validation and test."
            )
    return dict(tables)


def task_table(table: Table, signature: Any, data: Data) -> Table:
    """A table as a task reads it. A chat task makes its rows from a log."""
    return chat_table(table, data.columns, every_turn=data.turns == "all") if is_chat(signature) else table


def _labelled(tables: dict[str, list[Table]], signature: Any, data: Data, notes: list[str]) -> dict[str, list[Table]]:
    """The tables without their unlabelled rows. If no row at all has a label, they stay as they are."""
    kept, lost = defaultdict(list), list[str]()
    for split, group in tables.items():
        for table in group:
            if part := labelled_part(table, signature, data.columns, lost.append):
                kept[split].append(part)
            else:
                lost.append(f"{table.source} has no labels, and was left out.")
    notes += lost if kept else []
    return dict(kept) or tables


def _times(table: Table, data: Data, fields: list[str], notes: list[str]) -> list[float | None]:
    """Each row's time, from the column that the task names or from one that clearly holds it."""
    if data.time:
        if not (column := find_column(with_paths(table, [data.time]), data.time, data.columns)):
            raise missing_column(table, data.time, "Name one of them in data.time.")
        return read_times(table, column)
    used = [find_column(table, name, data.columns) or data.columns.get(name, name) for name in fields]
    if not (column := find_time(table, used, notes.append)):
        return []
    notes.append(f"The latest rows by {column} are held out. To draw them by the seed, set data.time: none.")
    return read_times(table, column)


def read_parts(
    task: DataSource, signature: Any, *, labels: bool, exact: bool, times: bool
) -> tuple[dict[str, Rows], list[str]]:
    """The rows by the split that they came in, with `path` as train, and notes on what was left out."""
    data, notes = task.data, list[str]()
    if unknown := [name for name in data.columns if name not in signature.fields]:
        place = task.where("data", "columns", unknown[0])
        raise InputError(
            f"{place} is not a field of the signature ({', '.join(signature.fields)}). Write field: Column."
        )
    if data.turns == "all" and not is_chat(signature):
        raise InputError(f"{task.where('data', 'turns')} is for chats. Set signature: chat, or remove it.")
    expected = [data.columns.get(name, name) for name in signature.fields]
    tables = _file_tables(task, expected) if data.hub is None else _hub_tables(task, data.hub, notes)
    tables = {split: [task_table(table, signature, data) for table in group] for split, group in tables.items()}
    # Nobody can fill in the hub's rows, or the requests in a log that got no reply.
    if data.skip_unlabelled or (labels and (data.hub or is_chat(signature))):
        tables = _labelled(tables, signature, data, notes)

    def rows_of(table: Table) -> Rows:
        group = data.group_column
        rows = make_rows(table, signature, data.columns, labels=labels, exact=exact, group=group)
        if group and (alone := sum(group_of(row) is None for row in rows)):
            if not find_column(with_paths(table, [group, *data.columns.values()]), group, data.columns):
                raise missing_column(table, group, "Name one of them in data.group.")
            notes.append(f"{alone} rows of {table.source} have no {group}, and each counts as a group of its own.")
        if times and data.time != NONE:
            for row, time in zip(rows, _times(table, data, list(signature.fields), notes), strict=False):
                row._time = time
        return rows

    return {split: [row for table in group for row in rows_of(table)] for split, group in tables.items()}, notes
