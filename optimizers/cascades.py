"""Cascades for a search: which are worth weighing, and their outcomes, put together from their stages' own."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean, quantiles
from typing import Any

from burnish.evals.data.rows import inputs_of
from burnish.evals.evaluator import Outcome, blame, mean_outcome
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.race import LEAST_ROWS, Contender, Race
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.method import SettingValues
from burnish.programs.methods import Cascade
from burnish.runtime.loop import Job, apply_check
from burnish.runtime.loops.cascade import cascade, judged, length_of
from burnish.runtime.plan import drive

MOST_STAGES = 4
MOST_COST, MOST_THIRD = 0.5, 0.2  # as shares of the last stage's cost: all the cheap stages, and a third one
PASSED_ON = (0.05, 0.12, 0.2, 0.27, 0.35, 0.45, 0.6)  # the shares of its rows that a stage with no model may pass on
# Offering a few classes takes new calls, so it is tried only up to this share, and where it leaves most of them out.
OFFER, MOST_OFFERED, MANY_CLASSES = 8, 0.3, 16
IMAGINED_ROWS = 20  # a cascade that stops early is charged with the misses of so many more rows
_ALONE, _HELPED = 5, 2  # how many plain calls, and how many other programs, may be a cheap stage


class _NotRun(Exception):
    """A cascade asks for a stage that has not run on this row."""


def passes_by_confidence(cascade: Candidate) -> bool:
    """Whether it is one stage that calls no model, and one for the queries that the first finds hard."""
    return "share" in cascade.values and len(cascade.parts) == 2


def handicap(cascade: Contender) -> float:
    """The misses to imagine for it. Of the many ways to stop early, by a shortcut or a vote, the best was lucky."""
    key = cascade.candidate
    stops_early = len(key.settings) > 1 or len(key.parts) - 1 > key.values["agree"] > 1
    return IMAGINED_ROWS * (1 - cascade.score) if stops_early and not passes_by_confidence(key) else 0.0


class Cascades:
    """Adds cascades' outcomes to `known`. A stage runs on a row only if some cascade gets that far, and then once."""

    def __init__(self, factory: ProgramFactory, training: Training, known: dict[Candidate, list[Outcome]]) -> None:
        self._factory, self._training, self._known = factory, training, known
        self._runs: dict[tuple[Candidate, int], Outcome] = {}
        self._checked: dict[str, Any] = {}
        prompts = factory.plain.prompts()

        def job(row: int, size: int) -> Job:
            check = functools.partial(self._check, row) if factory.task.check else None
            return Job(inputs_of(training.validation[row]), prompts, check, size)

        self._job = functools.cache(job)

    def propose(self, race: Race) -> list[Candidate]:
        """Cascades that end in the baseline, in a candidate that scores better, or in a third cheap model."""
        singles = [item for item in race.contenders if item.rows and not item.candidate.parts]
        usual = [item for item in singles if item is race.baseline] or [it for it in singles if it.candidate == PLAIN]
        better = [it for it in singles if it.is_racing and it.rows >= LEAST_ROWS and it.lead_over(race.baseline) > 0]
        ends = dict.fromkeys(usual + sorted(better, key=lambda item: -item.lead_over(race.baseline))[:1])
        found = [item for last in ends for item in self._ending_in(last, singles)]
        # Cheap models that err on different rows need no dear one: a third settles where two differ.
        cheap = [it.candidate for it in self._cheap_stages(singles, race.baseline) if it.cost]
        trios = itertools.combinations([item for item in cheap if item == item.plain_call()], 3)
        return list(dict.fromkeys([*found, *(Candidate(Cascade.method, (("agree", 2),), parts=it) for it in trios)]))

    def _ending_in(self, last: Contender, singles: Sequence[Contender]) -> Iterator[Candidate]:
        for stages, settings in self._openings(self._cheap_stages(singles, last)):
            costs = [item.cost for item in stages]
            if sum(costs) <= MOST_COST * last.cost and all(cost <= MOST_THIRD * last.cost for cost in costs[2:]):
                parts = tuple(item.candidate for item in (*stages, last))
                yield Candidate(Cascade.method, tuple(settings.items()), parts=parts)

    def _openings(self, cheap: Sequence[Contender]) -> Iterator[tuple[Sequence[Contender], SettingValues]]:
        """Chains of up to three cheap stages, each with the settings that say when it stops."""
        for size, agree in ((1, 1), (2, 1), (2, 2), (3, 2), (3, 3)):
            for stages in itertools.combinations(cheap, size):
                # With nothing to doubt its first answer by, such a chain is its first stage.
                answers = (judged(*said) for said in self._answers(stages[0]))
                if agree > 1 or any(item.passed is False or item.unsure for item in answers):
                    yield stages, {"agree": agree}
        for stages in (*itertools.permutations(cheap, 1), *itertools.permutations(cheap, 2)):
            said = self._answers(stages[0])
            if any(path.calls for _, path in said):  # the first stage alone answers its shortest rows
                lengths = quantiles([length_of(job, path.answer) for job, path in said[:LEAST_ROWS]], n=4)
                yield from ((stages, {"agree": 2, "short": round(length)}) for length in lengths[:2])
            elif stages[0].full_score != 1:
                yield from ((stages, settings) for settings in self._by_confidence(stages, said))

    def _by_confidence(self, stages: Sequence[Contender], said: list[tuple[Job, Any]]) -> Iterator[SettingValues]:
        confidences = sorted(path.answer.score or 0.0 for _, path in said)
        weights = self._factory.build(stages[0].candidate).layout.weights
        can_offer = len(stages) == 1 and weights and max(map(len, weights.classes.values())) >= MANY_CLASSES
        for passed_on in PASSED_ON:
            if share := math.floor(100 * confidences[int(passed_on * len(said))]) / 100:
                yield {"agree": 2, "share": share}
                if can_offer and passed_on <= MOST_OFFERED and not self._factory.task.wrapped:
                    yield {"agree": 2, "share": share, "offer": OFFER}

    def _cheap_stages(self, singles: Sequence[Contender], last: Contender) -> list[Contender]:
        """The best plain calls, the best other programs, and the best that a model judges. The cheapest come first."""
        cheap = [item for item in singles if item.cost < MOST_COST * fmean(last.costs[: item.rows])]
        cheap.sort(key=lambda item: (-sum(item.scores) / (item.rows + 2), item.cost))
        alone = [item for item in cheap if not (item.candidate.settings or item.candidate.optimizer)]
        verified = [item for item in alone if self._factory.build(item.candidate).judged_by()]
        # A program that lost the race is still a good first stage, if it is ahead of every model's plain call.
        helped = [
            item
            for item in cheap
            if item not in alone and not item.breach
            if not item.outrun or all(item.lead_over(plain) > 0 for plain in alone if plain.cost)
        ]
        found = [item for item in alone if item not in verified][:_ALONE] + helped[:_HELPED] + verified[:1]
        return sorted(found, key=lambda item: item.cost)

    def _answers(self, stage: Contender) -> list[tuple[Job, Any]]:
        rows = stage.rows if stage.full_score is None else len(self._training.validation)
        return [(self._job(row, 0), self._run(stage.candidate, row).trajectory) for row in range(rows)]

    def remember(self, stage: Candidate, outcomes: Sequence[Outcome]) -> None:
        """Take the outcomes of a stage that cost nothing to run on all the rows."""
        self._runs |= {(stage, row): outcome for row, outcome in enumerate(outcomes)}

    def extend(self, cascades: Sequence[Candidate], rows: int) -> None:
        """Bring each cascade's outcomes up to so many rows. Each repeat takes its own way through the stages."""
        keys = [(item, row) for item in cascades for row in range(len(self._known.get(item, ())), rows)]
        found, repeats = dict[int, Outcome](), range(self._training.evaluator.repeats)
        while len(found) < len(keys):
            wanted: dict[Any, None] = {}
            for index in sorted(set(range(len(keys))) - found.keys()):
                try:
                    found[index] = mean_outcome([self._outcome(*keys[index], repeat) for repeat in repeats])
                except _NotRun as missing:
                    wanted[missing.args] = None
            pairs = [(self._factory.build(stage), self._training.validation[row]) for stage, row in wanted]
            self._runs.update(zip(wanted, self._training.evaluator.run(pairs), strict=True))
        for index, (candidate, _) in enumerate(keys):
            self._known.setdefault(candidate, []).append(found[index])

    def _outcome(self, candidate: Candidate, row: int, repeat: int) -> Outcome:
        ran: list[Outcome] = []

        def recorded(wanted: Any) -> Any:
            stage = candidate.parts[wanted.part]
            if wanted.offered:  # that is another request, which a cascade that always passes the row on makes
                stage = replace(candidate, settings=(("agree", 2), ("share", 1.0), ("offer", OFFER)))
            ran.append(self._run(stage, row).runs[repeat])
            return ran[-1].trajectory

        loop = cascade(self._job(row, len(candidate.parts)), compare=self._factory.task.votes_by, **candidate.values)
        path = drive(loop, recorded)
        path.calls = [call for item in ran if item.trajectory for call in item.trajectory.calls]
        return replace(ran[path.chosen], outputs=path.outputs, trajectory=path, usage=path.usage)

    def _run(self, stage: Candidate, row: int) -> Outcome:
        if row < len(raced := self._known.get(stage, ())):
            return raced[row]
        if (stage, row) not in self._runs:
            raise _NotRun(stage, row)
        return self._runs[stage, row]

    def _check(self, row: int, inputs: dict[str, Any], outputs: dict[str, Any]) -> Any:
        """The task's check, which sees each answer once, however many cascades give it."""
        if (key := f"{row} {outputs!r}") not in self._checked:
            try:
                self._checked[key] = apply_check(self._factory.task.check, inputs, outputs)
            except (Exception, SystemExit) as error:
                raise blame(error, self._training.validation[row], "check") from error
        return self._checked[key]
