"""What burnish knows of a method, so that nothing else has to know one by name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import pydantic

from burnish.config.strict import Strict
from burnish.runtime.loop import Check, Loop

# A method's settings by name: numbers, words and switches, which its `schema` checks.
SettingValues = Mapping[str, Any]
Iterations = Annotated[int, pydantic.Field(ge=0, le=100)]
Samples = Annotated[int, pydantic.Field(ge=1, le=64)]


@dataclass(frozen=True)
class TaskTraits:
    """What a method may learn of a task. `wrapped` says that the student is a module of the user's own, and
    `is_agent` that it has tools.

    A `learned_check` may be a poor one, so no program is left out for it.
    `own_models` has the roles that were given a model; the others use the task's. With `seeks_saving`, the task has
    other models or a margin. `caches` says that some model has a lower price for cached input, and `withholds_schema`
    that the user's prompt goes without the schema that its answer has.
    """

    signature: Any = None
    check: Check | None = None
    aspects: Mapping[str, str] = field(default_factory=dict)
    scale: int = 10
    votes_by: str = "text"
    context: str | None = None
    wrapped: bool = False
    learned_check: bool = False
    train: Sequence[Any] = ()
    own_models: Sequence[str] = ()
    seeks_saving: bool = False
    embeddings: str = ""
    caches: bool = False
    withholds_schema: bool = False
    is_agent: bool = False


class Method:
    """The declared part of a `Program`. A new method sets the first three attributes, and whatever else differs.

    `loop(job, **settings)` is a generator that yields steps. `label` may name settings in braces.
    `dimensions` has the settings that a search varies, with the values that it tries by default; `contrasts` has
    other defaults for an ablation. A method that `refines` has `iterations`, where a longer run extends a
    shorter one, and its rounds are diagnosed. One that `reads_in_pieces` can take a row that overflows the context.
    One that `has_parts` runs other programs, and a search puts it together from other candidates.
    One that `learns_from_model` is given the task model's answers to the train rows, where those have no labels.
    """

    method: ClassVar[str]
    label: ClassVar[str]
    loop: ClassVar[Callable[..., Loop]]
    schema: ClassVar[type[pydantic.BaseModel]] = Strict
    dimensions: ClassVar[Mapping[str, Sequence[Any]]] = {}
    contrasts: ClassVar[Mapping[str, Sequence[Any]]] = {}
    refines: ClassVar[bool] = False
    reads_in_pieces: ClassVar[bool] = False
    has_parts: ClassVar[bool] = False
    learns_from_model: ClassVar[bool] = False

    @classmethod
    def describe(cls, settings: SettingValues) -> str:
        defaults = {name: info.default for name, info in cls.schema.model_fields.items()}
        return cls.label.format_map(defaults | dict(settings))

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        """Why it cannot run on this task, to follow "it"."""
        return None

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        """Whether it takes part in a search that lists no programs."""
        return False

    @classmethod
    def always(cls, task: TaskTraits) -> bool:
        """Whether it takes part in every search, as a baseline does."""
        return False

    @classmethod
    def choices(cls, name: str, listed: Sequence[Any] | None, chosen: SettingValues, task: TaskTraits) -> Sequence[Any]:
        """The values worth trying for one dimension, given those that the user `listed` and the dimensions before."""
        return listed or cls.dimensions[name]

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        """The arguments that it takes from the task, and not from the search."""
        return {}

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        """The roles under a task's `models` that it calls with these settings."""
        return ("task",)

    @classmethod
    def reads_labels(cls, settings: SettingValues) -> bool:
        """Whether these settings need an oracle, and so can run only in an ablation."""
        return False

    @classmethod
    def draft_signature(cls, signature: Any) -> Any:
        return signature

    def roles(self) -> dict[str, Any]:
        """The signatures of the prompts, besides the draft, that the present settings use."""
        return {}

    def needs_check(self) -> bool:
        return False

    def judged_by(self) -> str | None:
        """Who decides whether a draft passes: the check, the critic, the verifier, or nobody."""
        return "check" if self.needs_check() else None

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        """The most calls that each prompt can make for one query, such as any of `inputs`."""
        return {"draft": 1}

    def most_carried_bytes(self) -> int:
        """The most text that a request can hold beyond its prompt, its row and earlier replies."""
        return 0
