"""Cascades for a search: which are worth weighing, and their outcomes, put together from their stages' own."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, quantiles
from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome, blame, mean_outcome
from burnish.optimizers.candidate import Candidate
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.race import OUTRUN, Entry
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.methods import Cascade
from burnish.runtime.loops.cascade import Opinion, cascade, opinion_of, run_stages

MOST_STAGES = 4
MOST_COST, MOST_THIRD = 0.5, 0.2  # as shares of the last stage's cost: all the cheap stages, and a third one
_ALONE, _HELPED = 5, 2  # how many plain calls, and how many other programs, may be a cheap stage


class _NotRun(Exception):
    """A cascade asks for a stage that has not run on this row."""


def _may_serve(entry: Entry, alone: Sequence[Entry]) -> bool:
    """A program that lost the race is still a good first stage, if it is ahead of every model's plain call."""
    leads = (sum(entry.scores[: plain.rows]) - sum(plain.scores[: entry.rows]) for plain in alone if plain.price()[0])
    return not entry.dropped or (entry.dropped == OUTRUN and all(lead > 0 for lead in leads))


class Cascades:
    """A stage runs on a row only if some cascade gets as far as it there, and then once for all of them."""

    def __init__(self, factory: ProgramFactory, training: Training, known: Mapping[Candidate, list[Outcome]]) -> None:
        self._factory, self._training, self._known = factory, training, known
        self._heard: dict[tuple[Candidate, int], list[tuple[Outcome, Opinion]]] = {}

    def _opinion(self, run: Outcome, row: Any) -> Opinion:
        task = self._factory.task
        assert run.trajectory is not None
        try:
            return opinion_of(run.trajectory, inputs_of(row), task.signature.output_fields, task.check, task.votes_by)
        except (Exception, SystemExit) as error:
            raise blame(error, row, "check") from error

    def _note(self, stage: Candidate, row: int, outcome: Outcome) -> None:
        self._heard[stage, row] = [(run, self._opinion(run, self._training.validation[row])) for run in outcome.runs]

    def _hear(self, stage: Candidate, row: int, repeat: int = 0) -> tuple[Outcome, Opinion]:
        if (stage, row) not in self._heard:
            if row >= len(self._known.get(stage, ())):
                raise _NotRun(stage, row)
            self._note(stage, row, self._known[stage][row])
        return self._heard[stage, row][repeat]

    def _outcome(self, candidate: Candidate, row: int) -> Outcome:
        """Each repeat takes its own way through the stages."""
        return mean_outcome([self._once(candidate, row, repeat) for repeat in range(self._training.evaluator.repeats)])

    def _once(self, candidate: Candidate, row: int, repeat: int) -> Outcome:
        ran: list[Outcome] = []

        def hear(stage: int) -> Opinion:
            outcome, said = self._hear(candidate.stages[stage], row, repeat)
            ran.append(outcome)
            return said

        path = run_stages(cascade(len(candidate.stages), **candidate.values), hear)
        return replace(ran[path.chosen], outputs=path.outputs, trajectory=path, usage=path.usage)

    def table(self, candidates: Sequence[Candidate], rows: range) -> list[list[Outcome]]:
        """Each cascade's outcomes on the validation rows of these numbers."""
        found: dict[tuple[int, int], Outcome] = {}
        while waiting := [key for key in itertools.product(range(len(candidates)), rows) if key not in found]:
            wanted: dict[tuple[Candidate, int], None] = {}
            for number, row in waiting:
                try:
                    found[number, row] = self._outcome(candidates[number], row)
                except _NotRun as missing:
                    wanted[missing.args[0], missing.args[1]] = None
            pairs = [(self._factory.build(stage), self._training.validation[row]) for stage, row in wanted]
            for (stage, row), outcome in zip(wanted, self._training.evaluator.run(pairs), strict=True):
                self._note(stage, row, outcome)
        return [[found[number, row] for row in rows] for number in range(len(candidates))]

    def _cheap_stages(self, entries: Sequence[Entry], last: Entry) -> list[Entry]:
        """The best plain calls, the best other programs, and the best that a model judges. The cheapest come first."""
        cheap = [
            entry
            for entry in entries
            if not entry.key.stages and entry.price()[0] < MOST_COST * fmean(last.costs[: entry.rows])
        ]
        cheap.sort(key=lambda entry: (-sum(entry.scores) / (entry.rows + 2), entry.price()))
        alone = [entry for entry in cheap if not (entry.key.settings or entry.key.optimizer)]
        judged = [entry for entry in alone if self._factory.build(entry.key).judged_by()]
        helped = [entry for entry in cheap if entry not in alone and _may_serve(entry, alone)]
        found = [entry for entry in alone if entry not in judged][:_ALONE] + helped[:_HELPED] + judged[:1]
        return sorted(found, key=Entry.price)

    def _shortcuts(self, first: Entry) -> Iterator[tuple[str, float]]:
        """The bars at which a first stage alone would answer its easiest rows."""
        said = [self._hear(first.key, row)[1] for row in range(first.rows)]
        if any(item.path.calls for item in said):
            yield from (("short", round(bar)) for bar in quantiles([item.length for item in said], n=4)[:2])
        else:
            yield from (("share", bar) for bar in (0.5, 0.7, 0.9))

    def propose(self, entries: Sequence[Entry], last: Entry) -> list[Candidate]:
        """Chains of up to three cheap stages before `last`."""
        cheap, limit = self._cheap_stages(entries, last), MOST_COST * last.price()[0]

        def chain(stages: Sequence[Entry], agree: int, *shortcut: tuple[str, float]) -> list[Candidate]:
            if sum(entry.price()[0] for entry in stages) > limit or any(
                entry.price()[0] > MOST_THIRD * last.price()[0] for entry in stages[2:]
            ):
                return []
            keys = (*(entry.key for entry in stages), last.key)
            return [Candidate(Cascade.method, (("agree", agree), *shortcut), stages=keys)]

        found: list[Candidate] = []
        for size, agree in ((1, 1), (2, 1), (2, 2), (3, 2), (3, 3)):
            for stages in itertools.combinations(cheap, size):
                # With nothing to doubt its first answer by, such a chain is its first stage.
                if agree > 1 or any(self._hear(stages[0].key, row)[1].ballot is None for row in range(stages[0].rows)):
                    found += chain(stages, agree)
        for size in (1, 2):
            for stages in itertools.permutations(cheap, size):
                found += [item for bar in self._shortcuts(stages[0]) for item in chain(stages, 2, bar)]
        return list(dict.fromkeys(found))
