"""The vote of a query's nearest train rows, with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from burnish.config.strict import Size, Strict
from burnish.programs.layout import pool_of
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.methods.classifier import WithoutModel
from burnish.runtime.loops.lookup import lookup


class LookupSettings(Strict):
    neighbours: Size = 16


class Lookup(WithoutModel):
    """The outputs that the `neighbours` nearest rows of `pool` vote for. Without `pool`, it uses that of `source`."""

    method = "lookup"
    label = "a vote of the {neighbours} nearest train rows, with no model"
    loop = lookup
    schema = LookupSettings

    def __init__(
        self, source: Any, *, pool: Sequence[Mapping[str, Any]] | None = None, embeddings: str = "", **options: Any
    ) -> None:
        super().__init__(source, **options)
        if pool is not None:
            self.layout = replace(self.layout, pool=pool_of(self.signature, pool, embeddings))

    @classmethod
    def from_task(cls, task: TaskTraits) -> SettingValues:
        return {"pool": task.train, "embeddings": task.embeddings}
