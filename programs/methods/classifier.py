"""A linear model of the train rows, with no language model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from burnish.programs.layout import answered_rows, pool_of
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.program import Program
from burnish.programs.wrapped import signature_of_module
from burnish.runtime.constraints import is_label, listed_labels
from burnish.runtime.loops.classifier import classifier
from burnish.runtime.neighbours import few_labels
from burnish.runtime.weights import classes_of
from burnish.signatures.fields import fields_of, is_chat


def open_outputs(signature: Any) -> list[str]:
    """The answers whose types do not list their labels."""
    schemas = {item.name: item.schema for item in fields_of(signature)[1]}
    answers = answered_rows(signature, ()).outputs
    return [name for name in answers if not (is_label(schemas[name]) or listed_labels(schemas[name]))]


def count_classes(signature: Any, rows: Sequence[Mapping[str, Any]]) -> int:
    """The most distinct answers that rows of plain data give for any one open output."""
    found = ({repr(value) for row in rows for value in classes_of(row[name])} for name in open_outputs(signature))
    return max(map(len, found), default=1)


def classifies(signature: Any, rows: Sequence[Any]) -> bool:
    """Whether a task's answers are classes: each output's type lists its labels, or its answers repeat among few."""
    rows = answered_rows(signature, rows).rows
    return not open_outputs(signature) or few_labels(count_classes(signature, rows), len(rows))


class WithoutModel(Program):
    """A program that answers from labelled rows. Of a module, only the signature counts."""

    def __init__(self, source: Any, **options: Any) -> None:
        layout = source.layout if isinstance(source, Program) else None
        if hasattr(source, "predictors"):
            source = options.get("signature") or signature_of_module(source)
        super().__init__(source, **options)
        if layout:
            self.layout = replace(self.layout, pool=layout.pool, weights=layout.weights)

    @classmethod
    def unfit(cls, task: TaskTraits) -> str | None:
        if task.is_agent or (task.signature and is_chat(task.signature)):
            return "calls no tools, and so cannot take an agent's turn"
        if not task.train or not answered_rows(task.signature, task.train).rows:
            return None if task.train and cls.learns_from_model else "needs train rows with labels"
        return None if classifies(task.signature, task.train) else "needs answers that are one of a few classes"

    @classmethod
    def model_roles(cls, settings: SettingValues, task: TaskTraits) -> tuple[str, ...]:
        return ()

    @classmethod
    def draft_signature(cls, signature: Any) -> Any:
        has_reasoning = "reasoning" in signature.output_fields and len(signature.output_fields) > 1
        return signature.delete("reasoning") if has_reasoning else signature

    def most_calls(self, inputs: Sequence[Mapping[str, Any]] = ()) -> dict[str, int]:
        return {"draft": 0}


class Classifier(WithoutModel):
    """A linear model that is fitted on `rows`, and keeps none of them. `embeddings` names a sentence encoder."""

    method = "classifier"
    label = "a linear classifier of the train rows, with no model"
    loop = classifier
    learns_from_model = True

    def __init__(
        self, source: Any, *, rows: Sequence[Mapping[str, Any]] | None = None, embeddings: str = "", **options: Any
    ) -> None:
        super().__init__(source, **options)
        self.layout = replace(self.layout, pool=None)
        if rows is not None:
            from burnish.programs.fitting import fit  # scikit-learn is slow to import

            self.layout = replace(self.layout, weights=fit(pool_of(self.signature, rows, embeddings)))

    @classmethod
    def by_default(cls, task: TaskTraits) -> bool:
        """With no labels, the task model's answers are paid for only where they could save money."""
        could_save = task.seeks_saving and task.votes_by != "number"
        return not cls.unfit(task) and (could_save or bool(answered_rows(task.signature, task.train).rows))

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"rows": task.train, "embeddings": task.embeddings}
