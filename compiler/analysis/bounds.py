"""Before any call: the most that a compile can spend, and the least that is worth giving it."""

import functools
import math
from collections import Counter
from dataclasses import replace
from typing import Any

from burnish.analysis.proof import FEWEST_ROWS
from burnish.analysis.rivals import MOST_SAMPLES, critic_answering
from burnish.evals.data.rows import inputs_of
from burnish.evals.data.splits import identity
from burnish.evals.evaluator import blame
from burnish.models.prices import most_input_tokens
from burnish.models.spend import UNLIMITED, Spend
from burnish.optimizers.allowance import LEAST_TEST_ROWS
from burnish.optimizers.candidate import PLAIN, Candidate
from burnish.optimizers.cascades import MOST_STAGES
from burnish.optimizers.race import FIRST_ROWS
from burnish.optimizers.tuners import TUNERS
from burnish.programs.dry_run import first_sent
from burnish.programs.program import Program
from burnish.programs.query import given_inputs
from burnish.run.deployed import baseline_of
from burnish.runtime.client.room import FIRST_CAP
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Request, estimate_tokens, text_of
from burnish.runtime.prompts import Step, build_request
from burnish.task.connected import ConnectedTask
from burnish.task.judge import criteria_of, rater_of

_CARRIED = 2  # a reply that is read back may be this many times as many tokens, in another model's tokenizer
_USUAL_DEMOS = 8  # the most that a teleprompter adds when it is given no count
_PROPOSAL_BYTES = 1000  # the longest instruction that a teleprompter may add


def first_request(connected: ConnectedTask, row: Any) -> Request:
    """A module writes its own, so it is run as far as its first call. If it makes none, there are no messages."""
    plain = connected.plain
    ours = build_request(plain.prompts(), Step("draft", inputs_of(row)))
    if plain.module is None:
        return ours
    try:
        sent = first_sent(plain, plain.module, given_inputs(plain.signature, row.inputs().toDict()))
    except (Exception, SystemExit) as error:
        raise blame(error, row, "module") from error
    return sent or replace(ours, messages=[])


def _call(lm: Any, read: float, written: float, *, at_most: bool = False) -> Spend:
    price = lm.metered.price
    return Spend(1, read + written, (price.at_most if at_most else price.of)(read, written) if price else 0.0)


class _Bound:
    def __init__(self, connected: ConnectedTask) -> None:
        self.connected, self.splits = connected, connected.loaded.splits
        self.rows = [row for rows in self.splits.named().values() for row in rows]
        self.row_bytes = max(
            len(str([str(value) for value in row.values()]).encode("utf-8", "replace")) for row in self.rows
        )
        self.inputs = [inputs_of(row) for row in self.rows]
        self.reply = max(connected.lms["task"].kwargs["max_tokens"] or FIRST_CAP, 256)
        self._dearest_call = Spend()

    def _call(self, lm: Any, read: float, written: float) -> Spend:
        """Any of the task's alternatives may play the role."""
        others = [self.connected.named[name] for name in self.connected.loaded.task.alternatives]
        cost = functools.reduce(Spend.most, (_call(item, read, written, at_most=True) for item in (lm, *others)))
        self._dearest_call = self._dearest_call.most(cost)
        return cost

    def query(self, program: Program, demos: int = 0) -> Spend:
        """The most that one row can cost under a program, the judge's calls included."""
        if program.parts():
            return sum(map(self.query, program.parts()), Spend())
        prompts, calls = program.prompts(), program.most_calls(self.inputs)
        if questions := program.count_questions():
            calls["verifier"] = questions * (calls["draft"] + calls.get("refine", 0) + 1)
        caps = {role: prompt.max_tokens or FIRST_CAP for role, prompt in prompts.items()}
        rounds = calls.get("refine", 0) or 1
        carried = _CARRIED * rounds * sum(caps.values()) + 500 * rounds  # drafts, feedback, and a check's messages
        carried += program.most_carried_bytes()
        own_turns = len(ascii(prompts["draft"].template.query)) if prompts["draft"].template else 0
        taught = (_PROPOSAL_BYTES + demos * (self.row_bytes + own_turns + _CARRIED * self.reply)) if demos else 0
        lead = most_input_tokens(build_request(prompts, Step("draft", {}))) + taught + self.row_bytes
        total = Spend()
        for role, count in (+Counter(calls)).items():  # a program that makes no call has no model
            own = (
                0
                if role == "draft" or role not in prompts
                else most_input_tokens(build_request(prompts, Step(role, {})))
            )
            read = lead + own + (carried if len(prompts) > 1 else 0)
            total += self._call(program.lm_for(role), read, caps.get(role, caps["draft"])) * count
        if self.connected.loaded.metric_spec.calls_judge:
            total += self._rating(lead + _CARRIED * self.reply) * (max(calls["draft"], 1) + calls.get("refine", 0))
        return total

    def _rating(self, shown: float) -> Spend:
        """One rating of an input and an answer that are `shown` tokens long."""
        loaded, judge = self.connected.loaded, self.connected.lms["judge"]
        if (rater := rater_of(loaded.task, judge)) is judge:
            return self._call(judge, shown + len(loaded.criteria) + 300, judge.kwargs["max_tokens"] or 256)
        prompts, calls = rater.prompts(), sum(rater.most_calls().values())
        told = sum(most_input_tokens(build_request(prompts, Step(role, {}))) for role in prompts)
        cap = max(prompt.max_tokens or FIRST_CAP for prompt in prompts.values())
        return self._call(judge, shown + told + rater.most_carried_bytes() + _CARRIED * cap * (calls - 1), cap) * calls

    def family(self, candidate: Candidate, demos: int = 0) -> Spend:
        """One row under a loop at every iteration count: the longest, and the final answers of the shorter ones."""
        space, counts = self.connected.loaded.space, [0]
        if candidate.method.refines:
            counts = sorted({item.iterations for item in space.programs[candidate.program]})
        longest = self.connected.factory.build(candidate.with_iterations(counts[-1]))
        redrafts = len(counts) > 1 and longest.most_calls(self.inputs)["draft"] > 1
        return self.query(longest, demos) * (1.5 if redrafts else 1)

    def total(self) -> Spend:
        connected, space = self.connected, self.connected.loaded.space
        validation, tunings = len(self.splits.validation), space.tuned()
        demos = max((item.shots or _USUAL_DEMOS for item in tunings), default=0)
        families = dict.fromkeys(item.with_iterations(0) for item in space.untuned())
        dearest = functools.reduce(Spend.most, (self.family(item, demos) for item in families))
        total = dearest * (validation * min(len(space), space.most_trials))
        if not (tunings or space.models):
            total = total.least(sum(map(self.family, families), Spend()) * validation)
        helper = self._call(connected.lms["optimizer"], 4000 + 10 * (self.row_bytes + _CARRIED * self.reply), 1024)
        learning = sum(TUNERS[str(item.optimizer)].most_calls(len(self.splits.train), validation) for item in tunings)
        total += self.query(connected.plain, demos).most(helper) * learning
        alone = self.query(critic_answering(connected) or connected.plain)
        tested = dearest * (MOST_STAGES if space.has_cascades else 1)
        total += (tested + self.query(connected.plain) * MOST_SAMPLES + alone) * len(self.splits.test)
        if (baseline := baseline_of(connected)) != PLAIN:
            total += self.query(connected.factory.build(baseline)) * (validation + len(self.splits.test))
        total, calls = total * self.connected.loaded.task.repeats, self.connected.loaded.cap.calls
        return total if math.isinf(calls) else total.least(self._dearest_call * calls)


