"""A compile's last finding: why its verdict is what it is, and what to do next, by the first rule that applies."""

import math
from collections.abc import Iterator

from burnish.analysis.findings import bad_replies
from burnish.evals.statistics import FEWEST_GROUPS, widest_interval
from burnish.evals.verdict import Cost
from burnish.optimizers.limits import OVER_LIMIT, TOO_DEAR, TOO_SLOW
from burnish.run.result import CONCLUSION, Finding, LoopDiagnosis, RunResult

FEW_ROWS = 30  # on fewer test rows than this, only a very large gain can show
TELLING_GAIN = 0.1  # "no gain" is said only where the interval rules out one of this size
_KEEP = "keep the baseline"
_LIMITS = {OVER_LIMIT: "search.max_tokens_per_query", TOO_SLOW: "search.max_seconds", TOO_DEAR: "the budget"}

Advice = Iterator[tuple[str, str]]  # what was found, and the cure


def _cost(result: RunResult, item: Cost) -> float:
    return (item.usd_per_query or 0) if result.cost_objective == "usd" else item.tokens_per_query


def _take_winner(result: RunResult) -> str:
    kind = result.format_for(result.winner.id)
    if kind not in ("python", "dspy"):  # the exports that hold a whole program
        return "run the winner with burnish.load, since no export can hold its code"
    return "export the winner" if kind == "python" else f"export the winner with --format {kind}"


def _barred(result: RunResult) -> Advice:
    """A limit, and not the scores, kept a better candidate out."""
    level = max(result.winner.score, result.test.baseline)
    ruled_out = [item for item in result.candidates if item.status in _LIMITS]
    barred = [item for item in ruled_out if widest_interval(item.score, item.rows)[0] > level]
    if result.margin:  # a cheaper one need only have kept up
        level -= result.margin
        barred = [it for it in ruled_out if it.score > level and _cost(result, it) < _cost(result, result.winner)]
    if barred:
        best = max(barred, key=lambda item: (item.score, -item.tokens_per_query))
        what = f"{best.id} scored {best.score:.0%} on {best.rows} validation rows"
        yield (
            f"{what}, but at {best.tokens_per_query:.0f} tokens a query it is {best.status}",
            f"raise {_LIMITS[best.status]} to let it compete",
        )


def _against_margin(result: RunResult, margin: float) -> Advice:
    test, verdict = result.test, result.verdict
    if verdict == "improved" and (test.cost_ratio or 0) >= 1:
        yield "The winner is better on unseen rows, but no cheaper", f"if the gain is worth it, {_take_winner(result)}"
    if result.passed:
        yield "The saving held on unseen rows", _take_winner(result)
    if result.short_of_budget:
        return
    if verdict == "inconclusive" and test.interval[0] > -margin:
        yield "On the test rows the winner was no cheaper", _KEEP
    if verdict == "inconclusive" and test.difference > -margin and test.rows_to_settle:
        yield "The winner may be within the margin", f"about {test.rows_to_settle:,} test rows would settle it"
    if verdict != "baseline_kept":
        yield "The winner fell further behind than the margin allows", f"{_KEEP}, or widen the margin"
    yield from _barred(result)
    if all(_cost(result, item) >= _cost(result, result.winner) for item in result.candidates):
        prices = "" if result.cost_objective == "usd" else ", and give each model a price"
        yield "Nothing that was tried costs less than the baseline", f"name models under models.alternatives{prices}"
    yield "Nothing cheaper was likely to pass", f"{_KEEP}, add rows, widen the margin, or name other models"


def _simpler_ways(result: RunResult) -> Advice:
    alone, sampling, test = result.critic_alone, result.sampling, result.test
    if alone and (alone.winner_lead_interval[1] < 0 or (result.passed and alone.winner_lead <= 0)):
        what = f"{alone.model} alone scores {alone.score:.0%} at {alone.tokens_per_query:.0f} tokens a query"
        yield f"{what}, against the winner's {test.winner:.0%}", "try it as the task model"
    # Sampling got nearly all of the winner's gain, and cannot be told from it.
    if (
        result.passed
        and sampling
        and sampling.winner_lead <= test.difference / 5
        and sampling.winner_lead_interval[0] <= 0
    ):
        figures = f"{sampling.score:.0%} at {sampling.tokens_per_query:.0f} tokens a query"
        yield (
            f"The gain is real, but plain sampling did about as well ({figures})",
            f"consider it, with samples: [{sampling.samples}]",
        )


