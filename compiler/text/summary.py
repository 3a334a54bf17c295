"""A result in words for a newcomer: what won, by how much, how sure, at what cost, and what to type next."""

import shlex
from pathlib import Path

from burnish.analysis.advice import gravely_lost
from burnish.evals.verdict import Cost, Summary
from burnish.models.spend import Spent
from burnish.run.result import LoopDiagnosis, RunResult
from burnish.text.breakdown import breakdown_lines
from burnish.text.saving import margin_headline, saving_lines
from burnish.text.tables import span

HEADLINES = {
    "improved": "The winner beats the plain program on unseen rows.",
    "inconclusive": "The winner could not be told from the plain program on unseen rows.",
    "worse": "The winner did worse than the plain program on unseen rows.",
    "baseline_kept": "Nothing was worth its extra tokens, so the plain program stays.",
}
NO_MODEL = " It calls no model at all: your own labelled rows answer the task."


def headline(result: RunResult) -> str:
    return result.naming_baseline(
        margin_headline(result, result.margin) if result.margin else HEADLINES[result.verdict]
    )


def spend_text(spent: Spent) -> str:
    dollars = "price unknown" if spent["usd"] is None else f"${spent['usd']:.4f}".removesuffix("00")
    return (
        f"{spent['calls']:,} calls, {spent['tokens']:,} tokens, {dollars}" + " (partly estimated)" * spent["estimated"]
    )


def cost_text(cost: Cost, width: int = 1) -> str:
    dollars = f", ${1000 * cost.usd_per_query:.3g} per 1,000" if cost.usd_per_query else ""
    return f"{cost.tokens_per_query:>{width},.0f} tokens a query{dollars}"


def tested(result: RunResult) -> list[tuple[str, Summary]]:
    """The baseline, and the winner if it is another program."""
    sides = [
        (result.naming_baseline("plain program"), result.test.of("baseline")),
        ("winner", result.test.of("winner")),
    ]
    return sides[: 1 if result.verdict == "baseline_kept" else 2]


def _loop_lines(loop: LoopDiagnosis) -> list[str]:
    rounds = "; ".join(f"round {item.round} fixed {item.fixed}, broke {item.broken}" for item in loop.rounds)
    lines = [f"{loop.candidate}, on {loop.n} {loop.split} rows: {rounds or 'no draft was rewritten'}."]
    if judge := loop.judge:
        lines.append(
            f"  The {judge.who} caught {judge.caught} of {judge.wrong} wrong drafts, "
            f"and faulted {judge.false_alarms} of {judge.right} right ones."
        )
    unread = [
        f"{counts['unparseable']} of {counts['calls']} {role}"
        for role, counts in loop.problems.items()
        if counts.get("unparseable")
    ]
    return lines + ([f"  Replies that could not be read: {', '.join(unread)}."] if unread else [])


def _test_lines(result: RunResult) -> list[str]:
    test, sampling, programs = result.test, result.sampling, tested(result)
    programs += (
        [(f"sampling ({sampling.program}, {sampling.samples})", sampling)] if sampling and sampling.samples > 1 else []
    )
    programs += [("the critic's model alone", result.critic_alone)] if result.critic_alone else []
    grouped = f" in {test.groups} groups" if test.groups else ""
    lines = [
        f"On {test.n} test rows{grouped}" + f", as agreement with {result.reference}" * bool(result.reference) + ":",
        *(f"  {name:<28}{it.score:>7.1%}  {cost_text(it, 7)}" for name, it in programs),
    ]
    if result.verdict != "baseline_kept" and not saving_lines(result):
        lines.append(
            f"  The difference is {100 * test.difference:+.1f} points (95% interval {span(test.interval, '+')}); "
            f"{test.fixed} rows fixed, {test.broken} broken."
        )
    return lines


_EXPORTS = {
    "python": "--format python --out program.py",
    "dspy": "--format dspy --out state.json",
    "markdown": "--format markdown --out prompts.md",
}


def summary(result: RunResult, run: Path) -> str:
    folder = shlex.quote(str(run))
    if result.passed and gravely_lost(result):  # the advice is against the winner
        folder += f" --candidate {result.baseline}"
    return "\n".join([
        f"Verdict: {result.verdict}. {headline(result)}",
        *saving_lines(result),
        f"Winner: {result.winner.describe()}." + NO_MODEL * (not result.winner.models),
        "",
        *_test_lines(result),
        "",
        *breakdown_lines(result.breakdown, None if result.verdict == "baseline_kept" else result.baseline_breakdown),
        *(line for loop in result.diagnosis.loops[:2] for line in _loop_lines(loop)),
        *([result.judge.note] if result.judge and result.judge.trusted else []),
        *(f"Warning: {warning}" for warning in result.warnings),
        f"Tried {len(result.candidates)} candidates. This run has spent {spend_text(result.spent)}.",
        f"Advice: {result.advice}",
        "",
        "Next:",
        f"  open {shlex.quote(str(run / 'report.html'))}",
        f"  burnish run {folder} --input ROWS",
        *([f"  burnish export {folder} {_EXPORTS[kind]}"] if (kind := result.format_for(result.recommended)) else []),
    ])  # fmt: skip