def most_spend(connected: ConnectedTask) -> Spend:
    """An upper bound: every candidate on every row, every reply at its cap, a token for every byte.

    A wrapped module makes as many calls as it likes, so there only the budget bounds it.
    """
    wrapped = connected.plain.module is not None
    return (UNLIMITED if wrapped else _Bound(connected).total()).least(connected.loaded.cap)


def least_budget(connected: ConnectedTask) -> Spend:
    """Enough to try a two-call program on the first rows and to test it, if replies are short.

    If every reply runs to its cap, it is still enough to measure the plain program.
    """
    splits = connected.loaded.splits
    sampled = 50 if connected.plain.module is None else 3  # a module may do slow work before its first call
    requests = [first_request(connected, row) for row in splits.validation[:sampled]]
    read = sum(estimate_tokens(text_of(message)) + 4 for item in requests for message in item.messages) / len(requests)
    cap = requests[0].cap or FIRST_CAP
    written = min(cap, 30)
    calls = (3 * FIRST_ROWS + 3 * min(len(splits.test), LEAST_TEST_ROWS)) * connected.loaded.task.repeats
    sure = (FIRST_ROWS + FEWEST_ROWS) * connected.loaded.task.repeats
    task, judge = connected.lms["task"], connected.lms["judge"]
    usual, longest = _call(task, read, written), _call(task, read, cap)
    last = _call(task, max(map(most_input_tokens, requests)), cap + 1, at_most=True)
    if connected.loaded.metric_spec.calls_judge:
        read += estimate_tokens(criteria_of(connected.loaded.task) or "") + 60
        usual, longest = usual + _call(judge, read + written, 5), longest + _call(judge, read + cap, 5)
        last = last.most(_call(judge, 4 * (read + written) + 100, judge.kwargs["max_tokens"] or 256, at_most=True))
    least = (usual * calls).most(longest * sure) + Spend(0, last.tokens, last.usd)
    return Spend(least.calls, math.ceil(least.tokens), math.ceil(least.usd * 1e4) / 1e4)


def require_enough(connected: ConnectedTask) -> None:
    """Refuse rows or a budget too small to give a verdict, and warn where only a large gain could show."""
    loaded = connected.loaded
    test, validation = (len(set(map(identity, rows))) for rows in (loaded.splits.test, loaded.splits.validation))
    if test < 2 or validation < 2:
        raise InputError(
            f"{loaded.task.where('data')} has too few rows: "
            f"{validation} distinct to choose on, and {test} to test on. "
            "Give at least 15 rows in all; 150 or more make for a useful verdict."
        )
    if test < 6:
        loaded.warn(f"With {test} test rows, too few to conclude anything, the verdict cannot be `improved`. Add rows.")
    elif test < 30:
        loaded.warn(
            f"{test} test rows are too few to show a gain under {math.ceil(600 / test)} points. "
            "Add rows for a finer verdict."
        )
    if loaded.cap == UNLIMITED:
        return
    least = least_budget(connected)
    for name in least.over(loaded.cap):
        raise InputError(
            f"{loaded.task.where('budget', name)} is {getattr(loaded.cap, name):.10g}, "
            f"too small to reach a verdict. The minimum is {getattr(least, name):.10g}."
        )
