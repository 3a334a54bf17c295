"""Before any call: what a compile will likely spend, the most that it can, and the least that is worth giving it."""

import functools
import math
from dataclasses import replace
from statistics import fmean
from typing import Any

from burnish.analysis.proof import FEWEST_ROWS
from burnish.analysis.rivals import MOST_SAMPLES
from burnish.evals.data.rows import inputs_of
from burnish.evals.data.splits import identity
from burnish.evals.evaluator import blame
from burnish.models.prices import most_input_tokens
from burnish.models.spend import UNLIMITED, Spend
from burnish.optimizers.allowance import LEAST_TEST_ROWS
from burnish.optimizers.cascades import MOST_STAGES
from burnish.optimizers.goal import MOST_ROWS, Goal
from burnish.optimizers.race import FIRST_ROWS
from burnish.optimizers.search import BASELINE_TEST_ROWS
from burnish.optimizers.teaching import MOST_TAUGHT_ROWS
from burnish.optimizers.tuners import TUNERS
from burnish.programs.dry_run import first_sent
from burnish.programs.methods import Classifier
from burnish.programs.program import Program
from burnish.programs.query import given_inputs
from burnish.run.deployed import baseline_of
from burnish.runtime.client.room import FIRST_CAP
from burnish.runtime.errors import InputError
from burnish.runtime.messages import Request, estimate_tokens, text_of
from burnish.runtime.prompts import Step, as_text, build_request
from burnish.task.connected import ConnectedTask
from burnish.task.judge import criteria_of, rater_of

_CARRIED = 2  # a reply that is read back may be this many times as many tokens, in another model's tokenizer
_FREE_REPLY = 15  # the tokens that a reply which no schema holds usually has, beyond its answer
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


def _row_calls(connected: ConnectedTask, program: Program, inputs: list[dict[str, Any]]) -> float:
    """The most calls for one row under a program, those for the check's questions and the judge included."""
    if program.parts():
        return sum(_row_calls(connected, part, inputs) for part in program.parts())
    calls, loaded = program.most_calls(inputs), connected.loaded
    for_each_draft = program.count_questions()
    if loaded.metric_spec.calls_judge:
        rater = rater_of(loaded.task, connected.lms["judge"])
        for_each_draft += sum(rater.most_calls().values()) if isinstance(rater, Program) else 1
    # A loop that drafts anew in each round gives other final answers at fewer rounds.
    return sum(calls.values()) + calls["draft"] - (calls["draft"] > 0) + for_each_draft * (sum(calls.values()) + 1)


def _longest_request(program: Program) -> float:
    """In tokens, apart from the row: every role's prompt, and all the drafts and feedback that a loop carries."""
    prompts, rounds = program.prompts(), program.most_calls().get("refine") or 1
    told = sum(most_input_tokens(build_request(prompts, Step(role, {}))) for role in prompts)
    replies = sum(_CARRIED * (prompt.max_tokens or FIRST_CAP) + 500 for prompt in prompts.values())
    return told + rounds * replies + program.most_carried_bytes()


