"""The search as a DSPy teleprompter."""

from collections.abc import Mapping, Sequence
from typing import Any

from dspy.teleprompt.teleprompt import Teleprompter
from optuna.samplers import BaseSampler

from burnish.evals.evaluator import Evaluator
from burnish.evals.metrics.spec import Metric
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.search import Searcher
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.space import Space
from burnish.optimizers.standings import standings
from burnish.optimizers.students import LedgerModels, priced, training_rows
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.method import TaskTraits
from burnish.programs.methods import Direct
from burnish.programs.program import MODEL_ROLES, Program
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check


class Search(Teleprompter):
    """Finds the cheapest program that does the student's task about as well as the best one.

    `space` takes the keys of a task file's `search`, and `sampler` any Optuna sampler.
    After `compile`, `candidates` lists what was tried and
    `study` is the Optuna study.
    """

    def __init__(
        self,
        metric: Metric,
        *,
        check: Check | None = None,
        space: SearchSpace | Mapping[str, Any] | None = None,
        sampler: BaseSampler | None = None,
        lms: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.metric, self.check, self.lms, self.concurrency, self.seed = metric, check, lms, concurrency, seed
        if not (sampler is None or isinstance(sampler, BaseSampler)):
            raise InputError('sampler must be an Optuna sampler. To name one, use space={"sampler": "tpe"}.')
        self.sampler = sampler
        self.space = SearchSpace.model_validate(space or {})
        self.candidates: list[dict[str, Any]] = []
        self.study: Any = None

    def compile(self, student: Any, *, trainset: Sequence[Any], valset: Sequence[Any] | None = None) -> Any:
        train, validation = training_rows(trainset, valset, self.seed)
        check = self.check or (student.check if isinstance(student, Program) else None)
        models = LedgerModels(self.lms, self.concurrency)
        with models.working_on(Direct(student)) as plain:
            task = TaskTraits(plain.signature, check, wrapped=plain.module is not None, train=train)
            factory, evaluator = ProgramFactory(plain, task), Evaluator(self.metric, threads=4 * self.concurrency)
            choice = Searcher(
                Space(self.space, task),
                factory,
                Training(train, validation, evaluator, task, seed=self.seed),
                sampler=self.sampler,
                in_dollars=priced([plain.lm_for(role) for role in MODEL_ROLES]),
            ).run()
            self.candidates = [item.model_dump() for item in standings(choice, task)]
            self.study = choice.study.measured()
            self.study.sampler = choice.study.optuna.sampler
            return models.hand_back(factory.build(choice.winner))
