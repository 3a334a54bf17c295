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
from burnish.optimizers.race import Contender, Heat, Race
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

    def _wrap(self, lm: Any) -> Any:
        return lm if lm is None or isinstance(lm, Model) else self._pool.wrap(lm)

    def _unwrap(self, lm: Any) -> Any:
        return lm.wrapped if isinstance(lm, Model) and lm.metered.ledger is self._pool.ledger else lm

    def _rebound(self, module: Any, change: Any) -> Any:
        module = clone(module)
        for _, part in module.named_sub_modules():
            if isinstance(part, dspy.Predict):
                part.lm = change(part.lm)
            elif isinstance(part, Program):
                part.lms = {role: change(lm) for role, lm in (part.lms | self._given).items()}
        return module

    @property
    def lms(self) -> dict[str, Any]:
        return {role: self._wrap(lm) for role, lm in self._given.items()}

    @contextlib.contextmanager
    def working_on(self, student: Any) -> Iterator[Any]:
        """A copy of the student on the ledger."""
        with dspy.context(lm=self._wrap(self._given.get("task") or dspy.settings.lm)):
            yield self._rebound(student, self._wrap)

    def hand_back(self, program: Any) -> Any:
        """A copy of the result on the caller's own models."""
        return self._rebound(program, self._unwrap)


def best_on_validation(programs: Sequence[Any], rows: Sequence[Any], evaluator: Evaluator) -> Any:
    """The first program, unless a later one beats it by more than a standard error."""

    if len(programs) == 1:
        return programs[0]
    race = Race(len(rows))
    heat: Heat | None = race.enter([Contender(program, (index,)) for index, program in enumerate(programs)])
    while heat:
        table = evaluator.table([entry.candidate for entry in heat.entries], rows[heat.entries[0].rows : heat.rows])
        for entry, outcomes in zip(heat.entries, table, strict=True):
            entry.scores += [item.score for item in outcomes]
            entry.costs += [float(entry.rank[0])] * len(outcomes)
        race.judge()
        heat = race.next_heat()
    winner = race.winner()
    assert winner is not None
    return winner.candidate
