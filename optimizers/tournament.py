"""The search: cheap candidates first, a race on shared rows, then teleprompters alone and under the best loop."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean, pstdev
from typing import Any

from burnish.evals.evaluator import Evaluator, Outcome
from burnish.evals.verdict import costs
from burnish.optimizers import borrowed, study
from burnish.optimizers.allowance import Allowance
from burnish.optimizers.lab import best_on_validation
from burnish.optimizers.race import OUTRUN, Entry, Race
from burnish.optimizers.space import LOOPS, PLAIN, Candidate, Space
from burnish.optimizers.teleprompters import ProRefineTeleprompter, SelfRefineTeleprompter
from burnish.optimizers.workshop import Workshop
from burnish.programs.program import Program
from burnish.runtime.errors import BudgetExhausted, ModelError

SCOUTING_ROWS = 14  # enough to tell which loop the teleprompters' results should go under
WAVE = 6
QUIET_WAVES = 2  # TPE stops after this many waves with the same winner

OVER_LIMIT, TOO_DEAR = "over the token limit", "too dear to test"

_NO_ANSWER = {
    "thinking": "spent its whole token cap before answering. Raise models.task.max_tokens.",
    "overflow": "has too small a context for these rows. Shorten them, raise the server's context "
    "(models.task.context for a local model), or add self_questioning to search.programs.",
}


class Tournament:
    """One search, from the first call to the choice. It depends only on the replies, so a rerun retraces it."""

    def __init__(
        self,
        workshop: Workshop,
        space: Space,
        evaluator: Evaluator,
        train: list[Any],
        validation: list[Any],
        *,
        seed: int = 0,
        allowance: Allowance | None = None,
        on_stage: Callable[[str, "Tournament"], None] = lambda *_: None,
    ) -> None:
        self.workshop, self.space, self.evaluator = workshop, space, evaluator
        self.train, self.validation, self.seed = train, validation, seed
        self.race = Race(len(validation), self._measure, self._rule_out)
        self.programs: dict[Candidate, Program] = {}
        self.outcomes: dict[Candidate, list[Outcome]] = {PLAIN: []}
        self.notes: list[str] = []
        self.in_dollars = False
        self._allowance, self._on_stage = allowance or Allowance(), on_stage

    def run(self) -> Candidate:
        """Search, and return the winner."""
        self._enter([PLAIN])
        self._expect_answers()
        try:
            self._explore()
            self._tune()
            self.race.run()
        except BudgetExhausted:
            self.notes.append(
                "The search ended early, to keep enough of the budget for the test. A larger budget would settle more."
            )
            limit = self.space.spec.max_tokens_per_query or math.inf
            for entry in self.race.live():  # a near miss may have been waiting for more rows
                if fmean(item.tokens for item in self.outcomes[entry.key]) > limit:
                    entry.dropped = OVER_LIMIT
        finally:
            self._allowance.release()
        if (winner := self.race.winner()) is None:
            self.notes.append("No candidate is within search.max_tokens_per_query, not even the plain program.")
        return winner.key if winner else PLAIN

    def _expect_answers(self) -> None:
        found = {call.problem for item in self.outcomes[PLAIN] if item.trajectory for call in item.trajectory.calls}
        if found == {"thinking"} or (found == {"overflow"} and "self_questioning" not in self.space.programs):
            raise ModelError(f"On each of the first rows, the task model {_NO_ANSWER[str(found.pop())]}")

    def _explore(self) -> None:
        everything, trials = self.space.candidates()[1:], self.space.spec.trials
        families = [list(group) for _, group in itertools.groupby(everything, lambda item: item.program)]
        large = len(everything) >= trials
        if large:  # an even spread of each family, from which TPE then learns
            share = max(trials // 4 // len(families), 1)
            families = [_spread(family, share, self.seed) for family in families]
        if not self._allowance.capped:
            families = [list(itertools.chain(*families))]
        for batch in _in_batches(families, self._allowance.capped):
            if batch[0].program != self.space.sampler and self._allowance.is_tight():
                left = len(everything) + 1 - len(self.programs)
                self.notes.append(f"{left} of the dearer candidates were not tried: the budget is too tight for them.")
                return
            self._enter(batch)
        if large:
            self._climb(trials)

    def _climb(self, trials: int) -> None:
        """In waves: the leaders' neighbours, which share most of their calls, and TPE's guesses farther off."""
        quiet = 0
        self.race.run(until=2 * SCOUTING_ROWS)
        while quiet < QUIET_WAVES and (room := trials - len(self.programs)) > 0 and not self._allowance.is_tight(0.35):
            before = self.race.winner()
            leaders = sorted(self.race.live(), key=lambda entry: (-entry.rows, -fmean(entry.scores)))[:2]
            near = [item for entry in (before, *leaders) if entry for item in self.space.neighbours(entry.key)]
            wave = dict.fromkeys([*near, *study.propose(self.race.entries, self.space, WAVE, self.seed)])
            self._enter([item for item in wave if item not in self.programs][:room])
            self.race.run(until=2 * SCOUTING_ROWS)
            quiet = quiet + 1 if self.race.winner() is before else 0

    def _tune(self) -> None:
        self.race.run(until=SCOUTING_ROWS)
        if not self.train or min(item.score for item in self.outcomes[PLAIN]) == 1:
            self.race.run()
            if not self.train or min(item.score for item in self.outcomes[PLAIN]) == 1:
                return
        under = self._worth_tuning_under()
        for name in dict.fromkeys(self.space.spec.optimizers):
            self._on_stage(f"Tuning with {name}", self)
            self._hold(more_to_come=False)
            for variant, program in self._variants(name):
                others = (self.workshop.plain, *self.workshop.tuned.values())
                if program is not None and all(_taught(program) != _taught(other) for other in others):
                    self.workshop.tuned[variant] = program
                    self._enter([replace(candidate, optimizer=variant) for candidate in (PLAIN, *under)])

    def _worth_tuning_under(self) -> list[Candidate]:
        """The best sampler, and the best loop at each iteration count, where they gain on the plain program."""
        under = []
        for kinds in ((self.space.sampler,), LOOPS):
            gaining = [
                e
                for e in self.race.entries
                if e.key.program in kinds and e.dropped in (None, OUTRUN) and self._helps(e)
            ]
            for best in sorted(gaining, key=lambda entry: (-entry.rows, -fmean(entry.scores), entry.price()))[:1]:
                counts = self.space.values["iterations"]
                under += [best.key.with_iterations(count) for count in counts] if kinds == LOOPS else [best.key]
        return under

    def _helps(self, entry: Entry) -> bool:
        return sum(a - b.score for a, b in zip(entry.scores, self.outcomes[PLAIN], strict=False)) > 0

    def _variants(self, name: str) -> Iterator[tuple[str, Program | None]]:
        plain, train, validation, evaluator = self.workshop.plain, self.train, self.validation, self.evaluator
        if name == "bootstrap":
            yield name, borrowed.bootstrap(plain, train, evaluator)
            yield "labelled", borrowed.labelled(plain, train)
        elif name in ("gepa", "mipro"):
            yield name, getattr(borrowed, name)(plain, train, validation, evaluator, self.seed)
        elif "optimizers" in self.space.spec.model_fields_set or any(
            entry.key.program == name and self._helps(entry) for entry in self.race.entries
        ):  # unless asked for by name, a teleprompter runs only if its loop has a gain to move to compile time
            options = {
                "check": self.workshop.check,
                "iterations": min(max(*self.space.values["iterations"], 1), 3),
            }
            teleprompter = (
                SelfRefineTeleprompter(evaluator.metric, aspects=self.workshop.aspects, **options)
                if name == "self_refine"
                else ProRefineTeleprompter(
                    evaluator.metric,
                    mode="pool" if name == "prorefine" else "textgrad",
                    k=max(self.space.values["k"]),
                    **options,
                )
            )
            proposals = teleprompter.propose(plain, train, validation, evaluator, {})
            yield name, best_on_validation([plain, *proposals], validation, evaluator)

    def _enter(self, candidates: Sequence[Candidate]) -> None:
        start = len(self.race.entries)
        self.programs |= {candidate: self.workshop.build(candidate) for candidate in candidates}
        if candidates:
            self.race.enter([Entry(item, (item.get("iterations", 0), start + i)) for i, item in enumerate(candidates)])

    def _hold(self, *, more_to_come: bool) -> None:
        contenders = [self.outcomes[entry.key] for entry in self.race.live()]
        self._allowance.hold_for(contenders, self.outcomes[PLAIN], more_to_come=more_to_come)

    def _measure(self, entries: list[Entry], upto: int) -> None:
        start = entries[0].rows
        self._hold(more_to_come=start == 0)
        self._on_stage(f"Racing {len(entries)} on rows {start + 1}-{upto} of {len(self.validation)}", self)
        # The longest loops start first: the shorter ones then find their calls in the ledger.
        ordered = sorted(entries, key=lambda entry: -entry.rank[0])
        table = self.evaluator.table([self.programs[entry.key] for entry in ordered], self.validation[start:upto])
        if not self.outcomes[PLAIN]:
            prices = [getattr(getattr(lm, "metered", None), "price", None) for lm in self._models()]
            self.in_dollars = all(prices) and any(item.usd for item in table[0])
        for entry, outcomes in zip(ordered, table, strict=True):
            self.outcomes.setdefault(entry.key, []).extend(outcomes)
            entry.scores += [item.score for item in outcomes]
            entry.costs += [item.usd or 0.0 if self.in_dollars else item.tokens for item in outcomes]

    def _models(self) -> list[Any]:
        return [self.workshop.plain.lm_for(role) for role in ("draft", "feedback", "optimizer", "verifier")]

    def _rule_out(self, entry: Entry) -> str | None:
        outcomes, limit = self.outcomes[entry.key], self.space.spec.max_tokens_per_query
        if limit is not None and fmean(tokens := [item.tokens for item in outcomes]) > limit:
            # The mean on all rows decides, so a near miss on a few is measured further first.
            doubt = 2 * pstdev(tokens) * math.sqrt(1 / len(tokens) - 1 / len(self.validation))
            if fmean(tokens) - doubt <= limit and len(tokens) < len(self.validation):
                self._measure([entry], min(math.ceil(entry.rows * 1.5), len(self.validation)))
                return self._rule_out(entry)
            return OVER_LIMIT
        return None if self._allowance.can_test(outcomes, self.outcomes[PLAIN]) else TOO_DEAR

    def table(self, winner: Candidate) -> list[dict[str, Any]]:
        """Every measured candidate, with its score and cost on the validation rows that it ran."""
        return [
            entry.key.as_dict()
            | {"rows": entry.rows, "score": fmean(entry.scores)}
            | costs(self.outcomes[entry.key])
            | {"status": "winner" if entry.key == winner else entry.dropped or "finalist"}
            for entry in self.race.entries
            if entry.rows
        ]


def _taught(program: Program) -> Any:
    return [(item.signature.instructions, [dict(demo.items()) for demo in item.demos]) for item in program.predictors()]


def _spread(family: list[Candidate], count: int, seed: int) -> list[Candidate]:
    """Some of a family: its first-listed settings at each iteration count, and others at random."""
    first = family[0]
    usual = [
        item
        for item in family
        if "iterations" in dict(item.settings) and item.with_iterations(0) == first.with_iterations(0)
    ]
    return list(dict.fromkeys([*usual, *random.Random(seed).sample(family, min(count, len(family)))]))


def _in_batches(families: list[list[Candidate]], split: bool) -> Iterator[list[Candidate]]:
    """Under a budget, loops enter a few at a time: those that the check steers, which are cheaper, first."""
    for family in families:
        if not split:
            yield family
            continue
        order = ("check", "verifier", "none", "model", "both")
        for kind in (None, *order):
            if batch := [item for item in family if item.get("critic", item.get("gate")) == kind]:
                yield batch
