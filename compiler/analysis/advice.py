"""One sentence on what to do next. Each rule reads the run's own findings, and the gravest that applies is given."""

import math
from collections.abc import Iterator

from burnish.evals.diagnosis.breakdown import LostClass
from burnish.evals.statistics import FEWEST_GROUPS, widest_interval
from burnish.evals.verdict import Cost
from burnish.optimizers.limits import OVER_LIMIT, TOO_DEAR
from burnish.run.result import LoopDiagnosis, RunResult

FEW_ROWS = 30  # on fewer test rows than this, only a very large gain can show
TELLING_GAIN = 0.1  # "no gain" is said only where the interval rules out one of this size

# What may be wrong with a reply, to follow "replies".
CURES = {
    "cut_off": "were cut off at the token cap. Raise that model's max_tokens",
    "unparseable": "could not be read. Simplify the outputs, add demos, or use a stronger model",
    "empty": "were empty. See that the model answers this prompt at all, and that max_tokens leaves it room",
    "thinking": "spent the token cap before answering. Raise that model's max_tokens",
    "overflow": "did not fit the model's context. Shorten the rows, or use a model with more context",
    "refused": "were refusals. Read them in the report, and reword the instruction",
    "failed": "failed at the server every time. Mend or remove those rows",
}

_RUNNABLE = ("python", "dspy")  # the exports that hold a whole program

Advice = Iterator[str]


def _lost(counts: dict[str, int]) -> tuple[float, str]:
    """The share of one role's replies that something was wrong with, and the commonest such problem."""
    lost = {name: counts.get(name, 0) for name in CURES}
    return sum(lost.values()) / counts.get("calls", 1), max(lost, key=lost.__getitem__)


def _replies_fail(result: RunResult) -> Advice:
    """No program can be judged by replies that never came, nor by ratings that could not be read."""
    found, missed = result.diagnosis, 1 - result.test.winner
    share, worst = _lost(counts := found.problems.get("draft", {}))
    if result.verdict in ("improved", "as_good"):
        is_grave = min(share, missed) > 0.5
    else:  # many rows, or most of those that were missed
        is_grave = min(share, missed) > 0.2 or (missed > 0.05 and share >= missed / 2 and counts[worst] > 1)
    if is_grave:
        yield f"{counts[worst]} of {counts['calls']} replies on the test rows {CURES[worst]}."
    if found.unreadable_ratings > 0.2 * found.ratings:
        yield (
            f"{found.unreadable_ratings} of the judge's {found.ratings} ratings could not be read, so the scores mean "
            "little: raise models.judge.max_tokens, or use a stronger judge."
        )


def _judge_in_doubt(result: RunResult) -> Advice:
    """The search finds whatever a judge rewards, right or wrong."""
    if not result.judge or result.verdict not in ("improved", "as_good"):
        return
    vote = "vote on a sample of the answers (burnish ab RUN --sheet FILE --sample 60)"
    if result.judge.trusted is None:
        yield f"This is only the word of a judge that was never checked: run burnish calibrate, or {vote}."
    if result.judge.trusted is False:
        yield f"The judge is not trusted, so neither is this verdict: mend the judge, or {vote}."


def gravely_lost(result: RunResult) -> LostClass | None:
    """A class that is reason enough to keep the baseline."""
    return next((item for item in result.lost_classes if not item.by_guessing), None)


def _gain_misleads(result: RunResult) -> Advice:
    if lost := gravely_lost(result):
        yield (
            f'The winner finds {lost.winner} of the {lost.support} "{lost.name[:60]}" rows, where the baseline finds '
            f"{lost.baseline}: if that class matters, keep the baseline, and compile again with metric: balanced."
        )
    if result.format_gain and result.verdict == "improved":
        yield (
            f"The gain is {result.format_gain.extent} one of format: say in your prompt what form the answer takes, "
            "and compile again. The winner may then not be needed."
        )


def _cost(result: RunResult, item: Cost) -> float:
    return (item.usd_per_query or 0) if result.cost_objective == "usd" else item.tokens_per_query


