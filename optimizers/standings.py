"""How each candidate of a search fared, as a run stores it."""

from statistics import fmean

from pydantic import ConfigDict

from burnish.evals.verdict import Cost, costs
from burnish.optimizers.candidate import Candidate
from burnish.optimizers.race import Entry
from burnish.optimizers.search import Choice
from burnish.programs.method import SettingValues, TaskTraits


class Standing(Cost):
    """A candidate, with its score and cost on the validation rows that it ran. Its settings are further keys.

    `models` names all that it calls, and `roles` those that stand in for the task's own.
    """

    model_config = ConfigDict(extra="allow")

    id: str
    program: str
    optimizer: str | None = None
    shots: int | None = None
    models: list[str] = ["task"]
    roles: dict[str, str] = {}
    description: str = ""
    rows: int
    score: float
    status: str = "winner"

    def candidate(self) -> Candidate:
        models = tuple(self.roles.items())
        return Candidate.of(self.program, self.settings, optimizer=self.optimizer, shots=self.shots, models=models)

    def describe(self) -> str:
        return self.description or self.candidate().describe()

    @property
    def settings(self) -> SettingValues:
        return self.model_extra or {}


def standings(choice: Choice, task: TaskTraits) -> list[Standing]:
    def standing(entry: Entry) -> Standing:
        candidate = entry.key
        return Standing(
            id=candidate.id,
            program=candidate.program,
            **{"iterations": 0, "feedback": None, "k": None, **candidate.values},
            optimizer=candidate.optimizer,
            shots=candidate.shots,
            models=candidate.model_names(task),
            roles=dict(candidate.models),
            description=candidate.describe(),
            rows=entry.rows,
            score=min(max(fmean(entry.scores), 0.0), 1.0),
            status="winner" if candidate == choice.winner else entry.dropped or "finalist",
            **dict(costs(choice.outcomes[candidate])),
        )

    return list(map(standing, choice.entries))
