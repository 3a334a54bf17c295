"""Working on a teleprompter's student: its predictors, its rows, its models, and the best of its tuned copies."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import dspy

from burnish.evals.data.splits import carve, shuffled
from burnish.evals.evaluator import Evaluator
from burnish.models.ledger import Ledger
from burnish.models.model import Model
from burnish.models.roles import ModelPool
from burnish.optimizers.goal import Goal
from burnish.optimizers.race import Contender, Race
from burnish.programs.program import Program, clone
from burnish.runtime.errors import InputError


def task_predictors(module: Any) -> list[Any]:
    """The predictors that do the task itself, without a loop's critics."""
    if isinstance(module, Program):
        return [
            it for leaf in module.leaves() for it in (leaf.module.predictors() if leaf.module else [leaf.draft_step])
        ]
    return list(module.predictors())


def training_rows(trainset: Sequence[Any], valset: Sequence[Any] | None, seed: int) -> tuple[list[Any], list[Any]]:
    """Train and validation rows. Without a valset, half of the trainset is set aside for it."""
    if any(not isinstance(row, dspy.Example) or not row._input_keys for row in (*trainset, *(valset or ()))):
        raise InputError("Rows must be dspy.Example(...).with_inputs(...), so that labels can be told from inputs.")
    train, validation = (list(trainset), shuffled(list(valset), seed)) if valset else carve(list(trainset), 0.5, seed)
    if not validation:
        raise InputError("There are no rows to validate on. Pass a valset, or a larger trainset.")
    return train, validation


def priced(lms: Sequence[Any]) -> bool:
    """Whether cost can be counted in dollars: every price is known, and some model charges."""
    prices = [lm.metered.price if isinstance(lm, Model) else None for lm in lms]
    return all(prices) and any(price and price.input + price.output for price in prices)


class LedgerModels:
    """Puts a student's models on a ledger while it is compiled, so that no call is paid for twice."""

    def __init__(self, lms: Mapping[str, Any] | None, concurrency: int) -> None:
        self._given, self._pool = dict(lms or {}), ModelPool(Ledger(), concurrency, Path.cwd())

    def wrap(self, lm: Any) -> Any:
        return lm if lm is None or isinstance(lm, Model) else self._pool.wrap(lm)

    def _unwrap(self, lm: Any) -> Any:
        return lm.wrapped if isinstance(lm, Model) and lm.metered.ledger is self._pool.ledger else lm

    def _rebound(self, module: Any, change: Any, given: Mapping[str, Any]) -> Any:
        module = clone(module)
        for _, part in module.named_sub_modules():
            if isinstance(part, dspy.Predict):
                part.lm = change(part.lm)
            elif isinstance(part, Program):
                part.lms = {role: change(lm) for role, lm in ({**part.lms, **given}).items()}
        return module

    @property
    def lms(self) -> dict[str, Any]:
        return {role: self.wrap(lm) for role, lm in self._given.items()}

    @contextlib.contextmanager
    def working_on(self, student: Any) -> Iterator[Any]:
        """A copy of the student on the ledger."""
        with dspy.context(lm=self.wrap(self._given.get("task") or dspy.settings.lm)):
            yield self._rebound(student, self.wrap, self._given)

    def hand_back(self, program: Any) -> Any:
        """A copy of the result on the caller's own models."""
        return self._rebound(program, self._unwrap, {})


def best_on_validation(programs: Sequence[Any], rows: Sequence[Any], evaluator: Evaluator) -> Any:
    """The first program, unless a later one beats it in a race. What they cost plays no part."""

    def measure(contenders: list[Contender], count: int) -> None:
        for item in contenders:
            item.scores += [outcome.score for outcome in evaluator.table([item.candidate], rows[item.rows : count])[0]]
            item.costs = [1.0] * count

    first, *others = (Contender(program) for program in programs)
    race = Race(Goal(len(rows)), first, measure)
    if others:
        race.enter(others)
        race.run()
    return (race.leader() or first).candidate
