"""The search as a DSPy teleprompter."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from dspy.teleprompt.teleprompt import Teleprompter
from optuna.samplers import BaseSampler

from burnish.evals.evaluator import Evaluator
from burnish.evals.metrics.spec import Metric
from burnish.models.spec import ModelRole
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.goal import Goal
from burnish.optimizers.search import Searcher
from burnish.optimizers.search_spec import SearchSpace
from burnish.optimizers.space import Space
from burnish.optimizers.standings import standings
from burnish.optimizers.students import LedgerModels, priced, training_rows
from burnish.optimizers.tuners.from_dspy import own_tuners
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.method import TaskTraits
from burnish.programs.methods import Direct
from burnish.programs.program import MODEL_ROLES, Program
from burnish.runtime.errors import InputError
from burnish.runtime.loop import Check


class Search(Teleprompter):
    """Finds the best program for the student's task, or with a `margin`, the cheapest that is within it.

    `space` takes the keys of a task file's `search`, and `sampler` any Optuna sampler. `alternatives` has other models
    by name, and `teleprompters` DSPy teleprompters of your own. After `compile`, `candidates` lists what was tried,
    `notes` says what was left out, and `study` is the Optuna study.
    """

    def __init__(
        self,
        metric: Metric,
        *,
        check: Check | None = None,
        space: SearchSpace | Mapping[str, Any] | None = None,
        margin: float | None = None,
        alternatives: Mapping[str, Any] | None = None,
        teleprompters: Sequence[Any] = (),
        sampler: BaseSampler | None = None,
        lms: Mapping[str, Any] | None = None,
        concurrency: int = 8,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.metric, self.check, self.lms, self.concurrency, self.seed = metric, check, lms, concurrency, seed
        self.margin, self.alternatives, self.sampler = margin, dict(alternatives or {}), sampler
        if not (sampler is None or isinstance(sampler, BaseSampler)):
            raise InputError('sampler must be an Optuna sampler. To name one, use space={"sampler": "tpe"}.')
        if margin is not None and not 0 < margin < 1:
            raise InputError(f"margin cannot be {margin!r}. Give a share between 0 and 1, such as 0.02 for 2 points.")
        if taken := self.alternatives.keys() & get_args(ModelRole):
            raise InputError(f'alternatives has "{min(taken)}", which is the name of a role. Give it another name.')
        self.space, self._tuners = SearchSpace.model_validate(space or {}), own_tuners(teleprompters)
        self.candidates: list[dict[str, Any]] = []
        self.notes: list[str] = []
        self.study: Any = None

    def compile(self, student: Any, *, trainset: Sequence[Any], valset: Sequence[Any] | None = None) -> Any:
        train, validation = training_rows(trainset, valset, self.seed)
        check = self.check or (student.check if isinstance(student, Program) else None)
        models = LedgerModels(self.lms, self.concurrency)
        others = {name: models.wrap(lm) for name, lm in self.alternatives.items()}
        with models.working_on(Direct(student, check=check)) as plain:
            if others and any(predictor.lm for predictor in plain.predictors()):
                raise InputError('The student sets its own LM, so no alternative could run. Pass lms={"task": lm}.')
            lms = [*(plain.lm_for(role) for role in MODEL_ROLES), *others.values()]
            task = TaskTraits(
                plain.signature,
                plain.check,
                wrapped=plain.module is not None,
                train=train,
                own_models=list(plain.lms),
                seeks_saving=bool(others or self.margin),
                embeddings=self.space.embeddings,
            )
            roles = {role: [role if role in plain.lms else "task", *others] for role in MODEL_ROLES.values()}
            space = Space(self.space, task, roles, own_tuners=self._tuners)
            factory = ProgramFactory(plain, task, model_named=lambda name, role: others[name])
            training = Training(
                train, validation, Evaluator(self.metric, threads=4 * self.concurrency), task, seed=self.seed
            )
            # There is no test, so a margin is weighed as if as many rows again would test it.
            goal = Goal(len(validation), len(validation), self.margin or 0.0)
            choice = Searcher(space, factory, training, goal, sampler=self.sampler, in_dollars=priced(lms)).run()
            self.candidates = [item.model_dump() for item in standings(choice, task)]
            self.notes, self.study = space.notes + choice.notes, choice.study.measured()
            return models.hand_back(factory.build(choice.winner))
