"""Cascades for a search: which are worth weighing, and their outcomes, put together from their stages' own."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, quantiles
from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome, blame, mean_outcome
from burnish.optimizers.candidate import Candidate
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.race import OUTRUN, Contender
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.methods import Cascade
from burnish.runtime.loop import Job, apply_check
from burnish.runtime.loops.cascade import cascade, judged, length_of
from burnish.runtime.plan import drive

MOST_STAGES = 4
MOST_COST, MOST_THIRD = 0.5, 0.2  # as shares of the last stage's cost: all the cheap stages, and a third one
_ALONE, _HELPED = 5, 2  # how many plain calls, and how many other programs, may be a cheap stage


class _NotRun(Exception):
    """A cascade asks for a stage that has not run on this row."""


def _may_serve(entry: Contender, alone: Sequence[Contender]) -> bool:
    """A program that lost the race is still a good first stage, if it is ahead of every model's plain call."""
    leads = (sum(entry.scores[: plain.rows]) - sum(plain.scores[: entry.rows]) for plain in alone if plain.price()[0])
    return not entry.dropped or (entry.dropped == OUTRUN and all(lead > 0 for lead in leads))


class Cascades:
    """A stage runs on a row only if some cascade gets as far as it there, and then once for all of them."""

    def __init__(self, factory: ProgramFactory, training: Training, known: Mapping[Candidate, list[Outcome]]) -> None:
        self._factory, self._training, self._known = factory, training, known
        self._runs: dict[tuple[Candidate, int], Outcome] = {}
        self._checked: dict[str, Any] = {}
        self._prompts = factory.plain.prompts()
        self._job = functools.cache(self._job_for)

    def _job_for(self, row: int, stages: int) -> Job:
        check = self._check if self._factory.task.check else None
        return Job(inputs_of(self._training.validation[row]), self._prompts, check, stages)

    def _check(self, inputs: dict[str, Any], outputs: dict[str, Any]) -> Any:
        """The task's check, which sees each answer once, however many cascades give it."""
        if (key := repr((inputs, outputs))) not in self._checked:
            self._checked[key] = apply_check(self._factory.task.check, inputs, outputs)
        return self._checked[key]

    def _run(self, stage: Candidate, row: int, repeat: int = 0) -> Outcome:
        if (stage, row) not in self._runs:
            if row >= len(self._known.get(stage, ())):
                raise _NotRun(stage, row)
            self._runs[stage, row] = self._known[stage][row]
        return self._runs[stage, row].runs[repeat]

    def _answers(self, entry: Contender) -> list[tuple[Job, Any]]:
        return [(self._job(row, 0), self._run(entry.candidate, row).trajectory) for row in range(entry.rows)]

    def _outcome(self, candidate: Candidate, row: int) -> Outcome:
        """Each repeat takes its own way through the stages."""
        return mean_outcome([self._once(candidate, row, repeat) for repeat in range(self._training.evaluator.repeats)])

    def _once(self, candidate: Candidate, row: int, repeat: int) -> Outcome:
        ran: list[Outcome] = []

        def recorded(wanted: Any) -> Any:
            ran.append(self._run(candidate.parts[wanted.part], row, repeat))
            return ran[-1].trajectory

        loop = cascade(self._job(row, len(candidate.parts)), compare=self._factory.task.votes_by, **candidate.values)
        try:
            path = drive(loop, recorded)
        except _NotRun:
            raise
        except (Exception, SystemExit) as error:
            raise blame(error, self._training.validation[row], "check") from error
        path.calls = [call for item in ran if item.trajectory for call in item.trajectory.calls]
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
            self._runs.update(zip(wanted, self._training.evaluator.run(pairs), strict=True))
        return [[found[number, row] for row in rows] for number in range(len(candidates))]

    def _cheap_stages(self, entries: Sequence[Contender], last: Contender) -> list[Contender]:
        """The best plain calls, the best other programs, and the best that a model judges. The cheapest come first."""
        cheap = [
            entry
            for entry in entries
            if not entry.candidate.parts and entry.price()[0] < MOST_COST * fmean(last.costs[: entry.rows])
        ]
        cheap.sort(key=lambda entry: (-sum(entry.scores) / (entry.rows + 2), entry.price()))
        alone = [entry for entry in cheap if not (entry.candidate.settings or entry.candidate.optimizer)]
        judged = [entry for entry in alone if self._factory.build(entry.candidate).judged_by()]
        helped = [entry for entry in cheap if entry not in alone and _may_serve(entry, alone)]
        found = [entry for entry in alone if entry not in judged][:_ALONE] + helped[:_HELPED] + judged[:1]
        return sorted(found, key=Contender.price)

    def _shortcuts(self, first: Contender) -> Iterator[tuple[str, float]]:
        """The bars at which a first stage alone would answer its easiest rows."""
        said = self._answers(first)
        if any(path.calls for _, path in said):
            lengths = [length_of(job, path.answer) for job, path in said]
            yield from (("short", round(bar)) for bar in quantiles(lengths, n=4)[:2])
        else:
            yield from (("share", bar) for bar in (0.5, 0.7, 0.9))

    def propose(self, entries: Sequence[Contender], last: Contender) -> list[Candidate]:
        """Chains of up to three cheap stages before `last`."""
        cheap, limit = self._cheap_stages(entries, last), MOST_COST * last.price()[0]

        def chain(stages: Sequence[Contender], agree: int, *shortcut: tuple[str, float]) -> list[Candidate]:
            if sum(entry.price()[0] for entry in stages) > limit or any(
                entry.price()[0] > MOST_THIRD * last.price()[0] for entry in stages[2:]
            ):
                return []
            keys = (*(entry.candidate for entry in stages), last.candidate)
            return [Candidate(Cascade.method, (("agree", agree), *shortcut), parts=keys)]

        found: list[Candidate] = []
        for size, agree in ((1, 1), (2, 1), (2, 2), (3, 2), (3, 3)):
            for stages in itertools.combinations(cheap, size):
                # With nothing to doubt its first answer by, such a chain is its first stage.
                if agree > 1 or any(judged(*said).passed is False for said in self._answers(stages[0])):
                    found += chain(stages, agree)
        for size in (1, 2):
            for stages in itertools.permutations(cheap, size):
                found += [item for bar in self._shortcuts(stages[0]) for item in chain(stages, 2, bar)]
        return list(dict.fromkeys(found))
