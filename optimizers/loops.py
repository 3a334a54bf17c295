"""Which loops are worth their tokens: those whose critic could gain, at one round more than the last that helped."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from burnish.optimizers.candidate import Candidate
from burnish.optimizers.factory import ProgramFactory
from burnish.optimizers.limits import OVER_LIMIT, TOO_DEAR, TOO_SLOW
from burnish.optimizers.race import Contender
from burnish.optimizers.space import Space
from burnish.optimizers.tuners.tuner import Training

TELLING_MISSES = 5  # a critic that passes so many wrong drafts, and catches none, is blind
FALSE_ALARMS_A_CATCH = 3  # a rewrite mends a wrong draft about this many times as often as it spoils a right one


@dataclass(frozen=True)
class CriticRecord:
    """How the check, the critic or the verifier judged a plain call's drafts. `models` are as a candidate's."""

    who: str
    models: dict[str, str]
    wrong: int
    caught: int
    right: int
    false_alarms: int

    @property
    def could_gain(self) -> bool:
        """A loop changes only the drafts that are faulted. One more catch is imagined, since the drafts are few."""
        is_blind = not self.caught and self.wrong >= TELLING_MISSES
        return not is_blind and FALSE_ALARMS_A_CATCH * (self.caught + 1) > self.false_alarms

    def describe(self) -> str:
        model = f", on {self.models['task']}," if "task" in self.models else ""
        return (
            f"The {self.who}{model} caught {self.caught} of {self.wrong} wrong drafts and faulted "
            f"{self.false_alarms} of {self.right} right ones"
        )


def _untuned(loop: Candidate, iterations: int) -> Candidate:
    return replace(loop, optimizer=None, shots=None).with_iterations(iterations)


class Loops:
    """`raced` has every contender so far, by its candidate. `critics` has what `measure_critic` found."""

    def __init__(
        self, space: Space, factory: ProgramFactory, training: Training, raced: Mapping[Candidate, Contender]
    ) -> None:
        self._space, self._factory, self._training, self._raced = space, factory, training, raced
        self.critics: dict[object, CriticRecord] = {}

    def measure_critic(self, loop: Candidate, rows: int) -> None:
        """Have a loop's critic judge the plain call's drafts. The ledger has those, and keeps what it says."""
        who = self._critic_of(loop)
        if who is None or (who, loop.models) in self.critics or self._space.is_listed(loop):
            return
        program = self._factory.build(_untuned(loop, 0))
        [drafts] = self._training.evaluator.table([program], self._training.validation[:rows])
        # Whether each draft was right, and whether it passed. A critic that gave no verdict faults the draft.
        said = Counter((it.score == 1, bool(it.trajectory.rounds[0].passed)) for it in drafts if it.trajectory)
        caught, missed = said[False, False], said[False, True]
        alarms, passed = said[True, False], said[True, True]
        record = CriticRecord(who, dict(loop.models), caught + missed, caught, alarms + passed, alarms)
        self.critics[who, loop.models] = record

    def _critic_of(self, candidate: Candidate) -> str | None:
        return self._factory.build(_untuned(candidate, 0)).judged_by() if candidate.method.refines else None

    def allows(self, candidate: Candidate) -> bool:
        """Whether it could pay. What the user listed is tried all the same."""
        if not candidate.method.refines or self._space.is_listed(candidate):
            return True
        record = self.critics.get((self._critic_of(candidate), candidate.models))
        if record and not record.could_gain and not self._space.is_listed(candidate.with_iterations(1)):
            return False
        if self._is_beyond_budget(candidate):
            return False
        return candidate.iterations <= 1 or "iterations" in self._space.spec.listed() or self._has_earned(candidate)

    def _is_beyond_budget(self, loop: Candidate) -> bool:
        """Whether one round of a loop on the same models, with no more roles, has proved too dear to test."""
        dear = (item for item, contender in self._raced.items() if contender.dropped == TOO_DEAR)
        least = (item for item in dear if item.iterations == 1 and item.models == loop.models and not item.optimizer)
        return any(len(self._space.roles(item)) <= len(self._space.roles(loop)) for item in least)

    def longer(self) -> list[Candidate]:
        """One round more for each loop that has earned it, and is still in the race unless none has helped."""
        counts, any_helped = self._space.choices.get("iterations", ()), self._any_helped()
        loops = [
            item.with_iterations(item.iterations + 1)
            for item, contender in self._raced.items()
            if item.method.refines and not (item.optimizer or item.name) and (contender.is_racing or not any_helped)
        ]
        return [item for item in loops if item.iterations in counts and self._has_earned(item)]

    def _has_earned(self, loop: Candidate) -> bool:
        """Whether the round before its last helped. Where none has, a first that changed nothing gets a second."""
        shorter = _untuned(loop, loop.iterations - 1)
        if shorter in self._raced and self._raced[shorter].dropped in (OVER_LIMIT, TOO_SLOW, TOO_DEAR):
            return False  # a round more only costs more
        gain = self._last_rounds_gain(shorter)
        return gain > 0 or (gain == 0 and loop.iterations == 2 and not self._any_helped())

    def has_helped(self, program: str) -> bool:
        """Whether some candidate of this program is ahead of its model's plain call."""
        return any(self._lead(item, item.plain_call()) > 0 for item in self._raced if item.program == program)

    def _last_rounds_gain(self, loop: Candidate) -> float:
        return self._lead(loop, loop.with_iterations(loop.iterations - 1) if loop.iterations > 1 else loop.plain_call())

    def _lead(self, candidate: Candidate, other: Candidate) -> float:
        """Negative, too, where either has not run."""
        ours, theirs = self._raced.get(candidate), self._raced.get(other)
        return ours.lead_over(theirs) if ours and theirs and ours.rows and theirs.rows else -1.0

    def _any_helped(self) -> bool:
        return any(self._last_rounds_gain(item) > 0 for item in self._raced if item.iterations == 1)