def _against_margin(result: RunResult) -> Advice:
    test, verdict = result.test, result.verdict
    if result.margin is None:
        return
    if verdict == "as_good" and test.baseline <= result.margin:
        yield (
            f"The plain program scores only {test.baseline:.0%}, so any program is within the margin: "
            "read some answers in the report, and mend the instruction, the labels or the metric."
        )
    if verdict == "improved" and (test.cost_ratio or 0) >= 1:
        yield f"The winner is better on unseen rows, but no cheaper: if the gain is worth it, {_take_winner(result)}."
    if verdict in ("as_good", "improved"):
        yield f"The saving held on unseen rows: {_take_winner(result)}."
    if result.short_of_budget:
        return
    if verdict == "inconclusive" and test.interval[0] > -result.margin:
        yield f"On the test rows the winner was no cheaper: {_keep(result)}."
    if verdict == "inconclusive" and test.difference > -result.margin and test.rows_to_settle:
        yield f"The winner may be within the margin: about {test.rows_to_settle:,} test rows would settle it."
    if verdict != "baseline_kept":
        yield f"The winner fell further behind than the margin allows: {_keep(result)}, or widen the margin."
    yield from _barred(result)
    if all(_cost(result, item) >= _cost(result, result.winner) for item in result.candidates):
        unpriced = result.cost_objective != "usd"
        cure = "name cheaper models under models.alternatives" + ", and give each model a price" * unpriced
        yield f"Nothing that was tried costs less than the plain program: {cure}."
    yield "Nothing cheaper was likely to pass: keep the baseline, add rows, widen the margin, or name other models."


def _critic_suffices(result: RunResult) -> Advice:
    alone = result.critic_alone
    if alone and (alone.winner_lead_interval[1] < 0 or (result.verdict == "improved" and alone.winner_lead <= 0)):
        yield (
            f"{alone.model} alone scores {alone.score:.0%} at {alone.tokens_per_query:.0f} tokens a query, "
            f"against the winner's {result.test.winner:.0%}: try it as the task model."
        )


def _passed(result: RunResult) -> Advice:
    sampling, test = result.sampling, result.test
    if result.verdict != "improved":
        return
    # Sampling got nearly all of the winner's gain, and cannot be told from it.
    if sampling and sampling.winner_lead <= test.difference / 5 and sampling.winner_lead_interval[0] <= 0:
        yield (
            f"The gain is real, but plain sampling did about as well ({sampling.score:.0%} at "
            f"{sampling.tokens_per_query:.0f} tokens a query): consider it, with samples: [{sampling.samples}]."
        )
    yield f"The gain held on unseen rows: {_take_winner(result)}."


def _take_winner(result: RunResult) -> str:
    kind = result.format_for(result.winner.id)
    if kind not in _RUNNABLE:
        return "run the winner with burnish.load, since no export can hold its code"
    return "export the winner" + f" with --format {kind}" * (kind != "python")


def _keep(result: RunResult) -> str:
    kind = result.format_for(result.baseline)
    how = f" (export --candidate {result.baseline}" + f" --format {kind}" * (kind != "python") + ")"
    return "keep the plain program" + how * (kind in _RUNNABLE)


def _too_little_evidence(result: RunResult) -> Advice:
    test = result.test
    if result.verdict == "worse":
        yield f"Its lead on validation was luck: {_keep(result)}, and add rows."
    if result.short_of_budget:
        yield from _barred(result)
        yield "The budget ended the run early: raise it, and run the same command again. Finished calls are kept."
    if (
        result.verdict == "inconclusive"
        and test.difference <= 0
        and test.cost_ratio is not None
        and test.cost_ratio < 0.8
    ):
        yield (
            f"The winner showed no gain, but costs {test.cost_ratio:.0%} of what the plain program does: to prove that "
            "it is as good, say how much worse it may be, such as margin: 0.02."
        )
    if result.verdict == "inconclusive" and test.difference > 0 and test.rows_to_settle:
        if test.groups:  # more rows of the same groups would settle nothing
            groups = max(FEWEST_GROUPS, math.ceil(test.groups * test.rows_to_settle / test.n))
            yield f"The gain could be luck: test rows from about {groups:,} groups would settle it, not {test.groups}."
        yield f"The gain could be luck: about {test.rows_to_settle:,} test rows would settle it."
    if result.verdict == "inconclusive" and (test.n < FEW_ROWS or test.interval[1] > TELLING_GAIN):
        rows = f"{test.n} test rows" + f" in {test.groups} groups" * bool(test.groups)
        yield (
            f"{rows} are too few to tell whether there is a gain, which may be as large as "
            f"{100 * test.interval[1]:.0f} points: add {'groups' if test.groups else 'test rows'}."
        )
    if result.verdict == "inconclusive":
        yield f"The winner showed no gain on unseen rows: {_keep(result)}."


