"""How each candidate of a search fared, as a run stores it."""

from dataclasses import replace
from statistics import fmean

from pydantic import BaseModel, ConfigDict

from burnish.evals.verdict import Cost, costs
from burnish.optimizers.candidate import Candidate
from burnish.optimizers.race import Contender
from burnish.optimizers.search import Choice
from burnish.programs.method import SettingValues, TaskTraits

_ALWAYS: SettingValues = {"iterations": 0, "feedback": None, "k": None}  # keys that every program's entry has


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

    def candidate(self) -> Candidate:
        own = Candidate.of(self.program, self.settings, optimizer=self.optimizer, shots=self.shots)
        stages = tuple(stage.candidate() for stage in self.stages)
        settings = tuple(pair for pair in self.settings.items() if pair[0] not in _ALWAYS) if stages else own.settings
        return replace(own, settings=settings, models=tuple(self.roles.items()), parts=stages)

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
        **{**_ALWAYS, **candidate.values},
        optimizer=candidate.optimizer,
        shots=candidate.shots,
        models=candidate.model_names(task),
        roles=dict(candidate.models),
        stages=[_described(stage, task) for stage in candidate.parts],
        description=candidate.describe(),
    )


def standings(choice: Choice, task: TaskTraits) -> list[Standing]:
    def standing(entry: Contender) -> Standing:
        candidate = entry.candidate
        return Standing(
            **dict(_described(candidate, task)),
            rows=entry.rows,
            score=min(max(fmean(entry.scores), 0.0), 1.0),
            status="winner" if candidate == choice.winner else entry.dropped or "finalist",
            **dict(costs(choice.outcomes[candidate])),
        )

    return list(map(standing, choice.contenders))
