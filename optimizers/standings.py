"""How each candidate of a search fared, as a run stores it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from burnish.evals.verdict import Cost, costs
from burnish.optimizers.candidate import Candidate
from burnish.optimizers.search import Choice
from burnish.programs.method import SettingValues, TaskTraits
from burnish.programs.methods import METHODS


class Described(BaseModel):
    """A candidate as data. Its settings are further keys.

    `models` names all that it calls, and `roles` those that stand in for the task's own. A cascade has `stages`.
    """

    model_config = ConfigDict(extra="allow")

    id: str
    program: str
    optimizer: str | None = None
    shots: int | None = None
    models: list[str] = ["task"]
    roles: dict[str, str] = {}
    stages: list["Described"] = []
    description: str = ""

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        """Formats 1 and 2 gave every program these three settings, with an empty value where it has no such one."""
        if not isinstance(stored, dict) or str(stored.get("program")) not in METHODS:
            return stored
        foreign = {"iterations", "feedback", "k"} - METHODS[stored["program"]].schema.model_fields.keys()
        return {name: value for name, value in stored.items() if name not in foreign}

    def candidate(self) -> Candidate:
        settings, models = tuple(self.settings.items()), tuple(self.roles.items())
        parts = tuple(stage.candidate() for stage in self.stages)
        return Candidate(self.program, settings, self.optimizer, self.shots, models, parts=parts)

    def describe(self) -> str:
        return self.description or self.candidate().describe()

    @property
    def settings(self) -> SettingValues:
        return self.model_extra or {}


class Standing(Cost, Described):
    """A candidate, with its score and cost on the validation rows that it ran."""

    rows: int
    score: float
    status: str = "winner"


def _described(candidate: Candidate, task: TaskTraits) -> Described:
    return Described(
        id=candidate.id,
        program=candidate.program,
        **candidate.values,
        optimizer=candidate.optimizer,
        shots=candidate.shots,
        models=candidate.model_names(task),
        roles=dict(candidate.models),
        stages=[_described(stage, task) for stage in candidate.parts],
        description=candidate.describe(),
    )


def standings(choice: Choice, task: TaskTraits) -> list[Standing]:
    return [
        Standing(
            **dict(_described(item.candidate, task)),
            **dict(costs(choice.outcomes[item.candidate])),
            rows=item.rows,
            score=min(max(item.score, 0.0), 1.0),
            status="winner" if item.candidate == choice.winner else item.dropped or "finalist",
        )
        for item in choice.contenders
    ]
