"""The task: one strict schema behind the task file and the Python API."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

T = TypeVar("T")

ProgramName = Literal[
    "direct",
    "chain_of_thought",
    "best_of_n",
    "vote",
    "self_refine",
    "prorefine",
    "self_questioning",
    "scratchpad",
]
FeedbackStyle = Literal["actionable", "generic", "none"]
Critic = Literal["check", "model", "both"]
Gate = Literal["none", "verifier", "oracle"]
OptimizerName = Literal["bootstrap", "self_refine", "prorefine", "textgrad", "gepa", "mipro"]
ModelRole = Literal["task", "feedback", "optimizer", "verifier", "judge"]
PromptRole = Literal["draft", "feedback", "refine", "optimizer", "verifier", "notes"]
METRICS = ("exact_match", "number", "choice", "f1", "coverage", "judge", "check")

Iterations = Annotated[int, Field(ge=0, le=100)]
Samples = Annotated[int, Field(ge=1, le=64)]
Size = Annotated[int, Field(ge=1, le=1_000_000)]
Threshold = Annotated[float, Field(gt=0, le=1)]
History = Annotated[Size | None, BeforeValidator(lambda value: None if value == "all" else value)]

_as_list = BeforeValidator(lambda value: list(value) if isinstance(value, list | tuple) else [value])
Choices = Annotated[list[T], _as_list, Field(min_length=1, max_length=1000)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


class PriceSpec(Strict):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class ModelSpec(Strict):
    """A model. A role that leaves `model` out uses the task's, with the settings given here."""

    model: Any = None
    base_url: str | None = None
    api_key_env: str | None = None
    max_tokens: Size | None = None
    temperature: float = Field(default=0.0, ge=0, le=2)
    price: PriceSpec | None = None
    requests_per_minute: float | None = Field(default=None, gt=0)
    timeout: float = Field(default=120.0, gt=0)
    patience: float = Field(default=30.0, ge=0)
    context: int = Field(default=2048, ge=128, le=1_000_000)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return value if isinstance(value, dict | ModelSpec) else {"model": value}

    @field_validator("model")
    @classmethod
    def _name_or_lm(cls, value: Any) -> Any:
        if not (value is None or (isinstance(value, str) and value.strip()) or hasattr(value, "model_type")):
            raise ValueError("must be a model's name, or a dspy.LM")
        return value

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, value: str | None) -> str | None:
        parts = urlsplit(value or "http://host")
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must look like http://127.0.0.1:8000/v1")
        if parts.username or parts.password or "key=" in parts.query.lower() or "token=" in parts.query.lower():
            raise ValueError("must hold no credentials. Put the key in a variable, and name it in api_key_env")
        return value

    @field_validator("api_key_env")
    @classmethod
    def _variable(cls, value: str | None) -> str | None:
        if value is not None and not (value.isidentifier() and (value.isupper() or len(value) < 24)):
            raise ValueError("must be the name of an environment variable, such as MY_KEY, and not the key")
        return value


class Split(Strict):
    """Shares of the rows (below 1), or counts of them."""

    train: float = Field(default=0.2, ge=0)
    validation: float = Field(default=0.4, ge=0)
    test: float = Field(default=0.4, gt=0)


class Data(Strict):
    """Where the rows are. From Python, a file's place may hold a list of rows or a `datasets.Dataset`."""

    path: Any = None
    train: Any = None
    validation: Any = None
    test: Any = None
    hub: str | None = None
    config: str | None = None
    columns: dict[str, str] = {}
    split: Split = Split()

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Data) else {"path": value}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        files = any(source is not None for source in (self.train, self.validation, self.test))
        if (self.path is not None) + files + (self.hub is not None) != 1:
            raise ValueError("needs one of: path; train, validation and test; or hub")
        if self.config and not self.hub:
            raise ValueError("has config, which belongs with hub")
        if files and "split" in self.model_fields_set:
            raise ValueError("has split, which belongs with path or hub")
        return self


