"""`burnish init`: a commented task file, guessed from data files and proved to load before it is written."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2
import yaml

from burnish.evals.data.parts import NAMES, split_named
from burnish.evals.data.rows import identity
from burnish.evals.metrics.registry import METRICS
from burnish.evals.readers import Table, read_table
from burnish.init.chats import draft_chat
from burnish.init.draft import Draft, draft_task
from burnish.init.size import Size, size_for
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.task.file import validate_task
from burnish.task.loaded import LoadedTask

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
TOOL_MODEL = "local/ibm-granite/granite-4.0-350m"


def _joined(tables: list[Table]) -> Table:
    rows, lines = [row for it in tables for row in it.rows], [line for it in tables for line in it.lines]
    return Table.of(rows, lines, " or ".join(table.source for table in tables))


def _sources(files: list[Path], out: Path) -> dict[str, list[str]]:
    """Files named for their splits keep them. Any others are pooled."""
    paths = [Path(os.path.relpath(file.resolve(), out.resolve().parent)).as_posix() for file in files]
    by_split = defaultdict(list)
    for file, path in zip(files, paths, strict=True):
        by_split[split_named(file.stem) or split_named(file.parent.name) or "train"].append(path)
    return {name: by_split[name] for name in NAMES if name in by_split} if len(by_split) > 1 else {"path": paths}


def _quoted(value: object) -> str:
    """JSON is YAML, once what YAML cannot hold as it is has been escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)


def _task_text(task: Draft, size: Size, files: list[Path], out: Path, **given: str | None) -> str:
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    pages.filters.update(quoted=_quoted, key=lambda name: _quoted(name) if name == "null" else name)
    return pages.get_template("task.yaml.j2").render(
        task=task, size=size, sources=_sources(files, out), file=_quoted(out.name)[1:-1], metrics=list(METRICS), **given
    )


def _loaded(text: str, task: Draft, out: Path) -> LoadedTask:
    """The task as `check` would load it, though neither it nor its schema is written yet."""
    keys = yaml.load(text, yaml.BaseLoader)
    if task.schema and not out.with_name(task.schema_file).exists():
        keys["schemas"] = {task.output: task.schema}
    base = out.resolve().parent
    for split in keys["data"].keys() & {"path", *NAMES}:  # the task's folder may not exist yet
        names = keys["data"][split]
        keys["data"][split] = [os.path.normpath(base / name) for name in ([names] if isinstance(names, str) else names)]
    loaded = LoadedTask(validate_task(keys, "The guessed task", base))
    if min(len(set(map(identity, rows))) for rows in (loaded.splits.validation, loaded.splits.test)) < 2:
        raise InputError("There are too few distinct rows to choose and test on. Give at least 15; 150 are better.")
    return loaded


def write_task(
    data: Path | Sequence[Path],
    out: Path,
    *,
    model: str | None = None,
    base_url: str | None = None,
    force: bool = False,
    label: str | None = None,
    inputs: Sequence[str] = (),
    encoding: str | None = None,
) -> list[Path]:
    """Write the task file, and a JSON Schema beside it if the labels need one. Guesses to check are logged."""
    files = [data] if isinstance(data, Path) else list(dict.fromkeys(data))
    expected = [*inputs, *filter(None, [label])]
    tables = [read_table(file, expected=expected, encoding=encoding) for file in files]
    if out.exists() and any(map(out.samefile, files)):
        raise InputError(f"{out} is the data itself. Choose another --out.")
    if out.exists() and not force:
        raise InputError(f"{out} exists already. Choose another --out, or pass --force to replace it.")
    name = files[0].stem if len(files) == 1 else files[0].resolve().parent.name
    name, table = name[:200] or "task", tables[0] if len(tables) == 1 else _joined(tables)
    task = None if label or inputs else draft_chat(name, table)
    task = task or draft_task(name, table, label, inputs, files[0].resolve().parent, out.resolve().parent)
    model = model or (TOOL_MODEL if task.metric == "tool_calls" else DEFAULT_MODEL)
    given = {"model": model, "base_url": base_url, "encoding": encoding}
    loaded = _loaded(_task_text(task, Size(), files, out, **given), task, out)
    loaded.warn(*task.notes)

    written = {out: _task_text(task, size_for(loaded), files, out, **given)}
    if task.schema and not (beside := out.with_name(task.schema_file)).exists():  # else it is the user's own
        written = {beside: json.dumps(task.schema, indent=2, ensure_ascii=False) + "\n"} | written
    for path, text in written.items():
        write_atomically(path, text)
    return list(written)
