"""The search: which candidates enter the race, and in what order.

It depends only on the models' replies, so a rerun or a worker retraces it, and pays for nothing twice.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from optuna.samplers import BaseSampler, RandomSampler, TPESampler

from burnish.evals.evaluator import Outcome, require_replies
from burnish.evals.judges.rating import Judge
from burnish.models.spend import Spend
from burnish.optimizers.allowance import Allowance, mean_cost
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.cascades import Cascades, handicap, passes_by_confidence
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.goal import MOST_ROWS, Goal
from burnish.optimizers.limits import TOO_DEAR, TOO_SLOW, Limits
from burnish.optimizers.loops import CriticRecord, Loops
from burnish.optimizers.race import FIRST_ROWS, Breach, Contender, Race
from burnish.optimizers.samplers import BayesSampler
from burnish.optimizers.space import Space
from burnish.optimizers.study import Dashboard, Study
from burnish.optimizers.teaching import taught_rows
from burnish.optimizers.tuners.tuner import Training
from burnish.programs.layout import answered_rows
from burnish.runtime.errors import BudgetExhausted, ModelError

SCOUTING_ROWS = 14  # the contenders run this many before the next candidates are asked for
ALONE_ROWS = 21  # each model answers this many alone, and each critic judges those drafts
# Thresholds of confidence differ on few rows, and share their calls, so all run these steps.
CONFIDENCE_ROWS = (25, 50, 100, 200)
WAVE, QUIET_WAVES = 6, 3  # our sampler proposes so many at a time, until the leader has stayed for so many waves
OPENING_SHARE, SAMPLING_SHARE = 0.25, 0.35  # past these shares of the budget, no program enters, and no proposal
TEACHING_SHARE = 0.2  # past this share, the task model answers no more train rows for a classifier
BASELINE_TEST_ROWS = 200  # a kept baseline needs a score, and no verdict

_NO_ANSWER = {
    "thinking": "spent its whole token cap before answering. Raise models.task.max_tokens.",
    "refused": "or its filter refused to answer. Reword the instruction, or use another model.",
    "overflow": "has too small a context for these rows. Shorten them, raise the server's context "
    "(models.task.context for a local model), or add self_questioning to search.programs.",
}


@dataclass(frozen=True)
class Choice:
    """What a search found. `short_of_budget` says that the budget, and not the scores, ended it.

    `test_rows` is the most test rows that the choice needs. `critics` says how each judged the plain call's drafts.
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
    critics: list[CriticRecord]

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
        goal: Goal,
        *,
        sampler: BaseSampler | None = None,
        baseline: Candidate = PLAIN,
        in_dollars: bool = False,
        allowance: Allowance | None = None,
        dashboards: Sequence[Dashboard] = (),
        on_stage: Callable[[str, Race], None] = lambda *_: None,
    ) -> None:
        self._space, self._factory, self._goal, self._baseline = space, factory, goal, baseline
        self._training = replace(training, validation=training.validation[: goal.rows], choices=space.choices)
        self._in_dollars, self._allowance, self._on_stage = in_dollars, allowance or Allowance(), on_stage
        self._outcomes: dict[Candidate, list[Outcome]] = {baseline: []}
        self._raced = {baseline: Contender(baseline)}
        self._weights = training.evaluator.weigh(self._training.validation) or [1.0] * goal.rows
        self._race, self._study = Race(goal, self._raced[baseline], self._measure), Study(space, dashboards)
        self._limits = Limits(space.spec, self._training, self._outcomes[baseline])
        self._loops = Loops(space, factory, self._training, self._raced)
        self._cascades = Cascades(factory, self._training, self._outcomes) if space.has_cascades else None
        named = {"tpe": TPESampler, "random": RandomSampler}.get(space.spec.sampler)
        self._ours = not (sampler or named or space.spec.sampler == "grid")
        self._sampler = sampler or (named(seed=training.seed) if named else None)
        if self._ours:
            self._sampler = BayesSampler(space, self._race, training.seed, self._is_worth_trying)
        self._shortfall: str | None = None  # how the budget held the search back

    def run(self) -> Choice:
        self._start()
        try:
            self._try_baselines()
            if self._ours:
                self._try_programs()
                self._try_teleprompters()
            self._try_proposals()
            self._try_cascades()
            self._race.least_rows = self._limits.rows_to_show()
            self._race.run()
            while self._lengthen_loops():
                self._race.run()
        except BudgetExhausted:
            self._shortfall = "The search ended early, to keep enough of the budget for the test."
        finally:
            self._allowance.release()
        return self._choice()

    def _start(self) -> None:
        """Run the baseline's first rows, and stop if they show that nothing can be measured."""
        self._study.add(self._baseline)
        self._race.advance([], FIRST_ROWS)
        self._allowance.start(outcomes := self._outcomes[self._baseline])
        found = {call.problem for item in outcomes if item.trajectory for call in item.trajectory.calls}
        in_pieces = any(item.method.reads_in_pieces for item in self._space.untuned())
        if found in ({"thinking"}, {"refused"}) or (found == {"overflow"} and not in_pieces):
            raise ModelError(f"On each of the first rows, the task model {_NO_ANSWER[str(found.pop())]}")
        judge = self._training.evaluator.metric
        if isinstance(judge, Judge) and len(judge.unreadable) > 2 and not judge.any_readable:
            raise ModelError(
                "The judge gave no readable rating on the first rows, so there can be no verdict. "
                "Raise models.judge.max_tokens, or use a stronger judge."
            )

    def _try_baselines(self) -> None:
        """Each model's plain call, their cascades, which are nearly free, and plain sampling."""
        always = [item for item in self._space.tuned() if self._space.tuners[str(item.optimizer)].always]
        self._try([PLAIN, *always, *self._space.recast()])
        if len(alone := self._models_alone()) > 1:
            self._race.advance(alone, ALONE_ROWS)
        self._try(item for item in self._space.opening() if item.method.always(self._space.task))
        if len(alone) > 1:
            self._try_cascades()

    def _try_programs(self) -> None:
        """Each program on the best model, those that need the fewest models first. A loop grows while rounds help."""
        model, order = self._models_to_help()[0].task_model, list(self._space.programs)

        def kind(item: Candidate) -> tuple[int, int]:
            return len(self._space.roles(item)), order.index(item.program)

        opening = [self._space.on_model(item, model) for item in self._space.opening()]
        for _, group in itertools.groupby(sorted((it for it in opening if it not in self._raced), key=kind), kind):
            if self._allowance.has_used(OPENING_SHARE):
                self._shortfall = "Some of the dearer programs were not tried: the budget is too tight for them."
                return
            for candidate in (programs := [item for item in group if self._could_pay(item)]):
                self._loops.measure_critic(candidate, ALONE_ROWS)
            self._try(programs)
            self._lengthen_loops()
            if any(item.method.refines for item in programs):
                self._race.run(ALONE_ROWS)  # on its first rows a loop has hardly acted, so it gets more before the next

    def _lengthen_loops(self) -> bool:
        """Give loops one round more for as long as the last one helped. False if none grew."""
        grew = False
        while self._ours and not self._allowance.has_used(SAMPLING_SHARE) and self._try(self._loops.longer()):
            grew = True
        return grew

    def _try_teleprompters(self) -> None:
        """Each on the plain call of the best model and of the cheapest, if that ever misses."""
        self._race.run(SCOUTING_ROWS)
        if self._space.tuners and all(min(item.scores) == 1 for item in self._models_alone()):
            self._race.run()
        missing = [item for item in self._models_to_help() if item in self._raced and min(self._raced[item].scores) < 1]
        for name, tuner in self._space.tuners.items():
            students = [*missing, PLAIN] if tuner.shortens else missing
            self._try(item for plain in students for item in self._space.tuned(plain) if item.optimizer == name)

    def _try_proposals(self) -> None:
        """Enter the sampler's candidates a wave at a time, or with no sampler, every candidate in turn."""
        grid = (item for item in self._space if item not in self._raced)
        quiet = 0
        while quiet < QUIET_WAVES or not self._ours:
            if self._allowance.has_used(SAMPLING_SHARE):
                if not self._ours:
                    self._shortfall = "Some candidates were not tried: the budget is too tight for them."
                return
            self._race.run(SCOUTING_ROWS)
            self._lengthen_loops()
            leader = self._race.leader()
            if self._ours and leader and not self._goal.margin and 1 - leader.score < self._goal.trifle:
                return  # even a perfect score would add only a trifle
            self._report()
            if not self._try(self._study.proposals(self._sampler) if self._sampler else grid, WAVE):
                return
            self._race.run(SCOUTING_ROWS)
            quiet = quiet + 1 if self._race.leader() is leader else 0

    def _try_cascades(self) -> None:
        if self._cascades:
            self._race.run(ALONE_ROWS)
            self._enter(new := [item for item in self._cascades.propose(self._race) if item not in self._raced])
            confident = [self._raced[it] for item in new if passes_by_confidence(item) for it in (item.parts[0], item)]
            for rows in CONFIDENCE_ROWS if confident else ():
                self._race.advance(confident, rows)

    def _models_alone(self) -> list[Contender]:
        return [item for candidate, item in self._raced.items() if candidate == candidate.plain_call() and item.rows]

    def _models_to_help(self) -> list[Candidate]:
        """The plain calls of the best model that could pay, and of the cheapest."""
        if not (able := [item for item in self._models_alone() if self._could_pay_at(item)]):
            return [PLAIN]
        best = min(able, key=lambda item: (-item.lead_over(self._race.baseline), item.cost))
        return list(dict.fromkeys([best.candidate, min(able, key=lambda item: item.cost).candidate]))

    def _could_pay_at(self, plain: Contender) -> bool:
        """Whether a program that costs as much would be worth anything, however well it scored."""
        return bool(self._goal.value(1.0, self._race.cost_ratio(plain)) > 0)

    def _could_pay(self, candidate: Candidate) -> bool:
        """A program costs at least its model's plain call, unless it calls none or its teleprompter shortens that."""
        plain, tuner = self._raced.get(candidate.plain_call()), self._space.tuners.get(candidate.optimizer or "")
        if not (plain and plain.rows and self._space.roles(candidate)):
            return True
        return bool(tuner and tuner.shortens and candidate.program == PLAIN.program) or self._could_pay_at(plain)

    def _is_worth_trying(self, candidate: Candidate) -> bool:
        if candidate in self._raced or not self._could_pay(candidate):
            return False
        tuner = self._space.tuners.get(candidate.optimizer or "")
        if tuner and tuner.follows and not self._space.names_optimizers and not self._loops.has_helped(tuner.follows):
            return False
        return not self._ours or self._loops.allows(candidate)

    def _try(self, candidates: Iterable[Candidate], most: int | None = None) -> bool:
        """Enter those that are worth trying, as far as `search.trials` allows. False if there was none."""
        room = self._space.most_trials - sum(not item.parts for item in self._raced)
        wanted = (item for item in candidates if self._is_worth_trying(item) and self._learn(item))
        found = list(dict.fromkeys(itertools.islice(wanted, max(min(room, most or room), 0))))
        self._enter(found)
        return bool(found)

    def _learn(self, candidate: Candidate) -> bool:
        """Run the candidate's teleprompter, if it has not run. False if that gave nothing new."""
        if candidate.method.learns_from_model:
            return self._has_answers
        if not self._factory.has_learned(candidate):
            self._announce(f"Tuning with {candidate.optimizer}")
        return self._factory.learn(candidate, self._training, self._space.tuners)

    @functools.cached_property
    def _has_answers(self) -> bool:
        """Whether the factory's train rows have classes to learn. The task model answers them if no label does."""
        task = self._factory.task
        if answered_rows(task.signature, task.train).rows:
            return True
        self._announce("Asking the task model for answers to learn from")
        teacher = self._factory.build(PLAIN)
        rows = taught_rows(teacher, self._training, lambda: self._allowance.has_used(TEACHING_SHARE))
        self._factory.task = replace(task, train=rows or task.train)
        return bool(rows)

    def _enter(self, candidates: list[Candidate]) -> None:
        evaluator = self._training.evaluator
        for candidate in candidates:
            contender = self._raced[candidate] = Contender(candidate, rank=candidate.iterations)
            if not candidate.parts:
                self._study.add(candidate)
            if not candidate.model_names(self._space.task) and not isinstance(evaluator.metric, Judge):
                [outcomes] = evaluator.table([self._factory.build(candidate)], self._training.validation)
                contender.full_score = fmean(self._weighed(outcomes))
                if self._cascades:
                    self._cascades.remember(candidate, outcomes)
        self._race.enter([self._raced[item] for item in candidates])

    def _measure(self, contenders: list[Contender], rows: int) -> None:
        start, validation = min(item.rows for item in contenders), self._training.validation
        self._announce(f"Racing {len(contenders)} on rows {start + 1}-{rows} of {len(validation)}")
        # The longest loops start first: the shorter ones then find their calls in the ledger.
        composed = [item for item in contenders if item.candidate.is_composed]
        single = sorted((item for item in contenders if item not in composed), key=lambda item: -item.rank)
        pairs = [(self._factory.build(it.candidate), row) for it in single for row in validation[it.rows : rows]]
        outcomes = iter(self._training.evaluator.run(pairs))
        for item in single:
            self._outcomes.setdefault(item.candidate, []).extend(itertools.islice(outcomes, rows - item.rows))
        self._record(single)
        require_replies(validation, self._outcomes[self._baseline])
        if self._cascades and composed:
            self._cascades.extend([item.candidate for item in composed], rows)
            self._record(composed)
            for item in composed:
                item.handicap = handicap(item)

    def _record(self, contenders: list[Contender]) -> None:
        for contender in contenders:
            outcomes = self._outcomes[contender.candidate]
            contender.scores = self._weighed(outcomes)
            contender.costs = [item.cost(self._in_dollars) for item in outcomes]
            contender.breach = self._limits.breach(outcomes)
            if contender is not self._race.baseline and not self._allowance.can_test(self._query(contender)):
                contender.breach = Breach(TOO_DEAR)

    def _weighed(self, outcomes: list[Outcome]) -> list[float]:
        """A miss counts by its row's weight, so that a right row is 1 under any metric."""
        weighed = zip(outcomes, self._weights, strict=False)
        return [item.score if weight == 1 else 1 - weight * (1 - item.score) for item, weight in weighed]

    def _query(self, contender: Contender) -> Spend:
        return mean_cost(self._outcomes[contender.candidate])

    def _rows_to_prove(self, contender: Contender) -> int:
        gaps = self._race.gaps(contender)
        return self._goal.rows_to_prove(float(gaps.mean()), float(gaps.var()) + 1 / len(gaps))

    def _announce(self, stage: str) -> None:
        """Before any calls: report, and hold back the test of the best contender, or a short one while it trails."""
        if best := self._race.best_of([item for item in self._race.racing() if not item.breach]):
            self._allowance.hold_for(self._query(best), self._rows_to_prove(best) if best is self._race.leader() else 0)
        else:
            self._allowance.hold_for(None, 0)
        self._report()
        self._on_stage(stage, self._race)

    def _report(self, *, final: bool = False) -> None:
        """Tell the study how its trials stand. Of the many cascades, one is a trial only once it has led them."""
        composed = [item for item in self._race.contenders if item.candidate.is_composed and item.rows]
        for leader in filter(None, (self._race.best_of(composed), self._race.leader())):
            self._study.add(leader.candidate)
        self._study.tell([item for item in self._race.contenders if item.candidate in self._study], final=final)

    def _choice(self) -> Choice:
        race, notes, winner = self._race, [], self._race.leader()
        if winner is None:
            limit = "max_seconds" if race.baseline.dropped == TOO_SLOW else "max_tokens_per_query"
            notes.append(f"No candidate is within search.{limit}, not even the baseline.")
            winner = race.baseline
        if self._shortfall:
            notes.append(f"{self._shortfall} A larger budget would settle more.")
        too_dear = [item for item in race.contenders if item.dropped == TOO_DEAR]
        priced_out = any(race.value(item) > race.value(winner) for item in too_dear)
        if winner is race.baseline:
            priced_out |= any(item.lead_over(winner) >= 0 for item in too_dear)  # a tie on a few rows settles nothing
            test_rows = min(BASELINE_TEST_ROWS, self._goal.test_rows)
        else:
            usual = min(MOST_ROWS, self._goal.test_rows, self._allowance.affordable_rows(self._query(winner)))
            test_rows = max(self._rows_to_prove(winner), int(usual))
        self._report(final=True)
        return Choice(
            winner=winner.candidate,
            baseline=self._baseline,
            contenders=[item for item in race.contenders if item.rows and item.candidate in self._study],
            outcomes=self._outcomes,
            study=self._study,
            in_dollars=self._in_dollars,
            short_of_budget=bool(self._shortfall) or priced_out,
            notes=notes,
            test_rows=test_rows,
            critics=list(self._loops.critics.values()),
        )