def most_spend(connected: ConnectedTask) -> Spend:
    """An upper bound: every trial on every row, and each call as dear as any can be, at a token for every byte.

    A wrapped module makes as many calls as it likes, so there only the budget bounds it.
    """
    loaded, space, splits = connected.loaded, connected.loaded.space, connected.loaded.splits
    if connected.plain.module is not None:
        return loaded.cap
    rows = [row for part in splits.named().values() for row in part]
    inputs, validation, test = list(map(inputs_of, rows)), len(splits.validation), len(splits.test)
    longest = {item.with_iterations(0): item for item in sorted(space.untuned(), key=lambda item: item.iterations)}
    *tried, baseline = (
        connected.factory.build(it) for it in (*filter(space.roles, longest.values()), baseline_of(connected))
    )
    each = max(_row_calls(connected, program, inputs) for program in tried)
    calls = each * validation * min(len(space), space.most_trials) + _row_calls(connected, baseline, inputs) * len(rows)
    calls += each * test * (MOST_STAGES + MOST_SAMPLES + 1)  # the winner, plain samples, and the critic alone
    calls += each * sum(TUNERS[str(it.optimizer)].most_calls(len(splits.train), validation) for it in space.tuned())

    judge = rater_of(loaded.task, connected.lms["judge"])
    leaves = [leaf for it in (*tried, baseline, judge) if isinstance(it, Program) for leaf in it.leaves()]
    cap = max(prompt.max_tokens or FIRST_CAP for leaf in leaves for prompt in leaf.prompts().values())
    row = max(len(str([str(value) for value in row.values()]).encode("utf-8", "replace")) for row in rows)
    demos = max((item.shots or _USUAL_DEMOS for item in space.tuned()), default=0)
    own_turns = len(ascii(loaded.prompt.query)) if loaded.prompt else 0
    read = max(map(_longest_request, leaves)) + len(loaded.criteria) + _PROPOSAL_BYTES
    read += (1 + demos) * (row + own_turns + _CARRIED * cap)
    dearest = functools.reduce(Spend.most, (_call(lm, read, cap, at_most=True) for lm in connected.named.values()))
    return (dearest * min(calls * loaded.task.repeats, loaded.cap.calls)).least(loaded.cap)


def _first_requests(connected: ConnectedTask) -> tuple[list[Request], float]:
    """Some rows' first requests, and their mean length in tokens."""
    sampled = 50 if connected.plain.module is None else 3  # a module may do slow work before its first call
    requests = [first_request(connected, row) for row in connected.loaded.splits.validation[:sampled]]
    return requests, sum(estimate_tokens(text_of(turn)) + 4 for it in requests for turn in it.messages) / len(requests)


def likely_spend(connected: ConnectedTask) -> Spend:
    """What a compile usually spends with no cap. The factors were set by searches on simulated models."""
    loaded, space, splits = connected.loaded, connected.loaded.space, connected.loaded.splits
    validation, test = Goal(len(splits.validation), margin=loaded.task.margin or 0).rows, len(splits.test)
    entrants = sum(map(bool, map(space.roles, space.opening()))) + len(space.tuned()) + len(space.recast())
    tested = math.sqrt(min(test, BASELINE_TEST_ROWS) * min(test, MOST_ROWS))  # between a kept baseline's and a winner's
    calls = (validation + 2 * entrants * math.sqrt(validation) + 2.5 * tested) * loaded.task.repeats
    if loaded.by_reference and Classifier.method in space.programs:
        calls += min(len(splits.train), MOST_TAUGHT_ROWS)

    (requests, read), sample = _first_requests(connected), splits.validation[:50]
    row, given = (
        fmean(estimate_tokens(as_text(list(map(str, part(it).values())))) for it in sample)
        for part in (dict, inputs_of)
    )
    written = min(row - given + (5 if requests[0].schema else _FREE_REPLY), requests[0].cap or FIRST_CAP)
    task, own_calls = connected.lms["task"], (validation + tested) * loaded.task.repeats
    longer = read + 10 + (2 * row if space.tuners else 0)  # some candidates have feedback, and some have demos
    others = [connected.named[name] for name in loaded.task.alternatives]
    models = others if others and loaded.task.margin else [task, *others]  # a saving comes from the others
    each = sum((_call(lm, longer, written) for lm in models), Spend()) * (1 / len(models))
    spend = _call(task, read, written) * own_calls + each * (calls - own_calls)
    if loaded.metric_spec.calls_judge:  # it rates an answer once, however many candidates give it
        rating = _call(connected.lms["judge"], given + written + estimate_tokens(loaded.criteria) + 60, 5)
        spend += rating * ((calls + own_calls) / 2.5)
    return spend * len(connected.plain.predictors())


def least_budget(connected: ConnectedTask) -> Spend:
    """Enough to try a two-call program on the first rows and to test it, if replies are short.

    If every reply runs to its cap, it is still enough to measure the baseline.
    """
    splits = connected.loaded.splits
    requests, read = _first_requests(connected)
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
    elif test < 30 and not loaded.task.margin:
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
