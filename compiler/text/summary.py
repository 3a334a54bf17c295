"""A result in words for a newcomer: what won, by how much, how sure, at what cost, and what to type next."""

import shlex
from pathlib import Path

from burnish.evals.verdict import Cost, Summary
from burnish.models.spend import Spent
from burnish.run.result import HeldOut, LoopDiagnosis, RunResult
from burnish.text.breakdown import breakdown_lines
from burnish.text.saving import gap_interval, margin_headline, saving_lines

HEADLINES = {
    "improved": "The winner beats the baseline on unseen rows.",
    "inconclusive": "The winner could not be told from the baseline on unseen rows.",
    "worse": "The winner did worse than the baseline on unseen rows.",
    "baseline_kept": "Nothing was worth its extra tokens, so the baseline stays.",
}


def headline(result: RunResult) -> str:
    if finding := result.voided_by:
        return f"The winner's score does not count. {finding.what}."
    return margin_headline(result, result.margin) if result.margin else HEADLINES[result.verdict]


def choice_lines(result: RunResult) -> list[str]:
    """What won, and what every command will use."""
    no_model = "" if result.winner.models else " It calls no model at all: your own labelled rows answer the task."
    recommended = f"Recommended: the {'winner' if result.passed else 'baseline'} ({result.recommended})."
    if result.recommended != result.winner.id:
        recommended += " To use the winner all the same, give --candidate winner."
    return [f"Winner: {result.winner.describe()}.{no_model}", recommended]


def other_warnings(result: RunResult) -> list[str]:
    """The warnings that are not given as the advice."""
    return [text for text in result.warnings if text != result.advice]


def alarm(result: RunResult) -> str | None:
    """What must be read even before the verdict."""
    return next((f"{item.what}." for item in result.findings if item.kind == "fallen_baseline"), None)


def spend_text(spent: Spent) -> str:
    dollars = "price unknown" if spent["usd"] is None else f"${spent['usd']:.4f}".removesuffix("00")
    estimated = " (partly estimated)" if spent["estimated"] else ""
    return f"{spent['calls']:,} calls, {spent['tokens']:,} tokens, {dollars}{estimated}"


def cost_text(cost: Cost, width: int = 1) -> str:
    dollars = f", ${1000 * cost.usd_per_query:.3g} per 1,000" if cost.usd_per_query else ""
    return f"{cost.tokens_per_query:>{width},.0f} tokens a query{dollars}"


def seconds_text(test: HeldOut, side: str) -> str:
    seconds = test.seconds.get(side)
    return f", {seconds.p50:.2f} s (p95 {seconds.p95:.2f})" if seconds and seconds.p95 else ""


def tested(result: RunResult) -> list[tuple[str, Summary]]:
    """The baseline, and the winner if it is another program."""
    sides = [("baseline", result.test.of("baseline")), ("winner", result.test.of("winner"))]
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
    lines = [
        f"On {test.rows}, as agreement with {result.reference}:" if result.reference else f"On {test.rows}:",
        *(f"  {name:<28}{it.score:>7.1%}  {cost_text(it, 7)}{seconds_text(test, name)}" for name, it in programs),
    ]
    if result.verdict != "baseline_kept" and not saving_lines(result):
        lines.append(
            f"  The difference is {100 * test.difference:+.1f} points ({gap_interval(test)}); "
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
    return "\n".join([
        *filter(None, [alarm(result)]),
        f"Verdict: {result.verdict}. {headline(result)}",
        *saving_lines(result),
        *choice_lines(result),
        "",
        *_test_lines(result),
        "",
        *breakdown_lines(result.breakdown, None if result.verdict == "baseline_kept" else result.baseline_breakdown),
        *(line for loop in result.diagnosis.loops[:2] for line in _loop_lines(loop)),
        *([result.judge.note] if result.judge and result.judge.trusted else []),
        *(f"Warning: {warning}" for warning in other_warnings(result)),
        f"Tried {len(result.candidates)} candidates. This run has spent {spend_text(result.spent)}.",
        f"Advice: {result.advice}",
        "",
        "Next:",
        f"  open {shlex.quote(str(run / 'report.html'))}",
        f"  burnish run {folder} --input ROWS",
        *([f"  burnish export {folder} {_EXPORTS[kind]}"] if (kind := result.format_for(result.recommended)) else []),
    ])  # fmt: skip