def _inconclusive(result: RunResult) -> Advice:
    test = result.test
    if test.cost_ratio is not None and test.cost_ratio < 0.8:
        yield (
            f"The winner showed no sure gain, but costs {test.cost_ratio:.0%} of what the baseline does",
            "to prove that it is as good, say how much worse it may be, such as margin: 0.02",
        )
    if test.difference > 0 and test.rows_to_settle:
        if test.groups:  # more rows of the same groups would settle nothing
            groups = max(FEWEST_GROUPS, math.ceil(test.groups * test.rows_to_settle / test.n))
            yield "The gain could be luck", f"test rows from about {groups:,} groups would settle it, not {test.groups}"
        yield "The gain could be luck", f"about {test.rows_to_settle:,} test rows would settle it"
    if test.n < FEW_ROWS or test.interval[1] > TELLING_GAIN:
        gain = f"a gain, which may be as large as {100 * test.interval[1]:.0f} points"
        yield (
            f"{test.rows} are too few to tell whether there is {gain}",
            f"add {'groups' if test.groups else 'test rows'}",
        )
    yield "The winner showed no gain on unseen rows", _KEEP


def _loop_faults(loop: LoopDiagnosis) -> Iterator[tuple[int, int, str, str]]:
    """A loop's faults: how grave the kind is, how often it was seen, what it is, and the cure."""
    judge = loop.judge
    who = judge.who if judge else "critic"
    fixed, broken = loop.fixed, loop.broken
    if broken <= fixed:  # a loop may break drafts, and yet return an earlier one
        fixed, broken = sum(item.fixed for item in loop.rounds), sum(item.broken for item in loop.rounds)
    cure = "mend the check" if who == "check" else "use a stronger critic, or a check"
    for role, counts in loop.problems.items():
        share, finding = bad_replies(counts, "its", role)
        if role != "draft" and share > 0.5 and (lost := round(share * counts["calls"])) > 2:
            yield 3, lost, f"{loop.candidate} had no fair trial, as {finding.what}", finding.cure
    if broken > fixed:
        what = f"Refining broke more answers than it fixed ({broken} against {fixed})"
        if judge and judge.false_alarms:
            what += f", as the {who} faulted {judge.false_alarms} of {judge.right} right answers"
        yield 1, broken - fixed, what, cure
    elif loop.lost_to_ties >= 2 and loop.lost_to_ties > loop.fixed:
        what = f"Rewriting fixed {loop.lost_to_ties} of {loop.n} rows, but the {who} scored those rewrites no higher"
        yield 2, loop.lost_to_ties, f"{what} than the first drafts, which were kept", cure
    if judge and judge.wrong >= 3 and (missed := judge.wrong - judge.caught) > judge.wrong / 2:
        cure = "make it stricter" if who == "check" else "use a stronger one, or a check"
        yield 0, missed, f"The {who} passed {missed} of {judge.wrong} wrong answers", cure


def _nothing_won(result: RunResult) -> Advice:
    loops, test = result.diagnosis.loops, result.test
    if faults := [fault for loop in loops for fault in _loop_faults(loop)]:
        yield max(faults)[2:]
    yield from _barred(result)
    if not test.baseline and not any(item.score for item in result.candidates):
        cure = "read some answers in the report beside their labels, and mend the instruction, the metric or the model"
        yield "No program scored on any row", cure
    if test.n < FEW_ROWS:
        rows = f"{result.winner.rows} validation and {test.n} test rows"
        yield f"{rows} are too few to tell whether anything beats the baseline", "add rows, 50 or more of each"
    if test.baseline >= 0.95:
        yield "The baseline already gets nearly every row right", "keep it, or try a smaller model"
    for critic in (item for item in result.diagnosis.critics if not item.could_gain):
        yield critic.describe(), "mend the check" if critic.who == "check" else "use a stronger critic, or a check"
    if not loops:
        yield "Nothing that was tried beat the baseline", "keep it, or widen the search"
    best = max(loops, key=lambda loop: (loop.fixed - loop.broken) / loop.n)
    found = f"Refining fixed {best.fixed} of {best.n} rows and broke {best.broken}, too little to pay its way"
    if any(loop.judge and loop.judge.who == "check" for loop in loops):
        yield found, f"{_KEEP}, make the check's message say what to change, or try a stronger model"
    yield found, f"{_KEEP}, or try a check that names the fault"


def _advice(result: RunResult) -> Advice:
    if result.voided_by:
        yield "The winner's score does not count", _KEEP
    if result.margin:
        yield from _against_margin(result, result.margin)
    yield from _simpler_ways(result)
    if result.passed:
        yield "The gain held on unseen rows", _take_winner(result)
    if result.verdict == "worse":
        yield "The winner's lead on validation was luck", f"{_KEEP}, and add rows"
    if result.short_of_budget:
        yield from _barred(result)
        yield "The budget ended the run early", "raise it, and run the same command again; finished calls are kept"
    yield from _inconclusive(result) if result.verdict == "inconclusive" else _nothing_won(result)


def conclusion(result: RunResult) -> Finding:
    return Finding(CONCLUSION, *next(_advice(result)))
