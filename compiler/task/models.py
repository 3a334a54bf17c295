"""Models named outside a task file: by an option, or from Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from burnish.models.ledger import Ledger
from burnish.models.roles import ModelPool
from burnish.models.spec import ModelSpec
from burnish.runtime.errors import InputError
from burnish.task.schema import IN_PYTHON, Task


def _checked(settings: Mapping[str, Any]) -> ModelSpec:
    """pydantic's own message would quote the value, which may be a key."""
    try:
        return ModelSpec(**settings)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"The model's options are wrong: {place}: {cause}.") from None


def lm(model: str, *, concurrency: int = 8, **settings: Any) -> Any:
    """A `dspy.LM` for anything that a task file can name, such as `local/<hub id>`; `settings` are its keys."""
    return ModelPool(Ledger(), concurrency, Path.cwd()).model(_checked({"model": model, **settings}))


def with_model(task: Task, changes: Mapping[str, Any] | None, named: str = "task") -> Task:
    """The task with one model changed. A new model or URL inherits no key and no price from the old one.

    A model that the task lists among its alternatives brings its own.
    """
    changes = {key: value for key, value in (changes or {}).items() if value is not None}
    if not changes:
        return task
    old = task.named_models()[named]
    if "base_url" not in changes and isinstance(asked := changes.get("model"), str):
        listed = [name for name, spec in task.alternatives.items() if asked in (name, spec.model)]
        if listed:
            old = task.model_for(listed[0], "task")
            del changes["model"]
    kept = {name: getattr(old, name) for name in old.model_fields_set}
    if "base_url" in changes:
        kept = {name: value for name, value in kept.items() if name not in ("api_key_env", "price")}
        kept["model"] = str(kept["model"]).removesuffix(f" {IN_PYTHON}")
    elif "model" in changes:
        served = isinstance(changes["model"], str) and not changes["model"].startswith("local/") and old.base_url
        kept = {
            name: value
            for name, value in kept.items()
            if name != "price" and (served or name not in ("base_url", "api_key_env"))
        }
    spec = _checked(kept | changes)
    key = "models" if named == "task" else "alternatives"
    return task.model_copy(update={key: getattr(task, key) | {named: spec}})
