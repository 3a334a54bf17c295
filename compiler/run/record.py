"""`task.json`: the task as it was compiled, with its code, data hashes and library versions."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypedDict

from burnish.config.text_files import decode_text
from burnish.config.user_code import split_reference
from burnish.evals.data.spec import NONE, file_names
from burnish.evals.data.splits import Splits, digest, load_splits
from burnish.models.roles import name_of
from burnish.models.spec import ModelSpec
from burnish.run.source_code import slice_source
from burnish.runtime.rules.check import Rules
from burnish.task.loaded import LoadedTask
from burnish.task.schema import IN_PYTHON, Task, functions_in, with_functions

CODE_KEYS = ("signature", "module", "metric")


class Code(TypedDict):
    name: str
    source: str


class SplitRecord(TypedDict):
    rows: int
    hash: str


class TaskRecord(TypedDict):
    """`task` is a task file's content, and `files` its plugins and prompt. `fingerprint` covers all that decides."""

    task: Mapping[str, Any]
    folder: str
    code: dict[str, Code]
    files: dict[str, str]
    data: dict[str, SplitRecord]
    fingerprint: str
    versions: dict[str, str]


class StoredRecord(TaskRecord):
    """`identities` has the name on the ledger of each model that a candidate calls."""

    identities: dict[str, str]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


def source_of(value: Any, base: Path) -> tuple[str, str] | None:
    """The text of the file behind a task's code, and the name in it. None for a lambda, a closure or an object."""
    if isinstance(value, str):
        parts = split_reference(value)
        return (decode_text(base / parts[0]), parts[1]) if parts else None
    module, name = inspect.getmodule(value), getattr(value, "__qualname__", "")
    if not getattr(module, "__file__", "").endswith(".py") or getattr(module, name, None) is not value:
        return None
    # Only what it needs: the rest may be a script that compiles.
    return slice_source(decode_text(Path(str(getattr(module, "__file__", "")))), name), name


def _described(spec: ModelSpec) -> dict[str, Any]:
    keys = spec.model_dump(exclude_unset=True, exclude={"model"})
    named = isinstance(spec.model, str)
    return keys if spec.model is None else keys | {"model": name_of(spec) + ("" if named else f" {IN_PYTHON}")}


def _hashed(splits: Splits) -> dict[str, SplitRecord]:
    return {name: SplitRecord(rows=len(rows), hash=digest(rows)) for name, rows in splits.named().items()}


def _plain_splits(loaded: LoadedTask) -> Splits:
    """The rows as the seed alone splits them. A fingerprint hashes these, so it outlasts what burnish finds in rows."""
    if loaded.splits.is_plain:
        return loaded.splits
    exact = loaded.metric_spec.exact_labels
    return load_splits(loaded.task, loaded.signature, labels=loaded.needs_labels, exact=exact, plain=True)


def record_task(loaded: LoadedTask) -> TaskRecord:
    """The resolved task, with its code, data hashes and library versions. It holds no key."""
    task = loaded.task
    apart = {*CODE_KEYS, "check", "models", "alternatives", "data"}
    described = task.model_dump(exclude_unset=True, exclude=apart, mode="json")
    given = {key: getattr(task, key) for key in CODE_KEYS if getattr(task, key) is not None} | functions_in(task.check)
    references = {key: value if isinstance(value, str) else IN_PYTHON for key, value in given.items()}
    sources = {key: source_of(value, task.base) for key, value in given.items()}
    code = {key: Code(name=source[1], source=source[0]) for key, source in sources.items() if source}
    described |= {key: references[key] for key in CODE_KEYS if key in references}
    if task.check is not None:
        entries = [rule.entry for rule in loaded.check.rules] if isinstance(loaded.check, Rules) else task.check
        described["check"] = with_functions(entries, references)
    if loaded.schemas:
        described["schemas"] = loaded.schemas
    if loaded.metric_spec.name:
        described["metric"] = loaded.metric_spec.name
    places = {name: getattr(task.data, name) for name in ("path", "train", "validation", "test")}
    described["data"] = task.data.model_dump(exclude_unset=True, exclude=set(places)) | {
        name: str(place) if isinstance(place, str | Path) else file_names(place) or IN_PYTHON
        for name, place in places.items()
        if place is not None
    }
    described["models"] = {role: _described(spec) for role, spec in task.models.items()}
    if task.alternatives:
        described["models"]["alternatives"] = {name: _described(spec) for name, spec in task.alternatives.items()}
    deciding = {key: value for key, value in described.items() if key not in ("concurrency", "data")}
    if task.data.time or task.data.group == NONE:
        deciding["data"] = [task.data.group, task.data.time]
    named = [*task.plugins, *([task.prompt] if isinstance(task.prompt, str) and loaded.prompt else [])]
    files = {file: decode_text(task.base / file) for file in named}
    for run in filter(None, [task.baseline, getattr(task.judge, "run", None)]):  # they may have been compiled again
        deciding[f"run {run}"] = _hash(decode_text(task.base / run / "program.json"))
    return {
        "task": described,
        "folder": str(task.base),
        "code": code,
        "files": files,
        "data": _hashed(loaded.splits),
        "fingerprint": _hash(json.dumps([deciding, code | files, _hashed(_plain_splits(loaded))], sort_keys=True)),
        "versions": {name: version(name) for name in ("burnish", "dspy", "optuna")},
    }


def stores_check(record: TaskRecord) -> bool:
    """Whether a run holds the code of every function in its task's check."""
    return functions_in(record["task"].get("check")).keys() <= record["code"].keys()


def has_python_model(task: Task) -> bool:
    """Whether a stored task was compiled with a `dspy.LM`, which a run cannot hold."""
    return any(str(spec.model).endswith(IN_PYTHON) for spec in task.named_models().values())
