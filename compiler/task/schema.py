"""The task: one strict schema behind the task file and the Python API."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AliasPath,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from burnish.config.strict import Strict, as_list
from burnish.config.user_code import load_file
from burnish.evals.data.spec import Data
from burnish.evals.metrics.registry import METRICS
from burnish.models.roles import may_charge, price_of
from burnish.models.spec import ModelRole, ModelSpec, PriceSpec
from burnish.optimizers.search_spec import SearchSpace
from burnish.programs.checks import as_entries, with_tool_schema
from burnish.runtime.rules.check import FUNCTION
from burnish.signatures.roles import PromptRole
from burnish.signatures.user_prompt import PromptSpec

ROLES: tuple[ModelRole, ...] = get_args(ModelRole)
MOST_ALTERNATIVES = 12
IN_PYTHON = "<given in Python>"  # what a stored task has in place of a value that it cannot hold


class Budget(Strict):
    calls: int | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    usd: float | None = Field(default=None, ge=0)


class CompiledJudge(Strict):
    """`run` is the folder of a compile of the task that `burnish calibrate --write-task` wrote."""

    run: str


class Task(Strict):
    """What to compile: a signature, rows and a metric. See docs/task-file.md for every key."""

    name: str = Field(default="task", min_length=1, max_length=200)
    signature: str | type
    instruction: str | None = None
    prompt: PromptSpec | str | None = None
    sends_schema: bool = False
    schemas: dict[str, Any] = {}
    module: Any = None
    plugins: Annotated[list[str], as_list] = []
    data: Data
    metric: str | Callable[..., Any] = "exact_match"
    judge: str | CompiledJudge | None = None
    check: Annotated[Any, BeforeValidator(as_entries)] = None
    aspects: dict[str, str] = Field(default={}, max_length=30)
    scale: int = Field(default=10, ge=2, le=100)
    context: str | None = None
    demos: dict[PromptRole, list[dict[str, Any]]] = {}
    models: dict[ModelRole, ModelSpec]
    baseline: str | None = Field(default=None, min_length=1)
    alternatives: dict[str, ModelSpec] = Field(
        default={}, validation_alias=AliasPath("models", "alternatives"), max_length=MOST_ALTERNATIVES
    )
    margin: float | None = Field(default=None, gt=0, lt=1)
    search: SearchSpace = SearchSpace()
    budget: Budget = Budget()
    concurrency: int = Field(default=8, ge=1, le=512)
    repeats: int = Field(default=1, ge=1, le=100)
    runs_code: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)

    _base: Path = PrivateAttr(default_factory=Path.cwd)
    _copies: Path | None = PrivateAttr(None)
    _source: str = PrivateAttr("the task")
    _lines: dict[tuple[str | int, ...], int] = PrivateAttr(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _chat_defaults(cls, keys: Any) -> Any:
        """A chat task can be served before it has rows, and that log becomes them. Its tools' schemas are a rule."""
        if not (isinstance(keys, dict) and keys.get("signature") == "chat"):
            return keys
        return {"data": "traffic.jsonl", "metric": "tool_calls"} | keys | {"check": with_tool_schema(keys.get("check"))}

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in METRICS and ":" not in value:
            raise ValueError(f'has "{value}". Choose from: {", ".join(METRICS)}, or file.py:function')
        return value

    @field_validator("models", mode="before")
    @classmethod
    def _roles_only(cls, value: Any) -> Any:
        return {k: v for k, v in value.items() if k != "alternatives"} if isinstance(value, dict) else value

    @field_validator("alternatives")
    @classmethod
    def _named_models(cls, value: dict[str, ModelSpec]) -> dict[str, ModelSpec]:
        for name, spec in value.items():
            if name in ROLES or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,59}", name, re.ASCII):
                raise ValueError(
                    f'has the name "{name[:60]}". Use letters, digits, dots and dashes, and no role\'s name'
                )
            if spec.model is None:
                raise ValueError(f"has no model for {name}. Add one, such as {name}: openai/gpt-6-luna")
        return value

    @field_validator("models")
    @classmethod
    def _has_task_model(cls, value: dict[ModelRole, ModelSpec]) -> dict[ModelRole, ModelSpec]:
        if "task" not in value or value["task"].model is None:
            raise ValueError("needs a task model, such as task: openai/gpt-6-luna")
        return value

    @model_validator(mode="before")
    @classmethod
    def _load_plugins(cls, data: Any, info: ValidationInfo) -> Any:
        """First, since the other keys may name what they register."""
        files = data.get("plugins") if isinstance(data, dict) else None
        base, place = info.context or (Path.cwd(), "plugins")
        for file in [files] if isinstance(files, str) else files if isinstance(files, list | tuple) else ():
            load_file(str(file), base, place)
        return data

    @property
    def base(self) -> Path:
        """The folder that the task's paths are relative to."""
        return self._base

    @property
    def folders(self) -> tuple[str, ...]:
        """Where the files that its rules name may be. A run's task falls back on the run's copies."""
        return tuple(str(folder) for folder in (self._base, self._copies) if folder)

    def with_copies(self, folder: Path) -> Self:
        self._copies = folder
        return self

    @property
    def file(self) -> str | None:
        """The name of the task file in that folder, if the task was read from one."""
        return Path(self._source).name if self._lines else None

    def placed(self, base: Path, source: str, lines: dict[tuple[str | int, ...], int] | None = None) -> Self:
        self._base, self._source, self._lines = base, source, lines or {}
        return self

    def where(self, *key: str | int) -> str:
        """`task.yaml:9: search.feedback`, to begin a message about that key."""
        return locate(self._source, self._lines, key)

    def named_models(self) -> dict[str, ModelSpec]:
        """Every model that is written under `models`."""
        return {**self.alternatives, **{str(role): spec for role, spec in self.models.items()}}

    def model_for(self, name: str, role: str | None = None) -> ModelSpec:
        """A role's model, or an alternative's in a role, with what it inherits from the task's."""
        own, task = self.named_models().get(name, ModelSpec()), self.models["task"]
        # A cap that suits a one-word answer would cut off every critique.
        cap = task.max_tokens and (task.max_tokens if (role or name) == "task" else max(task.max_tokens, 200))
        given = {key: getattr(own, key) for key in own.model_fields_set - {"model"}}
        if own.model is None:
            own = task.model_copy(update={"max_tokens": cap} | given)
        elif name in self.alternatives:
            own = own.model_copy(update={"max_tokens": cap, "temperature": task.temperature} | given)
        # Beside a model that charges, one on this machine is free, so that cost can be counted in dollars.
        others = [spec for spec in self.named_models().values() if spec.model is not None]
        if not (price_of(own) or may_charge(own)) and any(price_of(spec) and may_charge(spec) for spec in others):
            own = own.model_copy(update={"price": PriceSpec(input=0, output=0)})
        return own


def functions_in(check: Any) -> dict[str, Any]:
    """The user's functions in a task's check, each by the key of its code in a run."""
    if not isinstance(check, list):
        return {} if check is None else {"check": check}
    return {f"check_{number}": entry[FUNCTION] for number, entry in enumerate(check, start=1) if FUNCTION in entry}


def with_functions(check: Any, others: dict[str, Any]) -> Any:
    """A task's check, with other functions under some of those keys."""
    if not isinstance(check, list):
        return others.get("check", check)
    keyed = {f"check_{number}": entry for number, entry in enumerate(check, start=1)}
    return [entry | {FUNCTION: others[key]} if key in others else entry for key, entry in keyed.items()]


def locate(source: str, lines: dict[tuple[str | int, ...], int], key: tuple[str | int, ...]) -> str:
    line = next((lines[key[:depth]] for depth in range(len(key), -1, -1) if key[:depth] in lines), None)
    name = ".".join(part for part in key if isinstance(part, str))
    return f"{source}{f':{line}' if line else ''}: {name}".rstrip()