def _loop_faults(loop: LoopDiagnosis) -> Iterator[tuple[tuple[int, int], str]]:
    """A loop's faults, each with how grave its kind is, and how often it was seen."""
    judge = loop.judge
    who = judge.who if judge else "critic"
    fixed, broken = loop.fixed, loop.broken
    if broken <= fixed:  # a loop may break drafts, and yet return an earlier one
        fixed, broken = sum(item.fixed for item in loop.rounds), sum(item.broken for item in loop.rounds)
    cure = "mend the check" if who == "check" else "use a stronger critic, or a check"
    for role, counts in loop.problems.items():
        share, worst = _lost(counts)
        if role != "draft" and share > 0.5 and counts[worst] > 2:
            lost = f"{counts[worst]} of its {counts['calls']} {role} replies {CURES[worst]}"
            yield (3, counts[worst]), f"{loop.candidate} had no fair trial: {lost}."
    if broken > fixed:
        alarms = f", as the {who} faulted {judge.false_alarms} of {judge.right} right answers" if judge else ""
        why = alarms * bool(judge and judge.false_alarms)
        yield (
            (1, broken - fixed),
            f"Refining broke more answers than it fixed ({broken} against {fixed}){why}: {cure}.",
        )
    elif loop.lost_to_ties >= 2 and loop.lost_to_ties > loop.fixed:
        yield (
            (2, loop.lost_to_ties),
            f"Rewriting fixed {loop.lost_to_ties} of {loop.n} rows, but the {who} scored those rewrites no higher "
            f"than the first drafts, which were kept: {cure}.",
        )
    if judge and judge.wrong >= 3 and (missed := judge.wrong - judge.caught) > judge.wrong / 2:
        cure = "make it stricter" if who == "check" else "use a stronger one, or a check"
        yield (0, missed), f"The {who} passed {missed} of {judge.wrong} wrong answers: {cure}."


def _barred(result: RunResult) -> Advice:
    """A limit, and not the scores, kept a better candidate out."""
    level = max(result.winner.score, result.test.baseline)
    ruled_out = [item for item in result.candidates if item.status in (OVER_LIMIT, TOO_DEAR)]
    barred = [item for item in ruled_out if widest_interval(item.score, item.rows)[0] > level]
    if result.margin:  # a cheaper one need only have kept up
        level -= result.margin
        barred = [it for it in ruled_out if it.score > level and _cost(result, it) < _cost(result, result.winner)]
    if barred:
        best = max(barred, key=lambda item: (item.score, -item.tokens_per_query))
        limit = "search.max_tokens_per_query" if best.status == OVER_LIMIT else "the budget"
        yield (
            f"{best.id} scored {best.score:.0%} on {best.rows} validation rows, but at "
            f"{best.tokens_per_query:.0f} tokens a query it is {best.status}: raise {limit} to let it compete."
        )


def _nothing_won(result: RunResult) -> Advice:
    loops, test = result.diagnosis.loops, result.test
    if faults := [fault for loop in loops for fault in _loop_faults(loop)]:
        yield max(faults)[1]
    yield from _barred(result)
    if not test.baseline and not any(item.score for item in result.candidates):
        yield (
            "No program scored on any row: read some answers in the report beside their labels, "
            "and mend the instruction, the metric or the choice of model."
        )
    if test.n < FEW_ROWS:
        rows = f"{result.winner.rows} validation and {test.n} test rows"
        yield f"{rows} are too few to tell whether anything beats the plain program: add rows, 50 or more of each."
    if test.baseline >= 0.95:
        yield "The plain program already gets nearly every row right: keep it, or try a smaller model."
    if not loops:
        yield "Nothing that was tried beat the plain program: keep it, or widen the search."
    best = max(loops, key=lambda loop: (loop.fixed - loop.broken) / loop.n)
    found = f"Refining fixed {best.fixed} of {best.n} rows and broke {best.broken}, too little to pay its way"
    if any(loop.judge and loop.judge.who == "check" for loop in loops):
        yield f"{found}: keep the plain program, make the check's message say what to change, or try a stronger model."
    yield f"{found}: keep the plain program, or try a check that names the fault."


_RULES = (
    _replies_fail,
    _judge_in_doubt,
    _gain_misleads,
    _against_margin,
    _critic_suffices,
    _passed,
    _too_little_evidence,
    _nothing_won,
)


def advise(result: RunResult) -> str:
    return result.naming_baseline(next(advice for rule in _RULES for advice in rule(result)))
