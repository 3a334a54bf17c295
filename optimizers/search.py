"""The search: ask the study for candidates, race them on the same validation rows, and tell it how they did.

It depends only on the models' replies, so a rerun or a worker retraces it, and pays for nothing twice.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, pstdev

from optuna.samplers import BaseSampler

from burnish.evals.evaluator import Outcome, require_replies
from burnish.evals.judges.rating import Judge
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.cascades import Cascades
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.limits import OVER_LIMIT, TOO_DEAR
from burnish.optimizers.race import GROWTH, LEAST_ROWS, Contender, Heat, Race
from burnish.optimizers.samplers import BayesSampler, ListSampler, named_sampler
from burnish.optimizers.space import Space
from burnish.optimizers.study import Dashboard, Study
from burnish.optimizers.tuners import TUNERS
from burnish.optimizers.tuners.tuner import Training
from burnish.runtime.errors import BudgetExhausted, ModelError

SCOUTING_ROWS = 14  # the contenders run this many before the next candidates are asked for
WAVE = 6
QUIET_WAVES = 3  # our sampler stops after this many waves with the same leader
SPREAD_SIZE = 4  # the random candidates of each program that open a space too large to list

_NO_ANSWER = {
    "thinking": "spent its whole token cap before answering. Raise models.task.max_tokens.",
    "refused": "or its filter refused to answer. Reword the instruction, or use another model.",
    "overflow": "has too small a context for these rows. Shorten them, raise the server's context "
    "(models.task.context for a local model), or add self_questioning to search.programs.",
}


@dataclass(frozen=True)
class Choice:
    """What a search found. `short_of_budget` says that the budget, and not the scores, ended it.

    `test_rows` is the most test rows that the choice needs, and that money was held back for.
    """

    winner: Candidate
    baseline: Candidate
    contenders: list[Contender]
    outcomes: dict[Candidate, list[Outcome]]
    study: Study
    in_dollars: bool
    short_of_budget: bool
    notes: list[str]
    test_rows: int

    @property
    def kept_baseline(self) -> bool:
        return self.winner == self.baseline


class Searcher:
    """One search, from the first call to the choice. `on_stage` is told what is about to run, and the race."""

    def __init__(
        self,
        space: Space,
        factory: ProgramFactory,
        training: Training,
        *,
        sampler: BaseSampler | None = None,
        baseline: Candidate = PLAIN,
        in_dollars: bool = False,
        allowance: Allowance | None = None,
        dashboards: Sequence[Dashboard] = (),
        on_stage: Callable[[str, Race], None] = lambda *_: None,
    ) -> None:
        self.space, self.factory, self.baseline = space, factory, baseline
        self.training, self.rows = replace(training, choices=space.choices), training.validation
        self.sampler = sampler or named_sampler(space.spec.sampler, space, training.seed)
        self.race, self.study = Race(len(self.rows)), Study(space, dashboards)
        self.outcomes: dict[Candidate, list[Outcome]] = {baseline: []}
        self._weights = training.evaluator.weigh(self.rows) or [1.0] * len(self.rows)
        self._in_dollars, self._allowance, self._on_stage = in_dollars, allowance or Allowance(), on_stage
        self._cascades, self._left_out = Cascades(factory, training, self.outcomes), 0

    def run(self) -> Choice:
        notes, cut_short = [], False
        self._start()
        try:
            self._explore()
            self._try_cascades()
            self._settle()
        except BudgetExhausted:
            cut_short = True
            notes.append(
                "The search ended early, to keep enough of the budget for the test. A larger budget would settle more."
            )
            for entry in self.race.live():  # a near miss may have been waiting for more rows
                entry.dropped = OVER_LIMIT if self._excess_tokens(entry) > 0 else None
        finally:
            self._allowance.release()
        if self._left_out:
            notes.append(f"{self._left_out} of the dearer candidates were not tried: the budget is too tight for them.")
        if (winner := self.race.winner()) is None:
            notes.append("No candidate is within search.max_tokens_per_query, not even the plain program.")
        self._tell(final=True)
        chosen, measured = winner.candidate if winner else self.baseline, [item for item in self._trials() if item.rows]
        short = cut_short or bool(self._left_out)
        test_rows = self._allowance.test_rows(kept_baseline=chosen == self.baseline)
        return Choice(
            chosen, self.baseline, measured, self.outcomes, self.study, self._in_dollars, short, notes, test_rows
        )

    def _start(self) -> None:
        if self.baseline == PLAIN:
            self._try([PLAIN])
        else:
            self.study.add(self.baseline)
            self._enter([self.baseline])
        paths = [item.trajectory for item in self.outcomes[self.baseline] if item.trajectory]
        found = {call.problem for path in paths for call in path.calls}
        in_pieces = any(item.method.reads_in_pieces for item in self.space.untuned())
        if found in ({"thinking"}, {"refused"}) or (found == {"overflow"} and not in_pieces):
            raise ModelError(f"On each of the first rows, the task model {_NO_ANSWER[str(found.pop())]}")
        judge = self.training.evaluator.metric
        if isinstance(judge, Judge) and len(judge.unreadable) > 2 and not judge.any_readable:
            raise ModelError(
                "The judge gave no readable rating on the first rows, so there can be no verdict. "
                "Raise models.judge.max_tokens, or use a stronger judge."
            )

    def _explore(self) -> None:
        """The baselines first. Our own sampler then sees each choice alone, before it combines them."""
        ours = isinstance(self.sampler, BayesSampler)
        programs = self._opening() if ours else self.space.untuned()
        self._try(item for item in programs if item.method.always(self.space.task))
        self._try_models()
        if ours:
            model = self._model_to_help()
            plain, *programs = (self.space.on_model(item, model) for item in (PLAIN, *programs))
            self._try_cheapest_first([item for item in programs if item not in self.outcomes])
            self._run(SCOUTING_ROWS)
            if self.space.tuners and not self._has_missed(plain):
                self._run()
            for name in self.space.tuners if self._has_missed(plain) else ():
                self._try(item for item in self.space.tuned(plain) if item.optimizer == name)
        quiet = 0
        while not (ours and quiet == QUIET_WAVES) and not self._allowance.is_tight(0.35):
            self._run(SCOUTING_ROWS)
            leader = self.race.winner()
            settled = ours and leader and self.race.is_unbeatable(leader) and self._listed
            if settled or not self._ask(self.sampler, WAVE):
                return
            self._run(SCOUTING_ROWS)
            quiet = quiet + 1 if self.race.winner() is leader else 0

    def _try_models(self) -> None:
        """Every model answers alone, on enough rows to be drawn in the report."""
        self._try(alone := self.space.recast())
        entries = [entry for entry in self.race.entries if entry.candidate in (PLAIN, *alone)]
        if alone and entries[0].rows < (rows := min(LEAST_ROWS + 1, len(self.rows))):
            self._run_heat(Heat(entries, rows))

    def _model_to_help(self) -> str:
        """The model on which each program and teleprompter is first tried."""
        return "task"

    def _try_cascades(self) -> None:
        """Each ends in the candidate that scores best, or in the baseline: the plain program, if that is a cascade."""
        if not self.space.has_cascades:
            return
        self._run(LEAST_ROWS)
        singles, baseline = [it for it in self.race.entries if not it.candidate.is_composed], self.race.entries[0]
        live = [entry for entry in self.race.live() if entry in singles]
        best = max(live or singles, key=lambda entry: (entry.rows >= LEAST_ROWS, fmean(entry.scores)))
        usual = (
            next((it for it in singles if it.candidate == PLAIN), baseline) if baseline.candidate.parts else baseline
        )
        ends = [it for it in dict.fromkeys([usual, best if self._helps(best) else usual]) if not it.candidate.parts]
        if found := [it for last in ends for it in self._cascades.propose(singles, last) if it not in self.outcomes]:
            self._enter(found)

    def _trials(self) -> list[Contender]:
        """Cascades are weighed by the hundred. One becomes a trial once it has led them."""
        entries = self.race.entries
        if (leader := self.race.best_of([entry for entry in entries if entry.candidate.is_composed])) is not None:
            self.study.add(leader.candidate)
        return [entry for entry in entries if entry.candidate in self.study]

    def _tell(self, *, final: bool = False) -> None:
        if (winner := self.race.winner()) is not None:
            self.study.add(winner.candidate)
        self.study.tell(self._trials(), final=final)

    @property
    def _listed(self) -> bool:
        """Whether there is room to try every program, and every teleprompter and model alone."""
        alone = (*self.space.untuned(), *self.space.tuned(), *self.space.recast())
        return self.space.spec.sampler == "auto" and len(alone) <= self.space.spec.trials

    def _opening(self) -> list[Candidate]:
        """Every program, or else of each its first-listed settings at every iteration count, and a few at random."""
        if self._listed:
            return self.space.untuned()
        draws, found = random.Random(self.training.seed), []
        for family in self.space.programs.values():
            found += [item for item in family if item.with_iterations(0) == family[0].with_iterations(0)]
            found += draws.sample(family, min(SPREAD_SIZE, len(family), self.space.spec.trials // 16))
        return list(dict.fromkeys(found))

    def _try_cheapest_first(self, candidates: list[Candidate]) -> None:
        """Under a budget, candidates enter a few at a time, until a quarter of it is gone."""

        def kind(item: Candidate) -> tuple[int, int, bool]:
            judged = self.factory.build(item).judged_by()
            return len(self.space.roles(item)), list(self.space.programs).index(item.program), judged is None

        batches = [candidates]
        if self._allowance.capped:
            batches = [list(batch) for _, batch in itertools.groupby(sorted(candidates, key=kind), kind)]
        for batch in batches:
            if self._allowance.is_tight():
                self._left_out += len(batch)
            else:
                self._try(batch)

    def _has_missed(self, plain: Candidate) -> bool:
        return any(item.score < 1 for item in self.outcomes.get(plain) or self.outcomes[self.baseline])

    def _try(self, candidates: Iterable[Candidate]) -> None:
        if fresh := [item for item in candidates if not self.outcomes.get(item)]:
            self._ask(ListSampler(self.space, fresh), len(fresh))

    def _ask(self, sampler: BaseSampler, count: int) -> bool:
        """Enter up to `count` of the sampler's candidates. False if it gave none."""
        wave, most = list[Candidate](), self.space.most_trials
        while len(wave) < min(count, most - len(self.race.entries)) and (candidate := self.study.ask(sampler)):
            if self._is_new(candidate):
                wave.append(candidate)
            else:
                self.study.withdraw(candidate)
        if wave:
            self._enter(wave)
        return bool(wave)

    def _is_new(self, candidate: Candidate) -> bool:
        """Run the candidate's teleprompter if it is worth running, and say whether that gave a new prompt."""
        if not self.factory.has_learned(candidate):
            follows = TUNERS[str(candidate.optimizer)].follows
            gains = (self._helps(entry) for entry in self.race.entries if entry.candidate.program == follows)
            if follows and not self.space.names_optimizers and not any(gains):
                return False
            self._on_stage(f"Tuning with {candidate.optimizer}", self.race)
            self._hold(more_to_come=False)
        return self.factory.learn(candidate, self.training)

    def _helps(self, entry: Contender) -> bool:
        """Whether it is ahead of the plain program on its own task model, or else of the baseline."""
        own = replace(PLAIN, models=tuple(pair for pair in entry.candidate.models if pair[0] == "task"))
        plain = next((it for it in self.race.entries if it.candidate == own and it is not entry), self.race.entries[0])
        return sum(a - b for a, b in zip(entry.scores, plain.scores, strict=False)) > 0

    def _enter(self, candidates: list[Candidate]) -> None:
        start = len(self.race.entries)
        heat = self.race.enter([Contender(item, (item.iterations, start + i)) for i, item in enumerate(candidates)])
        self._tell()
        for entry in heat.entries:
            if not entry.candidate.model_names(self.space.task) and not isinstance(
                self.training.evaluator.metric, Judge
            ):
                [outcomes] = self.training.evaluator.table([self.factory.build(entry.candidate)], self.rows)
                entry.foreseen = fmean(self._weighed(outcomes, 0))
        self._run_heat(heat)

    def _run(self, until: int | None = None) -> None:
        while heat := self.race.next_heat(until):
            self._run_heat(heat)

    def _settle(self) -> None:
        """Race to the end. The baseline runs every row that the winner does, so that the two can be compared."""
        self._run()
        while (winner := self.race.winner()) and self.race.entries[0].rows < winner.rows:
            self._run_heat(Heat(self.race.entries[:1], winner.rows))
            self._run()

    def _run_heat(self, heat: Heat) -> None:
        self._measure(heat)
        for entry in heat.entries:
            entry.dropped = self._rule_out(entry)
        self.race.judge()
        self._tell()

    def _hold(self, *, more_to_come: bool) -> None:
        contenders = [self.outcomes[entry.candidate] for entry in self.race.live()]
        self._allowance.hold_for(contenders, self.outcomes[self.baseline], more_to_come=more_to_come)

    def _measure(self, heat: Heat) -> None:
        start = heat.entries[0].rows
        self._hold(more_to_come=start == 0)
        self._on_stage(f"Racing {len(heat.entries)} on rows {start + 1}-{heat.rows} of {len(self.rows)}", self.race)
        # The longest loops start first: the shorter ones then find their calls in the ledger.
        singles = sorted(
            (it for it in heat.entries if not it.candidate.is_composed), key=lambda entry: -entry.candidate.iterations
        )
        programs = [self.factory.build(entry.candidate) for entry in singles]
        self._record(singles, self.training.evaluator.table(programs, self.rows[start : heat.rows]))
        require_replies(self.rows, self.outcomes[self.baseline])
        cascades = [entry for entry in heat.entries if entry.candidate.is_composed]
        self._record(cascades, self._cascades.table([entry.candidate for entry in cascades], range(start, heat.rows)))

    def _record(self, entries: list[Contender], table: list[list[Outcome]]) -> None:
        for entry, outcomes in zip(entries, table, strict=True):
            self.outcomes.setdefault(entry.candidate, []).extend(outcomes)
            entry.scores += self._weighed(outcomes, entry.rows)
            entry.costs += [item.cost(self._in_dollars) for item in outcomes]

    def _weighed(self, outcomes: list[Outcome], start: int) -> list[float]:
        """A miss counts by its row's weight, so that a right row is 1 under any metric."""
        weighed = zip(outcomes, self._weights[start:], strict=False)
        return [item.score if weight == 1 else 1 - weight * (1 - item.score) for item, weight in weighed]

    def _excess_tokens(self, entry: Contender) -> float:
        limit = self.space.spec.max_tokens_per_query or math.inf
        return fmean(item.tokens for item in self.outcomes[entry.candidate]) - limit

    def _rule_out(self, entry: Contender) -> str | None:
        outcomes = self.outcomes[entry.candidate]
        while (excess := self._excess_tokens(entry)) > 0:
            # The mean on all rows decides, so a near miss on a few is measured further first.
            if excess > 2 * pstdev(item.tokens for item in outcomes) * math.sqrt(1 / entry.rows - 1 / len(self.rows)):
                return OVER_LIMIT
            self._measure(Heat([entry], min(math.ceil(entry.rows * GROWTH), len(self.rows))))
        return None if self._allowance.can_test(outcomes, self.outcomes[self.baseline]) else TOO_DEAR
