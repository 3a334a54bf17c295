"""The search as a DSPy teleprompter."""

from collections.abc import Mapping, Sequence
from typing import Any

from dspy.teleprompt.teleprompt import Teleprompter

from burnish.evals.evaluator import Evaluator
from burnish.evals.metrics.spec import Metric
from burnish.optimizers import study
from burnish.optimizers.lab import Lab, training_rows
from burnish.optimizers.space import Space
from burnish.optimizers.tournament import Tournament
from burnish.optimizers.workshop import Workshop
from burnish.programs.methods import Direct
from burnish.programs.program import Program
from burnish.runtime.loop import Check
from burnish.signatures.search_spec import SearchSpace


class Search(Teleprompter):
    """Finds the cheapest program that does the student's task about as well as the best one.

    `space` takes the keys of a task file's `search`. After `compile`, `candidates` lists what was tried and
    `study` is the Optuna study.
    """

    def __init__(
        self,
        metric: Metric,
        *,
        check: Check | None = None,
        space: SearchSpace | Mapping[str, Any] | None = None,
        lms: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.metric, self.check, self.lms, self.concurrency, self.seed = metric, check, lms, concurrency, seed
        self.space = SearchSpace.model_validate(space or {})
        self.candidates: list[dict[str, Any]] = []
        self.study: Any = None

    def compile(self, student: Any, *, trainset: Sequence[Any], valset: Sequence[Any] | None = None) -> Any:
        train, validation = training_rows(trainset, valset, self.seed)
        check = self.check or (student.check if isinstance(student, Program) else None)
        lab = Lab(self.lms, self.concurrency)
        with lab.working_on(Direct(student)) as plain:
            space = Space(self.space, has_check=check is not None, wrapped=plain.module is not None)
            evaluator = Evaluator(self.metric, threads=4 * self.concurrency)
            tournament = Tournament(Workshop(plain, check), space, evaluator, train, validation, seed=self.seed)
            winner = tournament.run()
            self.candidates = tournament.table(winner)
            self.study = study.in_memory(study.trials_of(tournament.race.entries, space))
            return lab.hand_back(tournament.programs[winner])