class SearchSpace(Strict):
    """The settings to try. A list of one value pins it; None leaves the choice to burnish."""

    programs: Choices[ProgramName] | None = None
    iterations: Choices[Iterations] = [1, 2, 3, 4]
    k: Choices[Size] = [10, 20, 40]
    feedback: Choices[FeedbackStyle] = ["actionable", "generic", "none"]
    critic: Choices[Critic] = ["check", "model", "both"]
    gate: Choices[Gate] = ["none", "verifier"]
    threshold: Choices[Threshold] | None = None
    history: Choices[History] = [None]
    adaptive: Choices[bool] = [False]
    continuing: Choices[bool] = [False]
    keep_first: Choices[bool] = [False]
    samples: Choices[Samples] = [3, 5]
    piece: Choices[Size] = [40]
    notes: Choices[Samples] = [2]
    window: Choices[Size] = [600]
    optimizers: Annotated[list[OptimizerName], _as_list] = ["bootstrap", "self_refine", "prorefine"]
    max_tokens_per_query: float | None = Field(default=None, gt=0)
    trials: int = Field(default=128, ge=4, le=10_000)


class Budget(Strict):
    calls: int | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    usd: float | None = Field(default=None, ge=0)


class Task(Strict):
    """What to compile: a signature, rows and a metric. See docs/task-file.md for every key."""

    name: str = Field(default="task", min_length=1, max_length=200)
    signature: str | type
    instruction: str | None = None
    schemas: dict[str, Any] = {}
    module: Any = None
    data: Data
    metric: str | Callable[..., Any] = "exact_match"
    judge: str | None = None
    check: str | Callable[..., Any] | None = None
    aspects: dict[str, str] = Field(default={}, max_length=30)
    scale: int = Field(default=10, ge=2, le=100)
    context: str | None = None
    demos: dict[PromptRole, list[dict[str, Any]]] = {}
    models: dict[ModelRole, ModelSpec]
    search: SearchSpace = SearchSpace()
    budget: Budget = Budget()
    concurrency: int = Field(default=8, ge=1, le=512)
    repeats: int = Field(default=1, ge=1, le=100)
    runs_code: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)

    _base: Path = PrivateAttr(default_factory=Path.cwd)
    _source: str = PrivateAttr("the task")
    _lines: dict[tuple[str | int, ...], int] = PrivateAttr(default_factory=dict)

    @field_validator("metric")
    @classmethod
    def _known_metric(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in METRICS and ":" not in value:
            raise ValueError(f'has "{value}". Choose from: {", ".join(METRICS)}, or file.py:function')
        return value

    @field_validator("models")
    @classmethod
    def _has_task_model(cls, value: dict[ModelRole, ModelSpec]) -> dict[ModelRole, ModelSpec]:
        if "task" not in value or value["task"].model is None:
            raise ValueError("needs a task model, such as task: openai/gpt-4o-mini")
        return value

    @property
    def base(self) -> Path:
        """The folder that the task's paths are relative to."""
        return self._base

    def placed(self, base: Path, source: str, lines: dict[tuple[str | int, ...], int] | None = None) -> Self:
        self._base, self._source, self._lines = base, source, lines or {}
        return self

    def where(self, *key: str | int) -> str:
        """`task.yaml:9: search.feedback`, to begin a message about that key."""
        return locate(self._source, self._lines, key)

    def model_for(self, role: ModelRole) -> ModelSpec:
        """A role's model, with what it inherits from the task's."""
        own, task = self.models.get(role, ModelSpec()), self.models["task"]
        if own.model is not None:
            return own
        # A cap that suits a one-word answer would cut off every critique.
        inherited = {"max_tokens": max(task.max_tokens, 200)} if task.max_tokens else {}
        given = {name: getattr(own, name) for name in own.model_fields_set - {"model"}}
        return task.model_copy(update=inherited | given)


def locate(source: str, lines: dict[tuple[str | int, ...], int], key: tuple[str | int, ...]) -> str:
    line = next((lines[key[:depth]] for depth in range(len(key), -1, -1) if key[:depth] in lines), None)
    name = ".".join(part for part in key if isinstance(part, str))
    return f"{source}{f':{line}' if line else ''}: {name}".rstrip()
