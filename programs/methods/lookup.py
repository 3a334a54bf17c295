"""The vote of a query's nearest train rows, with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from burnish.config.strict import Size, Strict
from burnish.programs.layout import answered_rows, pool_of
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.program import Program
from burnish.programs.wrapped import signature_of_module
from burnish.runtime.constraints import is_label
from burnish.runtime.loops.lookup import lookup
from burnish.runtime.neighbours import few_labels
from burnish.signatures.fields import fields_of


def classifies(signature: Any, rows: Sequence[Any]) -> bool:
    """Whether a task's answers are classes: its outputs are labels, or its rows' answers repeat among few values."""
    pool = answered_rows(signature, rows)
    listed = all(is_label(item.schema) for item in fields_of(signature)[1] if item.name in pool.outputs)
    return listed or few_labels(len(set(map(pool.label, pool.rows))), len(pool.rows))


class LookupSettings(Strict):
    neighbours: Size = 16


class Lookup(Program):
    """The outputs that the `neighbours` nearest rows of `pool` vote for. Without `pool`, it uses that of `source`."""

    method = "lookup"
    label = "a vote of the {neighbours} nearest train rows, with no model"
    loop = lookup
    schema = LookupSettings

    def __init__(
        self, source: Any, *, pool: Sequence[Mapping[str, Any]] | None = None, embeddings: str = "", **options: Any
    ) -> None:
        inherited = source.layout.pool if isinstance(source, Program) else None
        if hasattr(source, "predictors"):  # of a module, only the signature counts
            source = options.get("signature") or signature_of_module(source)
        super().__init__(source, **options)
        own = inherited if pool is None else pool_of(self.signature, pool, embeddings)
        self.layout = replace(self.layout, pool=own)

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        if not task.train or not answered_rows(task.signature, task.train).rows:
            return "needs train rows with labels"
        return None if classifies(task.signature, task.train) else "needs answers that are one of a few classes"

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        return cls.unfit(task) is None

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"pool": task.train, "embeddings": task.embeddings}

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        return ()

    @classmethod
    def draft_signature(cls, signature: Any) -> Any:
        has_reasoning = "reasoning" in signature.output_fields and len(signature.output_fields) > 1
        return signature.delete("reasoning") if has_reasoning else signature

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        return {"draft": 0}
