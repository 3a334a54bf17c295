"""A benchmark: a task folder and a source of rows, which it can write out as a task of the user's own."""

import json
import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically

Row = dict[str, Any]
Splits = dict[str, list[Row]]
SPLITS = ("train", "validation", "test")


@dataclass(frozen=True)
class Benchmark:
    name: str
    paper: Literal["prorefine", "self_refine", "self_questioning"]
    summary: str
    source: Callable[[Path | None, int], Splits]  # from `--data` and the seed
    published: Mapping[str, float]  # the paper's figure for each method, as a share from 0 to 1
    published_setting: str  # what those figures measure
    blind_ab: bool = False
    more: Callable[[int, int], list[Row]] | None = None  # a generator's further test rows, from a count and the seed

    @property
    def folder(self) -> Path:
        return Path(__file__).with_name(self.name)

    def settings(self) -> dict[str, Any]:
        """The task file, parsed."""
        return dict(yaml.safe_load((self.folder / "task.yaml").read_text(encoding="utf-8")))

    def rows(self, data: Path | None = None, seed: int = 0) -> Splits:
        """The train, validation and test rows; the first two may be empty.

        The seed shuffles each split, so that any first N rows are a fair sample. It moves no row to another
        split. Generated benchmarks also draw their rows from it.
        """
        found = self.source(data, seed)
        splits = {split: list(found.get(split, ())) for split in SPLITS}
        for split, rows in splits.items():
            random.Random(f"{seed}/{split}").shuffle(rows)
        return splits

    def first_rows(self, count: int, data: Path | None = None, seed: int = 0) -> list[Row]:
        """Up to `count` rows: the test rows, then the other splits', then any that can still be generated."""
        splits = self.rows(data, seed)
        rows = (splits["test"] + splits["validation"] + splits["train"])[:count]
        return rows + self.more(count - len(rows), seed) if self.more else rows

    def write(
        self,
        folder: Path,
        data: Path | None = None,
        limit: int | None = None,
        seed: int = 0,
        models: Mapping[str, object] | None = None,
    ) -> Path:
        """Write the task, with at most `limit` rows a split, and return its file. Comments are kept.

        An empty split gets no file. `models` replaces the whole section, token cap included.
        """
        if limit is not None and limit < 1:
            raise InputError(f"A benchmark cannot run on {limit} rows. Pass --rows 1 or more.")
        splits = {split: rows[:limit] for split, rows in self.rows(data, seed).items() if rows}
        task = (self.folder / "task.yaml").read_text(encoding="utf-8")
        task = _replace_section(task, "data", {split: f"{split}.jsonl" for split in splits})
        task = _replace_section(task, "seed", seed)
        if models is not None:
            task = _replace_section(task, "models", dict(models))

        files = {f"{split}.jsonl": _json_lines(rows) for split, rows in splits.items()}
        if (scoring := self.folder / "scoring.py").exists():
            files[scoring.name] = scoring.read_text(encoding="utf-8")
        for name, text in {**files, "task.yaml": task}.items():
            write_atomically(folder / name, text)
        return folder / "task.yaml"


def _json_lines(rows: list[Row]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def _replace_section(task: str, key: str, value: object) -> str:
    """Swap one top-level key as text, since loading and dumping the file would lose its comments."""
    section = yaml.safe_dump({key: value}, sort_keys=False)
    return re.sub(rf"(?m)^{key}:.*\n(?: .*\n)*", lambda _: section, task, count=1)
