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
from burnish.init.chats import draft_chat, logged_model
from burnish.init.draft import Draft, draft_task
from burnish.init.size import sized
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.task.file import validate_task
from burnish.task.loaded import LoadedTask

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
TOOL_MODEL = "local/ibm-granite/granite-4.0-350m"


def _sources(files: list[Path], paths: list[str]) -> dict[str, list[str]]:
    """The files' `paths` by split. Files named for their splits keep them, and any others are pooled."""
    by_split = defaultdict(list)
    for file, path in zip(files, paths, strict=True):
        by_split[split_named(file.stem) or split_named(file.parent.name) or "train"].append(path)
    return {name: by_split[name] for name in NAMES if name in by_split} if len(by_split) > 1 else {"path": paths}


def _quoted(value: object) -> str:
    """JSON is YAML, once what YAML cannot hold as it is has been escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)


def _task_text(task: Draft, files: list[Path], out: Path, **given: str | None) -> str:
    pages = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    pages.filters.update(quoted=_quoted, key=lambda name: _quoted(name) if name == "null" else name)
    page = pages.from_string(Path(__file__).with_name("task.yaml.j2").read_text(encoding="utf-8"))
    paths = [Path(os.path.relpath(file.resolve(), out.resolve().parent)).as_posix() for file in files]
    return page.render(given, task=task, sources=_sources(files, paths), file=_quoted(out.name)[1:-1], metrics=METRICS)


def _loaded(text: str, task: Draft, files: list[Path], out: Path) -> LoadedTask:
    """The task as `check` would load it, though neither it nor its schema is written yet."""
    keys = yaml.load(text, yaml.BaseLoader)
    if task.schema and not out.with_name(task.schema_file).exists():
        keys["schemas"] = {task.output: task.schema}
    keys["data"] |= _sources(files, [str(file.resolve()) for file in files])  # the task's folder may not exist yet
    loaded = LoadedTask(validate_task(keys, "The guessed task", out.resolve().parent))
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
    rows, lines = [row for it in tables for row in it.rows], [line for it in tables for line in it.lines]
    table = Table.of(rows, lines, " or ".join(it.source for it in tables))
    task = None if label or inputs else draft_chat(table)
    task = task or draft_task(table, label, inputs, files[0].resolve().parent, out.resolve().parent)
    if task.signature == "chat":
        model = model or logged_model(table, base_url)
    if base_url and not model:
        raise InputError("--base-url needs --model, the name that the server has for its model.")
    model = model or (TOOL_MODEL if task.metric == "tool_calls" else DEFAULT_MODEL)
    given = {"name": name[:200] or "task", "model": model, "base_url": base_url, "encoding": encoding}
    loaded = _loaded(_task_text(task, files, out, **given), task, files, out)
    loaded.warn(*task.notes)

    written = {out: _task_text(sized(task, loaded), files, out, **given)}
    if task.schema and not (beside := out.with_name(task.schema_file)).exists():  # else it is the user's own
        written = {beside: json.dumps(task.schema, indent=2, ensure_ascii=False) + "\n"} | written
    for path, text in written.items():
        write_atomically(path, text)
    return list(written)
